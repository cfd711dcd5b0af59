//! Deliveries that miss their deadline, and the lanes that state one.

use crate::support::*;

const LANES: &str = "lane.high.deadline = '1ms'\nlane.normal.deadline = '20ms'";

/// What a subscription gets of two events that it was paused for, until past its deadline.
fn after_a_pause(daemon: &Daemon, scheme: &str, late: &str) -> Vec<Value> {
    let mut consumer = daemon.consumer(scheme, json!({"id": late, "deadline": "2ms", "late": late}));
    consumer.ok(format!("PAUSE {}", json!({"id": late})));
    daemon.publish("{}\n{}");
    daemon.on_lane("low").outlast("3ms");
    consumer.ok(format!("RESUME {}", json!({"id": late})));
    let lines = consumer.drain();
    consumer.ok(format!("UNSUB {}", json!({"id": late})));
    lines.into_iter().filter(|line| line["lost"].is_null()).collect()
}

#[test]
fn a_miss_is_marked_or_becomes_a_gap_and_is_counted() {
    for scheme in ["tcp", "unix", "udp"] {
        let daemon = Daemon::start("");
        assert_eq!(table(&after_a_pause(&daemon, scheme, "mark"), "seq late"), json!([[1, true], [2, true]]));
        let gap = json!({"lost": 2, "first": 3, "last": 4, "reason": "deadline"});
        assert_eq!(column(&after_a_pause(&daemon, scheme, "drop"), "gap"), json!([gap]));
        let lane = &daemon.status()["lanes"][1];
        assert_eq!(pick(lane, "late delivered lost queued"), json!([4, 2, 2, 0]));
        assert!(lane["latency"]["max_micros"].as_u64().unwrap() > 2000, "{lane}");
    }
}

#[test]
fn what_is_in_time_is_not_marked_and_has_its_latency_counted() {
    let daemon = Daemon::start("");
    let mut consumer = daemon.consumer("tcp", json!({"deadline": "1h", "late": "drop", "lane": "high"}));
    daemon.publish(numbered(1..=50));
    let lines = consumer.drain();
    assert_eq!(Account::of(&lines).delivered, 50);
    assert!(lines.iter().all(|line| line.get("late").is_none()));
    let status = daemon.status();
    assert_eq!(pick(&status, "lanes/0/latency/count lanes/0/late lanes/1/latency/count"), json!([50, 0, 0]));
    assert_eq!(status["subscriptions"][0]["deadline_micros"], 3_600_000_000_u64);
}

#[test]
fn little_waits_in_the_kernel_for_a_consumer_with_a_deadline() {
    let daemon = Daemon::start("");
    let mut consumer = daemon.consumer("tcp", json!({"deadline": "50ms", "late": "drop"}));
    daemon.publish(numbered(1..=4000));
    daemon.connect().outlast("51ms");
    let account = Account::of(&consumer.drain());
    assert_eq!((account.last, account.reasons()), (4000, vec!["deadline"]));
    // The consumer's own buffer holds up to 256 KiB, and the daemon's would hold megabytes.
    assert!(account.delivered < 400, "{account:?}");
}

#[test]
fn hello_gets_the_lowest_lane_that_meets_its_deadline() {
    let daemon = Daemon::start(LANES);
    let hello = |arguments: Value| pick(&daemon.connect().ask(format!("HELLO {arguments}")), "lane error");
    assert_eq!(hello(json!({"deadline": "5ms"})), json!(["high", null]));
    assert_eq!(hello(json!({"deadline": "1s"})), json!(["normal", null]));
    assert_eq!(hello(json!({"deadline": "1s", "lane": "high"})), json!(["high", null]));
    for refused in [json!({"deadline": "999us"}), json!({"deadline": "5ms", "lane": "normal"})] {
        assert_eq!(hello(refused)[1], "not_admitted");
    }
    let mut consumer = daemon.connect();
    assert_eq!(consumer.ask(r#"SUB {"deadline":"5ms"}"#)["error"], "not_admitted");
    consumer.ok(r#"SUB {"deadline":"5ms","lane":"high"}"#);
}

#[test]
fn a_mistake_in_the_terms_is_named() {
    let daemon = Daemon::start("");
    let mistakes = [
        (r#"SUB {"late":"drop"}"#, "`late` needs `deadline`"),
        (r#"SUB {"deadline":"0s"}"#, "in `deadline`"),
        (r#"SUB {"deadline":"1s","late":"dorp"}"#, "did you mean `drop`?"),
        (r#"SUB {"cost":"1ms"}"#, "`cost` needs `reserve` or `deadline`"),
        (r#"SUB {"reserve":-1}"#, "events per second"),
        (r#"SUB {"lane":"hihg"}"#, "did you mean `high`?"),
        (r#"HELLO {"rate":"fast"}"#, "events per second"),
    ];
    let mut wire = daemon.connect();
    for (command, part) in mistakes {
        assert_contains(wire.ask(command)["message"].as_str().unwrap(), part);
    }
}

#[test]
fn sub_says_when_deliveries_are_late() {
    let daemon = Daemon::start("");
    let mut sub = daemon.sub("tcp", &["--deadline", "1us", "--lane", "low", "-n", "2"]);
    daemon.publish("{}\n{}");
    let done = sub.finish().expect(0);
    assert_eq!((&*done.stdout, &*done.stderr), ("{}\n{}\n", "late from seq 1\n"));
}

#[test]
fn what_has_expired_neither_blocks_suppliers_nor_fills_a_queue() {
    for overflow in ["block", "disconnect"] {
        let daemon = Daemon::start("");
        let spec = json!({"deadline": "5ms", "late": "drop", "queue": "1MiB", "overflow": overflow});
        let (mut consumer, mut supplier) = (daemon.consumer("tcp", spec), daemon.connect());
        consumer.ok(r#"PAUSE {"id":"1"}"#);
        for _ in 0..10 {
            supplier.publish(numbered(1..=if overflow == "block" { 700 } else { 300 }));
            daemon.connect().outlast("6ms");
        }
        consumer.ok(r#"RESUME {"id":"1"}"#);
        let account = Account::of(&consumer.drain());
        assert_eq!((account.delivered, account.reasons()), (0, vec!["deadline"]));
        assert_eq!(daemon.status()["subscriptions"][0]["late"], account.lost);
    }
}

#[test]
fn a_reload_moves_no_subscription_to_a_lane_that_would_refuse_it() {
    let config = |lane| format!("{LANES}\nrule = {{ name = 'r', where = 'true', lane = '{lane}' }}");
    let daemon = Daemon::start(&config("high"));
    let mut consumer = daemon.consumer("tcp", json!({"from": "r", "deadline": "2ms"}));
    consumer.ok(r#"SUB {"from":"r","deadline":"20ms"}"#);
    daemon.reload(&config("normal"));
    consumer.ok("SYNC");
    assert_eq!(
        table(daemon.status()["subscriptions"].as_array().unwrap(), "id lane"),
        json!([["1", "high"], ["2", "normal"]])
    );
}
