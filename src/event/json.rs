//! A view of scanned JSON that reads values where they lie.

use std::borrow::Cow;

use super::text;
use super::{Number, Value};

/// The kind of a JSON value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Null,
    False,
    True,
    Number,
    String,
    EscapedString,
    Array,
    Object,
}

/// One value on a tape: the values of a document in the order in which they begin.
///
/// Offsets count from the start of the document's text.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Node {
    pub(super) key_start: u32,
    pub(super) key_length: u32,
    pub(super) start: u32,
    pub(super) end: u32,
    /// How many nodes this value takes, its own included.
    pub(super) size: u32,
    pub(super) kind: Kind,
    pub(super) key_escaped: bool,
}

impl Node {
    pub(super) const UNNAMED: Self =
        Self { key_start: 0, key_length: 0, start: 0, end: 0, size: 1, kind: Kind::Null, key_escaped: false };
}

/// A JSON value within a scanned document.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Json<'a> {
    text: &'a [u8],
    /// This value's node, then those inside it.
    nodes: &'a [Node],
}

impl<'a> Json<'a> {
    /// The document that begins both `text` and `tape`.
    #[inline]
    pub(crate) fn new(text: &'a [u8], tape: &'a [Node]) -> Self {
        Self { text, nodes: &tape[..tape[0].size as usize] }
    }

    #[inline]
    pub(crate) fn kind(self) -> Kind {
        self.nodes[0].kind
    }

    /// The value as it was written.
    #[inline]
    pub(crate) fn raw(self) -> &'a [u8] {
        &self.text[self.span()]
    }

    #[inline]
    pub(crate) fn span(self) -> std::ops::Range<usize> {
        self.nodes[0].start as usize..self.nodes[0].end as usize
    }

    pub(crate) fn nodes(self) -> &'a [Node] {
        self.nodes
    }

    /// Where this member's key lies, with its quotes.
    pub(crate) fn key_span(self) -> std::ops::Range<usize> {
        let node = &self.nodes[0];
        (node.key_start as usize).saturating_sub(1)..(node.key_start + node.key_length) as usize + 1
    }

    /// This member's key, decoded.
    #[inline]
    pub(crate) fn key(self) -> Cow<'a, [u8]> {
        let node = &self.nodes[0];
        let raw = &self.text[node.key_start as usize..][..node.key_length as usize];
        if node.key_escaped { Cow::Owned(text::unescape(raw)) } else { Cow::Borrowed(raw) }
    }

    /// The members of an object or the elements of an array.
    #[inline]
    pub(crate) fn children(self) -> impl Iterator<Item = Json<'a>> {
        let mut rest = &self.nodes[1..];
        std::iter::from_fn(move || {
            let (nodes, after) = rest.split_at(rest.first()?.size as usize);
            rest = after;
            Some(Json { text: self.text, nodes })
        })
    }

    /// The member named `key`; of duplicates, the last.
    #[inline]
    pub(crate) fn get(self, key: &[u8]) -> Option<Json<'a>> {
        if self.kind() != Kind::Object {
            return None;
        }
        let mut found = 0;
        let mut at = 1;
        while let Some(node) = self.nodes.get(at) {
            let same = if node.key_escaped {
                self.has_escaped_key(at, key)
            } else {
                node.key_length as usize == key.len()
                    && text::same_bytes(&self.text[node.key_start as usize..][..key.len()], key)
            };
            if same {
                found = at;
            }
            at += node.size as usize;
        }
        (found != 0).then(|| Json::new(self.text, &self.nodes[found..]))
    }

    #[cold]
    fn has_escaped_key(self, at: usize, key: &[u8]) -> bool {
        // An escape is at most six times as long as what it stands for.
        self.nodes[at].key_length as usize <= key.len() * 6 && *Json::new(self.text, &self.nodes[at..]).key() == *key
    }

    #[inline]
    pub(crate) fn value(self) -> Value<'a> {
        let raw = self.raw();
        match self.kind() {
            Kind::Null => Value::Missing,
            Kind::False => Value::Bool(false),
            Kind::True => Value::Bool(true),
            Kind::Number => Value::Number(Number::from_json(raw)),
            Kind::String => Value::Text(Cow::Borrowed(&raw[1..raw.len() - 1])),
            Kind::EscapedString => Value::Text(Cow::Owned(text::unescape(&raw[1..raw.len() - 1]))),
            Kind::Array => Value::Array(self),
            Kind::Object => Value::Object(self),
        }
    }

    /// Whether `test` holds for this value or, for an array, any element at any depth of arrays.
    #[inline]
    pub(crate) fn any_element(self, test: &mut impl FnMut(Json<'a>) -> bool) -> bool {
        let mut at = 0;
        while let Some(node) = self.nodes.get(at) {
            if node.kind == Kind::Array {
                at += 1;
            } else if test(Json::new(self.text, &self.nodes[at..])) {
                return true;
            } else {
                at += node.size as usize;
            }
        }
        false
    }

    /// Levels of nesting: 0 for a scalar, 1 for a flat object.
    pub(crate) fn depth(self) -> usize {
        match self.kind() {
            Kind::Array | Kind::Object => 1 + self.children().map(Json::depth).max().unwrap_or(0),
            _ => 0,
        }
    }
}
