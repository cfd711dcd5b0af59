//! `group` and `standby`, with a journal and without.

use std::collections::BTreeSet;

use crate::support::*;

fn daemons() -> [Daemon; 2] {
    [Daemon::journalled(""), Daemon::start("")]
}

fn sorted(mut numbers: Vec<u64>) -> Vec<u64> {
    numbers.sort_unstable();
    numbers
}

#[test]
fn members_take_turns_and_a_key_stays_with_one() {
    for daemon in daemons() {
        let specs = [json!({"group": "turns"}), json!({"group": "keyed", "by": "k"})];
        let groups = specs.map(|spec| [daemon.consumer("tcp", &spec), daemon.consumer("unix", &spec)]);
        daemon.publish(counted(1..=1000));
        let [turns, keyed] = groups.map(|mut members| members.each_mut().map(|member| numbers(&member.drain())));
        for shares in [&turns, &keyed] {
            assert!(shares.iter().all(|share| share.is_sorted() && share.len() >= 100));
            assert_eq!(sorted(shares.concat()), Vec::from_iter(1..=1000));
        }
        let [left, right] = keyed.map(|share| BTreeSet::from_iter(share.iter().map(|n| n % 10)));
        assert!(left.is_disjoint(&right));
    }
}

#[test]
fn what_a_departed_member_had_not_acknowledged_goes_to_another() {
    for daemon in daemons() {
        let [mut leaving, mut staying] = [(); 2].map(|()| daemon.consumer("tcp", json!({"group": "g"})));
        daemon.publish(counted(1..=8));
        assert_eq!([numbers(&leaving.drain()), numbers(&staying.drain())], [[1, 3, 5, 7], [2, 4, 6, 8]]);
        leaving.ack(1);
        drop(leaving);
        assert_eq!(table(&staying.take(3), "seq redelivered"), json!([[3, true], [5, true], [7, true]]));
        // That covers the deliveries before it, whatever their numbers. A repeat covers no more.
        [3, 8].into_iter().for_each(|seq| staying.ack(seq));
        let mut last = daemon.consumer("tcp", json!({"group": "g"}));
        staying.reset();
        assert_eq!(numbers(&last.take(2)), [5, 7]);
        assert_eq!(last.drain(), [] as [Value; 0]);
    }
}

#[test]
fn a_standby_takes_over_from_the_last_ack() {
    for daemon in daemons() {
        let [mut active, mut standby] =
            [(); 2].map(|()| daemon.consumer("tcp", json!({"group": "g", "standby": true})));
        daemon.publish(counted(1..=5));
        assert_eq!([numbers(&active.drain()), numbers(&standby.drain())], [vec![1, 2, 3, 4, 5], vec![]]);
        active.ack(3);
        active.ok(r#"UNSUB {"id":1}"#);
        daemon.publish(counted(6..=6));
        assert_eq!(table(&standby.drain(), "seq redelivered"), json!([[4, true], [5, true], [6, null]]));
    }
}

#[test]
fn a_member_that_does_not_read_or_acknowledge_holds_up_no_other() {
    for daemon in daemons() {
        let spec = json!({"group": "g", "pull": true});
        let (_idle, mut busy) = (daemon.consumer("tcp", &spec), daemon.consumer("tcp", &spec));
        daemon.publish(counted(1..=50));
        assert_eq!(numbers(&busy.pull(json!({"id": 1})).0), Vec::from_iter(1..=50));
    }
}

#[test]
fn a_member_gets_no_more_than_its_queue_until_it_acknowledges() {
    let daemon = Daemon::journalled("");
    let mut wire = daemon.consumer("tcp", json!({"group": "g", "queue": "256KiB"}));
    daemon.publish(numbered(1..=2000));
    let mut seen = numbers(&wire.drain());
    assert!((100..400).contains(&seen.len()), "{}", seen.len());
    while seen.len() < 2000 {
        wire.send(format!(r#"ACK {{"id":1,"seq":{}}}"#, seen.len()));
        seen.extend(numbers(&wire.drain()));
    }
    assert_eq!(seen, Vec::from_iter(1..=2000));
}

#[test]
fn without_a_journal_a_group_that_falls_behind_is_told_of_its_loss() {
    let daemon = Daemon::start("");
    let mut wire = daemon.consumer("tcp", json!({"group": "g", "pull": true, "queue": "256KiB"}));
    daemon.publish(numbered(1..=2000));
    let mut lines = Vec::new();
    while let (pulled, 1..) = wire.pull(json!({"id": 1})) {
        wire.ack(&pulled[pulled.len() - 1]["seq"]);
        lines.extend(pulled);
    }
    let account = Account::of(&lines);
    assert_eq!((account.last, account.reasons()), (2000, vec!["overflow"]));
}

#[test]
fn with_a_journal_a_group_outlasts_its_members_and_a_crash() {
    let mut daemon = Daemon::journalled("");
    let [mut first, mut second] = [(); 2].map(|()| daemon.consumer("tcp", json!({"group": "g"})));
    daemon.publish(counted(1..=6));
    assert_eq!([numbers(&first.drain()), numbers(&second.drain())], [[1, 3, 5], [2, 4, 6]]);
    first.ack(5);
    second.ack(2);
    second.ok("SYNC");
    daemon.bounce("KILL");
    assert_eq!(numbers(&daemon.consumer("tcp", json!({"group": "g"})).drain()), [4, 5, 6]);
}

#[test]
fn members_must_agree_on_what_they_share() {
    let daemon = Daemon::journalled("");
    let mut first = daemon.consumer("tcp", json!({"group": "g", "where": "n > 1"}));
    for (spec, says) in [
        (json!({"group": "g"}), "differ in `from`, `where`"),
        (json!({"group": "g", "where": "n > 1", "standby": true}), "differ in `standby`"),
        (json!({"durable": "g", "where": "n > 1"}), "in use by a group"),
    ] {
        assert_contains(daemon.connect().ask(format!("SUB {spec}"))["message"].as_str().unwrap(), says);
    }
    first.ok(r#"SUB {"id":1,"group":"g"}"#);
    daemon.consumer("tcp", json!({"group": "g"}));
}

#[test]
fn a_member_that_subscribes_again_keeps_its_place_and_its_share() {
    for daemon in daemons() {
        let spec = json!({"id": 1, "group": "g", "standby": true, "pull": true});
        let (mut active, mut standby) = (daemon.consumer("tcp", &spec), daemon.consumer("tcp", &spec));
        daemon.publish(counted(1..=4));
        assert_eq!(active.pull(json!({"id": 1, "max": 2})).1, 2);
        active.ok(format!("SUB {spec}"));
        assert_eq!((standby.pull(json!({"id": 1})).1, numbers(&active.pull(json!({"id": 1})).0)), (0, vec![3, 4]));
    }
}

#[test]
fn without_a_journal_the_last_member_hears_of_all_that_the_group_had() {
    let mut daemon = Daemon::start("");
    let mut pulling = daemon.consumer("tcp", json!({"group": "a", "pull": true}));
    let mut batching = daemon.consumer("tcp", json!({"group": "b", "batch": {"wait": "1h"}}));
    daemon.publish(counted(1..=3));
    daemon.stop("TERM");
    assert_eq!(table(&pulling.rest(), "gap/lost gap/reason"), json!([[3, "shutdown"]]));
    assert_eq!(numbers(&batching.rest()), [1, 2, 3]);
}

#[test]
fn a_member_that_goes_while_its_pull_waits_has_left() {
    let daemon = Daemon::journalled("");
    for scheme in ["tcp", "unix"] {
        drop(daemon.consumer(scheme, "{\"group\":\"g\",\"pull\":true}\nPULL {\"id\":1,\"wait\":\"1h\"}"));
        wait_for("it to leave", || (daemon.connect().ok("DURABLES")["durables"][0]["consumers"] == 0).then_some(()));
    }
}
