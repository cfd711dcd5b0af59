//! Templates in `emit`, and what they can read.

use serde_json::{Value, json};

use super::{Bench, rule_set, second};
use crate::event::{EventLimits, Supplier};

/// What `filling` comes to, if anything, in a match of `event` alone.
fn filled(filling: &str, event: &Value) -> Option<Value> {
    let mut bench = Bench::new(&format!("rule = {{ name = 'r', emit.x = {filling} }}"));
    bench.send(0, event);
    bench.matches[0].1.get("x").cloned()
}

#[test]
fn one_expression_alone_keeps_its_type() {
    for value in [json!(5), json!(-0.5), json!(u64::MAX), json!("5"), json!(false), json!([1, null]), json!({"a": {}})]
    {
        assert_eq!(filled("'{v}'", &json!({"v": value})), Some(value));
    }
    let event = json!({"v": 3});
    let computed = ["'{ v / 2 }'", "'{v > 2}'", "'{v} '", "'{v}{v}'"].map(|filling| filled(filling, &event).unwrap());
    assert_eq!(computed, [json!(1.5), json!(true), json!("3 "), json!("33")]);
}

#[test]
fn text_takes_values_as_json_and_doubled_braces_as_braces() {
    let event = json!({"s": "é \"q\"\n", "n": 2.5, "a": [1, "x"], "b": true});
    for (filling, text) in [
        ("'<{s}>'", "<é \"q\"\n>"),
        ("'{n} {a} {b}'", r#"2.5 [1,"x"] true"#),
        ("'{{n}}'", "{n}"),
        ("'{{{n}}}'", "{2.5}"),
        (r#"'{"}"}{{'"#, "}{"),
        ("'<{nothing}>'", "<>"),
        ("''", ""),
    ] {
        assert_eq!(filled(filling, &event), Some(json!(text)), "{filling}");
    }
}

#[test]
fn a_missing_value_is_left_out_at_any_depth() {
    let event = json!({"n": 1, "z": null});
    assert_eq!(["'{z}'", "'{nothing}'", "'{n / 0}'"].map(|filling| filled(filling, &event)), [None, None, None]);
    let nested =
        filled("{ a = '{z}', b = ['{z}', '{n}', '{z}', { c = '{z}' }, 2.5], d = { e = 'n={n}', f = true } }", &event);
    assert_eq!(nested, Some(json!({"b": [1, {}, 2.5], "d": {"e": "n=1", "f": true}})));
}

#[test]
fn an_emitted_type_that_is_missing_leaves_the_rules_name() {
    let mut bench = Bench::new("rule = { name = 'r', emit.type = '{t}' }");
    bench.send_slice(0, &[json!({"t": "alert"}), json!({})]);
    assert_eq!([bench.each("type"), bench.each("rule")], [json!(["alert", "r"]), json!(["r", "r"])]);
}

#[test]
fn a_bare_field_reads_the_key_and_inside_an_aggregate_each_event() {
    let mut bench = Bench::new(
        "rule = { name = 'r', by.v = 'abs(v)', count = 2, emit.x = ['{v}', '{n}', '{$first.v}', '{sum(v)}', '{$first}'] }",
    );
    bench.send_slice(0, &[json!({"v": -3, "n": 1}), json!({"v": -3, "n": 2})]);
    assert_eq!(bench.each("x"), json!([[3, 2, -3, -6, {"v": -3, "n": 1}]]));
}

#[test]
fn aggregates_take_only_numbers_and_keep_integers_exact() {
    let mut bench = Bench::new(
        "rule = { name = 'r', count = 3, emit.x = { s = '{sum(v)}', l = '{min(v)}', h = '{max(v)}', c = '{count(v > 0)}' } }",
    );
    let values = json!([9007199254740993_u64, "7", 2, [1], null, true, 0.5, -2, 1]);
    values.as_array().unwrap().iter().for_each(|value| bench.send(0, &json!({"v": value})));
    let exact = json!({"s": 9007199254740995_u64, "l": 2, "h": 9007199254740993_u64, "c": 2});
    assert_eq!(bench.each("x"), json!([exact, {"s": 0, "c": 1}, {"s": -0.5, "l": -2, "h": 1, "c": 2}]));
}

#[test]
fn a_long_run_is_aggregated_whole_though_few_events_are_kept() {
    for last_step in ["e", "e and $start.v == -1"] {
        let mut bench = Bench::new(&format!(
            "[[rule]]\nname = 'r'\nevidence = 1
             sequence = [{{ where = 's', as = 'start' }}, {{ where = 'v > 0', repeat = true, as = 'run' }},
                         {{ where = 'm', as = 'middle' }}, {{ where = 'w', repeat = true }}, '{last_step}']
             emit.x = ['{{$count}}', '{{sum(v)}}', '{{$first.v}}', '{{$start.v}}', '{{$run.v}}', '{{$middle.m}}']"
        ));
        bench.send(0, &json!({"s": true, "v": -1}));
        (1..=1000).for_each(|v| bench.send(0, &json!({"v": v})));
        bench.send(0, &json!({"m": true}));
        (0..1000).for_each(|_| bench.send(0, &json!({"w": true})));
        assert!(bench.state().state_bytes < 32 << 10, "{last_step}: {:?}", bench.state());
        bench.send(0, &json!({"e": true}));
        assert_eq!(bench.each("x"), json!([[2003, 500_499, -1, -1, 1000, true]]), "{last_step}");
    }
}

#[test]
fn events_give_way_before_emitted_fields_and_a_field_that_cannot_fit_goes_whole() {
    let rule = "rule = { name = 'r', emit = { twice = '{s}{s}', n = 1 } }";
    let mut bench = Bench::with_limits(rule, EventLimits { bytes: 400, depth: 4 });
    let texts = [10, 120, 200].map(|length| "x".repeat(length));
    texts.iter().for_each(|text| bench.send(0, &json!({"s": text})));
    assert_eq!(bench.each("twice"), json!([texts[0].repeat(2), texts[1].repeat(2), null]));
    assert_eq!(bench.each("events"), json!([[{"s": texts[0]}], [], [{"s": texts[2]}]]));
    assert_eq!([bench.each("n"), bench.each("truncated")], [json!([1, 1, 1]), json!([null, true, true])]);
}

#[test]
fn a_match_is_truncated_only_if_it_would_be_too_large() {
    let rule = "rule = { name = 'r', by = 'k', evidence = 0, emit = { type = 't.{k}', a = ['{s}'], b = '<{s}>' } }";
    let found = |bytes| {
        let mut bench = Bench::with_limits(rule, EventLimits { bytes, depth: 4 });
        bench.send(0, &json!({"k": "key", "s": "\"quoted\" text"}));
        bench.matches.remove(0).1
    };
    let whole = found(1000);
    let needed = whole.to_string().len();
    (120..needed).for_each(|bytes| assert_eq!(found(bytes)["truncated"], true, "{bytes}"));
    (needed..needed + 30).for_each(|bytes| assert_eq!(found(bytes), whole, "{bytes} for {needed}"));
}

#[test]
fn an_emitted_field_that_would_be_too_deep_is_left_out() {
    let rule = "rule = { name = 'r', evidence = 0, emit = { flat = '{v}', nested = [['{v}']] } }";
    let mut bench = Bench::with_limits(rule, EventLimits { bytes: 1000, depth: 4 });
    bench.send_slice(0, &[json!({"v": [1]}), json!({"v": [[[1]]]})]);
    assert_eq!([bench.each("flat"), bench.each("nested")], [json!([[1], [[[1]]]]), json!([[[[1]]], null])]);
    assert_eq!(bench.each("truncated"), json!([null, true]));
}

/// What `after` comes to when it replaces `before` between a count's last event but one and its last.
fn after_an_edit(before: &str, after: &str) -> Value {
    let rule = |emit: &str| format!("rule = {{ name = 'r', count = 3, evidence = 1, emit.x = {emit} }}");
    let mut bench = Bench::new(&rule(before));
    (1..3).for_each(|v| bench.send(v, &json!({"v": v})));
    bench.reload(second(3), &rule_set(&rule(after)).unwrap());
    bench.send(3, &json!({"v": 3}));
    bench.each("x")
}

#[test]
fn an_edited_emit_keeps_what_has_been_gathered() {
    let found = after_an_edit("['{sum(v)}', '{min(v)}', '{$first}']", "['{min(v)}', '{sum(v)}', '{$first.v}', '{v}']");
    assert_eq!(found, json!([[1, 6, 1, 3]]));
}

/// The rule may keep its state or start afresh, but not report less than it says.
#[test]
fn an_edited_emit_that_reads_more_of_old_events_gives_no_wrong_value() {
    let first = after_an_edit("1", "'{$first.v}'");
    let rule = |emit: &str| format!("rule = {{ name = 'r', silence = '5s', by = 'k', emit.x = {emit} }}");
    let mut bench = Bench::new(&rule("1"));
    bench.submit(&[(1, &json!({"k": 1}), &Supplier { peer: Some("192.0.2.7".into()), ..Supplier::default() })]);
    bench.reload(second(2), &rule_set(&rule("['{$time}', '{$peer}']")).unwrap());
    bench.advance(60);
    // The old rule had no need to note where its events came from.
    assert_eq!([first, bench.each("x")], [json!([1]), json!([[]])]);
}
