//! The state of all keys of one rule, and its measure.

use super::saving::Saving;
use super::suppression::Suppression;
use crate::engine::chain::{Link, List};
use crate::engine::key_table::{Entry, KeyTable};
use crate::engine::places::KeyHash;
use crate::engine::report::{Alarm, Found, Harvest, Needs, Report};
use crate::engine::rule::Correlation;
use crate::engine::shapes::{Host, Shape, Timers, Wait};
use crate::engine::{Ending, Occasion, Role, Trace, key};
use crate::event::{Micros, Moment, Seq};
use crate::expr::Environment;

const KEY_BYTES: usize = 160;

pub(super) struct Slot<T> {
    pub(super) state: T,
    /// Its suppression.
    pub(super) quiet: Option<Link>,
    /// Its place in the order of use, which a snapshot cannot take from the list.
    pub(super) used: u64,
}

pub(super) struct Keys<S: Shape> {
    pub(super) shape: S,
    pub(super) slots: KeyTable<Slot<S::State>>,
    /// The least recently used key first.
    pub(super) by_use: List,
    pub(super) timers: Timers,
    pub(super) suppression: Option<Box<Suppression>>,
    pub(super) uses: u64,
    /// While a snapshot is being taken.
    pub(super) saving: Option<Box<Saving>>,
    pub(super) report: Box<Report>,
    pub(super) state_bytes: usize,
    pub(super) trace: Trace,
}

impl<S: Shape> Keys<S> {
    pub(super) fn new(shape: S, rule: &Correlation, report: Report) -> Self {
        Self {
            shape,
            slots: KeyTable::default(),
            by_use: List::default(),
            uses: 0,
            saving: None,
            timers: Timers::new(rule.window),
            suppression: rule.suppress.map(|length| Box::new(Suppression::new(length, rule.lateness))),
            report: Box::new(report),
            state_bytes: 0,
            trace: Trace::new(rule.steps.len(), rule.role == Role::Configured),
        }
    }

    #[inline]
    fn first_quiet(&self) -> Option<(Micros, Link)> {
        self.suppression.as_ref()?.first()
    }

    fn end_quiet(&mut self, link: Link) {
        self.preserve(link);
        if let Some(suppression) = &mut self.suppression {
            suppression.end(&mut self.slots[link].value.quiet);
        }
    }

    /// Drops the least recently used key or, if it is the only one, the least valuable thing that it holds.
    pub(super) fn evict(&mut self, needs: &Needs, now: Micros) {
        let Some(link) = self.by_use.front else { return };
        self.trace.evicted += 1;
        if self.slots.len() == 1 && S::bytes(&self.slots[link].value.state) > 0 {
            self.tend(link, needs, now, S::evict);
        } else {
            self.end_quiet(link);
            self.tend(link, needs, now, |shape, state, host| shape.clear(state, host, Ending::Evicted));
        }
    }

    /// A list cannot say whether its line `7` is the number or the string. So if `key` is new and
    /// the number is still waiting for its first event, that takes the name `key`.
    pub(super) fn claim_expected(&mut self, key: &[u8]) {
        let Some(twin) = key::retyped(key).filter(|_| self.slots.find(self.slots.hash(key), key).is_none()) else {
            return;
        };
        if let Some(link) =
            self.slots.find(self.slots.hash(&twin), &twin).filter(|&link| S::is_unheard(&self.slots[link].value.state))
        {
            self.preserve(link);
            self.state_bytes = self.state_bytes + key.len() - twin.len();
            self.slots.rename(link, key);
        }
    }

    pub(super) fn describe(&self, key: &[u8], now: Micros) -> Vec<Wait> {
        let Some(link) = self.slots.find(self.slots.hash(key), key) else { return Vec::new() };
        let Slot { state, quiet, .. } = &self.slots[link].value;
        let mut waits = if S::bytes(state) == 0 { Vec::new() } else { self.shape.describe(state, &self.timers, now) };
        let expires = self.suppression.as_ref().zip(*quiet).map(|(suppression, quiet)| suppression.expires(quiet));
        waits.extend(expires.map(|expires| Wait::new("its matches are suppressed", Some(expires))));
        waits
    }

    /// The slot of `key`, now the most recently used.
    #[inline]
    pub(super) fn slot(&mut self, key: &[u8], create: bool) -> Option<Link> {
        let hash = self.slots.hash(key);
        self.uses += 1;
        if let Some(link) = self.slots.find(hash, key) {
            self.preserve(link);
            self.slots[link].value.used = self.uses;
            self.slots.move_to_back(&mut self.by_use, link);
            return Some(link);
        }
        create.then(|| self.create(hash, key))
    }

    /// `key` must be new.
    #[inline]
    pub(super) fn create(&mut self, hash: KeyHash, key: &[u8]) -> Link {
        self.state_bytes += KEY_BYTES + key.len();
        let slot = Slot { state: self.shape.new_state(), quiet: None, used: self.uses };
        let link = self.slots.push_back(&mut self.by_use, hash, key, slot);
        self.saving.iter_mut().for_each(|saving| _ = saving.tick_off(link));
        link
    }

    /// Lets `step` run the shape on a key, and reports what it finds. Then keeps the measure, and
    /// drops the key if it is left with nothing.
    #[inline]
    pub(super) fn run(
        &mut self,
        link: Link,
        (needs, occasion, harvest): (&Needs, &Occasion<'_>, &mut Harvest),
        step: impl FnOnce(&mut S, &mut S::State, &mut Host<'_>),
    ) {
        self.preserve(link);
        let Entry { key, value: Slot { state, quiet, .. }, .. } = &mut self.slots[link];
        let Occasion { now, latest, environment } = *occasion;
        let mut on_match = |found: &Found<'_>, trace: &mut Trace| {
            let admit = |passes_having: bool| {
                let fate = match () {
                    () if found.alarm == Some(Alarm::Cleared) => None,
                    () if !passes_having => Some(&mut trace.failed_having),
                    () if self
                        .suppression
                        .as_mut()
                        .is_some_and(|own| !own.admit(link, quiet, found.at.engine, now.engine)) =>
                    {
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
    pub(super) fn first_sweep(&self) -> Option<Micros> {
        let own = (!self.shape.reports_on_timers()).then(|| self.shape.first_timer(&self.timers)).flatten();
        own.map(|(timer, _)| timer.deadline).into_iter().chain(self.first_quiet().map(|first| first.0)).min()
    }

    #[inline]
    pub(super) fn sweep(&mut self, needs: &Needs, now: Micros) -> bool {
        let is_due = self.first_sweep().is_some_and(|deadline| deadline < now);
        if is_due {
            self.sweep_first(needs, now);
        }
        is_due
    }

    #[inline(never)]
    fn sweep_first(&mut self, needs: &Needs, now: Micros) {
        if let Some((_, link)) = self.first_quiet().filter(|(expires, _)| *expires < now) {
            self.end_quiet(link);
            self.tend(link, needs, now, |_, _, _| {});
        } else if let Some((_, link)) = self.shape.first_timer(&self.timers) {
            self.tend(link, needs, now, |shape, state, host| shape.on_timer(state, host, Moment::default()));
        }
    }
}
