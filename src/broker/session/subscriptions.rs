//! Admits, replaces, pauses and ends a session's subscriptions.

use std::sync::Arc;

use super::Session;
use crate::broker::admission::{Claim, check_consumer};
use crate::broker::edition::Edition;
use crate::broker::matching::Subscriber;
use crate::broker::outlets::Terms;
use crate::engine::{RuleId, Source};
use crate::event::text;
use crate::protocol::{ErrorCode, Failure, GapReason, Spec, Subscribed, Verb};

impl Session {
    /// Adds a subscription, or replaces the one with its id. `edition` was in force when it was
    /// read. The line that `opening` makes is queued before its first delivery.
    pub(crate) fn subscribe(
        &mut self,
        mut spec: Spec,
        edition: &Edition,
        opening: fn(Subscribed) -> Vec<u8>,
    ) -> Result<impl Future<Output = ()> + use<>, Failure> {
        let from = spec.rule.from.as_deref().map(|names| edition.rules.names.resolve(names)).transpose();
        let from = from.map_err(|problem| Failure::from_problem(&problem, Verb::Sub))?;
        let id: Arc<str> = spec.id.take().unwrap_or_else(|| self.unused_id()).into();
        let terms = self.terms(&id, &spec, from.as_deref(), edition)?;
        let (broker, replaced) = (&self.hub.broker, self.number(&id).ok());
        let claim_of = |number: u32| self.hub.peek(|state| state.outlets.subscriptions[number as usize].terms.claim);
        broker.claim(replaced.map(claim_of).as_ref(), &terms.claim)?;
        self.own.has_subscribed = true;
        let (own_id, epoch) = (id.to_string(), broker.epoch.clone());
        let opening = move |seq| opening(Subscribed { id: own_id, epoch, seq });
        Ok(self.port().subscribe(Subscriber::new(id, spec, from, broker.bounds), terms, replaced, opening))
    }

    /// Fails if what the subscription declares does not fit itself, or its lane's deadline.
    fn terms(&self, id: &str, spec: &Spec, from: Option<&[Source]>, edition: &Edition) -> Result<Terms, Failure> {
        let broker = &self.hub.broker;
        let named = spec.rule.lane.as_ref().map(|name| broker.lanes.find(name, 0..0)).transpose();
        let named = named.map_err(|problem| Failure::from_problem(&problem, Verb::Sub))?;
        let rule = |source: &Source| if let Source::Rule(rule) = *source { Some(rule) } else { None };
        let follows: Box<[RuleId]> = from.filter(|_| named.is_none()).into_iter().flatten().filter_map(rule).collect();
        let lane = named.unwrap_or_else(|| edition.highest_lane(self.own.inlet.lane, &follows));
        let deadline = spec.options.deadline.map(|deadline| deadline.length);
        deadline.map(|deadline| broker.check_deadline(lane, deadline)).transpose()?;
        spec.cost.map(|cost| check_consumer(cost, spec.reserve, deadline)).transpose()?;
        let period = spec.rule.correlation.as_ref().and_then(|correlation| correlation.tick());
        let claim = Claim {
            lane,
            worker: self.port().worker_on(lane),
            bytes: Subscriber::footprint_bytes(id, spec, from),
            ticks: period.map_or(0, |period| (1_000_000 / period.0) as u32),
            reserve: spec.reserve.unwrap_or_default(),
        };
        Ok(Terms { options: spec.options, claim, follows })
    }

    fn unused_id(&mut self) -> String {
        loop {
            self.own.chosen += 1;
            let id = self.own.chosen.to_string();
            if !self.connection(|connection| connection.by_id.contains_key(id.as_str())) {
                return id;
            }
        }
    }

    fn number(&self, id: &str) -> Result<u32, Failure> {
        self.connection(|connection| connection.by_id.get(id).copied()).ok_or_else(|| {
            Failure::new(
                ErrorCode::UnknownId,
                format!("this connection has no subscription `{}`", text::excerpt(id.as_bytes())),
            )
        })
    }

    pub(crate) fn unsubscribe(&self, id: &str) -> Result<impl Future<Output = ()> + use<>, Failure> {
        Ok(self.port().end(vec![self.number(id)?], GapReason::Unsubscribed))
    }

    /// Ends all subscriptions. A paused one's queue becomes a gap with `reason`.
    pub(crate) fn end_subscriptions(&self, reason: GapReason) -> impl Future<Output = ()> + use<> {
        let port = self.port();
        let numbers = port.numbers();
        port.end(numbers, reason)
    }

    pub(crate) fn pause(&self, id: &str) -> Result<(), Failure> {
        let number = self.number(id)?;
        self.hub.change(|state| state.outlets.pause(number));
        Ok(())
    }

    /// The `reply` is queued before all that has waited.
    pub(crate) fn resume(&self, id: &str, reply: Vec<u8>) -> Result<(), Failure> {
        let number = self.number(id)?;
        self.hub.change(|state| state.outlets.resume(number, reply));
        Ok(())
    }

    pub(crate) fn has_subscriptions(&self) -> bool {
        self.connection(|connection| !connection.by_id.is_empty())
    }

    /// Whether any subscription has `reserve`.
    pub(crate) fn has_reservations(&self) -> bool {
        self.connection(|connection| connection.census.reserving > 0)
    }
}
