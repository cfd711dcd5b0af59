//! Tests of whole rules, on a virtual clock.

mod all;
mod changed;
mod count;
mod each;
mod emit;
mod every;
mod forms;
mod holds;
mod mistakes;
mod model;
mod own_time;
mod restarts;
mod results;
mod sequence;
mod silence;
mod summarize;

use std::fmt::Display;
use std::sync::Arc;

use jiff::tz::TimeZone;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::*;
use crate::document::{Item, parse_toml};
use crate::event::codec::Decoder;
use crate::event::{EventBuffer, EventLimits, LaneId, Moment, Supplier, Timestamp};
use crate::expr::{Environment, Vocabulary};

/// Central Europe, where 2027 has a short day on 28 March and a long one on 31 October.
const SHIFTING_ZONE: &str = "CET-1CEST,M3.5.0,M10.5.0/3";

/// A machine and what it has published, read as `M`.
struct Bench<M = Value> {
    machine: Machine,
    rules: RuleSet,
    environment: Arc<Environment>,
    limits: EventLimits,
    /// Each match with its `seq`.
    matches: Vec<(u64, M)>,
}

fn second(second: i64) -> Moment {
    Moment::default().at_wall(Timestamp(second * 1_000_000))
}

/// The second as a match spells it.
fn time_text(at: i64) -> String {
    String::from_utf8(second(at).wall.text().to_vec()).unwrap()
}

fn epoch_second(time: &str) -> i64 {
    time.parse::<jiff::Timestamp>().unwrap().as_second()
}

fn in_utc() -> Environment {
    Environment::new(TimeZone::UTC, Default::default())
}

fn rule_set(toml: &str) -> Result<RuleSet, String> {
    let root = parse_toml(toml).unwrap();
    let read = |item: &Item| Rule::read(item.table(&[Rule::KEYS])?, Role::Configured, &Vocabulary::new(1 << 16, None));
    let rules = root.members().unwrap()[0].item.list().iter().map(read).collect::<Result<_, _>>();
    rules.and_then(|rules| RuleSet::new(rules).map_err(|error| error.1)).map_err(|problem| problem.one_line())
}

impl Bench {
    fn new(toml: &str) -> Self {
        Self::with_limits(toml, EventLimits::default())
    }

    fn with_limits(toml: &str, limits: EventLimits) -> Self {
        Self::start(rule_set(toml).unwrap(), limits, in_utc(), 0)
    }

    /// Starts at `time` in [`SHIFTING_ZONE`].
    fn in_zone(toml: &str, time: &str) -> Self {
        let environment = Environment::new(TimeZone::posix(SHIFTING_ZONE).unwrap(), Default::default());
        Self::start(rule_set(toml).unwrap(), EventLimits::default(), environment, epoch_second(time))
    }

    /// The `time` of every match.
    fn seconds(&self) -> Vec<i64> {
        self.matches.iter().map(|(_, found)| epoch_second(found["time"].as_str().unwrap())).collect()
    }

    /// One field of every match.
    fn each(&self, field: &str) -> Value {
        self.matches.iter().map(|(_, found)| found[field].clone()).collect()
    }
}

impl<M: DeserializeOwned> Bench<M> {
    fn start(rules: RuleSet, limits: EventLimits, environment: Environment, at: i64) -> Self {
        let environment = Arc::new(environment);
        let mut machine = Self::machine(&rules, &environment, limits);
        machine.start(second(at));
        Self { machine, rules, environment, limits, matches: Vec::new() }
    }

    fn machine(rules: &RuleSet, environment: &Arc<Environment>, limits: EventLimits) -> Machine {
        Machine::new(rules, environment.clone(), vec!["normal".into()], Bounds { limits, normal: LaneId(0) })
    }

    fn recorder(matches: &mut Vec<(u64, M)>, limits: EventLimits) -> impl FnMut(Published<'_>) {
        move |published| {
            let json = published.event.json;
            assert!(json.raw().len() <= limits.bytes && json.depth() <= limits.depth);
            if published.source != Source::Suppliers {
                matches.push((published.event.context.seq.0, serde_json::from_slice(json.raw()).unwrap()));
            }
        }
    }

    fn send(&mut self, at: i64, event: &Value) {
        self.send_slice(at, std::slice::from_ref(event));
    }

    fn send_slice(&mut self, at: i64, events: &[Value]) {
        self.submit(&events.iter().map(|event| (at, event, Supplier::NOBODY)).collect::<Vec<_>>());
    }

    /// One slice, in which each event has its own second and supplier.
    fn submit(&mut self, events: &[(i64, impl Display, &Supplier)]) {
        let mut buffer = EventBuffer::default();
        events.iter().for_each(|event| buffer.push(event.1.to_string().as_bytes(), self.limits).unwrap());
        let mut record = Self::recorder(&mut self.matches, self.limits);
        let arrival = |at: usize| Arrival { time: second(events[at].0).wall, lane: LaneId(0), supplier: events[at].2 };
        self.machine.submit(&buffer, arrival, second(events[events.len() - 1].0), &mut record);
    }

    fn fire(&mut self, now: Moment, budget: usize) {
        self.machine.fire(now, budget, &mut Self::recorder(&mut self.matches, self.limits));
    }

    fn advance(&mut self, to: i64) {
        self.fire(second(to), usize::MAX);
        self.machine.sweep(second(to), usize::MAX);
    }

    fn reload(&mut self, now: Moment, rules: &RuleSet) {
        self.fire(now, usize::MAX);
        let (rules, heritage) = rules.after(&self.rules);
        let mut next = Self::machine(&rules, &self.environment, self.limits);
        self.machine.change_to(&mut next, &rules, &heritage, now);
        self.rules = rules;
    }

    /// Completes `snapshot`, and reads it into a new machine.
    fn restored(&mut self, mut snapshot: Snapshot) -> Self {
        while self.machine.continue_snapshot(&mut snapshot) {}
        let (rules, environment) = definition::decode(&definition::encode(&self.rules, &self.environment)).unwrap();
        let environment = Arc::new(environment);
        let mut machine = Self::machine(&rules, &environment, self.limits);
        snapshot.drain(|part| machine.restore(&mut Decoder::with_lanes(&part.concat(), &[LaneId(0)]))).unwrap();
        machine.finish_restoring();
        Self { machine, rules, environment, limits: self.limits, matches: Vec::new() }
    }

    fn state(&self) -> StateCounters {
        (0..).find_map(|position| self.machine.counters(position).state).unwrap()
    }
}
