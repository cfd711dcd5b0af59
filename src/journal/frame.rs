//! A record with its checksums.

use std::io;

use super::Record;
use crate::event::{Seq, Timestamp};

/// UTF-8 has none of these bytes, so no event can pass for a frame.
pub(super) const MAGIC: [u8; 4] = [0xff, 0xfe, 0xfd, 0xfc];
pub(super) const HEAD_BYTES: usize = 35;
const SIGNED_BYTES: usize = HEAD_BYTES - 4;

/// How far the order has got: the last `seq`, and the arrival of the last event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mark {
    pub(crate) seq: Seq,
    pub(crate) time: Timestamp,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Head {
    /// With this frame's events.
    pub(crate) mark: Mark,
    pub(crate) events: u8,
    /// It counts only together with the next frame, as an event does with its matches.
    pub(crate) is_continued: bool,
    pub(super) kind: u8,
    pub(super) body_bytes: usize,
    body_checksum: u32,
}

/// Frames that are ready to be written, but for the checksums that depend on where.
#[derive(Default)]
pub(super) struct Frames {
    bytes: Vec<u8>,
    starts: Vec<usize>,
}

/// It covers the frame's place, so that one which has strayed there is not taken for data.
fn signature(head: &[u8], (number, offset): (u64, u64)) -> [u8; 4] {
    let mut signed = [0; 16 + SIGNED_BYTES];
    signed[..8].copy_from_slice(&number.to_le_bytes());
    signed[8..16].copy_from_slice(&offset.to_le_bytes());
    signed[16..].copy_from_slice(&head[..SIGNED_BYTES]);
    crc32fast::hash(&signed).to_le_bytes()
}

impl Head {
    /// `place` is the file's number, and the offset at which `bytes` begin.
    pub(super) fn read(bytes: &[u8], place: (u64, u64)) -> Option<Self> {
        let head = bytes.first_chunk::<HEAD_BYTES>().filter(|head| head.starts_with(&MAGIC))?;
        let half = |at: usize| u32::from_le_bytes(std::array::from_fn(|byte| head[at + byte]));
        let word = |at: usize| u64::from(half(at)) | u64::from(half(at + 4)) << 32;
        let is_sound = head[SIGNED_BYTES..] == signature(head, place) && (head[26].into()..1 << 62).contains(&word(8));
        is_sound.then(|| Self {
            body_bytes: half(4) as usize,
            mark: Mark { seq: Seq(word(8)), time: Timestamp(word(16) as i64) },
            kind: head[24],
            is_continued: head[25] != 0,
            events: head[26],
            body_checksum: half(27),
        })
    }

    pub(super) fn vouches_for(&self, body: &[u8]) -> bool {
        crc32fast::hash(body) == self.body_checksum
    }

    /// The last `seq` before its events.
    pub(crate) fn before(&self) -> Seq {
        Seq(self.mark.seq.0 - u64::from(self.events))
    }
}

impl Frames {
    pub(super) fn push(&mut self, record: &Record<'_>, mark: Mark, is_continued: bool) {
        let start = self.bytes.len();
        self.starts.push(start);
        self.bytes.extend_from_slice(&[0; HEAD_BYTES]);
        let kind = record.encode(&mut self.bytes);
        let (head, body) = self.bytes[start..].split_at_mut(HEAD_BYTES);
        let events = if let Record::Events(events) = record { events.lengths.len() as u8 } else { 0 };
        head[..4].copy_from_slice(&MAGIC);
        head[4..8].copy_from_slice(&(body.len() as u32).to_le_bytes());
        head[8..16].copy_from_slice(&mark.seq.0.to_le_bytes());
        head[16..24].copy_from_slice(&mark.time.0.to_le_bytes());
        head[24..27].copy_from_slice(&[kind, is_continued.into(), events]);
        head[27..31].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
    }

    /// Of the first frame.
    #[cfg(any(test, fuzzing))]
    pub(super) fn relabel(&mut self, kind: u8, events: u8) {
        (self.bytes[24], self.bytes[26]) = (kind, events);
    }

    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    /// The bytes to write at `offset` in the file of this `number`.
    pub(super) fn signed(&mut self, number: u64, offset: u64) -> io::Result<&[u8]> {
        let ends = self.starts.iter().copied().skip(1).chain([self.bytes.len()]);
        for (&start, end) in self.starts.iter().zip(ends) {
            u32::try_from(end - start).map_err(|_| io::Error::other("a record is larger than 4 GiB"))?;
            let signature = signature(&self.bytes[start..], (number, offset + start as u64));
            self.bytes[start + SIGNED_BYTES..start + HEAD_BYTES].copy_from_slice(&signature);
        }
        Ok(&self.bytes)
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.starts.clear();
    }

    /// Gives back the room that a burst has made it take.
    pub(super) fn shrink(&mut self) {
        self.bytes.shrink_to(64 << 10);
        self.starts.shrink_to(1 << 10);
    }
}
