//! Reads a UDP socket, and submits the events of senders that have no session.

use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::Arc;

use tokio::io::Interest;

use super::desk::{Origin, Tray, with_desk};
use crate::broker::{Hub, Pace, Phase};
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
    sender: &'a mut Option<(IpAddr, Arc<Supplier>)>,
}

impl Sessionless<'_> {
    /// A refusal is counted and logged, but not answered: the address may be forged.
    pub(super) fn add(&mut self, sender: SocketAddr, add: impl FnOnce(&mut Tray, Origin<'_>) -> Result<(), Refusal>) {
        let address = sender.ip().to_canonical();
        if self.tray.is_full() || self.sender.as_ref().is_some_and(|known| known.0 != address) {
            self.submit();
            self.sender.take_if(|known| known.0 != address);
        }
        let new_supplier = || (address, Arc::new(Supplier { name: None, peer: Some(address.to_string()) }));
        let (_, supplier) = self.sender.get_or_insert_with(new_supplier);
        if let Err(refusal) = add(self.tray, (self.hub, supplier)) {
            self.hub.reject(supplier, &refusal.message);
        }
    }

    pub(super) fn submit(&mut self) {
        if let Some((_, supplier)) = self.sender {
            self.hub.submit(&mut self.tray.intake, supplier, Pace::Free);
        }
    }
}

pub(super) async fn serve(hub: &Hub, socket: &Arc<UdpSocket>, mut receiver: impl Receiver) -> io::Result<()> {
    let watched = Watched::new(socket.clone(), Interest::READABLE)?;
    let mut sender = None;
    // Tells whether there may be more.
    let mut read_slice = || {
        with_desk(|desk| {
            let mut events = Sessionless { hub, tray: &mut desk.tray, sender: &mut sender };
            let more = (0..SLICE_DATAGRAMS).all(|_| match socket.recv_from(&mut desk.read) {
                Ok((length, sender)) => {
                    receiver.receive(&desk.read[..length], sender, &mut events);
                    true
                }
                Err(error) => error.kind() != io::ErrorKind::WouldBlock,
            });
            events.submit();
            more
        })
    };
    let mut draining = std::pin::pin!(hub.reached(Phase::Draining));
    loop {
        let mut ready = tokio::select! {
            biased;
            () = &mut draining => break,
            ready = watched.readable() => ready?,
        };
        if read_slice() {
            tokio::task::yield_now().await;
        } else {
            ready.clear_ready();
        }
    }
    while hub.phase() == Phase::Draining && read_slice() {
        tokio::task::yield_now().await;
    }
    Ok(())
}
