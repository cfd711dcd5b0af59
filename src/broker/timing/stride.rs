//! Sizes slices by the work that their events cause.

use crate::engine::SLICE_EVENTS;
use crate::event::Micros;

/// What one slice should take at most.
const SLICE: Micros = Micros(100);
/// Nothing is known yet of what a newcomer's events cost.
const FIRST_EVENTS: usize = 16;

/// How many events the next slice may have.
#[derive(Clone, Copy)]
pub(in crate::broker) struct Stride {
    events: usize,
    has_overrun: bool,
}

impl Default for Stride {
    fn default() -> Self {
        Self { events: FIRST_EVENTS, has_overrun: false }
    }
}

impl Stride {
    #[inline]
    pub(in crate::broker) fn events(self) -> usize {
        self.events
    }

    /// Notes that a slice of so many `events` `took` this long. One overrun may only mean that
    /// the thread was pre-empted, so it takes a second to cut the slices right down.
    #[inline]
    pub(in crate::broker) fn observe(&mut self, events: usize, took: Micros) {
        let would_fit = (events as i64 * SLICE.0 / took.0.max(1)).max(1) as usize;
        let had_overrun = std::mem::replace(&mut self.has_overrun, took > SLICE);
        self.events = match (self.has_overrun, had_overrun) {
            (true, true) => would_fit.min(self.events),
            (true, false) => would_fit.max(self.events / 2).min(self.events),
            (false, _) if events < self.events => self.events,
            (false, _) => would_fit.min(self.events + self.events / 4 + 1).min(SLICE_EVENTS),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sizes of the slices after one for each of `costs`, which are microseconds per event.
    fn sizes(stride: &mut Stride, costs: &[i64]) -> Vec<usize> {
        let next = |&cost: &i64| {
            stride.observe(stride.events(), Micros(stride.events() as i64 * cost));
            stride.events()
        };
        costs.iter().map(next).collect()
    }

    #[test]
    fn slices_follow_the_cost_of_their_events() {
        let stride = &mut Stride::default();
        assert_eq!(sizes(stride, &[1; 7]), [21, 27, 34, 43, 54, 64, 64]);
        assert_eq!(sizes(stride, &[20; 4]), [32, 5, 5, 5]);
        assert_eq!(sizes(stride, &[5000; 3]), [2, 1, 1]);
        assert_eq!(sizes(stride, &[1; 4]), [2, 3, 4, 6]);
    }

    #[test]
    fn a_trickle_of_cheap_events_earns_no_larger_slices() {
        let mut stride = Stride::default();
        (0..100).for_each(|_| stride.observe(1, Micros(1)));
        assert_eq!(stride.events(), FIRST_EVENTS);
    }
}
