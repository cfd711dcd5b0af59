//! What a lane's threads have used, and what has been promised of them.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::budget::{Budget, Rest};
use super::cost::Cost;
use super::histogram::Histogram;
use crate::config::Allotment;
use crate::event::Micros;
use crate::protocol::Rate;
use crate::sys::PriorityMutex;

/// What admission counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::broker) enum Work {
    Event,
    Delivery,
}

/// Other lanes read it without a lock, so that asking cannot delay this one.
pub(in crate::broker) struct Account {
    budget: Option<PriorityMutex<Budget>>,
    /// These two are by [`Work`]: the bits of a number of microseconds, and a [`Rate`].
    costs: [AtomicU64; 2],
    reserved: [AtomicU64; 2],
    pub(in crate::broker) cpu_micros: AtomicU64,
    pub(in crate::broker) throttled: AtomicU64,
    pub(in crate::broker) longest_slice_micros: AtomicU64,
    pub(in crate::broker) latency: Histogram,
}

impl Account {
    pub(in crate::broker) fn new(allotment: Option<Allotment>) -> Self {
        let (costs, reserved, cpu_micros, throttled, longest_slice_micros, latency) = Default::default();
        let budget = allotment.map(|allotment| PriorityMutex::new(Budget::new(allotment)));
        let account = Self { budget, costs, reserved, cpu_micros, throttled, longest_slice_micros, latency };
        [Work::Event, Work::Delivery].into_iter().for_each(|work| account.estimate(work, &Cost::default()));
        account
    }

    pub(in crate::broker) fn has_budget(&self) -> bool {
        self.budget.is_some()
    }

    pub(super) fn estimate(&self, work: Work, cost: &Cost) {
        self.costs[work as usize].store(cost.micros(self.has_budget()).to_bits(), Relaxed);
    }

    pub(in crate::broker) fn cost_micros(&self, work: Work) -> f64 {
        f64::from_bits(self.costs[work as usize].load(Relaxed))
    }

    /// The cores that `rate` takes at today's cost.
    pub(in crate::broker) fn cores_for(&self, work: Work, rate: Rate) -> f64 {
        rate.per_second() * self.cost_micros(work) / 1e6
    }

    pub(in crate::broker) fn reserved(&self, work: Work) -> Rate {
        Rate(self.reserved[work as usize].load(Relaxed))
    }

    pub(in crate::broker) fn reserved_cores(&self) -> f64 {
        [Work::Event, Work::Delivery].map(|work| self.cores_for(work, self.reserved(work))).iter().sum()
    }

    pub(in crate::broker) fn reserve(&self, work: Work, rate: Rate) {
        self.reserved[work as usize].fetch_add(rate.0, Relaxed);
    }

    pub(in crate::broker) fn release(&self, work: Work, rate: Rate) {
        self.reserved[work as usize].fetch_sub(rate.0, Relaxed);
    }

    /// Notes processor time that was `used` up to `now`.
    pub(super) fn charge(&self, used: Micros, now: Micros) -> Rest {
        self.cpu_micros.fetch_add(used.0 as u64, Relaxed);
        self.budget.as_ref().map_or_else(Rest::default, |budget| budget.lock().charge(used, now, self.reserved_cores()))
    }
}
