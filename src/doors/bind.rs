//! Opens listening sockets, or takes those that a service manager has opened.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Arc, Weak};

use socket2::{Domain, SockAddr, Socket, Type};
use tokio::runtime::Handle;

use super::accept::Entrance;
use super::{Services, accept, datagrams, lines, syslog};
use crate::broker::{Hub, ListenerCounters};
use crate::config::{Endpoint, Listener};
use crate::protocol::{Address, Dialect, Transport};

const BACKLOG: i32 = 4096;
/// Asked for; the kernel grants at most `net.core.rmem_max`.
const DATAGRAM_BUFFER_BYTES: usize = 8 << 20;

/// A listener that has its address, and is not being served yet.
pub(crate) struct Bound {
    entrance: Entrance,
    socket: Listening,
}

/// A socket that was open when the daemon started.
pub(crate) struct Inherited {
    pub(crate) endpoint: Endpoint,
    socket: Socket,
}

enum Listening {
    Streams(Socket, Option<SocketFile>),
    Datagrams(Arc<UdpSocket>),
}

/// Removes a Unix socket's file when the listener goes.
struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        if let Err(error) = std::fs::remove_file(&self.0) {
            tracing::debug!(path = %self.0.display(), %error, "the socket's file was not removed");
        }
    }
}

impl Inherited {
    pub(crate) fn new(descriptor: OwnedFd) -> io::Result<Self> {
        let socket = Socket::from(descriptor);
        let (address, kind) = (socket.local_addr()?, socket.r#type()?);
        let is_listening = kind == Type::STREAM && socket.is_listener()?;
        let endpoint = match (address.as_socket(), address.as_pathname()) {
            (Some(address), _) if is_listening => Endpoint::Tcp(address),
            (Some(address), _) if kind == Type::DGRAM => Endpoint::Udp(address),
            (_, Some(path)) if is_listening => Endpoint::Unix { path: path.to_owned(), mode: 0 },
            _ => {
                return Err(io::Error::other(
                    "only TCP, UDP and Unix stream sockets with a path will do, and Accept=no",
                ));
            }
        };
        socket.set_nonblocking(true).map(|()| Self { endpoint, socket })
    }
}

impl Bound {
    /// `position` is among the configured listeners. It takes a socket from `inherited`, if one fits.
    pub(crate) fn new(
        listener: &Listener,
        position: Option<usize>,
        inherited: &mut Vec<Inherited>,
    ) -> io::Result<Self> {
        let mut actual = listener.clone();
        let found = inherited.iter().position(|found| listener.endpoint.fits(&found.endpoint));
        let socket = match (&mut actual.endpoint, found.map(|at| inherited.remove(at).socket)) {
            (Endpoint::Udp(address), socket) => {
                let socket = socket.map_or_else(|| bind_ip(address, Type::DGRAM), Ok)?;
                socket.set_recv_buffer_size(DATAGRAM_BUFFER_BYTES)?;
                Listening::Datagrams(Arc::new(socket.into()))
            }
            (_, Some(socket)) => Listening::Streams(socket, None),
            (Endpoint::Tcp(address) | Endpoint::Tls(address), None) => {
                let socket = bind_ip(address, Type::STREAM)?;
                socket.listen(BACKLOG)?;
                Listening::Streams(socket, None)
            }
            (Endpoint::Unix { path, mode }, None) => bind_unix(path, *mode)?,
        };
        let address = actual.address();
        let counters = ListenerCounters {
            url: address.to_string(),
            lane: listener.lane,
            dropped: 0.into(),
            refused: 0.into(),
            socket: if let Listening::Datagrams(socket) = &socket { Arc::downgrade(socket) } else { Weak::new() },
        };
        Ok(Self {
            entrance: Entrance {
                address,
                counters: Arc::new(counters),
                listener: position,
                handshakes: None,
                lobby: Default::default(),
                services: None,
            },
            socket,
        })
    }

    /// With the port that the system chose.
    pub(crate) fn address(&self) -> &Address {
        &self.entrance.address
    }

    pub(crate) fn counters(&self) -> &Arc<ListenerCounters> {
        &self.entrance.counters
    }

    /// Serves until the daemon stops. With TLS it needs somewhere for its `handshakes`.
    pub(crate) async fn serve(self, hub: Rc<Hub>, handshakes: Option<Handle>, services: Arc<Services>) {
        let handshakes = handshakes.filter(|_| self.entrance.address.transport == Transport::Tls);
        let entrance = Arc::new(Entrance { handshakes, services: Some(services), ..self.entrance });
        let outcome = match (self.socket, entrance.address.dialect) {
            (Listening::Streams(socket, _file), _) => accept::serve(&hub, socket, &entrance).await,
            (Listening::Datagrams(socket), Dialect::Lines) => {
                let switchboard = lines::Switchboard::new(socket.clone(), entrance.clone());
                datagrams::serve(&hub, &socket, &entrance, switchboard).await
            }
            (Listening::Datagrams(socket), _) => datagrams::serve(&hub, &socket, &entrance, syslog::Messages).await,
        };
        // A daemon that looks alive must not have a dead listener.
        outcome.unwrap_or_else(|error| panic!("the listener {} failed: {error}", entrance.address));
    }
}

/// Binds, and puts the chosen port into `address`.
fn bind_ip(address: &mut SocketAddr, kind: Type) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(*address), kind.nonblocking(), None)?;
    // For TCP this allows a quick restart. For UDP it would let two daemons share the port.
    socket.set_reuse_address(kind == Type::STREAM)?;
    socket.bind(&(*address).into())?;
    *address = socket.local_addr()?.as_socket().unwrap_or(*address);
    Ok(socket)
}

/// Replaces a socket that nobody answers on, and nothing else.
fn bind_unix(path: &Path, mode: u32) -> io::Result<Listening> {
    let address = SockAddr::unix(path)?;
    let new_socket = || Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None);
    if std::fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket())
        && new_socket()?.connect(&address).is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
    {
        std::fs::remove_file(path)?;
    }
    let socket = new_socket()?;
    socket.bind(&address)?;
    let file = SocketFile(path.to_owned());
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(mode))?;
    socket.listen(BACKLOG)?;
    Ok(Listening::Streams(socket, Some(file)))
}
