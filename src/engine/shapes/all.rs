//! Matches when every step has been seen, in any order.

use std::collections::VecDeque;

use super::count::Counted;
use super::{Depth, Fit, Host, Shape, Timers, Turn, Wait};
use super::{Loader, Outage};
use crate::engine::Ending;
use crate::engine::chain::Link;
use crate::engine::report::Found;
use crate::engine::rule::Correlation;
use crate::event::codec::{Decoded, Encode};
use crate::event::{Micros, Moment};
use crate::sys::prefetch;

const STEP_BYTES: usize = 32;

struct Remembered {
    counted: Counted,
    /// With `overdue`, any event that grows too old reports the group.
    timer: Option<Link>,
}

pub(in crate::engine) struct State {
    /// Each step's latest events, oldest first.
    steps: Box<[VecDeque<Remembered>]>,
    event_bytes: usize,
    /// Without `overdue`: due when the newest event is too old. Older ones are dropped as the key
    /// is used.
    timer: Option<Link>,
}

pub(in crate::engine) struct All {
    times: Vec<usize>,
    overdue: bool,
}

impl All {
    pub(in crate::engine) fn new(rule: &Correlation, overdue: bool) -> Self {
        Self { times: rule.steps.iter().map(|step| step.times as usize).collect(), overdue }
    }

    /// Bit n is set if step n lacks events.
    fn missing(&self, state: &State) -> u64 {
        state
            .steps
            .iter()
            .zip(&self.times)
            .zip(0..)
            .map(|((events, &times), bit)| u64::from(events.len() < times) << bit)
            .sum()
    }

    fn report(&mut self, state: &mut State, host: &mut Host<'_>, now: Moment) {
        let steps = state.steps.iter().enumerate();
        let events = steps.flat_map(|(index, events)| events.iter().map(move |kept| kept.counted.event.at_step(index)));
        let missing = self.missing(state);
        host.report(&Found { missing, ..Found::of_overlapping(now, events) });
        self.clear(state, host, if missing == 0 { Ending::Match } else { Ending::Expired });
    }
}

impl State {
    fn drop_oldest(&mut self, step: usize, timers: &mut Timers) {
        if let Some(oldest) = self.steps[step].pop_front() {
            self.event_bytes -= oldest.counted.event.bytes();
            timers.cancel(oldest.timer);
        }
    }
}

impl Shape for All {
    type State = State;

    fn reports_on_timers(&self) -> bool {
        self.overdue
    }

    fn starts(&self, fit: Fit) -> bool {
        fit.steps != 0
    }

    fn new_state(&mut self) -> State {
        State { steps: self.times.iter().map(|_| VecDeque::new()).collect(), event_bytes: 0, timer: None }
    }

    fn on_event(&mut self, state: &mut State, host: &mut Host<'_>, turn: &Turn<'_>) {
        if turn.fit.steps == 0 {
            return;
        }
        if host.timers.is_due(state.timer, turn.now.engine) {
            self.clear(state, host, Ending::Expired);
        }
        host.trace.use_steps(turn.fit.steps);
        for (index, &times) in self.times.iter().enumerate() {
            let fits = turn.fit.steps >> index & 1 != 0;
            while state.steps[index].len() + usize::from(fits) > times
                || state.steps[index].front().is_some_and(|oldest| oldest.counted.deadline < turn.now.engine)
            {
                state.drop_oldest(index, host.timers);
            }
            if fits {
                let (events, timer) =
                    (&mut state.steps[index], self.overdue.then(|| host.set_timer(turn.now)).flatten());
                events.reserve_exact(usize::from(events.capacity() == 0));
                events.push_back(Remembered { counted: Counted::new(turn, host.timers), timer });
                state.event_bytes += turn.event.bytes();
            }
        }
        if self.missing(state) == 0 {
            self.report(state, host, turn.now);
        } else if !self.overdue {
            host.reset_timer(&mut state.timer, turn.now);
        }
    }

    fn on_timer(&mut self, state: &mut State, host: &mut Host<'_>, now: Moment) {
        if self.overdue { self.report(state, host, now) } else { self.clear(state, host, Ending::Expired) }
    }

    fn evict(&mut self, state: &mut State, host: &mut Host<'_>) {
        if state.steps.iter().map(VecDeque::len).sum::<usize>() <= 1 {
            return self.clear(state, host, Ending::Evicted);
        }
        let crowded = (0..state.steps.len()).max_by_key(|&index| state.steps[index].len());
        state.drop_oldest(crowded.unwrap_or(0), host.timers);
    }

    fn clear(&mut self, state: &mut State, host: &mut Host<'_>, why: Ending) {
        if std::mem::take(&mut state.event_bytes) > 0 {
            host.trace.end(why);
        }
        host.timers.cancel(state.timer.take());
        state.steps.iter_mut().flat_map(|events| events.drain(..)).for_each(|kept| host.timers.cancel(kept.timer));
    }

    fn warm(&self, state: &State, timers: &Timers, depth: Depth) {
        timers.warm(state.timer, depth);
        match depth {
            Depth::Near => prefetch(&*state.steps),
            Depth::Far => state.steps.iter().filter_map(VecDeque::front).for_each(prefetch),
        }
    }

    fn resume(&mut self, state: &mut State, host: &mut Host<'_>, outage: Outage) {
        for kept in state.steps.iter_mut().flatten().filter(|_| self.overdue) {
            kept.counted.deadline = kept.counted.deadline.plus(outage.length);
            host.timers.delay(kept.timer, outage.length);
        }
    }

    fn save(&self, state: &State, timers: &Timers, out: &mut Vec<u8>) {
        timers.save(state.timer, out);
        for events in &state.steps {
            events.len().encode(out);
            for kept in events {
                kept.counted.encode(out);
                timers.save(kept.timer, out);
            }
        }
    }

    fn load(&mut self, state: &mut State, from: &mut Loader<'_, '_>) -> Decoded<()> {
        state.timer = from.timer()?;
        for events in &mut state.steps {
            let length = from.input.length()?;
            events.reserve_exact(length);
            for _ in 0..length {
                let kept = Remembered { counted: from.get()?, timer: from.timer()? };
                state.event_bytes += kept.counted.event.bytes();
                events.push_back(kept);
            }
        }
        Ok(())
    }

    fn bytes(state: &State) -> usize {
        if state.event_bytes == 0 { 0 } else { state.event_bytes + state.steps.len() * STEP_BYTES }
    }

    fn describe(&self, state: &State, _: &Timers, now: Micros) -> Vec<Wait> {
        let describe = |((events, &times), number): ((&VecDeque<Remembered>, &usize), usize)| {
            Counted::describe(events.iter().map(|kept| &kept.counted), times, &format!("events for step {number}"), now)
        };
        state.steps.iter().zip(&self.times).zip(1..).flat_map(describe).collect()
    }
}
