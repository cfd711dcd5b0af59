//! What happens when a queue, or the daemon's memory, is full.

use std::sync::atomic::Ordering::Relaxed;

use super::{CloseReason, Connection, Outlets, Subscription};
use crate::broker::Throttle;
use crate::broker::memory::Pressure;
use crate::broker::queue::cost;
use crate::broker::record::{Pace, Run};
use crate::protocol::{Gap, GapReason, Overflow};

/// No connection is closed to free less than this.
const NEGLIGIBLE_BYTES: usize = 16 << 10;

impl Connection {
    /// What closing the connection would free.
    fn weight(&self) -> usize {
        let held = self.reply_bytes + self.unsent_bytes;
        if self.stalled && self.verdict.is_none() && held > NEGLIGIBLE_BYTES { held } else { 0 }
    }
}

impl Outlets {
    /// Whether its consumer is not taking what it is offered.
    fn is_behind(&self, subscription: &Subscription) -> bool {
        subscription.paused || self.connections[subscription.connection].stalled
    }

    /// What shedding the queue would free.
    fn weight(&self, subscription: &Subscription) -> usize {
        if self.is_behind(subscription) && !subscription.blocks() { subscription.queue.bytes() } else { 0 }
    }

    pub(in crate::broker) fn push(&mut self, number: u32, mut run: Run) {
        let subscription = &self.subscriptions[number as usize];
        let is_behind = self.is_behind(subscription);
        // A batch that is shared takes no more memory for one more queue.
        let adds_memory = is_behind || std::sync::Arc::strong_count(&run.batch) == 1;
        if is_behind && run.is_sparse() {
            run = run.copied();
        }
        let can_wait = matches!(run.batch.pace, Pace::Gated(lane) if self.broker.gate.reaches(self.lane, lane));
        let refusal = match subscription.blocks() {
            true if can_wait => None,
            true if is_behind && subscription.queue.bytes() + cost(&run) > subscription.options.queue_bytes => {
                Some(GapReason::Overflow)
            }
            _ => (adds_memory && self.broker.memory.pressure() == Pressure::Full).then_some(GapReason::Memory),
        };
        self.connections[subscription.connection].fresh += 1;
        self.update(number, |subscription, ticket| match refusal {
            None => subscription.queue.push(ticket.take(), run),
            Some(reason) => subscription.queue.refuse(ticket.take(), &run, reason),
        });
        if let Some(reason) = refusal {
            self.on_loss(number, reason);
        }
        if is_behind {
            self.enforce(number);
        }
    }

    /// Tells every subscription of events that the thread never looked at.
    pub(in crate::broker) fn push_gap_to_all(&mut self, gap: Gap) {
        let living: Vec<usize> =
            self.subscriptions.iter().filter(|(_, found)| !found.ended).map(|(number, _)| number).collect();
        living.into_iter().for_each(|number| self.push_gap(number as u32, gap));
    }

    pub(in crate::broker) fn push_gap(&mut self, number: u32, gap: Gap) {
        self.update(number, |subscription, ticket| subscription.queue.push_gap(ticket.take(), gap));
        self.on_loss(number, gap.reason);
    }

    /// Brings the queue of a consumer that is behind within its limit.
    pub(super) fn enforce(&mut self, number: u32) {
        self.update_hold(number);
        let limit = self.subscriptions[number as usize].options.queue_bytes;
        self.trim(number, limit, GapReason::Overflow);
        self.note_weight(self.weight(&self.subscriptions[number as usize]));
    }

    fn trim(&mut self, number: u32, limit: usize, reason: GapReason) {
        if self.weight(&self.subscriptions[number as usize]) > limit {
            self.update(number, |subscription, _| subscription.queue.trim(limit, reason));
            self.on_loss(number, reason);
        }
    }

    fn on_loss(&mut self, number: u32, reason: GapReason) {
        static LOSS: Throttle = Throttle::new();
        let Subscription { connection, id, options, .. } = &self.subscriptions[number as usize];
        let connection = &mut self.connections[*connection];
        if options.overflow == Overflow::Disconnect {
            connection.condemn(CloseReason::Overflow);
        }
        if let Some(times) = LOSS.admit() {
            tracing::warn!(connection = connection.id, subscription = ?id, reason = %serde_json::json!(reason), times, "a consumer is losing events");
        }
    }

    /// A blocking queue holds suppliers back from when it is half full until it is a quarter
    /// full, which leaves room for what is already on its way.
    pub(super) fn update_hold(&mut self, number: u32) {
        let subscription = &self.subscriptions[number as usize];
        let allowed = match self.broker.memory.pressure() {
            Pressure::None if subscription.hold.is_some() => subscription.options.queue_bytes / 4,
            Pressure::None => subscription.options.queue_bytes / 2,
            _ => 0,
        };
        let holds = subscription.blocks() && self.is_behind(subscription) && subscription.queue.bytes() > allowed;
        if holds != subscription.hold.is_some() {
            self.subscriptions[number as usize].hold = holds.then(|| self.broker.gate.hold(self.lane));
        }
    }

    pub(super) fn weigh_connection(&self, index: usize) {
        self.note_weight(self.connections[index].weight());
    }

    /// Keeps the thread's published weight an upper bound.
    pub(in crate::broker) fn note_weight(&self, bytes: usize) {
        let heaviest = &self.broker.workers[self.worker.0].heaviest_bytes;
        if bytes > heaviest.load(Relaxed) {
            heaviest.store(bytes, Relaxed);
        }
    }

    /// The most that could be shed from one queue or connection.
    pub(in crate::broker) fn heaviest_bytes(&self) -> usize {
        let queues = self.subscriptions.iter().map(|(_, subscription)| self.weight(subscription));
        queues.chain(self.connections.iter().map(|(_, connection)| connection.weight())).max().unwrap_or(0)
    }

    /// Cuts every queue that is behind down to `level`, and closes connections that hold more.
    pub(in crate::broker) fn shed(&mut self, level: usize) {
        let heavy = self.subscriptions.iter().filter(|(_, subscription)| self.weight(subscription) > level);
        for number in heavy.map(|(number, _)| number as u32).collect::<Vec<_>>() {
            self.trim(number, level, GapReason::Memory);
        }
        let heavy = self.connections.iter().filter(|(_, connection)| connection.weight() > level);
        for index in heavy.map(|(index, _)| index).collect::<Vec<_>>() {
            let connection = &mut self.connections[index];
            let is_replies = connection.reply_bytes > connection.unsent_bytes;
            connection.condemn(if is_replies { CloseReason::UnreadReplies } else { CloseReason::Memory });
            // The door is about to let go of its part.
            self.overhead_bytes -= std::mem::take(&mut connection.unsent_bytes);
            self.take_replies(index);
        }
    }

    /// Turns all that a connection's subscriptions hold into gaps.
    pub(in crate::broker) fn abandon(&mut self, index: usize, reason: GapReason) {
        let waiting: Vec<u32> = self.connections[index].ready.iter().map(|entry| entry.1).collect();
        for number in waiting {
            self.update(number, |subscription, _| subscription.queue.trim(0, reason));
        }
    }
}

impl Subscription {
    /// One that has ended holds nobody back, and can be shed like any other.
    fn blocks(&self) -> bool {
        self.options.overflow == Overflow::Block && !self.ended
    }
}
