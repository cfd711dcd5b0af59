//! Events and gaps as the records of a region's packets.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use super::Member;
use super::datagram::{Body, Content, RECORD_BYTES, Seal};
use crate::event::codec::{Decoded, Decoder, Encode, Raw, tagged};
use crate::event::{Micros, Seq, Timestamp};

/// The most that an event's record has besides its origin and its text.
const EVENT_OVERHEAD: usize = 32;
const PACKET_OVERHEAD: usize = 160;

#[derive(Clone, Copy)]
pub(super) enum Record<'a> {
    /// In a packet, `seq` and `time` count from those of the event before.
    Event {
        seq: Seq,
        time: Timestamp,
        origin: Option<&'a str>,
        json: Raw<'a>,
    },
    Gap {
        first: Seq,
        last: Seq,
        reason: &'a str,
    },
}

tagged!(Record<'a> { 0 => Event { seq, time, origin, json }, 1 => Gap { first, last, reason } });

pub(super) fn read_records(bytes: &[u8]) -> Decoded<Vec<Record<'_>>> {
    let (mut input, mut records, mut last) = (Decoder::new(bytes), Vec::with_capacity(16), (0_u64, 0_i64));
    while !input.rest().is_empty() {
        let mut record = input.get()?;
        if let Record::Event { seq, time, .. } = &mut record {
            last = (last.0.wrapping_add(seq.0), last.1.wrapping_add(time.0));
            (seq.0, time.0) = last;
        }
        records.push(record);
    }
    Ok(records)
}

/// The memory of all packets that are alive.
pub(super) type Scales = Arc<AtomicUsize>;

pub(super) struct Packet {
    pub(super) n: u64,
    /// The last that it, or an earlier one, tells of.
    pub(super) seq: Seq,
    /// Whether the whole network may read it.
    pub(super) is_public: bool,
    pub(super) datagram: Bytes,
    scales: Scales,
}

impl Packet {
    pub(super) fn bytes(&self) -> usize {
        PACKET_OVERHEAD + self.datagram.len()
    }
}

impl Drop for Packet {
    fn drop(&mut self) {
        self.scales.fetch_sub(self.bytes(), Relaxed);
    }
}

/// The records that are in no packet yet.
#[derive(Default)]
pub(super) struct Draft {
    records: Vec<u8>,
    is_public: bool,
    last: (u64, i64),
    /// When it was first found to have any.
    pub(super) since: Option<Micros>,
    seq: Seq,
    /// That of the next packet.
    pub(super) n: u64,
}

impl Draft {
    pub(super) fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// Whether it can go in one packet with those so far. Any can be the first.
    pub(super) fn has_room(&self, record: &Record<'_>, is_public: bool) -> bool {
        let bytes = match record {
            Record::Event { origin, json, .. } => origin.map_or(0, str::len) + json.0.len(),
            Record::Gap { reason, .. } => reason.len(),
        };
        self.is_empty() || (is_public == self.is_public && self.records.len() + bytes + EVENT_OVERHEAD <= RECORD_BYTES)
    }

    pub(super) fn add(&mut self, mut record: Record<'_>, is_public: bool) {
        match &mut record {
            Record::Event { seq, time, .. } => {
                self.seq = self.seq.max(*seq);
                let before = std::mem::replace(&mut self.last, (seq.0, time.0));
                (seq.0, time.0) = (seq.0.wrapping_sub(before.0), time.0.wrapping_sub(before.1));
            }
            Record::Gap { last, .. } => self.seq = self.seq.max(*last),
        }
        self.is_public = is_public;
        record.encode(&mut self.records);
    }

    /// Empties it into as many packets as its records need.
    pub(super) fn finish(&mut self, seal: &Seal, scales: &Scales) -> Vec<Arc<Packet>> {
        let mut records = std::mem::take(&mut self.records);
        let count = records.len().div_ceil(RECORD_BYTES);
        let packet = |(at, part)| {
            let content = Content { cue: None, begins: at == 0, ends: at + 1 == count, records: Raw(part) };
            self.number(content, self.is_public, seal, scales)
        };
        let packets = records.chunks(RECORD_BYTES).enumerate().map(packet).collect();
        records.clear();
        records.shrink_to(2 * RECORD_BYTES);
        (self.records, self.last, self.since) = (records, (0, 0), None);
        packets
    }

    /// It must be empty.
    pub(super) fn cue(&mut self, member: Member, seal: &Seal, scales: &Scales) -> Arc<Packet> {
        self.number(Content { cue: Some(member), begins: true, ends: true, records: Raw(&[]) }, true, seal, scales)
    }

    fn number(&mut self, content: Content<'_>, is_public: bool, seal: &Seal, scales: &Scales) -> Arc<Packet> {
        let datagram = seal.write(&Body::Data { n: self.n, content: Some(content) }).into();
        let packet = Packet { n: self.n, seq: self.seq, is_public, datagram, scales: scales.clone() };
        scales.fetch_add(packet.bytes(), Relaxed);
        self.n += 1;
        Arc::new(packet)
    }
}
