//! What a rule remembers for one key, and when that makes a match.

mod all;
mod changed;
mod count;
mod distinct;
mod each;
mod every;
mod history;
mod holds;
mod linked;
mod own_time;
mod period;
mod sequence;
mod silence;
mod stage;
mod summarize;
mod timers;

pub(super) use all::All;
pub(super) use changed::Changed;
pub(super) use count::Count;
pub(super) use distinct::Distinct;
pub(super) use each::Each;
pub(super) use every::Every;
pub(super) use holds::Holds;
pub(super) use linked::Linked;
pub(super) use own_time::OwnTime;
pub(super) use period::Period;
pub(super) use sequence::Sequence;
pub(super) use silence::Silence;
pub(super) use summarize::Summarize;
pub(super) use timers::{Timer, Timers};

use super::chain::Link;
use super::report::{Evidence, Found, Needs};
use super::{Ending, Trace};
use crate::event::codec::{Decode, Decoded, Decoder};
use crate::event::{Micros, Moment, Seq, Timestamp};
use crate::expr::Environment;

/// What a state that holds no event measures.
const FLAG_BYTES: usize = 64;

/// Which of a rule's tests an event passes.
#[derive(Clone, Copy)]
pub(super) struct Fit {
    /// Bit n is set if it fits step n.
    pub(super) steps: u64,
    pub(super) is_unless: bool,
}

/// How far from a key's state some memory is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    /// The state points to it.
    Near,
    /// What is near points to it.
    Far,
}

/// One event, as a shape sees it.
pub(super) struct Turn<'a> {
    pub(super) fit: Fit,
    pub(super) event: Evidence<'a>,
    /// What `distinct` or `changed` compares, in a spelling that equal values share.
    pub(super) value: &'a [u8],
    /// On the rule's clock.
    pub(super) now: Moment,
    /// From `time_field`.
    pub(super) own_time: Timestamp,
}

/// What a shape is lent for one call, about one key.
pub(super) struct Host<'a> {
    pub(super) key: Link,
    /// The event by which new timers rank.
    pub(super) cause: Seq,
    pub(super) timers: &'a mut Timers,
    pub(super) trace: &'a mut Trace,
    pub(super) needs: &'a Needs,
    pub(super) environment: &'a Environment,
    pub(super) on_match: &'a mut dyn FnMut(&Found<'_>, &mut Trace) -> bool,
}

/// What a shape is lent in order to read one key's state from a snapshot.
pub(super) struct Loader<'a, 'b> {
    pub(super) key: Link,
    pub(super) timers: &'a mut Timers,
    pub(super) input: &'a mut Decoder<'b>,
}

/// A time in which the daemon was down.
#[derive(Clone, Copy)]
pub(super) struct Outage {
    pub(super) length: Micros,
    pub(super) end: Moment,
}

/// Something that a key is waiting for, in words.
#[derive(Debug)]
pub(crate) struct Wait {
    pub(crate) what: String,
    pub(crate) until: Option<Micros>,
}

impl Host<'_> {
    /// Tells whether the match got past `having` and `suppress`.
    #[inline]
    fn report(&mut self, found: &Found<'_>) -> bool {
        (self.on_match)(found, self.trace)
    }

    /// Sets a timer for the rule's window from `now`, if it has one.
    #[inline]
    fn set_timer(&mut self, now: Moment) -> Option<Link> {
        let deadline = self.timers.deadline(now.engine)?;
        Some(self.timers.set(self.key, Timer::after(deadline, self.cause)))
    }

    /// As [`set_timer`](Self::set_timer), in place of `timer`.
    #[inline]
    fn reset_timer(&mut self, timer: &mut Option<Link>, now: Moment) {
        match (*timer, self.timers.deadline(now.engine)) {
            (Some(link), Some(deadline)) => self.timers.postpone(link, Timer::after(deadline, self.cause)),
            _ => *timer = self.set_timer(now),
        }
    }
}

impl<'b> Loader<'_, 'b> {
    fn get<T: Decode<'b>>(&mut self) -> Decoded<T> {
        self.input.get()
    }

    fn timer(&mut self) -> Decoded<Option<Link>> {
        self.timers.load(self.key, self.input)
    }
}

impl Wait {
    pub(super) fn new(what: impl Into<String>, until: Option<Micros>) -> Self {
        Self { what: what.into(), until }
    }
}

/// The logic of a shape. Keys, limits and the form of a match are the same for all.
pub(super) trait Shape: Send {
    /// What is remembered for one key.
    type State: Send;

    /// Whether a timer can produce a match. Other timers only free memory, and may run late.
    fn reports_on_timers(&self) -> bool {
        false
    }

    /// The earliest timer, and its key.
    #[inline]
    fn first_timer(&self, timers: &Timers) -> Option<(Timer, Link)> {
        timers.first()
    }

    /// Whether such an event matters to a key that has no state.
    #[inline]
    fn starts(&self, fit: Fit) -> bool {
        !fit.is_unless
    }

    fn new_state(&mut self) -> Self::State;

    /// Begins to wait for a key that has no state and is expected.
    fn arm(&mut self, _: &mut Self::State, _: &mut Host<'_>, _now: Moment) {}

    /// Undoes [`arm`](Self::arm), unless the key has had an event or a match.
    fn disarm(&mut self, _: &mut Self::State, _: &mut Host<'_>) {}

    /// The time zone has changed, and the rule has no `by`.
    fn follow_zone(&mut self, _: &mut Self::State, _: &mut Host<'_>, _now: Moment) {}

    /// Whether the key holds no event, as when it was armed and none has come.
    fn is_unheard(_: &Self::State) -> bool {
        false
    }

    /// Takes any event of the key.
    #[inline]
    fn take(&mut self, state: &mut Self::State, host: &mut Host<'_>, turn: &Turn<'_>) {
        if turn.fit.is_unless { self.clear(state, host, Ending::Unless) } else { self.on_event(state, host, turn) }
    }

    /// Takes an event that does not fit `unless`.
    fn on_event(&mut self, state: &mut Self::State, host: &mut Host<'_>, turn: &Turn<'_>);

    /// The earliest of this key's timers is due `now`. It must be cancelled.
    fn on_timer(&mut self, state: &mut Self::State, host: &mut Host<'_>, _now: Moment) {
        self.clear(state, host, Ending::Expired);
    }

    /// Drops the least valuable thing that is remembered.
    fn evict(&mut self, state: &mut Self::State, host: &mut Host<'_>) {
        self.clear(state, host, Ending::Evicted);
    }

    /// Forgets everything, and cancels the key's timers.
    fn clear(&mut self, state: &mut Self::State, host: &mut Host<'_>, why: Ending);

    /// Postpones the timers that report what did not happen. Their list is sorted afterwards.
    fn resume(&mut self, _: &mut Self::State, _: &mut Host<'_>, _: Outage) {}

    /// Appends one key's state to a snapshot.
    fn save(&self, state: &Self::State, timers: &Timers, out: &mut Vec<u8>);

    /// Undoes [`save`](Self::save), into a new state.
    fn load(&mut self, state: &mut Self::State, from: &mut Loader<'_, '_>) -> Decoded<()>;

    /// Appends what it keeps apart from any key.
    fn save_common(&self, _: &mut Vec<u8>) {}

    fn load_common(&mut self, _: &mut Decoder<'_>) -> Decoded<()> {
        Ok(())
    }

    /// Stops reporting what no event has prompted.
    fn wind_down(&mut self) {}

    /// Asks for what the key's next event is likely to need, without waiting for it.
    fn warm(&self, _: &Self::State, _: &Timers, _: Depth) {}

    /// The same for its timer.
    #[inline]
    fn warm_expiry(&self, state: &Self::State, timers: &Timers, depth: Depth) {
        self.warm(state, timers, depth);
    }

    /// The same for what a new key would be given.
    fn warm_spare(&self, _: Depth) {}

    /// The measure of what `state` holds. Zero if, and only if, nothing is pending.
    fn bytes(state: &Self::State) -> usize;

    /// What a key with something pending is waiting for.
    fn describe(&self, state: &Self::State, timers: &Timers, now: Micros) -> Vec<Wait>;
}
