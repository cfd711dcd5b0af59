//! Carries what one thread matches to a connection that another serves.
//!
//! A subscription is matched on its own lane, whichever lane its connection is served on. So one
//! urgent subscription does not bring the cost of the connection's others to the urgent lane.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use tokio::sync::mpsc;

use super::outlets::Output;
use super::{Broker, WorkerId};

/// A thread stops matching while this much of its output has not been collected.
pub(super) const MOST_RELAYED_BYTES: usize = 8 << 20;
const LETTER_BYTES: usize = 128;

enum Letter {
    For(Arc<str>, Output, Debt),
    /// The feed of this subscription has news.
    Ring(Arc<str>),
    /// An errand is done.
    Receipt,
}

/// Counts against the thread that sent a letter, until that is collected or thrown away.
struct Debt {
    broker: Arc<Broker>,
    worker: WorkerId,
    bytes: usize,
}

/// The connection's end. It moves with the connection.
pub(super) struct Relay {
    courier: Courier,
    letters: mpsc::UnboundedReceiver<Letter>,
    /// How many have not been reported done.
    errands: usize,
}

/// The other end.
#[derive(Clone)]
pub(super) struct Courier {
    pub(super) connection: u64,
    letters: mpsc::UnboundedSender<Letter>,
}

/// Dropping it reports an errand done, behind all that the errand has sent.
pub(super) struct Errand(pub(super) Courier);

impl Relay {
    pub(super) fn new(connection: u64) -> Self {
        let (sender, letters) = mpsc::unbounded_channel();
        Self { courier: Courier { connection, letters: sender }, letters, errands: 0 }
    }

    pub(super) fn courier(&self) -> Courier {
        self.courier.clone()
    }

    pub(super) fn begin_errand(&mut self) -> Errand {
        self.errands += 1;
        Errand(self.courier())
    }

    pub(super) fn has_errands(&self) -> bool {
        self.errands > 0
    }

    /// Some of what has come, each with its subscription's id. `None` if nothing has, and then
    /// the task is woken when something does.
    pub(super) fn poll_some(&mut self, context: &mut Context<'_>) -> Option<Vec<(Arc<str>, Output)>> {
        const STEP_LETTERS: usize = 4;
        let mut letters = Vec::new();
        let Poll::Ready(_) = self.letters.poll_recv_many(context, &mut letters, STEP_LETTERS) else { return None };
        Some(self.open(letters))
    }

    /// All that has come so far.
    pub(super) fn take_all(&mut self) -> Vec<(Arc<str>, Output)> {
        let letters = (0..self.letters.len()).map_while(|_| self.letters.try_recv().ok()).collect();
        self.open(letters)
    }

    fn open(&mut self, letters: Vec<Letter>) -> Vec<(Arc<str>, Output)> {
        let open = |letter| match letter {
            Letter::For(id, output, _paid) => Some((id, output)),
            Letter::Ring(id) => Some((id, Output::Ring)),
            Letter::Receipt => {
                self.errands -= 1;
                None
            }
        };
        letters.into_iter().filter_map(open).collect()
    }
}

impl Courier {
    pub(super) fn ring(&self, id: &Arc<str>) {
        let _the_connection_has_gone = self.letters.send(Letter::Ring(id.clone()));
    }

    /// `worker` is the calling thread.
    pub(super) fn send(&self, id: &Arc<str>, output: Output, (broker, worker): (&Arc<Broker>, WorkerId)) {
        let bytes = LETTER_BYTES + if let Output::Run(run) = &output { run.batch.bytes() } else { 0 };
        broker.workers[worker.0].relayed_bytes.fetch_add(bytes, Relaxed);
        let _the_connection_has_gone =
            self.letters.send(Letter::For(id.clone(), output, Debt { broker: broker.clone(), worker, bytes }));
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        let _the_connection_has_gone = self.0.letters.send(Letter::Receipt);
    }
}

impl Drop for Debt {
    fn drop(&mut self) {
        let worker = &self.broker.workers[self.worker.0];
        let before = worker.relayed_bytes.fetch_sub(self.bytes, Relaxed);
        if before >= MOST_RELAYED_BYTES && before - self.bytes < MOST_RELAYED_BYTES {
            worker.wake.notify_one();
        }
    }
}
