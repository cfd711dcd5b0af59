//! Accepts TCP and Unix connections, and gives each to a thread of the listener's lane.

use std::io::{self, Read};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use socket2::{SockAddr, Socket, TcpKeepalive};
use tokio::io::Interest;

use super::{lines, syslog};
use crate::broker::{Hub, ListenerCounters, Packed, Phase, Throttle};
use crate::protocol::{Address, Dialect, ErrorCode, Failure, Transport};
use crate::sys::Watched;

/// Connections that are accepted between two chances for other work.
const SLICE_CONNECTIONS: usize = 32;
const RETRY: Duration = Duration::from_millis(100);
/// A peer that has vanished is noticed within a minute.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(10)).with_retries(3);

struct Acceptor<'a> {
    hub: &'a Hub,
    address: &'a Address,
    counters: &'a ListenerCounters,
    /// Given up when descriptors run out, so that a waiting client can be told why.
    spare: Option<Socket>,
}

pub(super) async fn serve(hub: &Hub, socket: Socket, address: &Address, counters: &ListenerCounters) -> io::Result<()> {
    static FAILED: Throttle = Throttle::new();
    let mut acceptor = Acceptor { hub, address, counters, spare: socket.try_clone().ok() };
    let listener = Watched::new(socket, Interest::READABLE)?;
    loop {
        let mut ready = tokio::select! {
            ready = listener.readable() => ready?,
            () = hub.reached(Phase::Draining) => break,
        };
        match acceptor.accept(listener.get_ref(), SLICE_CONNECTIONS) {
            Ok(()) => tokio::task::yield_now().await,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => ready.clear_ready(),
            Err(error) => {
                if let Some(times) = FAILED.admit() {
                    tracing::warn!(listener = %address, %error, times, "accepting failed");
                }
                tokio::time::sleep(RETRY).await;
            }
        }
    }
    // Those who have connected may have sent events already.
    let _until_none_is_left = acceptor.accept(listener.get_ref(), 4096);
    Ok(())
}

impl Acceptor<'_> {
    fn accept(&mut self, listener: &Socket, most: usize) -> io::Result<()> {
        for _ in 0..most {
            match listener.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC) {
                Ok((socket, peer)) => self.admit(socket, &peer),
                Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                    self.spare = None;
                    let refused = listener.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC).map(|(socket, _)| {
                        self.refuse(
                            &socket,
                            "the daemon has run out of file descriptors; raise LimitNOFILE or `ulimit -n`",
                        );
                    });
                    self.spare = listener.try_clone().ok();
                    refused?;
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn admit(&self, socket: Socket, peer: &SockAddr) {
        let broker = &self.hub.broker;
        let Some(permit) = broker.admit() else {
            return self.refuse(&socket, &broker.too_many_connections());
        };
        if self.address.transport == Transport::Tcp
            && let Err(error) = socket.set_tcp_nodelay(true).and_then(|()| socket.set_tcp_keepalive(&KEEPALIVE))
        {
            tracing::debug!(%error, "a socket option was refused");
        }
        let peer = peer.as_socket().map(|peer| peer.ip().to_canonical().to_string());
        let (session, dialect) =
            (Packed::new(permit, self.address.scheme(), peer, self.hub.lane, true), self.address.dialect);
        broker.spawn(broker.next_worker(self.hub.lane), move |hub| match dialect {
            Dialect::Lines => lines::serve_stream(hub, socket, session),
            Dialect::Syslog => hub.spawn(syslog::serve_stream(socket, session.open(hub))),
        });
    }

    fn refuse(&self, mut socket: &Socket, cause: &str) {
        static REFUSED: Throttle = Throttle::new();
        self.counters.refused.fetch_add(1, Relaxed);
        if let Some(times) = REFUSED.admit() {
            tracing::warn!(listener = %self.address, cause, times, "a connection was refused");
        }
        if self.address.dialect == Dialect::Lines {
            // Closing with input unread would reset the connection, and might lose the notice.
            let _best_effort = socket.read(&mut [0; 4096]);
            let _best_effort =
                socket.send_with_flags(&Failure::new(ErrorCode::Limit, cause).encode(), libc::MSG_NOSIGNAL);
        }
    }
}
