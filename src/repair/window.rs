//! The latest lines of a plain UDP session's reliable subscriptions, kept for a `NAK`.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;

use hashbrown::HashMap;

use crate::event::Seq;
use crate::protocol::{Gap, GapReason};

/// For all of a session's subscriptions. The latest line stays, however long it is.
const MOST_BYTES: usize = 4 << 20;
const LINE_OVERHEAD: usize = 64;

/// A delivery or a gap notice, as it was sent.
pub(crate) struct Numbered {
    pub(crate) seqs: RangeInclusive<Seq>,
    pub(crate) is_gap: bool,
    pub(crate) text: Box<[u8]>,
}

#[derive(Default)]
struct Shelf {
    /// How many have been dropped. The first of `lines` has the next `n`.
    dropped: u64,
    lines: VecDeque<Numbered>,
    /// Those of the dropped lines.
    seqs: Option<RangeInclusive<Seq>>,
    /// The `n` of the last gap notice among them.
    last_gap: u64,
}

#[derive(Default)]
pub(crate) struct Window {
    shelves: HashMap<Arc<str>, Shelf>,
    /// Whose each line is, the oldest first.
    owners: VecDeque<Arc<str>>,
    bytes: usize,
}

impl Numbered {
    fn bytes(&self) -> usize {
        LINE_OVERHEAD + self.text.len()
    }
}

impl Window {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The last `n` of a subscription. `None` if it has had no line.
    pub(crate) fn latest(&self, id: &str) -> Option<u64> {
        self.shelves.get(id).map(|shelf| shelf.dropped + shelf.lines.len() as u64)
    }

    /// It has the next `n`.
    pub(crate) fn keep(&mut self, id: &Arc<str>, line: Numbered) {
        self.bytes += line.bytes();
        self.shelves.entry(id.clone()).or_default().lines.push_back(line);
        self.owners.push_back(id.clone());
        while self.bytes > MOST_BYTES && self.owners.len() > 1 {
            let Some(shelf) = self.owners.pop_front().and_then(|owner| self.shelves.get_mut(&owner)) else { continue };
            let Some(oldest) = shelf.lines.pop_front() else { continue };
            self.bytes -= oldest.bytes();
            shelf.dropped += 1;
            shelf.last_gap = if oldest.is_gap { shelf.dropped } else { shelf.last_gap };
            shelf.seqs = Some(*shelf.seqs.as_ref().unwrap_or(&oldest.seqs).start()..=*oldest.seqs.end());
        }
    }

    /// Forgets the subscriptions that are not `is_current`.
    pub(crate) fn retain(&mut self, is_current: impl Fn(&str) -> bool) {
        let ended = self.shelves.extract_if(|id, _| !is_current(id));
        if let freed @ 1.. = ended.flat_map(|(_, shelf)| shelf.lines).map(|line| line.bytes()).sum::<usize>() {
            self.bytes -= freed;
            self.owners.retain(|owner| self.shelves.contains_key(owner));
        }
    }

    /// Of the lines from `first` to `last`: the last that is gone, and the gap that stands for those up to it.
    pub(crate) fn expired(&self, id: &str, first: u64, last: u64) -> Option<(u64, Gap)> {
        let shelf = self.shelves.get(id).filter(|shelf| first <= shelf.dropped)?;
        let (last, seqs) = (last.min(shelf.dropped), shelf.seqs.as_ref()?);
        let lost = (shelf.last_gap < first).then_some(last + 1 - first);
        Some((last, Gap { lost, first: *seqs.start(), last: *seqs.end(), reason: GapReason::Network }))
    }

    pub(crate) fn get(&self, id: &str, n: u64) -> Option<&[u8]> {
        let shelf = self.shelves.get(id)?;
        Some(&shelf.lines.get(usize::try_from(n.checked_sub(shelf.dropped + 1)?).ok()?)?.text)
    }
}
