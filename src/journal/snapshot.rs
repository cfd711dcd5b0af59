//! Snapshot files. One has its name only once it is whole and on disk.

use std::io;

use super::disk::{Access, File};
use super::frame::Frames;
use super::scan::{Found, Scan};
use super::{FORMAT, Mark, Record, Shelf, names};
use crate::event::codec::{Decoded, Malformed, ensure};

const WRITE_BYTES: usize = 1 << 20;
/// So that the disk never has much to catch up on when the journal's own commit comes.
const SYNC_BYTES: u64 = 8 << 20;

/// Dropping it before it is [finished](Self::finish) leaves no trace.
pub(crate) struct SnapshotWriter<'a> {
    shelf: &'a Shelf,
    number: u64,
    file: Box<dyn File>,
    frames: Frames,
    bytes: u64,
}

impl<'a> SnapshotWriter<'a> {
    /// For the state before the segment of this `number`.
    pub(crate) fn new(shelf: &'a Shelf, number: u64) -> io::Result<Self> {
        let file = shelf.disk.open(names::DRAFT, Access::Create)?;
        let mut writer = Self { shelf, number, file, frames: Frames::default(), bytes: 0 };
        writer.push(&Record::Header { format: FORMAT }).map(|()| writer)
    }

    pub(crate) fn push(&mut self, record: &Record<'_>) -> io::Result<()> {
        self.frames.push(record, Mark::default(), false);
        if self.frames.len() >= WRITE_BYTES { self.write() } else { Ok(()) }
    }

    fn write(&mut self) -> io::Result<()> {
        let start = self.bytes;
        self.file.write(self.frames.signed(self.number, start)?, start)?;
        self.bytes += self.frames.len() as u64;
        self.frames.clear();
        if self.bytes / SYNC_BYTES > start / SYNC_BYTES { self.file.sync() } else { Ok(()) }
    }

    /// Returns its size. The one before it is kept, in case this one comes to harm.
    pub(crate) fn finish(mut self) -> io::Result<u64> {
        self.push(&Record::End)?;
        self.write()?;
        self.file.sync()?;
        let before = self.shelf.snapshots()?.first().copied().unwrap_or(0);
        self.shelf.disk.rename(names::DRAFT, &names::snapshot(self.number))?;
        self.shelf.disk.sync()?;
        self.shelf.remove_snapshots(|number| number < before)?;
        Ok(self.bytes)
    }
}

impl Drop for SnapshotWriter<'_> {
    fn drop(&mut self) {
        let _or_it_has_been_renamed = self.shelf.disk.remove(names::DRAFT);
    }
}

impl Shelf {
    /// Their numbers, the newest first.
    pub(crate) fn snapshots(&self) -> io::Result<Vec<u64>> {
        let mut numbers: Vec<u64> = self.disk.list()?.iter().filter_map(|name| names::read_snapshot(name)).collect();
        numbers.sort_unstable_by(|left, right| right.cmp(left));
        Ok(numbers)
    }

    pub(super) fn remove_snapshots(&self, is_doomed: impl Fn(u64) -> bool) -> io::Result<()> {
        let mut doomed = self.snapshots()?.into_iter().filter(|&number| is_doomed(number));
        doomed.try_for_each(|number| self.disk.remove(&names::snapshot(number)))
    }

    pub(crate) fn snapshot_name(number: u64) -> String {
        names::snapshot(number)
    }

    /// Shows `visit` a snapshot's records. Returns its size, unless any of it is damaged.
    pub(crate) fn read_snapshot(
        &self,
        number: u64,
        mut visit: impl FnMut(Record<'_>) -> Decoded<()>,
    ) -> io::Result<Decoded<u64>> {
        let (file, mut buffer) = (self.disk.open(&names::snapshot(number), Access::Read)?, Vec::new());
        let bytes = file.length()?;
        let mut scan = Scan::new(&*file, number, 0..bytes, &mut buffer);
        while let Some((Found::Frame(_, record), _)) = scan.next()? {
            let outcome = match record {
                Record::End => return Ok(Ok(bytes)),
                Record::Header { format } => ensure(format <= FORMAT),
                record => visit(record),
            };
            if outcome.is_err() {
                break;
            }
        }
        Ok(Err(Malformed))
    }
}
