//! Keeps the order in a journal, and brings it back from one.
//!
//! The ordered section only adds entries to the [`Log`], which is in memory. The scribe's thread
//! writes them, and the keeper's takes snapshots and removes old segments.

mod entry;
mod eras;
mod following;
mod keeper;
mod log;
mod recording;
mod recovery;
mod remit;
mod scribe;
#[cfg(test)]
mod simulation;
mod staff;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

pub(super) use entry::{Change, Entry};
pub(super) use following::Past;
use log::Log;
pub(super) use recording::Visit;
pub(crate) use recovery::Beginning;
use recovery::Resumed;
use remit::Remit;
pub(super) use remit::Stake;
use scribe::Scribe;
pub(crate) use staff::Staff;

use super::gate::Gate;
use super::{Broker, Edition};
use crate::Config;
use crate::config::Retention;
use crate::journal::Shelf;
use crate::protocol::status::JournalStatus;
use crate::sys::PriorityMutex;

/// Retention removes a segment at a time, so one is a small part of `max_size`, and at most this.
const SEGMENT_BYTES: u64 = 32 << 20;

pub(super) struct Storage {
    pub(super) log: Log,
    pub(super) shelf: Arc<Shelf>,
    retention: Retention,
    /// `None` if every event is stored.
    remit: Option<Remit>,
    /// Even if that passes everything.
    has_where: bool,
    /// The earlier ones, oldest first.
    eras: OnceLock<Vec<eras::Era>>,
    segment_bytes: u64,
    /// Only its own thread takes the lock.
    scribe: PriorityMutex<Scribe>,
    /// That the restart has used.
    first_snapshot: Option<u64>,
    snapshots: AtomicU64,
}

impl Storage {
    pub(super) fn new(resumed: Resumed, config: &Config, gate: &Arc<Gate>, edition: Arc<Edition>) -> Self {
        let Resumed { shelf, appender, definition, entries, snapshot, .. } = resumed;
        let retention = config.journal.retention;
        Self {
            log: Log::new(config, gate.clone(), shelf.mark().seq, entries),
            shelf,
            retention,
            remit: config.journal.filter.clone().map(Remit::new),
            has_where: config.journal.has_where,
            eras: OnceLock::new(),
            segment_bytes: SEGMENT_BYTES.min(retention.max_bytes / 16),
            scribe: PriorityMutex::new(Scribe::new(appender, edition, definition)),
            first_snapshot: snapshot,
            snapshots: AtomicU64::new(0),
        }
    }
}

impl Broker {
    pub(crate) fn has_journal(&self) -> bool {
        self.storage.is_some()
    }

    pub(super) fn journal_status(&self) -> Option<JournalStatus> {
        let Storage { log, shelf, retention, snapshots, .. } = self.storage.as_ref()?;
        let (segments, bytes) = shelf.size_from(0);
        Some(JournalStatus {
            path: shelf.disk.path().display().to_string(),
            segments,
            bytes,
            max_bytes: retention.max_bytes,
            removed_seq: shelf.beginning().1,
            synced_seq: log.synced_seq(),
            commits: log.commits(),
            snapshots: snapshots.load(Relaxed),
            durables: self.register.len(),
            fault: log.fault(),
        })
    }
}
