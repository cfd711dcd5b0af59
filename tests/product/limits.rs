//! Running out of something harms nobody else.

use crate::support::*;

#[test]
fn running_out_of_file_descriptors_turns_new_clients_away_for_a_while() {
    let daemon = Daemon::start_limited("-n 64", "");
    let (mut consumer, mut supplier) = (daemon.consumer("tcp", ""), daemon.on_lane("high"));
    let mut crowd: Vec<Wire> = (0..64).map(|_| daemon.connect()).collect();
    let refusal = crowd[63].read();
    assert_eq!(refusal["error"], "limit");
    assert_contains(refusal["message"].as_str().unwrap(), "file descriptors");
    supplier.publish(r#"{"n":1}"#);
    drop(crowd);
    supplier.status_when(|status| status["connections"].as_array().unwrap().len() == 2);
    daemon.publish(r#"{"n":2}"#);
    assert_eq!(column(&consumer.drain(), "event/n"), json!([1, 2]));
}

#[test]
fn an_address_in_use_fails_the_second_daemon_only() {
    let (daemon, folder) = (Daemon::start(""), Folder::new());
    for scheme in ["tcp", "udp", "unix"] {
        let config = folder.write("second.toml", format!("listen.url = '{}'", daemon.url(scheme)));
        let second = run(&["serve", "-c", &config], "").expect(1);
        assert_contains(&second.stderr, &format!("cannot listen on {}", daemon.url(scheme)));
        assert_eq!(daemon.open(scheme).ask("PING"), json!({"ok": "PING"}));
    }
}

#[test]
fn connections_beyond_the_limit_are_told_why() {
    let daemon = Daemon::start("limits.connections = 2");
    let (mut first, second) = (daemon.on_lane("high"), daemon.on_lane("low"));
    for scheme in ["tcp", "unix"] {
        assert_eq!(column(&daemon.open(scheme).rest(), "error"), json!(["limit"]));
    }
    assert_eq!(daemon.open("udp").ask("PING")["error"], "limit");
    assert_contains(&daemon.run("tcp", &["status"], "").expect(1).stderr, "limits.connections");
    drop(second);
    let status = first.status_when(|status| status["closed"]["finished"] == 1);
    assert_eq!(column(status["listeners"].as_array().unwrap(), "refused"), json!([2, 1, 0, 0, 1]));
    assert_eq!(daemon.connect().ask("PING"), json!({"ok": "PING"}));
}

#[test]
fn subscriptions_beyond_the_limit_are_refused_until_one_ends() {
    let daemon = Daemon::start("limits.subscriptions = 2");
    let (mut first, second) = (daemon.consumer("tcp", ""), daemon.consumer("tcp", ""));
    assert_eq!(pick(&first.ask("SUB"), "error line command"), json!(["limit", 2, "SUB"]));
    assert_eq!(first.ok(r#"SUB {"id":"1","where":"a"}"#)["id"], "1");
    second.reset();
    first.status_when(|status| status["closed"]["vanished"] == 1);
    assert_eq!(first.ok(r#"SUB {"id":"new"}"#)["id"], "new");
}

#[test]
fn a_connection_that_never_reads_its_replies_is_closed_and_counted() {
    let daemon = Daemon::start("limits.memory = '2MiB'");
    let (mut consumer, mut deaf) = (daemon.consumer("tcp", ""), daemon.open("unix"));
    let pings = "PING\n".repeat(1000);
    assert!((0..1000).any(|_| deaf.try_write(&pings).is_err()));
    daemon.status_when(|status| status["closed"]["unread_replies"] == 1);
    daemon.publish(r#"{"n":1}"#);
    assert_eq!(column(&consumer.drain(), "event/n"), json!([1]));
}

#[test]
fn stalled_consumers_stay_within_the_memory_limit_and_a_healthy_one_loses_nothing() {
    const ROUNDS: u64 = 100;
    let daemon = Daemon::start("limits.memory = '4MiB'");
    // With `select`, each has its own copy of every event.
    let stall = |lane: &str| {
        let mut wire = daemon.open("unix");
        wire.ok(format!("HELLO {}", json!({"lane": lane})));
        wire.ok(r#"SUB {"select":["n","padding"]}"#);
        wire
    };
    let mut stalled: Vec<Wire> = ["high", "normal", "low"].repeat(6).into_iter().map(stall).collect();
    let (mut healthy, mut supplier, before) = (daemon.consumer("tcp", ""), daemon.connect(), daemon.peak_bytes());
    let mut lines = Vec::new();
    for round in 0..ROUNDS {
        supplier.publish(numbered(round * 40 + 1..=round * 40 + 40));
        lines.extend(healthy.drain());
        let used = supplier.ok(r#"STATUS {"limit":0}"#)["memory_bytes"].as_u64().unwrap();
        assert!(used <= 4 << 20, "{used} bytes in round {round}");
    }
    assert_eq!(Account::of(&lines).delivered, ROUNDS * 40);
    assert!(daemon.peak_bytes() - before < 32 << 20);
    for consumer in &mut stalled {
        let account = Account::of(&consumer.drain());
        assert_eq!((account.last, account.reasons()), (ROUNDS * 40, vec!["memory"]));
    }
}

#[test]
fn one_event_is_not_copied_beyond_the_memory_limit_and_small_states_survive_it() {
    let event = json!({"m": "x".repeat(500_000)}).to_string();
    for spec in [r#"{"select":"m"}"#, r#"{"sequence":["exists(m)","b"]}"#] {
        let daemon = Daemon::start("limits.memory = '8MiB'");
        let mut bystander = daemon.consumer("tcp", r#"{"sequence":["s == 1","s == 2"]}"#);
        daemon.publish(r#"{"s":1}"#);
        let mut greedy = daemon.connect();
        (0..200).for_each(|_| drop(greedy.ok(format!("SUB {spec}"))));
        let before = daemon.peak_bytes();
        daemon.publish(&event);
        assert!(daemon.peak_bytes() - before < 40 << 20, "{spec}");
        let lines = greedy.drain();
        assert!(lines.iter().filter(|line| line["gap"]["reason"] == "memory").count() >= 180, "{spec}");
        daemon.publish(r#"{"s":2}"#);
        assert_eq!(column(&bystander.drain(), "event/count"), json!([2]));
    }
}

#[test]
fn hello_is_late_after_subscriptions_that_have_ended() {
    let daemon = Daemon::start("");
    for count in [1, 14, 28, 56] {
        let mut wire = daemon.connect();
        for verb in ["SUB", "UNSUB"] {
            (0..count).for_each(|id| drop(wire.ok(format!(r#"{verb} {{"id":{id}}}"#))));
        }
        assert_eq!(wire.ask(r#"HELLO {"lane":"high"}"#)["error"], "bad_command");
    }
}

#[test]
fn ticks_beyond_what_a_thread_can_run_are_refused_until_some_end() {
    let daemon = Daemon::start("");
    let (mut consumer, tick) =
        (daemon.connect(), |id: u32| format!("SUB {}", json!({"id": id, "every": "1ms", "having": false})));
    (0..100).chain([0]).for_each(|id| drop(consumer.ok(tick(id))));
    assert_eq!(consumer.ask(tick(100))["error"], "limit");
    consumer.ok(r#"UNSUB {"id":7}"#);
    consumer.ok(tick(100));
}

#[test]
fn state_that_is_shed_gives_its_tables_back() {
    let keys: String = (0..20_000).map(|key| format!("key-{key}\n")).collect();
    let daemon = Daemon::start_beside("limits.memory = '8MiB'\nlist.keys.file = 'keys.txt'", &[("keys.txt", &keys)]);
    let (mut consumer, before) = (daemon.connect(), daemon.peak_bytes());
    for _ in 0..40 {
        consumer.send(format!("SUB {}", json!({"by": "k", "silence": "1h", "expect_keys": {"list": "keys"}})));
    }
    assert!(column(&consumer.drain(), "gap/reason").as_array().unwrap().contains(&json!("memory")));
    // Each subscription's tables take 3 MiB.
    assert!(daemon.peak_bytes() - before < 60 << 20, "{} from {before}", daemon.peak_bytes());
}
