//! How a thread's tasks take turns: in short slices, after whatever has a deadline, and within
//! the lane's budget.

use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::{Rc, Weak};
use std::sync::atomic::Ordering::Relaxed;

use super::timing::Account;
use super::{Hub, Phase};
use crate::event::Micros;
use crate::sys;

/// A task gives way once it has run this long.
const SLICE: Micros = Micros(1000);
/// The same where a deadline or a budget depends on it.
const SHORT_SLICE: Micros = Micros(200);
/// A resting thread looks this often whether the daemon is stopping.
const NAP: Micros = Micros(20_000);

/// A connection that the thread can have write out of its turn.
pub(crate) trait Express {
    /// Writes for as long as the connection has the thread's earliest deadline.
    fn write_due(&mut self);
}

/// By connection.
pub(super) type Doors = Vec<Option<Weak<RefCell<dyn Express>>>>;

impl Hub {
    fn account(&self) -> &Account {
        &self.broker.accounts[self.lane.index()]
    }

    /// Runs `task` on this thread. Each poll of it is a slice.
    pub(crate) fn spawn(self: &Rc<Self>, task: impl Future<Output = ()> + 'static) {
        let (hub, mut task) = (self.clone(), Box::pin(task));
        tokio::task::spawn_local(poll_fn(move |context| {
            hub.meter.borrow_mut().begin_slice(hub.broker.now());
            let outcome = task.as_mut().poll(context);
            hub.serve_deadlines();
            hub.end_slice();
            outcome
        }));
    }

    /// A lane that is over its budget sleeps here, where it holds no lock.
    fn end_slice(&self) {
        let (now, cpu_time) = (self.broker.now(), || Micros::from_duration(sys::thread_cpu_time()));
        let Some(until) = self.meter.borrow_mut().end_slice(now, self.account(), cpu_time) else { return };
        while let left @ Micros(1..) = until.minus(self.broker.now())
            && !self.broker.is_stopping.load(Relaxed)
        {
            std::thread::sleep(left.min(NAP).duration());
        }
    }

    /// Whether the running task should give way.
    #[inline]
    pub(crate) fn is_slice_over(&self) -> bool {
        self.has_run_long(self.peek(|state| state.outlets.census.with_deadline > 0))
    }

    #[inline]
    pub(super) fn has_run_long(&self, has_deadlines: bool) -> bool {
        let longest = if has_deadlines || self.account().has_budget() { SHORT_SLICE } else { SLICE };
        self.meter.borrow().is_slice_over(longest, self.broker.now())
    }

    /// For a task whose steps are short: gives way if its slice is over.
    pub(crate) async fn take_turns(&self) {
        if self.is_slice_over() {
            tokio::task::yield_now().await;
        }
    }

    /// Until when the budget holds back the suppliers that have declared no rate, if it does.
    pub(crate) fn ordinary_rest(&self) -> Option<Micros> {
        self.meter.borrow().ordinary_rest.filter(|&until| until > self.broker.now())
    }

    /// Keeps what the slice has done since its last event or write out of their measured costs.
    pub(crate) fn exclude_from_costs(&self) {
        self.meter.borrow_mut().skip(self.broker.now());
    }

    /// Writes every delivery that has a deadline, the earliest first. No door may be in use.
    #[inline]
    pub(crate) fn serve_deadlines(&self) {
        while let Some(index) = self.peek(|state| state.outlets.pop_agenda()) {
            let door = self.doors.borrow().get(index).and_then(|door| door.as_ref()?.upgrade());
            door.inspect(|door| door.borrow_mut().write_due());
        }
    }

    /// Waits until the engine's clock has passed `time`, or the daemon is stopping.
    pub(crate) async fn sleep_past(&self, time: Micros) {
        tokio::select! {
            () = self.broker.watch.sleep_past(Some(time)) => {}
            () = self.reached(Phase::Draining) => {}
        }
    }
}
