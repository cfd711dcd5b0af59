//! The daemon's side of all regions: who is in which, and which events each gets.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Relaxed;

use hashbrown::HashMap;
use ring::hmac;
use slab::Slab;

use super::datagram::region_of;
use super::grouping::{Profile, plan};
use super::interests::{Interest, Interests};
use super::packing::Record;
use super::region::{Commons, Region};
use super::{Member, Note};
use crate::engine::{Filter, positions};
use crate::event::codec::Raw;
use crate::event::{Micros, Seq};
use crate::expr::Subject;
use crate::protocol::status::MulticastStatus;

/// The low bits of a region's id are its place among the caster's.
const PLACE_BITS: u32 = 16;
const MOST_REGIONS: usize = 1024;

/// Members are regrouped once their filters have stayed for a while, or have been changing for longer.
const SETTLING: Micros = Micros(100_000);
const LONGEST_SETTLING: Micros = Micros(1_000_000);

/// For a region's window, and for what waits for a member's connection.
const QUEUE_BYTES: usize = 64 << 20;
const LEAST_QUEUE_BYTES: usize = 16 << 10;

pub(crate) struct Layout {
    /// The daemon's own. The groups have the same port.
    pub(crate) address: SocketAddrV4,
    pub(crate) groups: RangeInclusive<Ipv4Addr>,
    /// For all packets together.
    pub(crate) memory_bytes: usize,
}

struct Consumer {
    region: usize,
    subscriptions: HashMap<String, Interest>,
    profile: Profile,
}

pub(crate) struct Caster {
    layout: Layout,
    consumers: BTreeMap<Member, Consumer>,
    regions: Slab<Region>,
    interests: Interests,
    commons: Commons,
    /// The last event that it has been offered.
    seq: Seq,
    /// When the first and the last change since members were regrouped came.
    changes: Option<(Micros, Micros)>,
    /// Some filter has gone since [`take_narrowing`](Self::take_narrowing) last said so.
    has_narrowed: bool,
}

impl Caster {
    /// Keys and tickets follow from the `secret`.
    pub(crate) fn new(layout: Layout, secret: &[u8]) -> Self {
        let (post, scales, counts, consumers, regions, interests) = Default::default();
        let secret = hmac::Key::new(hmac::HMAC_SHA256, secret);
        let mut commons = Commons { post, scales, counts, daemon: layout.address, secret, draws: 0 };
        commons.post.bound = QUEUE_BYTES;
        Self { layout, consumers, regions, interests, commons, seq: Seq(0), changes: None, has_narrowed: false }
    }

    pub(crate) fn status(&self) -> MulticastStatus {
        MulticastStatus {
            regions: self.regions.len(),
            consumers: self.consumers.len(),
            listening: self.regions.iter().map(|(_, region)| region.listeners()).sum(),
            carried: self.commons.post.carried,
            ..self.commons.counts
        }
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.commons.scales.load(Relaxed)
    }

    pub(crate) fn filters(&self) -> impl Iterator<Item = &Filter> {
        self.interests.filters()
    }

    /// Whether it has fewer filters than it had, and they have settled.
    pub(crate) fn take_narrowing(&mut self) -> bool {
        self.changes.is_none() && std::mem::take(&mut self.has_narrowed)
    }

    /// The next line for a member's connection.
    pub(crate) fn take_note(&mut self, member: Member) -> Option<Note> {
        self.commons.post.take(member)
    }

    /// The members that have got notes since they had none.
    pub(crate) fn take_woken(&mut self) -> impl Iterator<Item = Member> {
        self.commons.post.woken.drain(..)
    }

    fn addresses(&self) -> usize {
        self.layout.groups.clone().size_hint().0.min(MOST_REGIONS)
    }

    /// On an address that none of the regions has which `stay`.
    fn open_region(&mut self, stay: impl Fn(usize) -> bool) -> usize {
        let taken: BTreeSet<_> = self.regions.iter().filter(|own| stay(own.0)).map(|own| *own.1.group.ip()).collect();
        let address = self.layout.groups.clone().find(|address| !taken.contains(address)).expect("one is free");
        let id = self.commons.draws << PLACE_BITS | self.regions.vacant_key() as u64;
        self.regions.insert(Region::new(id, SocketAddrV4::new(address, self.layout.address.port()), &mut self.commons))
    }

    /// For a new member that has this one filter.
    fn choose_region(&mut self, interest: Interest) -> usize {
        let width = |&region: &usize| self.interests.width(region);
        match self.interests.regions(interest).min_by_key(width) {
            Some(region) if width(&region) == 1 => region,
            _ if self.regions.len() < self.addresses() => self.open_region(|_| true),
            nearest => nearest.or(self.regions.iter().map(|own| own.0).min_by_key(width)).expect("there is a region"),
        }
    }

    fn note_change(&mut self, now: Micros) {
        self.changes = Some((self.changes.map_or(now, |(first, _)| first), now));
    }

    /// Adds a subscription, or replaces one, for the events that are offered from now on. `text` spells its filter.
    pub(crate) fn subscribe(&mut self, member: Member, id: String, (filter, text): (&Filter, String), now: Micros) {
        let interest = self.interests.name(filter);
        if !self.consumers.contains_key(&member) {
            let (region, (subscriptions, profile)) = (self.choose_region(interest), Default::default());
            self.regions[region].admit(member, &mut self.commons);
            self.consumers.insert(member, Consumer { region, subscriptions, profile });
        }
        let consumer = self.consumers.get_mut(&member).expect("it has been admitted");
        let (region, replaced) = (consumer.region, consumer.subscriptions.insert(id.clone(), interest));
        if consumer.profile.add(interest) {
            self.interests.add(interest, region);
        }
        if let Some(old) = replaced.filter(|&old| consumer.profile.remove(old)) {
            self.has_narrowed |= self.interests.remove(old, region);
        }
        self.regions[region].cue(member, &mut self.commons, |n| Note::Start { n, id, filter: text, seq: self.seq });
        self.note_change(now);
    }

    pub(crate) fn unsubscribe(&mut self, member: Member, id: String, now: Micros) {
        let Some(consumer) = self.consumers.get_mut(&member) else { return };
        let Some(interest) = consumer.subscriptions.remove(&id) else { return };
        if consumer.profile.remove(interest) {
            self.has_narrowed |= self.interests.remove(interest, consumer.region);
        }
        self.regions[consumer.region].cue(member, &mut self.commons, |n| Note::Stop { n, id });
        if consumer.subscriptions.is_empty() {
            self.dismiss(member, now);
        }
        self.note_change(now);
    }

    /// Its notes bring it all events so far, and it gets no more.
    pub(crate) fn dismiss(&mut self, member: Member, now: Micros) {
        if let Some(consumer) = self.consumers.get(&member) {
            self.regions[consumer.region].dismiss(member, &mut self.commons);
        }
        self.remove(member, now);
    }

    /// Its connection has ended.
    pub(crate) fn forget(&mut self, member: Member, now: Micros) {
        self.remove(member, now);
        self.commons.post.forget(member);
    }

    fn remove(&mut self, member: Member, now: Micros) {
        let Some(Consumer { region, profile, .. }) = self.consumers.remove(&member) else { return };
        profile.interests().for_each(|interest| self.has_narrowed |= self.interests.remove(interest, region));
        self.regions[region].forget(member);
        if self.regions[region].is_empty() {
            self.regions.remove(region);
        }
        self.note_change(now);
    }

    fn regroup(&mut self) {
        let groups = plan(self.consumers.iter().map(|(&id, own)| (id, own.region, &own.profile)), self.addresses());
        let mut staying: BTreeSet<usize> = groups.iter().filter_map(|group| group.region).collect();
        for group in groups {
            let to = group.region.unwrap_or_else(|| self.open_region(|region| staying.contains(&region)));
            staying.insert(to);
            for (member, from) in group.members.into_iter().filter(|&(_, from)| from != to) {
                self.regions[from].dismiss(member, &mut self.commons);
                self.regions[to].admit(member, &mut self.commons);
                let consumer = self.consumers.get_mut(&member).expect("the plan has only members");
                consumer.region = to;
                for interest in consumer.profile.interests() {
                    self.interests.add(interest, to);
                    self.interests.remove(interest, from);
                }
            }
        }
        self.regions.retain(|_, region| !region.is_empty());
    }

    /// Takes a slice of events, in order. Those in the mask `public` may go to the groups.
    pub(crate) fn offer(&mut self, events: &[Subject<'_>], public: u64) {
        let Some(last) = events.last() else { return };
        self.seq = last.context.seq;
        self.interests.find(events, |region, mask| {
            for position in positions(mask) {
                let Subject { json, context, .. } = events[position];
                let (seq, time, origin) = (context.seq, context.time, context.supplier.origin());
                let record = Record::Event { seq, time, origin, json: Raw(json.raw()) };
                self.regions[region].add(record, public >> position & 1 == 1, &mut self.commons);
            }
        });
    }

    /// Tells every member of events that it has not been offered.
    pub(crate) fn offer_gap(&mut self, seqs: RangeInclusive<Seq>, reason: &str) {
        let record = Record::Gap { first: *seqs.start(), last: *seqs.end(), reason };
        self.regions.iter_mut().for_each(|(_, region)| region.add(record, true, &mut self.commons));
    }

    pub(crate) fn receive(&mut self, datagram: &[u8], from: SocketAddrV4, now: Micros) {
        let region = region_of(datagram).and_then(|id| self.regions.get_mut((id % (1 << PLACE_BITS)) as usize));
        let is_taken = region.is_some_and(|region| region.receive(datagram, from, now, &mut self.commons));
        *if is_taken { &mut self.commons.counts.received } else { &mut self.commons.counts.refused } += 1;
    }

    /// Cuts the longest queues until all fit the memory.
    fn shed(&mut self) {
        while self.held_bytes() > self.layout.memory_bytes && self.commons.post.bound > LEAST_QUEUE_BYTES {
            self.commons.post.bound /= 2;
            self.regions.iter_mut().for_each(|(_, region)| region.trim(&mut self.commons.post));
            self.commons.post.trim();
        }
        self.commons.post.bound = QUEUE_BYTES;
    }

    /// Shows `send` the datagrams that are due. Returns when more may be.
    pub(crate) fn transmit(&mut self, now: Micros, mut send: impl FnMut(SocketAddrV4, &[u8])) -> Option<Micros> {
        let settled = |&(first, last): &(Micros, Micros)| first.plus(LONGEST_SETTLING).min(last.plus(SETTLING));
        if self.changes.take_if(|changes| now >= settled(changes)).is_some() {
            self.regroup();
        }
        let due = self.regions.iter_mut().filter_map(|(_, region)| region.transmit(now, &mut self.commons, &mut send));
        let due = due.chain(self.changes.as_ref().map(settled)).min();
        self.shed();
        due
    }
}
