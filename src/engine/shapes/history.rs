//! The events that one key's attempts have used, stored once for all attempts that share them.

use std::collections::VecDeque;
use std::ops::{Range, RangeInclusive};

use hashbrown::HashMap;

use crate::engine::report::{Evidence, Found, Notes};
use crate::event::codec::{Decode, Decoded, Decoder, Encode, Raw, ensure, stored};
use crate::event::{LaneId, Moment, Seq};
use crate::expr::Aggregate;
use crate::sys::{prefetch, prefetch_room};

/// Entries that a history may gain, beyond doubling, before it is tidied.
const SLACK: usize = 32;
/// A history with no more room than this is worth using again.
const REUSED_BYTES: usize = 512;
const REUSED_ENTRIES: usize = 4;
const USUAL_EVENT_BYTES: usize = 128;

struct Entry {
    seq: Seq,
    /// The event belongs to every attempt that began from `first_user` to `last_user`.
    first_user: Seq,
    last_user: Seq,
    /// How many events this stands for: itself, and earlier ones that no match would list.
    weight: u64,
    /// Where its text begins in the history's. Entries for one event share that.
    start: usize,
    length: u32,
    lane: LaneId,
    is_listable: bool,
    /// The one that it filled.
    step: u8,
    /// Their totals are over all the events that it stands for.
    notes: Option<Box<Notes>>,
}

#[derive(Default)]
pub(super) struct History {
    entries: VecDeque<Entry>,
    /// One block, so that a match reads its events from adjacent memory.
    text: Vec<u8>,
    bytes: usize,
    /// How many entries were left by the last tidying.
    kept: u32,
}

stored!(Entry { seq, first_user, last_user, weight, start, length, lane, is_listable, step, notes });

impl Encode for History {
    fn encode(&self, out: &mut Vec<u8>) {
        (&self.entries, Raw(&self.text), self.kept).encode(out);
    }
}

impl Decode<'_> for History {
    fn decode(input: &mut Decoder<'_>) -> Decoded<Self> {
        let (entries, Raw(text), kept): (VecDeque<Entry>, _, _) = input.get()?;
        ensure(
            entries.iter().all(|entry| entry.start <= text.len() && entry.range().end <= text.len() && entry.step < 64),
        )?;
        Ok(Self { bytes: entries.iter().map(Entry::bytes).sum(), entries, text: text.to_vec(), kept })
    }
}

impl Entry {
    fn range(&self) -> Range<usize> {
        self.start..self.start + self.length as usize
    }

    fn bytes(&self) -> usize {
        Evidence::OVERHEAD_BYTES + self.length as usize + self.notes.as_deref().map_or(0, Notes::bytes)
    }
}

impl History {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// `step` has the bit of the step that the event fills.
    pub(super) fn push(&mut self, event: Evidence<'_>, step: u64, users: RangeInclusive<Seq>) {
        let shared = self.entries.back().filter(|last| last.seq == event.seq).map(|last| last.start);
        let start = shared.unwrap_or_else(|| {
            self.text.extend_from_slice(event.text);
            self.text.len() - event.text.len()
        });
        let (Evidence { seq, lane, is_listable, .. }, (first_user, last_user)) = (event, users.into_inner());
        let (length, step, notes) =
            (event.text.len() as u32, step.trailing_zeros() as u8, event.notes.cloned().map(Box::new));
        let entry = Entry { seq, first_user, last_user, weight: 1, start, length, lane, is_listable, step, notes };
        self.bytes += entry.bytes();
        // Many keys only ever hold one event, and a deque would start with room for four.
        self.entries.reserve_exact(usize::from(self.entries.capacity() == 0));
        self.entries.push_back(entry);
    }

    /// The events of the attempt that began at `start` and last advanced at `last`.
    pub(super) fn of(&self, start: Seq, last: Seq, at: Moment) -> Found<'_> {
        let mut found = Found::of(at, []);
        for entry in self.entries.iter().take_while(|entry| entry.seq <= last) {
            if (entry.first_user..=entry.last_user).contains(&start) {
                found.count += entry.weight;
                let Entry { seq, lane, is_listable, step, .. } = *entry;
                let (text, notes) = (&self.text[entry.range()], entry.notes.as_deref());
                found.events.push(Evidence { seq, lane, is_listable, steps: 1 << step, text, notes });
            }
        }
        found
    }

    /// Empties the history. Returns its room, if that is small enough for any key to take over.
    pub(super) fn clear(&mut self) -> Option<Self> {
        let Self { mut entries, mut text, .. } = std::mem::take(self);
        entries.clear();
        text.clear();
        let is_small = (1..=REUSED_ENTRIES).contains(&entries.capacity()) && text.capacity() <= REUSED_BYTES;
        is_small.then_some(Self { entries, text, bytes: 0, kept: 0 })
    }

    /// Asks for the ends or, with `whole`, as much as a usual match lists.
    #[inline]
    pub(super) fn warm(&self, whole: bool) {
        [self.entries.front(), self.entries.back()].into_iter().flatten().for_each(prefetch);
        prefetch(&self.text[self.text.len().saturating_sub(if whole { REUSED_BYTES } else { 1 })..]);
    }

    /// Asks for where the next event will be put.
    #[inline]
    pub(super) fn warm_room(&self) {
        prefetch_room(self.entries.as_slices().0.as_ptr_range().end, size_of::<Entry>());
        prefetch_room(self.text.as_ptr_range().end, (self.text.capacity() - self.text.len()).min(USUAL_EVENT_BYTES));
    }

    /// Drops the leading entries that belong only to attempts older than `oldest`.
    pub(super) fn forget_before(&mut self, oldest: Seq) {
        while let Some(entry) = self.entries.pop_front_if(|entry| entry.last_user < oldest) {
            self.bytes -= entry.bytes();
            self.kept = self.kept.saturating_sub(1);
        }
        if self.entries.front().is_some_and(|first| first.start > self.text.len() / 2) {
            self.compact();
        }
    }

    /// True after enough growth to pay for [`tidy`](Self::tidy).
    pub(super) fn is_untidy(&self) -> bool {
        self.entries.len() > 2 * self.kept as usize + SLACK
    }

    /// Drops entries that no attempt in `living` (ascending starts) uses. Of those that have the
    /// same users, keeps the last `evidence`, the latest of each step and any that began an
    /// attempt, and only counts the rest.
    pub(super) fn tidy(&mut self, living: &[Seq], evidence: usize, aggregates: &[Aggregate]) {
        let mut kept: Vec<Entry> = Vec::with_capacity(self.entries.len());
        // By users: how many entries are kept, the place of the earliest, and their steps.
        let mut runs: HashMap<(usize, usize), (usize, usize, u64)> = HashMap::new();
        for entry in std::mem::take(&mut self.entries).into_iter().rev() {
            let from = living.partition_point(|&start| start < entry.first_user);
            let to = living.partition_point(|&start| start <= entry.last_user);
            if from == to {
                continue;
            }
            let (count, earliest, steps) = runs.entry((from, to)).or_default();
            if *count >= evidence && *steps >> entry.step & 1 != 0 && living[to - 1] != entry.seq {
                let heir = &mut kept[*earliest];
                heir.weight += entry.weight;
                heir.notes.iter_mut().for_each(|notes| notes.totals.add(entry.notes.as_deref(), aggregates));
            } else {
                (*count, *earliest, *steps) = (*count + 1, kept.len(), *steps | 1 << entry.step);
                kept.push(entry);
            }
        }
        kept.reverse();
        self.bytes = kept.iter().map(Entry::bytes).sum();
        self.kept = kept.len() as u32;
        self.entries = kept.into();
        self.compact();
    }

    /// Gives back the text that no entry uses.
    fn compact(&mut self) {
        let (mut end, mut previous) = (0, None);
        for entry in &mut self.entries {
            if previous.replace(entry.seq) != Some(entry.seq) {
                self.text.copy_within(entry.range(), end);
                end += entry.length as usize;
            }
            entry.start = end - entry.length as usize;
        }
        self.text.truncate(end);
        self.text.shrink_to(2 * end);
        self.entries.shrink_to(2 * self.entries.len());
    }
}
