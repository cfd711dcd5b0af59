//! Budgets of processor time, and who loses when memory is short.

use std::time::Instant;

use crate::support::*;

/// Floods `high` until `meanwhile` returns, and checks that all of the flood was taken.
fn during_a_flood(daemon: &Daemon, meanwhile: impl FnOnce()) {
    let mut supplier = daemon.on_lane("high");
    let sent = supplier.publish_while(&numbered(1..=50), 100_000, meanwhile) * 50;
    assert_eq!(supplier.ok("SYNC")["accepted"], sent);
}

#[test]
fn a_lane_over_its_budget_gives_way_and_the_others_deliver() {
    let began = Instant::now();
    let daemon = Daemon::start("lane.high = { budget = '5%', realtime = true, cpus = [0] }\nlane.low.cpus = [0]");
    let mut low = daemon.on_lane("low");
    low.ok("SUB probe");
    during_a_flood(&daemon, || {
        let status = daemon.status_when(|status| status["lanes"][0]["throttled"].as_u64() > Some(20));
        // What it owes is at most a second's share, and its last slice.
        let allowed = began.elapsed().as_micros() as u64 / 20 + 60_000;
        assert!(status["lanes"][0]["cpu_micros"].as_u64().unwrap() < allowed, "{allowed} in {status}");
        assert_eq!(low.ask(r#"{"probe":true}"#)["event"]["probe"], true);
    });
}

#[test]
fn no_command_makes_a_lane_work_off_its_backlog_beyond_its_budget() {
    let daemon = Daemon::start("lane.low.budget = '10%'");
    let mut consumer = daemon.on_lane("low");
    (0..50).for_each(|_| drop(consumer.ok("SUB len(lower(padding)) < n")));
    let used = || daemon.status()["lanes"][2]["cpu_micros"].as_u64().unwrap();
    let (began, before) = (Instant::now(), used());
    daemon.on_lane("high").publish(numbered(1..=900).repeat(10));
    consumer.write("SUB false\nUNSUB {\"id\":\"51\"}\nSYNC\n");
    daemon.reload("lane.low.budget = '10%'");
    let spent = used() - before;
    assert!(spent < began.elapsed().as_micros() as u64 / 10 + 110_000, "{spent} in {:?}", began.elapsed());
}

#[test]
fn a_connection_that_is_served_on_a_higher_lane_keeps_to_the_budget_of_its_own() {
    let began = Instant::now();
    let daemon = Daemon::start("lane.low.budget = '20%'");
    let mut client = daemon.on_lane("low");
    client.ok(r#"SUB {"lane":"high","where":"alarm"}"#);
    client.ok("SUB n > 0");
    client.write(numbered(1..=2000) + "{\"alarm\":true}\n");
    assert_eq!(client.drain().len(), 2001);
    let status = daemon.status();
    let [high, low] = [0, 2].map(|lane| status["lanes"][lane]["cpu_micros"].as_u64().unwrap());
    assert!(high < low && low < began.elapsed().as_micros() as u64 / 5 + 210_000, "{status}");
}

#[test]
fn a_supplier_with_a_reservation_gets_through_a_flood_on_its_own_lane() {
    let daemon = Daemon::start("lane.high.budget = '10%'");
    let mut declared = daemon.connect();
    declared.ok(r#"HELLO {"lane":"high","rate":200}"#);
    declared.ok("SUB probe");
    during_a_flood(&daemon, || {
        daemon.status_when(|status| status["lanes"][0]["throttled"].as_u64() > Some(2));
        (0..30).for_each(|n| assert_eq!(declared.ask(json!({"probe": true, "n": n}))["event"]["n"], n));
    });
}

#[test]
fn the_lowest_lanes_queues_are_shed_first_though_they_are_the_lightest() {
    let daemon = Daemon::start("limits.memory = '16MiB'");
    let mut consumers = ["high", "normal", "low"].map(|lane| {
        let mut consumer = daemon.on_lane(lane);
        consumer.ok(format!("SUB {}", json!({"id": "a", "where": format!("$lane == '{lane}'")})));
        consumer.ok(r#"PAUSE {"id":"a"}"#);
        consumer
    });
    let lost = || column(daemon.status()["lanes"].as_array().unwrap(), "lost");
    let fill = |lane: &str, events: u64| {
        let mut supplier = daemon.on_lane(lane);
        (0..events / 100).for_each(|_| drop(supplier.publish(numbered(1..=100))));
    };
    [("low", 3000), ("normal", 3500), ("high", 4000)].into_iter().for_each(|(lane, events)| fill(lane, events));
    assert_eq!(lost(), json!([0, 0, 0]));
    // In steps: if `high` ran ahead of a lower lane's thread, it could come to fill the memory alone.
    let mut sent = 0;
    let mut fill_until_loss = |lane: usize, most_in_all: u64| {
        let steps = (most_in_all - sent) / 100;
        let step = |_| {
            fill("high", 100);
            sent += 100;
            Some(lost()).filter(|lost| lost[lane] != 0)
        };
        (0..steps).find_map(step).expect("the lane is shed")
    };
    assert_eq!(pick(&fill_until_loss(2, 3000), "0 1"), json!([0, 0]));
    assert_eq!(pick(&fill_until_loss(1, 7000), "0 2"), json!([0, 3000]));
    consumers[2].ok(r#"RESUME {"id":"a"}"#);
    assert_eq!(table(&consumers[2].drain(), "gap/lost gap/reason"), json!([[3000, "memory"]]));
}
