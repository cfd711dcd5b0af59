//! The ordered section: numbers events, runs the rules, and hands batches to the lanes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::cabinet::{Cabinet, Filing};
use super::clock::Clock;
use super::dispatch::{Dispatch, Draft};
use super::edition::{Edition, Mark};
use super::hosting::Transfer;
use super::inbox::{Handed, Inbox};
use super::interest::Interest;
use super::record::{Pace, Parcel, Record};
use super::replica::Motion;
use super::storage::{Entry, Past, Visit};
use super::streams::Count;
use super::{Broker, Chore, Throttle, WorkerId};
use crate::catalogue::Registry;
use crate::engine::{Arrival, Machine, RuleId, Source};
use crate::event::codec::Raw;
use crate::event::{Context, EventBuffer, EventLimits, LaneId, Micros, Moment, Seq, Supplier, Timestamp};
use crate::expr::Subject;

/// Timer steps in one visit to the ordered section.
pub(super) const SLICE_STEPS: usize = 64;
/// Expired state is freed this much later, so that one wake-up frees many keys.
pub(super) const SWEEP_DELAY: Micros = Micros(250_000);

/// By worker.
pub(super) type Interests = Arc<[Arc<Interest>]>;
/// By worker: whether it gets the batches.
pub(super) type Recipients = SmallVec<[bool; 16]>;

/// Everything under the one lock.
pub(super) struct Order {
    pub(super) machine: Machine,
    /// What the machine was made of.
    pub(super) edition: Arc<Edition>,
    /// What is declared, after the number of times that this has changed.
    pub(super) registry: (u64, Arc<Registry>),
    pub(super) cabinet: Cabinet,
    pub(super) clock: Clock,
    /// Replaced whole on each change, so that a supplier can tell whether its copy is current.
    pub(super) interests: Interests,
    /// By worker: how many transfers it has been handed and has not confirmed.
    transfers: Vec<usize>,
    /// By chore: the time for which it is waiting.
    pub(super) armed: [Option<Micros>; Chore::ALL.len()],
    pub(super) longest_stall: Micros,
    /// All the time that the rules have taken.
    pub(super) busy: Micros,
    /// With a journal: the latest time that it has been told.
    pub(super) noted: Option<Moment>,
    pub(super) past: Past,
    pub(super) draft: Draft,
}

/// A slice of one supplier's events.
pub(super) struct Submission<'a> {
    pub(super) events: &'a mut EventBuffer,
    /// Of the edition whose extractions they have been through.
    pub(super) mark: Mark,
    /// Of the registry that they have been checked against.
    pub(super) version: u64,
    pub(super) supplier: &'a Arc<Supplier>,
    pub(super) lane: LaneId,
    pub(super) worker: WorkerId,
    pub(super) pace: Pace,
    /// How far its stream has got with them, and the connection that holds that.
    pub(super) taken: Option<(&'a Arc<str>, Count)>,
    pub(super) connection: u64,
    pub(super) filings: Vec<Filing>,
}

/// What to do once the lock is released.
#[derive(Default)]
struct Aftermath {
    rearm: [bool; Chore::ALL.len()],
    evicting: Option<RuleId>,
    stall: Micros,
}

/// What a thread's subscriptions could use now.
pub(super) struct NewInterest {
    pub(super) interest: Interest,
    /// How many more transfers that covers than the last one.
    pub(super) transfers: usize,
}

impl Order {
    pub(super) fn new(
        machine: Machine,
        (edition, registry, cabinet): (Arc<Edition>, Registry, Cabinet),
        clock: Clock,
        workers: usize,
        (noted, past): (Option<Moment>, Past),
    ) -> Self {
        let interests = std::iter::repeat_with(Arc::default).take(workers).collect();
        let (transfers, (armed, longest_stall, busy, draft)) = (vec![0; workers], Default::default());
        Self {
            machine,
            edition,
            registry: (1, Arc::new(registry)),
            cabinet,
            clock,
            interests,
            transfers,
            armed,
            longest_stall,
            busy,
            noted,
            past,
            draft,
        }
    }

    /// Returns the old interests, to be dropped outside the lock.
    fn set_interest(&mut self, worker: WorkerId, interest: Arc<Interest>) -> Interests {
        let mut interests = self.interests.to_vec();
        interests[worker.0] = interest;
        std::mem::replace(&mut self.interests, interests.into())
    }

    /// The order's time, and the daemon's own.
    #[inline]
    fn enter(&mut self) -> (Moment, Micros) {
        let now = self.clock.now();
        (now, if self.clock.held.is_some() { self.clock.watch.now() } else { now.engine })
    }

    /// Ends a visit, which `began` then on the daemon's own clock, in which rules ran.
    fn leave(&mut self, began: Micros) -> Aftermath {
        let stall = self.clock.watch.now().minus(began);
        self.longest_stall = self.longest_stall.max(stall);
        self.busy = self.busy.plus(stall);
        let rearm = Chore::ALL.map(|chore| {
            let earlier = self.next(chore).filter(|&next| self.armed[chore as usize].is_none_or(|armed| next < armed));
            earlier.map(|next| self.armed[chore as usize] = Some(next)).is_some()
        });
        Aftermath { rearm, evicting: self.machine.take_evicting(), stall }
    }
}

impl Broker {
    /// Puts a slice in the order. `known` is the calling thread's copy of the interests. Returns
    /// the threads that were handed something, for the caller to [`wake`](Self::wake), and how long
    /// the rules took. `None`, and nothing is done, if a reload or a registration has overtaken the slice.
    #[inline]
    pub(super) fn submit(
        &self,
        submission: &mut Submission<'_>,
        known: &mut Interests,
    ) -> Option<(Recipients, Micros)> {
        match &self.replica {
            Some(replica) => self.propose_events(replica, submission).then(Default::default),
            None => self.submit_here(submission, known),
        }
    }

    /// The same, once it has its place in any cluster's log.
    pub(super) fn submit_here(
        &self,
        submission: &mut Submission<'_>,
        known: &mut Interests,
    ) -> Option<(Recipients, Micros)> {
        let lane = submission.lane;
        let count = submission.events.len();
        let mut recipients = self.recipients(submission, lane, known);
        // Without rules the batch is the slice, and can be made before the lock is taken.
        let is_wanted = |recipients: &Recipients| self.storage.is_some() || recipients.contains(&true);
        // A journal that stores only some events needs a look at each, as rules do.
        let is_plain = !submission.mark.has_rules() && !self.has_remit();
        let mut prepared = (is_plain && is_wanted(&recipients)).then(|| self.prepare(submission, lane));
        let mut guard = self.order.lock();
        let order = &mut *guard;
        if (submission.mark, submission.version) != (order.edition.mark, order.registry.0) {
            drop(guard);
            prepared.into_iter().for_each(|parcel| parcel.undo(submission.events));
            return None;
        }
        if !Arc::ptr_eq(known, &order.interests) {
            for ((gets, old), new) in recipients.iter_mut().zip(known.iter()).zip(order.interests.iter()) {
                *gets |= !Arc::ptr_eq(old, new) && !new.is_empty();
            }
            *known = order.interests.clone();
        }
        let (now, began) = order.enter();
        let mut aftermath = Aftermath::default();
        if !submission.filings.is_empty() {
            let entry = self.file_in(order, std::mem::take(&mut submission.filings), true);
            order.draft.entries.extend(entry);
        }
        if let Some(first) = is_plain.then(|| order.machine.number_unseen(count)).flatten() {
            if is_wanted(&recipients) {
                let parcel = prepared.get_or_insert_with(|| self.prepare(submission, lane));
                Arc::get_mut(parcel).expect("the parcel is not shared yet").stamp(first, now, self.lag());
                self.hand(parcel, &recipients);
                if self.storage.is_some() {
                    order.draft.entries.push(Entry::events(parcel, 0));
                }
            }
        } else {
            let (state, origin) = ((&mut order.draft, &order.interests), (submission.supplier, submission.pace));
            let (mut dispatch, slice) =
                (Dispatch::new(self, state, &mut recipients, origin, now), &mut *submission.events);
            let arrival = Arrival { time: now.wall, lane, supplier: submission.supplier };
            order.machine.submit(slice, |_| arrival, now, &mut |published| dispatch.take(&published, slice));
            dispatch.finish(slice);
            aftermath = order.leave(began);
        }
        self.record(order, Visit { now, lane: Some(lane), pace: submission.pace, taken: submission.taken });
        drop(guard);
        self.follow_up(&aftermath);
        Some((recipients, aftermath.stall))
    }

    fn recipients(&self, submission: &Submission<'_>, lane: LaneId, interests: &Interests) -> Recipients {
        let context =
            Context { lane, lane_name: &self.lane_names[lane.index()], supplier: submission.supplier, ..Context::NONE };
        let wants = |(worker, interest): (usize, &Arc<Interest>)| {
            // The submitting thread's own index is no dearer than the test.
            !interest.is_empty()
                && (worker == submission.worker.0
                    || submission.events.iter().any(|json| interest.in_content(&Subject::bare(json, context))))
        };
        interests.iter().enumerate().map(wants).collect()
    }

    fn prepare(&self, submission: &mut Submission<'_>, lane: LaneId) -> Arc<Parcel> {
        let record = Record::new(Seq(0), Timestamp(0), lane, Source::Suppliers);
        let origin = (submission.supplier, submission.pace, Moment::default());
        Arc::new(Parcel::new(
            submission.events,
            (0..=u8::MAX).map(|place| Record { place, ..record }),
            origin,
            &self.memory,
        ))
    }

    pub(super) fn hand(&self, parcel: &Arc<Parcel>, recipients: &Recipients) {
        for (worker, _) in self.workers.iter().zip(recipients).filter(|(_, gets)| **gets) {
            worker.inbox.lock().push(parcel);
        }
    }

    /// Wakes those of `recipients` whose lane is `due`, and takes them off the list.
    pub(super) fn wake(&self, recipients: &mut Recipients, due: impl Fn(LaneId) -> bool) {
        for (worker, gets) in self.workers.iter().zip(recipients).filter(|(worker, gets)| **gets && due(worker.lane)) {
            worker.wake.notify_one();
            *gets = false;
        }
    }

    fn follow_up(&self, aftermath: &Aftermath) {
        static EVICTION: Throttle = Throttle::new();
        self.chores.iter().zip(aftermath.rearm).filter(|(_, rearm)| *rearm).for_each(|(chore, _)| chore.notify_one());
        if let Some(rule) = aftermath.evicting.filter(|_| EVICTION.admit().is_some()) {
            let edition = self.edition();
            let rule = edition.rules.names.name(rule);
            tracing::warn!(
                rule,
                "state is being evicted; raise max_keys, max_attempts or max_memory, or shorten `within`"
            );
        }
    }

    /// Publishes a thread's new interest, if it has one, and lets it `look` at its inbox at this place
    /// in the order. It is told the last `seq`, and a time before which no further event can lie.
    pub(super) fn at_latest<T>(
        &self,
        worker: WorkerId,
        interest: Option<NewInterest>,
        look: impl FnOnce(&mut Inbox, (Seq, Moment)) -> T,
    ) -> T {
        let interest = interest.map(|new| (Arc::new(new.interest), new.transfers));
        let mut order = self.order.lock();
        let replaced = interest.map(|(interest, transfers)| {
            order.transfers[worker.0] -= transfers;
            (order.transfers[worker.0] == 0).then(|| order.set_interest(worker, interest))
        });
        let now = order.clock.now();
        let outcome = look(&mut self.workers[worker.0].inbox.lock(), (order.machine.seq(), order.machine.settled(now)));
        drop((order, replaced));
        outcome
    }

    /// Passes subscriptions from one thread to another, at one point in the order. They take along
    /// what the first has not shown them yet, and the second gets every event until it knows better.
    pub(super) fn transfer(&self, from: WorkerId, to: WorkerId, mut transfer: Transfer) {
        let boundless = Arc::new(Interest::boundless());
        let mut order = self.order.lock();
        transfer.unseen.extend(self.workers[from.0].inbox.lock().iter().filter_map(Handed::copy));
        self.workers[to.0].inbox.lock().push_change(Handed::Transfer(Box::new(transfer)));
        order.transfers[to.0] += 1;
        let replaced = order.set_interest(to, boundless);
        drop((order, replaced));
        self.workers[to.0].wake.notify_one();
    }

    /// Has `change` give the order a new edition, once the old rules' timers have caught up, and
    /// tells every thread in its place. Returns the last `seq` before it.
    pub(super) fn change_edition(&self, mut change: impl FnMut(&mut Order, Moment)) -> Seq {
        let nobody = Arc::default();
        let asked = self.order.lock().clock.now().engine;
        let mut attempt = |order: &mut Order, now: Moment, recipients: &mut Recipients| {
            self.fire(order, (now, SLICE_STEPS), &nobody, recipients);
            // Timers that fell due meanwhile are left to the new rules, so that ticks cannot put
            // the change off for ever. They report at their own times, which it must not lie after.
            let now = Some(order.machine.settled(now)).filter(|settled| settled.engine >= asked)?;
            change(order, now);
            let seq = order.machine.seq();
            for worker in &self.workers {
                worker.inbox.lock().push_change(Handed::Edition(order.edition.clone(), seq, now));
            }
            recipients.fill(true);
            Some(seq)
        };
        std::iter::repeat_with(|| self.visit(&mut attempt)).flatten().next().expect("the attempts never end")
    }

    /// How far the daemon's own clock is ahead of the order's. That is 0 unless it is a node.
    #[inline]
    pub(super) fn lag(&self) -> Micros {
        Micros(self.lag_micros.load(Relaxed))
    }

    /// For a node.
    pub(super) fn set_order_time(&self, order: &mut Order, now: Moment) {
        order.clock.held = Some(now);
        self.lag_micros.store(self.now().minus(now.engine).0, Relaxed);
    }

    /// Runs the timers that are due `now`, in at most so many steps.
    pub(super) fn fire(
        &self,
        order: &mut Order,
        (now, steps): (Moment, usize),
        nobody: &Arc<Supplier>,
        recipients: &mut Recipients,
    ) {
        let (state, mut no_slice) = ((&mut order.draft, &order.interests), EventBuffer::default());
        let mut dispatch = Dispatch::new(self, state, recipients, (nobody, Pace::Free), now);
        order.machine.fire(now, steps, &mut |published| dispatch.take(&published, &no_slice));
        dispatch.finish(&mut no_slice);
        self.record(order, Visit { now, lane: None, pace: Pace::Free, taken: None });
    }

    /// Publishes an event of the daemon's own, which subscriptions get without asking.
    pub(crate) fn announce(&self, json: &[u8], lane: LaneId) {
        self.announce_as(RuleId::DAEMON, json, lane);
    }

    pub(super) fn announce_as(&self, maker: RuleId, json: &[u8], lane: LaneId) {
        let Some(replica) = &self.replica else { return self.announce_here(maker, json, lane) };
        let (is_bulletin, lane) = (maker == RuleId::BULLETIN, &self.lane_names[lane.index()]);
        replica.propose(&Motion::Announce { is_bulletin, lane, json: Raw(json) });
    }

    /// In a cluster, every node must do the same.
    pub(super) fn announce_here(&self, maker: RuleId, json: &[u8], lane: LaneId) {
        self.visit(|order, now, recipients| self.announce_in((order, now, recipients), maker, json, lane));
    }

    pub(super) fn announce_in(
        &self,
        (order, now, recipients): (&mut Order, Moment, &mut Recipients),
        maker: RuleId,
        json: &[u8],
        lane: LaneId,
    ) {
        let (nobody, mut scanned, mut no_slice) = (Arc::default(), EventBuffer::default(), EventBuffer::default());
        scanned.push(json, EventLimits::NONE).expect("the daemon writes valid JSON");
        let state = (&mut order.draft, &order.interests);
        let mut dispatch = Dispatch::new(self, state, recipients, (&nobody, Pace::Free), now);
        order
            .machine
            .announce((scanned.get(0), maker, lane), now, &mut |published| dispatch.take(&published, &no_slice));
        dispatch.finish(&mut no_slice);
        self.record(order, Visit { now, lane: None, pace: Pace::Free, taken: None });
    }

    /// Does `work` in the ordered section, then wakes the threads that it has handed something.
    pub(super) fn visit<T>(&self, work: impl FnOnce(&mut Order, Moment, &mut Recipients) -> T) -> T {
        let mut recipients: Recipients = self.workers.iter().map(|_| false).collect();
        let mut order = self.order.lock();
        let (now, began) = order.enter();
        let outcome = work(&mut order, now, &mut recipients);
        let aftermath = order.leave(began);
        drop(order);
        self.wake(&mut recipients, |_| true);
        self.follow_up(&aftermath);
        outcome
    }
}
