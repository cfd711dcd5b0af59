//! What members get, and how they are grouped.

use std::time::Duration;

use super::*;

#[test]
fn an_event_reaches_all_consumers_in_one_packet_and_as_it_would_over_tcp() {
    let daemon = Daemon::start(&section("true", 4));
    let plain = daemon.sub("tcp", &["n > 0", "--envelope"]);
    let members = [(); 12].map(|()| daemon.sub("tcp", &["n > 0", "--envelope", "--multicast"]));
    let before = await_listening(&daemon, 12, 1);
    let events = format!("{}{}\n{{ \"n\" : 1 }}\n", counted(1..=2000), json!({"n": 1, "text": "é".repeat(50_000)}));
    daemon.publish(&events);
    plain.lines(2002);
    for member in &members {
        member.lines(2002);
        assert!(member.printed("\n") == plain.printed("\n"));
    }
    let after = &daemon.status()["multicast"];
    let sent = after["sent_bytes"].as_u64().unwrap() - before["sent_bytes"].as_u64().unwrap();
    assert!(sent < 3 * events.len() as u64, "{after}");
    assert_says(
        &daemon.run("tcp", &["status"], "").stdout,
        &["MULTICAST REGIONS CONSUMERS LISTENING", "normal multicast"],
    );
}

#[test]
fn each_subscription_gets_its_own_events_from_its_reply_until_it_ends() {
    let daemon = Daemon::start(&section("true", 4));
    let (_other, mut client, mut expected) = (daemon.sub("tcp", &["--multicast"]), member(&daemon, &[]), Vec::new());
    for n in 1..=60_u64 {
        let id = (n % 3).to_string();
        client.publish(&json!({"n": n})).unwrap();
        client.subscribe(&cast(&format!("n == {n}")).with("id", &*id)).unwrap();
        client.publish(&json!({"n": n})).unwrap();
        (n % 4 == 0).then(|| client.unsubscribe(&id).unwrap());
        expected.push((id, 2 * n));
    }
    for expected in expected {
        let Message::Delivery(delivery) = client.next().unwrap() else { panic!("nothing is lost") };
        assert_eq!((delivery.sub.to_string(), delivery.seq), expected);
    }
}

#[test]
fn many_overlapping_subscriptions_share_one_group() {
    let daemon = Daemon::start(&section("true", 4));
    let filters: Vec<String> = (1..=300).map(|n| format!("n == {n} or n == {}", n + 1)).collect();
    let mut members = [(); 2].map(|()| member(&daemon, &filters.iter().map(String::as_str).collect::<Vec<_>>()));
    daemon.publish(counted(1..=400));
    let expected: Vec<u64> = (1..=300).flat_map(|n| [n, n + 1]).collect();
    members.iter_mut().for_each(|member| assert_eq!(take(member, 600), expected));
    daemon.status_when(|status| pick(status, "multicast/regions multicast/consumers") == json!([1, 2]));
}

#[test]
fn regions_follow_interests_and_merge_when_addresses_run_out_and_no_move_loses_an_event() {
    let daemon = Daemon::start(&section("true", 2));
    let mut members = [(); 3].map(|()| member(&daemon, &["n % 2 == 0"]));
    let mut sent = 0;
    for (at, regions) in [(0, 2), (1, 2), (2, 2), (0, 2), (1, 2), (2, 1)] {
        let wider = cast(&format!("other == {at}")).with("id", "wider");
        if sent < 3 * 600 { members[at].subscribe(&wider).map(drop) } else { members[at].unsubscribe("wider") }
            .unwrap();
        // Regions change a tenth of a second later, amid these.
        for _ in 0..30 {
            daemon.publish(counted(sent + 1..=sent + 20));
            let expected: Vec<u64> = (sent + 2..=sent + 20).step_by(2).collect();
            members.iter_mut().for_each(|member| assert_eq!(take(member, 10), expected));
            sent += 20;
            members[0].next_timeout(Duration::from_millis(5)).map(|message| assert_eq!(message, None)).unwrap();
        }
        daemon.status_when(|status| status["multicast"]["regions"] == regions);
    }
}

#[test]
fn what_a_consumer_cannot_do_for_itself_comes_over_its_connection() {
    let daemon = Daemon::start(&section("true", 1));
    for (spec, reason) in [
        (json!({"select": ["n"]}), "`select` needs the connection"),
        (json!({"from": "suppliers"}), "`from` needs the connection"),
        (json!({"where": "$seq > 0"}), "reads a `$` field"),
        (json!({"where": "n == 1 or hour(t) > 0"}), "the time zone"),
        (json!({"lane": "high"}), "only the lane `normal`"),
    ] {
        let (mut wire, mut spec) = (daemon.connect(), spec);
        spec["multicast"] = true.into();
        let reply = wire.ok(format!("SUB {spec}"));
        assert_eq!(reply["multicast"], false);
        assert_contains(reply["reason"].as_str().unwrap(), reason);
        daemon.publish(counted(1..=1));
        assert_eq!(wire.read()["event"]["n"], 1);
    }
    let plain = Daemon::start("");
    let mut sub = plain.sub("tcp", &["--multicast"]);
    sub.said("warning: no multicast, since the daemon has no [multicast]");
    plain.publish(counted(1..=1));
    assert_eq!(sub.lines(1)[0]["n"], 1);
}

#[test]
fn a_subscription_is_told_what_to_join_and_can_neither_pause_nor_change_its_way() {
    let daemon = Daemon::start(&section("true", 1));
    let mut wire = daemon.connect();
    assert_eq!(wire.ok(r#"SUB {"id":"a","multicast":true,"meta":false}"#)["multicast"], true);
    let notes = wire.take(3);
    assert_eq!(column(&notes, "multicast"), json!(["join", "start", "packet"]));
    assert_contains(notes[0]["group"].as_str().unwrap(), "239.255.77.1:");
    assert_contains(wire.ask(r#"PAUSE {"id":"a"}"#)["message"].as_str().unwrap(), "cannot be paused");
    assert_contains(wire.ask(r#"SUB {"id":"a"}"#)["message"].as_str().unwrap(), "UNSUB that first");
    wire.reset();
    daemon.status_when(|status| pick(status, "multicast/regions multicast/consumers") == json!([0, 0]));
}

#[test]
fn events_and_gaps_of_another_site_come_by_multicast_too() {
    let plant = crate::links::site("plant", "");
    let link = crate::links::link("plant", &plant.url("tcp"), "");
    let office = crate::links::site("office", &format!("[limits]\nevent = '1KiB'\n{link}{}", section("true", 1)));
    crate::links::await_links(&office, 1);
    let mut client = member(&office, &["n == 2"]);
    plant.publish(format!("{}\n{}", json!({"n": 2, "text": "x".repeat(2000)}), counted(1..=3)));
    assert!(matches!(client.next().unwrap(), Message::Gap(gap) if gap.reason == "link"));
    assert!(matches!(client.next().unwrap(), Message::Delivery(own) if own.origin.as_deref() == Some("plant")));
    drop(client);
    office.publish(counted(2..=2));
    plant.status_when(|status| pick(status, "links/0/sent links/0/wanted") == json!([1, "false"]));
}
