//! One lane thread's part of the broker: it matches what it is handed, and fills the queues.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::edition::Mark;
use super::inbox::Handed;
use super::lending::Lending;
use super::matching::Matching;
use super::memory::{Charge, Pressure};
use super::order::{Interests, Recipients};
use super::outlets::Outlets;
use super::relay::MOST_RELAYED_BYTES;
use super::shared::Worker;
use super::slices::Doors;
use super::timing::Meter;
use super::{Broker, WorkerId};
use crate::catalogue::Sampler;
use crate::event::{LaneId, Micros, Moment, Seq};
use crate::ingest::Intake;
use crate::protocol::GapReason;
use crate::sys::Scheduling;

/// Batches that are taken from the inbox at once.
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
    carriers: Rc<()>,
    state: RefCell<State>,
    pub(super) meter: RefCell<Meter>,
    pub(super) lending: RefCell<Lending>,
    pub(super) doors: RefCell<Doors>,
    pub(super) sampler: RefCell<Sampler>,
}

pub(super) struct State {
    pub(super) matching: Matching,
    pub(super) outlets: Outlets,
    pub(super) missed: u64,
    lost_while_running: u64,
    pub(super) interests: Interests,
    /// Threads that this one has handed batches, and has yet to wake.
    unwoken: Recipients,
    /// Taken from the inbox, and how many of the first one's events are matched.
    pub(super) handed: VecDeque<Handed>,
    position: usize,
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
            matching: Matching::new(broker.clone(), worker, broker.edition()),
            outlets: Outlets::new(broker.clone(), worker),
            missed: 0,
            lost_while_running: 0,
            interests: broker.order.lock().interests.clone(),
            unwoken: broker.workers().map(|_| false).collect(),
            handed: VecDeque::new(),
            position: 0,
            charge: broker.memory.charge(0),
            armed: None,
        };
        let (lane, phase) = (broker.lane_of(worker), tokio::sync::watch::Sender::new(Phase::Running));
        let (listeners, carriers, meter, doors) = Default::default();
        let sampler = RefCell::new(Sampler::new(broker.limits.catalogue_bytes));
        let (state, lending) = (RefCell::new(state), RefCell::new(Lending::new(&broker, lane)));
        Rc::new(Self { broker, worker, lane, phase, listeners, carriers, state, meter, lending, doors, sampler })
    }

    pub(super) fn shared(&self) -> &Worker {
        &self.broker.workers[self.worker.0]
    }

    /// For changes that take no memory.
    #[inline]
    pub(super) fn peek<T>(&self, look: impl FnOnce(&mut State) -> T) -> T {
        look(&mut self.state.borrow_mut())
    }

    /// Makes a change, then accounts for its memory.
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.state.borrow_mut();
        let outcome = change(state);
        self.account_for(state);
        outcome
    }

    fn account_for(&self, state: &mut State) {
        state.outlets.attend();
        state.recharge();
        if self.broker.memory.pressure() >= Pressure::High {
            self.shed(state);
        }
    }

    /// Gives an empty `intake` the extractions and declarations that are in force.
    #[inline]
    pub(crate) fn equip(&self, intake: &mut Intake) {
        if intake.events.is_empty() && (Mark(intake.edition()), intake.registry_version()) != self.broker.in_force() {
            self.broker.equip(intake);
        }
    }

    /// Wakes the `recipients` of a slice that this thread has put in the order, and matches its own part.
    pub(super) fn follow_submission(&self, recipients: Recipients, more_is_coming: bool) {
        let state = &mut *self.state.borrow_mut();
        state.unwoken.iter_mut().zip(recipients).for_each(|(unwoken, gets)| *unwoken |= gets);
        state.unwoken[self.worker.0] = false;
        // Waking a thread costs as much as a dozen events, so in a burst it is left for `run`.
        // A more urgent lane is never kept waiting, nor is anyone by a thread that may have to rest.
        let may_put_off = more_is_coming && self.broker.lanes[self.lane].budget.is_none();
        self.broker.wake(&mut state.unwoken, |lane| !may_put_off || !self.broker.gate.reaches(self.lane, lane));
        if self.match_slice(state) || state.unwoken.contains(&true) {
            self.shared().wake.notify_one();
        }
    }

    /// Matches what other threads hand over, and runs subscriptions' timers. Never returns.
    pub(crate) async fn run(&self) {
        loop {
            let (more, armed) = self.change(|state| {
                self.broker.wake(&mut state.unwoken, |_| true);
                if state.matching.transfers > 0 {
                    self.publish_interest(state);
                }
                state.outlets.expire_blockers(|| self.broker.now());
                state.outlets.ring_alarms();
                if self.has_relayed_too_much() {
                    return (false, None);
                }
                let mut more = self.match_slice(state);
                if !more && state.matching.next_timer().is_some_and(|next| next < self.broker.order_time()) {
                    let (latest, now) = self.catch_up(state);
                    more = state.matching.advance(latest, now, &mut state.outlets);
                }
                state.armed = state.matching.next_timer();
                (more, state.armed.map(|due| self.broker.when_due(due)))
            });
            let armed = self.peek(|state| {
                [armed, state.outlets.next_expiry(), state.outlets.next_alarm()].into_iter().flatten().min()
            });
            self.exclude_from_costs();
            if more {
                tokio::task::yield_now().await;
                continue;
            }
            tokio::select! {
                () = self.shared().wake.notified() => {}
                () = self.broker.watch.sleep_past(armed) => {}
            }
        }
    }

    /// If so, the thread is woken when it no longer has.
    #[inline]
    fn has_relayed_too_much(&self) -> bool {
        self.shared().relayed_bytes.load(Relaxed) >= MOST_RELAYED_BYTES
    }

    /// Tells whether more could be matched at once.
    pub(super) fn match_slice(&self, state: &mut State) -> bool {
        if self.has_relayed_too_much() {
            return false;
        }
        let mut inbox = self.shared().inbox.lock();
        let hold = inbox.take(SLICE_PARCELS.saturating_sub(state.handed.len()), &mut state.handed);
        let more = !inbox.is_empty();
        drop(inbox);
        self.match_handed(state, |state| {
            self.has_run_long(state.outlets.census.with_deadline > 0) || self.has_relayed_too_much()
        });
        drop(hold);
        more || !state.handed.is_empty()
    }

    /// Tells the other threads what to hand over, if that has changed.
    pub(super) fn publish_interest(&self, state: &mut State) {
        if let Some(interest) = state.matching.new_interest() {
            self.broker.at_latest(self.worker, Some(interest), |_, _| ());
        }
    }

    /// Matches every event so far, however long that takes. Returns the last one's `seq`, and a
    /// time before which no further event can lie.
    fn catch_up(&self, state: &mut State) -> (Seq, Moment) {
        let (hold, place) =
            self.broker.at_latest(self.worker, None, |inbox, place| (inbox.take(usize::MAX, &mut state.handed), place));
        drop(hold);
        self.match_handed(state, |_| false);
        place
    }

    /// Does at least one item, and goes on until `is_over`.
    fn match_handed(&self, state: &mut State, is_over: impl Fn(&State) -> bool) {
        while let Some(item) = state.handed.pop_front() {
            match item {
                Handed::Transfer(transfer) => self.receive(state, *transfer),
                Handed::Step(step) => step(self, state),
                item => {
                    state.note(&item);
                    if !state.matching.go_through(&item, &mut state.position, &mut state.outlets) {
                        state.handed.push_front(item);
                    }
                }
            }
            self.account_for(state);
            if !state.handed.is_empty() && is_over(state) {
                break;
            }
        }
        if state.handed.is_empty() {
            state.handed.shrink_to(SLICE_PARCELS);
        }
        self.rearm(state);
    }

    /// Tells [`run`](Self::run) of a timer that is earlier than the one that it waits for.
    pub(super) fn rearm(&self, state: &mut State) {
        if let Some(next) = state.matching.next_timer().filter(|&next| state.armed.is_none_or(|armed| next < armed)) {
            state.armed = Some(next);
            self.shared().wake.notify_one();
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
                state.lost_while_running = state.outlets.traffic.iter().map(|traffic| traffic.lost).sum();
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
        Rc::strong_count(&self.carriers) - 1 + self.peek(|state| state.outlets.connections.len())
    }

    /// Counts among the [`connections`](Self::connections) something that carries the last bytes of one, until the
    /// token is dropped.
    pub(crate) fn carrying(&self) -> Rc<()> {
        self.carriers.clone()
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
        self.peek(|state| {
            state.outlets.traffic.iter().map(|traffic| traffic.lost + traffic.queued).sum::<u64>()
                - state.lost_while_running
        })
    }
}

impl State {
    /// Does what `item` asks of the thread, apart from matching.
    #[inline]
    fn note(&mut self, item: &Handed) {
        match item {
            Handed::Missed { count, .. } => self.missed += count,
            Handed::Edition(edition, ..) if !Arc::ptr_eq(&edition.roll, &self.matching.edition().roll) => {
                self.outlets.connections.iter_mut().for_each(|(_, connection)| connection.wake());
            }
            Handed::Edition(edition, ..) if edition.lanes != self.matching.edition().lanes => {
                let following = self.outlets.connections.iter_mut().filter(|(_, found)| found.census.following > 0);
                following.for_each(|(_, connection)| connection.wake());
            }
            _ => {}
        }
    }

    pub(super) fn recharge(&mut self) {
        self.charge.resize(self.outlets.overhead_bytes);
        self.matching.recharge();
    }
}
