//! The client's socket, and its two buffers of lines.

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::Interest;
use tokio::net::{TcpStream, UdpSocket, UnixStream};

use super::sealing::Sealing;
use super::{ClientError, ClientOptions};
use crate::event::EventLimits;
use crate::protocol::{Address, PACKED_DATAGRAM_BYTES, Transport};

/// Room for one read. It holds any datagram.
const READ_BYTES: usize = 128 << 10;
const DATAGRAM_BUFFER_BYTES: usize = 8 << 20;
const MAX_LINE_BYTES: usize = 4 * EventLimits::HIGHEST.bytes;

enum Socket {
    Tcp(TcpStream),
    Unix(UnixStream),
    Udp(UdpSocket),
}

pub(super) struct Channel {
    socket: Socket,
    /// With TLS.
    sealing: Option<Box<Sealing>>,
    input: BytesMut,
    /// This much of `input` is known to have no line break.
    searched: usize,
    output: BytesMut,
    /// Over UDP, the lengths of the datagrams in `output`.
    datagrams: VecDeque<usize>,
    /// Why writing failed. What the daemon said last is read before this is reported.
    broken: Option<io::Error>,
}

/// Calls the same method on whichever socket it is.
macro_rules! either {
    ($socket:expr, $stream:ident => $on_stream:expr, $udp:ident => $on_udp:expr) => {
        match $socket {
            Socket::Tcp($stream) => $on_stream,
            Socket::Unix($stream) => $on_stream,
            Socket::Udp($udp) => $on_udp,
        }
    };
}

impl Channel {
    pub(super) async fn open(address: &Address, options: &ClientOptions) -> Result<Self, ClientError> {
        let mut sealing = None;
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
                let peer = tokio::net::lookup_host(&address.place).await?.min_by_key(SocketAddr::is_ipv6);
                let peer = peer.ok_or_else(|| io::Error::other("the host has no address"))?;
                let any: SocketAddr =
                    if peer.is_ipv4() { (Ipv4Addr::UNSPECIFIED, 0).into() } else { (Ipv6Addr::UNSPECIFIED, 0).into() };
                let socket = UdpSocket::bind(any).await?;
                SockRef::from(&socket).set_recv_buffer_size(DATAGRAM_BUFFER_BYTES)?;
                socket.connect(peer).await?;
                Socket::Udp(socket)
            }
        };
        let (input, output, datagrams) = Default::default();
        Ok(Self { socket, sealing, input, searched: 0, output, datagrams, broken: None })
    }

    pub(super) fn is_udp(&self) -> bool {
        matches!(self.socket, Socket::Udp(_))
    }

    pub(super) fn has_output(&self) -> bool {
        !self.output.is_empty() || self.sealing.as_ref().is_some_and(|sealing| sealing.has_output())
    }

    /// Queues one line, and tells how much is queued.
    pub(super) fn queue(&mut self, parts: &[&[u8]]) -> usize {
        let start = self.output.len();
        parts.iter().for_each(|part| self.output.extend_from_slice(part));
        self.output.extend_from_slice(b"\n");
        let length = self.output.len() - start;
        match (&self.socket, self.datagrams.back_mut()) {
            (Socket::Udp(_), Some(last)) if *last + length <= PACKED_DATAGRAM_BYTES => *last += length,
            (Socket::Udp(_), _) => self.datagrams.push_back(length),
            _ => {}
        }
        self.output.len()
    }

    /// Waits until something has been read or written. Safe to cancel.
    pub(super) async fn exchange(&mut self) -> Result<(), ClientError> {
        loop {
            let writes = self.has_output() && self.broken.is_none();
            let interest = if writes { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
            // A connected UDP socket reports a closed port as an error, not as input.
            let ready = either!(&self.socket, stream => stream.ready(interest).await, udp => udp.ready(interest | Interest::ERROR).await)?;
            if let (Socket::Udp(udp), true) = (&self.socket, ready.is_error()) {
                let pending = udp.try_io(Interest::ERROR, || udp.take_error()?.ok_or(io::ErrorKind::WouldBlock.into()));
                pending.map_or(Ok(()), Err)?;
            }
            let wrote = self.try_write()?;
            if self.try_read()? || wrote {
                return Ok(());
            }
        }
    }

    /// Tells whether anything was written.
    pub(super) fn try_write(&mut self) -> io::Result<bool> {
        let mut has_written = false;
        while self.has_output() && self.broken.is_none() {
            match self.write_once() {
                Ok(()) => has_written = true,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) if self.is_udp() => {
                    self.output.advance(self.datagrams.pop_front().unwrap_or(0));
                    return Err(error);
                }
                Err(error) => self.broken = Some(error),
            }
        }
        Ok(has_written)
    }

    fn write_once(&mut self) -> io::Result<()> {
        if let (Some(sealing), Socket::Tcp(stream)) = (&mut self.sealing, &self.socket) {
            return sealing.try_write(stream, &mut self.output);
        }
        let unit = &self.output[..self.datagrams.front().copied().unwrap_or(self.output.len())];
        let length = either!(&self.socket, stream => stream.try_write(unit), udp => udp.try_send(unit))?;
        self.output.advance(length);
        self.datagrams.pop_front();
        Ok(())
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
            (_, socket) => {
                either!(socket, stream => stream.try_read_buf(&mut self.input), udp => udp.try_recv_buf(&mut self.input))
            }
        };
        match outcome {
            Ok(0) if !self.is_udp() => Err(self.broken.take().map_or(ClientError::Closed, ClientError::Io)),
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
