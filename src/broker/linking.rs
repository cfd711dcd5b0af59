//! What links ask of the broker, besides a session for each of their connections.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Poll;

use serde_json::Value;

use super::Broker;
use super::bulletins::compose;
use super::inbox::Handed;
use super::order::SLICE_STEPS;
use super::quench::{Enlistment, News, Post};
use crate::engine::RuleId;
use crate::event::{LaneId, Seq, Timestamp};
use crate::protocol::status::LinkStatus;
use crate::protocol::{Failure, Gap, GapReason, Interest};
use crate::sys::PriorityMutex;

/// The names of links' durables begin so, as no other can.
pub(crate) const LINK_DURABLES: &str = "link:";

/// What one link has done.
pub(crate) type LinkCounters = Arc<PriorityMutex<LinkStatus>>;

/// Follows what this site wants of others. A subscription that needs more waits until that is confirmed.
pub(crate) struct OwnDemand(Enlistment);

#[derive(serde::Deserialize)]
struct Line {
    interest: Interest,
}

/// A link's loss is kept as the bulletin that tells of it.
pub(super) fn is_link_gap(bulletin: &[u8]) -> bool {
    bulletin.starts_with(br#"{"type":"harken.link.gap""#)
}

pub(super) fn link_gap(seq: Seq) -> Gap {
    Gap { lost: None, first: seq, last: seq, reason: GapReason::Link }
}

impl OwnDemand {
    /// The next version and its filter. `None` once one has gone unconfirmed for too long.
    pub(crate) async fn next(&self) -> Option<(u64, String)> {
        let news = poll_fn(|context| self.0.post().take_news(context.waker()).map_or(Poll::Pending, Poll::Ready)).await;
        let News::Line(line) = news else { return None };
        serde_json::from_slice(&line).ok().map(|Line { interest }| (interest.version, interest.filter))
    }

    pub(crate) fn confirm(&self, version: u64) {
        self.0.confirm(version);
    }
}

impl Broker {
    /// Whether it has taken events from other sites, or is set up to.
    pub(super) fn is_linked(&self) -> bool {
        self.is_linked.load(SeqCst)
    }

    pub(crate) fn follow_demand(self: &Arc<Self>) -> Result<OwnDemand, Failure> {
        self.is_linked.store(true, SeqCst);
        self.enlist(Post::for_links()).map(OwnDemand)
    }

    /// Gives every subscription a gap, and publishes `harken.link.gap` with these `fields` in its place. `note` is
    /// shown the `seq` of that before anybody else.
    pub(crate) fn announce_link_gap(&self, fields: Value, lane: LaneId, note: impl FnOnce(Seq)) {
        let (bulletin, nobody) = (compose("link.gap", Timestamp::now(), [fields]), Arc::default());
        self.visit(|order, now, recipients| {
            while order.machine.next_firing().is_some_and(|due| due < now.engine) {
                self.fire(order, (now, SLICE_STEPS), &nobody, recipients);
            }
            let seq = order.machine.seq().next();
            note(seq);
            self.workers.iter().for_each(|worker| worker.inbox.lock().push_change(Handed::Gap(link_gap(seq))));
            self.announce_in((order, now, recipients), RuleId::BULLETIN, bulletin.as_bytes(), lane);
            recipients.fill(true);
        });
    }
}
