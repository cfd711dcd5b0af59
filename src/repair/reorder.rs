//! Puts numbered pieces back in order, and knows which are missing.

use std::collections::VecDeque;

/// The first of some numbers, and how many there are.
pub(crate) type Stretch = (u64, u32);

pub(crate) struct Reorder<T> {
    /// The number of the first slot, which is the next to be taken.
    next: u64,
    slots: VecDeque<Option<T>>,
    /// So many slots at the front are filled.
    ready: usize,
    most: usize,
}

impl<T> Reorder<T> {
    /// It holds up to `most` pieces, from `next` on.
    pub(crate) fn new(next: u64, most: usize) -> Self {
        Self { next, slots: VecDeque::new(), ready: 0, most }
    }

    pub(crate) fn next(&self) -> u64 {
        self.next
    }

    /// The first that is missing.
    pub(crate) fn whole(&self) -> u64 {
        self.next + self.ready as u64
    }

    /// The first that is not known to exist.
    pub(crate) fn end(&self) -> u64 {
        self.next + self.slots.len() as u64
    }

    /// The first for which it has no room.
    pub(crate) fn limit(&self) -> u64 {
        self.next + self.most as u64
    }

    /// All before `end` exist.
    pub(crate) fn expect(&mut self, end: u64) {
        let length = end.min(self.limit()).saturating_sub(self.next) as usize;
        self.slots.resize_with(length.max(self.slots.len()), || None);
    }

    pub(crate) fn get(&self, n: u64) -> Option<&T> {
        self.slots.get(usize::try_from(n.checked_sub(self.next)?).ok()?)?.as_ref()
    }

    /// False for one that it has had, or has no room for.
    pub(crate) fn insert(&mut self, n: u64, piece: impl FnOnce() -> T) -> bool {
        self.expect(n.saturating_add(1));
        let is_new = (self.next..self.limit()).contains(&n) && self.get(n).is_none();
        if is_new {
            self.slots[(n - self.next) as usize] = Some(piece());
            self.count_ready();
        }
        is_new
    }

    fn count_ready(&mut self) {
        self.ready += self.slots.range(self.ready..).take_while(|slot| slot.is_some()).count();
    }

    pub(crate) fn pop(&mut self) -> Option<T> {
        self.ready = self.ready.checked_sub(1)?;
        self.next += 1;
        self.slots.pop_front().flatten()
    }

    /// Gives up all before `n`.
    pub(crate) fn skip_to(&mut self, n: u64) {
        self.slots.drain(..(n.min(self.end()).saturating_sub(self.next)) as usize);
        (self.next, self.ready) = (self.next.max(n), 0);
        self.count_ready();
    }

    /// The earliest, in at `most` so many stretches.
    pub(crate) fn missing(&self, most: usize) -> Vec<Stretch> {
        let mut stretches: Vec<Stretch> = Vec::new();
        for (_, n) in self.slots.range(self.ready..).zip(self.whole()..).filter(|(slot, _)| slot.is_none()) {
            let count = stretches.len();
            match stretches.last_mut() {
                Some((first, length)) if *first + u64::from(*length) == n => *length += 1,
                _ if count == most => break,
                _ => stretches.push((n, 1)),
            }
        }
        stretches
    }
}
