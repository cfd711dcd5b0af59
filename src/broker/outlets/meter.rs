//! `pull` and `batch`: deliveries are held until they are asked for, or due.

use crate::broker::queue::Queue;
use crate::event::Micros;
use crate::protocol::Metered;

pub(super) struct Meter {
    pub(super) metered: Metered,
    pub(super) held: Queue,
    /// The `max` of the `PULL` that is waiting, or 0.
    pub(super) wanted: u64,
    /// When the wait for the next batch began.
    pub(super) began: Option<Micros>,
}

impl Meter {
    pub(super) fn new(metered: Metered) -> Self {
        Self { metered, held: Queue::default(), wanted: 0, began: None }
    }

    /// The most events in the next release.
    pub(super) fn most(&self) -> u64 {
        if let Metered::Batch { max, .. } = self.metered { max } else { self.wanted }
    }

    /// How many more it takes before that is full, as it also is with more than `most_bytes`.
    pub(super) fn room(&self, most_bytes: usize) -> u64 {
        if self.held.bytes() > most_bytes { 0 } else { self.most().saturating_sub(self.held.tally.queued) }
    }

    /// When a batch that is not full goes. Its wait begins `now`, unless it has or there is nothing to say.
    pub(super) fn due(&mut self, now: Micros) -> Option<Micros> {
        let Metered::Batch { wait, empty, .. } = self.metered else { return None };
        self.began = (empty || self.held.len() > 0).then(|| self.began.unwrap_or(now));
        self.began.map(|began| began.plus(wait))
    }
}
