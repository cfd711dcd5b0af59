//! What a thread must do at one place in the order, such as starting a subscription.
//!
//! A step waits in the inbox like a batch, so that the backlog before it is still matched in slices.

use tokio::sync::oneshot;

use super::hub::{Hub, State};
use super::inbox::Handed;
use crate::event::{Moment, Seq};

pub(super) struct Done<T>(oneshot::Sender<T>);

/// For the outcome of a step. Most are done at once, and then the future is ready without a runtime's leave.
pub(super) fn channel<T>() -> (Done<T>, impl Future<Output = T>) {
    let (sender, mut receiver) = oneshot::channel();
    let outcome = async move {
        match receiver.try_recv() {
            Ok(outcome) => outcome,
            Err(_) => receiver.await.expect("a step is never dropped"),
        }
    };
    (Done(sender), outcome)
}

impl<T> Done<T> {
    pub(super) fn send(self, outcome: T) {
        let _nobody_waits = self.0.send(outcome);
    }
}

impl Hub {
    /// Publishes the thread's interest, and does `step` once every event so far is matched, and no
    /// later one. It is told the last event's `seq`, and a time before which no further event can lie.
    pub(super) fn enqueue(&self, step: impl FnOnce(&Self, &mut State, (Seq, Moment)) + Send + 'static) {
        self.change(|state| {
            let is_idle = state.handed.is_empty();
            let ready = self.broker.at_latest(self.worker, state.matching.new_interest(), |inbox, place| {
                if is_idle && inbox.is_empty() {
                    return Some((step, place));
                }
                inbox.push_change(Handed::Step(Box::new(move |hub, state| step(hub, state, place))));
                None
            });
            match ready {
                Some((step, place)) => step(self, state, place),
                None if self.match_slice(state) => self.shared().wake.notify_one(),
                None => {}
            }
        });
    }

    /// As [`enqueue`](Self::enqueue), and waits for what the step returns.
    pub(super) async fn in_order<T: Send + 'static>(
        &self,
        step: impl FnOnce(&Self, &mut State, (Seq, Moment)) -> T + Send + 'static,
    ) -> T {
        let (done, outcome) = channel();
        self.enqueue(|hub, state, place| done.send(step(hub, state, place)));
        outcome.await
    }

    /// Waits until every event so far is matched, and tells the last.
    pub(super) async fn match_backlog(&self) -> Seq {
        self.in_order(|_, _, (seq, _)| seq).await
    }

    /// Calls `then` once every event so far is matched.
    pub(crate) fn after_backlog(&self, then: impl FnOnce() + Send + 'static) {
        self.enqueue(|_, _, _| then());
    }
}
