//! Decides whose time a connection's turn is, where it is served above some of its lanes.

use std::task::Context;

use super::Session;
use super::port::Port;
use crate::broker::Hub;

/// Does not borrow its session, which the work needs.
pub(crate) struct Usher(Port);

impl Session {
    #[inline]
    pub(crate) fn usher(&self) -> Usher {
        Usher(self.port())
    }
}

impl Usher {
    pub(crate) fn hub(&self) -> &Hub {
        &self.0.hub
    }

    /// Queues some of what other threads have matched, and tells whether there may be more at once.
    /// If not, the task is woken when there is.
    #[inline]
    pub(crate) fn collect(&self, context: &mut Context<'_>) -> bool {
        let Port { hub, index } = &self.0;
        let found = self.0.connection(|connection| {
            let lowest = connection.relay.as_ref().map(|_| connection.census.lanes().last().unwrap_or(hub.lane))?;
            Some((lowest, connection.is_owed_favours(hub.lane)))
        });
        // What cannot be written yet stays in the relay, and so slows the lane that sends it.
        found.is_some_and(|(lane, must_wait)| {
            hub.work_for(lane, *index, || must_wait || self.0.collect(context)).unwrap_or(false)
        })
    }

    /// `None` if its input must wait. Then a task that [watches](Session::watch) is woken in time.
    #[inline]
    pub(crate) fn listen<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        self.0.hub.work_for(self.0.connection(|connection| connection.home), self.0.index, work)
    }

    /// Always does `work`, but it may be given none of the lower lanes' deliveries.
    #[inline]
    pub(crate) fn speak<T>(&self, mut work: impl FnMut() -> T) -> T {
        let Port { hub, index } = &self.0;
        let lane = self.0.connection(|connection| connection.lowest_waiting_lane()).unwrap_or(hub.lane);
        hub.work_for(lane, *index, &mut work).unwrap_or_else(|| hub.without_favours(work))
    }
}
