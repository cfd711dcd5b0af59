//! Runs `harken replay` beside `sec` and `jq`, and with little and much rule state.
//!
//! `cargo bench --bench rules`. The method is in `docs/performance.md`.

mod logs;
mod peers;
mod replay;
#[path = "../common/runs.rs"]
mod runs;
mod state;
mod streams;
mod texts;

use clap::{Parser, ValueEnum};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Workload {
    /// Extraction and a threshold on sshd's log, beside sec
    Sec,
    /// A plain filter, beside jq
    Jq,
    /// 1,000 stateful rules against 1
    Rules,
    /// 1,000,000 live keys against 100,000
    Keys,
    /// Resident memory per key, and its reuse
    Memory,
    /// 100,000 open attempts on one key against 1,000
    Attempts,
}

#[derive(Parser)]
struct Settings {
    /// Which workloads to run [default: all]
    #[arg(value_enum)]
    workloads: Vec<Workload>,
    /// Runs of each contestant per workload
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=100))]
    rounds: u32,
    /// The size of inputs and state, in percent; the targets hold for 100
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..=200))]
    size: u64,
    /// Leave the inputs and rules for sec and jq in this folder, as when profiling
    #[arg(long, value_name = "FOLDER")]
    keep: Option<std::path::PathBuf>,
    /// Measure this build of harken, as when comparing two
    #[arg(long, value_name = "FILE", default_value = env!("CARGO_BIN_EXE_harken"), hide_default_value = true)]
    harken: std::path::PathBuf,
    /// Cargo passes this to every benchmark
    #[arg(long, hide = true)]
    bench: bool,
}

impl Settings {
    fn scaled(&self, full: u64) -> u64 {
        full * self.size / 100
    }
}

fn main() -> Result<()> {
    let settings = Settings::parse();
    // `cargo test --all-targets` runs benchmarks too, without the flag.
    if !settings.bench {
        return Ok(());
    }
    let scratch = tempfile::tempdir()?;
    let folder = settings.keep.as_deref().unwrap_or(scratch.path());
    std::fs::create_dir_all(folder)?;
    let is_wanted = |workload: &&Workload| settings.workloads.is_empty() || settings.workloads.contains(workload);
    Workload::value_variants().iter().filter(is_wanted).try_for_each(|workload| match workload {
        Workload::Sec => peers::sec(&settings, folder),
        Workload::Jq => peers::jq(&settings, folder),
        Workload::Rules => state::rules(&settings),
        Workload::Keys => state::keys(&settings),
        Workload::Memory => state::memory(&settings),
        Workload::Attempts => state::attempts(&settings),
    })
}
