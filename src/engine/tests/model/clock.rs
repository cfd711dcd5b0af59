//! Takes a stream through a rule: keeps the keys apart, runs their clocks and fires their timers.

use std::collections::BTreeMap;

use super::outcome::{Fields, Rule};
use super::{Edge, Event, Found, Key, Shape, Time, Timer, Turn};

/// How long an idle key keeps its clock in a rule without a window.
const DEFAULT_MEMORY: Time = 60;

/// With `time_field`: a key's clock showed `own` at the real time `real`, and runs on from there.
#[derive(Clone, Copy, Default)]
struct Clock {
    own: Time,
    real: Time,
}

struct Slot<S> {
    shape: S,
    /// The time of the last reported match, and the real time then.
    reported: Option<(Time, Time)>,
    clock: Clock,
    /// Earlier events are late.
    last: Option<Time>,
    /// In order of arrival.
    waiting: Vec<Turn>,
}

/// What a key does next without a new event.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Task {
    EndWait,
    Fire,
    Forget,
}

pub(super) struct Model<'a, S> {
    rule: &'a Rule<S>,
    slots: BTreeMap<Key, Slot<S>>,
    real: Time,
    turns: usize,
    pub(super) matches: Vec<Fields>,
    pub(super) skipped: u64,
    pub(super) suppressed: u64,
}

impl<S: Shape> Slot<S> {
    fn new(shape: S) -> Self {
        Self { shape, reported: None, clock: Clock::default(), last: None, waiting: Vec::new() }
    }

    /// In real time, and not before `now`.
    fn next_task(&self, lateness: Option<Time>, now: Time) -> Option<(Timer, Task)> {
        let Some(lateness) = lateness else { return Some((self.shape.timer()?, Task::Fire)) };
        let after = |real: Time| Timer { at: real + lateness, edge: Edge::Passed, order: 0 };
        let fire = |timer: Timer| Timer { edge: timer.edge, ..after(self.clock.real + timer.at - self.clock.own) };
        let is_idle = self.last.is_some() && self.waiting.is_empty() && !self.shape.is_pending();
        let tasks = [
            self.waiting.first().map(|first| (after(first.event.arrival), Task::EndWait)),
            self.shape.timer().map(|timer| (fire(timer), Task::Fire)),
            is_idle.then(|| (after(self.clock.real + self.shape.window().unwrap_or(DEFAULT_MEMORY)), Task::Forget)),
        ];
        let (timer, task) = tasks.into_iter().flatten().min()?;
        Some((if timer.at < now { after(now - lateness) } else { timer }, task))
    }
}

impl Timer {
    fn is_due(&self, now: Time) -> bool {
        (self.at, self.edge) <= (now, Edge::Reached)
    }
}

impl<'a, S: Shape> Model<'a, S> {
    pub(super) fn new(rule: &'a Rule<S>) -> Self {
        let armed = rule.shape.armed(rule.is_keyed()).into_iter().map(|(key, shape)| (key, Slot::new(shape)));
        let slots: BTreeMap<_, _> = armed.collect();
        Self { rule, turns: slots.len(), slots, real: 0, matches: Vec::new(), skipped: 0, suppressed: 0 }
    }

    pub(super) fn pending_keys(&self) -> usize {
        self.slots.values().filter(|slot| slot.shape.is_pending()).count()
    }

    fn slot(&mut self, key: Key) -> &mut Slot<S> {
        self.slots.entry(key).or_insert_with(|| Slot::new(self.rule.shape.clone()))
    }

    pub(super) fn advance(&mut self, to: Time) {
        let lateness = self.rule.lateness;
        while let Some(((timer, task), key)) = (self.slots.iter())
            .filter_map(|(&key, slot)| Some((slot.next_task(lateness, self.real)?, key)))
            .min()
            .filter(|((timer, _), _)| timer.is_due(to))
        {
            self.real = timer.at;
            match task {
                Task::EndWait => self.take_earliest(key),
                Task::Fire => {
                    let timer = self.slot(key).shape.timer().unwrap();
                    match self.slot(key).waiting.iter().any(|turn| !timer.is_due(turn.now)) {
                        true => self.take_earliest(key),
                        false => self.fire(key, timer),
                    }
                }
                Task::Forget => self.slot(key).last = None,
            }
        }
        self.real = to;
    }

    pub(super) fn on_event(&mut self, event: Event) {
        self.advance(event.arrival);
        let rule = self.rule;
        if !rule.sees(&event) || (rule.lateness.is_none() && rule.shape.ignores(&event)) {
            return;
        }
        let own_key = if rule.is_keyed() { event.key } else { Some(0) };
        if own_key.is_some() && rule.shape.lacks_value(&event) {
            return;
        }
        let now = if rule.lateness.is_some() { event.own_time } else { Some(event.arrival) };
        let Some((own_key, now)) = own_key.zip(now) else {
            self.skipped += 1;
            return;
        };
        for key in rule.shape.keys(&event, own_key) {
            let turn = Turn { event, key, own_key, now, order: 0 };
            if self.slot(key).last.is_some_and(|last| now < last) {
                self.skipped += 1;
            } else if rule.lateness.unwrap_or(0) == 0 {
                self.take(turn);
            } else {
                self.slot(key).waiting.push(turn);
            }
        }
        self.advance(event.arrival);
    }

    fn take_earliest(&mut self, key: Key) {
        let waiting = &mut self.slot(key).waiting;
        let turn = waiting.remove((0..waiting.len()).min_by_key(|&at| waiting[at].now).unwrap());
        self.take(turn);
    }

    fn take(&mut self, turn: Turn) {
        let turn = Turn { order: self.turns, ..turn };
        self.turns += 1;
        // Until its first event, an expected key is on the daemon's clock, which that event's time says nothing about.
        let has_own_clock = self.slot(turn.key).last.is_some();
        while let Some(timer) =
            self.slot(turn.key).shape.timer().filter(|timer| has_own_clock && timer.is_due(turn.now))
        {
            self.fire(turn.key, timer);
        }
        let slot = self.slot(turn.key);
        (slot.last, slot.clock) = (Some(turn.now), Clock { own: turn.now, real: turn.event.arrival });
        let found = slot.shape.on_event(turn);
        self.report(turn.key, turn.now, found);
    }

    fn fire(&mut self, key: Key, timer: Timer) {
        let found = self.slot(key).shape.on_timer();
        self.report(key, timer.at, found);
    }

    fn report(&mut self, key: Key, at: Time, found: Option<Found>) {
        let (Some(found), rule, real) = (found, self.rule, self.real) else { return };
        if found.state != Some("cleared") {
            let lasts = |((then, real_then), length): ((Time, Time), Time)| {
                at - then < length && real - real_then <= length + rule.lateness.unwrap_or(0)
            };
            if !rule.passes_having(&found) {
                return self.slot(key).shape.on_unreported();
            }
            if self.slot(key).reported.zip(rule.suppress).is_some_and(lasts) {
                self.suppressed += 1;
                return self.slot(key).shape.on_unreported();
            }
            self.slot(key).reported = Some((at, real));
        }
        self.matches.push(rule.write(key, &Found { at, ..found }));
    }
}
