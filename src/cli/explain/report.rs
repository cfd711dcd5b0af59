//! Lays out how a rule is faring.

use crate::cli::table::table;
use crate::engine::Endings;
use crate::engine::explanation::{Explanation, Skipped, Stage};
use crate::event::text::{counted, excerpt};

/// The keys of a rule at which events or matches can be stopped, and what is said of one and of many.
const GATES: [(&str, [&str; 2]); 8] = [
    ("where", ["fails it", "fail it"]),
    ("by", ["lacks the key", "lack the key"]),
    ("distinct", ["lacks the value", "lack the value"]),
    ("changed", ["lacks the value", "lack the value"]),
    ("time_field", ["lacks a readable time", "lack a readable time"]),
    ("lateness", ["came after a later event of its key", "came after a later event of their key"]),
    ("having", ["fails it", "fail it"]),
    ("suppress", ["suppressed", "suppressed"]),
];

fn is_test(stage: &Stage) -> bool {
    stage.stopped.is_none() && (stage.used.is_some() || ["unless", "holds"].contains(&stage.stage.as_str()))
}

fn note(stage: &Stage) -> String {
    let gate = GATES.iter().find(|gate| gate.0 == stage.stage).map(|gate| gate.1);
    match (stage.stopped.zip(gate), stage.used) {
        (Some((stopped @ 1.., fates)), _) => format!("{stopped} {}", fates[usize::from(stopped > 1)]),
        (None, Some(used)) if used < stage.passed => format!("{} of no use to any attempt", stage.passed - used),
        _ => String::new(),
    }
}

/// The first place at which nothing got any further, if the rule has given nothing.
fn verdict(explanation: &Explanation) -> Option<String> {
    let is_dead_end = |stage: &&Stage| {
        let is_optional = ["unless", "until"].contains(&stage.stage.as_str()) || stage.is_absent;
        !is_optional && stage.used.unwrap_or(stage.passed) == 0 && (stage.stopped != Some(0) || stage.stage == "where")
    };
    let stage = explanation.stages.iter().find(is_dead_end).filter(|_| explanation.matches == 0)?;
    let name = &stage.stage;
    Some(match name.as_str() {
        "from" => format!("no event has come from {}", stage.text),
        _ if is_test(stage) && stage.passed == 0 => format!("no event has fitted {name}"),
        _ if is_test(stage) => format!("events have fitted {name}, but none while an attempt of their key was there"),
        _ if stage.stopped.is_some() => format!("nothing has got past `{name}`"),
        _ if explanation.keys > 0 => format!(
            "{} still waiting",
            if explanation.keys == 1 { "1 key is".to_owned() } else { format!("{} keys are", explanation.keys) }
        ),
        _ if name == "within" => "no attempt has got to its end".to_owned(),
        _ => format!("no key has met `{name} = {}`", stage.text),
    })
}

fn endings(Endings { matched, expired, unless, absent, interrupted, evicted }: Endings) -> Option<String> {
    let all = [
        (matched, "by a match"),
        (expired, "by running out of time"),
        (unless, "by `unless`"),
        (absent, "by an `absent` step"),
        (interrupted, "by an event that broke the run"),
        (evicted, "by eviction"),
    ];
    let ways: Vec<String> = all.iter().filter(|way| way.0 > 0).map(|(count, way)| format!("{count} {way}")).collect();
    (!ways.is_empty()).then(|| format!("attempts ended: {}", ways.join(", ")))
}

/// The lines of the whole report, with what keys are waiting for if `with_pending`, and then the
/// paragraphs of `findings`.
pub(in crate::cli) fn report(explanation: &Explanation, with_pending: bool, findings: Vec<Vec<String>>) -> Vec<String> {
    let skipped = explanation.skipped.iter().map(|Skipped { stage, event, hints }| {
        let hints = hints.iter().map(|hint| format!("  hint: {hint}"));
        std::iter::once(format!("{stage} has skipped, for example, {event}")).chain(hints).collect()
    });
    let own = [stages(explanation), if with_pending { pending(explanation) } else { Vec::new() }];
    let paragraphs = own.into_iter().chain(skipped).chain(findings).filter(|lines| !lines.is_empty());
    paragraphs.collect::<Vec<Vec<String>>>().join(&String::new())
}

/// How far events have got, and what has ended attempts.
fn stages(explanation: &Explanation) -> Vec<String> {
    let Explanation { rule, stages, matches, ended, evicted, .. } = explanation;
    let outcome = match (ended, stages.last()) {
        (None, Some(last)) => format!("has passed on {}", counted(last.passed, "event")),
        _ => format!("has made {matches} {}", if *matches == 1 { "match" } else { "matches" }),
    };
    let mut lines =
        vec![format!("`{rule}` {outcome}{}", verdict(explanation).map(|why| format!(": {why}")).unwrap_or_default())];
    let row = |stage: &Stage| {
        let text = excerpt(stage.text.split('\n').map(str::trim).collect::<Vec<_>>().join(" ").trim().as_bytes());
        vec![stage.stage.clone(), text, stage.passed.to_string(), note(stage)]
    };
    lines.extend(
        table(&[&["stage", "", "passed", ""]], |column| column != 2, stages.iter().map(row)).lines().map(str::to_owned),
    );
    let notes: Vec<String> = (ended.and_then(endings).into_iter())
        .chain(
            (*evicted > 0).then(|| format!("{evicted} evicted at a limit; raise max_keys, max_attempts or max_memory")),
        )
        .collect();
    lines.extend((!notes.is_empty()).then(String::new).into_iter().chain(notes));
    lines
}

/// What keys are waiting for.
fn pending(explanation: &Explanation) -> Vec<String> {
    let Explanation { pending, keys, time, .. } = explanation;
    let heading = format!(
        "at {time}, {} something pending",
        if *keys == 1 { "1 key has".to_owned() } else { format!("{keys} keys have") }
    );
    let mut lines = Vec::from_iter((!pending.is_empty()).then_some(heading));
    for key in pending {
        let name =
            Some(key.key.get()).filter(|&json| json != "{}").map(|json| format!("{}: ", excerpt(json.as_bytes())));
        let name = name.unwrap_or_default();
        lines.extend(key.waits.is_empty().then(|| format!("  {name}nothing is pending")));
        for wait in &key.waits {
            let until =
                wait.until.as_ref().map(|until| format!(" until {until}{}", distance(time, until).unwrap_or_default()));
            lines.push(format!("  {name}{}{}", wait.what, until.unwrap_or_default()));
        }
    }
    lines
}

fn distance(now: &str, then: &str) -> Option<String> {
    let length = now.parse::<jiff::Timestamp>().ok()?.duration_until(then.parse().ok()?);
    let rounded = length.round(if length.as_secs() > 0 { jiff::Unit::Second } else { jiff::Unit::Millisecond }).ok()?;
    (!rounded.is_negative()).then(|| format!(" (in {rounded:#})"))
}
