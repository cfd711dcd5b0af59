//! Rules without a shape.

use proptest::prelude::*;

use super::model::{Found, Shape, Time, Turn, properties};

#[derive(Clone, Debug)]
struct Each;

impl Shape for Each {
    fn toml(&self) -> String {
        String::new()
    }

    fn window(&self) -> Option<Time> {
        None
    }

    fn on_event(&mut self, turn: Turn) -> Option<Found> {
        Some(Found::of([turn.event]))
    }

    fn is_pending(&self) -> bool {
        false
    }
}

properties!(Just(Each), 60);
