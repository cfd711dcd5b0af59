//! `subscribe` limits all that a user's subscriptions can see.

use super::*;

const RULES: &str = r#"
[journal]
path = 'journal'
[[rule]]
name = 'last'
by = 'k'
keep_latest = true
[[rule]]
name = 'pair'
by = 'g'
count = 2
keep_latest = true
[[rule]]
name = 'above'
from = 'pair'
count = 1
"#;

fn daemon() -> Daemon {
    start(&[RULES, &user("ann", "subscribe = 'open or exists(rule)'"), &user("all", "subscribe = true")])
}

fn publish(daemon: &Daemon) {
    let events = json!([{"k": 1, "g": 1, "open": true}, {"k": 2, "g": 1, "word": "hush"}, {"k": 3, "open": true}]);
    daemon.control().publish(ndjson(events));
}

#[test]
fn hidden_events_are_in_no_filter_shape_history_or_current_value() {
    let daemon = daemon();
    let specs = [
        (json!({"from": "suppliers"}), json!([1, 3])),
        (json!({"from": "suppliers", "count": 2, "emit": {"k": "{sum(k)}"}}), json!([4])),
        (json!({"from": "suppliers", "where": "word == 'hush'", "count": 1}), json!([])),
        (json!({"from": "last", "group": "g"}), json!([1, 3])),
    ];
    let later = [json!({"from": "suppliers", "since": 0}), json!({"from": "last", "current": true})];
    let subscribe = |spec: &Value| {
        let mut wire = daemon.log_in("ann");
        wire.ok(format!("SUB {spec}"));
        wire
    };
    let mut wires: Vec<Wire> = specs.iter().map(|spec| subscribe(&spec.0)).collect();
    publish(&daemon);
    wires.extend(later.iter().map(subscribe));
    for (wire, (spec, expected)) in
        wires.iter_mut().zip(specs.into_iter().chain(later.map(|spec| (spec, json!([1, 3])))))
    {
        assert_eq!(column(&wire.drain(), "event/k"), expected, "{spec}");
    }
    let mut ann = daemon.log_in("ann");
    assert_eq!(
        [1, 2].map(|k| ann.ok(format!(r#"LATEST {{"rule":"last","key":{k}}}"#))["seq"].clone()),
        [json!(1), json!(null)]
    );
    let password = daemon.folder.write("password", "ann-secret\r\n");
    let got = daemon.run("tcp", &["get", "last", "--user", "ann", "--password-file", &password], "").expect(0);
    assert_eq!(column(&got.lines(), "k"), json!([1, 3]));
}

#[test]
fn a_match_is_delivered_without_the_events_that_are_hidden() {
    let daemon = daemon();
    let [mut live, mut whole, mut late] = ["ann", "all", "ann"].map(|name| daemon.log_in(name));
    for wire in [&mut live, &mut whole] {
        wire.ok("SUB");
    }
    publish(&daemon);
    late.ok(r#"SUB {"since":0}"#);
    let paths = "seq event/count event/withheld event/events/0/k event/events/1/k event/events/0/withheld";
    let none = [Value::Null, Value::Null, Value::Null, Value::Null, Value::Null];
    let plain = |seq: u64| Value::from_iter([json!(seq)].into_iter().chain(none.clone()));
    for wire in [&mut live, &mut late] {
        let lines = wire.drain();
        assert_eq!(
            table(&lines, paths),
            json!([plain(1), [3, 2, 1, 1, null, null], [4, 1, null, null, null, 1], plain(5)])
        );
        assert!(!json!(lines).to_string().contains("hush"));
    }
    assert_eq!(pick(&whole.drain()[2], paths), json!([3, 2, null, 1, 2, null]));
    assert_eq!(pick(&late.ok(r#"LATEST {"rule":"pair","key":1}"#), "event/withheld event/events/1"), json!([1, null]));
    late.ok(r#"SUB {"from":"pair","current":true}"#);
    assert_eq!(table(&late.drain(), "event/withheld event/events/1"), json!([[1, null]]));
}

#[test]
fn no_filter_selection_or_shape_reads_what_is_withheld() {
    for (history, lane) in [(None, "normal"), (None, "low"), (Some(0), "normal")] {
        let daemon =
            start(&[RULES, &user("ann", &format!("subscribe = 'open or rule == \"pair\"'\nlanes = '{lane}'"))]);
        let mut ann = daemon.log_in("ann");
        history.inspect(|_| publish(&daemon));
        let mut specs = vec![
            json!({"id": "probe", "where": "events.word == 'hush'", "since": history}),
            json!({"id": "short", "where": "len(events) == 1", "select": ["events.word", "count"], "since": history}),
        ];
        specs.extend(
            history.is_none().then(|| json!({"id": "shape", "from": "pair", "emit": {"word": "{events.word}"}})),
        );
        let mut lines = Vec::new();
        for spec in &specs {
            ann.ok(format!("SUB {spec}"));
            lines.extend(ann.drain());
        }
        history.is_none().then(|| publish(&daemon));
        lines.extend(ann.drain());
        assert_eq!(column(&lines, "sub"), column(&specs[1..], "id"));
        assert_eq!(lines[0]["event"], json!({"count": 2}));
        assert!(!json!(lines).to_string().contains("hush"));
    }
}

#[test]
fn a_permission_on_the_sender_withholds_what_a_match_carries() {
    let daemon = start(&[RULES, &user("ann", "subscribe = 'not ($user == \"bob\")'"), &user("bob", "publish = true")]);
    let mut ann = daemon.log_in("ann");
    ann.ok(r#"SUB {"from":["suppliers","pair"]}"#);
    daemon.log_in("bob").publish("{\"g\":1}\n{\"g\":1}");
    assert_eq!(table(&ann.drain(), "event/rule event/events event/withheld"), json!([["pair", [], 2]]));
}
