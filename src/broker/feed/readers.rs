//! The threads that fetch and filter what has passed: one for each lane that has had a use for it.

use std::sync::mpsc;

use crate::broker::{Broker, Throttle, WorkerId};
use crate::event::EventBuffer;
use crate::sys::{self, PriorityMutex};

/// As for a lane, since expressions and events are walked recursively.
const STACK_BYTES: usize = 8 << 20;
const KEPT_BYTES: usize = 512 << 10;

type Job = Box<dyn FnOnce(&mut Desk) + Send>;

/// A reader's room.
#[derive(Default)]
pub(in crate::broker) struct Desk {
    pub(in crate::broker) buffer: Vec<u8>,
    pub(super) scanned: EventBuffer,
}

/// By lane. A thread ends with the broker.
pub(in crate::broker) struct Readers(Box<[PriorityMutex<Reader>]>);

struct Reader {
    jobs: mpsc::Sender<Job>,
    /// Shared with the thread while one is being started, so that no job is lost if that fails.
    unserved: Option<std::sync::Arc<PriorityMutex<Option<mpsc::Receiver<Job>>>>>,
}

impl Readers {
    pub(in crate::broker) fn new(lanes: usize) -> Self {
        let reader = |_| {
            let (jobs, receiver) = mpsc::channel();
            PriorityMutex::new(Reader { jobs, unserved: Some(PriorityMutex::new(Some(receiver)).into()) })
        };
        Self((0..lanes).map(reader).collect())
    }

    /// Has the reader of `worker`'s lane do a short `job`, after those that it has.
    pub(in crate::broker) fn send(
        &self,
        broker: &Broker,
        worker: WorkerId,
        job: impl FnOnce(&mut Desk) + Send + 'static,
    ) {
        static REFUSED: Throttle = Throttle::new();
        let lane = broker.lane_of(worker);
        let mut reader = self.0[lane.index()].lock();
        reader.jobs.send(Box::new(job)).expect("a reader outlives its sender");
        let Some(unserved) = reader.unserved.clone() else { return };
        let (lane, start) = (&broker.lanes[lane], std::thread::Builder::new().stack_size(STACK_BYTES));
        let (priority, cpus) = (lane.priority, lane.cpus.clone());
        let started = start.name(format!("read-{}", lane.name)).spawn(move || {
            sys::abort_on_panic();
            sys::schedule_helper(priority, &cpus);
            let (jobs, mut desk) = (unserved.lock().take(), Desk::default());
            for job in jobs.into_iter().flatten() {
                job(&mut desk);
                desk.buffer.truncate(KEPT_BYTES);
                desk.buffer.shrink_to(KEPT_BYTES);
            }
        });
        match started {
            Ok(_) => reader.unserved = None,
            Err(error) => REFUSED
                .admit()
                .into_iter()
                .for_each(|_| tracing::error!(%error, "history waits for a thread to read it")),
        }
    }
}
