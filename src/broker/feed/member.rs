//! One subscription's share of a feed: what it has been dealt, and what it has not acknowledged.

use std::sync::Arc;

use crate::broker::Item;
use crate::broker::queue::Queue;
use crate::broker::relay::Courier;
use crate::event::Seq;
use crate::protocol::Removal;

pub(super) struct Member {
    pub(super) number: u64,
    /// Its connection, and its id there.
    bell: (Courier, Arc<str>),
    /// Its connection will draw, without being rung again.
    pub(super) is_rung: bool,
    /// How many more events its connection has room for.
    pub(super) appetite: u64,
    pub(super) dealt: Queue,
    /// In a group: what it has drawn, in that order. Alone, the two that follow are enough.
    pub(super) unacknowledged: Queue,
    pub(super) drawn: Seq,
    pub(super) acknowledged: Seq,
    /// How many of the events that it holds lie up to the last one that is out of order.
    pub(super) disordered: u64,
    pub(super) removals: Vec<Removal>,
}

fn is_repeat(item: &Item) -> bool {
    matches!(item, Item::Run(run) if run.is_repeat())
}

impl Member {
    pub(super) fn new(number: u64, bell: (Courier, Arc<str>)) -> Self {
        let (dealt, unacknowledged, drawn, acknowledged, removals) = Default::default();
        // Its first draw needs no ring, and must follow the reply to its `SUB`.
        Self {
            number,
            bell,
            is_rung: true,
            appetite: 0,
            dealt,
            unacknowledged,
            drawn,
            acknowledged,
            disordered: 0,
            removals,
        }
    }

    pub(super) fn ring(&mut self) {
        if !std::mem::replace(&mut self.is_rung, true) {
            self.bell.0.ring(&self.bell.1);
        }
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.dealt.bytes() + self.unacknowledged.bytes()
    }

    /// `is_returned` if another member has had it.
    pub(super) fn give(&mut self, item: Item, is_returned: bool) {
        self.dealt.add(item);
        if is_returned {
            self.disordered = self.dealt.tally.queued + self.unacknowledged.tally.queued;
        }
        self.ring();
    }

    /// Lets go of the deliveries up to the one that has `seq`, in the order in which they were made.
    /// If none has it, of the first ones that are in order and numbered up to it.
    pub(super) fn acknowledge(&mut self, seq: Seq) {
        self.acknowledged = self.acknowledged.max(seq);
        let (queue, before) = (&mut self.unacknowledged, self.dealt.tally.queued);
        let held = before + queue.tally.queued;
        let has_it = |item: &Item| match item {
            Item::Run(run) => run.count_through(seq) > run.count_through(seq.previous()),
            Item::Gap(gap) => gap.last == seq,
        };
        match (self.disordered > 0).then(|| queue.items().position(has_it)).flatten() {
            Some(earlier) => {
                (0..earlier).for_each(|_| drop(queue.take()));
                queue.take().and_then(|item| item.split_at(seq).1).into_iter().for_each(|rest| queue.restore(rest));
            }
            None => {
                while queue
                    .first()
                    .is_some_and(|first| first.first_seq() <= seq && !(self.disordered > 0 && is_repeat(first)))
                {
                    if let Some(rest) = queue.take().and_then(|item| item.split_at(seq).1) {
                        queue.restore(rest);
                        break;
                    }
                }
            }
        }
        self.disordered = self.disordered.saturating_sub(held - before - queue.tally.queued);
    }
}
