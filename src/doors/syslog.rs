//! Syslog over UDP and TCP. Nothing is ever sent back.

use std::io::{self, Read};
use std::net::SocketAddr;

use socket2::Socket;
use tokio::io::Interest;

use super::datagrams::{Receiver, Sessionless};
use super::desk::{Desk, with_desk};
use crate::broker::{CloseReason, Pace, Phase, Session};
use crate::event::Timestamp;
use crate::ingest::{Frame, Framer, Framing, Refusal};
use crate::sys::Watched;

/// Each datagram is one message, line breaks and all.
pub(super) struct Messages;

impl Receiver for Messages {
    fn receive(&mut self, datagram: &[u8], sender: SocketAddr, events: &mut Sessionless<'_>) {
        events.add(sender, |tray, origin| tray.add_syslog(datagram, Timestamp::now(), origin));
    }
}

pub(super) async fn serve_stream(socket: Socket, session: Session) {
    let reason = tokio::select! {
        outcome = read_stream(socket, &session) => outcome.unwrap_or(CloseReason::Vanished),
        () = session.hub.reached(Phase::Flushing) => CloseReason::Shutdown,
    };
    session.close(reason).await;
}

async fn read_stream(socket: Socket, session: &Session) -> io::Result<CloseReason> {
    let hub = &session.hub;
    let socket = Watched::new(socket, Interest::READABLE)?;
    let mut framer = Framer::new(Framing::Syslog, hub.broker.limits.event.bytes);
    loop {
        let ready = tokio::select! {
            ready = socket.readable() => Some(ready?),
            () = hub.reached(Phase::Draining) => None,
        };
        hub.gate_opened().await;
        match (with_desk(|desk| read_once(socket.get_ref(), &mut framer, session, desk)), ready) {
            (Ok(0), _) => return Ok(CloseReason::Finished),
            (Ok(_), _) => tokio::task::yield_now().await,
            (Err(error), _) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            (Err(_), Some(mut ready)) => ready.clear_ready(),
            (Err(_), None) => return Ok(CloseReason::Shutdown),
        }
    }
}

fn read_once(mut socket: &Socket, framer: &mut Framer, session: &Session, desk: &mut Desk) -> io::Result<usize> {
    let length = socket.read(&mut desk.read)?;
    let (hub, tray) = (&session.hub, &mut desk.tray);
    let (origin, now, pace) = ((&**hub, &**session.supplier()), Timestamp::now(), Pace::Gated(hub.lane));
    let mut take = |frame: Frame<'_>| {
        let outcome = match frame {
            Frame::Whole(message) => tray.add_syslog(message, now, origin),
            Frame::TooLarge => Err(Refusal::too_large(hub.broker.limits.event)),
        };
        match outcome {
            Err(refusal) => session.reject(&refusal.message),
            Ok(()) if tray.is_full() => session.submit(&mut tray.intake, pace),
            Ok(()) => {}
        }
    };
    let mut input = &desk.read[..length];
    while let Some(frame) = framer.next(&mut input) {
        take(frame);
    }
    if let Some(last) = (length == 0).then(|| framer.finish()).flatten() {
        take(Frame::Whole(last));
    }
    session.submit(&mut tray.intake, pace);
    Ok(length)
}
