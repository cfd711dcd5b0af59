//! `keep_latest`: a rule's latest output for each key.

use std::sync::Arc;

use smallvec::SmallVec;

use super::chain::List;
use super::key_table::KeyTable;
use super::rule::Keeping;
use super::{Sought, StateCounters, key};
use crate::event::codec::stored;
use crate::event::{Context, Json, LaneId, Seq, Supplier, Timestamp, Value};
use crate::expr::Subject;

const VALUE_BYTES: usize = 192;
/// A view shares the values a page at a time.
const PAGE_VALUES: usize = 256;

type Page = Arc<Vec<Option<Arc<Latest>>>>;

/// One key's latest output.
#[derive(Clone)]
pub(crate) struct Latest {
    key: Box<[u8]>,
    pub(crate) seq: Seq,
    pub(crate) time: Timestamp,
    pub(crate) lane: LaneId,
    pub(crate) supplier: Supplier,
    pub(crate) json: Box<[u8]>,
}

stored!(Latest { key, seq, time, lane, supplier, json });

/// The values of some rules as they were at one point in the order, however they change later.
#[derive(Clone, Default)]
pub(crate) struct View {
    pages: Vec<Page>,
    pub(crate) count: usize,
}

pub(super) struct Current {
    pub(super) keeping: Keeping,
    keys: KeyTable<()>,
    /// The longest unchanged first.
    by_age: List,
    /// By the slots of the keys.
    pages: Vec<Page>,
    counters: StateCounters,
    /// The one in hand.
    key: Vec<u8>,
}

impl Latest {
    /// Also true for the event of a supplier of whom nothing is known.
    pub(crate) fn is_match(&self) -> bool {
        self.supplier == *Supplier::NOBODY
    }

    fn bytes(&self) -> usize {
        VALUE_BYTES + 2 * self.key.len() + self.json.len() + self.supplier.name.as_ref().map_or(0, String::len)
    }
}

impl View {
    pub(crate) fn join(&mut self, other: Self) {
        self.pages.extend(other.pages);
        self.count += other.count;
    }

    /// Oldest first. An event that several of the rules keep comes once.
    pub(crate) fn values(&self) -> Vec<Arc<Latest>> {
        let mut values: Vec<Arc<Latest>> = self.pages.iter().flat_map(|page| page.iter().flatten().cloned()).collect();
        values.sort_by_cached_key(|value| value.seq);
        values.dedup_by_key(|value| value.seq);
        values
    }
}

impl Current {
    pub(super) fn new(keeping: Keeping) -> Self {
        let (keys, by_age, pages, counters, key) = Default::default();
        Self { keeping, keys, by_age, pages, counters, key }
    }

    /// Keeps an event that the rule has passed on or, if `is_match`, made.
    pub(super) fn keep(&mut self, event: &Subject<'_>, is_match: bool) {
        let has_key =
            if is_match { self.read_match_key(event.json) } else { key::read(&self.keeping.by, event, &mut self.key) };
        if !has_key {
            self.counters.skipped += 1;
            return;
        }
        let Context { seq, time, lane, supplier, .. } = event.context;
        let (key, json) = (self.key.as_slice().into(), event.json.raw().into());
        self.insert(Latest { key, seq, time, lane, supplier: supplier.kept(), json });
    }

    /// False if the key did not fit the match.
    fn read_match_key(&mut self, json: Json<'_>) -> bool {
        let values: SmallVec<[Value<'_>; 4]> =
            json.get(b"key").into_iter().flat_map(Json::children).map(Json::value).collect();
        self.key = key::of(values.iter().filter_map(Value::scalar));
        !self.key.is_empty()
    }

    /// It must be newer than all others.
    pub(super) fn insert(&mut self, value: Latest) {
        let hash = self.keys.hash(&value.key);
        let known = self.keys.find(hash, &value.key).inspect(|&link| self.keys.move_to_back(&mut self.by_age, link));
        let link = known.unwrap_or_else(|| self.keys.push_back(&mut self.by_age, hash, &value.key, ()));
        self.set(link.slot(), Some(Arc::new(value)));
        let limits = self.keeping.limits;
        while let Some(oldest) = self.by_age.front
            && (self.keys.len() > limits.keys || self.counters.state_bytes > limits.memory_bytes)
        {
            self.keys.remove(&mut self.by_age, oldest);
            self.set(oldest.slot(), None);
            self.counters.evicted += 1;
        }
    }

    fn set(&mut self, slot: usize, value: Option<Arc<Latest>>) {
        self.pages.resize_with(self.pages.len().max(slot / PAGE_VALUES + 1), Page::default);
        let page = Arc::make_mut(&mut self.pages[slot / PAGE_VALUES]);
        page.resize(page.len().max(slot % PAGE_VALUES + 1), None);
        self.counters.state_bytes += value.as_deref().map_or(0, Latest::bytes);
        let old = std::mem::replace(&mut page[slot % PAGE_VALUES], value);
        self.counters.state_bytes -= old.as_deref().map_or(0, Latest::bytes);
    }

    pub(super) fn view(&self) -> View {
        View { pages: self.pages.clone(), count: self.keys.len() }
    }

    pub(super) fn get(&self, key: &Sought) -> Option<Arc<Latest>> {
        let slot = key.spellings().find_map(|key| self.keys.find(self.keys.hash(&key), &key))?.slot();
        self.pages[slot / PAGE_VALUES][slot % PAGE_VALUES].clone()
    }

    pub(super) fn evicted(&self) -> u64 {
        self.counters.evicted
    }

    /// Adds its own to those of its rule's `shape`.
    pub(super) fn counters(&self, shape: Option<StateCounters>) -> StateCounters {
        let (own, shape) = (self.counters, shape.unwrap_or_default());
        StateCounters {
            skipped: own.skipped + shape.skipped,
            evicted: own.evicted + shape.evicted,
            keys: self.keys.len().max(shape.keys),
            state_bytes: own.state_bytes + shape.state_bytes,
            ..shape
        }
    }

    pub(super) fn reset_counters(&mut self) {
        (self.counters.skipped, self.counters.evicted) = (0, 0);
    }
}
