//! Reports each key's count and aggregates at the end of each period.

use std::ops::Range;

use super::{Depth, FLAG_BYTES, Host, Period, Shape, Timer, Timers, Turn, Wait};
use super::{Loader, Outage};
use crate::engine::Ending;
use crate::engine::chain::Link;
use crate::engine::report::{Evidence, Found, Kept, Totals};
use crate::event::codec::{Decoded, Decoder, Encode};
use crate::event::text::counted;
use crate::event::{Micros, Moment};

pub(in crate::engine) struct Summarize {
    period: Period,
    reports_idle: bool,
    /// The latest period that a key has opened, from when it did. Other keys join it, so that a
    /// step of the wall clock cannot put their timers out of order.
    open: Range<Micros>,
    /// The end of the last outage. Nobody can say that the periods within it were idle.
    resumed: Micros,
}

#[derive(Default)]
pub(in crate::engine) struct State {
    count: u64,
    totals: Totals,
    first: Option<Kept>,
    /// From the second event on.
    last: Option<Kept>,
    timer: Option<Link>,
}

impl Summarize {
    pub(in crate::engine) fn new(period: Period, reports_idle: bool) -> Self {
        Self { period, reports_idle, open: Range::default(), resumed: Micros(i64::MIN) }
    }

    fn open(&mut self, state: &mut State, host: &mut Host<'_>, now: Moment) {
        if !self.open.contains(&now.engine) {
            self.open = now.engine..self.period.end(now, &host.environment.zone);
        }
        state.timer = Some(host.timers.set(host.key, Timer::closing(self.open.end, host.cause)));
    }
}

impl Shape for Summarize {
    type State = State;

    fn reports_on_timers(&self) -> bool {
        true
    }

    fn new_state(&mut self) -> State {
        State::default()
    }

    fn arm(&mut self, state: &mut State, host: &mut Host<'_>, now: Moment) {
        self.open(state, host, now);
    }

    fn on_event(&mut self, state: &mut State, host: &mut Host<'_>, turn: &Turn<'_>) {
        // Another rule's summary of a period that ends with this one can come before this timer.
        if host.timers.is_due(state.timer, turn.now.engine) {
            self.on_timer(state, host, turn.now);
        }
        if state.timer.is_none() {
            self.open(state, host, turn.now);
        }
        state.count += 1;
        state.totals.add(turn.event.notes, &host.needs.aggregates);
        let event = Evidence { notes: turn.event.notes.filter(|notes| notes.origin.is_some()), ..turn.event };
        Kept::replace(if state.count == 1 { &mut state.first } else { &mut state.last }, event);
    }

    fn on_timer(&mut self, state: &mut State, host: &mut Host<'_>, now: Moment) {
        if state.count > 0 || self.reports_idle {
            let ends = state.first.iter().chain(&state.last).map(Kept::evidence);
            host.report(&Found { count: state.count, totals: Some(&state.totals), ..Found::of(now, ends) });
        }
        self.clear(state, host, Ending::Match);
        if self.reports_idle && now.engine < self.resumed {
            self.open(state, host, now.at_engine(self.resumed));
        } else if self.reports_idle {
            self.open = now.engine..self.period.next_end(now, &host.environment.zone);
            self.open(state, host, now);
        }
    }

    fn clear(&mut self, state: &mut State, host: &mut Host<'_>, why: Ending) {
        if state.count > 0 {
            host.trace.end(why);
        }
        host.timers.cancel(std::mem::take(state).timer);
    }

    fn wind_down(&mut self) {
        self.reports_idle = false;
    }

    fn warm(&self, state: &State, timers: &Timers, depth: Depth) {
        if depth == Depth::Near {
            timers.warm(state.timer, depth);
            state.last.iter().for_each(Kept::warm);
        }
    }

    fn resume(&mut self, state: &mut State, host: &mut Host<'_>, outage: Outage) {
        if self.reports_idle {
            self.resumed = outage.end.engine;
            if state.count == 0 && host.timers.is_due(state.timer, self.resumed) {
                host.timers.cancel(state.timer.take());
                self.open(state, host, outage.end);
            }
        }
    }

    fn save(&self, state: &State, timers: &Timers, out: &mut Vec<u8>) {
        (state.count, &state.totals, &state.first, &state.last).encode(out);
        timers.save(state.timer, out);
    }

    fn load(&mut self, state: &mut State, from: &mut Loader<'_, '_>) -> Decoded<()> {
        ((state.count, state.totals, state.first, state.last), state.timer) = (from.get()?, from.timer()?);
        Ok(())
    }

    fn save_common(&self, out: &mut Vec<u8>) {
        (self.open.start, self.open.end, self.resumed).encode(out);
    }

    fn load_common(&mut self, input: &mut Decoder<'_>) -> Decoded<()> {
        input.get().map(|common| (self.open.start, self.open.end, self.resumed) = common)
    }

    fn bytes(state: &State) -> usize {
        let texts: usize =
            state.first.iter().chain(&state.last).map(|kept| kept.bytes() - Evidence::OVERHEAD_BYTES).sum();
        state.timer.map_or(0, |_| FLAG_BYTES + state.totals.bytes() + texts)
    }

    fn describe(&self, state: &State, timers: &Timers, _: Micros) -> Vec<Wait> {
        vec![Wait::new(
            format!("it has {} in the period that runs", counted(state.count, "event")),
            timers.time(state.timer),
        )]
    }
}
