//! Runs generated rules and streams through the engine, and judges what comes out.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, TestCaseResult, TestRunner};

use super::clock::Model;
use super::outcome::{Fields, Rule, rules};
use super::stream::{Pause, streams};
use super::{Event, Shape, Time};
use crate::engine::tests::{Bench, in_utc, rule_set, second};
use crate::engine::{RuleSet, SLICE_EVENTS};
use crate::event::{EventLimits, Supplier};
use crate::testing::seeded;

/// Long enough after the last event for all to have expired.
const DRAIN: Time = 250;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Timing {
    Arrival,
    Own,
}

fn latenesses() -> impl Strategy<Value = Time> {
    prop_oneof![Just(0), 1..8_i64]
}

/// `PROPTEST_CASES` asks for a longer search.
fn run<T: Strategy>(cases: u32, inputs: T, test: impl Fn(T::Value) -> TestCaseResult) {
    let cases = if std::env::var_os("PROPTEST_CASES").is_some() { Config::default().cases } else { cases };
    let config = Config { max_shrink_iters: 4096, ..seeded(cases) };
    TestRunner::new(config).run(&inputs, test).unwrap_or_else(|error| panic!("{error}"));
}

fn end(events: &[Event]) -> Time {
    events.last().map_or(0, |last| last.arrival) + DRAIN
}

fn slices(events: &[Event]) -> Vec<&[Event]> {
    events.chunk_by(|_, next| next.before == Pause::SameSlice).flat_map(|run| run.chunks(SLICE_EVENTS)).collect()
}

/// Without `versions` of the rule, a reload is left out.
fn play_slice(bench: &mut Bench<Fields>, slice: &[Event], versions: Option<&[RuleSet; 2]>) {
    let at = slice[0].arrival;
    match (slice[0].before, versions) {
        (Pause::Sweep { ahead, budget }, _) => bench.machine.sweep(second(at - ahead), budget),
        (Pause::Fire { ahead, budget }, _) => bench.fire(second(at - ahead), budget),
        (Pause::Reload { ahead, is_reordered }, Some(versions)) => {
            bench.reload(second(at - ahead), &versions[usize::from(is_reordered)])
        }
        _ => {}
    }
    let suppliers =
        Vec::from_iter(slice.iter().map(|event| Supplier { peer: Some(event.peer()), ..Supplier::default() }));
    bench.submit(&Vec::from_iter(slice.iter().zip(&suppliers).map(|(event, from)| (event.arrival, event, from))));
}

fn versions<S: Shape>(rule: &Rule<S>, limits: &str) -> [RuleSet; 2] {
    [false, true].map(|is_reordered| rule_set(&(rule.toml(is_reordered) + limits)).unwrap())
}

/// Plays `events` with their pauses, calls `after_slice` with each slice, and lets all run out.
fn play<S: Shape>(
    rule: &Rule<S>,
    limits: &str,
    events: &[Event],
    mut after_slice: impl FnMut(&Bench<Fields>, &[Event]) -> TestCaseResult,
) -> Result<Bench<Fields>, TestCaseError> {
    let versions = versions(rule, limits);
    let mut bench = Bench::start(versions[0].clone(), EventLimits::default(), in_utc(), 0);
    for slice in slices(events) {
        play_slice(&mut bench, slice, Some(&versions));
        after_slice(&bench, slice)?;
    }
    bench.advance(end(events));
    Ok(bench)
}

/// Names the first difference, since whole lists are too long to read.
fn same_matches(found: &[&Fields], expected: &[&Fields]) -> TestCaseResult {
    for at in 0..found.len().max(expected.len()) {
        let (found, expected) = (found.get(at), expected.get(at));
        prop_assert!(found == expected, "match {at} is\n{found:?}\nand should be\n{expected:?}\n");
    }
    Ok(())
}

fn published(bench: &Bench<Fields>) -> Vec<&Fields> {
    bench.matches.iter().map(|found| &found.1).collect()
}

/// The engine publishes what the model does, as soon as it does, and keeps no more.
pub(crate) fn agrees<S: Shape>(shapes: impl Strategy<Value = S>, timing: Timing, cases: u32) {
    agrees_over(streams(), shapes, timing, cases);
}

pub(crate) fn agrees_over<S: Shape>(
    streams: impl Strategy<Value = Vec<Event>>,
    shapes: impl Strategy<Value = S>,
    timing: Timing,
    cases: u32,
) {
    let shapes = shapes.prop_filter("`empty` takes no `time_field`", move |shape| {
        timing == Timing::Arrival || shape.is_keyed() != Some(false)
    });
    let lateness = latenesses().prop_map(move |lateness| (timing == Timing::Own).then_some(lateness));
    run(cases, (rules(shapes, lateness), streams), |(rule, events)| {
        let (mut model, mut progress) = (Model::new(&rule), Vec::new());
        let bench = play(&rule, "", &events, |bench, slice| {
            slice.iter().for_each(|&event| model.on_event(event));
            progress.push((slice[slice.len() - 1].number, bench.matches.len(), model.matches.len()));
            Ok(())
        })?;
        model.advance(end(&events));
        let (mut found, mut expected) = (published(&bench), Vec::from_iter(&model.matches));
        if timing == Timing::Own {
            // Each key has its own clock, so nothing orders one key's matches against another's.
            for matches in [&mut found, &mut expected] {
                matches.sort_by_key(|found| &found.0["key"]);
            }
        }
        same_matches(&found, &expected)?;
        for (number, found, expected) in progress {
            prop_assert_eq!(found, expected, "matches published by event {}", number);
        }
        let state = bench.state();
        prop_assert_eq!((state.skipped, state.suppressed, state.evicted), (model.skipped, model.suppressed, 0));
        prop_assert!(state.keys <= model.pending_keys(), "{state:?}");
        prop_assert_eq!(state.keys == 0, state.state_bytes == 0, "{:?}", state);
        Ok(())
    });
}

/// The limits hold, and what they evict does not depend on slices, sweeps or reloads.
pub(crate) fn stays_within_limits<S: Shape>(shapes: impl Strategy<Value = S>, cases: u32) {
    let rules = rules(shapes, prop::option::weighted(0.3, latenesses()));
    let limits = (1..5_usize, 4..8_usize, prop_oneof![1024..4096_usize, Just(1 << 20)]);
    run(cases, (rules, limits, streams()), |(mut rule, (keys, attempts, bytes), events)| {
        rule.lateness = rule.lateness.filter(|_| rule.shape.is_keyed() != Some(false));
        let limits = format!("max_keys = {keys}\nmax_attempts = {attempts}\nmax_memory = '{bytes}B'");
        let check = |bench: &Bench<Fields>, _: &[Event]| {
            let state = bench.state();
            prop_assert!(state.keys <= keys && state.state_bytes <= bytes, "{state:?}");
            Ok(())
        };
        let one_by_one: Vec<Event> = events.iter().map(|&event| Event { before: Pause::NewSlice, ..event }).collect();
        let (plain, paused) = (play(&rule, &limits, &one_by_one, check)?, play(&rule, &limits, &events, check)?);
        same_matches(&published(&paused), &published(&plain))?;
        prop_assert_eq!(paused.state(), plain.state());
        prop_assert_eq!(plain.state().keys == 0, plain.state().state_bytes == 0, "{:?}", plain.state());
        Ok(())
    });
}

/// A snapshot that is taken while events go on shows its beginning: from there, the same events
/// give the same matches and leave the same state.
pub(crate) fn survives_a_snapshot<S: Shape>(shapes: impl Strategy<Value = S>, cases: u32) {
    let rules = rules(shapes, prop::option::weighted(0.3, latenesses()));
    let limits = prop_oneof![Just(""), Just("max_keys = 2"), Just("max_memory = '2KiB'")];
    run(cases, (rules, limits, streams(), any::<Index>(), 0..12_usize), |(mut rule, limits, events, begin, length)| {
        rule.lateness = rule.lateness.filter(|_| rule.shape.is_keyed() != Some(false));
        let (versions, slices) = (versions(&rule, limits), slices(&events));
        let (earlier, later) = slices.split_at(begin.index(slices.len() + 1));
        let (meanwhile, rest) = later.split_at(length.min(later.len()));
        let mut live = Bench::start(versions[0].clone(), EventLimits::default(), in_utc(), 0);
        earlier.iter().for_each(|slice| play_slice(&mut live, slice, Some(&versions)));
        let (snapshot, bytes) = (live.machine.begin_snapshot(), live.state().state_bytes);
        live.matches.clear();
        meanwhile.iter().for_each(|slice| play_slice(&mut live, slice, None));
        let mut restored = live.restored(snapshot);
        prop_assert_eq!(restored.state().state_bytes, bytes);
        rest.iter().for_each(|slice| play_slice(&mut live, slice, None));
        later.iter().for_each(|slice| play_slice(&mut restored, slice, None));
        prop_assert_eq!(restored.state().state_bytes, live.state().state_bytes);
        live.advance(end(&events));
        restored.advance(end(&events));
        same_matches(&published(&restored), &published(&live))
    });
}
