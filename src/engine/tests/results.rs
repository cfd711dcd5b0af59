//! The order and size of matches, and the limits on state.

use serde_json::json;

use super::Bench;
use crate::event::EventLimits;

#[test]
fn a_match_repeats_its_key_unless_the_name_is_taken() {
    let mut bench = Bench::new("rule = { name = 'r', by = ['a.b', 'type', '$lane'], sequence = ['true', 'true'] }");
    let events = [json!({"a": {"b": 30.0}, "type": "x"}), json!({"a.b": 30, "type": "x"})];
    bench.send(1, &events[0]);
    bench.send(2, &events[1]);
    let expected = json!({"type": "r", "rule": "r", "time": "1970-01-01T00:00:02.000000Z", "a.b": 30, "lane": "normal",
        "key": {"a.b": 30, "type": "x", "lane": "normal"}, "count": 2, "events": events});
    assert_eq!(bench.matches, [(3, expected)]);
}

#[test]
fn events_without_a_usable_key_are_counted() {
    let mut bench = Bench::new("rule = { name = 'r', by = 'k', sequence = 'true' }");
    for key in [json!(null), json!([1]), json!({}), json!("1"), json!(1), json!(true)] {
        bench.send(0, &json!({"k": key}));
    }
    assert_eq!((bench.each("k"), bench.state().skipped), (json!(["1", 1, true]), 3));
}

#[test]
fn matches_come_in_rule_order_before_those_they_cause() {
    let mut bench = Bench::new(
        "rule = [{ name = 'child', from = 'first', sequence = 'true' }, { name = 'first', sequence = 'a' },
                 { name = 'second', sequence = 'a' }]",
    );
    bench.send(0, &json!({"a": true}));
    assert_eq!(bench.each("rule"), json!(["first", "second", "child"]));
    assert_eq!(bench.matches.iter().map(|found| found.0).collect::<Vec<_>>(), [2, 3, 4]);
}

#[test]
fn an_event_is_seen_once_through_any_number_of_filters() {
    let mut bench = Bench::new(
        "rule = [{ name = 'r', from = ['x', 'y', 'x'], sequence = ['true', 'true'] },
                 { name = 'x', from = 'y', where = 'n > 1' }, { name = 'y', where = 'n > 0' }]",
    );
    (0..4).for_each(|n| bench.send(0, &json!({"n": n * 2})));
    assert_eq!(bench.each("events"), json!([[{"n": 2}, {"n": 4}]]));
}

#[test]
fn timers_fire_in_time_order_and_ties_as_they_were_set() {
    let rule = |name, first, within| {
        format!(
            "{{ name = '{name}', within = '{within}s', sequence = ['{first}', {{ where = 'no', absent = true }}] }},"
        )
    };
    let mut bench =
        Bench::new(&format!("rule = [{}{}{}]", rule("late", "b", 4), rule("early", "a", 5), rule("short", "b", 1)));
    bench.send(0, &json!({"a": true}));
    bench.send(1, &json!({"b": true}));
    bench.advance(5);
    assert_eq!(bench.each("rule"), json!(["short"]));
    bench.advance(6);
    assert_eq!(bench.each("rule"), json!(["short", "early", "late"]));
}

#[test]
fn a_late_timer_still_finds_what_was_pending_at_its_own_time() {
    let mut bench = Bench::new(
        "rule = [{ name = 'quiet', within = '2s', sequence = ['a', { where = 'b', absent = true }] },
                 { name = 'both', from = ['suppliers', 'quiet'], within = '3s', sequence = ['a', 'exists(rule)'] }]",
    );
    bench.send(0, &json!({"a": true}));
    bench.machine.sweep(super::second(60), usize::MAX);
    bench.advance(60);
    assert_eq!(bench.each("rule"), json!(["quiet", "both"]));
}

#[test]
fn a_match_drops_its_oldest_events_to_stay_within_the_limits() {
    let rule = "rule = { name = 'r', sequence = { where = 'true', times = 3 } }";
    for bytes in 130..190 {
        let mut bench = Bench::with_limits(rule, EventLimits { bytes, depth: 4 });
        (0..3).for_each(|n| bench.send(0, &json!({"n": n, "pad": "xxxxxxxxxx"})));
        let found = &bench.matches[0].1;
        let carried = found["events"].as_array().unwrap().len();
        assert_eq!((carried == 3, found["truncated"] == true), (bytes >= 171, bytes < 171), "{bytes}");
        assert!(carried == 0 || found["events"][carried - 1]["n"] == 2);
    }
    let mut bench = Bench::with_limits(rule, EventLimits { bytes: 1000, depth: 4 });
    [json!({}), json!({"a": [[]]}), json!({"a": []})].iter().for_each(|event| bench.send(0, event));
    assert_eq!(
        [bench.each("events"), bench.each("truncated"), bench.each("count")],
        [json!([[{"a": []}]]), json!([true]), json!([3])]
    );
}

#[test]
fn a_very_long_key_gives_way_too() {
    let rule = "rule = { name = 'r', by = 'k', evidence = 0, sequence = 'true' }";
    let mut bench = Bench::with_limits(rule, EventLimits { bytes: 200, depth: 4 });
    let keys = [30, 60, 170].map(|length| "x".repeat(length));
    keys.iter().for_each(|key| bench.send(0, &json!({"k": key})));
    assert_eq!(bench.each("k"), json!([keys[0], null, null]));
    assert_eq!(bench.each("key"), json!([{"k": keys[0]}, {"k": keys[1]}, {}]));
    assert_eq!(bench.each("truncated"), json!([null, true, true]));
}

#[test]
fn a_filter_on_seq_counts_the_matches_earlier_in_its_slice() {
    let mut bench =
        Bench::new("rule = [{ name = 'each', sequence = 'n == 1' }, { name = 'third', sequence = '$seq == 3' }]");
    bench.send_slice(0, &[json!({"n": 1}), json!({"n": 2}), json!({"n": 3})]);
    assert_eq!(bench.each("events"), json!([[{"n": 1}], [{"n": 2}]]));
}

#[test]
fn many_keys_match_alike_in_slices() {
    let mut bench = Bench::new("rule = { name = 'r', by = 'k', sequence = ['s == 1', 's == 2'] }");
    for step in [1, 2] {
        let events: Vec<_> = (0..5000).map(|key| json!({"k": key, "s": step})).collect();
        events.chunks(64).for_each(|slice| bench.send_slice(0, slice));
    }
    assert_eq!((bench.each("k"), bench.state().keys), ((0..5000).collect(), 0));
}

#[test]
fn the_least_recently_used_key_is_evicted_and_its_timer_does_not_fire() {
    let mut bench = Bench::new(
        "rule = { name = 'r', by = 'k', max_keys = 2, within = '9s', sequence = ['a', { where = 'b', absent = true }] }",
    );
    ["x", "y", "x", "z"].iter().for_each(|key| bench.send(0, &json!({"a": true, "k": key})));
    bench.advance(10);
    assert_eq!((bench.each("k"), bench.state().evicted), (json!(["x", "x", "z"]), 1));
}

#[test]
fn a_large_event_that_displaces_only_expired_keys_evicts_nothing() {
    let mut bench = Bench::new("rule = { name = 'r', by = 'k', max_memory = '8KiB', within = '5s', count = 2 }");
    (0..20).for_each(|key| bench.send(0, &json!({"k": key})));
    bench.send(6, &json!({"k": "large", "pad": "x".repeat(7000)}));
    assert_eq!(bench.state().evicted, 0);
}

#[test]
fn expired_keys_make_room_before_live_ones() {
    let mut bench = Bench::new("rule = { name = 'r', by = 'k', max_keys = 9, within = '5s', sequence = ['a', 'b'] }");
    (0..9).for_each(|key| bench.send(0, &json!({"a": true, "k": key})));
    (9..18).for_each(|key| bench.send(6, &json!({"a": true, "k": key})));
    assert_eq!((bench.state().keys, bench.state().evicted), (9, 0));
}

#[test]
fn the_oldest_attempt_at_the_most_crowded_step_is_evicted() {
    for last_step in ["c", "c and $start.a"] {
        let steps = format!("[{{ where = 'a', as = 'start' }}, 'b', '{last_step}']");
        let mut bench =
            Bench::new(&format!("rule = {{ name = 'r', max_attempts = 3, within = '9s', sequence = {steps} }}"));
        for (at, letter) in [(0, "a"), (0, "b"), (1, "a"), (2, "a"), (3, "a"), (10, "b"), (10, "c")] {
            bench.send(at, &json!({letter: true, "at": at}));
        }
        assert_eq!((&bench.matches[0].1["events"][0]["at"], bench.state().evicted), (&json!(2), 1), "{last_step}");
        (0..100).for_each(|_| bench.send(10, &json!({"a": true})));
        assert_eq!(bench.state().evicted, 1 + 97, "{last_step}");
    }
}

#[test]
fn one_flooded_key_stays_within_max_memory_and_still_matches() {
    let mut bench = Bench::new(
        "rule = { name = 'r', max_memory = '8KiB', sequence = [{ where = 'a', times = 5, repeat = true }, 'b'] }",
    );
    for _ in 0..2000 {
        bench.send(0, &json!({"a": true}));
        assert!(bench.state().state_bytes <= 8192);
    }
    bench.send(0, &json!({"b": true}));
    assert_eq!(bench.matches.len(), 1);
}

#[test]
fn collected_events_beyond_the_evidence_are_only_counted() {
    let mut bench =
        Bench::new("rule = { name = 'r', evidence = 2, sequence = ['s', { where = 'n > 0', repeat = true }, 'e'] }");
    bench.send(0, &json!({"s": true}));
    (1..=5000).for_each(|n| bench.send(0, &json!({"n": n})));
    assert!(bench.state().state_bytes < 8192);
    bench.send(0, &json!({"e": true}));
    assert_eq!([bench.each("count"), bench.each("events")], [json!([5002]), json!([[{"n": 5000}, {"e": true}]])]);
}
