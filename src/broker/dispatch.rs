//! Turns the engine's output into batches for the threads that may want it.

use std::sync::Arc;

use super::Broker;
use super::observatory::Recent;
use super::order::{Interests, Recipients};
use super::record::{Pace, Parcel, Record, SLICE_BYTES};
use super::storage::Entry;
use crate::engine::{Filter, Published, RuleId, SLICE_EVENTS};
use crate::event::{Context, EventBuffer, Moment, Supplier};

/// Output that is not in a batch yet. Kept between slices only for its capacity.
#[derive(Default)]
pub(super) struct Draft {
    records: Vec<Record>,
    outputs: Vec<(RuleId, u64)>,
    /// Copies of the events, once a match has come between them.
    events: EventBuffer,
    /// The visit's batches, for the journal.
    pub(super) entries: Vec<Entry>,
    pub(super) recent: Recent,
    /// Of suppliers' events that no rule reads, the journal stores only those that pass. `None` for all.
    pub(super) stored: Option<Filter>,
    /// Of the records.
    left_out: u64,
}

/// One visit to the ordered section.
pub(super) struct Dispatch<'a> {
    broker: &'a Broker,
    draft: &'a mut Draft,
    interests: &'a Interests,
    recipients: &'a mut Recipients,
    origin: (&'a Arc<Supplier>, Pace),
    now: Moment,
    /// Most slices cause no match that anyone wants, and become a batch without being copied.
    is_copying: bool,
    /// How many of the supplier's events it has had.
    supplied: u8,
}

impl<'a> Dispatch<'a> {
    /// `recipients` has those whom the content of the supplier's events may interest.
    pub(super) fn new(
        broker: &'a Broker,
        (draft, interests): (&'a mut Draft, &'a Interests),
        recipients: &'a mut Recipients,
        origin: (&'a Arc<Supplier>, Pace),
        now: Moment,
    ) -> Self {
        Self { broker, draft, interests, recipients, origin, now, is_copying: false, supplied: 0 }
    }

    /// `slice` has the supplier's events, which are published in its order.
    #[inline]
    pub(super) fn take(&mut self, published: &Published<'_>, slice: &EventBuffer) {
        let Published { event, source, filters, is_read } = *published;
        let is_match = published.maker().is_some();
        if is_match || !filters.is_empty() {
            if let Some(rule) = published.maker().filter(|rule| !rule.is_daemon()) {
                self.draft.recent.note(rule, event, self.now.engine);
            }
            let is_wanted = self.add_recipients(published);
            if is_match && !is_wanted {
                return;
            }
            if is_match && !std::mem::replace(&mut self.is_copying, true) {
                slice.iter().take(self.draft.records.len()).for_each(|earlier| self.draft.events.push_scanned(earlier));
                self.flush_if_full();
            }
            let bit = 1 << self.draft.records.len();
            self.draft.outputs.extend(published.rules().map(|rule| (rule, bit)));
        } else if !is_read && self.draft.stored.as_ref().is_some_and(|stored| !stored.passes(event)) {
            self.draft.left_out |= 1 << self.draft.records.len();
        }
        let Context { seq, time, lane, .. } = event.context;
        self.draft.records.push(Record { place: self.supplied, ..Record::new(seq, time, lane, source) });
        self.supplied += u8::from(!is_match);
        if self.is_copying {
            self.draft.events.push_scanned(event.json);
            self.flush_if_full();
        }
    }

    /// Adds those who may want a rule's output, and tells whether there are any.
    fn add_recipients(&mut self, published: &Published<'_>) -> bool {
        let mut is_wanted = self.broker.storage.is_some();
        for (gets, interest) in self.recipients.iter_mut().zip(self.interests.iter()) {
            let wants = published.rules().any(|rule| interest.in_rule(rule))
                || (published.maker().is_some() && interest.in_match(published.event));
            *gets |= wants;
            is_wanted |= wants;
        }
        is_wanted
    }

    fn flush_if_full(&mut self) {
        if self.draft.events.len() == SLICE_EVENTS || self.draft.events.text_bytes() >= SLICE_BYTES {
            self.flush(None);
        }
    }

    /// Hands over the rest. `slice` may be emptied.
    pub(super) fn finish(mut self, slice: &mut EventBuffer) {
        self.flush(Some(slice).filter(|_| !self.is_copying));
    }

    /// Makes a batch of `slice`, or else of the copies.
    fn flush(&mut self, slice: Option<&mut EventBuffer>) {
        let (Draft { records, outputs, events, entries, left_out, .. }, is_stored) =
            (&mut *self.draft, self.broker.storage.is_some());
        if !records.is_empty() && (is_stored || self.recipients.contains(&true)) {
            let (supplier, pace) = self.origin;
            let mut parcel = Parcel::new(
                slice.unwrap_or(events),
                records.drain(..),
                (supplier, pace, self.now),
                &self.broker.memory,
            );
            parcel.batch_mut().lag = self.broker.lag();
            outputs.sort_unstable_by_key(|output| output.0);
            let by_rule = outputs.chunk_by(|left, right| left.0 == right.0);
            parcel.outputs = by_rule.map(|same| (same[0].0, same.iter().map(|output| output.1).sum())).collect();
            entries.extend(is_stored.then(|| Entry::events(&parcel, *left_out)));
            self.broker.hand(&Arc::new(parcel), self.recipients);
        }
        records.clear();
        outputs.clear();
        *left_out = 0;
    }
}
