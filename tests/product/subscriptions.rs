//! What `SUB` takes, and what a subscription then brings.

use crate::support::*;

const RULES: &str = r#"
    rule = [
      { name = "hot", where = "value > 70" },
      { name = "even", where = "value % 2 == 0" },
      { name = "pair", from = "hot", sequence = [{ where = "true", times = 2 }] },
    ]
"#;

fn values(values: &[u32]) -> String {
    values.iter().map(|value| format!("{{\"value\":{value}}}\n")).collect()
}

/// What one subscription has in `lines`, at `path`.
fn of(lines: &[Value], id: &str, path: &str) -> Value {
    column(&lines.iter().filter(|line| line["sub"] == id).cloned().collect::<Vec<_>>(), path)
}

#[test]
fn each_form_of_sub_gets_an_id_and_sees_what_follows() {
    for scheme in ["tcp", "unix"] {
        let daemon = Daemon::start("");
        daemon.publish(values(&[99]));
        let mut wire = daemon.open(scheme);
        let commands = ["SUB", r#"sub{"id":"2","where":"value == 2"}"#, "Sub value > 1", r#"SUB {"name":"named"}"#];
        let replies = commands.map(|command| wire.ok(command));
        assert_eq!(table(&replies, "id seq"), json!([["1", 1], ["2", 1], ["3", 1], ["named", 1]]));
        daemon.publish(values(&[1, 2, 3]));
        let lines = wire.drain();
        let seen = ["1", "2", "3", "named"].map(|id| of(&lines, id, "event/value"));
        assert_eq!(json!(seen), json!([[1, 2, 3], [2], [2, 3], [1, 2, 3]]));
    }
}

#[test]
fn a_subscription_is_replaced_at_one_point_in_a_running_stream() {
    let daemon = Daemon::start("");
    let spec = |parity: u64| json!({"id": "s", "where": format!("$seq % 2 == {parity}")});
    let mut consumer = daemon.consumer("tcp", spec(0));
    let mut supplier = daemon.on_lane("low");
    for round in 1..=50 {
        supplier.write("{}\n".repeat(200));
        consumer.send(format!("SUB {}", spec(round % 2)));
    }
    supplier.ok("SYNC");
    let (replies, deliveries): (Vec<_>, Vec<_>) = consumer.drain().into_iter().partition(|line| line["ok"] == "SUB");
    let changes: Vec<u64> = replies.iter().map(|reply| reply["seq"].as_u64().unwrap()).collect();
    let wanted = |seq: &u64| seq % 2 == changes.partition_point(|change| change < seq) as u64 % 2;
    assert_eq!(changes.len(), 50);
    assert_eq!(column(&deliveries, "seq"), (1..=10_000).filter(wanted).collect::<Value>());
}

#[test]
fn an_invalid_replacement_keeps_the_old_subscription() {
    let daemon = Daemon::start("");
    let mut wire = daemon.consumer("tcp", json!({"id": "s", "where": "value == 1"}));
    for (key, value, code) in [("where", "value >", "bad_expression"), ("from", "nobody", "bad_rule")] {
        assert_eq!(wire.ask(format!("SUB {}", json!({"id": "s", key: value})))["error"], code);
    }
    daemon.publish(values(&[1, 2]));
    assert_eq!(table(&wire.drain(), "sub event/value"), json!([["s", 1]]));
}

#[test]
fn unsub_ends_one_subscription_of_this_connection() {
    let daemon = Daemon::start("");
    let (mut wire, mut other) = (daemon.consumer("tcp", ""), daemon.consumer("tcp", ""));
    wire.ok("SUB");
    assert_eq!(wire.ask(r#"UNSUB {"id":"1"}"#), json!({"ok": "UNSUB", "id": "1"}));
    for verb in ["UNSUB", "PAUSE", "RESUME"] {
        assert_eq!(pick(&wire.ask(format!(r#"{verb} {{"id":"1"}}"#)), "error command"), json!(["unknown_id", verb]));
    }
    daemon.publish("{}");
    assert_eq!([column(&wire.drain(), "sub"), column(&other.drain(), "sub")], [json!(["2"]), json!(["1"])]);
}

#[test]
fn a_paused_subscription_queues_until_it_is_resumed() {
    let daemon = Daemon::start("");
    let mut wire = daemon.consumer("tcp", "");
    wire.ok("SUB value == 2");
    assert_eq!(wire.ask(r#"PAUSE {"id":"1"}"#), json!({"ok": "PAUSE", "id": "1"}));
    daemon.publish(values(&[1, 2]));
    assert_eq!(table(&wire.drain(), "sub seq"), json!([["2", 2]]));
    assert_eq!(wire.ask(r#"RESUME {"id":"1"}"#), json!({"ok": "RESUME", "id": "1"}));
    assert_eq!(table(&wire.drain(), "sub seq"), json!([["1", 1], ["1", 2]]));
}

#[test]
fn ending_a_paused_subscription_announces_what_it_held() {
    let daemon = Daemon::start("");
    let mut wire = daemon.consumer("tcp", "");
    wire.write("PAUSE {\"id\":1}\n{}\n{}\nUNSUB {\"id\":1}\n");
    let gap = json!({"lost": 2, "first": 1, "last": 2, "reason": "unsubscribed"});
    assert_eq!(table(&wire.drain(), "ok gap"), json!([["PAUSE", null], [null, gap], ["UNSUB", null]]));
}

#[test]
fn select_delivers_only_the_fields_that_are_named_and_there() {
    let daemon = Daemon::start("");
    let mut wire = daemon.consumer("tcp", json!({"where": "secret", "select": ["host", "user.name", "none"]}));
    daemon.publish(r#"{"secret":true,"user":{"name":"ann","id":7},"host":["a"]}"#);
    assert_eq!(wire.read()["event"], json!({"host": ["a"], "user.name": "ann"}));
}

#[test]
fn expressions_and_meta_know_the_supplier() {
    let daemon = Daemon::start("");
    let filter = "$supplier == 'pump' and $peer == '127.0.0.1' and $lane == 'low' and $seq > 2";
    let mut consumer = daemon.consumer("unix", json!({"where": filter, "meta": true}));
    let mut supplier = daemon.connect();
    supplier.ok(r#"HELLO {"name":"pump","lane":"low"}"#);
    daemon.publish("{}");
    supplier.publish("{}\n{}");
    daemon.publish("{}");
    assert_eq!(table(&consumer.drain(), "seq supplier peer lane"), json!([[3, "pump", "127.0.0.1", "low"]]));
}

#[test]
fn from_chooses_among_suppliers_rules_and_named_filters() {
    let daemon = Daemon::start(RULES);
    let sources = [
        (json!(null), json!([1, 2, 3, 4, 5])),
        (json!("suppliers"), json!([1, 2, 3, 5])),
        (json!("pair"), json!([4])),
        (json!("hot"), json!([1, 3])),
        (json!(["hot", "even"]), json!([1, 2, 3])),
        (json!(["suppliers", "hot", "even", "pair"]), json!([1, 2, 3, 4, 5])),
    ];
    let consumers = sources.map(|(from, seqs)| (daemon.consumer("tcp", json!({"from": from})), from, seqs));
    daemon.publish(values(&[80, 2, 71, 1]));
    for (mut consumer, from, seqs) in consumers {
        assert_eq!(column(&consumer.drain(), "seq"), seqs, "from {from}");
    }
}

#[test]
fn a_subscriptions_match_is_its_own_and_takes_no_seq() {
    let daemon = Daemon::start("");
    let mut owner = daemon.consumer("tcp", json!({"id": "up", "by": "k", "sequence": ["n == 1", "n == 2"]}));
    let mut other = daemon.consumer("tcp", "");
    daemon.publish("{\"k\":\"a\",\"n\":1}\n{\"k\":\"b\",\"n\":2}\n{\"k\":\"a\",\"n\":2}\n{}");
    let lines = owner.drain();
    let events = json!([{"k": "a", "n": 1}, {"k": "a", "n": 2}]);
    let found = json!({
        "type": "up", "rule": "up", "time": lines[0]["time"], "k": "a", "key": {"k": "a"}, "count": 2, "events": events,
    });
    assert_eq!(table(&lines, "sub seq event"), json!([["up", 3, found]]));
    assert_eq!(table(&other.drain(), "seq event/rule"), json!([[1, null], [2, null], [3, null], [4, null]]));
}

#[test]
fn absence_fires_on_an_idle_stream() {
    let rule = r#"rule = [{ name = "lost", within = "50ms", sequence = ["a", { where = "b", absent = true }] }]"#;
    let own = json!({"within": "50ms", "sequence": ["a", {"where": "b", "absent": true}]});
    for (config, spec, seq) in [(rule, json!({"from": "lost"}), 2), ("", own, 1)] {
        let daemon = Daemon::start(config);
        let (mut consumer, mut witness) = (daemon.consumer("tcp", spec), daemon.consumer("tcp", "a"));
        daemon.on_lane("high").publish(r#"{"a":true}"#);
        let (cause, found) = (witness.read(), consumer.read());
        assert_eq!(pick(&found, "seq event/events"), json!([seq, [{"a": true}]]));
        let time = |of: &Value| of["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        assert_eq!(time(&found["event"]).duration_since(time(&cause)).as_millis_f64().round(), 50.0);
    }
}

#[test]
fn matches_keep_their_place_among_the_events_of_a_burst() {
    let daemon = Daemon::start(
        "rule = [{ name = 'odd', where = 'n % 2 == 1' }, { name = 'rare', sequence = 'n % 64 == 0' },
                 { name = 'often', sequence = 'n > 200 and n % 3 == 0' }]",
    );
    let specs = ["", "exists(n)", r#"{"from":["odd","rare"]}"#];
    let (mut expected, mut events) = ([Vec::new(), Vec::new(), Vec::new()], String::new());
    for n in 1..=400_u64 {
        events += &format!("{{\"n\":{n}}}\n");
        let outputs = [(true, json!(n)), (n % 64 == 0, json!("rare")), (n > 200 && n % 3 == 0, json!("often"))];
        for (_, output) in outputs.into_iter().filter(|output| output.0) {
            let line = json!([expected[0].len() + 1, output]);
            let gets = [true, output == n, output == "rare" || (output == n && n % 2 == 1)];
            expected.iter_mut().zip(gets).filter(|(_, gets)| *gets).for_each(|(lines, _)| lines.push(line.clone()));
        }
    }
    // One at a time, since what is wanted decides how a batch is made.
    for (round, (spec, expected)) in (0..).zip(specs.iter().zip(&expected)) {
        let mut consumer = daemon.on_lane("low");
        let before = consumer.ok(format!("SUB {spec}"))["seq"].as_u64().unwrap();
        daemon.publish(&events);
        let summary = |line: &Value| {
            json!([line["seq"].as_u64().unwrap() - before, line["event"].get("n").unwrap_or(&line["event"]["rule"])])
        };
        assert_eq!(&consumer.drain().iter().map(summary).collect::<Vec<_>>(), expected, "round {round}");
        consumer.ok(r#"UNSUB {"id":"1"}"#);
    }
}
