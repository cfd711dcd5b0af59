//! The list of workloads, and those that measure speed and size.
//!
//! Each run has a newly started server, and the servers take turns.

use std::io::Read;
use std::net::{Shutdown, TcpStream};
use std::time::{Duration, Instant};

use crate::events::{self, BULK};
use crate::load::{Blocks, Load};
use crate::probe::Probe;
use crate::report::Figures;
use crate::runs::Target::{AtLeast, AtMost};
use crate::servers::{Kind, Server};
use crate::settings::Settings;
use crate::{Result, budget, chores, cluster, costly, echo, flood, journal, mqtt, quench, sites, tls, watching, wire};

const HARKEN: &str = "harken";
const CROWDED: &str = "harken, 100,000 subscriptions";
const SEQUENCE: &str = "harken, sequence";
const HARDER: &str = "harken, harder sequence";
const CROWD: usize = 100_000;
const IDLE_CONNECTIONS: usize = 10_000;
pub const RULE: &str = r#"
[[rule]]
name = "cycle"
by = "id"
within = "1h"
sequence = ['state == "open"', 'state == "busy"', 'state == "done"']
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Workload {
    /// One supplier and one consumer
    Single,
    /// The same beside 100,000 subscriptions
    Crowd,
    /// The same with a three-step sequence
    Sequence,
    /// One supplier and one consumer over TLS
    Tls,
    /// One supplier and ten consumers
    FanOut,
    /// One event in flight
    Latency,
    /// Urgent events under a flood
    Flood,
    /// The same with two CPU hogs
    Hogs,
    /// The same during reloads, subscribes, expiry and STATUS
    Chores,
    /// A flood on a real-time lane that has a budget
    Budget,
    /// Urgent events beside a costly regex or a wide fan-out
    Costly,
    /// The RTEC experiment: events that a second client sends back
    Echo,
    /// One supplier and one consumer with a journal, and catching up from it
    Stored,
    /// SYNC after every 100 events
    Synced,
    /// A restart after kill -9, with a full journal and 100,000 keys
    Restart,
    /// Urgent events while the journal takes snapshots
    Snapshots,
    /// Three nodes, beside the same three NATS servers taking the events one by one
    Cluster,
    /// How long clients wait when their node is killed, or the leader of the log
    Failover,
    /// One supplier and one consumer with and without the catalogue
    Catalogue,
    /// Urgent events beside 200 polling browsers
    Browsers,
    /// MQTT at QoS 0 and 1, to one consumer and to ten
    Mqtt,
    /// 10,000 MQTT clients that each publish once a second
    MqttCrowd,
    /// A supplier of which 1% is wanted, with and without filtering at the source
    Quench,
    /// A link of which 1% is wanted, and one of which all is, beside a NATS leaf node
    Link,
    /// Reliable UDP and multicast under loss
    Loss,
    /// 32 consumers by multicast and by TCP
    Multicast,
    /// Multicast with 8,192 subscriptions, and with one
    Overlap,
    /// Memory and wake-ups without traffic
    Idle,
}

impl Workload {
    pub fn run(self, settings: &Settings) -> Result<()> {
        match self {
            Self::Single => settings.throughput("1 supplier, 1 consumer: million events/s", 1),
            Self::FanOut => settings.throughput("1 supplier, 10 consumers: million deliveries/s", 10),
            Self::Tls => tls::run(settings),
            Self::Crowd => settings.crowd(),
            Self::Sequence => settings.sequence(),
            Self::Latency => settings.latency(),
            Self::Flood => flood::beside_peers(settings),
            Self::Hogs => flood::beside_hogs(settings),
            Self::Chores => chores::run(settings),
            Self::Budget => budget::run(settings),
            Self::Costly => costly::run(settings),
            Self::Echo => echo::run(settings),
            Self::Stored => journal::stored(settings),
            Self::Synced => journal::synced(settings),
            Self::Restart => journal::restart(settings),
            Self::Snapshots => journal::snapshots(settings),
            Self::Cluster => cluster::rates(settings),
            Self::Failover => cluster::failover(settings),
            Self::Catalogue => watching::catalogue(settings),
            Self::Browsers => watching::browsers(settings),
            Self::Mqtt => mqtt::rates(settings),
            Self::MqttCrowd => mqtt::crowd(settings),
            Self::Quench => quench::run(settings),
            Self::Link => sites::link(settings),
            Self::Loss => sites::loss(settings),
            Self::Multicast => sites::multicast(settings),
            Self::Overlap => sites::overlap(settings),
            Self::Idle => settings.idle(),
        }
    }
}

impl Settings {
    /// Every server once per round.
    fn turns(&self) -> impl Iterator<Item = Kind> {
        (0..self.rounds).flat_map(|_| self.kinds())
    }

    pub fn load<'a>(&self, blocks: &'a Blocks, consumers: usize) -> Load<'a> {
        Load { consumers, ..Load::single(blocks, "normal", self.window) }
    }

    /// In millions a second.
    pub fn rate(&self, server: &Server, load: Load<'_>) -> Result<f64> {
        Ok(load.run(server, || self.wait())?.0.rate / 1e6)
    }

    /// For the length of a run.
    pub fn wait(&self) -> Result<()> {
        std::thread::sleep(self.length);
        Ok(())
    }

    pub fn plain_rate(&self, kind: Kind, consumers: usize) -> Result<f64> {
        self.rate(&Server::start(kind, "")?, self.load(&Blocks::plain(kind, BULK), consumers))
    }

    fn throughput(&self, title: &'static str, consumers: usize) -> Result<()> {
        let mut rates = Figures::new(title);
        for kind in self.turns() {
            rates.add(kind.name(), self.plain_rate(kind, consumers)?);
        }
        rates.print();
        rates.compare(HARKEN, &rates.best_peer(true), &AtLeast(2.0));
        Ok(())
    }

    fn crowd(&self) -> Result<()> {
        let mut rates = Figures::new(
            "1 supplier, 1 consumer, beside subscriptions that fail only on their bound: million events/s",
        );
        let mut costs = Figures::new("those subscriptions");
        let commands = events::near_misses(CROWD);
        for _ in 0..self.rounds {
            rates.add(HARKEN, self.plain_rate(Kind::Harken, 1)?);
            let server = Server::start(Kind::Harken, "")?;
            let (crowd, start) = (server.client("normal")?, Instant::now());
            wire::pipeline(&crowd, &commands, wire::SUBSCRIBED)?;
            costs.add("seconds to add", start.elapsed().as_secs_f64());
            rates.add(CROWDED, self.rate(&server, self.load(&Blocks::plain(Kind::Harken, BULK), 1))?);
            costs.add("MiB in all", server.resident_mebibytes()?);
        }
        rates.print();
        rates.compare(CROWDED, HARKEN, &AtLeast(0.6));
        costs.print();
        AtMost(2.0).judge("seconds", costs.median("seconds to add"));
        AtMost(150.0).judge("MiB", costs.median("MiB in all"));
        Ok(())
    }

    fn sequence(&self) -> Result<()> {
        let mut rates = Figures::new("1 supplier, 1 consumer; only harken also matches a sequence: million events/s");
        let [stated, harder] =
            ["idle", "busy"].map(|filler| Blocks::new(Kind::Harken, BULK, events::cycles(filler, events::KEYS)));
        for kind in self.turns() {
            if kind == Kind::Harken {
                rates.add(SEQUENCE, self.sequence_rate(&stated, b"PING\n")?);
                // Every event fits a step, and a second consumer gets every match.
                rates.add(HARDER, self.sequence_rate(&harder, b"SUB {\"from\":\"cycle\"}\n")?);
            } else {
                rates.add(kind.name(), self.plain_rate(kind, 1)?);
            }
        }
        let best = &rates.best_peer(true);
        rates.print();
        rates.compare(SEQUENCE, best, &AtLeast(1.0));
        rates.note(HARDER, best);
        Ok(())
    }

    /// A second client sends `request`, and reads whatever comes.
    fn sequence_rate(&self, cycles: &Blocks, request: &[u8]) -> Result<f64> {
        let server = Server::start(Kind::Harken, RULE)?;
        let mut watcher = server.client("normal")?;
        wire::ask(&mut watcher, request, b"\n")?;
        // State has reached its full size after two cycles.
        let load = Load { warm_up: 2 * cycles.events(), ..self.load(cycles, 1) };
        let (rate, status) = std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut buffer = vec![0; 256 << 10];
                while matches!((&watcher).read(&mut buffer), Ok(1..)) {}
            });
            let outcome = self.rate(&server, load).and_then(|rate| Ok((rate, server.status()?)));
            watcher.shutdown(Shutdown::Both)?;
            outcome
        })?;
        let paths = ["/rules/0/keys", "/rules/0/matches", "/lanes/1/accepted", "/lanes/1/lost"];
        let [keys, matches, events, lost] = paths.map(|path| status.pointer(path).and_then(|found| found.as_u64()));
        // The keys that the first cycle finds half way through do not match.
        let expected = events.map(|events| (events - cycles.events()) / 10);
        if keys < Some(100_000) || matches < expected || lost != Some(0) {
            return Err(format!("the sequence did not do its work: {status}").into());
        }
        Ok(rate)
    }

    fn latency(&self) -> Result<()> {
        let mut medians = Figures::new("one event in flight: median µs");
        for kind in self.turns() {
            let server = Server::start(kind, "")?;
            medians.add(kind.name(), Probe::new(&server, "normal")?.one_at_a_time(self.length)?.percentile(50.0));
        }
        medians.print();
        medians.compare(HARKEN, &medians.best_peer(false), &AtMost(1.25));
        Ok(())
    }

    fn idle(&self) -> Result<()> {
        wire::allow_connections(IDLE_CONNECTIONS)?;
        let server = Server::start(Kind::Harken, RULE)?;
        server.status()?;
        let alone = server.resident_mebibytes()?;
        let connections = (0..IDLE_CONNECTIONS).map(|_| server.client("normal")).collect::<Result<Vec<TcpStream>>>()?;
        let crowded = server.resident_mebibytes()?;
        // The daemon returns freed memory 3 s after its last work.
        std::thread::sleep(Duration::from_secs(4));
        let switches = server.context_switches()?;
        std::thread::sleep(self.length * self.rounds);
        println!("\nharken, idle");
        AtMost(15.0).judge("MiB", alone);
        AtMost(100.0).judge(&format!("MiB more for {} connections", connections.len()), crowded - alone);
        AtMost(0.0)
            .judge(&format!("wake-ups in {:?}", self.length * self.rounds), server.context_switches()? - switches);
        Ok(())
    }
}
