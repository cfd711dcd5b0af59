//! The machine's state as bytes, taken in short steps between its inputs.

use super::Machine;
use crate::engine::View;
use crate::event::Seq;
use crate::event::codec::{Decoded, Decoder, Encode, Malformed};

const PART_BYTES: usize = 64 << 10;

/// The first byte of a part. The rule's position follows.
const MACHINE: u8 = 0;
const COMMON: u8 = 1;
const KEYS: u8 = 2;
const LATEST: u8 = 3;

/// Shows the state as it was at its [beginning](Machine::begin_snapshot). The rules must not
/// change before it is [complete](Machine::continue_snapshot).
pub(crate) struct Snapshot {
    /// Those that are ready, each in two halves.
    parts: Vec<((u8, u32), Vec<u8>)>,
    views: Vec<(u32, View)>,
    /// The rule whose keys are being saved.
    position: u32,
}

impl Snapshot {
    /// Shows `write` the parts that are ready, each of which [`Machine::restore`] takes whole. It
    /// needs no machine, and may take long.
    pub(crate) fn drain<E>(&mut self, mut write: impl FnMut(&[&[u8]]) -> Result<(), E>) -> Result<(), E> {
        let mut write = |label: (u8, u32), body: &[u8]| {
            let mut head = Vec::new();
            label.encode(&mut head);
            write(&[&head, body])
        };
        self.parts.drain(..).try_for_each(|(label, body)| write(label, &body))?;
        for (position, view) in self.views.drain(..) {
            let mut body = Vec::new();
            for value in view.values() {
                value.encode(&mut body);
                if body.len() >= PART_BYTES {
                    write((LATEST, position), &std::mem::take(&mut body))?;
                }
            }
            write((LATEST, position), &body)?;
        }
        Ok(())
    }
}

impl Machine {
    pub(crate) fn begin_snapshot(&mut self) -> Snapshot {
        let mut own = Vec::new();
        (self.seq, self.resumed).encode(&mut own);
        let mut snapshot = Snapshot { parts: vec![((MACHINE, 0), own)], views: Vec::new(), position: 0 };
        for position in 0..self.ids.len() as u32 {
            let mut common = Vec::new();
            if self.matchers.edit(position, |matcher| matcher.begin_saving(&mut common)).is_some() {
                snapshot.parts.push(((COMMON, position), common));
            }
            snapshot.views.extend(self.view(self.ids[position as usize]).map(|view| (position, view)));
        }
        snapshot
    }

    /// Takes one short step, and tells whether there are more.
    pub(crate) fn continue_snapshot(&mut self, snapshot: &mut Snapshot) -> bool {
        let (position, mut pieces) = (snapshot.position, Vec::new());
        if self.matchers.edit(position, |matcher| matcher.save_some(&mut pieces)) != Some(true) {
            snapshot.position += 1;
        }
        snapshot.parts.extend(pieces.into_iter().map(|piece| ((KEYS, position), piece)));
        (snapshot.position as usize) < self.ids.len()
    }

    /// Gives one part of a snapshot to a machine that has the same rules and has not been started.
    pub(crate) fn restore(&mut self, part: &mut Decoder<'_>) -> Decoded<()> {
        match part.get::<(u8, u32)>()? {
            (MACHINE, _) => part.get().map(|own| (self.seq, self.resumed) = own),
            (COMMON, position) => self.matchers.edit(position, |matcher| matcher.load_common(part)).ok_or(Malformed)?,
            (KEYS, position) => self.matchers.edit(position, |matcher| matcher.load(part)).ok_or(Malformed)?,
            (LATEST, position) => {
                let id = self.ids.get(position as usize).ok_or(Malformed)?;
                let current = self.currents.get_mut(id.index()).and_then(Option::as_mut).ok_or(Malformed)?;
                while !part.rest().is_empty() {
                    current.insert(part.get()?);
                }
                Ok(())
            }
            _ => Err(Malformed),
        }
    }

    /// After the last part.
    pub(crate) fn finish_restoring(&mut self) {
        (0..self.ids.len() as u32)
            .for_each(|position| _ = self.matchers.edit(position, |matcher| matcher.finish_loading()));
    }

    /// Has the next event follow `seq`, where a journal has lost some numbers.
    pub(crate) fn continue_from(&mut self, seq: Seq) {
        self.seq = seq;
    }

    /// For a machine that has replayed a journal, and counts from now on.
    pub(crate) fn reset_counters(&mut self) {
        (0..self.ids.len() as u32)
            .for_each(|position| _ = self.matchers.edit(position, |matcher| matcher.reset_counters()));
        self.currents.iter_mut().flatten().for_each(|current| current.reset_counters());
        self.routing.reset_counters();
        self.take_evicting();
    }
}
