//! How the daemon stops, and starts again.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::support::*;

/// More than a socket's buffers hold.
const EVENTS: u64 = 3000;

#[test]
fn sigterm_stops_accepting_and_flushes_a_backlog() {
    for scheme in ["tcp", "unix"] {
        let mut daemon = Daemon::start("");
        let mut consumer = daemon.consumer(scheme, "");
        daemon.publish(numbered(1..=EVENTS));
        assert_ne!(daemon.status()["subscriptions"][0]["queued"], 0);
        daemon.process.signal("TERM");
        wait_for("the socket's file to go", || (!Path::new(daemon.place("unix")).exists()).then_some(()));
        wait_for("the port to close", || std::net::TcpStream::connect(daemon.place("tcp")).err());
        // Input that is never read must not reset the connection.
        consumer.send("");
        assert_eq!(Account::of(&consumer.rest()).delivered, EVENTS);
        assert_contains(&daemon.process.finish().expect(0).stderr, "stopped\n");
    }
}

#[test]
fn events_that_had_arrived_are_still_delivered() {
    let mut daemon = Daemon::start("");
    let mut consumers = ["tcp", "udp"].map(|scheme| daemon.consumer(scheme, ""));
    daemon.process.signal("STOP");
    let suppliers = ["tcp", "unix", "udp", "syslog+tcp", "syslog+udp"].map(|scheme| {
        let mut supplier = daemon.open(scheme);
        supplier.send("{}");
        supplier
    });
    daemon.process.signal("INT");
    daemon.stop("CONT").expect(0);
    for consumer in &mut consumers {
        assert_eq!(Account::of(&consumer.take(suppliers.len())).delivered, 5);
    }
}

#[test]
fn a_stalled_consumer_delays_the_end_by_five_seconds_and_is_told_what_it_lost() {
    let mut daemon = Daemon::start("");
    let (mut consumer, _stalled_too) = (daemon.consumer("tcp", ""), daemon.consumer("unix", ""));
    daemon.publish(numbered(1..=EVENTS));
    let start = Instant::now();
    assert_contains(&daemon.stop("TERM").expect(0).stderr, "stopped with events undelivered");
    assert!((Duration::from_secs(4)..Duration::from_secs(10)).contains(&start.elapsed()));
    let account = Account::of(&consumer.rest());
    assert_eq!((account.last, account.reasons()), (EVENTS, vec!["shutdown"]));
}

#[test]
fn a_held_supplier_is_not_told_that_its_events_arrived() {
    let mut daemon = Daemon::start("");
    let mut consumer = daemon.consumer("tcp", json!({"overflow": "block", "queue": "1B"}));
    consumer.ok(r#"PAUSE {"id":"1"}"#);
    daemon.publish("{}");
    daemon.status_when(|status| status["lanes"][1]["blocked"] == true);
    let mut supplier = daemon.connect();
    supplier.ok("PING\n{}\nSYNC");
    daemon.stop("TERM").expect(0);
    assert_eq!(supplier.rest(), [Value::Null; 0]);
    assert_eq!(Account::of(&consumer.rest()).last, 1);
}

#[test]
fn a_paused_subscription_is_told_what_it_held() {
    let mut daemon = Daemon::start("");
    let mut consumer = daemon.consumer("tcp", "");
    consumer.ok(r#"PAUSE {"id":"1"}"#);
    daemon.publish("{}\n{}");
    daemon.stop("TERM").expect(0);
    assert_eq!(column(&consumer.rest(), "gap"), json!([{"lost": 2, "first": 1, "last": 2, "reason": "shutdown"}]));
}

#[test]
fn a_restart_replaces_a_stale_socket_and_has_a_new_epoch() {
    let mut daemon = Daemon::start("");
    daemon.publish("{}");
    let before = daemon.status();
    daemon.stop("KILL");
    assert!(Path::new(daemon.place("unix")).exists());
    daemon.restart();
    let after = daemon.status();
    assert_ne!(before["epoch"], after["epoch"]);
    assert_eq!(column(&[before, after], "seq"), json!([1, 0]));
}

#[test]
fn a_file_that_is_no_socket_is_left_alone() {
    let folder = Folder::new();
    let path = folder.write("notes", "keep");
    run(&["serve", "-c", &folder.write("a.toml", format!("listen.url = 'unix://{path}'"))], "").expect(1);
    assert_eq!(std::fs::read_to_string(path).unwrap(), "keep");
}

#[test]
fn a_lane_that_is_stuck_in_a_regex_does_not_hold_up_the_end() {
    let mut daemon = Daemon::start("");
    let mut victim = daemon.on_lane("low");
    victim.ok("SUB m matches '[ab]{60000}[cd]'");
    daemon.publish(json!({"m": "a".repeat(1_000_000)}).to_string());
    assert!(daemon.stop("TERM").expect(0).stderr.contains("stuck_threads=1"));
}
