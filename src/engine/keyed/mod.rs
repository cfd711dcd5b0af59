//! Runs a shape separately for each key, within the limits on state.

mod fitting;
mod suppression;

use std::hint::black_box;

use hashbrown::HashSet;

use super::chain::{Link, List};
use super::key_table::{Entry, KeyHash, KeyTable};
use super::matcher::{Matcher, Occasion, Standing};
use super::report::{Alarm, Bounds, Found, Harvest, Needs, Notes, Report};
use super::rule::{Correlation, Expected};
use super::shapes::{Fit, Host, Shape, Timer, Timers, Turn, Wait};
use super::{Ending, SLICE_EVENTS, StateCounters, Trace, key, positions};
use crate::event::{Micros, Moment, Seq, Timestamp, Value};
use crate::expr::{Environment, Subject};
use fitting::Fitting;
use suppression::Suppression;

/// About as many keys as a processor's own cache holds.
const CACHED_KEYS: usize = 4096;
const KEY_BYTES: usize = 160;
/// Overdue timers that each event runs. An event sets at most two, so a busy rule keeps up.
const SWEEPS_PER_EVENT: usize = 3;

struct Slot<T> {
    state: T,
    /// Its suppression.
    quiet: Option<Link>,
}

pub(super) struct Keyed<S: Shape> {
    name: String,
    rule: Correlation,
    bounds: Bounds,
    fitting: Fitting,
    /// The key of the event in hand, and room for its notes and its value.
    key: Vec<u8>,
    notes: Notes,
    value: Vec<u8>,
    needs: Needs,
    keys: Keys<S>,
}

/// The state of all keys.
struct Keys<S: Shape> {
    shape: S,
    slots: KeyTable<Slot<S::State>>,
    /// The least recently used key first.
    by_use: List,
    timers: Timers,
    suppression: Suppression,
    suppresses: bool,
    report: Report,
    state_bytes: usize,
    trace: Trace,
}

impl<S: Shape> Keys<S> {
    /// The slot of `key`, now the most recently used.
    #[inline]
    fn slot(&mut self, key: &[u8], create: bool) -> Option<Link> {
        let hash = self.slots.hash(key);
        if let Some(link) = self.slots.find(hash, key) {
            self.slots.move_to_back(&mut self.by_use, link);
            return Some(link);
        }
        create.then(|| {
            self.state_bytes += KEY_BYTES + key.len();
            self.slots.push_back(&mut self.by_use, hash, key, Slot { state: self.shape.new_state(), quiet: None })
        })
    }

    /// Lets `step` run the shape on a key, and reports what it finds. Then keeps the measure, and
    /// drops the key if it is left with nothing.
    #[inline]
    fn run(
        &mut self,
        link: Link,
        (needs, occasion, harvest): (&Needs, &Occasion<'_>, &mut Harvest),
        step: impl FnOnce(&mut S, &mut S::State, &mut Host<'_>),
    ) {
        let Entry { key, value: Slot { state, quiet } } = &mut self.slots[link];
        let Occasion { now, latest, environment } = *occasion;
        let mut on_match = |found: &Found<'_>, trace: &mut Trace| {
            let admit = |passes_having: bool| {
                let fate = match () {
                    () if found.alarm == Some(Alarm::Cleared) => None,
                    () if !passes_having => Some(&mut trace.failed_having),
                    () if self.suppresses && !self.suppression.admit(link, quiet, found.at.engine, now.engine) => {
                        Some(&mut trace.suppressed)
                    }
                    () => None,
                };
                let is_admitted = fate.is_none();
                *fate.unwrap_or(&mut trace.matches) += 1;
                is_admitted
            };
            self.report.write((key, found), (needs, environment), admit, harvest)
        };
        let (timers, trace) = (&mut self.timers, &mut self.trace);
        self.state_bytes -= S::bytes(state);
        step(
            &mut self.shape,
            state,
            &mut Host { key: link, cause: latest, timers, trace, needs, environment, on_match: &mut on_match },
        );
        let bytes = S::bytes(state);
        self.state_bytes += bytes;
        if bytes == 0 && quiet.is_none() {
            self.state_bytes -= KEY_BYTES + self.slots.remove(&mut self.by_use, link).key.len();
        }
    }

    /// As [`run`](Self::run), for a step that finds no match and sets no timer that reports.
    fn tend(
        &mut self,
        link: Link,
        needs: &Needs,
        now: Micros,
        step: impl FnOnce(&mut S, &mut S::State, &mut Host<'_>),
    ) {
        let now = Moment::default().at_engine(now);
        let occasion = Occasion { now, latest: Seq(0), environment: Environment::BARE };
        self.run(link, (needs, &occasion, &mut Harvest::default()), step);
    }

    /// The first timer that only frees memory.
    #[inline]
    fn first_sweep(&self) -> Option<Micros> {
        let own = (!self.shape.reports_on_timers()).then(|| self.shape.first_timer(&self.timers)).flatten();
        own.map(|(timer, _)| timer.deadline).into_iter().chain(self.suppression.first().map(|first| first.0)).min()
    }

    #[inline]
    fn sweep(&mut self, needs: &Needs, now: Micros) -> bool {
        let is_due = self.first_sweep().is_some_and(|deadline| deadline < now);
        if is_due {
            self.sweep_first(needs, now);
        }
        is_due
    }

    #[inline(never)]
    fn sweep_first(&mut self, needs: &Needs, now: Micros) {
        if let Some((_, link)) = self.suppression.first().filter(|(expires, _)| *expires < now) {
            self.suppression.end(&mut self.slots[link].value.quiet);
            self.tend(link, needs, now, |_, _, _| {});
        } else if let Some((_, link)) = self.shape.first_timer(&self.timers) {
            self.tend(link, needs, now, |shape, state, host| shape.on_timer(state, host, Moment::default()));
        }
    }
}

impl<S: Shape> Keyed<S> {
    pub(super) fn new(shape: S, name: &str, rule: Correlation, bounds: Bounds) -> Self {
        let needs = Needs::new(&rule, rule.aggregates.clone(), bounds.limits);
        let keys = Keys {
            shape,
            slots: KeyTable::default(),
            by_use: List::default(),
            timers: Timers::new(rule.window),
            suppression: Suppression::new(rule.suppress.unwrap_or_default(), rule.lateness),
            suppresses: rule.suppress.is_some(),
            report: Report::new(name, &rule, &needs, bounds),
            state_bytes: 0,
            trace: Trace { steps: vec![Default::default(); rule.steps.len()], ..Trace::default() },
        };
        let (key, notes, value) = Default::default();
        Self { name: name.to_owned(), fitting: Fitting::new(&rule.steps), rule, bounds, key, notes, value, needs, keys }
    }

    #[inline]
    fn is_over(&self, bytes: usize) -> bool {
        self.keys.slots.len() > self.rule.limits.keys || self.keys.state_bytes > bytes
    }

    /// Reads the event's own time and the value that the shape compares, if the rule has them.
    /// `None` if the event lacks one.
    #[inline]
    fn read_extras(&mut self, event: &Subject<'_>, fit: Fit) -> Option<Timestamp> {
        let trace = &mut self.keys.trace;
        if let Some(operand) = self.rule.value.as_ref().filter(|_| !fit.is_unless) {
            self.value.clear();
            match operand.value(event) {
                Value::Missing => trace.without_value += 1,
                value => value.write_canonical(&mut self.value),
            }
            self.value.first()?;
        }
        let Some(field) = &self.rule.time_field else { return Some(event.context.time) };
        let own_time = Timestamp::read(&field.value(event), &event.scope.environment.zone);
        trace.without_time += u64::from(own_time.is_none());
        own_time
    }

    /// Gives the event to the key in hand.
    #[inline]
    fn take(&mut self, event: &Subject<'_>, fit: Fit, occasion: &Occasion<'_>, harvest: &mut Harvest) {
        let Some(own_time) = self.read_extras(event, fit) else { return };
        let (keys, now) = (&mut self.keys, occasion.now);
        keys.trace.unless += u64::from(fit.is_unless);
        positions(fit.steps).for_each(|step| keys.trace.steps[step].fitted += 1);
        (0..SWEEPS_PER_EVENT).all(|_| keys.sweep(&self.needs, now.engine));
        let Some(link) = keys.slot(&self.key, keys.shape.starts(fit)) else { return };
        let turn = Turn { fit, event: self.needs.evidence(event, &mut self.notes), value: &self.value, now, own_time };
        keys.run(link, (&self.needs, occasion, harvest), |shape, state, host| shape.take(state, host, &turn));
        if self.is_over(self.rule.limits.memory_bytes) {
            self.shrink_to(self.rule.limits.memory_bytes, now.engine);
        }
    }

    /// An event belongs to the keys of the steps that it fits, if some keep theirs elsewhere.
    #[inline(never)]
    fn take_by_steps(&mut self, event: &Subject<'_>, fitted: u64, occasion: &Occasion<'_>, harvest: &mut Harvest) {
        let keys = fitting::keys(&self.rule, event, fitted);
        self.keys.trace.without_key += u64::from(keys.is_empty());
        for (key, steps) in keys {
            self.key = key;
            self.take(event, Fit { steps, is_unless: false }, occasion, harvest);
        }
    }

    fn expected_keys(&self, environment: &Environment) -> Vec<Vec<u8>> {
        match &self.rule.expected {
            Expected::Keys(keys) => keys.clone(),
            Expected::List(name) => {
                let values = environment.lists.get(name).map_or(&[][..], |list| list.values());
                values.iter().map(|value| key::of([value.scalar()])).collect()
            }
        }
    }
}

impl<S: Shape> Matcher for Keyed<S> {
    fn expect(&mut self, before: Option<&Environment>, occasion: &Occasion<'_>) {
        let is_unchanged = |before: &Environment| match &self.rule.expected {
            Expected::Keys(_) => true,
            Expected::List(name) => before.has_same_list(occasion.environment, name),
        };
        if before.is_some_and(is_unchanged) {
            return;
        }
        let earlier = before.map(|before| self.expected_keys(before)).unwrap_or_default();
        let mut gone: HashSet<&[u8]> = earlier.iter().map(Vec::as_slice).collect();
        let mut added = self.expected_keys(occasion.environment);
        added.retain(|key| !gone.remove(key.as_slice()));
        let harvest = &mut Harvest::default();
        for key in earlier.iter().filter(|key| gone.contains(key.as_slice())) {
            if let Some(link) = self.keys.slots.find(self.keys.slots.hash(key), key) {
                self.keys.run(link, (&self.needs, occasion, harvest), S::disarm);
            }
        }
        for key in added {
            let Some(link) = self.keys.slot(&key, true) else { continue };
            self.keys.run(link, (&self.needs, occasion, harvest), |shape, state, host| {
                if S::bytes(state) == 0 {
                    shape.arm(state, host, occasion.now);
                }
            });
            self.shrink_to(self.rule.limits.memory_bytes, occasion.now.engine);
        }
    }

    fn on_event(&mut self, event: &Subject<'_>, occasion: &Occasion<'_>, harvest: &mut Harvest) {
        let is_unless = self.rule.unless.as_ref().is_some_and(|unless| unless.passes(event));
        let steps = if is_unless { 0 } else { self.fitting.steps(&self.rule.steps, event) };
        if steps & self.fitting.own_key != 0 {
            self.take_by_steps(event, steps, occasion, harvest);
        } else if key::read(&self.rule.by, event, &mut self.key) {
            self.take(event, Fit { steps, is_unless }, occasion, harvest);
        } else {
            self.keys.trace.without_key += 1;
        }
    }

    /// With many keys, most of an event's time goes on waiting for memory. These short loops let
    /// the processor wait for a whole slice's at once.
    fn warm(&mut self, events: &[Subject<'_>], mask: u64) {
        let Keys { shape, slots, timers, .. } = &self.keys;
        if slots.len() < CACHED_KEYS {
            return;
        }
        let (mut hashes, mut links) = ([KeyHash::default(); SLICE_EVENTS], [None; SLICE_EVENTS]);
        for (hash, position) in hashes.iter_mut().zip(positions(mask)) {
            if key::read(&self.rule.by, &events[position], &mut self.key) {
                *hash = slots.hash(&self.key);
            }
        }
        for (link, &hash) in links.iter_mut().zip(&hashes[..mask.count_ones() as usize]) {
            *link = slots.guess(hash);
        }
        let own = |&link: &Link| S::bytes(&slots[link].value.state) ^ slots.touch(link);
        black_box(links.iter().flatten().map(own).fold(0, usize::wrapping_add));
        let held = |&link: &Link| shape.touch(&slots[link].value.state, timers);
        black_box(links.iter().flatten().map(held).fold(0, usize::wrapping_add));
    }

    fn fire(&mut self, occasion: &Occasion<'_>, harvest: &mut Harvest) {
        if let Some((_, link)) = self.keys.shape.first_timer(&self.keys.timers) {
            let on_timer =
                |shape: &mut S, state: &mut S::State, host: &mut Host<'_>| shape.on_timer(state, host, occasion.now);
            self.keys.run(link, (&self.needs, occasion, harvest), on_timer);
            self.shrink_to(self.rule.limits.memory_bytes, occasion.now.engine);
        }
    }

    fn sweep(&mut self, now: Micros) -> bool {
        self.keys.sweep(&self.needs, now)
    }

    fn shrink_to(&mut self, bytes: usize, now: Micros) {
        while self.is_over(bytes) {
            // What has expired goes first, so that a late sweep changes no result.
            if self.sweep(now) {
                continue;
            }
            let keys = &mut self.keys;
            let Some(link) = keys.by_use.front else { return };
            keys.trace.evicted += 1;
            if keys.slots.len() == 1 && S::bytes(&keys.slots[link].value.state) > 0 {
                keys.tend(link, &self.needs, now, S::evict);
            } else {
                keys.suppression.end(&mut keys.slots[link].value.quiet);
                keys.tend(link, &self.needs, now, |shape, state, host| shape.clear(state, host, Ending::Evicted));
            }
        }
    }

    fn wind_down(&mut self) {
        self.keys.shape.wind_down();
    }

    fn redefine(&mut self, rule: &Correlation) {
        self.rule = rule.clone();
        self.needs = Needs::new(rule, std::mem::take(&mut self.needs.aggregates), self.bounds.limits);
        self.keys.report = Report::new(&self.name, rule, &self.needs, self.bounds);
    }

    fn standing(&self) -> Standing {
        let keys = &self.keys;
        let firing = keys.shape.reports_on_timers().then(|| keys.shape.first_timer(&keys.timers)).flatten();
        let sweeping = keys.first_sweep().map(|deadline| Timer::after(deadline, Seq(0)));
        Standing {
            timers: [firing.map(|first| first.0), sweeping],
            state_bytes: keys.state_bytes,
            evicted: keys.trace.evicted,
        }
    }

    fn counters(&self) -> StateCounters {
        let Trace { matches, suppressed, evicted, without_key, without_time, late, .. } = self.keys.trace;
        let (keys, state_bytes) = (self.keys.slots.len(), self.keys.state_bytes);
        StateCounters { matches, skipped: without_key + without_time + late, suppressed, evicted, keys, state_bytes }
    }

    fn trace(&self) -> &Trace {
        &self.keys.trace
    }

    fn describe(&self, key: &[u8], now: Micros) -> Vec<Wait> {
        let Keys { shape, slots, timers, suppression, .. } = &self.keys;
        let Some(link) = slots.find(slots.hash(key), key) else { return Vec::new() };
        let Slot { state, quiet } = &slots[link].value;
        let mut waits = if S::bytes(state) == 0 { Vec::new() } else { shape.describe(state, timers, now) };
        waits.extend(quiet.map(|quiet| Wait::new("its matches are suppressed", Some(suppression.expires(quiet)))));
        waits
    }

    fn recent_keys(&self, most: usize) -> Vec<Vec<u8>> {
        self.keys.slots.iter_back(self.keys.by_use).take(most).map(|entry| entry.key.to_vec()).collect()
    }
}
