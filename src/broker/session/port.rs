//! Keeps each of a connection's subscriptions matched by a thread of the subscription's lane.
//!
//! Only the connection's own task changes where they are, one step at a time. So it always knows.

use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};

use crate::broker::admission::Claim;
use crate::broker::hub::State;
use crate::broker::matching::{Subscriber, Target};
use crate::broker::outlets::{Connection, Outlets, Output, Seat, Subscription, Terms};
use crate::broker::relay::{Courier, Errand, Relay};
use crate::broker::{Hub, WorkerId, step};
use crate::event::{LaneId, Seq};
use crate::protocol::GapReason;

/// Subscriptions that end, or change their thread, in one step.
const STEP_SUBSCRIPTIONS: usize = 64;

/// Names a connection, for work that outlasts a borrow of its session.
pub(super) struct Port {
    pub(super) hub: Rc<Hub>,
    pub(super) index: usize,
}

impl Connection {
    pub(super) fn relay(&mut self) -> &mut Relay {
        self.relay.get_or_insert_with(|| Box::new(Relay::new(self.id)))
    }
}

impl Port {
    #[inline]
    pub(super) fn connection<T>(&self, look: impl FnOnce(&mut Connection) -> T) -> T {
        self.hub.peek(|state| look(&mut state.outlets.connections[self.index]))
    }

    pub(super) fn subscription<T>(&self, number: u32, look: impl FnOnce(&mut Subscription) -> T) -> T {
        self.hub.peek(|state| look(&mut state.outlets.subscriptions[number as usize]))
    }

    pub(super) fn numbers(&self) -> Vec<u32> {
        self.connection(|connection| connection.by_id.numbers().collect())
    }

    fn host(&self, number: u32) -> WorkerId {
        match self.subscription(number, |subscription| subscription.seat) {
            Seat::Here(_) | Seat::Fed => self.hub.worker,
            Seat::Away(worker) => worker,
        }
    }

    fn ids(&self, numbers: &[u32]) -> Vec<Arc<str>> {
        numbers.iter().map(|&number| self.subscription(number, |subscription| subscription.id.clone())).collect()
    }

    /// The thread of `lane` that this connection uses.
    pub(super) fn worker_on(&self, lane: LaneId) -> WorkerId {
        let broker = &self.hub.broker;
        self.connection(|connection| {
            let known = connection.workers.iter().copied().find(|&worker| broker.lane_of(worker) == lane);
            known.unwrap_or_else(|| {
                let worker = if lane == self.hub.lane { self.hub.worker } else { broker.next_worker(lane) };
                connection.workers.push(worker);
                worker
            })
        })
    }

    /// Tells whether there may be more. Only if not is the task woken by the next letter.
    pub(super) fn collect(&self, context: &mut Context<'_>) -> bool {
        while let Some(outputs) = self.connection(|connection| connection.relay().poll_some(context)) {
            self.hub.change(|state| self.accept(outputs, &mut state.outlets));
            if self.hub.is_slice_over() {
                return true;
            }
        }
        false
    }

    fn accept(&self, outputs: Vec<(Arc<str>, Output)>, outlets: &mut Outlets) {
        for (id, output) in outputs {
            // A feed may have rung for a subscription that has ended since.
            if let Some(number) = outlets.connections[self.index].by_id.get(&id) {
                outlets.accept(number, output);
            }
        }
    }

    /// Has `worker` do `errand` once it has matched every event so far. When this ends, all that it
    /// has matched until then is queued.
    async fn ask(&self, worker: WorkerId, errand: impl FnOnce(&Hub, &mut State, &Courier) + Send + 'static) {
        self.send(worker, |hub, receipt| hub.enqueue(move |hub, state, _| errand(hub, state, &{ receipt }.0))).await;
    }

    /// Has `worker` begin an errand, and collects until the receipt is dropped.
    pub(super) async fn send(&self, worker: WorkerId, begin: impl FnOnce(&Hub, Errand) + Send + 'static) {
        let receipt = self.connection(|connection| connection.relay().begin_errand());
        self.hub.broker.spawn(worker, move |hub| begin(hub, receipt));
        // A door may first try a command without its task's waker, and the relay must keep that.
        tokio::task::yield_now().await;
        poll_fn(|context| {
            let has_errands = || self.connection(|connection| connection.relay().has_errands());
            // Even after the receipt: the relay has no waker until it has been found empty.
            if has_errands() && self.collect(context) {
                context.waker().wake_by_ref();
            }
            if has_errands() { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }

    /// Has the other threads that match for this connection match every event so far.
    pub(super) async fn catch_up_elsewhere(&self) {
        let is_elsewhere = |lane: &LaneId| *lane != self.hub.lane;
        for lane in self.connection(|connection| connection.census.lanes().filter(is_elsewhere).collect::<Vec<_>>()) {
            self.ask(self.worker_on(lane), |_, _, _| {}).await;
        }
        self.catch_up_feeds().await;
    }

    /// A replacement is made where the old one is matched, so that no event falls between them.
    pub(super) async fn subscribe(
        self,
        subscriber: Subscriber,
        terms: Terms,
        replaced: Option<u32>,
        opening: impl FnOnce(Seq) -> Vec<u8> + Send + 'static,
    ) {
        let (hub, id, opening) = (&self.hub, subscriber.id().clone(), |seq| Some(opening(seq)));
        let (number, new_terms) = match replaced {
            None => (hub.change(|state| state.outlets.add(self.index, id.clone(), terms)), None),
            Some(number) => (number, Some(terms)),
        };
        let change =
            move |state: &mut State| new_terms.into_iter().for_each(|terms| state.outlets.change(number, terms));
        let seat = self.subscription(number, |subscription| subscription.seat);
        if self.host(number) == hub.worker {
            // Earlier events are queued on the old terms.
            let old = move |state: &mut State| {
                change(state);
                seat.member()
            };
            let (seated, member) = step::channel();
            hub.seat(subscriber.to(Target::Queue(number)), old, opening, |member| seated.send(member));
            let member = member.await;
            self.subscription(number, |subscription| subscription.seat = Seat::Here(member));
        } else {
            hub.change(change);
            let begin = move |hub: &Hub, receipt: Errand| {
                let (subscriber, own) = (subscriber.to(Target::Relay(receipt.0.clone())), receipt.0.connection);
                hub.seat(subscriber, move |state| state.matching.guest(own, &id), opening, |_| drop(receipt));
            };
            self.send(self.host(number), begin).await;
        }
        if replaced.is_some() {
            self.reseat(vec![number]).await;
        }
    }

    pub(super) async fn end(&self, mut numbers: Vec<u32>, reason: GapReason) {
        self.settle_feeds(&numbers).await;
        numbers.sort_by_cached_key(|&number| (self.host(number), number));
        let groups: Vec<&[u32]> = numbers.chunk_by(|&left, &right| self.host(left) == self.host(right)).collect();
        for (turn, step) in groups.into_iter().flat_map(|group| group.chunks(STEP_SUBSCRIPTIONS)).enumerate() {
            if turn > 0 {
                self.hub.take_turns().await;
            }
            if let Seat::Away(worker) = self.subscription(step[0], |subscription| subscription.seat) {
                let ids = self.ids(step);
                self.ask(worker, move |hub, state, courier| {
                    hub.unseat(state, state.matching.guests(courier.connection, &ids))
                })
                .await;
            } else {
                let member = |&number: &u32| self.subscription(number, |subscription| subscription.seat.member());
                let members = step.iter().filter_map(member).collect();
                self.hub.in_order(|hub, state, _| hub.unseat(state, members)).await;
            }
            self.hub.change(|state| {
                for &number in step {
                    self.hub.broker.release(&state.outlets.subscriptions[number as usize].terms.claim);
                    state.outlets.end(number, reason);
                }
            });
        }
    }

    /// Stops matching for a subscription, and returns the last event that it has seen.
    pub(super) async fn unseat_one(&self, number: u32) -> Seq {
        self.make_guests(&[number]);
        let (ids, (done, seq)) = (self.ids(&[number]), step::channel());
        self.send(self.host(number), |hub, receipt| {
            hub.enqueue(move |hub, state, (seq, _)| {
                hub.unseat(state, state.matching.guests(receipt.0.connection, &ids));
                done.send(seq);
                drop(receipt);
            });
        })
        .await;
        seq.await
    }

    /// Gives each subscription that names no lane the one that its rules have now, if that admits it.
    /// `granted` is by lane.
    pub(super) async fn follow_rules(self, granted: Vec<bool>) {
        if self.connection(|connection| connection.census.following == 0) {
            return;
        }
        let (edition, home) = (self.hub.broker.edition(), self.connection(|connection| connection.home));
        let mut numbers = self.numbers();
        numbers.retain(|&number| {
            let old = self.subscription(number, |subscription| subscription.terms.clone());
            let lane =
                edition.highest_lane(home, old.from.as_deref().unwrap_or_default(), |lane| granted[lane.index()]);
            if !old.is_following || lane == old.claim.lane {
                return false;
            }
            let (broker, claim) = (&self.hub.broker, Claim { lane, worker: self.worker_on(lane), ..old.claim });
            let is_served =
                old.options.deadline.is_none_or(|deadline| broker.check_deadline(lane, deadline.length).is_ok());
            let is_admitted = is_served && broker.claim(Some(&old.claim), &claim).is_ok();
            if is_admitted {
                self.hub.change(|state| state.outlets.change(number, Terms { claim, ..old }));
            }
            is_admitted
        });
        self.reseat(numbers).await;
    }

    /// Has these subscriptions matched by the threads that their terms name.
    async fn reseat(&self, numbers: Vec<u32>) {
        let way = |number| {
            (self.host(number), self.subscription(number, |subscription| subscription.terms.claim.worker), number)
        };
        let mut ways: Vec<_> = numbers.into_iter().map(way).filter(|(from, to, _)| from != to).collect();
        ways.sort_unstable();
        let groups = ways.chunk_by(|left, right| (left.0, left.1) == (right.0, right.1));
        for step in groups.flat_map(|group| group.chunks(STEP_SUBSCRIPTIONS)) {
            let ((from, to, _), numbers): (_, Vec<u32>) = (step[0], step.iter().map(|way| way.2).collect());
            self.make_guests(&numbers);
            let ids = self.ids(&numbers);
            self.ask(from, move |hub, state, courier| hub.pass_on(state, (courier.connection, &ids), to)).await;
            self.ask(to, |_, _, _| {}).await;
            numbers
                .iter()
                .for_each(|&number| self.subscription(number, |subscription| subscription.seat = Seat::Away(to)));
        }
        if ways.iter().any(|way| way.1 == self.hub.worker) {
            self.settle_in();
        }
    }

    /// Has the subscriptions that this thread matches sent through the relay.
    fn make_guests(&self, numbers: &[u32]) {
        self.hub.peek(|State { matching, outlets, .. }| {
            for &number in numbers {
                let seat = &mut outlets.subscriptions[number as usize].seat;
                if let Seat::Here(member) = *seat {
                    *seat = Seat::Away(self.hub.worker);
                    matching.retarget(member, Target::Relay(outlets.connections[self.index].relay().courier()));
                }
            }
        });
    }

    /// Before the connection moves to another thread.
    pub(super) fn leave_seats(&self) {
        // So that it comes back to this thread, if to this lane.
        self.worker_on(self.hub.lane);
        self.make_guests(&self.numbers());
    }

    /// Has the subscriptions that this thread matches queued directly again.
    pub(super) fn settle_in(&self) {
        if self.connection(|connection| connection.relay.is_none()) {
            return;
        }
        let numbers = self.numbers();
        self.hub.change(|state| {
            let State { matching, outlets, .. } = state;
            let connection = &mut outlets.connections[self.index];
            let (own, outputs) = (connection.id, connection.relay().take_all());
            self.accept(outputs, outlets);
            for number in numbers {
                let Subscription { seat, id, .. } = &mut *outlets.subscriptions[number as usize];
                if *seat == Seat::Away(self.hub.worker)
                    && let Some(member) = matching.guest(own, id)
                {
                    matching.retarget(member, Target::Queue(number));
                    *seat = Seat::Here(member);
                }
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use std::pin::{Pin, pin};
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::Relaxed;
    use std::task::{Wake, Waker};

    use super::*;
    use crate::broker::{Broker, Caller, Packed, Pass, Session, testing};
    use crate::event::Micros;
    use crate::sys::Scheduling;

    struct Flag(AtomicBool);

    impl Wake for Flag {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Relaxed);
        }
    }

    fn session_on(broker: &Arc<Broker>) -> Session {
        let scheduling = Scheduling { realtime: false, nice: 0, cpus: Vec::new(), refusal: None };
        let (hub, pass) = (Hub::new(broker.clone(), WorkerId(0), scheduling), Pass::new(broker, Caller::default()));
        Packed::new(broker, broker.admit_own(), "embedded", pass, true).unannounced().open(&hub)
    }

    /// A task ends a turn with the poll that ends its errand. It must get another once a letter has come.
    fn assert_wakes_after(port: &Port, mut sent: Pin<&mut impl Future<Output = ()>>) {
        let is_woken = Arc::new(Flag(AtomicBool::new(false)));
        let waker = Waker::from(is_woken.clone());
        assert!(sent.as_mut().poll(&mut Context::from_waker(&waker)).is_ready());
        port.connection(|connection| connection.relay().courier()).ring(&"1".into());
        assert!(is_woken.0.load(Relaxed));
    }

    #[test]
    fn a_letter_is_noticed_after_a_receipt_that_came_at_the_end_of_a_slice() {
        let (broker, mut jobs) = testing::broker_with_jobs("");
        let port = session_on(&broker).port();
        let mut sent = pin!(port.send(WorkerId(1), |_, _| {}));
        assert!(sent.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        jobs[1].try_recv().unwrap()(&port.hub);
        port.hub.meter.borrow_mut().begin_slice(broker.now().minus(Micros(1_000_000)));
        assert_wakes_after(&port, sent);
    }

    #[test]
    fn a_letter_is_noticed_after_an_errand_that_was_done_at_once() {
        // Without threads, an errand is dropped as it is sent.
        let port = session_on(&testing::broker("")).port();
        let mut sent = pin!(port.send(WorkerId(1), |_, _| {}));
        assert!(sent.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        assert_wakes_after(&port, sent);
    }
}
