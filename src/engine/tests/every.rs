//! `every`.

use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Bench, EventLimits, epoch_second, in_utc, rule_set, second};
use crate::event::{Micros, Moment, Timestamp};
use crate::testing::seeded;

/// The wall clock is `step` seconds ahead of the engine's.
fn stepped(engine: i64, step: i64) -> Moment {
    Moment { engine: Micros(engine * 1_000_000), wall: second(engine + step).wall }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn ticks_do_not_drift_however_late_they_are_fired(
        (period_millis, start) in (prop_oneof![Just(1000), 100..3000_i64], 0..20_i64),
        looks in vec((prop_oneof![Just(1_000_000), 0..2_000_000_i64], 0..4), 0..30),
    ) {
        let rules = rule_set(&format!("rule = {{ name = 'r', every = '{period_millis}ms' }}")).unwrap();
        let mut bench: Bench = Bench::start(rules.clone(), EventLimits::default(), in_utc(), start);
        let (period, mut now) = (period_millis * 1000, second(start).wall.0);
        let ticks = (1..).map(|count| count * period).skip_while(|&tick| tick <= second(start).wall.0);
        for (gap, action) in looks {
            now += gap;
            let moment = second(0).at_wall(Timestamp(now));
            match action {
                0 => bench.machine.sweep(moment, usize::MAX),
                1 => bench.fire(moment, 1),
                2 => bench.reload(moment, &rules),
                _ => {}
            }
            bench.fire(moment, usize::MAX);
            prop_assert_eq!(bench.matches.len(), ticks.clone().take_while(|&tick| tick < now).count());
        }
        let text = |tick| String::from_utf8(Timestamp(tick).text().to_vec()).unwrap();
        prop_assert_eq!(bench.each("time"), ticks.take(bench.matches.len()).map(text).collect::<Value>());
    }
}

#[test]
fn a_step_of_the_wall_clock_brings_neither_a_burst_nor_a_pause() {
    for step in [3603, -3603] {
        let mut bench = Bench::in_zone("rule = { name = 'r', every = '10s' }", "1970-01-02T00:00Z");
        (86_400..86_425).for_each(|now| bench.fire(stepped(now, 0), usize::MAX));
        assert_eq!(bench.seconds(), [86_410, 86_420]);
        (86_425..86_485).for_each(|now| bench.fire(stepped(now, step), usize::MAX));
        let after = bench.seconds().split_off(2);
        assert!((5..=7).contains(&after.len()), "{step}: {after:?}");
        // The tick that was already set keeps its distance; the later ones are on the new clock.
        assert!(after[1..].iter().all(|tick| tick % 10 == 0), "{step}: {after:?}");
        assert!(after[1..].windows(2).all(|pair| pair[1] - pair[0] == 10), "{step}: {after:?}");
    }
}

#[test]
fn whole_days_end_at_local_midnight_and_weeks_on_monday() {
    for (period, start, ticks) in [
        ("24h", "2027-03-27T12:00Z", ["2027-03-28T00:00+01:00", "2027-03-29T00:00+02:00", "2027-03-30T00:00+02:00"]),
        ("24h", "2027-10-30T12:00Z", ["2027-10-31T00:00+02:00", "2027-11-01T00:00+01:00", "2027-11-02T00:00+01:00"]),
        ("168h", "2027-03-17T12:00Z", ["2027-03-22T00:00+01:00", "2027-03-29T00:00+02:00", "2027-04-05T00:00+02:00"]),
        ("12h", "2027-03-27T12:00Z", ["2027-03-28T00:00Z", "2027-03-28T12:00Z", "2027-03-29T00:00Z"]),
    ] {
        let mut bench = Bench::in_zone(&format!("rule = {{ name = 'r', every = '{period}' }}"), start);
        bench.advance(epoch_second(ticks[2]) + 1);
        assert_eq!(bench.seconds(), ticks.map(epoch_second), "{period} from {start}");
    }
}

#[test]
fn ticks_go_through_having_and_suppress() {
    let mut bench = Bench::new("rule = { name = 'r', every = '2s', having = '$count == 0', suppress = '5s' }");
    bench.advance(15);
    assert_eq!((bench.seconds(), bench.each("count")), (vec![2, 8, 14], json!([0, 0, 0])));
}
