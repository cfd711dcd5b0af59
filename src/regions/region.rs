//! The daemon's side of one region: its packets, their pace, and who gets them which way.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::SocketAddrV4;
use std::sync::Arc;

use bytes::Bytes;
use ring::hmac;

use super::datagram::{Body, Seal};
use super::note::Blob;
use super::packing::{Draft, Packet, Record, Scales};
use super::post::Post;
use super::summary::{Summary, Wait};
use super::tree::{Listener, Tree};
use super::{LEAD, Member, Note, Ticket};
use crate::event::Micros;
use crate::protocol::status::MulticastStatus;
use crate::repair::{Pace, Stretch};

const MOST_IN_FLIGHT: usize = 512;
const GUESSED_TRIP: Micros = Micros(2000);
const LONGEST_TRIP: Micros = Micros(100_000);

/// While packets wait for their turn, records wait this long for more to share theirs.
const FILLING: Micros = Micros(5000);

/// While packets are unconfirmed there is a beat this often, and at first a quick one after each pause.
const BEAT: Micros = Micros(50_000);
const QUICK_BEAT: Micros = Micros(8000);
const QUICK_BEATS: u32 = 8;

/// A root that leaves so many unanswered, and is late, makes way for another.
const ROOT_BEATS: u32 = 4;

/// What all regions share.
pub(super) struct Commons {
    pub(super) post: Post,
    pub(super) scales: Scales,
    pub(super) counts: MulticastStatus,
    /// Where members reach the daemon.
    pub(super) daemon: SocketAddrV4,
    pub(super) secret: hmac::Key,
    pub(super) draws: u64,
}

impl Commons {
    /// Bytes that nobody can foresee.
    fn draw(&mut self) -> hmac::Tag {
        self.draws += 1;
        hmac::sign(&self.secret, &self.draws.to_be_bytes())
    }

    /// Any reader of JSON keeps it exact.
    fn ticket(&mut self) -> Ticket {
        self.draw().as_ref()[..6].iter().fold(0, |ticket, &byte| ticket << 8 | u64::from(byte))
    }
}

struct Slot {
    packet: Arc<Packet>,
    sent: Micros,
}

pub(super) struct Region {
    pub(super) group: SocketAddrV4,
    key: Bytes,
    seal: Seal,
    draft: Draft,
    tickets: BTreeMap<Member, Ticket>,
    /// Each member either gets all packets over its connection, or listens.
    direct: BTreeMap<Ticket, Member>,
    tree: Tree,
    /// What some listener may lack, from `base` on. Those before `next` have been sent.
    window: VecDeque<Slot>,
    bytes: usize,
    base: u64,
    next: u64,
    /// The highest that have been reported.
    seen: u64,
    limit: u64,
    wanted: BTreeSet<u64>,
    pace: Pace,
    root: Wait,
    /// When it last sent the group anything, and a beat.
    spoken: Micros,
    beaten: Micros,
    /// Since the last progress.
    beats: u32,
    /// A member has yet to hear the group.
    is_hailed: bool,
}

impl Region {
    pub(super) fn new(id: u64, group: SocketAddrV4, commons: &mut Commons) -> Self {
        let key = Bytes::copy_from_slice(commons.draw().as_ref());
        let (draft, tickets, direct, tree, window, wanted, root, spoken) = Default::default();
        Self {
            group,
            seal: Seal::new(id, &key),
            key,
            draft,
            tickets,
            direct,
            tree,
            window,
            bytes: 0,
            base: 0,
            next: 0,
            seen: 0,
            limit: 0,
            wanted,
            pace: Pace::new(MOST_IN_FLIGHT, GUESSED_TRIP),
            root,
            spoken,
            beaten: spoken,
            beats: 0,
            is_hailed: false,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tickets.is_empty()
    }

    pub(super) fn listeners(&self) -> usize {
        self.tree.listeners.len()
    }

    fn end(&self) -> u64 {
        self.base + self.window.len() as u64
    }

    pub(super) fn add(&mut self, record: Record<'_>, is_public: bool, commons: &mut Commons) {
        if !self.draft.has_room(&record, is_public) {
            self.finish_draft(commons);
        }
        self.draft.add(record, is_public);
    }

    fn finish_draft(&mut self, commons: &mut Commons) {
        self.draft.finish(&self.seal, &commons.scales).into_iter().for_each(|packet| self.publish(packet, commons));
    }

    fn publish(&mut self, packet: Arc<Packet>, commons: &mut Commons) {
        let listeners = self.tree.listeners.iter().take_while(|_| !packet.is_public).map(|own| own.member);
        self.direct.values().copied().chain(listeners).for_each(|member| commons.post.carry(member, &packet));
        self.bytes += packet.bytes();
        self.window.push_back(Slot { packet, sent: Micros(0) });
        if self.listeners() == 0 {
            self.release(self.end());
        }
        self.trim(&mut commons.post);
    }

    /// Drops the packets before `base`, and returns the last of them.
    fn release(&mut self, base: u64) -> Option<Arc<Packet>> {
        let released = self.window.drain(..base.checked_sub(self.base)? as usize);
        let last = released.inspect(|slot| self.bytes -= slot.packet.bytes()).last()?;
        (self.base, self.next, self.seen, self.beats) = (base, self.next.max(base), self.seen.max(base), 0);
        self.wanted = self.wanted.split_off(&base);
        if self.window.is_empty() {
            self.window.shrink_to(MOST_IN_FLIGHT);
        }
        Some(last.packet)
    }

    /// Keeps the window within the bound.
    pub(super) fn trim(&mut self, post: &mut Post) {
        while self.bytes > post.bound
            && let Some(last) = self.release(self.base + self.window.len().div_ceil(8) as u64)
        {
            let skip = Note::Skip { n: last.n + 1, seq: last.seq };
            self.tree.listeners.iter().for_each(|listener| post.tell(listener.member, skip.clone()));
        }
    }

    /// The member gets every record that is added from now on.
    pub(super) fn admit(&mut self, member: Member, commons: &mut Commons) {
        self.finish_draft(commons);
        let (ticket, key, region) = (commons.ticket(), Blob(self.key.clone()), self.seal.region);
        let join = Note::Join { group: self.group, daemon: commons.daemon, region, key, member, ticket, n: self.end() };
        commons.post.tell(member, join);
        self.tickets.insert(member, ticket);
        self.direct.insert(ticket, member);
    }

    /// Has a note take effect after the records so far, and before any later one.
    pub(super) fn cue(&mut self, member: Member, commons: &mut Commons, note: impl FnOnce(u64) -> Note) {
        self.finish_draft(commons);
        let cue = self.draft.cue(member, &self.seal, &commons.scales);
        commons.post.tell(member, note(cue.n + 1));
        self.publish(cue, commons);
    }

    /// The member gets all records so far, and no more.
    pub(super) fn dismiss(&mut self, member: Member, commons: &mut Commons) {
        self.cue(member, commons, |n| Note::Leave { n });
        self.hand_over(self.tickets[&member], &mut commons.post);
        self.forget(member);
    }

    pub(super) fn forget(&mut self, member: Member) {
        let Some(ticket) = self.tickets.remove(&member) else { return };
        self.direct.remove(&ticket);
        self.unseat(ticket);
    }

    /// Returns the listener, and the packets that it may lack.
    fn unseat(&mut self, ticket: Ticket) -> Option<(Member, Vec<Arc<Packet>>)> {
        if self.tree.root() == Some(ticket) {
            self.root = Wait::default();
        }
        let Listener { member, since, .. } = self.tree.remove(ticket)?;
        let packets = self.window.iter().map(|slot| &slot.packet);
        let lacking = packets.filter(|packet| packet.is_public && packet.n >= since).cloned().collect();
        if self.listeners() == 0 {
            self.release(self.end());
        }
        Some((member, lacking))
    }

    /// Takes a listener out of the tree, and gives its connection what it may lack.
    fn hand_over(&mut self, ticket: Ticket, post: &mut Post) -> Option<Member> {
        let (member, lacking) = self.unseat(ticket)?;
        lacking.iter().for_each(|packet| post.carry(member, packet));
        Some(member)
    }

    fn fall_back(&mut self, ticket: Ticket, commons: &mut Commons) {
        let Some(member) = self.hand_over(ticket, &mut commons.post) else { return };
        let ticket = commons.ticket();
        commons.post.tell(member, Note::Direct { ticket });
        commons.counts.fallbacks += 1;
        self.tickets.insert(member, ticket);
        self.direct.insert(ticket, member);
    }

    /// False unless the datagram is authentic.
    pub(super) fn receive(&mut self, datagram: &[u8], from: SocketAddrV4, now: Micros, commons: &mut Commons) -> bool {
        let Some(body) = self.seal.open(datagram) else { return false };
        match body {
            Body::Knock { hears: false, ticket, .. } => self.is_hailed |= self.direct.contains_key(&ticket),
            Body::Knock { ticket, taken, .. } if self.end().saturating_sub(taken) < LEAD => {
                if let Some(member) = self.direct.remove(&ticket) {
                    self.limit = self.limit.max(taken.saturating_add(LEAD));
                    self.tree.add(Listener { member, ticket, address: from, since: self.end() });
                }
            }
            Body::Placed { ticket, version } => self.tree.confirm(ticket, version),
            Body::Report { ticket, summary } if self.tree.root() == Some(ticket) => {
                self.take_summary(&summary, now);
                summary.stragglers.into_iter().for_each(|ticket| self.fall_back(ticket, commons));
            }
            Body::Nak { missing } => self.take_nak(&missing, now),
            _ => {}
        }
        true
    }

    fn take_summary(&mut self, summary: &Summary, now: Micros) {
        (self.root, self.limit) = (Wait::default(), self.limit.max(summary.limit));
        let seen = summary.seen.min(self.next);
        if seen > self.seen {
            self.pace.measure(now.minus(self.window[(seen - 1 - self.base) as usize].sent).min(LONGEST_TRIP));
            if 2 * (self.next - self.seen) >= self.pace.window() {
                self.pace.confirm(seen - self.seen);
            }
            (self.seen, self.beats) = (seen, 0);
        }
        if summary.has_holes {
            self.pace.back_off(now);
        }
        if summary.digest == self.tree.digest {
            self.release(summary.whole.min(self.end()));
        }
    }

    fn take_nak(&mut self, missing: &[Stretch], now: Micros) {
        let sent = |&(first, count): &Stretch| first.max(self.base)..first.saturating_add(count.into()).min(self.next);
        // One that has only just been repeated answers this NAK too.
        let is_due = |&n: &u64| now.minus(self.window[(n - self.base) as usize].sent) > self.pace.trip();
        self.wanted.extend(missing.iter().flat_map(sent).take(MOST_IN_FLIGHT).filter(is_due));
    }

    fn has_more(&self) -> bool {
        !self.wanted.is_empty() || self.next < self.end().min(self.limit).min(self.seen + self.pace.window())
    }

    fn next_beat(&self) -> Option<Micros> {
        let pause = if self.beats < QUICK_BEATS { QUICK_BEAT.max(Micros(2 * self.pace.trip().0)) } else { BEAT };
        let for_listeners = (!self.window.is_empty()).then(|| self.beaten.plus(BEAT).min(self.spoken.plus(pause)));
        self.is_hailed.then(|| self.beaten.plus(QUICK_BEAT)).into_iter().chain(for_listeners).min()
    }

    fn review_listeners(&mut self, now: Micros, commons: &mut Commons) {
        let root = self.tree.root().filter(|_| self.root.is_vain(now));
        root.into_iter().chain(self.tree.deaf(now)).for_each(|ticket| self.fall_back(ticket, commons));
        if self.listeners() > 1 && self.root.beats >= ROOT_BEATS && self.root.is_late(now, self.pace.trip()) {
            self.tree.demote_root();
            self.root = Wait::default();
        }
    }

    /// Shows `send` the datagrams that are due. Returns when more may be.
    pub(super) fn transmit(
        &mut self,
        now: Micros,
        commons: &mut Commons,
        send: &mut impl FnMut(SocketAddrV4, &[u8]),
    ) -> Option<Micros> {
        if !self.draft.is_empty()
            && (self.next == self.end() || now >= self.draft.since.get_or_insert(now).plus(FILLING))
        {
            self.finish_draft(commons);
        }
        self.review_listeners(now, commons);
        let counts = &mut commons.counts;
        let mut send = |to, datagram: &[u8]| {
            (counts.sent, counts.sent_bytes) = (counts.sent + 1, counts.sent_bytes + datagram.len() as u64);
            send(to, datagram);
        };
        let placing = self.tree.transmit(now, |to, place| send(to, &self.seal.write(&Body::Place { place })));
        if self.next == self.base && self.has_more() && self.beats == 0 {
            // A beat is due only some time after a packet.
            self.beaten = now;
        }
        while self.has_more() && self.pace.admit(now) {
            let n = self.wanted.pop_first().inspect(|_| counts.repeated += 1).unwrap_or(self.next);
            let slot = &mut self.window[(n - self.base) as usize];
            (slot.sent, self.spoken, self.next) = (now, now, self.next.max(n + 1));
            self.root.begin(false, now);
            match &*slot.packet {
                Packet { is_public: true, datagram, .. } => send(self.group, datagram),
                _ => send(self.group, &self.seal.write(&Body::Data { n, content: None })),
            }
        }
        if self.next_beat().is_some_and(|due| now >= due) {
            (self.spoken, self.beaten, self.beats, self.is_hailed) = (now, now, self.beats.saturating_add(1), false);
            self.tree.root().inspect(|_| self.root.begin(true, now));
            send(self.group, &self.seal.write(&Body::Beat { base: self.base, end: self.next, trip: self.pace.trip() }));
        }
        let filled = self.draft.since.map(|since| since.plus(FILLING));
        [placing, filled, self.next_beat(), self.has_more().then(|| self.pace.next_turn())].into_iter().flatten().min()
    }
}
