//! What a reload means to consumers and suppliers that are connected.

use crate::support::*;

const LIST: &str = "list.known.file = 'known.txt'";

#[test]
fn a_subscriber_is_told_once_that_its_rule_is_gone_and_resumes_when_it_returns() {
    let (other, both) =
        ("rule = [{ name = 'b', where = 'b' }]", "rule = [{ name = 'b', where = 'b' }, { name = 'a' }]");
    let daemon = Daemon::start(both);
    let mut consumers = ["tcp", "unix"].map(|scheme| daemon.consumer(scheme, json!({"id": "s", "from": ["a", "b"]})));
    let mut bystander = daemon.consumer("tcp", json!({"from": "b"}));
    daemon.publish(r#"{"n":1}"#);
    consumers.iter_mut().for_each(|consumer| assert_eq!(consumer.read()["seq"], 1));
    daemon.reload(other);
    daemon.reload(other);
    for consumer in &mut consumers {
        assert_eq!(table(&consumer.drain(), "sub notice rule seq"), json!([["s", "rule_removed", "a", 1]]));
    }
    assert_eq!(daemon.connect().ask(r#"SUB {"from":"a"}"#)["error"], "bad_rule");
    daemon.publish(ndjson(json!([{"n": 2}, {"n": 3, "b": true}])));
    daemon.reload(both);
    daemon.publish(r#"{"n":4}"#);
    consumers.iter_mut().for_each(|consumer| assert_eq!(column(&consumer.take(2), "event/n"), json!([3, 4])));
    assert_eq!(column(&bystander.drain(), "event/n"), json!([3]));
}

#[test]
fn harken_sub_warns_that_its_rule_is_gone_and_goes_on() {
    let daemon = Daemon::start("rule.name = 'a'");
    let mut sub = daemon.sub("tcp", &["--from", "a", "-n", "1"]);
    daemon.reload("");
    sub.said("removed the rule `a`");
    daemon.publish(r#"{"n":1}"#);
    daemon.reload("rule.name = 'a'");
    daemon.publish(r#"{"n":2}"#);
    assert_eq!(column(&sub.finish().expect(0).lines(), "n"), json!([2]));
}

#[test]
fn a_connection_from_before_can_name_a_new_rule_and_a_new_list() {
    let daemon = Daemon::start_beside("", &[("known.txt", "a")]);
    let mut consumers = ["tcp", "udp"].map(|scheme| daemon.consumer(scheme, "false"));
    daemon.reload(&format!("{LIST}\nrule.name = 'new'"));
    for consumer in &mut consumers {
        consumer.ok(format!("SUB {}", json!({"from": "new", "where": "k in list('known')"})));
    }
    daemon.publish(ndjson(json!([{"k": "b"}, {"k": "a"}])));
    consumers.iter_mut().for_each(|consumer| assert_eq!(consumer.read()["event"], json!({"k": "a"})));
}

#[test]
fn a_subscriber_is_told_that_its_list_is_gone_and_resumes_when_it_returns() {
    let daemon = Daemon::start_beside(LIST, &[("known.txt", "a")]);
    let mut consumer = daemon.consumer("udp", "k in list('known')");
    daemon.reload("");
    daemon.publish(r#"{"k":"a"}"#);
    assert_eq!(table(&consumer.drain(), "sub notice list seq"), json!([["1", "list_removed", "known", 0]]));
    daemon.reload(LIST);
    daemon.publish(r#"{"k":"a"}"#);
    assert_eq!(consumer.read()["seq"], 2);
}

#[test]
fn a_list_is_read_again_without_resetting_rules_or_subscriptions() {
    let config = format!("{LIST}\nrule = [{{ name = 'r', where = 'k in list(\"known\")', count = 2 }}]");
    let daemon = Daemon::start_beside(&config, &[("known.txt", "a")]);
    let mut filter = daemon.on_lane("low");
    filter.ok("SUB k in list('known')");
    let counters = [json!({"from": "r"}), json!({"from": "suppliers", "where": "k in list('known')", "count": 2})]
        .map(|spec| daemon.consumer("tcp", spec));
    let events = ndjson(json!([{"k": "a"}, {"k": "b"}]));
    daemon.publish(&events);
    daemon.folder.write("known.txt", "b");
    assert_eq!(daemon.reload(&config)["kept"], json!(["r"]));
    daemon.publish(&events);
    assert_eq!(table(&filter.drain(), "seq event/k"), json!([[1, "a"], [4, "b"]]));
    for mut counter in counters {
        assert_eq!(column(&counter.drain(), "event/events"), json!([[{"k": "a"}, {"k": "b"}]]));
    }
}

#[test]
fn a_new_time_zone_governs_rules_and_subscriptions() {
    let config = |zone: &str| format!("timezone = '{zone}'\nrule = [{{ name = 'r', emit.hour = '{{hour(t)}}' }}]");
    let daemon = Daemon::start(&config("UTC"));
    let mut of_rule = daemon.consumer("tcp", json!({"from": "r"}));
    let mut own = daemon.on_lane("high");
    own.ok(format!("SUB {}", json!({"where": "hour(t) == 1", "select": {"day": "weekday(t)"}})));
    let sunday_night = r#"{"t":"2027-01-03T23:30:00Z"}"#;
    daemon.publish(sunday_night);
    assert_eq!(daemon.reload(&config("+02:00"))["kept"], json!(["r"]));
    daemon.publish(sunday_night);
    assert_eq!(column(&of_rule.drain(), "event/hour"), json!([23, 1]));
    assert_eq!(table(&own.drain(), "seq event/day"), json!([[3, 1]]));
}

#[test]
fn a_daily_tick_moves_to_midnight_in_the_new_time_zone() {
    const HOUR: i64 = 3_600_000_000;
    let config = |zone: &str| format!("timezone = '{zone}'\nrule = [{{ name = 'r', every = '1d' }}]");
    let daemon = Daemon::start(&config("UTC"));
    let next_tick = || micros(&daemon.connect().ok(r#"EXPLAIN {"rule":"r"}"#)["pending"][0]["waits"][0]["until"]);
    assert_eq!(next_tick() % (24 * HOUR) / HOUR, 0);
    daemon.reload(&config("+02:00"));
    assert_eq!(next_tick() % (24 * HOUR) / HOUR, 22);
}

#[test]
fn expected_keys_follow_their_list_and_those_that_stay_keep_their_deadline() {
    let config = format!("{LIST}\nrule = [{{ name = 'r', by = 'k', silence = '1h', expect_keys.list = 'known' }}]");
    let daemon = Daemon::start_beside(&config, &[("known.txt", "stays\ngoes")]);
    let deadline = |key: &str| {
        let reply = daemon.connect().ok(format!("EXPLAIN {}", json!({"rule": "r", "key": key})));
        reply["pending"][0]["waits"].get(0).map(|wait| micros(&wait["until"]))
    };
    let first = deadline("stays");
    assert_eq!((first.is_some(), deadline("goes"), deadline("comes")), (true, first, None));
    daemon.folder.write("known.txt", "comes\nstays");
    assert_eq!(daemon.reload(&config)["kept"], json!(["r"]));
    assert_eq!((deadline("stays"), deadline("goes")), (first, None));
    assert!(deadline("comes") > first);
}

#[test]
fn a_key_that_joins_the_list_is_missed_by_rules_and_subscriptions_on_an_idle_stream() {
    let config = format!("{LIST}\nrule = [{{ name = 'r', by = 'k', silence = '20ms', expect_keys.list = 'known' }}]");
    let daemon = Daemon::start_beside(&config, &[("known.txt", "")]);
    let own = json!({"from": "suppliers", "by": "k", "silence": "20ms", "expect_keys": {"list": "known"}});
    let mut consumers = [json!({"from": "r"}), own].map(|spec| daemon.consumer("tcp", spec));
    for (list, key) in [("a", "a"), ("a\nb", "b")] {
        daemon.folder.write("known.txt", list);
        daemon.reload(&config);
        for consumer in &mut consumers {
            assert_eq!(pick(&consumer.read(), "event/k event/state event/count"), json!([key, "raised", 0]));
            assert_eq!(consumer.drain(), [] as [Value; 0]);
        }
    }
}

#[test]
fn new_extractions_reach_suppliers_that_are_connected_to_any_listener() {
    let config = |name: &str| format!("extract.regex = 'is (?<{name}>\\w+)'");
    let daemon = Daemon::start(&config("old"));
    let mut consumer = daemon.consumer("tcp", "");
    let mut suppliers = ["tcp", "unix", "udp", "syslog+tcp", "syslog+udp"].map(|scheme| (scheme, daemon.open(scheme)));
    for (next, expected) in [
        (config("new"), json!(["up", null])),
        (String::new(), json!([null, "up"])),
        (String::new(), json!([null, null])),
    ] {
        for (scheme, supplier) in &mut suppliers {
            supplier.send(if scheme.starts_with("syslog") { "<13>app: it is up" } else { r#"{"message":"it is up"}"# });
            assert_eq!(pick(&consumer.read(), "event/old event/new"), expected, "{scheme}");
        }
        daemon.reload(&next);
    }
}

#[test]
fn the_reply_names_the_lists_that_have_changed_and_has_the_warnings_of_check() {
    let daemon = Daemon::start_beside(LIST, &[("known.txt", "a")]);
    daemon.folder.write("known.txt", "a # the same");
    assert_eq!(pick(&daemon.reload(LIST), "lists warnings"), json!([[], []]));
    daemon.folder.write("known.txt", "b");
    let reply = daemon.reload(&format!("{LIST}\nrule = {{ name = 'r', where = 'state == down' }}"));
    assert_eq!(pick(&reply, "lists added"), json!([["known"], ["r"]]));
    assert_contains(reply["warnings"][0].as_str().unwrap(), "`down` has no quotes");
}
