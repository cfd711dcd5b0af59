//! `overflow = "latest"`.

use crate::support::*;

#[test]
fn a_paused_consumer_gets_each_keys_newest_in_order_and_gaps_for_the_rest() {
    let daemon = Daemon::start("");
    let mut consumer = daemon.consumer("tcp", json!({"overflow": "latest", "by": "pump", "select": ["n"]}));
    consumer.ok(r#"PAUSE {"id":"1"}"#);
    let pumps = [json!("a"), json!("b"), json!("a"), json!(null), json!("c"), json!("a"), json!("c"), json!("b")];
    daemon.publish(ndjson((1..).zip(pumps).map(|(n, pump)| json!({"n": n, "pump": pump})).collect()));
    consumer.ok(r#"RESUME {"id":"1"}"#);
    let lines = consumer.drain();
    let expected = json!([[null, 3], [4, null], [null, 1], [6, null], [7, null], [8, null]]);
    assert_eq!(table(&lines, "event/n gap/lost"), expected);
    assert_eq!(Account::of(&lines).reasons(), ["overflow"]);
}

#[test]
fn a_consumer_that_does_not_read_holds_one_event_for_each_key() {
    const EVENTS: u64 = 4000;
    for scheme in ["tcp", "unix"] {
        let daemon = Daemon::start("");
        let mut consumer = daemon.consumer(scheme, json!({"overflow": "latest", "by": {"pump": "n % 7"}}));
        daemon.publish(numbered(1..=EVENTS));
        assert_eq!(daemon.status()["subscriptions"][0]["queued"], 7);
        let lines = consumer.drain();
        assert_eq!(Account::of(&lines).last, EVENTS);
        assert_eq!(column(&lines[lines.len() - 7..], "event/n"), (EVENTS - 6..=EVENTS).collect::<Value>());
    }
}

#[test]
fn a_consumer_that_keeps_up_gets_everything() {
    let daemon = Daemon::start("");
    let mut consumer = daemon.consumer("tcp", json!({"overflow": "latest"}));
    daemon.publish("{}\n".repeat(20));
    assert_eq!(Account::of(&consumer.drain()).delivered, 20);
}

#[test]
fn matches_are_kept_by_their_key() {
    let daemon = Daemon::start("");
    let mut consumer = daemon.consumer("tcp", json!({"overflow": "latest", "by": "pump", "changed": "on"}));
    consumer.ok(r#"PAUSE {"id":"1"}"#);
    let changes = [(1, 0), (2, 0), (1, 1), (2, 1), (1, 0)];
    daemon.publish(ndjson(changes.into_iter().map(|(pump, on)| json!({"pump": pump, "on": on})).collect()));
    consumer.ok(r#"RESUME {"id":"1"}"#);
    let lines = consumer.drain();
    assert!(lines[0]["gap"].is_object(), "{lines:?}");
    assert_eq!(table(&lines[1..], "seq event/pump"), json!([[4, 2], [5, 1]]));
}
