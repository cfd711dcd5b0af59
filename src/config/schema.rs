//! The configuration's JSON Schema, for editors. The loader stays the judge of what is valid.

use serde_json::{Map, Value, json};

use super::actions::{Action, BATCH_KEYS, Email, Webhook};
use super::environment::LIST_KEYS;
use super::rule_test::ENTRY_KEYS;
use super::supplies::SECRET_KEYS;
use super::users;
use super::{Cluster, Gauge, Journal, Lanes, Limits, Link, Listener, Multicast, RuleTest, SECTIONS};
use crate::catalogue::{Declaration, Tree};
use crate::engine::{Rule, STEP_KEYS, STEP_ORDER_KEYS};
use crate::ingest::Extraction;

/// A key, the name of its definition, and what it means.
type Key = (&'static str, &'static str, &'static str);

#[rustfmt::skip]
const TOP: &[Key] = &[
    ("timezone", "string", "The zone of hour(), weekday(), periods of whole days and times without a zone, such as \"Europe/Berlin\". Default: the system's."),
    ("lock_memory", "boolean", "Keeps the daemon's memory from being paged out."),
    ("site", "string", "The `origin` of this daemon's events at other sites. Default: the host's name."),
    ("link", "link-list", "Other sites, which this daemon dials in order to exchange the events that are wanted."),
    ("multicast", "multicast", "Sends an event once to all consumers on a network that want it."),
    ("listen", "listen-list", "Where clients connect."),
    ("lane", "lane-table", "Lanes by name. high, normal and low always exist."),
    ("limits", "limits", "Bounds on the whole daemon."),
    ("journal", "journal", "Keeps events and the rules' state on disk."),
    ("cluster", "cluster", "Makes the daemon one node of a cluster, whose log is NATS JetStream. It needs a journal."),
    ("user", "user-list", "Who may do what. With any user, every listener needs a login."),
    ("list", "list-table", "Lists by name, for `x in list(\"name\")` and expect_keys."),
    ("type", "type-list", "Declares types of events, and their fields."),
    ("source", "source-list", "Declares sources, and the types that they may send."),
    ("gauge", "gauge-list", "What the dashboard shows."),
    ("extract", "extract-list", "Turns text into fields as events come in."),
    ("rule", "rule-list", "Named filters, and rules that publish matches."),
    ("action", "action-list", "Webhooks, mails, commands and files that get a rule's output."),
    ("test", "test-list", "What `harken test` runs."),
];

#[rustfmt::skip]
const LISTEN: &[Key] = &[
    ("url", "string", "tcp://, tls://, udp://, unix://, syslog+udp://, syslog+tcp://, syslog+tls://, http://, https://, mqtt:// or mqtts://, and an address."),
    ("lane", "string", "The lane of its connections. Default: normal."),
    ("open", "boolean", "Allows a listener beyond loopback although there are no users."),
    ("user", "string", "The user that its clients act as, unless they show another."),
    ("allow", "string-list", "The networks that may use it, such as \"10.0.0.0/8\". Default: all."),
    ("cert", "string", "With TLS: a PEM file with the certificate and its chain."),
    ("key", "string", "With TLS: a PEM file with the private key."),
    ("client_ca", "string", "With TLS: a PEM file of authorities, from one of which every client needs a certificate."),
    ("mode", "string", "A Unix socket's permissions in octal, such as \"0660\"."),
    ("registered_only", "boolean", "Refuses events whose type or source is not declared."),
    ("hosts", "string-list", "With HTTP: the names that it may be reached by, besides localhost and addresses."),
    ("origins", "string-list", "With HTTP: the sites whose pages may use it, such as \"https://wiki.example.org\"."),
];

#[rustfmt::skip]
const DECLARATION: &[Key] = &[
    ("name", "string", "It also covers the names below it."),
    ("description", "string", "For people."),
    ("fields", "object", "By name: string, number, integer, boolean, object, array or any, with ? if it is optional."),
    ("types", "string-list", "The types that it may send, with their subtypes. Default: any."),
];

#[rustfmt::skip]
const GAUGE: &[Key] = &[
    ("name", "string", "Unique: letters, digits, -, _ and ."),
    ("description", "string", "For people."),
    ("kind", "string", "line, strip, bar, dial, light, progress or diagram."),
    ("from", "string-list", "Rules, \"suppliers\" or \"harken\". Default: all suppliers and rules."),
    ("where", "test-expression", "Only events that pass this."),
    ("field", "string", "The field or expression to show. Default: the count of events in each interval."),
    ("aggregate", "string", "With field: last, avg, min, max or sum. Default: last."),
    ("by", "string", "One series for each value of this field or expression."),
    ("arrow", "string-list", "For a diagram: the two fields that name the ends of an arrow."),
    ("interval", "duration", "From 100ms to 1h. Default: 1s."),
    ("min", "number", "The low end of the scale."),
    ("max", "number", "The high end of the scale."),
    ("warn", "number", "From here on the value is worrying."),
    ("alarm", "number", "From here on it is bad. If this is below warn, lower is worse."),
    ("unit", "string", "Shown after the value."),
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
    ("login", "duration", "The time for a TLS handshake, and again for a login. Default: 10s."),
    ("confirm", "duration", "The time for a supplier with `interest` to confirm a new filter. Default: 2s."),
    ("catalogue", "size", "For what is learned of types and sources. 0 turns that off. Default: 16MiB."),
    ("sessions", "count", "Persistent MQTT sessions. Default: 100000."),
    ("retained", "size", "For retained MQTT messages. Default: 256MiB."),
];

#[rustfmt::skip]
const JOURNAL: &[Key] = &[
    ("path", "string", "The journal's folder, which is made if need be. Relative to this file."),
    ("max_size", "size", "The oldest events go when the segments take more than this. Default: 1GiB."),
    ("where", "test-expression", "Stores only these events, and those that rules, durables and groups read. Default: all."),
    ("max_age", "duration", "Events go once they are older than this. Default: 7d."),
];

#[rustfmt::skip]
const CLUSTER: &[Key] = &[
    ("name", "string", "The same on all nodes: letters, digits, - and _"),
    ("node", "string", "This node's name, which no other has."),
    ("nats", "string-list", "The NATS servers, as nats://HOST:PORT or tls://HOST:PORT."),
    ("replicas", "count", "How many of those keep the log, from 1 to 5. Default: 3."),
    ("heartbeat", "duration", "A node that misses five is suspected. The same on all nodes. Default: 250ms."),
    ("user", "string", "The NATS user to log in as."),
    ("password", "secret", "That user's password."),
    ("token", "secret", "A NATS token, in place of a user."),
    ("ca", "string", "With tls://: a PEM file of the authorities to trust. Default: the system's."),
    ("cert", "string", "With tls://: a PEM file with this node's certificate."),
    ("key", "string", "With cert: a PEM file with the private key."),
];

#[rustfmt::skip]
const LINK: &[Key] = &[
    ("name", "string", "Unique: letters, digits, -, _ and ."),
    ("description", "string", "For people."),
    ("url", "string-list", "The other site's listener, as tcp://, tls://, udp:// or unix://; or those of a cluster's nodes."),
    ("direction", "string", "pull, push or both. Default: pull."),
    ("where", "test-expression", "Only events that pass this cross it."),
    ("lanes", "string-list", "The lanes whose events cross it. Default: all."),
    ("user", "string", "The user to log in as, which needs `link = true` there."),
    ("password", "secret", "That user's password."),
    ("ca", "string", "With tls://: a PEM file of the authorities to trust. Default: the system's."),
    ("cert", "string", "With tls://: a PEM file with this site's certificate."),
    ("key", "string", "With cert: a PEM file with the private key."),
];

#[rustfmt::skip]
const MULTICAST: &[Key] = &[
    ("interface", "string", "The name of a network interface, or its IPv4 address."),
    ("groups", "string", "The group addresses, such as \"239.255.77.0/24\" or \"239.255.77.1-239.255.77.20\"."),
    ("port", "amount", "The UDP port of the groups and of the daemon. Default: 7735."),
    ("ttl", "amount", "One more than the routers that a packet may cross. Default: 1."),
    ("where", "test-expression", "The events that the whole network may read. Others go over the consumers' connections."),
    ("lane", "string", "The lane whose subscriptions it serves. Default: normal."),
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
    ("from", "string-list", "The rules whose output this reads, \"suppliers\", and \"harken\" for the daemon's own events. Default: suppliers."),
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
    ("user", "string", "Its $user."),
    ("origin", "string", "Its $origin."),
];

#[rustfmt::skip]
const USER: &[Key] = &[
    ("name", "string", "Unique: letters, digits, -, _ and ."),
    ("description", "string", "For people."),
    ("password_hash", "string", "What `harken passwd` prints."),
    ("certificate", "string-list", "A common or alternative name in its client certificate."),
    ("unix_user", "unix-user-list", "The name or id of a Unix user, for unix:// listeners."),
    ("publish", "test-expression", "It may publish the events that pass this. Default: none."),
    ("subscribe", "test-expression", "It may see the events that pass this. Default: none."),
    ("interest", "string-list", "The fields whose tests its suppliers are shown when they filter at the source. Default: type and source."),
    ("lanes", "string-list", "The lanes that it may use. Default: that of its listener."),
    ("admin", "boolean", "It may reload, explain, block suppliers and see all of STATUS."),
    ("link", "boolean", "Another site may log in as it for a link. It then has every lane by default."),
    ("multicast", "boolean", "It may subscribe by multicast, if it has `subscribe = true`."),
    ("max_connections", "amount", "Default: no quota."),
    ("max_subscriptions", "amount", "And as many durables. Default: no quota."),
    ("max_rate", "number", "Events a second, over all its connections. Default: no quota."),
    ("max_memory", "size", "For its subscriptions and their queues. Default: no quota."),
];

#[rustfmt::skip]
const ACTION: &[Key] = &[
    ("name", "string", "Unique: letters, digits, -, _ and ."),
    ("description", "string", "For people."),
    ("from", "string-list", "The rules whose output it gets, \"suppliers\" or \"harken\"."),
    ("where", "test-expression", "Only events that pass this."),
    ("lane", "string", "The lane that matches for it. Default: the highest of its rules', or normal."),
    ("batch", "batch", "Turns many events into one digest."),
    ("timeout", "duration", "For one attempt. Default: 30s."),
    ("retries", "amount", "How many attempts follow the first. Default: 8."),
    ("backoff", "duration", "The wait before the first retry, which doubles each time. Default: 1s."),
    ("webhook", "webhook", "An HTTP request."),
    ("email", "email", "A mail."),
    ("command", "string-list", "A program and its arguments. It gets the events on standard input."),
    ("env", "text-table", "With command: its environment variables."),
    ("file", "string", "A file to append JSON lines to. Relative to this file."),
];

#[rustfmt::skip]
const BATCH: &[Key] = &[
    ("max", "count", "The most events in one. Default: 100."),
    ("wait", "duration", "How long after its first event it goes. Default: 1s."),
];

#[rustfmt::skip]
const WEBHOOK: &[Key] = &[
    ("url", "text", "In its path and query, {expression} is filled in."),
    ("method", "string", "POST, PUT or PATCH. Default: POST."),
    ("headers", "text-table", "Templates or secrets, by name."),
    ("body", "anything", "Sent as JSON. In a string, {expression} is filled in. Default: the event."),
    ("ca", "string", "A PEM file of the authorities to trust. Default: the system's."),
];

#[rustfmt::skip]
const EMAIL: &[Key] = &[
    ("server", "string", "smtp://HOST:PORT, or smtps://HOST:PORT for TLS from the first byte."),
    ("tls", "boolean", "Whether smtp:// requires STARTTLS. Default: true beyond loopback, or with ca."),
    ("ca", "string", "A PEM file of the authorities to trust. Default: the system's."),
    ("user", "string", "The name to log in with."),
    ("password", "secret", "The password to log in with."),
    ("from", "string", "The sender's address."),
    ("to", "string-list", "The recipients' addresses."),
    ("subject", "string", "{expression} is filled in. Default: the action's name and the event's type."),
    ("text", "string", "{expression} is filled in, once for each event. Default: the event."),
];

#[rustfmt::skip]
const SECRET: &[Key] = &[
    ("file", "string", "A file that has it on one line. Relative to this file."),
    ("env", "string", "An environment variable of the daemon that has it."),
    ("prefix", "string", "Text to put before it, such as \"Bearer \"."),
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
    let service = [
        ("number", json!({"type": "number"})),
        ("unix-user", json!({"type": ["string", "integer"]})),
        ("cluster", table(&[Cluster::KEYS], CLUSTER, &["name", "node", "nats"])),
        ("link", table(&[Link::KEYS], LINK, &["name", "url"])),
        ("multicast", table(&[Multicast::KEYS], MULTICAST, &["interface", "groups", "where"])),
        ("secret", table(&[SECRET_KEYS], SECRET, &[])),
        ("text", json!({"anyOf": [reference("string"), reference("secret")]})),
        ("text-table", json!({"type": "object", "additionalProperties": reference("text")})),
        ("user", table(&[users::KEYS], USER, &["name"])),
        ("batch", table(&[BATCH_KEYS], BATCH, &[])),
        ("webhook", json!({"anyOf": [reference("string"), table(&[Webhook::KEYS], WEBHOOK, &["url"])]})),
        ("email", table(&[Email::KEYS], EMAIL, &["server", "from", "to"])),
        ("action", table(&[Action::KEYS], ACTION, &["name", "from"])),
        ("type", table(&[Declaration::keys(Tree::Types)], DECLARATION, &["name"])),
        ("source", table(&[Declaration::keys(Tree::Sources)], DECLARATION, &["name"])),
        ("gauge", table(&[Gauge::KEYS], GAUGE, &["name", "kind"])),
    ];
    service.into_iter().for_each(|(name, definition)| definitions[name] = definition);
    // Wherever a list is expected, a single item may stand alone.
    let sections = ["listen", "link", "user", "type", "source", "extract", "rule", "action", "gauge", "test"];
    for item in ["string", "amount", "object", "entry", "step", "ordered-step", "unix-user"].into_iter().chain(sections)
    {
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
