//! Lanes and their threads share one order.

use crate::support::*;

#[test]
fn every_lane_and_thread_sees_one_order() {
    const EACH: u64 = 500;
    let daemon = Daemon::start(
        "lane.normal.threads = 3\nlane.low.threads = 2\nlane.extra.priority = 60\n\
         rule = [{ name = 'ten', sequence = [{ where = 'true', times = 10 }], evidence = 1 }]",
    );
    let lanes = ["high", "extra", "normal", "normal", "normal", "low", "low"];
    let mut consumers = lanes.map(|lane| daemon.on_lane(lane));
    consumers.iter_mut().for_each(|consumer| drop(consumer.ok("SUB")));
    std::thread::scope(|scope| {
        for (supplier, lane) in lanes.into_iter().enumerate() {
            let mut wire = daemon.on_lane(lane);
            scope.spawn(move || {
                (0..EACH).for_each(|n| wire.send(json!({"supplier": supplier, "n": n})));
                wire.ok("SYNC");
            });
        }
    });
    let [first, others @ ..] = consumers.map(|mut consumer| consumer.drain());
    assert_eq!(Account::of(&first).delivered, lanes.len() as u64 * EACH * 11 / 10);
    assert!(others.iter().all(|other| *other == first));
    assert!(first.is_sorted_by_key(|line| line["time"].as_str()));
    assert!(first.chunks(11).all(|chunk| chunk[10]["event"]["events"] == json!([chunk[9]["event"]])));
    for supplier in 0..lanes.len() {
        let own: Vec<Value> = first.iter().filter(|line| line["event"]["supplier"] == supplier).cloned().collect();
        assert_eq!(column(&own, "event/n"), (0..EACH).collect::<Value>());
    }
}

#[test]
fn an_event_has_its_listeners_lane_and_a_match_that_of_its_last_event() {
    let daemon = Daemon::start(
        "listen = [{ url = 'tcp://127.0.0.1:0', lane = 'high' }]\nrule = [{ name = 'pair', sequence = ['a', 'b'] }]",
    );
    let mut consumer = daemon.consumer("unix", json!({"meta": true}));
    daemon.on_lane("low").publish(r#"{"a":true}"#);
    daemon.publish(r#"{"b":true}"#);
    assert_eq!(table(&consumer.drain(), "lane event/rule"), json!([["low", null], ["high", null], ["high", "pair"]]));
}
