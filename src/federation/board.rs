//! What `STATUS`, the log and bulletins show of links.

use std::sync::Arc;

use serde_json::json;

use super::terms::Terms;
use crate::broker::{Broker, LinkCounters};
use crate::config::Link;
use crate::protocol::Direction;
use crate::protocol::status::LinkStatus;
use crate::sys::PriorityMutex;

/// Past this, links that others have dialled are no longer listed once they are down.
const MOST_LISTED: usize = 2048;

/// Lists these in place of those that were configured before. One that keeps its name keeps its counters.
pub(super) fn list_configured(broker: &Broker, links: &[Link]) -> Vec<LinkCounters> {
    let listed = &mut *broker.links.lock();
    let old: Vec<LinkCounters> = listed.extract_if(.., |counters| counters.lock().url.is_some()).collect();
    let counters = |Link { terms, url, .. }: &Link| {
        let known = old.iter().find(|counters| counters.lock().name == terms.name).cloned();
        let counters = known.unwrap_or_else(|| Arc::new(PriorityMutex::new(LinkStatus::default())));
        let mut status = counters.lock();
        (status.name, status.url) = (terms.name.clone(), Some(url.clone()));
        (status.direction, status.lanes) = (terms.direction, terms.lanes.len());
        drop(status);
        counters
    };
    let configured: Vec<LinkCounters> = links.iter().map(counters).collect();
    listed.splice(..0, configured.iter().cloned());
    configured
}

/// Those of a link that another site dials.
fn list_dialled_in(broker: &Broker, name: &str, site: &str) -> LinkCounters {
    let (listed, site) = (&mut *broker.links.lock(), Some(site.to_owned()));
    let is_same = |counters: &&LinkCounters| {
        let status = counters.lock();
        (&*status.name, &status.site, &status.url) == (name, &site, &None)
    };
    listed.iter().find(is_same).cloned().unwrap_or_else(|| {
        if listed.len() >= MOST_LISTED {
            listed.retain(|counters| Arc::strong_count(counters) > 1);
        }
        let status = LinkStatus { name: name.to_owned(), site, ..LinkStatus::default() };
        listed.push(Arc::new(PriorityMutex::new(status)));
        listed[listed.len() - 1].clone()
    })
}

/// One for which the journal goes on gathering after a restart.
pub(super) fn list_awaited(broker: &Broker, name: &str, site: &str) {
    let counters = list_dialled_in(broker, name, site);
    let mut status = counters.lock();
    (status.direction, status.error) = (Direction::Push, Some("it has not dialled in since the start".to_owned()));
}

pub(super) fn list_accepted(broker: &Broker, terms: &Terms) -> LinkCounters {
    let counters = list_dialled_in(broker, &terms.name, &terms.peer.site);
    let mut status = counters.lock();
    (status.direction, status.lanes) = (terms.direction, terms.lanes);
    drop(status);
    counters
}

/// One of its lanes has come up.
pub(super) fn note_up(broker: &Broker, counters: &LinkCounters, site: &str) {
    let mut status = counters.lock();
    (status.lanes_up, status.site) = (status.lanes_up + 1, Some(site.to_owned()));
    if status.lanes_up >= status.lanes && !std::mem::replace(&mut status.up, true) {
        status.error = None;
        let link = status.name.clone();
        drop(status);
        tracing::info!(link, site, "a link is up");
        broker.bulletin("link.up", broker.lanes.normal(), || [json!({"link": link, "site": site})]);
    }
}

/// One of its lanes has failed, or could not be connected.
pub(super) fn note_down(broker: &Broker, counters: &LinkCounters, was_up: bool, cause: &str) {
    let mut status = counters.lock();
    status.lanes_up -= usize::from(was_up);
    if status.lanes_up >= status.lanes {
        return;
    }
    let (has_fallen, link, site) = (std::mem::take(&mut status.up), status.name.clone(), status.site.clone());
    let is_news = status.error.replace(cause.to_owned()).is_none();
    drop(status);
    if is_news && !broker.is_stopping.load(std::sync::atomic::Ordering::Relaxed) {
        tracing::warn!(link, site, cause, "a link is down");
    }
    if has_fallen {
        broker.bulletin("link.down", broker.lanes.normal(), || [json!({"link": link, "site": site, "cause": cause})]);
    }
}
