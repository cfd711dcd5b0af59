//! One rule's timers. None is due before one that was set earlier, so a list keeps them in order.

use std::num::NonZeroU64;

use super::Depth;
use crate::engine::chain::{Chain, Link, List};
use crate::event::codec::{Decoded, Decoder, Encode, stored};
use crate::event::{Micros, Seq};

/// Marks a timer that ends a period, and ranks it after the others that are due with it.
const CLOSING: u64 = 1 << 63;

/// Timers sort in the order in which they fire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::engine) struct Timer {
    /// It fires once the clock is past this.
    pub(in crate::engine) deadline: Micros,
    /// One more than the `seq` of the event that set it, and perhaps [`CLOSING`].
    rank: NonZeroU64,
}

stored!(Timer { deadline, rank });

pub(in crate::engine) struct Timers {
    window: Option<Micros>,
    /// Each with its key, and the `count` at which it was set.
    chain: Chain<(Timer, Link, u32)>,
    /// Of those that have been set. It wraps. It keeps equal timers in order through a snapshot.
    pub(in crate::engine) count: u32,
    /// Where each key has a clock of its own, this is exchanged for the key's list.
    pub(super) list: List,
}

impl Timer {
    /// An event at `deadline` is still in time.
    pub(in crate::engine) fn after(deadline: Micros, cause: Seq) -> Self {
        Self { deadline, rank: NonZeroU64::MIN.saturating_add(cause.0) }
    }

    /// An event at `end` comes after the timer.
    pub(super) fn closing(end: Micros, cause: Seq) -> Self {
        Self { deadline: Micros(end.0 - 1), rank: Self::after(end, cause).rank | CLOSING }
    }

    /// The time of what it reports.
    pub(in crate::engine) fn time(self) -> Micros {
        self.deadline.plus(Micros((self.rank.get() & CLOSING != 0).into()))
    }

    pub(super) fn later_by(self, length: Micros) -> Self {
        Self { deadline: self.deadline.plus(length), ..self }
    }
}

impl Timers {
    pub(in crate::engine) fn new(window: Option<Micros>) -> Self {
        Self { window, chain: Chain::default(), count: 0, list: List::default() }
    }

    /// The earliest timer, and its key.
    #[inline]
    pub(in crate::engine) fn first(&self) -> Option<(Timer, Link)> {
        self.list.front.map(|link| (self.chain[link].0, self.chain[link].1))
    }

    /// The end of a window that opens `now`, if the rule has one.
    #[inline]
    pub(super) fn deadline(&self, now: Micros) -> Option<Micros> {
        self.window.map(|window| now.plus(window))
    }

    #[inline]
    pub(super) fn set(&mut self, key: Link, timer: Timer) -> Link {
        self.count = self.count.wrapping_add(1);
        self.chain.push_back(&mut self.list, (timer, key, self.count))
    }

    /// Makes a timer the last.
    #[inline]
    pub(super) fn postpone(&mut self, link: Link, timer: Timer) {
        self.count = self.count.wrapping_add(1);
        let entry = &mut self.chain[link];
        (entry.0, entry.2) = (timer, self.count);
        self.chain.move_to_back(&mut self.list, link);
    }

    /// Makes a timer later, and leaves the list to be [sorted](Self::sort).
    pub(super) fn delay(&mut self, timer: Option<Link>, length: Micros) {
        timer.into_iter().for_each(|link| self.chain[link].0 = self.chain[link].0.later_by(length));
    }

    pub(in crate::engine) fn sort(&mut self) {
        let next = self.count.wrapping_add(1);
        self.chain.sort_by_key(&mut self.list, |&(timer, _, count)| (timer, count.wrapping_sub(next)));
    }

    pub(super) fn save(&self, timer: Option<Link>, out: &mut Vec<u8>) {
        timer.map(|link| (self.chain[link].0, self.chain[link].2)).encode(out);
    }

    /// Undoes [`save`](Self::save), and leaves the list to be [sorted](Self::sort).
    pub(super) fn load(&mut self, key: Link, input: &mut Decoder<'_>) -> Decoded<Option<Link>> {
        let saved: Option<(Timer, u32)> = input.get()?;
        Ok(saved.map(|(timer, count)| self.chain.push_back(&mut self.list, (timer, key, count))))
    }

    pub(super) fn get(&self, timer: Option<Link>) -> Option<Timer> {
        timer.map(|link| self.chain[link].0)
    }

    pub(super) fn time(&self, timer: Option<Link>) -> Option<Micros> {
        self.get(timer).map(Timer::time)
    }

    pub(super) fn is_due(&self, timer: Option<Link>, now: Micros) -> bool {
        self.get(timer).is_some_and(|timer| timer.deadline < now)
    }

    #[inline]
    pub(super) fn warm(&self, timer: Option<Link>, depth: Depth) {
        if depth == Depth::Near { self.chain.warm(timer) } else { self.chain.warm_around(timer) }
    }

    /// Asks for the first timer, and for the place of the next that is set.
    #[inline]
    pub(in crate::engine) fn warm_ends(&self) {
        self.chain.warm(self.list.front);
        self.chain.warm_free();
    }

    /// The keys whose timers are due.
    #[inline]
    pub(in crate::engine) fn keys_due(&self, now: Micros) -> impl Iterator<Item = Link> {
        self.chain.iter(self.list).take_while(move |(timer, ..)| timer.deadline < now).map(|due| due.1)
    }

    #[inline]
    pub(super) fn cancel(&mut self, timer: Option<Link>) {
        if let Some(link) = timer {
            self.chain.remove(&mut self.list, link);
        }
    }
}
