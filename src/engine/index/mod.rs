//! Finds the filters that an event passes, at a cost that follows those it could pass.

mod blocks;
mod plan;
mod sieve;
mod small_set;
mod table;
mod tree;
mod trie;

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::{DefaultHashBuilder, HashTable};
use slab::Slab;

use crate::expr::{Expr, Field, Meta, Subject};
pub(crate) use sieve::{Sieve, SieveBuilder, count_down};
use small_set::SmallSet;
use tree::{Posting, Tree};

/// An expression that indexes can share.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Filter(Arc<Expr>);

impl Filter {
    pub(crate) fn new(expression: Expr) -> Self {
        Self(Arc::new(expression))
    }

    /// It passes what either does.
    pub(crate) fn or(&self, other: &Self) -> Self {
        Self::new(Expr::any([self, other].map(|filter| (*filter.0).clone())))
    }

    pub(crate) fn expression(&self) -> &Expr {
        &self.0
    }

    /// For a filter that is in no index.
    pub(crate) fn passes(&self, event: &Subject<'_>) -> bool {
        self.0.passes(event)
    }

    pub(crate) fn passes_everything(&self) -> bool {
        *self.0 == Expr::Constant(true)
    }

    pub(super) fn reads_seq(&self) -> bool {
        self.0.reads(|field| *field == Field::Meta(Meta::Seq))
    }

    /// Roughly the memory that the filter takes once it is in one index.
    pub(crate) fn footprint_bytes(&self) -> usize {
        let steps: usize =
            plan::routes(&self.0).iter().flat_map(|route| &route.steps).map(plan::Step::footprint_bytes).sum();
        size_of::<Entry>() + self.0.footprint_bytes() + steps
    }
}

/// Names one distinct filter in an [`Index`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct EntryId(u32);

struct Entry {
    filter: Filter,
    hash: u64,
    members: SmallSet<u32>,
    /// During a search: the events for which the filter is decided, and those that pass it.
    decided: u64,
    passed: u64,
}

/// Filters and who asked for each. Equal filters are one entry.
#[derive(Default)]
pub(super) struct Index {
    entries: Slab<Entry>,
    by_filter: HashTable<EntryId>,
    hasher: DefaultHashBuilder,
    tree: Tree,
    reached: Vec<EntryId>,
    /// During a search: the routes that some events pass, and which.
    routes: Vec<(Posting, u64)>,
}

impl Index {
    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    fn find_hashed(&self, hash: u64, filter: &Filter) -> Option<EntryId> {
        self.by_filter.find(hash, |id| self.entries[id.0 as usize].filter.0 == filter.0).copied()
    }

    pub(super) fn filter(&self, id: EntryId) -> &Filter {
        &self.entries[id.0 as usize].filter
    }

    pub(super) fn entry(&self, filter: &Filter) -> Option<EntryId> {
        self.find_hashed(self.hasher.hash_one(&filter.0), filter)
    }

    pub(super) fn add(&mut self, filter: &Filter, member: u32) -> EntryId {
        let hash = self.hasher.hash_one(&filter.0);
        let id = self.find_hashed(hash, filter).unwrap_or_else(|| {
            let entry = Entry { filter: filter.clone(), hash, members: SmallSet::default(), decided: 0, passed: 0 };
            let id = EntryId(self.entries.insert(entry) as u32);
            self.by_filter.insert_unique(hash, id, |id| self.entries[id.0 as usize].hash);
            for route in plan::with_intervals(plan::routes(&filter.0)) {
                self.tree.insert(&route.steps, Posting { entry: id, exact: route.exact });
            }
            id
        });
        self.entries[id.0 as usize].members.insert(member);
        id
    }

    /// Takes `member` off the entry, and returns the entry's filter.
    pub(super) fn remove(&mut self, id: EntryId, member: u32) -> Filter {
        let entry = &mut self.entries[id.0 as usize];
        entry.members.remove(member);
        if !entry.members.as_slice().is_empty() {
            return entry.filter.clone();
        }
        let entry = self.entries.remove(id.0 as usize);
        if let Ok(found) = self.by_filter.find_entry(entry.hash, |other| *other == id) {
            found.remove();
        }
        for route in plan::with_intervals(plan::routes(&entry.filter.0)) {
            self.tree.remove(&route.steps, Posting { entry: id, exact: route.exact });
        }
        entry.filter
    }

    /// Shows `found`, in no particular order, each member whose filter some of the `events` in
    /// `mask` pass, and which do.
    pub(super) fn find(&mut self, events: &[Subject<'_>], mask: u64, mut found: impl FnMut(u32, u64)) {
        self.tree.search(events, mask, |posting, mask| self.routes.push((posting, mask)));
        // In a loop of their own, these wait for memory together.
        for (posting, mask) in self.routes.drain(..) {
            let entry = &mut self.entries[posting.entry.0 as usize];
            if entry.decided == 0 {
                self.reached.push(posting.entry);
            }
            let undecided = mask & !entry.decided;
            entry.decided |= mask;
            entry.passed |= if posting.exact {
                undecided
            } else {
                positions(undecided).filter(|&at| entry.filter.0.passes(&events[at])).map(|at| 1 << at).sum()
            };
        }
        for id in self.reached.drain(..) {
            let entry = &mut self.entries[id.0 as usize];
            entry.decided = 0;
            if let passed @ 1.. = std::mem::take(&mut entry.passed) {
                entry.members.as_slice().iter().for_each(|&member| found(member, passed));
            }
        }
    }
}

/// The most events that are matched together, so that one word can say which of them pass.
pub(crate) const SLICE_EVENTS: usize = u64::BITS as usize;

/// The mask of the first `count` events, which is from 1 to [`SLICE_EVENTS`].
pub(crate) fn first_positions(count: usize) -> u64 {
    u64::MAX >> (SLICE_EVENTS - count)
}

/// The positions of the set bits, lowest first.
#[inline]
pub(crate) fn positions(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(position)
    })
}

#[cfg(test)]
mod tests;
