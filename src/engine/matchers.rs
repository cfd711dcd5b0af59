//! A set of stateful rules or subscriptions, with their timers in one order.

use std::collections::BTreeSet;

use super::keyed::{self, Matcher, StateCounters};
use super::rule::Correlation;
use super::shapes::Timer;
use crate::event::{EventLimits, LaneId, Micros, Moment};
use crate::expr::Subject;

struct Member {
    matcher: Box<dyn Matcher>,
    /// Its entry in a schedule. A first timer only ever gets later, so the entry is left as it
    /// is until it comes up, which spares a busy rule an update per event.
    booked: Option<Timer>,
}

/// A match. It stays valid until the next call.
pub(crate) struct Match<'a> {
    pub(crate) member: u32,
    pub(crate) lane: LaneId,
    pub(crate) at: Moment,
    pub(crate) json: &'a [u8],
}

#[derive(Default)]
pub(crate) struct Matchers {
    members: Vec<Option<Member>>,
    /// Timers that can report. They run on time.
    firing: BTreeSet<(Timer, u32)>,
    /// Timers that only free memory.
    sweeping: BTreeSet<(Timer, u32)>,
    state_bytes: usize,
    heaviest_used: usize,
    evicting: Option<u32>,
    json: Vec<u8>,
}

impl Matchers {
    pub(crate) fn insert(&mut self, member: u32, name: &str, rule: Correlation, limits: EventLimits) {
        if self.members.len() <= member as usize {
            self.members.resize_with(member as usize + 1, || None);
        }
        self.members[member as usize] = Some(Member { matcher: keyed::matcher(name, rule, limits), booked: None });
    }

    pub(crate) fn remove(&mut self, member: u32) {
        let Some(removed) = self.members.get_mut(member as usize).and_then(Option::take) else { return };
        self.state_bytes -= removed.matcher.counters().state_bytes;
        self.evicting.take_if(|evicting| *evicting == member);
        if let Some(timer) = removed.booked {
            self.firing.remove(&(timer, member));
            self.sweeping.remove(&(timer, member));
        }
    }

    pub(crate) fn counters(&self, member: u32) -> Option<StateCounters> {
        Some(*self.members.get(member as usize)?.as_ref()?.matcher.counters())
    }

    /// The measured state of all members.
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
        self.firing.first().map(|(timer, _)| timer.deadline)
    }

    /// There is nothing to sweep before the clock has passed this.
    pub(crate) fn next_sweep(&self) -> Option<Micros> {
        self.sweeping.first().map(|(timer, _)| timer.deadline)
    }

    #[inline]
    pub(crate) fn is_due(&self, now: Micros) -> bool {
        self.next_firing().is_some_and(|deadline| deadline < now)
    }

    /// Prepares a member for the `events` in `mask`. This only saves time.
    pub(crate) fn warm(&mut self, member: u32, events: &[Subject<'_>], mask: u64) {
        if let Some(Some(member)) = self.members.get_mut(member as usize) {
            member.matcher.warm(events, mask);
        }
    }

    /// Nothing may be [due](Self::is_due) at `now`.
    pub(crate) fn on_event(&mut self, member: u32, event: &Subject<'_>, now: Moment) -> Option<Match<'_>> {
        let lane = self.with(member, |member, json| member.matcher.on_event(event, now, json))?;
        Some(Match { member, lane, at: now, json: &self.json })
    }

    /// Takes one step towards having nothing [due](Self::is_due). Something must be.
    pub(crate) fn fire(&mut self, now: Moment) -> Option<Match<'_>> {
        let (timer, member) = self.firing.pop_first()?;
        let lane = self.run(timer, member, now)?;
        Some(Match { member, lane, at: now.at_engine(timer.deadline), json: &self.json })
    }

    /// Frees what has expired, in at most `budget` steps.
    pub(crate) fn sweep(&mut self, now: Moment, budget: usize) {
        for _ in 0..budget {
            let Some(&(timer, member)) = self.sweeping.first().filter(|(timer, _)| timer.deadline < now.engine) else {
                return;
            };
            self.sweeping.pop_first();
            self.run(timer, member, now);
        }
    }

    /// The largest state of one member.
    pub(crate) fn heaviest_bytes(&self) -> usize {
        self.members.iter().flatten().map(|member| member.matcher.counters().state_bytes).max().unwrap_or(0)
    }

    /// The largest state among the members that were used since the last call.
    pub(crate) fn take_heaviest_bytes(&mut self) -> usize {
        std::mem::take(&mut self.heaviest_used)
    }

    /// Evicts until no member's state measures more than `bytes`. Returns those that lost some.
    pub(crate) fn shrink_to(&mut self, bytes: usize, now: Micros) -> Vec<u32> {
        let members = self.members.len() as u32;
        let shrink = |&member: &u32| {
            self.counters(member).filter(|before| before.state_bytes > bytes).is_some_and(|before| {
                self.with(member, |member, _| {
                    member.matcher.shrink_to(bytes, now);
                    member.matcher.counters().evicted > before.evicted
                })
            })
        };
        (0..members).filter(shrink).collect()
    }

    /// Runs a timer that has come up, unless it was cancelled meanwhile.
    fn run(&mut self, timer: Timer, member: u32, now: Moment) -> Option<LaneId> {
        self.with(member, |member, json| {
            member.booked = None;
            (member.matcher.first_timer() == Some(timer)).then(|| member.matcher.on_timer(now, json))?
        })
    }

    fn with<T>(&mut self, id: u32, change: impl FnOnce(&mut Member, &mut Vec<u8>) -> T) -> T {
        let member = self.members[id as usize].as_mut().expect("only members are called on");
        let before = *member.matcher.counters();
        let outcome = change(member, &mut self.json);
        let after = member.matcher.counters();
        self.state_bytes = self.state_bytes + after.state_bytes - before.state_bytes;
        self.heaviest_used = self.heaviest_used.max(after.state_bytes);
        if after.evicted != before.evicted {
            self.evicting = Some(id);
        }
        if member.booked.is_none() {
            member.booked = member.matcher.first_timer();
            let schedule = if member.matcher.reports_on_timers() { &mut self.firing } else { &mut self.sweeping };
            schedule.extend(member.booked.map(|timer| (timer, id)));
        }
        outcome
    }
}
