//! The keys that every shape takes, and the match that they make of what it finds.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Event, Key, Shape, Time, duration, line};
use crate::engine::tests::time_text;

/// A match, with each field as JSON text. Parsing its events too would take most of a test's time.
#[derive(Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "BTreeMap<String, Box<RawValue>>")]
pub(super) struct Fields(pub(super) BTreeMap<String, String>);

impl From<BTreeMap<String, Box<RawValue>>> for Fields {
    fn from(fields: BTreeMap<String, Box<RawValue>>) -> Self {
        Self(fields.into_iter().map(|(name, value)| (name, value.get().to_owned())).collect())
    }
}

/// What a shape reports.
#[derive(Clone, Debug, Default)]
pub(crate) struct Found {
    pub(crate) events: Vec<Event>,
    /// Each step's latest event, by position.
    pub(crate) latest: Vec<Option<Event>>,
    pub(crate) state: Option<&'static str>,
    pub(crate) missing: Option<Vec<usize>>,
    pub(crate) is_summary: bool,
    /// Filled in by the clock.
    pub(crate) at: Time,
}

impl Found {
    pub(crate) fn of(events: impl IntoIterator<Item = Event>) -> Self {
        Self { events: events.into_iter().collect(), ..Self::default() }
    }

    pub(crate) fn in_state(state: &'static str, event: Option<Event>) -> Self {
        Self { state: Some(state), ..Self::of(event) }
    }

    fn amounts(&self) -> impl Iterator<Item = i64> {
        self.events.iter().filter_map(Event::amount)
    }

    fn average(&self) -> Value {
        match (self.amounts().sum::<i64>(), self.amounts().count() as i64) {
            (_, 0) => Value::Null,
            (sum, count) if sum % count == 0 => json!(sum / count),
            (sum, count) => json!(sum as f64 / count as f64),
        }
    }
}

/// An expression over a match, and what it comes to.
#[derive(Clone, Copy)]
struct Reading<T>(&'static str, fn(&Found) -> T);

impl<T> std::fmt::Debug for Reading<T> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(self.0)
    }
}

const HAVING: &[Reading<bool>] = &[
    Reading("$count % 2 == 1", |found| found.events.len() % 2 == 1),
    Reading("sum(v) > 1", |found| found.amounts().sum::<i64>() > 1),
    Reading("$first.l[1]", |found| found.events.first().is_some_and(|first| first.letters[1])),
    Reading("not l[2]", |found| !found.events.last().is_some_and(|last| last.letters[2])),
];

/// `null` stands for a missing value.
const EMITTED: &[Reading<Value>] = &[
    Reading("n", |found| json!(found.events.last().map(|last| last.number))),
    Reading("$first.n", |found| json!(found.events.first().map(|first| first.number))),
    Reading("$count", |found| json!(found.events.len())),
    Reading("$state", |found| json!(found.state)),
    Reading("$time", |found| json!(found.events.last().map_or(found.at, |last| last.arrival))),
    Reading("$peer", |found| json!(found.events.last().map(Event::peer))),
    Reading("sum(v)", |found| json!(found.amounts().sum::<i64>())),
    Reading("avg(v)", Found::average),
    Reading("min(v)", |found| json!(found.amounts().min())),
    Reading("max(v)", |found| json!(found.amounts().max())),
    Reading("min($time)", |found| json!(found.events.iter().map(|event| event.arrival).min())),
    Reading("count(l[0])", |found| json!(found.events.iter().filter(|event| event.letters[0]).count())),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum By {
    Nothing,
    Field,
    Expression,
}

#[derive(Clone)]
pub(super) struct Rule<S> {
    pub(super) shape: S,
    by: By,
    has_where: bool,
    having: Option<Reading<bool>>,
    pub(super) suppress: Option<Time>,
    emit: Vec<Reading<Value>>,
    emits_named_steps: bool,
    evidence: usize,
    /// Set for a rule with `time_field`.
    pub(super) lateness: Option<Time>,
}

pub(super) fn rules<S: Shape>(
    shapes: impl Strategy<Value = S>,
    lateness: impl Strategy<Value = Option<Time>>,
) -> impl Strategy<Value = Rule<S>> {
    let by = select(&[By::Nothing, By::Field, By::Expression][..]);
    let (having, suppress) = (prop::option::weighted(0.3, select(HAVING)), prop::option::weighted(0.3, 0..20_i64));
    let emit = prop_oneof![subsequence(EMITTED, 0..2), subsequence(EMITTED, 0..=EMITTED.len())];
    let (has_where, evidence) = (prop::bool::weighted(0.2), select(&[100, 0, 1, 3][..]));
    (shapes, by, has_where, having, suppress, emit, any::<bool>(), evidence, lateness).prop_map(
        |(shape, by, has_where, having, suppress, emit, emits_named_steps, evidence, lateness)| {
            let by = match shape.is_keyed() {
                Some(false) => By::Nothing,
                Some(true) if by == By::Nothing => By::Field,
                _ => by,
            };
            Rule { shape, by, has_where, having, suppress, emit, emits_named_steps, evidence, lateness }
        },
    )
}

impl<S: Shape> std::fmt::Debug for Rule<S> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.toml(false))
    }
}

impl<S: Shape> Rule<S> {
    /// With `is_reordered`, `emit` says the same in reverse.
    pub(super) fn toml(&self, is_reordered: bool) -> String {
        let named = self.emitted_steps().into_iter().map(|step| format!("$s{step}.n"));
        let sources = self.emit.iter().map(|reading| reading.0.to_owned()).chain(named);
        let mut emit: Vec<String> = sources.map(|source| format!("'={source}' = '{{{source}}}'")).collect();
        if is_reordered {
            emit.reverse();
        }
        [
            format!("[[rule]]\nname = 'r'\nevidence = {}\nemit = {{ {} }}\n", self.evidence, emit.join(", ")),
            line(self.has_where, "where = 'n % 5 != 4'"),
            line(self.by == By::Field, "by = 'k'"),
            line(self.by == By::Expression, "by = { id = 'abs(k) * 1.0' }"),
            self.having.map(|having| format!("having = '{}'\n", having.0)).unwrap_or_default(),
            duration("suppress", self.suppress),
            line(self.lateness.is_some(), "time_field = 't'"),
            duration("lateness", self.lateness),
            self.shape.toml(),
        ]
        .concat()
    }

    fn emitted_steps(&self) -> Vec<usize> {
        if self.emits_named_steps { self.shape.named_steps() } else { Vec::new() }
    }

    pub(super) fn is_keyed(&self) -> bool {
        self.by != By::Nothing
    }

    pub(super) fn sees(&self, event: &Event) -> bool {
        !self.has_where || event.number % 5 != 4
    }

    pub(super) fn passes_having(&self, found: &Found) -> bool {
        self.having.is_none_or(|having| having.1(found))
    }

    pub(super) fn write(&self, key: Key, found: &Found) -> Fields {
        let name = if self.by == By::Field { "k" } else { "id" };
        let own = [
            ("type", json!("r")),
            ("rule", json!("r")),
            ("time", json!(time_text(found.at))),
            (name, json!(self.is_keyed().then_some(key))),
            ("key", if self.is_keyed() { json!({name: key}) } else { json!({}) }),
            ("count", json!(found.events.len())),
            ("state", json!(found.state)),
            ("missing", json!(found.missing)),
        ];
        let named = |step: usize| (format!("=$s{step}.n"), json!(found.latest[step].map(|event| event.number)));
        let fields = (own.into_iter().map(|(name, value)| (name.to_owned(), value)))
            .chain(self.emit.iter().map(|reading| (format!("={}", reading.0), reading.1(found))))
            .chain(self.emitted_steps().into_iter().map(named));
        let carried = &found.events[found.events.len().saturating_sub(self.evidence)..];
        let events = format!("[{}]", Vec::from_iter(carried.iter().map(Event::to_string)).join(","));
        let texts = fields.filter(|field| !field.1.is_null()).map(|(name, value)| (name, value.to_string()));
        Fields(texts.chain((!found.is_summary).then(|| ("events".to_owned(), events))).collect())
    }
}
