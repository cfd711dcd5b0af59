//! `harken status`.

use std::io::{self, Write};

use clap::Args;

use super::figures::{headline, optional, percent, size, warnings};
use super::table::table;
use super::{Exit, Outcome, Remote, printable};
use crate::engine::StateCounters;
use crate::protocol::status::{self, LaneStatus, LinkTraffic, Traffic};

/// The most rows of connections, and of subscriptions, in the table.
const ROWS: usize = 20;
const TRAFFIC: [&str; 6] = ["accepted", "rejected", "delivered", "late", "lost", "queued"];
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

fn traffic(Traffic { accepted, rejected, delivered, late, lost, queued, .. }: Traffic) -> [String; 6] {
    [accepted, rejected, delivered, late, lost, queued].map(|count| count.to_string())
}

fn scheduling(lane: &LaneStatus) -> String {
    let class = if lane.realtime { "real time".to_owned() } else { format!("nice {}", lane.nice) };
    let cpus = lane.cpus.iter().map(usize::to_string).reduce(|all, cpu| format!("{all},{cpu}"));
    let limits = [lane.budget_percent.map(percent), cpus.map(|cpus| format!("cpu {cpus}"))];
    limits.into_iter().flatten().fold(class, |all, limit| format!("{all}, {limit}"))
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
    let mut out = headline(status);
    let listeners = status.listeners.iter().map(|listener| {
        vec![listener.url.clone(), listener.lane.clone(), listener.dropped.to_string(), listener.refused.to_string()]
    });
    out += &table(&[&["listener", "lane", "dropped", "refused"]], |column| column < 2, listeners);
    let lanes = status.lanes.iter().map(|lane| {
        let counts = [lane.priority.into(), lane.threads, lane.connections, lane.subscriptions]
            .map(|count: usize| count.to_string());
        [&[lane.name.clone(), scheduling(lane)][..], &counts, &traffic(lane.traffic)].concat()
    });
    out +=
        &table(&[&["lane", "runs at", "priority", "threads", "clients", "subs"], &TRAFFIC], |column| column < 2, lanes);
    let rules =
        status.rules.iter().map(|rule| [&[rule.name.clone(), rule.seen.to_string()][..], &state(rule.state)].concat());
    out += &table(&[&["rule", "seen"], &STATE], |column| column < 1, rules);
    let actions = status.actions.iter().map(|action| {
        let counts = [action.done, action.failed, action.retries, action.in_hand].map(|count| count.to_string());
        [&[action.name.clone(), action.kind.clone()][..], &counts].concat()
    });
    out += &table(&[&["action", "kind", "done", "failed", "retries", "in hand"]], |column| column < 2, actions);
    let links = status.links.iter().map(|link| {
        let LinkTraffic { sent, received, duplicates, rejected, gaps, .. } = link.traffic;
        let site = optional(link.site.as_ref(), String::clone);
        let words = [link.label(), site, link.direction.word().into(), if link.up { "up" } else { "down" }.into()];
        [&words[..], &[sent, received, duplicates, rejected, gaps].map(|count| count.to_string())].concat()
    });
    let counts = ["sent", "received", "duplicates", "rejected", "gaps"];
    out += &table(&[&["link", "site", "direction", "is"], &counts], |column| column < 4, links);

    let multicast = status.multicast.iter().map(|own| {
        let counts = [own.sent, own.repeated, own.received, own.refused, own.carried, own.fallbacks];
        [own.regions as u64, own.consumers as u64, own.listening as u64]
            .iter()
            .chain(&counts)
            .map(u64::to_string)
            .collect()
    });
    let counts = ["sent", "repeated", "received", "refused", "carried", "fallbacks"];
    out += &table(&[&["multicast regions", "consumers", "listening"], &counts], |_| false, multicast);

    let connections = status.connections.iter().take(ROWS).map(|connection| {
        let [name, user, peer] =
            [&connection.name, &connection.user, &connection.peer].map(|known| optional(known.as_ref(), String::clone));
        let words = [connection.id.to_string(), name, user, peer, connection.door.clone(), connection.lane.clone()];
        [&words[..], &traffic(connection.traffic)].concat()
    });
    out += &table(&[&["client", "name", "user", "peer", "door", "lane"], &TRAFFIC], |column| column < 6, connections);
    let subscriptions = status.subscriptions.iter().take(ROWS).map(|found| {
        let words = [
            found.connection.to_string(),
            found.id.clone(),
            found.lane.clone(),
            (if found.paused {
                "paused"
            } else if found.multicast {
                "multicast"
            } else {
                "active"
            })
            .to_owned(),
        ];
        let counts = [found.delivered, found.late, found.lost, found.queued].map(|count| count.to_string());
        [&words[..], &counts, &[size(found.queued_bytes)], &state(found.state)[1..]].concat()
    });
    out += &table(
        &[&["client", "subscription", "lane", "is", "delivered", "late", "lost", "queued", "queue"], &STATE[1..]],
        |column| column < 4,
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
    notes.extend(
        status.actions.iter().filter_map(|action| Some(format!("action {}: {}", action.name, action.error.as_ref()?))),
    );
    if !status.closed.is_empty() {
        let reasons: Vec<String> = status.closed.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
        notes.push(format!("closed connections: {}", reasons.join(", ")));
    }
    let lines = notes.iter().map(|note| printable(note) + "\n").collect::<String>() + &warnings(status);
    if lines.is_empty() { lines } else { format!("\n{lines}") }
}
