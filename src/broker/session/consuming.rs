//! `ACK` and `PULL`, and the part of `SYNC` that waits for feeds.

use std::future::poll_fn;
use std::task::{Poll, Waker};

use super::Session;
use super::port::Port;
use crate::broker::Phase;
use crate::broker::outlets::{Output, Pulled, Subscription};
use crate::event::{Micros, Seq};
use crate::protocol::{ErrorCode, Failure, Metered};

impl Session {
    /// Whether a command is waiting for a feed, or for events to pull.
    #[inline]
    pub(crate) fn is_waiting(&self) -> bool {
        self.connection(|connection| connection.waiter.is_some())
    }

    /// Its client has gone, so no command waits any more.
    pub(crate) fn hang_up(&self) {
        self.connection(|connection| {
            connection.has_hung_up = true;
            connection.waiter.take().into_iter().for_each(Waker::wake);
        });
    }

    pub(crate) fn acknowledge(&self, id: &str, seq: Seq) -> Result<(), Failure> {
        self.port().subscription(self.number(id)?, |subscription| {
            match subscription.tap().filter(|tap| tap.takes_acks()) {
                Some(tap) => tap.acknowledge(seq),
                None => Err(Failure::new(
                    ErrorCode::BadCommand,
                    "only a subscription with `durable` or `group` takes an ACK",
                )),
            }
        })
    }

    /// Queues up to `max` deliveries, as soon as there are any after `wait`, or at an `interruption`.
    /// Tells how many.
    pub(crate) fn pull<I: Future<Output = ()>>(
        &self,
        id: &str,
        (max, wait): (u64, Micros),
        interruption: I,
    ) -> Result<impl Future<Output = u64> + use<I>, Failure> {
        let (port, number, until) = (self.port(), self.number(id)?, self.hub.broker.now().plus(wait));
        if port.subscription(number, |subscription| subscription.terms.metered.as_deref() != Some(&Metered::Pull)) {
            return Err(Failure::new(ErrorCode::BadCommand, "only a subscription with `pull = true` takes a PULL"));
        }
        self.hub.change(|state| state.outlets.begin_pull(number, max));
        Ok(async move {
            let pulled = || port.pulled(number);
            port.wait_until(|| pulled() != Pulled::Blocked).await;
            if pulled() != Pulled::All {
                port.gather(number).await;
            }
            if pulled() == Pulled::Nothing && port.hub.broker.now() < until {
                tokio::select! {
                    () = port.wait_until(|| pulled() != Pulled::Nothing) => {}
                    () = port.hub.sleep_past(until) => {}
                    () = interruption => {}
                }
            }
            port.hub.change(|state| state.outlets.end_pull(number))
        })
    }
}

impl Port {
    fn pulled(&self, number: u32) -> Pulled {
        self.subscription(number, |subscription| subscription.pulled(self.hub.broker.memory.is_half_full()))
    }

    /// Waits for a change in a subscription's stage that makes `is_over` true, or until the connection
    /// takes no more input or has nobody to tell.
    pub(super) async fn wait_until(&self, mut is_over: impl FnMut() -> bool) {
        let over = poll_fn(|context| {
            if self.connection(|connection| !connection.is_reading || connection.has_hung_up) || is_over() {
                return Poll::Ready(());
            }
            self.connection(|connection| connection.waiter = Some(context.waker().clone()));
            Poll::Pending
        });
        tokio::select! {
        biased;
        () = over => {}
        () = self.hub.reached(Phase::Draining) => {} }
    }

    /// Waits until a `PULL` is full, or has all that there is of the events so far.
    async fn gather(&self, number: u32) {
        let seq = self.hub.match_backlog().await;
        self.catch_up_elsewhere().await;
        if self.subscription(number, |subscription| subscription.tap().is_none()) {
            return;
        }
        self.await_history(seq).await;
        self.hub.change(|state| state.outlets.accept(number, Output::Ring));
        let is_owed = |own: &mut Subscription| !own.paused && own.tap().is_some_and(|tap| tap.is_owed_through(seq));
        self.wait_until(|| {
            matches!(self.pulled(number), Pulled::All | Pulled::Blocked) || !self.subscription(number, is_owed)
        })
        .await;
    }

    /// History is read from disk, which may lag behind the numbering and, in a cluster, behind a `SYNC`.
    async fn await_history(&self, seq: Seq) {
        if self.hub.broker.storage.as_ref().is_some_and(|storage| storage.log.synced_seq() < seq) {
            let _what_is_on_disk_will_do = self.hub.broker.on_disk().await;
        }
    }

    /// Waits until the subscriptions that draw from feeds have queued what they get up to `seq`.
    pub(super) async fn draw_through(&self, seq: Seq) {
        if self.connection(|connection| connection.census.fed > 0) {
            self.await_history(seq).await;
            for number in self.numbers() {
                self.hub.change(|state| state.outlets.accept(number, Output::Ring));
                self.wait_until(|| self.subscription(number, |subscription| !subscription.is_owed_through(seq))).await;
            }
        }
    }
}
