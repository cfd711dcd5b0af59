//! One lane thread's part of the broker: it matches what it is handed, and fills the queues.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::clock::sleep_past;
use super::edition::Mark;
use super::inbox::Handed;
use super::matching::Matching;
use super::memory::{Charge, Pressure};
use super::order::{Interests, Recipients, Submission};
use super::outlets::Outlets;
use super::record::Pace;
use super::shared::Worker;
use super::{Broker, Throttle, WorkerId};
use crate::engine::SLICE_EVENTS;
use crate::event::{Context, LaneId, Micros, Moment, Seq, Supplier};
use crate::ingest::Intake;
use crate::protocol::{Gap, GapReason};
use crate::sys::Scheduling;

/// Batches that are matched between two chances for other work.
const SLICE_PARCELS: usize = 16;

/// How far the daemon has got with stopping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Running,
    /// Listeners close, and connections read only what has already arrived.
    Draining,
    /// Nothing more is read. Connections write what they have, and close.
    Flushing,
    /// What is still queued becomes gap notices.
    Abandoning,
}

pub(crate) struct Hub {
    pub(crate) broker: Arc<Broker>,
    pub(crate) worker: WorkerId,
    pub(crate) lane: LaneId,
    phase: tokio::sync::watch::Sender<Phase>,
    listeners: Rc<()>,
    state: RefCell<State>,
}

pub(super) struct State {
    pub(super) matching: Matching,
    pub(super) outlets: Outlets,
    pub(super) missed: u64,
    lost_while_running: u64,
    interests: Interests,
    /// Threads that this one has handed batches, and has yet to wake.
    unwoken: Recipients,
    handed: Vec<Handed>,
    /// For what the outlets hold outside batches.
    charge: Charge,
    /// The timer that [`Hub::run`] is waiting for.
    armed: Option<Micros>,
}

impl Hub {
    /// Must be called on the worker's own thread.
    pub(crate) fn new(broker: Arc<Broker>, worker: WorkerId, scheduling: Scheduling) -> Rc<Self> {
        broker.workers[worker.0].scheduling.get_or_init(|| scheduling);
        let state = State {
            matching: Matching::new(broker.clone()),
            outlets: Outlets::new(broker.clone(), worker),
            missed: 0,
            lost_while_running: 0,
            interests: broker.order.lock().interests.clone(),
            unwoken: broker.workers().map(|_| false).collect(),
            handed: Vec::new(),
            charge: broker.memory.charge(0),
            armed: None,
        };
        let (lane, phase) = (broker.lane_of(worker), tokio::sync::watch::Sender::new(Phase::Running));
        Rc::new(Self { broker, worker, lane, phase, listeners: Rc::default(), state: RefCell::new(state) })
    }

    pub(super) fn shared(&self) -> &Worker {
        &self.broker.workers[self.worker.0]
    }

    pub(crate) fn lane_name(&self) -> &str {
        &self.broker.lane_names[self.lane.index()]
    }

    /// For changes that take no memory.
    pub(super) fn peek<T>(&self, look: impl FnOnce(&mut State) -> T) -> T {
        look(&mut self.state.borrow_mut())
    }

    /// Makes a change, then accounts for its memory.
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.state.borrow_mut();
        let outcome = change(state);
        self.account(state);
        outcome
    }

    fn account(&self, state: &mut State) {
        state.recharge();
        if self.broker.memory.pressure() >= Pressure::High {
            self.shed(state);
        }
    }

    /// Whether suppliers on this lane may go on.
    pub(crate) fn is_gate_open(&self) -> bool {
        self.broker.gate.is_open(self.lane)
    }

    pub(crate) async fn gate_opened(&self) {
        self.broker.gate.opened(self.lane).await;
    }

    /// What extraction can know of an event that is not yet numbered.
    pub(crate) fn arrival<'a>(&'a self, supplier: &'a Supplier) -> Context<'a> {
        Context { lane: self.lane, lane_name: self.lane_name(), supplier, ..Context::NONE }
    }

    /// Gives an empty `intake` the extractions that are in force.
    #[inline]
    pub(crate) fn equip(&self, intake: &mut Intake) {
        if intake.events.is_empty() && intake.edition() != self.broker.mark.load(Acquire) {
            self.broker.edition().equip(intake);
        }
    }

    /// Puts the slice of at most [`SLICE_EVENTS`] events that `intake` holds in the order, and
    /// empties it. Returns how many it did: a reload can change an event so that it is refused.
    pub(crate) fn submit(&self, intake: &mut Intake, supplier: &Arc<Supplier>, pace: Pace) -> usize {
        while let count @ 1.. = intake.events.len() {
            let mark = Mark(intake.edition());
            let submission = &mut Submission { events: &mut intake.events, mark, supplier, worker: self.worker, pace };
            match self.peek(|state| self.broker.submit(submission, &mut state.interests)) {
                Ok(recipients) => {
                    intake.clear();
                    self.follow_submission(count, recipients);
                    return count;
                }
                Err(edition) => {
                    edition.equip(intake);
                    intake
                        .redo(&self.arrival(supplier))
                        .iter()
                        .for_each(|refusal| self.reject(supplier, &refusal.message));
                }
            }
        }
        0
    }

    fn follow_submission(&self, count: usize, recipients: Recipients) {
        let state = &mut *self.state.borrow_mut();
        state.outlets.traffic.accepted += count as u64;
        let more_is_coming = count == SLICE_EVENTS;
        state.unwoken.iter_mut().zip(recipients).for_each(|(unwoken, gets)| *unwoken |= gets);
        state.unwoken[self.worker.0] = false;
        // Waking a thread costs as much as a dozen events, so in a burst it is left for `run`.
        // A more urgent lane is never kept waiting.
        self.broker.wake(&mut state.unwoken, |lane| !more_is_coming || !self.broker.gate.reaches(self.lane, lane));
        if self.match_slice(state) || state.unwoken.contains(&true) {
            self.shared().wake.notify_one();
        }
    }

    /// Counts an event that was refused.
    pub(crate) fn reject(&self, supplier: &Supplier, cause: &str) {
        static REJECTED: Throttle = Throttle::new();
        self.peek(|state| state.outlets.traffic.rejected += 1);
        if let Some(times) = REJECTED.admit() {
            tracing::warn!(peer = supplier.peer, supplier = supplier.name, cause, times, "an event was rejected");
        }
    }

    /// Matches what other threads hand over, and runs subscriptions' timers. Never returns.
    pub(crate) async fn run(&self) {
        loop {
            let (more, armed) = self.change(|state| {
                let elapsed = || Micros::from_duration(self.broker.started.elapsed());
                self.broker.wake(&mut state.unwoken, |_| true);
                let mut more = self.match_slice(state);
                if !more && state.matching.next_timer().is_some_and(|next| next < elapsed()) {
                    let (latest, now) = self.catch_up(state);
                    more = state.matching.advance(latest, now, &mut state.outlets);
                }
                state.armed = state.matching.next_timer();
                (more, state.armed)
            });
            if more {
                tokio::task::yield_now().await;
                continue;
            }
            tokio::select! {
                () = self.shared().wake.notified() => {}
                () = sleep_past(self.broker.started, armed) => {}
            }
        }
    }

    /// Tells whether more is waiting.
    fn match_slice(&self, state: &mut State) -> bool {
        let mut inbox = self.shared().inbox.lock();
        let hold = inbox.take(SLICE_PARCELS, &mut state.handed);
        let more = !inbox.is_empty();
        drop(inbox);
        self.match_handed(state);
        drop(hold);
        more
    }

    /// Publishes the thread's interest, and matches every event so far. Returns the last one's
    /// `seq`, and a time before which no further event can lie.
    pub(super) fn catch_up(&self, state: &mut State) -> (Seq, Moment) {
        let (latest, now) = self.broker.catch_up(self.worker, state.matching.new_interest(), &mut state.handed);
        self.match_handed(state);
        (latest, now)
    }

    /// Matches every event so far.
    pub(crate) fn catch_up_now(&self) -> Seq {
        self.change(|state| self.catch_up(state).0)
    }

    fn match_handed(&self, state: &mut State) {
        let mut handed = std::mem::take(&mut state.handed);
        for item in handed.drain(..) {
            match item {
                Handed::Parcel(parcel) => {
                    state.matching.offer(&parcel, &mut state.outlets);
                }
                Handed::Missed { first, last, count } => {
                    state.missed += count;
                    state.outlets.push_gap_to_all(Gap { lost: None, first, last, reason: GapReason::Lag });
                }
                Handed::Edition(edition, seq, now) => {
                    state.matching.change_edition(edition, seq, now, &mut state.outlets)
                }
            }
            state.outlets.note_weight(state.matching.matchers.take_heaviest_bytes());
            self.account(state);
        }
        handed.shrink_to(SLICE_PARCELS);
        state.handed = handed;
        self.rearm(state);
    }

    /// Tells [`run`](Self::run) of a timer that is earlier than the one that it waits for.
    pub(super) fn rearm(&self, state: &mut State) {
        if let Some(next) = state.matching.next_timer().filter(|&next| state.armed.is_none_or(|armed| next < armed)) {
            state.armed = Some(next);
            self.shared().wake.notify_one();
        }
    }

    /// Frees memory from the heaviest consumers first, whichever thread they are on.
    #[cold]
    fn shed(&self, state: &mut State) {
        let published = &self.shared().heaviest_bytes;
        while self.broker.memory.pressure() >= Pressure::Raised {
            let own = published.load(Relaxed);
            let mut workers = self.broker.workers.iter();
            if let Some(heavier) = workers.find(|worker| worker.heaviest_bytes.load(Relaxed) / 2 > own) {
                return heavier.wake.notify_one();
            }
            if own == 0 {
                return;
            }
            let heaviest = state.outlets.heaviest_bytes().max(state.matching.heaviest_bytes());
            // What was published is only an upper bound. If it was too high, look again.
            let level = if heaviest < own / 2 { heaviest } else { heaviest / 4 * 3 };
            state.outlets.shed(level);
            state.matching.shed(level, &mut state.outlets);
            state.recharge();
            published.store(level, Relaxed);
        }
    }

    pub(crate) fn phase(&self) -> Phase {
        *self.phase.borrow()
    }

    /// Waits until the daemon has got as far as `phase`.
    pub(crate) async fn reached(&self, phase: Phase) {
        self.phase.subscribe().wait_for(|now| *now >= phase).await.expect("the hub holds the sender");
    }

    pub(crate) fn enter(&self, phase: Phase) {
        self.phase.send_replace(phase);
        self.change(|state| {
            if phase == Phase::Draining {
                state.lost_while_running = state.outlets.traffic.lost;
            }
            self.catch_up(state);
            for index in state.outlets.connections.iter().map(|(index, _)| index).collect::<Vec<_>>() {
                if phase == Phase::Abandoning {
                    state.outlets.abandon(index, GapReason::Shutdown);
                }
                state.outlets.connections[index].wake();
            }
        });
    }

    pub(crate) fn connections(&self) -> usize {
        self.peek(|state| state.outlets.connections.len())
    }

    /// Counts a listener among the [`readers`](Self::readers) until the token is dropped.
    pub(crate) fn listening(&self) -> Rc<()> {
        self.listeners.clone()
    }

    /// How many listeners and connections are still taking input.
    pub(crate) fn readers(&self) -> usize {
        let reading =
            |state: &mut State| state.outlets.connections.iter().filter(|(_, found)| found.is_reading).count();
        Rc::strong_count(&self.listeners) - 1 + self.peek(reading)
    }

    pub(crate) fn undelivered_since_stopping(&self) -> u64 {
        self.peek(|state| state.outlets.traffic.lost + state.outlets.traffic.queued - state.lost_while_running)
    }
}

impl State {
    fn recharge(&mut self) {
        self.charge.resize(self.outlets.overhead_bytes);
        self.matching.recharge();
    }
}
