//! Urgent events under a flood: beside the peers, and beside CPU hogs.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::Result;
use crate::events::BULK;
use crate::latencies::Latencies;
use crate::load::{Blocks, Flow, Load};
use crate::plot::{self, Curve};
use crate::probe::Probe;
use crate::report::Figures;
use crate::runs::Target::{AtLeast, AtMost};
use crate::scheduling::{THIS_THREAD, allows_realtime, processor_time};
use crate::servers::{Contestant, Kind, Server};
use crate::settings::Settings;

pub const RATES: &str = "that flood: million deliveries/s";
const RELAY: &str = "idle byte relay";
/// Of the best peer's p99.
const SHARE_OF_PEER: f64 = 0.1;
/// Times the relay's p99: less than this cannot be told from the machine's noise.
const NOISE_FLOOR: f64 = 1.5;

/// Floods `low` while `measure` uses a probe on `high`.
pub fn probed<T>(server: &Server, measure: impl FnOnce(&Probe) -> Result<T>) -> Result<(Flow, T)> {
    let (probe, blocks) = (Probe::new(server, "high")?, Blocks::plain(server.kind, BULK));
    Load::flood(&blocks, "low").run(server, || measure(&probe))
}

/// Each of `kinds` at ordinary priority and, where that is allowed, at real-time priority.
pub fn contestants(kinds: impl Iterator<Item = Kind>) -> Vec<Contestant> {
    let has_realtime = allows_realtime("the flood delays the probe itself, and real-time servers are left out");
    kinds.flat_map(|kind| [kind.ordinary(), kind.realtime()]).filter(|one| has_realtime || !one.realtime).collect()
}

pub fn beside_peers(settings: &Settings) -> Result<()> {
    let mut tails = Figures::new("urgent events at 1 kHz, none lost, while 4 suppliers flood 4 consumers: p99 µs");
    let mut rates = Figures::new(RATES);
    let entrants = contestants(settings.kinds()).into_iter().map(|one| (one.name(), Some(one)));
    let mut curves: Vec<Curve> = entrants
        .chain([(RELAY.to_owned(), None)])
        .map(|(name, contestant)| Curve { name, contestant, latencies: Latencies::default() })
        .collect();
    for _ in 0..settings.rounds {
        for curve in &mut curves {
            let latencies = if let Some(contestant) = curve.contestant {
                let (flow, latencies) = probed(&contestant.start("")?, |probe| probe.steady(settings.length))?;
                rates.add(&curve.name, flow.rate / 1e6);
                latencies
            } else {
                Probe::through_relay()?.steady(settings.length)?
            };
            tails.add(&curve.name, latencies.percentile(99.0));
            curve.latencies.pool(latencies);
        }
    }
    judge(&tails, &rates);
    let title = "Latency of urgent events while 4 suppliers flood 4 consumers";
    plot::write(&settings.plot, title, &curves)?;
    println!("\nlatency by percentile, over all rounds: {}", settings.plot.display());
    Ok(())
}

fn judge(tails: &Figures, rates: &Figures) {
    let [harken, realtime] = &[Kind::Harken.ordinary(), Kind::Harken.realtime()].map(Contestant::name);
    let (best, best_realtime) = (&tails.best_peer(false), &tails.best(Kind::PEERS.map(Kind::realtime), false));
    let is_at_floor = NOISE_FLOOR * tails.median(RELAY) > SHARE_OF_PEER * tails.median(best);
    tails.print();
    for name in [harken, realtime].into_iter().filter(|name| !tails.median(name).is_nan()) {
        tails.compare(name, best, &AtMost(SHARE_OF_PEER));
        if is_at_floor {
            println!("     the machine's noise is the floor, so this may stand in for the above:");
            tails.compare(name, RELAY, &AtMost(NOISE_FLOOR));
        } else {
            tails.note(name, RELAY);
        }
        tails.compare(name, best_realtime, &AtMost(1.0 / 3.0));
    }
    rates.print();
    rates.compare(harken, best, &AtLeast(1.0));
    rates.note(harken, &rates.best_peer(true));
}

pub fn beside_hogs(settings: &Settings) -> Result<()> {
    const WITHOUT: &str = "without hogs";
    const WITH: &str = "with two hogs";
    if !allows_realtime("`hogs` is left out") {
        return Ok(());
    }
    let mut tails = Figures::new("harken, realtime: urgent events under the flood, beside CPU hogs: p99 µs");
    let (mut rates, mut shares) = (Figures::new(RATES), Figures::new("the hogs: percent of a core"));
    for _ in 0..settings.rounds {
        for (name, hogs) in [(WITHOUT, 0), (WITH, 2)] {
            let measure = |probe: &Probe| probe.during(settings.length, || run_hogs(hogs, settings.length));
            let (flow, (latencies, used)) = probed(&Kind::Harken.realtime().start("")?, measure)?;
            tails.add(name, latencies.percentile(99.0));
            rates.add(name, flow.rate / 1e6);
            used.iter().for_each(|used| shares.add("each", 100.0 * used.div_duration_f64(settings.length)));
        }
    }
    tails.print();
    tails.compare(WITH, WITHOUT, &AtMost(2.0));
    rates.print();
    shares.print();
    Ok(())
}

/// Spins on `count` threads of ordinary priority, and gives the processor time of each.
fn run_hogs(count: usize, length: Duration) -> Result<Vec<Duration>> {
    let end = Instant::now() + length;
    let hog = || {
        while Instant::now() < end {}
        let used = processor_time(Path::new(THIS_THREAD))?;
        if used < length / 50 { Err(format!("a hog ran for only {used:?}").into()) } else { Ok(used) }
    };
    std::thread::scope(|scope| {
        let hogs: Vec<_> = (0..count).map(|_| scope.spawn(hog)).collect();
        hogs.into_iter().map(|hog| hog.join().expect("no thread panics")).collect()
    })
}
