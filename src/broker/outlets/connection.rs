//! What the broker keeps of one connection, and of each of its subscriptions.

use std::sync::Arc;
use std::task::Waker;

use smallvec::SmallVec;

use super::ids::Ids;
use super::lineup::{Lineup, Rank};
use super::staging::Stage;
use crate::broker::WorkerId;
use crate::broker::access::Share;
use crate::broker::admission::Claim;
use crate::broker::gate::Hold;
use crate::broker::queue::Tally;
use crate::broker::queue::{Queue, Ticket};
use crate::broker::relay::Relay;
use crate::engine::Source;
use crate::event::{LaneId, Micros, Supplier};
use crate::protocol::status::Traffic;
use crate::protocol::{Metered, Options, Overflow};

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
    /// Another connection has taken its stream or its MQTT session over.
    Superseded,
    /// The journal has refused an event of its stream, which must be sent again before any later one.
    Storage,
    /// It did not log in in time, is over a quota, or has lost a permission.
    Denied,
    /// It began like HTTP, or like TLS on a plain listener.
    Foreign,
    /// It has broken the rules of MQTT, or has sent a message that cannot be refused in any other way.
    Violation,
    /// It has asked which events are wanted, and has not confirmed a new filter in time.
    Unconfirmed,
    /// It had a subscription or a stream when its node fell out of step with the cluster.
    Unavailable,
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
            Self::Superseded => "superseded",
            Self::Storage => "storage",
            Self::Denied => "denied",
            Self::Foreign => "foreign",
            Self::Violation => "violation",
            Self::Unconfirmed => "unconfirmed",
            Self::Unavailable => "unavailable",
        }
    }
}

/// Where a subscription is matched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::broker) enum Seat {
    /// As this member, straight into its queue.
    Here(u32),
    /// By this thread, through the connection's relay.
    Away(WorkerId),
    /// For a feed, from which it draws.
    Fed,
}

impl Seat {
    /// Its number as a member, if it is matched here.
    pub(in crate::broker) fn member(self) -> Option<u32> {
        if let Self::Here(member) = self { Some(member) } else { None }
    }
}

/// What a subscription has been granted.
#[derive(Clone)]
pub(in crate::broker) struct Terms {
    pub(in crate::broker) options: Options,
    pub(in crate::broker) claim: Claim,
    pub(in crate::broker) from: Option<Box<[Source]>>,
    /// It names rules and no lane, and so follows theirs.
    pub(in crate::broker) is_following: bool,
    pub(in crate::broker) metered: Option<Box<Metered>>,
    pub(in crate::broker) is_fed: bool,
    /// Of its user's quotas.
    pub(in crate::broker) share: Option<Arc<Share>>,
}

pub(in crate::broker) struct Subscription {
    pub(in crate::broker) connection: usize,
    pub(in crate::broker) id: Arc<str>,
    pub(in crate::broker) terms: Terms,
    pub(in crate::broker) seat: Seat,
    pub(in crate::broker) queue: Queue,
    pub(in crate::broker) paused: bool,
    /// It has had the reply to its `SUB`, and so gets all later events.
    pub(in crate::broker) has_begun: bool,
    /// It matches no more, and goes once its queue is written.
    pub(in crate::broker) ended: bool,
    /// That of the reply to its last `SUB` or `RESUME`.
    pub(super) opened: Ticket,
    /// What was queued during a pause is written after the reply that ends it.
    pub(super) not_before: Ticket,
    /// Its place in its connection's lineup.
    pub(super) listed: Option<Rank>,
    /// Boxed, since few have one.
    pub(super) hold: Option<Box<Hold>>,
    /// Its key among the thread's blockers.
    pub(super) expiry: Option<Micros>,
    /// `None` if its deliveries go straight to its queue.
    pub(super) stage: Option<Box<Stage>>,
    /// How many it had lost when that was last noted.
    pub(super) noted_losses: u64,
}

impl Subscription {
    pub(in crate::broker) fn lane(&self) -> LaneId {
        self.terms.claim.lane
    }

    /// Where its events wait for the consumer, and so where the limits apply.
    #[inline]
    pub(super) fn backlog(&self) -> &Queue {
        self.held().unwrap_or(&self.queue)
    }

    #[inline]
    pub(super) fn backlog_mut(&mut self) -> &mut Queue {
        self.stage.as_mut().and_then(|stage| stage.meter.as_mut()).map_or(&mut self.queue, |meter| &mut meter.held)
    }

    /// What waits for a `PULL` or a batch, if it has to.
    #[inline]
    pub(super) fn held(&self) -> Option<&Queue> {
        Some(&self.stage.as_ref()?.meter.as_ref()?.held)
    }

    #[inline]
    pub(in crate::broker) fn tally(&self) -> Tally {
        self.held().map_or(self.queue.tally, |held| self.queue.tally.plus(held.tally))
    }

    #[inline]
    pub(super) fn entries(&self) -> usize {
        self.queue.len() + self.held().map_or(0, Queue::len)
    }

    pub(in crate::broker) fn queued_bytes(&self) -> usize {
        self.queue.bytes() + self.held().map_or(0, Queue::bytes)
    }

    /// It draws from a feed only what it has room for.
    #[inline]
    pub(super) fn never_overflows(&self) -> bool {
        self.stage.as_ref().is_some_and(|stage| stage.tap.is_some() && !stage.is_greedy)
    }

    /// The reply that its deliveries must not overtake. For a batch that is every earlier one.
    #[inline]
    pub(super) fn opened(&self) -> Ticket {
        self.held().and(self.queue.first_ticket()).unwrap_or(self.opened)
    }

    /// One that has ended holds nobody back, and can be shed like any other.
    pub(super) fn blocks(&self) -> bool {
        self.terms.options.overflow == Overflow::Block && !self.ended
    }

    #[inline]
    pub(super) fn rank(&self, number: u32) -> Option<Rank> {
        let ticket = self.queue.first_ticket().filter(|_| !self.paused || self.held().is_some())?.max(self.not_before);
        let due =
            self.terms.options.deadline.and_then(|deadline| Some(self.queue.first_arrival()?.plus(deadline.length)));
        Some(Rank { lane: self.lane(), due: due.unwrap_or(Rank::NEVER), ticket, number })
    }
}

/// How many subscriptions, of those that have not ended, are of each kind.
#[derive(Default)]
pub(in crate::broker) struct Census {
    pub(in crate::broker) by_lane: SmallVec<[u32; 4]>,
    pub(in crate::broker) blocking: u32,
    pub(in crate::broker) with_deadline: u32,
    pub(in crate::broker) keeping_latest: u32,
    pub(in crate::broker) reserving: u32,
    pub(in crate::broker) following: u32,
    pub(in crate::broker) fed: u32,
}

impl Census {
    /// Counts one in, or with a `step` of -1 out.
    pub(super) fn count(&mut self, Terms { options, claim, is_following, is_fed, .. }: &Terms, step: i32) {
        self.by_lane.resize(self.by_lane.len().max(claim.lane.index() + 1), 0);
        let kinds = [
            (&mut self.by_lane[claim.lane.index()], true),
            (&mut self.blocking, options.overflow == Overflow::Block),
            (&mut self.with_deadline, options.deadline.is_some()),
            (&mut self.keeping_latest, options.overflow == Overflow::Latest),
            (&mut self.reserving, claim.reserve.0 > 0),
            (&mut self.following, *is_following),
            (&mut self.fed, *is_fed),
        ];
        kinds.into_iter().filter(|kind| kind.1).for_each(|(count, _)| *count = count.wrapping_add_signed(step));
    }

    /// Those that are in use, the highest first.
    pub(in crate::broker) fn lanes(&self) -> impl Iterator<Item = LaneId> {
        (0..).map(LaneId).zip(&self.by_lane).filter(|(_, count)| **count > 0).map(|(lane, _)| lane)
    }
}

#[derive(Default)]
pub(in crate::broker) struct Connection {
    pub(in crate::broker) id: u64,
    pub(in crate::broker) door: &'static str,
    pub(in crate::broker) supplier: Arc<Supplier>,
    /// Its listener's lane, or the one from `HELLO`. It may be served on a higher one.
    pub(in crate::broker) home: LaneId,
    pub(in crate::broker) traffic: Traffic,
    pub(in crate::broker) by_id: Ids,
    pub(in crate::broker) census: Census,
    /// The one thread that it uses on each lane that it has used.
    pub(in crate::broker) workers: SmallVec<[WorkerId; 2]>,
    /// `None` until another thread matches for it.
    pub(in crate::broker) relay: Option<Box<Relay>>,
    pub(in crate::broker) waker: Option<Waker>,
    /// That of a command which waits for a feed or a `PULL`.
    pub(in crate::broker) waiter: Option<Waker>,
    /// Set when the broker wants the connection closed.
    pub(in crate::broker) verdict: Option<CloseReason>,
    pub(in crate::broker) is_reading: bool,
    pub(in crate::broker) has_hung_up: bool,
    /// It is a client that has logged in if it must, and no bulletin has told of it.
    pub(in crate::broker) awaits_introduction: bool,
    /// Pieces added since the door last began to write.
    pub(in crate::broker) fresh: usize,
    /// Its socket has been full, and it has not caught up since. Only then do limits on queues
    /// apply: a consumer that keeps up loses nothing to the size of a burst.
    pub(in crate::broker) stalled: bool,
    /// Since it was stalled and memory was short, a subscription has drawn nothing from its feed.
    pub(super) is_fasting: bool,
    pub(super) ticket: Ticket,
    pub(super) lineup: Lineup,
    /// Its key in the thread's agenda.
    pub(super) due: Option<Micros>,
    /// What the door holds of a line that was only partly written.
    pub(super) unsent_bytes: usize,
}

impl Connection {
    pub(in crate::broker) fn new(id: u64, door: &'static str, supplier: Arc<Supplier>, home: LaneId) -> Self {
        Self { id, door, supplier, home, is_reading: true, ..Self::default() }
    }

    pub(in crate::broker) fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    pub(in crate::broker) fn has_output(&self) -> bool {
        !self.lineup.is_empty()
    }

    #[inline]
    pub(in crate::broker) fn lowest_waiting_lane(&self) -> Option<LaneId> {
        self.lineup.lowest_lane()
    }

    /// Whether deliveries on a lane below `own` are waiting for the thread, and not for the consumer.
    pub(in crate::broker) fn is_owed_favours(&self, own: LaneId) -> bool {
        !self.stalled && self.lowest_waiting_lane().is_some_and(|lane| lane > own)
    }

    /// The highest of its own lane and its subscriptions'.
    pub(in crate::broker) fn highest_lane(&self) -> LaneId {
        self.census.lanes().next().map_or(self.home, |highest| highest.min(self.home))
    }

    /// What it holds outside its queues.
    pub(super) fn held_bytes(&self) -> usize {
        self.lineup.reply_bytes() + self.unsent_bytes
    }

    pub(in crate::broker) fn condemn(&mut self, reason: CloseReason) {
        self.verdict.get_or_insert(reason);
        self.wake();
    }
}
