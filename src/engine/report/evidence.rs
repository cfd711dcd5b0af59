//! The events that take part in a match, and what is noted about each as it arrives.

use smallvec::SmallVec;

use crate::event::codec::stored;
use crate::event::{Context, LaneId, Moment, Seq, Supplier, Timestamp};
use crate::expr::{Aggregate, Partial};

/// An event that takes part in a match.
#[derive(Clone, Copy, Debug)]
pub(in crate::engine) struct Evidence<'a> {
    /// Its place in the order in which the rule takes events.
    pub(in crate::engine) seq: Seq,
    pub(in crate::engine) lane: LaneId,
    /// False if it is too deep to lie inside a match.
    pub(in crate::engine) is_listable: bool,
    /// In a match: bit n is set if it filled step n.
    pub(in crate::engine) steps: u64,
    /// Empty if nothing would read it.
    pub(in crate::engine) text: &'a [u8],
    pub(in crate::engine) notes: Option<&'a Notes>,
}

/// [`Evidence`] that outlasts its event.
#[derive(Debug)]
pub(in crate::engine) struct Kept {
    pub(in crate::engine) seq: Seq,
    lane: LaneId,
    is_listable: bool,
    text: Box<[u8]>,
    notes: Option<Box<Notes>>,
}

/// What the rule needs of an event and could not get from its text later.
#[derive(Clone, Debug, Default)]
pub(in crate::engine) struct Notes {
    pub(in crate::engine) totals: Totals,
    /// Whether an aggregate has passed over a value that is not a number.
    pub(in crate::engine) lacks_number: bool,
    pub(in crate::engine) origin: Option<Box<Origin>>,
}

/// What some events have contributed to each of a rule's aggregates.
#[derive(Clone, Debug, Default)]
pub(in crate::engine) struct Totals(pub(in crate::engine) SmallVec<[Partial; 1]>);

/// The values of an event's `$` fields.
#[derive(Clone, Debug)]
pub(in crate::engine) struct Origin {
    seq: Seq,
    time: Timestamp,
    lane_name: String,
    supplier: Supplier,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::engine) enum Alarm {
    Raised,
    Cleared,
}

/// A match, before `having` and `suppress`.
pub(in crate::engine) struct Found<'a> {
    /// On the rule's clock.
    pub(in crate::engine) at: Moment,
    pub(in crate::engine) count: u64,
    /// In order: at least the first, the latest of each step, the last, and the last `evidence`.
    pub(in crate::engine) events: SmallVec<[Evidence<'a>; 8]>,
    /// Over all its events. If not given, the notes of `events` add up to it.
    pub(in crate::engine) totals: Option<&'a Totals>,
    pub(in crate::engine) alarm: Option<Alarm>,
    /// Bit n is set if step n is overdue.
    pub(in crate::engine) missing: u64,
}

stored!(Kept { seq, lane, is_listable, text, notes });
stored!(Notes { totals, lacks_number, origin });
stored!(Totals { 0 });
stored!(Origin { seq, time, lane_name, supplier });

impl<'a> Evidence<'a> {
    /// What holding an event adds to a rule's measured state, besides its text and notes.
    pub(in crate::engine) const OVERHEAD_BYTES: usize = 96;

    #[inline]
    pub(in crate::engine) fn bytes(&self) -> usize {
        Self::OVERHEAD_BYTES + self.text.len() + self.notes.map_or(0, Notes::bytes)
    }

    /// As it was when the event arrived, as far as that was noted.
    pub(in crate::engine) fn context(&self) -> Context<'a> {
        match self.notes.and_then(|notes| notes.origin.as_deref()) {
            Some(Origin { seq, time, lane_name, supplier }) => {
                Context { seq: *seq, time: *time, lane: self.lane, lane_name, supplier }
            }
            None => Context::FORGOTTEN,
        }
    }
}

impl Kept {
    #[inline]
    pub(in crate::engine) fn new(Evidence { seq, lane, is_listable, text, notes, .. }: Evidence<'_>) -> Self {
        Self { seq, lane, is_listable, text: text.into(), notes: notes.cloned().map(Box::new) }
    }

    /// Puts `event` in `place`, in the room of what was there if that is the right size.
    #[inline]
    pub(in crate::engine) fn replace(place: &mut Option<Self>, event: Evidence<'_>) {
        match place {
            Some(old) if old.text.len() == event.text.len() && old.notes.is_none() && event.notes.is_none() => {
                (old.seq, old.lane, old.is_listable) = (event.seq, event.lane, event.is_listable);
                old.text.copy_from_slice(event.text);
            }
            _ => *place = Some(Self::new(event)),
        }
    }

    #[inline]
    pub(in crate::engine) fn evidence(&self) -> Evidence<'_> {
        let Self { seq, lane, is_listable, .. } = *self;
        Evidence { seq, lane, is_listable, steps: 0, text: &self.text, notes: self.notes.as_deref() }
    }

    /// As the event that filled step `index`.
    pub(in crate::engine) fn at_step(&self, index: usize) -> Evidence<'_> {
        Evidence { steps: 1 << index, ..self.evidence() }
    }

    #[inline]
    pub(in crate::engine) fn bytes(&self) -> usize {
        self.evidence().bytes()
    }

    /// Returns how many bytes that frees.
    pub(in crate::engine) fn forget_text(&mut self) -> usize {
        std::mem::take(&mut self.text).len()
    }

    /// Asks for the text, without waiting for it.
    #[inline]
    pub(in crate::engine) fn warm(&self) {
        crate::sys::prefetch(&*self.text);
    }
}

impl Notes {
    pub(in crate::engine) fn bytes(&self) -> usize {
        const ORIGIN_BYTES: usize = 256;
        let names = |origin: &Origin| origin.supplier.name.as_ref().map_or(0, String::len);
        self.totals.bytes() + self.origin.as_deref().map_or(0, |origin| ORIGIN_BYTES + names(origin))
    }
}

impl Totals {
    /// Adds what was noted of more events.
    pub(in crate::engine) fn add(&mut self, more: Option<&Notes>, aggregates: &[Aggregate]) {
        let Some(more) = more else { return };
        self.0.resize(aggregates.len(), Partial::default());
        for ((aggregate, total), &more) in aggregates.iter().zip(&mut self.0).zip(&more.totals.0) {
            aggregate.merge(total, more);
        }
    }

    pub(in crate::engine) fn bytes(&self) -> usize {
        const PARTIAL_BYTES: usize = 32;
        PARTIAL_BYTES * self.0.len()
    }
}

impl Origin {
    pub(in crate::engine) fn of(context: &Context<'_>) -> Self {
        let Context { seq, time, lane_name, supplier, .. } = *context;
        Self { seq, time, lane_name: lane_name.to_owned(), supplier: supplier.kept() }
    }
}

impl Alarm {
    pub(in crate::engine) fn name(self) -> &'static str {
        match self {
            Self::Raised => "raised",
            Self::Cleared => "cleared",
        }
    }
}

impl<'a> Found<'a> {
    /// A match of just these events, which are in order.
    #[inline]
    pub(in crate::engine) fn of(at: Moment, events: impl IntoIterator<Item = Evidence<'a>>) -> Self {
        let events: SmallVec<[Evidence<'a>; 8]> = events.into_iter().collect();
        Self { at, count: events.len() as u64, events, totals: None, alarm: None, missing: 0 }
    }

    /// The same for events in any order. One that filled several steps is listed once.
    pub(in crate::engine) fn of_overlapping(at: Moment, events: impl IntoIterator<Item = Evidence<'a>>) -> Self {
        let mut found = Self::of(at, events);
        found.events.sort_by_key(|event| event.seq);
        found.events.dedup_by(|later, kept| {
            kept.steps |= if later.seq == kept.seq { later.steps } else { 0 };
            later.seq == kept.seq
        });
        found.count = found.events.len() as u64;
        found
    }

    pub(in crate::engine) fn alarm(alarm: Alarm, at: Moment, event: Option<Evidence<'a>>) -> Self {
        Self { alarm: Some(alarm), ..Self::of(at, event) }
    }
}
