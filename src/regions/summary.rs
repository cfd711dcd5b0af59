//! What a listener reports of itself and of all below it, and how it notices one that does not.

use super::Ticket;
use crate::event::Micros;
use crate::event::codec::stored;

const MOST_STRAGGLERS: usize = 32;

/// The rest of a region waits so long for one that says nothing, and two round trips more.
const PATIENCE: Micros = Micros(20_000);

/// After this long, and so many beats, it is given up.
pub(super) const SILENCE: Micros = Micros(600_000);
const SILENT_BEATS: u32 = 12;

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Summary {
    /// The sum of their tickets. It shows the daemon whether all its listeners are among them.
    pub(super) digest: u64,
    /// All of them have all packets before this.
    pub(super) whole: u64,
    /// Those that answer have heard of all before this, and some of those lack some.
    pub(super) seen: u64,
    pub(super) has_holes: bool,
    /// The fastest wants those before this.
    pub(super) limit: u64,
    /// Those that should fall back on their connections.
    pub(super) stragglers: Vec<Ticket>,
}

stored!(Summary { digest, whole, seen, has_holes, limit, stragglers });

impl Summary {
    /// One that `is_late` no longer sets the pace.
    pub(super) fn add(&mut self, other: &Self, is_late: bool) {
        self.digest = self.digest.wrapping_add(other.digest);
        (self.whole, self.limit) = (self.whole.min(other.whole), self.limit.max(other.limit));
        if !is_late {
            (self.seen, self.has_holes) = (self.seen.min(other.seen), self.has_holes || other.has_holes);
        }
        other.stragglers.iter().for_each(|&ticket| self.name(ticket));
    }

    pub(super) fn name(&mut self, straggler: Ticket) {
        self.stragglers.extend((self.stragglers.len() < MOST_STRAGGLERS).then_some(straggler));
    }
}

/// How long a report has been due. It is replaced when one comes.
#[derive(Default)]
pub(super) struct Wait {
    since: Option<Micros>,
    pub(super) beats: u32,
}

impl Wait {
    /// Something has been sent that calls for a report.
    pub(super) fn begin(&mut self, is_beat: bool, now: Micros) {
        self.since.get_or_insert(now);
        self.beats = self.beats.saturating_add(is_beat.into());
    }

    pub(super) fn is_late(&self, now: Micros, trip: Micros) -> bool {
        self.since.is_some_and(|since| now.minus(since).0 > PATIENCE.0 + 2 * trip.0)
    }

    pub(super) fn is_vain(&self, now: Micros) -> bool {
        self.beats >= SILENT_BEATS && self.since.is_some_and(|since| now.minus(since) >= SILENCE)
    }
}
