//! A word-for-word reading of the manual, and the properties that hold the engine to it.
//!
//! Each shape's file says what one key does. Keys, clocks and what becomes of a match are here.

mod clock;
mod outcome;
mod steps;
mod stream;
mod trial;

use std::fmt::Debug;

pub(super) use outcome::Found;
use proptest::prelude::*;
pub(super) use steps::{Link, Step, Steps, plain_steps};
pub(super) use stream::{Event, Key, runs};
pub(super) use trial::{Timing, agrees, agrees_over, stays_within_limits, survives_a_snapshot};

/// Seconds, by arrival or by the events' own time.
pub(crate) type Time = i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Edge {
    Reached,
    Passed,
}

/// Timers fire in the order of this type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Timer {
    pub(super) at: Time,
    pub(super) edge: Edge,
    /// The [`Turn::order`] in which it was set.
    pub(super) order: usize,
}

/// An event as one of its keys gets it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Turn {
    pub(super) event: Event,
    pub(super) key: Key,
    /// What the rule's `by` finds in the event.
    pub(super) own_key: Key,
    pub(super) now: Time,
    /// Counts the turns of all keys, as they are taken.
    pub(super) order: usize,
}

impl Turn {
    pub(super) fn is_older_than(&self, window: Option<Time>, now: Time) -> bool {
        window.is_some_and(|window| now - self.now > window)
    }

    pub(super) fn timer(&self, length: Time) -> Timer {
        Timer { at: self.now + length, edge: Edge::Passed, order: self.order }
    }
}

/// A shape's settings and the state of one key. Each key begins with a copy of the blank one.
pub(crate) trait Shape: Clone + Debug {
    /// The shape's lines in a rule.
    fn toml(&self) -> String;

    /// `within`, `for`, the silence or the period.
    fn window(&self) -> Option<Time>;

    fn on_event(&mut self, turn: Turn) -> Option<Found>;

    fn is_pending(&self) -> bool;

    /// The earliest, be it only for forgetting something.
    fn timer(&self) -> Option<Timer> {
        None
    }

    fn on_timer(&mut self) -> Option<Found> {
        None
    }

    /// The match just made fell to `having` or `suppress`.
    fn on_unreported(&mut self) {}

    /// Whether the rule must have `by`, or must not.
    fn is_keyed(&self) -> Option<bool> {
        None
    }

    /// The steps that have `as`, by position.
    fn named_steps(&self) -> Vec<usize> {
        Vec::new()
    }

    /// The keys that an event belongs to, given that of the rule's `by`.
    fn keys(&self, _event: &Event, own: Key) -> Vec<Key> {
        vec![own]
    }

    /// Whether the event can have no effect, so that it is not counted for lacking a key.
    fn ignores(&self, _event: &Event) -> bool {
        false
    }

    /// Whether the event lacks what the shape compares. It then moves no clock either.
    fn lacks_value(&self, _event: &Event) -> bool {
        false
    }

    /// The keys that are armed at the start, with their state.
    fn armed(&self, _is_keyed: bool) -> Vec<(Key, Self)> {
        Vec::new()
    }
}

/// `key = 'Ns'`, or nothing.
pub(super) fn duration(key: &str, length: Option<Time>) -> String {
    length.map(|length| format!("{key} = '{length}s'\n")).unwrap_or_default()
}

/// The line if it is wanted, or nothing.
pub(super) fn line(is_wanted: bool, line: &str) -> String {
    if is_wanted { format!("{line}\n") } else { String::new() }
}

pub(super) fn windows() -> impl Strategy<Value = Option<Time>> {
    prop::option::weighted(0.7, prop_oneof![2 => 0..12_i64, 1 => 50..100_i64])
}

/// Defines the properties of the shape that `$shapes` generates, with `$cases` cases for the first.
macro_rules! properties {
    ($shapes:expr, $cases:expr) => {
        #[test]
        fn agrees_with_the_manual() {
            $crate::engine::tests::model::agrees($shapes, $crate::engine::tests::model::Timing::Arrival, $cases);
        }

        #[test]
        fn agrees_with_the_manual_on_the_events_own_time() {
            $crate::engine::tests::model::agrees($shapes, $crate::engine::tests::model::Timing::Own, $cases / 2);
        }

        #[test]
        fn survives_a_snapshot() {
            $crate::engine::tests::model::survives_a_snapshot($shapes, $cases / 2);
        }

        #[test]
        fn stays_within_tiny_limits() {
            $crate::engine::tests::model::stays_within_limits($shapes, $cases / 4);
        }
    };
}
pub(super) use properties;
