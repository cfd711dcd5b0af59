//! Adds records to the last segment. A failure loses nothing: the same call can be made again.

use std::io;
use std::sync::Arc;

use super::disk::{Access, File};
use super::frame::Frames;
use super::shelf::Segment;
use super::{FORMAT, Mark, Record, Shelf};

pub(crate) struct Appender {
    shelf: Arc<Shelf>,
    /// Its `bytes` are those that are surely on disk.
    segment: Segment,
    file: Box<dyn File>,
    /// What follows those.
    frames: Frames,
    /// With the last of those.
    mark: Mark,
}

impl Appender {
    pub(super) fn new(shelf: Arc<Shelf>, segment: Segment, file: Box<dyn File>) -> Self {
        let mut appender = Self { mark: shelf.mark(), shelf, segment, file, frames: Frames::default() };
        if segment.bytes == 0 {
            appender.push(&Record::Header { format: FORMAT });
        }
        appender
    }

    pub(crate) fn mark(&self) -> Mark {
        self.mark
    }

    /// The last segment's number and size.
    pub(crate) fn segment(&self) -> (u64, u64) {
        (self.segment.number, self.segment.bytes)
    }

    /// For a record that takes no `seq`.
    pub(crate) fn push(&mut self, record: &Record<'_>) {
        self.frames.push(record, self.mark, false);
    }

    /// For one that takes the order to `mark`.
    pub(crate) fn push_to(&mut self, mark: Mark, record: &Record<'_>, is_continued: bool) {
        self.mark = mark;
        self.frames.push(record, mark, is_continued);
    }

    /// Puts all that has been pushed on disk, and lets readers see it.
    pub(crate) fn commit(&mut self) -> io::Result<()> {
        let Segment { number, bytes, .. } = self.segment;
        let written = self.file.write(self.frames.signed(number, bytes)?, bytes);
        if let Err(error) = written.and_then(|()| self.file.sync()) {
            // The system may show these bytes from its cache, though it has given up on them.
            let _they_are_written_again = self.file.truncate(bytes);
            return Err(error);
        }
        self.segment.bytes += self.frames.len() as u64;
        self.frames.clear();
        let mut contents = self.shelf.contents.lock();
        contents.mark = self.mark;
        contents.segments.back_mut().into_iter().for_each(|last| *last = self.segment);
        Ok(())
    }

    /// Marks what has been committed, so that damage to it is not taken for a torn tail. The mark
    /// itself is surely on disk only after the next commit.
    pub(crate) fn seal(&mut self) {
        self.push(&Record::Seal);
        let Segment { number, bytes, .. } = self.segment;
        let _it_is_written_again = self.frames.signed(number, bytes).and_then(|seal| self.file.write(seal, bytes));
    }

    /// Commits, and begins the next segment.
    pub(crate) fn roll(&mut self) -> io::Result<()> {
        self.commit()?;
        let next = Segment { number: self.segment.number + 1, after: self.mark, bytes: 0 };
        let file = self.shelf.disk.open(&next.name(), Access::Create)?;
        self.shelf.disk.sync()?;
        (self.segment, self.file) = (next, file);
        self.shelf.contents.lock().segments.push_back(next);
        self.push(&Record::Header { format: FORMAT });
        Ok(())
    }

    /// Gives back the memory that a burst has made it take.
    pub(crate) fn rest(&mut self) {
        self.frames.shrink();
    }
}
