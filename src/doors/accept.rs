//! Accepts TCP, TLS and Unix connections, and gives each to a thread of its lane.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use socket2::{SockAddr, Socket, TcpKeepalive};
use tokio::io::Interest;
use tokio::runtime::Handle;

use super::link::Link;
use super::{Services, handshake, http, lines, mqtt, syslog};
use crate::broker::{Broker, Caller, ConnectionPermit, Hub, ListenerCounters, Packed, Pass, Phase, Throttle, Visitor};
use crate::protocol::{Address, Dialect, ErrorCode, Failure, Transport};
use crate::sys::{self, Watched};
use crate::tls;

/// Connections that are accepted between two chances for other work.
const SLICE_CONNECTIONS: usize = 32;
const RETRY: Duration = Duration::from_millis(100);
/// A peer that has vanished is noticed within a minute.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(10)).with_retries(3);

/// A listener, as each of its connections needs to know it.
pub(super) struct Entrance {
    pub(super) address: Address,
    pub(super) counters: Arc<ListenerCounters>,
    /// Its position among the configured ones. `None` for the control socket.
    pub(super) listener: Option<usize>,
    /// With TLS, where handshakes run.
    pub(super) handshakes: Option<Handle>,
    /// With HTTP, the subscriptions that wait for their next page.
    pub(super) lobby: http::Lobby,
    /// It is there once the listener is being served.
    pub(super) services: Option<Arc<Services>>,
}

struct Acceptor<'a> {
    broker: &'a Arc<Broker>,
    entrance: &'a Arc<Entrance>,
    /// Given up when descriptors run out, so that a waiting client can be told why.
    spare: Option<Socket>,
}

pub(super) async fn serve(hub: &Hub, socket: Socket, entrance: &Arc<Entrance>) -> io::Result<()> {
    static FAILED: Throttle = Throttle::new();
    let mut acceptor = Acceptor { broker: &hub.broker, entrance, spare: socket.try_clone().ok() };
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
                    tracing::warn!(listener = %entrance.address, %error, times, "accepting failed");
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
                Ok((socket, peer)) => self.admit(socket, peer),
                Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                    self.spare = None;
                    let refused = listener.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC).map(|(socket, peer)| {
                        let cause = "the daemon has run out of file descriptors; raise LimitNOFILE or `ulimit -n`";
                        self.entrance.refuse(&socket, &peer, &Failure::new(ErrorCode::Limit, cause));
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

    fn admit(&self, socket: Socket, peer: SockAddr) {
        let (broker, entrance) = (self.broker, self.entrance);
        let is_unix = entrance.address.transport == Transport::Unix;
        let caller = Caller {
            listener: entrance.listener,
            peer: peer.as_socket().map(|peer| peer.ip().to_canonical()),
            unix_user: is_unix.then(|| sys::peer_user(socket.as_fd()).ok()).flatten(),
            certificate: Box::default(),
        };
        let mut pass = Pass::new(broker, caller);
        if let Some(failure) = pass.barrier() {
            return entrance.refuse(&socket, &peer, failure);
        }
        let Some(permit) = entrance.listener.map_or_else(|| Some(broker.admit_own()), |_| broker.admit()) else {
            return entrance.refuse(&socket, &peer, &Failure::new(ErrorCode::Limit, broker.too_many_connections()));
        };
        if !is_unix && let Err(error) = socket.set_tcp_nodelay(true).and_then(|()| socket.set_tcp_keepalive(&KEEPALIVE))
        {
            tracing::debug!(%error, "a socket option was refused");
        }
        let Some((handshakes, listener)) = entrance.handshakes.as_ref().zip(entrance.listener) else {
            return entrance.open(broker, (socket, Link::default()), permit, pass);
        };
        let config =
            broker.edition().listeners[listener].tls.clone().expect("a daemon's TLS listener has a certificate");
        let (broker, entrance) = (broker.clone(), entrance.clone());
        handshakes.spawn(async move {
            let plain = || {
                entrance.notice(&Failure::new(
                    ErrorCode::Denied,
                    format!("this listener needs TLS; use {}://", entrance.address.scheme()),
                ))
            };
            match handshake::shake(socket, (config, plain), broker.limits.login).await {
                Ok(Some((socket, tunnel))) => {
                    let names = tunnel.peer_certificate().map(tls::names_in).unwrap_or_default();
                    pass.change_caller(|caller| caller.certificate = names.into());
                    entrance.open(&broker, (socket, Link::over(tunnel)), permit, pass);
                }
                Ok(None) => {}
                Err(error) => entrance.note_refusal(&peer, &format!("the TLS handshake failed: {error}")),
            }
        });
    }
}

impl Entrance {
    pub(super) fn open(
        self: &Arc<Self>,
        broker: &Arc<Broker>,
        (socket, link): (Socket, Link),
        permit: ConnectionPermit,
        pass: Pass,
    ) {
        let (door, dialect) = (self.address.scheme(), self.address.dialect);
        if dialect == Dialect::Http {
            return http::serve((socket, link), (Visitor::new(broker.clone(), pass, door), permit), self.clone());
        }
        let session = Packed::new(broker, permit, door, pass, true);
        let services = self.services.clone().expect("it is being served");
        broker.spawn(broker.next_worker(session.lane()), move |hub| match dialect {
            Dialect::Syslog => hub.spawn(syslog::serve_stream((socket, link), session.open(hub))),
            Dialect::Mqtt => mqtt::serve(hub, (socket, link), session, services.office.clone()),
            _ => lines::serve_stream(hub, (socket, link), session, services),
        });
    }

    /// All that a client is sent which is turned away. One of MQTT has yet to say which version it reads.
    fn notice(&self, failure: &Failure) -> Vec<u8> {
        match self.address.dialect {
            Dialect::Http => http::refusal(failure),
            Dialect::Mqtt => Vec::new(),
            _ => failure.encode(),
        }
    }

    fn note_refusal(&self, peer: &SockAddr, cause: &str) {
        static REFUSED: Throttle = Throttle::new();
        self.counters.refused.fetch_add(1, Relaxed);
        if let Some(times) = REFUSED.admit() {
            let peer = peer.as_socket().map(|peer| peer.ip().to_canonical().to_string());
            tracing::warn!(listener = %self.address, peer, cause, times, "a connection was refused");
        }
    }

    fn refuse(&self, mut socket: &Socket, peer: &SockAddr, failure: &Failure) {
        self.note_refusal(peer, &failure.message);
        if self.address.dialect != Dialect::Syslog && self.handshakes.is_none() {
            // Closing with input unread would reset the connection, and might lose the notice.
            let _best_effort = socket.read(&mut [0; 4096]);
            let _best_effort = socket.send_with_flags(&self.notice(failure), libc::MSG_NOSIGNAL);
        }
    }
}
