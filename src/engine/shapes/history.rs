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

impl History {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn push(&mut self, event: Held, users: RangeInclusive<Seq>) {
        // Most keys hold an event or two, and a deque would start with room for four.
        if self.entries.capacity() == 0 {
            self.entries.reserve_exact(2);
        }
        self.bytes += event.bytes();
        self.entries.push_back(Entry { event, first_user: *users.start(), last_user: *users.end(), weight: 1 });
    }

    /// The events of the attempt that began at `start` and last advanced at `last`.
    pub(super) fn of(&self, start: Seq, last: Seq) -> Found {
        let mut found = Found { count: 0, events: Vec::new() };
        for entry in self.entries.iter().take_while(|entry| entry.event.seq <= last) {
            if (entry.first_user..=entry.last_user).contains(&start) {
                found.count += entry.weight;
                found.events.push(entry.event.clone());
            }
        }
        found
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
