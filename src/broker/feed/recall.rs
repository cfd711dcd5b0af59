//! Fetches the next part of a feed's hole, on a reader's thread.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Feed;
use super::readers::Desk;
use crate::broker::linking::{is_link_gap, link_gap};
use crate::broker::record::{Age, Batch, Pace, Record, SLICE_BYTES};
use crate::broker::{Charge, Edition, Item, Throttle};
use crate::engine::BULLETIN;
use crate::engine::{Latest, Router, RuleId, SLICE_EVENTS, Source as Origin, View};
use crate::event::{EventBuffer, Moment, Seq, Supplier};
use crate::journal::{Cursor, Events, Passage};
use crate::protocol::GapReason;

/// A fetch ends once it has this much, or has taken this long, so that feeds take turns. When
/// memory is short it ends with its first batch.
const FETCH_BYTES: usize = 512 << 10;
const FETCH_TIME: Duration = Duration::from_millis(2);
const RETRY: Duration = Duration::from_millis(100);

pub(super) enum Source {
    Values(Box<Values>),
    Journal(Cursor),
}

/// Current values that a feed has yet to be given.
pub(super) struct Values {
    /// Until a reader has sorted it.
    view: Option<View>,
    sorted: std::vec::IntoIter<Arc<Latest>>,
    _charge: Charge,
}

struct Fetch<'a> {
    feed: &'a Feed,
    edition: Arc<Edition>,
    clock: Moment,
    scanned: &'a mut EventBuffer,
    clauses: Box<Router>,
    /// That of the last batch.
    supplier: Arc<Supplier>,
    began: Instant,
    items: Vec<Item>,
    bytes: usize,
}

impl Values {
    pub(super) fn new(view: View, _charge: Charge) -> Self {
        Self { view: Some(view), sorted: Vec::new().into_iter(), _charge }
    }

    pub(super) fn is_over(&self) -> bool {
        self.view.is_none() && self.sorted.len() == 0
    }
}

fn index_clauses(feed: &Feed) -> Box<Router> {
    let mut state = feed.state.lock();
    state.index.take().unwrap_or_else(move || {
        let (clauses, mut index) = (state.clauses.clone(), Box::<Router>::default());
        drop(state);
        clauses.keys().zip(0..).for_each(|(clause, number)| _ = index.add(None, clause, number));
        index
    })
}

pub(super) fn fetch(feed: &Arc<Feed>, mut source: Source, Desk { buffer, scanned }: &mut Desk) {
    static UNREADABLE: Throttle = Throttle::new();
    static DAMAGED: Throttle = Throttle::new();
    let (edition, clock) = {
        let mut order = feed.broker.order.lock();
        (order.edition.clone(), order.clock.now())
    };
    let ((supplier, items), clauses) = (Default::default(), index_clauses(feed));
    let mut fetch = Fetch { feed, edition, clock, scanned, clauses, supplier, began: Instant::now(), items, bytes: 0 };
    match (&mut source, &feed.broker.storage) {
        (Source::Values(values), _) => fetch.take_values(values),
        (Source::Journal(cursor), Some(storage)) => {
            let outcome = storage.shelf.read(cursor, buffer, |passage| {
                match passage {
                    Passage::Events { events, before, after } => fetch.take_events(events, before, after),
                    Passage::Gap(gap) => {
                        if gap.reason == GapReason::Damaged && DAMAGED.admit().is_some() {
                            tracing::error!(
                                first = gap.first.0,
                                last = gap.last.0,
                                "the journal is damaged; see `harken journal verify`"
                            );
                        }
                        fetch.items.push(Item::Gap(gap));
                    }
                }
                if fetch.is_enough() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
            if let Err(error) = outcome {
                UNREADABLE
                    .admit()
                    .inspect(|_| tracing::error!(%error, "the journal cannot be read, and is tried again"));
                std::thread::sleep(RETRY);
            }
        }
        (Source::Journal(_), None) => unreachable!("only a journal leaves a hole"),
    }
    feed.change(|state| {
        state.index = state.stock.fill(fetch.items, source).then_some(fetch.clauses);
        // One may be waiting to hear that there is nothing.
        state.circle.ring();
        state.poll.is_some().then(|| feed.keep_position(state));
    });
}

impl Fetch<'_> {
    fn is_enough(&self) -> bool {
        self.bytes >= FETCH_BYTES
            || (self.bytes > 0 && self.feed.broker.memory.is_half_full())
            || self.began.elapsed() >= FETCH_TIME
    }

    fn take_values(&mut self, values: &mut Values) {
        if let Some(view) = values.view.take() {
            values.sorted = view.values().into_iter();
        }
        while let Some(first) = values.sorted.as_slice().first().cloned() {
            let mut bytes = 0;
            let goes_along = |value: &&Arc<Latest>| {
                bytes += value.json.len();
                value.supplier == first.supplier && bytes - value.json.len() < SLICE_BYTES
            };
            let count = values.sorted.as_slice().iter().take(SLICE_EVENTS).take_while(goes_along).count();
            let slice: Vec<Arc<Latest>> = values.sorted.by_ref().take(count).collect();
            let source = if first.is_match() { Origin::Rule(RuleId::UNKNOWN) } else { Origin::Suppliers };
            let record = |&Latest { seq, time, lane, .. }: &Latest| Record::new(seq, time, lane, source);
            self.supplier = Arc::new(first.supplier.clone());
            self.sift(slice.iter().map(|value| (record(value), &*value.json)), 0);
            if self.is_enough() {
                return;
            }
        }
    }

    fn take_events(&mut self, events: &Events<'_>, before: Seq, after: Seq) {
        let feed = self.feed;
        if events.outputs.iter().any(|output| output.0 == BULLETIN) {
            let bulletins =
                events.iter(before).filter(|event| event.seq > after && event.group.maker == Some(BULLETIN));
            self.items
                .extend(bulletins.filter(|event| is_link_gap(event.json)).map(|event| Item::Gap(link_gap(event.seq))));
        }
        let from = feed.sifter.from.as_deref();
        let is_read =
            |name: &str| (from.is_none() && name != BULLETIN) || feed.rule_names.iter().any(|own| own == name);
        let reads_suppliers = from.is_none_or(|from| from.contains(&Origin::Suppliers));
        if !reads_suppliers && !events.outputs.iter().any(|output| is_read(output.0)) {
            return;
        }
        if self.supplier.sender() != events.sender || events.trail.is_some() {
            self.supplier = Arc::new(events.supplier());
        }
        let mut lane = ("", feed.broker.lanes.normal());
        let wanted = events.chosen(before, reads_suppliers, is_read).filter(|event| event.seq > after);
        let records = wanted.map(|event| {
            if !std::ptr::eq(lane.0, event.group.lane) {
                lane = (event.group.lane, feed.broker.lanes.or_normal(event.group.lane));
            }
            let source = event.group.maker.map_or(Origin::Suppliers, |_| Origin::Rule(RuleId::UNKNOWN));
            (Record { place: event.place, ..Record::new(event.seq, event.group.time, lane.1, source) }, event.json)
        });
        self.sift(records, if reads_suppliers { events.text.0.len() } else { 0 });
    }

    /// `events` fit one batch, which likely has `bytes` of text.
    fn sift<'e>(&mut self, events: impl Iterator<Item = (Record, &'e [u8])>, bytes: usize) {
        let (mut text, mut records) = (Vec::with_capacity(bytes), Vec::with_capacity(SLICE_EVENTS));
        for (record, json) in events {
            text.extend_from_slice(json);
            records.push(Record { end: text.len() as u32, ..record });
        }
        if records.is_empty() {
            return;
        }
        let (broker, origin) = (&self.feed.broker, (self.supplier.clone(), Pace::Free, self.clock));
        let mut batch = Batch::new((text, records.into(), Box::default()), origin, &broker.memory);
        batch.age = Age::Recalled;
        if let Some(run) = self.feed.sifter.sift(batch, &self.edition, broker, (&mut self.clauses, self.scanned)) {
            self.bytes += run.batch.bytes();
            self.items.push(Item::Run(run));
        }
    }
}
