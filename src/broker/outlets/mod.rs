//! One thread's connections and subscriptions, and what each has to write next.

mod overflow;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

use hashbrown::HashMap;
use slab::Slab;

use super::gate::Hold;
use super::queue::{ENTRY_BYTES, Item, Queue, Ticket};
use super::{Broker, WorkerId};
use crate::event::{LaneId, Supplier};
use crate::protocol::status::Traffic;
use crate::protocol::{GapReason, Options, Overflow};

/// Replies that may wait unread. A reply that is alone may be larger.
const MAX_REPLY_BYTES: usize = 16 << 20;
const REPLY_OVERHEAD: usize = 64;

/// Why a connection ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CloseReason {
    /// The client finished, and had no subscriptions.
    Finished,
    /// The client went away.
    Vanished,
    /// It missed its heartbeats, or its UDP session ran out.
    Timeout,
    /// A queue with `overflow = "disconnect"` was full.
    Overflow,
    UnreadReplies,
    /// What it had not read could not be kept within `limits.memory`.
    Memory,
    Shutdown,
}

impl CloseReason {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Finished => "finished",
            Self::Vanished => "vanished",
            Self::Timeout => "timeout",
            Self::Overflow => "overflow",
            Self::UnreadReplies => "unread_replies",
            Self::Memory => "memory",
            Self::Shutdown => "shutdown",
        }
    }
}

/// What a door needs to know of a subscription in order to write for it.
#[derive(Clone)]
pub(crate) struct Label {
    pub(crate) id: Rc<str>,
    pub(crate) meta: bool,
    /// How many deliveries came before this piece.
    pub(crate) delivered: u64,
    pub(super) number: u32,
}

/// The next thing that a connection should write.
pub(crate) struct Piece {
    ticket: Ticket,
    pub(crate) content: Content,
}

pub(crate) enum Content {
    /// One line, as the door gave it.
    Reply(Vec<u8>),
    Delivery(Label, Item),
}

pub(super) struct Subscription {
    pub(super) connection: usize,
    pub(super) id: Rc<str>,
    pub(super) options: Options,
    pub(super) queue: Queue,
    pub(super) paused: bool,
    /// It matches no more, and goes once its queue is written.
    pub(super) ended: bool,
    pub(super) reserved_bytes: usize,
    /// What was queued during a pause is written after the reply that ends it.
    not_before: Ticket,
    /// Its key in its connection's `ready`.
    listed: Option<Ticket>,
    hold: Option<Hold>,
}

#[derive(Default)]
pub(super) struct Connection {
    pub(super) id: u64,
    pub(super) door: &'static str,
    pub(super) supplier: Arc<Supplier>,
    pub(super) traffic: Traffic,
    pub(super) by_id: HashMap<Rc<str>, u32>,
    /// How many of its subscriptions have `overflow = "block"`.
    pub(super) blocking: usize,
    pub(super) waker: Option<Waker>,
    /// Set when the broker wants the connection closed.
    pub(super) verdict: Option<CloseReason>,
    pub(super) is_reading: bool,
    /// Pieces added since the door last began to write.
    pub(super) fresh: usize,
    /// Its socket has been full, and it has not caught up since. Only then do limits on queues
    /// apply: a consumer that keeps up loses nothing to the size of a burst.
    stalled: bool,
    /// The subscriptions that have something to write, by their first ticket.
    ready: BTreeSet<(Ticket, u32)>,
    replies: VecDeque<(Ticket, Vec<u8>)>,
    reply_bytes: usize,
    /// What the door holds of a line that was only partly written.
    unsent_bytes: usize,
}

pub(super) struct Outlets {
    broker: Arc<Broker>,
    worker: WorkerId,
    lane: LaneId,
    pub(super) connections: Slab<Connection>,
    pub(super) subscriptions: Slab<Subscription>,
    /// Of all connections that this thread has had.
    pub(super) traffic: Traffic,
    pub(super) closed: BTreeMap<CloseReason, u64>,
    /// Memory that is not in batches: queue entries, replies, partly written lines.
    pub(super) overhead_bytes: usize,
    ticket: Ticket,
    /// Ended subscriptions whose queues are empty. A door may yet put a piece back.
    drained: Vec<u32>,
}

impl Connection {
    pub(super) fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    pub(super) fn has_output(&self) -> bool {
        !self.ready.is_empty() || !self.replies.is_empty()
    }

    fn condemn(&mut self, reason: CloseReason) {
        self.verdict.get_or_insert(reason);
        self.wake();
    }
}

impl Piece {
    /// This piece without its first `lines` lines, if anything is left.
    pub(crate) fn skip(self, lines: usize) -> Option<Self> {
        let content = match self.content {
            content if lines == 0 => content,
            Content::Delivery(label, Item::Run(run)) => {
                let label = Label { delivered: label.delivered + lines as u64, ..label };
                Content::Delivery(label, Item::Run(run.split(lines).1?))
            }
            _ => return None,
        };
        Some(Self { content, ..self })
    }
}

impl Outlets {
    pub(super) fn new(broker: Arc<Broker>, worker: WorkerId) -> Self {
        let (connections, subscriptions, traffic, closed, ticket, drained) = Default::default();
        let lane = broker.lane_of(worker);
        Self { broker, worker, lane, connections, subscriptions, traffic, closed, overhead_bytes: 0, ticket, drained }
    }

    pub(super) fn open(&mut self, id: u64, door: &'static str, supplier: Arc<Supplier>) -> usize {
        self.connections.insert(Connection { id, door, supplier, is_reading: true, ..Connection::default() })
    }

    /// Its subscriptions must have been ended. What they still hold is lost.
    pub(super) fn close(&mut self, connection: usize) {
        self.discard_output(connection);
        self.overhead_bytes -= self.connections.remove(connection).unsent_bytes;
    }

    /// For a connection that can no longer be written to.
    pub(super) fn discard_output(&mut self, connection: usize) {
        while let Some(&(_, number)) = self.connections[connection].ready.first() {
            self.update(number, |subscription, _| {
                subscription.queue.trim(0, GapReason::Overflow);
                while subscription.queue.pop().is_some() {}
            });
        }
        self.take_replies(connection);
        self.free_drained();
    }

    pub(super) fn take_replies(&mut self, connection: usize) -> Vec<Vec<u8>> {
        let connection = &mut self.connections[connection];
        self.overhead_bytes -= std::mem::take(&mut connection.reply_bytes);
        std::mem::take(&mut connection.replies).into_iter().map(|(_, line)| line).collect()
    }

    pub(super) fn reply(&mut self, index: usize, line: Vec<u8>) {
        let connection = &mut self.connections[index];
        let bytes = REPLY_OVERHEAD + line.len();
        if connection.stalled && connection.reply_bytes > MAX_REPLY_BYTES {
            return connection.condemn(CloseReason::UnreadReplies);
        }
        connection.reply_bytes += bytes;
        self.overhead_bytes += bytes;
        connection.replies.push_back((self.ticket.take(), line));
        connection.fresh += 1;
        connection.wake();
        self.weigh_connection(index);
    }

    pub(super) fn add(&mut self, connection: usize, id: Rc<str>, options: Options) -> u32 {
        let (queue, not_before) = Default::default();
        let subscription = Subscription {
            connection,
            id: id.clone(),
            options,
            queue,
            paused: false,
            ended: false,
            reserved_bytes: 0,
            not_before,
            listed: None,
            hold: None,
        };
        let number = self.subscriptions.insert(subscription) as u32;
        let connection = &mut self.connections[connection];
        connection.by_id.insert(id, number);
        connection.blocking += usize::from(options.overflow == Overflow::Block);
        number
    }

    /// Gives a subscription new options. It keeps its queue.
    pub(super) fn change(&mut self, number: u32, options: Options) {
        let subscription = &mut self.subscriptions[number as usize];
        let blocking = &mut self.connections[subscription.connection].blocking;
        *blocking -= usize::from(subscription.options.overflow == Overflow::Block);
        *blocking += usize::from(options.overflow == Overflow::Block);
        subscription.options = options;
        self.enforce(number);
    }

    /// What is queued is still written, unless the subscription is paused.
    pub(super) fn end(&mut self, number: u32, reason: GapReason) {
        let subscription = &self.subscriptions[number as usize];
        let connection = &mut self.connections[subscription.connection];
        connection.by_id.remove(&subscription.id);
        connection.blocking -= usize::from(subscription.options.overflow == Overflow::Block);
        self.update(number, |subscription, _| {
            if std::mem::take(&mut subscription.paused) {
                subscription.queue.trim(0, reason);
            }
            subscription.ended = true;
        });
        self.free_drained();
    }

    pub(super) fn set_paused(&mut self, number: u32, paused: bool) {
        self.update(number, |subscription, ticket| {
            if subscription.paused && !paused {
                subscription.not_before = ticket.take();
            }
            subscription.paused = paused;
        });
        self.enforce(number);
    }

    pub(super) fn take(&mut self, index: usize) -> Option<Piece> {
        let connection = &mut self.connections[index];
        let delivery = connection.ready.first().copied();
        if let Some((ticket, line)) =
            connection.replies.pop_front_if(|reply| delivery.is_none_or(|next| reply.0 < next.0))
        {
            connection.reply_bytes -= REPLY_OVERHEAD + line.len();
            self.overhead_bytes -= REPLY_OVERHEAD + line.len();
            return Some(Piece { ticket, content: Content::Reply(line) });
        }
        let number = delivery?.1;
        self.update(number, |Subscription { id, options, queue, .. }, _| {
            let label = Label { id: id.clone(), meta: options.meta, delivered: queue.tally.delivered, number };
            queue.pop().map(|(ticket, item)| Piece { ticket, content: Content::Delivery(label, item) })
        })
    }

    /// Undoes [`take`](Self::take). Pieces go back last first.
    pub(super) fn put_back(&mut self, index: usize, Piece { ticket, content }: Piece) {
        match content {
            Content::Reply(line) => {
                let connection = &mut self.connections[index];
                connection.reply_bytes += REPLY_OVERHEAD + line.len();
                self.overhead_bytes += REPLY_OVERHEAD + line.len();
                connection.replies.push_front((ticket, line));
            }
            Content::Delivery(label, item) => {
                self.update(label.number, |subscription, _| subscription.queue.put_back(ticket, item))
            }
        }
    }

    /// Counts as lost a delivery that was taken and that the door could not carry.
    pub(super) fn undeliverable(&mut self, number: u32) {
        self.update(number, |subscription, _| {
            subscription.queue.tally.delivered -= 1;
            subscription.queue.tally.lost += 1;
        });
    }

    /// Ends a round of writing. `is_full` if the socket would take no more.
    pub(super) fn settle(&mut self, index: usize, is_full: bool, unsent_bytes: usize) {
        self.free_drained();
        let connection = &mut self.connections[index];
        self.overhead_bytes =
            self.overhead_bytes + unsent_bytes - std::mem::replace(&mut connection.unsent_bytes, unsent_bytes);
        if !is_full {
            connection.stalled &= connection.has_output();
            if connection.replies.is_empty() {
                connection.replies.shrink_to(4);
            }
            return;
        }
        if !std::mem::replace(&mut connection.stalled, true) {
            let waiting: Vec<u32> = connection.ready.iter().map(|entry| entry.1).collect();
            waiting.into_iter().for_each(|number| self.enforce(number));
        }
        self.weigh_connection(index);
    }

    fn free_drained(&mut self) {
        for number in self.drained.drain(..) {
            if self.subscriptions.get(number as usize).is_some_and(|drained| drained.queue.len() == 0) {
                self.subscriptions.remove(number as usize);
            }
        }
    }

    /// Every change to a subscription goes through here, which keeps all that derives from it.
    fn update<T>(&mut self, number: u32, change: impl FnOnce(&mut Subscription, &mut Ticket) -> T) -> T {
        let subscription = &mut self.subscriptions[number as usize];
        let (entries, before) = (subscription.queue.len(), subscription.queue.tally);
        let outcome = change(subscription, &mut self.ticket);
        let (connection, after) = (&mut self.connections[subscription.connection], subscription.queue.tally);
        self.overhead_bytes = self.overhead_bytes + subscription.queue.len() * ENTRY_BYTES - entries * ENTRY_BYTES;
        for traffic in [&mut connection.traffic, &mut self.traffic] {
            traffic.delivered = traffic.delivered + after.delivered - before.delivered;
            traffic.lost += after.lost - before.lost;
            traffic.queued = traffic.queued + after.queued - before.queued;
        }
        let first = subscription.queue.first_ticket().filter(|_| !subscription.paused);
        let key = first.map(|ticket| ticket.max(subscription.not_before));
        if key != subscription.listed {
            match std::mem::replace(&mut subscription.listed, key) {
                Some(old) => drop(connection.ready.remove(&(old, number))),
                None => connection.wake(),
            }
            connection.ready.extend(key.map(|key| (key, number)));
        }
        if subscription.ended && subscription.queue.len() == 0 {
            self.drained.push(number);
        }
        if subscription.options.overflow == Overflow::Block || subscription.hold.is_some() {
            self.update_hold(number);
        }
        outcome
    }
}
