//! Times one thread's slices, and charges them to its lane.
//!
//! Processor time takes a system call to read. So slices are timed by the ordinary clock, and now
//! and then a reading is shared out over them: that leaves out pre-emption, and takes in the cost
//! of waking up.

use std::sync::atomic::Ordering::Relaxed;

use super::cost::Measurement;
use super::{Account, Work};
use crate::event::Micros;

/// Processor time is read after this many slices, or once they have taken this long.
const WINDOW_SLICES: u32 = 16;
const WINDOW: Micros = Micros(250);
/// A slice that is shorter than this ran out of work, and may have had to wake the thread first.
const BRIEF: Micros = Micros(200);
/// What waking up can take on a virtual machine, with cold caches.
const WAKING: Micros = Micros(150);
/// Work for a lower lane gives way after this.
const FAVOUR: Micros = Micros(50);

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
    brief_slices: u32,
    took: Micros,
    /// The part of that which lower lanes have paid for.
    lent: Micros,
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
    /// When the running favour began, and the window's samples then.
    favour: Option<(Micros, [Sample; 2])>,
    /// Until when the suppliers that have declared no rate must wait.
    pub(in crate::broker) ordinary_rest: Option<Micros>,
}

impl Meter {
    #[inline]
    pub(in crate::broker) fn begin_slice(&mut self, now: Micros) {
        (self.slice_began, self.lap) = (now, now);
    }

    #[inline]
    pub(in crate::broker) fn is_slice_over(&self, longest: Micros, now: Micros) -> bool {
        now.minus(self.slice_began) >= longest || self.is_favour_over(now)
    }

    /// The time from now on is a lower lane's.
    pub(in crate::broker) fn begin_favour(&mut self, now: Micros) {
        self.favour = Some((now, self.window.samples));
    }

    #[inline]
    pub(in crate::broker) fn is_favour_over(&self, now: Micros) -> bool {
        self.favour.is_some_and(|(began, _)| now.minus(began) >= FAVOUR)
    }

    /// Returns what the favour took, and leaves that out of this lane's costs and budget.
    pub(in crate::broker) fn end_favour(&mut self, now: Micros) -> Micros {
        let (began, samples) = self.favour.take().expect("a favour has begun");
        (self.window.samples, self.lap) = (samples, now);
        self.window.lent.0 += now.0 - began.0;
        now.minus(began)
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
        let (length, window) = (now.minus(self.slice_began), &mut self.window);
        window.brief_slices += u32::from(length < BRIEF);
        (window.slices, window.took, window.longest) =
            (window.slices + 1, window.took.plus(length), window.longest.max(length));
        (window.slices >= WINDOW_SLICES || window.took >= WINDOW).then(|| self.settle(now, account, cpu_time()))?
    }

    fn settle(&mut self, now: Micros, account: &Account, reading: Micros) -> Option<Micros> {
        let (window, used) = (std::mem::take(&mut self.window), reading.minus(self.reading));
        self.reading = reading;
        account.longest_slice_micros.fetch_max(window.longest.min(used).0 as u64, Relaxed);
        let share = |part: Micros| part.0 as f64 / window.took.0.max(1) as f64;
        let busy = (used.0 - WAKING.0 * i64::from(window.brief_slices)).max(0);
        for (work, Sample { took, items, batches }) in [Work::Event, Work::Delivery].into_iter().zip(window.samples) {
            if items > 0 {
                let [micros, busy_micros] = [used.0, busy].map(|whole| whole as f64 * share(took));
                account.observe(work, Measurement { items, batches, micros, busy_micros }, now);
            }
        }
        let rest = account.charge(Micros(used.0 - (used.0 as f64 * share(window.lent)) as i64), now);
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
        let account = Account::new(Some(Allotment { time: Micros(10_000), period: Micros(10_000) }));
        run(&account, 50_000, 30);
        let costs = [Work::Event, Work::Delivery].map(|work| account.cost_micros(work, Micros(5_000_000)).round());
        assert_eq!(costs, [5.0, 10.0]);
        assert_eq!(account.cpu_micros.load(Relaxed), 1_500_000);
        assert_eq!(account.longest_slice_micros.load(Relaxed), 60);
    }

    #[test]
    fn a_favour_is_short_and_is_no_part_of_the_lanes_own_figures() {
        let (mut meter, account) = (Meter::default(), Account::new(None));
        meter.begin_favour(Micros(100));
        assert_eq!([149, 150].map(|now| meter.is_slice_over(Micros(1000), Micros(now))), [false, true]);
        meter.lap(Work::Event, 1, Micros(900));
        assert_eq!(meter.end_favour(Micros(900)), Micros(800));
        assert!(!meter.is_slice_over(Micros(1000), Micros(900)));
        meter.end_slice(Micros(1000), &account, || Micros(1000));
        assert_eq!((account.cpu_micros.load(Relaxed), account.cost_micros(Work::Event, Micros(1000))), (200, 0.5));
    }

    #[test]
    fn the_slice_that_finds_the_budget_spent_is_told_to_rest() {
        let account = Account::new(Some(Allotment { time: Micros(600), period: Micros(10_000) }));
        let rests = run(&account, 10, 60);
        assert_eq!((rests[..9].iter().flatten().count(), rests[9]), (0, Some(Micros(10_000))));
        assert_eq!(account.throttled.load(Relaxed), 1);
    }
}
