//! Matches when every step has been seen, in any order.

use std::collections::VecDeque;

use super::{Shape, Timers, Turn};
use crate::engine::chain::Link;
use crate::engine::report::{Found, Held};
use crate::engine::rule::Correlation;
use crate::event::Micros;

const STEP_BYTES: usize = 32;

struct Remembered {
    event: Held,
    /// The last moment at which it counts.
    deadline: Option<Micros>,
}

pub(in crate::engine) struct State {
    /// Each step's latest events, oldest first.
    steps: Box<[VecDeque<Remembered>]>,
    event_bytes: usize,
    /// Due when the newest event is too old. Older ones are dropped as the key is used.
    timer: Option<Link>,
}

pub(in crate::engine) struct All {
    times: Vec<usize>,
}

impl All {
    pub(in crate::engine) fn new(rule: &Correlation) -> Self {
        Self { times: rule.steps.iter().map(|step| step.times as usize).collect() }
    }
}

impl Shape for All {
    type State = State;

    fn reports_on_timers(&self) -> bool {
        false
    }

    fn starts(&self, steps: u64) -> bool {
        steps != 0
    }

    fn new_state(&self) -> State {
        State { steps: self.times.iter().map(|_| VecDeque::new()).collect(), event_bytes: 0, timer: None }
    }

    fn on_event(&mut self, state: &mut State, timers: &mut Timers, turn: Turn<'_>) -> Option<Found> {
        if turn.steps == 0 {
            return None;
        }
        let mut complete = true;
        for (index, (events, &times)) in state.steps.iter_mut().zip(&self.times).enumerate() {
            let fits = turn.steps >> index & 1 != 0;
            while let Some(oldest) = events.front() {
                if events.len() + usize::from(fits) <= times && oldest.deadline.is_none_or(|last| last >= turn.now) {
                    break;
                }
                state.event_bytes -= oldest.event.bytes();
                events.pop_front();
            }
            if fits {
                let event = (turn.hold)();
                state.event_bytes += event.bytes();
                events.reserve_exact(usize::from(events.capacity() == 0));
                events.push_back(Remembered { event, deadline: timers.deadline(turn.now) });
            }
            complete &= events.len() == times;
        }
        if !complete {
            timers.cancel(state.timer);
            state.timer = timers.set(turn.key, turn.now, turn.seq);
            return None;
        }
        let mut events: Vec<Held> =
            state.steps.iter_mut().flat_map(|step| step.drain(..)).map(|kept| kept.event).collect();
        events.sort_by_key(|event| event.seq);
        events.dedup_by_key(|event| event.seq);
        self.clear(state, timers);
        Some(Found { count: events.len() as u64, events })
    }

    fn on_timer(&mut self, state: &mut State, timers: &mut Timers) -> Option<Found> {
        self.clear(state, timers);
        None
    }

    fn evict(&mut self, state: &mut State, timers: &mut Timers) {
        let crowded = state.steps.iter_mut().max_by_key(|events| events.len());
        state.event_bytes -= crowded.and_then(VecDeque::pop_front).map_or(0, |oldest| oldest.event.bytes());
        if state.event_bytes == 0 {
            self.clear(state, timers);
        }
    }

    fn clear(&mut self, state: &mut State, timers: &mut Timers) {
        timers.cancel(state.timer.take());
        state.steps.iter_mut().for_each(VecDeque::clear);
        state.event_bytes = 0;
    }

    fn bytes(state: &State) -> usize {
        if state.event_bytes == 0 { 0 } else { state.event_bytes + state.steps.len() * STEP_BYTES }
    }
}
