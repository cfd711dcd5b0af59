//! Frees memory when `limits.memory` is near: from the lowest lane first, and within a lane from
//! the heaviest consumers, whichever thread they are on.

use std::sync::atomic::Ordering::Relaxed;

use super::hub::State;
use super::memory::Pressure;
use super::{Broker, Hub};
use crate::event::LaneId;

impl Broker {
    /// The lowest lane that may have something to shed.
    fn next_to_shed(&self) -> Option<LaneId> {
        let has_weight =
            |lane: &LaneId| self.workers.iter().any(|worker| worker.heaviest_bytes[lane.index()].load(Relaxed) > 0);
        self.lanes.iter().map(|(lane, _)| lane).rfind(has_weight)
    }

    /// Whether `lane`'s queues may take no more. A lower lane's thread can be slow to shed, and
    /// until it has, the higher lane may go over the limit.
    #[inline]
    pub(super) fn is_out_of_memory(&self, lane: LaneId) -> bool {
        self.memory.pressure() == Pressure::Full
            && (self.memory.is_overdrawn() || self.next_to_shed().is_none_or(|lowest| lowest <= lane))
    }
}

impl Hub {
    /// Sheds what it is this thread's turn to, and then wakes the thread whose turn it is.
    #[cold]
    pub(super) fn shed(&self, state: &mut State) {
        while self.broker.memory.pressure() >= Pressure::Raised {
            let Some(lane) = self.broker.next_to_shed() else { return };
            let published = &self.shared().heaviest_bytes[lane.index()];
            let own = published.load(Relaxed);
            let mut workers = self.broker.workers.iter();
            if let Some(heavier) =
                workers.find(|worker| worker.heaviest_bytes[lane.index()].load(Relaxed).div_ceil(2) > own)
            {
                return heavier.wake.notify_one();
            }
            // A thread matches only for its own lane.
            let has_state = lane == self.lane;
            let heaviest =
                state.outlets.heaviest_bytes(lane).max(if has_state { state.matching.heaviest_bytes() } else { 0 });
            // What was published is only an upper bound. If it was too high, look again.
            let level = if heaviest < own / 2 { heaviest } else { heaviest / 4 * 3 };
            state.outlets.shed(lane, level);
            if has_state {
                state.matching.shed(level, &mut state.outlets);
            }
            state.recharge();
            published.store(level, Relaxed);
        }
    }
}
