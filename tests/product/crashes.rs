//! The rules' state through restarts, and `kill -9` under load.

use std::io::Write;
use std::process::Stdio;

use crate::support::*;

const RULES: &str = r#"
    [[rule]]
    name = "run"
    by = "k"
    sequence = [{ where = "v < 3", times = 3 }, "v == 6"]
    evidence = 2
    emit = { first = "{$first.n}", last = "{n}" }

    [[rule]]
    name = "many"
    by = "k"
    count = 5
    distinct = "v"
    evidence = 0
    emit = { total = "{sum(n)}" }

    [[rule]]
    name = "twice"
    from = "run"
    by = "k"
    count = 2
    evidence = 0
    suppress = "1h"
    emit = { first = "{$first.first}" }
"#;

#[test]
fn a_sequence_that_was_half_matched_completes() {
    for signal in ["KILL", "TERM"] {
        let rules = |length| {
            format!(
                "[[rule]]\nname = 'kept'\nsequence = ['n == 1', 'n == 2']\n[[rule]]\nname = 'changed'\ncount = 2\nwithin = '{length}h'"
            )
        };
        let mut daemon = Daemon::journalled(&rules(1));
        let epoch = daemon.status()["epoch"].clone();
        daemon.publish(counted(1..=1));
        daemon.rewrite(&journalled(&rules(2)));
        daemon.bounce(signal);
        daemon.publish(counted(2..=2));
        daemon.bounce(signal);
        let lines = daemon.consumer("tcp", json!({"since": 0, "epoch": epoch, "from": ["kept", "changed"]})).drain();
        let (gaps, matches): (Vec<_>, Vec<_>) = lines.into_iter().partition(|line| line["gap"]["reason"] == "crash");
        assert_eq!(table(&matches, "event/rule event/events/0/n"), json!([["kept", 1]]));
        assert_eq!((gaps.is_empty(), matches[0]["seq"] == 3), (signal == "TERM", signal == "TERM"));
    }
}

#[test]
fn a_consumer_that_resumes_among_the_lost_numbers_gets_a_crash_gap() {
    let mut daemon = Daemon::journalled("");
    daemon.publish(counted(1..=1));
    daemon.bounce("KILL");
    daemon.publish(counted(2..=2));
    let lines = daemon.consumer("tcp", json!({"since": 7})).drain();
    assert_eq!(
        table(&lines, "gap/lost gap/first gap/last gap/reason seq"),
        json!([[null, 8, 200_000_000, "crash", null], [null, null, null, null, 200_000_001]])
    );
}

#[test]
fn an_event_reaches_the_disk_without_a_sync() {
    let mut daemon = Daemon::journalled("");
    daemon.open("udp").write(counted(1..=1));
    daemon.status_when(|status| status["journal"]["synced_seq"] == 1);
    daemon.bounce("KILL");
    assert_eq!(numbers(&daemon.consumer("tcp", json!({"since": 0})).drain()), [1]);
}

#[test]
fn downtime_does_not_count_towards_silence() {
    let (clock, rules) = (Daemon::start(""), "[[rule]]\nname = 'quiet'\nby = 'k'\nsilence = '2s'");
    for signal in ["KILL", "TERM"] {
        let mut daemon = Daemon::journalled(rules);
        daemon.publish(counted(1..=1));
        daemon.stop(signal);
        clock.connect().outlast("2s");
        daemon.restart();
        let mut wire = daemon.consumer("tcp", json!({"since": 0}));
        let times: Vec<i64> = std::iter::repeat_with(|| wire.read())
            .filter(|line| line["gap"].is_null())
            .take(2)
            .map(|line| micros(&line["time"]))
            .collect();
        assert!(times[1] - times[0] >= 4_000_000, "{times:?}");
    }
}

fn event(n: u64) -> String {
    let mixed = n.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    format!("{{\"n\":{n},\"k\":{},\"v\":{}}}\n", (mixed >> 40) % 3000, (mixed >> 20) % 7)
}

/// An event or a match, without what depends on the clock.
fn essence(line: &Value) -> Value {
    pick(line, "n rule k count first last total")
}

/// `harken pub` sends without a pause while the daemon is killed again and again, and a durable
/// `harken sub` reads along.
fn survives(rounds: u64, events_per_round: u64) {
    let mut daemon = Daemon::journalled(&format!("max_size = '8GiB'\n{RULES}"));
    let (url, input) = (daemon.url("unix"), (1..=rounds * events_per_round).map(event).collect::<String>());
    let consumer = daemon.sub("unix", &["--durable", "d", "--from", "run", "--envelope"]);
    let mut supplier = harken(&["pub", "-s", &url]).stdin(Stdio::piped()).spawn().unwrap();
    let mut pipe = supplier.stdin.take().unwrap();
    for (round, part) in (0..).zip(input.as_bytes().chunks(input.len().div_ceil(rounds as usize))) {
        let first = daemon.status()["seq"].as_u64().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| pipe.write_all(part).unwrap());
            let awaited = first + 1 + round * 7919 % (events_per_round / 2);
            daemon.status_when(|status| status["seq"].as_u64() >= Some(awaited));
            daemon.bounce("KILL");
        });
    }
    drop(pipe);
    assert!(supplier.wait().unwrap().success());
    let journal = daemon.folder.path("journal");
    let stored = run(&["journal", "export", &journal], "").expect(0).stdout;
    let (matches, events): (Vec<&str>, Vec<&str>) = stored.lines().partition(|line| line.starts_with(r#"{"type""#));
    assert!(events.iter().copied().eq(input.lines()), "{} events are stored", events.len());
    let expected: Vec<Value> =
        run_with(RULES, &["replay"], &input).expect(0).stdout.lines().map(|line| essence(&parse(line))).collect();
    assert!(["run", "many", "twice"].iter().all(|rule| expected.iter().any(|found| found[1] == *rule)));
    assert!(
        matches.iter().map(|line| essence(&parse(line))).eq(expected.iter().cloned()),
        "{} matches of {}",
        matches.len(),
        expected.len()
    );
    run(&["journal", "verify", &journal], "").expect(0);
    // At least once: a repeat goes back to a seq that it has had.
    let runs: Vec<&Value> = expected.iter().filter(|found| found[1] == "run").collect();
    let firsts = wait_for("the consumer", || {
        let (mut lines, mut last) = (consumer.lines(runs.len()), 0);
        lines.retain(|line| line["seq"].as_u64().filter(|&seq| seq > last).map(|seq| last = seq).is_some());
        (lines.len() >= runs.len()).then_some(lines)
    });
    assert!(firsts.iter().map(|line| essence(&line["event"])).eq(runs.into_iter().cloned()));
}

/// `HARKEN_KILLS` asks for more rounds.
#[test]
fn every_event_is_stored_once_and_every_match_made_once_through_kill_after_kill() {
    survives(std::env::var("HARKEN_KILLS").map_or(6, |rounds| rounds.parse().unwrap()), 20_000);
}
