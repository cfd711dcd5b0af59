//! Writes a match as an event.

use smallvec::SmallVec;

use super::key;
use super::rule::Correlation;
use crate::event::text::{write_integer, write_key, write_string};
use crate::event::{EventLimits, LaneId, Scalar, Seq, Timestamp};
use crate::expr::Subject;

const BUILT_IN: [&str; 7] = ["type", "rule", "time", "key", "count", "events", "truncated"];
const TRUNCATED: &[u8] = br#","truncated":true"#;
/// An event in a match lies inside the match's object and its `events` array.
const LEVELS_ADDED: usize = 2;

/// An event that takes part in a match.
#[derive(Clone, Copy, Debug)]
pub(super) struct Evidence<'a> {
    pub(super) seq: Seq,
    pub(super) lane: LaneId,
    /// Empty if no match could carry it.
    pub(super) text: &'a [u8],
}

impl Evidence<'_> {
    /// What holding an event adds to a rule's measured state, besides its text.
    pub(super) const OVERHEAD_BYTES: usize = 96;
}

/// The events that took part in a match.
#[derive(Default)]
pub(super) struct Found<'a> {
    pub(super) count: u64,
    /// In order: all of them, or at least the last `evidence` and at least one.
    pub(super) events: SmallVec<[Evidence<'a>; 8]>,
}

/// The form of one rule's matches.
pub(super) struct Report {
    /// `{"type":…,"rule":…,"time":"`
    opening: Vec<u8>,
    key_names: Vec<String>,
    evidence: usize,
    limits: EventLimits,
}

impl Report {
    pub(super) fn new(name: &str, rule: &Correlation, limits: EventLimits) -> Self {
        let mut opening = b"{".to_vec();
        for key in [b"type", b"rule"] {
            write_key(&mut opening, key);
            write_string(&mut opening, name.as_bytes());
        }
        opening.extend(br#","time":""#);
        Self {
            opening,
            key_names: rule.by.iter().map(|(name, _)| name.clone()).collect(),
            evidence: rule.evidence,
            limits,
        }
    }

    /// What is worth keeping of `event`.
    pub(super) fn evidence<'a>(&self, event: &Subject<'a>) -> Evidence<'a> {
        let room = self.limits.depth.saturating_sub(LEVELS_ADDED);
        let fits = event.json.nodes().len() <= room || event.json.depth() <= room;
        let text = if fits && self.evidence > 0 { event.json.raw() } else { &[] };
        Evidence { seq: event.context.seq, lane: event.context.lane, text }
    }

    /// Replaces `out` with the match.
    pub(super) fn write(&self, key: &[u8], found: &Found<'_>, time: Timestamp, out: &mut Vec<u8>) {
        // A key can be nearly as large as an event. Then its repeat goes, and if need be the key.
        let mut forms = [(key, true), (key, false), (&[][..], false)].into_iter();
        let is_whole = forms.position(|(key, repeat_key)| {
            self.write_head(key, found.count, time, repeat_key, out);
            out.len() + b"]}".len() + TRUNCATED.len() <= self.limits.bytes
        }) == Some(0);
        let wanted = &found.events[found.events.len().saturating_sub(self.evidence)..];
        // Each event is charged a comma, which leaves one over for the closing bracket.
        let room = self.limits.bytes.saturating_sub(out.len() + 1);
        let fitting = |mut room: usize| {
            let mut fits = |event: &&Evidence<'_>| {
                let left = room.checked_sub(event.text.len() + 1).filter(|_| !event.text.is_empty());
                left.inspect(|&left| room = left).is_some()
            };
            wanted.iter().rev().take_while(&mut fits).count()
        };
        let truncated = !is_whole || fitting(room) < wanted.len();
        let carried = if truncated { fitting(room.saturating_sub(TRUNCATED.len())) } else { wanted.len() };
        for (index, event) in wanted[wanted.len() - carried..].iter().enumerate() {
            out.extend((index > 0).then_some(b','));
            out.extend_from_slice(event.text);
        }
        out.push(b']');
        out.extend_from_slice(if truncated { TRUNCATED } else { b"" });
        out.push(b'}');
    }

    fn write_head(&self, key: &[u8], count: u64, time: Timestamp, repeat_key: bool, out: &mut Vec<u8>) {
        let fields = || self.key_names.iter().zip(key::values(key));
        let write_field = |out: &mut Vec<u8>, (name, value): (&String, Scalar<'_>)| {
            write_key(out, name.as_bytes());
            value.write_canonical(out);
        };
        out.clear();
        out.extend_from_slice(&self.opening);
        out.extend_from_slice(&time.text());
        out.push(b'"');
        fields()
            .filter(|field| repeat_key && !BUILT_IN.contains(&field.0.as_str()))
            .for_each(|field| write_field(out, field));
        out.extend_from_slice(br#","key":{"#);
        fields().for_each(|field| write_field(out, field));
        out.extend_from_slice(br#"},"count":"#);
        write_integer(out, count);
        out.extend_from_slice(br#","events":["#);
    }
}
