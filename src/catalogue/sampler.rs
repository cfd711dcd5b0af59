//! Tallies one thread's events: all while they are few, and one of each slice in a flood.

use std::sync::Arc;

use super::tally::{MOST_EXAMPLE_BYTES, name_in};
use super::{Pulse, Specimen, Tally, Tree};
use crate::event::{EventBuffer, Json, LaneId, Micros, Seq, Supplier, Timestamp};

/// So many events a second are counted one by one, and a second's worth at once.
const COUNTED: i64 = 25_000;
/// A slice up to this long has cost far more to read than to count. So a quiet supplier is never sampled.
const SHORT_SLICE: usize = 4;
/// So many values a second are looked into, likewise.
const STUDIED: i64 = 50_000;
/// By tree: the age at which an example is replaced.
const STALE: [Micros; 2] = [Micros(1_000_000), Micros(10_000_000)];

pub(crate) struct Sampler {
    tally: Tally,
    /// What may be counted and studied now, in millionths.
    credits: [i64; 2],
    filled: Micros,
    random: u64,
}

/// Who sent a slice, and when.
#[derive(Clone, Copy)]
struct Origin<'a> {
    supplier: &'a Arc<Supplier>,
    lane: LaneId,
    now: Micros,
}

const UNIT: i64 = 1_000_000;

impl Sampler {
    pub(crate) fn new(most_bytes: usize) -> Self {
        Self { tally: Tally::new(most_bytes), credits: [COUNTED * UNIT, STUDIED * UNIT], filled: Micros(0), random: 1 }
    }

    /// All since the last call.
    pub(crate) fn take(&mut self) -> Tally {
        let empty = Tally::new(self.tally.most_bytes());
        std::mem::replace(&mut self.tally, empty)
    }

    /// `events` must not be empty.
    pub(crate) fn observe(&mut self, events: &EventBuffer, (supplier, lane): (&Arc<Supplier>, LaneId), now: Micros) {
        let passed = now.minus(std::mem::replace(&mut self.filled, now)).0.clamp(0, UNIT);
        for (credit, rate) in self.credits.iter_mut().zip([COUNTED, STUDIED]) {
            *credit = (*credit + passed * rate).min(rate * UNIT);
        }
        let (origin, price) = (Origin { supplier, lane, now }, events.len() as i64 * UNIT);
        if events.len() <= SHORT_SLICE || self.credits[0] >= price {
            self.credits[0] = (self.credits[0] - price).max(0);
            events.iter().for_each(|event| self.count(event, 1, origin));
        } else {
            // At random, since suppliers often go round their types in a fixed order.
            self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let position = ((self.random >> 32) * events.len() as u64) >> 32;
            self.count(events.get(position as usize), events.len() as u64, origin);
        }
    }

    fn count(&mut self, event: Json<'_>, weight: u64, origin: Origin<'_>) {
        let (kind, mut specimen) = (name_in(event, Tree::Types).unwrap_or_default(), None);
        let (source, values) = (name_in(event, Tree::Sources), event.nodes().len() as i64);
        for (tree, name) in [(Tree::Types, Some(&*kind)), (Tree::Sources, source.as_deref())] {
            let Some(name) = name else { return };
            let (table, credit) = (&mut self.tally.0[tree as usize], &mut self.credits[1]);
            let position = table.place(name);
            let entry = &mut table.entries[position];
            let mut has_grown = entry.pulse.count == 0;
            entry.pulse.add(Pulse::of(weight, origin.now));
            entry.is_estimated |= weight > 1;
            let mut is_due = origin.now >= entry.stale;
            match tree {
                Tree::Types if *credit > 0 => {
                    *credit -= values * UNIT / 32;
                    let shape = event.shape();
                    let shape = (shape ^ shape >> 32) as u32;
                    if !entry.shapes.contains(&shape) {
                        entry.shapes.rotate_right(1);
                        (entry.shapes[0], is_due) = (shape, true);
                    }
                }
                Tree::Types => is_due = false,
                Tree::Sources => {
                    has_grown |= entry.add_type(&kind);
                    // There may be very many, and they leave half to the types.
                    is_due &= *credit > STUDIED * UNIT / 2;
                    // Sharing its type's new example frees its own.
                    is_due |= specimen.is_some();
                }
            }
            if is_due {
                (tree == Tree::Types).then(|| entry.fields.learn(event));
                *credit -= if tree == Tree::Types { values } else { 2 } * UNIT;
                if event.raw().len() <= MOST_EXAMPLE_BYTES {
                    *credit -= event.raw().len() as i64 * UNIT / 256;
                    entry.example = Some(Arc::clone(specimen.get_or_insert_with(|| origin.specimen(event))));
                }
                entry.stale = origin.now.plus(STALE[tree as usize]);
            }
            if has_grown || is_due {
                table.weigh(position);
            }
        }
    }
}

impl Origin<'_> {
    fn specimen(self, event: Json<'_>) -> Arc<Specimen> {
        let (json, supplier) = (event.raw().into(), Some(self.supplier.clone()));
        Arc::new(Specimen { json, seq: Seq(0), time: Timestamp::now(), lane: self.lane, supplier })
    }
}
