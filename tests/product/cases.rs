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
        events(&self.events).iter().map(|event| format!("{event}\n")).collect()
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
    let has_timers =
        |case: &Case| ["within", "silence", "for", "suppress"].iter().any(|key| case.rule.contains_key(*key));
    for case in cases().into_iter().filter(|case| !has_timers(case)) {
        let mut consumer = daemon.consumer("tcp", json!(case.rule));
        daemon.publish(case.input());
        assert_eq!(column(&consumer.drain(), "event/events"), column(&case.expected(), "events"), "{}", case.name);
    }
}
