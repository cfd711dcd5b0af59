//! A rule without a shape: each event is a match.

use super::{Host, Shape, Timers, Turn, Wait};
use crate::engine::Ending;
use crate::engine::report::Found;
use crate::event::Micros;

pub(in crate::engine) struct Each;

impl Shape for Each {
    type State = ();

    fn new_state(&mut self) {}

    fn on_event(&mut self, (): &mut (), host: &mut Host<'_>, turn: &Turn<'_>) {
        host.report(&Found::of(turn.now, [turn.event]));
    }

    fn clear(&mut self, (): &mut (), _: &mut Host<'_>, _: Ending) {}

    fn bytes((): &()) -> usize {
        0
    }

    fn describe(&self, (): &(), _: &Timers, _: Micros) -> Vec<Wait> {
        Vec::new()
    }
}
