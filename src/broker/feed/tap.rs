//! A subscription's end of a feed.

use std::sync::Arc;

use super::circle::SHORT_WINDOW_BYTES;
use super::{Feed, Plan, Sharing, State};
use crate::broker::groups::{Application, Enrolment, Kind};
use crate::broker::relay::Courier;
use crate::broker::{Broker, Item};
use crate::event::Seq;
use crate::protocol::{Dismissal, ErrorCode, Failure, GapReason, Removal};

/// Dropping it leaves the feed.
pub(in crate::broker) struct Tap {
    pub(in crate::broker) feed: Arc<Feed>,
    pub(super) member: u64,
    /// They end after it has left the feed, which has then told how far it got.
    enrolments: Vec<Enrolment>,
    is_broadcast: bool,
}

#[derive(Default)]
pub(in crate::broker) struct Draw {
    pub(in crate::broker) items: Vec<Item>,
    pub(in crate::broker) removals: Vec<Removal>,
    /// Told once.
    pub(in crate::broker) dismissal: Option<Dismissal>,
}

impl Tap {
    pub(super) fn new(feed: Arc<Feed>, member: u64) -> Self {
        Self { feed, member, enrolments: Vec::new(), is_broadcast: false }
    }

    /// For a feed that has no name. `bell` is its connection, and its id there.
    pub(in crate::broker) fn private(broker: &Arc<Broker>, plan: Plan, bell: (Courier, Arc<str>)) -> Self {
        let feed = Feed::start(broker, plan, None);
        let member = feed.state.lock().circle.join(bell);
        Self::new(feed, member)
    }

    /// Its feed must be being matched.
    pub(in crate::broker) async fn enrol(&mut self, application: Application) -> Result<(), Failure> {
        self.is_broadcast |= application.kind == Kind::Broadcast;
        self.enrolments.push(self.feed.broker.enrol((&self.feed, self.member), application).await?);
        Ok(())
    }

    /// Its groups will be told that it has missed its heartbeats, and not that it has left.
    pub(in crate::broker) fn suspect(&mut self) {
        self.enrolments.iter_mut().for_each(|enrolment| enrolment.is_suspected = true);
    }

    /// For one that has been dismissed, and stays subscribed.
    pub(in crate::broker) fn resign(&mut self) {
        self.enrolments.clear();
    }

    pub(in crate::broker) fn is_enrolled_in(&self, group: &str) -> bool {
        self.enrolments.iter().any(|enrolment| *enrolment.group == *group)
    }

    pub(in crate::broker) fn takes_acks(&self) -> bool {
        self.is_named() || self.is_broadcast
    }

    /// Whether it is a durable's or a group's.
    pub(in crate::broker) fn is_named(&self) -> bool {
        self.feed.position.is_some() || self.feed.sharing != Sharing::Alone
    }

    /// It sees everything after this.
    pub(in crate::broker) fn position(&self) -> Seq {
        let state = self.feed.state.lock();
        self.feed.position.as_ref().map_or(state.stock.began, |position| position.seq().max(state.stock.began))
    }

    /// Takes up to `appetite` events or, if it `is_greedy` and has no history left, all.
    pub(in crate::broker) fn draw(&self, appetite: u64, is_greedy: bool) -> Draw {
        let state = &mut *self.feed.state.lock();
        let mut left = if is_greedy && !state.stock.has_hole() { u64::MAX } else { appetite };
        let Some(member) = state.circle.member(self.member) else { return Draw::default() };
        (member.appetite, member.is_rung) = (left.saturating_sub(member.dealt.tally.queued), true);
        self.feed.pump(state);
        let (dismissal, mut handed) = (state.circle.dismissal, state.circle.handed);
        let Some(member) = state.circle.member(self.member) else { return Draw::default() };
        let items: Vec<Item> = std::iter::from_fn(|| member.dealt.pass_on(&mut left)).collect();
        for item in &items {
            member.drawn = member.drawn.max(item.last_seq());
            (self.feed.sharing != Sharing::Alone).then(|| member.unacknowledged.add(item.clone()));
        }
        (member.is_rung, handed) = (false, handed.max(member.drawn));
        let removals = std::mem::take(&mut member.removals);
        state.circle.handed = handed;
        if dismissal.is_some() {
            state.circle.leave(self.member);
        }
        Draw { items, removals, dismissal }
    }

    /// Whether something up to `seq` will come to it without anybody's acknowledgement.
    pub(in crate::broker) fn is_owed_through(&self, seq: Seq) -> bool {
        let state = &mut *self.feed.state.lock();
        let synced = self.feed.broker.storage.as_ref().map_or(seq, |storage| storage.log.synced_seq());
        let (has_more, is_blocked) =
            (state.circle.has_returned() || state.stock.has_through(seq.min(synced)), state.circle.is_blocked);
        let is_next = self.feed.sharing == Sharing::Shared || state.circle.primary() == Some(self.member);
        let Some(member) = state.circle.member(self.member).filter(|_| !state.is_over) else { return false };
        let is_held_up = self.feed.sharing != Sharing::Alone && is_blocked && member.appetite > 0;
        member.dealt.first().is_some_and(|first| first.first_seq() <= seq) || (has_more && is_next && !is_held_up)
    }

    pub(in crate::broker) fn acknowledge(&self, seq: Seq) -> Result<(), Failure> {
        self.feed.change(|state| {
            if let Some(dismissal) = state.circle.dismissal {
                return Err(Failure::new(ErrorCode::Superseded, dismissal.message()));
            }
            let began = self.feed.position.as_ref().map_or(state.stock.began, |position| position.seq());
            let Some(member) = state.circle.member(self.member).filter(|member| seq <= member.drawn.max(began)) else {
                return Err(Failure::new(
                    ErrorCode::BadCommand,
                    format!("seq {} has not been delivered to this subscription", seq.0),
                ));
            };
            member.acknowledge(seq);
            self.feed.keep_position(state);
            Ok(())
        })
    }

    pub(in crate::broker) fn is_group(&self) -> bool {
        self.feed.sharing != Sharing::Alone
    }

    /// The last event before all that it holds. `queued` is the first in its subscription's backlog.
    fn held_after(&self, state: &mut State, queued: Option<Seq>) -> Seq {
        let first =
            queued.or(state.circle.member(self.member).and_then(|member| Some(member.dealt.first()?.first_seq())));
        first.map_or_else(|| state.stock.empty_through(), Seq::previous)
    }

    /// For one that is no group's: what [`rewind`](Self::rewind) would free in the feed. `None` if it cannot be done.
    pub(in crate::broker) fn rewindable_bytes(&self, queued: Option<Seq>) -> Option<usize> {
        let state = &mut *self.feed.state.lock();
        let after = self.held_after(state, queued);
        let dealt = state.circle.member(self.member)?.dealt.bytes();
        state.stock.can_rewind(after).then(|| dealt + state.stock.bytes())
    }

    /// Drops what it holds, to read that from the journal again, and the backlog with it.
    pub(in crate::broker) fn rewind(&self, queued: Option<Seq>) {
        self.feed.change(|state| {
            let after = self.held_after(state, queued);
            state.circle.member(self.member).into_iter().for_each(|member| {
                member.dealt.clear();
                member.appetite = 0;
            });
            state.stock.rewind(after);
        });
    }

    /// For a group's: lets the others have what it has not drawn, and the last `unsent` events that it has.
    pub(in crate::broker) fn give_back(&self, unsent: u64) {
        self.feed.change(|state| {
            state.circle.take_back(self.member, unsent);
            state.circle.ring();
        });
    }

    /// For a group's: what it holds, if it `is_behind` or has long acknowledged nothing.
    pub(in crate::broker) fn hoarded_bytes(&self, is_behind: bool) -> usize {
        let held = self.feed.state.lock().circle.member(self.member).map_or(0, |member| member.held_bytes());
        if is_behind || held >= SHORT_WINDOW_BYTES { held } else { 0 }
    }

    /// Leaves the feed. If nobody else will get them, returns all that it has in memory and a gap for the rest.
    pub(in crate::broker) fn leave(self, reason: GapReason) -> Option<Vec<Item>> {
        self.feed.change(|state| {
            self.feed.keep_position(state);
            state.poll = None;
            let is_last = self.feed.position.is_none() && state.circle.members.len() <= 1;
            let left = is_last.then(|| match state.is_over {
                // After a hand-over the next feed has all that this one still holds, and a deleted group owes nothing.
                true => Vec::new(),
                false => [state.circle.undrawn(), state.stock.drain(reason)].concat(),
            });
            self.depart(state);
            left
        })
    }

    fn depart(&self, state: &mut State) {
        self.feed.keep_position(state);
        state.circle.leave(self.member);
        state.circle.ring();
        if state.circle.members.is_empty() && !state.is_over {
            self.feed.end(state);
        }
    }

    /// For a feed without a name: the event after which another must go on. This one gives no more.
    pub(in crate::broker) fn hand_over(&self) -> Seq {
        let state = &mut *self.feed.state.lock();
        let after = self.held_after(state, None).max(state.stock.began);
        state.circle.leave(self.member);
        self.feed.end(state);
        after
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        self.feed.change(|state| self.depart(state));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::broker::matching::Subscriber;
    use crate::broker::outlets::Output;
    use crate::broker::quench::Cause;
    use crate::broker::relay::Relay;
    use crate::broker::{WorkerId, testing};
    use crate::protocol::Spec;

    #[test]
    fn what_is_dealt_and_not_drawn_is_left_to_the_feed_that_takes_over() {
        let (broker, spec) = (testing::broker(""), Spec::of_clauses("a", Vec::new(), None));
        let plan = Plan {
            subscriber: Subscriber::new("a".into(), spec, None, (None, Cause::Rule), &broker),
            rule_names: Vec::new(),
            worker: WorkerId(0),
            sharing: Sharing::Alone,
            queue_bytes: 1 << 20,
            after: None,
            has_current: false,
            stake: None,
        };
        let tap = Tap::private(&broker, plan, (Relay::new(1).courier(), "a".into()));
        let accept = |seq| tap.feed.accept(Output::Run(testing::run_of([(seq, 0)], &broker.memory)));
        accept(1);
        assert_eq!(tap.draw(10, false).items.len(), 1);
        accept(2);
        assert_eq!(tap.hand_over(), Seq(1));
        accept(3);
        assert_eq!(tap.leave(GapReason::Unsubscribed).map(|rest| rest.len()), Some(0));
    }
}
