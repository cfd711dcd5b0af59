//! The published RTEC experiment: one client sends events at a fixed gap without waiting, and a
//! second sends each back through the server.

mod clients;
mod exchange;
mod tables;

use std::time::{Duration, Instant};

use clap::value_parser;

use crate::Result;
use crate::servers::Kind;
use crate::settings::Settings;
use exchange::{Exchange, Outcome};

const PAYLOADS: [usize; 4] = [0, 10, 100, 1000];
/// Long gaps get fewer runs and share their time, or the whole would take hours.
const SERIES: [Series; 7] = [
    Series { gap_millis: 0, runs: 10, at_once: 1 },
    Series { gap_millis: 1, runs: 10, at_once: 2 },
    Series { gap_millis: 2, runs: 5, at_once: 4 },
    Series { gap_millis: 4, runs: 2, at_once: 5 },
    Series { gap_millis: 8, runs: 1, at_once: 10 },
    Series { gap_millis: 16, runs: 1, at_once: 20 },
    Series { gap_millis: 32, runs: 1, at_once: 20 },
];
/// Time for the clients' threads to start.
const LEAD: Duration = Duration::from_millis(10);

#[derive(clap::Args)]
pub struct Flags {
    /// Events in a run of `echo`
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(2..=100_000))]
    events: u32,
    /// The most runs at one gap in `echo`, which takes no notice of --rounds
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u32).range(1..=10))]
    runs: u32,
    /// The longest gap in `echo`, in milliseconds
    #[arg(long, default_value_t = 32)]
    longest_gap: u64,
}

/// The runs at one gap.
#[derive(Clone, Copy)]
struct Series {
    gap_millis: u64,
    runs: u32,
    /// So many cells run together, each on its own server, spread evenly over the gap.
    at_once: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Tcp(Kind),
    /// Through harken.
    Udp,
}

/// The runs at one gap, with one payload, by one route.
struct Cell {
    payload: usize,
    route: Route,
    outcome: Outcome,
}

pub fn run(settings: &Settings) -> Result<()> {
    let Flags { events, runs, longest_gap } = settings.echo;
    let mut routes: Vec<Route> = settings.kinds().map(Route::Tcp).collect();
    routes.insert(1, Route::Udp);
    let mut results = Vec::new();
    for series in SERIES.into_iter().filter(|series| series.gap_millis <= longest_gap) {
        let cell = |payload| routes.iter().map(move |&route| Cell { payload, route, outcome: Outcome::default() });
        let mut cells: Vec<Cell> = PAYLOADS.into_iter().flat_map(cell).collect();
        let series = Series { runs: series.runs.min(runs), at_once: series.at_once.min(cells.len()), ..series };
        for run in 0..series.runs {
            // Otherwise a cell would always run beside the same others.
            let mut turns: Vec<&mut Cell> = cells.iter_mut().collect();
            turns.rotate_left(run as usize % routes.len());
            turns.chunks_mut(series.at_once).try_for_each(|group| run_together(group, series, events as usize))?;
        }
        results.push((series, cells));
    }
    tables::print(events, &routes, results, clients::granted_buffer()?);
    Ok(())
}

fn run_together(cells: &mut [&mut Cell], series: Series, events: usize) -> Result<()> {
    let exchanges = cells.iter().map(|cell| Exchange::new(cell.route, cell.payload, events));
    let mut exchanges = exchanges.collect::<Result<Vec<_>>>()?;
    let gap = Duration::from_millis(series.gap_millis);
    let (start, stagger) = (Instant::now() + LEAD, gap / cells.len() as u32);
    std::thread::scope(|scope| {
        let running: Vec<_> = (exchanges.iter_mut().zip(0..))
            .map(|(exchange, place)| scope.spawn(move || exchange.run(start + stagger * place, gap)))
            .collect();
        for (cell, thread) in cells.iter_mut().zip(running) {
            let (route, payload) = (cell.route.name(), cell.payload);
            let outcome = thread.join().expect("no thread panics");
            cell.outcome.add(outcome.map_err(|error| format!("{route}, {payload} bytes every {gap:?}: {error}"))?);
        }
        Ok(())
    })
}

impl Route {
    fn name(self) -> String {
        match self {
            Self::Tcp(kind) => format!("{}, TCP", kind.name()),
            Self::Udp => "harken, UDP".to_owned(),
        }
    }
}
