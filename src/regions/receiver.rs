//! A member's side of its region's datagrams. It asks to listen until it may, and again after each fall back.

use std::net::SocketAddrV4;

use bytes::Bytes;

use super::Ticket;
use super::datagram::{Body, Seal};
use super::listening::Listening;
use crate::event::Micros;

const FIRST_RETRY: Micros = Micros(20_000);
const LONGEST_RETRY: Micros = Micros(5_000_000);

/// One that has fallen back stays on its connection for this long.
const REST: Micros = Micros(1_000_000);

enum Standing {
    /// All packets come over its connection.
    Direct {
        knock: Micros,
        retry: Micros,
        hears: bool,
        is_resting: bool,
    },
    Listening(Box<Listening>),
}

pub(crate) struct Receiver {
    pub(crate) group: SocketAddrV4,
    pub(crate) daemon: SocketAddrV4,
    seal: Seal,
    ticket: Ticket,
    /// The next packet that its reader needs.
    taken: u64,
    standing: Standing,
}

impl Receiver {
    pub(super) fn new([group, daemon]: [SocketAddrV4; 2], seal: Seal, ticket: Ticket, taken: u64) -> Self {
        let standing = Standing::Direct { knock: Micros(0), retry: FIRST_RETRY, hears: false, is_resting: false };
        Self { group, daemon, seal, ticket, taken, standing }
    }

    /// Stops listening, and returns the packets that it has in a row.
    pub(super) fn fall_back(&mut self, ticket: Ticket, now: Micros) -> Vec<(u64, Bytes)> {
        self.ticket = ticket;
        let direct = Standing::Direct { knock: now.plus(REST), retry: FIRST_RETRY, hears: false, is_resting: true };
        match std::mem::replace(&mut self.standing, direct) {
            Standing::Listening(listening) => listening.into_packets(),
            Standing::Direct { .. } => Vec::new(),
        }
    }

    /// Notes that its reader needs the packet `n` next, and returns that if it has it.
    pub(super) fn packet(&mut self, n: u64) -> Option<Bytes> {
        self.taken = n;
        let Standing::Listening(listening) = &mut self.standing else { return None };
        listening.packet(n)
    }

    /// `send` is shown the answers. Tells whether its reader may be able to go on.
    pub(crate) fn receive(
        &mut self,
        (datagram, from): (&[u8], SocketAddrV4),
        now: Micros,
        mut send: impl FnMut(SocketAddrV4, &[u8]),
    ) -> bool {
        match (self.seal.open(datagram), &mut self.standing) {
            (Some(Body::Place { place }), standing) if place.ticket == self.ticket => {
                send(self.daemon, &self.seal.write(&Body::Placed { ticket: self.ticket, version: place.version }));
                match standing {
                    Standing::Listening(listening) => listening.take_place(place, now),
                    Standing::Direct { .. } => *standing = Standing::Listening(Box::new(Listening::new(place, now))),
                }
            }
            // Only the group carries beats.
            (Some(Body::Beat { .. }), Standing::Direct { knock, retry, hears: hears @ false, is_resting: false }) => {
                (*knock, *retry, *hears) = (now, FIRST_RETRY, true);
            }
            (Some(body), Standing::Listening(listening)) => {
                return listening.receive(body, (datagram, from), now, send);
            }
            _ => {}
        }
        false
    }

    /// Shows `send` the datagrams that are due. Returns when more may be.
    pub(crate) fn transmit(&mut self, now: Micros, mut send: impl FnMut(SocketAddrV4, &[u8])) -> Option<Micros> {
        let mut send =
            |to: Option<SocketAddrV4>, body: Body<'_>| send(to.unwrap_or(self.daemon), &self.seal.write(&body));
        match &mut self.standing {
            Standing::Listening(listening) => listening.transmit(self.taken, now, send),
            Standing::Direct { knock, retry, hears, is_resting } => {
                if now >= *knock {
                    send(None, Body::Knock { ticket: self.ticket, taken: self.taken, hears: *hears });
                    (*knock, *retry, *is_resting) =
                        (now.plus(*retry), LONGEST_RETRY.min(Micros(retry.0 * 3 / 2)), false);
                }
                Some(*knock)
            }
        }
    }
}
