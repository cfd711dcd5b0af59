//! Which of other sites' events have come, so that one which comes by several ways is taken once.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::{filed_under, filing, removal};
use crate::broker::{Broker, Filing};
use crate::event::codec::stored;
use crate::event::{Seq, SiteId};
use crate::sys::PriorityMutex;

const PREFIX: &str = "mark:";
/// Past this, the mark that was opened longest ago is forgotten.
const MOST_MARKS: usize = 16_384;
/// Only ways that leave events out need more than one.
const MOST_RUNS: usize = 4096;
const FILED_RUNS: usize = 4;
const MOST_WAYS: usize = 16;

/// Stands for one connection of a link, through its reconnections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Way(pub(super) u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    New,
    Seen,
    /// It is older than what is remembered.
    Unknown,
}

#[derive(Clone, Copy)]
struct Reach {
    way: Way,
    /// The latest that it has brought.
    seq: Seq,
    /// Nothing has been lost on it since.
    is_unbroken: bool,
}

/// For one lane of one site.
#[derive(Clone, Default)]
pub(super) struct Mark {
    /// Nothing is remembered up to this.
    floor: Seq,
    /// The first and the last of each stretch that has come, or had nothing wanted. Sorted.
    runs: VecDeque<(Seq, Seq)>,
    /// The latest to bring something is the last.
    ways: Vec<Reach>,
}

stored!(Way { 0 });
stored!(Reach { way, seq, is_unbroken });
stored!(Mark { floor, runs, ways });

/// Its lock is held until the events that it has let pass are in the order.
pub(super) struct SharedMark {
    key: Arc<str>,
    pub(super) mark: PriorityMutex<Mark>,
}

/// Each with the turn at which it was last opened, and the next turn.
type Table = (BTreeMap<Arc<str>, (u64, Arc<SharedMark>)>, u64);

pub(super) struct Marks(PriorityMutex<Table>);

impl Mark {
    pub(super) fn latest(&self) -> Seq {
        self.runs.back().map_or(self.floor, |run| run.1)
    }

    fn reach(&self, way: Way) -> Option<&Reach> {
        self.ways.iter().rfind(|reach| reach.way == way)
    }

    /// Whether `way` would pass over events before `seq` that another may be about to bring.
    pub(super) fn would_overtake(&self, way: Way, seq: Seq) -> bool {
        seq > self.latest().next()
            && !self.reach(way).is_some_and(|reach| reach.is_unbroken)
            && self.ways.iter().any(|reach| reach.is_unbroken)
    }

    #[inline]
    pub(super) fn judge(&self, way: Way, seq: Seq) -> Verdict {
        if seq > self.latest() {
            return Verdict::New;
        }
        if seq <= self.floor {
            return if self.reach(way).is_some_and(|reach| seq <= reach.seq) {
                Verdict::Seen
            } else {
                Verdict::Unknown
            };
        }
        let run = self.runs[self.runs.partition_point(|run| run.1 < seq)];
        if run.0 <= seq { Verdict::Seen } else { Verdict::New }
    }

    /// Notes that `way` has brought these `seqs`, which are in order. `is_whole` if it leaves out nothing that is
    /// wanted. Tells whether nothing before them can still come by another.
    pub(super) fn settle(&mut self, way: Way, seqs: &[Seq], is_whole: bool) -> bool {
        let (Some(&first), Some(&last)) = (seqs.first(), seqs.last()) else { return true };
        let old = self.ways.iter().rposition(|reach| reach.way == way).map(|at| self.ways.remove(at));
        let since = old.filter(|old| is_whole && old.is_unbroken).map(|old| old.seq);
        match since {
            // Events that it brings late lie in a hole which it has left, and may be all over that.
            Some(since) if since < first => self.add(since, last),
            None if is_whole && old.is_none_or(|old| old.seq < first) => self.add(first, last),
            _ => seqs.iter().for_each(|&seq| self.add(seq, seq)),
        }
        self.ways.drain(..self.ways.len().saturating_sub(MOST_WAYS - 1));
        self.ways.push(Reach { way, seq: old.map_or(last, |old| old.seq.max(last)), is_unbroken: true });
        since.is_some_and(|since| since < first)
    }

    /// Those between the latest and `seq` count as seen.
    pub(super) fn give_up_before(&mut self, seq: Seq) {
        self.add(self.latest(), seq.previous());
    }

    fn add(&mut self, first: Seq, last: Seq) {
        if last <= self.floor {
            return;
        }
        let from = self.runs.partition_point(|run| run.1.next() < first);
        let to = self.runs.partition_point(|run| run.0 <= last.next());
        let joined = self.runs.drain(from..to).fold((first, last), |all, run| (all.0.min(run.0), all.1.max(run.1)));
        self.runs.insert(from, joined);
        if self.runs.len() > MOST_RUNS {
            self.floor = self.runs.pop_front().map_or(self.floor, |run| run.1);
        }
    }

    fn break_off(&mut self, way: Way) {
        self.ways.iter_mut().filter(|reach| reach.way == way).for_each(|reach| reach.is_unbroken = false);
    }
}

impl SharedMark {
    /// `mark` is its own.
    pub(super) fn filing(&self, mark: &Mark) -> Filing {
        let dropped = mark.runs.len().saturating_sub(FILED_RUNS);
        let floor = dropped.checked_sub(1).map_or(mark.floor, |at| mark.runs[at].1);
        filing(
            self.key.clone(),
            &Mark { floor, runs: mark.runs.range(dropped..).copied().collect(), ways: mark.ways.clone() },
        )
    }
}

impl Marks {
    pub(super) fn load(broker: &Broker) -> Self {
        let entry = |(key, mark): (String, Mark)| {
            let key: Arc<str> = format!("{PREFIX}{key}").into();
            (key.clone(), (0, Arc::new(SharedMark { key, mark: PriorityMutex::new(mark) })))
        };
        Self(PriorityMutex::new((filed_under(broker, PREFIX).into_iter().map(entry).collect(), 0)))
    }

    pub(super) fn open(&self, broker: &Broker, site: SiteId, lane: &str) -> Arc<SharedMark> {
        let (key, (marks, turn)) = (Arc::<str>::from(format!("{PREFIX}{:016x}:{lane}", site.0)), &mut *self.0.lock());
        *turn += 1;
        let new = || (0, Arc::new(SharedMark { key: key.clone(), mark: PriorityMutex::new(Mark::default()) }));
        let entry = marks.entry(key.clone()).or_insert_with(new);
        entry.0 = *turn;
        let opened = entry.1.clone();
        if marks.len() > MOST_MARKS {
            let mut turns: Vec<u64> = marks.values().map(|entry| entry.0).collect();
            let cutoff = *turns.select_nth_unstable(MOST_MARKS / 8).1;
            let oldest = marks.extract_if(.., |_, (turn, mark)| *turn <= cutoff && Arc::strong_count(mark) == 1);
            broker.file(oldest.take(MOST_MARKS / 8).map(|(key, _)| removal(key)).collect());
        }
        opened
    }

    /// Events may have been lost on this `way`.
    pub(super) fn break_off(&self, way: Way) {
        let marks: Vec<Arc<SharedMark>> = self.0.lock().0.values().map(|entry| entry.1.clone()).collect();
        marks.iter().for_each(|shared| shared.mark.lock().break_off(way));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::testing::network::Dice;
    use crate::testing::seeded;

    /// Returns those that are taken, and whether they are whole.
    fn bring(mark: &mut Mark, way: u64, seqs: &[Seq], is_whole: bool) -> (Vec<Seq>, bool) {
        let taken = seqs.iter().copied().filter(|&seq| mark.judge(Way(way), seq) == Verdict::New).collect();
        (taken, mark.settle(Way(way), seqs, is_whole))
    }

    proptest! {
        #![proptest_config(seeded(200))]

        /// Three ways lead to one site, and one from there to the next.
        #[test]
        fn whatever_any_way_brings_is_taken_once(seed: u64, shares in prop::array::uniform3(prop::sample::select(&[100, 100, 60, 10][..]))) {
            let mut dice = Dice(seed);
            let wanted: Vec<Seq> = (1..400).filter(|_| dice.percent(40)).map(Seq).collect();
            let mut ways = shares.map(|share| VecDeque::from_iter(wanted.iter().copied().filter(|_| dice.percent(share))));
            let (mut first, mut second, mut brought, mut taken) = (Mark::default(), Mark::default(), BTreeSet::new(), Vec::new());
            while ways.iter().any(|way| !way.is_empty()) {
                let at = dice.below(3) as usize;
                let count = ways[at].len().min(1 + dice.below(9) as usize);
                let seqs: Vec<Seq> = ways[at].drain(..count).collect();
                if dice.percent(5) {
                    first.break_off(Way(at as u64));
                    continue;
                }
                brought.extend(seqs.iter().copied());
                let (passed, is_whole) = bring(&mut first, at as u64, &seqs, shares[at] == 100);
                taken.extend(bring(&mut second, 9, &passed, is_whole).0);
            }
            taken.sort();
            prop_assert_eq!(taken, Vec::from_iter(brought));
        }
    }

    #[test]
    fn whole_ways_need_one_run_and_others_are_bounded() {
        let (mut whole, mut narrowed) = (Mark::default(), Mark::default());
        for seq in (1..100_000).step_by(10).map(Seq) {
            bring(&mut whole, 1, &[seq], true);
            bring(&mut narrowed, 1, &[seq], false);
        }
        assert_eq!((whole.runs.len(), narrowed.runs.len()), (1, MOST_RUNS));
        assert_eq!(whole.judge(Way(2), Seq(12)), Verdict::Seen);
        assert_eq!([1, 2].map(|way| narrowed.judge(Way(way), Seq(11))), [Verdict::Seen, Verdict::Unknown]);
    }
}
