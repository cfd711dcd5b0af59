//! The whole rule language in subscriptions, on the daemon's real clock.

use crate::support::*;

/// The events that a subscription gets for `events`, without waiting for any timer.
fn at_once(spec: Value, events: Value) -> Vec<Value> {
    let daemon = Daemon::start("");
    let mut consumer = daemon.consumer("tcp", spec);
    daemon.publish(ndjson(events));
    consumer.drain().iter().map(|line| line["event"].clone()).collect()
}

/// The match that a timer brings after `event` on an idle stream, and how many microseconds after.
/// Then what the `next` event brings at once.
fn after_a_wait(spec: Value, event: Value, next: Value) -> (Value, i64, Vec<Value>) {
    let daemon = Daemon::start("");
    let (mut consumer, mut witness) = (daemon.consumer("tcp", spec), daemon.consumer("tcp", ""));
    daemon.publish(event.to_string());
    let line = consumer.read();
    assert_eq!(pick(&line, "seq time"), json!([1, line["event"]["time"]]));
    daemon.publish(next.to_string());
    let lines = witness.drain();
    assert_eq!(Account::of(&lines).delivered, 2);
    let prompt = consumer.drain().into_iter().filter(|line| line["time"] == lines[1]["time"]);
    (line["event"].clone(), micros(&line["time"]) - micros(&lines[0]["time"]), prompt.collect())
}

fn numbers(range: std::ops::RangeInclusive<u64>) -> Value {
    range.map(|n| json!({"n": n, "k": n % 2})).collect()
}

#[test]
fn count_reports_each_keys_nth_event() {
    let found = at_once(json!({"id": "mine", "by": "k", "count": 2, "within": "1h"}), numbers(1..=5));
    assert_eq!(table(&found, "type k events/0/n events/1/n"), json!([["mine", 1, 1, 3], ["mine", 0, 2, 4]]));
}

#[test]
fn distinct_counts_different_values_and_changed_reports_each_change() {
    let events = json!([{"v": "a", "n": 1}, {"v": "a", "n": 2}, {"n": 3}, {"v": "b", "n": 4}, {"v": "a", "n": 5}]);
    let found = at_once(json!({"count": 2, "distinct": "v", "within": "1h"}), events.clone());
    assert_eq!(table(&found, "events/0/n events/1/n"), json!([[2, 4]]));
    assert_eq!(table(&at_once(json!({"changed": "v"}), events), "events/0/v events/1/n"), json!([["a", 4], ["b", 5]]));
}

#[test]
fn steps_read_named_events_and_keep_their_key_where_they_like() {
    let steps = json!([{"where": "ask", "as": "q"}, {"where": "size > $q.size", "by": "to"}]);
    let spec = json!({"by": {"who": "lower(from)"}, "sequence": steps, "emit": {"more": "{size - $q.size}"}});
    let events = json!([
        {"ask": true, "from": "Ann", "size": 5},
        {"to": "ann", "size": 4},
        {"to": "bo", "size": 9},
        {"to": "ann", "size": 8},
    ]);
    assert_eq!(table(&at_once(spec, events), "key more"), json!([[{"who": "ann"}, 3]]));
}

#[test]
fn having_uses_up_a_match_and_emit_adds_to_the_others() {
    let text = "{$count} from {$first.n} {{odd: {count(k == 1)}}}";
    let emit = json!({"type": "alert", "mean": "{avg(n)}", "text": text, "gone": "{x}"});
    let found = at_once(json!({"count": 2, "having": "sum(n) > 3", "emit": emit}), numbers(1..=4));
    assert_eq!(table(&found, "type rule mean text"), json!([["alert", "1", 3.5, "2 from 3 {odd: 1}"]]));
    assert_eq!(found[0].get("gone"), None);
}

#[test]
fn suppress_drops_a_keys_matches_until_its_time_has_passed() {
    assert_eq!(column(&at_once(json!({"by": "k", "suppress": "1h"}), numbers(1..=5)), "events/0/n"), json!([1, 2]));
    let daemon = Daemon::start("");
    let mut consumer = daemon.consumer("tcp", json!({"suppress": "20ms"}));
    for n in [1, 2] {
        daemon.publish(json!({"n": n}).to_string());
        assert_eq!(column(&consumer.outlast("20ms"), "event/events/0/n"), json!([n]));
    }
}

#[test]
fn select_computes_fields_of_events_and_of_matches() {
    let select = json!({"double": "n * 2", "big": "n > 1", "at": "$seq", "gone": "x + 1"});
    let expected = [json!({"double": 2, "big": false, "at": 1}), json!({"double": 4, "big": true, "at": 2})];
    assert_eq!(at_once(json!({"select": select}), numbers(1..=2)), expected);
    let spec = json!({"count": 2, "select": {"span": "events[1].n - events[0].n", "size": "len(events)"}});
    assert_eq!(at_once(spec, numbers(1..=2)), [json!({"span": 1, "size": 2})]);
}

#[test]
fn holds_is_raised_on_an_idle_stream_and_cleared_by_an_event() {
    let spec = json!({"holds": "t > 80", "for": "30ms", "all_clear": true});
    let (found, delay, then) = after_a_wait(spec, json!({"t": 90}), json!({"t": 70}));
    assert_eq!((pick(&found, "state events"), delay), (json!(["raised", [{"t": 90}]]), 30_000));
    assert_eq!(table(&then, "event/state event/events"), json!([["cleared", [{"t": 70}]]]));
}

#[test]
fn silence_is_raised_on_an_idle_stream_and_cleared_by_an_event() {
    let spec = json!({"by": "k", "silence": "30ms", "all_clear": true, "select": {"is": "state", "time": "time"}});
    let (found, delay, then) = after_a_wait(spec, json!({"k": "a"}), json!({"k": "a"}));
    assert_eq!((pick(&found, "is k"), delay), (json!(["raised", null]), 30_000));
    assert_eq!(column(&then, "event/is"), json!(["cleared"]));
}

#[test]
fn an_overdue_group_is_reported_on_an_idle_stream() {
    let spec = json!({"all": ["a", "b", "c"], "within": "30ms", "overdue": true});
    let (found, delay, then) = after_a_wait(spec, json!({"b": true}), json!({"a": true, "c": true}));
    assert_eq!((pick(&found, "missing count"), delay, then), (json!([[1, 3], 1]), 30_000, vec![]));
}

#[test]
fn a_summary_comes_at_the_end_of_its_period_on_an_idle_stream() {
    let spec = json!({"summarize": "30ms", "by": "k", "emit": {"peak": "{max(n)}"}});
    let (found, delay, _) = after_a_wait(spec, json!({"k": "a", "n": 7}), json!({}));
    assert_eq!((pick(&found, "k count peak events"), micros(&found["time"]) % 30_000), (json!(["a", 1, 7, null]), 0));
    assert!((1..=30_000).contains(&delay), "{delay}");
}

#[test]
fn keys_that_never_speak_are_missed_from_the_start_of_the_subscription() {
    let daemon = Daemon::start("");
    let mut consumer = daemon.consumer("tcp", json!({"by": "k", "silence": "20ms", "expect_keys": ["a", 2]}));
    assert_eq!(table(&consumer.outlast("60ms"), "seq event/k event/count"), json!([[0, "a", 0], [0, 2, 0]]));
}

#[test]
fn late_events_are_put_in_order_on_an_idle_stream() {
    let daemon = Daemon::start("");
    let mut consumer = daemon.consumer("tcp", json!({"sequence": ["a", "b"], "time_field": "ts", "lateness": "50ms"}));
    daemon.publish(ndjson(json!([{"b": true, "ts": 1_800_000_002}, {"a": true, "ts": 1_800_000_001}])));
    let expected = json!(["2027-01-15T08:00:02.000000Z", 1_800_000_001]);
    assert_eq!(pick(&consumer.read(), "event/time event/events/0/ts"), expected);
}
