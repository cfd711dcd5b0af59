//! What the two ends of one connection have agreed on.

use ring::digest::{SHA256, digest};

use crate::broker::{Broker, LINK_DURABLES};
use crate::engine::Filter;
use crate::event::{LaneId, SiteId};
use crate::expr::{self, Bindings, Expr, Vocabulary};
use crate::protocol::{Direction, LinkTerms, Site};

pub(super) struct Terms {
    pub(super) name: String,
    pub(super) is_dialled: bool,
    pub(super) peer: Site,
    pub(super) peer_id: SiteId,
    pub(super) own_id: SiteId,
    /// As seen from this end.
    pub(super) direction: Direction,
    /// The connection's lane: as the end that dials calls it, and here.
    pub(super) lane_name: String,
    pub(super) lane: LaneId,
    /// How many connections the link has.
    pub(super) lanes: usize,
    /// What any event must pass to be sent on this connection, and whether the link's `where` is part of that.
    test: Expr,
    pub(super) is_narrowed: bool,
}

/// The same in every version.
pub(super) fn fingerprint(text: &str) -> u64 {
    u64::from_be_bytes(*digest(&SHA256, text.as_bytes()).as_ref().first_chunk().expect("a digest is longer"))
}

pub(super) fn own_id(broker: &Broker) -> SiteId {
    SiteId(fingerprint(broker.epoch()))
}

pub(super) fn introduction(broker: &Broker) -> Site {
    let (site, epoch) = (broker.site.clone(), broker.epoch().to_owned());
    Site { site, epoch, journal: broker.has_journal(), event: broker.limits.event.bytes }
}

/// An expression from another site, of at `most` so many bytes.
pub(super) fn parse(source: &str, most: usize) -> Result<Expr, String> {
    expr::parse(source, &Vocabulary::new(most, Some(&Default::default())), Bindings::default())
        .map_err(|error| error.message)
}

/// Among `lanes`, the one with this name; failing that the nearest in priority, and of two the lower.
fn counterpart(lanes: &[(String, u8)], (name, priority): &(String, u8)) -> Option<usize> {
    let distance = |&at: &usize| (lanes[at].0 != *name, lanes[at].1.abs_diff(*priority), lanes[at].1);
    (0..lanes.len()).min_by_key(distance)
}

impl Terms {
    pub(super) fn new(
        broker: &Broker,
        (link, lane_name): (LinkTerms, String),
        peer: Site,
        is_dialled: bool,
    ) -> Result<Self, String> {
        if peer.epoch == broker.epoch() {
            return Err("the link leads back to the same daemon, or to one with a copy of its journal".to_owned());
        }
        let own: Vec<(String, u8)> = broker.lanes.iter().map(|(_, lane)| (lane.name.clone(), lane.priority)).collect();
        let at = link.lanes.iter().position(|lane| lane.0 == lane_name).ok_or("the link has no such lane")?;
        let is_carried = |lane: &&(String, u8)| {
            lane.0 == lane_name || (link.all_lanes && counterpart(&link.lanes, lane) == Some(at))
        };
        let carried: Vec<&str> = own.iter().filter(is_carried).map(|lane| &*lane.0).collect();
        let of_lanes =
            if carried.is_empty() { false.to_string() } else { format!("$lane in {}", serde_json::json!(carried)) };
        let most = broker.limits.expression_bytes;
        let filter = link
            .filter
            .map(|source| parse(&source, most).map_err(|cause| format!("in `where`: {cause}")))
            .transpose()?;
        Ok(Self {
            name: link.name,
            is_dialled,
            peer_id: SiteId(fingerprint(&peer.epoch)),
            peer,
            own_id: own_id(broker),
            direction: if is_dialled { link.direction } else { link.direction.reversed() },
            lane: counterpart(&own, &link.lanes[at]).map_or(broker.lanes.normal(), |at| LaneId(at as u8)),
            lane_name,
            lanes: link.lanes.len(),
            is_narrowed: filter.is_some(),
            test: Expr::all(filter.into_iter().chain([parse(&of_lanes, usize::MAX)?])),
        })
    }

    /// It passes what this connection carries of the events that are `wanted`.
    pub(super) fn clause(&self, wanted: Expr) -> Filter {
        Filter::new(Expr::all([self.test.clone(), wanted]))
    }

    /// Tells the link from any other, and from itself before the other site's epoch has changed.
    pub(super) fn key(&self) -> String {
        format!("{}:{}:{:016x}", if self.is_dialled { "to" } else { "from" }, self.name, self.peer_id.0)
    }

    /// The same for this connection.
    pub(super) fn lane_key(&self) -> String {
        format!("{}:{}", self.key(), self.lane_name)
    }

    /// Tells the link from others through any restart.
    pub(super) fn lasting_key(&self) -> String {
        if self.is_dialled { format!("to:{}", self.name) } else { format!("from:{}:{}", self.name, self.peer.site) }
    }

    pub(super) fn durable(&self) -> String {
        format!("{LINK_DURABLES}{}", self.lane_key())
    }
}
