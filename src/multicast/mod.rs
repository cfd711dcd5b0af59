//! Gives the [regions](crate::regions) their socket, their events and their members' connections.

mod seat;
mod task;

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::sync::Arc;
use std::task::Waker;

use hashbrown::HashMap;
use socket2::SockRef;
use tokio::sync::{mpsc, oneshot};

pub(crate) use seat::Seat;

use crate::broker::{Broker, Caller, Charge, Packed, Pass};
use crate::config::{self, Network};
use crate::engine::Filter;
use crate::event::LaneId;
use crate::expr::Expr;
use crate::regions::{Caster, Layout, Member};
use crate::sys::{self, PriorityMutex};

/// Asked for; the kernel grants at most `net.core.wmem_max`.
const BUFFER_BYTES: usize = 8 << 20;

/// Packets may take this part of `limits.memory`.
const MEMORY_PARTS: usize = 4;

pub(crate) struct Multicast {
    lane: LaneId,
    shared: PriorityMutex<Shared>,
    requests: mpsc::UnboundedSender<Request>,
}

struct Shared {
    caster: Caster,
    public: Filter,
    /// One for each seat.
    wakers: HashMap<Member, Waker>,
    charge: Charge,
}

impl Shared {
    /// Shows the broker its memory and its counters.
    fn account(&mut self, broker: &Broker) {
        self.charge.resize(self.caster.held_bytes());
        *broker.multicast.lock() = Some(self.caster.status());
    }
}

/// Takes effect at one point in the order.
struct Request {
    member: Member,
    change: Change,
    /// Is dropped then.
    _done: oneshot::Sender<()>,
}

enum Change {
    Subscribe { id: String, filter: Filter, text: String },
    Unsubscribe(String),
    Dismiss,
    Forget,
}

/// The daemon's socket.
pub(crate) fn bind(Network { interface, port, ttl, .. }: &Network) -> io::Result<UdpSocket> {
    let known = sys::interfaces()?;
    let is_meant = |(name, address): &&(String, Ipv4Addr)| name == interface || interface.parse() == Ok(*address);
    let Some(&(_, address)) = known.iter().find(is_meant) else {
        let known: Vec<_> = known.iter().map(|(name, address)| format!("{name} ({address})")).collect();
        return Err(io::Error::other(format!("the interfaces with an IPv4 address are {}", known.join(", "))));
    };
    let socket = UdpSocket::bind(SocketAddrV4::new(address, *port))?;
    let options = SockRef::from(&socket);
    options.set_multicast_if_v4(&address)?;
    options.set_multicast_ttl_v4(*ttl)?;
    options.set_send_buffer_size(BUFFER_BYTES)?;
    options.set_recv_buffer_size(BUFFER_BYTES)?;
    socket.set_nonblocking(true).map(|()| socket)
}

impl Multicast {
    pub(crate) fn start(
        broker: &Arc<Broker>,
        settings: &config::Multicast,
        socket: UdpSocket,
    ) -> io::Result<Arc<Self>> {
        let std::net::SocketAddr::V4(address) = socket.local_addr()? else { unreachable!("it is bound to one") };
        let (groups, lane) = (settings.network.groups.clone(), settings.lane);
        tracing::info!(%address, groups = %format_args!("{}-{}", groups.start(), groups.end()), "multicasting");
        let layout = Layout { address, groups, memory_bytes: broker.limits.memory_bytes / MEMORY_PARTS };
        let caster = Caster::new(layout, &sys::random_bytes::<32>());
        let mut shared =
            Shared { caster, public: settings.public.clone(), wakers: HashMap::new(), charge: broker.charge() };
        shared.account(broker);
        let (requests, requested) = mpsc::unbounded_channel();
        let multicast = Arc::new(Self { lane, shared: PriorityMutex::new(shared), requests });
        let (own, pass) = (multicast.clone(), Pass::new(broker, Caller::default()));
        let session = Packed::new(broker, broker.admit_own(), "multicast", pass, false).unannounced();
        broker.spawn(broker.next_worker(lane), move |hub| {
            hub.spawn(task::run(session.open(hub), own, socket, requested))
        });
        Ok(multicast)
    }

    /// Follows a reload. Without `settings`, nothing more goes to the groups.
    pub(crate) fn follow(&self, settings: Option<&config::Multicast>) {
        self.shared.lock().public = settings.map_or(Filter::new(Expr::Constant(false)), |own| own.public.clone());
    }

    /// Asks at once. What it returns ends when that is done.
    fn request(&self, member: Member, change: Change) -> impl Future<Output = ()> + use<> {
        let (_done, outcome) = oneshot::channel();
        let _the_daemon_is_stopping = self.requests.send(Request { member, change, _done });
        async move { _ = outcome.await }
    }
}
