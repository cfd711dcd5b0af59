//! What a client declares of its load, and why that does not fit.

use serde::Serialize;

use crate::document::{Checked, Content, Item};

/// Events in a thousand seconds, so that sums are exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rate(pub(crate) u64);

impl Rate {
    pub(crate) const EXPECTED: &str = "expected a number of events per second, from 0.001 to 1e15";

    pub(crate) fn new(per_second: f64) -> Option<Self> {
        (0.001..=1e15).contains(&per_second).then(|| Self((per_second * 1000.0).round() as u64))
    }

    pub(crate) fn read(item: &Item) -> Checked<Self> {
        let rate = if let Content::Number(number) = item.content { Self::new(number.to_f64()) } else { None };
        rate.ok_or_else(|| item.problem(Self::EXPECTED))
    }

    pub(crate) fn per_second(self) -> f64 {
        self.0 as f64 / 1000.0
    }
}

/// The figures in a `not_admitted` error about processor time. The shares are of one core.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Shortfall {
    pub(crate) lane: String,
    /// Of one event, or one delivery.
    pub(crate) cost_micros: f64,
    pub(crate) needed_percent: f64,
    pub(crate) available_percent: f64,
}
