//! The flags that shape the workloads.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::TypedValueParser;
use clap::value_parser;

use crate::echo;
use crate::servers::Kind;

#[derive(clap::Args)]
pub struct Settings {
    /// Runs of each server per workload
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..=100))]
    pub rounds: u32,
    /// The length of a run
    #[arg(long = "millis", value_name = "MILLIS", default_value = "2000")]
    #[arg(value_parser = value_parser!(u64).range(50..=60_000).map(Duration::from_millis))]
    pub length: Duration,
    /// The most events in flight in the throughput workloads
    #[arg(long, default_value_t = 16_384, value_parser = value_parser!(u64).range(1024..=100_000))]
    pub window: u64,
    /// Percent of the full numbers of rules, keys and subscriptions in `chores`, `costly` and `overlap`, of
    /// clients in `mqtt-crowd`, and of the size and the keys of the journal
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u8).range(1..=100))]
    size: u8,
    /// Leave the peers out, as when profiling
    #[arg(long)]
    alone: bool,
    /// Where `flood` draws latency by percentile
    #[arg(long, value_name = "PATH", default_value = "target/latency.svg")]
    pub plot: PathBuf,
    #[command(flatten)]
    pub echo: echo::Flags,
}

impl Settings {
    /// The servers that take part.
    pub fn kinds(&self) -> impl Iterator<Item = Kind> + use<> {
        [Kind::Harken].into_iter().chain(Kind::PEERS).take(if self.alone { 1 } else { usize::MAX })
    }

    pub fn scaled(&self, full: usize) -> usize {
        full * usize::from(self.size) / 100
    }
}
