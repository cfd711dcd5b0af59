//! `since`, `overflow = "catch-up"` and retention.

use crate::support::*;

#[test]
fn since_takes_a_seq_a_time_or_a_duration() {
    let daemon = Daemon::journalled("");
    (1..=3).for_each(|n| daemon.publish(counted(n..=n)));
    let all = daemon.consumer("tcp", json!({"since": 0})).drain();
    assert_eq!(numbers(&all), [1, 2, 3]);
    let second = all[1]["time"].as_str().unwrap();
    for (since, after) in [
        (json!(1), 1),
        (json!("2"), 2),
        (json!(3), 3),
        (json!(second), 1),
        (json!(second.replace('T', " ").replace('Z', "")), 1),
        (json!("1h"), 0),
        (json!("2 days ago"), 0),
        (json!("0s"), 3),
        (json!("2999-01-01"), 3),
    ] {
        let mut wire = daemon.connect();
        assert_eq!(wire.ok(format!("SUB {}", json!({"since": since})))["seq"], after, "{since}");
        assert_eq!(wire.drain(), all[after..], "{since}");
    }
}

#[test]
fn history_is_what_a_live_consumer_got() {
    let daemon = Daemon::journalled(
        "[[rule]]\nname = 'odd'\nwhere = 'n % 2 == 1'\n[[rule]]\nname = 'pair'\nfrom = 'odd'\ncount = 2\nlane = 'high'",
    );
    let specs = [
        json!({"meta": true}),
        json!({"from": "odd", "where": "n > 2", "select": ["k"]}),
        json!({"from": ["pair", "suppliers"], "where": "$supplier == 'me' or count == 2"}),
        json!({"where": "$seq % 3 == 0 and $lane == 'low'"}),
    ];
    let live = specs.clone().map(|spec| daemon.consumer("tcp", spec));
    let mut supplier = daemon.connect();
    supplier.ok(r#"HELLO {"name":"me","lane":"low"}"#);
    supplier.publish(counted(1..=150));
    daemon.publish(counted(151..=160));
    for (mut spec, mut live) in specs.into_iter().zip(live) {
        spec["since"] = json!(0);
        let expected = live.drain();
        assert!(expected.len() > 30, "{spec}");
        assert_eq!(daemon.consumer("tcp", &spec).drain(), expected, "{spec}");
    }
}

#[test]
fn history_joins_the_live_stream_with_no_gap_and_no_repeat() {
    let daemon = Daemon::journalled("");
    daemon.publish(counted(1..=20_000));
    let mut consumers = Vec::new();
    let rounds = daemon.connect().publish_while(&counted(1..=500), 100, || {
        for lane in ["high", "normal", "low"] {
            let mut wire = daemon.consumer("tcp", json!({"since": 0, "lane": lane}));
            consumers.push((wire.take(20_000), wire));
        }
    });
    for (mut lines, mut wire) in consumers {
        lines.extend(wire.drain());
        let account = Account::of(&lines);
        assert_eq!((account.delivered, account.lost), (20_000 + 500 * rounds as u64, 0));
    }
}

#[test]
fn a_consumer_that_catches_up_loses_nothing_in_little_memory() {
    let daemon = Daemon::journalled("[limits]\nmemory = '16MiB'");
    let mut slow = daemon.consumer("tcp", json!({"overflow": "catch-up", "queue": "1MiB"}));
    let mut paused = daemon.consumer("unix", json!({"overflow": "catch-up", "where": "n % 100 == 0"}));
    paused.ok(r#"PAUSE {"id":1}"#);
    daemon.publish(numbered(1..=40_000));
    assert!(daemon.status()["memory_bytes"].as_u64().unwrap() < 8 << 20);
    assert_eq!(Account::of(&slow.drain()).delivered, 40_000);
    paused.ok(r#"RESUME {"id":1}"#);
    assert_eq!(numbers(&paused.drain()), Vec::from_iter((100..=40_000).step_by(100)));
}

#[test]
fn another_overflow_applies_once_the_history_is_through() {
    let daemon = Daemon::journalled("");
    daemon.publish(numbered(1..=3000));
    let mut wire = daemon.consumer("tcp", json!({"since": 0, "overflow": "drop", "queue": "2MiB"}));
    let mut lines = wire.drain();
    assert_eq!(Account::of(&lines).delivered, 3000);
    daemon.publish(numbered(1..=20_000));
    lines.extend(wire.drain());
    let account = Account::of(&lines);
    assert_eq!((account.last, account.reasons()), (23_000, vec!["overflow"]));
}

#[test]
fn a_replacement_goes_on_where_the_old_subscription_has_got() {
    let daemon = Daemon::journalled("");
    daemon.publish(numbered(1..=10_000));
    let mut wire = daemon.connect();
    wire.send("SUB {\"id\":\"a\",\"since\":0}\nSUB {\"id\":\"a\",\"since\":\"soon\"}\nSUB {\"id\":\"a\"}");
    let mut lines = wire.drain();
    wire.send(r#"SUB {"id":"b"}"#);
    wire.write(counted(1..=5) + "SUB {\"id\":\"b\",\"overflow\":\"catch-up\",\"lane\":\"low\"}\n" + &counted(6..=9));
    lines.extend(wire.drain());
    let of = |id: &str| lines.iter().filter(|line| line["sub"] == id).cloned().collect::<Vec<_>>();
    assert_eq!((Account::of(&of("a")).delivered, numbers(&of("b"))), (10_009, Vec::from_iter(1..=9)));
}

#[test]
fn history_that_is_given_up_ends_in_a_gap() {
    let daemon = Daemon::journalled("");
    daemon.publish(numbered(1..=20_000));
    let mut wire = daemon.consumer("tcp", "{\"since\":0}\nUNSUB {\"id\":1}");
    let lines = wire.drain();
    let [delivered @ .., gap, _] = &lines[..] else { panic!("{lines:?}") };
    assert_eq!(
        pick(gap, "gap/first gap/last gap/reason"),
        json!([Account::of(delivered).last + 1, 20_000, "unsubscribed"])
    );
}

fn folder_bytes(daemon: &Daemon) -> u64 {
    let files = std::fs::read_dir(daemon.folder.path("journal")).unwrap();
    files.filter_map(|file| file.ok()?.metadata().ok()).map(|found| found.len()).sum()
}

#[test]
fn what_max_size_has_removed_is_a_gap() {
    let daemon = Daemon::journalled("max_size = '2MiB'");
    daemon.publish(numbered(1..=10_000));
    wait_for("retention", || (folder_bytes(&daemon) <= 2 << 20).then_some(()));
    let lines = daemon.consumer("tcp", json!({"since": "1h"})).drain();
    let removed = lines[0]["gap"]["last"].as_u64().unwrap();
    assert_eq!(pick(&lines[0], "gap/lost gap/first gap/reason"), json!([null, 1, "retention"]));
    assert!(removed < 9000 && numbers(&lines) == Vec::from_iter(removed + 1..=10_000), "{removed}");
}

#[test]
fn max_age_removes_events_on_an_idle_daemon_and_keeps_the_rules_state() {
    let mut daemon = Daemon::journalled("max_age = '200ms'\n[[rule]]\nname = 'r'\ncount = 4");
    let _idle = daemon.consumer("tcp", json!({"durable": "idle", "where": "false"}));
    daemon.publish(counted(1..=3));
    daemon.status_when(|status| status["journal"]["removed_seq"] == 3);
    assert_eq!(
        table(&daemon.consumer("tcp", json!({"since": 0})).drain(), "gap/last gap/reason"),
        json!([[3, "retention"]])
    );
    assert_eq!(
        wait_for("the position", || Some(daemon.connect().ok("DURABLES")["durables"][0]["seq"].clone())
            .filter(|seq| *seq != 0)),
        3
    );
    daemon.bounce("KILL");
    let mut wire = daemon.consumer("tcp", json!({"from": "r"}));
    daemon.publish(counted(4..=4));
    assert_eq!(column(wire.read()["event"]["events"].as_array().unwrap(), "n"), json!([1, 2, 3, 4]));
}

#[test]
fn what_cannot_be_served_is_refused_with_the_way_out() {
    let (stored, plain) = (Daemon::journalled("[[rule]]\nname = 'r'"), Daemon::start(""));
    for (daemon, spec, code, says) in [
        (&stored, json!({"since": 0, "epoch": "other"}), "wrong_epoch", "not `other`"),
        (&stored, json!({"since": 1}), "bad_rule", "only got to 0"),
        (&stored, json!({"since": "lately"}), "bad_rule", "no seq, time or duration"),
        (&stored, json!({"since": 0, "count": 2}), "bad_rule", "make it a rule, and subscribe `from` it"),
        (&stored, json!({"durable": "d", "silence": "1s"}), "bad_rule", "make it a rule"),
        (&stored, json!({"standby": true}), "bad_rule", "needs `group`"),
        (&stored, json!({"group": "g", "overflow": "block"}), "bad_rule", "no choice"),
        (&stored, json!({"pull": true, "batch": {}}), "bad_rule", "does not go with `pull`"),
        (&stored, json!({"current": true}), "bad_rule", "needs `from`"),
        (&stored, json!({"current": true, "from": "r"}), "bad_rule", "keep_latest = true"),
        (&stored, json!({"by": "k", "keep_latest": true}), "bad_rule", "only a configured rule"),
        (&plain, json!({"since": 0}), "no_journal", "--journal"),
        (&plain, json!({"durable": "d"}), "no_journal", "`durable` needs"),
        (&plain, json!({"overflow": "catch-up"}), "no_journal", "catch-up"),
    ] {
        let refusal = daemon.connect().ask(format!("SUB {spec}"));
        assert_eq!(pick(&refusal, "error command line"), json!([code, "SUB", 1]), "{spec}");
        assert_contains(refusal["message"].as_str().unwrap(), says);
    }
}

#[test]
fn sub_goes_on_through_a_restart() {
    let mut daemon = Daemon::journalled("");
    daemon.publish(counted(1..=3));
    let mut sub = daemon.sub("unix", &["--since", "1", "-n", "5"]);
    sub.lines(2);
    sub.signal("STOP");
    daemon.bounce("KILL");
    daemon.publish(counted(4..=6));
    sub.signal("CONT");
    let finished = sub.finish().expect(0);
    assert_eq!(column(&finished.lines(), "n"), json!([2, 3, 4, 5, 6]));
    assert_says(&finished.stderr, &["going on after seq 3", "(crash)"]);
}

#[test]
fn readers_that_do_not_read_stay_within_the_limit_on_memory() {
    let daemon = Daemon::journalled("[limits]\nmemory = '32MiB'");
    daemon.publish(counted(1..=50_000));
    let mut live = daemon.consumer("tcp", json!({"select": "n"}));
    let options = [r#""pull":true"#, r#""meta":true"#, r#""batch":{"max":1000000,"wait":"1h"}"#];
    let mut stuck = daemon.connect();
    stuck.write((0..300).map(|turn| format!("SUB {{\"since\":0,{}}}\n", options[turn % 3])).collect::<String>());
    daemon.status_when(|status| status["lanes"][1]["subscriptions"] == 301);
    // Its history is fetched in turn with all of theirs.
    assert_eq!(daemon.consumer("tcp", json!({"since": 45_000})).drain().len(), 5000);
    daemon.publish(counted(1..=100));
    assert!(daemon.status()["memory_bytes"].as_u64().unwrap() < 28 << 20);
    assert_eq!(numbers(&live.drain()).len(), 100);
}

#[test]
fn a_replacement_keeps_the_queue_and_the_pause() {
    let daemon = Daemon::journalled("");
    let mut wire = daemon.consumer("tcp", json!({"id": 1}));
    wire.ok(r#"PAUSE {"id":1}"#);
    for (n, spec) in
        (1..).zip([json!({"id": 1, "overflow": "catch-up"}), json!({"id": 1, "overflow": "catch-up", "lane": "low"})])
    {
        daemon.publish(counted(n..=n));
        wire.ok(format!("SUB {spec}"));
    }
    assert_eq!(wire.drain(), [] as [Value; 0]);
    wire.ok(r#"RESUME {"id":1}"#);
    assert_eq!(Account::of(&wire.drain()).delivered, 2);
    wire.ok(r#"SUB {"id":1,"count":2}"#);
    daemon.publish(counted(3..=4));
    assert_eq!(column(&wire.drain(), "event/count"), json!([2]));
}

#[test]
fn shedding_costs_a_reader_of_history_nothing_and_a_member_that_hoards_its_connection() {
    let daemon = Daemon::journalled("[limits]\nmemory = '4MiB'");
    daemon.publish(numbered(1..=3000));
    let mut hoarding = daemon.consumer("tcp", json!({"group": "g", "since": 0}));
    hoarding.drain();
    let mut readers: Vec<Wire> = (0..60).map(|_| daemon.consumer("unix", json!({"since": 0}))).collect();
    let mut live = daemon.consumer("tcp", json!({"select": "n"}));
    daemon.status_when(|status| status["closed"]["memory"] == 1 && status["memory_bytes"].as_u64() < Some(4 << 20));
    daemon.publish(counted(1..=10));
    assert_eq!(numbers(&live.drain()).len(), 10);
    for reader in readers.iter_mut().step_by(12) {
        assert_eq!(Account::of(&reader.drain()).delivered, 3010);
    }
}
