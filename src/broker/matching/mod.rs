//! Runs one thread's subscriptions over the batches that it is handed.

mod clauses;
mod lenses;
mod members;
mod offer;
mod selection;
mod sifter;
mod subscriber;
mod wants;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use clauses::Amendment;
use lenses::Lenses;
use members::Members;
use offer::{Offer, merge};
pub(super) use sifter::Sifter;
use subscriber::GUARANTEED_STATE_BYTES;
pub(super) use subscriber::{Finish, Subscriber, Target};

use super::edition::Edition;
use super::inbox::Handed;
use super::interest::InterestBuilder;
use super::memory::{Charge, Pressure};
use super::order::SWEEP_DELAY;
use super::outlets::{Outlets, Output};
use super::record::{Pace, Parcel, Run};
use super::timing::Stride;
use super::{Broker, Throttle, WorkerId};
use crate::engine::{Enrolment, Matchers, Occasion, Router, Source, Turns, first_positions, positions};
use crate::event::{Micros, Moment, Seq};
use crate::protocol::{Gap, GapReason, Removal, Removed};

/// Timer steps between two chances for other work.
const SLICE_STEPS: usize = 256;
/// State is accounted for whenever it has grown by this much.
const UNCHARGED_BYTES: usize = 64 << 10;
/// The least state of which some can be shed.
const SHEDDABLE: usize = GUARANTEED_STATE_BYTES + 1;

pub(super) struct Matching {
    /// The one in force at the last event that was offered.
    edition: Arc<Edition>,
    members: Members,
    /// For the members that name any lists, their names.
    lists: BTreeMap<u32, Vec<String>>,
    /// By member: its clauses among the `filters`, and how many times it has each.
    clauses: BTreeMap<(u32, Enrolment), u32>,
    filters: Router,
    shapes: Router,
    matchers: Matchers,
    lenses: Lenses,
    /// For the matchers' state.
    charge: Charge,
    /// The last event that was offered, and its time.
    latest: (Seq, Micros),
    interest: InterestBuilder,
    /// How many have come since the interest was last published.
    pub(super) transfers: usize,
    /// How many of a batch's events are matched together.
    stride: Stride,
    /// Kept between batches only for their capacity.
    found: Vec<(u32, u64)>,
    turns: Turns<u32>,
}

impl Matching {
    pub(super) fn new(broker: Arc<Broker>, worker: WorkerId, edition: Arc<Edition>) -> Self {
        let (lists, filters, shapes, matchers, latest, interest, transfers, stride, found, turns) = Default::default();
        let (charge, members) = (broker.memory.charge(0), Members::new(broker, worker));
        Self {
            edition,
            members,
            lists,
            clauses: BTreeMap::new(),
            filters,
            shapes,
            matchers,
            lenses: Lenses::default(),
            charge,
            latest,
            interest,
            transfers,
            stride,
            found,
            turns,
        }
    }

    pub(super) fn edition(&self) -> &Arc<Edition> {
        &self.edition
    }

    /// Starts a new member's timers, after the last event so far, `now`.
    pub(super) fn start(&mut self, member: u32, (latest, now): (Seq, Moment), outlets: &mut Outlets) {
        self.matchers.expect(member, None, &Occasion { now, latest, environment: &self.edition.environment });
        self.weigh(outlets);
        // A reload may have come since the subscription was checked.
        self.tell_of_removals(member, None, latest, outlets);
    }

    /// Goes on with `item`, of which the events before `position` are done. Tells whether all of it now is.
    #[inline]
    pub(super) fn go_through(&mut self, item: &Handed, position: &mut usize, outlets: &mut Outlets) -> bool {
        match *item {
            Handed::Parcel(ref parcel) => {
                let count = self.stride.events().min(parcel.batch.records.len() - *position);
                let took = self.offer(parcel, first_positions(count) << *position, outlets);
                self.stride.observe(count, took);
                *position = (*position + count) % parcel.batch.records.len();
            }
            Handed::Missed { first, last, .. } => {
                self.tell_all(Gap { lost: None, first, last, reason: GapReason::Lag }, outlets)
            }
            Handed::Gap(gap) => self.tell_all(gap, outlets),
            Handed::Edition(ref edition, seq, now) => self.change_edition(edition.clone(), seq, now, outlets),
            Handed::Outage(length, latest, now) => {
                let occasion = Occasion { now, latest, environment: &self.edition.environment };
                self.members.numbers().for_each(|member| self.matchers.resume(member, length, &occasion));
            }
            Handed::Transfer(_) | Handed::Step(_) => unreachable!("those are for the hub"),
        }
        self.weigh(outlets);
        *position == 0
    }

    fn tell_all(&self, gap: Gap, outlets: &mut Outlets) {
        let members = self.members.numbers().filter(|&member| !self.members.wishes(member).is_multicast);
        members.for_each(|member| self.members.send(member, Output::Gap(gap), outlets));
    }

    #[inline]
    fn weigh(&mut self, outlets: &Outlets) {
        if let bytes @ SHEDDABLE.. = self.matchers.take_heaviest_bytes() {
            outlets.note_weight(self.members.broker.lane_of(self.members.worker), bytes);
        }
    }

    /// Follows a reload that took effect after the event `latest`, `now`.
    fn change_edition(&mut self, edition: Arc<Edition>, latest: Seq, now: Moment, outlets: &mut Outlets) {
        self.fire(latest, now, usize::MAX, outlets);
        let before = std::mem::replace(&mut self.edition, edition);
        if !Arc::ptr_eq(&before.roll, &self.edition.roll) {
            self.lenses.refocus(&self.edition.roll);
        }
        let affected: Vec<u32> = match before.environment.zone == self.edition.environment.zone {
            true => self.lists.keys().copied().collect(),
            false => self.members.numbers().collect(),
        };
        for member in affected {
            let occasion = Occasion { now, latest, environment: &self.edition.environment };
            self.matchers.expect(member, Some(&before.environment), &occasion);
        }
        let has_lost_rules = before.rules.iter().any(|(id, ..)| self.edition.rules.names.position(id).is_none());
        if has_lost_rules
            || before.environment.lists.keys().any(|name| !self.edition.environment.lists.contains_key(name))
        {
            self.members.numbers().for_each(|member| self.tell_of_removals(member, Some(&before), latest, outlets));
        }
    }

    /// Tells a member of the rules and lists that it names and that are gone, unless they were `before`.
    fn tell_of_removals(&self, member: u32, before: Option<&Edition>, latest: Seq, outlets: &mut Outlets) {
        let wishes = self.members.wishes(member);
        let is_gone = |has: &dyn Fn(&Edition) -> bool| !has(&self.edition) && before.is_none_or(has);
        let rules = wishes.from.iter().flatten().filter_map(|source| match *source {
            Source::Rule(id) if is_gone(&|edition| !edition.rules.names.is_removed(id)) => {
                Some((Removed::Rule, self.edition.rules.names.name(id)))
            }
            _ => None,
        });
        let lists = self.lists.get(&member).into_iter().flatten();
        let lists = lists.filter(|&name| is_gone(&|edition| edition.environment.lists.contains_key(name)));
        for (what, name) in rules.chain(lists.map(|name| (Removed::List, name.as_str()))) {
            self.members.send(member, Output::Removal(Removal { what, name: name.to_owned(), seq: latest }), outlets);
        }
    }

    /// Sends each subscription what it gets of the events in `mask`. Returns the time that fewer
    /// events would have saved part of. That leaves out a fan-out, which costs the same for any number.
    fn offer(&mut self, parcel: &Parcel, mask: u64, outlets: &mut Outlets) -> Micros {
        let (broker, environment) = (self.members.broker.clone(), self.edition.environment.clone());
        let scope = environment.scope();
        let (events, began) = (parcel.subjects(&broker.lane_names, &scope), broker.now());
        let copies = match self.lenses.are_clear() {
            true => Vec::new(),
            false => self.lenses.look(&parcel.batch, (&events, mask), &self.edition.roll, &broker.memory),
        };
        let copies = copies.iter().map(|copy| (copy, copy.parcel.subjects(&broker.lane_names, &scope))).collect();
        let (offer, mut found) = (Offer { parcel, events, mask, copies }, std::mem::take(&mut self.found));
        offer.find(&mut self.filters, (&self.members, &self.lenses), &mut found);
        let routed = broker.now();
        merge(&mut found);
        for (member, mask) in found.drain(..) {
            let wishes = self.members.wishes(member);
            let (batch, events) = offer.as_seen(wishes.user, &self.lenses);
            let run = Run { batch: batch.clone(), mask };
            let finished = wishes.finish.as_ref().map(|finish| finish.events(&run, events, &broker));
            self.members.send(member, Output::Run(finished.unwrap_or(run)), outlets);
        }
        let sent = broker.now();
        // Listing the members took no longer than sending to them.
        let mut took = routed.minus(began).minus(sent.minus(routed)).max(Micros(0));
        if !self.shapes.is_empty() {
            offer.find(&mut self.shapes, (&self.members, &self.lenses), &mut found);
            merge(&mut found);
            self.matchers.warm(&found, &offer.events, parcel.batch.clock.engine);
            self.turns.fill(found.drain(..));
            self.correlate(&offer, outlets);
            took = took.plus(broker.now().minus(sent));
        }
        self.found = found;
        took
    }

    fn correlate(&mut self, offer: &Offer<'_>, outlets: &mut Outlets) {
        static EVICTION: Throttle = Throttle::new();
        let (turns, parcel) = (std::mem::take(&mut self.turns), offer.parcel);
        for position in positions(offer.mask) {
            let event = &offer.events[position];
            let (seq, now) = (event.context.seq, parcel.batch.clock.at_wall(event.context.time));
            self.fire(seq.previous(), now, usize::MAX, outlets);
            self.latest = (seq, now.engine);
            for &member in turns.at(position) {
                // One event can be copied by any number of subscriptions.
                if self.matchers.state_bytes() > self.charge.bytes() + UNCHARGED_BYTES {
                    self.make_room(outlets);
                }
                let (environment, members) = (event.scope.environment, &self.members);
                let event = &offer.as_seen(members.wishes(member).user, &self.lenses).1[position];
                for found in self.matchers.on_event(member, event, &Occasion { now, latest: seq, environment }) {
                    let run = members.wishes(member).match_run(
                        &found,
                        (seq, parcel.batch.pace),
                        environment,
                        &members.broker,
                    );
                    members.send(member, Output::Run(run), outlets);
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
        let memory = self.members.broker.memory.clone();
        self.recharge();
        while memory.pressure() == Pressure::Full && self.charge.bytes() > memory.room() / 8 {
            let Some(heaviest) = Some(self.heaviest_bytes()).filter(|&bytes| bytes > 0) else { return };
            self.shed(heaviest / 2, outlets);
        }
    }

    pub(super) fn recharge(&mut self) {
        self.charge.resize(self.matchers.state_bytes());
    }

    /// The most that could be shed from one subscription's state.
    pub(super) fn heaviest_bytes(&self) -> usize {
        Some(self.matchers.heaviest_bytes()).filter(|&bytes| bytes >= SHEDDABLE).unwrap_or(0)
    }

    /// Cuts every state down to `level`. Nobody can say which matches that costs, so the gap has no count.
    pub(super) fn shed(&mut self, level: usize, outlets: &mut Outlets) {
        let (seq, now) = self.latest;
        for member in self.matchers.shrink_to(level.max(GUARANTEED_STATE_BYTES), now) {
            let gap = Gap { lost: None, first: seq, last: seq, reason: GapReason::Memory };
            self.members.send(member, Output::Gap(gap), outlets);
        }
        self.recharge();
    }

    fn fire(&mut self, latest: Seq, now: Moment, mut budget: usize, outlets: &mut Outlets) {
        while budget > 0 && self.matchers.is_due(now.engine) {
            budget -= 1;
            let (environment, members) = (&*self.edition.environment, &self.members);
            for found in self.matchers.fire(&Occasion { now, latest, environment }) {
                let run =
                    members.wishes(found.member).match_run(&found, (latest, Pace::Free), environment, &members.broker);
                members.send(found.member, Output::Run(run), outlets);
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
