//! Limits the work that a thread does for lower lanes.
//!
//! A connection is served on its highest lane, so that lane's thread also reads its ordinary events
//! and writes its ordinary deliveries. Such a favour is paid for by the lane that asks for it. And
//! since it runs above that lane's priority, a thread spares only so much time for favours at all.

use super::Account;
use super::budget::Budget;
use crate::config::Allotment;
use crate::event::{LaneId, Micros};

/// A quarter of a core, unless the thread's own lane has less.
const SPARED: Allotment = Allotment { time: Micros(1000), period: Micros(4000) };

pub(in crate::broker) struct Favours {
    spared: Budget,
    /// Until when there is no time for any.
    rest: Micros,
    /// By lane: until when it cannot pay.
    debts: Vec<Micros>,
}

impl Favours {
    pub(in crate::broker) fn new(own: Option<Allotment>, lanes: usize) -> Self {
        let spared = Budget::new(own.filter(|own| own.cores() < SPARED.cores()).unwrap_or(SPARED));
        Self { spared, rest: Micros(0), debts: vec![Micros(0); lanes] }
    }

    /// Until when `lane` must wait, if it must.
    pub(in crate::broker) fn refusal(&self, lane: LaneId, now: Micros) -> Option<Micros> {
        Some(self.rest.max(self.debts[lane.index()])).filter(|&until| until > now)
    }

    /// Notes a favour that `took` until `now`, for a lane and its account.
    pub(in crate::broker) fn charge(&mut self, (lane, account): (LaneId, &Account), took: Micros, now: Micros) {
        self.rest = self.spared.charge(took, now, 0.0).everyone.unwrap_or(now);
        self.debts[lane.index()] = account.charge(took, now).ordinary.unwrap_or(now);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;
    use crate::broker::testing::LOW;

    /// The percentage of ten seconds that a lane gets, and is charged, if it asks all the time.
    fn share(own_percent: Option<i64>, asker_percent: Option<i64>) -> u64 {
        let allotment = |percent| Allotment { time: Micros(percent * 100), period: Micros(10_000) };
        let (mut favours, account) =
            (Favours::new(own_percent.map(allotment), 3), Account::new(asker_percent.map(allotment)));
        let mut now = Micros(0);
        while now < Micros(10_000_000) {
            now = favours.refusal(LOW, now).unwrap_or(now).plus(Micros(50));
            favours.charge((LOW, &account), Micros(50), now);
        }
        (account.cpu_micros.load(Relaxed) + 50_000) / 100_000
    }

    #[test]
    fn a_lane_gets_the_least_of_a_quarter_its_own_budget_and_the_threads() {
        let budgets = [(None, None), (Some(60), Some(40)), (Some(10), None), (None, Some(5))];
        assert_eq!(budgets.map(|(own, asker)| share(own, asker)), [25, 25, 10, 5]);
    }
}
