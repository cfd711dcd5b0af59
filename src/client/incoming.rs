//! Reads the daemon's lines.

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use jiff::tz::TimeZone;

use super::{Batch, ClientError, Delivery, Gap, Message, Notice, Wrapping};
use crate::Event;
use crate::event::{EventBuffer, EventLimits, Json, Kind, Timestamp, Value, text};

pub(super) enum Incoming {
    Told(Message),
    /// With its verb.
    Reply(String),
    Error {
        code: String,
        message: String,
        line: Option<u64>,
        command: Option<String>,
    },
    /// About multicast.
    Note,
    /// A heartbeat, or something from a later version.
    Other,
}

/// Remembers the last id, origin and time, since the next line mostly has the same.
#[derive(Default)]
pub(super) struct Parser {
    scanned: EventBuffer,
    sub: Arc<str>,
    origin: Arc<str>,
    time: Option<(Vec<u8>, SystemTime)>,
}

fn count(object: Json<'_>, key: &str) -> Option<u64> {
    match object.get(key.as_bytes())?.value() {
        Value::Number(number) => number.integer()?.try_into().ok(),
        _ => None,
    }
}

/// `text`, in the allocation of `last` if that is the same.
pub(super) fn same_or_new(last: &mut Arc<str>, text: &[u8]) -> Arc<str> {
    if last.as_bytes() != text {
        *last = String::from_utf8_lossy(text).into();
    }
    last.clone()
}

impl Parser {
    /// `line` is trimmed and not blank.
    pub(super) fn parse(&mut self, line: &Bytes) -> Result<Incoming, ClientError> {
        let unexpected = || ClientError::Protocol(format!("it sent `{}`", text::excerpt(line).escape_debug()));
        self.scanned.clear();
        self.scanned.push(line, EventLimits::NONE).map_err(|_| unexpected())?;
        let object = self.scanned.get(0);
        // The scanner closes up line breaks, and spans must hold for `line`.
        if object.raw().len() != line.len() {
            return Err(unexpected());
        }
        let Some(Value::Text(sub)) = object.get(b"sub").map(Json::value) else {
            return Ok(match (object.string("ok"), object.string("error")) {
                (Some(verb), _) => Incoming::Reply(verb),
                (None, Some(code)) => {
                    let message = object.string("message").unwrap_or_default();
                    Incoming::Error { code, message, line: count(object, "line"), command: object.string("command") }
                }
                (None, None) if object.get(b"multicast").is_some() => Incoming::Note,
                (None, None) => Incoming::Other,
            });
        };
        let sub = same_or_new(&mut self.sub, &sub);
        if let Some(event) = object.get(b"event").filter(|event| event.kind() == Kind::Object) {
            let time = object.get(b"time").ok_or_else(unexpected)?;
            if self.time.as_ref().is_none_or(|known| known.0 != time.raw()) {
                self.time =
                    Timestamp::read(&time.value(), &TimeZone::UTC).map(|read| (time.raw().to_vec(), read.into()));
            }
            let (seq, time) = count(object, "seq").zip(self.time.as_ref()).ok_or_else(unexpected)?;
            let event = Event::from_valid(line.slice(event.span()));
            let [late, redelivered] =
                [&b"late"[..], b"redelivered"].map(|key| object.get(key).is_some_and(|flag| flag.raw() == b"true"));
            let origin = match object.get(b"origin").map(Json::value) {
                Some(Value::Text(site)) => Some(same_or_new(&mut self.origin, &site)),
                _ => None,
            };
            let (time, wrapping) = (time.1, Wrapping::Line(line.clone()));
            return Ok(Incoming::Told(Message::Delivery(Delivery {
                sub,
                seq,
                time,
                event,
                late,
                redelivered,
                origin,
                wrapping,
            })));
        }
        let message = if let Some(gap) = object.get(b"gap") {
            let seqs = count(gap, "first").zip(count(gap, "last")).map(|(first, last)| first..=last);
            Message::Gap(Gap { sub, lost: count(gap, "lost"), seqs, reason: gap.string("reason").unwrap_or_default() })
        } else if let Some(count) = object.get(b"batch").and(count(object, "count")) {
            Message::Batch(Batch { sub, count })
        } else if let Some(code) = object.string("notice") {
            Message::Notice(Notice { sub, code, message: object.string("message").unwrap_or_default() })
        } else {
            return Ok(Incoming::Other);
        };
        Ok(Incoming::Told(message))
    }
}
