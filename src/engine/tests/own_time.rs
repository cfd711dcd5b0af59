//! Worked examples of `time_field`. Its properties are with each shape's.

use serde_json::json;

use super::Bench;

/// Sends an event for each arrival and own time, and lets all run out.
fn run(keys: &str, events: &[(i64, i64)]) -> Bench {
    let mut bench = Bench::new(&format!("rule = {{ name = 'r', time_field = 't', {keys} }}"));
    events.iter().for_each(|&(arrival, own)| bench.send(arrival, &json!({"t": own})));
    bench.advance(10_000);
    bench
}

#[test]
fn an_upload_is_no_burst() {
    let bench = run("count = 3, within = '10s'", &[0, 60, 120, 180, 185, 190].map(|own| (500, own)));
    assert_eq!(bench.seconds(), [190]);
}

#[test]
fn events_are_put_in_order_within_lateness_and_skipped_beyond_it() {
    let bench = run("lateness = '2s', emit = {}", &[(0, 30), (1, 10), (2, 20), (3, 25), (3, 30)]);
    assert_eq!((bench.seconds(), bench.state().skipped), (vec![10, 20, 30, 30], 1));
}

#[test]
fn a_timer_fires_after_as_much_real_time_plus_lateness() {
    let mut bench = Bench::new("rule = { name = 'r', by = 'k', time_field = 't', lateness = '2s', silence = '5s' }");
    bench.send(10, &json!({"k": 1, "t": "2027-01-15T08:00:00Z"}));
    bench.advance(17);
    assert_eq!(bench.matches, []);
    bench.advance(18);
    assert_eq!(bench.each("time"), json!(["2027-01-15T08:00:05.000000Z"]));
}

#[test]
fn an_event_without_a_time_is_counted_once_however_many_keys_it_has() {
    let mut bench =
        Bench::new("rule = { name = 'r', by = 'k', time_field = 't', all = ['a', { where = 'a', by = 'j' }] }");
    bench.send(0, &json!({"a": true, "k": 1, "j": 2}));
    assert_eq!(bench.state().skipped, 1);
}

#[test]
fn an_expected_key_that_speaks_at_the_last_moment_is_in_time_whatever_its_clock_says() {
    assert_eq!(run("silence = '5s', lateness = '1s'", &[(5, 1000)]).seconds(), [1005]);
}
