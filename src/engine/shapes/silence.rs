//! Reports a key that has gone quiet.

use super::{Depth, FLAG_BYTES, Host, Shape, Timers, Turn, Wait};
use super::{Loader, Outage};
use crate::engine::Ending;
use crate::engine::chain::Link;
use crate::engine::report::{Alarm, Found, Kept};
use crate::event::codec::{Decoded, Encode};
use crate::event::{Micros, Moment};

pub(in crate::engine) struct Silence {
    pub(in crate::engine) all_clear: bool,
}

/// A key that is raised and owes no all-clear is forgotten, since any event arms it anew.
#[derive(Default)]
pub(in crate::engine) struct State {
    last: Option<Kept>,
    timer: Option<Link>,
    owes_all_clear: bool,
}

impl Shape for Silence {
    type State = State;

    fn reports_on_timers(&self) -> bool {
        true
    }

    fn new_state(&mut self) -> State {
        State::default()
    }

    fn arm(&mut self, state: &mut State, host: &mut Host<'_>, now: Moment) {
        state.timer = host.set_timer(now);
    }

    fn disarm(&mut self, state: &mut State, host: &mut Host<'_>) {
        host.timers.cancel(state.timer.take_if(|_| state.last.is_none()));
    }

    fn is_unheard(state: &State) -> bool {
        state.last.is_none()
    }

    fn on_event(&mut self, state: &mut State, host: &mut Host<'_>, turn: &Turn<'_>) {
        if std::mem::take(&mut state.owes_all_clear) {
            host.report(&Found::alarm(Alarm::Cleared, turn.now, Some(turn.event)));
        }
        Kept::replace(&mut state.last, turn.event);
        host.reset_timer(&mut state.timer, turn.now);
    }

    fn on_timer(&mut self, state: &mut State, host: &mut Host<'_>, now: Moment) {
        let is_reported = host.report(&Found::alarm(Alarm::Raised, now, state.last.as_ref().map(Kept::evidence)));
        self.clear(state, host, Ending::Match);
        state.owes_all_clear = is_reported && self.all_clear;
    }

    fn clear(&mut self, state: &mut State, host: &mut Host<'_>, why: Ending) {
        if let Some(timer) = std::mem::take(state).timer {
            host.timers.cancel(Some(timer));
            host.trace.end(why);
        }
    }

    fn warm(&self, state: &State, timers: &Timers, depth: Depth) {
        timers.warm(state.timer, depth);
        state.last.iter().filter(|_| depth == Depth::Near).for_each(Kept::warm);
    }

    fn resume(&mut self, state: &mut State, host: &mut Host<'_>, outage: Outage) {
        host.timers.delay(state.timer, outage.length);
    }

    fn save(&self, state: &State, timers: &Timers, out: &mut Vec<u8>) {
        (&state.last, state.owes_all_clear).encode(out);
        timers.save(state.timer, out);
    }

    fn load(&mut self, state: &mut State, from: &mut Loader<'_, '_>) -> Decoded<()> {
        ((state.last, state.owes_all_clear), state.timer) = (from.get()?, from.timer()?);
        Ok(())
    }

    fn bytes(state: &State) -> usize {
        let is_pending = state.timer.is_some() || state.owes_all_clear;
        state.last.as_ref().map_or(if is_pending { FLAG_BYTES } else { 0 }, Kept::bytes)
    }

    fn describe(&self, state: &State, timers: &Timers, _: Micros) -> Vec<Wait> {
        let what = match state.last {
            _ if state.owes_all_clear => "it is raised, and its next event clears it",
            Some(_) => "it waits for its next event",
            None => "it is expected, and waits for its first event",
        };
        vec![Wait::new(what, timers.time(state.timer))]
    }
}
