//! Sends a client, in this order, what it has to get again, retained messages, and what its channels have queued.

use std::task::Context as Waking;

use super::Scratch;
use super::connect::Terms;
use super::connection::{Connection, State};
use super::dossier::{Dossier, Topic};
use super::flights::{Cargo, Flight, Flights, Interrupted, Place, Stage};
use super::letter::{Grant, Letter, Stamp, scan};
use super::packet::Ack;
use super::reason::{Ending, Reason};
use super::retained::{Replay, Retained};
use super::roster::{Roster, Subscription, TOPICS};
use super::wire::Outbox;
use super::wish::{Wish, is_shared};
use crate::broker::{CloseReason, Content, Delivery, Drawer, Item, Label, Piece, Round, Run, Session};
use crate::doors::desk::Desk;
use crate::doors::link::WRITE_BYTES;
use crate::event::topic::fits;
use crate::event::{Context, EventBuffer, Seq};
use crate::expr::{Scope, Subject};
use crate::protocol::{Gap, GapReason};

/// So many retained messages are looked at between two looks at the clock.
const SLICE_TOPICS: usize = 64;

/// Why no more is put in the outbox.
enum Halt {
    /// It has enough for one write.
    Write,
    /// The client has as many unacknowledged as it takes.
    Window,
    Slice,
    Gap(Gap),
}

/// What is needed to send one letter.
struct Post<'a> {
    terms: &'a Terms,
    outbox: &'a mut Outbox,
    flights: &'a mut Flights,
    dossier: &'a mut Dossier,
    properties: &'a mut Vec<u8>,
}

/// What is needed to decide who wants one.
#[derive(Clone, Copy)]
struct Sorter<'a> {
    session: &'a Session,
    roster: &'a Roster,
    scope: &'a Scope<'a>,
    quiet_through: Seq,
}

impl Connection {
    /// Tells whether there is more that could be written at once.
    pub(super) fn speak(&mut self, desk: &mut Desk, context: &mut Waking<'_>) -> Result<bool, Ending> {
        let state = &mut self.client.state;
        // What has been acknowledged may have made room.
        state.settle(&self.session);
        let has_any = self.session.needs_round() || !state.replays.is_empty() || state.flights.unsent(0).is_some();
        if !has_any || self.wire.outbox.held_bytes() >= WRITE_BYTES || self.wire.outbox.is_full() {
            self.flush(desk, context)?;
            if !has_any {
                return Ok(false);
            }
        }
        let mut round = self.session.begin_round();
        let halt = loop {
            if self.wire.outbox.is_full() || self.wire.outbox.held_bytes() >= WRITE_BYTES {
                break Ok(Err(Halt::Write));
            }
            let (filled, flushed) = (self.fill(&mut round, desk), self.flush(desk, context));
            self.session.written(desk.pieces.drain(..).map(|(_, piece)| piece));
            if flushed.is_err() || !matches!(filled, Err(Halt::Write)) {
                break flushed.map(|()| filled);
            }
        };
        let is_blocked = self.wire.outbox.is_full() || matches!(halt, Ok(Err(Halt::Write | Halt::Window)));
        is_blocked.then(|| self.client.state.unpin());
        self.session.end_round(is_blocked, self.wire.outbox.held_bytes());
        match halt? {
            Err(Halt::Gap(Gap { lost, reason, .. })) => {
                let count = lost.map_or_else(|| "some".to_owned(), |lost| lost.to_string());
                let message = format!("the client has lost {count} of its messages: {}", serde_json::json!(reason));
                Err(Ending(CloseReason::Overflow, Some(Reason::Quota.because(message))))
            }
            Err(Halt::Slice) => Ok(!is_blocked),
            _ => Ok(!is_blocked && self.session.has_more()),
        }
    }

    #[inline]
    fn flush(&mut self, desk: &mut Desk, context: &mut Waking<'_>) -> Result<(), Ending> {
        self.client.state.settle(&self.session);
        self.wire.outbox.fence(&self.session.hub.broker);
        self.wire.send(&mut desk.sealed, context)
    }

    /// Leaves on the desk the pieces that it has used.
    fn fill(&mut self, round: &mut Round, desk: &mut Desk) -> Result<(), Halt> {
        let (session, Scratch { bytes: properties, scanned, .. }) = (&self.session, &mut desk.mqtt);
        let State { roster, flights, replays, dossier, quiet_through, .. } = &mut self.client.state;
        let post = &mut Post { terms: &self.client.terms, outbox: &mut self.wire.outbox, flights, dossier, properties };
        session.hub.equip(&mut desk.tray.intake);
        let scope = &desk.tray.intake.environment().scope();
        let sorter = Sorter { session, roster, scope, quiet_through: *quiet_through };
        post.repeat(scanned)?;
        while let Some(replay) = replays.front_mut() {
            let (before, outcome) = (replay.after.clone(), sorter.replay(replay, post, scanned));
            if outcome.is_ok() || replay.after != before {
                post.dossier.note(Topic::Replay(&replay.name), outcome.is_err().then_some(&replay.after.as_deref()));
            }
            outcome?;
            replays.pop_front();
            replays.is_empty().then(|| replays.shrink_to_fit());
        }
        while let Some(piece) = session.take(round) {
            let (done, outcome) = sorter.piece(&piece, post, scanned);
            let (first, rest) = if outcome.is_ok() { (Some(piece), None) } else { piece.split(done) };
            rest.into_iter().for_each(|rest| session.put_back(rest));
            desk.pieces.extend(first.map(|first| (0, first)));
            outcome?;
        }
        Ok(())
    }
}

impl Sorter<'_> {
    fn replay(self, replay: &mut Replay, post: &mut Post<'_>, scanned: &mut EventBuffer) -> Result<(), Halt> {
        let name = replay.name.clone();
        let Some(own) = Wish::read(&name).ok().and_then(|wish| self.roster.get(&name, wish)) else { return Ok(()) };
        let (papers, mut last) =
            (replay.papers.clone().unwrap_or_else(|| self.session.hub.broker.papers(Drawer::Retained).1), None);
        let outcome = replay.rest(&papers).zip(1..).try_for_each(|((topic, paper), count)| {
            post.check_room()?;
            if count % SLICE_TOPICS == 0 && self.session.hub.is_slice_over() {
                return Err(Halt::Slice);
            }
            if let Some(kept) = fits(own.filter().as_bytes(), topic.as_bytes()).then(|| Retained::read(paper)).flatten()
                && let Some(json) = scan(kept.event.0, scanned)
            {
                let context = kept.context(&self.session.hub.broker);
                let (event, letter) =
                    (Subject { json, context, scope: self.scope }, Letter::new(json, &kept.supplier, kept.arrival));
                let is_wanted = own.content.as_ref().is_none_or(|content| content.passes(&event));
                if is_wanted && self.session.may_see(&event) {
                    let mut grant = Grant { is_retained: true, ..Grant::default() };
                    own.add_to(&mut grant, &letter);
                    post.check_window(&grant)?;
                    let _expired_or_too_large =
                        post.send(&letter, &grant, (None, None), || Cargo::Paper(paper.clone()));
                }
            }
            last = Some(topic);
            Ok(())
        });
        replay.after = last.cloned().or(replay.after.clone());
        outcome
    }

    /// Also tells how many of its lines have been dealt with.
    #[inline]
    fn piece(self, piece: &Piece, post: &mut Post<'_>, scanned: &mut EventBuffer) -> (usize, Result<(), Halt>) {
        let Content::Delivery(label, item) = &piece.content else { return (1, Ok(())) };
        let channel = (&*label.id != TOPICS).then(|| self.roster.channel(&label.id));
        let is_fed = channel.map_or(post.dossier.is_stored, |own| own.is_some_and(|own| own.feed.is_some()));
        let place = |seq| is_fed.then(|| (label.id.clone(), seq));
        let run = match item {
            Item::Run(run) => run,
            Item::Gap(gap) => {
                place(gap.last).inspect(|place| post.flights.pass(place));
                return (1, if self.is_loss(gap, channel) { Err(Halt::Gap(*gap)) } else { Ok(()) });
            }
        };
        let (mut done, mut is_sparse) = (0, None);
        let outcome = run.deliveries().try_for_each(|delivery| {
            post.check_room()?;
            // One that waits for an acknowledgement must not pin a batch of others' events.
            let cargo = || match (run.only(&delivery), *is_sparse.get_or_insert_with(|| run.is_sparse())) {
                (single, true) => single.copied(),
                (single, false) => single,
            };
            self.delivery((label, channel), (&delivery, place(delivery.seq)), cargo, post, scanned)?;
            done += 1;
            Ok(())
        });
        (done, outcome)
    }

    /// `channel` is `None` for the ordinary one, and holds `None` for one that has been ended.
    fn is_loss(self, gap: &Gap, channel: Option<Option<&Subscription>>) -> bool {
        let is_owed = |own: &Subscription| own.options.qos() > 0 || gap.last > self.quiet_through;
        // What a crash takes had not been acknowledged.
        !matches!(gap.reason, GapReason::Crash | GapReason::Shutdown | GapReason::Unsubscribed)
            && channel.map_or_else(|| self.roster.topics().any(is_owed), |own| own.is_some_and(is_owed))
    }

    #[inline(always)]
    fn delivery(
        self,
        (label, channel): (&Label, Option<Option<&Subscription>>),
        (delivery, place): (&Delivery<'_>, Option<Place>),
        cargo: impl FnOnce() -> Run,
        post: &mut Post<'_>,
        scanned: &mut EventBuffer,
    ) -> Result<(), Halt> {
        let Delivery { seq, time, lane, supplier, json, .. } = *delivery;
        let (mut letter, mut event) = (Letter::at_a_glance(json, supplier, time), None);
        if (letter.is_none() || self.roster.reads_content())
            && let Some(json) = scan(json, scanned)
        {
            let lane_name = &self.session.hub.broker.lane_names[lane.index()];
            event =
                Some(Subject { json, context: Context { seq, time, lane, lane_name, supplier }, scope: self.scope });
            letter.get_or_insert_with(|| Letter::new(json, supplier, time));
        }
        let (mut grant, mut is_wanted) = (Grant::default(), false);
        if let Some(letter) = &letter {
            let mut add = |own: &Subscription| {
                if !(own.options.is_no_local() && post.dossier.key.is_of(supplier)) {
                    own.add_to(&mut grant, letter);
                    is_wanted = true;
                }
            };
            match channel {
                None => self.roster.find(&letter.topic, (seq, event.as_ref()), add),
                Some(own) => own.into_iter().for_each(&mut add),
            }
        }
        is_wanted &= grant.qos > 0 || seq > self.quiet_through || is_shared(&label.id);
        post.check_window(&grant)?;
        let interrupted = place.as_ref().and_then(|place| post.resume(place));
        let old_id = interrupted.as_ref().map(|own| own.id);
        match &letter {
            Some(letter) if is_wanted && interrupted.is_none_or(|own| !own.is_released) => {
                old_id.inspect(|_| grant.qos = 2);
                if let Err(reason) = post.send(letter, &grant, (place, old_id), || Cargo::Event(cargo())) {
                    self.session.undeliverable(label, Some(reason));
                }
            }
            _ => {
                post.skip(place, old_id);
                self.session.undeliverable(label, None);
            }
        }
        Ok(())
    }
}

impl Post<'_> {
    #[inline]
    fn check_room(&self) -> Result<(), Halt> {
        if self.outbox.packets.len() < WRITE_BYTES { Ok(()) } else { Err(Halt::Write) }
    }

    #[inline]
    fn check_window(&self, grant: &Grant) -> Result<(), Halt> {
        if grant.qos == 0 || self.flights.has_room(self.terms.window) { Ok(()) } else { Err(Halt::Window) }
    }

    /// `old_id` is that of an exchange which a restart has interrupted.
    #[inline(always)]
    fn send(
        &mut self,
        letter: &Letter<'_>,
        grant: &Grant,
        (place, old_id): (Option<Place>, Option<u16>),
        cargo: impl FnOnce() -> Cargo,
    ) -> Result<(), GapReason> {
        let qos = grant.qos;
        let id = old_id.unwrap_or_else(|| if qos > 0 { self.flights.next_id() } else { 0 });
        (qos == 2 && self.dossier.is_stored).then(|| self.outbox.hold());
        let stamp = Stamp { id, is_repeat: old_id.is_some() };
        let outcome = letter.write((self.terms, grant, stamp), self.properties, &mut self.outbox.packets);
        match outcome {
            Ok(()) if qos > 0 => {
                // At QoS 2 a group's event is this session's for good, and goes to no other.
                let mut place = place;
                place.take_if(|place| qos == 2 && is_shared(&place.0)).inspect(|place| self.flights.pass(place));
                let (bytes, is_noted) =
                    ((letter.topic.len() + letter.payload.len()) as u32, qos == 2 || place.is_none());
                let flight = Flight { id, qos, bytes, stage: Stage::Sent(cargo(), grant.clone()), place, is_noted };
                self.dossier.note_flight(&flight);
                self.flights.add(flight);
            }
            _ => self.skip(place, old_id),
        }
        outcome
    }

    /// For an event that no acknowledgement is awaited for, but for the end of its interrupted exchange.
    #[inline]
    fn skip(&mut self, place: Option<Place>, old_id: Option<u16>) {
        match old_id {
            Some(id) => self.release(id, place),
            None => place.iter().for_each(|place| self.flights.pass(place)),
        }
    }

    fn release(&mut self, id: u16, place: Option<Place>) {
        self.flights.add(Flight::released(id, place));
        Ack::Pubrel.write(&mut self.outbox.packets, id);
    }

    /// The interrupted exchange of the event at `place`, if it has one. Earlier ones' events will
    /// not come again, so their ids are released.
    #[inline]
    fn resume(&mut self, place: &Place) -> Option<Interrupted> {
        loop {
            match self.flights.take_interrupted(place)? {
                own if own.place == *place => return Some(own),
                earlier => self.release(earlier.id, None),
            }
        }
    }

    /// Sends again what an earlier connection has left unacknowledged.
    #[inline]
    fn repeat(&mut self, scanned: &mut EventBuffer) -> Result<(), Halt> {
        loop {
            self.check_room()?;
            let Some((flight, may_go)) = self.flights.unsent(self.terms.window) else { return Ok(()) };
            let (stamp, out) = (Stamp { id: flight.id, is_repeat: true }, &mut self.outbox.packets);
            match &flight.stage {
                _ if !may_go => return Err(Halt::Window),
                Stage::Sent(cargo, grant) => {
                    let mut write = |json, supplier, arrival| {
                        let letter = Letter::new(scan(json, scanned)?, supplier, arrival);
                        letter.write((self.terms, grant, stamp), self.properties, out).ok()
                    };
                    let kept;
                    let written = match cargo {
                        Cargo::Event(run) => run.deliveries().find_map(|own| write(own.json, own.supplier, own.time)),
                        Cargo::Paper(paper) => {
                            kept = Retained::read(paper);
                            kept.as_ref().and_then(|kept| write(kept.event.0, &kept.supplier, kept.arrival))
                        }
                    };
                    // This connection takes only smaller packets.
                    written.is_none().then(|| flight.stage = Stage::Done);
                }
                Stage::Released => Ack::Pubrel.write(out, flight.id),
                Stage::Done => {}
            }
            self.flights.count_sent();
        }
    }
}
