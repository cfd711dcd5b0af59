//! A connection's bytes. Packets go out in order, and some only once the journal has what they promise.

use std::future::poll_fn;
use std::io;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use socket2::Socket;
use thin_vec::ThinVec;
use tokio::io::Interest;

use super::reason::{Ending, Objection};
use crate::broker::{Broker, CloseReason, Syncing};
use crate::doors::desk::with_desk;
use crate::doors::link::{Buffers, Got, Link, PIPE_BYTES, send};
use crate::sys::{self, Watched};

/// With this much unsent, or so many waits for the journal, nothing more is read.
const CONGESTED_BYTES: usize = 512 << 10;
const MOST_FENCES: usize = 64;
/// How long a client has to take its last packets, and then to close its end.
const FAREWELL: Duration = Duration::from_secs(5);
const LINGER: Duration = Duration::from_secs(1);

pub(super) struct Wire {
    socket: Watched<Socket>,
    link: Link,
    pub(super) outbox: Outbox,
}

#[derive(Default)]
pub(super) struct Outbox {
    /// Whole packets that the socket has not been offered.
    pub(super) packets: Vec<u8>,
    /// Where in those a fence is about to be put.
    hold: Option<usize>,
    /// What lies after each offset waits for the journal.
    fences: ThinVec<(usize, Syncing)>,
    /// What the socket has been offered and has not taken.
    unsent: Vec<u8>,
    /// Writing has failed. What the client sent before it went is still read.
    is_broken: bool,
}

/// What one read has brought.
pub(super) struct Input<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) has_more: bool,
}

impl Outbox {
    /// The packets that follow are not sent before all that has been submitted and filed by the
    /// next [`fence`](Self::fence) is on disk.
    #[inline]
    pub(super) fn hold(&mut self) {
        self.hold.get_or_insert(self.packets.len());
    }

    #[inline]
    pub(super) fn fence(&mut self, broker: &Broker) {
        self.fences.extend(self.hold.take().and_then(|start| Some((start, broker.begin_sync()?))));
    }

    pub(super) fn is_congested(&self) -> bool {
        self.packets.len() > CONGESTED_BYTES || self.fences.len() >= MOST_FENCES
    }

    /// Whether the socket takes nothing now.
    pub(super) fn is_full(&self) -> bool {
        !self.unsent.is_empty() || self.is_broken
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.packets.len() + self.unsent.len()
    }

    /// Takes the buffer that the thread's connections share, unless its own has packets. So an idle one has none.
    #[inline]
    pub(super) fn borrow(&mut self, shared: &mut Vec<u8>) -> bool {
        let is_borrowed = self.packets.is_empty();
        if is_borrowed {
            self.packets = std::mem::take(shared);
            self.packets.clear();
        }
        is_borrowed
    }

    #[inline]
    pub(super) fn give_back(&mut self, shared: &mut Vec<u8>) {
        let left = self.packets.clone();
        *shared = std::mem::replace(&mut self.packets, left);
        shared.clear();
        shared.shrink_to(CONGESTED_BYTES);
    }

    /// How many bytes may go. If the journal has failed, what waited for it is dropped.
    fn released(&mut self, context: &mut Context<'_>) -> Result<usize, Ending> {
        while let Some((start, syncing)) = self.fences.first_mut() {
            let Poll::Ready(outcome) = Pin::new(syncing).poll(context) else { return Ok(*start) };
            if !matches!(outcome, Ok(Ok(()))) {
                self.packets.truncate(*start);
                self.fences.clear();
                return Err(Ending(CloseReason::Storage, outcome.ok().and_then(Result::err).map(Objection::from)));
            }
            self.fences.remove(0);
        }
        Ok(self.packets.len())
    }
}

impl Wire {
    pub(super) fn new((socket, link, outbox): (Socket, Link, Outbox)) -> io::Result<Self> {
        socket.set_tcp_notsent_lowat(PIPE_BYTES)?;
        Ok(Self { socket: Watched::new(socket, Interest::READABLE | Interest::WRITABLE)?, link, outbox })
    }

    /// For another thread.
    pub(super) fn into_parts(self) -> (Socket, Link, Outbox) {
        (self.socket.into_inner(), self.link, self.outbox)
    }

    /// Unless it [has more](Input::has_more), the task is woken when it may. One that `is_eager` reads
    /// without having been told that there is something.
    pub(super) fn read<'a>(
        &mut self,
        buffers: &'a mut Buffers,
        is_eager: bool,
        context: &mut Context<'_>,
    ) -> Result<Input<'a>, CloseReason> {
        let ready = match self.socket.poll_read_ready(context).map_err(|_| CloseReason::Vanished)? {
            Poll::Ready(ready) => Some(ready),
            Poll::Pending if is_eager || self.link.has_unread() => None,
            Poll::Pending => return Ok(Input { bytes: &[], has_more: false }),
        };
        let (bytes, is_drained) = match self.link.read(self.socket.get_ref(), buffers) {
            Ok(Got::Text { text, is_drained }) => (text, is_drained),
            Ok(Got::Foreign(_)) => return Err(CloseReason::Foreign),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => (&[][..], true),
            Ok(Got::End { .. }) | Err(_) => return Err(CloseReason::Vanished),
        };
        if let Some(mut ready) = ready.filter(|_| is_drained) {
            ready.clear_ready();
        }
        Ok(Input { bytes, has_more: self.link.has_unread() || self.socket.poll_read_ready(context).is_ready() })
    }

    /// Whether the client has sent something that has not been [read](Self::read).
    pub(super) fn has_unread(&self) -> bool {
        self.link.has_unread() || sys::unread_bytes(self.socket.get_ref().as_fd()).is_ok_and(|bytes| bytes > 0)
    }

    /// Sends what may go. If some is left, the task is woken when more can.
    #[inline]
    pub(super) fn send(&mut self, sealed: &mut Vec<u8>, context: &mut Context<'_>) -> Result<(), Ending> {
        let released = self.outbox.released(context)?;
        if self.outbox.is_broken || self.offer(released, sealed, context).is_err() {
            self.outbox = Outbox { is_broken: true, ..Outbox::default() };
        }
        Ok(())
    }

    #[inline]
    fn offer(&mut self, mut released: usize, sealed: &mut Vec<u8>, context: &mut Context<'_>) -> io::Result<()> {
        let (Outbox { packets, fences, unsent, .. }, socket) = (&mut self.outbox, self.socket.get_ref());
        loop {
            while !unsent.is_empty() {
                let Poll::Ready(mut ready) = self.socket.poll_write_ready(context)? else { return Ok(()) };
                match send(socket, unsent)? {
                    0 if ready.ready().is_write_closed() => return Err(io::ErrorKind::BrokenPipe.into()),
                    0 => ready.clear_ready(),
                    sent => *unsent = unsent[sent..].to_vec(),
                }
            }
            if released == 0 {
                return Ok(());
            }
            let bytes = self.link.seal(&packets[..released], sealed).unwrap_or(&packets[..released]);
            *unsent = bytes[send(socket, bytes)?..].to_vec();
            sealed.clear();
            sealed.shrink_to(CONGESTED_BYTES);
            packets.drain(..released);
            fences.iter_mut().for_each(|fence| fence.0 -= released);
            released = 0;
        }
    }

    /// Sends what is left, and closes.
    pub(super) async fn leave(mut self) {
        // So that the last packets are there whenever the client reads.
        let _best_effort = self.socket.get_ref().set_tcp_notsent_lowat(u32::MAX >> 1);
        let flushed = poll_fn(|context| {
            while with_desk(|desk| self.send(&mut desk.sealed, context)).is_err() {}
            if self.outbox.held_bytes() == 0 { Poll::Ready(()) } else { Poll::Pending }
        });
        if tokio::time::timeout(FAREWELL, flushed).await.is_err() {
            return;
        }
        self.link.close(self.socket.get_ref());
        let _best_effort = self.socket.get_ref().shutdown(Shutdown::Write);
        // Input that meets a closed socket would reset the connection, and lose those packets.
        let closed = poll_fn(|context| {
            match with_desk(|desk| self.read(&mut desk.read, false, context).map(|input| input.has_more)) {
                Ok(true) => context.waker().wake_by_ref(),
                Ok(false) => {}
                Err(_) => return Poll::Ready(()),
            }
            Poll::Pending
        });
        let _in_time_or_not = tokio::time::timeout(LINGER, closed).await;
    }
}
