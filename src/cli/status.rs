//! `harken status`.

use std::io::{self, Write};

use bytesize::ByteSize;
use clap::Args;

use super::table::table;
use super::{Exit, Outcome, Remote, printable};
use crate::engine::StateCounters;
use crate::protocol::status::{self, Traffic};

/// The most rows of connections, and of subscriptions, in the table.
const ROWS: usize = 20;
const TRAFFIC: [&str; 5] = ["accepted", "rejected", "delivered", "lost", "queued"];
const STATE: [&str; 6] = ["matches", "keys", "state", "skipped", "evicted", "suppressed"];

#[derive(Args)]
pub(super) struct Status {
    /// Print the daemon's reply as it is
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Status {
    pub(super) async fn run(self) -> Outcome {
        let reply = self.remote.connect().await?.status().await?;
        let text = if self.json {
            format!("{reply}\n")
        } else {
            report(&serde_json::from_value(reply).map_err(Exit::failed)?)
        };
        Ok(io::stdout().write_all(text.as_bytes())?)
    }
}

fn size(bytes: usize) -> String {
    ByteSize(bytes as u64).to_string()
}

fn traffic(traffic: Traffic) -> [String; 5] {
    [traffic.accepted, traffic.rejected, traffic.delivered, traffic.lost, traffic.queued].map(|count| count.to_string())
}

fn state(state: Option<StateCounters>) -> [String; 6] {
    state.map_or(
        ["-"; 6].map(str::to_owned),
        |StateCounters { matches, skipped, suppressed, evicted, keys, state_bytes }| {
            [
                matches.to_string(),
                keys.to_string(),
                size(state_bytes),
                skipped.to_string(),
                evicted.to_string(),
                suppressed.to_string(),
            ]
        },
    )
}

fn report(status: &status::Status) -> String {
    let uptime = jiff::SignedDuration::from_secs(status.uptime_seconds as i64);
    let mut out = format!(
        "harken {}, up {uptime:#}, seq {}, memory {} of {}, longest stall {} µs\n",
        printable(&status.version),
        status.seq.0,
        size(status.memory_bytes),
        size(status.memory_limit_bytes),
        status.longest_stall_micros,
    );
    let listeners = status.listeners.iter().map(|listener| {
        vec![listener.url.clone(), listener.lane.clone(), listener.dropped.to_string(), listener.refused.to_string()]
    });
    out += &table(&[&["listener", "lane", "dropped", "refused"]], |column| column < 2, listeners);
    let lanes = status.lanes.iter().map(|lane| {
        let scheduling = if lane.realtime { "real time".to_owned() } else { format!("nice {}", lane.nice) };
        let counts = [lane.priority.into(), lane.threads, lane.connections, lane.subscriptions]
            .map(|count: usize| count.to_string());
        [&[lane.name.clone(), scheduling][..], &counts, &traffic(lane.traffic)].concat()
    });
    out +=
        &table(&[&["lane", "runs at", "priority", "threads", "clients", "subs"], &TRAFFIC], |column| column < 2, lanes);
    let rules =
        status.rules.iter().map(|rule| [&[rule.name.clone(), rule.seen.to_string()][..], &state(rule.state)].concat());
    out += &table(&[&["rule", "seen"], &STATE], |column| column < 1, rules);
    let connections = status.connections.iter().take(ROWS).map(|connection| {
        let [name, peer] =
            [&connection.name, &connection.peer].map(|known| known.clone().unwrap_or_else(|| "-".to_owned()));
        let words = [connection.id.to_string(), name, peer, connection.door.clone(), connection.lane.clone()];
        [&words[..], &traffic(connection.traffic)].concat()
    });
    out += &table(&[&["client", "name", "peer", "door", "lane"], &TRAFFIC], |column| column < 5, connections);
    let subscriptions = status.subscriptions.iter().take(ROWS).map(|found| {
        let words = [
            found.connection.to_string(),
            found.id.clone(),
            (if found.paused { "paused" } else { "active" }).to_owned(),
        ];
        let counts = [found.delivered, found.lost, found.queued].map(|count| count.to_string());
        [&words[..], &counts, &[size(found.queued_bytes)], &state(found.state)[1..]].concat()
    });
    out += &table(
        &[&["client", "subscription", "is", "delivered", "lost", "queued", "queue"], &STATE[1..]],
        |column| column < 3,
        subscriptions,
    );
    out + &notes(status)
}

fn notes(status: &status::Status) -> String {
    let mut notes = Vec::new();
    if status.connections.len().max(status.subscriptions.len()) > ROWS {
        notes.push(format!(
            "only the {ROWS} most troubled or busy clients and subscriptions are shown; --json has more"
        ));
    }
    if !status.closed.is_empty() {
        let reasons: Vec<String> = status.closed.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
        notes.push(format!("closed connections: {}", reasons.join(", ")));
    }
    for lane in &status.lanes {
        let blocked = lane.blocked.then(|| "its suppliers are being held back".to_owned());
        let missed = (lane.missed > 0).then(|| format!("it fell behind and missed {} events", lane.missed));
        notes.extend(
            [lane.warning.clone(), blocked, missed]
                .into_iter()
                .flatten()
                .map(|note| format!("warning: lane {}: {note}", lane.name)),
        );
    }
    let lines: String = notes.iter().map(|note| printable(note) + "\n").collect();
    if lines.is_empty() { lines } else { format!("\n{lines}") }
}
