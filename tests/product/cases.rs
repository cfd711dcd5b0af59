//! Runs the worked examples in `tests/cases` through the library, `replay` and subscriptions.

use std::time::UNIX_EPOCH;

use harken::{Config, Engine};
use serde::Deserialize;

use crate::support::*;

const START_SECONDS: i64 = 1_800_000_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expression {
    r#where: String,
    event: String,
    passes: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    rule: toml::Table,
    events: String,
    matches: Vec<String>,
}

fn expressions() -> Vec<Expression> {
    let text = project_file("tests/cases/expressions.jsonl");
    let cases: Vec<Expression> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(!cases.is_empty());
    cases
}

fn cases() -> Vec<Case> {
    let mut file: toml::Table = toml::from_str(&project_file("tests/cases/rules.toml")).unwrap();
    file.remove("case").unwrap().try_into().unwrap()
}

/// The events that words such as `A@3` and `A:x@3` stand for.
fn events(words: &str) -> Vec<Value> {
    let event = |word: &str| {
        let (what, seconds) = word.split_once('@').unwrap();
        let time = START_SECONDS + seconds.parse::<i64>().unwrap();
        match what.split_once(':') {
            Some((kind, key)) => json!({kind: true, "k": key, "time": time}),
            None => json!({what: true, "time": time}),
        }
    };
    words.split_whitespace().map(event).collect()
}

impl Case {
    fn input(&self) -> String {
        ndjson(events(&self.events).into())
    }

    fn has_timers(&self) -> bool {
        ["within", "silence", "for", "suppress"].iter().any(|key| self.rule.contains_key(*key))
    }

    /// Each match's events and time.
    fn expected(&self) -> Vec<Value> {
        let expected = |text: &String| {
            let (words, seconds) = text.split_once("-> ").unwrap();
            let time = jiff::Timestamp::from_second(START_SECONDS + seconds.parse::<i64>().unwrap()).unwrap();
            json!({"events": events(words), "time": format!("{time:.6}")})
        };
        self.matches.iter().map(expected).collect()
    }
}

#[test]
fn expressions_give_their_results_in_the_engine() {
    for case in expressions() {
        let config = Config::from_toml(&format!("[[rule]]\nname = 'r'\nwhere = {}", json!(case.r#where))).unwrap();
        let outputs = Engine::new(&config).push(&case.event, UNIX_EPOCH).unwrap();
        let passed: Vec<String> = outputs.iter().map(|output| output.event.to_string()).collect();
        assert_eq!(passed, Vec::from_iter(case.passes.then_some(case.event)), "{}", case.r#where);
    }
}

#[test]
fn expressions_give_their_results_as_subscriptions_side_by_side() {
    let (daemon, cases) = (Daemon::start(""), expressions());
    let mut consumer = daemon.on_lane("low");
    for (id, case) in cases.iter().enumerate() {
        consumer.ok(format!("SUB {}", json!({"id": id.to_string(), "where": case.r#where})));
    }
    for (id, case) in cases.iter().enumerate() {
        daemon.publish(&case.event);
        let count = consumer.drain().iter().filter(|line| line["sub"] == json!(id.to_string())).count();
        assert_eq!(count, usize::from(case.passes), "{} on {}", case.r#where, case.event);
    }
}

#[test]
fn rules_give_their_matches_in_replay() {
    let folder = Folder::new();
    for case in cases() {
        let keys: String = case.rule.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
        let config = folder.write("rule.toml", format!("[[rule]]\nname = 'r'\n{keys}"));
        let found = run(&["replay", "--drain", "-c", &config], case.input()).expect(0).lines();
        assert_eq!(table(&found, "events time"), table(&case.expected(), "events time"), "{}", case.name);
    }
}

#[test]
fn rules_without_timers_give_their_matches_as_subscriptions() {
    let daemon = Daemon::start("");
    for case in cases().into_iter().filter(|case| !case.has_timers()) {
        let mut consumer = daemon.consumer("tcp", json!(case.rule));
        daemon.publish(case.input());
        assert_eq!(column(&consumer.drain(), "event/events"), column(&case.expected(), "events"), "{}", case.name);
    }
}

/// A case's second lasts 10 ms here, since timers that no later event passes take real time.
#[test]
fn rules_with_timers_give_their_matches_as_subscriptions_on_the_events_own_time() {
    let daemon = Daemon::start("");
    let shrunk = |micros: i64| START_SECONDS * 1_000_000 + (micros - START_SECONDS * 1_000_000) / 100;
    // A key that has never spoken has no time of its own.
    for case in cases().into_iter().filter(|case| case.has_timers() && !case.rule.contains_key("expect_keys")) {
        let mut spec = json!(case.rule);
        spec["time_field"] = json!("own");
        for value in spec.as_object_mut().unwrap().values_mut() {
            if let Some(seconds) = value.as_str().and_then(|text| text.strip_suffix('s')?.parse::<u32>().ok()) {
                *value = json!(format!("{}ms", seconds * 10));
            }
        }
        let with_own_time = |events: &Value| -> Value {
            let mut events = events.as_array().unwrap().clone();
            events
                .iter_mut()
                .for_each(|event| event["own"] = shrunk(event["time"].as_i64().unwrap() * 1_000_000).into());
            events.into()
        };
        let mut consumer = daemon.consumer("tcp", spec);
        daemon.publish(ndjson(with_own_time(&events(&case.events).into())));
        let found = consumer.outlast("110ms");
        let found = found.iter().map(|line| (line["event"]["events"].clone(), micros(&line["event"]["time"])));
        let expected = case.expected();
        let expected = expected.iter().map(|found| (with_own_time(&found["events"]), shrunk(micros(&found["time"]))));
        assert_eq!(Vec::from_iter(found), Vec::from_iter(expected), "{}", case.name);
    }
}
