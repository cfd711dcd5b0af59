//! The line protocol in datagrams.

use crate::support::*;

fn cookie(wire: &mut Wire) -> Value {
    wire.write(format!("{:128}", "HELLO"));
    let reply = wire.text().unwrap();
    assert!(reply.len() <= 128);
    json!(parse(&reply)["cookie"].as_str().unwrap())
}

/// Idle sessions are told their positions at any time, so those are left out.
fn without_positions(wire: &mut Wire) -> Vec<Value> {
    wire.drain().into_iter().filter(|line| line.get("lost").is_none()).collect()
}

#[test]
fn events_need_no_handshake_and_get_no_reply() {
    let daemon = Daemon::start("");
    let (mut consumer, mut supplier) = (daemon.consumer("tcp", json!({"meta": true})), daemon.open("udp"));
    supplier.write("{\"n\":1}\r\n{\"broken\n\n{\"n\":2}");
    supplier.write("{\"n\":3}\n");
    assert_eq!(table(&consumer.take(3), "event/n peer"), json!([[1, "127.0.0.1"], [2, "127.0.0.1"], [3, "127.0.0.1"]]));
    assert_eq!(pick(&supplier.ask("STATUS"), "lanes/1/accepted lanes/1/rejected"), json!([3, 1]));
}

#[test]
fn a_cookie_opens_a_session_for_its_own_address_only() {
    let daemon = Daemon::start("");
    let (mut wire, mut other) = (daemon.open("udp"), daemon.open("udp"));
    let hello = format!("HELLO {}", json!({"cookie": cookie(&mut wire), "name": "probe"}));
    assert_eq!(other.ask(&hello)["error"], "denied");
    assert_eq!(pick(&wire.ask(&hello), "ok protocol"), json!(["HELLO", 1]));
    assert_eq!(
        pick(&wire.ok("STATUS"), "connections/0/name connections/0/door connections/1"),
        json!(["probe", "udp", null])
    );
}

#[test]
fn loopback_may_skip_the_handshake_and_deliveries_count_per_subscription() {
    let daemon = Daemon::start("");
    let mut consumer = daemon.consumer("udp", "a");
    consumer.ok("SUB b");
    for event in [r#"{"a":true}"#, r#"{"b":true}"#, "{}", r#"{"a":true}"#] {
        daemon.publish(event);
    }
    assert_eq!(table(&without_positions(&mut consumer), "sub seq n"), json!([["1", 1, 1], ["2", 2, 1], ["1", 4, 2]]));
}

#[test]
fn an_idle_session_is_told_its_latest_n() {
    let daemon = Daemon::start("");
    let mut consumer = daemon.consumer("udp", "");
    daemon.publish("{}\n{}\n");
    assert_eq!(consumer.take(3)[2], json!({"sub": "1", "n": 2, "lost": 0}));
}

#[test]
fn a_delivery_too_large_for_a_datagram_becomes_a_gap() {
    let daemon = Daemon::start("");
    let mut consumer = daemon.consumer("udp", "");
    daemon.publish([60_000, 70_000, 1].map(|bytes| json!({"text": "x".repeat(bytes)}).to_string()).join("\n"));
    let gap = json!({"lost": 1, "first": 2, "last": 2, "reason": "too_large"});
    assert_eq!(
        table(&without_positions(&mut consumer), "seq n gap"),
        json!([[1, 1, null], [null, null, gap], [3, 2, null]])
    );
}

#[test]
fn hello_moves_a_session_and_the_lines_behind_it_to_a_lane() {
    let daemon = Daemon::start("");
    let (mut consumer, mut wire) = (daemon.consumer("tcp", json!({"meta": true})), daemon.open("udp"));
    wire.write("HELLO {\"lane\":\"high\",\"name\":\"probe\"}\n{\"n\":1}");
    wire.write("{\"n\":2}\n{\nSYNC");
    let expected = json!([["high", null, null], [null, 4, null], [null, null, 2]]);
    assert_eq!(table(&wire.take(3), "lane line accepted"), expected);
    assert_eq!(table(&consumer.drain(), "event/n lane supplier"), json!([[1, "high", "probe"], [2, "high", "probe"]]));
}

#[test]
fn a_session_that_misses_its_heartbeats_ends_with_its_subscriptions() {
    let daemon = Daemon::start("");
    let mut wire = daemon.open("udp");
    wire.write("SUB\nSTATUS");
    assert_eq!(wire.take(2)[1]["subscriptions"][0]["id"], "1");
    wire.ok(r#"HELLO {"heartbeat":"20ms"}"#);
    let last = std::iter::repeat_with(|| wire.read()).take(10).find(|line| line["ping"] != true).unwrap();
    assert_eq!(last["error"], "timeout");
    assert_eq!(daemon.status_when(|status| status["closed"]["timeout"] == 1)["subscriptions"], json!([]));
}

#[test]
fn datagrams_that_the_kernel_dropped_are_counted() {
    // More than the largest buffer that the daemon asks for.
    const SENT: u64 = 400;
    let daemon = Daemon::start("");
    let (mut supplier, event) = (daemon.open("udp"), format!("{:60000}", "{}"));
    daemon.process.signal("STOP");
    (0..SENT).for_each(|_| supplier.write(&event));
    daemon.process.signal("CONT");
    let dropped = |status: &Value| status["listeners"][1]["dropped"].as_u64().unwrap();
    let status = daemon.status_when(|status| status["seq"] == SENT - dropped(status));
    assert!((1..SENT).contains(&dropped(&status)));
}
