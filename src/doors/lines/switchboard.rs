//! Sorts a UDP listener's datagrams: to a session, to the handshake, or straight to the broker.

use std::net::{SocketAddr, UdpSocket};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use hashbrown::HashMap;

use super::cookies::Cookies;
use super::mailbox::Mailbox;
use super::{datagram, reliable};
use crate::broker::{Caller, ConnectionPermit, Hub, Packed, Pass};
use crate::doors::accept::Entrance;
use crate::doors::datagrams::{Receiver, Sessionless};
use crate::doors::link::Link;
use crate::expr::Vocabulary;
use crate::protocol::{Command, ErrorCode, Failure, Hello, Line, PADDED_HELLO_BYTES, Reply};
use crate::repair::{Body, Packet};

pub(in crate::doors) struct Switchboard {
    socket: Arc<UdpSocket>,
    entrance: Arc<Entrance>,
    sessions: HashMap<SocketAddr, Mailbox>,
    /// Ended sessions are cleared out when there are this many in all.
    clear_at: usize,
    cookies: Cookies,
    started: Instant,
}

/// What a sender without a session gets for a command.
#[derive(Debug, PartialEq, Eq)]
enum Admission {
    Session,
    Cookie,
    Denied,
}

/// `line` is the first command of a datagram of `length` bytes.
fn admission(line: &[u8], length: usize, is_loopback: bool, is_valid: impl Fn(&str) -> bool) -> Admission {
    // Other commands are not parsed for a stranger: a regex is dear to compile.
    let is_hello = line.trim_ascii_start().get(..5).is_some_and(|verb| verb.eq_ignore_ascii_case(b"hello"));
    match is_hello.then(|| Command::parse(line, &Vocabulary::new(0, None))) {
        Some(Ok(Command::Hello(Hello { cookie: Some(cookie), .. }))) if is_valid(&cookie) => Admission::Session,
        Some(Ok(Command::Hello(Hello { cookie: Some(_), .. }))) => Admission::Denied,
        // On loopback only padding asks for a cookie, not length that other lines bring.
        Some(Ok(_)) if length >= PADDED_HELLO_BYTES && (!is_loopback || line.len() + 1 >= PADDED_HELLO_BYTES) => {
            Admission::Cookie
        }
        _ if is_loopback => Admission::Session,
        _ => Admission::Denied,
    }
}

impl Switchboard {
    pub(in crate::doors) fn new(socket: Arc<UdpSocket>, entrance: Arc<Entrance>) -> Self {
        Self {
            socket,
            entrance,
            sessions: HashMap::new(),
            clear_at: 0,
            cookies: Cookies::default(),
            started: Instant::now(),
        }
    }

    fn forward(&self, mailbox: &Mailbox, datagram: &[u8], hub: &Hub) {
        if !mailbox.post(datagram, &hub.broker) {
            self.entrance.counters.dropped.fetch_add(1, Relaxed);
        }
    }

    fn admit(&mut self, sender: SocketAddr, hub: &Hub) -> Result<(ConnectionPermit, Pass), Failure> {
        let permit =
            hub.broker.admit().ok_or_else(|| Failure::new(ErrorCode::Limit, hub.broker.too_many_connections()))?;
        if self.sessions.len() >= self.clear_at {
            self.sessions.retain(|_, mailbox| mailbox.is_open());
            self.clear_at = 2 * self.sessions.len() + 16;
        }
        let caller =
            Caller { listener: self.entrance.listener, peer: Some(sender.ip().to_canonical()), ..Caller::default() };
        Ok((permit, Pass::new(&hub.broker, caller)))
    }

    fn open_reliable(&mut self, number: u64, sender: SocketAddr, hub: &Rc<Hub>) -> Result<(), Failure> {
        let (permit, pass) = self.admit(sender, hub)?;
        let (mailbox, socket) = reliable::open(hub, self.socket.clone(), sender, number)
            .map_err(|error| Failure::new(ErrorCode::Limit, format!("the session cannot be opened: {error}")))?;
        self.entrance.open(&hub.broker, (socket, Link::default()), permit, pass);
        self.sessions.insert(sender, mailbox);
        Ok(())
    }

    /// Passes on a datagram of a reliable session. Returns it if there is none.
    fn forward_packet<'a>(&self, datagram: &'a [u8], sender: SocketAddr, hub: &Hub) -> Option<Packet<'a>> {
        let packet = Packet::read(datagram)?;
        let is_meant = |mailbox: &&Mailbox| mailbox.reliable == Some(packet.session) && mailbox.is_open();
        let mailbox = self.sessions.get(&sender).filter(is_meant);
        mailbox.map(|mailbox| self.forward(mailbox, datagram, hub)).is_none().then_some(packet)
    }

    fn receive_packet(&mut self, datagram: &[u8], sender: SocketAddr, hub: &Rc<Hub>) {
        let Some(Packet { session, body }) = self.forward_packet(datagram, sender, hub) else { return };
        match body {
            Body::Open { cookie } if self.cookies.is_valid(cookie, sender, self.started.elapsed()) => {
                match self.open_reliable(session, sender, hub) {
                    Ok(()) => _ = self.forward_packet(datagram, sender, hub),
                    Err(failure) => self.refuse(&failure, sender, usize::MAX),
                }
            }
            Body::Close {} => {}
            _ => self.answer(Packet { session, body: Body::Close {} }.write(&mut Vec::new()), sender, datagram.len()),
        }
    }

    fn open(&mut self, datagram: &[u8], sender: SocketAddr, hub: &Hub) -> Result<(), Failure> {
        let (permit, pass) = self.admit(sender, hub)?;
        let session = Packed::new(&hub.broker, permit, "udp", pass, false);
        let mailbox = datagram::open(hub, self.socket.clone(), sender, session, self.entrance.counters.clone());
        self.forward(&mailbox, datagram, hub);
        self.sessions.insert(sender, mailbox);
        Ok(())
    }

    /// An address that is not proven is never sent more than it sent.
    fn answer(&self, reply: &[u8], sender: SocketAddr, request_bytes: usize) {
        if reply.len() <= request_bytes || sender.ip().to_canonical().is_loopback() {
            let _the_client_asks_again = self.socket.send_to(reply, sender);
        }
    }

    fn refuse(&self, failure: &Failure, sender: SocketAddr, request_bytes: usize) {
        self.entrance.counters.refused.fetch_add(1, Relaxed);
        self.answer(&failure.encode(), sender, request_bytes);
    }
}

impl Receiver for Switchboard {
    fn receive_late(&mut self, datagram: &[u8], sender: SocketAddr, hub: &Hub) {
        self.forward_packet(datagram, sender, hub);
    }

    fn receive(&mut self, datagram: &[u8], sender: SocketAddr, events: &mut Sessionless<'_>) {
        if Packet::is_meant(datagram) {
            return self.receive_packet(datagram, sender, events.hub);
        }
        let mailbox = self.sessions.get(&sender).filter(|mailbox| mailbox.is_open() && mailbox.reliable.is_none());
        let lines = || datagram.split(|&byte| byte == b'\n').map(Line::classify);
        let command = lines().find_map(|line| if let Line::Command(command) = line { Some(command) } else { None });
        let is_loopback = sender.ip().to_canonical().is_loopback();
        let age = || self.started.elapsed();
        let admission = command.map(|line| {
            admission(line, datagram.len(), is_loopback, |cookie| self.cookies.is_valid(cookie, sender, age()))
        });
        match (admission, mailbox) {
            (Some(Admission::Cookie), _) => {
                self.answer(
                    &Reply::Cookie { cookie: self.cookies.issue(sender, age()) }.encode(),
                    sender,
                    datagram.len(),
                );
            }
            (_, Some(mailbox)) => return self.forward(mailbox, datagram, events.hub),
            (Some(Admission::Session), None) => {
                // What this sender published without a session comes first.
                events.submit();
                match self.open(datagram, sender, events.hub) {
                    Ok(()) => return,
                    Err(failure) => self.refuse(&failure, sender, usize::MAX),
                }
            }
            (Some(Admission::Denied), None) => {
                self.refuse(
                    &Failure::new(ErrorCode::Denied, "pad HELLO to 128 bytes for a cookie"),
                    sender,
                    datagram.len(),
                );
            }
            (None, None) => {}
        }
        for line in lines() {
            if let Line::Event(json) = line {
                events.add(|tray, origin| tray.add_json(json, origin));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_may_skip_the_cookie() {
        use Admission::{Cookie, Denied, Session};
        let padded = format!("{:127}", "hello");
        for (line, length, remote, local) in [
            ("SUB", 4, Denied, Session),
            ("SUB", 500, Denied, Session),
            ("HELLO", 127, Denied, Session),
            ("HELLO", 128, Cookie, Session),
            (&padded, 128, Cookie, Cookie),
            (r#"HELLO {"cookie":"good"}"#, 24, Session, Session),
            (r#"HELLO {"cookie":"bad"}"#, 200, Denied, Denied),
        ] {
            let admit = |is_loopback| admission(line.as_bytes(), length, is_loopback, |cookie| cookie == "good");
            assert_eq!((admit(false), admit(true)), (remote, local), "{line}");
        }
    }
}
