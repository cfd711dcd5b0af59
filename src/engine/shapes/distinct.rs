//! Reports the nth different value inside a sliding window.

use super::Loader;
use super::count::Counted;
use super::{Depth, Host, Shape, Timers, Turn, Wait};
use crate::engine::Ending;
use crate::engine::chain::{Link, List};
use crate::engine::key_table::{Entry, KeyTable};
use crate::engine::report::Found;
use crate::event::Micros;
use crate::event::codec::{Decoded, Encode, Raw};

const VALUE_BYTES: usize = 48;

pub(in crate::engine) struct Distinct {
    count: usize,
    /// The latest event for each key and value. One table serves all keys, since most have few.
    latest: KeyTable<Counted>,
    /// The key and value in hand.
    name: Vec<u8>,
}

#[derive(Default)]
pub(in crate::engine) struct State {
    /// The longest unseen first.
    values: List,
    bytes: usize,
    /// Due when the newest event is too old. Older ones are dropped as the key is used.
    timer: Option<Link>,
}

fn measure(entry: &Entry<Counted>) -> usize {
    VALUE_BYTES + entry.key.len() + entry.value.event.bytes()
}

impl Distinct {
    pub(in crate::engine) fn new(count: usize) -> Self {
        Self { count, latest: KeyTable::default(), name: Vec::new() }
    }

    fn forget(&mut self, state: &mut State, link: Link) {
        state.bytes -= measure(&self.latest.remove(&mut state.values, link));
    }
}

impl Shape for Distinct {
    type State = State;

    fn new_state(&mut self) -> State {
        State::default()
    }

    fn on_event(&mut self, state: &mut State, host: &mut Host<'_>, turn: &Turn<'_>) {
        let now = turn.now.engine;
        if host.timers.is_due(state.timer, now) {
            self.clear(state, host, Ending::Expired);
        }
        while let Some(oldest) = state.values.front.filter(|&oldest| self.latest[oldest].value.deadline < now) {
            self.forget(state, oldest);
        }
        self.name.clear();
        self.name.extend_from_slice(&host.key.to_bytes());
        self.name.extend_from_slice(turn.value);
        let (hash, counted) = (self.latest.hash(&self.name), Counted::new(turn, host.timers));
        let link = match self.latest.find(hash, &self.name) {
            Some(link) => {
                state.bytes -= measure(&self.latest[link]);
                self.latest[link].value = counted;
                self.latest.move_to_back(&mut state.values, link);
                link
            }
            None => self.latest.push_back(&mut state.values, hash, &self.name, counted),
        };
        state.bytes += measure(&self.latest[link]);
        if (state.values.len as usize) < self.count {
            return host.reset_timer(&mut state.timer, turn.now);
        }
        host.report(&Found::of(turn.now, self.latest.iter(state.values).map(|entry| entry.value.event.evidence())));
        self.clear(state, host, Ending::Match);
    }

    fn evict(&mut self, state: &mut State, host: &mut Host<'_>) {
        match state.values.front.filter(|_| state.values.len > 1) {
            Some(oldest) => self.forget(state, oldest),
            None => self.clear(state, host, Ending::Evicted),
        }
    }

    fn clear(&mut self, state: &mut State, host: &mut Host<'_>, why: Ending) {
        if state.bytes > 0 {
            host.trace.end(why);
        }
        host.timers.cancel(state.timer.take());
        while let Some(oldest) = state.values.front {
            self.forget(state, oldest);
        }
    }

    fn warm(&self, state: &State, timers: &Timers, depth: Depth) {
        timers.warm(state.timer, depth);
        self.latest.chain().warm(state.values.front.filter(|_| depth == Depth::Near));
    }

    fn save(&self, state: &State, timers: &Timers, out: &mut Vec<u8>) {
        timers.save(state.timer, out);
        state.values.len.encode(out);
        for entry in self.latest.iter(state.values) {
            (Raw(&entry.key[size_of::<Link>()..]), &entry.value).encode(out);
        }
    }

    fn load(&mut self, state: &mut State, from: &mut Loader<'_, '_>) -> Decoded<()> {
        state.timer = from.timer()?;
        for _ in 0..from.input.length()? {
            let (Raw(value), counted) = from.get()?;
            let name = [&from.key.to_bytes(), value].concat();
            let link = self.latest.push_back(&mut state.values, self.latest.hash(&name), &name, counted);
            state.bytes += measure(&self.latest[link]);
        }
        Ok(())
    }

    fn bytes(state: &State) -> usize {
        state.bytes
    }

    fn describe(&self, state: &State, _: &Timers, now: Micros) -> Vec<Wait> {
        Counted::describe(self.latest.iter(state.values).map(|entry| &entry.value), self.count, "different values", now)
    }
}
