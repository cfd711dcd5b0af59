//! A UDP listener's way to one of its sessions.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::broker::{Broker, Charge};

/// The most that waits for one session's thread.
const MAILBOX_BYTES: usize = 8 << 20;
const LETTER_OVERHEAD: usize = 128;

pub(super) struct Mailbox {
    letters: mpsc::UnboundedSender<Letter>,
    room: Arc<Semaphore>,
    /// The number of a reliable session.
    pub(super) reliable: Option<u64>,
}

pub(super) type Letters = mpsc::UnboundedReceiver<Letter>;

pub(super) struct Letter {
    pub(super) datagram: Box<[u8]>,
    _room: OwnedSemaphorePermit,
    _charge: Charge,
}

impl Mailbox {
    pub(super) fn new(reliable: Option<u64>) -> (Self, Letters) {
        let (letters, received) = mpsc::unbounded_channel();
        (Self { letters, room: Arc::new(Semaphore::new(MAILBOX_BYTES)), reliable }, received)
    }

    pub(super) fn is_open(&self) -> bool {
        !self.letters.is_closed()
    }

    /// False if there is no room.
    pub(super) fn post(&self, datagram: &[u8], broker: &Broker) -> bool {
        let bytes = LETTER_OVERHEAD + datagram.len();
        let (Ok(_room), Some(_charge)) =
            (self.room.clone().try_acquire_many_owned(bytes as u32), broker.try_charge(bytes))
        else {
            return false;
        };
        self.letters.send(Letter { datagram: datagram.into(), _room, _charge }).is_ok()
    }
}
