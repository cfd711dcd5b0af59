//! Changes the clauses of a subscription, which keeps its queue and its position.

use std::sync::Arc;

use super::Session;
use super::port::Port;
use crate::auth::Quotas;
use crate::broker::hub::State;
use crate::broker::outlets::Seat;
use crate::broker::quench::Want;
use crate::broker::{Amendment, Hub, step};
use crate::engine::Filter;
use crate::protocol::Failure;

/// What a door keeps of a clause.
const CLAUSE_BYTES: usize = 128;

impl Session {
    /// Counts a clause against limits and quotas.
    pub(crate) fn book_clause(&self, id: &str, clause: &Filter) -> Result<(), Failure> {
        let quotas = self.own.inlet.pass.account().map(|account| account.user.quotas);
        self.count_clause(id, clause, 1, quotas.unwrap_or_default())
    }

    pub(crate) fn release_clause(&self, id: &str, clause: &Filter) {
        let _less_is_never_refused = self.count_clause(id, clause, -1, Quotas::default());
    }

    fn count_clause(&self, id: &str, clause: &Filter, step: i16, quotas: Quotas) -> Result<(), Failure> {
        let (number, bytes) =
            (self.number(id)?, isize::from(step) * (CLAUSE_BYTES + clause.footprint_bytes()) as isize);
        let mut terms = self.port().subscription(number, |subscription| subscription.terms.clone());
        let old = terms.claim;
        terms.claim.count = old.count.saturating_add_signed(step);
        terms.claim.bytes = old.bytes.saturating_add_signed(bytes);
        if let Some(share) = &mut terms.share {
            *share =
                Arc::new(share.resized((terms.claim.count.into(), share.bytes.saturating_add_signed(bytes)), quotas)?);
        }
        self.hub.broker.claim(Some(&old), &terms.claim)?;
        self.hub.change(|state| state.outlets.change(number, terms));
        Ok(())
    }

    /// It takes effect at one point in the order.
    pub(crate) fn amend(&self, id: &str, amendment: Amendment) -> Result<impl Future<Output = ()> + use<>, Failure> {
        let (port, number, user) =
            (self.port(), self.number(id)?, self.own.inlet.pass.account().map(|account| account.id));
        let want = |filter: &Filter| Want { user, ..Want::whole(self.cause(), filter.clone()) };
        let wanting = self.hub.broker.want(|| amendment.added.iter().map(want).collect());
        Ok(async move {
            let notice = wanting.heeded().await;
            port.amend(number, amendment).await;
            notice.fulfil();
        })
    }
}

impl Port {
    async fn amend(self, number: u32, amendment: Amendment) {
        let (seat, id) = self.subscription(number, |subscription| (subscription.seat, subscription.id.clone()));
        match seat {
            Seat::Here(member) => {
                let (done, outcome) = step::channel();
                self.hub.amend(amendment, move |_, _| Some(member), || done.send(()));
                outcome.await;
            }
            Seat::Away(worker) => {
                self.send(worker, |hub, receipt| {
                    let own = receipt.0.connection;
                    hub.amend(amendment, move |state, _| state.matching.guest(own, &id), || drop(receipt));
                })
                .await;
            }
            Seat::Fed => {
                let Some(feed) = self.feed(number) else { return };
                feed.stake.iter().for_each(|stake| stake.raise(&amendment.added));
                feed.file_stake();
                self.send(feed.worker, |hub, receipt| {
                    hub.amend(amendment, move |_, amendment| feed.amend(amendment), || drop(receipt));
                })
                .await;
            }
        }
    }
}

impl Hub {
    fn amend(
        &self,
        amendment: Amendment,
        member: impl FnOnce(&State, &Amendment) -> Option<u32> + Send + 'static,
        then: impl FnOnce() + Send + 'static,
    ) {
        self.peek(|state| state.matching.announce_clauses(&amendment.added));
        self.enqueue(move |hub, state, _| {
            let member = member(state, &amendment);
            state.matching.amend(member, &amendment);
            hub.publish_interest(state);
            then();
        });
    }
}
