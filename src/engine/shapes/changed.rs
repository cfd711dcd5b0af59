//! Reports an event whose value differs from its key's previous one.

use smallvec::SmallVec;

use super::Loader;
use super::{Depth, Host, Shape, Timers, Turn, Wait};
use crate::engine::Ending;
use crate::engine::report::{Found, Kept};
use crate::event::codec::{Decoded, Encode, Raw};
use crate::event::{Micros, text};

pub(in crate::engine) struct Changed;

#[derive(Default)]
pub(in crate::engine) struct State {
    previous: Option<Kept>,
    value: SmallVec<[u8; 16]>,
}

impl Shape for Changed {
    type State = State;

    fn new_state(&mut self) -> State {
        State::default()
    }

    fn on_event(&mut self, state: &mut State, host: &mut Host<'_>, turn: &Turn<'_>) {
        if !text::same_bytes(&state.value, turn.value) {
            if let Some(previous) = &state.previous {
                host.report(&Found::of(turn.now, [previous.evidence(), turn.event]));
            }
            state.value = SmallVec::from_slice(turn.value);
        }
        Kept::replace(&mut state.previous, turn.event);
    }

    fn clear(&mut self, state: &mut State, host: &mut Host<'_>, why: Ending) {
        if std::mem::take(state).previous.is_some() {
            host.trace.end(why);
        }
    }

    fn warm(&self, state: &State, _: &Timers, depth: Depth) {
        state.previous.iter().filter(|_| depth == Depth::Near).for_each(Kept::warm);
    }

    fn save(&self, state: &State, _: &Timers, out: &mut Vec<u8>) {
        (&state.previous, Raw(&state.value)).encode(out);
    }

    fn load(&mut self, state: &mut State, from: &mut Loader<'_, '_>) -> Decoded<()> {
        let (previous, Raw(value)) = from.get()?;
        *state = State { previous, value: SmallVec::from_slice(value) };
        Ok(())
    }

    fn bytes(state: &State) -> usize {
        state.previous.as_ref().map_or(0, |previous| previous.bytes() + state.value.len())
    }

    fn describe(&self, state: &State, _: &Timers, _: Micros) -> Vec<Wait> {
        vec![Wait::new(format!("it waits for a value other than {}", text::excerpt(&state.value)), None)]
    }
}
