//! What is admitted, what leaving frees, and what becomes of a supplier over its rate.

use harken::{Client, ClientError, ClientOptions};

use crate::support::*;

/// Until it has carried events, the lane counts 10 µs for each, and so has room for 30,000 a second.
const BUDGET: &str = "lane.high.budget = '30%'";

fn reserved(status: &Value) -> Value {
    pick(&status["lanes"][0], "reserved_events reserved_deliveries reserved_percent")
}

#[test]
fn what_does_not_fit_is_refused_with_the_numbers_until_another_leaves() {
    let daemon = Daemon::start(BUDGET);
    let (mut supplier, mut consumer) = (daemon.connect(), daemon.connect());
    supplier.ok(r#"HELLO {"lane":"high","rate":20000}"#);
    let sub = r#"SUB {"id":"a","lane":"high","reserve":25000}"#;
    let figures = pick(&consumer.ask(sub), "error lane cost_micros needed_percent available_percent");
    assert_eq!(figures, json!(["not_admitted", "high", 10.0, 25.0, 10.0]));
    assert_eq!(reserved(&daemon.status()), json!([20000.0, 0.0, 20.0]));
    drop(supplier);
    daemon.status_when(|status| reserved(status) == json!([0.0, 0.0, 0.0]));
    consumer.ok(sub);
    let mut second = daemon.connect();
    assert_eq!(second.ask(r#"HELLO {"lane":"high","rate":5001}"#)["error"], "not_admitted");
    assert_eq!(second.ok("HELLO")["lane"], "normal");
    consumer.ok(r#"UNSUB {"id":"a"}"#);
    second.ok(r#"HELLO {"lane":"high","rate":30000}"#);
}

#[test]
fn a_consumer_frees_its_share_however_it_leaves() {
    let daemon = Daemon::start(BUDGET);
    let in_two_steps = |mut wire: Wire| {
        wire.half_close();
        assert_eq!(wire.read(), json!({"ping": true}));
    };
    let ways = [("tcp", in_two_steps as fn(Wire)), ("tcp", drop), ("tcp", Wire::reset), ("unix", drop)];
    for (scheme, leave) in ways {
        leave(daemon.consumer(scheme, json!({"lane": "high", "reserve": 30000})));
        daemon.status_when(|status| reserved(status) == json!([0.0, 0.0, 0.0]));
    }
}

#[test]
fn a_consumers_own_cost_must_fit() {
    let daemon = Daemon::start("");
    let mut consumer = daemon.consumer("tcp", json!({"reserve": 500, "cost": "2ms", "deadline": "2ms"}));
    for spec in [json!({"reserve": 501, "cost": "2ms"}), json!({"cost": "2ms", "deadline": "1ms"})] {
        assert_eq!(consumer.ask(format!("SUB {spec}"))["error"], "not_admitted");
    }
}

#[test]
fn admission_goes_by_what_events_have_cost() {
    let rule = "rule = { name = 'slow', where = 'padding matches \"(\\\\w+\\\\s?){1,20}\\\\b(y|z){3}\"' }";
    let daemon = Daemon::start(&format!("{BUDGET}\n{rule}"));
    daemon.on_lane("high").publish(numbered(1..=200).replace("xxxxxxxxxx", "xxxxéxxx "));
    let status = daemon.status_when(|status| status["lanes"][0]["event_cost_micros"] != 10.0);
    let refusal = daemon.connect().ask(r#"HELLO {"lane":"high","rate":30000}"#);
    assert_eq!(refusal["error"], "not_admitted", "{status}");
    assert!(refusal["cost_micros"].as_f64().unwrap() > 10.0, "{refusal}");
}

#[test]
fn a_stream_over_its_rate_is_slowed_and_loses_nothing() {
    let daemon = Daemon::start("");
    let (mut consumer, mut supplier) = (daemon.consumer("tcp", ""), daemon.connect());
    supplier.ok(r#"HELLO {"rate":1000}"#);
    assert_eq!(pick(&supplier.publish("{}\n".repeat(400)), "accepted rejected"), json!([400, 0]));
    let lines = consumer.drain();
    assert_eq!(Account::of(&lines).delivered, 400);
    // It may be 100 ms ahead, and the first slice is stamped a little after it was allowed.
    assert!(micros(&lines[399]["time"]) - micros(&lines[0]["time"]) > 200_000);
}

#[test]
fn datagrams_over_their_rate_are_dropped_and_counted() {
    let daemon = Daemon::start("");
    let mut supplier = daemon.open("udp");
    supplier.ok(r#"HELLO {"rate":0.01}"#);
    supplier.write("{}\n".repeat(30));
    assert_eq!(pick(&supplier.ok("SYNC"), "seq accepted rejected"), json!([1, 1, 29]));
    assert_eq!(pick(&daemon.status(), "lanes/1/over_rate connections/0/over_rate"), json!([29, 29]));
    assert_says(&daemon.run("tcp", &["status"], "").stdout, &["lane normal: 29 events came over"]);
}

#[test]
fn a_stopping_daemon_reads_what_a_slowed_supplier_has_sent() {
    let mut daemon = Daemon::start("");
    let (mut consumer, mut supplier) = (daemon.consumer("tcp", ""), daemon.connect());
    supplier.ok(r#"HELLO {"rate":0.01}"#);
    supplier.write("{}\n".repeat(30));
    daemon.reach_seq(1);
    daemon.stop("TERM").expect(0);
    assert_eq!(Account::of(&consumer.rest()).delivered, 30);
}

#[test]
fn a_stopping_daemon_reads_what_a_resting_lane_has_been_sent() {
    let mut daemon = Daemon::start("lane.high = { budget = '1%', period = '100ms' }");
    let (mut consumer, mut supplier) = (daemon.consumer("tcp", ""), daemon.on_lane("high"));
    supplier.write("{}\n".repeat(10_000));
    consumer.read();
    daemon.process.signal("TERM");
    assert_eq!(consumer.rest().len(), 9999);
    assert!(!daemon.process.finish().expect(0).stderr.contains("unread"));
}

#[test]
fn pub_declares_a_rate_and_keeps_to_it() {
    let daemon = Daemon::start("lane.high = { budget = '30%', deadline = '1ms' }");
    for (before, scheme) in ["tcp", "udp"].into_iter().enumerate() {
        daemon.run(scheme, &["pub", "--rate", "1000", "--deadline", "2ms"], "{}\n".repeat(200)).expect(0);
        assert_eq!(daemon.status()["lanes"][0]["accepted"], 200 * (before + 1));
    }
    let refused = daemon.run("tcp", &["pub", "--rate", "1e9", "--lane", "high", "-e", "{}"], "").expect(1);
    assert_says(&refused.stderr, &["1000000000 events/s at", "(not_admitted)"]);
    assert_says(&daemon.run("tcp", &["pub", "--rate", "0"], "").expect(2).stderr, &["events per second"]);
    assert_says(&daemon.run("tcp", &["pub", "--deadline", "5"], "").expect(2).stderr, &["--deadline"]);
}

#[tokio::test]
async fn the_library_reports_a_refusal() {
    let daemon = Daemon::start(BUDGET);
    let code =
        async |rate| match Client::connect_with(&daemon.url("tcp"), &ClientOptions::default().lane("high").rate(rate))
            .await
        {
            Err(ClientError::Refused { code, .. }) => code,
            outcome => outcome.map(|_| String::new()).unwrap(),
        };
    assert_eq!([code(30_001.0).await, code(f64::NAN).await, code(30_000.0).await], ["not_admitted", "bad_command", ""]);
}
