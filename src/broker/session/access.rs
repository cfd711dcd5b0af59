//! A session's login, and what a reload's new permissions mean for it.

use std::sync::Arc;

use super::Session;
use crate::broker::{CloseReason, Proof};
use crate::document::Secret;
use crate::expr::{Expr, Subject};
use crate::protocol::{ErrorCode, Failure, Verb};

impl Session {
    /// Has it follow the permissions in force. If it holds what its user may no longer have, it gets a verdict.
    #[inline]
    pub(crate) fn review(&mut self) {
        if self.own.inlet.needs_review || self.own.inlet.pass.is_stale(&self.hub.broker) {
            self.renew();
        }
        if let Some(lapses) = self.own.lapses {
            self.review_node(lapses);
        }
    }

    /// To be asked right before writing: what is queued may lie after a reload that has ended its login.
    #[inline]
    pub(crate) fn may_write(&mut self) -> bool {
        self.review();
        self.own.inlet.pass.barrier().is_none()
    }

    #[cold]
    fn renew(&mut self) {
        self.own.inlet.renew(&self.hub.broker, &self.hub.broker.edition());
        if std::mem::take(&mut self.own.inlet.needs_review) {
            (!self.own.is_away).then(|| self.own.inlet.pass.enter());
            self.check_holdings().unwrap_or_else(|failure| self.bar(failure));
        }
    }

    fn check_holdings(&self) -> Result<(), Failure> {
        let pass = &self.own.inlet.pass;
        let Some(account) = pass.account() else { return pass.barrier().cloned().map_or(Ok(()), Err) };
        self.own.is_link.then(|| pass.check_verb(Verb::Link)).transpose()?;
        self.connection(|connection| {
            let mut lanes = connection.census.lanes().chain([connection.home]);
            lanes.try_for_each(|lane| pass.check_lane(lane, &self.hub.broker))?;
            (connection.census.blocking > 0).then(|| pass.check_admin()).transpose()?;
            if connection.by_id.is_empty() {
                return Ok(());
            }
            pass.check_verb(Verb::Sub).and_then(|()| account.usage.check_subscriptions(account.user.quotas))
        })?;
        let port = self.port();
        if let Err(message) = self.check_multicast()
            && port.numbers().into_iter().any(|number| port.subscription(number, |own| own.terms.options.is_multicast))
        {
            return Err(Failure::new(ErrorCode::Denied, message));
        }
        let is_unbounded = |&number: &u32| {
            port.subscription(number, |own| own.terms.share.as_ref().is_some_and(|share| share.is_unbounded))
        };
        if account.user.quotas.memory_bytes.is_some() && port.numbers().iter().any(is_unbounded) {
            let message = "the user now has `max_memory`, and a subscription began without that bound";
            return Err(Failure::new(ErrorCode::Limit, message));
        }
        Ok(())
    }

    /// Ends the connection, whose last line is `failure`.
    pub(crate) fn bar(&mut self, failure: Failure) {
        self.bar_for(CloseReason::Denied, failure);
    }

    pub(crate) fn bar_for(&mut self, reason: CloseReason, failure: Failure) {
        self.own.inlet.pass.bar(failure);
        self.connection(|connection| connection.condemn(reason));
    }

    /// Why it has been barred, if it has.
    pub(crate) fn barrier(&self) -> Option<Failure> {
        self.own.inlet.pass.barrier().cloned()
    }

    /// Whether it has yet to log in.
    #[inline]
    pub(crate) fn is_stranger(&self) -> bool {
        self.own.inlet.pass.is_stranger()
    }

    pub(crate) fn user(&self) -> Option<&str> {
        self.own.inlet.pass.user()
    }

    /// What its user may see, if that is limited at all.
    pub(crate) fn sight(&self) -> Option<&Expr> {
        Some(self.own.inlet.pass.account()?.user.subscribe.as_ref()?.filter.expression())
    }

    /// For a supplier's event that a door has kept, and that no subscription brings.
    pub(crate) fn may_see(&self, event: &Subject<'_>) -> bool {
        self.sight().is_none_or(|sight| sight.passes(event))
    }

    /// To be asked before the command's arguments are read, which can be dear.
    pub(crate) fn check_verb(&mut self, verb: Verb) -> Result<(), Failure> {
        self.review();
        self.own.inlet.pass.check_verb(verb)?;
        self.check_disinterest(verb)
    }

    /// For a client that names a user, or none, and gives no password.
    pub(crate) fn check_user(&self, name: Option<&str>) -> Result<(), Failure> {
        self.own.inlet.pass.check_user(name)
    }

    /// `None` if no login is needed, so that clients can be given their passwords before there are users.
    pub(crate) fn verify(
        &self,
        user: String,
        password: Secret,
    ) -> Option<impl Future<Output = Result<Proof, Failure>> + use<>> {
        let pass = &self.own.inlet.pass;
        (!pass.is_free()).then(|| pass.verify(Arc::clone(&self.hub.broker), user, password))
    }

    /// Only a session that has done nothing under one name can take another.
    pub(crate) fn log_in(&mut self, proof: Proof) -> Result<(), Failure> {
        self.review();
        let (is_new, inlet) = (self.user() != Some(proof.user()), &self.own.inlet);
        if is_new && !(self.is_unused() && inlet.lease.is_none()) {
            return Err(Failure::new(
                ErrorCode::BadCommand,
                "a login must come before any event, stream or subscription",
            ));
        }
        if let Err(failure) = self.own.inlet.pass.log_in(proof) {
            self.bar(failure.clone());
            return Err(failure);
        }
        if is_new {
            let inlet = &mut self.own.inlet;
            inlet.retire();
            inlet.follow_pass(&self.hub.broker);
            let (supplier, lane) = (inlet.supplier.clone(), inlet.lane);
            self.connection(|connection| (connection.supplier, connection.home) = (supplier, lane));
        }
        if !std::mem::replace(&mut self.own.was_admitted, true) {
            self.connection(|connection| connection.awaits_introduction = true);
        }
        Ok(())
    }
}
