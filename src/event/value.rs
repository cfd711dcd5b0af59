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

impl<'a> Value<'a> {
    pub(crate) fn text(text: &'a str) -> Self {
        Self::Text(Cow::Borrowed(text.as_bytes()))
    }

    pub(crate) fn is_scalar(&self) -> bool {
        matches!(self, Self::Bool(_) | Self::Number(_) | Self::Text(_))
    }

    /// Appends the value as JSON, in a spelling that all equal values share.
    pub(crate) fn write_canonical(&self, out: &mut Vec<u8>) {
        match self {
            Self::Missing => out.extend(b"null"),
            Self::Bool(true) => out.extend(b"true"),
            Self::Bool(false) => out.extend(b"false"),
            Self::Number(number) => number.write(out),
            Self::Text(text) => text::write_string(out, text),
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
