use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;
use crate::broker::memory::Memory;
use crate::broker::record::Key;
use crate::broker::testing::run_of;
use crate::event::Seq;

fn seqs(run: &Run) -> Vec<Seq> {
    run.deliveries().map(|delivery| delivery.seq).collect()
}

/// Writes the first item, or only the first `most` events of it.
fn write(queue: &mut Queue, most: usize, written: &mut Vec<Item>) {
    match queue.pop(None) {
        Some((ticket, Item::Run(run))) => {
            let (sent, unsent) = run.split(most);
            written.extend(sent.map(Item::Run));
            unsent.into_iter().for_each(|unsent| queue.put_back(ticket, Item::Run(unsent)));
        }
        other => written.extend(other.map(|entry| entry.1)),
    }
}

/// Fails unless each of `matched` is written or lies in a gap, once and in order, and is counted so.
fn assert_accounted_for(mut queue: Queue, mut written: Vec<Item>, mut matched: &[Seq], memory: &Memory) {
    written.extend(std::iter::from_fn(|| queue.pop(None)).map(|entry| entry.1));
    let mut tally = Tally { late: queue.tally.late, ..Tally::default() };
    for item in written {
        match item {
            Item::Run(run) => {
                matched = matched.strip_prefix(seqs(&run).as_slice()).unwrap();
                tally.delivered += run.count();
            }
            Item::Gap(gap) => {
                let lost = matched.split_off(..gap.lost.unwrap() as usize).unwrap();
                assert_eq!((lost[0], lost[lost.len() - 1]), (gap.first, gap.last));
                tally.lost += lost.len() as u64;
            }
        }
    }
    assert_eq!((matched.len(), queue.tally, queue.bytes(), memory.used()), (0, tally, 0, 0));
}

fn keyed(first: u64, keys: &[Option<u8>], memory: &std::sync::Arc<Memory>) -> Run {
    let keys: Box<[Option<Key>]> = keys.iter().map(|key| key.map(|key| Key::from_slice(&[key]))).collect();
    run_of((first..).take(keys.len()).map(|seq| (seq, 0)), memory).rewritten(|_, text, out| out.extend(text), keys)
}

proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn every_event_is_delivered_or_in_a_gap_in_its_place(
        steps in prop::collection::vec((1..=u64::MAX, 0..6, 0..12_000_usize), 1..40),
    ) {
        let memory = Memory::new(1 << 30);
        let (mut queue, mut ticket) = (Queue::default(), Ticket::default());
        let (mut matched, mut written) = (Vec::new(), Vec::new());
        for (first, (mask, action, size)) in (0..).step_by(64).zip(steps) {
            let run = Run { mask, ..run_of((first..first + 64).map(|seq| (seq, seq as i64)), &memory) };
            matched.extend(seqs(&run));
            if action == 0 {
                queue.refuse(ticket.take(), &run, GapReason::Memory);
                continue;
            }
            queue.push(ticket.take(), run);
            match action {
                1 | 2 => {
                    queue.trim(size, GapReason::Overflow);
                    prop_assert!(queue.bytes() <= size);
                }
                3 => {
                    let time = Micros(size as i64 / 5);
                    queue.expire(time);
                    prop_assert!(queue.first_arrival().is_none_or(|first| first >= time));
                }
                _ => write(&mut queue, size % 40, &mut written),
            }
        }
        assert_accounted_for(queue, written, &matched, &memory);
    }

    #[test]
    fn keeping_the_latest_leaves_just_the_newest_unwritten_event_of_each_key(
        steps in prop::collection::vec((prop::collection::vec(prop::option::weighted(0.97, 0..12_u8), 1..20), 0..4, 0..3_usize), 1..60),
    ) {
        let memory = Memory::new(1 << 30);
        let (mut queue, mut ticket) = (Queue::default(), Ticket::default());
        let (mut keys, mut written) = (Vec::new(), Vec::new());
        for (more, action, size) in steps {
            queue.push(ticket.take(), keyed(keys.len() as u64, &more, &memory));
            keys.extend(more);
            if action > 0 {
                queue.keep_latest();
                let last_seq = |item: &Item| match item { Item::Run(run) => run.last_seq(), Item::Gap(gap) => gap.last };
                let unwritten = (0..).zip(&keys).skip(written.last().map_or(0, |item| last_seq(item).0 as usize + 1));
                let newest: BTreeMap<_, _> = unwritten.map(|(seq, key)| (key.ok_or(seq), Seq(seq))).collect();
                let mut expected: Vec<Seq> = newest.into_values().collect();
                expected.sort();
                let runs = queue.entries.iter().filter_map(|entry| if let Item::Run(run) = &entry.1 { Some(run) } else { None });
                prop_assert_eq!(runs.flat_map(seqs).collect::<Vec<_>>(), expected);
            }
            (0..action).for_each(|_| write(&mut queue, size, &mut written));
        }
        assert_accounted_for(queue, written, &(0..keys.len() as u64).map(Seq).collect::<Vec<_>>(), &memory);
    }
}

#[test]
fn behind_a_quiet_key_a_busy_one_leaves_a_bounded_number_of_entries() {
    let (memory, mut queue, mut ticket) = (Memory::new(1 << 30), Queue::default(), Ticket::default());
    for seq in 0..10_000 {
        queue.push(ticket.take(), keyed(seq, &[Some(u8::from(seq > 0))], &memory));
        queue.keep_latest();
        assert!(queue.len() < 100);
    }
    assert_eq!(std::iter::from_fn(|| queue.pop(None)).count(), 3);
}
