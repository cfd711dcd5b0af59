//! Runs one thread's subscriptions over the batches that it is handed.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;

use super::edition::Edition;
use super::interest::{Interest, InterestBuilder};
use super::memory::{Charge, Pressure};
use super::order::SWEEP_DELAY;
use super::outlets::Outlets;
use super::record::{Pace, Parcel, Record, Run};
use super::selection::{Selection, write_selected};
use super::{Broker, Throttle};
use crate::engine::{Enrolment, Filter, Match, Matchers, Occasion, Router, Rule, Source, Turns, first_positions};
use crate::event::{Context, EventBuffer, EventLimits, Micros, Moment, Seq};
use crate::expr::{Environment, Subject};
use crate::protocol::{Gap, GapReason, Removed, removal_notice};

/// Timer steps between two chances for other work.
const SLICE_STEPS: usize = 256;

/// The ticks and idle periods that one thread's subscriptions may have in a second. With more,
/// they could fall due faster than they run, and the thread would never catch up.
pub(super) const TICKS_PER_SECOND: u32 = 100_000;

/// A shape keeps this much state however short memory is. It is reserved with the subscription.
pub(super) const GUARANTEED_STATE_BYTES: usize = 4 << 10;
/// State is accounted for whenever it has grown by this much.
const UNCHARGED_BYTES: usize = 64 << 10;

/// A subscription's place in the routers.
struct Member {
    from: Option<Box<[Source]>>,
    enrolment: Enrolment,
    is_stateful: bool,
    ticks: u32,
}

/// In a second, rounded down.
fn ticks(rule: &Rule) -> u32 {
    rule.correlation.as_ref().and_then(|own| own.tick()).map_or(0, |period| (1_000_000 / period.0) as u32)
}

/// Subscriptions are known here by the numbers that their queues have.
pub(super) struct Matching {
    broker: Arc<Broker>,
    /// The one in force at the last event that was offered.
    edition: Arc<Edition>,
    members: Vec<Option<Member>>,
    /// For the members that name any lists, their names.
    lists: BTreeMap<u32, Vec<String>>,
    /// Of all members, in a second.
    ticks: u32,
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
        let (members, lists, selections, filters, shapes, matchers, interest, found, turns) = Default::default();
        Self {
            charge: broker.memory.charge(0),
            latest: Default::default(),
            edition: broker.edition(),
            broker,
            members,
            lists,
            ticks: 0,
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

    /// Whether the ticks of `rule` fit, in place of the member that is `replaced`.
    pub(super) fn has_time_for(&self, rule: &Rule, replaced: Option<u32>) -> bool {
        let freed = replaced.and_then(|number| self.members[number as usize].as_ref()).map_or(0, |old| old.ticks);
        self.ticks - freed + ticks(rule) <= TICKS_PER_SECOND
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
        let (is_stateful, ticks) = (rule.correlation.is_some(), ticks(&rule));
        self.ticks += ticks;
        let router = if is_stateful { &mut self.shapes } else { &mut self.filters };
        let enrolment = router.add(from.as_deref(), &rule.filter, number);
        if let Some(correlation) = rule.correlation {
            self.matchers.insert(number, id, *correlation, self.broker.bounds);
        }
        self.lists.extend((!rule.lists.is_empty()).then_some((number, rule.lists)));
        self.selections.extend(selection.map(|selection| (number, selection)));
        if self.members.len() <= number as usize {
            self.members.resize_with(number as usize + 1, || None);
        }
        self.members[number as usize] = Some(Member { from: from.map(Vec::into), enrolment, is_stateful, ticks });
    }

    pub(super) fn remove(&mut self, number: u32) {
        let Some(member) = self.members.get_mut(number as usize).and_then(Option::take) else { return };
        let router = if member.is_stateful { &mut self.shapes } else { &mut self.filters };
        if let Some(filter) = router.remove(member.enrolment, number) {
            self.interest.remove(member.from.as_deref(), &filter);
        }
        self.ticks -= member.ticks;
        self.matchers.remove(number);
        self.selections.remove(&number);
        self.lists.remove(&number);
    }

    /// Starts a new member's timers, after the last event so far, `now`.
    pub(super) fn start(&mut self, number: u32, (latest, now): (Seq, Moment), outlets: &mut Outlets) {
        self.matchers.expect(number, None, &Occasion { now, latest, environment: &self.edition.environment });
        outlets.note_weight(self.matchers.take_heaviest_bytes());
        // A reload may have come since the subscription was checked.
        self.tell_of_removals(number, None, latest, outlets);
    }

    /// Follows a reload that took effect after the event `latest`, `now`.
    pub(super) fn change_edition(&mut self, edition: Arc<Edition>, latest: Seq, now: Moment, outlets: &mut Outlets) {
        self.fire(latest, now, usize::MAX, outlets);
        let before = std::mem::replace(&mut self.edition, edition);
        let affected: Vec<u32> = match before.environment.zone == self.edition.environment.zone {
            true => self.lists.keys().copied().collect(),
            false => (0..self.members.len() as u32).collect(),
        };
        for number in affected {
            let occasion = Occasion { now, latest, environment: &self.edition.environment };
            self.matchers.expect(number, Some(&before.environment), &occasion);
        }
        let has_lost_rules = before.rules.iter().any(|(id, ..)| self.edition.rules.names.position(id).is_none());
        if has_lost_rules
            || before.environment.lists.keys().any(|name| !self.edition.environment.lists.contains_key(name))
        {
            (0..self.members.len() as u32)
                .for_each(|number| self.tell_of_removals(number, Some(&before), latest, outlets));
        }
    }

    /// Tells a member of the rules and lists that it names and that are gone, unless they were `before`.
    fn tell_of_removals(&self, number: u32, before: Option<&Edition>, latest: Seq, outlets: &mut Outlets) {
        let Some(member) = &self.members[number as usize] else { return };
        let is_gone = |has: &dyn Fn(&Edition) -> bool| !has(&self.edition) && before.is_none_or(has);
        let rules = member.from.iter().flatten().filter_map(|source| match *source {
            Source::Rule(id) if is_gone(&|edition| edition.rules.names.position(id).is_some()) => {
                Some((Removed::Rule, self.edition.rules.names.name(id)))
            }
            _ => None,
        });
        let lists = self.lists.get(&number).into_iter().flatten();
        let lists = lists.filter(|&name| is_gone(&|edition| edition.environment.lists.contains_key(name)));
        for (what, name) in rules.chain(lists.map(|name| (Removed::List, name.as_str()))) {
            let subscription = &outlets.subscriptions[number as usize];
            outlets.reply(subscription.connection, removal_notice(&subscription.id, what, name, latest));
        }
    }

    /// Queues what each subscription gets of `parcel`.
    pub(super) fn offer(&mut self, parcel: &Parcel, outlets: &mut Outlets) {
        let (broker, environment) = (self.broker.clone(), self.edition.environment.clone());
        let scope = environment.scope();
        let events = parcel.subjects(&broker.lane_names, &scope);
        let mut found = std::mem::take(&mut self.found);
        route(&mut self.filters, parcel, &events, &mut found);
        for (number, mask) in found.drain(..) {
            let run = Run { batch: parcel.batch.clone(), mask };
            let select = |selection| {
                run.rewritten(|position, out| {
                    write_selected(selection, &events[position], broker.limits.event.bytes, out)
                })
            };
            outlets.push(number, self.selections.get(&number).map(select).unwrap_or(run));
        }
        if !self.shapes.is_empty() {
            route(&mut self.shapes, parcel, &events, &mut found);
            self.matchers.warm(&found, &events, parcel.clock.engine);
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
                let environment = event.scope.environment;
                for found in self.matchers.on_event(number, event, &Occasion { now, latest: seq, environment }) {
                    let selection = self.selections.get(&number).map(|selection| (selection, environment));
                    outlets.push(number, match_run(&self.broker, &found, seq, parcel.batch.pace, selection));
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
            let environment = &*self.edition.environment;
            for found in self.matchers.fire(&Occasion { now, latest, environment }) {
                let selection = self.selections.get(&found.member).map(|selection| (selection, environment));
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
fn match_run(
    broker: &Broker,
    found: &Match<'_>,
    latest: Seq,
    pace: Pace,
    selection: Option<(&Selection, &Environment)>,
) -> Run {
    let record = Record { seq: latest, time: found.at.wall, lane: found.lane, source: Source::Suppliers, end: 0 };
    let Some((selection, environment)) = selection else {
        return Run::single(found.json, record, pace, &broker.memory);
    };
    let (mut scanned, mut selected) = (EventBuffer::default(), Vec::new());
    scanned.push(found.json, EventLimits::NONE).expect("a match is valid JSON");
    let lane_name = &broker.lane_names[found.lane.index()];
    let context = Context { seq: latest, time: record.time, lane: found.lane, lane_name, ..Context::NONE };
    let subject = Subject { json: scanned.get(0), context, scope: &environment.scope() };
    write_selected(selection, &subject, broker.limits.event.bytes, &mut selected);
    Run::single(&selected, record, pace, &broker.memory)
}
