//! What happens when a consumer does not keep up.

use crate::support::*;

/// More than a socket's buffers and a small queue hold.
const EVENTS: u64 = 4000;

fn spec(overflow: &str) -> Value {
    json!({"queue": "128KiB", "overflow": overflow})
}

/// Which of high, normal and low are held back.
fn blocked(status: &Value) -> Value {
    column(status["lanes"].as_array().unwrap(), "blocked")
}

/// A consumer on the normal lane that is holding suppliers back, and how many events that took.
fn blocker(daemon: &Daemon) -> (Wire, u64) {
    let mut consumer = daemon.consumer("unix", spec("block"));
    consumer.ok(r#"PAUSE {"id":"1"}"#);
    daemon.on_lane("high").publish(numbered(1..=80));
    assert_eq!(blocked(&daemon.status()), json!([false, true, true]));
    (consumer, 80)
}

#[test]
fn a_consumer_that_never_reads_loses_the_oldest_and_is_told_in_their_place() {
    for scheme in ["tcp", "unix"] {
        let daemon = Daemon::start("");
        let (mut stalled, mut healthy) = (daemon.consumer(scheme, spec("drop")), daemon.consumer(scheme, ""));
        daemon.publish(numbered(1..=EVENTS));
        assert_eq!(Account::of(&healthy.drain()).delivered, EVENTS);
        assert!(daemon.status()["subscriptions"][0]["queued_bytes"].as_u64().unwrap() <= 128 << 10);
        let lines = stalled.drain();
        let account = Account::of(&lines);
        assert_eq!((account.last, account.reasons()), (EVENTS, vec!["overflow"]));
        assert_eq!(lines.last().unwrap()["event"]["n"], EVENTS);
        assert!(lines.iter().all(|line| line["seq"] == line["event"]["n"]));
        let counted = pick(&daemon.status()["subscriptions"][0], "matched delivered lost queued");
        assert_eq!(counted, json!([EVENTS, account.delivered, account.lost, 0]));
    }
}

#[test]
fn a_gap_counts_only_what_matched() {
    let daemon = Daemon::start("");
    let mut consumer = daemon.consumer("tcp", json!({"where": "n % 10 == 0", "queue": "16KiB"}));
    consumer.ok(r#"PAUSE {"id":"1"}"#);
    daemon.publish(numbered(1..=1000));
    consumer.ok(r#"RESUME {"id":"1"}"#);
    let lines = consumer.drain();
    let lost = 101 - lines.len();
    assert_eq!(lines[0]["gap"], json!({"lost": lost, "first": 10, "last": lost * 10, "reason": "overflow"}));
    assert_eq!(column(&lines[1..], "seq"), (lost + 1..=100).map(|n| n * 10).collect::<Value>());
}

#[test]
fn accounts_stay_exact_while_a_stalled_consumer_pauses_resumes_and_replaces() {
    for scheme in ["tcp", "unix"] {
        let daemon = Daemon::start("");
        let mut consumer = daemon.consumer(scheme, "");
        consumer.ok("SUB");
        let mut supplier = daemon.on_lane("low");
        // The periods share no factor, so that each command meets each state.
        for round in 0..90 {
            supplier.publish(numbered(1..=30));
            let id = round % 2 + 1;
            let queue = ["1B", "8KiB", "100KiB"][round % 3];
            consumer.send(match round % 5 {
                0 => format!("PAUSE {}", json!({"id": id})),
                1 | 2 => format!("RESUME {}", json!({"id": id})),
                _ => format!("SUB {}", json!({"id": id, "queue": queue, "meta": round % 7 < 3})),
            });
        }
        consumer.write("UNSUB {\"id\":1}\nUNSUB {\"id\":2}\n");
        consumer.half_close();
        let lines = consumer.rest();
        assert_eq!(lines.iter().filter(|line| line["ok"].is_string()).count(), 92);
        for id in ["1", "2"] {
            let own: Vec<Value> = lines.iter().filter(|line| line["sub"] == id).cloned().collect();
            assert_eq!(Account::of(&own).last, 90 * 30);
        }
        daemon.status_when(|status| pick(status, "memory_bytes lanes/1/queued") == json!([0, 0]));
    }
}

#[test]
fn disconnect_accounts_for_all_that_matched_and_says_why() {
    let daemon = Daemon::start("");
    let mut consumer = daemon.consumer("tcp", spec("disconnect"));
    daemon.publish(numbered(1..=EVENTS));
    let mut lines = consumer.rest();
    assert_eq!(lines.pop().unwrap()["error"], "overflow");
    assert!(Account::of(&lines).lost > 0);
    let status = daemon.status_when(|status| status["closed"]["overflow"] == 1);
    assert_eq!(status["subscriptions"], json!([]));
}

#[test]
fn block_slows_suppliers_and_loses_nothing() {
    for lane in ["normal", "low"] {
        let daemon = Daemon::start("");
        let (mut consumer, mut supplier) = (daemon.consumer("unix", spec("block")), daemon.on_lane(lane));
        std::thread::scope(|scope| {
            scope.spawn(|| supplier.publish(numbered(1..=EVENTS)));
            let status = daemon.status_when(|status| status["subscriptions"][0]["queued"] != 0);
            assert!(status["seq"].as_u64().unwrap() < EVENTS);
            daemon.status_when(|status| blocked(status) == json!([false, true, true]));
            assert_eq!(Account::of(&consumer.take(EVENTS as usize)).delivered, EVENTS);
        });
    }
}

#[test]
fn what_block_cannot_slow_overflows_with_a_gap() {
    for scheme in ["tcp", "udp"] {
        let daemon = Daemon::start("");
        let (mut consumer, start) = blocker(&daemon);
        let mut supplier = if scheme == "tcp" { daemon.on_lane("high") } else { daemon.open("udp") };
        for round in 1..=10 {
            supplier.write(numbered(1..=20));
            daemon.reach_seq(start + round * 20);
        }
        consumer.ok(r#"RESUME {"id":"1"}"#);
        let account = Account::of(&consumer.drain());
        assert_eq!((account.last, account.reasons()), (start + 200, vec!["overflow"]));
    }
}

#[test]
fn suppliers_go_on_when_a_blocking_consumer_vanishes() {
    let daemon = Daemon::start("");
    let (consumer, start) = blocker(&daemon);
    let (mut supplier, mut logger) = (daemon.connect(), daemon.open("syslog+tcp"));
    logger.send("held too");
    assert_eq!(supplier.ask("SYNC\n{}\nSYNC")["seq"], start);
    assert_eq!(daemon.status()["seq"], start);
    drop(consumer);
    assert_eq!(supplier.read()["accepted"], 1);
    daemon.reach_seq(start + 2);
}

#[test]
fn a_connection_may_not_publish_while_it_has_a_blocking_subscription() {
    let daemon = Daemon::start("");
    let mut wire = daemon.consumer("tcp", spec("block"));
    assert_eq!(pick(&wire.ask("{}"), "error line"), json!(["denied", 2]));
    wire.ok(r#"UNSUB {"id":"1"}"#);
    assert_eq!(pick(&wire.publish("{}"), "accepted rejected"), json!([1, 1]));
}

#[test]
fn a_lane_that_falls_behind_a_higher_one_announces_what_it_never_looked_at() {
    let daemon = Daemon::start("limits.memory = '2MiB'");
    let (mut consumer, mut burden) = (daemon.on_lane("low"), daemon.on_lane("low"));
    consumer.ok(r#"SUB {"select":"n"}"#);
    // No index helps with these, so an event costs the low lane far more than the high one.
    for length in 0..300 {
        burden.ok(format!("SUB len(lower(padding)) + n < 0 - {length}"));
    }
    daemon.on_lane("high").publish(numbered(1..=EVENTS));
    let account = Account::of(&consumer.drain());
    assert_eq!((account.last, account.reasons()), (EVENTS, vec!["lag"]));
    assert_eq!(daemon.status()["lanes"][2]["missed"], account.lost);
}
