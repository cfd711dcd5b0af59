//! What a session may learn of the broker's state, and delete of it.

use super::Session;
use crate::broker::feed::full_name;
use crate::engine::DAEMON;
use crate::protocol::status::{DurableStatus, Status};
use crate::protocol::{ErrorCode, Failure, Got, Question};

impl Session {
    /// Its user, if it may see only what is that user's.
    fn confinement(&self) -> Option<&str> {
        self.user().filter(|_| self.own.inlet.pass.check_admin().is_err())
    }

    pub(crate) fn status(&self, limit: usize) -> impl Future<Output = Status> + use<> {
        let (broker, only) = (self.hub.broker.clone(), self.confinement().map(Into::into));
        async move { broker.status(limit, only).await }
    }

    pub(crate) fn latest(&self, question: &Question) -> Result<Got, Failure> {
        self.hub.broker.latest(question, self.own.inlet.pass.account().map(|account| account.id))
    }

    pub(crate) fn durables(&self) -> Result<Vec<DurableStatus>, Failure> {
        self.hub.broker.durables(self.confinement())
    }

    /// Deletes a durable of its own, or of `user`. An empty one stands for none.
    pub(crate) fn forget(
        &self,
        durable: &str,
        user: Option<&str>,
    ) -> Result<impl Future<Output = Result<(), Failure>> + use<>, Failure> {
        let owner = user.map_or(self.user(), |name| Some(name).filter(|name| !name.is_empty()));
        (owner != self.user()).then(|| self.own.inlet.pass.check_admin()).transpose()?;
        if owner == Some(DAEMON) {
            return Err(Failure::new(ErrorCode::Denied, "an action's durable goes when the action is removed"));
        }
        let (broker, name) = (self.hub.broker.clone(), full_name(owner, durable));
        Ok(async move { broker.forget(&name).await })
    }
}
