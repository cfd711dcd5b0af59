//! The latest losses that links have told of. Each is told to a site's consumers once, and passed on.

use std::collections::VecDeque;
use std::sync::Arc;

use serde_json::json;

use super::terms::Terms;
use crate::broker::Broker;
use crate::event::{Seq, SiteId};
use crate::protocol::{Gap, GapReason};
use crate::sys::{self, PriorityMutex};

const MOST_NOTICES: usize = 1024;

struct Notice {
    id: u64,
    /// The one whose events are lost, or that should have passed them on.
    site: Arc<str>,
    via: SiteId,
    /// That of its gap here, once it has one.
    seq: Option<Seq>,
}

/// Its lock nests within the order's.
pub(super) struct Gaps(PriorityMutex<VecDeque<Notice>>);

impl Default for Gaps {
    fn default() -> Self {
        Self(PriorityMutex::new(VecDeque::new()))
    }
}

impl Gaps {
    /// False if it has had this one.
    fn add(&self, notice: Notice) -> bool {
        let notices = &mut *self.0.lock();
        let is_new = notices.iter().all(|other| other.id != notice.id);
        if is_new {
            notices.drain(..notices.len().saturating_sub(MOST_NOTICES - 1));
            notices.push_back(notice);
        }
        is_new
    }

    /// Tells every subscription of a loss on the link with these `terms`, unless that has been done.
    pub(super) fn announce(&self, broker: &Broker, terms: &Terms, id: u64, site: &str) -> bool {
        let is_new = self.add(Notice { id, site: site.into(), via: terms.peer_id, seq: None });
        if is_new {
            tracing::warn!(
                link = terms.name,
                lane = terms.lane_name,
                site,
                "events of another site may have been lost"
            );
            let fields = json!({"link": terms.name, "site": site, "lane": broker.lane_names[terms.lane.index()]});
            broker.announce_link_gap(fields, terms.lane, |seq| {
                self.0.lock().iter_mut().filter(|notice| notice.id == id).for_each(|notice| notice.seq = Some(seq));
            });
        }
        is_new
    }

    /// What `peer` is to be told of a gap in a link's own subscription: each loss's id and site.
    pub(super) fn explain(&self, broker: &Broker, gap: &Gap, peer: SiteId) -> Vec<(u64, Arc<str>)> {
        let is_meant = |notice: &&Notice| {
            gap.reason == GapReason::Link && notice.seq.is_some_and(|seq| (gap.first..=gap.last).contains(&seq))
        };
        let meant: Vec<_> =
            self.0.lock().iter().filter(is_meant).map(|own| (own.via, own.id, own.site.clone())).collect();
        if !meant.is_empty() {
            return meant.into_iter().filter(|notice| notice.0 != peer).map(|(_, id, site)| (id, site)).collect();
        }
        // It is noted, since in a ring it comes back.
        let (id, site) = (sys::random(), Arc::<str>::from(&*broker.site));
        let seq = Some(gap.last).filter(|_| gap.reason == GapReason::Link);
        self.add(Notice { id, site: site.clone(), via: SiteId::default(), seq });
        vec![(id, site)]
    }
}
