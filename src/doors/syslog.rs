//! Syslog over UDP, TCP and TLS. Nothing is ever sent back.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use socket2::Socket;
use tokio::io::Interest;

use super::datagrams::{Receiver, Sessionless};
use super::desk::{Desk, Tray, remainder, with_desk};
use super::link::{Got, Link};
use crate::broker::{CloseReason, Halt, Phase, Session};
use crate::event::Timestamp;
use crate::ingest::{Frame, Framer, Framing, Refusal};
use crate::protocol::{ErrorCode, Failure};
use crate::sys::Watched;

const RETRY: Duration = Duration::from_millis(100);

/// Each datagram is one message, line breaks and all.
pub(super) struct Messages;

impl Receiver for Messages {
    fn receive(&mut self, datagram: &[u8], _: SocketAddr, events: &mut Sessionless<'_>) {
        events.add(|tray, origin| tray.add_syslog(datagram, Timestamp::now(), origin));
    }
}

pub(super) async fn serve_stream((socket, link): (Socket, Link), mut session: Session) {
    let hub = session.hub.clone();
    if session.is_stranger() {
        session.bar(Failure::new(ErrorCode::Denied, "no user has the sender's certificate"));
    }
    let framer = Framer::new(Framing::Syslog, hub.broker.limits.event.bytes);
    let mut reader = Reader { session: &mut session, link, framer, backlog: Bytes::new() };
    let reason = tokio::select! {
        outcome = reader.run(socket) => outcome.unwrap_or(CloseReason::Vanished),
        () = hub.reached(Phase::Flushing) => CloseReason::Shutdown,
    };
    session.close(reason).await;
}

struct Reader<'a> {
    session: &'a mut Session,
    link: Link,
    framer: Framer,
    /// What has been read, and its slice had no time for.
    backlog: Bytes,
}

impl Reader<'_> {
    async fn run(&mut self, socket: Socket) -> io::Result<CloseReason> {
        let hub = self.session.hub.clone();
        let socket = Watched::new(socket, Interest::READABLE)?;
        while self.session.verdict().is_none() {
            let must_wait = self.backlog.is_empty() && !self.link.has_unread();
            let ready = tokio::select! {
                ready = socket.readable(), if must_wait => Some(ready?),
                () = hub.reached(Phase::Draining), if must_wait => None,
                else => None,
            };
            self.session.review();
            match self.session.clearance() {
                _ if self.session.verdict().is_some() => break,
                Err(Halt::Wait(wait)) => wait.await,
                // It cannot be told of a refusal, and so is kept waiting.
                Err(Halt::Refused(_)) => {
                    tokio::time::sleep(RETRY).await;
                    continue;
                }
                Ok(_) | Err(Halt::OverRate) => {}
            }
            match (with_desk(|desk| self.slice(socket.get_ref(), desk)), ready) {
                (Ok(Some(reason)), _) => {
                    self.link.close(socket.get_ref());
                    return Ok(reason);
                }
                (Ok(None), _) => tokio::task::yield_now().await,
                (Err(error), _) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                (Err(_), Some(mut ready)) => ready.clear_ready(),
                (Err(_), None) => return Ok(CloseReason::Shutdown),
            }
        }
        Ok(CloseReason::Denied)
    }

    /// Goes on with the backlog, or else reads. At the end of the input, tells why it has ended.
    fn slice(&mut self, socket: &Socket, Desk { read, tray, .. }: &mut Desk) -> io::Result<Option<CloseReason>> {
        let (backlog, now) = (std::mem::take(&mut self.backlog), Timestamp::now());
        let got = if backlog.is_empty() {
            self.link.read(socket, read)?
        } else {
            Got::Text { text: &backlog, is_drained: false }
        };
        let mut input = match got {
            Got::Text { text, .. } => text,
            Got::Foreign(_) => return Ok(Some(CloseReason::Foreign)),
            Got::End { is_clean } => {
                if let Some(last) = self.framer.finish().filter(|_| is_clean) {
                    take(Frame::Whole(last), now, self.session, tray);
                }
                self.session.submit(&mut tray.intake);
                return Ok(Some(CloseReason::Finished));
            }
        };
        // After each slice it asks again how many may follow.
        let mut left = self.session.clearance().unwrap_or(1);
        while let Some(frame) = self.framer.next(&mut input) {
            take(frame, now, self.session, tray);
            left -= 1;
            if left == 0 || tray.is_full(usize::MAX) {
                self.session.submit(&mut tray.intake);
                match self.session.clearance() {
                    Ok(events) if !self.session.hub.is_slice_over() => left = events,
                    _ => break,
                }
            }
        }
        self.session.submit(&mut tray.intake);
        self.backlog = remainder(&backlog, input);
        Ok(None)
    }
}

fn take(frame: Frame<'_>, now: Timestamp, session: &mut Session, tray: &mut Tray) {
    let outcome = match frame {
        Frame::Whole(message) => tray.add_syslog(message, now, (&session.hub, session.inlet())),
        Frame::TooLarge => Err(Refusal::too_large(session.hub.broker.limits.event)),
    };
    outcome.unwrap_or_else(|refusal| session.reject(&refusal.message));
}
