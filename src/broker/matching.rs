//! Runs one thread's subscriptions over the batches that it is handed.

use std::sync::Arc;

use hashbrown::HashMap;

use super::interest::{Interest, InterestBuilder};
use super::order::SWEEP_DELAY;
use super::record::{Pace, Parcel, Record, Run};
use super::{Broker, Throttle};
use crate::engine::{Enrolment, Filter, Match, Matchers, Router, Rule, Source, Turns, first_positions};
use crate::event::text::write_key;
use crate::event::{Context, EventBuffer, EventLimits, Micros, Moment, Seq, Value};
use crate::expr::{Field, Subject};

/// Timer steps between two chances for other work.
const SLICE_STEPS: usize = 256;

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
    interest: InterestBuilder,
    /// Kept between batches only for their capacity.
    found: Vec<(u32, u64)>,
    turns: Turns<u32>,
}

impl Matching {
    pub(super) fn new(broker: Arc<Broker>) -> Self {
        let (members, selections, filters, shapes, matchers, interest, found, turns) = Default::default();
        Self { broker, members, selections, filters, shapes, matchers, interest, found, turns }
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

    /// Gives `deliver` what each subscription gets of `parcel`.
    pub(super) fn offer(&mut self, parcel: &Parcel, deliver: &mut impl FnMut(u32, Run)) {
        let broker = self.broker.clone();
        let events = parcel.subjects(&broker.lane_names);
        let mut found = std::mem::take(&mut self.found);
        route(&mut self.filters, parcel, &events, &mut found);
        for (number, mask) in found.drain(..) {
            let run = Run { batch: parcel.batch.clone(), mask };
            let select = |selection| run.rewritten(|position, out| write_selected(selection, &events[position], out));
            deliver(number, self.selections.get(&number).map(select).unwrap_or(run));
        }
        if !self.shapes.is_empty() {
            route(&mut self.shapes, parcel, &events, &mut found);
            found.iter().for_each(|&(number, mask)| self.matchers.warm(number, &events, mask));
            self.turns.fill(found.drain(..));
            self.correlate(parcel, &events, deliver);
        }
        self.found = found;
    }

    fn correlate(&mut self, parcel: &Parcel, events: &[Subject<'_>], deliver: &mut impl FnMut(u32, Run)) {
        static EVICTION: Throttle = Throttle::new();
        for (position, event) in events.iter().enumerate() {
            let (seq, now) = (event.context.seq, parcel.clock.at_wall(event.context.time));
            self.fire(seq.previous(), now, usize::MAX, deliver);
            for &number in self.turns.at(position) {
                if let Some(found) = self.matchers.on_event(number, event, now) {
                    deliver(
                        number,
                        match_run(&self.broker, &found, seq, parcel.batch.pace, self.selections.get(&number)),
                    );
                }
            }
        }
        if self.matchers.take_evicting().is_some() && EVICTION.admit().is_some() {
            tracing::warn!("a subscription's state is being evicted; `harken status` shows which");
        }
    }

    fn fire(&mut self, latest: Seq, now: Moment, mut budget: usize, deliver: &mut impl FnMut(u32, Run)) {
        while budget > 0 && self.matchers.is_due(now.engine) {
            budget -= 1;
            if let Some(found) = self.matchers.fire(now) {
                let selection = self.selections.get(&found.member);
                deliver(found.member, match_run(&self.broker, &found, latest, Pace::Free, selection));
            }
        }
    }

    /// Runs a slice of the timers that are due. Every event up to `latest` must have been offered.
    /// Tells whether more are due.
    pub(super) fn advance(&mut self, latest: Seq, now: Moment, deliver: &mut impl FnMut(u32, Run)) -> bool {
        self.fire(latest, now, SLICE_STEPS, deliver);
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
