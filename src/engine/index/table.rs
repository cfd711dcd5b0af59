//! Answers one kind of test on one field for many filters at once.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash, Hasher};

use hashbrown::{DefaultHashBuilder, HashTable};

use super::blocks::Blocks;
use super::plan::{Bound, Probe, ProbeKind};
use super::positions;
use super::tree::NodeId;
use super::trie::Trie;
use crate::event::text::same_bytes;
use crate::event::{Glance, Json, Number, Path, Scalar};
use crate::expr::{Constant, Field, Subject, parse_address};
use crate::sys::prefetch;

/// A table with more is unlikely to stay in the cache.
const CACHED_VALUES: usize = 2048;

/// Leads from a field's value to the nodes whose probe it passes.
pub(super) enum Table {
    Equal(Values),
    Text(Box<Trie>),
    Networks(Box<Blocks>),
    Intervals(Box<Blocks>),
    Above(Bounds),
    Below(Bounds),
    Exists(Option<NodeId>),
}

impl Table {
    pub(super) fn new(kind: ProbeKind) -> Self {
        match kind {
            ProbeKind::Equal => Self::Equal(Values::default()),
            ProbeKind::Text(place) => Self::Text(Box::new(Trie::new(place))),
            ProbeKind::Network => Self::Networks(Box::default()),
            ProbeKind::Interval => Self::Intervals(Box::default()),
            ProbeKind::Above => Self::Above(Bounds::new(Side::Above)),
            ProbeKind::Below => Self::Below(Bounds::new(Side::Below)),
            ProbeKind::Exists => Self::Exists(None),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::Equal(values) => matches!(values, Values::None),
            Self::Text(trie) => trie.is_empty(),
            Self::Networks(blocks) | Self::Intervals(blocks) => blocks.is_empty(),
            Self::Above(bounds) | Self::Below(bounds) => bounds.nodes.is_empty(),
            Self::Exists(node) => node.is_none(),
        }
    }

    pub(super) fn get(&self, probe: &Probe<'_>) -> Option<NodeId> {
        match (self, probe) {
            (Self::Equal(values), Probe::Equal(value)) => values.get(*value),
            (Self::Text(trie), Probe::Text(_, literal)) => trie.get(literal),
            (Self::Networks(blocks) | Self::Intervals(blocks), Probe::Network(block) | Probe::Interval(block)) => {
                blocks.get(*block)
            }
            (Self::Above(bounds) | Self::Below(bounds), Probe::Above(bound) | Probe::Below(bound)) => {
                bounds.nodes.get(&bounds.key(*bound)).copied()
            }
            (Self::Exists(node), _) => *node,
            _ => unreachable!("a probe goes to the table of its kind"),
        }
    }

    /// Makes an absent `probe` lead to a node, or a present one nowhere.
    pub(super) fn set(&mut self, probe: &Probe<'_>, node: Option<NodeId>) {
        match (self, probe) {
            (Self::Equal(values), Probe::Equal(value)) => values.set(*value, node),
            (Self::Text(trie), Probe::Text(_, literal)) => match node {
                Some(node) => trie.insert(literal, node),
                None => trie.remove(literal),
            },
            (Self::Networks(blocks) | Self::Intervals(blocks), Probe::Network(block) | Probe::Interval(block)) => {
                match node {
                    Some(node) => blocks.insert(*block, node),
                    None => blocks.remove(*block),
                }
            }
            (Self::Above(bounds) | Self::Below(bounds), Probe::Above(bound) | Probe::Below(bound)) => {
                bounds.set(*bound, node);
            }
            (Self::Exists(slot), _) => *slot = node,
            _ => unreachable!("a probe goes to the table of its kind"),
        }
    }

    /// Shows `reach` every node whose probe `field` passes, with some of the `events` in `mask`
    /// for which it does. In all it is shown all of them, perhaps more than once.
    pub(super) fn lead(&self, field: &Field, events: &[Subject<'_>], mask: u64, reach: &mut dyn FnMut(NodeId, u64)) {
        let unsettled = match (self, field) {
            (Self::Equal(values), Field::Event(path)) => values.lead(path, events, mask, reach),
            (Self::Above(bounds) | Self::Below(bounds), Field::Event(path)) => bounds.lead(path, events, mask, reach),
            (_, Field::Topic) => return self.lead_by_topic(events, mask, reach),
            _ => mask,
        };
        for position in positions(unsettled) {
            self.lead_one(field, &events[position], &mut |node| reach(node, 1 << position));
        }
    }

    /// A topic is made from the `type`, and only once for events in a row that share that.
    #[inline(never)]
    fn lead_by_topic(&self, events: &[Subject<'_>], mask: u64, reach: &mut dyn FnMut(NodeId, u64)) {
        let mut lead_alike = |alike: u64| {
            if let Some(first) = positions(alike).next() {
                self.lead_one(&Field::Topic, &events[first], &mut |node| reach(node, alike));
            }
        };
        let (mut last, mut alike) = ((&[][..], false), 0);
        for position in positions(mask) {
            let Subject { json, context, .. } = &events[position];
            let own = (json.get(b"type").map_or(&[][..], Json::raw), context.supplier.is_mqtt);
            if own.1 != last.1 || !same_bytes(own.0, last.0) {
                lead_alike(std::mem::take(&mut alike));
            }
            (last, alike) = (own, alike | 1 << position);
        }
        lead_alike(alike);
    }

    fn lead_one(&self, field: &Field, event: &Subject<'_>, mut reach: &mut dyn FnMut(NodeId)) {
        match self {
            Self::Equal(values) => each(field, event, |value| values.get(value).into_iter().for_each(&mut reach)),
            Self::Above(bounds) | Self::Below(bounds) => {
                span(field, event).into_iter().for_each(|span| bounds.walk(span, reach))
            }
            Self::Text(trie) => each_text(field, event, |text| trie.found_in(text, &mut reach)),
            Self::Networks(blocks) => each_text(field, event, |text| {
                parse_address(text).into_iter().for_each(|address| blocks.holding(address.into(), &mut reach));
            }),
            Self::Intervals(blocks) => match span(field, event) {
                Some((least, greatest)) if least == greatest => blocks.holding(least.into(), reach),
                // Each bound may be passed by a different element.
                Some(_) => blocks.all(reach),
                None => {}
            },
            Self::Exists(node) => node.filter(|_| field.exists(event)).into_iter().for_each(reach),
        }
    }
}

/// Shows `visit` the scalar in `field` or, for an array, each one.
#[inline]
pub(super) fn each(field: &Field, event: &Subject<'_>, mut visit: impl FnMut(Scalar<'_>)) {
    match field.glance(event) {
        Glance::Absent => {}
        Glance::Scalar(value) => visit(value),
        Glance::Unclear => {
            field.any_scalar(event, &mut |value| {
                visit(value);
                false
            });
        }
    }
}

fn each_text(field: &Field, event: &Subject<'_>, mut visit: impl FnMut(&[u8])) {
    each(field, event, |value| {
        if let Scalar::Text(text) = value {
            visit(text);
        }
    });
}

/// The least and the greatest number in `field`.
pub(super) fn span(field: &Field, event: &Subject<'_>) -> Option<(Number, Number)> {
    let mut span: Option<(Number, Number)> = None;
    each(field, event, |value| {
        if let Scalar::Number(number) = value {
            span = Some(span.map_or((number, number), |(least, greatest)| (least.min(number), greatest.max(number))));
        }
    });
    span
}

/// Without the kind and the length that a derived hash would mix in.
#[inline(always)]
pub(super) fn hash_scalar(hasher: &DefaultHashBuilder, value: Scalar<'_>) -> u64 {
    let mut state = hasher.build_hasher();
    match value {
        Scalar::Text(text) => state.write(text),
        Scalar::Number(number) => number.hash(&mut state),
        Scalar::Bool(truth) => truth.hash(&mut state),
    }
    state.finish()
}

/// Deep in the tree a table mostly has one value, which is then found without a further wait for memory.
#[derive(Default)]
pub(super) enum Values {
    #[default]
    None,
    One(Constant, NodeId),
    Many(HashTable<(Constant, NodeId)>, DefaultHashBuilder),
}

impl Values {
    /// Leads the events for which a glance is enough, and returns the others.
    #[inline(never)]
    fn lead(&self, path: &Path, events: &[Subject<'_>], mask: u64, reach: &mut dyn FnMut(NodeId, u64)) -> u64 {
        if matches!(self, Self::Many(nodes, _) if nodes.len() > CACHED_VALUES) {
            self.warm(path, events, mask);
        }
        // Events in a row often have the same value, and then share one look-up.
        let (mut last, mut alike, mut unsettled) = (None, 0, 0);
        let mut lead_alike = |value: Option<Scalar<'_>>, alike| {
            if let Some(node) = value.and_then(|value| self.get(value)) {
                reach(node, alike);
            }
        };
        for position in positions(mask) {
            match path.glance(events[position].json) {
                Glance::Scalar(value) if last.is_some_and(|last| value.equals(last)) => alike |= 1 << position,
                Glance::Scalar(value) => lead_alike(last.replace(value), std::mem::replace(&mut alike, 1 << position)),
                Glance::Unclear => unsettled |= 1 << position,
                Glance::Absent => {}
            }
        }
        lead_alike(last, alike);
        unsettled
    }

    /// Fetches the entries for all these events at once, where each look-up would wait for its own.
    #[inline(never)]
    fn warm(&self, path: &Path, events: &[Subject<'_>], mask: u64) {
        let Self::Many(nodes, hasher) = self else { return };
        for position in positions(mask) {
            if let Glance::Scalar(value) = path.glance(events[position].json) {
                nodes.iter_hash(hash_scalar(hasher, value)).next().inspect(|entry| prefetch(*entry));
            }
        }
    }

    #[inline(always)]
    fn get(&self, value: Scalar<'_>) -> Option<NodeId> {
        match self {
            Self::None => None,
            Self::One(own, node) => own.scalar().equals(value).then_some(*node),
            Self::Many(nodes, hasher) => {
                nodes.find(hash_scalar(hasher, value), |entry| entry.0.scalar().equals(value)).map(|entry| entry.1)
            }
        }
    }

    fn set(&mut self, value: Scalar<'_>, node: Option<NodeId>) {
        match (&mut *self, node) {
            (Self::None, None) => {}
            (Self::None, Some(node)) => *self = Self::One(value.into(), node),
            (Self::One(..), None) => *self = Self::None,
            (Self::One(first, its_node), Some(_)) => {
                let (first, its_node) = (first.clone(), *its_node);
                *self = Self::Many(HashTable::new(), DefaultHashBuilder::default());
                self.set(first.scalar(), Some(its_node));
                self.set(value, node);
            }
            (Self::Many(nodes, hasher), Some(node)) => {
                let hash = |value: Scalar<'_>| hash_scalar(hasher, value);
                nodes.insert_unique(hash(value), (value.into(), node), |entry| hash(entry.0.scalar()));
            }
            (Self::Many(nodes, hasher), None) => {
                if let Ok(entry) = nodes.find_entry(hash_scalar(hasher, value), |entry| entry.0.scalar() == value) {
                    entry.remove();
                }
                if nodes.is_empty() {
                    *self = Self::None;
                }
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Above,
    Below,
}

/// A bound as a cut in the number line: just before its number, or (true) just after it.
type Cut = (Number, bool);

pub(super) struct Bounds {
    side: Side,
    nodes: BTreeMap<Cut, NodeId>,
    /// The cut that is easiest to pass, so that a value that passes none costs no walk.
    easiest: Option<(Cut, NodeId)>,
}

impl Bounds {
    fn new(side: Side) -> Self {
        Self { side, nodes: BTreeMap::new(), easiest: None }
    }

    fn key(&self, bound: Bound) -> Cut {
        (bound.number, bound.inclusive == (self.side == Side::Below))
    }

    fn set(&mut self, bound: Bound, node: Option<NodeId>) {
        let cut = self.key(bound);
        match node {
            Some(node) => self.nodes.insert(cut, node),
            None => self.nodes.remove(&cut),
        };
        let easiest = if self.side == Side::Above { self.nodes.first_key_value() } else { self.nodes.last_key_value() };
        self.easiest = easiest.map(|(&cut, &node)| (cut, node));
    }

    /// Leads the events for which a glance is enough, and returns the others.
    #[inline(never)]
    fn lead(&self, path: &Path, events: &[Subject<'_>], mask: u64, reach: &mut dyn FnMut(NodeId, u64)) -> u64 {
        let Some(((bound, is_after), easiest)) = self.easiest else { return 0 };
        let (mut passed, mut unsettled) = (0, 0);
        for position in positions(mask) {
            match path.glance(events[position].json) {
                Glance::Scalar(Scalar::Number(number)) => {
                    let is_above = number.cmp(&bound).then(false.cmp(&is_after)).is_ge();
                    passed |= u64::from(is_above == (self.side == Side::Above)) << position;
                }
                Glance::Unclear => unsettled |= 1 << position,
                Glance::Scalar(_) | Glance::Absent => {}
            }
        }
        if self.nodes.len() > 1 {
            return unsettled | passed;
        }
        if passed != 0 {
            reach(easiest, passed);
        }
        unsettled
    }

    #[inline(never)]
    fn walk(&self, (least, greatest): (Number, Number), reach: &mut dyn FnMut(NodeId)) {
        match self.side {
            Side::Above => self.nodes.range(..=(greatest, false)).for_each(|(_, &node)| reach(node)),
            Side::Below => self.nodes.range((least, true)..).for_each(|(_, &node)| reach(node)),
        }
    }
}
