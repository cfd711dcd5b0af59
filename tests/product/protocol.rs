//! The commands that concern a connection as a whole, and how it ends.

use crate::support::*;

const STREAMS: [&str; 2] = ["tcp", "unix"];

#[test]
fn a_consumer_gets_the_suppliers_bytes_in_an_envelope() {
    for scheme in STREAMS {
        let daemon = Daemon::start("");
        let mut consumer = daemon.consumer(scheme, "value > 70");
        let before = jiff::Timestamp::now() - jiff::SignedDuration::from_secs(1);
        daemon.open(scheme).publish("{\"value\":70}\n  { \"value\" : 7.150e1, \"s\":\"\\u00e9\" }\t");
        let line = consumer.text().unwrap();
        let time: jiff::Timestamp = parse(&line)["time"].as_str().unwrap().parse().unwrap();
        let event = r#"{ "value" : 7.150e1, "s":"\u00e9" }"#;
        assert_eq!(line.trim_end(), format!(r#"{{"sub":"1","seq":2,"time":"{time:.6}","event":{event}}}"#));
        assert!(time > before);
    }
}

#[test]
fn hello_tells_the_protocol_version_lane_and_epoch() {
    let daemon = Daemon::start("");
    for scheme in STREAMS {
        let mut wire = daemon.open(scheme);
        let reply = wire.ok("HELLO");
        assert_eq!(pick(&reply, "ok protocol version lane"), json!(["HELLO", 1, env!("CARGO_PKG_VERSION"), "normal"]));
        assert_eq!(wire.ok("SUB")["epoch"].as_str().unwrap(), reply["epoch"]);
    }
}

#[test]
fn lines_behind_a_hello_follow_it_to_its_lane() {
    for scheme in STREAMS {
        let daemon = Daemon::start("");
        let mut wire = daemon.open(scheme);
        wire.write("{\nHELLO {\"name\":\"pump\",\"lane\":\"high\"}\nSUB {\"meta\":true}\n{\"n\":1}\n{\nSYNC\n");
        let lines = wire.take(6);
        assert_eq!(column(&lines, "ok"), json!([null, "HELLO", "SUB", null, null, "SYNC"]));
        assert_eq!(column(&lines, "line"), json!([1, null, null, null, 5, null]));
        let peer = (scheme == "tcp").then_some("127.0.0.1");
        assert_eq!(pick(&lines[3], "supplier peer lane event/n"), json!(["pump", peer, "high", 1]));
        assert_eq!(pick(&lines[5], "accepted rejected"), json!([1, 2]));
    }
}

#[test]
fn hello_is_refused_late_or_with_an_unknown_lane() {
    let daemon = Daemon::start("");
    let mut wire = daemon.connect();
    let reply = wire.ask(r#"HELLO {"lane":"hihg"}"#);
    assert_eq!(pick(&reply, "error line command"), json!(["bad_command", 1, "HELLO"]));
    assert_contains(reply["message"].as_str().unwrap(), "did you mean `high`");
    assert_eq!(pick(&wire.ask("{}\nHELLO"), "error line command"), json!(["bad_command", 3, "HELLO"]));
}

#[test]
fn a_silent_peer_is_pinged_and_then_dropped() {
    let daemon = Daemon::start("");
    for (scheme, dropped) in STREAMS.into_iter().zip(1..) {
        let mut wire = daemon.open(scheme);
        wire.ok(r#"HELLO {"heartbeat":"300ms","lane":"high"}"#);
        let mut lines = wire.rest();
        assert_eq!(lines.pop().unwrap()["error"], "timeout");
        lines.dedup();
        assert_eq!(lines, [json!({"ping": true})]);
        daemon.status_when(|status| status["closed"]["timeout"] == dropped);
    }
}

#[test]
fn a_peer_that_answers_pings_stays() {
    let daemon = Daemon::start("");
    let mut wire = daemon.connect();
    wire.ok(r#"HELLO {"heartbeat":"700ms"}"#);
    for _ in 0..4 {
        assert_eq!(wire.read(), json!({"ping": true}));
        wire.send("");
    }
    assert_eq!(wire.ask("PING"), json!({"ok": "PING"}));
}

#[test]
fn sync_counts_this_connections_events() {
    let daemon = Daemon::start("");
    daemon.publish("{}\n{}");
    let mut wire = daemon.connect();
    wire.write("{}\n{\n[1]\nNONSENSE\n{}\n");
    assert_eq!(column(&wire.take(3), "line"), json!([2, 3, 4]));
    assert_eq!(wire.ask("sync"), json!({"ok": "SYNC", "seq": 4, "accepted": 2, "rejected": 2}));
    assert_eq!(wire.publish("{}"), json!({"ok": "SYNC", "seq": 5, "accepted": 3, "rejected": 2}));
}

#[test]
fn many_pipelined_commands_are_answered_in_order() {
    let daemon = Daemon::start("");
    let mut wire = daemon.connect();
    wire.write("{}\nSTATUS {\"limit\":0}\nSYNC\nPING\n".repeat(200));
    for seq in 1..=200 {
        assert_eq!(table(&wire.take(3), "ok seq"), json!([["STATUS", seq], ["SYNC", seq], ["PING", null]]));
    }
}

#[test]
fn status_counts_lanes_rules_connections_and_subscriptions() {
    let daemon = Daemon::start("[[rule]]\nname = 'pair'\nby = 'k'\nsequence = ['a', 'b']");
    let mut consumer = daemon.on_lane("low");
    consumer.ok(r#"SUB {"id":"all"}"#);
    let mut supplier = daemon.connect();
    supplier.ok(r#"HELLO {"name":"pump"}"#);
    supplier.ask("{");
    supplier.publish("{\"a\":true,\"k\":1}\n{\"a\":true,\"k\":2}\n{\"b\":true,\"k\":1}\n{\"a\":true}");
    assert_eq!(consumer.drain().len(), 5);
    let status = supplier.ok("STATUS");
    let rows = |key: &str, paths| table(status[key].as_array().unwrap(), paths);
    assert_eq!(status["seq"], 5);
    assert_eq!(
        rows("lanes", "name priority connections subscriptions accepted rejected delivered"),
        json!([["high", 80, 0, 0, 0, 0, 0], ["normal", 50, 1, 0, 4, 1, 0], ["low", 20, 1, 1, 0, 0, 5]])
    );
    assert_eq!(rows("rules", "name matches keys skipped"), json!([["pair", 1, 1, 1]]));
    assert_eq!(
        rows("connections", "name peer lane accepted rejected delivered"),
        json!([["pump", "127.0.0.1", "normal", 4, 1, 0], [null, "127.0.0.1", "low", 0, 0, 5]])
    );
    assert_eq!(rows("subscriptions", "id matched delivered lost queued"), json!([["all", 5, 5, 0, 0]]));
    assert_eq!(pick(&supplier.ok(r#"STATUS {"limit":1}"#), "connections/1 truncated"), json!([null, true]));
}

#[test]
fn a_finished_supplier_is_flushed_and_closed() {
    for scheme in STREAMS {
        let daemon = Daemon::start("");
        let mut wire = daemon.open(scheme);
        wire.write("HELLO {\"lane\":\"low\"}\n{}\n{\nSTATUS\nSYNC");
        wire.half_close();
        let expected = json!([["HELLO", null], [null, null], ["STATUS", 1], ["SYNC", 1]]);
        assert_eq!(table(&wire.rest(), "ok seq"), expected);
    }
}

#[test]
fn a_consumer_that_has_finished_sending_stays_until_it_goes() {
    for scheme in STREAMS {
        let daemon = Daemon::start("");
        let mut consumer = daemon.open(scheme);
        // Without a line break, the reply shows that the daemon has seen the end of input.
        consumer.write("SUB");
        consumer.half_close();
        assert_eq!(consumer.read()["ok"], "SUB");
        daemon.publish(r#"{"n":1}"#);
        assert_eq!(consumer.read()["event"], json!({"n": 1}));
        consumer.reset();
        let status = daemon.status_when(|status| status["closed"]["vanished"] == 1);
        assert_eq!(status["subscriptions"], json!([]));
    }
}
