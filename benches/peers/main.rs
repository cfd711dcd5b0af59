//! Runs harken beside NATS, Redis and Mosquitto on loopback, under one load generator.
//!
//! `cargo bench --bench peers`. The method is in `docs/performance.md`.

mod events;
mod load;
mod probe;
mod report;
#[path = "../common/runs.rs"]
mod runs;
mod servers;
mod wire;
mod workloads;

use std::time::Duration;

use clap::Parser;

use workloads::{Settings, Workload};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Parser)]
struct Arguments {
    /// Which workloads to run [default: all]
    #[arg(value_enum)]
    workloads: Vec<Workload>,
    /// Runs of each server per workload
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=100))]
    rounds: u32,
    /// The length of a run
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u64).range(50..=60_000))]
    millis: u64,
    /// The most events in flight in the throughput workloads
    #[arg(long, default_value_t = 16_384, value_parser = clap::value_parser!(u64).range(1024..=100_000))]
    window: u64,
    /// Leave the peers out, as when profiling
    #[arg(long)]
    alone: bool,
    /// Cargo passes this to every benchmark
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let Arguments { workloads, rounds, millis, window, alone, bench } = Arguments::parse();
    // `cargo test --all-targets` runs benchmarks too, without the flag.
    if !bench {
        return Ok(());
    }
    let settings = Settings { rounds, length: Duration::from_millis(millis), window, alone };
    let all = <Workload as clap::ValueEnum>::value_variants();
    all.iter()
        .filter(|workload| workloads.is_empty() || workloads.contains(workload))
        .try_for_each(|workload| workload.run(&settings))
}
