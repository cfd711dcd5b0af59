//! Reports the nth event inside a sliding window.

use std::collections::VecDeque;

use super::Loader;
use super::{Depth, Host, Shape, Timers, Turn, Wait};
use crate::engine::Ending;
use crate::engine::chain::Link;
use crate::engine::report::{Found, Kept};
use crate::event::Micros;
use crate::event::codec::{Decoded, Encode, stored};
use crate::sys::prefetch;

/// However few a match lists, since a reload may give the rule an `emit` that reads `$first`.
const KEPT_TEXTS: usize = 100;

pub(in crate::engine) struct Count {
    pub(in crate::engine) count: usize,
    pub(in crate::engine) evidence: usize,
}

/// An event in a sliding window.
pub(super) struct Counted {
    pub(super) event: Kept,
    /// The last moment at which it counts.
    pub(super) deadline: Micros,
}

#[derive(Default)]
pub(in crate::engine) struct State {
    /// Oldest first.
    events: VecDeque<Counted>,
    bytes: usize,
    /// Due when the newest event is too old. Older ones are dropped as the key is used.
    timer: Option<Link>,
}

stored!(Counted { event, deadline });

impl Counted {
    const FOR_EVER: Micros = Micros(i64::MAX);

    pub(super) fn new(turn: &Turn<'_>, timers: &Timers) -> Self {
        Self { event: Kept::new(turn.event), deadline: timers.deadline(turn.now.engine).unwrap_or(Self::FOR_EVER) }
    }

    /// How far a key has got whose `window` this is, oldest first, with `wanted` of a `kind`.
    pub(super) fn describe<'a>(
        window: impl Iterator<Item = &'a Self>,
        wanted: usize,
        kind: &str,
        now: Micros,
    ) -> Vec<Wait> {
        let mut living = window.skip_while(|counted| counted.deadline < now).peekable();
        let until = living.peek().map(|oldest| oldest.deadline).filter(|&deadline| deadline != Self::FOR_EVER);
        let oldest = if until.is_some() { "; the oldest counts" } else { "" };
        vec![Wait::new(format!("it has {} of {wanted} {kind}{oldest}", living.count()), until)]
    }
}

impl State {
    fn drop_oldest(&mut self) {
        self.bytes -= self.events.pop_front().map_or(0, |oldest| oldest.event.bytes());
    }
}

impl Shape for Count {
    type State = State;

    fn new_state(&mut self) -> State {
        State::default()
    }

    fn on_event(&mut self, state: &mut State, host: &mut Host<'_>, turn: &Turn<'_>) {
        if host.timers.is_due(state.timer, turn.now.engine) {
            self.clear(state, host, Ending::Expired);
        }
        while state.events.front().is_some_and(|oldest| oldest.deadline < turn.now.engine) {
            state.drop_oldest();
        }
        if state.events.len() + 1 == self.count {
            let earlier = state.events.iter().map(|counted| counted.event.evidence());
            host.report(&Found::of(turn.now, earlier.chain([turn.event])));
            return self.clear(state, host, Ending::Match);
        }
        // A large count holds only the texts that its match can list.
        if let Some(unlisted) =
            state.events.len().checked_sub(self.evidence.max(KEPT_TEXTS)).filter(|_| !host.needs.first_text)
        {
            state.bytes -= state.events[unlisted].event.forget_text();
        }
        // Many keys only ever hold one event, and a deque would start with room for four.
        state.events.reserve_exact(usize::from(state.events.capacity() == 0));
        state.events.push_back(Counted::new(turn, host.timers));
        state.bytes += turn.event.bytes();
        host.reset_timer(&mut state.timer, turn.now);
    }

    fn evict(&mut self, state: &mut State, host: &mut Host<'_>) {
        if state.events.len() > 1 { state.drop_oldest() } else { self.clear(state, host, Ending::Evicted) }
    }

    fn clear(&mut self, state: &mut State, host: &mut Host<'_>, why: Ending) {
        let State { timer, bytes, .. } = std::mem::take(state);
        host.timers.cancel(timer);
        if bytes > 0 || why == Ending::Match {
            host.trace.end(why);
        }
    }

    fn warm(&self, state: &State, timers: &Timers, depth: Depth) {
        if state.events.len() + 1 == self.count {
            return self.warm_expiry(state, timers, depth);
        }
        timers.warm(state.timer, depth);
        state.events.front().filter(|_| depth == Depth::Near).into_iter().for_each(prefetch);
    }

    fn warm_expiry(&self, state: &State, timers: &Timers, depth: Depth) {
        timers.warm(state.timer, depth);
        match depth {
            Depth::Near => prefetch(state.events.as_slices().0),
            Depth::Far => state.events.iter().take(8).for_each(|counted| counted.event.warm()),
        }
    }

    fn save(&self, state: &State, timers: &Timers, out: &mut Vec<u8>) {
        state.events.encode(out);
        timers.save(state.timer, out);
    }

    fn load(&mut self, state: &mut State, from: &mut Loader<'_, '_>) -> Decoded<()> {
        (state.events, state.timer) = (from.get()?, from.timer()?);
        state.bytes = state.events.iter().map(|counted| counted.event.bytes()).sum();
        Ok(())
    }

    fn bytes(state: &State) -> usize {
        state.bytes
    }

    fn describe(&self, state: &State, _: &Timers, now: Micros) -> Vec<Wait> {
        Counted::describe(state.events.iter(), self.count, "events", now)
    }
}
