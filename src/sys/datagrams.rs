//! Reads a multicast socket in turns.

use std::net::{SocketAddr, SocketAddrV4};
use std::task::{Context, Poll};

use tokio::io::ReadBuf;
use tokio::net::UdpSocket;

/// Shows `take` up to `most` datagrams with their senders, and tells whether more may be waiting.
/// An error counts as a lost datagram.
pub(crate) fn poll_datagrams(
    socket: &UdpSocket,
    context: &mut Context<'_>,
    (buffer, most): (&mut [u8], usize),
    mut take: impl FnMut(&[u8], SocketAddrV4),
) -> bool {
    (0..most).all(|_| {
        let mut datagram = ReadBuf::new(buffer);
        let outcome = socket.poll_recv_from(context, &mut datagram);
        if let Poll::Ready(Ok(SocketAddr::V4(from))) = outcome {
            take(datagram.filled(), from);
        }
        outcome.is_ready()
    })
}
