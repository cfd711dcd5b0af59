//! The exact fields of each kind of match.

use serde_json::{Value, json};

use super::{Bench, time_text};

/// Sends `events` a second apart from 1, and expects matches with these times and further fields.
#[track_caller]
fn check(keys: &str, events: &[Value], expected: &[(i64, Value)]) {
    let mut bench = Bench::new(&format!("rule = {{ name = 'r', {keys} }}"));
    (1..).zip(events).for_each(|(at, event)| bench.send(at, event));
    bench.advance(12);
    let whole = |(at, fields): &(i64, Value)| {
        let mut whole = json!({"type": "r", "rule": "r", "time": time_text(*at)});
        whole.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        whole
    };
    let found: Vec<Value> = bench.matches.into_iter().map(|found| found.1).collect();
    assert_eq!(found, Vec::from_iter(expected.iter().map(whole)));
}

#[test]
fn an_alarms_state_hides_a_key_of_that_name() {
    let (on, off) = (json!({"state": "ohio", "a": true}), json!({"state": "ohio"}));
    let alarm = |state, event| json!({"state": state, "key": {"state": "ohio"}, "count": 1, "events": [event]});
    let expected = [(1, alarm("raised", &on)), (2, alarm("cleared", &off))];
    check("by = 'state', holds = 'a', all_clear = true", &[on, off], &expected);
}

#[test]
fn other_shapes_repeat_a_key_called_state_or_missing() {
    let events = [json!({"state": "ohio", "missing": 0})];
    let expected = json!({"state": "ohio", "missing": 0, "key": events[0], "count": 1, "events": events});
    check("by = ['state', 'missing'], all = 'true'", &events, &[(1, expected)]);
}

#[test]
fn an_overdue_groups_missing_steps_hide_a_key_of_that_name() {
    let events = [json!({"missing": "x", "b": true})];
    let expected = json!({"missing": [1, 3], "key": {"missing": "x"}, "count": 1, "events": events});
    check("by = 'missing', all = ['a', 'b', 'c'], within = '5s', overdue = true", &events, &[(6, expected)]);
}

#[test]
fn an_emitted_field_hides_a_key_of_its_name_unless_it_is_left_out() {
    let form = |top| json!({"k": top, "key": {"k": "own"}, "count": 1, "events": []});
    let events = [json!({"k": "own", "v": "emitted"}), json!({"k": "own"})];
    check("by = 'k', evidence = 0, emit.k = '{v}'", &events, &[(1, form("emitted")), (2, form("own"))]);
}

#[test]
fn named_expressions_name_the_keys_fields() {
    let events = [json!({"h": "WEB", "p": 81}), json!({"h": "web", "p": 99})];
    let expected =
        json!({"host": "web", "low": true, "key": {"host": "web", "low": true}, "count": 2, "events": events});
    check("by = { host = 'lower(h)', low = 'p < 100' }, count = 2", &events, &[(2, expected)]);
}

#[test]
fn a_key_that_never_spoke_has_no_events() {
    let expected = json!({"a": "x", "b": 7, "state": "raised", "key": {"a": "x", "b": 7}, "count": 0, "events": []});
    check("by = ['a', 'b'], silence = '5s', expect_keys = [['x', 7.0]]", &[], &[(5, expected)]);
}

#[test]
fn a_summary_has_no_list_of_events_and_a_tick_an_empty_one() {
    let summaries = [(5, json!({"key": {}, "count": 1})), (10, json!({"key": {}, "count": 0}))];
    check("summarize = '5s', empty = true", &[json!({})], &summaries);
    check("every = '10s'", &[json!({})], &[(10, json!({"key": {}, "count": 0, "events": []}))]);
}

#[test]
fn values_change_and_differ_as_equality_has_it() {
    let events = json!([{"v": {"a": 1, "b": 2}}, {"v": {"b": 2.0, "a": 1}}, {"v": null}, {"v": "1"}]);
    let expected = [(4, json!({"key": {}, "count": 2, "events": [events[1], events[3]]}))];
    check("changed = 'v'", events.as_array().unwrap(), &expected);
    check("count = 2, distinct = 'v'", events.as_array().unwrap(), &expected);
}
