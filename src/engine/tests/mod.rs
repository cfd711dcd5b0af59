//! Tests of whole rules, on a virtual clock.

mod literal;
mod results;

use serde_json::Value;

use super::*;
use crate::document::{Item, parse_toml};
use crate::event::{EventBuffer, EventLimits, LaneId, Moment, Supplier, Timestamp};
use crate::expr::{Environment, Vocabulary};

/// A machine and what it has published.
struct Bench {
    machine: Machine,
    limits: EventLimits,
    /// Each match with its `seq`.
    matches: Vec<(u64, Value)>,
}

fn second(second: i64) -> Moment {
    Moment::default().at_wall(Timestamp(second * 1_000_000))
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
        let environment = Environment { zone: jiff::tz::TimeZone::UTC, lists: Default::default() }.into();
        let bounds = Bounds { limits, normal: LaneId(0) };
        let mut machine = Machine::new(&rule_set(toml).unwrap(), environment, vec!["normal".into()], bounds);
        machine.start(second(0));
        Self { machine, limits, matches: Vec::new() }
    }

    fn recorder(matches: &mut Vec<(u64, Value)>, limits: EventLimits) -> impl FnMut(Published<'_>) {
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
        let mut buffer = EventBuffer::default();
        events.iter().for_each(|event| buffer.push(event.to_string().as_bytes(), self.limits).unwrap());
        let mut record = Self::recorder(&mut self.matches, self.limits);
        let arrival = Arrival { time: second(at).wall, lane: LaneId(0), supplier: Supplier::NOBODY };
        self.machine.submit(&buffer, |_| arrival, second(at), &mut record);
    }

    fn advance(&mut self, to: i64) {
        self.machine.fire(second(to), usize::MAX, &mut Self::recorder(&mut self.matches, self.limits));
        self.machine.sweep(second(to), usize::MAX);
    }

    fn state(&self) -> StateCounters {
        self.machine.counters().find_map(|counters| counters.state).unwrap()
    }

    /// One field of every match.
    fn each(&self, field: &str) -> Value {
        self.matches.iter().map(|(_, found)| found[field].clone()).collect()
    }
}
