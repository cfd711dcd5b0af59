//! Matches when every step has been seen, in any order.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{OnMatch, Shape, Timers, Turn};
use crate::engine::chain::Link;
use crate::engine::report::{Evidence, Found};
use crate::engine::rule::Correlation;
use crate::event::{LaneId, Micros, Seq};

const STEP_BYTES: usize = 32;

struct Remembered {
    seq: Seq,
    lane: LaneId,
    /// Shared by the steps that the event fits.
    text: Arc<[u8]>,
    /// The last moment at which it counts.
    deadline: Option<Micros>,
}

impl Remembered {
    fn bytes(&self) -> usize {
        Evidence::OVERHEAD_BYTES + self.text.len()
    }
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

/// An event counts for every step that it fits, and is listed once.
fn distinct<'a>(events: impl Iterator<Item = Evidence<'a>>) -> Found<'a> {
    let mut found = Found { count: 0, events: events.collect() };
    found.events.sort_by_key(|event| event.seq);
    found.events.dedup_by_key(|event| event.seq);
    Found { count: found.events.len() as u64, ..found }
}

impl Shape for All {
    type State = State;

    fn reports_on_timers(&self) -> bool {
        false
    }

    fn starts(&self, steps: u64) -> bool {
        steps != 0
    }

    fn new_state(&mut self) -> State {
        State { steps: self.times.iter().map(|_| VecDeque::new()).collect(), event_bytes: 0, timer: None }
    }

    fn on_event(&mut self, state: &mut State, timers: &mut Timers, turn: Turn<'_>, on_match: &mut OnMatch<'_>) {
        if turn.steps == 0 {
            return;
        }
        let (Evidence { seq, lane, .. }, text) = (turn.event, Arc::<[u8]>::from(turn.event.text));
        let mut complete = true;
        for (index, (events, &times)) in state.steps.iter_mut().zip(&self.times).enumerate() {
            let fits = turn.steps >> index & 1 != 0;
            while let Some(oldest) = events.front() {
                if events.len() + usize::from(fits) <= times && oldest.deadline.is_none_or(|last| last >= turn.now) {
                    break;
                }
                state.event_bytes -= oldest.bytes();
                events.pop_front();
            }
            if fits {
                let event = Remembered { seq, lane, text: text.clone(), deadline: timers.deadline(turn.now) };
                state.event_bytes += event.bytes();
                events.reserve_exact(usize::from(events.capacity() == 0));
                events.push_back(event);
            }
            complete &= events.len() == times;
        }
        if !complete {
            timers.cancel(state.timer);
            state.timer = timers.set(turn.key, turn.now, seq);
            return;
        }
        let evidence =
            state.steps.iter().flatten().map(|kept| Evidence { seq: kept.seq, lane: kept.lane, text: &kept.text });
        on_match(&distinct(evidence));
        self.clear(state, timers);
    }

    fn on_timer(&mut self, state: &mut State, timers: &mut Timers, _: &mut OnMatch<'_>) {
        self.clear(state, timers);
    }

    fn touch(&self, state: &State, timers: &Timers) -> usize {
        state.steps[0].len() ^ timers.touch(state.timer)
    }

    fn evict(&mut self, state: &mut State, timers: &mut Timers) {
        let crowded = state.steps.iter_mut().max_by_key(|events| events.len());
        state.event_bytes -= crowded.and_then(VecDeque::pop_front).map_or(0, |oldest| oldest.bytes());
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
