//! Numbers events and runs the configured rules over them.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{Match, Matchers, Router, RuleId, RuleSet, Source, StateCounters, Turns, first_positions};
use crate::event::{Context, EventBuffer, EventLimits, LaneId, Micros, Moment, Seq, Supplier};
use crate::expr::Subject;

/// An event in its place in the order: a supplier's, or a match.
pub(crate) struct Published<'a> {
    pub(crate) event: &'a Subject<'a>,
    /// Who made it.
    pub(crate) source: Source,
    /// The named filters that pass it on, in order.
    pub(crate) filters: &'a [RuleId],
}

impl Published<'_> {
    /// The rule whose match this is.
    #[inline]
    pub(crate) fn maker(&self) -> Option<RuleId> {
        if let Source::Rule(rule) = self.source { Some(rule) } else { None }
    }

    /// The rules whose output this is: its maker, then the filters.
    #[inline]
    pub(crate) fn rules(&self) -> impl Iterator<Item = RuleId> {
        self.maker().into_iter().chain(self.filters.iter().copied())
    }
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
    /// While a slice is routed, which of its events have reached the rule.
    reached: u64,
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

/// Which rules each event of a slice reaches.
#[derive(Default)]
struct Routes {
    reached: Vec<RuleId>,
    /// Sources whose readers have yet to be found, and for which events.
    pending: Vec<(Source, u64)>,
    filters: Turns<RuleId>,
    shapes: Turns<RuleId>,
}

/// The state machine. Its inputs are events and the passing of time, which must not run backwards.
pub(crate) struct Machine {
    seq: Seq,
    lane_names: Arc<[String]>,
    /// Whether any rule's filter reads `$seq`.
    routes_by_seq: bool,
    rules: Vec<Running>,
    router: Router,
    matchers: Matchers,
    backlog: Backlog,
    /// Kept between events only for their capacity.
    spare: Backlog,
    spare_routes: Vec<Routes>,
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
            rules.push(Running { is_filter: rule.correlation.is_none(), seen: 0, reached: 0 });
        }
        let routes_by_seq = set.rules.iter().any(|rule| rule.filter.reads_seq());
        let (backlog, spare, spare_routes) = Default::default();
        Self {
            seq: Seq(0),
            lane_names: lane_names.into(),
            routes_by_seq,
            rules,
            router,
            matchers,
            backlog,
            spare,
            spare_routes,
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

    /// Publishes the matches of timers that are due, then each of at most
    /// [`SLICE_EVENTS`](super::SLICE_EVENTS) `events`, followed by the matches that it causes.
    pub(crate) fn submit(
        &mut self,
        events: &EventBuffer,
        supplier: &Supplier,
        lane: LaneId,
        now: Moment,
        out: &mut impl FnMut(Published<'_>),
    ) {
        self.fire(now, usize::MAX, out);
        let lane_names = self.lane_names.clone();
        let context =
            Context { seq: self.seq.next(), time: now.wall, lane, lane_name: &lane_names[lane.index()], supplier };
        let mut events: Vec<Subject<'_>> = events.iter().map(|json| Subject { json, context }).collect();
        // Routing needs no state, so a slice is routed at once. But an event's number depends on
        // the matches before it, and a filter that reads it must wait for that.
        let together = if self.routes_by_seq { 1 } else { events.len().max(1) };
        for events in events.chunks_mut(together) {
            events[0].context.seq = self.seq.next();
            let routes = self.route(events, Source::Suppliers);
            for (position, event) in events.iter_mut().enumerate() {
                event.context.seq = self.seq.next();
                self.publish(event, Source::Suppliers, (&routes, position), now, out);
                if !self.backlog.makers.is_empty() {
                    self.publish_backlog(now, out);
                }
            }
            self.spare_routes.push(routes);
        }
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
        self.matchers.sweep(self.settled(now), budget);
    }

    /// The moment before which nothing more can be published. It is earlier than `now` while a
    /// timer is overdue, since that will publish at its own time.
    pub(crate) fn settled(&self, now: Moment) -> Moment {
        now.at_engine(self.next_firing().map_or(now.engine, |deadline| deadline.min(now.engine)))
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
        let lane_names = self.lane_names.clone();
        while !self.backlog.makers.is_empty() {
            let mut generation = std::mem::replace(&mut self.backlog, std::mem::take(&mut self.spare));
            for (json, (rule, lane)) in generation.events.iter().zip(generation.makers.drain(..)) {
                let lane_name = &lane_names[lane.index()];
                let event = Subject {
                    json,
                    context: Context { seq: self.seq.next(), time: now.wall, lane, lane_name, ..Context::NONE },
                };
                let routes = self.route(&[event], Source::Rule(rule));
                self.publish(&event, Source::Rule(rule), (&routes, 0), now, out);
                self.spare_routes.push(routes);
            }
            generation.events.clear();
            self.spare = generation;
        }
    }

    /// An event reaches a rule once, however many of the rule's sources pass it on.
    fn route(&mut self, events: &[Subject<'_>], source: Source) -> Routes {
        let mut routes = self.spare_routes.pop().unwrap_or_default();
        let Routes { reached, pending, filters, shapes } = &mut routes;
        pending.push((source, first_positions(events.len())));
        while let Some((source, mask)) = pending.pop() {
            self.router.find(Some(source), events, mask, |id, mask| {
                let rule = &mut self.rules[id as usize];
                let new = mask & !rule.reached;
                reached.extend((rule.reached == 0).then_some(RuleId(id)));
                pending.extend((rule.is_filter && new != 0).then_some((Source::Rule(RuleId(id)), new)));
                rule.reached |= new;
                rule.seen += u64::from(new.count_ones());
            });
        }
        reached.sort_unstable();
        for (turns, is_filter) in [(filters, true), (shapes, false)] {
            let of_kind =
                reached.iter().map(|&id| (id, &self.rules[id.index()])).filter(|(_, rule)| rule.is_filter == is_filter);
            turns.fill(of_kind.map(|(id, rule)| (id, rule.reached)));
        }
        for id in reached.drain(..) {
            self.matchers.warm(id.0, events, std::mem::take(&mut self.rules[id.index()].reached));
        }
        routes
    }

    #[inline]
    fn publish(
        &mut self,
        event: &Subject<'_>,
        source: Source,
        (routes, position): (&Routes, usize),
        now: Moment,
        out: &mut impl FnMut(Published<'_>),
    ) {
        self.seq = event.context.seq;
        out(Published { event, source, filters: routes.filters.at(position) });
        for rule in routes.shapes.at(position) {
            if let Some(found) = self.matchers.on_event(rule.0, event, now) {
                self.backlog.push(&found);
            }
        }
    }
}
