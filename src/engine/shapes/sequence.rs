//! Matches steps in order.
//!
//! An attempt cannot overtake an older one, since attempts in the same position fare alike. So
//! each step keeps a queue of its attempts, oldest first, and one counter advances them all.

use smallvec::{SmallVec, smallvec};

use super::history::History;
use super::stage::Delay;
use super::stage::Stage;
use super::{Depth, Fit, Host, Shape, Timers, Turn, Wait};
use super::{Loader, Outage};
use crate::engine::Ending;
use crate::engine::chain::{Chain, Link, List};
use crate::engine::rule::Correlation;
use crate::event::codec::{Decoded, Encode, ensure};
use crate::event::{Micros, Moment, Seq};
use crate::sys::prefetch;

const ATTEMPT_BYTES: usize = 96;
const SPARES: usize = 16;

struct Attempt {
    start: Seq,
    /// The event that brought it to its stage.
    last: Seq,
    /// Its queue's `fitted` when it entered. The difference is how many copies it has filled.
    entered: u32,
    timer: Option<Link>,
    delay: Delay,
}

/// The attempts at one stage. Those that have filled no copy yet are "fresh", and come last.
#[derive(Clone, Copy, Default)]
struct Queue {
    attempts: List,
    /// How many events have fitted the awaited step. It wraps.
    fitted: u32,
    /// No fresh attempt began earlier than this, and every other did.
    fresh_from: Seq,
}

pub(in crate::engine) struct State {
    /// Up to the furthest stage that an attempt has reached.
    queues: SmallVec<[Queue; 3]>,
    attempts: u32,
    /// Since the last release. Without this, every event would pull the history into the cache.
    has_ended_some: bool,
    history: History,
}

pub(in crate::engine) struct Sequence {
    stages: SmallVec<[Stage; 3]>,
    attempts: Chain<Attempt>,
    /// The room of histories that have just ended. It is still in the cache, unlike a new block.
    spares: Vec<History>,
    max_attempts: usize,
    evidence: usize,
}

impl Sequence {
    pub(in crate::engine) fn new(rule: &Correlation) -> Self {
        Self {
            stages: Stage::all(&rule.steps).into(),
            attempts: Chain::default(),
            spares: Vec::new(),
            max_attempts: rule.limits.attempts,
            evidence: rule.evidence,
        }
    }

    /// The oldest attempt, and its stage.
    fn oldest(state: &State) -> Option<(usize, Link)> {
        state.queues.iter().enumerate().rev().find_map(|(stage, queue)| Some((stage, queue.attempts.front?)))
    }

    fn is_fresh(&self, queue: &Queue, link: Link) -> bool {
        self.attempts[link].entered == queue.fitted
    }

    fn last_fresh(&self, queue: &Queue) -> Option<Link> {
        queue.attempts.back.filter(|&link| self.is_fresh(queue, link))
    }

    fn end(&mut self, state: &mut State, host: &mut Host<'_>, (stage, link): (usize, Link), why: Ending) {
        host.timers.cancel(self.attempts.remove(&mut state.queues[stage].attempts, link).timer);
        host.trace.end(why);
        state.attempts -= 1;
        state.has_ended_some = true;
    }

    fn end_oldest_while(
        &mut self,
        state: &mut State,
        host: &mut Host<'_>,
        why: Ending,
        ends: impl Fn(&Attempt, &Timers) -> bool,
    ) {
        while let Some(oldest) = Self::oldest(state).filter(|&(_, link)| ends(&self.attempts[link], host.timers)) {
            self.end(state, host, oldest, why);
        }
    }

    /// Ends the attempts whose timers are due but have not been run.
    fn expire(&mut self, state: &mut State, host: &mut Host<'_>, now: Micros) {
        if host.timers.first().is_some_and(|(timer, _)| timer.deadline < now) {
            self.end_oldest_while(state, host, Ending::Expired, |attempt, timers| timers.is_due(attempt.timer, now));
        }
    }

    /// Ends the attempts that an outage has postponed in vain, since they have not got to the last step in time.
    fn expire_delayed(&mut self, state: &mut State, host: &mut Host<'_>, now: Micros) {
        for index in 0..state.queues.len().min(self.stages.len() - 1) {
            let is_over = |attempt: &Attempt, timers: &Timers| attempt.delay.is_over(attempt.timer, timers, now);
            while let Some(link) =
                state.queues[index].attempts.front.filter(|&link| is_over(&self.attempts[link], host.timers))
            {
                self.end(state, host, (index, link), Ending::Expired);
            }
        }
    }

    /// Lets go of the events that ended attempts held.
    fn release(&mut self, state: &mut State, host: &Host<'_>) {
        match Self::oldest(state) {
            _ if !std::mem::take(&mut state.has_ended_some) => {}
            Some((_, link)) => state.history.forget_before(self.attempts[link].start),
            None => self.spares.extend(state.history.clear().filter(|_| self.spares.len() < SPARES)),
        }
        if state.history.is_untidy() {
            let living = state.queues.iter().rev().flat_map(|queue| self.attempts.iter(queue.attempts));
            let starts: Vec<Seq> = living.map(|attempt| attempt.start).collect();
            state.history.tidy(&starts, self.evidence, &host.needs.aggregates);
        }
    }

    /// Asks for the oldest attempt, and for the `whole` history or as much as its next step reads.
    #[inline]
    fn warm_oldest(&self, state: &State, timers: &Timers, depth: Depth, whole: bool) {
        let Some((stage, link)) = Self::oldest(state) else { return };
        if depth == Depth::Near {
            self.attempts.warm(Some(link));
            state.history.warm(whole || stage + 1 == self.stages.len());
        } else {
            self.attempts.warm_around(Some(link));
            timers.warm(self.attempts[link].timer, Depth::Near);
        }
    }

    fn begin(&mut self, state: &mut State, host: &mut Host<'_>, turn: &Turn<'_>) {
        let queue = &mut state.queues[0];
        let timer = host.set_timer(turn.now);
        let attempt =
            Attempt { start: turn.event.seq, last: turn.event.seq, entered: queue.fitted, timer, delay: Delay::NONE };
        self.attempts.push_back(&mut queue.attempts, attempt);
        state.attempts += 1;
    }

    /// Applies the event to the attempts at one stage, and adds the steps that it counts for to
    /// `used`. Returns the start of an attempt that completes.
    fn visit(
        &mut self,
        state: &mut State,
        host: &mut Host<'_>,
        index: usize,
        turn: &Turn<'_>,
        used: &mut u64,
    ) -> Option<Seq> {
        let (stage, steps) = (self.stages[index], turn.fit.steps);
        if steps & stage.forbidden != 0 {
            while let Some(link) = self.last_fresh(&state.queues[index]) {
                *used |= steps & stage.forbidden;
                self.end(state, host, (index, link), Ending::Absent);
            }
        }
        let queue = state.queues[index];
        let (oldest, youngest) = (queue.attempts.front?, queue.attempts.back?);
        if steps & stage.awaited != 0 {
            *used |= stage.awaited;
            state.history.push(turn.event, stage.awaited, self.attempts[oldest].start..=self.attempts[youngest].start);
            return self.advance(state, index, turn.event.seq);
        }
        let collects = steps & stage.collected != 0 && self.is_fresh(&queue, youngest);
        if collects {
            *used |= stage.collected;
            state.history.push(turn.event, stage.collected, queue.fresh_from..=self.attempts[youngest].start);
        }
        while let Some(link) = state.queues[index].attempts.front.filter(|_| stage.next) {
            if collects && self.is_fresh(&queue, link) {
                break;
            }
            self.end(state, host, (index, link), Ending::Interrupted);
        }
        None
    }

    /// Fills one copy for all attempts at a stage, and moves on those that have filled the last.
    fn advance(&mut self, state: &mut State, index: usize, seq: Seq) -> Option<Seq> {
        if state.queues.len() == index + 1 && index + 1 < self.stages.len() {
            state.queues.push(Queue::default());
        }
        let (queue, later) = state.queues[index..].split_first_mut()?;
        queue.fitted = queue.fitted.wrapping_add(1);
        while let Some(link) = queue.attempts.front {
            let Attempt { start, entered, .. } = self.attempts[link];
            if queue.fitted.wrapping_sub(entered) < self.stages[index].times {
                break;
            }
            let Some(target) = later.first_mut() else { return Some(start) };
            if self.last_fresh(target).is_none() {
                target.fresh_from = start;
            }
            self.attempts.detach(&mut queue.attempts, link);
            self.attempts.attach(&mut target.attempts, link);
            let attempt = &mut self.attempts[link];
            (attempt.entered, attempt.last) = (target.fitted, seq);
        }
        None
    }
}

impl Shape for Sequence {
    type State = State;

    fn reports_on_timers(&self) -> bool {
        self.stages.last().is_some_and(|stage| stage.is_last_absence())
    }

    fn starts(&self, fit: Fit) -> bool {
        fit.steps & 1 != 0
    }

    fn new_state(&mut self) -> State {
        State {
            queues: smallvec![Queue::default()],
            attempts: 0,
            has_ended_some: false,
            history: self.spares.pop().unwrap_or_default(),
        }
    }

    fn on_event(&mut self, state: &mut State, host: &mut Host<'_>, turn: &Turn<'_>) {
        self.expire(state, host, turn.now.engine);
        if self.reports_on_timers() {
            self.expire_delayed(state, host, turn.now.engine);
        }

        let mut used = 0;
        // The last stage first, so that no attempt uses the event twice.
        let complete = (0..state.queues.len()).rev().find_map(|index| {
            if index == 0 && self.starts(turn.fit) {
                self.begin(state, host, turn);
            }
            self.visit(state, host, index, turn, &mut used)
        });
        host.trace.use_steps(used);
        if let Some(start) = complete {
            host.report(&state.history.of(start, turn.event.seq, turn.now));
            return self.clear(state, host, Ending::Match);
        }
        if state.attempts as usize > self.max_attempts {
            self.evict(state, host);
            host.trace.evicted += 1;
        }
        self.release(state, host);
    }

    fn on_timer(&mut self, state: &mut State, host: &mut Host<'_>, now: Moment) {
        let Some((stage, link)) = Self::oldest(state) else { return };
        let Attempt { start, last, .. } = self.attempts[link];
        let is_complete = self.stages[stage].is_last_absence();
        if is_complete {
            host.report(&state.history.of(start, last, now));
        }
        let (used_up, why) = if is_complete { (last, Ending::Match) } else { (start, Ending::Expired) };
        self.end_oldest_while(state, host, why, |attempt, _| attempt.start <= used_up);
        self.release(state, host);
    }

    fn evict(&mut self, state: &mut State, host: &mut Host<'_>) {
        // Of equally crowded steps the earliest, whose attempts have least to lose.
        let crowded = state.queues.iter().enumerate().rev().max_by_key(|(_, queue)| queue.attempts.len);
        if let Some(oldest) = crowded.and_then(|(stage, queue)| Some((stage, queue.attempts.front?))) {
            self.end(state, host, oldest, Ending::Evicted);
            self.release(state, host);
        }
    }

    fn clear(&mut self, state: &mut State, host: &mut Host<'_>, why: Ending) {
        self.end_oldest_while(state, host, why, |_, _| true);
        self.release(state, host);
    }

    fn warm(&self, state: &State, timers: &Timers, depth: Depth) {
        self.warm_oldest(state, timers, depth, false);
        (depth == Depth::Near).then(|| state.history.warm_room());
    }

    /// The next new key is given its history's room.
    fn warm_expiry(&self, state: &State, timers: &Timers, depth: Depth) {
        self.warm_oldest(state, timers, depth, true);
    }

    fn warm_spare(&self, depth: Depth) {
        if depth == Depth::Near {
            self.attempts.warm_free();
            self.spares.last().into_iter().for_each(prefetch);
        } else {
            self.spares.last().into_iter().for_each(History::warm_room);
        }
    }

    fn resume(&mut self, state: &mut State, host: &mut Host<'_>, outage: Outage) {
        if self.reports_on_timers() {
            for link in state.queues.iter().flat_map(|queue| self.attempts.links(queue.attempts)).collect::<Vec<_>>() {
                let attempt = &mut self.attempts[link];
                attempt.delay.add(attempt.timer, host.timers, outage.length);
            }
        }
    }

    fn save(&self, state: &State, timers: &Timers, out: &mut Vec<u8>) {
        (&state.history, state.has_ended_some, state.queues.len()).encode(out);
        for queue in &state.queues {
            (queue.fitted, queue.fresh_from, queue.attempts.len).encode(out);
            for attempt in self.attempts.iter(queue.attempts) {
                (attempt.start, attempt.last, attempt.entered, attempt.delay).encode(out);
                timers.save(attempt.timer, out);
            }
        }
    }

    fn load(&mut self, state: &mut State, from: &mut Loader<'_, '_>) -> Decoded<()> {
        let stages;
        (state.history, state.has_ended_some, stages) = from.get()?;
        ensure((1..=self.stages.len()).contains(&stages))?;
        state.queues.resize(stages, Queue::default());
        for queue in &mut state.queues {
            (queue.fitted, queue.fresh_from) = from.get()?;
            for _ in 0..from.input.length()? {
                let (start, last, entered, delay) = from.get()?;
                self.attempts
                    .push_back(&mut queue.attempts, Attempt { start, last, entered, timer: from.timer()?, delay });
                state.attempts += 1;
            }
        }
        Ok(())
    }

    fn bytes(state: &State) -> usize {
        match state.attempts {
            0 => 0,
            attempts => {
                attempts as usize * ATTEMPT_BYTES + state.queues.len() * size_of::<Queue>() + state.history.bytes()
            }
        }
    }

    fn describe(&self, state: &State, timers: &Timers, _: Micros) -> Vec<Wait> {
        let describe = |(stage, queue): (&Stage, &Queue)| {
            let oldest = &self.attempts[queue.attempts.front?];
            let copies = queue.fitted.wrapping_sub(oldest.entered);
            Some(stage.describe(queue.attempts.len as usize, copies, timers.time(oldest.timer)))
        };
        self.stages.iter().zip(&state.queues).rev().filter_map(describe).collect()
    }
}
