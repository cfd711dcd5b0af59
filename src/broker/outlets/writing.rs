//! Hands a door what its connection should write next, and takes back what did not fit.

use std::sync::Arc;

use super::Outlets;
use super::lineup::{Next, Reply};
use crate::broker::queue::{Item, Ticket};
use crate::broker::record::{Age, Run};
use crate::event::{LaneId, Micros};
use crate::protocol::GapReason;

/// What a door needs to know of a subscription in order to write for it.
#[derive(Clone)]
pub(crate) struct Label {
    pub(crate) id: Arc<str>,
    pub(crate) meta: bool,
    pub(crate) is_reliable: bool,
    /// Every event of the piece has missed its deadline.
    pub(crate) is_late: bool,
    /// How many deliveries came before this piece.
    pub(crate) delivered: u64,
    lane: LaneId,
    number: u32,
}

/// The next thing that a connection should write.
pub(crate) struct Piece {
    ticket: Ticket,
    is_opening: bool,
    pub(crate) content: Content,
}

pub(crate) enum Content {
    /// One line, as the door gave it.
    Reply(Vec<u8>),
    Delivery(Label, Item),
}

impl Piece {
    /// Its first `lines` lines, and the others.
    pub(crate) fn split(self, lines: usize) -> (Option<Self>, Option<Self>) {
        let Self { ticket, is_opening, content } = self;
        let piece = |content| Self { ticket, is_opening, content };
        match content {
            content if lines == 0 => (None, Some(piece(content))),
            Content::Delivery(label, Item::Run(run)) => {
                let part = |run, before| {
                    piece(Content::Delivery(
                        Label { delivered: label.delivered + before, ..label.clone() },
                        Item::Run(run),
                    ))
                };
                let (first, rest) = run.split(lines);
                (first.map(|run| part(run, 0)), rest.map(|run| part(run, lines as u64)))
            }
            content => (Some(piece(content)), None),
        }
    }
}

impl Outlets {
    /// Takes off the agenda the connection with the earliest deadline. It is back on as soon as it
    /// has taken a piece, if it has another deadline.
    pub(in crate::broker) fn pop_agenda(&mut self) -> Option<usize> {
        let (_, index) = self.agenda.pop_first()?;
        let connection = &mut self.connections[index];
        connection.due = None;
        // For whatever is left to its own turn.
        connection.wake();
        Some(index)
    }

    pub(in crate::broker) fn heads_agenda(&self, index: usize) -> bool {
        self.agenda.first().is_some_and(|first| first.1 == index)
    }

    /// `now` is asked only for a subscription with a deadline, and `may_favour` only for one on a
    /// lower lane than the thread's.
    pub(in crate::broker) fn take(
        &mut self,
        index: usize,
        now: impl FnOnce() -> Micros,
        may_favour: impl FnOnce() -> bool,
    ) -> Option<Piece> {
        let connection = &mut self.connections[index];
        let before = connection.held_bytes();
        let next = connection.lineup.next(|number| self.subscriptions[number as usize].opened());
        self.overhead_bytes -= before - connection.held_bytes();
        let piece = match next? {
            Next::Reply(Reply { ticket, line, is_opening }) => {
                Some(Piece { ticket, is_opening, content: Content::Reply(line) })
            }
            Next::Subscription(number) if self.subscriptions[number as usize].lane() > self.lane && !may_favour() => {
                None
            }
            Next::Subscription(number) => self.take_delivery(number, now),
        };
        self.book(index);
        piece
    }

    #[inline]
    fn take_delivery(&mut self, number: u32, now: impl FnOnce() -> Micros) -> Option<Piece> {
        let piece = self.update(number, |subscription, _| {
            let (options, lane, queue) = (subscription.terms.options, subscription.lane(), &mut subscription.queue);
            // What arrived before this is late.
            let cutoff = options.deadline.map(|deadline| now().minus(deadline.length));
            if let Some(cutoff) = cutoff.filter(|_| options.shelf_life().is_some()) {
                queue.expire(cutoff);
            }
            let (id, delivered) = (subscription.id.clone(), queue.tally.delivered);
            let (ticket, item) = queue.pop(cutoff)?;
            let is_late = matches!((&item, cutoff), (Item::Run(run), Some(cutoff)) if run.first_arrival() < cutoff);
            let label =
                Label { id, meta: options.meta, is_reliable: options.is_reliable, is_late, delivered, lane, number };
            Some(Piece { ticket, is_opening: false, content: Content::Delivery(label, item) })
        });
        if let Some(Piece { content: Content::Delivery(_, Item::Gap(_)), .. }) = piece {
            self.note_expiry(number);
        }
        piece
    }

    /// Undoes [`take`](Self::take). Pieces go back last first.
    pub(in crate::broker) fn put_back(&mut self, index: usize, Piece { ticket, is_opening, content }: Piece) {
        match content {
            Content::Reply(line) => {
                self.change_connection(index, |connection| {
                    connection.lineup.put_back(Reply { ticket, line, is_opening })
                });
            }
            Content::Delivery(label, item) => {
                self.update(label.number, |subscription, _| subscription.queue.put_back(ticket, item))
            }
        }
    }

    /// Notes that deliveries which were taken have gone to the socket.
    #[inline]
    pub(in crate::broker) fn written(&mut self, label: &Label, run: &Run, now: Micros) {
        let latency = &self.broker.accounts[label.lane.index()].latency;
        if run.batch.age == Age::Live {
            run.arrivals(|arrival, count| latency.record(now.minus(arrival), count));
        }
        if label.is_late {
            self.update(label.number, |subscription, _| subscription.queue.tally.late += run.count());
        }
    }

    /// Takes back the count of a delivery that the door has not carried. With a `reason` it is lost.
    pub(in crate::broker) fn undeliverable(&mut self, label: &Label, reason: Option<GapReason>) {
        self.update(label.number, |subscription, _| {
            subscription.queue.tally.delivered -= 1;
            subscription.queue.tally.lost += u64::from(reason.is_some());
        });
        reason.into_iter().for_each(|reason| self.note_loss(label.number, reason));
    }

    /// Ends a round of writing. `is_full` if the socket would take no more.
    pub(in crate::broker) fn settle(&mut self, index: usize, is_full: bool, unsent_bytes: usize) {
        self.free_drained();
        let has_stalled = self.change_connection(index, |connection| {
            connection.unsent_bytes = unsent_bytes;
            connection.lineup.shrink();
            let is_stalled = is_full || (connection.stalled && connection.has_output());
            !std::mem::replace(&mut connection.stalled, is_stalled) && is_stalled
        });
        if has_stalled {
            self.connections[index].lineup.waiting().into_iter().for_each(|number| self.enforce(number));
        }
        if self.connections[index].is_fasting && !self.connections[index].stalled {
            self.end_fast(index);
        }
        if is_full {
            self.weigh_connection(index);
        }
    }
}
