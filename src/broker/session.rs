//! One connection's handle on the broker: all that a door can ask of it.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use super::hub::State;
use super::matching::{GUARANTEED_STATE_BYTES, TICKS_PER_SECOND};
use super::outlets::Connection;
use super::{CloseReason, ConnectionPermit, Hub, Label, Pace, Piece};
use crate::engine::RuleSet;
use crate::event::{Supplier, text};
use crate::ingest::Intake;
use crate::protocol::{ErrorCode, Failure, GapReason, Spec, Subscribed, Synced, Verb};

/// What a subscription takes besides its filter and its id.
const SUBSCRIPTION_BYTES: usize = 512;
/// Subscriptions that end between two chances for other work.
const SLICE_SUBSCRIPTIONS: usize = 256;

/// Ends with [`close`](Self::close) or [`pack`](Self::pack).
pub(crate) struct Session {
    pub(crate) hub: Rc<Hub>,
    index: usize,
    permit: ConnectionPermit,
    supplier: Arc<Supplier>,
    /// The last id that the daemon chose.
    chosen: u64,
    has_subscribed: bool,
}

/// A session on its way to another thread.
pub(crate) struct Packed {
    permit: ConnectionPermit,
    door: &'static str,
    supplier: Arc<Supplier>,
    replies: Vec<Vec<u8>>,
    rejected: u64,
}

impl Packed {
    pub(crate) fn new(permit: ConnectionPermit, door: &'static str, peer: Option<String>) -> Self {
        Self { permit, door, supplier: Arc::new(Supplier { name: None, peer }), replies: Vec::new(), rejected: 0 }
    }

    pub(crate) fn open(self, hub: &Rc<Hub>) -> Session {
        let Self { permit, door, supplier, replies, rejected } = self;
        let index = hub.peek(|state| state.outlets.open(permit.id, door, supplier.clone()));
        let session = Session { hub: hub.clone(), index, permit, supplier, chosen: 0, has_subscribed: false };
        session.connection(|connection| connection.traffic.rejected = rejected);
        replies.into_iter().for_each(|line| session.reply(line));
        session
    }
}

impl Session {
    fn connection<T>(&self, look: impl FnOnce(&mut Connection) -> T) -> T {
        self.hub.peek(|state| look(&mut state.outlets.connections[self.index]))
    }

    /// Whether it has neither published nor subscribed, and so can change its lane.
    pub(crate) fn is_unused(&self) -> bool {
        !self.has_subscribed && self.connection(|connection| connection.traffic.accepted == 0)
    }

    /// The session must be [unused](Self::is_unused).
    pub(crate) fn pack(self) -> Packed {
        let (door, rejected) = self.connection(|connection| (connection.door, connection.traffic.rejected));
        let replies = self.hub.change(|state| {
            let replies = state.outlets.take_replies(self.index);
            state.outlets.close(self.index);
            replies
        });
        Packed { permit: self.permit, door, supplier: self.supplier, replies, rejected }
    }

    pub(crate) fn supplier(&self) -> &Arc<Supplier> {
        &self.supplier
    }

    pub(crate) fn set_name(&mut self, name: String) {
        Arc::make_mut(&mut self.supplier).name = Some(name);
        self.connection(|connection| connection.supplier = self.supplier.clone());
    }

    /// A connection that could block itself may not publish.
    pub(crate) fn may_publish(&self) -> bool {
        self.connection(|connection| connection.blocking == 0)
    }

    pub(crate) fn submit(&self, intake: &mut Intake, pace: Pace) {
        let offered = intake.events.len();
        let accepted = self.hub.submit(intake, &self.supplier, pace);
        self.connection(|connection| {
            connection.traffic.accepted += accepted as u64;
            connection.traffic.rejected += (offered - accepted) as u64;
        });
    }

    pub(crate) fn reject(&self, cause: &str) {
        self.connection(|connection| connection.traffic.rejected += 1);
        self.hub.reject(&self.supplier, cause);
    }

    /// Whatever this connection's subscriptions get of earlier events is queued before the reply.
    pub(crate) fn sync(&self) -> Synced {
        let seq = self.hub.catch_up_now();
        self.connection(|connection| Synced {
            seq,
            accepted: connection.traffic.accepted,
            rejected: connection.traffic.rejected,
        })
    }

    /// Adds a subscription, or replaces the one with its id. `rules` are those in force when it was read.
    pub(crate) fn subscribe(&mut self, spec: Spec, rules: &RuleSet) -> Result<Subscribed, Failure> {
        let Spec { id, rule, select, options } = spec;
        let from = rule.from.as_deref().map(|names| rules.names.resolve(names)).transpose();
        let from = from.map_err(|problem| Failure::from_problem(&problem, Verb::Sub))?;
        let id = id.unwrap_or_else(|| self.unused_id());
        let reserved_bytes = SUBSCRIPTION_BYTES
            + id.len()
            + rule.filter.footprint_bytes() * from.as_ref().map_or(1, Vec::len)
            + rule.correlation.as_ref().map_or(0, |correlation| correlation.footprint_bytes() + GUARANTEED_STATE_BYTES)
            + select.iter().flatten().map(|(key, value)| 3 * key.len() + value.footprint_bytes()).sum::<usize>();
        let replaced = self.number(&id).ok();
        if !self.hub.peek(|state| state.matching.has_time_for(&rule, replaced)) {
            let message =
                format!("a lane's thread runs at most {TICKS_PER_SECOND} ticks a second; choose a longer period");
            return Err(Failure::new(ErrorCode::Limit, message));
        }
        self.reserve(replaced, reserved_bytes)?;
        self.has_subscribed = true;
        let seq = self.hub.change(|state| {
            state.matching.announce(from.as_deref(), &rule.filter);
            let (seq, now) = self.hub.catch_up(state);
            let number = match replaced {
                Some(number) => {
                    state.matching.remove(number);
                    state.outlets.change(number, options);
                    number
                }
                None => state.outlets.add(self.index, id.as_str().into(), options),
            };
            state.outlets.subscriptions[number as usize].reserved_bytes = reserved_bytes;
            state.matching.add(number, &id, rule, from, select);
            state.matching.start(number, (seq, now), &mut state.outlets);
            self.hub.rearm(state);
            seq
        });
        Ok(Subscribed { id, epoch: self.hub.broker.epoch.clone(), seq })
    }

    fn unused_id(&mut self) -> String {
        loop {
            self.chosen += 1;
            let id = self.chosen.to_string();
            if !self.connection(|connection| connection.by_id.contains_key(id.as_str())) {
                return id;
            }
        }
    }

    fn reserve(&self, replaced: Option<u32>, bytes: usize) -> Result<(), Failure> {
        let broker = &self.hub.broker;
        let limit = broker.limits.subscriptions;
        let added = usize::from(replaced.is_none());
        if broker
            .subscriptions
            .fetch_update(Relaxed, Relaxed, |count| Some(count + added).filter(|&count| count <= limit))
            .is_err()
        {
            return Err(Failure::new(
                ErrorCode::Limit,
                format!("there are already {limit} subscriptions (limits.subscriptions)"),
            ));
        }
        let old = replaced
            .map_or(0, |number| self.hub.peek(|state| state.outlets.subscriptions[number as usize].reserved_bytes));
        if !broker.memory.reserve(old, bytes) {
            broker.subscriptions.fetch_sub(added, Relaxed);
            return Err(Failure::new(ErrorCode::Limit, "there is no memory left for subscriptions (limits.memory)"));
        }
        Ok(())
    }

    fn number(&self, id: &str) -> Result<u32, Failure> {
        self.connection(|connection| connection.by_id.get(id).copied()).ok_or_else(|| {
            Failure::new(
                ErrorCode::UnknownId,
                format!("this connection has no subscription `{}`", text::excerpt(id.as_bytes())),
            )
        })
    }

    pub(crate) fn unsubscribe(&self, id: &str) -> Result<(), Failure> {
        self.end(&[self.number(id)?], GapReason::Unsubscribed);
        Ok(())
    }

    fn end(&self, numbers: &[u32], reason: GapReason) {
        let end = |state: &mut State, number: u32| {
            self.hub.broker.memory.reserve(state.outlets.subscriptions[number as usize].reserved_bytes, 0);
            self.hub.broker.subscriptions.fetch_sub(1, Relaxed);
            state.matching.remove(number);
            state.outlets.end(number, reason);
        };
        self.hub.change(|state| {
            // Before: they get all that was published until now. After: others need hand over less.
            self.hub.catch_up(state);
            numbers.iter().for_each(|&number| end(state, number));
            self.hub.catch_up(state);
        });
    }

    /// Ends all subscriptions. A paused one's queue becomes a gap with `reason`.
    pub(crate) async fn end_subscriptions(&self, reason: GapReason) {
        let mut numbers: Vec<u32> = self.connection(|connection| connection.by_id.values().copied().collect());
        numbers.sort_unstable();
        for (turn, slice) in numbers.chunks(SLICE_SUBSCRIPTIONS).enumerate() {
            if turn > 0 {
                tokio::task::yield_now().await;
            }
            self.end(slice, reason);
        }
    }

    pub(crate) fn set_paused(&self, id: &str, paused: bool) -> Result<(), Failure> {
        let number = self.number(id)?;
        self.hub.change(|state| state.outlets.set_paused(number, paused));
        Ok(())
    }

    /// Fails as [`set_paused`](Self::set_paused) would.
    pub(crate) fn check_id(&self, id: &str) -> Result<(), Failure> {
        self.number(id).map(drop)
    }

    pub(crate) fn has_subscriptions(&self) -> bool {
        self.connection(|connection| !connection.by_id.is_empty())
    }

    /// Each subscription's id, with how many events it has been sent and has lost.
    pub(crate) fn positions(&self) -> Vec<(Rc<str>, u64, u64)> {
        self.hub.peek(|state| {
            let position = |(id, &number): (&Rc<str>, &u32)| {
                let tally = state.outlets.subscriptions[number as usize].queue.tally;
                (id.clone(), tally.delivered, tally.lost)
            };
            state.outlets.connections[self.index].by_id.iter().map(position).collect()
        })
    }

    /// Queues a line behind all that the connection already has to write.
    pub(crate) fn reply(&self, line: Vec<u8>) {
        self.hub.change(|state| state.outlets.reply(self.index, line));
    }

    /// Has `waker` woken at new output, a verdict or a change of phase.
    pub(crate) fn watch(&self, waker: &Waker) {
        self.connection(|connection| connection.waker = Some(waker.clone()));
    }

    /// For a door that is running and will look for output anyway.
    pub(crate) fn unwatch(&self) {
        self.connection(|connection| connection.waker = None);
    }

    pub(crate) fn has_output(&self) -> bool {
        self.connection(|connection| connection.has_output())
    }

    /// Why the broker wants the connection closed, if it does.
    pub(crate) fn verdict(&self) -> Option<CloseReason> {
        self.connection(|connection| connection.verdict)
    }

    pub(crate) fn stop_reading(&self) {
        self.connection(|connection| connection.is_reading = false);
    }

    /// Begins a round of writing, and tells how many pieces it should take before giving way:
    /// all that came since the last round, so that a consumer that keeps up never falls behind.
    pub(crate) fn begin_round(&self) -> usize {
        const BACKLOG_PIECES: usize = 64;
        self.connection(|connection| std::mem::take(&mut connection.fresh)) + BACKLOG_PIECES
    }

    pub(crate) fn take(&self) -> Option<Piece> {
        self.hub.peek(|state| state.outlets.take(self.index))
    }

    /// Returns a piece that was not written. Pieces go back last first, within their round.
    pub(crate) fn put_back(&self, piece: Piece) {
        self.hub.peek(|state| state.outlets.put_back(self.index, piece));
    }

    /// Counts one delivery that was taken as lost. The door sends the gap notice.
    pub(crate) fn undeliverable(&self, label: &Label) {
        self.hub.peek(|state| state.outlets.undeliverable(label.number));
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

    pub(crate) async fn close(self, reason: CloseReason) {
        static FORCED: super::Throttle = super::Throttle::new();
        self.end_subscriptions(GapReason::Unsubscribed).await;
        self.hub.change(|state| {
            state.outlets.close(self.index);
            *state.outlets.closed.entry(reason).or_default() += 1;
        });
        let (connection, peer) = (self.permit.id, self.supplier.peer.as_deref());
        let is_forced = matches!(reason, CloseReason::Overflow | CloseReason::UnreadReplies | CloseReason::Memory);
        match is_forced.then(|| FORCED.admit()).flatten() {
            Some(times) => tracing::warn!(connection, peer, reason = reason.name(), times, "a connection was closed"),
            None => tracing::debug!(connection, peer, reason = reason.name(), "a connection ended"),
        }
    }
}
