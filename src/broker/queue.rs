//! What waits for one subscription. Whatever leaves it undelivered leaves a gap in its place.

use std::collections::VecDeque;

use super::record::Run;
use crate::protocol::{Gap, GapReason};

/// What an entry takes, besides the batch that it pins.
pub(super) const ENTRY_BYTES: usize = 2 * size_of::<(Ticket, Item)>();
const KEPT_ENTRIES: usize = 64;

/// Orders all that one thread has to write: a connection writes the lowest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket(u64);

impl Ticket {
    pub(super) fn take(&mut self) -> Self {
        self.0 += 1;
        *self
    }
}

#[derive(Clone)]
pub(crate) enum Item {
    Run(Run),
    Gap(Gap),
}

/// How many events have gone which way. Their sum is what matched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Tally {
    pub(super) delivered: u64,
    pub(super) lost: u64,
    pub(super) queued: u64,
}

#[derive(Default)]
pub(super) struct Queue {
    entries: VecDeque<(Ticket, Item)>,
    bytes: usize,
    pub(super) tally: Tally,
}

pub(super) fn cost(run: &Run) -> usize {
    ENTRY_BYTES + run.batch.bytes()
}

fn gap_for(run: &Run, reason: GapReason) -> Gap {
    Gap { lost: Some(run.count()), first: run.first_seq(), last: run.last_seq(), reason }
}

impl Queue {
    /// All that the queue pins.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn first_ticket(&self) -> Option<Ticket> {
        self.entries.front().map(|entry| entry.0)
    }

    pub(super) fn push(&mut self, ticket: Ticket, run: Run) {
        self.enter(&run);
        self.entries.push_back((ticket, Item::Run(run)));
    }

    /// Notes at the back that `run` is lost.
    pub(super) fn refuse(&mut self, ticket: Ticket, run: &Run, reason: GapReason) {
        self.tally.lost += run.count();
        self.push_gap(ticket, gap_for(run, reason));
    }

    pub(super) fn push_gap(&mut self, ticket: Ticket, gap: Gap) {
        match self.entries.back_mut() {
            Some((_, Item::Gap(last))) => last.absorb(gap),
            _ => self.entries.push_back((ticket, Item::Gap(gap))),
        }
    }

    pub(super) fn pop(&mut self) -> Option<(Ticket, Item)> {
        let entry = self.remove_first()?;
        if let Item::Run(run) = &entry.1 {
            self.tally.delivered += run.count();
        }
        Some(entry)
    }

    /// Undoes [`pop`](Self::pop), for an item or its last part.
    pub(super) fn put_back(&mut self, ticket: Ticket, item: Item) {
        if let Item::Run(run) = &item {
            self.tally.delivered -= run.count();
            self.enter(run);
        }
        self.entries.push_front((ticket, item));
    }

    /// Drops the oldest events until at most `limit` bytes are pinned.
    pub(super) fn trim(&mut self, limit: usize, reason: GapReason) {
        let mut dropped: Option<(Ticket, Gap)> = None;
        let mut note = |ticket, gap| match &mut dropped {
            Some((_, earlier)) => earlier.absorb(gap),
            None => dropped = Some((ticket, gap)),
        };
        while self.bytes > limit {
            match self.remove_first() {
                Some((ticket, Item::Gap(gap))) => note(ticket, gap),
                Some((ticket, Item::Run(run))) => {
                    // A queue smaller than a batch still keeps the newest events that fit.
                    let count = if self.bytes == 0 && limit > 0 { run.count().div_ceil(2) } else { run.count() };
                    let (older, newer) = run.split(count as usize);
                    if let Some(older) = older {
                        self.tally.lost += older.count();
                        note(ticket, gap_for(&older, reason));
                    }
                    if let Some(newer) = newer.map(|newer| newer.copied()) {
                        self.enter(&newer);
                        self.entries.push_front((ticket, Item::Run(newer)));
                    }
                }
                None => break,
            }
        }
        if let Some((ticket, mut gap)) = dropped {
            if let Some((_, Item::Gap(next))) = self.entries.pop_front_if(|entry| matches!(entry.1, Item::Gap(_))) {
                gap.absorb(next);
            }
            self.entries.push_front((ticket, Item::Gap(gap)));
        }
    }

    fn enter(&mut self, run: &Run) {
        self.bytes += cost(run);
        self.tally.queued += run.count();
    }

    fn remove_first(&mut self) -> Option<(Ticket, Item)> {
        let entry = self.entries.pop_front()?;
        if let Item::Run(run) = &entry.1 {
            self.bytes -= cost(run);
            self.tally.queued -= run.count();
        }
        if self.entries.capacity() > 4 * self.entries.len() + KEPT_ENTRIES {
            self.entries.shrink_to(2 * self.entries.len());
        }
        Some(entry)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::prelude::*;

    use super::super::memory::Memory;
    use super::super::record::{Batch, Pace, Record};
    use super::*;
    use crate::engine::Source;
    use crate::event::{LaneId, Seq, Timestamp};

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn every_event_is_delivered_or_in_a_gap_in_its_place(
            steps in prop::collection::vec((1..=u64::MAX, 0..5, 0..12_000_usize), 1..40),
        ) {
            let memory = Memory::new(1 << 30);
            let (mut queue, mut ticket) = (Queue::default(), Ticket::default());
            let (mut matched, mut written) = (Vec::new(), Vec::new());
            for (batch, (mask, action, size)) in (0..).zip(steps) {
                let record = |at: u32| Record {
                    seq: Seq(batch * 64 + u64::from(at)),
                    time: Timestamp(0),
                    lane: LaneId(0),
                    source: Source::Suppliers,
                    end: 2 * at + 2,
                };
                let batch = Batch::new(b"{}".repeat(64), (0..64).map(record).collect(), Arc::default(), Pace::Free, &memory);
                let run = Run { batch: Arc::new(batch), mask };
                matched.extend(run.deliveries().map(|delivery| delivery.seq));
                if action == 0 {
                    queue.refuse(ticket.take(), &run, GapReason::Memory);
                    continue;
                }
                queue.push(ticket.take(), run);
                if action <= 2 {
                    queue.trim(size, GapReason::Overflow);
                    prop_assert!(queue.bytes() <= size);
                } else if let Some((ticket, Item::Run(run))) = queue.pop().inspect(|entry| written.push(entry.1.clone())) {
                    let (sent, unsent) = run.split(size % 40);
                    written.pop();
                    written.extend(sent.map(Item::Run));
                    unsent.into_iter().for_each(|unsent| queue.put_back(ticket, Item::Run(unsent)));
                }
            }
            written.extend(std::iter::from_fn(|| queue.pop()).map(|entry| entry.1));
            let (mut rest, mut tally) = (matched.as_slice(), Tally::default());
            for item in written.drain(..) {
                match item {
                    Item::Run(run) => {
                        let seqs: Vec<Seq> = run.deliveries().map(|delivery| delivery.seq).collect();
                        rest = rest.strip_prefix(seqs.as_slice()).unwrap();
                        tally.delivered += run.count();
                    }
                    Item::Gap(gap) => {
                        let lost = rest.split_off(..gap.lost.unwrap() as usize).unwrap();
                        prop_assert_eq!((lost[0], lost[lost.len() - 1]), (gap.first, gap.last));
                        tally.lost += lost.len() as u64;
                    }
                }
            }
            prop_assert_eq!((rest.len(), queue.tally, queue.bytes(), memory.used()), (0, tally, 0, 0));
        }
    }
}
