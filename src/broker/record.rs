//! Accepted events, in immutable batches that every lane and queue shares.

use std::sync::Arc;

use smallvec::SmallVec;

use super::memory::{Charge, Memory};
use crate::engine::{RuleId, Source, first_positions, positions};
use crate::event::{Context, EventBuffer, Json, LaneId, Micros, Moment, Node, Seq, Supplier, Timestamp};
use crate::expr::{Scope, Subject};

/// A batch ends at [`SLICE_EVENTS`](crate::engine::SLICE_EVENTS), or with the event that takes it
/// past this size.
pub(crate) const SLICE_BYTES: usize = 32 << 10;

/// Whether whoever made a batch can be told to wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pace {
    /// A stream on this lane.
    Gated(LaneId),
    /// Datagrams, or timers.
    Free,
}

/// Whether a batch's events are on their way for the first time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Age {
    Live,
    /// From the journal, or current values.
    Recalled,
    /// A consumer may have had them.
    Repeated,
}

/// What is known about one event of a batch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Record {
    pub(super) seq: Seq,
    pub(super) time: Timestamp,
    pub(super) lane: LaneId,
    pub(super) source: Source,
    /// Where its text ends. It begins where the one before ends.
    pub(super) end: u32,
    /// Among the events of its supplier's slice.
    pub(super) place: u8,
}

/// What `overflow = "latest"` tells events apart by.
pub(super) type Key = SmallVec<[u8; 24]>;

/// The events' text, their records, and their keys: one for each, or none at all.
type Contents = (Vec<u8>, Box<[Record]>, Box<[Option<Key>]>);
/// A batch's supplier, pace and clock.
type Origin = (Arc<Supplier>, Pace, Moment);

pub(crate) struct Batch {
    pub(super) text: Vec<u8>,
    pub(super) records: Box<[Record]>,
    keys: Box<[Option<Key>]>,
    /// Of the records that came from a supplier.
    pub(super) supplier: Arc<Supplier>,
    pub(super) pace: Pace,
    pub(super) age: Age,
    /// Relates the records' wall times to engine time.
    pub(super) clock: Moment,
    /// How far the daemon's own clock was ahead of that.
    pub(super) lag: Micros,
    charge: Charge,
}

/// A batch on its way to the lanes, with what they need in order to match it.
pub(super) struct Parcel {
    pub(super) batch: Arc<Batch>,
    tape: Vec<Node>,
    /// Where each event begins, in the batch's text and on the tape.
    starts: Vec<(u32, u32)>,
    /// Which events are the output of which rule: its matches, or those that it passes on.
    pub(super) outputs: Vec<(RuleId, u64)>,
    charge: Charge,
}

/// Some of a batch's events: those whose bit is set in `mask`, of which there is at least one.
#[derive(Clone)]
pub(crate) struct Run {
    pub(super) batch: Arc<Batch>,
    pub(super) mask: u64,
}

/// One event of a [`Run`].
pub(crate) struct Delivery<'a> {
    pub(crate) seq: Seq,
    pub(crate) time: Timestamp,
    pub(crate) lane: LaneId,
    pub(crate) supplier: &'a Supplier,
    pub(crate) json: &'a [u8],
    record: &'a Record,
    /// In its batch.
    position: usize,
}

impl Record {
    /// Its `end` is filled in once it is in a batch.
    #[inline]
    pub(super) fn new(seq: Seq, time: Timestamp, lane: LaneId, source: Source) -> Self {
        Self { seq, time, lane, source, end: 0, place: 0 }
    }
}

impl Delivery<'_> {
    pub(crate) fn is_match(&self) -> bool {
        self.record.source != Source::Suppliers
    }

    /// Its `seq` at the site where it began.
    #[inline]
    pub(crate) fn original_seq(&self) -> Seq {
        self.supplier
            .trail()
            .and_then(|trail| trail.seqs.get(usize::from(self.record.place)))
            .copied()
            .unwrap_or(self.seq)
    }
}

impl Batch {
    pub(super) fn new((text, records, keys): Contents, (supplier, pace, clock): Origin, memory: &Arc<Memory>) -> Self {
        const OVERHEAD: usize = size_of::<Batch>() + 64;
        // A queue keeps a second copy of each key, to find its event by.
        let key_bytes = 2 * (size_of_val(&*keys) + keys.iter().flatten().map(Key::len).sum::<usize>());
        let charge = memory.charge(OVERHEAD + text.capacity() + size_of_val(&*records) + key_bytes);
        Self { text, records, keys, supplier, pace, age: Age::Live, clock, lag: Micros(0), charge }
    }

    /// On the daemon's own clock. It does not fall from one position to the next.
    #[inline]
    fn arrival(&self, position: usize) -> Micros {
        self.clock.at_wall(self.records[position].time).engine.plus(self.lag)
    }

    /// What a queue that refers to this batch pins.
    pub(super) fn bytes(&self) -> usize {
        self.charge.bytes()
    }

    #[inline]
    pub(super) fn text(&self, position: usize) -> &[u8] {
        let start = position.checked_sub(1).map_or(0, |before| self.records[before].end);
        &self.text[start as usize..self.records[position].end as usize]
    }

    #[inline]
    pub(super) fn supplier(&self, record: &Record) -> &Supplier {
        if record.source == Source::Suppliers { &self.supplier } else { Supplier::NOBODY }
    }

    pub(super) fn first_seq(&self) -> Seq {
        self.records[0].seq
    }

    pub(super) fn last_seq(&self) -> Seq {
        self.records[self.records.len() - 1].seq
    }
}

impl Parcel {
    /// Empties `events`. `records` gives one for each; their `end` is filled in here.
    pub(super) fn new(
        events: &mut EventBuffer,
        records: impl Iterator<Item = Record>,
        (supplier, pace, clock): (&Arc<Supplier>, Pace, Moment),
        memory: &Arc<Memory>,
    ) -> Self {
        let (text, tape, starts) = events.detach();
        let ends = starts[1..].iter().map(|start| start.0).chain([text.len() as u32]);
        let mut complete = Vec::with_capacity(starts.len());
        complete.extend(records.zip(ends).map(|(record, end)| Record { end, ..record }));
        Self {
            batch: Arc::new(Batch::new(
                (text, complete.into(), Box::default()),
                (supplier.clone(), pace, clock),
                memory,
            )),
            outputs: Vec::new(),
            charge: memory.charge(size_of::<Self>() + tape.capacity() * size_of::<Node>() + size_of_val(&*starts)),
            tape,
            starts,
        }
    }

    /// Of a parcel that nobody else has seen yet.
    #[inline]
    pub(super) fn batch_mut(&mut self) -> &mut Batch {
        Arc::get_mut(&mut self.batch).expect("the batch is not shared yet")
    }

    /// Numbers the events of a parcel that nobody else has seen yet.
    pub(super) fn stamp(&mut self, first: Seq, now: Moment, lag: Micros) {
        let batch = self.batch_mut();
        for (record, seq) in batch.records.iter_mut().zip(first.0..) {
            (record.seq, record.time) = (Seq(seq), now.wall);
        }
        (batch.clock, batch.lag) = (now, lag);
    }

    /// Gives the events back to the buffer that they were taken from.
    pub(super) fn undo(&self, events: &mut EventBuffer) {
        for &(start, root) in &self.starts {
            events.push_scanned(Json::new(&self.batch.text[start as usize..], &self.tape[root as usize..]));
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.batch.bytes() + self.charge.bytes()
    }

    pub(super) fn subjects<'a>(&'a self, lane_names: &'a [String], scope: &'a Scope<'a>) -> Vec<Subject<'a>> {
        let batch = &*self.batch;
        let subject = |(record, &(start, root)): (&Record, &(u32, u32))| {
            let Record { seq, time, lane, .. } = *record;
            let context =
                Context { seq, time, lane, lane_name: &lane_names[lane.index()], supplier: batch.supplier(record) };
            let text = &batch.text[start as usize..];
            Subject { json: Json::new(text, &self.tape[root as usize..]), context, scope }
        };
        batch.records.iter().zip(&self.starts).map(subject).collect()
    }
}

impl Run {
    /// A batch of one event that has no supplier.
    pub(super) fn single(
        json: &[u8],
        record: Record,
        (pace, clock, lag): (Pace, Moment, Micros),
        memory: &Arc<Memory>,
    ) -> Self {
        let contents = (json.into(), [Record { end: json.len() as u32, ..record }].into(), Box::default());
        Self { batch: Arc::new(Batch { lag, ..Batch::new(contents, (Arc::default(), pace, clock), memory) }), mask: 1 }
    }

    pub(crate) fn count(&self) -> u64 {
        self.mask.count_ones().into()
    }

    #[inline]
    pub(crate) fn deliveries(&self) -> impl Iterator<Item = Delivery<'_>> {
        positions(self.mask).map(|position| {
            let record = &self.batch.records[position];
            let Record { seq, time, lane, .. } = *record;
            Delivery {
                seq,
                time,
                lane,
                supplier: self.batch.supplier(record),
                json: self.batch.text(position),
                record,
                position,
            }
        })
    }

    /// A run of just this one of its deliveries.
    #[inline]
    pub(crate) fn only(&self, delivery: &Delivery<'_>) -> Self {
        Self { batch: self.batch.clone(), mask: 1 << delivery.position }
    }

    /// That of the events which are no matches, and of those that have brought the matches about.
    #[inline]
    pub(crate) fn supplier(&self) -> &Supplier {
        &self.batch.supplier
    }

    /// That of the whole batch, in which each delivery's `json` lies.
    pub(crate) fn batch_text(&self) -> &[u8] {
        &self.batch.text
    }

    pub(crate) fn first_seq(&self) -> Seq {
        self.batch.records[self.mask.trailing_zeros() as usize].seq
    }

    pub(crate) fn last_seq(&self) -> Seq {
        self.batch.records[self.mask.ilog2() as usize].seq
    }

    /// When the first event arrived, on the daemon's own clock.
    pub(super) fn first_arrival(&self) -> Micros {
        self.batch.arrival(self.mask.trailing_zeros() as usize)
    }

    /// How many of the events arrived before `time`. They are the first ones.
    pub(super) fn arrived_before(&self, time: Micros) -> usize {
        positions(self.mask).take_while(|&position| self.batch.arrival(position) < time).count()
    }

    /// Shows `count` when the events arrived, and how many at once.
    #[inline]
    pub(super) fn arrivals(&self, mut count: impl FnMut(Micros, u64)) {
        if self.first_arrival() == self.batch.arrival(self.mask.ilog2() as usize) {
            return count(self.first_arrival(), self.count());
        }
        positions(self.mask).for_each(|position| count(self.batch.arrival(position), 1));
    }

    pub(super) fn has_keys(&self) -> bool {
        !self.batch.keys.is_empty()
    }

    /// That of the first event.
    pub(super) fn key(&self) -> Option<&Key> {
        self.batch.keys.get(self.mask.trailing_zeros() as usize)?.as_ref()
    }

    /// The first `count` events, and the others.
    pub(crate) fn split(self, count: usize) -> (Option<Self>, Option<Self>) {
        match positions(self.mask).nth(count) {
            None => (Some(self), None),
            Some(position) => {
                let later = Self { batch: self.batch.clone(), mask: self.mask >> position << position };
                ((count > 0).then_some(Self { mask: self.mask ^ later.mask, batch: self.batch }), Some(later))
            }
        }
    }

    /// How many of the events are numbered up to `seq`. They are the first ones.
    pub(crate) fn count_through(&self, seq: Seq) -> usize {
        positions(self.mask).take_while(|&position| self.batch.records[position].seq <= seq).count()
    }

    /// Each event's position in the batch, with its key if it has one.
    pub(super) fn keys(&self) -> impl Iterator<Item = (usize, Option<&Key>)> {
        positions(self.mask).map(|position| (position, self.batch.keys.get(position).and_then(Option::as_ref)))
    }

    pub(crate) fn is_repeat(&self) -> bool {
        self.batch.age == Age::Repeated
    }

    /// The same events, marked as such.
    pub(super) fn repeated(self) -> Self {
        if self.is_repeat() {
            return self;
        }
        let mut copy = self.copied();
        Arc::get_mut(&mut copy.batch).expect("the copy is not shared yet").age = Age::Repeated;
        copy
    }

    /// Whether most of what this run pins is other events.
    pub(crate) fn is_sparse(&self) -> bool {
        2 * self.deliveries().map(|delivery| delivery.json.len()).sum::<usize>() < self.batch.text.len()
    }

    /// A batch of its own, in which `write` gives the text for each position of this one, from
    /// the text that it has. `keys` are for these events, in order.
    pub(super) fn rewritten(
        &self,
        mut write: impl FnMut(usize, &[u8], &mut Vec<u8>),
        keys: Box<[Option<Key>]>,
    ) -> Self {
        let mut text = Vec::new();
        let record = |position| {
            write(position, self.batch.text(position), &mut text);
            Record { end: text.len() as u32, ..self.batch.records[position] }
        };
        let records: Box<[Record]> = positions(self.mask).map(record).collect();
        let mask = first_positions(records.len());
        text.shrink_to_fit();
        let Batch { supplier, pace, age, clock, lag, charge, .. } = &*self.batch;
        let batch = Batch {
            age: *age,
            lag: *lag,
            ..Batch::new((text, records, keys), (supplier.clone(), *pace, *clock), charge.memory())
        };
        Self { batch: Arc::new(batch), mask }
    }

    /// The same events in a batch of their own.
    pub(crate) fn copied(&self) -> Self {
        let keys = positions(self.mask).map_while(|position| self.batch.keys.get(position).cloned()).collect();
        self.rewritten(|_, text, out| out.extend_from_slice(text), keys)
    }
}
