//! A flood on a real-time lane, with and without a budget, while a low lane has traffic of its own.

use std::time::{Duration, Instant};

use crate::Result;
use crate::events::{BULK, ROUTINE};
use crate::load::{Blocks, Load};
use crate::report::Figures;
use crate::runs::Target::AtMost;
use crate::scheduling::allows_realtime;
use crate::servers::{Contestant, Kind, Server};
use crate::settings::Settings;

const PERCENT: f64 = 30.0;
const WITH: &str = "with the budget";
const WITHOUT: &str = "without a budget";
/// The most events in flight on `low`.
const LOW_WINDOW: u64 = 2000;

pub fn run(settings: &Settings) -> Result<()> {
    let harken = Contestant { kind: Kind::Harken, realtime: allows_realtime("`high` runs without it") };
    let [bulk, routine] = [BULK, ROUTINE].map(|topic| Blocks::plain(Kind::Harken, topic));
    let mut shares = Figures::new("4 suppliers flood 4 consumers on `high`: percent of a core that its thread takes");
    let mut high_rates = Figures::new(crate::flood::RATES);
    let mut low_rates = Figures::new("meanwhile, 1 supplier and 1 consumer on `low`: thousand deliveries/s");
    let mut pauses = Figures::new("the longest pause between those deliveries: ms");
    for _ in 0..settings.rounds {
        for (name, budget) in [(WITH, format!("budget = '{PERCENT}%'\n")), (WITHOUT, String::new())] {
            let server = harken.start(&budget)?;
            let meanwhile =
                || Load::single(&routine, "low", LOW_WINDOW).run(&server, || share_of_high(&server, settings.length));
            let (high, (low, share)) = Load::flood(&bulk, "high").run(&server, meanwhile)?;
            if name == WITH && (high.rate == 0.0 || low.rate == 0.0) {
                return Err(format!("a lane stood still: {}/s on `high`, {}/s on `low`", high.rate, low.rate).into());
            }
            shares.add(name, share);
            high_rates.add(name, high.rate / 1e6);
            low_rates.add(name, low.rate / 1e3);
            pauses.add(name, low.longest_pause.as_secs_f64() * 1e3);
        }
    }
    shares.print();
    AtMost(10.0).judge(&format!("points from the budget of {PERCENT}%"), (shares.median(WITH) - PERCENT).abs());
    [high_rates, low_rates, pauses].iter().for_each(Figures::print);
    Ok(())
}

/// In percent of a core, over the next `length`.
fn share_of_high(server: &Server, length: Duration) -> Result<f64> {
    let (before, start) = (server.lane_time("high")?, Instant::now());
    std::thread::sleep(length);
    Ok(100.0 * (server.lane_time("high")? - before).div_duration_f64(start.elapsed()))
}
