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

use crate::expr::{Expr, Subject};
pub(crate) use sieve::{Sieve, SieveBuilder, count_down};
use small_set::SmallSet;
use tree::{Posting, Tree};

/// An expression that indexes can share.
#[derive(Clone, Debug)]
pub(crate) struct Filter(Arc<Expr>);

impl Filter {
    pub(crate) fn new(expression: Expr) -> Self {
        Self(Arc::new(expression))
    }

    /// Roughly the memory that the filter takes once it is in one index.
    pub(crate) fn footprint_bytes(&self) -> usize {
        const STEP_BYTES: usize = 128;
        let steps: usize = plan::routes(&self.0).iter().map(|route| route.steps.len()).sum();
        size_of::<Entry>() + self.0.footprint_bytes() + steps * STEP_BYTES
    }
}

/// Names one distinct filter in an [`Index`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct EntryId(u32);

struct Entry {
    filter: Filter,
    hash: u64,
    members: SmallSet<u32>,
    /// The last search that decided this filter.
    decided: u64,
    /// Which events of a batch passed.
    marks: u64,
}

/// Filters and who asked for each. Equal filters are one entry.
#[derive(Default)]
pub(super) struct Index {
    entries: Slab<Entry>,
    by_filter: HashTable<EntryId>,
    hasher: DefaultHashBuilder,
    tree: Tree,
    searches: u64,
    marked: Vec<EntryId>,
}

impl Index {
    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn add(&mut self, filter: &Filter, member: u32) -> EntryId {
        let hash = self.hasher.hash_one(&filter.0);
        let known = self.by_filter.find(hash, |id| self.entries[id.0 as usize].filter.0 == filter.0).copied();
        let id = known.unwrap_or_else(|| {
            let entry = Entry { filter: filter.clone(), hash, members: SmallSet::default(), decided: 0, marks: 0 };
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

    /// Shows `found` the members of every filter that `event` passes, in no particular order.
    pub(super) fn find(&mut self, event: &Subject<'_>, mut found: impl FnMut(u32)) {
        self.search(event, |_, entry, _| entry.members.as_slice().iter().copied().for_each(&mut found));
    }

    /// Sets `bit` on every filter that `event` passes. Members are visited once per batch, by
    /// [`take_marks`](Self::take_marks), not once per event.
    #[inline]
    pub(super) fn mark(&mut self, event: &Subject<'_>, bit: u64) {
        self.search(event, |id, entry, marked| {
            if entry.marks == 0 {
                marked.push(id);
            }
            entry.marks |= bit;
        });
    }

    pub(super) fn take_marks(&mut self, mut found: impl FnMut(u32, u64)) {
        for id in self.marked.drain(..) {
            let entry = &mut self.entries[id.0 as usize];
            let marks = std::mem::take(&mut entry.marks);
            entry.members.as_slice().iter().for_each(|&member| found(member, marks));
        }
    }

    #[inline]
    fn search(&mut self, event: &Subject<'_>, mut passed: impl FnMut(EntryId, &mut Entry, &mut Vec<EntryId>)) {
        self.searches += 1;
        self.tree.search(event, self.searches, |posting| {
            let entry = &mut self.entries[posting.entry.0 as usize];
            let is_new = std::mem::replace(&mut entry.decided, self.searches) != self.searches;
            if is_new && (posting.exact || entry.filter.0.passes(event)) {
                passed(posting.entry, entry, &mut self.marked);
            }
        });
    }
}

#[cfg(test)]
mod tests;
