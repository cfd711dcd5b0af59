//! Admits, replaces, pauses and ends a session's subscriptions.

use std::sync::Arc;

use super::Session;
use super::feeds::{Outset, Request};
use crate::auth::Quotas;
use crate::broker::admission::{Claim, check_consumer};
use crate::broker::edition::Edition;
use crate::broker::matching::Subscriber;
use crate::broker::outlets::{Seat, Terms};
use crate::engine::{DAEMON, Source};
use crate::event::text;
use crate::protocol::{Casting, ErrorCode, Failure, GapReason, Overflow, Spec, Subscribed, Verb};

/// For the batch or two that a feed holds however short memory is.
const FEED_BYTES: usize = 16 << 10;

enum Start {
    Live(Subscriber),
    Fed(Box<Request>),
}

/// A shape's state and a feed are not counted as they grow. So under a quota each is held to a part
/// of it, which is taken in advance and returned here.
fn confine(spec: &mut Spec, is_fed: bool, quotas: Quotas) -> usize {
    const PARTS: usize = 16;
    let Some(part) = quotas.memory_bytes.map(|bytes| bytes / PARTS) else { return 0 };
    if is_fed {
        // It holds as much on either side of what it has yet to read.
        spec.options.queue_bytes = spec.options.queue_bytes.min(part / 2);
        return 2 * spec.options.queue_bytes;
    }
    spec.rule.correlation.as_mut().map_or(0, |correlation| correlation.confine(part))
}

impl Session {
    /// Adds a subscription, or replaces the one with its id. `edition` was in force when it was
    /// read. The line that `opening` makes is queued before its first delivery.
    pub(crate) fn subscribe(
        &mut self,
        spec: Spec,
        edition: &Edition,
        opening: fn(Subscribed) -> Vec<u8>,
    ) -> Result<impl Future<Output = Result<(), Failure>> + use<>, Failure> {
        let from = spec.rule.from.as_deref().map(|names| edition.rules.names.resolve(names)).transpose();
        self.subscribe_from(from.map_err(|problem| Failure::from_problem(&problem, Verb::Sub))?, spec, edition, opening)
    }

    /// The same with sources in place of the names in its `from`. They are sorted and distinct.
    pub(crate) fn subscribe_from(
        &mut self,
        from: Option<Vec<Source>>,
        mut spec: Spec,
        edition: &Edition,
        opening: fn(Subscribed) -> Vec<u8>,
    ) -> Result<impl Future<Output = Result<(), Failure>> + use<>, Failure> {
        self.introduce();
        self.depend_on_node()?;
        let (id, casting): (Arc<str>, _) = (self.name(&mut spec).into(), spec.casting.take());
        let (broker, replaced, port) = (&self.hub.broker, self.number(&id).ok(), self.port());
        if let Some(epoch) = spec.epoch.as_ref().filter(|&epoch| *epoch != broker.epoch()) {
            let message = format!(
                "the epoch is `{}`, not `{}`: seq has restarted since",
                broker.epoch(),
                text::excerpt(epoch.as_bytes())
            );
            return Err(Failure::new(ErrorCode::WrongEpoch, message));
        }
        if self.is_multicast(&id) && !spec.options.is_multicast {
            let message = "only a multicast subscription can replace another; UNSUB that first";
            return Err(Failure::new(ErrorCode::BadCommand, message));
        }
        if let Some(schema) = &spec.schema {
            schema
                .check(&broker.registry().1, self.sight())
                .map_err(|message| Failure::new(ErrorCode::Incompatible, message))?;
        }
        let feeding = port.feeding(&mut spec, replaced);
        let account = self.own.inlet.pass.account();
        let held_bytes = account.map_or(0, |account| confine(&mut spec, feeding.is_some(), account.user.quotas));
        let mut terms = self.terms(&id, &spec, from.as_deref(), edition, feeding.is_some())?;
        if let Some(account) = account {
            let old = replaced.and_then(|number| port.subscription(number, |old| old.terms.share.clone()));
            let mut share = account.usage.share(
                (terms.claim.count.into(), terms.claim.bytes + held_bytes),
                old.as_deref(),
                account.user.quotas,
            )?;
            share.is_unbounded =
                account.user.quotas.memory_bytes.is_none() && (terms.is_fed || spec.rule.correlation.is_some());
            terms.share = Some(Arc::new(share));
        }
        let subscriber =
            Subscriber::new(id.clone(), spec, from, (account.map(|account| account.id), self.cause()), broker);
        let start = match (feeding, subscriber) {
            (Some(feeding), subscriber) => {
                let owner =
                    (self.own.inlet.supplier.user.as_deref(), account.and_then(|own| own.user.quotas.subscriptions));
                Start::Fed(Box::new(port.check_feed((*feeding, owner), subscriber, (&terms, replaced), edition)?))
            }
            (None, subscriber) => Start::Live(subscriber),
        };
        broker.claim(replaced.map(|number| port.subscription(number, |old| old.terms.claim)).as_ref(), &terms.claim)?;
        self.own.has_subscribed = true;
        let wanting = broker.want(|| match &start {
            Start::Live(subscriber) => subscriber.wants(),
            Start::Fed(request) => request.plan.subscriber.wants(),
        });
        let (epoch, linked) = (broker.epoch().to_owned(), broker.is_linked());
        let opening = move |Outset { seq, current, unstored }| {
            let (id, reason) = (id.to_string(), casting.as_deref().and_then(Casting::reason));
            let (multicast, later) =
                (casting.as_ref().map(|_| reason.is_none()), matches!(casting.as_deref(), Some(Casting::Deferred)));
            opening(Subscribed { id, epoch, seq, current, unstored, multicast, reason, later, linked })
        };
        Ok(async move {
            let notice = wanting.heeded().await;
            match start {
                Start::Fed(request) => Box::pin(port.subscribe_to_feed(*request, terms, replaced, opening)).await?,
                Start::Live(subscriber) => {
                    if let Some(number) = replaced.filter(|&number| port.subscription(number, |old| old.terms.is_fed)) {
                        Box::pin(port.make_way(number, false)).await;
                        port.subscription(number, |subscription| subscription.seat = Seat::Away(terms.claim.worker));
                    }
                    port.subscribe(subscriber, terms, replaced, |seq| opening(Outset { seq, ..Outset::default() }))
                        .await;
                }
            }
            notice.fulfil();
            Ok(())
        })
    }

    /// Fails if what the subscription declares does not fit itself, its lane's deadline or its user.
    fn terms(
        &self,
        id: &str,
        spec: &Spec,
        from: Option<&[Source]>,
        edition: &Edition,
        is_fed: bool,
    ) -> Result<Terms, Failure> {
        let (broker, pass) = (&self.hub.broker, &self.own.inlet.pass);
        (spec.options.overflow == Overflow::Block).then(|| pass.check_admin()).transpose()?;
        pass.check_rate(spec.reserve)?;
        let named = spec.rule.lane.as_ref().map(|name| broker.lanes.find(name, 0..0)).transpose();
        let named = named.map_err(|problem| Failure::from_problem(&problem, Verb::Sub))?;
        let sources = from.unwrap_or_default();
        let lane =
            named.unwrap_or_else(|| edition.highest_lane(self.own.inlet.lane, sources, |lane| pass.may_use(lane)));
        pass.check_lane(lane, broker)?;
        spec.requires.iter().try_for_each(|&guarantee| broker.check_guarantee(guarantee, lane))?;
        let deadline = spec.options.deadline.map(|deadline| deadline.length);
        deadline.map(|deadline| broker.check_deadline(lane, deadline)).transpose()?;
        spec.cost.map(|cost| check_consumer(cost, spec.reserve, deadline)).transpose()?;
        let period = spec.rule.correlation.as_ref().and_then(|correlation| correlation.tick());
        let claim = Claim {
            lane,
            worker: self.port().worker_on(lane),
            bytes: Subscriber::footprint_bytes(id, spec, from) + usize::from(is_fed) * FEED_BYTES,
            count: spec.clauses.is_none().into(),
            ticks: period.map_or(0, |period| (1_000_000 / period.0) as u32),
            reserve: spec.reserve.unwrap_or_default(),
            is_daemons: self.own.inlet.supplier.user.as_deref() == Some(DAEMON),
        };
        // A feed stays with the thread that has begun to match it.
        let is_following = !is_fed && named.is_none() && sources.iter().any(|source| source.rule().is_some());
        let (from, metered) = (from.map(Box::from), spec.metered.map(Box::new));
        Ok(Terms { options: spec.options, claim, from, is_following, metered, is_fed, share: None })
    }

    /// Gives it an id, unless it has one.
    pub(crate) fn name<'a>(&mut self, spec: &'a mut Spec) -> &'a str {
        spec.id.get_or_insert_with(|| self.unused_id())
    }

    fn unused_id(&mut self) -> String {
        loop {
            self.own.chosen += 1;
            let id = self.own.chosen.to_string();
            if !self.connection(|connection| connection.by_id.get(id.as_str()).is_some()) {
                return id;
            }
        }
    }

    pub(super) fn number(&self, id: &str) -> Result<u32, Failure> {
        self.connection(|connection| connection.by_id.get(id)).ok_or_else(|| {
            Failure::new(
                ErrorCode::UnknownId,
                format!("this connection has no subscription `{}`", text::excerpt(id.as_bytes())),
            )
        })
    }

    pub(crate) fn unsubscribe(&self, id: &str) -> Result<impl Future<Output = ()> + use<>, Failure> {
        let (port, number) = (self.port(), self.number(id)?);
        Ok(async move { port.end(vec![number], GapReason::Unsubscribed).await })
    }

    /// Ends all subscriptions. A paused one's queue becomes a gap with `reason`.
    pub(crate) fn end_subscriptions(&self, reason: GapReason) -> impl Future<Output = ()> + use<> {
        let port = self.port();
        let numbers = port.numbers();
        async move { port.end(numbers, reason).await }
    }

    pub(crate) fn pause(&self, id: &str) -> Result<(), Failure> {
        let number = self.number(id)?;
        if self.is_multicast(id) {
            return Err(Failure::new(
                ErrorCode::BadCommand,
                "a multicast subscription has no queue, and cannot be paused",
            ));
        }
        self.hub.change(|state| state.outlets.pause(number));
        Ok(())
    }

    /// The `reply` is queued before all that has waited.
    pub(crate) fn resume(&self, id: &str, reply: Vec<u8>) -> Result<(), Failure> {
        let number = self.number(id)?;
        self.hub.change(|state| state.outlets.resume(number, reply));
        Ok(())
    }

    pub(crate) fn is_reliable(&self, id: &str) -> Result<bool, Failure> {
        Ok(self.port().subscription(self.number(id)?, |subscription| subscription.terms.options.is_reliable))
    }

    pub(crate) fn has_subscriptions(&self) -> bool {
        self.connection(|connection| !connection.by_id.is_empty())
    }

    /// Whether any subscription has `reserve` or a feed, for which others may be waiting.
    pub(crate) fn has_reservations(&self) -> bool {
        self.connection(|connection| connection.census.reserving + connection.census.fed > 0)
    }
}
