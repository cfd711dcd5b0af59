//! What a lane's threads have used, and what has been promised of them.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::budget::{Budget, Rest};
use super::cost::{Cost, Measurement};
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

/// Its locks are held only for a little arithmetic.
pub(in crate::broker) struct Account {
    budget: Option<PriorityMutex<Budget>>,
    /// These two are by [`Work`].
    costs: PriorityMutex<[Cost; 2]>,
    /// Each is a [`Rate`].
    reserved: [AtomicU64; 2],
    pub(in crate::broker) cpu_micros: AtomicU64,
    pub(in crate::broker) throttled: AtomicU64,
    pub(in crate::broker) longest_slice_micros: AtomicU64,
    pub(in crate::broker) latency: Histogram,
}

impl Account {
    pub(in crate::broker) fn new(allotment: Option<Allotment>) -> Self {
        let (reserved, cpu_micros, throttled, longest_slice_micros, latency) = Default::default();
        let budget = allotment.map(|allotment| PriorityMutex::new(Budget::new(allotment)));
        let costs = PriorityMutex::new([Cost::new(budget.is_some()); 2]);
        Self { budget, costs, reserved, cpu_micros, throttled, longest_slice_micros, latency }
    }

    pub(in crate::broker) fn has_budget(&self) -> bool {
        self.budget.is_some()
    }

    pub(super) fn observe(&self, work: Work, measurement: Measurement, now: Micros) {
        self.costs.lock()[work as usize].observe(measurement, now);
    }

    pub(in crate::broker) fn cost_micros(&self, work: Work, now: Micros) -> f64 {
        let cost = self.costs.lock()[work as usize];
        cost.micros(now)
    }

    /// The cores that `rate` takes, at what its items cost `now`.
    pub(in crate::broker) fn cores_for(&self, work: Work, rate: Rate, now: Micros) -> f64 {
        if rate.0 == 0 { 0.0 } else { rate.per_second() * self.cost_micros(work, now) / 1e6 }
    }

    pub(in crate::broker) fn reserved(&self, work: Work) -> Rate {
        Rate(self.reserved[work as usize].load(Relaxed))
    }

    pub(in crate::broker) fn reserved_cores(&self, now: Micros) -> f64 {
        [Work::Event, Work::Delivery].map(|work| self.cores_for(work, self.reserved(work), now)).iter().sum()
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
        self.budget.as_ref().map_or_else(Rest::default, |budget| {
            let reserved = self.reserved_cores(now);
            budget.lock().charge(used, now, reserved)
        })
    }
}
