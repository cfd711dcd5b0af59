//! One rule's timers. All run for the same time, so they fall due in the order they were set.

use crate::engine::chain::{Chain, Link, List};
use crate::event::{Micros, Seq};

/// Timers sort in the order in which they fire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::engine) struct Timer {
    /// It fires once the clock is past this.
    pub(in crate::engine) deadline: Micros,
    /// The event that set it.
    pub(in crate::engine) cause: Seq,
}

pub(in crate::engine) struct Timers {
    within: Option<Micros>,
    chain: Chain<(Timer, Link)>,
    list: List,
}

impl Timers {
    pub(in crate::engine) fn new(within: Option<Micros>) -> Self {
        Self { within, chain: Chain::default(), list: List::default() }
    }

    /// The earliest timer, and its key.
    pub(in crate::engine) fn first(&self) -> Option<(Timer, Link)> {
        self.list.front.map(|link| self.chain[link])
    }

    /// The end of a window that opens `now`, if the rule has one.
    pub(super) fn deadline(&self, now: Micros) -> Option<Micros> {
        self.within.map(|within| now.plus(within))
    }

    pub(super) fn set(&mut self, key: Link, now: Micros, cause: Seq) -> Option<Link> {
        let timer = Timer { deadline: self.deadline(now)?, cause };
        Some(self.chain.push_back(&mut self.list, (timer, key)))
    }

    pub(super) fn is_due(&self, timer: Option<Link>, now: Micros) -> bool {
        timer.is_some_and(|link| self.chain[link].0.deadline < now)
    }

    pub(super) fn touch(&self, timer: Option<Link>) -> usize {
        timer.map_or(0, |link| self.chain[link].0.cause.0 as usize ^ self.chain.touch(link))
    }

    pub(super) fn cancel(&mut self, timer: Option<Link>) {
        if let Some(link) = timer {
            self.chain.remove(&mut self.list, link);
        }
    }
}
