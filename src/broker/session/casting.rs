//! The session that gathers events for multicast, and those of its consumers.

use super::Session;
use crate::event::{LaneId, Seq};
use crate::expr::Expr;

impl Session {
    /// Makes it the daemon's own, on `lane`. What it subscribes to outlasts any lapse of its node.
    pub(crate) fn become_caster(&mut self, lane: LaneId) {
        self.declare(lane, None).expect("it is unused, and may do anything");
        self.set_own_name("multicast".to_owned());
        self.own.is_caster = true;
    }

    /// Ends once all that it gets of the events so far is queued, and tells the last of those.
    pub(crate) fn place(&self) -> impl Future<Output = Seq> + use<> {
        let hub = self.hub.clone();
        async move { hub.match_backlog().await }
    }

    /// A region's members get each other's events, and could forge their packets.
    pub(crate) fn check_multicast(&self) -> Result<(), String> {
        match self.own.inlet.pass.account().map(|account| &account.user) {
            Some(user) if !user.may_multicast || self.sight() != Some(&Expr::Constant(true)) => {
                Err(format!("the user `{}` needs `multicast = true` and `subscribe = true`", user.name))
            }
            _ => Ok(()),
        }
    }

    /// Whether it has such a subscription by this `id`.
    pub(crate) fn is_multicast(&self, id: &str) -> bool {
        let number = self.connection(|connection| connection.by_id.get(id));
        number.is_some_and(|number| self.port().subscription(number, |own| own.terms.options.is_multicast))
    }

    /// `None` if it has no subscription by this `id`. Otherwise whether a `SYNC` has that write all that it has matched.
    pub(crate) fn is_flowing(&self, id: &str) -> Option<bool> {
        let number = self.connection(|connection| connection.by_id.get(id))?;
        Some(self.port().subscription(number, |own| !own.paused && own.terms.metered.is_none()))
    }
}
