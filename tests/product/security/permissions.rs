//! What each user may do, and what a reload changes of that.

use super::*;

const RULE: &str = "[journal]\npath = 'journal'\n[[rule]]\nname = 'r'\nby = 'k'\nkeep_latest = true";

#[test]
fn every_command_is_tried_as_an_anonymous_a_limited_and_an_admin_user() {
    let daemon = start(&[
        RULE,
        &user("mute", ""),
        &user("limited", "publish = 'k == 1'\nsubscribe = 'k == 1'"),
        &user("admin", "publish = true\nsubscribe = true\nadmin = true\nlanes = ['high', 'normal']"),
    ]);
    // By anonymous, mute, limited and admin: `+` is success, `-` is `denied`, `?` is `unknown_id`, and `!` is `bad_command`.
    let table = [
        ("HELLO", "-+++"),
        (r#"HELLO {"lane":"high"}"#, "---+"),
        (r#"HELLO {"lane":"low"}"#, "----"),
        (r#"HELLO {"user":"admin"}"#, "---+"),
        ("PING", "-+++"),
        (r#"SUB {"id":"s","durable":"d","pull":true}"#, "--++"),
        (r#"SUB {"where":"false","lane":"high"}"#, "---+"),
        (r#"PAUSE {"id":"s"}"#, "-?++"),
        (r#"RESUME {"id":"s"}"#, "-?++"),
        (r#"PULL {"id":"s"}"#, "-?++"),
        (r#"ACK {"id":"s","seq":0}"#, "-?++"),
        (r#"NAK {"id":"s","n":1}"#, "-!!!"),
        ("LINK", "----"),
        (r#"UNSUB {"id":"s"}"#, "-?++"),
        ("DURABLES", "-+++"),
        ("MEMBERS", "-+++"),
        (r#"FORGET {"durable":"d","user":"other"}"#, "---?"),
        (r#"FORGET {"durable":"d"}"#, "-?++"),
        (r#"LATEST {"rule":"r","key":1}"#, "--++"),
        ("STATUS", "-+++"),
        ("CATALOGUE", "--++"),
        // `k == 1` does not cover every event of the type.
        (r#"REGISTER {"type":"t"}"#, "---+"),
        (r#"UNREGISTER {"type":"t"}"#, "---+"),
        (r#"EXPLAIN {"rule":"r"}"#, "---+"),
        ("RELOAD", "---+"),
        ("SYNC", "-+++"),
        (r#"INTEREST {"version":1}"#, "-!!!"),
        ("{\"k\":1}\nPING", "--++"),
        ("{\"k\":2}\nPING", "---+"),
        (r#"SUB {"where":"false","overflow":"block"}"#, "---+"),
    ];
    let mut wires = [daemon.connect(), daemon.log_in("mute"), daemon.log_in("limited"), daemon.log_in("admin")];
    for (line, expected) in table {
        let outcome = |wire: &mut Wire| {
            let reply = wire.ask(line);
            (line.starts_with('{') && reply["error"].is_string()).then(|| wire.read());
            match reply["error"].as_str() {
                None => '+',
                Some("denied") => '-',
                Some("unknown_id") => '?',
                Some("bad_command") => '!',
                Some(_) => panic!("{line} got {reply}"),
            }
        };
        assert_eq!(wires.iter_mut().map(outcome).collect::<String>(), expected, "{line}");
    }
    let documented = project_file("docs/protocol.md");
    let verbs = documented.split("\n## Commands\n").nth(1).unwrap().split("\n\n").next().unwrap();
    for verb in verbs.lines().skip(3).flat_map(|row| row.split('|').nth(1).unwrap().split(',')) {
        assert!(table.iter().any(|row| row.0.starts_with(verb.trim_matches([' ', '`']))), "{verb} is not tried");
    }
}

#[test]
fn publish_is_checked_before_extraction_and_on_every_element() {
    let extract = "[[extract]]\nset = { source = 'changed' }";
    let daemon = start(&[extract, &user("pump", "publish = 'source under \"plant/7\" and $supplier == \"p\"'")]);
    let (mut consumer, mut pump) = (daemon.control(), daemon.log_in("pump"));
    consumer.ok(r#"SUB {"where":"$user == 'pump'","meta":true}"#);
    pump.ok(r#"HELLO {"name":"p"}"#);
    pump.write(ndjson(json!([
        {"source": "plant/7/a", "n": 1}, {"source": "plant/8"}, {"source": ["plant/7", "plant/8"]}, {}, {"source": "plant/7", "n": 2},
    ])));
    assert_eq!(table(&pump.drain(), "error line"), json!([["denied", 4], ["denied", 5], ["denied", 6]]));
    assert_eq!(pick(&pump.ok("SYNC"), "accepted rejected"), json!([2, 3]));
    assert_eq!(
        table(&consumer.drain(), "user event/n event/source"),
        json!([["pump", 1, "changed"], ["pump", 2, "changed"]])
    );
}

#[test]
fn a_supplier_cannot_pass_for_a_rule_or_for_the_daemon() {
    let daemon = start(&["[[rule]]\nname = 'pair'\nwhere = 'n > 0'\ncount = 2\n[journal]\npath = 'journal'"]);
    let mut live = daemon.consumer("tcp", json!({"from": ["pair", "harken"], "where": "not exists(door)"}));
    let mut forger = daemon.connect();
    forger.ok(r#"HELLO {"name":"pair"}"#);
    forger.publish(ndjson(
        json!([{"type": "pair", "rule": "pair"}, {"type": "harken.action.failed"}, {"n": 1}, {"n": 2}]),
    ));
    let mut later =
        daemon.consumer("tcp", json!({"from": ["pair", "harken"], "where": "not exists(door)", "since": 0}));
    assert_eq!([&mut live, &mut later].map(|wire| column(&wire.drain(), "event/count")), [json!([2]), json!([2])]);
}

#[test]
fn durables_groups_and_streams_belong_to_their_user_through_a_restart() {
    let all = "publish = true\nsubscribe = true";
    let mut daemon = start(&[RULE, &user("ann", all), &user("bob", all), &user("admin", "admin = true")]);
    let [mut ann, mut bob] = ["ann", "bob"].map(|name| daemon.log_in(name));
    for (wire, events) in [(&mut ann, 1..=2), (&mut bob, 3..=3)] {
        assert_eq!(wire.ok(r#"HELLO {"name":"n","stream":"s"}"#)["taken"], 0);
        wire.publish(counted(events));
    }
    for wire in [&mut ann, &mut bob] {
        wire.ok(r#"SUB {"group":"g","since":0}"#);
        assert_eq!(numbers(&wire.drain()), [1, 2, 3]);
    }
    ann.ack(2);
    ann.ok("SYNC");
    daemon.bounce("TERM");
    let [mut ann, mut bob, mut admin] = ["ann", "bob", "admin"].map(|name| daemon.log_in(name));
    assert_eq!([&mut ann, &mut bob].map(|wire| wire.ok(r#"HELLO {"name":"n","stream":"s"}"#)["taken"].clone()), [2, 1]);
    let durables = |wire: &mut Wire| table(wire.ok("DURABLES")["durables"].as_array().unwrap(), "user name seq");
    assert_eq!(durables(&mut bob), json!([["bob", "g", 0]]));
    assert_eq!(durables(&mut admin), json!([["ann", "g", 2], ["bob", "g", 0]]));
    bob.ok(r#"SUB {"since":0,"meta":true}"#);
    assert_eq!(column(&bob.drain(), "user"), json!(["ann", "ann", "bob"]));
    daemon.run("unix", &["durables", "--delete", "bob/g"], "").expect(0);
    assert_eq!(durables(&mut admin), json!([["ann", "g", 2]]));
}

#[test]
fn status_shows_others_only_to_an_admin() {
    let daemon = start(&[RULE, &user("ann", "subscribe = true"), &user("admin", "admin = true\nsubscribe = true")]);
    let [mut ann, mut admin] = ["ann", "admin"].map(|name| daemon.log_in(name));
    ann.ok(r#"SUB {"id":"own"}"#);
    admin.ok(r#"SUB {"id":"other"}"#);
    let shown = |status: Value| {
        let list = |name: &str, path| column(status[name].as_array().unwrap(), path);
        json!([
            list("connections", "user"),
            list("subscriptions", "id"),
            list("rules", "name"),
            status["journal"].is_object()
        ])
    };
    assert_eq!(shown(ann.ok("STATUS")), json!([["ann"], ["own"], [], false]));
    assert_eq!(shown(admin.ok("STATUS")), json!([["ann", "admin"], ["own", "other"], ["r"], true]));
}

#[test]
fn a_user_is_kept_to_its_lanes_whatever_its_rules_and_deadlines_ask() {
    let more = "[lane.high]\ndeadline = '1ms'\n[lane.low]\ndeadline = '1s'\n[[rule]]\nname = 'r'\nlane = 'high'";
    let users = [user("low", "subscribe = true\nlanes = 'low'"), user("high", "subscribe = true\nlanes = 'high'")];
    let daemon = start(&[more, &users[0], &users[1]]);
    let [mut low, mut high] = ["low", "high"].map(|name| daemon.log_in(name));
    assert_eq!(low.ask(r#"HELLO {"deadline":"1ms"}"#)["error"], "denied");
    assert_eq!(
        [low.ok("HELLO"), high.ok(r#"HELLO {"deadline":"1s"}"#)].map(|reply| reply["lane"].clone()),
        ["low", "high"]
    );
    low.ok(r#"SUB {"from":"r"}"#);
    assert_eq!(daemon.status()["subscriptions"][0]["lane"], "low");
}

#[test]
fn a_reload_changes_the_permissions_of_open_connections() {
    let ann = |k: u8| user("ann", &format!("publish = 'k == {k}'\nsubscribe = 'k == {k}'"));
    let daemon = start(&[&ann(1)]);
    let [mut supplier, mut consumer] = ["ann"; 2].map(|name| daemon.log_in(name));
    consumer.ok("SUB");
    let both = ndjson(json!([{"k": 1}, {"k": 2}]));
    for k in [1, 2, 1] {
        daemon.reload(&config(&[&ann(k)]));
        daemon.control().publish(&both);
        supplier.write(&both);
        assert_eq!(column(&supplier.drain(), "error"), json!(["denied"]));
        assert_eq!(column(&consumer.drain(), "event/k"), json!([k, k]));
    }
}

#[test]
fn no_event_slips_past_a_permission_that_is_being_withdrawn() {
    let ann = |grant| config(&[&user("ann", grant)]);
    let daemon = Daemon::guarded(&ann("publish = true"), |_| {});
    let mut supplier = daemon.log_in("ann");
    for _ in 0..10 {
        daemon.reload(&ann("publish = true"));
        daemon.rewrite(&ann("publish = 'other'"));
        supplier.write(counted(1..=3000));
        let last = daemon.control().ok("RELOAD")["seq"].clone();
        supplier.drain();
        assert_eq!(supplier.ok("SYNC")["seq"], last);
    }
}

#[test]
fn a_reload_closes_the_connections_that_hold_what_is_no_longer_theirs() {
    let full = "subscribe = true\nadmin = true\nlanes = ['high', 'normal']";
    let other = user("other", "");
    for (holding, after) in [
        ("PING", String::new()),
        ("PING", user("ann", full).replace("m=8", "m=9")),
        ("SUB", user("ann", "admin = true")),
        ("SUB {\"pull\":true}\nPULL {\"id\":1,\"wait\":\"1h\"}", user("ann", "admin = true")),
        (r#"SUB {"lane":"high"}"#, user("ann", "subscribe = true")),
        (r#"HELLO {"lane":"high"}"#, user("ann", "subscribe = true")),
        (r#"SUB {"overflow":"block"}"#, user("ann", "subscribe = true")),
    ] {
        let daemon = start(&[&other, &user("ann", full)]);
        let [mut ann, mut bystander] = ["ann", "other"].map(|name| daemon.log_in(name));
        ann.ok(holding);
        daemon.reload(&config(&[&other, &after]));
        assert_eq!(last_error(&mut ann), "denied", "{holding}");
        bystander.ok("PING");
    }
}

#[test]
fn the_first_user_ends_anonymous_connections() {
    let daemon = start(&[]);
    let (mut tcp, mut udp) = (daemon.consumer("tcp", ""), daemon.open("udp"));
    udp.send(r#"{"n":1}"#);
    assert_eq!(tcp.read()["seq"], 1);
    daemon.reload(&config(&[&user("ann", "publish = true")]));
    assert_eq!(last_error(&mut tcp), "denied");
    udp.send(r#"{"n":2}"#);
    assert_eq!(daemon.status_when(|status| status["lanes"][1]["rejected"] == 1)["seq"], 1);
}
