//! Runs a shape separately for each key, within the limits on state.

mod fitting;
mod keys;
mod saving;
mod suppression;
mod warming;

pub(super) use warming::{Pass, Warmth};

use super::Role;
use super::matcher::{Matcher, Occasion, Scratch, Standing};
use super::report::{Bounds, Harvest, Needs, Report};
use super::rule::{Correlation, Expected, StateLimits};
use super::shapes::Outage;
use super::shapes::{Fit, Host, Shape, Timer, Turn, Wait};
use super::{Lack, StateCounters, Trace, key, positions};
use crate::event::codec::{Decoded, Decoder, Encode, Malformed, ensure};
use crate::event::{Micros, Seq, Timestamp, Value};
use crate::expr::{Environment, Subject};
use fitting::Fitting;
use keys::Keys;

/// Overdue timers that each event runs. An event sets at most two, so a busy rule keeps up.
const SWEEPS_PER_EVENT: usize = 3;

/// What the usual event has no need of.
struct Definition {
    name: String,
    rule: Correlation,
    bounds: Bounds,
}

pub(super) struct Keyed<S: Shape> {
    definition: Box<Definition>,
    fitting: Fitting,
    needs: Needs,
    limits: StateLimits,
    keys: Keys<S>,
}

impl<S: Shape> Keyed<S> {
    pub(super) fn new(shape: S, name: &str, rule: Correlation, bounds: Bounds) -> Self {
        let needs = Needs::new(&rule, rule.aggregates.clone(), bounds.limits);
        Self {
            keys: Keys::new(shape, &rule, Report::new(name, &rule, &needs, bounds)),
            fitting: Fitting::new(&rule),
            needs,
            limits: rule.limits,
            definition: Box::new(Definition { name: name.to_owned(), rule, bounds }),
        }
    }

    #[inline]
    fn is_over(&self, bytes: usize) -> bool {
        self.keys.slots.len() > self.limits.keys || self.keys.state_bytes > bytes
    }

    /// Reads the value that the shape compares, and returns the event's own time, as far as the
    /// rule has them. `None` if the event lacks one.
    #[inline(never)]
    fn read_extras(&mut self, event: &Subject<'_>, fit: Fit, key: &[u8], value: &mut Vec<u8>) -> Option<Timestamp> {
        if matches!(self.definition.rule.expected, Expected::List(_)) {
            self.keys.claim_expected(key);
        }
        let (rule, trace) = (&self.definition.rule, &mut self.keys.trace);
        value.clear();
        match rule.value.as_ref().filter(|_| !fit.is_unless).map(|operand| operand.value(event)) {
            Some(Value::Missing) => {
                trace.lack(Lack::Value, event.json.raw(), fit.steps);
                return None;
            }
            found => found.into_iter().for_each(|found| found.write_canonical(value)),
        }
        let Some(field) = &rule.time_field else { return Some(event.context.time) };
        let own_time = Timestamp::read(&field.value(event), &event.scope.environment.zone);
        if own_time.is_none() {
            trace.lack(Lack::Time, event.json.raw(), fit.steps);
        }
        own_time
    }

    /// Gives the event to the key in `scratch`.
    #[inline]
    fn take(&mut self, event: &Subject<'_>, fit: Fit, occasion: &Occasion<'_>, scratch: &mut Scratch) {
        let Scratch { key, notes, value, harvest } = scratch;
        let own_time =
            if self.fitting.has_extras { self.read_extras(event, fit, key, value) } else { Some(event.context.time) };
        let (Some(own_time), keys, now) = (own_time, &mut self.keys, occasion.now) else { return };
        keys.trace.unless += u64::from(fit.is_unless);
        positions(fit.steps).for_each(|step| keys.trace.steps[step].fitted += 1);
        (0..SWEEPS_PER_EVENT).all(|_| keys.sweep(&self.needs, now.engine));
        let Some(link) = keys.slot(key, keys.shape.starts(fit)) else { return };
        let value = if self.fitting.has_extras { value.as_slice() } else { &[] };
        let turn = Turn { fit, event: self.needs.evidence(event, notes), value, now, own_time };
        if turn.event.notes.is_some_and(|notes| notes.lacks_number) {
            keys.trace.lack(Lack::Number, event.json.raw(), fit.steps);
        }
        keys.run(link, (&self.needs, occasion, harvest), |shape, state, host| shape.take(state, host, &turn));
        if self.is_over(self.limits.memory_bytes) {
            self.shrink_to(self.limits.memory_bytes, now.engine);
        }
    }

    /// An event belongs to the keys of the steps that it fits, if some keep theirs elsewhere.
    #[inline(never)]
    fn take_by_steps(&mut self, event: &Subject<'_>, fitted: u64, occasion: &Occasion<'_>, scratch: &mut Scratch) {
        let keys = fitting::keys(&self.definition.rule, event, fitted);
        if keys.is_empty() {
            self.keys.trace.lack(Lack::Key, event.json.raw(), fitted);
        }
        // An event without a time is counted once, not for each key.
        let fit = Fit { steps: fitted, is_unless: false };
        if keys.len() > 1 && self.read_extras(event, fit, &[], &mut scratch.value).is_none() {
            return;
        }
        for (key, steps) in keys {
            scratch.key = key;
            self.take(event, Fit { steps, is_unless: false }, occasion, scratch);
        }
    }
}

impl<S: Shape> Matcher for Keyed<S> {
    fn expect(&mut self, before: Option<&Environment>, occasion: &Occasion<'_>) {
        let has_new_zone = before.is_some_and(|before| before.zone != occasion.environment.zone);
        if let Some(link) = (has_new_zone && self.fitting.by.is_empty()).then(|| self.keys.slot(&[], false)).flatten() {
            let follow =
                |shape: &mut S, state: &mut S::State, host: &mut Host<'_>| shape.follow_zone(state, host, occasion.now);
            self.keys.run(link, (&self.needs, occasion, &mut Harvest::default()), follow);
        }
        let [added, gone]: [Vec<Vec<u8>>; 2] = match &self.definition.rule.expected {
            Expected::Keys(keys) => [if before.is_none() { keys.clone() } else { Vec::new() }, Vec::new()],
            Expected::List(name) => (occasion.environment.list_changes(name, before))
                .map(|values| values.iter().map(|value| key::of([value.scalar()])).collect()),
        };
        let harvest = &mut Harvest::default();
        for key in gone {
            if let Some(link) = self.keys.slots.find(self.keys.slots.hash(&key), &key) {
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
            self.shrink_to(self.limits.memory_bytes, occasion.now.engine);
        }
    }

    fn on_event(&mut self, event: &Subject<'_>, occasion: &Occasion<'_>, scratch: &mut Scratch) {
        let Some(fit) = self.fitting.fit(event) else { return };
        self.keys.trace.seen += 1;
        if fit.steps & self.fitting.own_key != 0 {
            self.take_by_steps(event, fit.steps, occasion, scratch);
        } else if key::read(&self.fitting.by, event, &mut scratch.key) {
            self.take(event, fit, occasion, scratch);
        } else {
            self.keys.trace.lack(Lack::Key, event.json.raw(), fit.steps);
        }
    }

    fn warm(&self, pass: Pass, events: (&[Subject<'_>], u64), now: Micros, warmth: &mut Warmth) {
        warmth.run(pass, (&self.fitting, &self.keys), events, now);
    }

    fn fire(&mut self, occasion: &Occasion<'_>, harvest: &mut Harvest) {
        if let Some((_, link)) = self.keys.shape.first_timer(&self.keys.timers) {
            let on_timer =
                |shape: &mut S, state: &mut S::State, host: &mut Host<'_>| shape.on_timer(state, host, occasion.now);
            self.keys.run(link, (&self.needs, occasion, harvest), on_timer);
            self.shrink_to(self.limits.memory_bytes, occasion.now.engine);
        }
    }

    fn sweep(&mut self, now: Micros) -> bool {
        self.keys.sweep(&self.needs, now)
    }

    fn shrink_to(&mut self, bytes: usize, now: Micros) {
        while self.is_over(bytes) {
            // What has expired goes first, so that a late sweep changes no result.
            if !self.sweep(now) {
                self.keys.evict(&self.needs, now);
            }
        }
    }

    fn wind_down(&mut self) {
        self.keys.shape.wind_down();
    }

    fn redefine(&mut self, rule: &Correlation) {
        let Definition { name, rule: own, bounds } = &mut *self.definition;
        *own = rule.clone();
        self.needs = Needs::new(rule, std::mem::take(&mut self.needs.aggregates), bounds.limits);
        *self.keys.report = Report::new(name, rule, &self.needs, *bounds);
    }

    fn resume(&mut self, length: Micros, occasion: &Occasion<'_>) {
        let (outage, harvest) = (Outage { length, end: occasion.now }, &mut Harvest::default());
        for link in self.keys.slots.chain().links(self.keys.by_use).collect::<Vec<_>>() {
            self.keys
                .run(link, (&self.needs, occasion, harvest), |shape, state, host| shape.resume(state, host, outage));
        }
        self.keys.timers.sort();
    }

    fn reset_counters(&mut self) {
        let rule = &self.definition.rule;
        self.keys.trace = Trace::new(rule.steps.len(), rule.role == Role::Configured);
    }

    fn begin_saving(&mut self, out: &mut Vec<u8>) {
        // After a reload, the totals may be in another order than the rule names them.
        let place = |gathered| self.definition.rule.aggregates.iter().position(|named| named == gathered);
        self.needs.aggregates.iter().filter_map(place).collect::<Vec<usize>>().encode(out);
        self.keys.begin_saving(out);
    }

    fn save_some(&mut self, pieces: &mut Vec<Vec<u8>>) -> bool {
        self.keys.save_some(pieces)
    }

    fn load_common(&mut self, input: &mut Decoder<'_>) -> Decoded<()> {
        let (places, rule): (Vec<usize>, _) = (input.get()?, self.definition.rule.clone());
        ensure(places.len() == rule.aggregates.len())?;
        let gathered = places.into_iter().map(|place| rule.aggregates.get(place).cloned().ok_or(Malformed));
        self.needs.aggregates = gathered.collect::<Decoded<_>>()?;
        self.redefine(&rule);
        self.keys.load_common(input)
    }

    fn load(&mut self, input: &mut Decoder<'_>) -> Decoded<()> {
        self.keys.load(input)
    }

    fn finish_loading(&mut self) {
        self.keys.sort();
    }

    fn renew(&self, standing: &mut Standing) {
        let keys = &self.keys;
        let firing = keys.shape.reports_on_timers().then(|| keys.shape.first_timer(&keys.timers)).flatten();
        let sweeping = keys.first_sweep().map(|deadline| Timer::after(deadline, Seq(0)));
        standing.timers = [firing.map(|first| first.0), sweeping];
        (standing.state_bytes, standing.evicted) = (keys.state_bytes, keys.trace.evicted);
    }

    fn counters(&self) -> StateCounters {
        let Trace { matches, suppressed, evicted, late, .. } = self.keys.trace;
        let skipped = self.keys.trace.lacking(Lack::Key) + self.keys.trace.lacking(Lack::Time) + late;
        let (keys, state_bytes) = (self.keys.slots.len(), self.keys.state_bytes);
        StateCounters { matches, skipped, suppressed, evicted, keys, state_bytes }
    }

    fn trace(&self) -> &Trace {
        &self.keys.trace
    }

    fn describe(&self, key: &[u8], now: Micros) -> Vec<Wait> {
        self.keys.describe(key, now)
    }

    fn recent_keys(&self, most: usize) -> Vec<Vec<u8>> {
        self.keys.slots.iter_back(self.keys.by_use).take(most).map(|entry| entry.key.to_vec()).collect()
    }
}
