//! Keeps a lane within its share of processor time.

use crate::config::Allotment;
use crate::event::Micros;

/// However long one slice has run, the lane is heard from again after this.
const LONGEST_REST: Micros = Micros(1_000_000);

/// Each period pays off its allotment. What is left over is owed by the next, so a slice that
/// overruns does not raise the average. Time that was not used is not saved up.
pub(super) struct Budget {
    allotment: Allotment,
    spent: i64,
    period_end: Micros,
}

/// Who must give way, and until when.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::broker) struct Rest {
    /// The suppliers that have declared no rate.
    pub(in crate::broker) ordinary: Option<Micros>,
    pub(in crate::broker) everyone: Option<Micros>,
}

impl Budget {
    pub(super) fn new(allotment: Allotment) -> Self {
        Self { allotment, spent: 0, period_end: allotment.period }
    }

    /// Notes processor time that was `used` up to `now`. `reserved` is in cores.
    ///
    /// Ordinary suppliers stop short of what is reserved. The work that they have already caused
    /// must not then stop those who reserved it, so such a lane may borrow a period's allotment.
    pub(super) fn charge(&mut self, used: Micros, now: Micros, reserved: f64) -> Rest {
        let Allotment { time: Micros(time), period: Micros(period) } = self.allotment;
        let ended = (now.0 - self.period_end.0).div_euclid(period) + 1;
        let ended = ended.max(0);
        self.period_end.0 += ended * period;
        self.spent = (self.spent + used.0 - ended * time).clamp(0, time * (LONGEST_REST.0 / period + 1));
        let kept = (reserved * period as f64).ceil() as i64;
        let until = |limit: i64| {
            (self.spent >= limit).then(|| self.period_end.plus(Micros((self.spent - limit) / time * period)))
        };
        Rest { ordinary: until((time - kept).max(1)), everyone: until(if kept > 0 { 2 * time } else { time }) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const THIRTY_PERCENT: Allotment = Allotment { time: Micros(3000), period: Micros(10_000) };

    #[test]
    fn a_lane_gives_way_until_its_next_period() {
        let mut budget = Budget::new(THIRTY_PERCENT);
        assert_eq!(budget.charge(Micros(2999), Micros(2999), 0.0), Rest::default());
        assert_eq!(budget.charge(Micros(1), Micros(3000), 0.0).everyone, Some(Micros(10_000)));
        assert_eq!(budget.charge(Micros(100), Micros(10_100), 0.0), Rest::default());
    }

    #[test]
    fn a_flood_gets_its_share_however_long_its_slices_are() {
        for slice in [50, 700, 2900, 25_000] {
            let (mut budget, mut now, mut used) = (Budget::new(THIRTY_PERCENT), Micros(0), 0);
            while now < Micros(10_000_000) {
                (now, used) = (now.plus(Micros(slice)), used + slice);
                now = budget.charge(Micros(slice), now, 0.0).everyone.unwrap_or(now);
            }
            assert!((0.299..0.301).contains(&(used as f64 / now.0 as f64)), "slices of {slice}: {used} of {now:?}");
        }
    }

    #[test]
    fn idle_time_is_not_saved_up() {
        let mut budget = Budget::new(THIRTY_PERCENT);
        budget.charge(Micros(0), Micros(5_000_000), 0.0);
        assert_eq!(budget.charge(Micros(3000), Micros(5_003_000), 0.0).everyone, Some(Micros(5_010_000)));
    }

    #[test]
    fn a_slice_of_a_minute_is_followed_by_a_rest_of_a_second() {
        let rest = Budget::new(THIRTY_PERCENT).charge(Micros(60_000_000), Micros(60_000_000), 0.0);
        assert_eq!(rest.everyone, Some(Micros(61_010_000)));
    }

    #[test]
    fn an_ordinary_flood_leaves_what_is_reserved_and_the_lane_never_stops() {
        const STEP: i64 = 100;
        let (mut budget, mut held_until, mut flooded) = (Budget::new(THIRTY_PERCENT), Micros(0), 0);
        for step in 0..100_000 {
            // Every tenth step is the reserved work's.
            let now = Micros((step + 1) * STEP);
            let is_flood = step % 10 != 0 && Micros(step * STEP) >= held_until;
            flooded += i64::from(is_flood);
            let rest = budget.charge(Micros(if is_flood || step % 10 == 0 { STEP } else { 0 }), now, 0.1);
            assert_eq!(rest.everyone, None);
            held_until = rest.ordinary.unwrap_or(held_until);
        }
        // The flood stops after 20 steps of each period's 100, of which 2 were the reserved work's.
        assert_eq!(flooded, 18_000);
    }
}
