//! Outages, current values, and snapshots of many keys.

use serde_json::json;

use super::*;

/// Has the events of the first seconds, is down from second 4 to 1004, and has the others.
fn with_outage(rules: &str, events: &[(i64, Value)]) -> Bench {
    let mut bench = Bench::new(rules);
    let (before, after) = events.split_at(events.partition_point(|event| event.0 <= 4));
    before.iter().for_each(|(at, event)| bench.send(*at, event));
    bench.advance(4);
    let snapshot = bench.machine.begin_snapshot();
    let mut bench = Bench { matches: bench.matches.clone(), ..bench.restored(snapshot) };
    bench.machine.resume(second(1000).engine, second(1004));
    after.iter().for_each(|(at, event)| bench.send(*at, event));
    bench.advance(1025);
    bench
}

fn seconds(shape: &str, events: &[(i64, &str)]) -> Vec<i64> {
    let events: Vec<_> = events.iter().map(|&(at, letter)| (at, json!({"l": letter, "t": at}))).collect();
    with_outage(&format!("[[rule]]\nname = 'r'\n{shape}"), &events).seconds()
}

#[test]
fn what_did_not_happen_is_reported_later_by_the_outage() {
    let absent = "{ where = 'l == \"b\"', absent = true }";
    let linked = "{ where = 'l == \"b\" and t > $a.t', absent = true }";
    for shape in [
        "silence = '10s'".to_owned(),
        "holds = 'l == \"a\"'\nfor = '10s'".to_owned(),
        "all = ['l == \"a\"', 'l == \"b\"']\nwithin = '10s'\noverdue = true".to_owned(),
        format!("within = '10s'\nsequence = ['l == \"a\"', {absent}]"),
        format!("within = '10s'\nsequence = [{{ where = 'l == \"a\"', as = 'a' }}, {linked}]"),
    ] {
        for own_time in ["", "\ntime_field = 't'", "\ntime_field = 't'\nlateness = '5s'"] {
            let shape = format!("{shape}{own_time}");
            assert_eq!(seconds(&shape, &[(1, "a")]), [1011], "{shape}");
            assert!(!seconds(&shape, &[(1, "a"), (1010, "b")]).contains(&1011), "{shape}");
        }
    }
}

#[test]
fn other_windows_age_by_the_outage() {
    let both = [(1, "a"), (1005, "b")];
    for shape in ["count = 2", "all = ['l == \"a\"', 'l == \"b\"']", "sequence = ['l == \"a\"', 'l == \"b\"']"] {
        assert_eq!(seconds(&format!("{shape}\nwithin = '10s'"), &both), [0; 0], "{shape}");
        assert_eq!(seconds(&format!("{shape}\nwithin = '1h'"), &both), [1005], "{shape}");
    }
    assert_eq!(seconds("suppress = '10s'", &both), [1, 1005]);
    assert_eq!(seconds("suppress = '1h'", &both), [1]);
}

#[test]
fn a_last_absence_is_postponed_for_an_attempt_that_gets_to_it_in_time_after_the_outage() {
    for second in ["l == \"b\"", "l == \"b\" and t > $a.t"] {
        let steps =
            format!("[{{ where = 'l == \"a\"', as = 'a' }}, '{second}', {{ where = 'l == \"c\"', absent = true }}]");
        let shape = format!("within = '1010s'\nsequence = {steps}");
        let found = |at| seconds(&shape, &[(1, "a"), (at, "b"), (3000, "later")]);
        assert_eq!([1011, 1012].map(found), [vec![2011], vec![]], "{shape}");
    }
}

#[test]
fn ticks_and_idle_periods_within_an_outage_are_not_made_up_for() {
    assert_eq!(seconds("every = '10s'", &[]), [1010, 1020]);
    assert_eq!(seconds("summarize = '10s'\nempty = true", &[]), [1010, 1020]);
    assert_eq!(seconds("summarize = '10s'\nempty = true", &[(1, "a")]), [10, 1010, 1020]);
}

#[test]
fn a_summary_that_an_outage_has_held_up_raises_no_alarm_downstream() {
    let rules = "rule = [{ name = 'sum', summarize = '10s' }, { name = 'quiet', from = 'sum', silence = '15s' }]";
    let bench = with_outage(rules, &[(1, json!({}))]);
    assert_eq!((bench.each("rule"), bench.seconds()), (json!(["sum", "quiet"]), vec![10, 1019]));
}

#[test]
fn keys_that_change_between_the_steps_of_a_snapshot_are_saved_as_they_were() {
    let mut live = Bench::new("rule = { name = 'r', by = 'k', silence = '10s', max_keys = 1000 }");
    let send = |bench: &mut Bench, at, keys: &mut dyn Iterator<Item = u32>| {
        keys.for_each(|k| bench.send(at, &json!({"k": k})))
    };
    let meanwhile = |step: u32| (0..30).map(move |n| (step * 30 + n) * 389 % 1200);
    send(&mut live, 0, &mut (0..1000).rev());
    let mut snapshot = live.machine.begin_snapshot();
    for step in 0..10 {
        assert!(live.machine.continue_snapshot(&mut snapshot));
        send(&mut live, 1, &mut meanwhile(step));
    }
    let mut restored = live.restored(snapshot);
    send(&mut restored, 1, &mut (0..10).flat_map(meanwhile));
    live.advance(20);
    restored.advance(20);
    assert_eq!((live.matches.len(), &live.matches), (1000, &restored.matches));
}

#[test]
fn a_view_keeps_the_latest_output_of_each_key_as_it_was() {
    let rules = "rule = [{ name = 'all', by = 'k', keep_latest = true, max_keys = 2 },
                         { name = 'changes', by = 'k', changed = 'v', keep_latest = true }]";
    let mut bench = Bench::new(rules);
    let view = |bench: &Bench, name| bench.machine.view(bench.rules.names.id(name).unwrap()).unwrap();
    let seqs = |view: &View| view.values().iter().map(|value| value.seq.0).collect::<Vec<_>>();
    bench
        .send_slice(0, &[json!({"k": 1, "v": 1}), json!({"k": 2, "v": 1}), json!({"k": 1.0, "v": 2}), json!({"v": 3})]);
    let earlier = view(&bench, "all");
    bench.send_slice(0, &[json!({"k": 3, "v": 1}), json!({"k": 1, "v": 3})]);
    bench.reload(second(1), &rule_set(rules).unwrap());
    let snapshot = bench.machine.begin_snapshot();
    for bench in [&bench.restored(snapshot), &bench] {
        assert_eq!(
            [&earlier, &view(bench, "all"), &view(bench, "changes")].map(seqs),
            [vec![2, 3], vec![6, 7], vec![8]]
        );
    }
    let counters = bench.state();
    assert_eq!((counters.keys, counters.skipped, counters.evicted), (2, 1, 1));
}
