//! A caster and its members on a network that loses, repeats and reorders, under a virtual clock.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::RangeInclusive;

use super::datagram::{Body, body_of};
use super::{Caster, Layout, Member, Reader, Receiver, Told};
use crate::engine::Filter;
use crate::event::{Context, EventBuffer, EventLimits, Micros, Seq};
use crate::expr::{self, Bindings, Subject, Vocabulary};
use crate::testing::network::{Dice, Network};

const DAEMON: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(10, 0, 0, 0), 7735);
const TICK: Micros = Micros(1000);
const TOPICS: u64 = 12;

/// The events of this topic may not go to a group.
const SECRET_TOPIC: u64 = 5;

fn address(member: Member) -> SocketAddrV4 {
    SocketAddrV4::new(Ipv4Addr::from(DAEMON.ip().to_bits() + member as u32), DAEMON.port())
}

/// What a subscription has been owed, and has had.
#[derive(Default)]
struct Account {
    /// Each topic with the events after which it has begun and ended.
    terms: Vec<(u64, u64, u64)>,
    got: Vec<u64>,
    gaps: Vec<RangeInclusive<u64>>,
}

#[derive(Default)]
struct Consumer {
    reader: Reader,
    receiver: Option<Receiver>,
    accounts: BTreeMap<String, Account>,
    /// Until these times its process does not run, its program does not read, and it hears no group.
    frozen: Micros,
    busy: Micros,
    deaf: Micros,
}

struct World {
    caster: Caster,
    consumers: BTreeMap<Member, Consumer>,
    network: Network<(SocketAddrV4, SocketAddrV4, std::rc::Rc<[u8]>)>,
    dice: Dice,
    now: Micros,
    /// The topic and the text of each event, by its `seq` less one.
    events: Vec<(u64, String)>,
    /// Members that may have something to do, by when.
    agenda: BTreeSet<(Micros, Member)>,
    addresses: BTreeSet<SocketAddrV4>,
    repairs_by_members: u64,
}

impl World {
    fn new(seed: u64, loss_percent: u64, addresses: u8, memory_bytes: usize) -> Self {
        let groups = Ipv4Addr::new(239, 0, 0, 1)..=Ipv4Addr::new(239, 0, 0, addresses);
        Self {
            caster: Caster::new(Layout { address: DAEMON, groups, memory_bytes }, &seed.to_be_bytes()),
            consumers: BTreeMap::new(),
            network: Network::new(seed, loss_percent, Micros(600)),
            dice: Dice(!seed),
            now: Micros(0),
            events: Vec::new(),
            agenda: BTreeSet::new(),
            addresses: BTreeSet::new(),
            repairs_by_members: 0,
        }
    }

    fn end_term(&mut self, member: Member, id: &str) {
        let (seq, accounts) = (self.events.len() as u64, &mut self.consumers.entry(member).or_default().accounts);
        let term = accounts.entry(id.to_owned()).or_default().terms.last_mut();
        term.into_iter().for_each(|term| term.2 = term.2.min(seq));
    }

    fn subscribe(&mut self, member: Member, id: &str, topic: u64) {
        let (text, seq) = (format!("topic == {topic}"), self.events.len() as u64);
        let filter = Filter::new(expr::parse(&text, &Vocabulary::new(99, None), Bindings::default()).unwrap());
        self.end_term(member, id);
        let consumer = self.consumers.get_mut(&member).unwrap();
        consumer.accounts.get_mut(id).unwrap().terms.push((topic, seq, u64::MAX));
        consumer.reader.expect(Seq(seq));
        self.caster.subscribe(member, id.to_owned(), (&filter, text), self.now);
    }

    fn unsubscribe(&mut self, member: Member, id: &str) {
        self.end_term(member, id);
        self.caster.unsubscribe(member, id.to_owned(), self.now);
    }

    fn publish(&mut self, topic: u64, bytes: usize) {
        let (seq, mut scanned) = (Seq(self.events.len() as u64 + 1), EventBuffer::default());
        let word = if topic == SECRET_TOPIC { "secret" } else { "public" };
        let text = format!(r#"{{"topic":{topic},"n":{},"{word}":"{}"}}"#, seq.0, "x".repeat(bytes));
        scanned.push(text.as_bytes(), EventLimits::NONE).unwrap();
        let event = Subject::bare(scanned.get(0), Context { seq, ..Context::NONE });
        self.caster.offer(&[event], u64::from(topic != SECRET_TOPIC));
        self.events.push((topic, text));
    }

    fn run(&mut self, ticks: u64) {
        (0..ticks).for_each(|_| self.tick());
    }

    fn tick(&mut self) {
        self.now = self.now.plus(TICK);
        let (now, mut active, mut answers) = (self.now, BTreeSet::new(), Vec::new());
        while let Some((from, to, datagram)) = self.network.take(now) {
            let member = u64::from(to.ip().to_bits() - DAEMON.ip().to_bits());
            if to == DAEMON {
                self.caster.receive(&datagram, from, now);
            } else if let Some(Consumer { receiver: Some(receiver), frozen, .. }) = self.consumers.get_mut(&member)
                && now >= *frozen
            {
                receiver.receive((&datagram, from), now, |peer, answer| answers.push((to, peer, answer.into())));
                active.insert(member);
            }
        }
        self.repairs_by_members += answers.iter().filter(|answer| answer.1 != DAEMON).count() as u64;
        answers.into_iter().for_each(|answer| self.network.post(answer, now));
        self.caster.transmit(now, |to, datagram| {
            assert!(datagram.len() <= 1400 && memchr::memmem::find(datagram, b"secret").is_none());
            let datagram: std::rc::Rc<[u8]> = datagram.into();
            if !to.ip().is_multicast() {
                return self.network.post((DAEMON, to, datagram), now);
            }
            self.addresses.insert(to);
            // Now and then it reaches nobody.
            if self.dice.percent(self.network.loss_percent / 4) && matches!(body_of(&datagram), Some(Body::Data { .. }))
            {
                return;
            }
            for (&member, consumer) in &self.consumers {
                if now >= consumer.deaf && consumer.receiver.as_ref().is_some_and(|receiver| receiver.group == to) {
                    self.network.post((DAEMON, address(member), datagram.clone()), now);
                }
            }
        });
        // A connection is slower than the group.
        let woken: Vec<_> = self.caster.take_woken().collect();
        self.agenda.extend(woken.into_iter().map(|member| (now.plus(Micros(self.dice.below(8000) as i64)), member)));
        let connected: BTreeSet<_> = self.agenda.extract_if(..(now, Member::MAX), |_| true).map(|due| due.1).collect();
        active.union(&connected).for_each(|&member| self.serve(member, connected.contains(&member)));
    }

    fn serve(&mut self, member: Member, reads_connection: bool) {
        let Some(Consumer { reader, receiver, accounts, frozen, busy, .. }) = self.consumers.get_mut(&member) else {
            return;
        };
        let (now, resumed) = (self.now, (*frozen).max(*busy));
        if now < resumed {
            self.agenda.insert((resumed, member));
        } else {
            while let Some(note) = reads_connection.then(|| self.caster.take_note(member)).flatten() {
                reader.take_note(serde_json::from_slice(&note.line()).unwrap(), receiver, now).unwrap();
            }
            let mut tell = |id: &std::sync::Arc<str>, told: Told<'_>| {
                let account = accounts.get_mut(&**id).unwrap();
                match told {
                    Told::Event { seq, json, .. } => {
                        assert_eq!(json, self.events[seq.0 as usize - 1].1);
                        account.got.push(seq.0);
                    }
                    Told::Gap { seqs, .. } => account.gaps.push(seqs.start().0..=seqs.end().0),
                }
            };
            while reader.advance(|n| Reader::fetch(receiver, n), &mut tell).unwrap() {}
        }
        if let Some(receiver) = receiver.as_mut().filter(|_| now >= *frozen) {
            let post = |to, datagram: &[u8]| self.network.post((address(member), to, datagram.into()), now);
            self.agenda.extend(receiver.transmit(now, post).map(|due| (due, member)));
        }
    }

    /// Each has had all its events once and in order, but for those in its gaps. Returns how many it has lost.
    fn check(&self, member: Member) -> usize {
        let lost = |(id, account): (&String, &Account)| {
            let is_owed = |&seq: &u64| {
                let topic = self.events[seq as usize - 1].0;
                account.terms.iter().any(|term| term.0 == topic && term.1 < seq && seq <= term.2)
            };
            let (lost, due): (Vec<_>, Vec<_>) = (1..=self.events.len() as u64)
                .filter(is_owed)
                .partition(|seq| account.gaps.iter().any(|gap| gap.contains(seq)));
            assert!(account.got == due, "member {member}, {id}: {} of {}", account.got.len(), due.len());
            lost.len()
        };
        self.consumers[&member].accounts.iter().map(lost).sum()
    }

    /// So many members with one and the same subscription, all listening.
    fn with_region(mut self, members: u64) -> Self {
        (1..=members).for_each(|member| self.subscribe(member, "a", 0));
        while self.caster.status().listening < members as usize {
            assert!(self.now < Micros(20_000_000));
            self.tick();
        }
        self.run(200);
        self
    }

    /// One packet in each tick.
    fn stream(&mut self, packets: u64) {
        for _ in 0..packets {
            self.publish(0, 1200);
            self.tick();
        }
    }
}

#[test]
fn a_thousand_consumers_get_each_event_once_and_in_order_through_loss_and_churn() {
    let seeds = std::env::var("PROPTEST_CASES").map_or(1, |cases| cases.parse().unwrap());
    for seed in 0..seeds {
        let (mut world, mut members) = (World::new(seed, [5, 20, 1][seed as usize % 3], 6, 1 << 30), 1000);
        for member in 1..=members {
            world.subscribe(member, "a", member % TOPICS);
            (member % 10 == 0).then(|| world.subscribe(member, "b", member % 7));
        }
        world.run(300);
        for _ in 0..1200 {
            let (topic, bytes) = (world.dice.below(TOPICS), if world.dice.percent(2) { 4000 } else { 100 });
            (0..world.dice.below(2)).for_each(|_| world.publish(topic, bytes));
            let (member, later) =
                (1 + world.dice.below(members), world.now.plus(Micros(world.dice.below(1_200_000) as i64)));
            match (world.dice.below(64), world.consumers.get_mut(&member)) {
                (0, Some(consumer)) => consumer.frozen = later,
                (1, Some(consumer)) => consumer.busy = later,
                (2, Some(consumer)) => consumer.deaf = later,
                (3, Some(_)) => world.subscribe(member, "a", topic),
                (4, Some(_)) => world.subscribe(member, "b", topic),
                (5, Some(_)) => world.unsubscribe(member, "a"),
                (6, Some(_)) => {
                    world.consumers.remove(&member);
                    world.caster.forget(member, world.now);
                }
                (7, _) => {
                    members += 1;
                    world.subscribe(members, "a", topic);
                }
                _ => {}
            }
            world.tick();
        }
        world.run(6000);
        assert!(world.consumers.keys().all(|&member| world.check(member) == 0), "seed {seed}");
        let status = world.caster.status();
        assert!(status.fallbacks > 0 && status.listening * 100 >= status.consumers * 99, "seed {seed}: {status:?}");
        assert_eq!((status.regions, world.addresses.len(), world.caster.held_bytes()), (6, 6, 0));
    }
}

#[test]
fn the_daemon_does_no_more_for_many_consumers_than_for_few() {
    let load = |members| {
        let mut world = World::new(7, 5, 1, 1 << 30).with_region(members);
        let before = world.caster.status();
        world.stream(200);
        world.run(500);
        assert!((1..=members).all(|member| world.check(member) == 0));
        let after = world.caster.status();
        assert_eq!((after.carried, after.fallbacks), (before.carried, before.fallbacks));
        assert!(world.repairs_by_members > 5 * members && after.repeated < 20, "{after:?}");
        after.sent + after.received - before.sent - before.received
    };
    let (few, many) = (load(4), load(400));
    assert!(many * 4 <= few * 5, "{few} datagrams for few, and {many} for many");
}

#[test]
fn a_frozen_member_holds_nobody_up_wherever_it_is_in_the_tree() {
    for frozen in 1..=11 {
        let mut world = World::new(3, 0, 1, 1 << 30).with_region(11);
        world.consumers.get_mut(&frozen).unwrap().frozen = world.now.plus(Micros(1_500_000));
        for _ in 0..18 {
            world.stream(50);
            let mut others = world.consumers.iter().filter(|own| *own.0 != frozen);
            assert!(others.all(|(_, own)| own.accounts["a"].got.len() + 50 > world.events.len()), "member {frozen}");
        }
        assert_eq!((world.caster.status().listening, world.caster.status().fallbacks), (10, 1));
        world.run(3000);
        assert!((1..=11).all(|member| world.check(member) == 0));
        assert_eq!(world.caster.status().listening, 11);
    }
}

#[test]
fn a_member_that_does_not_read_falls_back_and_is_told_what_memory_had_no_room_for() {
    let mut world = World::new(5, 1, 1, 1 << 20).with_region(3);
    world.consumers.get_mut(&2).unwrap().busy = world.now.plus(Micros(11_000_000));
    for _ in 0..10 {
        world.stream(1000);
        assert!(world.consumers[&1].accounts["a"].got.len() + 50 > world.events.len());
        assert!(world.caster.held_bytes() <= 1 << 20);
    }
    world.run(2000);
    world.stream(10);
    world.run(3000);
    assert_eq!([1, 2, 3].map(|member| world.check(member) > 0), [false, true, false]);
    assert_eq!(world.consumers[&2].accounts["a"].got.last(), Some(&10_010));
}

#[test]
fn a_burst_beyond_the_memory_is_a_gap_for_all_and_the_rest_follows() {
    let mut world = World::new(9, 5, 1, 256 << 10).with_region(5);
    (0..200).for_each(|n| world.publish(0, if n % 7 == 0 { 20_000 } else { 1000 }));
    world.run(4000);
    assert!((1..=5).all(|member| (1..200).contains(&world.check(member))));
    assert!(world.consumers.values().all(|own| own.accounts["a"].got.last() == Some(&200)));
}
