//! A daemon on free ports, and raw lines to and from it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::path::Path;
use std::time::{Duration, Instant};

use harken::{Config, Server};
use serde_json::Value;

use crate::pages::read;
use crate::subscribers::subscribers;

pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Daemon(Server);

impl Daemon {
    /// Runs the file or folder at `path`, which is first given the line protocol, and a free port
    /// for every listener. The daemon reads that path again on `RELOAD`.
    pub fn start(path: Option<&Path>) -> Self {
        let lines = "\n[[listen]]\nurl = 'tcp://127.0.0.1:0'\n[[listen]]\nurl = 'udp://127.0.0.1:0'\n[[listen]]\nurl = 'http://127.0.0.1:0'\n";
        let Some(path) = path else { return Self(Server::start(&Config::from_toml(lines).unwrap()).unwrap()) };
        let file = if path.is_dir() { path.join("harken.toml") } else { path.to_owned() };
        std::fs::write(&file, read(&file).replace(":7733", ":0").replace(":5514", ":0").replace(":1883", ":0") + lines)
            .unwrap();
        Self(Server::start(&Config::load(path).unwrap()).unwrap())
    }

    pub fn port(&self, scheme: &str) -> u16 {
        let url = self.0.urls().iter().find(|url| url.starts_with(&format!("{scheme}://")));
        url.unwrap_or_else(|| panic!("no {scheme} listener")).rsplit(':').next().unwrap().parse().unwrap()
    }

    /// Those of clients: actions, links and multicast have subscriptions too.
    pub fn wait_for_subscriptions(&self, count: usize) {
        let (mut wire, start) = (Wire::tcp(self), Instant::now());
        while subscribers(&wire.ask("STATUS")).len() < count {
            assert!(start.elapsed() < PATIENCE, "a background command did not subscribe");
            std::thread::yield_now();
        }
    }
}

enum Socket {
    Tcp(TcpStream),
    Udp(UdpSocket),
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        match self {
            Self::Tcp(stream) => stream.read(buffer),
            Self::Udp(socket) => socket.recv(buffer),
        }
    }
}

pub struct Wire(BufReader<Socket>);

impl Wire {
    pub fn tcp(daemon: &Daemon) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", daemon.port("tcp"))).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(Socket::Tcp(stream)))
    }

    pub fn udp(daemon: &Daemon) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.connect(("127.0.0.1", daemon.port("udp"))).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::with_capacity(1 << 16, Socket::Udp(socket)))
    }

    pub fn send(&mut self, line: &str) {
        let line = format!("{line}\n");
        match self.0.get_mut() {
            Socket::Tcp(stream) => stream.write_all(line.as_bytes()).unwrap(),
            Socket::Udp(socket) => assert_eq!(socket.send(line.as_bytes()).unwrap(), line.len()),
        }
    }

    pub fn receive(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).expect("the daemon sends a line");
        line.trim_end().to_owned()
    }

    pub fn ask(&mut self, command: &str) -> Value {
        self.send(command);
        serde_json::from_str(&self.receive()).unwrap()
    }
}
