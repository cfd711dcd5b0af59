//! One run: events go there and back, and each is accounted for.

use std::io::Write;
use std::time::{Duration, Instant};

use super::Route;
use super::clients::{self, Client, Inlet, Losses};
use crate::latencies::Latencies;
use crate::scheduling::sleep_until;
use crate::servers::{Kind, Server};
use crate::{Result, wire};

const THERE: &str = "ping";
const BACK: &str = "pong";
const UDP_LISTENER: &str = "[[listen]]\nurl = 'udp://127.0.0.1:0'\n";

pub struct Exchange {
    server: Server,
    route: Route,
    sender: Client,
    echoer: Client,
    /// The events of each direction, by number and ready to write.
    there: Vec<Vec<u8>>,
    back: Vec<Vec<u8>>,
}

#[derive(Default)]
pub struct Outcome {
    /// Half the round trip of each event that returned.
    pub halves: Latencies,
    pub sent: u64,
    /// Datagrams that the daemon's listener had no room for.
    pub dropped: u64,
    pub losses: Losses,
}

impl Outcome {
    pub fn add(&mut self, other: Self) {
        self.halves.pool(other.halves);
        self.sent += other.sent;
        self.dropped += other.dropped;
        self.losses = self.losses + other.losses;
    }

    pub fn returned(&self) -> u64 {
        self.halves.count() as u64
    }

    pub fn account(&self) -> String {
        let (Self { sent, dropped, losses: Losses { in_gaps, missing }, .. }, returned) = (self, self.returned());
        format!(
            "{sent} sent, {returned} returned, {dropped} dropped at the listener, {in_gaps} in gaps, \
             {missing} seen missing by `n`"
        )
    }
}

impl Exchange {
    pub fn new(route: Route, payload: usize, events: usize) -> Result<Self> {
        let server = match route {
            Route::Tcp(kind) => Server::start(kind, "")?,
            Route::Udp => Server::start(Kind::Harken, UDP_LISTENER)?,
        };
        let client = |topic| match route {
            Route::Tcp(_) => Client::over_tcp(&server, topic, payload),
            Route::Udp => Client::over_udp(&server, topic, payload),
        };
        let [there, back] = [THERE, BACK].map(|topic| {
            (0..events).map(|number| server.kind.publication(topic, &clients::event(topic, payload, number))).collect()
        });
        Ok(Self { sender: client(BACK)?, echoer: client(THERE)?, route, there, back, server })
    }

    /// Fails unless every event returns or, over UDP, is known to be lost.
    pub fn run(&mut self, start: Instant, gap: Duration) -> Result<Outcome> {
        let Self { sender, echoer, there, back, .. } = self;
        let (departures, returns) = std::thread::scope(|scope| -> Result<_> {
            let echoing = scope
                .spawn(|| take(&mut *echoer.inlet, back.len(), |number| Ok(echoer.outlet.write_all(&back[number])?)));
            let receiving =
                scope.spawn(|| take(&mut *sender.inlet, there.len(), |number| Ok((number, Instant::now()))));
            let send = |(event, turn): (&Vec<u8>, u32)| {
                sleep_until(start + gap * turn);
                let now = Instant::now();
                sender.outlet.write_all(event).map(|()| now)
            };
            let departures = there.iter().zip(0..).map(send).collect::<std::io::Result<Vec<Instant>>>()?;
            echoing.join().expect("no thread panics")?;
            Ok((departures, receiving.join().expect("no thread panics")?))
        })?;
        let outcome = Outcome {
            halves: Latencies::new(returns.into_iter().map(|(number, time)| (time - departures[number]) / 2)),
            sent: departures.len() as u64,
            dropped: match self.route {
                Route::Tcp(_) => 0,
                Route::Udp => wire::counter(&self.server.status()?, "/listeners/1/dropped")?,
            },
            losses: self.sender.inlet.losses() + self.echoer.inlet.losses(),
        };
        if outcome.returned() + outcome.dropped + outcome.losses.in_gaps + outcome.losses.missing != outcome.sent {
            return Err(format!("events are unaccounted for: {}", outcome.account()).into());
        }
        Ok(outcome)
    }
}

/// Handles events until all `count` have come or no more will. None may come twice.
fn take<T>(inlet: &mut dyn Inlet, count: usize, mut handle: impl FnMut(usize) -> Result<T>) -> Result<Vec<T>> {
    let (mut awaited, mut handled) = (vec![true; count], Vec::with_capacity(count));
    while handled.len() < count
        && let Some(number) = inlet.next()?
    {
        if !awaited.get_mut(number).is_some_and(std::mem::take) {
            return Err(format!("event {number} was not awaited").into());
        }
        handled.push(handle(number)?);
    }
    Ok(handled)
}
