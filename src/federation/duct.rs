//! A link's socket, with its TLS and its two buffers.

use std::io::{self, Read};
use std::net::Shutdown;
use std::task::{Context, Poll, ready};

use socket2::Socket;
use tokio::io::Interest;

use crate::client::Bare;
use crate::sys::Watched;
use crate::tls::Tunnel;

const READ_BYTES: usize = 128 << 10;
/// What the kernel keeps unsent. A filter or a confirmation waits behind it.
const PIPE_BYTES: u32 = 256 << 10;

pub(super) struct Duct {
    socket: Watched<Socket>,
    tunnel: Option<Box<Tunnel>>,
    /// The bytes from `start` to `end` have come and have not been taken.
    input: Vec<u8>,
    start: usize,
    end: usize,
    pub(super) output: Vec<u8>,
    /// What the socket is being given, from `sent` on.
    leaving: Vec<u8>,
    sent: usize,
}

impl Duct {
    pub(super) fn new(Bare { socket, tunnel, unread }: Bare, output: Vec<u8>) -> io::Result<Self> {
        let _only_for_tcp = socket.set_tcp_notsent_lowat(PIPE_BYTES);
        let (socket, input) = (Watched::new(socket, Interest::READABLE | Interest::WRITABLE)?, unread.to_vec());
        Ok(Self { socket, tunnel, start: 0, end: input.len(), input, output, leaving: Vec::new(), sent: 0 })
    }

    pub(super) fn input(&self) -> &[u8] {
        &self.input[self.start..self.end]
    }

    pub(super) fn consume(&mut self, bytes: usize) {
        self.start += bytes;
    }

    pub(super) fn unsent_bytes(&self) -> usize {
        self.output.len() + self.leaving.len() - self.sent
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.input.capacity() + self.output.capacity() + self.leaving.capacity()
    }

    /// Reads once, and tells how much. The end of the stream is an error.
    pub(super) fn poll_read(&mut self, context: &mut Context<'_>) -> Poll<io::Result<usize>> {
        loop {
            let mut ready = ready!(self.socket.poll_read_ready(context))?;
            if self.start > 0 {
                self.input.copy_within(self.start..self.end, 0);
                (self.start, self.end) = (0, self.end - self.start);
            }
            // An idle lane has little to read, and keeps little.
            let room = (2 * self.input.len()).clamp(4096, READ_BYTES);
            if self.input.len() < self.end + room / 2 || self.input.len() > 4 * (self.end + READ_BYTES) {
                self.input.resize(self.end + room, 0);
                self.input.shrink_to(2 * self.input.len());
            }
            let room = &mut self.input[self.end..];
            let (length, is_drained) = match self.socket.get_ref().read(room) {
                Ok(0) => return Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into())),
                Ok(length) => (length, length < room.len()),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => (0, true),
                Err(error) => return Poll::Ready(Err(error)),
            };
            if is_drained {
                ready.clear_ready();
            }
            if length > 0 {
                return Poll::Ready(self.take_in(length, !is_drained).map(|()| length));
            }
        }
    }

    /// So many bytes have come after `end`.
    fn take_in(&mut self, length: usize, has_filled: bool) -> io::Result<()> {
        let room = self.input.len();
        if let Some(tunnel) = &mut self.tunnel {
            let sealed = self.input[self.end..self.end + length].to_vec();
            self.input.truncate(self.end);
            tunnel.open(&sealed, |text| self.input.extend_from_slice(text))?;
            self.end = self.input.len();
        } else {
            self.end += length;
        }
        self.input.resize(self.end.max(if has_filled && room < READ_BYTES { 2 * room } else { room }), 0);
        Ok(())
    }

    /// Writes what the socket takes, and tells how much. If some is left, the task is woken when it takes more.
    pub(super) fn write(&mut self, context: &mut Context<'_>) -> io::Result<usize> {
        let mut written = 0;
        while self.unsent_bytes() > 0 {
            if self.sent == self.leaving.len() {
                self.leaving.clear();
                self.leaving.shrink_to(4 * READ_BYTES);
                match &mut self.tunnel {
                    Some(tunnel) => tunnel.seal(&std::mem::take(&mut self.output), &mut self.leaving),
                    None => std::mem::swap(&mut self.leaving, &mut self.output),
                }
                self.sent = 0;
            }
            let Poll::Ready(mut ready) = self.socket.poll_write_ready(context)? else { break };
            match self.socket.get_ref().send_with_flags(&self.leaving[self.sent..], libc::MSG_NOSIGNAL) {
                Ok(length) => (self.sent, written) = (self.sent + length, written + length),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => ready.clear_ready(),
                Err(error) => return Err(error),
            }
        }
        Ok(written)
    }

    /// Writes the rest, and waits for the other end to close. Closing first could reset what is on its way.
    pub(super) fn poll_close(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.write(context)?;
        (self.unsent_bytes() == 0).then(|| self.socket.get_ref().shutdown(Shutdown::Write)).transpose()?;
        ready!(self.poll_read(context))?;
        self.start = self.end;
        context.waker().wake_by_ref();
        Poll::Pending
    }
}
