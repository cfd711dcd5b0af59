//! One supplier and some consumers that use the library, each on a machine of its own. The daemon's is the machine 0.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use harken::blocking::Client;
use harken::{Event, Message, Subscription};
use serde_json::Value;

use super::network::{Network, WIRE};
use super::{listener, url};
use crate::Result;
use crate::events::{self, BULK};
use crate::servers::{Kind, Server};
use crate::settings::Settings;

/// So many events are sent in turn, each with an `id` of its own.
pub const CYCLE: usize = 8192;
const BLOCK: usize = 256;
const PATIENCE: Duration = Duration::from_secs(60);
const NAP: Duration = Duration::from_micros(300);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Tcp,
    /// The supplier is on the last machine, and uses UDP too.
    Udp,
    Multicast,
}

pub struct Stream<'a> {
    pub network: &'a Network,
    pub way: Way,
    pub consumers: usize,
    /// Each consumer has them all, and each event passes one.
    pub filters: &'a [String],
    pub loss_percent: u32,
}

pub struct Outcome {
    /// Events a second.
    pub rate: f64,
    pub events: u64,
    /// All that the daemon's machine has sent.
    pub bytes: u64,
    pub status: Value,
}

struct Progress {
    /// By consumer: `u64::MAX` until it has subscribed.
    received: Vec<AtomicU64>,
    is_over: AtomicBool,
}

impl Progress {
    fn slowest(&self) -> u64 {
        self.received.iter().map(|count| count.load(Relaxed)).min().unwrap_or(0)
    }

    fn wait(&self, what: &str, mut is_so: impl FnMut() -> bool) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        while !is_so() {
            if self.is_over.load(Relaxed) || Instant::now() > deadline {
                return Err(format!("gave up waiting for {what}").into());
            }
            std::thread::sleep(NAP);
        }
        Ok(())
    }
}

impl Stream<'_> {
    /// Fails unless every consumer gets every event, in order and once.
    pub fn run(&self, settings: &Settings) -> Result<Outcome> {
        let casting = format!("[multicast]\ninterface = '{WIRE}'\ngroups = '239.255.77.0/28'\nwhere = true\n");
        let config = [listener("tcp"), listener("udp"), casting].concat();
        let server = self.network.on(0, || Server::start(Kind::Harken, &config))?;
        let events = events::plain(BULK, CYCLE).map(Event::parse).collect::<std::result::Result<Vec<_>, _>>()?;
        let progress =
            Progress { received: (0..self.consumers).map(|_| u64::MAX.into()).collect(), is_over: false.into() };
        let outcome = std::thread::scope(|scope| {
            let (events, progress) = (&events, &progress);
            let consume = |at| {
                scope.spawn(move || {
                    self.consume(at, events, progress).inspect_err(|_| progress.is_over.store(true, Relaxed))
                })
            };
            let consumers: Vec<_> = (0..self.consumers).map(consume).collect();
            let machine = if self.way == Way::Udp { self.consumers + 1 } else { 0 };
            let outcome = self.network.on(machine, || self.supply(&server, events, progress, settings));
            progress.is_over.store(true, Relaxed);
            consumers.into_iter().try_for_each(|thread| thread.join().expect("no thread panics")).and(outcome)
        });
        self.network.lose(0).and(outcome)
    }

    fn connect(&self) -> Result<Client> {
        Ok(Client::connect(&url(if self.way == Way::Udp { "udp" } else { "tcp" }))?)
    }

    fn consume(&self, at: usize, events: &[Event], progress: &Progress) -> Result<()> {
        self.network.enter(at + 1)?;
        let (mut client, mut count) = (self.connect()?, 0);
        for filter in self.filters {
            let subscription = Subscription::filter(filter).with("multicast", self.way == Way::Multicast);
            client.subscribe(&subscription)?.no_multicast.map_or(Ok(()), Err)?;
        }
        client.set_timeout(Some(Duration::from_millis(100)));
        while !progress.is_over.load(Relaxed) {
            progress.received[at].store(count, Relaxed);
            match client.next() {
                Ok(Message::Delivery(own)) if own.seq == count + 1 && own.event == events[count as usize % CYCLE] => {
                    count += 1
                }
                Err(harken::ClientError::TimedOut(_)) => {}
                other => return Err(format!("after {count} events came {other:?}").into()),
            }
        }
        Ok(())
    }

    fn supply(&self, server: &Server, events: &[Event], progress: &Progress, settings: &Settings) -> Result<Outcome> {
        let (mut client, status) = (self.connect()?, || self.network.on(0, || server.status()));
        progress.wait("subscriptions", || progress.received.iter().all(|count| count.load(Relaxed) == 0))?;
        if self.way == Way::Multicast {
            let is_settled = |status: Value| {
                status["multicast"]["listening"] == self.consumers && status["multicast"]["regions"] == 1
            };
            progress.wait("listeners", || status().is_ok_and(is_settled))?;
        }
        self.network.lose(self.loss_percent)?;
        let ([_, before], began, mut sent) = (self.network.bytes(0)?, Instant::now(), 0);
        for block in events.chunks(BLOCK).cycle().take_while(|_| began.elapsed() < settings.length) {
            progress.wait("deliveries", || sent + BLOCK as u64 <= progress.slowest() + settings.window)?;
            block.iter().try_for_each(|event| client.publish(event))?;
            client.flush()?;
            sent += BLOCK as u64;
        }
        progress.wait("the last deliveries", || progress.slowest() == sent)?;
        let (rate, [_, after]) = (sent as f64 / began.elapsed().as_secs_f64(), self.network.bytes(0)?);
        Ok(Outcome { rate, events: sent, bytes: after - before, status: status()? })
    }
}
