//! How a rule is faring, as `EXPLAIN` replies and `harken explain` shows.

use serde::{Deserialize, Serialize};

use super::machine::Reach;
use super::rule::{Part, Rule};
use super::shapes::Wait;
use super::trace::Endings;
use super::{Lack, StateCounters, Trace, key, positions};
use crate::event::{Context, EventBuffer, EventLimits, Moment, Timestamp, text};
use crate::expr::{self, Field, Subject};

/// What a machine knows about one rule, copied out quickly.
pub(crate) struct Inspection {
    pub(super) reach: Reach,
    pub(super) state: Option<(StateCounters, Trace)>,
    /// Some keys, each after what it is waiting for.
    pub(super) pending: Vec<(Vec<Wait>, Vec<u8>)>,
    pub(super) now: Moment,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Explanation {
    pub(crate) rule: String,
    pub(crate) time: String,
    /// In the order in which events pass through them.
    pub(crate) stages: Vec<Stage>,
    /// `None` for a named filter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) ended: Option<Endings>,
    pub(crate) matches: u64,
    pub(crate) evicted: u64,
    pub(crate) keys: usize,
    pub(crate) pending: Vec<Pending>,
    /// An example for each stage that found events lacking.
    pub(crate) skipped: Vec<Skipped>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Skipped {
    pub(crate) stage: String,
    pub(crate) event: String,
    pub(crate) hints: Vec<String>,
}

/// One key of a rule, or one step.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Stage {
    pub(crate) stage: String,
    /// What the rule says there.
    pub(crate) text: String,
    /// The events, or from `having` on the matches, that passed or fitted.
    pub(crate) passed: u64,
    /// For a step: those that an attempt had a use for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) used: Option<u64>,
    /// Whether it is a step that must not occur.
    #[serde(default, rename = "absent", skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_absent: bool,
    /// Those that went no further.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) stopped: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Pending {
    pub(crate) key: Box<serde_json::value::RawValue>,
    pub(crate) waits: Vec<Awaited>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Awaited {
    pub(crate) what: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) until: Option<String>,
}

fn time_text(time: Timestamp) -> String {
    String::from_utf8_lossy(&time.text()).into_owned()
}

impl Stage {
    /// A stage that `reached` came to and `stopped` did not get past.
    fn gate(rule: &Rule, stage: &str, reached: u64, stopped: u64) -> Self {
        let (text, passed) = (rule.setting(stage).to_owned(), reached.saturating_sub(stopped));
        Self { stage: stage.to_owned(), text, passed, used: None, is_absent: false, stopped: Some(stopped) }
    }
}

impl Explanation {
    pub(crate) fn new(name: &str, rule: &Rule, Inspection { reach, state, pending, now }: Inspection) -> Self {
        let from = Stage { stopped: None, ..Stage::gate(rule, "from", reach.offered, 0) };
        let from = Stage { text: if from.text.is_empty() { "suppliers".to_owned() } else { from.text }, ..from };
        let mut stages = vec![from, Stage::gate(rule, "where", reach.offered, reach.offered - reach.passed)];
        stages.extend(state.iter().flat_map(|(_, trace)| later_stages(rule, trace)));
        stages.retain(|stage| !stage.text.is_empty() && (stage.stage != "from" || rule.place("every").is_none()));
        let key_names = rule.correlation.as_ref().map_or(&[][..], |correlation| &correlation.key_names);
        let describe = |(waits, key): (Vec<Wait>, Vec<u8>)| {
            let mut json = b"{".to_vec();
            for (name, value) in key_names.iter().zip(key::values(&key)) {
                text::write_key(&mut json, name.as_bytes());
                value.write_canonical(&mut json);
            }
            json.push(b'}');
            let until = |wait: &Wait| wait.until.map(|until| time_text(now.at_engine(until).wall));
            let waits = waits.into_iter().map(|wait| Awaited { until: until(&wait), what: wait.what }).collect();
            Pending { key: serde_json::from_slice(&json).expect("a key is valid JSON"), waits }
        };
        let has_attempts = ["sequence", "all", "count", "holds"].iter().any(|shape| rule.place(shape).is_some());
        let counters = state.as_ref().map(|state| state.0).unwrap_or_default();
        Self {
            rule: name.to_owned(),
            time: time_text(now.wall),
            stages,
            skipped: state.iter().flat_map(|(_, trace)| skipped(rule, trace)).collect(),
            // Where a key is all that is ever pending, its endings say nothing that the matches do not.
            ended: state.map(|state| if has_attempts { state.1.endings } else { Endings::default() }),
            matches: counters.matches,
            evicted: counters.evicted,
            keys: counters.keys,
            pending: pending.into_iter().map(describe).collect(),
        }
    }
}

fn value_key(rule: &Rule) -> &'static str {
    if rule.place("distinct").is_some() { "distinct" } else { "changed" }
}

fn skipped(rule: &Rule, trace: &Trace) -> Vec<Skipped> {
    let explain = |lack: Lack| {
        let (own, sample) = (rule.correlation.as_ref()?, trace.samples.as_ref()?[lack as usize].as_ref()?);
        let mut scanned = EventBuffer::default();
        scanned.push(&sample.json, EventLimits::NONE).ok()?;
        let event = Subject::bare(scanned.get(0), Context::NONE);
        let step = positions(sample.steps).next().filter(|&step| own.steps[step].by.is_some());
        let by = step.and_then(|step| own.steps[step].by.as_ref()).unwrap_or(&own.by);
        let (stage, hints) = match lack {
            Lack::Key => {
                let stage = step.map_or("`by`".to_owned(), |step| format!("the `by` of {}", Part::Step(step)));
                // What travelled beside the event is not kept, so it is blamed only if nothing else is.
                let (beside, within): (Vec<_>, Vec<_>) =
                    by.iter().partition(|value| value.fields().iter().any(|field| matches!(field, Field::Meta(_))));
                let faults = |values: Vec<_>| {
                    values.into_iter().flat_map(|value| expr::explain_value(value, &event, true)).collect()
                };
                (
                    stage,
                    Some(faults(within))
                        .filter(|found: &Vec<String>| !found.is_empty())
                        .unwrap_or_else(|| faults(beside)),
                )
            }
            Lack::Value => (format!("`{}`", value_key(rule)), expr::explain_value(own.value.as_ref()?, &event, false)),
            Lack::Number => {
                let hints = own.aggregates.iter().filter_map(|aggregate| expr::explain_aggregate(aggregate, &event));
                ("an aggregate".to_owned(), hints.collect())
            }
            Lack::Time => ("`time_field`".to_owned(), expr::explain_time(own.time_field.as_ref()?, &event)),
        };
        Some(Skipped { stage, event: text::quote(&sample.json), hints })
    };
    [Lack::Key, Lack::Value, Lack::Time, Lack::Number].into_iter().filter_map(explain).collect()
}

/// The stages after `where`, with an empty text for those that the rule does not have.
fn later_stages(rule: &Rule, trace: &Trace) -> Vec<Stage> {
    let mut stages = Vec::new();
    let mut reached = trace.seen;
    for (key, stopped) in [
        ("by", trace.lacking(Lack::Key)),
        (value_key(rule), trace.lacking(Lack::Value)),
        ("time_field", trace.lacking(Lack::Time)),
        ("lateness", trace.late),
    ] {
        stages.push(Stage::gate(rule, key, reached, stopped));
        reached = reached.saturating_sub(stopped);
    }
    if let [.., time, lateness] = &mut stages[..]
        && lateness.text.is_empty()
        && !time.text.is_empty()
    {
        lateness.text = "0s".to_owned();
    }
    for written in &rule.written {
        let (passed, used) = match written.part {
            Part::Where | Part::Having => continue,
            Part::Unless => (trace.unless, None),
            // Whether an event passes a test of `$name` can be said only of an attempt that is there.
            Part::Step(step) if rule.correlation.as_ref().is_some_and(|own| own.steps[step].linked_test.is_some()) => {
                (trace.steps[step].used, Some(trace.steps[step].used))
            }
            Part::Step(step) => (trace.steps[step].fitted, Some(trace.steps[step].used)),
            Part::Holds => (trace.steps[0].fitted, None),
            Part::Until => (trace.steps[1].fitted, Some(trace.steps[1].used)),
        };
        let is_absent =
            matches!((written.part, &rule.correlation), (Part::Step(step), Some(own)) if own.steps[step].absent);
        stages.push(Stage {
            stage: written.part.to_string(),
            text: written.source.clone(),
            passed,
            used,
            is_absent,
            stopped: None,
        });
    }
    let found = trace.matches + trace.suppressed + trace.failed_having;
    for shape in ["count", "for", "silence", "summarize", "every", "within"] {
        stages.push(Stage { stopped: None, ..Stage::gate(rule, shape, found, 0) });
    }
    stages.push(Stage::gate(rule, "having", found, trace.failed_having));
    stages.push(Stage::gate(rule, "suppress", found - trace.failed_having, trace.suppressed));
    stages
}
