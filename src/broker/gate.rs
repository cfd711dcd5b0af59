//! Holds back the suppliers of a lane, and of all lanes below it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::Notify;

use crate::config::Lanes;
use crate::event::LaneId;

pub(super) struct Gate {
    /// By lane: its priority, and how many holds it has placed.
    lanes: Vec<(u8, AtomicUsize)>,
    released: Notify,
}

/// Keeps the gate closed until it is dropped.
pub(super) struct Hold {
    gate: Arc<Gate>,
    lane: LaneId,
}

impl Gate {
    pub(super) fn new(lanes: &Lanes) -> Arc<Self> {
        let lanes = lanes.iter().map(|(_, lane)| (lane.priority, AtomicUsize::new(0))).collect();
        Arc::new(Self { lanes, released: Notify::new() })
    }

    /// Whether a hold by `holder` slows the suppliers of `supplier`.
    pub(super) fn reaches(&self, holder: LaneId, supplier: LaneId) -> bool {
        self.lanes[holder.index()].0 >= self.lanes[supplier.index()].0
    }

    pub(super) fn hold(self: &Arc<Self>, lane: LaneId) -> Hold {
        self.lanes[lane.index()].1.fetch_add(1, SeqCst);
        Hold { gate: self.clone(), lane }
    }

    pub(super) fn is_open(&self, supplier: LaneId) -> bool {
        let own = self.lanes[supplier.index()].0;
        self.lanes.iter().all(|(priority, holds)| *priority < own || holds.load(SeqCst) == 0)
    }

    pub(super) async fn opened(&self, supplier: LaneId) {
        loop {
            let released = self.released.notified();
            if self.is_open(supplier) {
                return;
            }
            released.await;
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if self.gate.lanes[self.lane.index()].1.fetch_sub(1, SeqCst) == 1 {
            self.gate.released.notify_waiters();
        }
    }
}
