//! Chooses the tests through which a filter is reached.

use std::borrow::Cow;

use smallvec::{SmallVec, smallvec};

use super::blocks::Block;
use super::trie::{MAX_TEXT_BYTES, Place};
use crate::event::topic::is_wildcard;
use crate::event::{Number, Scalar};
use crate::expr::{Comparison, Constant, Expr, Field, Operand, Pattern, Test};

/// The most routes that multiplying out `and` over `or` may give.
const MAX_PRODUCT: usize = 64;
const MAX_STEPS: usize = 5;
/// The longest field name or literal that a step holds. A step can be copied into every route of
/// a long list, so a filter would otherwise take memory by the square of its length.
const MAX_STEP_BYTES: usize = 128;

/// A test that a table can answer for many filters at once.
#[derive(Clone, Debug)]
pub(super) enum Probe<'a> {
    Equal(Scalar<'a>),
    Text(Place, Cow<'a, [u8]>),
    Network(Block),
    Interval(Block),
    Above(Bound),
    Below(Bound),
    Exists,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Bound {
    pub(super) number: Number,
    pub(super) inclusive: bool,
}

/// Which table answers a probe. The most selective kinds come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ProbeKind {
    Equal,
    Network,
    Text(Place),
    Interval,
    Above,
    Below,
    Exists,
}

#[derive(Clone, Debug)]
pub(super) struct Step<'a> {
    pub(super) field: &'a Field,
    pub(super) probe: Probe<'a>,
}

/// Steps that all hold. An event that passes a filter passes at least one of its routes.
#[derive(Clone, Debug)]
pub(super) struct Route<'a> {
    pub(super) steps: SmallVec<[Step<'a>; 1]>,
    /// The steps prove the filter, so that it need not be evaluated.
    pub(super) exact: bool,
}

impl Probe<'_> {
    pub(super) fn kind(&self) -> ProbeKind {
        match self {
            Self::Equal(_) => ProbeKind::Equal,
            Self::Text(place, _) => ProbeKind::Text(*place),
            Self::Network(_) => ProbeKind::Network,
            Self::Interval(_) => ProbeKind::Interval,
            Self::Above(_) => ProbeKind::Above,
            Self::Below(_) => ProbeKind::Below,
            Self::Exists => ProbeKind::Exists,
        }
    }
}

impl Step<'_> {
    /// Roughly what the step takes in a tree, with the table that it may be the first in.
    pub(super) fn footprint_bytes(&self) -> usize {
        const NODE_AND_TABLE: usize = 256;
        const TRIE_STATE: usize = 32;
        let name = if let Field::Event(path) = self.field { path.keys().len() } else { 0 };
        NODE_AND_TABLE
            + name
            + match &self.probe {
                Probe::Equal(Scalar::Text(text)) => text.len(),
                Probe::Text(_, text) => NODE_AND_TABLE + TRIE_STATE * text.len().min(MAX_TEXT_BYTES),
                _ => 0,
            }
    }
}

impl<'a> Route<'a> {
    /// The route that every event passes.
    fn open(exact: bool) -> Self {
        Self { steps: SmallVec::new(), exact }
    }

    fn of(field: &'a Field, probe: Probe<'a>, exact: bool) -> Self {
        match (field, probe) {
            (Field::Event(path), _) if path.keys().len() > MAX_STEP_BYTES => Self::open(false),
            // Long names and addresses mostly differ at their ends.
            (_, Probe::Equal(Scalar::Text(text))) if text.len() > MAX_STEP_BYTES => {
                Self::of(field, Probe::Text(Place::End, text.into()), false)
            }
            (_, probe) => Self { steps: smallvec![Step { field, probe }], exact },
        }
    }

    /// Steps are kept in one order, so that filters with tests in common share nodes. Most have their `type` in common.
    fn extend(&mut self, other: &Self) {
        self.steps.extend(other.steps.iter().cloned());
        let is_type = |field: &Field| matches!(field, Field::Event(path) if path.keys() == "type");
        self.steps.sort_by_key(|step| (step.probe.kind(), !is_type(step.field), step.field));
        self.exact &= other.exact && self.steps.len() <= MAX_STEPS;
        self.steps.truncate(MAX_STEPS);
    }
}

/// The routes to `filter`: linearly many in its size, and none if nothing can pass.
pub(super) fn routes(filter: &Expr) -> Vec<Route<'_>> {
    match filter {
        Expr::Constant(false) => Vec::new(),
        Expr::Constant(true) => vec![Route::open(true)],
        Expr::And(terms) => conjunction(terms),
        Expr::Or(terms) => {
            let all: Vec<Route<'_>> = terms.iter().flat_map(routes).collect();
            if all.iter().any(|route| route.steps.is_empty()) { vec![Route::open(false)] } else { all }
        }
        Expr::Test(Operand::Field(field), test) => test_routes(field, test),
        Expr::Exists(Operand::Field(field)) => vec![Route::of(field, Probe::Exists, true)],
        _ => vec![needed_field(filter).map_or(Route::open(false), |field| Route::of(field, Probe::Exists, false))],
    }
}

fn conjunction(terms: &[Expr]) -> Vec<Route<'_>> {
    let mut factors: Vec<Vec<Route<'_>>> = terms.iter().map(routes).collect();
    factors.sort_by_key(Vec::len);
    // The longest list of values tells most, so it is the one that is never left out.
    let is_long_list = |factor: &mut Vec<Route<'_>>| {
        factor.len() > 1
            && factor
                .iter()
                .all(|route| route.steps.first().is_some_and(|step| step.probe.kind() < ProbeKind::Interval))
    };
    if let Some(longest) = factors.pop_if(is_long_list) {
        factors.insert(factors.partition_point(|factor| factor.len() <= 1), longest);
    }
    let mut product = vec![Route::open(true)];
    let mut complete = true;
    for factor in &factors {
        if product.len() > 1 && product.len() * factor.len() > MAX_PRODUCT {
            complete = false;
            continue;
        }
        let pairs = product.iter().flat_map(|left| factor.iter().map(move |right| (left, right)));
        product = pairs
            .map(|(left, right)| {
                let mut joined = left.clone();
                joined.extend(right);
                joined
            })
            .collect();
    }
    product.iter_mut().for_each(|route| route.exact &= complete);
    product
}

fn test_routes<'a>(field: &'a Field, test: &'a Test) -> Vec<Route<'a>> {
    let exact = |probe| Route::of(field, probe, true);
    match test {
        Test::Compare(Comparison::Equal, constant) => vec![exact(Probe::Equal(constant.scalar()))],
        &Test::Compare(comparison, Constant::Number(number)) => {
            let bound = Bound { number, inclusive: comparison.holds(std::cmp::Ordering::Equal) };
            let above = comparison.holds(std::cmp::Ordering::Greater);
            vec![exact(if above { Probe::Above(bound) } else { Probe::Below(bound) })]
        }
        Test::Compare(..) | Test::InList(_) => vec![Route::of(field, Probe::Exists, false)],
        Test::In(set) => set.iter().map(|member| exact(Probe::Equal(member.scalar()))).collect(),
        Test::InNetworks(networks) => networks.iter().map(|&net| exact(Probe::Network(Block::network(net)))).collect(),
        Test::Text(patterns) => patterns.iter().flat_map(|pattern| pattern_routes(field, pattern)).collect(),
    }
}

fn pattern_routes<'a>(field: &'a Field, pattern: &'a Pattern) -> Vec<Route<'a>> {
    let equal = |text: &'a [u8]| Route::of(field, Probe::Equal(Scalar::Text(text)), true);
    let part = |place, text: Cow<'a, [u8]>, exact: bool| match text.len() {
        0 => Route::of(field, Probe::Exists, false),
        length => Route::of(field, Probe::Text(place, text), exact && length <= MAX_TEXT_BYTES),
    };
    match pattern {
        Pattern::Equals(text) => vec![equal(text)],
        Pattern::StartsWith(text) => vec![part(Place::Start, Cow::Borrowed(text), true)],
        Pattern::EndsWith(text) => vec![part(Place::End, Cow::Borrowed(text), true)],
        Pattern::Contains(text) => vec![part(Place::Anywhere, Cow::Borrowed(&text.source), true)],
        Pattern::Under(parent) => {
            let child = |separator: &[u8]| {
                part(Place::Start, [&parent[..parent.len().min(MAX_TEXT_BYTES)], separator].concat().into(), true)
            };
            vec![equal(parent), child(b"."), child(b"/")]
        }
        Pattern::Levels(filter) => match filter.strip_suffix(b"/#").unwrap_or(filter) {
            fixed if fixed.iter().any(is_wildcard) => {
                let mut literals = fixed.split(is_wildcard);
                let mut route = part(Place::Start, literals.next().unwrap_or_default().into(), false);
                if let Some(longest) = literals.filter(|literal| literal.len() > 1).max_by_key(|literal| literal.len())
                {
                    route.extend(&part(Place::Anywhere, longest.into(), false));
                }
                vec![route]
            }
            fixed if fixed.len() == filter.len() => vec![equal(fixed)],
            parent => vec![equal(parent), part(Place::Start, filter[..=parent.len()].into(), true)],
        },
        Pattern::Regex(regex) if regex.searcher.required.is_empty() => vec![Route::of(field, Probe::Exists, false)],
        Pattern::Regex(regex) => {
            regex.searcher.required.iter().map(|text| part(Place::Anywhere, Cow::Borrowed(text), false)).collect()
        }
    }
}

/// A field without which `filter` is false.
fn needed_field(filter: &Expr) -> Option<&Field> {
    fn within(operand: &Operand) -> Option<&Field> {
        match operand {
            Operand::Field(field) => Some(field),
            Operand::Call(_, argument) => within(argument),
            Operand::Arithmetic(first, rest) => within(first).or_else(|| rest.iter().find_map(|term| within(&term.1))),
            Operand::Null | Operand::Constant(_) | Operand::Truth(_) => None,
        }
    }
    match filter {
        Expr::Test(operand, _) | Expr::Exists(operand) => within(operand),
        Expr::Compare(sides) => within(&sides.0).or_else(|| within(&sides.2)),
        Expr::Unlike(inner) => needed_field(inner),
        _ => None,
    }
}

/// Replaces a lower and an upper bound on one field by the blocks that cover the interval.
/// Either bound alone would let an event reach half of all such filters.
pub(super) fn with_intervals(routes: Vec<Route<'_>>) -> impl Iterator<Item = Route<'_>> {
    routes.into_iter().flat_map(|mut route| -> SmallVec<[Route<'_>; 2]> {
        let mut pairs = route.steps.iter().flat_map(|low| route.steps.iter().map(move |high| (low, high)));
        let interval = pairs.find_map(|(low, high)| match (&low.probe, &high.probe) {
            (Probe::Above(from), Probe::Below(to)) if low.field == high.field => {
                Some((low.field, from.number, to.number))
            }
            _ => None,
        });
        let Some((field, from, to)) = interval else {
            return smallvec![route];
        };
        route.steps.retain(|step| step.field != field || !matches!(step.probe, Probe::Above(_) | Probe::Below(_)));
        let cover = Block::cover(from, to).map(|block| {
            let mut narrowed = Route::of(field, Probe::Interval(block), false);
            narrowed.extend(&route);
            narrowed
        });
        cover.into()
    })
}
