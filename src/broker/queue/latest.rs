//! `overflow = "latest"`: keeps only the newest event of each key, and a gap in place of each other.

use hashbrown::HashMap;

use super::{Item, Queue, Ticket, gap_for};
use crate::broker::record::{Key, Run};
use crate::protocol::GapReason;

/// Dead weight that is not worth a pass over the queue.
const SLACK: usize = 32;

/// Finds each key's event in a queue. Entries have numbers that stay as the queue's front moves.
#[derive(Default)]
pub(super) struct Latest {
    /// A number may have outlived its entry, so each is checked when it is used.
    numbers: HashMap<Key, usize>,
    /// That of the first entry.
    front: usize,
    /// How many entries, from the first, have been gone through. Each has at most one key.
    settled: usize,
    /// How many have become gaps since neighbouring gaps were last merged.
    superseded: usize,
}

impl Latest {
    pub(super) fn after_pop(&mut self) {
        (self.front, self.settled) = (self.front.wrapping_add(1), self.settled.saturating_sub(1));
    }

    pub(super) fn before_put_back(&mut self, item: &Item) {
        self.front = self.front.wrapping_sub(1);
        if self.settled > 0 {
            self.settled += 1;
            self.numbers.extend(key_of(item).map(|key| (key.clone(), self.front)));
        }
    }
}

fn key_of(item: &Item) -> Option<&Key> {
    match item {
        Item::Run(run) if run.count() == 1 => run.key(),
        _ => None,
    }
}

impl Queue {
    /// Goes through what has been pushed since the last call. An event without a key stays.
    pub(in crate::broker) fn keep_latest(&mut self) {
        let mut latest = self.latest.take().unwrap_or_default();
        for (ticket, item) in self.entries.drain(latest.settled..).collect::<Vec<_>>() {
            match item {
                Item::Run(run) if run.has_keys() => {
                    self.leave(&run);
                    let (is_alone, mut rest) = (run.batch.records.len() == 1, Some(run));
                    while let Some((Some(one), later)) = rest.map(|run| run.split(1)) {
                        self.supersede(&mut latest, ticket, if is_alone { one } else { one.copied() });
                        rest = later;
                    }
                }
                other => self.entries.push_back((ticket, other)),
            }
        }
        if latest.superseded > self.len() / 2 + SLACK || latest.numbers.len() > 2 * self.len() + SLACK {
            self.compact(&mut latest);
        }
        latest.settled = self.len();
        self.latest = (self.len() > 0).then_some(latest);
        self.merge_first_gaps();
    }

    /// Pushes a run of one event, and makes a gap of its key's earlier one.
    fn supersede(&mut self, latest: &mut Latest, ticket: Ticket, run: Run) {
        let number = latest.front.wrapping_add(self.len());
        let earlier = run.key().and_then(|key| latest.numbers.insert(key.clone(), number));
        let earlier = earlier.and_then(|number| self.entries.get_mut(number.wrapping_sub(latest.front)));
        if let Some((_, item)) = earlier.filter(|entry| key_of(&entry.1) == run.key())
            && let Item::Run(old) = item.clone()
        {
            *item = Item::Gap(gap_for(&old, GapReason::Overflow));
            self.leave(&old);
            self.tally.lost += 1;
            latest.superseded += 1;
        }
        self.push(ticket, run);
    }

    fn compact(&mut self, latest: &mut Latest) {
        *latest = Latest::default();
        for (ticket, item) in std::mem::take(&mut self.entries) {
            latest.numbers.extend(key_of(&item).map(|key| (key.clone(), self.len())));
            match item {
                Item::Gap(gap) => self.push_gap(ticket, gap),
                run => self.entries.push_back((ticket, run)),
            }
        }
    }
}
