//! One thread's connections and subscriptions, and what each has to write next.

mod connection;
mod expiry;
mod ids;
mod lineup;
mod losses;
mod meter;
mod moving;
mod overflow;
mod staging;
#[cfg(test)]
mod tests;
mod writing;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use slab::Slab;

pub(crate) use connection::CloseReason;
pub(super) use connection::{Census, Connection, Seat, Subscription, Terms};
use lineup::Reply;
pub(super) use losses::Loss;
use losses::Losses;
pub(super) use moving::Luggage;
pub(super) use staging::Pulled;
pub(crate) use writing::{Content, Label, Piece};

use super::queue::{ENTRY_BYTES, Ticket};
use super::record::Run;
use super::{Broker, WorkerId};
use crate::event::{LaneId, Micros};
use crate::protocol::status::Traffic;
use crate::protocol::{Gap, GapReason, Removal};

/// Replies that may wait unread. A reply that is alone may be larger.
const MAX_REPLY_BYTES: usize = 16 << 20;

/// What matching gives a subscription.
pub(super) enum Output {
    /// The reply to its `SUB`.
    Opening(Vec<u8>),
    Run(Run),
    Gap(Gap),
    Removal(Removal),
    /// Its feed has news.
    Ring,
}

pub(super) struct Outlets {
    broker: Arc<Broker>,
    worker: WorkerId,
    lane: LaneId,
    /// These two are boxed, so that growing copies little and leaves no large hole.
    pub(super) connections: Slab<Box<Connection>>,
    pub(super) subscriptions: Slab<Box<Subscription>>,
    pub(super) census: Census,
    /// Of all connections that this thread has had, by the lane of the supplier or subscription.
    pub(super) traffic: Vec<Traffic>,
    pub(super) closed: BTreeMap<CloseReason, u64>,
    pub(super) losses: Losses,
    /// Memory that is not in batches: queue entries, replies, partly written lines.
    pub(super) overhead_bytes: usize,
    /// The connections whose next delivery has a deadline on this lane, and whose sockets are taking output.
    agenda: BTreeSet<(Micros, usize)>,
    /// The subscriptions that hold suppliers back with events that will expire, by when the first does.
    blockers: BTreeSet<(Micros, u32)>,
    /// Ended subscriptions whose queues are empty. A door may yet put a piece back.
    drained: Vec<u32>,
    /// The subscriptions with a stage that have changed since they were last attended to.
    unattended: Vec<u32>,
    /// Those with `batch`, by when the next one is due.
    alarms: BTreeSet<(Micros, u32)>,
}

impl Outlets {
    pub(super) fn new(broker: Arc<Broker>, worker: WorkerId) -> Self {
        let (connections, subscriptions, census, closed, overhead_bytes, agenda, blockers, drained) =
            Default::default();
        let (lane, traffic) = (broker.lane_of(worker), broker.lanes.iter().map(|_| Traffic::default()).collect());
        Self {
            broker,
            worker,
            lane,
            connections,
            subscriptions,
            census,
            traffic,
            closed,
            overhead_bytes,
            agenda,
            blockers,
            drained,
            losses: Losses::new(),
            unattended: Vec::new(),
            alarms: BTreeSet::new(),
        }
    }

    /// Its subscriptions must have been ended. What they still hold is lost.
    pub(super) fn close(&mut self, index: usize) {
        self.discard_output(index);
        self.overhead_bytes -= self.connections.remove(index).unsent_bytes;
    }

    /// For a connection that can no longer be written to.
    pub(super) fn discard_output(&mut self, index: usize) {
        for number in self.connections[index].lineup.waiting() {
            self.update(number, |subscription, _| {
                subscription.queue.trim(0, GapReason::Overflow);
                while subscription.queue.pop(None).is_some() {}
            });
        }
        self.change_connection(index, |connection| connection.lineup.discard_replies());
        self.free_drained();
    }

    /// Counts events that a connection has sent.
    #[inline]
    pub(super) fn count_input(&mut self, index: usize, traffic: Traffic) {
        let connection = &mut self.connections[index];
        connection.traffic += traffic;
        self.traffic[connection.home.index()] += traffic;
    }

    pub(super) fn reply(&mut self, index: usize, line: Vec<u8>) {
        self.push_reply(index, line, false);
    }

    fn push_reply(&mut self, index: usize, line: Vec<u8>, is_opening: bool) -> Ticket {
        let ticket = self.change_connection(index, |connection| {
            let ticket = connection.ticket.take();
            if connection.stalled && connection.lineup.reply_bytes() > MAX_REPLY_BYTES {
                connection.condemn(CloseReason::UnreadReplies);
            } else {
                connection.lineup.push_reply(Reply { ticket, line, is_opening });
                connection.fresh += 1;
                connection.wake();
            }
            ticket
        });
        self.weigh_connection(index);
        ticket
    }

    #[inline]
    pub(super) fn accept(&mut self, number: u32, output: Output) {
        match output {
            Output::Run(run) => self.push(number, run),
            Output::Gap(gap) => self.push_gap(number, gap),
            Output::Removal(removal) => {
                let Subscription { connection, id, .. } = &*self.subscriptions[number as usize];
                self.reply(*connection, removal.notice(id));
            }
            Output::Ring => self.update(number, |_, _| {}),
            Output::Opening(line) => {
                let ticket = self.push_reply(self.subscriptions[number as usize].connection, line, true);
                let subscription = &mut self.subscriptions[number as usize];
                (subscription.opened, subscription.has_begun) = (ticket, true);
            }
        }
    }

    /// It is to be matched by the thread that its terms name.
    pub(super) fn add(&mut self, connection: usize, id: Arc<str>, terms: Terms) -> u32 {
        let (queue, paused, ended, opened, not_before, listed, hold, expiry) = Default::default();
        let seat = if terms.is_fed { Seat::Fed } else { Seat::Away(terms.claim.worker) };
        let number = self.insert(Subscription {
            stage: None,
            noted_losses: 0,
            connection,
            id,
            terms,
            seat,
            queue,
            paused,
            has_begun: false,
            ended,
            opened,
            not_before,
            listed,
            hold,
            expiry,
        });
        self.fit_meter(number);
        number
    }

    /// Enters a subscription in all that derives from it, but for what derives from its queue.
    fn insert(&mut self, subscription: Subscription) -> u32 {
        let (index, id, ended) = (subscription.connection, subscription.id.clone(), subscription.ended);
        let number = self.subscriptions.insert(Box::new(subscription)) as u32;
        if !ended {
            self.connections[index].by_id.insert(id, number);
            self.count(number, 1);
        }
        number
    }

    fn count(&mut self, number: u32, step: i32) {
        let Subscription { connection, terms, .. } = &*self.subscriptions[number as usize];
        let connection = &mut self.connections[*connection];
        connection.census.count(terms, step);
        self.census.count(terms, step);
        if terms.options.deadline.is_some() || terms.claim.lane != connection.home {
            connection.lineup.use_ranks(|waiting| self.subscriptions[waiting as usize].listed);
        }
    }

    /// Gives a subscription new terms. It keeps its queue.
    pub(super) fn change(&mut self, number: u32, terms: Terms) {
        let subscription = &self.subscriptions[number as usize];
        self.traffic[subscription.lane().index()].queued -= subscription.tally().queued;
        self.traffic[terms.claim.lane.index()].queued += subscription.tally().queued;
        self.count(number, -1);
        // The hold is for the old lane.
        self.update(number, |subscription, _| (subscription.terms, subscription.hold) = (terms, None));
        self.count(number, 1);
        self.fit_meter(number);
        self.book_expiry(number);
        self.enforce(number);
    }

    /// What is queued is still written, unless the subscription is paused.
    pub(super) fn end(&mut self, number: u32, reason: GapReason) {
        self.dismantle(number, reason);
        self.count(number, -1);
        let subscription = &self.subscriptions[number as usize];
        self.connections[subscription.connection].by_id.remove(&subscription.id);
        self.update(number, |subscription, _| {
            if std::mem::take(&mut subscription.paused) {
                subscription.queue.trim(0, reason);
            }
            subscription.ended = true;
        });
        self.free_drained();
    }

    pub(super) fn pause(&mut self, number: u32) {
        self.update(number, |subscription, _| subscription.paused = true);
        self.enforce(number);
    }

    /// The `reply` comes first, so that it does not wait behind all that was queued.
    pub(super) fn resume(&mut self, number: u32, reply: Vec<u8>) {
        let Subscription { connection, paused, .. } = *self.subscriptions[number as usize];
        let opened = self.push_reply(connection, reply, paused);
        if self.subscriptions[number as usize].held().is_some() {
            self.update(number, |subscription, _| subscription.paused = false);
        } else if paused {
            self.update(number, |subscription, ticket| {
                (subscription.paused, subscription.opened, subscription.not_before) = (false, opened, ticket.take());
            });
            self.enforce(number);
        }
    }

    fn free_drained(&mut self) {
        for number in self.drained.drain(..) {
            if self.subscriptions.get(number as usize).is_some_and(|drained| drained.queue.len() == 0) {
                self.subscriptions.remove(number as usize);
            }
        }
    }

    /// Every change to what a connection holds, or to whether it is stalled, goes through here.
    #[inline]
    fn change_connection<T>(&mut self, index: usize, change: impl FnOnce(&mut Connection) -> T) -> T {
        let connection = &mut self.connections[index];
        let before = connection.held_bytes();
        let outcome = change(connection);
        self.overhead_bytes = self.overhead_bytes + connection.held_bytes() - before;
        self.book(index);
        outcome
    }

    /// Keeps a connection's entry in the agenda.
    #[inline]
    fn book(&mut self, index: usize) {
        let connection = &mut self.connections[index];
        let due = connection.lineup.due(self.lane).filter(|_| !connection.stalled);
        if due != connection.due {
            std::mem::replace(&mut connection.due, due).map(|old| self.agenda.remove(&(old, index)));
            self.agenda.extend(due.map(|due| (due, index)));
        }
    }

    /// Every change to a subscription goes through here, which keeps all that derives from it.
    fn update<T>(&mut self, number: u32, change: impl FnOnce(&mut Subscription, &mut Ticket) -> T) -> T {
        let subscription = &mut self.subscriptions[number as usize];
        let (index, entries, before) = (subscription.connection, subscription.entries(), subscription.tally());
        let connection = &mut self.connections[index];
        let bytes = subscription.terms.share.as_ref().map(|_| subscription.queued_bytes());
        let outcome = change(subscription, &mut connection.ticket);
        let after = subscription.tally();
        if let Some((share, before)) = subscription.terms.share.as_ref().zip(bytes) {
            share.resize_queue(before, subscription.queued_bytes());
        }
        if let Some(stage) = &mut subscription.stage
            && !std::mem::replace(&mut stage.is_unattended, true)
        {
            self.unattended.push(number);
        }

        self.overhead_bytes = self.overhead_bytes + subscription.entries() * ENTRY_BYTES - entries * ENTRY_BYTES;
        for traffic in [&mut connection.traffic, &mut self.traffic[subscription.lane().index()]] {
            traffic.delivered = traffic.delivered + after.delivered - before.delivered;
            traffic.lost += after.lost - before.lost;
            traffic.queued = traffic.queued + after.queued - before.queued;
            traffic.late += after.late - before.late;
        }
        if subscription.ended && subscription.queue.len() == 0 {
            self.drained.push(number);
        }
        let (rank, may_hold) = (subscription.rank(number), subscription.blocks() || subscription.hold.is_some());
        if rank != subscription.listed {
            if subscription.listed.is_none() {
                connection.wake();
            }
            connection.lineup.relist(std::mem::replace(&mut subscription.listed, rank), rank);
            self.book(index);
        }
        if may_hold {
            self.update_hold(number);
        }
        outcome
    }
}
