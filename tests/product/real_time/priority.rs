//! The lanes of rules, subscriptions and connections.

use crate::support::*;

fn rules(lane: &str) -> String {
    format!("rule = [{{ name = 'alarm', where = 'alarm', lane = '{lane}' }}, {{ name = 'all', where = 'true' }}]")
}

/// The lane that serves the TCP connection with subscriptions, and those of its subscriptions.
fn lanes(status: &Value) -> Value {
    let mut connections = status["connections"].as_array().unwrap().iter();
    let served = connections.find(|found| found["subscriptions"] != 0).map(|found| found["lane"].clone());
    let mut subscriptions = status["subscriptions"].as_array().unwrap().clone();
    subscriptions.sort_by_key(|found| found["id"].to_string());
    json!([served, column(&subscriptions, "lane")])
}

#[test]
fn a_subscription_follows_its_rules_and_a_connection_its_highest_subscription() {
    for scheme in ["tcp", "unix", "udp"] {
        let daemon = Daemon::start(&rules("high"));
        let mut consumer = daemon.consumer(scheme, json!({"id": "a", "from": "all"}));
        assert_eq!(lanes(&daemon.status()), json!(["normal", ["normal"]]));
        consumer.ok(r#"SUB {"id":"b","from":["all","alarm"]}"#);
        consumer.ok(r#"SUB {"id":"c","from":"alarm","lane":"low"}"#);
        assert_eq!(lanes(&daemon.status()), json!(["high", ["normal", "high", "low"]]));
        consumer.send(r#"{"alarm":true}"#);
        let mut lines = consumer.drain();
        lines.sort_by_key(|line| line["sub"].to_string());
        assert_eq!(table(&lines, "sub seq"), json!([["a", 1], ["b", 1], ["c", 1]]));
        assert_eq!(daemon.status()["lanes"][1]["accepted"], 1, "its events keep their lane");
        consumer.ok(r#"UNSUB {"id":"b"}"#);
        assert_eq!(lanes(&daemon.status()), json!(["normal", ["normal", "low"]]));
    }
}

#[test]
fn a_rules_match_has_its_lane_live_and_in_replay() {
    let config = "rule = [{ name = 'pair', sequence = ['a', 'b'], lane = 'high' },\
                  { name = 'urgent', from = 'pair', where = '$lane == \"high\"', emit = { urgent = 'true' } }]";
    let (daemon, events) = (Daemon::start(config), "{\"a\":true}\n{\"b\":true}\n");
    let mut consumer = daemon.consumer("tcp", json!({"meta": true}));
    daemon.on_lane("low").publish(events);
    assert_eq!(column(&consumer.drain(), "lane"), json!(["low", "low", "high", "high"]));
    assert_eq!(column(&run_with(config, &["replay"], events).expect(0).lines(), "rule"), json!(["pair", "urgent"]));
    assert_says(&run_with(&rules("hihg"), &["check"], "").expect(2).stderr, &["did you mean `high`?"]);
}

#[test]
fn an_urgent_delivery_overtakes_what_its_connection_has_queued() {
    let daemon = Daemon::start(&rules("high"));
    let mut consumer = daemon.consumer("tcp", json!({"id": "bulk", "where": "n > 0"}));
    consumer.ok(r#"SUB {"id":"alarm","from":"alarm"}"#);
    daemon.publish(numbered(1..=4000) + r#"{"alarm":true}"#);
    daemon.status_when(|status| status["lanes"][0]["queued"] == 1);
    let mut lines = consumer.drain();
    let place = lines.iter().position(|line| line["sub"] == "alarm").unwrap();
    // Only what the sockets' buffers held is ahead of it.
    assert!(place < 400, "{place}");
    lines.remove(place);
    assert_eq!(Account::of(&lines).delivered, 4000);
}

#[test]
fn a_subscription_is_charged_to_its_own_lane() {
    let daemon = Daemon::start("");
    let mut consumer = daemon.consumer("tcp", json!({"id": "urgent", "where": "alarm", "lane": "high"}));
    for id in 0..100 {
        consumer.ok(format!("SUB {}", json!({"id": id, "where": "len(lower(padding)) < n", "lane": "low"})));
    }
    let used = |status: &Value| [0, 2].map(|lane| status["lanes"][lane]["cpu_micros"].as_u64().unwrap());
    let before = used(&daemon.status());
    daemon.publish(numbered(1..=200));
    assert!(consumer.drain().is_empty());
    let after = used(&daemon.status());
    assert!((after[0] - before[0]) * 3 < after[1] - before[1], "from {before:?} to {after:?}");
}

/// Publishes while `change` is called again and again. Returns how many events that was.
fn while_publishing(daemon: &Daemon, change: impl FnMut(usize)) -> u64 {
    daemon.connect().publish_while(&"{\"alarm\":true}\n".repeat(4), 5000, || (0..60).for_each(change)) as u64 * 4
}

fn of(lines: &[Value], id: &str) -> Vec<Value> {
    lines.iter().filter(|line| line["sub"] == id).cloned().collect()
}

#[test]
fn reloads_that_change_a_rules_lane_move_its_subscribers_with_their_state() {
    let daemon = Daemon::start(&format!("lane.high.threads = 2\n{}", rules("normal")));
    let mut consumer = daemon.on_lane("low");
    consumer.ok(r#"SUB {"id":"each","from":"alarm"}"#);
    consumer.ok(r#"SUB {"id":"fourth","from":"alarm","sequence":[{"where":"true","times":4}],"evidence":1}"#);
    consumer.ok(r#"SUB {"id":"still"}"#);
    let events = while_publishing(&daemon, |round| {
        let lane = ["high", "low", "normal"][round % 3];
        daemon.reload(&format!("lane.high.threads = 2\n{}", rules(lane)));
        if round % 5 == 0 {
            daemon.status_when(|status| lanes(status) == json!([lane, [lane, lane, "low"]]));
        }
    });
    let lines = consumer.drain();
    assert_eq!(["each", "still"].map(|id| Account::of(&of(&lines, id)).delivered), [events; 2]);
    assert_eq!(column(&of(&lines, "fourth"), "seq"), (1..=events / 4).map(|n| 4 * n).collect::<Value>());
}

#[test]
fn a_subscription_that_is_replaced_on_other_lanes_misses_and_repeats_nothing() {
    let daemon = Daemon::start("lane.low.threads = 2");
    let mut consumer = daemon.consumer("tcp", json!({"id": "moving"}));
    consumer.ok(r#"SUB {"id":"still"}"#);
    let mut lines = Vec::new();
    let events = while_publishing(&daemon, |round| {
        consumer
            .send(format!("SUB {}", json!({"id": "moving", "lane": (["high", "low", "normal", "low"][round % 4])})));
        lines.extend(consumer.drain());
    });
    lines.extend(consumer.drain());
    assert_eq!(["moving", "still"].map(|id| Account::of(&of(&lines, id)).delivered), [events; 2]);
}

#[test]
fn a_stopping_daemon_delivers_what_other_lanes_have_matched() {
    let mut daemon = Daemon::start("");
    let mut consumer = daemon.connect();
    let lanes = ["high", "normal", "low"];
    lanes.iter().for_each(|lane| drop(consumer.ok(format!("SUB {}", json!({"id": lane, "lane": lane})))));
    daemon.publish(numbered(1..=1000));
    daemon.process.signal("TERM");
    let lines = consumer.rest();
    assert_eq!(lanes.map(|id| Account::of(&of(&lines, id)).delivered), [1000; 3]);
    daemon.process.finish().expect(0);
}
