//! Reads one file's frames, and finds the next intact one after damage.

use std::io;
use std::ops::Range;

use super::Record;
use super::disk::File;
use super::frame::{HEAD_BYTES, Head, MAGIC};

const FIRST_READ_BYTES: usize = 16 << 10;
const READ_BYTES: usize = 256 << 10;
/// What a disk loses at once.
const BLOCK_BYTES: usize = 4096;

pub(super) enum Found<'a> {
    Frame(Head, Record<'a>),
    Damage(Range<u64>),
}

pub(super) struct Scan<'a> {
    file: &'a dyn File,
    number: u64,
    /// Of the next frame.
    pub(super) offset: u64,
    end: u64,
    buffer: &'a mut Vec<u8>,
    /// What the buffer begins with.
    held: Range<u64>,
    read_bytes: usize,
}

impl<'a> Scan<'a> {
    pub(super) fn new(file: &'a dyn File, number: u64, range: Range<u64>, buffer: &'a mut Vec<u8>) -> Self {
        Self { file, number, offset: range.start, end: range.end, buffer, held: 0..0, read_bytes: FIRST_READ_BYTES }
    }

    /// Gives the place in the buffer of `least` bytes or more from `offset`, or of all that are left.
    fn fetch(&mut self, offset: u64, least: usize) -> io::Result<Range<usize>> {
        let left = (self.end - offset) as usize;
        if offset < self.held.start || offset + least.min(left) as u64 > self.held.end {
            let length = least.max(self.read_bytes).min(left);
            self.read_bytes = READ_BYTES.min(4 * self.read_bytes);
            self.buffer.resize(self.buffer.len().max(length), 0);
            self.held = 0..0;
            read_what_is_there(self.file, &mut self.buffer[..length], offset)?;
            self.held = offset..offset + length as u64;
        }
        Ok((offset - self.held.start) as usize..(self.held.end - self.held.start) as usize)
    }

    /// Goes on to the next sound head, and leaves `offset` at it.
    pub(super) fn seek_head(&mut self) -> io::Result<Option<Head>> {
        while self.offset + HEAD_BYTES as u64 <= self.end {
            let range = self.fetch(self.offset, HEAD_BYTES)?;
            let bytes = &self.buffer[range];
            if let Some(head) = Head::read(bytes, (self.number, self.offset)) {
                return Ok(Some(head));
            }
            self.offset += 1 + memchr::memmem::find(&bytes[1..], &MAGIC).unwrap_or(bytes.len() - MAGIC.len()) as u64;
        }
        self.offset = self.offset.max(self.end);
        Ok(None)
    }

    /// Also tells where it ends.
    pub(super) fn next(&mut self) -> io::Result<Option<(Found<'_>, u64)>> {
        let start = self.offset;
        let Some(head) = self.seek_head()?.filter(|_| self.offset == start) else {
            return Ok((self.offset > start).then_some((Found::Damage(start..self.offset), self.offset)));
        };
        let range = self.fetch(start, HEAD_BYTES + head.body_bytes)?;
        self.offset = self.end.min(start + (HEAD_BYTES + head.body_bytes) as u64);
        let body = self.buffer[range][HEAD_BYTES..].get(..head.body_bytes).filter(|body| head.vouches_for(body));
        let record = body.and_then(|body| Record::decode(&head, body).ok());
        Ok(Some((record.map_or(Found::Damage(start..self.offset), |record| Found::Frame(head, record)), self.offset)))
    }
}

/// What the disk has lost reads as zeros. An error that may pass, such as want of memory, stays one.
fn read_what_is_there(file: &dyn File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    let is_lost =
        |error: &io::Error| error.kind() == io::ErrorKind::UnexpectedEof || error.raw_os_error() == Some(libc::EIO);
    match file.read(buffer, offset) {
        Err(error) if is_lost(&error) => {
            let there = (file.length()?.saturating_sub(offset) as usize).min(buffer.len());
            buffer[there..].fill(0);
            for (block, at) in buffer[..there].chunks_mut(BLOCK_BYTES).zip((offset..).step_by(BLOCK_BYTES)) {
                match file.read(block, at) {
                    Err(error) if is_lost(&error) => block.fill(0),
                    outcome => outcome?,
                }
            }
            Ok(())
        }
        outcome => outcome,
    }
}
