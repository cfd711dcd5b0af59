//! A member that gets its packets from the group: repair between neighbours, and combining their reports.

use std::collections::BTreeMap;
use std::net::SocketAddrV4;

use bytes::Bytes;

use super::datagram::{Body, Place};
use super::summary::{Summary, Wait};
use super::{LEAD, Ticket};
use crate::event::Micros;
use crate::repair::{Reorder, Stretch};

/// The packets that it holds unread. One that is further behind the fastest falls back.
const CAPACITY: usize = 4 * LEAD as usize;

/// It reports after so many packets, or this long after any other change.
const REPORT_PACKETS: u64 = 8;
const REPORT_DELAY: Micros = Micros(5000);

/// A packet may be this late, and not be lost.
const REORDERING: Micros = Micros(1000);
const SHORTEST_ROUND: Micros = Micros(2000);
const LONGEST_ROUND: Micros = Micros(50_000);
const MOST_STRETCHES: usize = 64;
const MOST_REPAIRS: usize = 128;

/// The root asks the daemon for what so many rounds have not brought. Another does so after so many without progress.
const ROOT_ROUNDS: usize = 3;
const OTHERS_ROUNDS: usize = 24;

/// After this long without progress it falls back.
const STUCK: Micros = Micros(1_500_000);

struct Child {
    ticket: Ticket,
    address: SocketAddrV4,
    summary: Option<Summary>,
    wait: Wait,
}

/// Lasts for as long as packets are missing.
struct Search {
    next_round: Micros,
    /// How far it had heard at each of the last rounds, the earliest first.
    ends: [u64; ROOT_ROUNDS],
    /// The first that is missing, since when, and for how many rounds.
    first: (u64, Micros, usize),
}

pub(super) struct Listening {
    ticket: Ticket,
    version: u64,
    parent: Option<SocketAddrV4>,
    children: Vec<Child>,
    /// Its children and its peers.
    others: Vec<SocketAddrV4>,
    /// `None` for a packet that comes over the connection.
    arrivals: Reorder<Option<Bytes>>,
    /// For its neighbours.
    kept: BTreeMap<u64, Bytes>,
    seen: u64,
    trip: Micros,
    is_straggling: bool,
    search: Option<Search>,
    rounds: usize,
    told: Summary,
    report: Option<Micros>,
}

impl Listening {
    pub(super) fn new(place: Place, now: Micros) -> Self {
        let (parent, children, others, kept, trip, search, told, report) = Default::default();
        let mut listening = Self {
            ticket: place.ticket,
            version: 0,
            parent,
            children,
            others,
            arrivals: Reorder::new(place.since, CAPACITY),
            kept,
            seen: place.since,
            trip,
            is_straggling: false,
            search,
            rounds: 0,
            told,
            report,
        };
        listening.take_place(place, now);
        listening
    }

    pub(super) fn take_place(&mut self, place: Place, now: Micros) {
        if place.version <= self.version {
            return;
        }
        (self.version, self.parent, self.report) = (place.version, place.parent, Some(now));
        self.others = place.children.iter().map(|child| child.1).chain(place.peers).collect();
        let mut old = std::mem::take(&mut self.children);
        let child = |(ticket, address)| {
            let known = old.extract_if(.., |child| child.ticket == ticket).next();
            known.unwrap_or(Child { ticket, address, summary: None, wait: Wait::default() })
        };
        self.children = place.children.into_iter().map(child).collect();
    }

    pub(super) fn packet(&mut self, n: u64) -> Option<Bytes> {
        while self.arrivals.next() < n && self.arrivals.pop().is_some() {}
        if self.arrivals.next() < n {
            self.arrivals.skip_to(n);
        }
        self.arrivals.get(n)?.clone()
    }

    pub(super) fn into_packets(mut self) -> Vec<(u64, Bytes)> {
        let numbered = (self.arrivals.next()..).zip(std::iter::from_fn(|| self.arrivals.pop()));
        numbered.filter_map(|(n, packet)| Some((n, packet?))).collect()
    }

    /// Tells whether it has more packets in a row than before.
    pub(super) fn receive(
        &mut self,
        body: Body<'_>,
        (datagram, from): (&[u8], SocketAddrV4),
        now: Micros,
        mut send: impl FnMut(SocketAddrV4, &[u8]),
    ) -> bool {
        let whole = self.arrivals.whole();
        match body {
            Body::Data { n, content } => {
                let datagram = Bytes::copy_from_slice(datagram);
                self.is_straggling |= n >= self.arrivals.limit();
                self.arrivals.insert(n, || content.map(|_| datagram.clone()));
                self.kept.insert(n, datagram);
                (self.kept.len() > CAPACITY).then(|| self.kept.pop_first());
                if n >= self.seen {
                    self.hear_of(n.saturating_add(1), false, now);
                }
            }
            Body::Beat { base, end, trip } => {
                (self.kept, self.trip) = (self.kept.split_off(&base), trip.clamp(Micros(0), STUCK));
                self.arrivals.expect(end);
                self.hear_of(end, true, now);
                self.report = Some(now);
            }
            Body::Report { ticket, summary } => {
                if let Some(child) = self.children.iter_mut().find(|own| (own.ticket, own.address) == (ticket, from)) {
                    (child.summary, child.wait) = (Some(summary), Wait::default());
                }
            }
            // Anybody could repeat a NAK in another's name.
            Body::Nak { missing } if self.parent == Some(from) || self.others.contains(&from) => {
                let kept = |&(first, count): &Stretch| self.kept.range(first..first.saturating_add(count.into()));
                missing.iter().flat_map(kept).take(MOST_REPAIRS).for_each(|(_, datagram)| send(from, datagram));
            }
            _ => {}
        }
        self.arrivals.whole() > whole
    }

    fn hear_of(&mut self, end: u64, is_beat: bool, now: Micros) {
        self.seen = self.seen.max(end);
        self.children.iter_mut().for_each(|child| child.wait.begin(is_beat, now));
    }

    fn summary(&self, taken: u64, now: Micros) -> Summary {
        let mut summary = Summary {
            digest: self.ticket,
            whole: self.arrivals.whole(),
            seen: self.seen,
            has_holes: self.search.is_some() && !self.is_straggling,
            limit: taken.saturating_add(LEAD),
            stragglers: Vec::from_iter(self.is_straggling.then_some(self.ticket)),
        };
        for child in &self.children {
            child.summary.iter().for_each(|own| summary.add(own, child.wait.is_late(now, self.trip)));
            child.wait.is_vain(now).then(|| summary.name(child.ticket));
        }
        summary
    }

    /// `send` is shown each with its address, or with `None` for the daemon's.
    pub(super) fn transmit(
        &mut self,
        taken: u64,
        now: Micros,
        mut send: impl FnMut(Option<SocketAddrV4>, Body<'_>),
    ) -> Option<Micros> {
        self.seek(now, &mut send);
        let summary = self.summary(taken, now);
        if summary.seen >= self.told.seen.saturating_add(REPORT_PACKETS) || self.report.is_some_and(|due| now >= due) {
            (self.told, self.report) = (summary.clone(), None);
            send(self.parent, Body::Report { ticket: self.ticket, summary });
        } else if summary != self.told {
            self.report.get_or_insert(now.plus(REPORT_DELAY));
        }
        self.search.iter().map(|search| search.next_round).chain(self.report).min()
    }

    /// In each round it asks one neighbour for all that is missing, and every other time that is its parent.
    fn seek(&mut self, now: Micros, send: &mut impl FnMut(Option<SocketAddrV4>, Body<'_>)) {
        let (whole, end) = (self.arrivals.whole(), self.arrivals.end());
        if whole == end {
            self.search = None;
            return;
        }
        let first = (whole, now, 0);
        let search = self.search.get_or_insert(Search { next_round: now.plus(REORDERING), ends: [0; _], first });
        if now < search.next_round {
            return;
        }
        search.first = if search.first.0 == whole { (whole, search.first.1, search.first.2 + 1) } else { first };
        self.is_straggling |= now.minus(search.first.1) >= STUCK;
        let is_idle = self.is_straggling || search.first.2 >= OTHERS_ROUNDS;
        let round = if is_idle { LONGEST_ROUND } else { self.trip.clamp(SHORTEST_ROUND, LONGEST_ROUND) };
        (search.next_round, self.rounds) = (now.plus(round), self.rounds + 1);

        let other = |turn: usize| turn.checked_rem(self.others.len()).map(|at| self.others[at]);
        let neighbour = match self.parent {
            Some(_) if self.rounds.is_multiple_of(2) => other(self.rounds / 2).or(self.parent),
            parent => parent.or(other(self.rounds)),
        };
        let mut missing = self.arrivals.missing(MOST_STRETCHES);
        send(neighbour, Body::Nak { missing: missing.clone() });
        if neighbour.is_some() && (self.parent.is_none() || search.first.2 >= OTHERS_ROUNDS) {
            missing.retain(|&(first, _)| first < search.ends[0]);
            (!missing.is_empty()).then(|| send(None, Body::Nak { missing }));
        }
        search.ends.rotate_left(1);
        search.ends[ROOT_ROUNDS - 1] = end;
    }
}
