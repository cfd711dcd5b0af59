//! The configuration's JSON Schema, for editors. The loader stays the judge of what is valid.

use serde_json::{Map, Value, json};

use super::environment::LIST_KEYS;
use super::rule_test::ENTRY_KEYS;
use super::{Journal, Lanes, Limits, Listener, RuleTest, SECTIONS};
use crate::engine::{Rule, STEP_KEYS, STEP_ORDER_KEYS};
use crate::ingest::Extraction;

/// A key, the name of its definition, and what it means.
type Key = (&'static str, &'static str, &'static str);

#[rustfmt::skip]
const TOP: &[Key] = &[
    ("timezone", "string", "The zone of hour(), weekday(), periods of whole days and times without a zone, such as \"Europe/Berlin\". Default: the system's."),
    ("lock_memory", "boolean", "Keeps the daemon's memory from being paged out."),
    ("listen", "listen-list", "Where clients connect."),
    ("lane", "lane-table", "Lanes by name. high, normal and low always exist."),
    ("limits", "limits", "Bounds on the whole daemon."),
    ("journal", "journal", "Keeps events and the rules' state on disk."),
    ("list", "list-table", "Lists by name, for `x in list(\"name\")` and expect_keys."),
    ("extract", "extract-list", "Turns text into fields as events come in."),
    ("rule", "rule-list", "Named filters, and rules that publish matches."),
    ("test", "test-list", "What `harken test` runs."),
];

#[rustfmt::skip]
const LISTEN: &[Key] = &[
    ("url", "string", "tcp://, udp://, unix://, syslog+udp:// or syslog+tcp://, and an address."),
    ("lane", "string", "The lane of its connections. Default: normal."),
    ("open", "boolean", "Allows a listener beyond loopback."),
    ("mode", "string", "A Unix socket's permissions in octal, such as \"0660\"."),
];

#[rustfmt::skip]
const LANE: &[Key] = &[
    ("priority", "priority", "Higher goes first. high has 80, normal 50 and low 20."),
    ("threads", "count", "How many threads serve the lane. Default: 1."),
    ("realtime", "boolean", "Asks for SCHED_FIFO in place of a nice level."),
    ("deadline", "duration", "The shortest deadline that the lane serves. A client that asks for one gets the lowest lane that meets it."),
    ("budget", "share", "The share of one core that the lane's threads may use together."),
    ("period", "duration", "With budget: the time over which it is measured. Default: 10ms."),
    ("cpus", "amount-list", "The processors that the lane's threads run on. Default: all."),
];

#[rustfmt::skip]
const LIMITS: &[Key] = &[
    ("event", "size", "The largest event. Default: 1MiB."),
    ("depth", "count", "The deepest nesting in an event. Default: 128."),
    ("expression", "size", "The longest expression. Default: 64KiB."),
    ("connections", "count", "Default: 65536."),
    ("subscriptions", "count", "Default: 1000000."),
    ("memory", "size", "For queues and subscriptions. Default: 1GiB."),
];

#[rustfmt::skip]
const JOURNAL: &[Key] = &[
    ("path", "string", "The journal's folder, which is made if need be. Relative to this file."),
    ("max_size", "size", "The oldest events go when the segments take more than this. Default: 1GiB."),
    ("max_age", "duration", "Events go once they are older than this. Default: 7d."),
];

#[rustfmt::skip]
const LIST: &[Key] = &[
    ("file", "string", "One value or network a line, with # comments. Relative to this file."),
    ("description", "string", "For people."),
];

#[rustfmt::skip]
const EXTRACT: &[Key] = &[
    ("description", "string", "For people."),
    ("where", "test-expression", "Only events that pass this are tried."),
    ("field", "string", "The field that has the text. Default: message."),
    ("regex", "string", "Its named groups become fields."),
    ("numbers", "string-list", "The groups that are numbers."),
    ("json", "boolean", "The text is a JSON object, whose fields are added."),
    ("into", "string", "With json: the field to put that object in."),
    ("set", "object", "Constant fields to add."),
    ("stop", "boolean", "Try no later entry once this one has applied."),
];

#[rustfmt::skip]
const RULE: &[Key] = &[
    ("name", "string", "Unique: letters, digits, -, _ and ."),
    ("description", "string", "For people."),
    ("from", "string-list", "The rules whose output this reads, and \"suppliers\". Default: suppliers."),
    ("where", "test-expression", "Only events that pass this are seen."),
    ("lane", "string", "The lane of its matches, and of the subscriptions that name it in `from`."),
    ("by", "key", "State is kept separately for each value of these fields or named expressions."),
    ("sequence", "ordered-step-list", "Matches these steps in order."),
    ("all", "step-list", "Matches these steps in any order."),
    ("count", "count", "Matches so many events inside `within`."),
    ("holds", "test-expression", "Matches once every event has passed this for as long as `for`."),
    ("silence", "duration", "Matches when a key has had no event for this long."),
    ("summarize", "duration", "Reports each key's count and `emit` at the end of each such period."),
    ("changed", "string", "Matches when this field or expression differs from the key's previous one."),
    ("every", "duration", "Ticks at each multiple of this period."),
    ("within", "duration", "For sequence, all and count: the most time that a match may span."),
    ("unless", "test-expression", "For sequence, all and count: an event that passes this makes its key start afresh."),
    ("overdue", "boolean", "For all: also report a group that is incomplete after `within`."),
    ("distinct", "string", "For count: count the different values of this field or expression."),
    ("for", "duration", "For holds: how long it must last. Default: no time."),
    ("until", "test-expression", "For holds: what re-arms a raised key. Default: an event that fails `holds`."),
    ("all_clear", "boolean", "For holds and silence: also report the event that re-arms a key."),
    ("expect_keys", "expected-keys", "For silence: keys that are armed from the start."),
    ("empty", "boolean", "For summarize without `by`: also report idle periods."),
    ("time_field", "string", "Run on the time in this field, with one clock per key."),
    ("lateness", "duration", "With time_field: how long events wait to be put in order. Default: 0s."),
    ("having", "test-expression", "A match that fails this is not reported."),
    ("suppress", "duration", "After a match, drop its key's matches for this long."),
    ("emit", "object", "Fields to add to a match. In a string, {expression} is filled in."),
    ("evidence", "amount", "How many of its latest events a match lists. Default: 100."),
    ("keep_latest", "boolean", "Keeps the latest output for each `by` key, for `current = true` and `harken get`."),
    ("max_keys", "count", "Default: 1000000."),
    ("max_attempts", "count", "For each key. Default: 100000."),
    ("max_memory", "size", "Default: 256MiB."),
];

#[rustfmt::skip]
const STEP: &[Key] = &[
    ("where", "test-expression", "What an event must pass to fit the step."),
    ("times", "count", "So many copies of the step."),
    ("as", "string", "Later steps, `having` and `emit` read the step's latest event as $name.field."),
    ("by", "key", "Where this step's events keep the key, matched to the rule's `by` by position."),
    ("repeat", "boolean", "Further such events are collected while the next step is awaited."),
    ("next", "boolean", "No other event of the key may come before this step."),
    ("absent", "boolean", "Such an event must not occur here."),
];

#[rustfmt::skip]
const TEST: &[Key] = &[
    ("name", "string", "What the test shows."),
    ("description", "string", "For people."),
    ("rule", "string-list", "The rules whose output counts. Default: those in this file that make matches."),
    ("start", "time", "When the rules start. Default: the first event's own time, else midnight on Monday 2027-01-04."),
    ("events", "entry-list", "Syslog lines, JSON texts, or tables of an event's fields with `at`, `times` and `every` among them."),
    ("until", "time", "The clock runs to this time, or this long after the start. Default: until no timer is pending."),
    ("expect", "expectations", "Some fields of each match in order, and `at` for its time; or \"none\"."),
];

#[rustfmt::skip]
const ENTRY: &[Key] = &[
    ("at", "time", "When it arrives: a duration since the start, or a time."),
    ("event", "anything", "The event, as a table or as JSON text."),
    ("syslog", "string", "The event, as a syslog line."),
    ("times", "count", "Send it so many times."),
    ("every", "duration", "The time between those."),
    ("supplier", "string", "Its $supplier."),
    ("peer", "string", "Its $peer."),
];

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}

/// The keys are the `loader`'s own, so that the schema can neither lack one nor invent one.
fn table(loader: &[&[&str]], described: &[Key], required: &[&str]) -> Value {
    let property = |&key: &&str| {
        let (_, kind, meaning) = described.iter().find(|found| found.0 == key).expect("every key is described");
        (key.to_owned(), json!({"description": meaning, "allOf": [reference(kind)]}))
    };
    let properties: Map<String, Value> = loader.iter().copied().flatten().map(property).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

pub(crate) fn schema() -> Value {
    let step = |keys: &[&[&str]]| json!({"anyOf": [reference("test-expression"), table(keys, STEP, &["where"])]});
    let mut definitions = json!({
        "anything": {},
        "string": {"type": "string"},
        "boolean": {"type": "boolean"},
        "object": {"type": "object"},
        "amount": {"type": "integer", "minimum": 0},
        "count": {"type": "integer", "minimum": 1},
        "priority": {"type": "integer", "minimum": 1, "maximum": 99},
        "share": {"type": "string", "pattern": "% *$", "examples": ["30%"]},
        "size": {"type": ["string", "integer"], "examples": ["64MiB"]},
        "duration": {"type": "string", "pattern": "[^0-9. ]", "examples": ["250ms", "5s", "1h 30m"]},
        "time": {"type": ["string", "number"], "examples": ["90s", "2027-01-04T08:00:00Z"]},
        "test-expression": {"type": ["string", "boolean"]},
        "key": {"anyOf": [reference("string-list"), {"type": "object", "additionalProperties": {"type": "string"}}]},
        "expected-keys": {"anyOf": [
            {"type": ["array", "string", "number", "boolean"]},
            table(&[&["list"]], &[("list", "string", "The name of a [list.NAME].")], &["list"]),
        ]},
        "expectations": {"anyOf": [{"const": "none"}, reference("object-list")]},
        "entry": {"anyOf": [table(&[ENTRY_KEYS], ENTRY, &[]), {"type": ["string", "object"]}]},
        "step": step(&[STEP_KEYS]),
        "ordered-step": step(&[STEP_KEYS, STEP_ORDER_KEYS]),
        "listen": table(&[Listener::KEYS], LISTEN, &["url"]),
        "lane-table": {"type": "object", "additionalProperties": table(&[Lanes::KEYS], LANE, &[])},
        "limits": table(&[&Limits::KEYS], LIMITS, &[]),
        "journal": table(&[&Journal::KEYS], JOURNAL, &[]),
        "list-table": {"type": "object", "additionalProperties": table(&[LIST_KEYS], LIST, &["file"])},
        "extract": table(&[Extraction::KEYS], EXTRACT, &[]),
        "rule": table(&[Rule::KEYS], RULE, &["name"]),
        "test": table(&[RuleTest::KEYS], TEST, &["expect"]),
    });
    // Wherever a list is expected, a single item may stand alone.
    for item in ["string", "amount", "object", "entry", "step", "ordered-step", "listen", "extract", "rule", "test"] {
        definitions[format!("{item}-list")] =
            json!({"anyOf": [{"type": "array", "items": reference(item)}, reference(item)]});
    }
    let mut schema = json!({"$schema": "http://json-schema.org/draft-07/schema#", "title": "harken configuration"});
    if let (Some(schema), Value::Object(top)) = (schema.as_object_mut(), table(&[SECTIONS], TOP, &[])) {
        schema.extend(top);
    }
    schema["definitions"] = definitions;
    schema
}
