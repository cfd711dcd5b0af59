//! Answers one kind of test on one field for many filters at once.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};

use super::blocks::Blocks;
use super::plan::{Bound, Probe, ProbeKind};
use super::tree::NodeId;
use super::trie::Trie;
use crate::event::{Number, Value, text};
use crate::expr::{Constant, Field, Subject, parse_address};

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
            Self::Equal(values) => values.nodes.is_empty(),
            Self::Text(trie) => trie.is_empty(),
            Self::Networks(blocks) | Self::Intervals(blocks) => blocks.is_empty(),
            Self::Above(bounds) | Self::Below(bounds) => bounds.nodes.is_empty(),
            Self::Exists(node) => node.is_none(),
        }
    }

    pub(super) fn get(&self, probe: &Probe<'_>) -> Option<NodeId> {
        match (self, probe) {
            (Self::Equal(values), Probe::Equal(value)) => values.get(value),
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
            (Self::Equal(values), Probe::Equal(value)) => values.set(value, node),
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

    /// Shows `reach` every node whose probe `field` passes, perhaps more than once.
    #[inline]
    pub(super) fn lead(&self, field: &Field, event: &Subject<'_>, mut reach: impl FnMut(NodeId)) {
        match self {
            Self::Equal(values) => each(field, event, |value| values.get(value).into_iter().for_each(&mut reach)),
            Self::Above(bounds) | Self::Below(bounds) => bounds.passed_by(span(field, event), reach),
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

#[inline]
fn each(field: &Field, event: &Subject<'_>, mut visit: impl FnMut(&Value<'_>)) {
    field.any(event, |value| {
        visit(&value);
        false
    });
}

fn each_text(field: &Field, event: &Subject<'_>, mut visit: impl FnMut(&[u8])) {
    each(field, event, |value| {
        if let Value::Text(text) = value {
            visit(text);
        }
    });
}

/// The least and the greatest number in `field`.
#[inline]
pub(super) fn span(field: &Field, event: &Subject<'_>) -> Option<(Number, Number)> {
    let mut span: Option<(Number, Number)> = None;
    each(field, event, |value| {
        if let Value::Number(number) = *value {
            span = Some(span.map_or((number, number), |(least, greatest)| (least.min(number), greatest.max(number))));
        }
    });
    span
}

/// The hash of a scalar. Other values equal no literal.
#[inline]
pub(super) fn hash_scalar(hasher: &DefaultHashBuilder, value: &Value<'_>) -> Option<u64> {
    match value {
        Value::Text(text) => Some(hasher.hash_one(text)),
        Value::Number(number) => Some(hasher.hash_one(number)),
        Value::Bool(truth) => Some(hasher.hash_one(truth)),
        _ => None,
    }
}

#[derive(Default)]
pub(super) struct Values {
    nodes: HashTable<(Constant, NodeId)>,
    hasher: DefaultHashBuilder,
}

#[inline]
fn is_same(constant: &Constant, value: &Value<'_>) -> bool {
    match (constant, value) {
        (Constant::Text(left), Value::Text(right)) => text::same_bytes(left, right),
        (Constant::Number(left), Value::Number(right)) => left == right,
        (Constant::Bool(left), Value::Bool(right)) => left == right,
        _ => false,
    }
}

impl Values {
    #[inline]
    fn get(&self, value: &Value<'_>) -> Option<NodeId> {
        self.nodes.find(hash_scalar(&self.hasher, value)?, |entry| is_same(&entry.0, value)).map(|entry| entry.1)
    }

    fn set(&mut self, value: &Value<'_>, node: Option<NodeId>) {
        let hash = |value: &Value<'_>| hash_scalar(&self.hasher, value).unwrap_or(0);
        let constant = match *value {
            Value::Text(ref text) => Constant::Text((**text).into()),
            Value::Number(number) => Constant::Number(number),
            Value::Bool(truth) => Constant::Bool(truth),
            _ => unreachable!("literals are scalars"),
        };
        if let Some(node) = node {
            self.nodes.insert_unique(hash(value), (constant, node), |entry| hash(&entry.0.value()));
        } else if let Ok(entry) = self.nodes.find_entry(hash(value), |entry| entry.0 == constant) {
            entry.remove();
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

    #[inline]
    fn passed_by(&self, span: Option<(Number, Number)>, mut reach: impl FnMut(NodeId)) {
        let (Some((least, greatest)), Some((easiest, node))) = (span, self.easiest) else { return };
        let passes = |cut: Cut| if self.side == Side::Above { cut <= (greatest, false) } else { cut >= (least, true) };
        if !passes(easiest) {
            return;
        }
        match self.side {
            _ if self.nodes.len() == 1 => reach(node),
            Side::Above => self.nodes.range(..=(greatest, false)).for_each(|(_, &node)| reach(node)),
            Side::Below => self.nodes.range((least, true)..).for_each(|(_, &node)| reach(node)),
        }
    }
}
