//! One TCP, TLS or Unix connection.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use socket2::Socket;
use tokio::io::Interest;

use super::conversation::{Conversation, Progress, Readiness};
use super::encode;
use super::pulse::{self, Pulse};
use super::turns::{self, Carrier, Exit, Turn};
use super::writer::{Writer, Written};
use crate::broker::{CloseReason, Express, Hub, Packed, Phase, Round, WorkerId};
use crate::client::Bare;
use crate::doors::Services;
use crate::doors::desk::{Desk, with_desk};
use crate::doors::link::{Got, Link};
use crate::protocol::{ErrorCode, Failure, GapReason, HEARTBEAT};
use crate::sys::{self, Watched};

/// How long a connection that is being dropped has to take its last lines.
const FAREWELL: Duration = Duration::from_secs(5);
/// How often a consumer that has a reservation, and can no longer send, is tried with a heartbeat.
const PROBING: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Input {
    Open,
    /// The client has finished sending, and may still be reading.
    Ending,
    /// All that it sent has been carried out, too.
    Ended,
    /// The daemon is stopping.
    Stopped,
}

struct Stream {
    socket: Watched<Socket>,
    link: Link,
    conversation: Conversation,
    input: Input,
    /// `None` once writing has failed. What the client sent before it went is still read.
    writer: Option<Writer>,
    pulse: Pulse,
}

pub(in crate::doors) fn serve_stream(
    hub: &Rc<Hub>,
    (socket, link): (Socket, Link),
    session: Packed,
    services: Arc<Services>,
) {
    let writer = Some(Writer::new(&socket));
    resume(hub, (socket, link), (session, Progress::new(hub, false).with_services(services)), Input::Open, writer);
}

fn resume(
    hub: &Rc<Hub>,
    (socket, link): (Socket, Link),
    (session, progress): (Packed, Progress),
    input: Input,
    writer: Option<Writer>,
) {
    let conversation = Conversation::open(hub, session, progress);
    match Watched::new(socket, Interest::READABLE | Interest::WRITABLE) {
        Ok(socket) => {
            let stream =
                Rc::new(RefCell::new(Stream { socket, link, conversation, input, writer, pulse: Pulse::default() }));
            hub.spawn(async move {
                match turns::serve(stream).await {
                    (stream, Exit::Move(worker)) => stream.move_to(worker),
                    // Boxed, so that an idle connection does not carry room for it.
                    (stream, Exit::End(reason)) => Box::pin(stream.end(reason)).await,
                }
            });
        }
        Err(error) => {
            tracing::warn!(%error, "a connection cannot be watched");
            hub.spawn(conversation.session.close(CloseReason::Vanished));
        }
    }
}

impl Carrier for Stream {
    fn conversation(&mut self) -> &mut Conversation {
        &mut self.conversation
    }

    fn listen(&mut self, desk: &mut Desk, context: &mut Context<'_>) -> Result<bool, CloseReason> {
        self.conversation.session.reason_to_end().map_or(Ok(()), Err)?;
        let more = match self.conversation.poll_resume(context, &mut desk.tray) {
            Poll::Ready(Readiness::Hungry) => self.read(desk, context).map_err(|_| CloseReason::Vanished)?,
            waiting => {
                // A peer that is not being listened to is not silent.
                self.pulse.heard.touch();
                waiting.is_ready()
            }
        };
        self.writer.iter_mut().for_each(|writer| writer.fit_pipe(self.socket.get_ref(), &self.conversation.session));
        let is_silent = self.pulse.heard.rings(pulse::patience(self.conversation.heartbeat()), context);
        if is_silent { Err(CloseReason::Timeout) } else { Ok(more) }
    }

    fn speak(&mut self, mut more: bool, desk: &mut Desk, context: &mut Context<'_>) -> Poll<Turn> {
        let is_mute = self.input == Input::Ended || self.has_closed_while_waiting(context);
        let probing = (is_mute && self.conversation.session.has_reservations()).then_some(PROBING);
        let period = self.conversation.heartbeat().or(probing);
        if self.pulse.spoken.rings(period, context) && !self.conversation.session.has_output() {
            self.conversation.session.reply(HEARTBEAT.to_vec());
        }
        more |= self.write(desk, context) | self.take_notes(context);
        if let Some(reason) = self.conversation.session.verdict().or_else(|| self.finished(context)) {
            return Poll::Ready(Turn::Exit(Exit::End(reason)));
        }
        if more {
            return Poll::Ready(Turn::Yield);
        }
        self.conversation.session.watch(context.waker());
        Poll::Pending
    }
}

impl Express for Stream {
    fn write_due(&mut self) {
        if !self.conversation.session.may_write() {
            return;
        }
        let (session, way) = (&self.conversation.session, (self.socket.get_ref(), &mut self.link));
        self.writer.take_if(|writer| with_desk(|desk| writer.round(way, session, Round::DUE, desk)).is_err());
        self.pulse.spoken.touch();
    }
}

impl Stream {
    fn move_to(self, worker: WorkerId) {
        let Self { socket, link, conversation, input, writer, .. } = self;
        let broker = conversation.session.hub.broker.clone();
        let (socket, (session, mut progress)) = (socket.into_inner(), conversation.pack());
        broker.spawn(worker, move |hub| match progress.take_link() {
            Some(admitted) => {
                admitted.serve(hub, session, Bare { socket, tunnel: link.into_tunnel(), unread: Bytes::new() })
            }
            None => resume(hub, (socket, link), (session, progress), input, writer),
        });
    }

    /// Tells whether there may be more to do at once.
    fn read(&mut self, desk: &mut Desk, context: &mut Context<'_>) -> io::Result<bool> {
        if self.input != Input::Open {
            let session = &mut self.conversation.session;
            session.stop_reading();
            // Only a write shows whether a consumer has left, and others may be waiting for its share.
            if self.input == Input::Ending && session.has_reservations() {
                session.reply(HEARTBEAT.to_vec());
            }
            self.input = if self.input == Input::Ending { Input::Ended } else { self.input };
            return Ok(false);
        }
        let is_draining = self.conversation.session.hub.phase() == Phase::Draining;
        let ready = match self.socket.poll_read_ready(context)? {
            Poll::Ready(ready) => Some(ready),
            Poll::Pending if is_draining || self.link.has_unread() => None,
            Poll::Pending => return Ok(false),
        };
        let (text, is_drained) = match self.link.read(self.socket.get_ref(), &mut desk.read) {
            Ok(Got::Text { text, is_drained }) => (text, is_drained),
            Ok(Got::End { is_clean }) => {
                // A failed write has used up the error that would show a reset.
                self.conversation.feed(&[], is_clean && self.writer.is_some(), &mut desk.tray);
                self.input = Input::Ending;
                return Ok(true);
            }
            Ok(Got::Foreign(foreign)) => {
                let failure = Failure::new(ErrorCode::Denied, foreign.message());
                self.conversation.session.bar_for(CloseReason::Foreign, failure);
                return Ok(false);
            }
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            Err(_) if is_draining => {
                self.input = Input::Stopped;
                return Ok(true);
            }
            Err(_) => (&[][..], true),
        };
        if !text.is_empty() {
            self.pulse.heard.touch();
            self.conversation.feed(text, false, &mut desk.tray);
        }
        if let Some(mut ready) = ready.filter(|_| is_drained) {
            ready.clear_ready();
        }
        let has_more = is_draining || self.conversation.is_behind() || self.link.has_unread();
        Ok(has_more || self.socket.poll_read_ready(context)?.is_ready())
    }

    /// Tells whether there is more that could be written at once.
    fn write(&mut self, desk: &mut Desk, context: &mut Context<'_>) -> bool {
        let session = &self.conversation.session;
        match self.writer.as_mut().map(|writer| writer.write((&self.socket, &mut self.link), session, desk, context)) {
            Some(Ok(Written::Nothing)) => false,
            Some(Ok(written)) => {
                self.pulse.spoken.touch();
                written == Written::Part
            }
            Some(Err(_)) | None => {
                self.writer = None;
                session.discard_output();
                false
            }
        }
    }

    /// Tells whether multicast has given it more to write.
    #[inline]
    fn take_notes(&self, context: &Context<'_>) -> bool {
        self.conversation.seat().is_some_and(|seat| seat.pass_on(&self.conversation.session, context.waker()))
    }

    /// A connection whose input has ended stays while it has subscriptions and a reader.
    fn finished(&self, context: &mut Context<'_>) -> Option<CloseReason> {
        let session = &self.conversation.session;
        if self.input != Input::Ended || self.conversation.is_behind() {
            return None;
        }
        let Some(writer) = &self.writer else { return Some(CloseReason::Vanished) };
        if !writer.is_done(session) {
            return None;
        }
        if !session.has_subscriptions() {
            return Some(CloseReason::Finished);
        }
        self.is_gone(context).then_some(CloseReason::Vanished)
    }

    /// If not, the task is woken when the peer is. The socket must not be full.
    fn is_gone(&self, context: &mut Context<'_>) -> bool {
        while let Poll::Ready(ready) = self.socket.poll_write_ready(context) {
            match ready {
                Ok(mut ready) if !ready.ready().is_write_closed() => ready.clear_ready(),
                _ => return true,
            }
        }
        false
    }

    /// Nothing is read while a command waits, so the end of the input has to be looked for. Ends the
    /// wait if the peer has gone altogether.
    #[inline]
    fn has_closed_while_waiting(&self, context: &mut Context<'_>) -> bool {
        let session = &self.conversation.session;
        let has_closed = session.is_waiting()
            && matches!(self.socket.poll_read_ready(context), Poll::Ready(Ok(ready)) if ready.ready().is_read_closed());
        if has_closed && self.writer.as_ref().is_none_or(|writer| writer.is_idle(session) && self.is_gone(context)) {
            session.hang_up();
        }
        has_closed
    }

    async fn end(mut self, reason: CloseReason) {
        self.conversation.stop().await;
        let session = &self.conversation.session;
        (reason == CloseReason::Timeout).then(|| session.suspect());
        let last_line = match reason {
            CloseReason::Overflow => Some(encode::overflow()),
            CloseReason::Denied | CloseReason::Foreign => session.barrier(),
            CloseReason::Superseded | CloseReason::Storage | CloseReason::Unavailable => session.stream_failure(),
            CloseReason::Unconfirmed => Some(session.unconfirmed()),
            CloseReason::Timeout => pulse::patience(self.conversation.heartbeat()).map(pulse::timeout),
            _ => None,
        };
        if let Some(failure) = last_line {
            session.end_subscriptions(GapReason::Disconnected).await;
            session.abandon(GapReason::Disconnected);
            session.reply(failure.encode());
            self.widen_pipe();
            let _in_time_or_not = tokio::time::timeout(FAREWELL, self.flush()).await;
            self.close_link();
            self.discard_input();
        } else if reason == CloseReason::Shutdown {
            session.end_subscriptions(GapReason::Shutdown).await;
            if let Some(seat) = self.conversation.seat() {
                seat.leave().await;
            }
            self.flush().await;
            while poll_fn(|context| Poll::Ready(self.take_notes(context))).await {
                self.flush().await;
            }
            self.close_link();
            self.linger().await;
        } else {
            self.close_link();
        }
        self.conversation.session.close(reason).await;
    }

    fn close_link(&mut self) {
        if self.writer.as_ref().is_some_and(|writer| writer.is_done(&self.conversation.session)) {
            self.link.close(self.socket.get_ref());
        }
    }

    fn widen_pipe(&mut self) {
        self.writer.iter_mut().for_each(|writer| writer.widen_pipe(self.socket.get_ref()));
    }

    async fn flush(&mut self) {
        poll_fn(|context| {
            if self.conversation.session.hub.phase() == Phase::Abandoning {
                self.widen_pipe();
            }
            if with_desk(|desk| self.write(desk, context)) {
                context.waker().wake_by_ref();
            }
            let session = &self.conversation.session;
            session.watch(context.waker());
            if self.writer.as_ref().is_none_or(|writer| writer.is_done(session)) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }

    /// Input that meets a closed socket resets the connection, and with it whatever the kernel
    /// has yet to send. So the socket stays open until the client has all of that.
    async fn linger(&mut self) {
        let socket = self.socket.get_ref();
        let is_tcp = socket.local_addr().is_ok_and(|address| !address.is_unix());
        let mut is_open = socket.shutdown(Shutdown::Write).is_ok() && is_tcp;
        // The end of the stream counts as one byte.
        while is_open && sys::unacknowledged_bytes(socket.as_fd()).is_ok_and(|bytes| bytes > 1) {
            tokio::time::sleep(Duration::from_millis(5)).await;
            is_open = self.discard_input() && self.conversation.session.hub.phase() < Phase::Abandoning;
        }
        self.discard_input();
    }

    /// Tells whether the connection is still there.
    fn discard_input(&self) -> bool {
        with_desk(|desk| {
            let reads = std::iter::repeat_with(|| self.socket.get_ref().read(&mut desk.read.raw));
            let last = reads.take(64).find(|outcome| !matches!(outcome, Ok(1..)));
            !matches!(last, Some(Err(error)) if error.kind() != io::ErrorKind::WouldBlock)
        })
    }
}
