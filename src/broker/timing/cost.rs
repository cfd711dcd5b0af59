//! Estimates the processor time that one event, or one delivery, takes.

/// Stands until there are measurements: for an item that has a system call and a wake-up to itself,
/// and for one in a full slice.
const ASSUMED_ALONE_MICROS: f64 = 10.0;
const ASSUMED_BATCHED_MICROS: f64 = 0.5;
/// The assumption weighs as much as this many items.
const ASSUMED_ITEMS: f64 = 32.0;
/// About how many of the latest items the estimate rests on.
const REMEMBERED_ITEMS: f64 = 2048.0;

#[derive(Clone, Copy)]
struct Mean {
    micros: f64,
    items: f64,
}

impl Mean {
    fn add(&mut self, micros: f64, items: f64) {
        self.micros = (self.micros * self.items + micros) / (self.items + items);
        self.items = REMEMBERED_ITEMS.min(self.items + items);
    }
}

#[derive(Clone, Copy)]
pub(super) struct Cost {
    /// Of the items that came about one at a time.
    alone: Mean,
    all: Mean,
}

impl Default for Cost {
    fn default() -> Self {
        let assumed = |micros| Mean { micros, items: ASSUMED_ITEMS };
        Self { alone: assumed(ASSUMED_ALONE_MICROS), all: assumed(ASSUMED_BATCHED_MICROS) }
    }
}

impl Cost {
    /// Notes that `items`, which came in so many `batches`, took `micros`.
    pub(super) fn observe(&mut self, micros: f64, items: u64, batches: u64) {
        self.all.add(micros, items as f64);
        if items < 2 * batches {
            self.alone.add(micros, items as f64);
        }
    }

    /// A lane without a budget falls back on batches as it gets busy, and loses no time by that.
    /// One with a budget would be made to rest first, so it must count on items coming singly.
    pub(super) fn micros(&self, has_budget: bool) -> f64 {
        if has_budget { self.alone.micros.max(self.all.micros) } else { self.all.micros }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(mut cost: Cost, times: usize, (micros, items): (f64, u64)) -> Cost {
        (0..times).for_each(|_| cost.observe(micros, items, 1));
        cost
    }

    fn rounded(cost: Cost) -> [f64; 2] {
        [false, true].map(|has_budget| (cost.micros(has_budget) * 10.0).round() / 10.0)
    }

    #[test]
    fn a_flood_does_not_make_single_events_look_cheap_to_a_budget() {
        let singly = after(Cost::default(), 20_000, (6.0, 1));
        assert_eq!(rounded(singly), [6.0, 6.0]);
        assert_eq!(rounded(after(singly, 1000, (12.8, 64))), [0.2, 6.0]);
    }

    #[test]
    fn costly_batches_count_for_both() {
        assert_eq!(rounded(after(Cost::default(), 1000, (6400.0, 64))), [100.0, 100.0]);
    }

    #[test]
    fn one_huge_event_moves_the_estimate_little() {
        let usual = after(Cost::default(), 20_000, (6.0, 1));
        assert_eq!(rounded(after(usual, 1, (2000.0, 1))), [7.0, 7.0]);
    }
}
