//! Syslog over UDP and TCP. Nothing is ever sent back.

use std::io::{self, Read};
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use socket2::Socket;
use tokio::io::Interest;

use super::datagrams::{Receiver, Sessionless};
use super::desk::{Desk, Tray, remainder, with_desk};
use crate::broker::{CloseReason, Halt, Phase, Session};
use crate::event::Timestamp;
use crate::ingest::{Frame, Framer, Framing, Refusal};
use crate::sys::Watched;

const RETRY: Duration = Duration::from_millis(100);

/// Each datagram is one message, line breaks and all.
pub(super) struct Messages;

impl Receiver for Messages {
    fn receive(&mut self, datagram: &[u8], sender: SocketAddr, events: &mut Sessionless<'_>) {
        events.add(sender, |tray, origin| tray.add_syslog(datagram, Timestamp::now(), origin));
    }
}

pub(super) async fn serve_stream(socket: Socket, mut session: Session) {
    let hub = session.hub.clone();
    let framer = Framer::new(Framing::Syslog, hub.broker.limits.event.bytes);
    let mut reader = Reader { session: &mut session, framer, backlog: Bytes::new() };
    let reason = tokio::select! {
        outcome = reader.run(socket) => outcome.unwrap_or(CloseReason::Vanished),
        () = hub.reached(Phase::Flushing) => CloseReason::Shutdown,
    };
    session.close(reason).await;
}

struct Reader<'a> {
    session: &'a mut Session,
    framer: Framer,
    /// What has been read, and its slice had no time for.
    backlog: Bytes,
}

impl Reader<'_> {
    async fn run(&mut self, socket: Socket) -> io::Result<CloseReason> {
        let hub = self.session.hub.clone();
        let socket = Watched::new(socket, Interest::READABLE)?;
        loop {
            let ready = tokio::select! {
                ready = socket.readable(), if self.backlog.is_empty() => Some(ready?),
                () = hub.reached(Phase::Draining), if self.backlog.is_empty() => None,
                else => None,
            };
            match self.session.clearance() {
                Err(Halt::Wait(wait)) => wait.await,
                // It cannot be told of a refusal, and so is kept waiting.
                Err(Halt::Refused(_)) => {
                    tokio::time::sleep(RETRY).await;
                    continue;
                }
                Ok(_) | Err(Halt::OverRate) => {}
            }
            match (with_desk(|desk| self.slice(socket.get_ref(), desk)), ready) {
                (Ok(false), _) => return Ok(CloseReason::Finished),
                (Ok(true), _) => tokio::task::yield_now().await,
                (Err(error), _) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                (Err(_), Some(mut ready)) => ready.clear_ready(),
                (Err(_), None) => return Ok(CloseReason::Shutdown),
            }
        }
    }

    /// Goes on with the backlog, or else reads. False at the end of the input.
    fn slice(&mut self, mut socket: &Socket, Desk { read, tray, .. }: &mut Desk) -> io::Result<bool> {
        let backlog = std::mem::take(&mut self.backlog);
        let length = if backlog.is_empty() { socket.read(read)? } else { backlog.len() };
        let (mut input, now) = (if backlog.is_empty() { &read[..length] } else { &*backlog }, Timestamp::now());
        while let Some(frame) = self.framer.next(&mut input) {
            take(frame, now, self.session, tray);
            if tray.intake.events.is_empty() && self.session.hub.is_slice_over() {
                break;
            }
        }
        if let Some(last) = (length == 0).then(|| self.framer.finish()).flatten() {
            take(Frame::Whole(last), now, self.session, tray);
        }
        self.session.submit(&mut tray.intake);
        self.backlog = remainder(&backlog, input);
        Ok(length > 0)
    }
}

fn take(frame: Frame<'_>, now: Timestamp, session: &mut Session, tray: &mut Tray) {
    let outcome = match frame {
        Frame::Whole(message) => tray.add_syslog(message, now, (&session.hub, session.inlet())),
        Frame::TooLarge => Err(Refusal::too_large(session.hub.broker.limits.event)),
    };
    match outcome {
        Err(refusal) => session.reject(&refusal.message),
        Ok(()) if tray.is_full(session.inlet().stride()) => session.submit(&mut tray.intake),
        Ok(()) => {}
    }
}
