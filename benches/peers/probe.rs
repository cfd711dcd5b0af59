//! Measures how long single events take from a supplier to a consumer.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::events::{self, MARK, URGENT};
use crate::servers::{Kind, Server};
use crate::{Result, wire};

const PERIOD: Duration = Duration::from_millis(1);

/// The two ends of a way for urgent events.
pub struct Probe {
    supplier: TcpStream,
    consumer: TcpStream,
    publication: Vec<u8>,
}

/// Microseconds, sorted.
pub struct Latencies(Vec<f64>);

impl Latencies {
    fn new(latencies: impl Iterator<Item = Duration>) -> Self {
        let mut micros: Vec<f64> = latencies.map(|latency| latency.as_secs_f64() * 1e6).collect();
        micros.sort_by(f64::total_cmp);
        Self(micros)
    }

    pub fn percentile(&self, percent: usize) -> f64 {
        self.0[self.0.len() * percent / 100]
    }
}

/// Gives the calling thread `SCHED_FIFO`, so that the load cannot delay the measuring itself.
pub fn become_realtime() -> bool {
    let Ok(thread) = std::fs::read_link("/proc/thread-self") else { return false };
    let mut chrt = Command::new("chrt");
    chrt.args(["--fifo", "--pid", "90"]).arg(thread.file_name().unwrap_or_default()).stderr(Stdio::null());
    chrt.status().is_ok_and(|status| status.success())
}

fn publication(kind: Kind) -> Vec<u8> {
    events::plain(URGENT, 1).flat_map(|event| kind.publication(URGENT, &event)).collect()
}

/// Waits for events, and tells how many came.
fn receive(mut consumer: &TcpStream) -> Result<usize> {
    let mut buffer = [0; 8192];
    match consumer.read(&mut buffer) {
        Ok(length @ 1..) => Ok(memchr::memchr_iter(MARK, &buffer[..length]).count()),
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
        let count = (length.as_nanos() / PERIOD.as_nanos()) as usize;
        let ready = std::sync::Barrier::new(2);
        std::thread::scope(|scope| {
            let sending = scope.spawn(|| {
                become_realtime();
                ready.wait();
                let start = Instant::now();
                let send = |turn: usize| {
                    std::thread::sleep((start + PERIOD * turn as u32).saturating_duration_since(Instant::now()));
                    let now = Instant::now();
                    (&self.supplier).write_all(&self.publication).map(|()| now)
                };
                (0..count).map(send).collect::<std::io::Result<Vec<Instant>>>()
            });
            let receiving = scope.spawn(|| -> Result<Vec<Instant>> {
                become_realtime();
                ready.wait();
                let mut arrivals = Vec::with_capacity(count);
                while arrivals.len() < count {
                    let came = receive(&self.consumer)?;
                    arrivals.extend(std::iter::repeat_n(Instant::now(), came));
                }
                Ok(arrivals)
            });
            let (sent, arrived) =
                (sending.join().expect("no thread panics")?, receiving.join().expect("no thread panics")?);
            Ok(Latencies::new(sent.iter().zip(&arrived).map(|(sent, arrived)| *arrived - *sent)))
        })
    }
}
