//! A rule without a shape: each event is a match.

use super::Loader;
use super::{Host, Shape, Timers, Turn, Wait};
use crate::engine::Ending;
use crate::engine::report::Found;
use crate::event::Micros;
use crate::event::codec::Decoded;

pub(in crate::engine) struct Each;

impl Shape for Each {
    type State = ();

    fn new_state(&mut self) {}

    fn on_event(&mut self, (): &mut (), host: &mut Host<'_>, turn: &Turn<'_>) {
        host.report(&Found::of(turn.now, [turn.event]));
    }

    fn clear(&mut self, (): &mut (), _: &mut Host<'_>, _: Ending) {}

    fn save(&self, (): &(), _: &Timers, _: &mut Vec<u8>) {}

    fn load(&mut self, (): &mut (), _: &mut Loader<'_, '_>) -> Decoded<()> {
        Ok(())
    }

    fn bytes((): &()) -> usize {
        0
    }

    fn describe(&self, (): &(), _: &Timers, _: Micros) -> Vec<Wait> {
        Vec::new()
    }
}
