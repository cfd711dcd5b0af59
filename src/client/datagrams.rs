//! Opens a reliable session with a `udp://` address, and keeps it on a thread of its own.
//!
//! So datagrams are confirmed and repaired while the program is busy, as the kernel would do for TCP.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Mutex, mpsc};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use serde::Deserialize;
use socket2::{SockRef, Socket};
use tokio::io::ReadBuf;
use tokio::net::UdpSocket;
use tokio::time::{Instant, timeout_at};

use super::ClientError;
use super::pump::{Wire, pump, socket_pair};
use crate::protocol::PADDED_HELLO_BYTES;
use crate::repair::{Body, Packet};
use crate::sys;

/// Asked for; the kernel grants at most `net.core.rmem_max`.
pub(super) const BUFFER_BYTES: usize = 8 << 20;
/// More than any datagram of a session or a group.
pub(super) const DATAGRAM_BYTES: usize = 2048;
const RESEND_AFTER: Duration = Duration::from_millis(100);
/// A process may end as soon as its client is dropped, and the kernel would not send the rest.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// To be dropped after the socket. It then waits a little for the daemon to confirm the rest.
pub(crate) struct Keeper {
    /// The mutex only keeps the client `Sync`.
    ended: Mutex<mpsc::Receiver<()>>,
}

struct Connected {
    socket: UdpSocket,
    buffer: [u8; DATAGRAM_BYTES],
    /// A closed port is reported once, to the next call, and wakes no reader.
    is_refused: bool,
    waker: Waker,
}

/// What the daemon says outside a session.
#[derive(Deserialize)]
#[serde(untagged)]
enum Answer {
    Cookie { cookie: String },
    Refusal { error: String, message: String },
}

impl Wire for Connected {
    fn poll_receive(&mut self, context: &mut Context<'_>, take: impl FnOnce(&[u8])) -> Poll<io::Result<()>> {
        if self.is_refused {
            return Poll::Ready(Err(io::ErrorKind::ConnectionRefused.into()));
        }
        self.waker.clone_from(context.waker());
        let mut datagram = ReadBuf::new(&mut self.buffer);
        ready!(self.socket.poll_recv(context, &mut datagram))?;
        take(datagram.filled());
        Poll::Ready(Ok(()))
    }

    fn send(&mut self, datagram: &[u8]) {
        let outcome = SockRef::from(&self.socket).send(datagram);
        if outcome.is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused) {
            self.is_refused = true;
            self.waker.wake_by_ref();
        }
    }
}

impl Keeper {
    /// The session goes on by itself, and nobody waits for its end.
    pub(crate) fn release(mut self) {
        self.ended = Mutex::new(mpsc::channel().1);
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let _in_time_or_not = self.ended.get_mut().map(|ended| ended.recv_timeout(LAST_WORDS));
    }
}

/// Goes on until the daemon has answered.
async fn shake_hands(socket: &UdpSocket, session: u64) -> Result<(), ClientError> {
    let (mut request, mut buffer) = (format!("{:PADDED_HELLO_BYTES$}", "HELLO").into_bytes(), [0; DATAGRAM_BYTES]);
    loop {
        socket.send(&request).await?;
        let resend = Instant::now() + RESEND_AFTER;
        while let Ok(length) = timeout_at(resend, socket.recv(&mut buffer)).await {
            let datagram = &buffer[..length?];
            match (Packet::read(datagram), serde_json::from_slice(datagram)) {
                (Some(Packet { body: Body::Close {}, .. }), _) => return Err(ClientError::Closed),
                (Some(packet), _) if packet.session == session => return Ok(()),
                (_, Ok(Answer::Refusal { error, message })) => {
                    return Err(ClientError::Refused { code: error, message });
                }
                (_, Ok(Answer::Cookie { cookie })) => {
                    Packet { session, body: Body::Open { cookie: &cookie } }.write(&mut request);
                    break;
                }
                _ => {}
            }
        }
    }
}

/// Returns a stream socket that stands for the session.
pub(super) async fn open(place: &str) -> Result<(Socket, Keeper), ClientError> {
    let peer = tokio::net::lookup_host(place).await?.min_by_key(SocketAddr::is_ipv6);
    let peer = peer.ok_or_else(|| io::Error::other("the host has no address"))?;
    let any: IpAddr = if peer.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let (socket, session) = (UdpSocket::bind((any, 0)).await?, sys::random());
    SockRef::from(&socket).set_recv_buffer_size(BUFFER_BYTES)?;
    socket.connect(peer).await?;
    shake_hands(&socket, session).await?;
    let (socket, (near, far), (end, ended)) = (socket.into_std()?, socket_pair()?, mpsc::channel::<()>());
    std::thread::Builder::new().name("harken-udp".to_owned()).spawn(move || -> io::Result<()> {
        let (_end, runtime) = (end, tokio::runtime::Builder::new_current_thread().enable_all().build()?);
        runtime.block_on(async {
            let (socket, waker) = (UdpSocket::from_std(socket)?, Waker::noop().clone());
            pump(session, far, Connected { socket, buffer: [0; DATAGRAM_BYTES], is_refused: false, waker }).await
        })
    })?;
    Ok((near, Keeper { ended: Mutex::new(ended) }))
}
