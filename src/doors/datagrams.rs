//! Reads a UDP socket, and submits the events of senders that have no session.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::io::Interest;

use super::accept::Entrance;
use super::desk::{Origin, Tray, with_desk};
use crate::broker::{Caller, Hub, Inlet, Pass, Phase};
use crate::ingest::Refusal;
use crate::sys::Watched;

/// Datagrams that are read between two chances for other work.
const SLICE_DATAGRAMS: usize = 64;

/// What a dialect does with a datagram.
pub(super) trait Receiver {
    fn receive(&mut self, datagram: &[u8], sender: SocketAddr, events: &mut Sessionless<'_>);

    /// For one that comes while the daemon writes its last lines, and takes no more input.
    fn receive_late(&mut self, _datagram: &[u8], _sender: SocketAddr, _hub: &Hub) {}
}

/// Takes the events of the sender whose datagram is in hand.
pub(super) struct Sessionless<'a> {
    pub(super) hub: &'a Rc<Hub>,
    tray: &'a mut Tray,
    inlet: &'a mut Inlet,
    has_taken_any: bool,
}

impl Sessionless<'_> {
    /// Takes a datagram of `sender` in hand. False if the listener does not allow it.
    fn turn_to(&mut self, sender: SocketAddr) -> bool {
        let address = sender.ip().to_canonical();
        if !self.hub.is_turned_to(self.inlet, address) {
            self.submit();
            self.hub.turn_to(self.inlet, address);
        }
        self.inlet.pass.barrier().is_none()
    }

    /// A refusal is counted and logged, but not answered: the address may be forged.
    pub(super) fn add(&mut self, add: impl FnOnce(&mut Tray, Origin<'_>) -> Result<(), Refusal>) {
        self.has_taken_any = true;
        if self.tray.is_full(self.inlet.stride()) {
            self.submit();
        }
        if let Err(failure) = self.hub.check_event(self.inlet, self.tray.intake.events.len()) {
            self.hub.reject(self.inlet, &failure.message);
        } else if let Err(refusal) = add(self.tray, (self.hub, self.inlet)) {
            self.hub.reject(self.inlet, &refusal.message);
        }
    }

    pub(super) fn submit(&mut self) {
        if !self.tray.intake.events.is_empty() {
            self.hub.submit(self.inlet, &mut self.tray.intake);
        }
    }
}

pub(super) async fn serve(
    hub: &Rc<Hub>,
    socket: &Arc<UdpSocket>,
    entrance: &Entrance,
    mut receiver: impl Receiver + 'static,
) -> io::Result<()> {
    let watched = Watched::new(socket.clone(), Interest::READABLE)?;
    let pass = Pass::new(&hub.broker, Caller { listener: entrance.listener, ..Caller::default() });
    let mut inlet = Inlet::new(&hub.broker, pass, false);
    // Tells whether there may be more, and whether any sender had no session.
    let mut read_slice = || {
        with_desk(|desk| {
            let mut events = Sessionless { hub, tray: &mut desk.tray, inlet: &mut inlet, has_taken_any: false };
            let mut more = true;
            for _ in 0..SLICE_DATAGRAMS {
                match socket.recv_from(&mut desk.read.raw) {
                    Ok((length, sender)) if events.turn_to(sender) => {
                        receiver.receive(&desk.read.raw[..length], sender, &mut events)
                    }
                    Ok(_) => _ = entrance.counters.refused.fetch_add(1, Relaxed),
                    Err(error) => more = error.kind() != io::ErrorKind::WouldBlock,
                }
                if !more || hub.is_slice_over() {
                    break;
                }
            }
            events.submit();
            (more, events.has_taken_any)
        })
    };
    let mut draining = std::pin::pin!(hub.reached(Phase::Draining));
    loop {
        let mut ready = tokio::select! {
            biased;
            () = &mut draining => break,
            ready = watched.readable() => ready?,
        };
        let (more, is_undeclared) = read_slice();
        if more {
            tokio::task::yield_now().await
        } else {
            ready.clear_ready()
        }
        // Reading is most of what a datagram costs. Meanwhile the kernel keeps them, or counts them as dropped.
        if let Some(until) = hub.ordinary_rest().filter(|_| is_undeclared) {
            hub.sleep_past(until).await;
        }
    }
    while hub.phase() == Phase::Draining && read_slice().0 {
        tokio::task::yield_now().await;
    }
    let own = hub.clone();
    hub.spawn(async move {
        while let Ok(mut ready) = watched.readable().await {
            with_desk(|desk| match watched.get_ref().recv_from(&mut desk.read.raw) {
                Ok((length, sender)) => receiver.receive_late(&desk.read.raw[..length], sender, &own),
                Err(_) => ready.clear_ready(),
            });
            own.take_turns().await;
        }
    });
    Ok(())
}
