//! Matches a sequence in which a step reads `$name`, so that each attempt goes its own way.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use smallvec::{SmallVec, smallvec};

use super::stage::{Delay, Stage};
use super::{Depth, Fit, Host, Shape, Timers, Turn, Wait};
use super::{Loader, Outage};
use crate::engine::chain::Link;
use crate::engine::report::{Found, Kept, Totals};
use crate::engine::rule::Correlation;
use crate::engine::{Ending, positions};
use crate::event::codec::{Decoded, Encode, Malformed, ensure};
use crate::event::{EventBuffer, EventLimits, Json, Micros, Moment, Node};
use crate::expr::{Expr, Scope, Subject};
use crate::sys::prefetch;

const ATTEMPT_BYTES: usize = 256;
const REFERENCE_BYTES: usize = 8;
const NODE_BYTES: usize = 24;

/// An event that any number of attempts share.
struct Shared {
    event: Kept,
    /// Made when a step first reads the event, which for most never happens.
    tape: OnceLock<Box<[Node]>>,
    /// What that would take.
    nodes: u32,
}

struct Attempt {
    stage: usize,
    /// Of the awaited step.
    copies: u32,
    timer: Option<Link>,
    delay: Delay,
    count: u64,
    /// Boxed, since few rules have aggregates.
    totals: Option<Box<Totals>>,
    first: Arc<Shared>,
    /// Each named step that it has filled, with its latest event.
    named: SmallVec<[(usize, Arc<Shared>); 1]>,
    /// At least the events that a match would list, and at least one.
    recent: SmallVec<[Arc<Shared>; 2]>,
}

#[derive(Default)]
pub(in crate::engine) struct State {
    /// Oldest first.
    attempts: VecDeque<Attempt>,
    /// How many are at each stage.
    crowds: SmallVec<[u32; 4]>,
    bytes: usize,
}

pub(in crate::engine) struct Linked {
    stages: Vec<Stage>,
    /// By step, for those that read `$name`.
    tests: Vec<Option<Expr>>,
    /// The steps that have a name.
    named: u64,
    max_attempts: usize,
    evidence: usize,
    scanned: EventBuffer,
}

/// What an event does to one attempt.
enum Effect {
    Ends(Ending, u64),
    Advances,
    IsCollected,
    None,
}

impl Shared {
    fn bytes(&self) -> usize {
        self.event.bytes() + NODE_BYTES * self.nodes as usize
    }

    fn json(&self) -> Json<'_> {
        let text = self.event.evidence().text;
        let scan = || {
            let mut scanned = EventBuffer::default();
            scanned.push(text, EventLimits::NONE).expect("the event was scanned before");
            scanned.get(0).nodes().into()
        };
        Json::new(text, self.tape.get_or_init(scan))
    }
}

/// An event counts in the measure once, for as long as anything holds it.
fn release(event: Arc<Shared>, bytes: &mut usize) {
    *bytes -= REFERENCE_BYTES + Arc::into_inner(event).map_or(0, |last| last.bytes());
}

fn hold(event: &Arc<Shared>, bytes: &mut usize) -> Arc<Shared> {
    *bytes += REFERENCE_BYTES;
    event.clone()
}

impl Attempt {
    fn totals_bytes(&self) -> usize {
        self.totals.as_deref().map_or(0, Totals::bytes)
    }

    fn held(&self) -> impl Iterator<Item = &Arc<Shared>> {
        [&self.first].into_iter().chain(self.named.iter().map(|named| &named.1)).chain(&self.recent)
    }

    fn found(&self, at: Moment) -> Found<'_> {
        let named = self.named.iter().map(|(step, shared)| shared.event.at_step(*step));
        let others = [&self.first].into_iter().chain(&self.recent).map(|shared| shared.event.evidence());
        Found { count: self.count, totals: self.totals.as_deref(), ..Found::of_overlapping(at, named.chain(others)) }
    }
}

impl State {
    fn end(&mut self, attempt: Attempt, host: &mut Host<'_>, why: Ending) {
        host.timers.cancel(attempt.timer);
        host.trace.end(why);
        self.crowds[attempt.stage] -= 1;
        self.bytes -= ATTEMPT_BYTES + attempt.totals_bytes();
        let held = attempt.named.into_iter().map(|named| named.1).chain(attempt.recent).chain([attempt.first]);
        held.for_each(|event| release(event, &mut self.bytes));
    }

    fn end_oldest_while(&mut self, host: &mut Host<'_>, why: Ending, ends: impl Fn(&Attempt, &Timers) -> bool) {
        while let Some(oldest) = self.attempts.pop_front_if(|oldest| ends(oldest, host.timers)) {
            self.end(oldest, host, why);
        }
    }
}

impl Linked {
    pub(in crate::engine) fn new(rule: &Correlation) -> Self {
        Self {
            stages: Stage::all(&rule.steps),
            tests: rule.steps.iter().map(|step| step.linked_test.clone()).collect(),
            named: rule.steps.iter().zip(0..).map(|(step, bit)| u64::from(step.name.is_some()) << bit).sum(),
            max_attempts: rule.limits.attempts,
            evidence: rule.evidence.max(1),
            scanned: EventBuffer::default(),
        }
    }

    /// Those of the steps in `mask` that the event in hand fits, for this attempt.
    fn fitting(&self, mask: u64, attempt: &Attempt, event: &Subject<'_>) -> u64 {
        if mask == 0 {
            return 0;
        }
        let mut named: SmallVec<[Option<Json<'_>>; 8]> = smallvec![None; self.tests.len() + 1];
        for (step, shared) in &attempt.named {
            named[step + 1] = Some(shared.json());
        }
        let event = Subject { scope: &Scope { named: &named, ..*event.scope }, ..*event };
        let fits = |&step: &usize| self.tests[step].as_ref().is_none_or(|test| test.passes(&event));
        positions(mask).filter(fits).map(|step| 1 << step).sum()
    }

    fn effect(&self, attempt: &Attempt, steps: u64, event: &Subject<'_>) -> Effect {
        let stage = self.stages[attempt.stage];
        let between = if attempt.copies == 0 { stage.forbidden | stage.collected } else { 0 };
        match self.fitting(steps & (between | stage.awaited), attempt, event) {
            fitted if fitted & stage.forbidden != 0 => Effect::Ends(Ending::Absent, fitted & stage.forbidden),
            fitted if fitted & stage.awaited != 0 => Effect::Advances,
            1.. => Effect::IsCollected,
            _ if stage.next => Effect::Ends(Ending::Interrupted, 0),
            _ => Effect::None,
        }
    }

    /// Adds `event` to the attempt, as one of the `step` whose bit this is.
    fn collect(&self, attempt: &mut Attempt, step: u64, event: &Arc<Shared>, bytes: &mut usize, host: &Host<'_>) {
        attempt.count += 1;
        if !host.needs.aggregates.is_empty() {
            *bytes -= attempt.totals_bytes();
            attempt.totals.get_or_insert_default().add(event.event.evidence().notes, &host.needs.aggregates);
            *bytes += attempt.totals_bytes();
        }
        // Half at a time, so that a long run costs no more for each event.
        if attempt.recent.len() == 2 * self.evidence {
            attempt.recent.drain(..self.evidence).for_each(|old| release(old, bytes));
        }
        attempt.recent.push(hold(event, bytes));
        if step & self.named != 0 {
            let index = step.trailing_zeros() as usize;
            if attempt.named.last().is_some_and(|last| last.0 == index) {
                attempt.named.pop().into_iter().for_each(|earlier| release(earlier.1, bytes));
            }
            attempt.named.push((index, hold(event, bytes)));
        }
    }

    /// Fills one copy of the awaited step. True if that completes the attempt.
    fn advance(&self, attempt: &mut Attempt, event: &Arc<Shared>, state: &mut State, host: &Host<'_>) -> bool {
        let stage = self.stages[attempt.stage];
        self.collect(attempt, stage.awaited, event, &mut state.bytes, host);
        attempt.copies += 1;
        let is_filled = attempt.copies == stage.times;
        if is_filled && attempt.stage + 1 < self.stages.len() {
            state.crowds[attempt.stage] -= 1;
            (attempt.stage, attempt.copies) = (attempt.stage + 1, 0);
            state.crowds[attempt.stage] += 1;
            return false;
        }
        is_filled
    }

    /// Applies the event to each attempt. True if one is complete, and has been reported.
    fn visit(&self, state: &mut State, host: &mut Host<'_>, turn: &Turn<'_>, event: &Arc<Shared>) -> bool {
        let context = turn.event.context();
        let subject = Subject { json: self.scanned.get(0), context, scope: &host.environment.scope() };
        let (mut used, mut is_complete) = (0, false);
        // Taken from the front and put back at the end, which keeps their order.
        for _ in 0..state.attempts.len() {
            let Some(mut attempt) = state.attempts.pop_front() else { break };
            let stage = self.stages[attempt.stage];
            let is_over =
                !stage.is_last_absence() && attempt.delay.is_over(attempt.timer, host.timers, turn.now.engine);
            match if is_over {
                Effect::Ends(Ending::Expired, 0)
            } else {
                self.effect(&attempt, turn.fit.steps, &subject)
            } {
                Effect::Ends(why, steps) => {
                    used |= steps;
                    state.end(attempt, host, why);
                    continue;
                }
                Effect::Advances => {
                    used |= stage.awaited;
                    is_complete = self.advance(&mut attempt, event, state, host);
                }
                Effect::IsCollected => {
                    used |= stage.collected;
                    self.collect(&mut attempt, stage.collected, event, &mut state.bytes, host);
                }
                Effect::None => {}
            }
            if is_complete {
                host.report(&attempt.found(turn.now));
            }
            state.attempts.push_back(attempt);
            if is_complete {
                break;
            }
        }
        host.trace.use_steps(used | u64::from(!is_complete && self.starts(turn.fit)));
        is_complete
    }

    fn begin(&self, state: &mut State, host: &mut Host<'_>, now: Moment, event: &Arc<Shared>) {
        let (first, timer) = (hold(event, &mut state.bytes), host.set_timer(now));
        let (totals, named, recent) = Default::default();
        let mut attempt =
            Attempt { stage: 0, copies: 0, timer, delay: Delay::NONE, count: 0, totals, first, named, recent };
        state.bytes += ATTEMPT_BYTES;
        state.crowds[0] += 1;
        // A step that reads `$name` is still to come, so this completes nothing.
        self.advance(&mut attempt, event, state, host);
        state.attempts.reserve_exact(usize::from(state.attempts.capacity() == 0));
        state.attempts.push_back(attempt);
    }
}

impl Shape for Linked {
    type State = State;

    fn reports_on_timers(&self) -> bool {
        self.stages.last().is_some_and(|stage| stage.is_last_absence())
    }

    fn starts(&self, fit: Fit) -> bool {
        fit.steps & 1 != 0
    }

    fn new_state(&mut self) -> State {
        State { crowds: smallvec![0; self.stages.len()], ..State::default() }
    }

    fn on_event(&mut self, state: &mut State, host: &mut Host<'_>, turn: &Turn<'_>) {
        state.end_oldest_while(host, Ending::Expired, |oldest, timers| timers.is_due(oldest.timer, turn.now.engine));
        self.scanned.clear();
        self.scanned.push(turn.event.text, EventLimits::NONE).expect("the event was scanned before");
        let nodes = if turn.fit.steps & self.named != 0 { self.scanned.get(0).nodes().len() as u32 } else { 0 };
        let event = Arc::new(Shared { event: Kept::new(turn.event), tape: OnceLock::new(), nodes });
        state.bytes += REFERENCE_BYTES + event.bytes();
        if self.visit(state, host, turn, &event) {
            self.clear(state, host, Ending::Match);
        } else if self.starts(turn.fit) {
            self.begin(state, host, turn.now, &event);
        }
        release(event, &mut state.bytes);
        if state.attempts.len() > self.max_attempts {
            self.evict(state, host);
            host.trace.evicted += 1;
        }
    }

    fn on_timer(&mut self, state: &mut State, host: &mut Host<'_>, now: Moment) {
        let Some(oldest) = state.attempts.front() else { return };
        let is_complete = self.stages[oldest.stage].is_last_absence();
        if is_complete {
            host.report(&oldest.found(now));
        }
        let used_up = oldest.recent.last().filter(|_| is_complete).unwrap_or(&oldest.first).event.seq;
        let why = if is_complete { Ending::Match } else { Ending::Expired };
        state.end_oldest_while(host, why, |attempt, _| attempt.first.event.seq <= used_up);
    }

    fn evict(&mut self, state: &mut State, host: &mut Host<'_>) {
        // Of equally crowded steps the earliest, whose attempts have least to lose.
        let crowded = (0..state.crowds.len()).rev().max_by_key(|&stage| state.crowds[stage]);
        let oldest = state.attempts.iter().position(|attempt| Some(attempt.stage) == crowded);
        if let Some(attempt) = oldest.and_then(|position| state.attempts.remove(position)) {
            state.end(attempt, host, Ending::Evicted);
        }
    }

    fn clear(&mut self, state: &mut State, host: &mut Host<'_>, why: Ending) {
        state.end_oldest_while(host, why, |_, _| true);
    }

    fn warm(&self, state: &State, _: &Timers, depth: Depth) {
        match (state.attempts.front(), depth) {
            (Some(oldest), Depth::Near) => prefetch(oldest),
            (Some(oldest), Depth::Far) => prefetch(&*oldest.first),
            (None, _) => {}
        }
    }

    fn resume(&mut self, state: &mut State, host: &mut Host<'_>, outage: Outage) {
        for attempt in state.attempts.iter_mut().filter(|_| self.reports_on_timers()) {
            attempt.delay.add(attempt.timer, host.timers, outage.length);
        }
    }

    fn save(&self, state: &State, timers: &Timers, out: &mut Vec<u8>) {
        let mut events: Vec<&Arc<Shared>> = state.attempts.iter().flat_map(Attempt::held).collect();
        events.sort_unstable_by_key(|shared| shared.event.seq);
        events.dedup_by_key(|shared| shared.event.seq);
        events.iter().map(|shared| (&shared.event, shared.nodes)).collect::<Vec<_>>().encode(out);
        state.attempts.len().encode(out);
        for attempt in &state.attempts {
            let named: SmallVec<[usize; 2]> = attempt.named.iter().map(|named| named.0).collect();
            (attempt.stage, attempt.copies, attempt.count, attempt.totals.as_deref().unwrap_or(&Totals::default()))
                .encode(out);
            timers.save(attempt.timer, out);
            (attempt.delay, named, attempt.recent.len()).encode(out);
            attempt.held().for_each(|shared| shared.event.seq.encode(out));
        }
    }

    fn load(&mut self, state: &mut State, from: &mut Loader<'_, '_>) -> Decoded<()> {
        let share = |(event, nodes)| Arc::new(Shared { event, tape: OnceLock::new(), nodes });
        let events: Vec<Arc<Shared>> = from.get::<Vec<(Kept, u32)>>()?.into_iter().map(share).collect();
        state.bytes = events.iter().map(|shared| shared.bytes()).sum();
        for _ in 0..from.input.length()? {
            let ((stage, copies, count, totals), timer): ((usize, u32, u64, Totals), _) = (from.get()?, from.timer()?);
            let (delay, steps, recent): (_, SmallVec<[usize; 2]>, _) = (from.get()?, from.get()?, from.input.length()?);
            ensure(stage < self.stages.len() && steps.iter().all(|&step| step < self.tests.len()))?;
            state.crowds[stage] += 1;
            state.bytes += ATTEMPT_BYTES + totals.bytes();
            let totals = (!totals.0.is_empty()).then(|| Box::new(totals));
            let mut next = || {
                let found = events.binary_search_by_key(&from.get()?, |shared| shared.event.seq);
                found.map(|at| hold(&events[at], &mut state.bytes)).map_err(|_| Malformed)
            };
            let first = next()?;
            let named = steps.into_iter().map(|step| Ok((step, next()?))).collect::<Decoded<_>>()?;
            let recent = (0..recent).map(|_| next()).collect::<Decoded<_>>()?;
            state.attempts.push_back(Attempt { stage, copies, timer, delay, count, totals, first, named, recent });
        }
        Ok(())
    }

    fn bytes(state: &State) -> usize {
        state.bytes
    }

    fn describe(&self, state: &State, timers: &Timers, _: Micros) -> Vec<Wait> {
        let describe = |(index, stage): (usize, &Stage)| {
            let oldest = state.attempts.iter().find(|attempt| attempt.stage == index)?;
            Some(stage.describe(state.crowds[index] as usize, oldest.copies, timers.time(oldest.timer)))
        };
        self.stages.iter().enumerate().rev().filter_map(describe).collect()
    }
}
