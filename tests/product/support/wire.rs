//! A blocking connection to a listener of any kind.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::{Shutdown, SocketAddr};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use socket2::{SockAddr, Socket, Type};

use super::{PATIENCE, Value, parse, wait_for};

/// Holds any datagram.
const READ_BYTES: usize = 1 << 16;

pub struct Wire(BufReader<Socket>);

impl Wire {
    pub fn open(scheme: &str, place: &str) -> Self {
        let address = match scheme {
            "unix" => SockAddr::unix(place).unwrap(),
            _ => place.parse::<SocketAddr>().unwrap().into(),
        };
        let kind = if scheme.ends_with("udp") { Type::DGRAM } else { Type::STREAM };
        let socket = Socket::new(address.domain(), kind, None).unwrap();
        if scheme.ends_with("tcp") {
            socket.set_tcp_nodelay(true).unwrap();
            // A fixed size, so that a consumer that does not read soon stalls.
            socket.set_recv_buffer_size(128 << 10).unwrap();
        }
        socket.connect(&address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::with_capacity(READ_BYTES, socket))
    }

    /// Sends these bytes as they are; over UDP, as one datagram.
    #[track_caller]
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.try_write(bytes).unwrap();
    }

    pub fn try_write(&mut self, bytes: impl AsRef<[u8]>) -> std::io::Result<()> {
        self.0.get_mut().write_all(bytes.as_ref())
    }

    #[track_caller]
    pub fn send(&mut self, line: impl std::fmt::Display) {
        self.write(format!("{line}\n"));
    }

    /// `None` once the daemon has closed the connection.
    #[track_caller]
    pub fn text(&mut self) -> Option<String> {
        let mut line = String::new();
        match self.0.read_line(&mut line) {
            Err(error) if error.kind() == ErrorKind::ConnectionReset => None,
            outcome => (outcome.expect("no line came") > 0).then_some(line),
        }
    }

    #[track_caller]
    pub fn read(&mut self) -> Value {
        parse(&self.text().expect("the connection was closed"))
    }

    pub fn take(&mut self, count: usize) -> Vec<Value> {
        (0..count).map(|_| self.read()).collect()
    }

    /// All lines until the daemon closes the connection.
    pub fn rest(&mut self) -> Vec<Value> {
        std::iter::from_fn(|| self.text()).map(|line| parse(&line)).collect()
    }

    /// Sends a line, and returns the next one.
    #[track_caller]
    pub fn ask(&mut self, line: impl std::fmt::Display) -> Value {
        self.send(line);
        self.read()
    }

    /// Sends a command, whose success must be the next line.
    #[track_caller]
    pub fn ok(&mut self, command: impl std::fmt::Display) -> Value {
        let reply = self.ask(&command);
        assert!(reply["ok"].is_string(), "{command} got {reply}");
        reply
    }

    /// All lines up to the reply to a `SYNC`, which follows the deliveries of all earlier events.
    pub fn drain(&mut self) -> Vec<Value> {
        self.send("SYNC");
        std::iter::repeat_with(|| self.read()).take_while(|line| line["ok"] != "SYNC").collect()
    }

    /// The lines that a `PULL` with these arguments brings, and its `count`.
    pub fn pull(&mut self, arguments: Value) -> (Vec<Value>, u64) {
        self.send(format!("PULL {arguments}"));
        let mut lines = Vec::new();
        loop {
            match self.read() {
                line if line["ok"] == "PULL" => return (lines, line["count"].as_u64().unwrap()),
                line => lines.push(line),
            }
        }
    }

    /// For the subscription with the id 1, when no delivery is on its way.
    #[track_caller]
    pub fn ack(&mut self, seq: impl std::fmt::Display) {
        self.ok(format!(r#"ACK {{"id":1,"seq":{seq}}}"#));
    }

    /// Returns once `duration` has passed on the daemon's clock, with all lines until then. They
    /// include those of every timer that was due by then.
    pub fn outlast(&mut self, duration: &str) -> Vec<Value> {
        self.send(format!(r#"SUB {{"id":"outlast","where":"false","silence":"{duration}"}}"#));
        let mut lines: Vec<Value> =
            std::iter::repeat_with(|| self.read()).take_while(|line| line["sub"] != "outlast").collect();
        lines.retain(|line| line["id"] != "outlast");
        lines.extend(self.drain());
        lines
    }

    /// Sends lines that must get no answer, and waits until they are in the order.
    #[track_caller]
    pub fn publish(&mut self, events: impl AsRef<[u8]>) -> Value {
        self.write(events);
        self.ok("\nSYNC")
    }

    /// Publishes `events` again and again until `meanwhile` returns: at least once, and at `most` so
    /// many times. Returns how often.
    pub fn publish_while(&mut self, events: &str, most: usize, meanwhile: impl FnOnce()) -> usize {
        let is_over = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let rounds = (0..most).take_while(|round| *round == 0 || !is_over.load(Relaxed));
            let supplier = scope.spawn(|| rounds.map(|_| drop(self.publish(events))).count());
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(meanwhile));
            is_over.store(true, Relaxed);
            outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            supplier.join().unwrap()
        })
    }

    #[track_caller]
    pub fn status_when(&mut self, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for("a status", || Some(self.ok("STATUS")).filter(&holds))
    }

    pub fn half_close(&mut self) {
        self.0.get_ref().shutdown(Shutdown::Write).unwrap();
    }

    pub fn reset(self) {
        self.0.get_ref().set_linger(Some(Duration::ZERO)).unwrap();
    }
}
