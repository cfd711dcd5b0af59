//! Functions and arithmetic. On the wrong type they give a missing value.

use std::borrow::Cow;

use jiff::tz::TimeZone;

use crate::event::{Number, Timestamp, Value, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Function {
    Lower,
    Len,
    Abs,
    Number,
    Time,
    Hour,
    Weekday,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Mask,
}

impl Function {
    pub(super) const BY_NAME: [(&str, Self); 7] = [
        ("lower", Self::Lower),
        ("len", Self::Len),
        ("abs", Self::Abs),
        ("number", Self::Number),
        ("time", Self::Time),
        ("hour", Self::Hour),
        ("weekday", Self::Weekday),
    ];

    pub(super) fn apply<'a>(self, argument: Value<'a>, zone: &TimeZone) -> Value<'a> {
        let count = |count: usize| Value::Number(Number::Integer(count as i64));
        match (self, argument) {
            (Self::Lower, Value::Text(text)) => {
                Value::Text(Cow::Owned(String::from_utf8_lossy(&text).to_lowercase().into_bytes()))
            }
            (Self::Len, Value::Text(text)) => count(text::count_characters(&text)),
            (Self::Len, Value::Array(array)) => count(array.children().count()),
            (Self::Len, Value::Many(values)) => count(values.len()),
            (Self::Abs, Value::Number(number)) => Value::Number(match number.integer() {
                Some(integer) => Number::from_i128(integer.abs()),
                None => Number::from_f64(number.to_f64().abs()),
            }),
            (Self::Number, Value::Text(text)) => {
                Number::parse(String::from_utf8_lossy(&text).trim()).map_or(Value::Missing, Value::Number)
            }
            (Self::Number, number @ Value::Number(_)) => number,
            (Self::Time | Self::Hour | Self::Weekday, time) => match Timestamp::read(&time, zone) {
                Some(time) if self == Self::Time => Value::Number(seconds(time)),
                Some(time) => {
                    let local = zone.to_datetime(time.to_jiff());
                    count(
                        if self == Self::Hour { local.hour() } else { local.weekday().to_monday_one_offset() } as usize
                    )
                }
                None => Value::Missing,
            },
            _ => Value::Missing,
        }
    }
}

/// Since the epoch.
pub(super) fn seconds(time: Timestamp) -> Number {
    Number::from_f64(time.0 as f64 / 1e6)
}

impl Arithmetic {
    /// Exact where both sides and the result are integers.
    pub(super) fn apply(self, left: Number, right: Number) -> Option<Number> {
        let exact = left.integer().zip(right.integer()).and_then(|(left, right)| match self {
            Self::Add => Some(left + right),
            Self::Subtract => Some(left - right),
            Self::Multiply => left.checked_mul(right),
            Self::Divide => (left.checked_rem(right)? == 0).then(|| left / right),
            Self::Remainder => left.checked_rem(right),
            Self::Mask => Some(left & right),
        });
        if let Some(integer) = exact {
            return Some(Number::from_i128(integer));
        }
        let (left, right) = (left.to_f64(), right.to_f64());
        let float = match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Remainder => left % right,
            Self::Mask => return None,
        };
        float.is_finite().then(|| Number::from_f64(float))
    }
}
