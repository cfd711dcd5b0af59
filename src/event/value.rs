//! The values that fields and expressions have.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::{Json, Number, text};

/// A value, borrowed from its event where that is possible.
#[derive(Clone, Debug)]
pub(crate) enum Value<'a> {
    /// Absent, or `null`.
    Missing,
    Bool(bool),
    Number(Number),
    /// UTF-8, with escapes decoded.
    Text(Cow<'a, [u8]>),
    Array(Json<'a>),
    Object(Json<'a>),
    /// What a path finds when it passes through an array. It acts as an array.
    Many(Vec<Json<'a>>),
}

/// A value that a literal can equal. They sort by kind, then by value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Scalar<'a> {
    Bool(bool),
    Number(Number),
    Text(&'a [u8]),
}

impl Scalar<'_> {
    /// `==`, without a call for short text.
    #[inline(always)]
    pub(crate) fn equals(self, other: Scalar<'_>) -> bool {
        match (self, other) {
            (Self::Text(left), Scalar::Text(right)) => text::same_bytes(left, right),
            _ => self == other,
        }
    }

    #[inline]
    pub(crate) fn write_canonical(self, out: &mut Vec<u8>) {
        match self {
            Self::Bool(truth) => out.extend_from_slice(if truth { b"true" } else { b"false" }),
            Self::Number(number) => number.write(out),
            Self::Text(text) => text::write_string(out, text),
        }
    }
}

impl<'a> From<Scalar<'a>> for Value<'a> {
    fn from(scalar: Scalar<'a>) -> Self {
        match scalar {
            Scalar::Bool(truth) => Self::Bool(truth),
            Scalar::Number(number) => Self::Number(number),
            Scalar::Text(text) => Self::Text(Cow::Borrowed(text)),
        }
    }
}

impl<'a> Value<'a> {
    pub(crate) fn text(text: &'a str) -> Self {
        Self::Text(Cow::Borrowed(text.as_bytes()))
    }

    #[inline]
    pub(crate) fn scalar(&self) -> Option<Scalar<'_>> {
        match self {
            Self::Bool(truth) => Some(Scalar::Bool(*truth)),
            Self::Number(number) => Some(Scalar::Number(*number)),
            Self::Text(text) => Some(Scalar::Text(text)),
            _ => None,
        }
    }

    /// Appends the value as JSON, in a spelling that all equal values share.
    pub(crate) fn write_canonical(&self, out: &mut Vec<u8>) {
        match self {
            Self::Missing => out.extend(b"null"),
            Self::Bool(_) | Self::Number(_) | Self::Text(_) => {
                self.scalar().into_iter().for_each(|scalar| scalar.write_canonical(out))
            }
            Self::Array(array) => write_array(out, array.children()),
            Self::Many(values) => write_array(out, values.iter().copied()),
            Self::Object(object) => {
                let mut members = BTreeMap::new();
                members.extend(object.children().map(|member| (member.key(), member)));
                out.push(b'{');
                for (key, member) in members {
                    text::write_key(out, &key);
                    member.value().write_canonical(out);
                }
                out.push(b'}');
            }
        }
    }

    /// Appends the value as JSON. Arrays and objects keep their supplier's spelling.
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Array(json) | Self::Object(json) => out.extend_from_slice(json.raw()),
            _ => self.write_canonical(out),
        }
    }

    /// Levels of nesting: 0 for a scalar.
    pub(crate) fn depth(&self) -> usize {
        match self {
            Self::Array(json) | Self::Object(json) => json.depth(),
            Self::Many(values) => 1 + values.iter().map(|json| json.depth()).max().unwrap_or(0),
            _ => 0,
        }
    }

    pub(crate) fn canonical(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.write_canonical(&mut out);
        out
    }
}

fn write_array<'a>(out: &mut Vec<u8>, elements: impl Iterator<Item = Json<'a>>) {
    out.push(b'[');
    for (index, element) in elements.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        element.value().write_canonical(out);
    }
    out.push(b']');
}
