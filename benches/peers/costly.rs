//! Urgent events beside moderate traffic on `low`, each event of which is made dear in one way.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use crate::events::{self, BULK};
use crate::load::READ_BYTES;
use crate::probe::Probe;
use crate::report::Figures;
use crate::scheduling::{allows_realtime, sleep_until};
use crate::servers::{Contestant, Kind};
use crate::settings::Settings;
use crate::{Result, wire};

/// Events in one write.
const BURST: usize = 64;
const BURST_PERIOD: Duration = Duration::from_millis(5);
const FAN_OUT: usize = 10_000;
/// It has no literal to index, and on random letters it has more states than a lazy DFA can keep.
const REGEX: &str = "[a-m][a-z]{40}[^a-z]";
const LETTERS: usize = 300;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Burden {
    None,
    RegexSubscription,
    FanOut(usize),
    /// The same on a connection that also has a subscription on `high`.
    SharedFanOut(usize),
    RegexRule,
}

impl Burden {
    fn name(self) -> String {
        match self {
            Self::None => "plain".to_owned(),
            Self::RegexSubscription => "a costly regex in a subscription".to_owned(),
            Self::FanOut(count) => format!("{count} matching subscriptions"),
            Self::SharedFanOut(_) => "the same, beside one on `high`".to_owned(),
            Self::RegexRule => "a costly regex in a rule".to_owned(),
        }
    }

    fn configuration(self) -> String {
        match self {
            Self::RegexRule => format!("[[rule]]\nname = 'costly'\nwhere = '{}'\n", costly_filter()),
            _ => String::new(),
        }
    }

    /// Those beside the plain one. Every event passes all of them.
    fn subscriptions(self) -> String {
        match self {
            Self::RegexSubscription => format!("SUB {}\n", costly_filter()),
            Self::FanOut(count) | Self::SharedFanOut(count) => {
                (0..count).map(|n| format!("SUB type == '{BULK}' and id > {n}\n")).collect()
            }
            Self::None | Self::RegexRule => String::new(),
        }
    }
}

fn costly_filter() -> String {
    format!(r#"type == "{BULK}" and text matches "{REGEX}""#)
}

/// Each event has a `text` of random letters, which [`REGEX`] matches only at its very end.
fn bursts() -> Vec<String> {
    let with_text = |(number, event): (usize, String)| {
        let letter = |at: usize| {
            let mut hasher = DefaultHasher::new();
            (number, at).hash(&mut hasher);
            if at == LETTERS - 41 { 'a' } else { char::from(b'a' + (hasher.finish() % 26) as u8) }
        };
        format!("{{\"text\":\"{}.\",{}\n", (0..LETTERS).map(letter).collect::<String>(), &event[1..])
    };
    let lines: Vec<String> = events::plain(BULK, 64 * BURST).enumerate().map(with_text).collect();
    lines.chunks(BURST).map(<[String]>::concat).collect()
}

pub fn run(settings: &Settings) -> Result<()> {
    let realtime = allows_realtime("`high` and the probe run without it");
    let (harken, bursts) = (Contestant { kind: Kind::Harken, realtime }, bursts());
    let many = settings.scaled(FAN_OUT);
    let burdens =
        [Burden::None, Burden::RegexSubscription, Burden::FanOut(many), Burden::SharedFanOut(many), Burden::RegexRule];
    let mut tails = Figures::new("urgent events at 1 kHz, beside moderate traffic on `low` that is costly: p99 µs");
    let mut rates = Figures::new("that traffic: thousand events/s");
    let mut costs = Figures::new("what each of its events takes of `low`'s thread: µs");
    for _ in 0..settings.rounds {
        for burden in burdens {
            let (server, subscriptions) = (harken.start(&burden.configuration())?, burden.subscriptions());
            let (supplier, consumer) = (server.supplier("low")?, server.consumer("low", BULK)?);
            wire::pipeline(&consumer, &subscriptions, wire::SUBSCRIBED)?;
            if matches!(burden, Burden::SharedFanOut(_)) {
                wire::command(&consumer, r#"SUB {"lane":"high","where":"type == 'alarm'"}"#)?;
            }
            let traffic = Traffic { supplier, consumer, copies: 1 + subscriptions.lines().count() };
            let (probe, before) = (Probe::new(&server, "high")?, server.lane_time("low")?);
            let (latencies, (sent, took)) = probe.during(settings.length, || traffic.run(&bursts, settings.length))?;
            let used = server.lane_time("low")? - before;
            if burden == Burden::RegexRule && wire::counter(&server.status()?, "/rules/0/seen")? != sent {
                return Err("the rule did not pass exactly the events on `low`".into());
            }
            tails.add(&burden.name(), latencies.percentile(99.0));
            rates.add(&burden.name(), sent as f64 / took.as_secs_f64() / 1e3);
            costs.add(&burden.name(), used.as_secs_f64() * 1e6 / sent as f64);
        }
    }
    tails.print();
    burdens[1..].iter().for_each(|burden| tails.note(&burden.name(), &Burden::None.name()));
    [rates, costs].iter().for_each(Figures::print);
    Ok(())
}

struct Traffic {
    supplier: TcpStream,
    consumer: TcpStream,
    /// Deliveries per event.
    copies: usize,
}

impl Traffic {
    /// Sends a burst each period, but not before the last has been delivered in full. Returns the
    /// number of events, and the time that they took.
    fn run(mut self, bursts: &[String], length: Duration) -> Result<(u64, Duration)> {
        let (start, mut buffer, mut sent) = (Instant::now(), vec![0; READ_BYTES], 0);
        for burst in bursts.iter().cycle().take_while(|_| start.elapsed() < length) {
            let (next, mut received) = (Instant::now() + BURST_PERIOD, 0);
            self.supplier.write_all(burst.as_bytes())?;
            while received < BURST * self.copies {
                match self.consumer.read(&mut buffer) {
                    Ok(bytes @ 1..) => received += events::count(&buffer[..bytes]),
                    outcome => return Err(format!("events were lost on `low`: {outcome:?}").into()),
                }
            }
            sent += BURST as u64;
            sleep_until(next);
        }
        Ok((sent, start.elapsed()))
    }
}
