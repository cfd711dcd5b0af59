//! The experiment's events, and clients that read them over TCP or UDP.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, ErrorKind};
use std::net::{TcpStream, UdpSocket};
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use socket2::{SockRef, Socket};

use crate::events::MARK;
use crate::load::READ_BYTES;
use crate::servers::Server;
use crate::{Result, wire};

/// What harken asks for itself. The kernel grants at most `net.core.rmem_max`.
const RECEIVE_BUFFER: usize = 8 << 20;
/// No more will come after this long. A position notice follows the last delivery within half a second.
const SILENCE: Duration = Duration::from_secs(2);
const DIGITS: usize = 5;

pub struct Client {
    pub outlet: Socket,
    pub inlet: Box<dyn Inlet>,
}

pub trait Inlet: Send {
    /// The number of the next event, or `None` if no more will come.
    fn next(&mut self) -> Result<Option<usize>>;

    fn losses(&self) -> Losses {
        Losses::default()
    }
}

/// The events that a consumer knows it did not get.
#[derive(Clone, Copy, Default)]
pub struct Losses {
    pub in_gaps: u64,
    /// Sent by the daemon, as `n` shows.
    pub missing: u64,
}

/// How an event with one size of payload goes on from its type to its number.
struct Body(String);

struct Stream {
    reader: BufReader<TcpStream>,
    body: Body,
    bytes: Vec<u8>,
}

struct Datagrams {
    socket: UdpSocket,
    body: Body,
    buffer: Vec<u8>,
    /// The numbers of the events in the last datagram that have not been taken.
    waiting: VecDeque<usize>,
    received: u64,
    latest_n: u64,
    in_gaps: u64,
}

/// A delivery, or a position notice. Gap notices are passed over, since the latter has their total.
#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    event: Option<&'a RawValue>,
    n: Option<u64>,
    lost: Option<u64>,
}

/// The mark comes last, so that an event counts only once its payload has arrived.
pub fn event(topic: &str, payload: usize, number: usize) -> String {
    format!(r#"{{"type":"{topic}",{}{number:0DIGITS$}{}"}}"#, Body::new(payload).0, char::from(MARK))
}

/// The bytes of receive buffer that a client gets.
pub fn granted_buffer() -> Result<usize> {
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    SockRef::from(&socket).set_recv_buffer_size(RECEIVE_BUFFER)?;
    Ok(SockRef::from(&socket).recv_buffer_size()?)
}

impl Body {
    fn new(payload: usize) -> Self {
        Self(format!(r#""value":71,"payload":"{}","id":""#, "x".repeat(payload)))
    }

    /// The number of the event whose mark is the last in `bytes`. Its payload must be whole.
    fn number(&self, bytes: &[u8]) -> Result<usize> {
        let parts = memchr::memrchr(MARK, bytes).and_then(|mark| bytes[..mark].split_last_chunk::<DIGITS>());
        match parts {
            Some((before, digits)) if before.ends_with(self.0.as_bytes()) => Ok(str::from_utf8(digits)?.parse()?),
            _ => Err(format!("not a whole event: {:?}", String::from_utf8_lossy(bytes)).into()),
        }
    }
}

impl Client {
    /// It has a connection for each direction, since a subscriber of Redis cannot publish.
    pub fn over_tcp(server: &Server, topic: &str, payload: usize) -> Result<Self> {
        let consumer = server.consumer("normal", topic)?;
        SockRef::from(&consumer).set_recv_buffer_size(RECEIVE_BUFFER)?;
        let reader = BufReader::with_capacity(READ_BYTES, consumer);
        let inlet = Box::new(Stream { reader, body: Body::new(payload), bytes: Vec::new() });
        Ok(Self { outlet: server.supplier("normal")?.into(), inlet })
    }

    /// Its own events keep its session alive.
    pub fn over_udp(server: &Server, topic: &str, payload: usize) -> Result<Self> {
        let status = server.status()?;
        let address = status["listeners"][1]["url"].as_str().and_then(|url| url.strip_prefix("udp://"));
        let (socket, mut buffer) = (UdpSocket::bind("127.0.0.1:0")?, vec![0; 64 << 10]);
        SockRef::from(&socket).set_recv_buffer_size(RECEIVE_BUFFER)?;
        socket.set_read_timeout(Some(SILENCE))?;
        socket.connect(address.ok_or("harken has no UDP listener")?)?;
        socket.send(format!("SUB {}", wire::filter(topic)).as_bytes())?;
        let length = socket.recv(&mut buffer)?;
        if !buffer[..length].starts_with(wire::SUBSCRIBED.as_bytes()) {
            return Err(format!("SUB failed: {}", String::from_utf8_lossy(&buffer[..length])).into());
        }
        let (outlet, body, waiting) = (socket.try_clone()?.into(), Body::new(payload), VecDeque::new());
        let inlet = Box::new(Datagrams { socket, body, buffer, waiting, received: 0, latest_n: 0, in_gaps: 0 });
        Ok(Self { outlet, inlet })
    }
}

impl Inlet for Stream {
    fn next(&mut self) -> Result<Option<usize>> {
        self.bytes.clear();
        match self.reader.read_until(MARK, &mut self.bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(error.into()),
            Ok(_) => self.body.number(&self.bytes).map(Some),
        }
    }
}

impl Inlet for Datagrams {
    fn next(&mut self) -> Result<Option<usize>> {
        while self.waiting.is_empty() {
            let length = match self.socket.recv(&mut self.buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                outcome => outcome?,
            };
            for line in serde_json::Deserializer::from_slice(&self.buffer[..length]).into_iter() {
                let Line { event, n, lost } = line?;
                self.latest_n = self.latest_n.max(n.unwrap_or(0));
                self.in_gaps = self.in_gaps.max(lost.unwrap_or(0));
                if let Some(event) = event {
                    self.received += 1;
                    self.waiting.push_back(self.body.number(event.get().as_bytes())?);
                }
            }
        }
        Ok(self.waiting.pop_front())
    }

    fn losses(&self) -> Losses {
        Losses { in_gaps: self.in_gaps, missing: self.latest_n.saturating_sub(self.received) }
    }
}

impl std::ops::Add for Losses {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { in_gaps: self.in_gaps + other.in_gaps, missing: self.missing + other.missing }
    }
}
