//! Stand-ins for a network: a TCP relay that can be cut or frozen, and a UDP relay that loses datagrams.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex};

#[derive(Default)]
struct State {
    /// `None` while it is cut.
    target: Option<String>,
    sockets: Vec<TcpStream>,
    is_frozen: bool,
}

/// It keeps its address while the daemon behind it changes.
pub struct Relay {
    pub url: String,
    state: Arc<(Mutex<State>, Condvar)>,
    /// In both directions.
    pub bytes: Arc<AtomicU64>,
}

impl Relay {
    pub fn to(place: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self {
            url: format!("tcp://{}", listener.local_addr().unwrap()),
            state: Arc::default(),
            bytes: Arc::default(),
        };
        relay.join(place);
        let (state, bytes) = (relay.state.clone(), relay.bytes.clone());
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let own = &mut *state.0.lock().unwrap();
                let Some(far) = own.target.as_ref().and_then(|place| TcpStream::connect(place).ok()) else { continue };
                for [mut from, mut to] in
                    [[&near, &far], [&far, &near]].map(|pair| pair.map(|end| end.try_clone().unwrap()))
                {
                    let (state, bytes, mut buffer) = (state.clone(), bytes.clone(), vec![0; 1 << 16]);
                    to.set_nodelay(true).unwrap();
                    std::thread::spawn(move || {
                        while let Ok(length @ 1..) = from.read(&mut buffer) {
                            drop(state.1.wait_while(state.0.lock().unwrap(), |own| own.is_frozen));
                            bytes.fetch_add(length as u64, Relaxed);
                            let Ok(()) = to.write_all(&buffer[..length]) else { break };
                        }
                        to.shutdown(Shutdown::Both)
                    });
                }
                own.sockets.extend([near, far]);
            }
        });
        relay
    }

    pub fn join(&self, place: &str) {
        self.state.0.lock().unwrap().target = Some(place.to_owned());
    }

    pub fn cut(&self) {
        let state = &mut *self.state.0.lock().unwrap();
        state.target = None;
        state.sockets.drain(..).for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }

    pub fn freeze(&self, is_frozen: bool) {
        self.state.0.lock().unwrap().is_frozen = is_frozen;
        self.state.1.notify_all();
    }
}

/// Returns the address of a relay that loses so many of 100 datagrams each way, and swaps some of the others.
pub fn lossy(place: &str, percent: u64) -> String {
    let (near, target) = (Arc::new(UdpSocket::bind("127.0.0.1:0").unwrap()), place.to_owned());
    let (own, mut clients) = (near.local_addr().unwrap().to_string(), HashMap::<SocketAddr, Arc<UdpSocket>>::new());
    std::thread::spawn(move || {
        pass_on(&near.clone(), percent, |datagram, client| {
            let far = clients.entry(client).or_insert_with(|| {
                let far = Arc::new(UdpSocket::bind("127.0.0.1:0").unwrap());
                far.connect(&target).unwrap();
                let (near, own) = (near.clone(), far.clone());
                std::thread::spawn(move || pass_on(&own, percent, |datagram, _| drop(near.send_to(datagram, client))));
                far
            });
            drop(far.send(datagram));
        })
    });
    own
}

fn pass_on(socket: &UdpSocket, percent: u64, mut send: impl FnMut(&[u8], SocketAddr)) {
    let (mut buffer, mut dice, mut held) = (vec![0; 1 << 16], 7733_u64, None::<(Vec<u8>, SocketAddr)>);
    while let Ok((length, sender)) = socket.recv_from(&mut buffer) {
        assert!(length <= 1400, "a datagram has {length} bytes");
        dice = dice.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        match (dice >> 33) % 100 {
            roll if roll < percent => {}
            99 if percent > 0 && held.is_none() => held = Some((buffer[..length].to_vec(), sender)),
            _ => {
                send(&buffer[..length], sender);
                held.take().into_iter().for_each(|(datagram, sender)| send(&datagram, sender));
            }
        }
    }
}
