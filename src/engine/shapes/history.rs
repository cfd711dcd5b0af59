//! The events that one key's attempts have used, stored once for all attempts that share them.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use hashbrown::HashMap;

use crate::engine::report::{Found, Held};
use crate::event::Seq;

/// Entries that a history may gain, beyond doubling, before it is tidied.
const SLACK: usize = 32;

struct Entry {
    event: Held,
    /// The event belongs to every attempt that began from `first_user` to `last_user`.
    first_user: Seq,
    last_user: Seq,
    /// How many events this stands for: itself, and earlier ones that no match would list.
    weight: u64,
}

#[derive(Default)]
pub(super) struct History {
    entries: VecDeque<Entry>,
    bytes: usize,
    /// How many entries were left by the last tidying.
    kept: u32,
}

impl Entry {
    fn is_used_by(&self, start: Seq) -> bool {
        (self.first_user..=self.last_user).contains(&start)
    }
}

fn gather(weighted: impl Iterator<Item = (u64, Held)>) -> Found {
    let mut count = 0;
    let events = weighted.inspect(|(weight, _)| count += weight).map(|(_, event)| event).collect();
    Found { count, events }
}

impl History {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn push(&mut self, event: Held, users: RangeInclusive<Seq>) {
        // Most keys hold few events, and a deque would start with room for four.
        if self.entries.capacity() == 0 {
            self.entries.reserve_exact(3);
        }
        self.bytes += event.bytes();
        self.entries.push_back(Entry { event, first_user: *users.start(), last_user: *users.end(), weight: 1 });
    }

    /// The events of the attempt that began at `start` and last advanced at `last`.
    pub(super) fn of(&self, start: Seq, last: Seq) -> Found {
        let entries = self.entries.iter().take_while(|entry| entry.event.seq <= last);
        gather(entries.filter(|entry| entry.is_used_by(start)).map(|entry| (entry.weight, entry.event.clone())))
    }

    /// The events of the attempt that began at `start`, when all attempts end.
    pub(super) fn finish(&mut self, start: Seq) -> Found {
        let entries = std::mem::take(self).entries.into_iter();
        gather(entries.filter(|entry| entry.is_used_by(start)).map(|entry| (entry.weight, entry.event)))
    }

    /// Drops the leading entries that belong only to attempts older than `oldest`.
    pub(super) fn forget_before(&mut self, oldest: Seq) {
        while let Some(entry) = self.entries.pop_front_if(|entry| entry.last_user < oldest) {
            self.bytes -= entry.event.bytes();
            self.kept = self.kept.saturating_sub(1);
        }
        if self.entries.capacity() > 4 * self.entries.len() + SLACK {
            self.entries.shrink_to(2 * self.entries.len());
        }
    }

    /// True after enough growth to pay for [`tidy`](Self::tidy).
    pub(super) fn is_untidy(&self) -> bool {
        self.entries.len() > 2 * self.kept as usize + SLACK
    }

    /// Drops entries that no attempt in `living` (ascending starts) uses. Of those that have the
    /// same users, keeps the last `evidence` and only counts the rest.
    pub(super) fn tidy(&mut self, living: &[Seq], evidence: usize) {
        let mut kept: Vec<Entry> = Vec::with_capacity(self.entries.len());
        // By users: how many entries are kept, and the place of the earliest.
        let mut runs: HashMap<(usize, usize), (usize, usize)> = HashMap::new();
        for entry in std::mem::take(&mut self.entries).into_iter().rev() {
            let from = living.partition_point(|&start| start < entry.first_user);
            let to = living.partition_point(|&start| start <= entry.last_user);
            if from == to {
                continue;
            }
            let (count, earliest) = runs.entry((from, to)).or_default();
            if *count >= evidence.max(1) {
                kept[*earliest].weight += entry.weight;
            } else {
                (*count, *earliest) = (*count + 1, kept.len());
                kept.push(entry);
            }
        }
        kept.reverse();
        self.bytes = kept.iter().map(|entry| entry.event.bytes()).sum();
        self.kept = kept.len() as u32;
        self.entries = kept.into();
    }
}
