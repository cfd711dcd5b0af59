//! A test of bounded cost that tells whether any of a set of filters may pass an event.
//!
//! It may pass too much, never too little. It lets one thread find out that another has no use
//! for an event, without running that thread's regexes or sharing its index.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use hashbrown::DefaultHashBuilder;

use super::Filter;
use super::plan::{self, Probe, Step};
use super::table::{each, hash_scalar, span};
use super::trie::Place;
use crate::event::{Number, Scalar};
use crate::expr::{Field, Subject};

/// Routes that test the same fields in the same ways form a group. With more, all passes.
const MAX_GROUPS: usize = 32;
const BITS: u64 = 2048;
const MAX_PREFIX_BYTES: usize = 8;

/// The way in which a step tests its field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Way {
    Equal,
    /// By this many of its first bytes.
    Prefix(usize),
    Above,
    Below,
    Exists,
}

/// What one step asks: the bit of a value's hash, or a bound.
type Mark = Number;
type Signature = Vec<(Field, Way)>;

/// Counts the filters' steps, so that filters can come and go.
#[derive(Default)]
pub(crate) struct SieveBuilder {
    hasher: DefaultHashBuilder,
    groups: BTreeMap<Signature, Group>,
    changed: bool,
}

struct Group {
    routes: u32,
    /// For each step, how many routes have each mark.
    marks: Vec<BTreeMap<Mark, u32>>,
}

/// The test itself. The default passes nothing.
#[derive(Debug, Default)]
pub(crate) struct Sieve {
    hasher: DefaultHashBuilder,
    groups: Vec<Vec<(Field, Mesh)>>,
}

#[derive(Debug)]
enum Mesh {
    Bits(Way, Box<[u64; BITS as usize / 64]>),
    AtLeast(Number),
    AtMost(Number),
    Exists,
}

/// Takes one from the count of `key`, and tells whether that was the last.
pub(crate) fn count_down<K: Ord>(counts: &mut BTreeMap<K, u32>, key: K) -> bool {
    let Entry::Occupied(mut count) = counts.entry(key) else { return false };
    *count.get_mut() -= 1;
    *count.get() == 0 && count.remove() == 0
}

fn bit(hasher: &DefaultHashBuilder, way: Way, value: Scalar<'_>) -> Option<u64> {
    let part = match (way, value) {
        (Way::Prefix(length), Scalar::Text(text)) => Scalar::Text(text.get(..length)?),
        (Way::Prefix(_), _) => return None,
        _ => value,
    };
    Some(hash_scalar(hasher, part) % BITS)
}

/// Whether `mark`, as it comes or goes, changes the sieve. Of bounds only the loosest counts.
fn shows(way: Way, marks: &BTreeMap<Mark, u32>, mark: Mark) -> bool {
    match way {
        Way::Above => marks.range(..mark).next().is_none(),
        Way::Below => marks.last_key_value().is_none_or(|(&greatest, _)| greatest <= mark),
        _ => true,
    }
}

impl SieveBuilder {
    fn describe(&self, steps: &[Step<'_>]) -> (Signature, Vec<Mark>) {
        let hashed = |way, value: Scalar<'_>| (way, Number::Integer(bit(&self.hasher, way, value).unwrap_or(0) as i64));
        let describe = |step: &Step<'_>| {
            let (way, mark) = match &step.probe {
                Probe::Equal(value) => hashed(Way::Equal, *value),
                // Few lengths, for few groups.
                Probe::Text(Place::Start, text) => {
                    hashed(Way::Prefix(1 << text.len().min(MAX_PREFIX_BYTES).ilog2()), Scalar::Text(text))
                }
                Probe::Above(bound) => (Way::Above, bound.number),
                Probe::Below(bound) => (Way::Below, bound.number),
                _ => (Way::Exists, Number::Integer(0)),
            };
            ((step.field.clone(), way), mark)
        };
        // Suppliers apply the sieve before their events are numbered.
        steps.iter().filter(|step| !step.field.needs_order()).map(describe).unzip()
    }

    pub(crate) fn add(&mut self, filter: &Filter) {
        for route in plan::routes(&filter.0) {
            let (signature, marks) = self.describe(&route.steps);
            let ways: Vec<Way> = signature.iter().map(|step| step.1).collect();
            let group = self.groups.entry(signature);
            let group = group.or_insert_with(|| Group { routes: 0, marks: vec![BTreeMap::new(); marks.len()] });
            group.routes += 1;
            self.changed |= group.routes == 1;
            for ((counts, mark), way) in group.marks.iter_mut().zip(marks).zip(ways) {
                let count = counts.entry(mark).or_default();
                *count += 1;
                self.changed |= *count == 1 && shows(way, counts, mark);
            }
        }
    }

    pub(crate) fn remove(&mut self, filter: &Filter) {
        for route in plan::routes(&filter.0) {
            let (signature, marks) = self.describe(&route.steps);
            let Some(group) = self.groups.get_mut(&signature) else { continue };
            for ((counts, mark), (_, way)) in group.marks.iter_mut().zip(marks).zip(&signature) {
                self.changed |= count_down(counts, mark) && shows(*way, counts, mark);
            }
            group.routes -= 1;
            if group.routes == 0 {
                self.groups.remove(&signature);
                self.changed = true;
            }
        }
    }

    /// Whether [`build`](Self::build) would give another sieve than it last did.
    pub(crate) fn has_changed(&self) -> bool {
        self.changed
    }

    pub(crate) fn build(&mut self) -> Sieve {
        self.changed = false;
        let mesh = |((field, way), marks): (&(Field, Way), &BTreeMap<Mark, u32>)| {
            let mesh = match (*way, marks.first_key_value(), marks.last_key_value()) {
                (Way::Above, Some((&least, _)), _) => Mesh::AtLeast(least),
                (Way::Below, _, Some((&greatest, _))) => Mesh::AtMost(greatest),
                (Way::Equal | Way::Prefix(_), ..) => {
                    let mut words = Box::new([0; BITS as usize / 64]);
                    for bit in marks.keys().filter_map(|mark| mark.integer()) {
                        words[bit as usize / 64] |= 1 << (bit as usize % 64);
                    }
                    Mesh::Bits(*way, words)
                }
                _ => Mesh::Exists,
            };
            (field.clone(), mesh)
        };
        let groups = if self.groups.len() > MAX_GROUPS {
            vec![Vec::new()]
        } else {
            self.groups
                .iter()
                .map(|(signature, group)| signature.iter().zip(&group.marks).map(mesh).collect())
                .collect()
        };
        Sieve { hasher: self.hasher.clone(), groups }
    }
}

impl Sieve {
    pub(crate) fn passes_nothing(&self) -> bool {
        self.groups.is_empty()
    }

    pub(crate) fn may_pass(&self, event: &Subject<'_>) -> bool {
        let passes = |(field, mesh): &(Field, Mesh)| match mesh {
            Mesh::Bits(way, words) => {
                let mut is_set = false;
                each(field, event, |value| {
                    is_set |= bit(&self.hasher, *way, value)
                        .is_some_and(|bit| words[bit as usize / 64] >> (bit % 64) & 1 != 0);
                });
                is_set
            }
            Mesh::AtLeast(bound) => span(field, event).is_some_and(|(_, greatest)| greatest >= *bound),
            Mesh::AtMost(bound) => span(field, event).is_some_and(|(least, _)| least <= *bound),
            Mesh::Exists => field.exists(event),
        };
        self.groups.iter().any(|group| group.iter().all(passes))
    }
}
