//! Runs one thread's subscriptions over the batches that it is handed.

use std::sync::Arc;

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::interest::{Interest, InterestBuilder};
use super::order::SWEEP_DELAY;
use super::record::{Pace, Parcel, Record, Run};
use super::{Broker, Throttle};
use crate::engine::{Enrolment, Filter, Match, Matchers, Router, Rule, Source};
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
    /// Which events of the batch in hand it gets.
    marks: u64,
}

/// Subscriptions are known here by the numbers that their queues have.
pub(super) struct Matching {
    broker: Arc<Broker>,
    members: Vec<Option<Member>>,
    selections: HashMap<u32, Selection>,
    /// Plain filters, matched a batch at a time.
    filters: Router,
    /// Those with a shape, which see one event at a time.
    shapes: Router,
    pub(super) matchers: Matchers,
    interest: InterestBuilder,
    found: Vec<u32>,
}

impl Matching {
    pub(super) fn new(broker: Arc<Broker>) -> Self {
        let (members, selections, filters, shapes, matchers, interest, found) = Default::default();
        Self { broker, members, selections, filters, shapes, matchers, interest, found }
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
        self.members[number as usize] = Some(Member { from: from.map(Vec::into), enrolment, is_stateful, marks: 0 });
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
        if !self.filters.is_empty() {
            self.filter(parcel, deliver);
        }
        if !self.shapes.is_empty() {
            self.correlate(parcel, deliver);
        }
    }

    fn filter(&mut self, parcel: &Parcel, deliver: &mut impl FnMut(u32, Run)) {
        let Self { broker, members, selections, filters, found, .. } = self;
        let mut sources: SmallVec<[Option<Source>; 8]> = SmallVec::from_slice(&[None, Some(Source::Suppliers)]);
        for (position, record) in parcel.batch.records.iter().enumerate() {
            let event = parcel.subject(position, &broker.lane_names);
            filters.mark(None, &event, 1 << position);
            filters.mark(Some(record.source), &event, 1 << position);
            if record.source != Source::Suppliers {
                sources.push(Some(record.source));
            }
        }
        for &(position, rule) in &parcel.passed {
            filters.mark(Some(Source::Rule(rule)), &parcel.subject(position.into(), &broker.lane_names), 1 << position);
            sources.push(Some(Source::Rule(rule)));
        }
        for source in sources {
            filters.take_marks(source, |number, marks| {
                let member = members[number as usize].as_mut().expect("routers hold only members");
                found.extend((member.marks == 0).then_some(number));
                member.marks |= marks;
            });
        }
        for number in found.drain(..) {
            let mask = members[number as usize].as_mut().map_or(0, |member| std::mem::take(&mut member.marks));
            let run = Run { batch: parcel.batch.clone(), mask };
            let selected = selections.get(&number).map(|selection| {
                run.rewritten(|position, out| {
                    write_selected(selection, &parcel.subject(position, &broker.lane_names), out)
                })
            });
            deliver(number, selected.unwrap_or(run));
        }
    }

    fn correlate(&mut self, parcel: &Parcel, deliver: &mut impl FnMut(u32, Run)) {
        static EVICTION: Throttle = Throttle::new();
        let mut passed = parcel.passed.iter().peekable();
        for (position, record) in parcel.batch.records.iter().enumerate() {
            let now = parcel.clock.at_wall(record.time);
            self.fire(record.seq.previous(), now, usize::MAX, deliver);
            let Self { broker, selections, shapes, matchers, found, .. } = self;
            let event = parcel.subject(position, &broker.lane_names);
            let filters = std::iter::from_fn(|| passed.next_if(|passed| usize::from(passed.0) == position));
            for source in
                [None, Some(record.source)].into_iter().chain(filters.map(|passed| Some(Source::Rule(passed.1))))
            {
                shapes.find(source, &event, |number| found.push(number));
            }
            found.sort_unstable();
            found.dedup();
            for number in found.drain(..) {
                if let Some(found) = matchers.on_event(number, &event, now) {
                    deliver(number, match_run(broker, &found, record.seq, parcel.batch.pace, selections.get(&number)));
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
