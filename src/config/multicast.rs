//! `[multicast]`.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use ipnet::Ipv4Net;

use super::Lanes;
use crate::document::{Checked, Item, Table};
use crate::engine::Filter;
use crate::event::LaneId;
use crate::expr::Vocabulary;

const USUAL_PORT: u16 = 7735;

#[derive(Clone, Debug)]
pub(crate) struct Multicast {
    pub(crate) network: Network,
    pub(crate) lane: LaneId,
    /// The events that may go to the groups.
    pub(crate) public: Filter,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Network {
    /// Its name, or one of its addresses.
    pub(crate) interface: String,
    pub(crate) groups: RangeInclusive<Ipv4Addr>,
    pub(crate) port: u16,
    pub(crate) ttl: u32,
}

impl Multicast {
    pub(super) const KEYS: &[&str] = &["interface", "groups", "port", "ttl", "where", "lane"];

    pub(super) fn read(table: Table<'_>, lanes: &Lanes, vocabulary: &Vocabulary<'_>) -> Checked<Self> {
        let network = Network {
            interface: table.require("interface", Item::text)?.trim().to_owned(),
            groups: table.require("groups", read_groups)?,
            port: table.get("port", |item| item.integer(0..=u16::MAX.into()))?.map_or(USUAL_PORT, |port| port as u16),
            ttl: table.get("ttl", |item| item.integer(0..=255))?.unwrap_or(1) as u32,
        };
        let public = table.get("where", |item| item.expression(vocabulary))?.ok_or_else(|| {
            let problem = table.item.problem("`where` must say which events the whole network may read");
            problem.hint("`where = true` allows all")
        })?;
        let lane = table.get("lane", |item| lanes.find(item.text()?, item.span.clone()))?;
        Ok(Self { network, lane: lane.unwrap_or_else(|| lanes.normal()), public: Filter::new(public) })
    }
}

fn read_groups(item: &Item) -> Checked<RangeInclusive<Ipv4Addr>> {
    let text = item.text()?.trim();
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let of_network = text.parse().ok().map(|network: Ipv4Net| (network.network(), network.broadcast()));
    let Some((first, last)) = of_network.or_else(|| first.trim().parse().ok().zip(last.trim().parse().ok())) else {
        let hint = r#"write them like "239.255.77.0/24" or "239.255.77.1-239.255.77.20""#;
        return Err(item.problem("expected a range of IPv4 addresses").hint(hint));
    };
    // The block before it is for the network's own protocols.
    let usable = Ipv4Addr::new(224, 0, 1, 0)..=Ipv4Addr::new(239, 255, 255, 255);
    if first > last {
        return Err(item.problem("the first address lies after the last"));
    }
    if !usable.contains(&first) || !usable.contains(&last) {
        let problem = item.problem(format!("groups lie from {} to {}", usable.start(), usable.end()));
        return Err(problem.hint("239.255.0.0/16 is meant for local use"));
    }
    Ok(first..=last)
}
