//! Holds the shapes to a word-for-word reading of the manual, in which each attempt is on its own.

use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Bench, second};
use crate::testing::seeded;

#[derive(Clone, Copy, Debug)]
struct Step {
    letter: usize,
    times: usize,
    repeat: bool,
    next: bool,
    absent: bool,
}

#[derive(Clone, Debug)]
struct Rule {
    steps: Vec<Step>,
    within: Option<i64>,
    unless: bool,
    evidence: usize,
}

/// Has some of the letters 0 to 2, and rarely the one for `unless`.
#[derive(Clone, Copy, Debug)]
struct Event {
    number: usize,
    at: i64,
    key: u8,
    letters: [bool; 3],
    unless: bool,
}

/// When it was reported, and the numbers of its events.
type Match = (i64, Vec<usize>);

struct Attempt {
    key: u8,
    started_at: i64,
    /// How many of the steps, with `times` written out, lie behind it.
    position: usize,
    events: Vec<usize>,
}

fn sequence(rule: &Rule, events: &[Event]) -> Vec<Match> {
    let steps: Vec<Step> = rule.steps.iter().flat_map(|&step| vec![step; step.times]).collect();
    let awaited = |attempt: &Attempt| (attempt.position..steps.len()).find(|&at| !steps[at].absent);
    let (mut attempts, mut matches) = (Vec::<Attempt>::new(), Vec::new());
    for event in events.iter().map(Some).chain([None]) {
        let deadline = |attempt: &Attempt| rule.within.map(|within| attempt.started_at + within);
        while let Some(due) =
            attempts.first().and_then(deadline).filter(|&due| event.is_none_or(|event| due < event.at))
        {
            let expired = attempts.remove(0);
            if awaited(&expired).is_none() {
                attempts.retain(|other| other.key != expired.key || other.events.first() > expired.events.last());
                matches.push((due, expired.events));
            }
        }
        let Some(event) = event else { break };
        let fits = |step: &Step| event.letters[step.letter];
        if rule.unless && event.unless {
            attempts.retain(|attempt| attempt.key != event.key);
            continue;
        }
        attempts.retain_mut(|attempt| {
            let next = awaited(attempt);
            if attempt.key != event.key {
                return true;
            }
            if steps[attempt.position..next.unwrap_or(steps.len())].iter().any(fits) {
                return false;
            }
            let filled = &steps[attempt.position - 1];
            match next {
                Some(next) if fits(&steps[next]) => attempt.position = next + 1,
                _ if filled.repeat && fits(filled) => {}
                _ => return !next.is_some_and(|next| steps[next].next),
            }
            attempt.events.push(event.number);
            true
        });
        if fits(&steps[0]) {
            attempts.push(Attempt { key: event.key, started_at: event.at, position: 1, events: vec![event.number] });
        }
        if let Some(complete) = attempts.iter().find(|attempt| attempt.position == steps.len()) {
            matches.push((event.at, complete.events.clone()));
            attempts.retain(|attempt| attempt.key != event.key);
        }
    }
    matches
}

fn all(rule: &Rule, events: &[Event]) -> Vec<Match> {
    let (mut seen, mut matches) = (Vec::<Event>::new(), Vec::new());
    for event in events {
        seen.push(*event);
        let remembered = |step: &Step| -> Vec<usize> {
            let recent = seen.iter().filter(|old| rule.within.is_none_or(|within| event.at - old.at <= within));
            let fitting = recent.filter(|old| old.key == event.key && old.letters[step.letter]);
            fitting.rev().take(step.times).map(|old| old.number).collect()
        };
        let cancelled = rule.unless && event.unless;
        let complete = rule.steps.iter().all(|step| remembered(step).len() == step.times);
        if complete && !cancelled {
            let numbers: std::collections::BTreeSet<usize> = rule.steps.iter().flat_map(remembered).collect();
            matches.push((event.at, numbers.into_iter().collect()));
        }
        if complete || cancelled {
            seen.retain(|old| old.key != event.key);
        }
    }
    matches
}

/// With `ordered`, a valid sequence; else a valid `all`.
fn rules(ordered: bool) -> impl Strategy<Value = Rule> {
    let option = move || prop::bool::weighted(0.25).prop_map(move |set| set && ordered);
    let step = (0..3_usize, prop_oneof![3 => Just(1), 1 => 2..5_usize], option(), option(), option())
        .prop_map(|(letter, times, repeat, next, absent)| Step { letter, times, repeat, next, absent });
    let within = prop::option::weighted(0.7, prop_oneof![0..12_i64, 50..100_i64]);
    let evidence = prop::sample::select(&[0, 1, 3, 100][..]);
    (vec(step, 1..5), within, any::<bool>(), evidence).prop_map(|(mut steps, within, unless, evidence)| {
        steps[0].absent = false;
        steps.last_mut().unwrap().absent &= within.is_some();
        for step in steps.iter_mut().filter(|step| step.absent) {
            (step.times, step.repeat, step.next) = (1, false, false);
        }
        steps.iter_mut().rfind(|step| !step.absent).unwrap().repeat = false;
        Rule { steps, within, unless, evidence }
    })
}

/// Letters are common or rare by turns, so that some attempts grow long.
fn streams() -> impl Strategy<Value = Vec<Event>> {
    let chance = || prop::sample::select(&[0.02, 0.3, 0.8][..]);
    let streams = [chance(), chance(), chance()].prop_flat_map(|chances| {
        vec((0..3_i64, 0..2_u8, chances.map(prop::bool::weighted), prop::bool::weighted(0.01)), 0..250)
    });
    streams.prop_map(|events| {
        let mut at = 0;
        let event = |(number, (gap, key, letters, unless))| {
            at += gap;
            Event { number, at, key, letters, unless }
        };
        events.into_iter().enumerate().map(event).collect()
    })
}

fn check(shape: &str, rule: &Rule, events: &[Event], expected: &[Match]) -> Result<(), TestCaseError> {
    let step = |Step { letter, times, repeat, next, absent }: &Step| match shape {
        "all" => format!("{{ where = 'l[{letter}]', times = {times} }},"),
        _ => format!(
            "{{ where = 'l[{letter}]', times = {times}, repeat = {repeat}, next = {next}, absent = {absent} }},"
        ),
    };
    let mut bench = Bench::new(&format!(
        "[[rule]]\nname = 'r'\nby = 'k'\nevidence = {}\n{shape} = [{}]\n{}\n{}",
        rule.evidence,
        rule.steps.iter().map(step).collect::<String>(),
        rule.within.map(|within| format!("within = '{within}s'")).unwrap_or_default(),
        if rule.unless { "unless = 'u'" } else { "" },
    ));
    for event in events {
        bench.send(event.at, &json!({"n": event.number, "k": event.key, "l": event.letters, "u": event.unless}));
    }
    bench.advance(1_000_000);
    let found = bench.matches.iter().map(|(_, found)| {
        let numbers: Vec<&Value> = found["events"].as_array().unwrap().iter().map(|event| &event["n"]).collect();
        json!([found["time"], found["count"], numbers])
    });
    let expected = expected.iter().map(|(at, numbers)| {
        let time = String::from_utf8(second(*at).wall.text().to_vec()).unwrap();
        json!([time, numbers.len(), numbers[numbers.len().saturating_sub(rule.evidence)..]])
    });
    prop_assert_eq!(found.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
    if rule.within.is_some() {
        prop_assert_eq!((bench.state().keys, bench.state().state_bytes), (0, 0));
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn sequence_agrees_with_the_manual(rule in rules(true), events in streams()) {
        check("sequence", &rule, &events, &sequence(&rule, &events))?;
    }

    #[test]
    fn all_agrees_with_the_manual(rule in rules(false), events in streams()) {
        check("all", &rule, &events, &all(&rule, &events))?;
    }
}
