//! Members that stop, and daemons that do.

use super::*;

#[test]
fn a_frozen_consumer_falls_back_on_its_connection_loses_nothing_and_listens_again() {
    let daemon = Daemon::start(&section("true", 1));
    let members = [(); 3].map(|()| daemon.sub("tcp", &["--multicast"]));
    for (frozen, last) in members.iter().zip([5000, 10_000]) {
        await_listening(&daemon, 3, 1);
        frozen.signal("STOP");
        daemon.publish(counted(last - 4999..=last));
        assert_eq!(column(&members[2].lines(last as usize), "n"), counting(1..=last));
        await_listening(&daemon, 2, 1);
        frozen.signal("CONT");
    }
    members.iter().for_each(|member| assert_eq!(column(&member.lines(10_000), "n"), counting(1..=10_000)));
    assert!(daemon.status()["multicast"]["fallbacks"].as_u64() >= Some(2));
}

#[test]
fn a_consumer_that_does_not_read_is_told_what_there_was_no_room_for() {
    let daemon = Daemon::start(&format!("[limits]\nmemory = '16MiB'\n{}", section("true", 1)));
    let (mut stuck, mut reading) = (member(&daemon, &["true"]), member(&daemon, &["true"]));
    for n in 1..=300 {
        daemon.publish(json!({"n": n, "text": "x".repeat(100_000)}).to_string());
        assert_eq!(take(&mut reading, 1), [n]);
    }
    let (mut seq, mut gaps) = (0, 0);
    while seq < 300 {
        let seqs = match stuck.next().unwrap() {
            Message::Delivery(delivery) => delivery.seq..=delivery.seq,
            Message::Gap(gap) => (gaps += 1, gap.seqs.unwrap()).1,
            other => panic!("{other:?}"),
        };
        assert_eq!(*seqs.start(), std::mem::replace(&mut seq, *seqs.end()) + 1);
    }
    assert!(gaps > 0);
}

#[test]
fn a_daemon_that_stops_first_sends_what_it_has() {
    let mut daemon = Daemon::start(&section("true", 1));
    let mut client = member(&daemon, &["true"]);
    daemon.publish(counted(1..=1));
    take(&mut client, 1);
    await_listening(&daemon, 1, 1);
    daemon.publish(counted(2..=20_000));
    daemon.process.signal("TERM");
    assert_eq!(take(&mut client, 19_999), Vec::from_iter(2..=20_000));
    assert!(client.next().is_err());
    assert_contains(&daemon.process.finish().expect(0).stderr, "INFO stopped");
}

#[test]
fn history_comes_over_the_connection_and_then_the_group_takes_over_also_after_a_restart() {
    let mut daemon = Daemon::journalled(&section("true", 1));
    daemon.publish(counted(1..=3000));
    let sub = daemon.sub("unix", &["--multicast", "--since", "0"]);
    for last in [6000, 9000] {
        (last - 3000..last).step_by(100).for_each(|n| daemon.publish(counted(n + 1..=n + 100)));
        await_listening(&daemon, 1, 1);
        daemon.bounce("TERM");
    }
    await_listening(&daemon, 1, 1);
    daemon.publish(counted(9001..=9100));
    assert_eq!(column(&sub.lines(9100), "n"), counting(1..=9100));
    assert!(!sub.has_said("gap") && !sub.has_said("no multicast"));
}
