//! The lines that a subscription produces: deliveries and gap notices.

use std::ops::RangeInclusive;

use serde::Serialize;

use super::PACKED_DATAGRAM_BYTES;
use crate::event::text::{write_integer, write_key, write_string};
use crate::event::{Seq, Supplier, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum GapReason {
    /// The subscription's queue was full, or keeps only the latest event of each key.
    Overflow,
    /// They had missed a deadline with `late = "drop"`.
    Deadline,
    /// The daemon reached `limits.memory`.
    Memory,
    /// The consumer's lane fell too far behind suppliers that it cannot slow.
    Lag,
    /// A delivery did not fit a datagram.
    TooLarge,
    /// The subscription ended while it was paused.
    Unsubscribed,
    /// The daemon is closing the connection, and says why in the line that follows.
    Disconnected,
    Shutdown,
    /// They are no longer in the journal.
    Retention,
    /// The daemon stopped without warning. Whatever had these numbers was not on disk yet.
    Crash,
    /// The journal cannot be read there.
    Damaged,
    /// A position that an HTTP client has given is from before `seq` began anew.
    Restart,
    /// An HTTP client resumes where `[journal] where` may have left events out. Those that were stored follow.
    Unstored,
    /// A `NAK` has come after they had left the window.
    Network,
    /// Events of another site may have been lost on their way here.
    Link,
}

/// Deliveries that a subscription should have had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Gap {
    /// `None` where the range was never evaluated.
    pub(crate) lost: Option<u64>,
    pub(crate) first: Seq,
    pub(crate) last: Seq,
    pub(crate) reason: GapReason,
}

impl Gap {
    /// Extends this gap over the one that follows it. An unknown count, and its reason, prevail. But
    /// `Shutdown` is never hidden, since it tells a consumer that a journal may still have the events.
    /// `Link` hides no other, since it is the one loss that has not happened here.
    pub(crate) fn absorb(&mut self, later: Self) {
        let prevails = later.lost.is_none() && later.reason != GapReason::Link && self.reason != GapReason::Shutdown;
        if prevails || later.reason == GapReason::Shutdown || self.reason == GapReason::Link {
            self.reason = later.reason;
        }
        self.lost = self.lost.zip(later.lost).map(|(earlier, later)| earlier + later);
        self.last = later.last;
    }
}

fn open(out: &mut Vec<u8>, id: &str) {
    out.extend_from_slice(br#"{"sub":"#);
    write_string(out, id.as_bytes());
}

pub(crate) fn write_gap(out: &mut Vec<u8>, id: &str, gap: &Gap) {
    open(out, id);
    close_with_gap(out, gap);
}

/// For a reliable subscription. It stands for the lines with these `numbers`.
pub(crate) fn write_numbered_gap(out: &mut Vec<u8>, id: &str, numbers: RangeInclusive<u64>, gap: &Gap) {
    open(out, id);
    write_count(out, b"n", *numbers.start());
    (numbers.end() > numbers.start()).then(|| write_count(out, b"last", *numbers.end()));
    close_with_gap(out, gap);
}

fn write_count(out: &mut Vec<u8>, key: &[u8], count: u64) {
    write_key(out, key);
    write_integer(out, count);
}

fn close_with_gap(out: &mut Vec<u8>, gap: &Gap) {
    write_key(out, b"gap");
    serde_json::to_writer(&mut *out, gap).expect("a vector takes every write");
    out.extend_from_slice(b"}\n");
}

/// Appends a reliable subscription's `line` with the number `n`: as it is, or in parts that each fit a datagram.
pub(crate) fn write_parts(out: &mut Vec<u8>, id: &str, n: u64, line: &[u8]) {
    const FRAME_BYTES: usize = 80;
    if line.len() <= PACKED_DATAGRAM_BYTES {
        return out.extend_from_slice(line);
    }
    let spelled_bytes = |byte: u8| if byte < b' ' { 6 } else { 1 + usize::from(matches!(byte, b'"' | b'\\')) };
    let room = PACKED_DATAGRAM_BYTES.saturating_sub(FRAME_BYTES + id.bytes().map(spelled_bytes).sum::<usize>()).max(64);
    let mut taken = 0;
    let goes_along = |&byte: &u8, &next: &u8| {
        taken += spelled_bytes(byte);
        let is_within_character = next & 0xc0 == 0x80;
        let goes_along = is_within_character || taken + 6 <= room;
        taken *= usize::from(goes_along);
        goes_along
    };
    let parts: Vec<&[u8]> = line.trim_ascii_end().chunk_by(goes_along).collect();
    for (text, part) in parts.iter().zip(1..) {
        open(out, id);
        [(&b"n"[..], n), (b"part", part), (b"parts", parts.len() as u64)]
            .into_iter()
            .for_each(|(key, count)| write_count(out, key, count));
        write_key(out, b"text");
        write_string(out, text);
        out.extend_from_slice(b"}\n");
    }
}

/// The line that follows a batch of `count` deliveries.
pub(crate) fn batch_end(id: &str, count: u64) -> Vec<u8> {
    let mut line = Vec::new();
    open(&mut line, id);
    line.extend_from_slice(br#","batch":true,"count":"#);
    write_integer(&mut line, count);
    line.extend_from_slice(b"}\n");
    line
}

/// Why a subscription to a durable gets nothing more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dismissal {
    TakenOver,
    Deleted,
}

impl Dismissal {
    pub(crate) fn message(self) -> &'static str {
        match self {
            Self::TakenOver => "another subscription has taken the durable over",
            Self::Deleted => "the durable has been deleted",
        }
    }

    /// The line that tells subscription `id`.
    pub(crate) fn notice(self, id: &str) -> Vec<u8> {
        let code = if self == Self::Deleted { "durable_deleted" } else { "durable_taken_over" };
        format!("{}\n", serde_json::json!({"sub": id, "notice": code, "message": self.message()})).into_bytes()
    }
}

/// Tells an idle UDP session how much it should have heard of, in deliveries and in gaps.
pub(crate) fn write_position(out: &mut Vec<u8>, id: &str, delivered: u64, lost: u64) {
    open(out, id);
    write_count(out, b"n", delivered);
    write_count(out, b"lost", lost);
    out.extend_from_slice(b"}\n");
}

/// Writes deliveries. The text before the event is kept from one to the next, since within a
/// batch only the last digits of `seq` change.
#[derive(Default)]
pub(crate) struct Envelope {
    /// `{"sub":ID,"seq":SEQ,"time":TIME,"event":`
    head: Vec<u8>,
    digits: std::ops::Range<usize>,
    /// What `head` shows, unless it has only the id.
    shown: Option<(Seq, Timestamp)>,
    time: Option<(Timestamp, [u8; Timestamp::TEXT_BYTES])>,
}

/// What only some deliveries have.
#[derive(Clone, Copy)]
pub(crate) struct Extras<'a> {
    /// Over UDP.
    pub(crate) n: Option<u64>,
    pub(crate) is_late: bool,
    pub(crate) is_repeat: bool,
    pub(crate) origin: Option<&'a str>,
    /// The supplier, and the name of the lane.
    pub(crate) meta: Option<(&'a Supplier, &'a str)>,
}

const EVENT_KEY: &[u8] = br#","event":"#;

impl Envelope {
    /// Makes the deliveries that follow be for subscription `id`.
    pub(crate) fn address(&mut self, id: &str) {
        self.head.clear();
        open(&mut self.head, id);
        self.head.extend_from_slice(br#","seq":"#);
        self.digits = self.head.len()..self.head.len();
        self.shown = None;
    }

    #[inline]
    pub(crate) fn write(&mut self, out: &mut Vec<u8>, seq: Seq, time: Timestamp, event: &[u8]) {
        self.show(seq, time);
        out.reserve(self.head.len() + event.len() + 2);
        out.extend_from_slice(&self.head);
        out.extend_from_slice(event);
        out.extend_from_slice(b"}\n");
    }

    /// As [`write`](Self::write), with more.
    pub(crate) fn write_with(
        &mut self,
        out: &mut Vec<u8>,
        seq: Seq,
        time: Timestamp,
        extras: Extras<'_>,
        event: &[u8],
    ) {
        let Extras { n, is_late, is_repeat, origin, meta } = extras;
        self.show(seq, time);
        out.extend_from_slice(&self.head[..self.head.len() - EVENT_KEY.len()]);
        if let Some(n) = n {
            write_key(out, b"n");
            write_integer(out, n);
        }
        if is_late {
            out.extend_from_slice(br#","late":true"#);
        }
        if is_repeat {
            out.extend_from_slice(br#","redelivered":true"#);
        }
        if let Some(origin) = origin {
            out.extend_from_slice(br#","origin":"#);
            write_string(out, origin.as_bytes());
        }
        if let Some((supplier, lane)) = meta {
            let fields = [
                ("supplier", supplier.name.as_deref()),
                ("peer", supplier.peer.as_deref()),
                ("lane", Some(lane)),
                ("user", supplier.user.as_deref()),
            ];
            for (key, value) in fields.into_iter().filter_map(|(key, value)| Some((key, value?))) {
                write_key(out, key.as_bytes());
                write_string(out, value.as_bytes());
            }
        }
        out.extend_from_slice(EVENT_KEY);
        out.extend_from_slice(event);
        out.extend_from_slice(b"}\n");
    }

    #[inline]
    fn show(&mut self, seq: Seq, time: Timestamp) {
        let step = self.shown.filter(|shown| shown.1 == time).and_then(|shown| seq.0.checked_sub(shown.0.0));
        if !step.is_some_and(|step| add_to_digits(&mut self.head[self.digits.clone()], step)) {
            self.rewrite(seq, time);
        }
        self.shown = Some((seq, time));
    }

    fn rewrite(&mut self, seq: Seq, time: Timestamp) {
        self.head.truncate(self.digits.start);
        write_integer(&mut self.head, seq.0);
        self.digits.end = self.head.len();
        self.time.take_if(|known| known.0 != time);
        self.head.extend_from_slice(br#","time":""#);
        self.head.extend_from_slice(&self.time.get_or_insert_with(|| (time, time.text())).1);
        self.head.push(b'"');
        self.head.extend_from_slice(EVENT_KEY);
    }
}

/// False if the sum needs more digits.
#[inline]
fn add_to_digits(digits: &mut [u8], mut carry: u64) -> bool {
    for digit in digits.iter_mut().rev() {
        let sum = u64::from(*digit - b'0') + carry;
        (*digit, carry) = (b'0' + (sum % 10) as u8, sum / 10);
        if carry == 0 {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_delivery_shows_its_own_seq_and_time() {
        let mut envelope = Envelope::default();
        envelope.address("a\"b");
        for (seq, micros) in [(8, 1), (9, 1), (10, 1), (10, 1), (99, 1), (163, 1), (164, 2), (7, 2)] {
            let mut out = Vec::new();
            envelope.write(&mut out, Seq(seq), Timestamp(micros), b"{}");
            let expected =
                format!(r#"{{"sub":"a\"b","seq":{seq},"time":"1970-01-01T00:00:00.00000{micros}Z","event":{{}}}}"#);
            assert_eq!(String::from_utf8(out).unwrap(), expected + "\n");
        }
    }
}
