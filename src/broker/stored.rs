//! What clients can ask of the broker's lasting state: that it be on disk, durables, current values.

use serde_json::value::RawValue;

use super::Broker;
use crate::document::Problem;
use crate::event::text::excerpt;
use crate::protocol::status::DurableStatus;
use crate::protocol::{ErrorCode, Failure, Got, Question};

impl Broker {
    /// Waits until all so far is on disk. Without a journal that is no time.
    pub(super) async fn synced(&self) -> Result<(), Failure> {
        let Some(storage) = &self.storage else { return Ok(()) };
        storage.log.sync().await.expect("the log answers every waiter")
    }

    /// Fails while the journal cannot be written.
    pub(super) fn check_writable(&self) -> Result<(), Failure> {
        self.storage.as_ref().map_or(Ok(()), |storage| storage.log.check_room(self.lanes.normal(), true))
    }

    fn needs_journal(&self) -> Result<(), Failure> {
        self.has_journal()
            .then_some(())
            .ok_or_else(|| Failure::new(ErrorCode::NoJournal, "this daemon has no journal, and so no durables"))
    }

    pub(crate) fn durables(&self) -> Result<Vec<DurableStatus>, Failure> {
        self.needs_journal().map(|()| self.register.list())
    }

    /// Deletes a durable, and waits until that is on disk.
    pub(crate) async fn forget(&self, name: &str) -> Result<(), Failure> {
        self.needs_journal().and_then(|()| self.check_writable())?;
        if !self.register.forget(self, name) {
            return Err(Failure::new(
                ErrorCode::UnknownId,
                format!("there is no durable `{}`", excerpt(name.as_bytes())),
            ));
        }
        self.synced().await
    }

    pub(crate) fn latest(&self, Question { rule, key }: &Question) -> Result<Got, Failure> {
        let (edition, refuse) =
            (self.edition(), |problem: Problem| Failure::new(ErrorCode::BadRule, problem.one_line()));
        let id = edition.rules.id(edition.rules.names.find(rule).map_err(refuse)?);
        let rule = edition.keeper(id)?;
        let key = key.as_ref().ok_or_else(|| {
            Failure::new(ErrorCode::BadCommand, "`key` is missing; SUB with `current` gives all keys")
        })?;
        let key = rule.sought(key).map_err(refuse)?;
        let latest = self.order.lock().machine.latest(id, &key);
        Ok(latest.map_or_else(Got::default, |latest| Got {
            seq: Some(latest.seq),
            time: Some(String::from_utf8_lossy(&latest.time.text()).into_owned()),
            event: RawValue::from_string(String::from_utf8_lossy(&latest.json).into_owned()).ok(),
        }))
    }
}
