//! Times one thread's slices, and charges them to its lane.
//!
//! Processor time takes a system call to read. So slices are timed by the ordinary clock, and now
//! and then a reading is shared out over them: that leaves out pre-emption, and takes in the cost
//! of waking up.

use std::sync::atomic::Ordering::Relaxed;

use super::cost::Cost;
use super::{Account, Work};
use crate::event::Micros;

/// Processor time is read after this many slices, or once they have taken this long.
const WINDOW_SLICES: u32 = 16;
const WINDOW: Micros = Micros(250);

#[derive(Clone, Copy, Default)]
struct Sample {
    took: Micros,
    items: u64,
    batches: u64,
}

/// The slices since the last reading.
#[derive(Default)]
struct Window {
    slices: u32,
    took: Micros,
    longest: Micros,
    /// By [`Work`].
    samples: [Sample; 2],
}

#[derive(Default)]
pub(in crate::broker) struct Meter {
    slice_began: Micros,
    /// The time before this is accounted for.
    lap: Micros,
    window: Window,
    reading: Micros,
    /// By [`Work`].
    costs: [Cost; 2],
    /// Until when the suppliers that have declared no rate must wait.
    pub(in crate::broker) ordinary_rest: Option<Micros>,
}

impl Meter {
    #[inline]
    pub(in crate::broker) fn begin_slice(&mut self, now: Micros) {
        (self.slice_began, self.lap) = (now, now);
    }

    #[inline]
    pub(in crate::broker) fn slice_length(&self, now: Micros) -> Micros {
        now.minus(self.slice_began)
    }

    /// The time since the last lap went on one batch of so many `items`.
    #[inline]
    pub(in crate::broker) fn lap(&mut self, work: Work, items: u64, now: Micros) {
        let sample = &mut self.window.samples[work as usize];
        sample.took.0 += now.0 - std::mem::replace(&mut self.lap, now).0;
        sample.items += items;
        sample.batches += 1;
    }

    /// The time since the last lap went on neither events nor deliveries.
    #[inline]
    pub(in crate::broker) fn skip(&mut self, now: Micros) {
        self.lap = now;
    }

    /// Returns until when the thread must rest, if it must.
    #[inline]
    pub(in crate::broker) fn end_slice(
        &mut self,
        now: Micros,
        account: &Account,
        cpu_time: impl FnOnce() -> Micros,
    ) -> Option<Micros> {
        let length = self.slice_length(now);
        let window = &mut self.window;
        (window.slices, window.took, window.longest) =
            (window.slices + 1, window.took.plus(length), window.longest.max(length));
        (window.slices >= WINDOW_SLICES || window.took >= WINDOW).then(|| self.settle(now, account, cpu_time()))?
    }

    fn settle(&mut self, now: Micros, account: &Account, reading: Micros) -> Option<Micros> {
        let (window, used) = (std::mem::take(&mut self.window), reading.minus(self.reading));
        self.reading = reading;
        account.longest_slice_micros.fetch_max(window.longest.min(used).0 as u64, Relaxed);
        let scale = used.0 as f64 / window.took.0.max(1) as f64;
        for work in [Work::Event, Work::Delivery] {
            let (Sample { took, items, batches }, cost) =
                (window.samples[work as usize], &mut self.costs[work as usize]);
            if items > 0 {
                cost.observe(took.0 as f64 * scale, items, batches);
                account.estimate(work, cost);
            }
        }
        let rest = account.charge(used, now);
        if rest.ordinary.is_some() && self.ordinary_rest.is_none_or(|until| until <= now) {
            account.throttled.fetch_add(1, Relaxed);
        }
        self.ordinary_rest = rest.ordinary;
        rest.everyone
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Allotment;

    /// Runs slices in which an event takes 10 µs, a command 30 and a delivery 20, by the clock.
    fn run(account: &Account, slices: i64, cpu_per_slice: i64) -> Vec<Option<Micros>> {
        let mut meter = Meter::default();
        let slice = |turn: i64| {
            let at = |micros| Micros(turn * 100 + micros);
            meter.begin_slice(at(0));
            meter.lap(Work::Event, 1, at(10));
            meter.skip(at(40));
            meter.lap(Work::Delivery, 1, at(60));
            meter.end_slice(at(60), account, || Micros((turn + 1) * cpu_per_slice))
        };
        (0..slices).map(slice).collect()
    }

    #[test]
    fn costs_and_the_longest_slice_leave_out_commands_and_pre_emption() {
        let account = Account::new(None);
        run(&account, 50_000, 30);
        assert_eq!([Work::Event, Work::Delivery].map(|work| account.cost_micros(work).round()), [5.0, 10.0]);
        assert_eq!(account.cpu_micros.load(Relaxed), 1_500_000);
        assert_eq!(account.longest_slice_micros.load(Relaxed), 60);
    }

    #[test]
    fn the_slice_that_finds_the_budget_spent_is_told_to_rest() {
        let account = Account::new(Some(Allotment { time: Micros(600), period: Micros(10_000) }));
        let rests = run(&account, 10, 60);
        assert_eq!((rests[..9].iter().flatten().count(), rests[9]), (0, Some(Micros(10_000))));
        assert_eq!(account.throttled.load(Relaxed), 1);
    }
}
