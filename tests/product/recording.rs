//! A daemon's matches are those that `replay` finds in a recording of the same run.

use crate::support::*;

const RULES: &str = r#"
extract = [{ regex = 'load (?<v>\d+)', numbers = "v" }]
rule = [
  { name = "idle", summarize = "40ms", empty = true, emit.sum = "{sum(v)}" },
  { name = "tick", every = "20ms" },
  { name = "expected", by = "k", silence = "12ms", expect_keys = [0, 9] },
  { name = "pair", by = "k", within = "15ms", sequence = [{ where = "v < 5", repeat = true }, "v > 7"] },
  { name = "three", by = "k", within = "15ms", sequence = [{ where = "v < 8", times = 3 }], unless = "v == 6" },
  { name = "rise", within = "15ms", sequence = [{ where = "v < 5", as = "a" }, "v > $a.v + 5"], emit.a = "{$a.v}" },
  { name = "unanswered", by = "k", within = "6ms", sequence = ["v > 6", { where = "v == 0", absent = true }] },
  { name = "group", by = "k", within = "8ms", all = ["v < 3", "v > 6"], overdue = true },
  { name = "burst", by = "k", count = 3, within = "10ms", suppress = "25ms", emit.text = "{$count} up to {max(v)}" },
  { name = "spread", count = 3, distinct = "k", within = "5ms", having = "avg(v) > 3" },
  { name = "hot", by = "k", holds = "v > 3", for = "4ms", until = "v < 2", all_clear = true },
  { name = "quiet", by = "k", silence = "9ms", all_clear = true, suppress = "30ms" },
  { name = "sum", by.odd = "k % 2", summarize = "20ms", emit = { mean = "{avg(v)}", high = "{count(v > 5)}" } },
  { name = "origin", by = ["$peer", "$lane"], count = 9, within = "1m" },
  { name = "flip", by = "k", changed = "v > 4" },
  { name = "each", where = "v == 9", suppress = "7ms", emit.at = "{$time}" },
  { name = "own-count", by = "k", count = 2, within = "20ms", time_field = "ts", lateness = "5ms" },
  { name = "own-quiet", by = "k", silence = "8ms", time_field = "ts" },
  { name = "own-sum", by = "k", summarize = "10ms", time_field = "ts", lateness = "3ms", emit.low = "{min(v)}" },
  { name = "flapping", from = "flip", by = "k", count = 2, within = "30ms", evidence = 1 },
  { name = "settled", from = ["flapping", "hot"], by = "k", silence = "5ms", evidence = 0 },
  { name = "back", from = ["quiet", "suppliers"], by = "k", within = "1m", sequence = ["state == 'raised'", "v >= 0"] },
  { name = "end", where = "sentinel", emit = {} },
]"#;
const ROUNDS: u64 = 60;
const MOST_ROUNDS: u64 = 1000;

/// Sends bursts with pauses about as long as the timers, until each rule but `end` has matched.
fn supply(daemon: &Daemon) -> usize {
    let (mut suppliers, mut random) = (["high", "normal", "low"].map(|lane| daemon.on_lane(lane)), 1_u64);
    let mut below = |bound: u64| {
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (random >> 33) % bound
    };
    let mut sent = 0;
    for round in 0..MOST_ROUNDS {
        for supplier in &mut suppliers {
            for _ in 0..below(5) {
                let own_time = 1_800_000_000_000 + round * 5 + below(12);
                supplier.send(json!({"k": below(4), "message": format!("load {}", below(10)), "ts": own_time}));
                sent += 1;
            }
        }
        suppliers[0].outlast(&format!("{}ms", 1 + below(12)));
        let unmatched =
            || daemon.status()["rules"].as_array().unwrap().iter().filter(|rule| rule["matches"] == 0).count();
        if round >= ROUNDS && unmatched() == 1 {
            suppliers.iter_mut().for_each(|supplier| drop(supplier.ok("SYNC")));
            return sent;
        }
    }
    panic!("some rules never matched: {}", daemon.status()["rules"]);
}

/// The matches up to the sentinel's, without those that depend on when the rules started: a
/// daemon's start before the first event, a replay's at it.
fn comparable<'a>(output: &'a str, first_event: &Value) -> Vec<&'a str> {
    let matches = output.lines().map(|line| (line, parse(line))).take_while(|(_, found)| found["rule"] != "end");
    let depends_on_start = |found: &Value| match found["rule"].as_str().unwrap() {
        "tick" | "idle" => micros(&found["time"]) <= micros(&first_event["time"]),
        "expected" => found["count"] == 0,
        _ => false,
    };
    matches.filter(|(_, found)| !depends_on_start(found)).map(|(line, _)| line).collect()
}

#[test]
fn live_matches_equal_those_of_a_replay_byte_for_byte() {
    let daemon = Daemon::start(RULES);
    let mut recorder = daemon.sub("tcp", &["--from", "suppliers", "--envelope"]);
    let mut consumer = daemon.sub("tcp", &["exists(rule)"]);
    let sent = supply(&daemon);
    daemon.publish(r#"{"sentinel":true}"#);
    let first_event = recorder.lines(sent + 1).remove(0);
    wait_for("the sentinel", || consumer.lines(0).iter().any(|found| found["rule"] == "end").then_some(()));
    let [recording, live] = [&mut recorder, &mut consumer].map(|process| {
        process.signal("KILL");
        process.finish().stdout
    });
    let replayed = run_with(RULES, &["replay"], recording).expect(0).stdout;
    let [live, replayed] = [&live, &replayed].map(|output| comparable(output, &first_event));
    for (position, (live, replayed)) in live.iter().zip(&replayed).enumerate() {
        assert_eq!(live, replayed, "match {position}");
    }
    assert_eq!(live.len(), replayed.len());
    assert!(live.len() > sent, "only {} matches", live.len());
}
