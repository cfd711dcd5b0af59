//! The daemon's status in Prometheus's text format.

use prometheus::proto::{Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType};
use prometheus::{Encoder, TextEncoder};

use crate::protocol::Latency;
use crate::protocol::status::{
    ActionStatus, ClusterStatus, JournalStatus, LaneStatus, LinkStatus, ListenerStatus, MulticastStatus, RuleStatus,
    Status,
};

pub(super) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
const MOST_RULES: usize = 1000;
#[rustfmt::skip]
const LATENCY_MICROS: [u64; 16] = [
    25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 1_000_000, 2_500_000, 10_000_000,
];

/// A name, its help, and how to read it. One that ends in `_total` is a counter.
type Row<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);

fn number(count: impl TryInto<u64>) -> Option<f64> {
    count.try_into().ok().map(|count| count as f64)
}

fn seconds(micros: u64) -> Option<f64> {
    Some(micros as f64 / 1e6)
}

#[rustfmt::skip]
const DAEMON: &[Row<Status>] = &[
    ("uptime_seconds", "Time since the daemon started.", |own| number(own.uptime_seconds)),
    ("seq", "The number of the latest event.", |own| number(own.seq.0)),
    ("memory_bytes", "What counts against limits.memory.", |own| number(own.memory_bytes)),
    ("memory_limit_bytes", "limits.memory.", |own| number(own.memory_limit_bytes)),
    ("longest_stall_seconds", "The longest that configured rules have kept all lanes waiting.", |own| seconds(own.longest_stall_micros)),
];

#[rustfmt::skip]
const LANES: &[Row<LaneStatus>] = &[
    ("events_accepted_total", "Events that the lane's suppliers have had accepted.", |own| number(own.traffic.accepted)),
    ("events_rejected_total", "Events that they have had rejected.", |own| number(own.traffic.rejected)),
    ("events_delivered_total", "Deliveries to the lane's subscriptions.", |own| number(own.traffic.delivered)),
    ("events_lost_total", "Deliveries that became gaps.", |own| number(own.traffic.lost)),
    ("events_late_total", "Deliveries that missed a deadline.", |own| number(own.traffic.late)),
    ("events_missed_total", "Events that the lane fell too far behind to look at.", |own| number(own.missed)),
    ("events_queued", "Deliveries that wait for their consumers.", |own| number(own.traffic.queued)),
    ("connections", "Connections that the lane serves.", |own| number(own.connections)),
    ("subscriptions", "Subscriptions that the lane matches.", |own| number(own.subscriptions)),
    ("lane_blocked", "1 while the lane's suppliers are held back.", |own| number(own.blocked)),
    ("lane_realtime", "1 if the lane runs at real-time priority.", |own| number(own.realtime)),
    ("lane_cpu_seconds_total", "Processor time that the lane has used.", |own| seconds(own.cpu_micros)),
    ("lane_throttled_total", "How often the lane's budget has held it back.", |own| number(own.throttled)),
];

#[rustfmt::skip]
const RULES: &[Row<RuleStatus>] = &[
    ("rule_seen_total", "Events that passed a filter, or could affect a shape.", |own| number(own.seen)),
    ("rule_matches_total", "Matches that the rule has published.", |own| number(own.state?.matches)),
    ("rule_skipped_total", "Events without a usable key or time.", |own| number(own.state?.skipped)),
    ("rule_suppressed_total", "Matches that suppress has dropped.", |own| number(own.state?.suppressed)),
    ("rule_evicted_total", "State that was dropped at a limit.", |own| number(own.state?.evicted)),
    ("rule_keys", "Keys that have state.", |own| number(own.state?.keys)),
    ("rule_state_bytes", "The memory of that state.", |own| number(own.state?.state_bytes)),
];

#[rustfmt::skip]
const ACTIONS: &[Row<ActionStatus>] = &[
    ("action_done_total", "Events that the action has dealt with.", |own| number(own.done)),
    ("action_failed_total", "Events that it has given up or lost.", |own| number(own.failed)),
    ("action_retries_total", "Attempts after the first.", |own| number(own.retries)),
    ("action_in_hand", "Events in its present attempt.", |own| number(own.in_hand)),
];

#[rustfmt::skip]
const LINKS: &[Row<LinkStatus>] = &[
    ("link_up", "1 while all lanes of the link are connected.", |own| number(own.up)),
    ("link_sent_total", "Events that it has sent.", |own| number(own.traffic.sent)),
    ("link_received_total", "Events that it has been the first to bring.", |own| number(own.traffic.received)),
    ("link_duplicates_total", "Events that had come already.", |own| number(own.traffic.duplicates)),
    ("link_rejected_total", "Events that this site has refused.", |own| number(own.traffic.rejected)),
    ("link_looped_total", "Matches that rules at too many sites had led to.", |own| number(own.traffic.looped)),
    ("link_gaps_total", "Losses that consumers have been told of.", |own| number(own.traffic.gaps)),
    ("link_sent_bytes_total", "Bytes that it has sent.", |own| number(own.traffic.sent_bytes)),
    ("link_received_bytes_total", "Bytes that it has received.", |own| number(own.traffic.received_bytes)),
];

#[rustfmt::skip]
const MULTICAST: &[Row<MulticastStatus>] = &[
    ("multicast_regions", "Sets of consumers that share a group.", |own| number(own.regions)),
    ("multicast_consumers", "Connections with multicast subscriptions.", |own| number(own.consumers)),
    ("multicast_listening", "Those that get their packets from a group.", |own| number(own.listening)),
    ("multicast_sent_total", "Datagrams that the daemon has sent.", |own| number(own.sent)),
    ("multicast_sent_bytes_total", "Their bytes.", |own| number(own.sent_bytes)),
    ("multicast_repeated_total", "Packets that it has sent again.", |own| number(own.repeated)),
    ("multicast_received_total", "Datagrams from consumers.", |own| number(own.received)),
    ("multicast_refused_total", "Datagrams that no region's key fits.", |own| number(own.refused)),
    ("multicast_carried_total", "Packets that have gone over connections.", |own| number(own.carried)),
    ("multicast_fallbacks_total", "Times that a consumer has stopped listening.", |own| number(own.fallbacks)),
];

#[rustfmt::skip]
const LISTENERS: &[Row<ListenerStatus>] = &[
    ("listener_dropped_total", "Datagrams that there was no room for.", |own| number(own.dropped)),
    ("listener_refused_total", "Connections, requests and datagrams that were turned away.", |own| number(own.refused)),
];

#[rustfmt::skip]
const JOURNAL: &[Row<JournalStatus>] = &[
    ("journal_bytes", "The size of the journal's segments.", |own| number(own.bytes)),
    ("journal_limit_bytes", "journal.max_size.", |own| number(own.max_bytes)),
    ("journal_synced_seq", "The latest event that is on disk.", |own| number(own.synced_seq.0)),
    ("journal_commits_total", "Commits to the disk.", |own| number(own.commits)),
    ("journal_snapshots_total", "Snapshots of the rules' state.", |own| number(own.snapshots)),
    ("journal_durables", "Durables that the journal keeps.", |own| number(own.durables)),
    ("journal_fault", "1 while the journal cannot be written.", |own| number(own.fault.is_some())),
];

const CLUSTER: &[Row<ClusterStatus>] = &[
    ("cluster_serving", "1 while this node is in step with its cluster.", |own| number(own.view.fault.is_none())),
    ("cluster_nodes", "Nodes in the current view.", |own| number(own.view.nodes.len())),
    ("cluster_suspected", "Nodes that have missed their heartbeats.", |own| number(own.view.suspected.len())),
    ("cluster_index", "The last entry of the log that this node has applied.", |own| number(own.index)),
    ("cluster_pending_bytes", "Input that this node has not seen in the log yet.", |own| number(own.pending_bytes)),
    ("cluster_lapses_total", "Times that this node has stopped serving.", |own| number(own.lapses)),
    ("cluster_rules_differ", "1 while this node's files have other rules than the cluster.", |own| {
        number(own.rules_differ)
    }),
];

const CLOSED: &[Row<u64>] = &[("connections_closed_total", "Connections that have ended.", |own| number(*own))];

fn labelled(label: Option<(&str, &str)>) -> Metric {
    let pair = label.map(|(name, value)| {
        let mut pair = LabelPair::default();
        pair.set_name(name.to_owned());
        pair.set_value(value.to_owned());
        pair
    });
    Metric::from_label(Vec::from_iter(pair))
}

fn family(name: &str, help: &str, kind: MetricType, metrics: Vec<Metric>) -> MetricFamily {
    let mut family = MetricFamily::default();
    family.set_name(format!("harken_{name}"));
    family.set_help(help.to_owned());
    family.set_field_type(kind);
    family.set_metric(metrics);
    family
}

/// Each of `subjects` has its label, if any.
fn table<'a, T: 'a>(
    rows: &[Row<T>],
    subjects: impl Iterator<Item = (Option<(&'a str, &'a str)>, &'a T)> + Clone,
) -> Vec<MetricFamily> {
    let of_row = |&(name, help, read): &Row<T>| {
        let kind = if name.ends_with("_total") { MetricType::COUNTER } else { MetricType::GAUGE };
        let metric = |(label, subject)| {
            let (value, mut metric) = (read(subject)?, labelled(label));
            let (mut counter, mut gauge) = (Counter::default(), Gauge::default());
            counter.set_value(value);
            gauge.set_value(value);
            if kind == MetricType::COUNTER {
                metric.set_counter(counter)
            } else {
                metric.set_gauge(gauge)
            }
            Some(metric)
        };
        family(name, help, kind, subjects.clone().filter_map(metric).collect())
    };
    rows.iter().map(of_row).collect()
}

fn histogram(lane: &str, Latency { count, buckets, .. }: &Latency) -> Metric {
    let bucket = |bound: u64| {
        let mut bucket = Bucket::default();
        bucket.set_upper_bound(bound as f64 / 1e6);
        bucket.set_cumulative_count(buckets.iter().filter(|own| own.0 <= bound).map(|own| own.1).sum());
        bucket
    };
    let (mut histogram, mut metric) = (Histogram::default(), labelled(Some(("lane", lane))));
    histogram.set_sample_count(*count);
    histogram
        .set_sample_sum(buckets.iter().map(|&(micros, count)| micros as f64 * count as f64 / 1e6).sum::<f64>().abs());
    histogram.set_bucket(LATENCY_MICROS.map(bucket).into());
    metric.set_histogram(histogram);
    metric
}

pub(super) fn write(status: &Status) -> Vec<u8> {
    let latencies = status.lanes.iter().map(|lane| histogram(&lane.name, &lane.latency)).collect();
    let help = "From an event's arrival to its being written. Each is taken as up to an eighth more.";
    let links: Vec<String> = status.links.iter().map(LinkStatus::label).collect();
    let mut families = [
        table(DAEMON, std::iter::once((None, status))),
        table(LANES, status.lanes.iter().map(|own| (Some(("lane", &*own.name)), own))),
        vec![family("delivery_latency_seconds", help, MetricType::HISTOGRAM, latencies)],
        table(CLOSED, status.closed.iter().map(|(reason, count)| (Some(("reason", &**reason)), count))),
        table(RULES, status.rules.iter().take(MOST_RULES).map(|own| (Some(("rule", &*own.name)), own))),
        table(ACTIONS, status.actions.iter().map(|own| (Some(("action", &*own.name)), own))),
        table(LINKS, links.iter().zip(&status.links).map(|(label, own)| (Some(("link", &**label)), own))),
        table(LISTENERS, status.listeners.iter().map(|own| (Some(("listener", &*own.url)), own))),
        table(MULTICAST, status.multicast.iter().map(|own| (None, own))),
        table(JOURNAL, status.journal.iter().map(|own| (None, own))),
        table(CLUSTER, status.cluster.iter().map(|own| (None, own))),
    ]
    .concat();
    families.retain(|family| !family.get_metric().is_empty());
    let mut text = Vec::new();
    TextEncoder::new().encode(&families, &mut text).expect("each family has a name and a metric");
    text
}
