//! What one thread has been handed and has not matched yet.

use std::collections::VecDeque;
use std::sync::Arc;

use super::edition::Edition;
use super::gate::{Gate, Hold};
use super::hosting::Transfer;
use super::hub::{Hub, State};
use super::record::{Pace, Parcel};
use crate::event::{LaneId, Micros, Moment, Seq};
use crate::protocol::Gap;

/// Small, because an urgent event waits behind whatever else its lane has asked for.
const HOLD_BYTES: usize = 1 << 20;
const MISS_BYTES: usize = 64 << 20;

pub(super) enum Handed {
    Parcel(Arc<Parcel>),
    /// Events for which there was no room.
    Missed {
        first: Seq,
        last: Seq,
        count: u64,
    },
    /// Every subscription may have lost events before they came here.
    Gap(Gap),
    /// A reload, which took effect after this event, at this moment.
    Edition(Arc<Edition>, Seq, Moment),
    /// A cluster's log has been out for this long, after this event and until this moment.
    Outage(Micros, Seq, Moment),
    /// Subscriptions that this thread matches from here on.
    Transfer(Box<Transfer>),
    /// What the thread has to do at this place in the order.
    Step(Step),
}

pub(super) type Step = Box<dyn FnOnce(&Hub, &mut State) + Send>;

impl Handed {
    /// For subscriptions that leave the thread before it has come to this.
    pub(super) fn copy(&self) -> Option<Self> {
        match *self {
            Self::Parcel(ref parcel) => Some(Self::Parcel(parcel.clone())),
            Self::Missed { first, last, count } => Some(Self::Missed { first, last, count }),
            Self::Gap(gap) => Some(Self::Gap(gap)),
            Self::Edition(ref edition, seq, now) => Some(Self::Edition(edition.clone(), seq, now)),
            Self::Outage(length, seq, now) => Some(Self::Outage(length, seq, now)),
            Self::Transfer(_) | Self::Step(_) => None,
        }
    }
}

pub(super) struct Inbox {
    lane: LaneId,
    gate: Arc<Gate>,
    items: VecDeque<Handed>,
    bytes: usize,
    /// Past this, those of this lane and lower ones whose events come here wait.
    hold_bytes: usize,
    /// Past this, events from other suppliers are missed.
    miss_bytes: usize,
    hold: Option<Hold>,
}

impl Inbox {
    /// `share_bytes` is the most of `limits.memory` that this inbox may take.
    pub(super) fn new(lane: LaneId, gate: Arc<Gate>, share_bytes: usize) -> Self {
        let miss_bytes = MISS_BYTES.min(share_bytes);
        Self {
            lane,
            gate,
            items: VecDeque::new(),
            bytes: 0,
            hold_bytes: HOLD_BYTES.min(miss_bytes / 2),
            miss_bytes,
            hold: None,
        }
    }

    pub(super) fn push(&mut self, parcel: &Arc<Parcel>) {
        let batch = &parcel.batch;
        let can_wait = match batch.pace {
            Pace::Gated(lane) if self.gate.reaches(self.lane, lane) => Some(lane),
            _ => None,
        };
        if can_wait.is_some() || self.bytes < self.miss_bytes {
            self.bytes += parcel.bytes();
            self.items.push_back(Handed::Parcel(parcel.clone()));
            if let Some(lane) = can_wait.filter(|_| self.bytes > self.hold_bytes) {
                self.hold.get_or_insert_with(|| self.gate.hold()).add(lane);
            }
        } else if let Some(Handed::Missed { last, count, .. }) = self.items.back_mut() {
            (*last, *count) = (batch.last_seq(), *count + batch.records.len() as u64);
        } else {
            let count = batch.records.len() as u64;
            self.items.push_back(Handed::Missed { first: batch.first_seq(), last: batch.last_seq(), count });
        }
    }

    /// For an item that has no events, and so is never missed.
    pub(super) fn push_change(&mut self, change: Handed) {
        self.items.push_back(change);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Handed> {
        self.items.iter()
    }

    /// Moves up to `most` items to `taken`. The hold that this ends, if any, is returned so that
    /// suppliers are woken outside the lock.
    pub(super) fn take(&mut self, most: usize, taken: &mut VecDeque<Handed>) -> Option<Hold> {
        for item in self.items.drain(..most.min(self.items.len())) {
            if let Handed::Parcel(parcel) = &item {
                self.bytes -= parcel.bytes();
            }
            taken.push_back(item);
        }
        self.hold.take_if(|_| self.bytes <= self.hold_bytes / 2)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::super::memory::Memory;
    use super::super::record::Record;
    use super::super::testing::{HIGH, LOW, NORMAL};
    use super::*;
    use crate::config::Lanes;
    use crate::engine::Source;
    use crate::event::{EventBuffer, EventLimits, Timestamp};

    fn parcel(seq: u64, pace: Pace) -> Arc<Parcel> {
        let mut events = EventBuffer::default();
        events.push(b"{}", EventLimits::default()).unwrap();
        let record = Record::new(Seq(seq), Timestamp(0), NORMAL, Source::Suppliers);
        Arc::new(Parcel::new(
            &mut events,
            [record].into_iter(),
            (&Arc::default(), pace, Moment::default()),
            &Memory::new(1 << 20),
        ))
    }

    #[test]
    fn a_full_inbox_holds_its_own_lane_and_lower_ones_and_misses_the_rest() {
        let gate = Gate::new(&Lanes::default());
        let mut inbox = Inbox::new(NORMAL, gate.clone(), 2);
        for (seq, pace) in (1..).zip([Pace::Free, Pace::Gated(HIGH), Pace::Free, Pace::Gated(NORMAL), Pace::Gated(LOW)])
        {
            inbox.push(&parcel(seq, pace));
        }
        assert_eq!([HIGH, NORMAL, LOW].map(|lane| gate.is_open(lane)), [true, false, false]);
        let mut taken = VecDeque::new();
        drop(inbox.take(usize::MAX, &mut taken));
        assert!(gate.is_open(LOW));
        let describe = |item: &Handed| match item {
            Handed::Parcel(parcel) => parcel.batch.first_seq().0.to_string(),
            Handed::Missed { first, last, count } => format!("missed {count}: {} to {}", first.0, last.0),
            _ => unreachable!("only parcels were pushed"),
        };
        assert_eq!(taken.iter().map(describe).collect::<Vec<_>>(), ["1", "missed 2: 2 to 3", "4", "5"]);
    }

    #[test]
    fn a_flood_that_fills_an_inbox_does_not_hold_a_lane_that_sends_nothing_there() {
        let gate = Gate::new(&Lanes::default());
        let mut inbox = Inbox::new(HIGH, gate.clone(), 2);
        inbox.push(&parcel(1, Pace::Gated(HIGH)));
        assert_eq!([HIGH, NORMAL, LOW].map(|lane| gate.is_open(lane)), [false, true, true]);
    }
}
