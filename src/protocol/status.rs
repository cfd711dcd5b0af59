//! The reply to `STATUS`: the one table of all counters.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{ClusterView, Direction, Latency, Overflow};
use crate::engine::StateCounters;
use crate::event::Seq;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Status {
    pub(crate) version: String,
    pub(crate) epoch: String,
    #[serde(default)]
    pub(crate) site: String,
    pub(crate) seq: Seq,
    pub(crate) uptime_seconds: u64,
    /// Who has asked, and whether this is the whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) user: Option<String>,
    #[serde(default)]
    pub(crate) admin: bool,
    /// What queues and subscriptions take, and `limits.memory`.
    pub(crate) memory_bytes: usize,
    pub(crate) memory_limit_bytes: usize,
    #[serde(default)]
    pub(crate) memory_locked: bool,
    /// What the system has refused the whole daemon.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) warning: Option<String>,
    /// The longest that the configured rules have held up every lane.
    pub(crate) longest_stall_micros: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) journal: Option<JournalStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cluster: Option<ClusterStatus>,
    /// Ended connections, by reason.
    pub(crate) closed: BTreeMap<String, u64>,
    pub(crate) listeners: Vec<ListenerStatus>,
    pub(crate) lanes: Vec<LaneStatus>,
    pub(crate) rules: Vec<RuleStatus>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) actions: Vec<ActionStatus>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) links: Vec<LinkStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) multicast: Option<MulticastStatus>,
    pub(crate) connections: Vec<ConnectionStatus>,
    pub(crate) subscriptions: Vec<SubscriptionStatus>,
    /// There are more connections or subscriptions than are listed. The lanes count them all.
    pub(crate) truncated: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct JournalStatus {
    pub(crate) path: String,
    pub(crate) segments: usize,
    pub(crate) bytes: u64,
    pub(crate) max_bytes: u64,
    /// It holds what lies after the first of these, up to the second.
    pub(crate) removed_seq: Seq,
    pub(crate) synced_seq: Seq,
    pub(crate) commits: u64,
    pub(crate) snapshots: u64,
    pub(crate) durables: usize,
    /// Why it cannot be written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fault: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ClusterStatus {
    #[serde(flatten)]
    pub(crate) view: ClusterView,
    /// The last entry of the log that this node has applied.
    pub(crate) index: u64,
    /// What it has taken from its clients, and has not seen in the log yet.
    pub(crate) pending_bytes: usize,
    /// How often it has stopped serving.
    pub(crate) lapses: u64,
    /// Its files have other rules than the cluster.
    pub(crate) rules_differ: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DurableStatus {
    pub(crate) name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) user: Option<String>,
    /// It goes on after this.
    pub(crate) seq: Seq,
    /// Those that are subscribed to it now.
    pub(crate) consumers: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ListenerStatus {
    pub(crate) url: String,
    pub(crate) lane: String,
    /// Datagrams that the kernel or a session had no room for.
    pub(crate) dropped: u64,
    /// Connections, handshakes and datagrams that were turned away.
    pub(crate) refused: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct LaneStatus {
    pub(crate) name: String,
    pub(crate) priority: u8,
    pub(crate) threads: usize,
    /// As granted, not as asked for.
    pub(crate) realtime: bool,
    pub(crate) nice: i32,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) cpus: Vec<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) warning: Option<String>,
    /// Its suppliers are being held back.
    pub(crate) blocked: bool,
    pub(crate) connections: usize,
    pub(crate) subscriptions: usize,
    /// Events that the lane fell too far behind to look at.
    pub(crate) missed: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) deadline_micros: Option<u64>,
    /// Shares are of one core.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) budget_percent: Option<f64>,
    /// What the two reserved rates come to, at the two costs.
    pub(crate) reserved_percent: f64,
    pub(crate) reserved_events: f64,
    pub(crate) reserved_deliveries: f64,
    pub(crate) event_cost_micros: f64,
    pub(crate) delivery_cost_micros: f64,
    pub(crate) cpu_micros: u64,
    /// How often its threads, or only its ordinary suppliers, have given way for the budget.
    pub(crate) throttled: u64,
    pub(crate) longest_slice_micros: u64,
    pub(crate) latency: Latency,
    #[serde(flatten)]
    pub(crate) traffic: Traffic,
}

/// Counts of events.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Traffic {
    pub(crate) accepted: u64,
    pub(crate) rejected: u64,
    /// Of those, the ones that came over UDP faster than their supplier had declared.
    pub(crate) over_rate: u64,
    pub(crate) delivered: u64,
    pub(crate) lost: u64,
    pub(crate) queued: u64,
    /// Those that missed a deadline, whether they were then delivered or lost.
    pub(crate) late: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RuleStatus {
    pub(crate) name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) description: Option<String>,
    pub(crate) seen: u64,
    /// `None` for a named filter.
    #[serde(flatten)]
    pub(crate) state: Option<StateCounters>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ActionStatus {
    pub(crate) name: String,
    pub(crate) kind: String,
    /// These three count events.
    pub(crate) done: u64,
    pub(crate) failed: u64,
    pub(crate) in_hand: u64,
    pub(crate) retries: u64,
    /// Why the last attempt failed, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct LinkStatus {
    pub(crate) name: String,
    /// That at the other end, once it has been reached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) site: Option<String>,
    /// If this end dials.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) url: Option<String>,
    /// As seen from this end.
    pub(crate) direction: Direction,
    /// Whether all its lanes are.
    pub(crate) up: bool,
    pub(crate) lanes: usize,
    pub(crate) lanes_up: usize,
    #[serde(flatten)]
    pub(crate) traffic: LinkTraffic,
    /// What the other end wants, as far as this end sends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) wanted: Option<String>,
    /// Why it is down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LinkTraffic {
    pub(crate) sent: u64,
    pub(crate) received: u64,
    /// Besides those: events that had come already, and events that were refused.
    pub(crate) duplicates: u64,
    pub(crate) rejected: u64,
    /// Matches that were not sent, since rules at too many sites had led to them.
    pub(crate) looped: u64,
    pub(crate) gaps: u64,
    pub(crate) sent_bytes: u64,
    pub(crate) received_bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct MulticastStatus {
    pub(crate) regions: usize,
    /// Connections that have such subscriptions, and those of them that get their packets from a group.
    pub(crate) consumers: usize,
    pub(crate) listening: usize,
    /// Datagrams, and those of them that were sent again.
    pub(crate) sent: u64,
    pub(crate) sent_bytes: u64,
    pub(crate) repeated: u64,
    /// Datagrams from consumers, and those that were not authentic or were for a region that has ended.
    pub(crate) received: u64,
    pub(crate) refused: u64,
    /// Packets that have gone over connections.
    pub(crate) carried: u64,
    pub(crate) fallbacks: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ConnectionStatus {
    pub(crate) id: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) peer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) user: Option<String>,
    pub(crate) door: String,
    pub(crate) lane: String,
    pub(crate) subscriptions: usize,
    #[serde(flatten)]
    pub(crate) traffic: Traffic,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SubscriptionStatus {
    pub(crate) connection: u64,
    pub(crate) id: String,
    pub(crate) lane: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) from: Option<Vec<String>>,
    pub(crate) paused: bool,
    /// Its events are not counted here.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) multicast: bool,
    pub(crate) overflow: Overflow,
    /// The sum of the three that follow.
    pub(crate) matched: u64,
    pub(crate) delivered: u64,
    pub(crate) lost: u64,
    pub(crate) queued: u64,
    pub(crate) queued_bytes: usize,
    #[serde(default)]
    pub(crate) late: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) deadline_micros: Option<u64>,
    /// `None` for a plain filter.
    #[serde(flatten)]
    pub(crate) state: Option<StateCounters>,
}

impl std::ops::AddAssign for Traffic {
    fn add_assign(&mut self, other: Self) {
        self.accepted += other.accepted;
        self.rejected += other.rejected;
        self.delivered += other.delivered;
        self.lost += other.lost;
        self.queued += other.queued;
        self.over_rate += other.over_rate;
        self.late += other.late;
    }
}

impl LinkStatus {
    /// No other has it. Sites that dial in may all use the same name.
    pub(crate) fn label(&self) -> String {
        match self.site.as_ref().filter(|_| self.url.is_none()) {
            Some(site) => format!("{site}/{}", self.name),
            None => self.name.clone(),
        }
    }
}

impl std::ops::AddAssign for LinkTraffic {
    fn add_assign(&mut self, other: Self) {
        self.sent += other.sent;
        self.received += other.received;
        self.duplicates += other.duplicates;
        self.rejected += other.rejected;
        self.looped += other.looped;
        self.gaps += other.gaps;
        self.sent_bytes += other.sent_bytes;
        self.received_bytes += other.received_bytes;
    }
}
