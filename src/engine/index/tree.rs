//! The routes of all filters, merged where they begin alike.

use std::cell::Cell;

use hashbrown::HashMap;
use slab::Slab;
use smallvec::SmallVec;

use super::plan::{ProbeKind, Step};
use super::small_set::SmallSet;
use super::table::Table;
use super::{EntryId, positions};
use crate::event::{Json, Kind};
use crate::expr::{Field, Subject};
use crate::sys::prefetch;

/// With more branches than this, a node lists them by field name.
const SCANNED_BRANCHES: usize = 16;
const ROOT: NodeId = NodeId(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct NodeId(u32);

/// A filter at the end of one of its routes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Posting {
    pub(super) entry: EntryId,
    pub(super) exact: bool,
}

type BranchIds = SmallVec<[u32; 4]>;

#[derive(Default)]
struct Node {
    /// During a search, which events have been led here. Arrays can lead to one node many times.
    reached: Cell<u64>,
    postings: SmallSet<Posting>,
    /// Tried for every event that gets here.
    branches: BranchIds,
    /// Tried only for events that have a field of the name.
    named: Option<Box<Named>>,
}

#[derive(Default)]
struct Named {
    branches: HashMap<Box<[u8]>, BranchIds>,
    longest: usize,
}

struct Branch {
    field: Field,
    kind: ProbeKind,
    table: Table,
}

pub(super) struct Tree {
    nodes: Slab<Node>,
    branches: Slab<Branch>,
    pending: Vec<NodeId>,
    wave: Vec<NodeId>,
}

impl Default for Tree {
    fn default() -> Self {
        Self {
            nodes: Slab::from_iter([(0, Node::default())]),
            branches: Slab::new(),
            pending: Vec::new(),
            wave: Vec::new(),
        }
    }
}

fn name_of(field: &Field) -> Option<&[u8]> {
    match field {
        Field::Event(path) => Some(path.keys().as_bytes()),
        _ => None,
    }
}

impl Node {
    fn is_empty(&self) -> bool {
        self.postings.as_slice().is_empty() && self.branches.is_empty() && self.named.is_none()
    }

    fn add_branch(&mut self, field: &Field, id: u32) {
        match name_of(field) {
            Some(name) if self.branches.len() >= SCANNED_BRANCHES => {
                let named = self.named.get_or_insert_default();
                named.longest = named.longest.max(name.len());
                named.branches.entry(name.into()).or_default().push(id);
            }
            _ => self.branches.push(id),
        }
    }

    fn remove_branch(&mut self, field: &Field, id: u32) {
        self.branches.retain(|other| *other != id);
        let (Some(named), Some(name)) = (&mut self.named, name_of(field)) else { return };
        if let Some(ids) = named.branches.get_mut(name) {
            ids.retain(|other| *other != id);
            if ids.is_empty() {
                named.branches.remove(name);
            }
        }
        self.named.take_if(|named| named.branches.is_empty());
    }
}

impl Tree {
    fn branch(&self, node: NodeId, step: &Step<'_>) -> Option<u32> {
        let node = &self.nodes[node.0 as usize];
        let named = node.named.as_ref().and_then(|named| named.branches.get(name_of(step.field)?));
        node.branches.iter().chain(named.into_iter().flatten()).copied().find(|&id| {
            let branch = &self.branches[id as usize];
            branch.kind == step.probe.kind() && branch.field == *step.field
        })
    }

    pub(super) fn insert(&mut self, steps: &[Step<'_>], posting: Posting) {
        let mut node = ROOT;
        for step in steps {
            let branch = self.branch(node, step).unwrap_or_else(|| {
                let kind = step.probe.kind();
                let id =
                    self.branches.insert(Branch { field: step.field.clone(), kind, table: Table::new(kind) }) as u32;
                self.nodes[node.0 as usize].add_branch(step.field, id);
                id
            });
            let table = &mut self.branches[branch as usize].table;
            node = table.get(&step.probe).unwrap_or_else(|| {
                let child = NodeId(self.nodes.insert(Node::default()) as u32);
                table.set(&step.probe, Some(child));
                child
            });
        }
        self.nodes[node.0 as usize].postings.insert(posting);
    }

    /// Removes `posting` and all that led only to it. A filter may name one route twice, so a
    /// route that is already gone is no fault.
    pub(super) fn remove(&mut self, steps: &[Step<'_>], posting: Posting) {
        self.remove_below(ROOT, steps, posting);
    }

    fn remove_below(&mut self, node: NodeId, steps: &[Step<'_>], posting: Posting) {
        let Some((step, rest)) = steps.split_first() else {
            return self.nodes[node.0 as usize].postings.remove(posting);
        };
        let Some(branch) = self.branch(node, step) else { return };
        let Some(child) = self.branches[branch as usize].table.get(&step.probe) else { return };
        self.remove_below(child, rest, posting);
        if self.nodes[child.0 as usize].is_empty() {
            self.nodes.remove(child.0 as usize);
            let table = &mut self.branches[branch as usize].table;
            table.set(&step.probe, None);
            if table.is_empty() {
                self.branches.remove(branch as usize);
                self.nodes[node.0 as usize].remove_branch(step.field, branch);
            }
        }
    }

    /// Shows `found` the posting of each route that some of `events` pass, and which do. Only
    /// those in `mask` are looked at.
    ///
    /// The events go through the tree together, level by level. So each table is asked in one tight loop, and what a level
    /// needs is fetched into the cache at once.
    pub(super) fn search(&mut self, events: &[Subject<'_>], mask: u64, mut found: impl FnMut(Posting, u64)) {
        let Self { nodes, branches, pending, wave } = self;
        nodes[ROOT.0 as usize].reached.set(mask);
        pending.push(ROOT);
        while let Some(id) = wave.pop().or_else(|| next_wave(wave, pending, nodes, branches)) {
            let node = &nodes[id.0 as usize];
            let mask = node.reached.take();
            node.postings.as_slice().iter().for_each(|&posting| found(posting, mask));
            let mut follow = |id: u32, mask: u64| {
                let branch = &branches[id as usize];
                branch.table.lead(&branch.field, events, mask, &mut |child, mask| {
                    let reached = &nodes[child.0 as usize].reached;
                    if reached.replace(reached.get() | mask) == 0 {
                        pending.push(child);
                    }
                });
            };
            node.branches.iter().for_each(|&id| follow(id, mask));
            if let Some(named) = &node.named {
                for position in positions(mask) {
                    named.candidates(events[position].json).into_iter().for_each(|id| follow(id, 1 << position));
                }
            }
        }
    }

    #[cfg(test)]
    pub(super) fn size(&self) -> (usize, usize) {
        (self.nodes.len(), self.branches.len())
    }
}

/// Begins the next level, and returns one of its nodes.
#[inline]
fn next_wave(
    wave: &mut Vec<NodeId>,
    pending: &mut Vec<NodeId>,
    nodes: &Slab<Node>,
    branches: &Slab<Branch>,
) -> Option<NodeId> {
    if pending.len() > 1 {
        std::mem::swap(wave, pending);
        let firsts = wave.iter().filter_map(|id| nodes[id.0 as usize].branches.first());
        firsts.for_each(|&id| prefetch(&branches[id as usize]));
    }
    wave.pop().or_else(|| pending.pop())
}

impl Named {
    /// The branches on fields that `event` may have.
    #[inline(never)]
    fn candidates(&self, event: Json<'_>) -> Vec<u32> {
        if self.branches.len() <= event.nodes().len() {
            return self.branches.values().flatten().copied().collect();
        }
        let mut ids = Vec::new();
        self.collect(event, &mut Vec::new(), &mut ids);
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// Looks up the dotted name of everything inside `value`. `prefix` is empty or ends in a dot.
    fn collect(&self, value: Json<'_>, prefix: &mut Vec<u8>, ids: &mut Vec<u32>) {
        let start = prefix.len();
        for child in value.children() {
            if value.kind() == Kind::Object {
                prefix.truncate(start);
                prefix.extend_from_slice(&child.key());
                if prefix.len() > self.longest {
                    continue;
                }
                ids.extend(self.branches.get(prefix.as_slice()).into_iter().flatten());
                prefix.push(b'.');
            }
            self.collect(child, prefix, ids);
        }
        prefix.truncate(start);
    }
}
