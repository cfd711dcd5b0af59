//! Carries a local stream socket's bytes over a reliable session, so that whoever has its other end knows of no datagram.

use std::future::poll_fn;
use std::io::{self, Read};
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::Duration;

use socket2::{Domain, Socket, Type};
use tokio::io::Interest;
use tokio::time::{Instant, sleep};

use crate::event::Micros;
use crate::repair::{Ending, Stream};
use crate::sys::Watched;

/// The most that is read or written at once.
const TURN_BYTES: usize = 60_000;
const TURN_DATAGRAMS: usize = 64;
/// How long the rest may take to be confirmed, once the local end has closed.
const LINGER: Micros = Micros(10_000_000);
const FAREWELLS: usize = 3;

/// The way to the session's other end.
pub(crate) trait Wire {
    /// Shows `take` the next datagram.
    fn poll_receive(&mut self, context: &mut Context<'_>, take: impl FnOnce(&[u8])) -> Poll<io::Result<()>>;

    /// A failure counts as loss on the way.
    fn send(&mut self, datagram: &[u8]);

    /// Is told the memory that the session takes.
    fn hold(&mut self, _bytes: usize) {}
}

/// Two joined stream sockets that do not block.
pub(crate) fn socket_pair() -> io::Result<(Socket, Socket)> {
    Socket::pair(Domain::UNIX, Type::STREAM.nonblocking(), None)
}

struct Pump<W> {
    stream: Stream,
    wire: W,
    local: Watched<Socket>,
    /// What the local end has yet to take.
    undelivered: Vec<u8>,
    /// When that was found closed, and whether all that it wrote has been read.
    closed: Option<Micros>,
    is_drained: bool,
    /// Why no datagram comes any more.
    failure: Option<io::Error>,
}

/// Ends when either end has closed and the other has all that it wrote, or when the session fails.
pub(crate) async fn pump(session: u64, local: Socket, wire: impl Wire) -> io::Result<()> {
    let (began, local) = (Instant::now(), Watched::new(local, Interest::READABLE | Interest::WRITABLE)?);
    let stream = Stream::new(session, Micros(0));
    let mut pump =
        Pump { stream, wire, local, undelivered: Vec::new(), closed: None, is_drained: false, failure: None };
    let mut alarm = pin!(sleep(Duration::ZERO));
    loop {
        let turn = poll_fn(|context| {
            let now = Micros::from_duration(began.elapsed());
            let has_more = pump.receive(context, now) | pump.deliver(context, now) | pump.collect(context, now);
            let due = began + pump.stream.transmit(now, |datagram| pump.wire.send(datagram)).duration();
            pump.wire.hold(pump.stream.held_bytes() + pump.undelivered.capacity());
            if let Some(outcome) = pump.outcome(now).filter(|_| !has_more) {
                return Poll::Ready(Some(outcome));
            }
            if due < alarm.deadline() || alarm.is_elapsed() {
                alarm.as_mut().reset(due.max(Instant::now() + Duration::from_micros(1)));
            }
            if alarm.as_mut().poll(context).is_ready() || has_more { Poll::Ready(None) } else { Poll::Pending }
        });
        if let Some(outcome) = turn.await {
            (0..FAREWELLS).for_each(|_| pump.wire.send(pump.stream.farewell()));
            return outcome;
        }
        tokio::task::yield_now().await;
    }
}

/// Each of the three steps tells whether it could go on at once.
impl<W: Wire> Pump<W> {
    fn receive(&mut self, context: &mut Context<'_>, now: Micros) -> bool {
        for _ in 0..TURN_DATAGRAMS {
            if self.failure.is_some() {
                return false;
            }
            match self.wire.poll_receive(context, |datagram| self.stream.receive(datagram, now)) {
                Poll::Ready(outcome) => self.failure = outcome.err(),
                Poll::Pending => return false,
            }
        }
        true
    }

    fn deliver(&mut self, context: &mut Context<'_>, now: Micros) -> bool {
        while self.undelivered.len() < TURN_BYTES
            && let Some(piece) = self.stream.read()
        {
            self.undelivered.extend_from_slice(&piece);
        }
        if self.undelivered.is_empty() {
            self.undelivered = Vec::new();
            // While nothing is read, only a write shows that the local end has gone.
            if self.stream.room() == 0 && self.send_locally().is_err() {
                self.closed.get_or_insert(now);
            }
            return false;
        }
        let Poll::Ready(Ok(mut ready)) = self.local.poll_write_ready(context) else { return false };
        match self.send_locally() {
            Ok(length) => _ = self.undelivered.drain(..length),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => ready.clear_ready(),
            Err(_) => {
                self.closed.get_or_insert(now);
                self.undelivered.clear();
            }
        }
        true
    }

    fn send_locally(&self) -> io::Result<usize> {
        self.local.get_ref().send_with_flags(&self.undelivered, libc::MSG_NOSIGNAL)
    }

    fn collect(&mut self, context: &mut Context<'_>, now: Micros) -> bool {
        let room = if self.is_drained { 0 } else { self.stream.room().min(TURN_BYTES) };
        let Some(Poll::Ready(Ok(mut ready))) = (room > 0).then(|| self.local.poll_read_ready(context)) else {
            return false;
        };
        let mut bytes = vec![0; room];
        match self.local.get_ref().read(&mut bytes) {
            Ok(length @ 1..) => self.stream.write(&bytes[..length]),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => ready.clear_ready(),
            _ => (self.closed, self.is_drained) = (self.closed.or(Some(now)), true),
        }
        true
    }

    fn outcome(&mut self, now: Micros) -> Option<io::Result<()>> {
        if self.is_drained && self.stream.is_confirmed() {
            return Some(Ok(()));
        }
        let timed_out = || Err(io::ErrorKind::TimedOut.into());
        match self.stream.ending(now) {
            _ if self.closed.is_some_and(|closed| now >= closed.plus(LINGER)) => Some(timed_out()),
            // What has been confirmed to the other end must not be dropped.
            _ if !self.undelivered.is_empty() => None,
            Some(Ending::Closed) => Some(Ok(())),
            Some(Ending::Silent) => Some(timed_out()),
            None => self.failure.take().map(Err),
        }
    }
}
