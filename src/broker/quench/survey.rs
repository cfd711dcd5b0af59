//! Finds all that is wanted, in the configuration and on each lane thread.

use std::sync::Arc;
use std::time::Instant;

use super::demand::Demand;
use super::{Message, Want};
use crate::broker::edition::wanted;
use crate::broker::{Broker, Hub};

/// Subscriptions that a thread looks at in one step.
const STEP_MEMBERS: usize = 256;

pub(super) struct Survey {
    pub(super) number: u64,
    pub(super) began: Instant,
    /// What has been found so far.
    pub(super) demand: Demand,
    /// How many threads have yet to finish.
    pub(super) awaited: usize,
}

impl Survey {
    /// The threads answer by messages to the herald.
    pub(super) fn begin(broker: &Arc<Broker>, number: u64) -> Self {
        let (began, edition) = (Instant::now(), broker.edition());
        let wants = (broker.stored_wants().into_iter())
            .chain(broker.is_linked().then(|| broker.durables_wants()).into_iter().flatten())
            .chain(wanted(&edition.rules, &edition.gauges).map(|(cause, filter)| Want::whole(cause, filter)))
            .chain((!broker.registry().1.is_empty()).then(Want::declarations));
        let mut demand = Demand::new(edition.clone(), broker.is_linked());
        wants.for_each(|want| _ = demand.add(&want));
        for (worker, _) in broker.workers() {
            broker.spawn(worker, move |hub| {
                let own = hub.clone();
                hub.spawn(async move { own.answer_survey(number).await });
            });
        }
        Self { number, began, demand, awaited: broker.workers().count() }
    }
}

impl Hub {
    /// A subscription that comes meanwhile has given notice.
    async fn answer_survey(&self, number: u64) {
        for first in (0..).step_by(STEP_MEMBERS) {
            let wants = self.peek(|state| state.matching.wants(first..first + STEP_MEMBERS));
            let is_last = wants.is_none();
            self.broker.quench.send(Message::Found(number, wants));
            if is_last {
                return;
            }
            self.take_turns().await;
        }
    }
}
