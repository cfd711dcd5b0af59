//! How `status` and `top` word a daemon's figures.

use bytesize::ByteSize;

use super::printable;
use crate::event::text::counted;
use crate::protocol::status::{ClusterStatus, Status};

pub(super) fn size(bytes: usize) -> String {
    ByteSize(bytes as u64).to_string()
}

/// To at most this many decimals.
fn trimmed(number: f64, decimals: i32) -> f64 {
    (number * 10f64.powi(decimals)).round() / 10f64.powi(decimals)
}

pub(super) fn percent(percent: f64) -> String {
    format!("{}%", trimmed(percent, 1))
}

/// To three figures.
pub(super) fn duration(micros: u64) -> String {
    let (unit, name) = match micros {
        ..1000 => (1.0, "µs"),
        1000..1_000_000 => (1e3, "ms"),
        _ => (1e6, "s"),
    };
    let number = micros as f64 / unit;
    format!("{}{name}", trimmed(number, i32::from(number < 100.0) + i32::from(number < 10.0)))
}

pub(super) fn optional<T>(value: Option<T>, word: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| "-".to_owned(), word)
}

pub(super) fn headline(status: &Status) -> String {
    let journal = status.journal.as_ref().map(|journal| {
        format!(
            "journal {}: {} of {}, seq {} to {} on disk, {}\n",
            printable(&journal.path),
            size(journal.bytes as usize),
            size(journal.max_bytes as usize),
            journal.removed_seq.next().min(journal.synced_seq).0,
            journal.synced_seq.0,
            counted(journal.durables as u64, "durable")
        )
    });
    let cluster = status.cluster.as_ref().map(|ClusterStatus { view, index, .. }| {
        let (name, node, members) = (&view.name, &view.node, counted(view.nodes.len() as u64, "member"));
        printable(&format!("node {node} of the cluster {name}: view {}, {members}, entry {index}", view.view)) + "\n"
    });
    let uptime = jiff::SignedDuration::from_secs(status.uptime_seconds as i64);
    format!(
        "harken {}, up {uptime:#}, seq {}, memory {} of {}{}, longest stall {}\n{}{}",
        printable(&status.version),
        status.seq.0,
        size(status.memory_bytes),
        size(status.memory_limit_bytes),
        if status.memory_locked { " (locked)" } else { "" },
        duration(status.longest_stall_micros),
        journal.unwrap_or_default(),
        cluster.unwrap_or_default(),
    )
}

fn cluster_warnings(ClusterStatus { view, rules_differ, .. }: &ClusterStatus) -> impl Iterator<Item = String> {
    let suspects = view.suspected.iter().map(|node| format!("the node {node} has missed its heartbeats"));
    let rules =
        rules_differ.then(|| "this node's files have other rules than the cluster, which it follows".to_owned());
    view.fault.clone().into_iter().chain(suspects).chain(rules)
}

/// A line each.
pub(super) fn warnings(status: &Status) -> String {
    let of_lanes = status.lanes.iter().flat_map(|lane| {
        let blocked = lane.blocked.then(|| "its suppliers are being held back".to_owned());
        let missed = (lane.missed > 0).then(|| format!("it fell behind and missed {} events", lane.missed));
        let over_rate = lane.traffic.over_rate;
        let over_rate = (over_rate > 0).then(|| format!("{over_rate} events came over their suppliers' rates"));
        let notes = [lane.warning.clone(), blocked, missed, over_rate].into_iter().flatten();
        notes.map(|note| format!("lane {}: {note}", lane.name))
    });
    let of_links = status.links.iter().flat_map(|link| {
        let looped = Some(link.traffic.looped).filter(|&count| count > 0);
        let looped =
            looped.map(|count| format!("{count} matches were not sent, since rules feed each other across sites"));
        link.error.clone().into_iter().chain(looped).map(|note| format!("link {}: {note}", link.label()))
    });
    let fault = status.journal.as_ref().and_then(|journal| journal.fault.clone());
    status
        .warning
        .clone()
        .into_iter()
        .chain(fault)
        .chain(status.cluster.iter().flat_map(cluster_warnings))
        .chain(of_links)
        .chain(of_lanes)
        .map(|note| format!("warning: {}\n", printable(&note)))
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_duration_has_three_figures() {
        let worded = [0, 999, 1000, 1234, 12_345, 123_456, 1_500_000, 86_400_000_000].map(super::duration);
        assert_eq!(worded, ["0µs", "999µs", "1ms", "1.23ms", "12.3ms", "123ms", "1.5s", "86400s"]);
    }
}
