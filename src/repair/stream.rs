//! One end of a reliable session: bytes in both directions, in order and once.

use std::collections::{BTreeSet, VecDeque};

use super::{Body, Pace, Packet, Reorder, Stretch};
use crate::event::Micros;
use crate::event::codec::Raw;

/// With its header it fits the 1,280 bytes that every IPv6 path carries.
const PIECE_BYTES: usize = 1200;
/// Pieces that either end holds.
const WINDOW: usize = 1024;
const MOST_STRETCHES: usize = 96;
const GUESSED_TRIP: Micros = Micros(10_000);
const SHORTEST_PROBE: i64 = 2000;
/// An idle end is heard from this often, and is given up after [`SILENCE`].
const HEARTBEAT: Micros = Micros(3_000_000);
const LONGEST_PROBE: i64 = 500_000;
const SILENCE: Micros = Micros(30_000_000);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Closed,
    Silent,
}

struct Piece {
    bytes: Box<[u8]>,
    sent: Micros,
}

pub(crate) struct Stream {
    session: u64,
    /// From `base` on. Those before `next` have been sent.
    pieces: VecDeque<Piece>,
    base: u64,
    next: u64,
    /// What the other end last said.
    end: u64,
    limit: u64,
    wanted: BTreeSet<u64>,
    pace: Pace,
    /// When it last sent something that gets an answer, and how many heartbeats have brought no progress.
    asked: Micros,
    probes: u32,
    arrivals: Reorder<Box<[u8]>>,
    /// `Some` while it owes an answer, with the stamp for that.
    owed: Option<Option<Micros>>,
    told_limit: u64,
    heard: Micros,
    is_closed: bool,
    datagram: Vec<u8>,
}

impl Stream {
    pub(crate) fn new(session: u64, now: Micros) -> Self {
        Self {
            session,
            pieces: VecDeque::new(),
            base: 0,
            next: 0,
            end: 0,
            limit: WINDOW as u64,
            wanted: BTreeSet::new(),
            pace: Pace::new(WINDOW / 2, GUESSED_TRIP),
            asked: now,
            probes: 0,
            arrivals: Reorder::new(0, WINDOW),
            owed: None,
            told_limit: WINDOW as u64,
            heard: now,
            is_closed: false,
            datagram: Vec::new(),
        }
    }

    /// How many bytes it would take now. It keeps few waiting, since those can no longer be overtaken or given up.
    pub(crate) fn room(&self) -> usize {
        let reach = (self.end + self.pace.window()).min(self.base + WINDOW as u64);
        reach.saturating_sub(self.base + self.pieces.len() as u64) as usize * PIECE_BYTES
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) {
        self.pieces.extend(bytes.chunks(PIECE_BYTES).map(|bytes| Piece { bytes: bytes.into(), sent: Micros(0) }));
    }

    /// The next bytes from the other end.
    pub(crate) fn read(&mut self) -> Option<Box<[u8]>> {
        let piece = self.arrivals.pop()?;
        if self.arrivals.limit() >= self.told_limit + WINDOW as u64 / 4 {
            self.owed.get_or_insert(None);
        }
        Some(piece)
    }

    /// Whether the other end has all that has been written.
    pub(crate) fn is_confirmed(&self) -> bool {
        self.pieces.is_empty()
    }

    /// At most.
    pub(crate) fn held_bytes(&self) -> usize {
        (self.pieces.len() + (self.arrivals.end() - self.arrivals.next()) as usize) * PIECE_BYTES
    }

    pub(crate) fn ending(&self, now: Micros) -> Option<Ending> {
        self.is_closed.then_some(Ending::Closed).or((now >= self.heard.plus(SILENCE)).then_some(Ending::Silent))
    }

    pub(crate) fn receive(&mut self, datagram: &[u8], now: Micros) {
        let Some(Packet { body, .. }) = Packet::read(datagram).filter(|packet| packet.session == self.session) else {
            return;
        };
        self.heard = now;
        match body {
            Body::Open { .. } => _ = self.owed.get_or_insert(None),
            Body::Data { n, stamp, bytes: Raw(bytes) } if bytes.len() <= PIECE_BYTES => {
                self.arrivals.insert(n, || bytes.into());
                self.owed = Some(Some(stamp));
            }
            Body::Data { .. } => {}
            Body::Beat { next, stamp } => {
                self.arrivals.expect(next);
                self.owed = Some(Some(stamp));
            }
            Body::Nak { end, limit, echo, missing } => {
                echo.into_iter().for_each(|stamp| self.pace.measure(now.minus(stamp)));
                self.limit = self.limit.max(limit);
                (end <= self.next).then(|| self.take_nak(end, &missing, echo, now));
            }
            Body::Close {} => self.is_closed = true,
        }
    }

    fn take_nak(&mut self, end: u64, missing: &[Stretch], echo: Option<Micros>, now: Micros) {
        // A sender that has used little of its window has not shown that more would do.
        if 2 * (self.next - self.end) >= self.pace.window() {
            self.pace.confirm(end.saturating_sub(self.end));
        }
        self.end = self.end.max(end);
        let whole = missing.first().map_or(end, |first| first.0.min(end));
        if whole > self.base {
            self.pieces.drain(..(whole - self.base) as usize);
            self.wanted = self.wanted.split_off(&whole);
            (self.base, self.probes) = (whole, 0);
        }
        let numbers = missing.iter().flat_map(|&(first, count)| first..first.saturating_add(count.into()).min(end));
        for n in numbers.take(WINDOW).filter(|&n| n >= self.base) {
            // It is lost, and not on its way, if something has arrived that left well after it.
            let sent = self.pieces[(n - self.base) as usize].sent;
            if echo.is_some_and(|stamp| stamp.minus(sent).0 > self.pace.trip().0 / 4) && self.wanted.insert(n) {
                self.probes = 0;
                self.pace.back_off(now);
            }
        }
    }

    fn can_advance(&self) -> bool {
        self.next < (self.base + self.pieces.len() as u64).min(self.limit)
    }

    fn next_heartbeat(&self) -> Micros {
        let probe = ((2 * self.pace.trip().0).max(SHORTEST_PROBE) << (self.probes / 2).min(10)).min(LONGEST_PROBE);
        self.asked.plus(if self.is_confirmed() { HEARTBEAT } else { Micros(probe) })
    }

    /// Shows `send` the datagrams that are due. Returns when more may be.
    pub(crate) fn transmit(&mut self, now: Micros, mut send: impl FnMut(&[u8])) -> Micros {
        let mut datagram = std::mem::take(&mut self.datagram);
        let session = self.session;
        let mut send = |body: Body<'_>| send(Packet { session, body }.write(&mut datagram));
        if let Some(echo) = self.owed.take() {
            let missing = self.arrivals.missing(MOST_STRETCHES);
            self.told_limit = self.arrivals.limit();
            send(Body::Nak { end: self.arrivals.end(), limit: self.told_limit, echo, missing });
        }
        while (!self.wanted.is_empty() || self.can_advance()) && self.pace.admit(now) {
            let n = self.wanted.pop_first().unwrap_or(self.next);
            let piece = &mut self.pieces[(n - self.base) as usize];
            (piece.sent, self.asked, self.next) = (now, now, self.next.max(n + 1));
            send(Body::Data { n, stamp: now, bytes: Raw(&piece.bytes) });
        }
        if now >= self.next_heartbeat() {
            (self.asked, self.probes) = (now, self.probes + u32::from(!self.is_confirmed()));
            send(Body::Beat { next: self.next, stamp: now });
        }
        self.datagram = datagram;
        let turn = (!self.wanted.is_empty() || self.can_advance()).then(|| self.pace.next_turn());
        let giving_up = Some(self.heard.plus(SILENCE)).filter(|&then| then > now);
        turn.into_iter().chain(giving_up).fold(self.next_heartbeat(), Micros::min)
    }

    /// The datagram that ends the session.
    pub(crate) fn farewell(&mut self) -> &[u8] {
        Packet { session: self.session, body: Body::Close {} }.write(&mut self.datagram)
    }
}
