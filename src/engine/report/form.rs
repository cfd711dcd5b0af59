//! Writes a match as an event, within the limits on events.

use super::{Evidence, Found};
use crate::engine::rule::{Correlation, Emit, ShapeKind};
use crate::engine::{key, positions};
use crate::event::text::{write_integer, write_key, write_string};
use crate::event::{EventLimits, Scalar};
use crate::expr::Subject;

pub(in crate::engine) const BUILT_IN: [&str; 7] = ["type", "rule", "time", "key", "count", "events", "truncated"];
const EVENTS: &[u8] = br#","events":["#;
const TRUNCATED: &[u8] = br#","truncated":true"#;

/// The form of one rule's matches.
pub(super) struct Form {
    /// The rule's name, as JSON.
    name: Vec<u8>,
    /// With whether each is repeated at the top.
    key_names: Vec<(String, bool)>,
    emit: Emit,
    /// How many events a match lists. `None` if it has no such list.
    listed: Option<usize>,
    limits: EventLimits,
}

/// How much of its key a match has.
#[derive(Clone, Copy, PartialEq, Eq)]
enum KeyForm {
    Repeated,
    Once,
    Empty,
}

fn listed(rule: &Correlation) -> Option<usize> {
    (!matches!(rule.shape, ShapeKind::Summarize { .. })).then_some(rule.evidence)
}

fn write_field(out: &mut Vec<u8>, name: &str, value: Scalar<'_>) {
    write_key(out, name.as_bytes());
    value.write_canonical(out);
}

impl Form {
    pub(super) fn new(name: &str, rule: &Correlation, limits: EventLimits) -> Self {
        let emit = rule.emit.clone().unwrap_or_default();
        let is_taken = |name: &str| {
            BUILT_IN.contains(&name)
                || rule.shape.own_field() == Some(name)
                || emit.fields.iter().any(|(emitted, _)| emitted == name)
        };
        let mut json = Vec::new();
        write_string(&mut json, name.as_bytes());
        let key_names = rule.key_names.iter().map(|name| (name.clone(), !is_taken(name))).collect();
        Self { name: json, key_names, emit, listed: listed(rule), limits }
    }

    /// Appends the match. `subject` is given if the rule has `emit`. What does not fit goes in
    /// this order: the oldest events, emitted fields, the key's repeat, and the key.
    pub(super) fn write(&self, key: &[u8], found: &Found<'_>, subject: Option<&Subject<'_>>, out: &mut Vec<u8>) {
        let start = out.len();
        if !self.write_sparing(0, (key, found), subject, out) {
            out.truncate(start);
            self.write_sparing(TRUNCATED.len(), (key, found), subject, out);
        }
    }

    /// Keeps `spare_bytes` free for the mark. False if something did not fit.
    fn write_sparing(
        &self,
        spare_bytes: usize,
        (key, found): (&[u8], &Found<'_>),
        subject: Option<&Subject<'_>>,
        out: &mut Vec<u8>,
    ) -> bool {
        let start = out.len();
        let end = start.saturating_add(self.limits.bytes);
        let tail_bytes = self.listed.map_or(0, |_| EVENTS.len() + b"]".len()) + spare_bytes + b"}".len();
        let room = EventLimits { bytes: end.saturating_sub(tail_bytes), depth: self.limits.depth - 1 };
        out.extend_from_slice(br#"{"type":"#);
        let mut is_whole = self.write_type(subject, EventLimits { bytes: start + self.limits.bytes / 2, ..room }, out);
        let typed = out.len();
        is_whole &= [KeyForm::Repeated, KeyForm::Once, KeyForm::Empty].into_iter().find(|&form| {
            out.truncate(typed);
            self.write_head(key, form, found, out);
            out.len() <= room.bytes
        }) == Some(KeyForm::Repeated);
        if let Some(subject) = subject {
            is_whole &= self.write_emitted(key, subject, room, out);
        }
        if let Some(listed) = self.listed {
            is_whole &= write_events(&found.events[found.events.len().saturating_sub(listed)..], is_whole, end, out);
        }
        out.extend_from_slice(if is_whole { b"" } else { TRUNCATED });
        out.push(b'}');
        is_whole
    }

    /// False if the emitted type did not fit, and the rule's name stands in.
    fn write_type(&self, subject: Option<&Subject<'_>>, room: EventLimits, out: &mut Vec<u8>) -> bool {
        let emitted = self.emit.r#type.as_ref().zip(subject).map(|(filling, of)| filling.write(|_| {}, of, room, out));
        if !matches!(emitted, Some(Ok(true))) {
            out.extend_from_slice(&self.name);
        }
        !matches!(emitted, Some(Err(_)))
    }

    fn write_head(&self, key: &[u8], form: KeyForm, found: &Found<'_>, out: &mut Vec<u8>) {
        let fields = || self.key_names.iter().zip(key::values(if form == KeyForm::Empty { &[] } else { key }));
        out.extend_from_slice(br#","rule":"#);
        out.extend_from_slice(&self.name);
        out.extend_from_slice(br#","time":""#);
        out.extend_from_slice(&found.at.wall.text());
        out.push(b'"');
        let repeated = fields().filter(|((_, is_repeated), _)| *is_repeated && form == KeyForm::Repeated);
        repeated.for_each(|((name, _), value)| write_field(out, name, value));
        if let Some(alarm) = found.alarm {
            write_field(out, "state", Scalar::Text(alarm.name().as_bytes()));
        }
        out.extend_from_slice(br#","key":{"#);
        fields().for_each(|((name, _), value)| write_field(out, name, value));
        out.extend_from_slice(br#"},"count":"#);
        write_integer(out, found.count);
        for (index, step) in positions(found.missing).enumerate() {
            out.extend_from_slice(if index == 0 { br#","missing":["# } else { b"," });
            write_integer(out, step + 1);
        }
        out.extend((found.missing != 0).then_some(b']'));
    }

    /// False if some did not fit.
    fn write_emitted(&self, key: &[u8], subject: &Subject<'_>, room: EventLimits, out: &mut Vec<u8>) -> bool {
        let mut is_whole = true;
        for (name, filling) in &self.emit.fields {
            let start = out.len();
            let written = filling.write(|out| write_key(out, name.as_bytes()), subject, room, out);
            // A field that is left out no longer hides the key's field of its name.
            if matches!(written, Ok(false))
                && let Some((_, value)) = self.key_names.iter().zip(key::values(key)).find(|(own, _)| own.0 == *name)
            {
                write_field(out, name, value);
            }
            if written.is_err() || out.len() > room.bytes {
                out.truncate(start);
                is_whole = false;
            }
        }
        is_whole
    }
}

/// Appends as many of the latest `events` as let the match end by `end`. False if that is not all.
fn write_events(events: &[Evidence<'_>], is_whole: bool, end: usize, out: &mut Vec<u8>) -> bool {
    out.extend_from_slice(EVENTS);
    // Each event is charged a comma, which leaves one over for the closing bracket.
    let room = end.saturating_sub(out.len() + 1);
    let fitting = |mut room: usize| {
        let mut fits = |event: &&Evidence<'_>| {
            let left = room.checked_sub(event.text.len() + 1).filter(|_| event.is_listable);
            left.inspect(|&left| room = left).is_some()
        };
        events.iter().rev().take_while(&mut fits).count()
    };
    let all_fit = is_whole && fitting(room) == events.len();
    let carried = if all_fit { events.len() } else { fitting(room.saturating_sub(TRUNCATED.len())) };
    for (index, event) in events[events.len() - carried..].iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        out.extend_from_slice(event.text);
    }
    out.push(b']');
    all_fit
}
