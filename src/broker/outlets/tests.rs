//! The order in which a thread writes, on a virtual clock.

use proptest::prelude::*;

use super::super::admission::Claim;
use super::super::queue::Item;
use super::super::testing::{HIGH, LOW, NORMAL, broker, run_of};
use super::*;
use crate::event::LaneId;
use crate::protocol::{Deadline, Options, Overflow, Rate};

/// One thread's outlets, and a door that notes what it is given.
struct Rig {
    outlets: Outlets,
    now: i64,
}

const fn marking(micros: i64) -> Option<Deadline> {
    Some(Deadline { length: Micros(micros), drops: false })
}

impl Rig {
    /// The connections are numbered from 0.
    fn new(connections: u64) -> Self {
        let mut outlets = Outlets::new(broker(""), WorkerId(LOW.index()));
        (0..connections).for_each(|id| _ = outlets.unpack(Luggage::new(Connection::new(id, "", Arc::default(), LOW))));
        Self { outlets, now: 0 }
    }

    fn subscribe(&mut self, connection: usize, id: &str, lane: LaneId, deadline: Option<Deadline>) -> u32 {
        let options = Options {
            meta: false,
            is_reliable: false,
            is_multicast: false,
            queue_bytes: 1 << 20,
            overflow: Overflow::Drop,
            deadline,
        };
        let claim =
            Claim { count: 1, lane, worker: WorkerId(0), bytes: 0, ticks: 0, reserve: Rate(0), is_daemons: false };
        self.outlets.add(
            connection,
            id.into(),
            Terms { options, claim, from: None, is_following: false, metered: None, is_fed: false, share: None },
        )
    }

    /// Each event's `seq` is also the microsecond of its arrival.
    fn push(&mut self, number: u32, seqs: &[u64]) {
        let run = run_of(seqs.iter().map(|&seq| (seq, seq as i64)), &self.outlets.broker.memory);
        self.outlets.accept(number, Output::Run(run));
    }

    /// Such as `a3`, `a3-5 late`, `a3-5 Deadline` or a reply's text.
    fn write(&mut self, connection: usize) -> Option<String> {
        let now = Micros(self.now);
        let named =
            |id, first, last| if first == last { format!("{id}{first}") } else { format!("{id}{first}-{last}") };
        Some(match self.outlets.take(connection, || now, || true)?.content {
            Content::Reply(line) => String::from_utf8(line).unwrap(),
            Content::Delivery(label, Item::Gap(gap)) => {
                format!("{} {:?}", named(label.id, gap.first.0, gap.last.0), gap.reason)
            }
            Content::Delivery(label, Item::Run(run)) => {
                self.outlets.written(&label, &run, now);
                named(label.id, run.first_seq().0, run.last_seq().0) + if label.is_late { " late" } else { "" }
            }
        })
    }

    /// What a connection writes in its own turn.
    fn turn(&mut self, connection: usize) -> Vec<String> {
        std::iter::from_fn(|| self.write(connection)).collect()
    }

    /// What is written ahead of anyone's turn.
    fn agenda(&mut self) -> Vec<String> {
        std::iter::from_fn(|| self.outlets.pop_agenda().and_then(|connection| self.write(connection))).collect()
    }
}

#[test]
fn the_earliest_deadline_goes_first_and_the_rest_wait_for_their_turns() {
    let mut rig = Rig::new(4);
    let deadlines = [("a", None), ("b", marking(500)), ("c", marking(100)), ("d", marking(150))];
    let [a, b, c, d] = [0, 1, 2, 3].map(|at| rig.subscribe(at, deadlines[at].0, LOW, deadlines[at].1));
    for (number, seq) in [(a, 1), (b, 1), (c, 1), (d, 1), (c, 60), (c, 450)] {
        rig.push(number, &[seq]);
    }
    assert_eq!(rig.agenda(), ["c1", "d1", "c60", "b1", "c450"]);
    assert_eq!(rig.turn(0), ["a1"]);
}

#[test]
fn a_consumer_that_is_stalled_or_paused_keeps_no_other_waiting() {
    let mut rig = Rig::new(3);
    let numbers =
        [(0, "a", 10), (1, "b", 20), (2, "c", 30)].map(|(at, id, due)| rig.subscribe(at, id, LOW, marking(due)));
    numbers.into_iter().for_each(|number| rig.push(number, &[1]));
    rig.outlets.settle(0, true, 0);
    rig.outlets.pause(numbers[1]);
    assert_eq!(rig.agenda(), ["c1"]);
    assert_eq!(rig.turn(0), ["a1"]);
    rig.outlets.settle(0, false, 0);
    rig.push(numbers[0], &[50]);
    rig.outlets.resume(numbers[1], "RESUME".into());
    assert_eq!(rig.agenda(), ["RESUME", "b1", "a50"]);
}

#[test]
fn on_one_connection_the_lane_decides_and_then_the_deadline_and_then_the_age() {
    let mut rig = Rig::new(1);
    let kinds = [("a", LOW, marking(1)), ("b", NORMAL, None), ("c", NORMAL, None), ("d", NORMAL, marking(900))];
    let [a, b, c, d] = kinds.map(|(id, lane, deadline)| rig.subscribe(0, id, lane, deadline));
    [(a, 1), (b, 2), (c, 3), (b, 4), (d, 5)].into_iter().for_each(|(number, seq)| rig.push(number, &[seq]));
    let urgent = rig.subscribe(0, "e", HIGH, None);
    rig.push(urgent, &[6]);
    assert_eq!(rig.turn(0), ["e6", "d5", "b2", "c3", "b4", "a1"]);
}

#[test]
fn a_reply_follows_all_that_is_older_and_only_its_own_subscription_waits_for_it() {
    let mut rig = Rig::new(1);
    let [bulk, urgent] = [("a", LOW), ("b", HIGH)].map(|(id, lane)| rig.subscribe(0, id, lane, None));
    rig.push(bulk, &[1]);
    rig.outlets.reply(0, "SYNC".into());
    rig.push(bulk, &[2]);
    rig.push(urgent, &[3]);
    assert_eq!(rig.turn(0), ["b3", "a1", "SYNC", "a2"]);
    rig.push(bulk, &[4]);
    let new = rig.subscribe(0, "c", HIGH, None);
    rig.outlets.accept(new, Output::Opening("SUB".into()));
    rig.push(new, &[5]);
    assert_eq!(rig.turn(0), ["SUB", "c5", "a4"]);
}

#[test]
fn what_is_written_after_its_deadline_is_marked_or_dropped_to_the_microsecond() {
    for (drops, expected) in [(false, ["a1-2 late", "a3-4"]), (true, ["a1-2 Deadline", "a3-4"])] {
        let mut rig = Rig::new(1);
        let number = rig.subscribe(0, "a", HIGH, Some(Deadline { length: Micros(5), drops }));
        rig.push(number, &[1, 2, 3, 4]);
        rig.now = 8;
        assert_eq!(rig.turn(0), expected);
        let Traffic { late, lost, delivered, queued, .. } = rig.outlets.traffic[HIGH.index()];
        assert_eq!([late, lost, delivered, queued], if drops { [2, 2, 2, 0] } else { [2, 0, 4, 0] });
        let latency = rig.outlets.broker.accounts[HIGH.index()].latency.read();
        assert_eq!([latency.count, latency.max_micros], [delivered, if drops { 5 } else { 7 }]);
    }
}

#[test]
fn a_lower_lanes_deliveries_wait_for_a_favour_and_are_not_on_the_agenda() {
    let mut rig = Rig::new(1);
    rig.outlets.lane = HIGH;
    let [bulk, urgent] = [("a", LOW), ("b", HIGH)].map(|(id, lane)| rig.subscribe(0, id, lane, marking(9)));
    rig.push(bulk, &[1]);
    rig.push(urgent, &[2]);
    assert_eq!(rig.agenda(), ["b2"]);
    assert!(rig.outlets.take(0, || Micros(0), || false).is_none());
    assert_eq!(rig.turn(0), ["a1"]);
}

#[test]
fn a_connection_takes_its_order_and_its_memory_to_another_thread() {
    let (mut from, mut to) = (Rig::new(1), Rig::new(1));
    let kinds = [("a", LOW, None), ("b", HIGH, marking(9))];
    let [a, b] = kinds.map(|(id, lane, deadline)| from.subscribe(0, id, lane, deadline));
    from.push(a, &[1]);
    from.outlets.end(a, GapReason::Unsubscribed);
    from.outlets.reply(0, "UNSUB".into());
    from.push(b, &[2]);
    let bytes = from.outlets.overhead_bytes;
    let index = to.outlets.unpack(from.outlets.pack(0));
    assert_eq!([from.outlets.overhead_bytes, to.outlets.overhead_bytes], [0, bytes]);
    assert!(from.agenda().is_empty() && from.outlets.subscriptions.is_empty());
    assert_eq!([to.agenda(), to.turn(index)], [vec!["b2"], vec!["a1", "UNSUB"]]);
    assert_eq!(to.outlets.overhead_bytes, 0);
}

proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    /// Each step gives one of six subscriptions, on three connections, an event, or writes one.
    #[test]
    fn every_write_is_of_the_earliest_deadline_there_is(
        deadlines in prop::array::uniform6(1..50_i64),
        steps in prop::collection::vec(prop::option::weighted(0.6, 0..6_usize), 0..80),
    ) {
        let mut rig = Rig::new(3);
        let numbers: Vec<u32> = (0..6).map(|at| rig.subscribe(at % 3, &format!("{at}:"), LOW, marking(deadlines[at]))).collect();
        let mut waiting = BTreeMap::new();
        for (seq, step) in (1..).zip(steps) {
            if let Some(at) = step {
                rig.push(numbers[at], &[seq]);
                waiting.insert(format!("{at}:{seq}"), seq as i64 + deadlines[at]);
            } else {
                let earliest = waiting.values().copied().min();
                let written = rig.outlets.pop_agenda().and_then(|connection| rig.write(connection));
                prop_assert_eq!(written.map(|name| waiting.remove(&name).unwrap()), earliest);
            }
        }
    }
}
