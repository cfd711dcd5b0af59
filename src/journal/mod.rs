//! Events on disk. `docs/journal-format.md` describes the files.
//!
//! A folder has numbered segments, of which only the last grows, and snapshots of what replaying
//! all before a segment would give. Both are runs of checksummed frames, each with one [`Record`].

mod appender;
mod disk;
#[cfg(any(test, fuzzing))]
pub(crate) mod forgery;
mod frame;
mod history;
mod names;
mod open;
mod record;
mod scan;
mod shelf;
#[cfg(any(test, fuzzing))]
pub(crate) mod simulated;
mod snapshot;
mod survey;
#[cfg(test)]
mod tests;

pub(crate) use appender::Appender;
pub(crate) use disk::{Disk, Folder};
pub(crate) use frame::{Head, Mark};
pub(crate) use history::{Cursor, Passage};
pub(crate) use open::{OpenError, Opened, TornTail, inspect, open};
pub(crate) use record::{Events, Filed, Group, Record, Registered, Taken};
pub(crate) use shelf::{Place, Shelf, Step};
pub(crate) use snapshot::SnapshotWriter;
pub(crate) use survey::{Summary, verify};

/// The one that this version writes. Each record of an earlier one is valid in it.
pub(crate) const FORMAT: u32 = 5;
