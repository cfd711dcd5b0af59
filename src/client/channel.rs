//! The client's socket, and its two buffers of lines.

use std::io;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::Interest;
use tokio::net::{TcpStream, UnixStream};

use super::datagrams::{self, Keeper};
use super::sealing::Sealing;
use super::{ClientError, ClientOptions};
use crate::event::EventLimits;
use crate::protocol::{Address, Transport};
use crate::tls::Tunnel;

/// Room for one read.
const READ_BYTES: usize = 128 << 10;
const MAX_LINE_BYTES: usize = 4 * EventLimits::HIGHEST.bytes;

enum Socket {
    Tcp(TcpStream),
    Unix(UnixStream),
}

pub(super) struct Channel {
    socket: Socket,
    /// Over UDP, where the socket stands for a session.
    keeper: Option<Keeper>,
    /// With TLS.
    sealing: Option<Box<Sealing>>,
    input: BytesMut,
    /// This much of `input` is known to have no line break.
    searched: usize,
    output: BytesMut,
    /// Why writing failed. What the daemon said last is read before this is reported.
    broken: Option<io::Error>,
}

/// A connection that goes on in another protocol, on any thread.
pub(crate) struct Bare {
    pub(crate) socket: socket2::Socket,
    pub(crate) tunnel: Option<Box<Tunnel>>,
    /// What has been read beyond the last line.
    pub(crate) unread: Bytes,
}

/// Calls the same method on whichever socket it is.
macro_rules! either {
    ($socket:expr, $stream:ident => $call:expr) => {
        match $socket {
            Socket::Tcp($stream) => $call,
            Socket::Unix($stream) => $call,
        }
    };
}

impl Channel {
    pub(super) async fn open(address: &Address, options: &ClientOptions) -> Result<Self, ClientError> {
        let (mut sealing, mut keeper) = (None, None);
        let socket = match address.transport {
            Transport::Unix => Socket::Unix(UnixStream::connect(&address.place).await?),
            Transport::Tcp | Transport::Tls => {
                let mut stream = TcpStream::connect(&address.place).await?;
                stream.set_nodelay(true)?;
                let probes =
                    TcpKeepalive::new().with_time(Duration::from_secs(15)).with_interval(Duration::from_secs(5));
                SockRef::from(&stream).set_tcp_keepalive(&probes.with_retries(3))?;
                SockRef::from(&stream).set_linger(options.reset_on_close.then_some(Duration::ZERO))?;
                if address.transport == Transport::Tls {
                    sealing = Some(Box::new(Sealing::begin(&mut stream, address.host(), options).await?));
                }
                Socket::Tcp(stream)
            }
            Transport::Udp => {
                let (socket, session) = datagrams::open(&address.place).await?;
                keeper = Some(session);
                Socket::Unix(UnixStream::from_std(socket.into())?)
            }
        };
        let (input, output) = Default::default();
        Ok(Self { socket, keeper, sealing, input, searched: 0, output, broken: None })
    }

    /// It must have no output.
    pub(super) fn into_bare(self) -> io::Result<Bare> {
        self.keeper.into_iter().for_each(Keeper::release);
        let socket = either!(self.socket, stream => stream.into_std()?.into());
        Ok(Bare { socket, tunnel: self.sealing.map(|sealing| sealing.into_tunnel()), unread: self.input.freeze() })
    }

    pub(super) fn has_output(&self) -> bool {
        !self.output.is_empty() || self.sealing.as_ref().is_some_and(|sealing| sealing.has_output())
    }

    /// Queues one line, and tells how much is queued.
    pub(super) fn queue(&mut self, parts: &[&[u8]]) -> usize {
        parts.iter().for_each(|part| self.output.extend_from_slice(part));
        self.output.extend_from_slice(b"\n");
        self.output.len()
    }

    /// Waits until something has been read or written. Safe to cancel.
    pub(super) async fn exchange(&mut self) -> Result<(), ClientError> {
        loop {
            let writes = self.has_output() && self.broken.is_none();
            let interest = if writes { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
            either!(&self.socket, stream => stream.ready(interest).await)?;
            let wrote = self.try_write();
            if self.try_read()? || wrote {
                return Ok(());
            }
        }
    }

    /// Tells whether anything was written.
    fn try_write(&mut self) -> bool {
        let mut has_written = false;
        while self.has_output() && self.broken.is_none() {
            match self.write_once() {
                Ok(()) => has_written = true,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => self.broken = Some(error),
            }
        }
        has_written
    }

    fn write_once(&mut self) -> io::Result<()> {
        if let (Some(sealing), Socket::Tcp(stream)) = (&mut self.sealing, &self.socket) {
            return sealing.try_write(stream, &mut self.output);
        }
        either!(&self.socket, stream => stream.try_write(&self.output)).map(|length| self.output.advance(length))
    }

    fn try_read(&mut self) -> Result<bool, ClientError> {
        if self.searched > MAX_LINE_BYTES {
            return Err(ClientError::Protocol("it sent a line without end".to_owned()));
        }
        if self.input.capacity() - self.input.len() < READ_BYTES / 2 {
            self.input.reserve(READ_BYTES);
        }
        let outcome = match (&mut self.sealing, &self.socket) {
            (Some(sealing), Socket::Tcp(stream)) => sealing.try_read(stream, &mut self.input)?,
            (_, socket) => either!(socket, stream => stream.try_read_buf(&mut self.input)),
        };
        match outcome {
            Ok(0) => Err(self.broken.take().map_or(ClientError::Closed, ClientError::Io)),
            Ok(_) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// The next line that has been read whole and is not blank, trimmed.
    pub(super) fn next_line(&mut self) -> Option<Bytes> {
        loop {
            let Some(at) = memchr::memchr(b'\n', &self.input[self.searched..]) else {
                self.searched = self.input.len();
                return None;
            };
            let line = self.input.split_to(std::mem::take(&mut self.searched) + at + 1).freeze();
            if !line.trim_ascii().is_empty() {
                return Some(line.slice_ref(line.trim_ascii()));
            }
        }
    }
}
