//! Joins what a member gets from its group and from its connection, and filters that for each subscription.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::Bytes;
use slab::Slab;

use super::datagram::{Body, Content, Seal, body_of};
use super::note::Blob;
use super::packing::{Record, read_records};
use super::{Member, Note, Receiver};
use crate::engine::{Enrolment, Filter, Router, SLICE_EVENTS, Turns, first_positions};
use crate::event::codec::{Decoded, Malformed};
use crate::event::{Context, EventBuffer, EventLimits, Micros, Seq, Timestamp};
use crate::expr::{self, Bindings, Lists, Subject, Vocabulary};
use crate::sys::prefetch;

/// What one subscription gets.
pub(crate) enum Told<'a> {
    Event { seq: Seq, time: Timestamp, origin: Option<&'a str>, json: Bytes },
    Gap { seqs: RangeInclusive<Seq>, reason: &'a str },
}

enum Step {
    /// The reply to its `SUB` has promised what follows `after`, and what follows `packed` will come.
    Start {
        id: Arc<str>,
        filter: Filter,
        after: Seq,
        packed: Seq,
    },
    Stop(String),
    Leave,
}

/// A member's time in one region.
struct Stay {
    member: Member,
    /// The next packet.
    n: u64,
    carried: BTreeMap<u64, Bytes>,
    /// Those before this that it lacks will not come. They had events up to the `Seq`.
    floor: (u64, Seq),
    /// Each with the packet before which it takes effect.
    script: VecDeque<(u64, Step)>,
    /// It goes no further before the next step.
    is_cued: bool,
    /// The parts so far of a large record.
    parts: Option<Vec<u8>>,
}

struct Subscription {
    id: Arc<str>,
    enrolment: Enrolment,
    /// It gets nothing up to here.
    after: Seq,
}

#[derive(Default)]
pub(crate) struct Reader {
    /// It reads the first. Notes and the receiver are about the last.
    stays: VecDeque<Stay>,
    /// The `seq` of each reply to `SUB` whose note has yet to come.
    promised: VecDeque<Seq>,
    subscriptions: Slab<Subscription>,
    by_id: BTreeMap<Arc<str>, u32>,
    router: Router,
    /// The last event that it has read.
    seq: Seq,
    scanned: EventBuffer,
    found: Vec<(u32, u64)>,
    turns: Turns<u32>,
}

impl Reader {
    /// A `SUB` has been granted multicast, for the events after `seq`.
    pub(crate) fn expect(&mut self, seq: Seq) {
        self.promised.push_back(seq);
    }

    pub(crate) fn take_note(&mut self, note: Note, receiver: &mut Option<Receiver>, now: Micros) -> Decoded<()> {
        if let Note::Join { group, daemon, region, key, member, ticket, n } = note {
            *receiver = Some(Receiver::new([group, daemon], Seal::new(region, &key.0), ticket, n));
            let (carried, floor, script) = Default::default();
            self.stays.push_back(Stay { member, n, carried, floor, script, is_cued: false, parts: None });
            return Ok(());
        }
        // The packets of a region that it has left can follow the note that says so.
        let Some(stay) = self.stays.back_mut() else {
            return matches!(note, Note::Packet { .. } | Note::Skip { .. }).then_some(()).ok_or(Malformed);
        };
        match note {
            Note::Join { .. } => unreachable!("that has been dealt with"),
            Note::Leave { n } => {
                stay.carried.extend(receiver.take().ok_or(Malformed)?.fall_back(0, now));
                stay.script.push_back((n, Step::Leave));
            }
            Note::Direct { ticket } => stay.carried.extend(receiver.as_mut().ok_or(Malformed)?.fall_back(ticket, now)),
            Note::Start { n, id, filter, seq } => {
                let parsed =
                    expr::parse(&filter, &Vocabulary::new(usize::MAX, Some(&Lists::new())), Bindings::default());
                let (filter, after) = parsed.ok().map(Filter::new).zip(self.promised.pop_front()).ok_or(Malformed)?;
                stay.script.push_back((n, Step::Start { id: id.into(), filter, after, packed: seq }));
            }
            Note::Stop { n, id } => stay.script.push_back((n, Step::Stop(id))),
            Note::Packet { data: Blob(datagram) } => {
                let Some(Body::Data { n, .. }) = body_of(&datagram) else { return Err(Malformed) };
                stay.carried.insert(n, datagram);
            }
            Note::Skip { n, seq } => stay.floor = (stay.floor.0.max(n), stay.floor.1.max(seq)),
        }
        Ok(())
    }

    /// Goes on by one packet or step, and shows `tell` what each subscription gets. False if it has to wait.
    /// `fetch` stands for [`Self::fetch`], so that the receiver is locked only for that.
    pub(crate) fn advance(
        &mut self,
        fetch: impl FnOnce(u64) -> Option<Bytes>,
        mut tell: impl FnMut(&Arc<str>, Told<'_>),
    ) -> Decoded<bool> {
        let is_last = self.stays.len() == 1;
        let Some(stay) = self.stays.front_mut() else { return Ok(false) };
        if let Some((_, step)) = stay.script.pop_front_if(|step| step.0 <= stay.n) {
            stay.is_cued = false;
            self.follow(step, &mut tell);
            return Ok(true);
        }
        if stay.is_cued {
            return Ok(false);
        }
        while stay.carried.first_entry().filter(|first| *first.key() < stay.n).map(|first| first.remove()).is_some() {}
        let heard = is_last.then(|| fetch(stay.n)).flatten();
        if let Some(datagram) = stay.carried.remove(&stay.n).or(heard) {
            return self.read_packet(&datagram, &mut tell).map(|()| true);
        }
        let (n, seq) = stay.floor;
        if stay.n >= n {
            return Ok(false);
        }
        (stay.n, stay.parts) = (stay.script.front().map_or(n, |step| step.0.min(n)), None);
        for (_, subscription) in &mut self.subscriptions {
            let told = subscription.after.max(self.seq);
            if told < seq {
                subscription.after = seq;
                tell(&subscription.id, Told::Gap { seqs: told.next()..=seq, reason: "overflow" });
            }
        }
        Ok(true)
    }

    /// Notes that the packet `n` is needed next, and returns that if the `receiver` has it.
    pub(crate) fn fetch(receiver: &mut Option<Receiver>, n: u64) -> Option<Bytes> {
        receiver.as_mut()?.packet(n)
    }

    fn follow(&mut self, step: Step, tell: &mut impl FnMut(&Arc<str>, Told<'_>)) {
        match step {
            Step::Start { id, filter, after, packed } => {
                // A replacement goes on where the old one has stopped.
                let after = self.end(&id).unwrap_or_else(|| {
                    (after < packed)
                        .then(|| tell(&id, Told::Gap { seqs: after.next()..=packed, reason: "unsubscribed" }));
                    after.max(packed)
                });
                let number = self.subscriptions.vacant_key() as u32;
                self.by_id.insert(id.clone(), number);
                self.subscriptions.insert(Subscription {
                    id,
                    enrolment: self.router.add(None, &filter, number),
                    after,
                });
            }
            Step::Stop(id) => _ = self.end(&id),
            Step::Leave => _ = self.stays.pop_front(),
        }
    }

    fn end(&mut self, id: &str) -> Option<Seq> {
        let number = self.by_id.remove(id)?;
        let Subscription { enrolment, after, .. } = self.subscriptions.remove(number as usize);
        self.router.remove(enrolment, number);
        Some(after)
    }

    fn read_packet(&mut self, datagram: &Bytes, tell: &mut impl FnMut(&Arc<str>, Told<'_>)) -> Decoded<()> {
        let Some(Body::Data { content: Some(Content { cue, begins, ends, records }), .. }) = body_of(datagram) else {
            return Err(Malformed);
        };
        let stay = &mut self.stays[0];
        (stay.n, stay.is_cued) = (stay.n.checked_add(1).ok_or(Malformed)?, cue == Some(stay.member));
        if begins && ends {
            return self.read_records(&datagram.slice_ref(records.0), tell);
        }
        // After a gap, the parts that follow are of no use.
        stay.parts = begins.then(Vec::new).or(stay.parts.take());
        stay.parts.iter_mut().for_each(|parts| parts.extend_from_slice(records.0));
        stay.parts.take_if(|_| ends).map_or(Ok(()), |whole| self.read_records(&whole.into(), tell))
    }

    fn read_records(&mut self, bytes: &Bytes, tell: &mut impl FnMut(&Arc<str>, Told<'_>)) -> Decoded<()> {
        let is_event = |record: &Record<'_>| matches!(record, Record::Event { .. });
        let records = read_records(bytes)?;
        for slice in
            records.chunk_by(|left, right| is_event(left) && is_event(right)).flat_map(|all| all.chunks(SLICE_EVENTS))
        {
            let Record::Gap { first, last, reason } = slice[0] else {
                self.read_events(slice, bytes, tell)?;
                continue;
            };
            for (_, own) in self.subscriptions.iter().filter(|(_, own)| own.after < last) {
                tell(&own.id, Told::Gap { seqs: first.max(own.after.next())..=last, reason });
            }
        }
        Ok(())
    }

    fn read_events(
        &mut self,
        slice: &[Record<'_>],
        bytes: &Bytes,
        tell: &mut impl FnMut(&Arc<str>, Told<'_>),
    ) -> Decoded<()> {
        self.scanned.clear();
        for record in slice {
            let Record::Event { json, .. } = record else { continue };
            self.scanned
                .push(json.0, EventLimits { bytes: usize::MAX, depth: 2 * EventLimits::HIGHEST.depth })
                .map_err(|_| Malformed)?;
        }
        let events: Vec<_> = self.scanned.iter().map(|json| Subject::bare(json, Context::FORGOTTEN)).collect();
        self.router.find(None, &events, first_positions(events.len()), |number, mask| self.found.push((number, mask)));
        // With many subscriptions, each would otherwise wait for memory in its turn.
        let reached = || self.found.iter().map(|&(number, _)| &self.subscriptions[number as usize]);
        reached().for_each(prefetch);
        reached().for_each(|own| prefetch(&*own.id));
        self.found.sort_unstable();
        self.turns.fill(self.found.drain(..));
        for (position, record) in slice.iter().enumerate() {
            let &Record::Event { seq, time, origin, json } = record else { continue };
            self.seq = seq;
            let reached = self.turns.at(position).iter().map(|&number| &self.subscriptions[number as usize]);
            for own in reached.filter(|own| own.after < seq) {
                tell(&own.id, Told::Event { seq, time, origin, json: bytes.slice_ref(json.0) });
            }
        }
        Ok(())
    }
}

/// Lines that begin with `{` are notes, and the others are the bodies of authentic datagrams for both ends.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz(data: &[u8]) {
    let (address, group) = (std::net::SocketAddrV4::new([10, 0, 0, 1].into(), 1), [239, 0, 0, 1].into());
    let mut caster = super::Caster::new(super::Layout { address, groups: group..=group, memory_bytes: 1 << 20 }, b"");
    let (mut reader, mut receiver, mut now) = (Reader::default(), None, Micros(0));
    caster.subscribe(1, "a".to_owned(), (&Filter::new(expr::Expr::Constant(true)), "true".to_owned()), now);
    reader.expect(Seq(0));
    let Some(join @ Note::Join { region, ticket, .. }) = caster.take_note(1) else { panic!("it joins first") };
    let Note::Join { key, .. } = &join else { unreachable!() };
    let seal = Seal::new(region, &key.0);
    let place = super::datagram::Place { ticket, version: 1, since: 0, parent: None, children: vec![], peers: vec![] };
    reader.take_note(join, &mut receiver, now).expect("it is the daemon's own");
    let is_short = |_, datagram: &[u8]| assert!(datagram.len() <= 1400);
    caster.receive(&seal.write(&Body::Knock { ticket, taken: 0, hears: true }), address, now);
    receiver.as_mut().map(|own| own.receive((&seal.write(&Body::Place { place }), address), now, is_short));
    for line in data.split(|&byte| byte == b'\n') {
        let datagram = seal.sign([&[0xfe, 1][..], &region.to_be_bytes(), &line[..line.len().min(1374)]].concat());
        caster.receive(&datagram, address, now);
        caster.offer_gap(Seq(1)..=Seq(1), "lag");
        caster.transmit(now, is_short);
        if let Some(own) = &mut receiver {
            own.receive((&datagram, address), now, is_short);
            own.transmit(now, is_short);
        }
        for note in std::iter::from_fn(|| caster.take_note(1)).chain(serde_json::from_slice(line).ok()) {
            let _or_refused = reader.take_note(note, &mut receiver, now);
        }
        while reader.advance(|n| Reader::fetch(&mut receiver, n), |_, _| {}) == Ok(true) {}
        now = now.plus(Micros(30_000));
    }
}
