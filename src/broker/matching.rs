//! Runs one thread's subscriptions over the batches that it is handed.

use std::sync::Arc;

use hashbrown::HashMap;

use super::interest::{Interest, InterestBuilder};
use super::memory::{Charge, Pressure};
use super::order::SWEEP_DELAY;
use super::outlets::Outlets;
use super::record::{Pace, Parcel, Record, Run};
use super::{Broker, Throttle};
use crate::engine::{Enrolment, Filter, Match, Matchers, Router, Rule, Source, Turns, first_positions};
use crate::event::text::write_key;
use crate::event::{Context, EventBuffer, EventLimits, Micros, Moment, Seq, Value};
use crate::expr::{Field, Subject};
use crate::protocol::{Gap, GapReason};

/// Timer steps between two chances for other work.
const SLICE_STEPS: usize = 256;

/// A shape keeps this much state however short memory is. It is reserved with the subscription.
pub(super) const GUARANTEED_STATE_BYTES: usize = 4 << 10;
/// State is accounted for whenever it has grown by this much.
const UNCHARGED_BYTES: usize = 64 << 10;

/// Fields to deliver, with their keys.
pub(super) type Selection = Vec<(String, Field)>;

/// A subscription's place in the routers.
struct Member {
    from: Option<Box<[Source]>>,
    enrolment: Enrolment,
    is_stateful: bool,
}

/// Subscriptions are known here by the numbers that their queues have.
pub(super) struct Matching {
    broker: Arc<Broker>,
    members: Vec<Option<Member>>,
    selections: HashMap<u32, Selection>,
    filters: Router,
    shapes: Router,
    pub(super) matchers: Matchers,
    /// For the matchers' state.
    charge: Charge,
    /// The last event that was offered, and its time.
    latest: (Seq, Micros),
    interest: InterestBuilder,
    /// Kept between batches only for their capacity.
    found: Vec<(u32, u64)>,
    turns: Turns<u32>,
}

impl Matching {
    pub(super) fn new(broker: Arc<Broker>) -> Self {
        let (members, selections, filters, shapes, matchers, interest, found, turns) = Default::default();
        Self {
            charge: broker.memory.charge(0),
            latest: Default::default(),
            broker,
            members,
            selections,
            filters,
            shapes,
            matchers,
            interest,
            found,
            turns,
        }
    }

    /// Makes the interest cover a subscription that is about to be [added](Self::add).
    pub(super) fn announce(&mut self, from: Option<&[Source]>, filter: &Filter) {
        self.interest.add(from, filter);
    }

    /// The interest, if it has changed.
    pub(super) fn new_interest(&mut self) -> Option<Interest> {
        self.interest.update()
    }

    pub(super) fn add(
        &mut self,
        number: u32,
        id: &str,
        rule: Rule,
        from: Option<Vec<Source>>,
        selection: Option<Selection>,
    ) {
        let is_stateful = rule.correlation.is_some();
        let router = if is_stateful { &mut self.shapes } else { &mut self.filters };
        let enrolment = router.add(from.as_deref(), &rule.filter, number);
        if let Some(correlation) = rule.correlation {
            self.matchers.insert(number, id, *correlation, self.broker.limits.event);
        }
        self.selections.extend(selection.map(|selection| (number, selection)));
        if self.members.len() <= number as usize {
            self.members.resize_with(number as usize + 1, || None);
        }
        self.members[number as usize] = Some(Member { from: from.map(Vec::into), enrolment, is_stateful });
    }

    pub(super) fn remove(&mut self, number: u32) {
        let Some(member) = self.members.get_mut(number as usize).and_then(Option::take) else { return };
        let router = if member.is_stateful { &mut self.shapes } else { &mut self.filters };
        if let Some(filter) = router.remove(member.enrolment, number) {
            self.interest.remove(member.from.as_deref(), &filter);
        }
        self.matchers.remove(number);
        self.selections.remove(&number);
    }

    /// Queues what each subscription gets of `parcel`.
    pub(super) fn offer(&mut self, parcel: &Parcel, outlets: &mut Outlets) {
        let broker = self.broker.clone();
        let events = parcel.subjects(&broker.lane_names);
        let mut found = std::mem::take(&mut self.found);
        route(&mut self.filters, parcel, &events, &mut found);
        for (number, mask) in found.drain(..) {
            let run = Run { batch: parcel.batch.clone(), mask };
            let select = |selection| run.rewritten(|position, out| write_selected(selection, &events[position], out));
            outlets.push(number, self.selections.get(&number).map(select).unwrap_or(run));
        }
        if !self.shapes.is_empty() {
            route(&mut self.shapes, parcel, &events, &mut found);
            found.iter().for_each(|&(number, mask)| self.matchers.warm(number, &events, mask));
            self.turns.fill(found.drain(..));
            self.correlate(parcel, &events, outlets);
        }
        self.found = found;
    }

    fn correlate(&mut self, parcel: &Parcel, events: &[Subject<'_>], outlets: &mut Outlets) {
        static EVICTION: Throttle = Throttle::new();
        let turns = std::mem::take(&mut self.turns);
        for (position, event) in events.iter().enumerate() {
            let (seq, now) = (event.context.seq, parcel.clock.at_wall(event.context.time));
            self.fire(seq.previous(), now, usize::MAX, outlets);
            self.latest = (seq, now.engine);
            for &number in turns.at(position) {
                // One event can be copied by any number of subscriptions.
                if self.matchers.state_bytes() > self.charge.bytes() + UNCHARGED_BYTES {
                    self.make_room(outlets);
                }
                if let Some(found) = self.matchers.on_event(number, event, now) {
                    outlets.push(
                        number,
                        match_run(&self.broker, &found, seq, parcel.batch.pace, self.selections.get(&number)),
                    );
                }
            }
        }
        self.turns = turns;
        if self.matchers.take_evicting().is_some() && EVICTION.admit().is_some() {
            tracing::warn!("a subscription's state is being evicted; `harken status` shows which");
        }
    }

    /// Halves the largest states while memory is full and they are a good part of it.
    #[cold]
    fn make_room(&mut self, outlets: &mut Outlets) {
        self.recharge();
        while self.broker.memory.pressure() == Pressure::Full && self.charge.bytes() > self.broker.memory.room() / 8 {
            let Some(heaviest) = Some(self.heaviest_bytes()).filter(|&bytes| bytes > 0) else { return };
            self.shed(heaviest / 2, outlets);
        }
    }

    pub(super) fn recharge(&mut self) {
        self.charge.resize(self.matchers.state_bytes());
    }

    /// The most that could be shed from one subscription's state.
    pub(super) fn heaviest_bytes(&self) -> usize {
        Some(self.matchers.heaviest_bytes()).filter(|&bytes| bytes > GUARANTEED_STATE_BYTES).unwrap_or(0)
    }

    /// Cuts every state down to `level`. Nobody can say which matches that costs, so the gap has no count.
    pub(super) fn shed(&mut self, level: usize, outlets: &mut Outlets) {
        let (seq, now) = self.latest;
        for number in self.matchers.shrink_to(level.max(GUARANTEED_STATE_BYTES), now) {
            outlets.push_gap(number, Gap { lost: None, first: seq, last: seq, reason: GapReason::Memory });
        }
        self.recharge();
    }

    fn fire(&mut self, latest: Seq, now: Moment, mut budget: usize, outlets: &mut Outlets) {
        while budget > 0 && self.matchers.is_due(now.engine) {
            budget -= 1;
            if let Some(found) = self.matchers.fire(now) {
                let selection = self.selections.get(&found.member);
                outlets.push(found.member, match_run(&self.broker, &found, latest, Pace::Free, selection));
            }
        }
    }

    /// Runs a slice of the timers that are due. Every event up to `latest` must have been offered.
    /// Tells whether more are due.
    pub(super) fn advance(&mut self, latest: Seq, now: Moment, outlets: &mut Outlets) -> bool {
        self.fire(latest, now, SLICE_STEPS, outlets);
        self.latest = (latest, now.engine);
        self.matchers.sweep(now, SLICE_STEPS);
        self.matchers.is_due(now.engine) || self.matchers.next_sweep().is_some_and(|next| next < now.engine)
    }

    /// When [`advance`](Self::advance) should next be called.
    pub(super) fn next_timer(&self) -> Option<Micros> {
        let sweep = self.matchers.next_sweep().map(|next| next.plus(SWEEP_DELAY));
        self.matchers.next_firing().into_iter().chain(sweep).min()
    }
}

/// Fills `found` with the members of `router` that get some of `events`, in order, and which.
fn route(router: &mut Router, parcel: &Parcel, events: &[Subject<'_>], found: &mut Vec<(u32, u64)>) {
    let is_supplied = |(position, record): (usize, &Record)| u64::from(record.source == Source::Suppliers) << position;
    let supplied = parcel.batch.records.iter().enumerate().map(is_supplied).sum();
    let outputs = parcel.outputs.iter().map(|&(rule, mask)| (Some(Source::Rule(rule)), mask));
    for (source, mask) in
        [(None, first_positions(events.len())), (Some(Source::Suppliers), supplied)].into_iter().chain(outputs)
    {
        router.find(source, events, mask, |number, mask| found.push((number, mask)));
    }
    // An event is seen once, however many of a subscription's sources pass it on.
    found.sort_unstable_by_key(|found| found.0);
    found.dedup_by(|later, kept| {
        kept.1 |= if later.0 == kept.0 { later.1 } else { 0 };
        later.0 == kept.0
    });
}

/// A subscription's own match, which repeats the `latest` seq.
fn match_run(broker: &Broker, found: &Match<'_>, latest: Seq, pace: Pace, selection: Option<&Selection>) -> Run {
    let record = Record { seq: latest, time: found.at.wall, lane: found.lane, source: Source::Suppliers, end: 0 };
    let Some(selection) = selection else {
        return Run::single(found.json, record, pace, &broker.memory);
    };
    let (mut scanned, mut selected) = (EventBuffer::default(), Vec::new());
    scanned.push(found.json, EventLimits::NONE).expect("a match is valid JSON");
    let lane_name = &broker.lane_names[found.lane.index()];
    let context = Context { seq: latest, time: record.time, lane: found.lane, lane_name, ..Context::NONE };
    write_selected(selection, &Subject { json: scanned.get(0), context }, &mut selected);
    Run::single(&selected, record, pace, &broker.memory)
}

/// Values keep the supplier's spelling. Missing ones are left out.
fn write_selected(selection: &Selection, event: &Subject<'_>, out: &mut Vec<u8>) {
    out.push(b'{');
    for (key, field) in selection {
        let Field::Event(path) = field else {
            if let value @ (Value::Number(_) | Value::Text(_)) = field.value(event) {
                write_key(out, key.as_bytes());
                value.write_canonical(out);
            }
            continue;
        };
        let mut in_array = None;
        path.each(event.json, &mut |value, through_array| {
            if in_array.replace(through_array).is_some() {
                out.push(b',');
            } else {
                write_key(out, key.as_bytes());
                out.extend(through_array.then_some(b'['));
            }
            out.extend_from_slice(value.raw());
            false
        });
        out.extend((in_array == Some(true)).then_some(b']'));
    }
    out.push(b'}');
}
