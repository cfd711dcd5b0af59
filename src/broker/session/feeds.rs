//! Starts, replaces and settles the subscriptions that draw from feeds.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::port::Port;
use crate::broker::access::UserId;
use crate::broker::feed::{Feed, Plan, Sharing, Tap, full_name};
use crate::broker::groups::{Application, Kind};
use crate::broker::matching::Subscriber;
use crate::broker::outlets::{Output, Seat, Terms};
use crate::broker::{Edition, WorkerId};
use crate::engine::{RuleId, Source, View};
use crate::event::{Seq, Timestamp};
use crate::protocol::{ErrorCode, Failure, Feeding, GapReason, Overflow, Spec};

/// A subscription to a feed that has been found valid.
pub(super) struct Request {
    name: Option<String>,
    pub(super) plan: Plan,
    /// In place of the plan's `after`.
    since: Option<Timestamp>,
    /// Those whose current values come first.
    rules: Vec<RuleId>,
    likeness: u32,
    /// The group that it joins with a feed of its own.
    broadcast: Option<String>,
}

/// What the reply to `SUB` tells of where a subscription starts.
#[derive(Default)]
pub(super) struct Outset {
    pub(super) seq: Seq,
    pub(super) current: Option<usize>,
    pub(super) unstored: Option<Seq>,
}

impl Port {
    pub(super) fn feed(&self, number: u32) -> Option<Arc<Feed>> {
        self.subscription(number, |subscription| subscription.tap().map(|tap| tap.feed.clone()))
    }

    /// What `spec` asks of a feed. One that replaces a subscription which is behind needs a feed
    /// though it asks for none, so that no event falls between the two.
    pub(super) fn feeding(&self, spec: &mut Spec, replaced: Option<u32>) -> Option<Box<Feeding>> {
        let is_private = |number| {
            self.subscription(number, |old| {
                !old.terms.options.is_multicast && old.tap().is_some_and(|tap| !tap.is_named())
            })
        };
        let goes_on =
            self.hub.broker.has_journal() && spec.rule.correlation.is_none() && replaced.is_some_and(is_private);
        spec.feeding.take().or_else(|| goes_on.then(Box::default))
    }

    /// `owner` is its user, and how many durables that may have.
    pub(super) fn check_feed(
        &self,
        (feeding, owner): (Feeding, (Option<&str>, Option<usize>)),
        subscriber: Subscriber,
        (terms, replaced): (&Terms, Option<u32>),
        edition: &Edition,
    ) -> Result<Request, Failure> {
        let broker = &self.hub.broker;
        if let Some(key) = feeding.needs_journal.filter(|_| !broker.has_journal()) {
            let message =
                format!("`{key}` needs a journal, and this daemon has none; give it [journal] path, or --journal");
            return Err(Failure::new(ErrorCode::NoJournal, message));
        }
        let since = feeding.since.as_ref().map(|since| since.resolve(Timestamp::now(), &edition.environment.zone));
        let after = since.and_then(Result::ok);
        // Before anything is replaced. A node may only be behind the one that its client has come from.
        (!broker.is_node()).then(|| self.check_since(after)).transpose()?;
        let keeper = |source: &Source| match *source {
            Source::Rule(rule) => edition.keeper(rule).map(|_| rule),
            Source::Suppliers => {
                Err(Failure::new(ErrorCode::BadRule, "`current` reads rules that have `keep_latest`, not `suppliers`"))
            }
        };
        let rules = subscriber
            .sifter()
            .from
            .iter()
            .flatten()
            .filter(|_| feeding.current)
            .map(keeper)
            .collect::<Result<_, _>>()?;
        let sharing = match (&feeding.group, feeding.standby) {
            (None, _) => Sharing::Alone,
            (Some(_), true) => Sharing::Standby,
            (Some(_), false) => Sharing::Shared,
        };
        let (worker, queue_bytes) = (terms.claim.worker, terms.options.queue_bytes);
        let sources = subscriber.sifter().from.unwrap_or_default();
        let rule_names =
            sources.iter().filter_map(Source::rule).map(|rule| edition.rules.names.name(rule).to_owned()).collect();
        let plan = Plan {
            subscriber,
            rule_names,
            worker,
            sharing,
            queue_bytes,
            after,
            has_current: feeding.current,
            stake: None,
        };
        let name = feeding.name().map(|name| full_name(owner.0, name));
        if let Some(name) = &name {
            self.hub.peek(|state| {
                let leaving = replaced.and_then(|number| state.outlets.subscriptions[number as usize].tap());
                broker.register.check(name, &plan, leaving)
            })?;
            if !broker.register.has(name) {
                broker.check_writable()?;
                if let Some(most) = owner.1.filter(|&most| broker.register.list(owner.0).len() >= most) {
                    let message = format!("the user may have {most} durables (max_subscriptions); FORGET one");
                    return Err(Failure::new(ErrorCode::Limit, message));
                }
            }
        }
        let likeness = crc32fast::hash(feeding.likeness.as_bytes());
        let broadcast = feeding.broadcast.map(|group| full_name(owner.0, &group));
        let shared =
            name.as_ref().filter(|_| broker.is_node() || sharing != Sharing::Alone).map(|name| (name, sharing.kind()));
        for (group, kind) in shared.into_iter().chain(broadcast.as_ref().map(|group| (group, Kind::Broadcast))) {
            let is_member =
                |number| self.subscription(number, |old| old.tap().is_some_and(|tap| tap.is_enrolled_in(group)));
            broker.groups.check(group, (kind, likeness), replaced.is_some_and(is_member))?;
        }
        Ok(Request { name, plan, since: since.and_then(Result::err), rules, likeness, broadcast })
    }

    fn check_since(&self, after: Option<Seq>) -> Result<(), Failure> {
        let latest = self.hub.broker.order.lock().machine.seq();
        let Some(after) = after.filter(|&after| after > latest) else { return Ok(()) };
        let message =
            format!("`since` is {}, and seq has only got to {}; is it from another epoch?", after.0, latest.0);
        Err(Failure::new(ErrorCode::BadRule, message))
    }

    /// Takes a subscription that is being replaced off its feed, or stops matching for it. It keeps its
    /// queue. Returns the event after which the new one goes on, if that `continues`.
    pub(super) async fn make_way(&self, number: u32, continues: bool) -> Option<Seq> {
        self.settle_feeds(&[number]).await;
        let after = match self.subscription(number, |old| old.seat) {
            Seat::Fed => self
                .subscription(number, |old| old.tap().filter(|tap| continues && !tap.is_named()).map(Tap::hand_over)),
            _ => Some(self.unseat_one(number).await),
        };
        self.hub.change(|state| state.outlets.detach(number, GapReason::Unsubscribed));
        after.filter(|_| continues)
    }

    pub(super) async fn subscribe_to_feed(
        self,
        mut request: Request,
        mut terms: Terms,
        replaced: Option<u32>,
        opening: impl FnOnce(Outset) -> Vec<u8>,
    ) -> Result<(), Failure> {
        let (broker, is_group) = (&self.hub.broker, request.plan.sharing != Sharing::Alone);
        request.plan.stake =
            broker.stake(request.name.as_deref()).inspect(|stake| stake.raise(request.plan.subscriber.filters()));
        let unstored = self.last_unstored(&request, replaced);
        if is_group && broker.has_journal() {
            terms.options.overflow = Overflow::CatchUp;
        }
        let number = match replaced {
            None => self.hub.change(|state| state.outlets.add(self.index, request.plan.subscriber.id().clone(), terms)),
            Some(number) => {
                let is_member = |tap: &&Tap| {
                    request.name.as_ref().is_some_and(|name| broker.register.is_member(name, &request.plan, tap))
                };
                let position = self.subscription(number, |old| old.tap().filter(is_member).map(Tap::position));
                if position.is_none() {
                    let continued = self.make_way(number, broker.has_journal() && !request.plan.has_current).await;
                    request.plan.after = request.plan.after.or(continued);
                }
                self.subscription(number, |subscription| subscription.seat = Seat::Fed);
                self.hub.change(|state| state.outlets.change(number, terms));
                // A member that asks for the same group again keeps its place and its share.
                if let Some(position) = position {
                    self.hub.change(|state| {
                        state
                            .outlets
                            .accept(number, Output::Opening(opening(Outset { seq: position, ..Outset::default() })))
                    });
                    return Ok(());
                }
                number
            }
        };
        let (tap, current) = match self.join(request).await {
            Ok(joined) => joined,
            Err(failure) => {
                self.end(vec![number], GapReason::Unsubscribed).await;
                return Err(failure);
            }
        };
        let seq = tap.position();
        let line = opening(Outset { seq, current, unstored: unstored.filter(|&last| last > seq) });
        self.hub.change(|state| {
            state.outlets.accept(number, Output::Opening(line));
            state.outlets.attach(number, tap);
        });
        Ok(())
    }

    /// The last event that the journal may lack for it, now that its stake is raised.
    fn last_unstored(&self, request: &Request, replaced: Option<u32>) -> Option<Seq> {
        let (broker, filters) = (&self.hub.broker, Vec::from_iter(request.plan.subscriber.filters()));
        let was_staked = || match request.name.as_ref().filter(|name| broker.register.has(name)) {
            Some(durable) => broker.has_stored_for(durable, &filters),
            None if request.plan.after.is_some() || request.since.is_some() => false,
            // It begins now, or where the one that it replaces has got to.
            None => (replaced.and_then(|number| self.feed(number)))
                .is_none_or(|old| old.stake.as_ref().is_some_and(|stake| stake.covers(&filters))),
        };
        broker.last_unstored(&filters).filter(|_| !was_staked())
    }

    async fn join(&self, request: Request) -> Result<(Tap, Option<usize>), Failure> {
        let (broker, Request { name, mut plan, since, rules, likeness, broadcast }) = (&self.hub.broker, request);
        if let Some(time) = since {
            plan.after = Some(self.seq_before(time, plan.worker).await?);
        }
        if self.check_since(plan.after).is_err() {
            broker.synced().await?;
            self.check_since(plan.after)?;
        }
        let is_new = name.as_ref().is_some_and(|name| !broker.register.has(name));
        let bell = (self.connection(|connection| connection.relay().courier()), plan.subscriber.id().clone());
        let (latest, user) = (broker.order.lock().machine.seq(), plan.subscriber.sifter().user);
        let (kind, after) = (plan.sharing.kind(), broker.is_node().then(|| plan.after.unwrap_or(latest)));
        let apply = |group: &str, kind, after| {
            let name = self.connection(|connection| connection.supplier.name.clone());
            Application { group: group.into(), kind, likeness, name, after }
        };
        let mut tap = match &name {
            Some(name) => broker.register.join(broker, (name, latest), plan, bell)?,
            None => Tap::private(broker, plan, bell),
        };
        self.in_order_on(tap.feed.worker, |_| {}).await;
        if let Some(name) = name.as_ref().filter(|_| broker.is_node() || kind != Kind::Alone) {
            tap.enrol(apply(name, kind, after)).await?;
        }
        if let Some(name) = name.filter(|_| tap.feed.stake.is_none()) {
            broker.unfile_stake(name.into());
        }
        if !broker.is_node() && (tap.feed.file_stake() || is_new) {
            broker.synced().await?;
        }
        let current = if rules.is_empty() { None } else { Some(self.show_current(&tap.feed, &rules, user).await) };
        // Last, so that the view with which it joins is among its events.
        if let Some(group) = broadcast {
            tap.enrol(apply(&group, Kind::Broadcast, None)).await?;
        }
        Ok((tap, current))
    }

    /// Returns how many of the values `user` may see.
    async fn show_current(&self, feed: &Arc<Feed>, rules: &[RuleId], user: Option<UserId>) -> usize {
        let (broker, mut view) = (&self.hub.broker, View::default());
        let seq = {
            let order = broker.order.lock();
            rules.iter().filter_map(|&rule| order.machine.view(rule)).for_each(|own| view.join(own));
            order.machine.seq()
        };
        let count = broker.count_visible(&view, user, feed.worker).await;
        feed.show(view, seq);
        count
    }

    /// The event after which those that have arrived from `time` on begin.
    async fn seq_before(&self, time: Timestamp, worker: WorkerId) -> Result<Seq, Failure> {
        let (broker, (sender, found)) = (&self.hub.broker, oneshot::channel());
        let Some(storage) = &broker.storage else { return Ok(Seq(0)) };
        let (_what_is_on_disk_will_do, shelf) = (broker.on_disk().await, storage.shelf.clone());
        broker.readers.send(broker, worker, move |desk| drop(sender.send(shelf.seq_before(time, &mut desk.buffer))));
        let found = found.await.expect("a reader outlives its jobs");
        found.map_err(|error| Failure::new(ErrorCode::Storage, format!("the journal cannot be read: {error}")))
    }

    /// Has `worker` do `step` once it has matched every event so far. It is told the last one.
    async fn in_order_on(&self, worker: WorkerId, step: impl FnOnce(Seq) + Send + 'static) {
        self.send(worker, |hub, receipt| {
            hub.enqueue(move |_, _, (seq, _)| {
                step(seq);
                drop(receipt);
            });
        })
        .await;
    }

    /// Has the feeds of these subscriptions take in every event so far.
    pub(super) async fn settle_feeds(&self, numbers: &[u32]) {
        if self.connection(|connection| connection.census.fed == 0) {
            return;
        }
        let mut feeds: Vec<Arc<Feed>> = numbers.iter().filter_map(|&number| self.feed(number)).collect();
        feeds.sort_by_key(|feed| feed.worker);
        for together in feeds.chunk_by(|left, right| left.worker == right.worker).map(<[_]>::to_vec) {
            self.in_order_on(together[0].worker, move |seq| together.iter().for_each(|feed| feed.pass(seq))).await;
        }
    }

    pub(super) async fn catch_up_feeds(&self) {
        if self.connection(|connection| connection.census.fed > 0) {
            Box::pin(self.settle_feeds(&self.numbers())).await;
        }
    }
}
