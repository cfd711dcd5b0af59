//! Reloads while suppliers and consumers are busy on every lane.

use std::sync::mpsc::sync_channel;

use crate::support::*;

const LANES: [&str; 3] = ["high", "normal", "low"];
/// What each supplier sends around each reload.
const BURSTS: usize = 3;
const BURST_EVENTS: usize = 2;

struct Run {
    /// What every consumer got.
    lines: Vec<Value>,
    /// For each reload, the `seq` in its reply.
    changes: Vec<u64>,
}

impl Run {
    /// Starts on `config(0)`, and reloads `count` times. Fails unless each lane's consumer gets
    /// every supplier's events once and in order, extracted by the edition that the replies name.
    fn new(count: usize, config: impl Fn(usize) -> String) -> Self {
        let config =
            |edition| format!("lane.normal.threads = 2\nextract.set.extracted = {edition}\n{}", config(edition));
        let daemon = Daemon::start(&config(0));
        let (changes, [first, others @ ..]) = std::thread::scope(|scope| {
            let consumers = LANES.map(|lane| {
                let mut wire = daemon.on_lane(lane);
                wire.ok("SUB");
                scope.spawn(move || {
                    Vec::from_iter(std::iter::from_fn(|| wire.text()).take_while(|line| !line.contains("sentinel")))
                })
            });
            let suppliers = LANES.map(|lane| {
                let (mut wire, (go, rounds)) = (daemon.on_lane(lane), sync_channel::<usize>(1));
                let supply = move || {
                    for burst in rounds.iter().flat_map(|round| round * BURSTS..(round + 1) * BURSTS) {
                        let numbers = burst * BURST_EVENTS..(burst + 1) * BURST_EVENTS;
                        wire.publish(ndjson(numbers.map(|n| json!({"lane": lane, "n": n})).collect()));
                    }
                };
                (go, scope.spawn(supply))
            });
            let mut operator = daemon.connect();
            let reload = |round: usize| {
                daemon.rewrite(&config(round + 1));
                operator.send("RELOAD");
                suppliers.iter().for_each(|(go, _)| go.send(round).unwrap());
                let reply = operator.read();
                reply["seq"].as_u64().unwrap_or_else(|| panic!("{reply}"))
            };
            let changes: Vec<u64> = (0..count).map(reload).collect();
            for (go, supplier) in suppliers {
                drop(go);
                supplier.join().unwrap();
            }
            daemon.publish(r#"{"sentinel":true}"#);
            (changes, consumers.map(|consumer| consumer.join().unwrap()))
        });
        assert!(others.iter().all(|other| *other == first), "the lanes' consumers differ");
        let run = Self { lines: first.iter().map(|line| parse(line)).collect(), changes };
        assert_eq!(Account::of(&run.lines).lost, 0);
        for lane in LANES {
            let numbers = run.supplied(lane).map(|line| line["event"]["n"].as_u64().unwrap() as usize);
            assert!(numbers.eq(0..count * BURSTS * BURST_EVENTS), "{lane}");
            run.supplied(lane).for_each(|line| assert_eq!(line["event"]["extracted"], run.edition(line), "{line}"));
        }
        run
    }

    /// The one that was in force at `line`, by the replies.
    fn edition(&self, line: &Value) -> usize {
        self.changes.partition_point(|&last| last < line["seq"].as_u64().unwrap())
    }

    fn supplied(&self, lane: &str) -> impl Iterator<Item = &Value> {
        self.lines.iter().filter(move |line| line["event"]["lane"] == lane && line["event"]["rule"].is_null())
    }

    fn matches(&self, rule: &str) -> impl Iterator<Item = &Value> {
        self.lines.iter().filter(move |line| line["event"]["rule"] == rule)
    }

    /// Fails unless [`stamp`] has followed each event of the editions that have it, and no other.
    fn assert_stamped(&self, has_stamp: impl Fn(usize) -> bool) {
        let mut stamped = 0;
        for line in LANES.iter().flat_map(|lane| self.supplied(lane)).filter(|line| has_stamp(self.edition(line))) {
            let following = &self.lines[line["seq"].as_u64().unwrap() as usize]["event"];
            assert_eq!(pick(following, "rule edition of"), json!(["stamp", self.edition(line), line["event"]["n"]]));
            stamped += 1;
        }
        assert_eq!(self.matches("stamp").count(), stamped);
    }
}

/// A rule that matches only what the extraction of its own edition has seen.
fn stamp(edition: usize) -> String {
    let keys = format!("where = 'extracted == {edition}'\nemit = {{ edition = {edition}, of = '{{n}}' }}");
    format!("[[rule]]\nname = 'stamp'\nevidence = 0\n{keys}\n")
}

#[test]
fn a_thousand_reloads_under_load_lose_and_double_nothing() {
    const RELOADS: usize = 1000;
    const GROUP: usize = 7;
    let run = Run::new(RELOADS, |edition| {
        // It moves the kept rule about.
        let passing = if edition % 3 == 0 { "[[rule]]\nname = 'passing'\nchanged = 'absent'\n" } else { "" };
        let emit = format!("{{ edition = {edition}, first = '{{$first.n}}', sum = '{{sum(n)}}' }}");
        let kept = format!("[[rule]]\nname = 'kept'\nby = 'lane'\ncount = {GROUP}\nevidence = 0\nemit = {emit}");
        format!("{}{passing}{kept}", stamp(edition))
    });
    run.assert_stamped(|_| true);
    run.matches("kept").for_each(|line| assert_eq!(line["event"]["edition"], run.edition(line)));
    let numbers = Vec::from_iter(0..RELOADS * BURSTS * BURST_EVENTS);
    for lane in LANES {
        let found = run.matches("kept").filter(|line| line["event"]["lane"] == lane);
        let expected = numbers.chunks_exact(GROUP).map(|group| json!([group[0], group.iter().sum::<usize>()]));
        assert!(found.map(|line| pick(line, "event/first event/sum")).eq(expected), "{lane}");
    }
}

#[test]
fn going_between_no_rules_and_some_under_load_loses_and_doubles_nothing() {
    let has_stamp = |edition| edition % 3 == 2;
    Run::new(200, |edition| if has_stamp(edition) { stamp(edition) } else { String::new() }).assert_stamped(has_stamp);
}
