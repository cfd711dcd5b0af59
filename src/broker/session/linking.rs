//! A session that carries one lane of a link.

use std::sync::Arc;

use super::Session;
use crate::broker::Rider;
use crate::broker::quench::Cause;
use crate::event::{LaneId, Supplier};
use crate::ingest::Intake;
use crate::protocol::{ErrorCode, Failure};

/// What `STATUS` shows as its door.
const DOOR: &str = "link";

impl Session {
    /// Who wants what it subscribes to.
    pub(super) fn cause(&self) -> Cause {
        if self.own.is_link { Cause::Link } else { Cause::Subscription }
    }

    /// Puts it on `lane` or, if its user may not use that, on the one that it has.
    pub(crate) fn become_link(&mut self, name: String, lane: LaneId) -> Result<(), Failure> {
        if !self.is_unused() || self.own.inlet.lease.is_some() {
            return Err(Failure::new(ErrorCode::BadCommand, "LINK must come before any event, stream or subscription"));
        }
        self.declare(self.choose_lane(Some(lane), None).unwrap_or(self.own.inlet.lane), None)?;
        self.set_name(name);
        self.own.is_link = true;
        self.connection(|connection| connection.door = DOOR);
        Ok(())
    }

    /// For events of a `supplier` at another site.
    pub(crate) fn submit_for(&mut self, supplier: Supplier, intake: &mut Intake, rider: Option<&mut Rider<'_>>) {
        let own = std::mem::replace(&mut self.own.inlet.supplier, Arc::new(supplier));
        self.submit_with(intake, rider);
        self.own.inlet.supplier = own;
    }
}
