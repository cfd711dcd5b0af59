//! Runs a `[[test]]`.

use super::comparison::{self, Found};
use super::{Engine, NearMisses, Sink};
use crate::Config;
use crate::config::RuleTest;
use crate::engine::explanation::Explanation;
use crate::engine::{Published, RuleSet};
use crate::event::Micros;

/// Outputs beyond those expected that are kept to be shown.
const SURPLUS: usize = 1000;

pub(crate) enum Verdict {
    Passed,
    Failed {
        /// Lines for people.
        differences: Vec<String>,
        /// Of the rule that should have given more, if it is clear which, with its near misses.
        explanation: Option<(Box<Explanation>, Vec<Vec<String>>)>,
    },
}

struct Collector<'a> {
    test: &'a RuleTest,
    found: Vec<Found>,
    unkept: u64,
}

impl Sink for Collector<'_> {
    fn take(&mut self, rules: &RuleSet, published: &Published<'_>) {
        let is_watched =
            |&rule: &_| rules.names.position(rule).is_some_and(|position| self.test.rules.contains(&position));
        for rule in published.rules().filter(is_watched) {
            if self.found.len() == self.test.expected.len() + SURPLUS {
                self.unkept += 1;
                continue;
            }
            let (rule, time) = (rules.names.name(rule).to_owned(), published.event.context.time);
            self.found.push(Found { rule, time, json: published.event.json.raw().to_vec() });
        }
    }
}

/// Plays the test to `sink`, and returns the engine as that leaves it.
fn play(config: &Config, test: &RuleTest, sink: &mut impl Sink) -> Result<Engine, String> {
    let mut engine = Engine::new(config);
    let copies = test
        .entries
        .iter()
        .zip(1..)
        .flat_map(|(entry, number)| (0..entry.times).map(move |copy| (entry.time(copy), number, entry)));
    let mut events: Vec<_> = copies.collect();
    events.sort_by_key(|event| event.0);
    engine.machine.wind_down(test.needless_ticks.iter().copied());
    engine.set_clock(test.start);
    for (time, number, entry) in events {
        engine
            .accept(&entry.json, &entry.supplier, time, sink)
            .map_err(|cause| format!("event {number} is rejected: {cause}"))?;
    }
    match test.until {
        // A timer that is due at the very end counts.
        Some(until) => engine.advance_into(until.plus(Micros(1)), sink),
        None => engine.drain_into(sink),
    }
    Ok(engine)
}

pub(crate) fn run_test(config: &Config, test: &RuleTest) -> Verdict {
    let mut sink = Collector { test, found: Vec::new(), unkept: 0 };
    if let Err(cause) = play(config, test, &mut sink) {
        return Verdict::Failed { differences: vec![cause], explanation: None };
    }
    let outcome = comparison::compare(test, &sink.found, sink.unkept);
    if outcome.differences.is_empty() {
        return Verdict::Passed;
    }
    let culprit = outcome.first_missing.and_then(|missing| {
        let named = test.expected[missing].fields.member("rule").and_then(|name| name.text().ok());
        let mut candidates =
            test.rules.iter().filter(|&&position| named.is_none_or(|name| config.rules.name(position) == name));
        candidates.next().filter(|_| candidates.next().is_none())
    });
    let explain = |&position: &usize| {
        let mut near_misses = NearMisses::new(&config.rules, position);
        let explanation = play(config, test, &mut near_misses).ok()?.explain(position, None);
        Some((Box::new(explanation), near_misses.findings()))
    };
    Verdict::Failed { differences: outcome.differences, explanation: culprit.and_then(explain) }
}
