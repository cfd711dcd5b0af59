//! What has been seen of each type and source, within a bound on memory.

use std::sync::Arc;

use hashbrown::DefaultHashBuilder;
use indexmap::IndexMap;

use super::fields::MOST_FIELDS;
use super::names::{MAX_NAME_BYTES, push_key};
use super::{Pulse, Tree};
use crate::event::{EventBuffer, EventLimits, Json, Kind, LaneId, Micros, Seq, Supplier, Timestamp, Value};

pub(super) const MOST_EXAMPLE_BYTES: usize = 8 << 10;
const MOST_TYPES_OF_SOURCE: usize = 16;
/// Of so many entries, the one that was seen longest ago makes room.
const CANDIDATES: usize = 4;
/// With a type for each device, most types have the fields of one of the last few.
const PATTERNS: usize = 8;
/// In the order of their bits.
pub(super) const KINDS: [&str; 6] = ["string", "number", "boolean", "object", "array", "null"];

/// One event, with what a permission may ask about it.
#[derive(Debug)]
pub(crate) struct Specimen {
    pub(crate) json: Box<[u8]>,
    /// 0 for a supplier's event, which is taken before it is numbered.
    pub(crate) seq: Seq,
    pub(crate) time: Timestamp,
    pub(crate) lane: LaneId,
    /// `None` for a match.
    pub(crate) supplier: Option<Arc<Supplier>>,
}

/// The names of fields, each with a bit for each of its [`KINDS`]. A copy shares them until either changes.
#[derive(Clone, Default)]
pub(super) struct Fields(Option<Arc<IndexMap<Box<str>, u8, DefaultHashBuilder>>>);

#[derive(Default)]
pub(super) struct Entry {
    pub(super) pulse: Pulse,
    pub(super) is_estimated: bool,
    pub(super) example: Option<Arc<Specimen>>,
    /// From when on another event is looked into.
    pub(super) stale: Micros,
    /// These three are for a type. The shapes are the last ones that were looked into.
    pub(super) shapes: [u32; 8],
    pub(super) fields: Fields,
    pub(super) rule: Option<Box<str>>,
    /// For a source.
    pub(super) types: Box<[Box<[u8]>]>,
    bytes: u32,
}

#[derive(Default)]
pub(super) struct Table {
    /// Boxed, so that growing leaves no large hole.
    pub(super) entries: IndexMap<Box<[u8]>, Box<Entry>, DefaultHashBuilder>,
    bytes: usize,
    most_bytes: usize,
    /// The last candidate to make room.
    hand: usize,
    pub(super) forgotten: u64,
    /// The latest first.
    patterns: [Fields; PATTERNS],
}

/// By tree.
pub(crate) struct Tally(pub(super) [Table; 2]);

impl Fields {
    pub(super) fn add(&mut self, name: &str, kinds: u8) {
        let all = self.0.get_or_insert_default();
        match all.get_full(name) {
            Some((at, _, known)) if known & kinds != kinds => Arc::make_mut(all)[at] |= kinds,
            None if all.len() < MOST_FIELDS => _ = Arc::make_mut(all).insert(name.into(), kinds),
            _ => {}
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, u8)> {
        self.0.iter().flat_map(|all| all.iter()).map(|(name, &kinds)| (&**name, kinds))
    }

    /// Shares an equal one of the `patterns`, or becomes the first of them.
    fn share(&mut self, patterns: &mut [Self]) {
        if self.0.as_ref().is_some_and(|all| Arc::strong_count(all) == 1) {
            match patterns.iter().find(|pattern| pattern.iter().eq(self.iter())) {
                Some(equal) => self.clone_from(equal),
                None => {
                    patterns.rotate_right(1);
                    patterns[0].clone_from(self);
                }
            }
        }
    }

    pub(super) fn learn(&mut self, event: Json<'_>) {
        self.learn_within(event, &mut String::new());
    }

    /// As in an expression, an array stands for each of its elements.
    fn learn_within(&mut self, value: Json<'_>, name: &mut String) {
        let length = name.len();
        value.any_element(&mut |object| {
            for member in object.children() {
                if push_key(name, &String::from_utf8_lossy(&member.key())) && name.len() <= MAX_NAME_BYTES {
                    let kind = match member.kind() {
                        Kind::String | Kind::EscapedString => 0,
                        Kind::Number => 1,
                        Kind::True | Kind::False => 2,
                        Kind::Object => 3,
                        Kind::Array => 4,
                        Kind::Null => 5,
                    };
                    self.add(name, 1 << kind);
                    self.learn_within(member, name);
                }
                name.truncate(length);
            }
            false
        });
    }
}

impl Entry {
    /// Tells whether it is new.
    #[inline]
    pub(super) fn add_type(&mut self, name: &[u8]) -> bool {
        let is_new = self.types.len() < MOST_TYPES_OF_SOURCE && self.types.iter().all(|known| **known != *name);
        if is_new {
            self.types = std::mem::take(&mut self.types).into_iter().chain([name.into()]).collect();
        }
        is_new
    }
}

impl Table {
    /// The position of its entry, which is made if need be. A new one must be [weighed](Self::weigh).
    #[inline]
    pub(super) fn place(&mut self, name: &[u8]) -> usize {
        self.entries.get_index_of(name).unwrap_or_else(|| self.entries.insert_full(name.into(), Box::default()).0)
    }

    /// For an entry that may have grown. Positions change.
    pub(super) fn weigh(&mut self, position: usize) {
        let Some((name, entry)) = self.entries.get_index_mut(position) else { return };
        entry.fields.share(&mut self.patterns);
        // Shared fields count in full, since any event can end the sharing.
        let words = entry.fields.iter().map(|field| field.0.len()).chain(entry.types.iter().map(|name| name.len()));
        let example = entry.example.as_ref().map_or(0, |example| size_of::<Specimen>() + example.json.len());
        let bytes = 2 * size_of::<Entry>() + name.len() + example + words.map(|bytes| bytes + 64).sum::<usize>();
        self.bytes = self.bytes + bytes - std::mem::replace(&mut entry.bytes, bytes as u32) as usize;
        while self.bytes > self.most_bytes {
            let candidates = (1..=CANDIDATES).map(|step| (self.hand + step) % self.entries.len());
            let oldest = candidates.min_by_key(|&at| self.entries[at].pulse.last).unwrap_or(0);
            self.hand = (self.hand + CANDIDATES) % self.entries.len();
            self.bytes -= self.entries.swap_remove_index(oldest).map_or(0, |(_, entry)| entry.bytes as usize);
            self.forgotten += 1;
        }
    }

    fn merge(&mut self, name: &[u8], other: Entry) {
        let position = self.place(name);
        let entry = &mut self.entries[position];
        entry.pulse.add(other.pulse);
        entry.is_estimated |= other.is_estimated;
        entry.example = [entry.example.take(), other.example].into_iter().flatten().max_by_key(|own| own.time);
        entry.rule = other.rule.or(entry.rule.take());
        other.fields.iter().for_each(|(name, kinds)| entry.fields.add(name, kinds));
        other.types.iter().for_each(|name| _ = entry.add_type(name));
        self.weigh(position);
    }
}

/// What places `event` in `tree`, unless that is no string or too long to be a name.
#[inline]
pub(super) fn name_in(event: Json<'_>, tree: Tree) -> Option<std::borrow::Cow<'_, [u8]>> {
    match event.get(tree.word().as_bytes())?.value() {
        Value::Text(name) if (1..=MAX_NAME_BYTES).contains(&name.len()) => Some(name),
        _ => None,
    }
}

impl Tally {
    /// Each tree has half of `most_bytes`, so that neither can push the other out.
    pub(crate) fn new(most_bytes: usize) -> Self {
        Self(Tree::BOTH.map(|_| Table { most_bytes: most_bytes / 2, ..Table::default() }))
    }

    pub(super) fn most_bytes(&self) -> usize {
        2 * self.0[0].most_bytes
    }

    pub(crate) fn merge(&mut self, other: Self) {
        for (own, other) in self.0.iter_mut().zip(other.0) {
            own.forgotten += other.forgotten;
            other.entries.into_iter().for_each(|(name, entry)| own.merge(&name, *entry));
        }
    }

    /// Counts a rule's matches under the type of the `latest`.
    pub(crate) fn add_matches(&mut self, rule: &str, pulse: Pulse, latest: &Arc<Specimen>) {
        let mut scanned = EventBuffer::default();
        if self.most_bytes() == 0 || scanned.push(&latest.json, EventLimits::NONE).is_err() {
            return;
        }
        let event = scanned.get(0);
        let example = (latest.json.len() <= MOST_EXAMPLE_BYTES).then(|| latest.clone());
        let mut entry = Entry { pulse, example, rule: Some(rule.into()), ..Entry::default() };
        entry.fields.learn(event);
        self.0[Tree::Types as usize].merge(&name_in(event, Tree::Types).unwrap_or_default(), entry);
    }
}
