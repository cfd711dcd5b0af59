//! The values of a rule's `by` fields, as bytes that are equal when the values are.

use crate::document::{Checked, Item};
use crate::event::{Glance, Number, Scalar};
use crate::expr::{Constant, Operand, Subject};

const FALSE: u8 = 0;
const TRUE: u8 = 1;
const INTEGER: u8 = 2;
const LARGE: u8 = 3;
const FLOAT: u8 = 4;
const TEXT: u8 = 5;
/// UTF-8 never has it.
const END_OF_TEXT: u8 = 0xff;
const KEPT_BYTES: usize = 1024;

/// A key that a person asks about, who cannot be expected to know whether an `id` is 7 or "7".
#[derive(Clone, Debug)]
pub(crate) struct Sought(Vec<Constant>);

impl Sought {
    /// Reads a value, a list of them in the order of `names`, or a table. In a list, `name=value`
    /// stands for the value of that name.
    pub(super) fn read(item: &Item, names: &[String]) -> Checked<Self> {
        let given: Vec<(Option<&str>, &Item)> = match item.members() {
            Ok(members) => members.iter().map(|member| (Some(member.key.as_str()), &member.item)).collect(),
            Err(_) => item.list().iter().map(|value| (None, value)).collect(),
        };
        let mut values = vec![None; names.len()];
        let mismatch = || match names {
            [] => item.problem("the rule has no `by`, so it has no keys to choose from"),
            _ => item.problem(format!("a key of this rule has one value for each of: {}", names.join(", "))),
        };
        for (position, (name, value)) in given.into_iter().enumerate() {
            let assignment = value.text().ok().and_then(|text| text.split_once('='));
            let (name, value) =
                match assignment.filter(|(own, _)| name.is_none() && names.iter().any(|known| known == own)) {
                    Some((name, text)) => (Some(name), Scalar::Text(text.as_bytes())),
                    None => (name, value.scalar()?),
                };
            let position = name.map_or(Some(position), |name| names.iter().position(|known| known == name));
            *position.and_then(|position| values.get_mut(position)).ok_or_else(mismatch)? = Some(value.into());
        }
        values.into_iter().collect::<Option<_>>().map(Self).ok_or_else(mismatch)
    }

    /// The key as it is, then with each value as a number or as a string. Fields from the eighth
    /// on change together, which bounds the look-ups.
    pub(super) fn spellings(&self) -> impl Iterator<Item = Vec<u8>> {
        const FREE_FIELDS: usize = 8;
        let other = |value: &Constant| match value {
            Constant::Text(text) => Constant::spelled(&String::from_utf8_lossy(text)).unwrap_or_else(|| value.clone()),
            typed => Constant::Text(typed.value().canonical().into()),
        };
        let others: Vec<Constant> = self.0.iter().map(other).collect();
        (0..1_usize << self.0.len().min(FREE_FIELDS)).map(move |mask| {
            let choose = |at: usize| if mask >> at.min(FREE_FIELDS - 1) & 1 == 0 { &self.0[at] } else { &others[at] };
            of((0..others.len()).map(|at| choose(at).scalar()))
        })
    }
}

/// Replaces `key` with `event`'s. False if a field is missing, an array or an object.
#[inline]
pub(crate) fn read(fields: &[Operand], event: &Subject<'_>, key: &mut Vec<u8>) -> bool {
    if key.capacity() > KEPT_BYTES {
        *key = Vec::new();
    }
    key.clear();
    for field in fields {
        match field.glance(event) {
            Glance::Scalar(value) => append(value, key),
            Glance::Unclear if append_unclear(field, event, key) => {}
            _ => return false,
        }
    }
    true
}

pub(super) fn of<'a>(values: impl IntoIterator<Item = Scalar<'a>>) -> Vec<u8> {
    let mut key = Vec::new();
    values.into_iter().for_each(|value| append(value, &mut key));
    key
}

/// If `key` is one string that spells a number or a truth, the key that is that.
pub(super) fn retyped(key: &[u8]) -> Option<Vec<u8>> {
    let Scalar::Text(text) = values(key).next()? else { return None };
    Some(of([Constant::spelled(std::str::from_utf8(text).ok()?)?.scalar()]))
}

#[inline(never)]
fn append_unclear(field: &Operand, event: &Subject<'_>, key: &mut Vec<u8>) -> bool {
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
        assert_eq!(values(&of(all.iter().copied())).collect::<Vec<_>>(), all);
    }
}
