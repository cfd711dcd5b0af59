//! An HTTP server that answers each request when, and as, the test says.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use super::{PATIENCE, Value, parse, wait_for};

pub struct Endpoint(TcpListener);

/// Dropping it closes the connection.
pub struct Request {
    /// The method and the target.
    pub line: String,
    pub headers: BTreeMap<String, String>,
    pub body: Value,
    stream: TcpStream,
}

impl Endpoint {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.0.local_addr().unwrap())
    }

    pub fn is_quiet(&self) -> bool {
        self.0.accept().is_err()
    }

    #[track_caller]
    pub fn next(&self) -> Request {
        let stream = wait_for("a request", || self.0.accept().ok()).0;
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut reader = BufReader::new(&stream);
        let head: Vec<String> =
            reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let header = |line: &String| line.split_once(": ").map(|(name, value)| (name.to_owned(), value.to_owned()));
        let headers: BTreeMap<String, String> = head[1..].iter().filter_map(header).collect();
        let body = std::io::read_to_string(reader.take(headers["content-length"].parse().unwrap())).unwrap();
        Request { line: head[0].trim_end_matches(" HTTP/1.1").to_owned(), headers, body: parse(&body), stream }
    }
}

impl Request {
    /// `status` may be followed by header lines.
    pub fn answer(mut self, status: &str) -> Self {
        write!(self.stream, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").unwrap();
        self
    }

    pub fn key(&self) -> &str {
        &self.headers["idempotency-key"]
    }
}
