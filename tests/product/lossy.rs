//! UDP with repair: reliable sessions, and reliable subscriptions in plain ones.

use std::collections::BTreeMap;

use harken::{Client, Subscription};

use crate::client::{delivery, event};
use crate::support::*;

#[test]
fn the_commands_lose_nothing_in_either_direction() {
    for percent in [0, 5, 20] {
        let daemon = Daemon::start("");
        let url = format!("udp://{}", lossy(daemon.place("udp"), percent));
        let events = format!("{}{}\n{}", counted(1..=2000), json!({"text": "é".repeat(200_000)}), counted(2001..=2100));
        let mut sub = Process::start(&mut harken(&["sub", "-s", &url, "-n", "2101"]));
        daemon.status_when(|status| status["subscriptions"][0].is_object());
        run(&["pub", "-s", &url], &events).expect(0);
        let finished = sub.finish().expect(0);
        assert!(finished.stdout == events && finished.stderr.is_empty(), "at {percent}%: {}", finished.stderr);
    }
}

#[tokio::test]
async fn commands_take_effect_once_and_rejections_keep_their_numbers() {
    let daemon = Daemon::start("limits.event = '100B'");
    let mut client = Client::connect(&format!("udp://{}", lossy(daemon.place("udp"), 30))).await.unwrap();
    for count in 1..=10 {
        let id = client.subscribe(&Subscription::default()).await.unwrap().id;
        client.publish(&event(json!({"n": count}))).await.unwrap();
        client.publish(&event(json!({"text": "x".repeat(100)}))).await.unwrap();
        let synced = client.sync().await.unwrap();
        assert_eq!((synced.accepted, synced.rejections[0].event, synced.rejections.len()), (count, 2 * count, 1));
        assert_eq!(delivery(&mut client).await.seq, count);
        client.unsubscribe(&id).await.unwrap();
    }
}

#[tokio::test]
async fn what_a_dropped_client_has_flushed_arrives_and_its_session_ends() {
    let daemon = Daemon::start("");
    let mut client = Client::connect(&daemon.url("udp")).await.unwrap();
    client.subscribe(&Subscription::filter("false")).await.unwrap();
    for n in 0..500 {
        client.publish(&event(json!({"n": n}))).await.unwrap();
    }
    client.flush().await.unwrap();
    drop(client);
    daemon.status_when(|status| status["seq"] == 500 && status["subscriptions"] == json!([]));
}

#[test]
fn a_stopping_daemon_repairs_its_last_deliveries() {
    let mut daemon = Daemon::start("");
    let mut sub =
        Process::start(&mut harken(&["sub", "-n", "3000", "-s", &format!("udp://{}", lossy(daemon.place("udp"), 10))]));
    daemon.status_when(|status| status["subscriptions"][0].is_object());
    daemon.publish(counted(1..=3000));
    daemon.stop("TERM").expect(0);
    assert_eq!(sub.finish().expect(0).stdout, counted(1..=3000));
}

/// A consumer of the subscription 1 that throws away every so many lines, as a lossy path would. Returns its lines by `n`.
fn consume(wire: &mut Wire, count: u64, lose_every: usize) -> Vec<Value> {
    let (mut lines, mut parts) = (BTreeMap::<u64, Value>::new(), BTreeMap::<u64, BTreeMap<u64, String>>::new());
    let mut dice = 1_usize;
    while (lines.len() as u64) < count {
        let line = wire.text().unwrap();
        assert!(line.len() <= 1400);
        dice = (dice * 48_271) % 2_147_483_647;
        let line = parse(&line);
        let Some(n) = line["n"].as_u64().filter(|_| !dice.is_multiple_of(lose_every)) else { continue };
        if let Some(part) = line["part"].as_u64() {
            let own = parts.entry(n).or_default();
            own.insert(part, line["text"].as_str().unwrap().to_owned());
            lines.extend((line["parts"] == own.len()).then(|| (n, parse(&own.values().cloned().collect::<String>()))));
        } else if line["lost"].is_null() {
            lines.insert(n, line);
        } else {
            (1..=n).filter(|n| !lines.contains_key(n)).for_each(|n| wire.send(format!(r#"NAK {{"id":1,"n":{n}}}"#)));
        }
    }
    lines.into_values().collect()
}

#[test]
fn a_plain_session_is_sent_again_what_it_asks_for_and_long_lines_in_parts() {
    let daemon = Daemon::start("");
    let mut consumer = daemon.consumer("udp", json!({"reliable": true}));
    let long = json!({"n": 51, "text": "\"é\\😀".repeat(9000)});
    daemon.publish(format!("{}{long}\n", counted(1..=50)));
    let lines = consume(&mut consumer, 51, 4);
    assert_eq!((column(&lines, "event/n"), &lines[50]["event"]), (json!(Vec::from_iter(1..=51)), &long));
}

#[test]
fn a_nak_beyond_the_window_is_answered_with_a_gap() {
    let daemon = Daemon::start("");
    let mut consumer = daemon.consumer("udp", json!({"reliable": true}));
    daemon.publish(format!("{}\n", json!({"text": "x".repeat(1000)})).repeat(5000));
    daemon.status_when(|status| status["subscriptions"][0]["delivered"] == 5000);
    let answer = wait_for("a gap", || {
        consumer.send(r#"NAK {"id":1,"n":2,"last":11}"#);
        Some(consumer.read()).filter(|line| line["gap"].is_object())
    });
    assert_eq!(pick(&answer, "n last gap/lost gap/reason"), json!([2, 11, 10, "network"]));
}

#[test]
fn nak_needs_a_reliable_subscription_in_a_plain_session() {
    let daemon = Daemon::start("");
    for (scheme, spec) in [("udp", json!({})), ("tcp", json!({"reliable": true}))] {
        assert_eq!(daemon.consumer(scheme, spec).ask(r#"NAK {"id":1,"n":1}"#)["error"], "bad_command");
    }
    assert_eq!(daemon.open("udp").ask(r#"NAK {"id":1,"n":1}"#)["error"], "unknown_id");
}

#[test]
fn a_subscription_with_the_id_of_an_ended_one_begins_anew() {
    let daemon = Daemon::start("");
    let mut consumer = daemon.consumer("udp", json!({"id": 1, "reliable": true}));
    daemon.publish(counted(1..=3));
    consume(&mut consumer, 3, usize::MAX);
    consumer.send("UNSUB {\"id\":1}\nSUB {\"id\":1,\"reliable\":true}");
    while consumer.read()["ok"] != "SUB" {}
    consumer.ok(r#"NAK {"id":1,"n":1,"last":3}"#);
    assert_eq!(consumer.drain(), Vec::<Value>::new());
    daemon.publish(counted(4..=4));
    assert_eq!(pick(&consumer.read(), "n event/n"), json!([1, 4]));
}
