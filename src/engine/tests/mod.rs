//! Tests of whole rules, on a virtual clock.

mod literal;
mod results;

use serde_json::Value;

use super::*;
use crate::document::parse_toml;
use crate::event::{EventBuffer, EventLimits, LaneId, Moment, Supplier, Timestamp};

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
    let read = |item| Rule::read(crate::document::Item::table(item, &[Rule::KEYS])?, Role::Configured, 1 << 16);
    let rules = root.members().unwrap()[0].item.list().iter().map(read).collect::<Result<_, _>>();
    rules.and_then(|rules| RuleSet::new(rules).map_err(|error| error.1)).map_err(|problem| problem.one_line())
}

impl Bench {
    fn new(toml: &str) -> Self {
        Self::with_limits(toml, EventLimits::default())
    }

    fn with_limits(toml: &str, limits: EventLimits) -> Self {
        Self {
            machine: Machine::new(&rule_set(toml).unwrap(), vec!["normal".into()], limits),
            limits,
            matches: Vec::new(),
        }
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
        self.machine.submit(&buffer, Supplier::NOBODY, LaneId(0), second(at), &mut record);
    }

    fn advance(&mut self, to: i64) {
        self.machine.fire(second(to), usize::MAX, &mut Self::recorder(&mut self.matches, self.limits));
        self.machine.sweep(second(to), usize::MAX);
    }

    fn state(&self) -> StateCounters {
        self.machine.counters().find_map(|(_, counters)| counters.state).unwrap()
    }

    /// One field of every match.
    fn each(&self, field: &str) -> Value {
        self.matches.iter().map(|(_, found)| found[field].clone()).collect()
    }
}
