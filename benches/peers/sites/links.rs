//! A plant that has the supplier, and an office that has the consumer.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::Duration;

use super::network::{Network, address};
use super::{PORT, listener, url};
use crate::events::{self, BULK, ROUTINE};
use crate::load::Blocks;
use crate::report::Figures;
use crate::runs::Target::{AtLeast, AtMost};
use crate::servers::{Kind, Server};
use crate::settings::Settings;
use crate::{Result, wire};

const PLANT: usize = 0;
const OFFICE: usize = 1;
const SUPPLIED: &str = "the events";
const LINKED: &str = "the link, both ways";
const EVENTS: usize = 100_000;

/// One of so many events is wanted.
const SPARSITY: usize = 100;

/// Neither server tells a client when its link is up.
const SETTLING: Duration = Duration::from_millis(300);

fn start(network: &Network, kind: Kind) -> Result<[Server; 2]> {
    let place = format!("{}:{PORT}", address(PLANT));
    let [plant, office] = match kind {
        Kind::Harken => [listener("tcp"), format!("[[link]]\nname = 'plant'\nurl = '{}'\n", url("tcp"))],
        _ => [
            format!("leafnodes {{ listen: {place} }}\n"),
            format!("leafnodes {{ remotes: [{{ url: \"nats://{place}\" }}] }}\n"),
        ],
    };
    let servers =
        [network.on(PLANT, || Server::start(kind, &plant))?, network.on(OFFICE, || Server::start(kind, &office))?];
    std::thread::sleep(SETTLING);
    Ok(servers)
}

fn deliveries(consumer: TcpStream, count: usize) -> Result<Vec<String>> {
    let event = |line: std::io::Result<String>| Ok(line?.split_once(r#""event":"#).ok_or("a gap")?.1.to_owned());
    BufReader::new(consumer).lines().take(count).map(event).collect()
}

/// The bytes of the events, and those on the wire.
fn sparse(network: &Network) -> Result<[u64; 2]> {
    let [plant, office] = start(network, Kind::Harken)?;
    let kind = |n: usize| if n % SPARSITY == SPARSITY - 1 { BULK } else { ROUTINE };
    let relabelled = |(n, event): (usize, String)| event.replacen(BULK, kind(n), 1) + "\n";
    let events: String = events::plain(BULK, EVENTS).enumerate().map(relabelled).collect();
    let before: u64 = network.bytes(PLANT)?.iter().sum();
    let remote = network.on(OFFICE, || office.consumer("normal", BULK))?;
    let (local, mut supplier) =
        network.on(PLANT, || Ok((plant.consumer("normal", BULK)?, plant.supplier("normal")?)))?;
    supplier.write_all(events.as_bytes())?;
    wire::command(&supplier, "SYNC")?;
    let wanted = EVENTS / SPARSITY;
    let is_same = deliveries(remote, wanted)? == deliveries(local, wanted)?;
    if !is_same || wire::counter(&network.on(OFFICE, || office.status())?, "/seq")? != wanted as u64 {
        return Err("the office has had other events than a consumer at the plant".into());
    }
    Ok([events.len() as u64, network.bytes(PLANT)?.iter().sum::<u64>() - before])
}

fn rate(network: &Network, kind: Kind, settings: &Settings) -> Result<f64> {
    let ([plant, office], blocks) = (start(network, kind)?, Blocks::plain(kind, BULK));
    let consumer = network.on(OFFICE, || office.consumer("normal", BULK))?;
    let supplier = network.on(PLANT, || plant.supplier("normal"))?;
    std::thread::sleep(SETTLING);
    let consumers = vec![(consumer.try_clone()?, consumer)];
    Ok(settings.load(&blocks, 1).run_on(vec![supplier], consumers, || settings.wait())?.0.rate / 1e6)
}

pub fn link(settings: &Settings) -> Result<()> {
    let network = Network::new(2)?;
    let mut bytes = Figures::new("100,000 events, of which another site wants 1%: kB");
    let mut rates = Figures::new("a link where all is wanted, or a leaf node: million events/s");
    for _ in 0..settings.rounds {
        [SUPPLIED, LINKED]
            .into_iter()
            .zip(sparse(&network)?)
            .for_each(|(name, count)| bytes.add(name, count as f64 / 1e3));
        for kind in settings.kinds().take(2) {
            rates.add(kind.name(), rate(&network, kind, settings)?);
        }
    }
    bytes.print();
    bytes.compare(LINKED, SUPPLIED, &AtMost(0.02));
    println!("     the same deliveries as at the plant in every run");
    rates.print();
    rates.compare(Kind::Harken.name(), Kind::Nats.name(), &AtLeast(1.5));
    Ok(())
}
