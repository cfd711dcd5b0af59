//! Measures how long single events take from a supplier to a consumer.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::events::{self, URGENT};
use crate::latencies::Latencies;
use crate::scheduling::{become_realtime, sleep_until};
use crate::servers::{Kind, Server};
use crate::{Result, wire};

const PERIOD: Duration = Duration::from_millis(1);
/// Five minutes' worth.
const MOST_EVENTS: usize = 300_000;

/// The two ends of a way for urgent events.
pub struct Probe {
    supplier: TcpStream,
    consumer: TcpStream,
    publication: Vec<u8>,
}

fn publication(kind: Kind) -> Vec<u8> {
    events::plain(URGENT, 1).flat_map(|event| kind.publication(URGENT, &event)).collect()
}

/// Waits for events, and tells how many came.
fn receive(mut consumer: &TcpStream) -> Result<usize> {
    let mut buffer = [0; 8192];
    match consumer.read(&mut buffer) {
        Ok(length @ 1..) => Ok(events::count(&buffer[..length])),
        outcome => Err(format!("an urgent event was lost: {outcome:?}").into()),
    }
}

impl Probe {
    pub fn new(server: &Server, lane: &str) -> Result<Self> {
        Ok(Self {
            consumer: server.consumer(lane, URGENT)?,
            supplier: server.supplier(lane)?,
            publication: publication(server.kind),
        })
    }

    /// Through a thread that only copies bytes: what the machine itself takes.
    pub fn through_relay() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let port = listener.local_addr()?.port();
        let (supplier, mut from) = (wire::connect(port)?, listener.accept()?.0);
        let (consumer, mut to) = (wire::connect(port)?, listener.accept()?.0);
        to.set_nodelay(true)?;
        std::thread::spawn(move || {
            let mut buffer = [0; 8192];
            while from.read(&mut buffer).is_ok_and(|length| length > 0 && to.write_all(&buffer[..length]).is_ok()) {}
        });
        Ok(Self { supplier, consumer, publication: publication(Kind::Harken) })
    }

    /// Sends each event when the one before has arrived.
    pub fn one_at_a_time(mut self, length: Duration) -> Result<Latencies> {
        let (end, mut latencies) = (Instant::now() + length, Vec::new());
        while Instant::now() < end {
            let start = Instant::now();
            self.supplier.write_all(&self.publication)?;
            while receive(&self.consumer)? == 0 {}
            latencies.push(start.elapsed());
        }
        Ok(Latencies::new(latencies.into_iter()))
    }

    /// Sends at 1 kHz without waiting, and fails unless every event arrives.
    pub fn steady(&self, length: Duration) -> Result<Latencies> {
        Ok(self.during(length, || Ok(()))?.0)
    }

    /// The same from the start of `work` to its end, and for at least `length`.
    pub fn during<T>(&self, length: Duration, work: impl FnOnce() -> Result<T>) -> Result<(Latencies, T)> {
        let least = (length.as_nanos() / PERIOD.as_nanos()) as usize;
        // The sender lowers `count` before it sends the last event.
        let (ready, is_done, count) = (Barrier::new(3), AtomicBool::new(false), AtomicUsize::new(MOST_EVENTS));
        std::thread::scope(|scope| {
            let sending = scope.spawn(|| -> Result<Vec<Instant>> {
                become_realtime();
                ready.wait();
                let (start, mut departures) = (Instant::now(), Vec::with_capacity(MOST_EVENTS));
                for turn in 1..=MOST_EVENTS {
                    sleep_until(start + PERIOD * turn as u32);
                    let is_last = turn >= least && is_done.load(Ordering::SeqCst);
                    if is_last {
                        count.store(turn, Ordering::SeqCst);
                    }
                    departures.push(Instant::now());
                    (&self.supplier).write_all(&self.publication)?;
                    if is_last {
                        return Ok(departures);
                    }
                }
                Err("the work outlasted the probe".into())
            });
            let receiving = scope.spawn(|| -> Result<Vec<Instant>> {
                become_realtime();
                ready.wait();
                let mut arrivals = Vec::with_capacity(MOST_EVENTS);
                while arrivals.len() < count.load(Ordering::SeqCst) {
                    let came = receive(&self.consumer)?;
                    arrivals.extend(std::iter::repeat_n(Instant::now(), came));
                }
                Ok(arrivals)
            });
            ready.wait();
            let outcome = work();
            is_done.store(true, Ordering::SeqCst);
            let (sent, arrived) =
                (sending.join().expect("no thread panics")?, receiving.join().expect("no thread panics")?);
            Ok((Latencies::new(sent.iter().zip(&arrived).map(|(sent, arrived)| *arrived - *sent)), outcome?))
        })
    }
}
