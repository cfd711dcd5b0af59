//! What waits for one subscription. Whatever leaves it undelivered leaves a gap in its place.

mod latest;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use latest::Latest;

use super::record::Run;
use crate::event::{Micros, Seq};
use crate::protocol::{Gap, GapReason};

/// What an entry takes, besides the batch that it pins.
pub(super) const ENTRY_BYTES: usize = 2 * size_of::<(Ticket, Item)>();
const KEPT_ENTRIES: usize = 64;

/// Tells the age of all that one connection has to write: the lowest is the oldest.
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

/// How many events have gone which way. The sum of the first three is what matched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Tally {
    pub(super) delivered: u64,
    pub(super) lost: u64,
    pub(super) queued: u64,
    pub(super) late: u64,
}

#[derive(Default)]
pub(super) struct Queue {
    entries: VecDeque<(Ticket, Item)>,
    bytes: usize,
    /// Only while a consumer with `overflow = "latest"` is behind.
    latest: Option<Box<Latest>>,
    pub(super) tally: Tally,
}

pub(super) fn cost(run: &Run) -> usize {
    ENTRY_BYTES + run.batch.bytes()
}

fn gap_for(run: &Run, reason: GapReason) -> Gap {
    Gap { lost: Some(run.count()), first: run.first_seq(), last: run.last_seq(), reason }
}

impl Tally {
    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            delivered: self.delivered + other.delivered,
            lost: self.lost + other.lost,
            queued: self.queued + other.queued,
            late: self.late + other.late,
        }
    }
}

impl Item {
    pub(super) fn first_seq(&self) -> Seq {
        match self {
            Self::Run(run) => run.first_seq(),
            Self::Gap(gap) => gap.first,
        }
    }

    pub(super) fn last_seq(&self) -> Seq {
        match self {
            Self::Run(run) => run.last_seq(),
            Self::Gap(gap) => gap.last,
        }
    }

    /// What is numbered up to `seq`, and the rest.
    pub(super) fn split_at(self, seq: Seq) -> (Option<Self>, Option<Self>) {
        match self {
            Self::Run(run) => {
                let count = run.count_through(seq);
                let (earlier, later) = run.split(count);
                (earlier.map(Self::Run), later.map(Self::Run))
            }
            Self::Gap(gap) if gap.last <= seq => (Some(self), None),
            Self::Gap(_) => (None, Some(self)),
        }
    }
}

impl Queue {
    /// All that the queue pins.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn items(&self) -> impl Iterator<Item = &Item> {
        self.entries.iter().map(|entry| &entry.1)
    }

    pub(super) fn first(&self) -> Option<&Item> {
        self.entries.front().map(|entry| &entry.1)
    }

    pub(super) fn first_ticket(&self) -> Option<Ticket> {
        self.entries.front().map(|entry| entry.0)
    }

    /// That of the first event. At most one gap lies before it.
    pub(super) fn first_arrival(&self) -> Option<Micros> {
        self.entries.iter().take(2).find_map(|entry| match &entry.1 {
            Item::Run(run) => Some(run.first_arrival()),
            Item::Gap(_) => None,
        })
    }

    pub(super) fn push(&mut self, ticket: Ticket, run: Run) {
        self.enter(&run);
        self.entries.push_back((ticket, Item::Run(run)));
    }

    pub(super) fn push_item(&mut self, ticket: Ticket, item: Item) {
        match item {
            Item::Run(run) => self.push(ticket, run),
            Item::Gap(gap) => self.push_gap(ticket, gap),
        }
    }

    /// Takes out the first item, for another queue: a gap, or as many events as are `left`, which
    /// is counted down. Nothing once that is none.
    pub(super) fn pass_on(&mut self, left: &mut u64) -> Option<Item> {
        let (ticket, item) = (*left > 0).then(|| self.remove_first())??;
        self.merge_first_gaps();
        let Item::Run(run) = item else { return Some(item) };
        let (taken, rest) = run.split(usize::try_from(*left).unwrap_or(usize::MAX));
        rest.into_iter().for_each(|rest| self.insert_first(ticket, Item::Run(rest)));
        taken.inspect(|run| *left -= run.count()).map(Item::Run)
    }

    /// For a queue that is written to no connection, and so needs no tickets.
    pub(super) fn add(&mut self, item: Item) {
        self.push_item(Ticket::default(), item);
    }

    pub(super) fn take(&mut self) -> Option<Item> {
        self.pass_on(&mut { u64::MAX })
    }

    /// Undoes [`take`](Self::take), for an item or its last part.
    pub(super) fn restore(&mut self, item: Item) {
        self.insert_first(Ticket::default(), item);
    }

    /// Leaves no gap, for events that are kept elsewhere.
    pub(super) fn clear(&mut self) {
        while self.remove_first().is_some() {}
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

    /// Events that arrived before `cutoff` do not share an item with later ones.
    #[inline]
    pub(super) fn pop(&mut self, cutoff: Option<Micros>) -> Option<(Ticket, Item)> {
        let (ticket, mut item) = self.remove_first()?;
        if let Item::Run(run) = &mut item {
            if let Some(early @ 1..) = cutoff.map(|cutoff| run.arrived_before(cutoff))
                && let (Some(earlier), Some(later)) = run.clone().split(early)
            {
                *run = earlier;
                self.insert_first(ticket, Item::Run(later));
            }
            self.tally.delivered += run.count();
        }
        self.merge_first_gaps();
        Some((ticket, item))
    }

    /// Undoes [`pop`](Self::pop), for an item or its last part.
    pub(super) fn put_back(&mut self, ticket: Ticket, item: Item) {
        if let Item::Run(run) = &item {
            self.tally.delivered -= run.count();
        }
        self.insert_first(ticket, item);
        self.merge_first_gaps();
    }

    /// Drops the oldest events until at most `limit` bytes are pinned.
    pub(super) fn trim(&mut self, limit: usize, reason: GapReason) {
        self.drop_oldest(reason, |run, later_bytes| match later_bytes {
            _ if later_bytes + cost(run) <= limit => 0,
            // A queue smaller than a batch still keeps the newest events that fit.
            0 if limit > 0 => run.count().div_ceil(2) as usize,
            _ => run.count() as usize,
        });
    }

    /// Drops the events that arrived before `cutoff`, as having missed their deadline.
    pub(super) fn expire(&mut self, cutoff: Micros) {
        if self.first_arrival().is_some_and(|first| first < cutoff) {
            let lost = self.tally.lost;
            self.drop_oldest(GapReason::Deadline, |run, _| run.arrived_before(cutoff));
            self.tally.late += self.tally.lost - lost;
        }
    }

    /// Asks of the first run, given the bytes behind it, how many of its events are to go, until
    /// the answer is none. They, and the gaps among them, become one gap.
    fn drop_oldest(&mut self, reason: GapReason, doomed: impl Fn(&Run, usize) -> usize) {
        let mut dropped: Option<(Ticket, Gap)> = None;
        while let Some((ticket, item)) = self.remove_first() {
            let gap = match item {
                Item::Gap(gap) => gap,
                Item::Run(run) => {
                    let count = doomed(&run, self.bytes);
                    let (older, newer) = run.split(count);
                    if let Some(newer) = newer {
                        self.insert_first(ticket, Item::Run(if count > 0 { newer.copied() } else { newer }));
                    }
                    let Some(older) = older else { break };
                    self.tally.lost += older.count();
                    gap_for(&older, reason)
                }
            };
            match &mut dropped {
                Some((_, earlier)) => earlier.absorb(gap),
                None => dropped = Some((ticket, gap)),
            }
        }
        dropped.into_iter().for_each(|(ticket, gap)| self.insert_first(ticket, Item::Gap(gap)));
    }

    #[inline]
    fn merge_first_gaps(&mut self) {
        while let (Some(&(ticket, Item::Gap(mut gap))), Some(&(_, Item::Gap(next)))) =
            (self.entries.front(), self.entries.get(1))
        {
            gap.absorb(next);
            self.remove_first();
            self.entries[0] = (ticket, Item::Gap(gap));
        }
    }

    fn enter(&mut self, run: &Run) {
        self.bytes += cost(run);
        self.tally.queued += run.count();
    }

    fn leave(&mut self, run: &Run) {
        self.bytes -= cost(run);
        self.tally.queued -= run.count();
    }

    fn insert_first(&mut self, ticket: Ticket, item: Item) {
        if let Item::Run(run) = &item {
            self.enter(run);
        }
        self.latest.iter_mut().for_each(|latest| latest.before_put_back(&item));
        self.entries.push_front((ticket, item));
    }

    fn remove_first(&mut self) -> Option<(Ticket, Item)> {
        let entry = self.entries.pop_front()?;
        if let Item::Run(run) = &entry.1 {
            self.leave(run);
        }
        if let Some(latest) = &mut self.latest {
            latest.after_pop();
            self.latest.take_if(|_| self.entries.is_empty());
        }
        if self.entries.capacity() > 4 * self.entries.len() + KEPT_ENTRIES {
            self.entries.shrink_to(2 * self.entries.len());
        }
        Some(entry)
    }
}
