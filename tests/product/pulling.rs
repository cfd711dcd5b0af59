//! `pull` and `batch`.

use std::time::Duration;

use harken::{Client, Message, Subscription};

use crate::support::*;

#[test]
fn a_pull_takes_what_there_is_up_to_its_max() {
    let (plain, stored) = (Daemon::start(""), Daemon::journalled(""));
    let specs = [
        json!({"pull": true}),
        json!({"pull": true, "lane": "low"}),
        json!({"pull": true, "durable": "d"}),
        json!({"pull": true, "since": "0s"}),
    ];
    for (daemon, spec) in [&plain, &plain, &stored, &stored].into_iter().zip(specs) {
        let mut wire = daemon.consumer("tcp", &spec);
        assert_eq!(wire.pull(json!({"id": 1})), (vec![], 0), "{spec}");
        wire.write(counted(1..=5));
        for (max, expected) in [(2, &[1, 2][..]), (10, &[3, 4, 5]), (1, &[])] {
            let (lines, count) = wire.pull(json!({"id": 1, "max": max}));
            assert_eq!((&numbers(&lines)[..], count), (expected, expected.len() as u64), "{spec}");
            assert_eq!(wire.drain(), [] as [Value; 0]);
        }
        assert_eq!(wire.pull(json!({"id": 1, "wait": "20ms"})).1, 0);
        wire.send("PULL {\"id\":1,\"wait\":\"1h\"}\nPING");
        daemon.publish(counted(6..=6));
        assert_eq!(
            table(&wire.take(3), "event/n ok count"),
            json!([[6, null, null], [null, "PULL", 1], [null, "PING", null]])
        );
    }
}

#[test]
fn pulls_that_are_sent_together_are_answered_in_order() {
    let daemon = Daemon::journalled("");
    daemon.publish(numbered(1..=3000));
    let mut wire = daemon.consumer("tcp", json!({"pull": true, "since": 0}));
    wire.write("PULL {\"id\":1,\"max\":1000}\n".repeat(4));
    let lines = wire.drain();
    let replies =
        lines.iter().enumerate().filter(|line| line.1["ok"] == "PULL").map(|(at, line)| json!([at, line["count"]]));
    assert_eq!(Value::from_iter(replies), json!([[1000, 1000], [2001, 1000], [3002, 1000], [3003, 0]]));
    assert_eq!(numbers(&lines), Vec::from_iter(1..=3000));
}

#[test]
fn what_is_not_pulled_is_bounded_and_accounted_for() {
    let daemon = Daemon::start("");
    let mut wire = daemon.consumer("tcp", json!({"pull": true, "queue": "256KiB"}));
    daemon.publish(numbered(1..=1000));
    let (mut lines, count) = wire.pull(json!({"id": 1, "max": 10}));
    let counters = &daemon.status()["subscriptions"][0];
    assert_eq!((count, pick(counters, "matched delivered")), (10, json!([1000, 10])));
    wire.send(r#"UNSUB {"id":1}"#);
    lines.push(wire.read());
    let account = Account::of(&lines);
    assert_eq!((account.last, account.reasons()), (1000, vec!["overflow", "unsubscribed"]));
    assert_eq!(daemon.consumer("tcp", "").ask(r#"PULL {"id":1}"#)["error"], "bad_command");
}

#[test]
fn a_pull_that_waits_does_not_hold_up_a_shutdown() {
    let mut daemon = Daemon::start("");
    let mut wire = daemon.consumer("tcp", "{\"pull\":true}\nPULL {\"id\":1,\"wait\":\"1h\"}");
    assert!(!daemon.stop("TERM").expect(0).stderr.split_once("stopping").unwrap().1.contains("WARN"));
    assert_eq!(column(&wire.rest(), "count"), json!([0]));
}

#[test]
fn a_batch_goes_when_it_is_full_or_due() {
    let (plain, stored) = (Daemon::start(""), Daemon::journalled(""));
    for (daemon, durable) in [(&plain, None), (&stored, Some("d"))] {
        let mut full = daemon.consumer("tcp", json!({"batch": {"max": 2, "wait": "1h"}}));
        let mut due = daemon.consumer("tcp", json!({"batch": {"max": 100, "wait": "300ms"}, "durable": durable}));
        daemon.publish(counted(1..=5));
        assert_eq!(
            table(&full.drain(), "event/n count"),
            json!([[1, null], [2, null], [null, 2], [3, null], [4, null], [null, 2]])
        );
        assert_eq!(due.take(6)[5], json!({"sub": "1", "batch": true, "count": 5}));
        full.send(r#"UNSUB {"id":1}"#);
        assert_eq!(
            table(&full.take(3), "event/n count ok"),
            json!([[5, null, null], [null, 1, null], [null, null, "UNSUB"]])
        );
    }
}

#[test]
fn empty_says_that_there_was_nothing() {
    let daemon = Daemon::start("");
    let mut silent = daemon.consumer("tcp", json!({"batch": {"wait": "10ms"}}));
    for spec in [json!({"batch": {"wait": "10ms", "empty": true}}), json!({"batch": {"wait": "10ms"}, "empty": true})] {
        assert_eq!(column(&daemon.consumer("udp", spec).take(3), "count"), json!([0, 0, 0]));
    }
    assert_eq!(silent.drain(), [] as [Value; 0]);
}

#[test]
fn small_batches_lose_nothing_of_a_burst() {
    let daemon = Daemon::start("");
    let mut wire = daemon.consumer("tcp", json!({"batch": {"max": 1}}));
    daemon.publish(counted(1..=20_000));
    assert_eq!(numbers(&wire.take(40_000)), Vec::from_iter(1..=20_000));
}

#[tokio::test]
async fn the_client_pulls_acknowledges_and_hears_of_batches() {
    let daemon = Daemon::journalled("");
    daemon.publish(counted(1..=3));
    for (scheme, seq) in [("tcp", 1), ("udp", 2)] {
        let mut client = Client::connect(&daemon.url(scheme)).await.unwrap();
        let subscription = Subscription::default().with("durable", "d").with("since", 0).with("pull", true);
        let id = client.subscribe(&subscription).await.unwrap().id;
        assert_eq!(client.pull(&id, 1, Duration::from_secs(1)).await.unwrap(), 1);
        assert!(matches!(client.next().await.unwrap(), Message::Delivery(delivery) if delivery.seq == seq));
        client.ack(&id, seq).await.unwrap();
        assert_eq!(client.durables().await.unwrap()[0].seq, seq);
        client.subscribe(&Subscription::default().with("batch", json!({"wait": "1ms", "empty": true}))).await.unwrap();
        assert!(matches!(client.next().await.unwrap(), Message::Batch(batch) if batch.count == 0));
    }
}
