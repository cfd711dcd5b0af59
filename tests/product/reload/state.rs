//! Which edits let a rule keep what it has pending.

use super::FATES;
use crate::support::*;

const PAIR: &str = "sequence = ['n == 1', 'n > 1']";

/// Gives the rule `r` one event, changes its keys, and gives it two more. Returns what the reload
/// made of the rule, and its output.
fn edit(before: &str, after: &str) -> (&'static str, Vec<Value>) {
    let rule = |keys: &str| format!("[[rule]]\nname = 'r'\n{keys}");
    let daemon = Daemon::start(&rule(before));
    let mut consumer = daemon.consumer("tcp", json!({"from": "r"}));
    daemon.publish(r#"{"n":1,"k":"x"}"#);
    let reply = daemon.reload(&rule(after));
    daemon.publish(ndjson(json!([{"n": 2, "k": "x"}, {"n": 3, "k": "x"}])));
    let fate = FATES.split(' ').find(|fate| reply[fate] == json!(["r"])).unwrap();
    (fate, consumer.drain().iter().map(|line| line["event"].clone()).collect())
}

#[test]
fn edits_to_description_spelling_or_emit_keep_the_state() {
    for (after, note) in [
        (format!("{PAIR}\ndescription = 'new'"), json!(null)),
        ("# The same.\nfrom = 'suppliers'\nsequence = ['(n=1)', { where = 'n>1.0' }]".to_owned(), json!(null)),
        (format!("{PAIR}\nemit.note = '{{$first.n}} then {{n}}'"), json!("1 then 2")),
    ] {
        let (fate, found) = edit(PAIR, &after);
        assert_eq!((fate, table(&found, "events/0/n note")), ("kept", json!([[1, note]])), "{after}");
    }
}

#[test]
fn a_new_emit_reads_earlier_events_that_the_match_does_not_list() {
    let steps = "[{ where = 'n == 1', as = 'a' }, 'n == 2', 'n == 3']";
    for shape in [format!("sequence = {steps}"), format!("all = {steps}")] {
        let keys = format!("{shape}\nevidence = 1");
        let (fate, found) = edit(&keys, &format!("{keys}\nemit.note = '{{$first.n}} {{$a.n}} {{n}}'"));
        assert_eq!((fate, column(&found, "note")), ("kept", json!(["1 1 3"])), "{keys}");
    }
}

#[test]
fn a_new_emit_reads_the_first_event_of_a_count_that_lists_only_the_last() {
    let rule = |emit: &str| format!("rule = [{{ name = 'r', count = 3, evidence = 1, emit.note = '{emit}' }}]");
    let daemon = Daemon::start(&rule("{n}"));
    let mut consumer = daemon.consumer("tcp", json!({"from": "r"}));
    daemon.publish(ndjson(json!([{"n": 1}, {"n": 2}])));
    assert_eq!(daemon.reload(&rule("{$first.n} to {n}"))["kept"], json!(["r"]));
    daemon.publish(r#"{"n":3}"#);
    assert_eq!(column(&consumer.drain(), "event/note"), json!(["1 to 3"]));
}

#[test]
fn the_same_aggregates_in_another_order_keep_their_values() {
    let rule = |emit: &str| format!("count = 3\nemit = {emit}");
    let (fate, found) = edit(&rule("{ a = '{sum(n)}', b = '{min(n)}' }"), &rule("{ c = '{min(n)} {sum(n) * 2}' }"));
    assert_eq!((fate, table(&found, "a c")), ("kept", json!([[null, "1 12"]])));
}

#[test]
fn other_aggregates_start_the_rule_afresh() {
    let rule = |emit: &str| format!("count = 2\nemit.value = '{emit}'");
    for (before, after, value) in [("{sum(n)}", "{min(n)}", 2), ("{n}", "{sum(n)}", 5), ("{sum(n)}", "{n}", 3)] {
        let (fate, found) = edit(&rule(before), &rule(after));
        assert_eq!((fate, table(&found, "events/0/n value")), ("changed", json!([[2, value]])), "{after}");
    }
}

#[test]
fn any_other_edit_starts_the_rule_afresh() {
    for key in ["within = '1h'", "by = 'k'", "where = 'n > 0'", "unless = 'x'", "having = 'n > 0'", "suppress = '1s'"] {
        assert_eq!(edit(PAIR, &format!("{PAIR}\n{key}")), ("changed", vec![]), "{key}");
    }
}

#[test]
fn a_filter_that_starts_or_ceases_to_publish_has_changed() {
    let (fate, found) = edit("", "emit.twice = '{n * 2}'");
    assert_eq!((fate, table(&found, "rule twice")), ("changed", json!([[null, null], ["r", 4], ["r", 6]])));
    let (fate, found) = edit("emit.twice = '{n * 2}'", "");
    assert_eq!((fate, table(&found, "rule twice")), ("changed", json!([["r", 2], [null, null], [null, null]])));
}

#[test]
fn suppression_and_a_raised_alarm_outlast_a_reload() {
    let (fate, found) = edit("suppress = '1h'", "suppress = '60m'\nemit.new = true");
    assert_eq!((fate, column(&found, "events/0/n")), ("kept", json!([1])));
    let alarm = "holds = 'n < 3'\nall_clear = true";
    let (_, found) = edit(alarm, &format!("{alarm}\nemit.new = true"));
    assert_eq!(table(&found, "state events/0/n new"), json!([["raised", 1, null], ["cleared", 3, true]]));
}

#[test]
fn reordered_rules_keep_their_own_state_and_match_in_the_new_order() {
    let [a, b, chain] = [
        "{ name = 'a', sequence = ['n == 1', 'n == 3'] }",
        "{ name = 'b', sequence = ['n == 2', 'n == 3'] }",
        "{ name = 'chain', from = ['b', 'suppliers'], sequence = ['n == 1', 'rule == \"b\"'] }",
    ];
    let daemon = Daemon::start(&format!("rule = [{a}, {b}, {chain}]"));
    let mut consumer = daemon.consumer("tcp", json!({"from": ["a", "b", "chain"]}));
    daemon.publish(ndjson(json!([{"n": 1}, {"n": 2}])));
    let reply = daemon.reload(&format!("rule = [{chain}, {{ name = 'new' }}, {b}, {a}]"));
    assert_eq!(pick(&reply, FATES), json!([["new"], [], [], ["chain", "b", "a"]]));
    daemon.publish(r#"{"n":3}"#);
    let expected = json!([[4, "b", 2], [5, "a", 1], [6, "chain", 1]]);
    assert_eq!(table(&consumer.drain(), "seq event/rule event/events/0/n"), expected);
}

#[test]
fn a_kept_timer_fires_at_its_own_time_and_those_of_other_rules_never() {
    let rule = |name: &str, silence: &str| format!("[[rule]]\nname = '{name}'\nby = 'k'\nsilence = '{silence}'\n");
    let daemon = Daemon::start(&[rule("removed", "300ms"), rule("changed", "300ms"), rule("kept", "400ms")].concat());
    let mut consumer = daemon.consumer("tcp", "");
    daemon.publish(r#"{"k":1}"#);
    let seq = daemon.reload(&[rule("kept", "400ms"), rule("changed", "301ms")].concat())["seq"].as_u64();
    let lines = consumer.outlast("400ms");
    // On a busy machine, timers may have come before the reload.
    assert!(lines.iter().all(|line| line["seq"].as_u64() <= seq || line["event"]["rule"] == "kept"), "{lines:?}");
    let last = &lines[lines.len() - 1]["event"];
    assert_eq!((&last["rule"], micros(&last["time"]) - micros(&lines[0]["time"])), (&json!("kept"), 400_000));
}

#[test]
fn a_daemon_goes_from_no_rules_to_some_and_back_and_forgets_what_was_pending() {
    let (daemon, pair) = (Daemon::start(""), format!("[[rule]]\nname = 'pair'\n{PAIR}"));
    let (mut consumer, mut supplier) = (daemon.consumer("tcp", ""), daemon.connect());
    supplier.publish(r#"{"n":1}"#);
    for (config, fates, numbers) in [
        (pair.as_str(), json!([["pair"], [], [], []]), vec![2, 1, 3, 1]),
        ("", json!([[], [], ["pair"], []]), vec![4]),
        (&pair, json!([["pair"], [], [], []]), vec![5]),
    ] {
        assert_eq!(pick(&daemon.reload(config), FATES), fates);
        supplier.publish(ndjson(numbers.iter().map(|n| json!({"n": n})).collect()));
    }
    let lines = consumer.drain();
    assert_eq!(Account::of(&lines).lost, 0);
    assert_eq!(column(&lines, "event/n"), json!([1, 2, 1, 3, null, 1, 4, 5]));
}
