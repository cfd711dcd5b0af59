//! Estimates the processor time that one event, or one delivery, takes.

use crate::event::Micros;

/// Stands where there are no recent measurements: for an item that has a system call and a wake-up
/// to itself, and for one in a full slice.
const ASSUMED_ALONE_MICROS: f64 = 10.0;
const ASSUMED_BATCHED_MICROS: f64 = 0.5;
/// The assumption weighs as much as this many items.
const ASSUMED_ITEMS: f64 = 16.0;
/// About how many of the latest items the estimate rests on.
const REMEMBERED_ITEMS: f64 = 2048.0;
/// A client that is refused sends nothing that could correct an estimate, so measurements fade.
const HALF_LIFE: Micros = Micros(15_000_000);

/// Some items, and what they took.
#[derive(Clone, Copy)]
pub(super) struct Measurement {
    pub(super) items: u64,
    pub(super) batches: u64,
    pub(super) micros: f64,
    /// The same without the thread's waking up, which a busy thread is spared.
    pub(super) busy_micros: f64,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    micros: f64,
    items: f64,
}

impl Sum {
    fn times(self, factor: f64) -> Self {
        Self { micros: self.micros * factor, items: self.items * factor }
    }

    fn add(&mut self, micros: f64, items: f64) {
        let sum = Self { micros: self.micros + micros, items: self.items + items };
        *self = sum.times((REMEMBERED_ITEMS / sum.items).min(1.0));
    }

    fn mean(self, assumed_micros: f64) -> f64 {
        (self.micros + assumed_micros * ASSUMED_ITEMS) / (self.items + ASSUMED_ITEMS)
    }
}

/// A lane without a budget falls back on batches as it gets busy, and loses no time by that. One
/// with a budget would be made to rest first, so it must count on items coming singly.
#[derive(Clone, Copy)]
pub(super) struct Cost {
    /// Of the items that came about one at a time. `None` without a budget.
    alone: Option<Sum>,
    busy: Sum,
    measured: Micros,
}

impl Cost {
    pub(super) fn new(has_budget: bool) -> Self {
        Self { alone: has_budget.then(Sum::default), busy: Sum::default(), measured: Micros(0) }
    }

    fn faded(self, now: Micros) -> Self {
        let kept = (-now.minus(self.measured).0.max(0) as f64 / HALF_LIFE.0 as f64).exp2();
        Self { alone: self.alone.map(|alone| alone.times(kept)), busy: self.busy.times(kept), measured: now }
    }

    pub(super) fn observe(&mut self, Measurement { items, batches, micros, busy_micros }: Measurement, now: Micros) {
        *self = self.faded(now);
        let least = micros.min(items as f64 * ASSUMED_BATCHED_MICROS);
        self.busy.add(busy_micros.max(least), items as f64);
        self.alone.iter_mut().filter(|_| items < 2 * batches).for_each(|alone| alone.add(micros, items as f64));
    }

    pub(super) fn micros(self, now: Micros) -> f64 {
        let Self { alone, busy, .. } = self.faded(now);
        busy.mean(ASSUMED_BATCHED_MICROS).max(alone.map_or(0.0, |alone| alone.mean(ASSUMED_ALONE_MICROS)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Without a budget, and with one.
    fn new() -> [Cost; 2] {
        [false, true].map(Cost::new)
    }

    /// Of each batch's `micros`, up to 50 went on waking up.
    fn after(mut costs: [Cost; 2], batches: usize, (micros, items): (f64, u64)) -> [Cost; 2] {
        let measurement = Measurement { items, batches: 1, micros, busy_micros: (micros - 50.0).max(0.0) };
        costs.iter_mut().for_each(|cost| (0..batches).for_each(|_| cost.observe(measurement, Micros(0))));
        costs
    }

    fn rounded(costs: [Cost; 2], seconds: i64) -> [f64; 2] {
        costs.map(|cost| (cost.micros(Micros(seconds * 1_000_000)) * 10.0).round() / 10.0)
    }

    #[test]
    fn waking_up_counts_only_against_a_budget_and_no_flood_hides_it() {
        let singly = after(new(), 20_000, (10.0, 1));
        assert_eq!(rounded(singly, 0), [0.5, 10.0]);
        assert_eq!(rounded(after(singly, 1000, (12.8, 64)), 0), [0.2, 10.0]);
    }

    #[test]
    fn costly_items_count_for_both() {
        assert_eq!(rounded(after(new(), 1000, (6450.0, 64)), 0), [99.2, 99.2]);
        assert_eq!(rounded(after(new(), 5000, (150.0, 1)), 0), [99.2, 148.9]);
    }

    #[test]
    fn one_huge_event_moves_the_estimate_little() {
        let usual = after(new(), 20_000, (10.0, 1));
        assert_eq!(rounded(after(usual, 1, (2000.0, 1)), 0), [1.4, 11.0]);
    }

    #[test]
    fn what_a_client_that_has_left_cost_is_forgotten() {
        let costs = after(new(), 16, (2050.0, 1));
        assert_eq!(
            [0, 30, 300].map(|seconds| rounded(costs, seconds)),
            [[1000.3, 1030.0], [400.4, 418.0], [0.5, 10.0]]
        );
    }
}
