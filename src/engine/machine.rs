//! Numbers events and runs the configured rules over them.

use std::collections::VecDeque;

use super::{Match, Matchers, Router, RuleId, RuleSet, Source, StateCounters};
use crate::event::{Context, EventBuffer, EventLimits, Json, LaneId, Micros, Moment, Seq, Supplier};
use crate::expr::Subject;

/// An event in its place in the order: a supplier's, or a match.
pub(crate) struct Published<'a> {
    pub(crate) event: &'a Subject<'a>,
    /// Who made it.
    pub(crate) source: Source,
    /// The named filters that pass it on, in order.
    pub(crate) filters: &'a [RuleId],
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct RuleCounters {
    /// Events that could affect the rule; for a named filter, those that passed.
    pub(crate) seen: u64,
    pub(crate) state: Option<StateCounters>,
}

struct Running {
    is_filter: bool,
    seen: u64,
    /// An event is seen once, however many of the rule's sources pass it on.
    last_seen: Seq,
}

/// Matches that wait for their turn.
#[derive(Default)]
struct Backlog {
    events: EventBuffer,
    makers: VecDeque<(RuleId, LaneId)>,
}

impl Backlog {
    fn push(&mut self, found: &Match<'_>) {
        self.events.push(found.json, EventLimits::NONE).expect("a match is valid JSON");
        self.makers.push_back((RuleId(found.member), found.lane));
    }
}

/// The state machine. Its inputs are events and the passing of time, which must not run backwards.
pub(crate) struct Machine {
    seq: Seq,
    lane_names: Vec<String>,
    rules: Vec<Running>,
    router: Router,
    matchers: Matchers,
    backlog: Backlog,
    /// Kept between events only for their capacity.
    spare: Backlog,
    filters: Vec<RuleId>,
    shapes: Vec<RuleId>,
}

impl Machine {
    pub(crate) fn new(set: &RuleSet, lane_names: Vec<String>, limits: EventLimits) -> Self {
        let (mut router, mut matchers) = (Router::default(), Matchers::default());
        let mut rules = Vec::new();
        for ((rule, sources), id) in set.rules.iter().zip(&set.sources).zip(0..) {
            router.add(Some(sources), &rule.filter, id);
            if let Some(correlation) = &rule.correlation {
                matchers.insert(id, set.names.name(RuleId(id)), (**correlation).clone(), limits);
            }
            rules.push(Running { is_filter: rule.correlation.is_none(), seen: 0, last_seen: Seq(0) });
        }
        let (backlog, spare) = Default::default();
        Self {
            seq: Seq(0),
            lane_names,
            rules,
            router,
            matchers,
            backlog,
            spare,
            filters: Vec::new(),
            shapes: Vec::new(),
        }
    }

    /// The last number given out.
    pub(crate) fn seq(&self) -> Seq {
        self.seq
    }

    /// Without rules, numbers `count` events unseen and returns the number of the first.
    pub(crate) fn number_unseen(&mut self, count: usize) -> Option<Seq> {
        self.rules.is_empty().then(|| {
            let first = self.seq.next();
            self.seq.0 += count as u64;
            first
        })
    }

    /// Publishes the matches of timers that are due, then `event`, then the matches it causes.
    pub(crate) fn submit(
        &mut self,
        event: Json<'_>,
        supplier: &Supplier,
        lane: LaneId,
        now: Moment,
        out: &mut impl FnMut(Published<'_>),
    ) {
        self.fire(now, usize::MAX, out);
        self.publish(event, supplier, lane, Source::Suppliers, now, out);
        self.publish_backlog(now, out);
    }

    /// Runs timers that the clock has passed, in at most `budget` steps.
    pub(crate) fn fire(&mut self, now: Moment, mut budget: usize, out: &mut impl FnMut(Published<'_>)) {
        while budget > 0 && self.matchers.is_due(now.engine) {
            budget -= 1;
            if let Some(found) = self.matchers.fire(now) {
                let at = found.at;
                self.backlog.push(&found);
                self.publish_backlog(at, out);
            }
        }
    }

    /// Frees expired state, in at most `budget` steps. When this is done changes no output.
    pub(crate) fn sweep(&mut self, now: Moment, budget: usize) {
        // A timer that is yet to fire publishes at its own time, when that state was still alive.
        let until = self.next_firing().map_or(now.engine, |deadline| deadline.min(now.engine));
        self.matchers.sweep(now.at_engine(until), budget);
    }

    pub(crate) fn next_firing(&self) -> Option<Micros> {
        self.matchers.next_firing()
    }

    pub(crate) fn next_sweep(&self) -> Option<Micros> {
        self.matchers.next_sweep()
    }

    /// A rule that has evicted something since the last call.
    pub(crate) fn take_evicting(&mut self) -> Option<RuleId> {
        self.matchers.take_evicting().map(RuleId)
    }

    /// In the order of the rules.
    pub(crate) fn counters(&self) -> impl Iterator<Item = (RuleId, RuleCounters)> {
        let counters =
            |(rule, id): (&Running, u32)| RuleCounters { seen: rule.seen, state: self.matchers.counters(id) };
        self.rules.iter().zip(0..).map(move |rule| (RuleId(rule.1), counters(rule)))
    }

    /// One generation of matches at a time, so that each comes before those that it causes.
    fn publish_backlog(&mut self, now: Moment, out: &mut impl FnMut(Published<'_>)) {
        while !self.backlog.makers.is_empty() {
            let mut generation = std::mem::replace(&mut self.backlog, std::mem::take(&mut self.spare));
            for (event, (rule, lane)) in generation.events.iter().zip(generation.makers.drain(..)) {
                self.publish(event, Supplier::NOBODY, lane, Source::Rule(rule), now, out);
            }
            generation.events.clear();
            self.spare = generation;
        }
    }

    fn publish(
        &mut self,
        json: Json<'_>,
        supplier: &Supplier,
        lane: LaneId,
        source: Source,
        now: Moment,
        out: &mut impl FnMut(Published<'_>),
    ) {
        self.seq = self.seq.next();
        let Self { seq, rules, router, filters, shapes, .. } = self;
        let context = Context { seq: *seq, time: now.wall, lane, lane_name: &self.lane_names[lane.index()], supplier };
        let event = Subject { json, context };
        filters.clear();
        let (mut next, mut followed) = (Some(source), 0);
        while next.is_some() {
            router.find(next, &event, |id| {
                let rule = &mut rules[id as usize];
                if std::mem::replace(&mut rule.last_seen, *seq) != *seq {
                    rule.seen += 1;
                    if rule.is_filter { &mut *filters } else { &mut *shapes }.push(RuleId(id));
                }
            });
            next = filters.get(followed).copied().map(Source::Rule);
            followed += 1;
        }
        filters.sort_unstable();
        shapes.sort_unstable();
        out(Published { event: &event, source, filters });
        for rule in shapes.drain(..) {
            if let Some(found) = self.matchers.on_event(rule.0, &event, now) {
                self.backlog.push(&found);
            }
        }
    }
}
