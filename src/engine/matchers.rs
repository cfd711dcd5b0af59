//! A set of stateful rules or subscriptions, with their timers in one order.

use std::collections::BTreeSet;

use super::keyed::{Pass, Warmth};
use super::matcher::{self, Matcher, Occasion, Scratch, Standing};
use super::report::Bounds;
use super::rule::Correlation;
use super::shapes::Timer;
use super::{SLICE_EVENTS, StateCounters};
use crate::event::{LaneId, Micros, Moment};
use crate::expr::{Environment, Subject};
use crate::sys::prefetch;

/// The two schedules. Timers that can report run on time; the others only free memory.
const FIRING: usize = 0;
const SWEEPING: usize = 1;

struct Member {
    matcher: Box<dyn Matcher>,
    /// After its last call.
    standing: Standing,
    /// The most that its state has measured since it last held nothing.
    peak_bytes: usize,
    /// Its entry in each schedule. A first timer mostly gets later, and then the entry is left as
    /// it is until it comes up, which spares a busy rule an update per event.
    booked: [Option<Timer>; 2],
}

impl Member {
    /// A table keeps the room that it has grown to until it is empty. That is up to about half
    /// of what the state measured then.
    #[inline]
    fn weight(&self) -> usize {
        self.standing.state_bytes.max(self.peak_bytes / 2)
    }
}

/// A match. It stays valid until the next call.
pub(crate) struct Match<'a> {
    pub(crate) member: u32,
    pub(crate) lane: LaneId,
    pub(crate) at: Moment,
    pub(crate) json: &'a [u8],
}

/// A member, with its state, that is in no set.
pub(crate) struct Detached(Box<dyn Matcher>);

impl Detached {
    /// It does nothing of its own accord until it is [started](Matchers::expect).
    pub(crate) fn new(name: &str, rule: Correlation, bounds: Bounds) -> Self {
        Self(matcher::matcher(name, rule, bounds))
    }
}

#[derive(Default)]
pub(crate) struct Matchers {
    members: Vec<Option<Member>>,
    schedules: [BTreeSet<(Timer, u32)>; 2],
    state_bytes: usize,
    heaviest_used: usize,
    evicting: Option<u32>,
    scratch: Scratch,
    /// The members that are being warmed, each with its events: none, if only a timer is due.
    warming: Vec<(u32, u64)>,
    warmth: Warmth,
}

impl Matchers {
    pub(super) fn put(&mut self, member: u32, matcher: Box<dyn Matcher>) {
        if self.members.len() <= member as usize {
            self.members.resize_with(member as usize + 1, || None);
        }
        self.members[member as usize] =
            Some(Member { matcher, standing: Standing::default(), peak_bytes: 0, booked: [None; 2] });
        self.with(member, |_, _| {});
        self.evicting.take_if(|evicting| *evicting == member);
    }

    pub(crate) fn detach(&mut self, member: u32) -> Option<Detached> {
        self.take(member).map(Detached)
    }

    pub(crate) fn attach(&mut self, member: u32, Detached(matcher): Detached) {
        self.put(member, matcher);
    }

    pub(super) fn take(&mut self, member: u32) -> Option<Box<dyn Matcher>> {
        let removed = self.members.get_mut(member as usize)?.take()?;
        self.state_bytes -= removed.weight();
        self.evicting.take_if(|evicting| *evicting == member);
        for (schedule, booked) in self.schedules.iter_mut().zip(removed.booked) {
            booked.map(|timer| schedule.remove(&(timer, member)));
        }
        Some(removed.matcher)
    }

    pub(super) fn get(&self, member: u32) -> Option<&dyn Matcher> {
        Some(&*self.members.get(member as usize)?.as_ref()?.matcher)
    }

    pub(crate) fn counters(&self, member: u32) -> Option<StateCounters> {
        self.get(member).map(Matcher::counters)
    }

    /// The measured state of all members, with the room that they keep.
    pub(crate) fn state_bytes(&self) -> usize {
        self.state_bytes
    }

    /// A member that has evicted something since the last call.
    pub(crate) fn take_evicting(&mut self) -> Option<u32> {
        self.evicting.take()
    }

    /// No timer fires before the clock has passed this.
    #[inline]
    pub(crate) fn next_firing(&self) -> Option<Micros> {
        self.schedules[FIRING].first().map(|(timer, _)| timer.deadline)
    }

    /// There is nothing to sweep before the clock has passed this.
    pub(crate) fn next_sweep(&self) -> Option<Micros> {
        self.schedules[SWEEPING].first().map(|(timer, _)| timer.deadline)
    }

    #[inline]
    pub(crate) fn is_due(&self, now: Micros) -> bool {
        self.next_firing().is_some_and(|deadline| deadline < now)
    }

    /// Starts a member's ticks and arms its expected keys. If it was started in the environment
    /// `before`, follows the changes to its list of keys and its zone instead.
    pub(crate) fn expect(&mut self, member: u32, before: Option<&Environment>, occasion: &Occasion<'_>) {
        if self.get(member).is_some() {
            self.with(member, |matcher, _| matcher.expect(before, occasion));
        }
    }

    /// `None` if there is no such member.
    pub(super) fn edit<T>(&mut self, member: u32, change: impl FnOnce(&mut dyn Matcher) -> T) -> Option<T> {
        self.get(member).is_some().then(|| self.with(member, |matcher, _| change(matcher)))
    }

    /// As [`Machine::resume`](super::Machine::resume), if there is such a member.
    pub(crate) fn resume(&mut self, member: u32, length: Micros, occasion: &Occasion<'_>) {
        self.edit(member, |matcher| matcher.resume(length, occasion));
    }

    /// Has a member set no more timers for ticks and idle periods.
    pub(super) fn wind_down(&mut self, member: u32) {
        self.members.get_mut(member as usize).into_iter().flatten().for_each(|member| member.matcher.wind_down());
    }

    /// Fetches what each of `members` will need for the `events` in its mask, the last of which
    /// comes at `now`. This only saves time.
    #[inline]
    pub(crate) fn warm(&mut self, members: &[(u32, u64)], events: &[Subject<'_>], now: Micros) {
        if events.len() >= 4 && self.is_large() {
            self.warm_in_passes((members, events), (FIRING, events.len()), now);
        }
    }

    #[inline]
    fn is_large(&self) -> bool {
        /// About what a processor's own cache holds.
        const CACHED_BYTES: usize = 1 << 20;
        const MEMBER_BYTES: usize = 2048;
        self.state_bytes + MEMBER_BYTES * self.members.len() > CACHED_BYTES
    }

    /// Also for the first members that are due in `schedule`, up to `most_due`.
    fn warm_in_passes(
        &mut self,
        (members, events): (&[(u32, u64)], &[Subject<'_>]),
        (schedule, most_due): (usize, usize),
        now: Micros,
    ) {
        /// More would push the first out of the cache again.
        const MOST_TURNS: u32 = 256;
        let left = members
            .iter()
            .scan(MOST_TURNS, |left, member| left.checked_sub(member.1.count_ones()).map(|rest| *left = rest));
        let due = self.schedules[schedule].iter().take_while(|(timer, _)| timer.deadline < now).take(most_due);
        self.warming.clear();
        self.warming.extend(members[..left.count()].iter().copied().chain(due.map(|&(_, id)| (id, 0))));
        let members = &self.warming;
        members.iter().for_each(|&(id, _)| prefetch(&self.members[id as usize]));
        let matchers =
            || members.iter().filter_map(|&(id, mask)| Some((&*self.members[id as usize].as_ref()?.matcher, mask)));
        matchers().for_each(|(matcher, _)| prefetch(matcher));
        for pass in Pass::ALL {
            self.warmth.begin(pass);
            matchers().for_each(|(matcher, mask)| matcher.warm(pass, (events, mask), now, &mut self.warmth));
        }
    }

    /// Nothing may be [due](Self::is_due).
    #[inline]
    pub(crate) fn on_event<'a>(
        &'a mut self,
        member: u32,
        event: &Subject<'_>,
        occasion: &Occasion<'_>,
    ) -> impl Iterator<Item = Match<'a>> + use<'a> {
        self.with(member, |matcher, scratch| matcher.on_event(event, occasion, scratch));
        self.matches(member, occasion.now)
    }

    /// Takes one step towards having nothing [due](Self::is_due). Something must be.
    pub(crate) fn fire<'a>(&'a mut self, occasion: &Occasion<'_>) -> impl Iterator<Item = Match<'a>> + use<'a> {
        let (timer, member, is_current) = self.come_up(FIRING).expect("something is due");
        let now = occasion.now.at_engine(timer.time());
        self.with(member, |matcher, scratch| {
            is_current.then(|| matcher.fire(&Occasion { now, ..*occasion }, &mut scratch.harvest))
        });
        self.matches(member, now)
    }

    /// Frees what has expired, in at most `budget` steps.
    pub(crate) fn sweep(&mut self, now: Moment, mut budget: usize) {
        if self.is_large() {
            self.warm_in_passes((&[], &[]), (SWEEPING, budget.min(SLICE_EVENTS)), now.engine);
        }
        while budget > 0 && self.next_sweep().is_some_and(|deadline| deadline < now.engine) {
            let Some((_, member, _)) = self.come_up(SWEEPING) else { return };
            budget -=
                self.with(member, |matcher, _| (0..budget).take_while(|_| matcher.sweep(now.engine)).count()).max(1);
        }
    }

    /// The largest state of one member.
    pub(crate) fn heaviest_bytes(&self) -> usize {
        self.members.iter().flatten().map(Member::weight).max().unwrap_or(0)
    }

    /// The largest state among the members that were used since the last call.
    pub(crate) fn take_heaviest_bytes(&mut self) -> usize {
        std::mem::take(&mut self.heaviest_used)
    }

    /// Evicts until no member's state measures more than `bytes`. One that has had far more loses it
    /// all, since only that frees its tables. Returns those that lost some.
    pub(crate) fn shrink_to(&mut self, bytes: usize, now: Micros) -> Vec<u32> {
        let members = self.members.len() as u32;
        let shrink = |&id: &u32| {
            let Some(member) = self.members[id as usize].as_ref().filter(|member| member.weight() > bytes) else {
                return false;
            };
            let (level, evicted) = (if member.peak_bytes / 2 > bytes { 0 } else { bytes }, member.standing.evicted);
            self.with(id, |matcher, _| {
                matcher.shrink_to(level, now);
                matcher.trace().evicted > evicted
            })
        };
        (0..members).filter(shrink).collect()
    }

    #[inline]
    fn matches(&self, member: u32, at: Moment) -> impl Iterator<Item = Match<'_>> {
        self.scratch.harvest.iter().map(move |(json, lane)| Match { member, lane, at, json })
    }

    /// Takes the first entry off a schedule, and tells whether its timer is still its member's first.
    fn come_up(&mut self, schedule: usize) -> Option<(Timer, u32, bool)> {
        let (timer, id) = self.schedules[schedule].pop_first()?;
        let member = self.members[id as usize].as_mut()?;
        member.booked[schedule] = None;
        Some((timer, id, member.standing.timers[schedule] == Some(timer)))
    }

    #[inline]
    fn with<T>(&mut self, id: u32, change: impl FnOnce(&mut dyn Matcher, &mut Scratch) -> T) -> T {
        let member = self.members[id as usize].as_mut().expect("only members are called on");
        self.scratch.harvest.clear();
        let outcome = change(&mut *member.matcher, &mut self.scratch);
        let (weight_before, evicted_before) = (member.weight(), member.standing.evicted);
        member.matcher.renew(&mut member.standing);
        let after = &member.standing;
        member.peak_bytes = if after.state_bytes == 0 { 0 } else { member.peak_bytes.max(after.state_bytes) };
        self.state_bytes = self.state_bytes + member.weight() - weight_before;
        self.heaviest_used = self.heaviest_used.max(member.weight());
        if after.evicted != evicted_before {
            self.evicting = Some(id);
        }
        for ((schedule, booked), first) in self.schedules.iter_mut().zip(&mut member.booked).zip(&after.timers) {
            if let Some(earlier) = first.filter(|&first| booked.is_none_or(|booked| first < booked)) {
                booked.replace(earlier).map(|later| schedule.remove(&(later, id)));
                schedule.insert((earlier, id));
            }
        }
        outcome
    }
}
