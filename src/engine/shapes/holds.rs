//! Reports a condition that has lasted.

use super::{Depth, FLAG_BYTES, Fit, Host, Shape, Timers, Turn, Wait};
use super::{Loader, Outage};
use crate::engine::Ending;
use crate::engine::chain::Link;
use crate::engine::report::{Alarm, Evidence, Found, Kept};
use crate::event::codec::{Decoded, Encode};
use crate::event::{Micros, Moment};

/// The rule's two steps.
const HOLDS: u64 = 1;
const UNTIL: u64 = 2;

pub(in crate::engine) struct Holds {
    pub(in crate::engine) all_clear: bool,
}

#[derive(Default)]
pub(in crate::engine) struct State {
    /// While the condition has yet to last.
    latest: Option<Kept>,
    timer: Option<Link>,
    /// Once it has: whether that was reported.
    raised: Option<bool>,
}

fn raise(host: &mut Host<'_>, now: Moment, event: Option<Evidence<'_>>) -> Option<bool> {
    host.trace.end(Ending::Match);
    Some(host.report(&Found::alarm(Alarm::Raised, now, event)))
}

impl Shape for Holds {
    type State = State;

    fn reports_on_timers(&self) -> bool {
        true
    }

    fn starts(&self, fit: Fit) -> bool {
        fit.steps & HOLDS != 0
    }

    fn new_state(&mut self) -> State {
        State::default()
    }

    fn on_event(&mut self, state: &mut State, host: &mut Host<'_>, turn: &Turn<'_>) {
        match state.raised {
            Some(_) if turn.fit.steps & UNTIL == 0 => {}
            Some(was_reported) => {
                host.trace.use_steps(UNTIL);
                if was_reported && self.all_clear {
                    host.report(&Found::alarm(Alarm::Cleared, turn.now, Some(turn.event)));
                }
                state.raised = None;
            }
            None if turn.fit.steps & HOLDS == 0 => self.clear(state, host, Ending::Interrupted),
            None => {
                host.trace.use_steps(HOLDS);
                state.timer = state.timer.or_else(|| host.set_timer(turn.now));
                match state.timer {
                    Some(_) => Kept::replace(&mut state.latest, turn.event),
                    None => state.raised = raise(host, turn.now, Some(turn.event)),
                }
            }
        }
    }

    fn on_timer(&mut self, state: &mut State, host: &mut Host<'_>, now: Moment) {
        host.timers.cancel(state.timer.take());
        state.raised = raise(host, now, state.latest.take().as_ref().map(Kept::evidence));
    }

    fn clear(&mut self, state: &mut State, host: &mut Host<'_>, why: Ending) {
        if let Some(timer) = std::mem::take(state).timer {
            host.timers.cancel(Some(timer));
            host.trace.end(why);
        }
    }

    fn warm(&self, state: &State, _: &Timers, depth: Depth) {
        state.latest.iter().filter(|_| depth == Depth::Near).for_each(Kept::warm);
    }

    fn resume(&mut self, state: &mut State, host: &mut Host<'_>, outage: Outage) {
        host.timers.delay(state.timer, outage.length);
    }

    fn save(&self, state: &State, timers: &Timers, out: &mut Vec<u8>) {
        (&state.latest, state.raised).encode(out);
        timers.save(state.timer, out);
    }

    fn load(&mut self, state: &mut State, from: &mut Loader<'_, '_>) -> Decoded<()> {
        ((state.latest, state.raised), state.timer) = (from.get()?, from.timer()?);
        Ok(())
    }

    fn bytes(state: &State) -> usize {
        state.latest.as_ref().map_or(state.raised.map_or(0, |_| FLAG_BYTES), Kept::bytes)
    }

    fn describe(&self, state: &State, timers: &Timers, _: Micros) -> Vec<Wait> {
        vec![match state.raised {
            Some(true) => Wait::new("it is raised, and waits for an event that re-arms it", None),
            Some(false) => {
                Wait::new("it is raised, though `having` or `suppress` kept that back, and waits to be re-armed", None)
            }
            None => Wait::new("the condition holds, and must go on holding", timers.time(state.timer)),
        }]
    }
}
