//! Ticks and idle periods fall on every multiple of their period, whatever happens meanwhile.

use crate::support::*;

const PERIOD_MICROS: i64 = 20_000;
const RULES: &str = "rule = [{ name = 'tick', every = '20ms' }, { name = 'idle', summarize = '20ms', empty = true }]";

fn now_micros() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}

/// Fails unless those of rules and of subscriptions are consecutive multiples, from before
/// `disturb` until after it.
fn assert_no_drift(disturb: impl FnOnce(&Daemon)) {
    let daemon = Daemon::start(RULES);
    let own_summary = json!({"from": "suppliers", "summarize": "20ms", "empty": true});
    let specs = [json!({"from": "tick"}), json!({"from": "idle"}), json!({"every": "20ms"}), own_summary];
    let mut consumers = specs.each_ref().map(|spec| daemon.consumer("tcp", spec));
    let firsts = consumers.each_mut().map(|consumer| micros(&consumer.read()["event"]["time"]));
    disturb(&daemon);
    let end = now_micros() + 3 * PERIOD_MICROS;
    for ((consumer, first), spec) in consumers.iter_mut().zip(firsts).zip(specs) {
        assert_eq!(first % PERIOD_MICROS, 0, "{spec}");
        for expected in (first + PERIOD_MICROS..end).step_by(PERIOD_MICROS as usize) {
            let line = consumer.read();
            assert_eq!([&line["time"], &line["event"]["time"]].map(micros), [expected; 2], "{spec}");
        }
    }
}

#[test]
fn they_do_not_drift_among_events() {
    assert_no_drift(|daemon| (0..20).for_each(|_| daemon.publish(numbered(1..=50))));
}

#[test]
fn none_is_skipped_or_doubled_by_reloads() {
    assert_no_drift(|daemon| {
        (0..50).for_each(|n| drop(daemon.reload(&RULES.replace(" }", &format!(", emit.n = {n} }}")))))
    });
}

#[test]
fn those_that_a_stopped_daemon_missed_come_late_with_their_own_times() {
    assert_no_drift(|daemon| {
        daemon.process.signal("STOP");
        let until = now_micros() + 15 * PERIOD_MICROS;
        wait_for("ticks to be missed", || (now_micros() > until).then_some(()));
        daemon.process.signal("CONT");
    });
}

#[test]
fn a_rule_that_a_reload_adds_ticks_on_an_idle_stream_until_it_is_removed() {
    let daemon = Daemon::start("");
    let mut consumer = daemon.consumer("tcp", "rule == 'tick'");
    daemon.reload(RULES);
    assert_eq!(table(&consumer.take(2), "event/count event/key"), json!([[0, {}], [0, {}]]));
    let seq = daemon.reload("")["seq"].clone();
    consumer.outlast("60ms");
    assert_eq!(daemon.status()["seq"], seq);
}

#[test]
fn replay_ticks_between_events_and_drain_adds_only_what_was_pending() {
    let config = "rule = [{ name = 'sum', summarize = '2s', empty = true }, { name = 'tick', every = '2s' },
        { name = 'quiet', silence = '1m' }]";
    let replay = |arguments: &[&str]| -> Value {
        let lines = run_with(config, arguments, ndjson(json!([{"ts": 1_800_000_001}, {"ts": 1_800_000_005}])))
            .expect(0)
            .lines();
        let second = |line: &Value| micros(&line["time"]) / 1_000_000 - 1_800_000_000;
        lines
            .iter()
            .map(|line| format!("{} {} at {}", line["rule"].as_str().unwrap(), line["count"], second(line)))
            .collect()
    };
    let between = ["sum 1 at 2", "tick 0 at 2", "sum 0 at 4", "tick 0 at 4"];
    assert_eq!(replay(&["replay"]), json!(between));
    assert_eq!(replay(&["replay", "--drain"]), json!([&between[..], &["sum 1 at 6", "quiet 1 at 65"]].concat()));
}
