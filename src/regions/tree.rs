//! A region's listeners, in the tree along which they report, and telling each its place.

use std::collections::BTreeMap;
use std::net::SocketAddrV4;

use super::datagram::Place;
use super::summary::SILENCE;
use super::{Member, Ticket};
use crate::event::Micros;

const FAN_OUT: usize = 8;
const RESEND_AFTER: Micros = Micros(25_000);

pub(super) struct Listener {
    pub(super) member: Member,
    pub(super) ticket: Ticket,
    pub(super) address: SocketAddrV4,
    /// The first packet that it has not been sent over its connection.
    pub(super) since: u64,
}

/// A place that its listener has yet to confirm.
#[derive(Default)]
struct Unconfirmed {
    version: u64,
    is_sent: bool,
    /// Since the listener last confirmed any.
    resends: i64,
}

#[derive(Default)]
pub(super) struct Tree {
    /// Level by level.
    pub(super) listeners: Vec<Listener>,
    positions: BTreeMap<Ticket, usize>,
    /// As in a summary of them all.
    pub(super) digest: u64,
    version: u64,
    unconfirmed: BTreeMap<Ticket, Unconfirmed>,
    has_unsent: bool,
    resend: Micros,
}

fn parent(position: usize) -> Option<usize> {
    Some(position.checked_sub(1)? / FAN_OUT)
}

fn children(position: usize) -> impl Iterator<Item = usize> {
    (1..=FAN_OUT).map(move |child| position * FAN_OUT + child)
}

fn peers(position: usize) -> impl Iterator<Item = usize> {
    position.checked_sub(1).into_iter().chain([position + 1])
}

impl Tree {
    pub(super) fn root(&self) -> Option<Ticket> {
        self.listeners.first().map(|root| root.ticket)
    }

    pub(super) fn add(&mut self, listener: Listener) {
        self.digest = self.digest.wrapping_add(listener.ticket);
        self.listeners.push(listener);
        self.note_change(self.listeners.len() - 1);
    }

    /// The last one takes its place.
    pub(super) fn remove(&mut self, ticket: Ticket) -> Option<Listener> {
        let position = self.positions.remove(&ticket)?;
        let listener = self.listeners.swap_remove(position);
        self.digest = self.digest.wrapping_sub(ticket);
        self.unconfirmed.remove(&ticket);
        [position, self.listeners.len()].into_iter().for_each(|position| self.note_change(position));
        Some(listener)
    }

    /// The last one changes places with the root.
    pub(super) fn demote_root(&mut self) {
        let last = self.listeners.len() - 1;
        self.listeners.swap(0, last);
        [0, last].into_iter().for_each(|position| self.note_change(position));
    }

    fn note_change(&mut self, position: usize) {
        self.positions.extend(self.listeners.get(position).map(|listener| (listener.ticket, position)));
        (self.version, self.has_unsent) = (self.version + 1, true);
        let affected = [position].into_iter().chain(parent(position)).chain(children(position)).chain(peers(position));
        for listener in affected.filter_map(|position| self.listeners.get(position)) {
            let unconfirmed = self.unconfirmed.entry(listener.ticket).or_default();
            (unconfirmed.version, unconfirmed.is_sent) = (self.version, false);
        }
    }

    pub(super) fn confirm(&mut self, ticket: Ticket, version: u64) {
        match self.unconfirmed.get_mut(&ticket) {
            Some(unconfirmed) if unconfirmed.version > version => unconfirmed.resends = 0,
            _ => _ = self.unconfirmed.remove(&ticket),
        }
    }

    /// Those that have confirmed no place for too long.
    pub(super) fn deaf(&self, now: Micros) -> Vec<Ticket> {
        let all = self.unconfirmed.iter().take_while(|_| now >= self.resend);
        all.filter(|(_, own)| own.resends >= SILENCE.0 / RESEND_AFTER.0).map(|(&ticket, _)| ticket).collect()
    }

    /// Shows `send` the places that are due. Returns when more may be.
    pub(super) fn transmit(&mut self, now: Micros, mut send: impl FnMut(SocketAddrV4, Place)) -> Option<Micros> {
        let is_time = now >= self.resend;
        if std::mem::take(&mut self.has_unsent) || is_time {
            for (&ticket, unconfirmed) in self.unconfirmed.iter_mut().filter(|(_, own)| is_time || !own.is_sent) {
                (unconfirmed.is_sent, unconfirmed.resends) = (true, unconfirmed.resends + i64::from(is_time));
                let (position, at) = (self.positions[&ticket], |position| self.listeners.get(position));
                let Listener { address, since, .. } = self.listeners[position];
                let place = Place {
                    ticket,
                    version: unconfirmed.version,
                    since,
                    parent: parent(position).and_then(at).map(|parent: &Listener| parent.address),
                    children: children(position).filter_map(at).map(|child| (child.ticket, child.address)).collect(),
                    peers: peers(position).filter_map(at).map(|peer| peer.address).collect(),
                };
                send(address, place);
            }
            self.resend = if is_time { now.plus(RESEND_AFTER) } else { self.resend };
        }
        (!self.unconfirmed.is_empty()).then_some(self.resend)
    }
}
