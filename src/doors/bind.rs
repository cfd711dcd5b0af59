//! Opens listening sockets.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Arc, Weak};

use socket2::{Domain, SockAddr, Socket, Type};

use super::{accept, datagrams, lines, syslog};
use crate::broker::{Hub, ListenerCounters};
use crate::config::{Endpoint, Listener};
use crate::protocol::{Address, Dialect};

const BACKLOG: i32 = 4096;
/// Asked for; the kernel grants at most `net.core.rmem_max`.
const DATAGRAM_BUFFER_BYTES: usize = 8 << 20;

/// A listener that has its address, and is not being served yet.
pub(crate) struct Bound {
    /// With the port that the system chose.
    pub(crate) address: Address,
    pub(crate) counters: Arc<ListenerCounters>,
    socket: Listening,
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

impl Bound {
    pub(crate) fn new(listener: &Listener) -> io::Result<Self> {
        let mut actual = listener.clone();
        let socket = match &mut actual.endpoint {
            Endpoint::Tcp(address) => {
                let socket = bind_ip(address, Type::STREAM)?;
                socket.listen(BACKLOG)?;
                Listening::Streams(socket, None)
            }
            Endpoint::Udp(address) => {
                let socket = bind_ip(address, Type::DGRAM)?;
                socket.set_recv_buffer_size(DATAGRAM_BUFFER_BYTES)?;
                Listening::Datagrams(Arc::new(socket.into()))
            }
            Endpoint::Unix { path, mode } => bind_unix(path, *mode)?,
        };
        let address = actual.address();
        let counters = ListenerCounters {
            url: address.to_string(),
            lane: listener.lane,
            dropped: 0.into(),
            refused: 0.into(),
            socket: if let Listening::Datagrams(socket) = &socket { Arc::downgrade(socket) } else { Weak::new() },
        };
        Ok(Self { address, counters: Arc::new(counters), socket })
    }

    /// Serves until the daemon stops.
    pub(crate) async fn serve(self, hub: Rc<Hub>) {
        let Self { address, counters, socket } = self;
        let outcome = match (socket, address.dialect) {
            (Listening::Streams(socket, _file), _) => accept::serve(&hub, socket, &address, &counters).await,
            (Listening::Datagrams(socket), Dialect::Lines) => {
                datagrams::serve(&hub, &socket, lines::Switchboard::new(socket.clone(), counters)).await
            }
            (Listening::Datagrams(socket), Dialect::Syslog) => datagrams::serve(&hub, &socket, syslog::Messages).await,
        };
        // A daemon that looks alive must not have a dead listener.
        outcome.unwrap_or_else(|error| panic!("the listener {address} failed: {error}"));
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
