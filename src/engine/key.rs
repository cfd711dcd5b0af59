//! The values of a rule's `by` fields, as bytes that are equal when the values are.

use crate::event::{Glance, Number, Scalar};
use crate::expr::{Field, Subject};

const FALSE: u8 = 0;
const TRUE: u8 = 1;
const INTEGER: u8 = 2;
const LARGE: u8 = 3;
const FLOAT: u8 = 4;
const TEXT: u8 = 5;
/// UTF-8 never has it.
const END_OF_TEXT: u8 = 0xff;
const KEPT_BYTES: usize = 1024;

/// Replaces `key` with `event`'s. False if a field is missing, an array or an object.
#[inline]
pub(super) fn read(fields: &[(String, Field)], event: &Subject<'_>, key: &mut Vec<u8>) -> bool {
    if key.capacity() > KEPT_BYTES {
        *key = Vec::new();
    }
    key.clear();
    for (_, field) in fields {
        match field.glance(event) {
            Glance::Scalar(value) => append(value, key),
            Glance::Unclear if append_unclear(field, event, key) => {}
            _ => return false,
        }
    }
    true
}

#[inline(never)]
fn append_unclear(field: &Field, event: &Subject<'_>, key: &mut Vec<u8>) -> bool {
    field.value(event).scalar().map(|value| append(value, key)).is_some()
}

#[inline(always)]
fn append(value: Scalar<'_>, key: &mut Vec<u8>) {
    let (kind, bytes) = match value {
        Scalar::Bool(truth) => return key.push(if truth { TRUE } else { FALSE }),
        Scalar::Text(text) => {
            key.push(TEXT);
            key.extend_from_slice(text);
            return key.push(END_OF_TEXT);
        }
        Scalar::Number(Number::Integer(integer)) => (INTEGER, integer.to_le_bytes()),
        Scalar::Number(Number::Large(integer)) => (LARGE, integer.to_le_bytes()),
        Scalar::Number(Number::Float(float)) => (FLOAT, float.to_le_bytes()),
    };
    key.push(kind);
    key.extend_from_slice(&bytes);
}

pub(super) fn values(mut key: &[u8]) -> impl Iterator<Item = Scalar<'_>> {
    std::iter::from_fn(move || {
        let kind = *key.split_off_first()?;
        if kind == TEXT {
            let text = key.split_off(..memchr::memchr(END_OF_TEXT, key)?);
            return key.split_off_first().and(text).map(Scalar::Text);
        }
        let mut word = || key.split_off(..8)?.try_into().ok();
        Some(match kind {
            INTEGER => Scalar::Number(Number::Integer(i64::from_le_bytes(word()?))),
            LARGE => Scalar::Number(Number::Large(u64::from_le_bytes(word()?))),
            FLOAT => Scalar::Number(Number::Float(f64::from_le_bytes(word()?))),
            _ => Scalar::Bool(kind == TRUE),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_value_reads_back() {
        let numbers = [Number::Integer(-1), Number::Large(u64::MAX), Number::Float(0.5)].map(Scalar::Number);
        let all = [
            &numbers[..],
            &[Scalar::Text(b""), Scalar::Bool(true), Scalar::Text("é\0".as_bytes()), Scalar::Bool(false)],
        ]
        .concat();
        let mut key = Vec::new();
        all.iter().for_each(|&value| append(value, &mut key));
        assert_eq!(values(&key).collect::<Vec<_>>(), all);
    }
}
