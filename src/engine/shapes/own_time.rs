//! `time_field`: runs another shape on the events' own time, with one clock per key.
//!
//! A key's clock shows the time of its last event, and runs on in real time from when that arrived.

use std::collections::BTreeMap;

use super::{Depth, Fit, Host, Shape, Timer, Timers, Turn, Wait};
use super::{Loader, Outage};
use crate::engine::Ending;
use crate::engine::chain::{Link, List};
use crate::engine::report::{Evidence, Kept};
use crate::engine::rule::Correlation;
use crate::event::codec::{Decoded, Decoder, Encode, stored};
use crate::event::text::counted;
use crate::event::{Micros, Moment, Seq, Timestamp};

const CLOCK_BYTES: usize = 96;
const WAITING_BYTES: usize = 160;
/// How long the clock of a key with nothing pending is kept, if the rule has no window.
const LINGER: Micros = Micros(60_000_000);

/// Events are taken by their own time, then as they arrived.
type Place = (Timestamp, Seq);

struct Waiting {
    fit: Fit,
    event: Kept,
    value: Box<[u8]>,
    arrived: Micros,
}

/// The events of one key that are waiting out `lateness`.
#[derive(Default)]
struct Room {
    /// Outages that the inner shape has yet to follow, and the last event from before them. It does
    /// so once it has had those events, whose timers must move too.
    owed: Option<(Micros, Seq)>,
    events: BTreeMap<Place, Waiting>,
    /// The same, in the order of arrival.
    arrivals: BTreeMap<Seq, Timestamp>,
    bytes: usize,
}

#[derive(Clone, Copy)]
struct Clock {
    shown: Timestamp,
    /// When it was set, on the engine's clock.
    set: Micros,
    /// An expected key's clock is the daemon's until its first event.
    is_own: bool,
}

/// Why a key needs attention.
#[derive(Clone, Copy)]
enum Due {
    /// An event has waited long enough.
    Event,
    /// This timer of the shape, on the key's clock.
    Timer(Timer),
    Forgetting,
}

pub(in crate::engine) struct State<T> {
    inner: T,
    /// The inner shape's, on the key's clock.
    timers: List,
    room: Option<Box<Room>>,
    clock: Option<Clock>,
    /// Its entry in the schedule, on the engine's clock.
    booked: Option<(Timer, Due)>,
    /// The number of that entry.
    booking: u64,
}

pub(in crate::engine) struct OwnTime<S> {
    shape: S,
    lateness: Micros,
    linger: Micros,
    /// Equal timers go in the order in which they were booked.
    schedule: BTreeMap<(Timer, u64), Link>,
    bookings: u64,
    /// Numbers events in the order in which they are taken.
    taken: Seq,
}

stored!(Fit { steps, is_unless });
stored!(Waiting { fit, event, value, arrived });
stored!(Clock { shown, set, is_own });

fn moment(time: Timestamp) -> Moment {
    Moment::default().at_wall(time)
}

impl Waiting {
    fn bytes(&self) -> usize {
        WAITING_BYTES + self.event.bytes() + self.value.len()
    }
}

impl<T> State<T> {
    fn hold_back(&mut self, own_time: Timestamp, waiting: Waiting) {
        let (room, seq) = (self.room.get_or_insert_default(), waiting.event.seq);
        room.bytes += waiting.bytes();
        room.events.insert((own_time, seq), waiting);
        room.arrivals.insert(seq, own_time);
    }

    fn pop_earliest(&mut self) -> Option<(Place, Waiting)> {
        let room = self.room.as_mut()?;
        let (place, waiting) = room.events.pop_first()?;
        room.bytes -= waiting.bytes();
        room.arrivals.remove(&place.1);
        self.room.take_if(|room| room.events.is_empty());
        Some((place, waiting))
    }

    fn owed(&self) -> Option<(Micros, Seq)> {
        self.room.as_ref()?.owed
    }

    fn earliest(&self) -> Option<Timestamp> {
        self.room.as_ref()?.events.first_key_value().map(|(place, _)| place.0)
    }
}

impl<S: Shape> OwnTime<S> {
    pub(in crate::engine) fn new(shape: S, rule: &Correlation) -> Self {
        let linger = rule.window.unwrap_or(LINGER);
        Self { shape, lateness: rule.lateness, linger, schedule: BTreeMap::new(), bookings: 0, taken: Seq(0) }
    }

    /// Lets `step` run the inner shape, which then sees only this key's timers.
    fn inside(
        &mut self,
        state: &mut State<S::State>,
        host: &mut Host<'_>,
        step: impl FnOnce(&mut S, &mut S::State, &mut Host<'_>),
    ) {
        std::mem::swap(&mut state.timers, &mut host.timers.list);
        step(&mut self.shape, &mut state.inner, host);
        std::mem::swap(&mut state.timers, &mut host.timers.list);
    }

    /// How far the engine's clock is ahead of the key's when a timer fires for want of events.
    fn lead(&self, clock: Clock) -> Micros {
        Micros(clock.set.0 - clock.shown.0).plus(self.lateness)
    }

    /// Gives the shape an event that arrived at `turn.now`, after the timers that it shows to have passed.
    fn pass_on(&mut self, state: &mut State<S::State>, host: &mut Host<'_>, turn: &Turn<'_>) {
        self.taken = self.taken.next();
        let own = Turn { event: Evidence { seq: self.taken, ..turn.event }, now: moment(turn.own_time), ..*turn };
        let is_comparable = state.clock.is_some_and(|clock| clock.is_own);
        self.inside(state, host, |shape, inner, host| {
            while let Some((timer, _)) =
                host.timers.first().filter(|(timer, _)| is_comparable && timer.deadline < own.now.engine)
            {
                shape.on_timer(inner, host, own.now.at_engine(timer.time()));
            }
            shape.take(inner, host, &own);
        });
        state.clock = Some(Clock { shown: turn.own_time, set: turn.now.engine, is_own: true });
    }

    fn pass_on_earliest(&mut self, state: &mut State<S::State>, host: &mut Host<'_>, now: Moment) {
        let mut owed = state.owed();
        if let Some(((own_time, seq), Waiting { fit, event, value, arrived })) = state.pop_earliest() {
            self.settle(state, host, owed.take_if(|owed| seq > owed.1));
            let turn = Turn { fit, event: event.evidence(), value: &value, now: now.at_engine(arrived), own_time };
            self.pass_on(state, host, &turn);
        }
        self.settle_if_through(state, host, owed);
    }

    /// Has the inner shape follow the outages that it is `owed`.
    fn settle(&mut self, state: &mut State<S::State>, host: &mut Host<'_>, owed: Option<(Micros, Seq)>) {
        let Some((length, _)) = owed else { return };
        state.room.iter_mut().for_each(|room| room.owed = None);
        self.inside(state, host, |shape, inner, host| {
            // Only ticks and idle periods ask for its end, and they take no `time_field`.
            shape.resume(inner, host, Outage { length, end: Moment::default() });
            host.timers.sort();
        });
    }

    /// The same, unless an event from before them is still waiting.
    fn settle_if_through(&mut self, state: &mut State<S::State>, host: &mut Host<'_>, owed: Option<(Micros, Seq)>) {
        let longest_waiting = state.room.as_ref().and_then(|room| room.arrivals.keys().next().copied());
        self.settle(state, host, owed.filter(|owed| longest_waiting.is_none_or(|seq| seq > owed.1)));
    }

    /// Enters the key in the schedule for whatever it next needs, which is not before `now`.
    fn book(&mut self, state: &mut State<S::State>, host: &Host<'_>, now: Micros) {
        let longest_waiting = state
            .room
            .as_ref()
            .and_then(|room| room.arrivals.first_key_value().and_then(|(&seq, &time)| room.events.get(&(time, seq))));
        let event = longest_waiting
            .map(|waiting| (Timer::after(waiting.arrived.plus(self.lateness), waiting.event.seq), Due::Event));
        let timer = host.timers.get(state.timers.front).filter(|_| state.owed().is_none()).zip(state.clock);
        let timer = timer.map(|(timer, clock)| (timer.later_by(self.lead(clock)), Due::Timer(timer)));
        let forgetting = state
            .clock
            .filter(|_| S::bytes(&state.inner) == 0)
            .map(|clock| (Timer::after(clock.set.plus(self.linger).plus(self.lateness), host.cause), Due::Forgetting));
        let next = event.into_iter().chain(timer).min_by_key(|due| due.0.deadline).or(forgetting);
        let next =
            next.map(|(timer, due)| (if timer.time() < now { Timer::after(now, host.cause) } else { timer }, due));
        let before = std::mem::replace(&mut state.booked, next);
        if before.map(|booked| booked.0) != next.map(|booked| booked.0) {
            before.map(|(timer, _)| self.schedule.remove(&(timer, state.booking)));
            self.bookings += 1;
            state.booking = self.bookings;
            self.schedule.extend(next.map(|(timer, _)| ((timer, state.booking), host.key)));
        }
    }

    /// After a change that no clock has caused.
    fn rebook(&mut self, state: &mut State<S::State>, host: &Host<'_>) {
        self.book(state, host, state.booked.map_or(Micros(i64::MIN), |booked| booked.0.time()));
    }
}

impl<S: Shape> Shape for OwnTime<S> {
    type State = State<S::State>;

    fn reports_on_timers(&self) -> bool {
        true
    }

    fn first_timer(&self, _: &Timers) -> Option<(Timer, Link)> {
        self.schedule.first_key_value().map(|(entry, &key)| (entry.0, key))
    }

    /// An earlier event may yet come that this one follows.
    fn starts(&self, _: Fit) -> bool {
        true
    }

    fn new_state(&mut self) -> Self::State {
        State {
            inner: self.shape.new_state(),
            timers: List::default(),
            room: None,
            clock: None,
            booked: None,
            booking: 0,
        }
    }

    fn arm(&mut self, state: &mut Self::State, host: &mut Host<'_>, now: Moment) {
        state.clock = Some(Clock { shown: now.wall, set: now.engine, is_own: false });
        self.inside(state, host, |shape, inner, host| shape.arm(inner, host, moment(now.wall)));
        self.book(state, host, now.engine);
    }

    fn disarm(&mut self, state: &mut Self::State, host: &mut Host<'_>) {
        self.inside(state, host, S::disarm);
        self.rebook(state, host);
    }

    fn is_unheard(state: &Self::State) -> bool {
        state.room.is_none() && S::is_unheard(&state.inner)
    }

    fn take(&mut self, state: &mut Self::State, host: &mut Host<'_>, turn: &Turn<'_>) {
        self.on_event(state, host, turn);
    }

    fn on_event(&mut self, state: &mut Self::State, host: &mut Host<'_>, turn: &Turn<'_>) {
        if state.clock.is_some_and(|clock| clock.is_own && turn.own_time < clock.shown) {
            host.trace.late += 1;
            return;
        }
        if self.lateness == Micros(0) {
            self.pass_on(state, host, turn);
        } else {
            let waiting = Waiting {
                fit: turn.fit,
                event: Kept::new(turn.event),
                value: turn.value.into(),
                arrived: turn.now.engine,
            };
            state.hold_back(turn.own_time, waiting);
        }
        self.book(state, host, turn.now.engine);
    }

    /// One event or timer at a time, so that a large upload is taken in slices.
    fn on_timer(&mut self, state: &mut Self::State, host: &mut Host<'_>, now: Moment) {
        match state.booked.map(|booked| booked.1) {
            Some(Due::Timer(timer))
                if state.earliest().is_none_or(|earliest| timer.deadline < moment(earliest).engine) =>
            {
                let at = Moment::default().at_engine(timer.time());
                self.inside(state, host, |shape, inner, host| shape.on_timer(inner, host, at));
            }
            // An event that is in time for the timer goes before it, though it has not waited in full.
            Some(Due::Event | Due::Timer(_)) => self.pass_on_earliest(state, host, now),
            Some(Due::Forgetting) | None => state.clock = None,
        }
        self.book(state, host, now.engine);
    }

    fn evict(&mut self, state: &mut Self::State, host: &mut Host<'_>) {
        let owed = state.owed();
        match S::bytes(&state.inner) {
            _ if state.pop_earliest().is_some() => self.settle_if_through(state, host, owed),
            0 => state.clock = None,
            _ => self.inside(state, host, S::evict),
        }
        self.rebook(state, host);
    }

    fn clear(&mut self, state: &mut Self::State, host: &mut Host<'_>, why: Ending) {
        self.inside(state, host, |shape, inner, host| shape.clear(inner, host, why));
        (state.room, state.clock) = (None, None);
        self.rebook(state, host);
    }

    fn warm(&self, state: &Self::State, timers: &Timers, depth: Depth) {
        self.shape.warm(&state.inner, timers, depth);
    }

    fn resume(&mut self, state: &mut Self::State, host: &mut Host<'_>, outage: Outage) {
        let owed = Some((outage.length.plus(state.owed().map_or(Micros(0), |owed| owed.0)), host.cause));
        state.room.iter_mut().for_each(|room| room.owed = owed);
        self.settle_if_through(state, host, owed);
        self.rebook(state, host);
    }

    fn save(&self, state: &Self::State, timers: &Timers, out: &mut Vec<u8>) {
        self.shape.save(&state.inner, timers, out);
        let waiting: Vec<_> =
            state.room.iter().flat_map(|room| &room.events).map(|(place, waiting)| (place.0, waiting)).collect();
        let booked = state.booked.map(|(timer, due)| match due {
            Due::Event => (timer, true, None),
            Due::Timer(inner) => (timer, false, Some(inner)),
            Due::Forgetting => (timer, false, None),
        });
        (waiting, state.owed()).encode(out);
        (state.clock, booked, state.booking).encode(out);
    }

    fn load(&mut self, state: &mut Self::State, from: &mut Loader<'_, '_>) -> Decoded<()> {
        std::mem::swap(&mut state.timers, &mut from.timers.list);
        self.shape.load(&mut state.inner, from)?;
        from.timers.sort();
        std::mem::swap(&mut state.timers, &mut from.timers.list);
        from.get::<Vec<(Timestamp, Waiting)>>()?.into_iter().for_each(|(time, waiting)| state.hold_back(time, waiting));
        let owed = from.get()?;
        state.room.iter_mut().for_each(|room| room.owed = owed);
        let booked: Option<(Timer, bool, Option<Timer>)>;
        (state.clock, booked, state.booking) = from.get()?;
        let due = |is_event, inner: Option<Timer>| {
            if is_event { Due::Event } else { inner.map_or(Due::Forgetting, Due::Timer) }
        };
        state.booked = booked.map(|(timer, is_event, inner)| (timer, due(is_event, inner)));
        self.schedule.extend(booked.map(|(timer, ..)| ((timer, state.booking), from.key)));
        Ok(())
    }

    fn save_common(&self, out: &mut Vec<u8>) {
        (self.taken, self.bookings).encode(out);
        self.shape.save_common(out);
    }

    fn load_common(&mut self, input: &mut Decoder<'_>) -> Decoded<()> {
        (self.taken, self.bookings) = input.get()?;
        self.shape.load_common(input)
    }

    fn bytes(state: &Self::State) -> usize {
        S::bytes(&state.inner)
            + state.room.as_ref().map_or(0, |room| room.bytes)
            + state.clock.map_or(0, |_| CLOCK_BYTES)
    }

    fn describe(&self, state: &Self::State, timers: &Timers, _: Micros) -> Vec<Wait> {
        let mut waits = Vec::new();
        if let Some(clock) = state.clock {
            if S::bytes(&state.inner) > 0 {
                waits = self.shape.describe(&state.inner, timers, moment(clock.shown).engine);
                waits.iter_mut().for_each(|wait| wait.until = wait.until.map(|own| own.plus(self.lead(clock))));
            }
            let last = String::from_utf8_lossy(&clock.shown.text()).into_owned();
            waits.extend(
                clock.is_own.then(|| Wait::new(format!("it skips events older than its last, of {last}"), None)),
            );
        }
        waits.extend(state.room.as_ref().map(|room| {
            let until = room.events.values().map(|waiting| waiting.arrived.plus(self.lateness)).max();
            Wait::new(format!("it holds back {} for `lateness`", counted(room.events.len() as u64, "event")), until)
        }));
        waits
    }
}
