//! The fields that an extraction found, and their way into the event.

use std::borrow::Cow;

use super::Group;
use crate::event::text::{same_bytes, write_string};
use crate::event::{EventBuffer, EventLimits, Json, Number};

/// Up to this many fields are quicker to compare in pairs than to sort.
const FEW_FIELDS: usize = 16;

/// Fields to put into an event. Of two with one name, the later counts.
#[derive(Default)]
pub(in crate::ingest) struct Additions {
    /// Each field as it goes into an object: `,"name":value`.
    bytes: Vec<u8>,
    fields: Vec<Span>,
    written: Vec<bool>,
    inner: EventBuffer,
}

/// Where a field's comma lies, where its JSON value begins, and where that ends.
#[derive(Clone, Copy)]
struct Span {
    start: usize,
    value: usize,
    end: usize,
}

impl Span {
    /// With its escapes. Each name is written in one way only, so these compare as the names do.
    #[inline]
    fn name(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start + 2..self.value - 2]
    }

    #[inline]
    fn value(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.value..self.end]
    }
}

/// One bit for a name, so that a word of them rules out most other names.
#[inline]
fn bit(name: &[u8]) -> u64 {
    1 << ((name.len() * 8 + name.last().map_or(0, |&last| usize::from(last))) % 64)
}

impl Additions {
    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.fields.clear();
    }

    #[inline]
    pub(super) fn add(&mut self, name: &[u8], write_value: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        self.bytes.push(b',');
        write_string(&mut self.bytes, name);
        self.bytes.push(b':');
        let value = self.bytes.len();
        write_value(&mut self.bytes);
        self.fields.push(Span { start, value, end: self.bytes.len() });
    }

    /// Text that is not the number it should be stays text, so that nothing is lost.
    pub(super) fn add_group(&mut self, group: &Group, text: &[u8]) {
        if group.is_number
            && matches!(text, [b'1'..=b'9', ..])
            && text.len() < 19
            && text.iter().all(u8::is_ascii_digit)
        {
            return self.add(group.name.as_bytes(), |out| out.extend_from_slice(text));
        }
        let number = group.is_number.then(|| Number::parse(std::str::from_utf8(text).ok()?.trim())).flatten();
        self.add(group.name.as_bytes(), |out| match number {
            Some(number) => number.write(out),
            None => write_string(out, text),
        });
    }

    pub(super) fn add_json(&mut self, text: &[u8], into: Option<&str>, limits: EventLimits) -> bool {
        let mut inner = std::mem::take(&mut self.inner);
        let depth = limits.depth - usize::from(into.is_some());
        let fits = inner.push(text, EventLimits { depth, ..limits }).is_ok();
        match (inner.last(), into) {
            (Some(object), Some(name)) => self.add(name.as_bytes(), |out| out.extend_from_slice(object.raw())),
            (Some(object), None) => {
                object.children().for_each(|member| self.add(&member.key(), |out| out.extend_from_slice(member.raw())));
            }
            (None, _) => {}
        }
        inner.clear();
        self.inner = inner;
        fits
    }

    /// Replaces `out` with `event` and these fields. A replaced field keeps its place.
    pub(in crate::ingest) fn merge(&mut self, event: Json<'_>, out: &mut Vec<u8>) {
        if self.splice(event, out).is_none() {
            self.rewrite(event, out);
        }
    }

    /// Copies the event in long stretches. `None` if its members are not spelled as
    /// [`rewrite`](Self::rewrite) spells them, or a name that matters occurs twice.
    fn splice(&self, event: Json<'_>, out: &mut Vec<u8>) -> Option<()> {
        let Self { bytes, fields, .. } = self;
        let find = |key: &[u8]| fields.iter().position(|field| same_bytes(field.name(bytes), key));
        let mut names = 0;
        for (at, field) in fields.iter().enumerate() {
            let name = field.name(bytes);
            if at >= FEW_FIELDS || (names & bit(name) != 0 && find(name) != Some(at)) {
                return None;
            }
            names |= bit(name);
        }
        let (raw, base) = (event.raw(), event.span().start);
        let (mut copied, mut end, mut replaced) = (0, 0, 0_u32);
        out.clear();
        for member in event.children() {
            let (Cow::Borrowed(key), value) = (member.key(), member.span()) else { return None };
            if value.start - base != end + key.len() + br#","":"#.len() {
                return None;
            }
            end = value.end - base;
            if names & bit(key) != 0
                && let Some(at) = find(key)
            {
                if replaced & 1 << at != 0 {
                    return None;
                }
                replaced |= 1 << at;
                out.extend_from_slice(&raw[copied..value.start - base]);
                out.extend_from_slice(fields[at].value(bytes));
                copied = end;
            }
        }
        // In an empty object the first field would need no comma.
        out.extend_from_slice(raw.get(copied..end).filter(|_| end > 0)?);
        copied = 0;
        for (_, field) in fields.iter().enumerate().filter(|(at, _)| replaced & 1 << at != 0) {
            out.extend_from_slice(&bytes[copied..field.start]);
            copied = field.end;
        }
        out.extend_from_slice(&bytes[copied..]);
        out.push(b'}');
        Some(())
    }

    fn rewrite(&mut self, event: Json<'_>, out: &mut Vec<u8>) {
        let Self { bytes, fields, written, .. } = self;
        // Sorted by name, since a JSON text can bring any number of fields.
        fields.sort_by(|left, right| left.name(bytes).cmp(right.name(bytes)).then(right.start.cmp(&left.start)));
        fields.dedup_by_key(|field| field.name(bytes));
        written.clear();
        written.resize(fields.len(), false);
        out.clear();
        for member in event.children() {
            let start = out.len();
            out.push(b',');
            write_string(out, &member.key());
            out.push(b':');
            let name = Span { start, value: out.len(), end: out.len() }.name(out);
            match fields.binary_search_by(|field| field.name(bytes).cmp(name)) {
                Ok(at) if std::mem::replace(&mut written[at], true) => out.truncate(start),
                Ok(at) => out.extend_from_slice(fields[at].value(bytes)),
                Err(_) => out.extend_from_slice(member.raw()),
            }
        }
        let mut written = written.iter();
        fields.retain(|_| written.next() == Some(&false));
        fields.sort_unstable_by_key(|field| field.start);
        fields.iter().for_each(|field| out.extend_from_slice(&bytes[field.start..field.end]));
        match out.first_mut() {
            Some(comma) => *comma = b'{',
            None => out.push(b'{'),
        }
        out.push(b'}');
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::testing::{generate, seeded};

    proptest! {
        #![proptest_config(seeded(4000))]

        #[test]
        fn splicing_gives_the_bytes_that_rewriting_gives(
            event in generate::event(),
            compact in any::<bool>(),
            names in vec(select(&["a", "b", "c", "a.b", "k1", "k2", "new", "q\"", ""][..]), 0..5),
        ) {
            let mut scanned = EventBuffer::default();
            let event = if compact { event.replace(' ', "") } else { event };
            scanned.push(event.as_bytes(), EventLimits::NONE).unwrap();
            let mut additions = Additions::default();
            for (name, digit) in names.iter().zip(b'0'..) {
                additions.add(name.as_bytes(), |out| out.push(digit));
            }
            let (mut spliced, mut rewritten) = (Vec::new(), Vec::new());
            if additions.splice(scanned.get(0), &mut spliced).is_some() {
                additions.rewrite(scanned.get(0), &mut rewritten);
                prop_assert_eq!(String::from_utf8_lossy(&spliced), String::from_utf8_lossy(&rewritten));
            } else {
                additions.rewrite(scanned.get(0), &mut rewritten);
            }
            let mut expected: serde_json::Value = serde_json::from_str(&event).unwrap();
            names.iter().zip(0..).for_each(|(name, digit)| expected[name] = digit.into());
            prop_assert_eq!(serde_json::from_slice::<serde_json::Value>(&rewritten).unwrap(), expected);
        }

        #[test]
        fn digits_are_written_as_their_number_is(text in "[0-9]{1,22}") {
            let mut additions = Additions::default();
            additions.add_group(&Group { index: 1, name: String::new(), is_number: true }, text.as_bytes());
            let mut expected = Vec::new();
            Number::parse(&text).unwrap().write(&mut expected);
            prop_assert_eq!(additions.fields[0].value(&additions.bytes), expected);
        }
    }
}
