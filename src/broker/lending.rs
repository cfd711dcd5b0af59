//! Runs the work that a thread does for lower lanes, within its [`Favours`].

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::timing::Favours;
use super::{Broker, Hub, Phase};
use crate::event::{LaneId, Micros};

pub(super) struct Lending {
    favours: Favours,
    /// The connections that have been refused, by when they may ask again.
    waiting: BTreeMap<Micros, BTreeSet<usize>>,
    /// While a connection that was refused writes: whether it has come to what must wait.
    refused: Option<bool>,
}

impl Lending {
    pub(super) fn new(broker: &Broker, lane: LaneId) -> Self {
        let favours = Favours::new(broker.lanes[lane].budget, broker.lane_names.len());
        Self { favours, waiting: BTreeMap::new(), refused: None }
    }
}

impl Hub {
    /// Does `work` that `connection` has for `lane`. `None` if that is a lower lane, and must wait;
    /// then the connection is woken when it need not.
    #[inline]
    pub(super) fn work_for<T>(self: &Rc<Self>, lane: LaneId, connection: usize, work: impl FnOnce() -> T) -> Option<T> {
        let is_favour = lane > self.lane;
        if is_favour && !self.begin_favour(lane, connection) {
            return None;
        }
        let outcome = work();
        if is_favour {
            self.end_favour(lane);
        }
        Some(outcome)
    }

    fn begin_favour(self: &Rc<Self>, lane: LaneId, connection: usize) -> bool {
        let (now, lending) = (self.broker.now(), &mut *self.lending.borrow_mut());
        let Some(until) = lending.favours.refusal(lane, now).filter(|_| self.phase() == Phase::Running) else {
            self.meter.borrow_mut().begin_favour(now);
            return true;
        };
        let waiting = lending.waiting.entry(until).or_insert_with(|| {
            self.spawn(self.clone().wake_waiting(until));
            BTreeSet::new()
        });
        waiting.insert(connection);
        false
    }

    fn end_favour(&self, lane: LaneId) {
        let now = self.broker.now();
        let took = self.meter.borrow_mut().end_favour(now);
        self.lending.borrow_mut().favours.charge((lane, &self.broker.accounts[lane.index()]), took, now);
    }

    async fn wake_waiting(self: Rc<Self>, until: Micros) {
        self.sleep_past(until).await;
        let waiting = self.lending.borrow_mut().waiting.remove(&until).unwrap_or_default();
        self.peek(|state| {
            for index in waiting {
                state.outlets.connections.get_mut(index).into_iter().for_each(|connection| connection.wake());
            }
        });
    }

    /// Does the `work` of a connection that has been refused a favour.
    pub(super) fn without_favours<T>(&self, work: impl FnOnce() -> T) -> T {
        self.lending.borrow_mut().refused = Some(false);
        let outcome = work();
        self.lending.borrow_mut().refused = None;
        outcome
    }

    /// Whether one more of a lower lane's deliveries may be written.
    pub(super) fn may_favour(&self) -> bool {
        let is_refused = self.lending.borrow_mut().refused.as_mut().map(|is_held| *is_held = true).is_some();
        !is_refused && !self.meter.borrow().is_favour_over(self.broker.now())
    }

    /// Whether the connection that is writing has come to what must wait.
    #[inline]
    pub(super) fn is_held(&self) -> bool {
        self.lending.borrow().refused == Some(true)
    }
}
