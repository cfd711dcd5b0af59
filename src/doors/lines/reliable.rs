//! A reliable UDP session. It stays on its listener's thread, and is a stream socket to the rest of the door.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use socket2::Socket;

use super::mailbox::{Letters, Mailbox};
use crate::broker::{Charge, Hub};
use crate::client::{Wire, pump, socket_pair};

struct Shared {
    socket: Arc<UdpSocket>,
    peer: SocketAddr,
    letters: Letters,
    charge: Charge,
}

impl Wire for Shared {
    fn poll_receive(&mut self, context: &mut Context<'_>, take: impl FnOnce(&[u8])) -> Poll<io::Result<()>> {
        let letter = ready!(self.letters.poll_recv(context)).ok_or(io::ErrorKind::ConnectionAborted)?;
        take(&letter.datagram);
        Poll::Ready(Ok(()))
    }

    fn send(&mut self, datagram: &[u8]) {
        let _it_is_asked_for_again = self.socket.send_to(datagram, self.peer);
    }

    fn hold(&mut self, bytes: usize) {
        self.charge.resize(bytes);
    }
}

/// Returns the way in for its datagrams, and the socket that has its bytes.
pub(super) fn open(
    hub: &Rc<Hub>,
    socket: Arc<UdpSocket>,
    peer: SocketAddr,
    number: u64,
) -> io::Result<(Mailbox, Socket)> {
    let ((near, far), (mailbox, letters), carrying) = (socket_pair()?, Mailbox::new(Some(number)), hub.carrying());
    let wire = Shared { socket, peer, letters, charge: hub.broker.charge() };
    hub.spawn(async move {
        if let Err(error) = pump(number, far, wire).await {
            tracing::debug!(%peer, %error, "a UDP session has failed");
        }
        drop(carrying);
    });
    Ok((mailbox, near))
}
