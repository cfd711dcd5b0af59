//! What a rule remembers for one key, and when that makes a match.

mod all;
mod history;
mod sequence;
mod timers;

pub(super) use all::All;
pub(super) use sequence::Sequence;
pub(super) use timers::{Timer, Timers};

use super::chain::Link;
use super::report::{Evidence, Found};
use crate::event::Micros;

/// One event, as a shape sees it.
pub(super) struct Turn<'a> {
    pub(super) key: Link,
    /// Bit n is set if the event fits step n.
    pub(super) steps: u64,
    pub(super) event: Evidence<'a>,
    pub(super) now: Micros,
    /// Counts what the shape dropped to stay within `max_attempts`.
    pub(super) evicted: &'a mut u64,
}

/// Takes a match, whose events are borrowed from the state that is about to forget them.
pub(super) type OnMatch<'a> = dyn FnMut(&Found<'_>) + 'a;

/// The logic of a shape. Keys, limits and the form of a match are the same for all.
pub(super) trait Shape: Send {
    /// What is remembered for one key.
    type State: Send;

    /// Whether a timer can produce a match. Other timers only free memory, and may run late.
    fn reports_on_timers(&self) -> bool;

    /// Whether an event that fits `steps` gives a key without state something to remember.
    fn starts(&self, steps: u64) -> bool;

    fn new_state(&mut self) -> Self::State;

    fn on_event(&mut self, state: &mut Self::State, timers: &mut Timers, turn: Turn<'_>, on_match: &mut OnMatch<'_>);

    /// The earliest of this key's timers is due. It must be cancelled.
    fn on_timer(&mut self, state: &mut Self::State, timers: &mut Timers, on_match: &mut OnMatch<'_>);

    /// Drops the least valuable thing that is remembered.
    fn evict(&mut self, state: &mut Self::State, timers: &mut Timers);

    /// Forgets everything, and cancels the key's timers.
    fn clear(&mut self, state: &mut Self::State, timers: &mut Timers);

    /// Reads what the key's next event is likely to need, so that it is in the cache. The result
    /// means nothing.
    fn touch(&self, state: &Self::State, timers: &Timers) -> usize;

    /// The measure of what `state` holds. Zero if, and only if, nothing is pending.
    fn bytes(state: &Self::State) -> usize;
}
