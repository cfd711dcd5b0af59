//! Runs a region's receiver on a thread of its own, so that it answers its neighbours while the program is busy.

use std::future::poll_fn;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};
use std::time::Instant;

use socket2::{Domain, SockRef, Socket, Type};
use tokio::net::UdpSocket;
use tokio::sync::Notify;

use super::datagrams::{BUFFER_BYTES, DATAGRAM_BYTES};
use crate::event::Micros;
use crate::regions::Receiver;
use crate::sys::poll_datagrams;

const TURN_DATAGRAMS: usize = 32;

/// What the client and the thread share, for one region.
pub(super) struct Station {
    state: Mutex<State>,
    began: Instant,
    /// The reader may be able to go on.
    pub(super) news: Notify,
}

#[derive(Default)]
pub(super) struct State {
    /// The thread ends when there is none.
    pub(super) receiver: Option<Receiver>,
    thread: Option<Waker>,
}

impl State {
    /// After a change to the receiver.
    pub(super) fn wake(&mut self) {
        self.thread.take().into_iter().for_each(Waker::wake);
    }
}

/// One for the group and one of its own, on the interface that leads to the daemon.
fn open_sockets(group: SocketAddrV4, daemon: SocketAddrV4) -> io::Result<[Socket; 2]> {
    let probe = std::net::UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    probe.connect(daemon)?;
    let SocketAddr::V4(own) = probe.local_addr()? else { unreachable!("it is bound to one") };
    let open = |address: SocketAddrV4| {
        let socket = Socket::new(Domain::IPV4, Type::DGRAM.nonblocking(), None)?;
        socket.set_reuse_address(address == group)?;
        socket.set_recv_buffer_size(BUFFER_BYTES)?;
        socket.bind(&address.into()).map(|()| socket)
    };
    let sockets = [open(group)?, open(SocketAddrV4::new(*own.ip(), 0))?];
    sockets[0].join_multicast_v4(group.ip(), own.ip()).map(|()| sockets)
}

impl Station {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), began: Instant::now(), news: Notify::new() })
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn now(&self) -> Micros {
        Micros::from_duration(self.began.elapsed())
    }

    /// Joins the group of its receiver.
    pub(super) fn start(self: &Arc<Self>) -> io::Result<()> {
        let Some((group, daemon)) = self.lock().receiver.as_ref().map(|own| (own.group, own.daemon)) else {
            return Ok(());
        };
        let (station, [group, own]) = (self.clone(), open_sockets(group, daemon)?);
        let run = move || -> io::Result<()> {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
                station.listen([UdpSocket::from_std(group.into())?, UdpSocket::from_std(own.into())?]).await;
                Ok(())
            })
        };
        std::thread::Builder::new().name("harken-group".to_owned()).spawn(run).map(drop)
    }

    async fn listen(&self, sockets: [UdpSocket; 2]) {
        let (mut alarm, mut buffer) = (pin!(tokio::time::sleep_until(self.began.into())), [0; DATAGRAM_BYTES]);
        let send = |to: SocketAddrV4, datagram: &[u8]| {
            let _a_failure_counts_as_loss = SockRef::from(&sockets[1]).send_to(datagram, &to.into());
        };
        poll_fn(|context| {
            let (mut state, now, mut has_news, mut has_more) = (self.lock(), self.now(), false, false);
            let Some(receiver) = &mut state.receiver else { return Poll::Ready(()) };
            for socket in &sockets {
                has_more |= poll_datagrams(socket, context, (&mut buffer, TURN_DATAGRAMS), |datagram, from| {
                    has_news |= receiver.receive((datagram, from), now, send);
                });
            }
            let due = receiver.transmit(now, send).map(|due| (self.began + due.duration()).into());
            state.thread = Some(context.waker().clone());
            drop(state);
            has_news.then(|| self.news.notify_one());
            if let Some(due) = due.filter(|&due| due < alarm.deadline() || alarm.is_elapsed()) {
                alarm.as_mut().reset(due);
            }
            if has_more || (due.is_some() && alarm.as_mut().poll(context).is_ready()) {
                context.waker().wake_by_ref();
            }
            Poll::Pending
        })
        .await;
    }
}
