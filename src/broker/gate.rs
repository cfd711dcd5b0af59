//! Holds back the suppliers of some lanes.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::Notify;

use crate::config::Lanes;
use crate::engine::positions;
use crate::event::LaneId;

pub(super) struct Gate {
    /// By lane: its priority, and how many holds there are on its suppliers.
    lanes: Vec<(u8, AtomicUsize)>,
    released: Notify,
}

/// Keeps the gate closed until it is dropped.
pub(super) struct Hold {
    gate: Arc<Gate>,
    /// A bit for each.
    lanes: u64,
}

impl Gate {
    pub(super) fn new(lanes: &Lanes) -> Arc<Self> {
        let lanes = lanes.iter().map(|(_, lane)| (lane.priority, AtomicUsize::new(0))).collect();
        Arc::new(Self { lanes, released: Notify::new() })
    }

    /// Whether `holder` may slow the suppliers of `supplier`.
    pub(super) fn reaches(&self, holder: LaneId, supplier: LaneId) -> bool {
        self.lanes[holder.index()].0 >= self.lanes[supplier.index()].0
    }

    /// It holds nobody yet.
    pub(super) fn hold(self: &Arc<Self>) -> Hold {
        Hold { gate: self.clone(), lanes: 0 }
    }

    /// Holds every lane that `holder` [reaches](Self::reaches).
    pub(super) fn hold_from(self: &Arc<Self>, holder: LaneId) -> Hold {
        let mut hold = self.hold();
        (0..self.lanes.len() as u8)
            .map(LaneId)
            .filter(|&lane| self.reaches(holder, lane))
            .for_each(|lane| hold.add(lane));
        hold
    }

    #[inline]
    pub(super) fn is_open(&self, supplier: LaneId) -> bool {
        self.lanes[supplier.index()].1.load(SeqCst) == 0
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

impl Hold {
    pub(super) fn add(&mut self, lane: LaneId) {
        if self.lanes >> lane.0 & 1 == 0 {
            self.lanes |= 1 << lane.0;
            self.gate.lanes[lane.index()].1.fetch_add(1, SeqCst);
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let opened = positions(self.lanes).filter(|&lane| self.gate.lanes[lane].1.fetch_sub(1, SeqCst) == 1);
        if opened.count() > 0 {
            self.gate.released.notify_waiters();
        }
    }
}
