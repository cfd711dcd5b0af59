//! Runs harken beside NATS, Redis and Mosquitto on loopback, under one load generator.
//!
//! `cargo bench --bench peers`. The method is in `docs/performance.md`.

#[path = "../../tests/product/support/authority.rs"]
mod authority;
mod budget;
mod chores;
mod cluster;
mod costly;
mod echo;
mod events;
mod flood;
mod journal;
mod latencies;
mod load;
mod mqtt;
mod plot;
mod probe;
mod quench;
mod report;
#[path = "../common/runs.rs"]
mod runs;
mod scheduling;
mod servers;
mod settings;
mod sites;
mod tls;
mod watching;
mod wire;
mod workloads;

use clap::Parser;

use settings::Settings;
use workloads::Workload;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Parser)]
struct Arguments {
    /// Which workloads to run [default: all]
    #[arg(value_enum)]
    workloads: Vec<Workload>,
    #[command(flatten)]
    settings: Settings,
    /// Cargo passes this to every benchmark
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let Arguments { workloads, settings, bench } = Arguments::parse();
    // `cargo test --all-targets` runs benchmarks too, without the flag.
    if !bench {
        return Ok(());
    }
    let all = <Workload as clap::ValueEnum>::value_variants();
    all.iter()
        .filter(|workload| workloads.is_empty() || workloads.contains(workload))
        .try_for_each(|workload| workload.run(&settings))
}
