//! Runs a shape separately for each key, within the limits on state.

use std::hash::{BuildHasher, Hasher};
use std::hint::black_box;

use hashbrown::{DefaultHashBuilder, HashTable};
use smallvec::SmallVec;

use super::chain::{Chain, Link, List};
use super::report::Report;
use super::rule::{Correlation, ShapeKind, Step};
use super::shapes::{All, OnMatch, Sequence, Shape, Timer, Timers, Turn};
use super::{SLICE_EVENTS, key, positions};
use crate::event::{EventLimits, Glance, LaneId, Micros, Moment, Timestamp, text};
use crate::expr::Subject;

/// About as many keys as a processor's own cache holds.
const CACHED_KEYS: usize = 4096;
const KEY_BYTES: usize = 160;
/// Overdue timers that each event runs. An event sets at most one, so a busy rule keeps up.
const SWEEPS_PER_EVENT: usize = 2;

/// What a stateful rule has done and holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct StateCounters {
    pub(crate) matches: u64,
    /// Events without a usable key.
    pub(crate) skipped: u64,
    /// Keys and attempts dropped at a limit.
    pub(crate) evicted: u64,
    pub(crate) keys: usize,
    pub(crate) state_bytes: usize,
}

/// A stateful rule. Methods that can match replace `out` with the match and return its lane.
pub(super) trait Matcher: Send {
    /// Timers that report and are due before `now` must have been run.
    fn on_event(&mut self, event: &Subject<'_>, now: Moment, out: &mut Vec<u8>) -> Option<LaneId>;
    /// Brings the state of the `events` in `mask` into the cache. It changes nothing.
    fn warm(&mut self, events: &[Subject<'_>], mask: u64);
    fn first_timer(&self) -> Option<Timer>;
    /// Runs the first timer.
    fn on_timer(&mut self, now: Moment, out: &mut Vec<u8>) -> Option<LaneId>;
    fn reports_on_timers(&self) -> bool;
    /// Evicts until the state measures at most `bytes`.
    fn shrink_to(&mut self, bytes: usize, now: Micros);
    fn counters(&self) -> &StateCounters;
}

pub(super) fn matcher(name: &str, rule: Correlation, limits: EventLimits) -> Box<dyn Matcher> {
    match rule.shape {
        ShapeKind::Sequence => Box::new(Keyed::new(Sequence::new(&rule), name, rule, limits)),
        ShapeKind::All => Box::new(Keyed::new(All::new(&rule), name, rule, limits)),
    }
}

struct Slot<T> {
    key: SmallVec<[u8; 16]>,
    state: T,
}

struct Keyed<S: Shape> {
    shape: S,
    rule: Correlation,
    /// Bit n is set if step n compares the same field as the step before, as steps often do.
    same_field: u64,
    report: Report,
    timers: Timers,
    slots: Chain<Slot<S::State>>,
    /// The least recently used key first.
    by_use: List,
    by_key: HashTable<Link>,
    hasher: DefaultHashBuilder,
    /// The key of the event in hand.
    key: Vec<u8>,
    counters: StateCounters,
}

#[inline]
fn hash_key(hasher: &DefaultHashBuilder, key: &[u8]) -> u64 {
    let mut state = hasher.build_hasher();
    state.write(key);
    state.finish()
}

impl<S: Shape> Keyed<S> {
    fn new(shape: S, name: &str, rule: Correlation, limits: EventLimits) -> Self {
        let is_same = |(pair, bit): (&[Step], u32)| {
            u64::from(pair[0].test.compared_field() == pair[1].test.compared_field()) << bit
        };
        Self {
            shape,
            same_field: rule.steps.windows(2).zip(1..).map(is_same).sum(),
            report: Report::new(name, &rule, limits),
            timers: Timers::new(rule.within),
            rule,
            slots: Chain::default(),
            by_use: List::default(),
            by_key: HashTable::new(),
            hasher: DefaultHashBuilder::default(),
            key: Vec::new(),
            counters: StateCounters::default(),
        }
    }

    /// Bit n is set if `event` fits step n.
    #[inline]
    fn fitted_steps(&self, event: &Subject<'_>) -> u64 {
        let (mut steps, mut glance) = (0, Glance::Unclear);
        for (index, step) in self.rule.steps.iter().enumerate() {
            if self.same_field >> index & 1 == 0 {
                glance = step.test.compared_field().map_or(Glance::Unclear, |field| field.glance(event));
            }
            steps |= u64::from(step.test.passes_given(glance, event)) << index;
        }
        steps
    }

    /// The slot of the key in hand, now the most recently used.
    fn slot(&mut self, create: bool) -> Option<Link> {
        let hash = hash_key(&self.hasher, &self.key);
        if let Some(&link) = self.by_key.find(hash, |&link| text::same_bytes(&self.slots[link].key, &self.key)) {
            self.slots.detach(&mut self.by_use, link);
            self.slots.attach(&mut self.by_use, link);
            return Some(link);
        }
        create.then(|| {
            let slot = Slot { key: SmallVec::from_slice(&self.key), state: self.shape.new_state() };
            let link = self.slots.push_back(&mut self.by_use, slot);
            self.by_key.insert_unique(hash, link, |&link| hash_key(&self.hasher, &self.slots[link].key));
            self.counters.keys += 1;
            self.counters.state_bytes += KEY_BYTES + self.key.len();
            link
        })
    }

    /// Lets `change` work on a key's state, keeps the measure, and drops a key left with nothing.
    fn update<T>(&mut self, link: Link, change: impl FnOnce(&mut Self) -> T) -> T {
        self.counters.state_bytes -= S::bytes(&self.slots[link].state);
        let outcome = change(self);
        let bytes = S::bytes(&self.slots[link].state);
        self.counters.state_bytes += bytes;
        if bytes == 0 {
            let slot = self.slots.remove(&mut self.by_use, link);
            if let Ok(entry) = self.by_key.find_entry(hash_key(&self.hasher, &slot.key), |&other| other == link) {
                entry.remove();
            }
            self.counters.keys -= 1;
            self.counters.state_bytes -= KEY_BYTES + slot.key.len();
            if self.by_key.is_empty() && self.by_key.capacity() > 4096 {
                self.by_key = HashTable::new();
            }
        }
        outcome
    }

    fn is_over(&self, bytes: usize) -> bool {
        self.counters.keys > self.rule.limits.keys || self.counters.state_bytes > bytes
    }

    fn clear(&mut self, link: Link) {
        self.update(link, |this| this.shape.clear(&mut this.slots[link].state, &mut this.timers));
    }

    /// Lets `step` run the shape on a key, and writes the match that it may find.
    fn run(
        &mut self,
        link: Link,
        (time, out): (Timestamp, &mut Vec<u8>),
        step: impl FnOnce(&mut S, &mut S::State, &mut Timers, &mut OnMatch<'_>),
    ) -> Option<LaneId> {
        self.update(link, |this| {
            let (Slot { key, state }, mut lane) = (&mut this.slots[link], None);
            step(&mut this.shape, state, &mut this.timers, &mut |found| {
                this.report.write(key, found, time, out);
                this.counters.matches += 1;
                lane = found.events.last().map(|event| event.lane);
            });
            lane
        })
    }

    /// Runs the first timer if it is due and can report nothing. Tells whether it did.
    #[inline]
    fn sweep(&mut self, now: Micros) -> bool {
        let due = self.timers.first().filter(|(timer, _)| timer.deadline < now && !self.shape.reports_on_timers());
        due.map(|(_, link)| self.run(link, (Timestamp(0), &mut Vec::new()), S::on_timer)).is_some()
    }
}

impl<S: Shape> Matcher for Keyed<S> {
    fn on_event(&mut self, event: &Subject<'_>, now: Moment, out: &mut Vec<u8>) -> Option<LaneId> {
        if !key::read(&self.rule.by, event, &mut self.key) {
            self.counters.skipped += 1;
            return None;
        }
        (0..SWEEPS_PER_EVENT).all(|_| self.sweep(now.engine));
        if self.rule.unless.as_ref().is_some_and(|unless| unless.passes(event)) {
            let link = self.slot(false)?;
            self.clear(link);
            return None;
        }
        let steps = self.fitted_steps(event);
        let link = self.slot(self.shape.starts(steps))?;
        let mut evicted = 0;
        let turn =
            Turn { key: link, steps, event: self.report.evidence(event), now: now.engine, evicted: &mut evicted };
        let lane = self
            .run(link, (now.wall, out), |shape, state, timers, on_match| shape.on_event(state, timers, turn, on_match));
        self.counters.evicted += evicted;
        if self.is_over(self.rule.limits.memory_bytes) {
            self.shrink_to(self.rule.limits.memory_bytes, now.engine);
        }
        lane
    }

    /// With many keys, most of an event's time goes on waiting for memory. These short loops let
    /// the processor wait for a whole slice's at once.
    fn warm(&mut self, events: &[Subject<'_>], mask: u64) {
        if self.counters.keys < CACHED_KEYS || mask.count_ones() < 4 {
            return;
        }
        let (mut hashes, mut links) = ([0; SLICE_EVENTS], [None; SLICE_EVENTS]);
        for (hash, position) in hashes.iter_mut().zip(positions(mask)) {
            if key::read(&self.rule.by, &events[position], &mut self.key) {
                *hash = hash_key(&self.hasher, &self.key);
            }
        }
        for (link, &hash) in links.iter_mut().zip(&hashes[..mask.count_ones() as usize]) {
            *link = self.by_key.find(hash, |_| true).copied();
        }
        let own =
            |&link: &Link| self.slots[link].key.len() ^ S::bytes(&self.slots[link].state) ^ self.slots.touch(link);
        black_box(links.iter().flatten().map(own).fold(0, usize::wrapping_add));
        let held = |&link: &Link| self.shape.touch(&self.slots[link].state, &self.timers);
        black_box(links.iter().flatten().map(held).fold(0, usize::wrapping_add));
    }

    fn first_timer(&self) -> Option<Timer> {
        self.timers.first().map(|(timer, _)| timer)
    }

    fn on_timer(&mut self, now: Moment, out: &mut Vec<u8>) -> Option<LaneId> {
        let (timer, link) = self.timers.first()?;
        self.run(link, (now.at_engine(timer.deadline).wall, out), S::on_timer)
    }

    fn reports_on_timers(&self) -> bool {
        self.shape.reports_on_timers()
    }

    fn shrink_to(&mut self, bytes: usize, now: Micros) {
        while self.is_over(bytes) {
            // What has expired goes first, so that a late sweep changes no result.
            if self.sweep(now) {
                continue;
            }
            let Some(link) = self.by_use.front else { return };
            self.counters.evicted += 1;
            if self.counters.keys > 1 {
                self.clear(link);
            } else {
                self.update(link, |this| this.shape.evict(&mut this.slots[link].state, &mut this.timers));
            }
        }
    }

    fn counters(&self) -> &StateCounters {
        &self.counters
    }
}
