//! Takes a snapshot of a rule's keys while the rule runs, and reads one back.
//!
//! The keys are saved a few at a time. One that is about to change before its turn is saved first,
//! so the snapshot shows every key as it was at the beginning.

use super::keys::Keys;
use crate::engine::chain::Link;
use crate::engine::shapes::{Loader, Shape};
use crate::event::codec::{Decoded, Decoder, Encode, Raw, ensure};

/// One step ends after this many slots, or with the key that takes it past this size.
const STEP_SLOTS: usize = 64;
const STEP_BYTES: usize = 32 << 10;
/// A piece ends with the key that takes it past this size.
const PIECE_BYTES: usize = 64 << 10;

pub(super) struct Saving {
    /// A bit for each slot that there was at the beginning: set once it needs no saving.
    done: Vec<u64>,
    next_slot: usize,
    /// Whole keys, back to back.
    pieces: Vec<Vec<u8>>,
    open: Vec<u8>,
}

impl Saving {
    /// Tells whether the key had yet to be saved.
    pub(super) fn tick_off(&mut self, link: Link) -> bool {
        let bit = 1 << (link.slot() % 64);
        self.done.get_mut(link.slot() / 64).is_some_and(|word| std::mem::replace(word, *word | bit) & bit == 0)
    }
}

impl<S: Shape> Keys<S> {
    /// Appends what belongs to no key.
    pub(super) fn begin_saving(&mut self, out: &mut Vec<u8>) {
        (self.uses, self.timers.count).encode(out);
        self.shape.save_common(out);
        let done = vec![0; self.slots.chain().slots().div_ceil(64)];
        self.saving = Some(Box::new(Saving { done, next_slot: 0, pieces: Vec::new(), open: Vec::new() }));
    }

    /// Must come before any change to a key.
    #[inline(always)]
    pub(super) fn preserve(&mut self, link: Link) {
        if self.saving.is_some() {
            self.save(link);
        }
    }

    /// Returns the bytes that this has added.
    #[cold]
    fn save(&mut self, link: Link) -> usize {
        let Some(saving) = &mut self.saving else { return 0 };
        if !saving.tick_off(link) {
            return 0;
        }
        let (entry, start) = (&self.slots[link], saving.open.len());
        (Raw(&entry.key), entry.value.used).encode(&mut saving.open);
        self.suppression.iter().for_each(|suppression| suppression.save(entry.value.quiet, &mut saving.open));
        self.shape.save(&entry.value.state, &self.timers, &mut saving.open);
        let end = saving.open.len();
        if end >= PIECE_BYTES {
            saving.pieces.push(std::mem::replace(&mut saving.open, Vec::with_capacity(PIECE_BYTES + STEP_BYTES)));
        }
        end - start
    }

    /// Takes one step, and adds the pieces that are complete. Tells whether there is more to save.
    pub(super) fn save_some(&mut self, pieces: &mut Vec<Vec<u8>>) -> bool {
        let Some(first) = self.saving.as_ref().map(|saving| saving.next_slot) else { return false };
        let (mut slot, mut bytes) = (first, 0);
        while slot < first + STEP_SLOTS && bytes < STEP_BYTES {
            bytes += self.slots.chain().at(slot).map_or(0, |link| self.save(link));
            slot += 1;
        }
        if let Some(saving) = &mut self.saving {
            saving.next_slot = slot;
            pieces.append(&mut saving.pieces);
        }
        let finished = self.saving.take_if(|saving| slot >= 64 * saving.done.len());
        pieces.extend(finished.map(|saving| saving.open));
        self.saving.is_some()
    }

    pub(super) fn load_common(&mut self, input: &mut Decoder<'_>) -> Decoded<()> {
        (self.uses, self.timers.count) = input.get()?;
        self.shape.load_common(input)
    }

    /// Reads one piece. Nothing is in order before [`sort`](Self::sort).
    pub(super) fn load(&mut self, input: &mut Decoder<'_>) -> Decoded<()> {
        while !input.rest().is_empty() {
            let (Raw(key), used) = input.get()?;
            let hash = self.slots.hash(key);
            ensure(self.slots.find(hash, key).is_none())?;
            let link = self.create(hash, key);
            let slot = &mut self.slots[link].value;
            slot.used = used;
            slot.quiet = self.suppression.as_mut().map_or(Ok(None), |suppression| suppression.load(link, input))?;
            self.shape.load(&mut slot.state, &mut Loader { key: link, timers: &mut self.timers, input })?;
            self.state_bytes += S::bytes(&slot.state);
        }
        Ok(())
    }

    pub(super) fn sort(&mut self) {
        self.slots.sort_by_key(&mut self.by_use, |slot| slot.used);
        self.timers.sort();
        self.suppression.iter_mut().for_each(|suppression| suppression.sort());
    }
}
