//! Compares what a test expects with what the rules gave, and words the differences.

use crate::config::{Expectation, RuleTest};
use crate::document::{Content, Item, Member};
use crate::event::text::{counted, quote, write_key};
use crate::event::{EventBuffer, EventLimits, Json, Kind, Timestamp, Value};
use crate::expr::likely;

/// Unexpected outputs that are shown.
const SHOWN: usize = 10;

/// One output of a rule.
pub(super) struct Found {
    pub(super) rule: String,
    pub(super) time: Timestamp,
    pub(super) json: Vec<u8>,
}

pub(super) struct Outcome {
    /// Empty if the test has passed.
    pub(super) differences: Vec<String>,
    /// The position of the first expectation that no output answers.
    pub(super) first_missing: Option<usize>,
}

/// As a test would write it: the time since its `start`.
fn offset(time: Timestamp, start: Timestamp) -> String {
    format!("{:#}", jiff::SignedDuration::from_micros(time.0.saturating_sub(start.0)))
}

/// Adds a line for each way in which `found`, the value at `path`, is not as `expected`.
fn compare_value(expected: &Item, found: Option<Json<'_>>, path: &str, lines: &mut Vec<String>) {
    match (&expected.content, found.map_or(Value::Missing, Json::value)) {
        (Content::Null, Value::Missing) => {}
        (Content::Table(members), Value::Object(object)) => {
            for member in members {
                let (before, inner) = (lines.len(), object.get(member.key.as_bytes()));
                // In TOML `a.b = 1` is a table, and a match has such a key flat.
                if inner.is_none() && matches!(&member.item.content, Content::Table(own) if !own.is_empty()) {
                    let flat = |own: &Member| Member { key: format!("{}.{}", member.key, own.key), ..own.clone() };
                    let content = Content::Table(member.item.members().into_iter().flatten().map(flat).collect());
                    compare_value(&Item { content, span: 0..0 }, found, path, lines);
                    continue;
                }
                compare_value(&member.item, inner, format!("{path}.{}", member.key).trim_start_matches('.'), lines);
                let keys: Vec<String> =
                    object.children().map(|own| String::from_utf8_lossy(&own.key()).into_owned()).collect();
                let other = likely(&member.key, keys.iter().map(String::as_str)).filter(|_| inner.is_none());
                if let Some((line, other)) = lines.get_mut(before).zip(other) {
                    *line += &format!("; there is `{other}`");
                }
            }
        }
        (Content::List(items), Value::Array(array)) if items.len() == array.children().count() => {
            for (index, (item, element)) in items.iter().zip(array.children()).enumerate() {
                compare_value(item, Some(element), &format!("{path}[{index}]"), lines);
            }
        }
        (Content::List(items), Value::Array(array)) if array.raw().len() > 60 => {
            lines.push(format!(
                "{path}: expected {}, found {}",
                counted(items.len() as u64, "item"),
                array.children().count()
            ));
        }
        (_, value) if expected.scalar().is_ok_and(|scalar| value.scalar() == Some(scalar)) => {}
        _ => {
            let found = found.map_or("no such field".to_owned(), |json| quote(json.raw()));
            lines.push(format!("{path}: expected {}, found {found}", expected.json()));
        }
    }
}

impl Found {
    fn scanned(&self) -> EventBuffer {
        let mut scanned = EventBuffer::default();
        scanned.push(&self.json, EventLimits::NONE).expect("the event was scanned before");
        scanned
    }

    fn differences(&self, expected: &Expectation, start: Timestamp) -> Vec<String> {
        let other_time = expected.at.filter(|&at| at != self.time);
        let mut lines = Vec::from_iter(
            other_time.map(|at| format!("at: expected {}, found {}", offset(at, start), offset(self.time, start))),
        );
        // An event that a named filter passes on has no field that says so.
        let is_its_rule =
            |member: &&Member| member.key == "rule" && member.item.text().is_ok_and(|name| name == self.rule);
        let others = expected.fields.members().into_iter().flatten().filter(|member| !is_its_rule(member));
        compare_value(
            &Item { content: Content::Table(others.cloned().collect()), span: 0..0 },
            Some(self.scanned().get(0)),
            "",
            &mut lines,
        );
        lines
    }

    /// Without the events that a match lists, which would hide the rest.
    fn brief(&self, start: Timestamp) -> String {
        let (scanned, mut json) = (self.scanned(), b"{".to_vec());
        for member in scanned.get(0).children() {
            write_key(&mut json, &member.key());
            let is_evidence = *member.key() == *b"events" && member.kind() == Kind::Array && member.raw().len() > 2;
            json.extend_from_slice(if is_evidence { "[…]".as_bytes() } else { member.raw() });
        }
        format!("from `{}` at {}: {}}}", self.rule, offset(self.time, start), quote(&json))
    }
}

/// `unkept` outputs followed those `found`.
pub(super) fn compare(test: &RuleTest, found: &[Found], unkept: u64) -> Outcome {
    let (expected, start) = (&test.expected, test.start);
    let fits = |wanted: usize, output: usize| found[output].differences(&expected[wanted], start).is_empty();
    let mut outcome = Outcome { differences: Vec::new(), first_missing: None };
    let (mut wanted, mut output, mut surplus) = (0, 0, 0);
    while wanted < expected.len() || output < found.len() {
        // A pair that differs is taken as one only when skipping either would leave another unpaired.
        let (more_wanted, more_found) = (expected.len() - wanted, found.len() - output);
        if more_wanted > 0 && more_found > 0 && fits(wanted, output) {
            (wanted, output) = (wanted + 1, output + 1);
        } else if more_wanted > more_found {
            let at = expected[wanted].at.map(|at| format!(" at {}", offset(at, start))).unwrap_or_default();
            outcome.differences.push(format!(
                "match {} is missing{at}: {}",
                wanted + 1,
                expected[wanted].fields.json()
            ));
            outcome.first_missing.get_or_insert(wanted);
            wanted += 1;
        } else if more_found > more_wanted {
            outcome
                .differences
                .extend((surplus < SHOWN).then(|| format!("unexpected, {}", found[output].brief(start))));
            (output, surplus) = (output + 1, surplus + 1);
        } else {
            outcome.differences.push(format!("match {} differs, {}", wanted + 1, found[output].brief(start)));
            outcome
                .differences
                .extend(found[output].differences(&expected[wanted], start).iter().map(|line| format!("  {line}")));
            (wanted, output) = (wanted + 1, output + 1);
        }
    }
    let unshown = surplus.saturating_sub(SHOWN) as u64 + unkept;
    outcome.differences.extend((unshown > 0).then(|| format!("and {unshown} more unexpected")));
    let is_complete = || (0..expected.len()).all(|wanted| (0..found.len()).any(|output| fits(wanted, output)));
    if !outcome.differences.is_empty() && expected.len() == found.len() && found.len() <= 100 && is_complete() {
        outcome
            .differences
            .push("hint: each expected match is there; they must be listed in the order in which they come".to_owned());
    }
    let last_event = test.entries.iter().map(|entry| entry.time(entry.times - 1)).max().unwrap_or(start);
    if surplus > 0 && test.until.is_none() && found.last().is_some_and(|last| last.time > last_event) {
        outcome
            .differences
            .push("hint: after the last event all pending timers fire, unless `until` stops the clock".to_owned());
    }
    outcome
}
