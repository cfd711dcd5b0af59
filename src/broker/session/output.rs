//! What a door asks of a session in order to write for it.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Weak;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::Session;
use crate::broker::timing::Work;
use crate::broker::{Content, Express, Item, Label, Phase, Piece};
use crate::protocol::GapReason;

/// A subscription's id, with how many events it has been sent and has lost.
pub(crate) type Position = (Arc<str>, u64, u64);

/// How much a door writes before it gives way.
pub(crate) enum Round {
    /// So many more pieces, in its own turn.
    Pieces(usize),
    /// Out of its turn, while it has the earliest deadline.
    Due { has_begun: bool },
}

impl Round {
    pub(crate) const DUE: Self = Self::Due { has_begun: false };
}

impl Session {
    /// Has `door` write whenever the connection has the earliest deadline.
    pub(crate) fn set_express(&self, door: Option<Weak<RefCell<dyn Express>>>) {
        let doors = &mut *self.hub.doors.borrow_mut();
        doors.resize(doors.len().max(self.index + 1), None);
        doors[self.index] = door;
    }

    /// Whether what the kernel holds unsent would spoil a promise: it cannot be marked late,
    /// superseded or overtaken.
    #[inline]
    pub(crate) fn needs_short_pipe(&self) -> bool {
        self.connection(|connection| {
            let census = &connection.census;
            census.with_deadline + census.keeping_latest > 0 || census.lanes().nth(1).is_some()
        })
    }

    pub(crate) fn position(&self, id: &str) -> Option<Position> {
        Some(self.position_of(self.number(id).ok()?))
    }

    pub(crate) fn positions(&self) -> Vec<Position> {
        self.port().numbers().into_iter().map(|number| self.position_of(number)).collect()
    }

    fn position_of(&self, number: u32) -> Position {
        self.port().subscription(number, |own| (own.id.clone(), own.tally().delivered, own.tally().lost))
    }

    /// Queues a line behind all that the connection already has to write.
    pub(crate) fn reply(&self, line: Vec<u8>) {
        self.hub.change(|state| state.outlets.reply(self.index, line));
    }

    /// Has `waker` woken at new output, a verdict, a change of phase or of rules' lanes.
    pub(crate) fn watch(&self, waker: &Waker) {
        self.connection(|connection| connection.waker = Some(waker.clone()));
    }

    /// For a session that has no socket: polls `look`, and meanwhile does what a door's turns do.
    pub(crate) async fn attend<T>(&mut self, mut look: impl FnMut(&mut Self, &mut Context<'_>) -> Poll<T>) -> T {
        poll_fn(|context| {
            if self.hub.phase() >= Phase::Draining {
                self.stop_reading();
            }
            if self.usher().collect(context) {
                context.waker().wake_by_ref();
            }
            self.watch(context.waker());
            look(self, context)
        })
        .await
    }

    /// The same until `work` is done.
    pub(crate) async fn drive<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        self.attend(|_, context| work.as_mut().poll(context)).await
    }

    /// For a door that is running and will look for output anyway.
    pub(crate) fn unwatch(&self) {
        self.connection(|connection| connection.waker = None);
    }

    pub(crate) fn has_output(&self) -> bool {
        self.connection(|connection| connection.has_output())
    }

    /// Whether a round would write something, or show that a consumer which was stalled reads again.
    #[inline]
    pub(crate) fn needs_round(&self) -> bool {
        self.connection(|connection| connection.has_output() || connection.stalled)
    }

    /// Whether, after a round, another could write something at once.
    #[inline]
    pub(crate) fn has_more(&self) -> bool {
        self.has_output() && !self.hub.is_held()
    }

    /// A round in its own turn takes all that came since the last, so that a consumer that keeps
    /// up never falls behind.
    pub(crate) fn begin_round(&self) -> Round {
        const BACKLOG_PIECES: usize = 64;
        Round::Pieces(self.connection(|connection| std::mem::take(&mut connection.fresh)) + BACKLOG_PIECES)
    }

    /// `None` once the round is over.
    #[inline]
    pub(crate) fn take(&self, round: &mut Round) -> Option<Piece> {
        self.hub.peek(|state| {
            let goes_on = match round {
                Round::Pieces(left) => left.checked_sub(1).map(|fewer| *left = fewer).is_some(),
                Round::Due { has_begun } => {
                    !std::mem::replace(has_begun, true) || state.outlets.heads_agenda(self.index)
                }
            };
            goes_on.then(|| state.outlets.take(self.index, || self.hub.broker.now(), || self.hub.may_favour()))?
        })
    }

    /// Returns a piece that was not written. Pieces go back last first, within their round.
    pub(crate) fn put_back(&self, piece: Piece) {
        self.hub.peek(|state| state.outlets.put_back(self.index, piece));
    }

    /// Notes that these have just gone to the socket, in one write.
    pub(crate) fn written(&self, pieces: impl Iterator<Item = Piece>) {
        let (now, mut deliveries) = (self.hub.broker.now(), 0);
        self.hub.peek(|state| {
            for piece in pieces {
                if let Content::Delivery(label, Item::Run(run)) = &piece.content {
                    state.outlets.written(label, run, now);
                    deliveries += run.count();
                }
            }
        });
        match deliveries {
            0 => self.hub.meter.borrow_mut().skip(now),
            _ => self.hub.meter.borrow_mut().lap(Work::Delivery, deliveries, now),
        }
    }

    /// For one delivery that was taken and will not be written. With a `reason` it counts as lost, and
    /// any gap notice is the door's to send.
    pub(crate) fn undeliverable(&self, label: &Label, reason: Option<GapReason>) {
        self.hub.peek(|state| state.outlets.undeliverable(label, reason));
    }

    /// Ends a round. `is_full` if the socket would take no more; the door holds `unsent_bytes`.
    pub(crate) fn end_round(&self, is_full: bool, unsent_bytes: usize) {
        self.hub.change(|state| state.outlets.settle(self.index, is_full, unsent_bytes));
    }

    /// Turns all that is queued into gap notices.
    pub(crate) fn abandon(&self, reason: GapReason) {
        self.hub.change(|state| state.outlets.abandon(self.index, reason));
    }

    /// Drops all output, since nobody is left to read it.
    pub(crate) fn discard_output(&self) {
        self.hub.change(|state| state.outlets.discard_output(self.index));
    }
}
