//! Reliable UDP and multicast.

use super::network::Network;
use super::stream::{CYCLE, Outcome, Stream, Way};
use crate::events::{BULK, FIRST_ID};
use crate::report::Figures;
use crate::runs::Target::{AtLeast, AtMost};
use crate::settings::Settings;
use crate::{Result, wire};

const LOSS_CONSUMERS: usize = 8;
const CROWD: usize = 32;
const OVERLAP_CONSUMERS: usize = 4;

impl Outcome {
    fn bytes_per_event(&self) -> f64 {
        self.bytes as f64 / self.events as f64
    }

    /// For each thousand events.
    fn share(&self, counter: &str) -> Result<f64> {
        Ok(1e3 * wire::counter(&self.status, &format!("/multicast/{counter}"))? as f64 / self.events as f64)
    }
}

pub fn loss(settings: &Settings) -> Result<()> {
    let (network, filters) = (&Network::new(1 + LOSS_CONSUMERS)?, &[wire::filter(BULK)]);
    let mut rates = Figures::new("under loss at every machine: thousand events/s");
    let mut bytes = Figures::new("the same: bytes that the daemon sends for an event");
    let mut fallbacks = Figures::new("the same: times that a consumer has fallen back on its connection");
    for _ in 0..settings.rounds {
        for (way, consumers, name) in
            [(Way::Udp, 1, "reliable UDP"), (Way::Multicast, LOSS_CONSUMERS, "multicast to 8")]
        {
            for loss_percent in [0, 1, 5, 20] {
                let outcome = Stream { network, way, consumers, filters, loss_percent }.run(settings)?;
                let name = format!("{name}, {loss_percent}%");
                rates.add(&name, outcome.rate / 1e3);
                bytes.add(&name, outcome.bytes_per_event());
                if way == Way::Multicast {
                    fallbacks.add(&name, wire::counter(&outcome.status, "/multicast/fallbacks")? as f64);
                }
            }
        }
    }
    [rates, bytes, fallbacks].iter().for_each(Figures::print);
    println!("  => every consumer had every event, in order and once, in every run");
    Ok(())
}

pub fn multicast(settings: &Settings) -> Result<()> {
    let (network, filters) = (&Network::new(1 + CROWD)?, &[wire::filter(BULK)]);
    let mut bytes = Figures::new("one stream: bytes that the daemon sends for an event");
    let mut rates = Figures::new("the same: thousand events/s");
    let mut reports = Figures::new("the same: datagrams that the daemon receives for 1,000 events");
    let contestants = [
        (Way::Tcp, CROWD, "TCP to 32"),
        (Way::Multicast, CROWD, "multicast to 32"),
        (Way::Multicast, 2, "multicast to 2"),
    ];
    for _ in 0..settings.rounds {
        for (way, consumers, name) in contestants {
            let outcome = Stream { network, way, consumers, filters, loss_percent: 0 }.run(settings)?;
            bytes.add(name, outcome.bytes_per_event());
            rates.add(name, outcome.rate / 1e3);
            if way == Way::Multicast {
                reports.add(name, outcome.share("received")?);
            }
        }
    }
    bytes.print();
    bytes.compare(contestants[1].2, contestants[0].2, &AtMost(0.1));
    [rates, reports].iter().for_each(Figures::print);
    Ok(())
}

pub fn overlap(settings: &Settings) -> Result<()> {
    let (network, count) = (&Network::new(1 + OVERLAP_CONSUMERS)?, settings.scaled(CYCLE));
    // The last takes the rest.
    let filters = |count: usize| -> Vec<String> {
        let filter =
            |n| format!("type == '{BULK}' and id {} {}", if n + 1 < count { "==" } else { ">=" }, FIRST_ID + n);
        (0..count).map(filter).collect()
    };
    let contestants = [1, count].map(|count| (format!("{count} each"), filters(count)));
    let mut rates = Figures::new("multicast to 4 consumers that have the same subscriptions: thousand events/s");
    // They change places each round, since whichever comes first tends to be faster.
    let turns = (0..settings.rounds as usize).flat_map(|round| [round % 2, 1 - round % 2]);
    for (name, filters) in turns.map(|at| &contestants[at]) {
        let stream = Stream { network, way: Way::Multicast, consumers: OVERLAP_CONSUMERS, filters, loss_percent: 0 };
        rates.add(name, stream.run(settings)?.rate / 1e3);
    }
    rates.print();
    rates.compare(&contestants[1].0, &contestants[0].0, &AtLeast(0.8));
    Ok(())
}
