//! Reads a UDP socket, and submits the events of senders that have no session.

use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::Arc;

use tokio::io::Interest;

use super::desk::{Origin, Tray, with_desk};
use crate::broker::{Hub, Inlet, Phase};
use crate::event::Supplier;
use crate::ingest::Refusal;
use crate::sys::Watched;

/// Datagrams that are read between two chances for other work.
const SLICE_DATAGRAMS: usize = 64;

/// What a dialect does with a datagram.
pub(super) trait Receiver {
    fn receive(&mut self, datagram: &[u8], sender: SocketAddr, events: &mut Sessionless<'_>);
}

/// Takes the events of the sender whose datagram is in hand.
pub(super) struct Sessionless<'a> {
    pub(super) hub: &'a Hub,
    tray: &'a mut Tray,
    inlet: &'a mut Inlet,
    /// Whose the inlet is now.
    address: &'a mut Option<IpAddr>,
    has_taken_any: bool,
}

impl Sessionless<'_> {
    /// A refusal is counted and logged, but not answered: the address may be forged.
    pub(super) fn add(&mut self, sender: SocketAddr, add: impl FnOnce(&mut Tray, Origin<'_>) -> Result<(), Refusal>) {
        let address = sender.ip().to_canonical();
        self.has_taken_any = true;
        if self.tray.is_full(self.inlet.stride()) || *self.address != Some(address) {
            self.submit();
        }
        if self.address.replace(address) != Some(address) {
            self.inlet.supplier = Arc::new(Supplier { name: None, peer: Some(address.to_string()) });
        }
        if let Err(failure) = self.inlet.check_storage(self.hub) {
            self.hub.reject(self.inlet, &failure.message);
        } else if let Err(refusal) = add(self.tray, (self.hub, self.inlet)) {
            self.hub.reject(self.inlet, &refusal.message);
        }
    }

    pub(super) fn submit(&mut self) {
        self.hub.submit(self.inlet, &mut self.tray.intake);
    }
}

pub(super) async fn serve(hub: &Hub, socket: &Arc<UdpSocket>, mut receiver: impl Receiver) -> io::Result<()> {
    let watched = Watched::new(socket.clone(), Interest::READABLE)?;
    let (mut inlet, mut address) = (Inlet::new(Arc::default(), hub.lane, false), None);
    // Tells whether there may be more, and whether any sender had no session.
    let mut read_slice = || {
        with_desk(|desk| {
            let mut events = Sessionless {
                hub,
                tray: &mut desk.tray,
                inlet: &mut inlet,
                address: &mut address,
                has_taken_any: false,
            };
            let mut more = true;
            for _ in 0..SLICE_DATAGRAMS {
                match socket.recv_from(&mut desk.read) {
                    Ok((length, sender)) => receiver.receive(&desk.read[..length], sender, &mut events),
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
    Ok(())
}
