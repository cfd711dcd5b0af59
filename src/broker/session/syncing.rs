//! `SYNC`, and what else a session has to do with its node's standing in a cluster.

use super::Session;
use super::stream::superseded;
use crate::broker::CloseReason;
use crate::broker::feed::{Tap, full_name};
use crate::protocol::{Canvass, Failure, Synced};

impl Session {
    /// Before it ends, all earlier events are on disk or replicated, whatever this connection's subscriptions get
    /// of them is queued, and enough of a group have answered the `canvass`.
    pub(crate) fn sync(&mut self, canvass: Option<Canvass>) -> impl Future<Output = Result<Synced, Failure>> + use<> {
        self.review();
        let (port, failure, (accepted, rejected)) = (self.port(), self.stream_failure(), self.totals());
        let title = self.own.inlet.lease.as_ref().filter(|_| self.hub.broker.is_node()).map(|lease| lease.title());
        let canvass = canvass.map(|canvass| (full_name(self.user(), &canvass.group).into(), canvass));
        self.own.is_ahead = false;
        async move {
            failure.map_or(Ok(()), Err)?;
            let broker = &port.hub.broker;
            // A node's events have no numbers before they are replicated.
            if broker.is_node() {
                broker.synced().await?;
                title.is_none_or(|title| title.is_held()).then_some(()).ok_or_else(superseded)?;
            }
            let seq = port.hub.match_backlog().await;
            if !broker.is_node() {
                broker.synced().await?;
            }
            port.catch_up_elsewhere().await;
            port.draw_through(seq).await;
            let mut turnout = None;
            if let Some((group, canvass)) = canvass {
                turnout = Some(Box::pin(broker.canvass(group, canvass, port.wait_until(|| false))).await?);
            }
            Ok(Synced { seq, accepted, rejected, turnout })
        }
    }

    /// What a command must wait for, so that it takes effect after this connection's events.
    #[inline]
    pub(crate) fn catch_up_with_events(&mut self) -> Option<impl Future<Output = ()> + use<>> {
        std::mem::take(&mut self.own.is_ahead).then(|| {
            let broker = self.hub.broker.clone();
            async move {
                let _the_command_meets_the_same_fault = broker.synced().await;
            }
        })
    }

    /// For what is void once its node has stopped serving.
    pub(super) fn depend_on_node(&mut self) -> Result<(), Failure> {
        if self.own.is_caster {
            return Ok(());
        }
        let (broker, lapses) = (&self.hub.broker, self.hub.broker.lapses());
        broker.check_serving()?;
        self.own.lapses = self.own.lapses.or(broker.is_node().then_some(lapses));
        Ok(())
    }

    /// Has its client move to another node. An MQTT session that is in no group is better kept, since it cannot resume.
    #[cold]
    pub(super) fn review_node(&mut self, lapses: u64) {
        let now = self.hub.broker.lapses();
        if now == lapses {
            return;
        }
        self.own.lapses = Some(now);
        let (is_mqtt, has_stream) = (self.own.inlet.supplier.is_mqtt, self.own.inlet.lease.is_some());
        self.connection(|connection| {
            let is_affected =
                if is_mqtt { connection.census.fed > 0 } else { has_stream || !connection.by_id.is_empty() };
            is_affected.then(|| connection.condemn(CloseReason::Unavailable));
        });
    }

    /// Has its groups told that it has missed its heartbeats, once it leaves them.
    pub(crate) fn suspect(&self) {
        let port = self.port();
        for number in port.numbers() {
            port.subscription(number, |subscription| subscription.tap_mut().into_iter().for_each(Tap::suspect));
        }
    }
}
