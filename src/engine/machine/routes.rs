//! Finds the configured rules that each event of a slice reaches, and counts them.

use hashbrown::HashMap;

use crate::engine::{Filter, Router, RuleId, RuleSet, Source, Turns, first_positions};
use crate::expr::{Expr, Subject};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Filter(RuleId),
    Matcher,
    /// Only counts. The index never brings a rule the events that cannot affect it, yet `explain`
    /// should say how many there were. Rules with the same sources and `where` share one.
    Gauge,
}

struct Member {
    kind: Kind,
    seen: u64,
    /// While a slice is routed, which of its events have reached it.
    reached: u64,
}

/// How many events have got how far with one rule.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reach {
    /// From its sources.
    pub(crate) offered: u64,
    /// Past `where`.
    pub(crate) passed: u64,
}

/// Which rules each event of a slice reaches.
#[derive(Default)]
pub(super) struct Routes {
    pub(super) filters: Turns<RuleId>,
    /// By position.
    pub(super) matchers: Turns<u32>,
    /// The same, with the events of each.
    pub(super) masks: Vec<(u32, u64)>,
}

pub(super) struct Routing {
    router: Router,
    /// The rules by position, then the gauges.
    members: Vec<Member>,
    /// By rule: the members that count what it is offered and what passes, and its counts from
    /// before the last reload.
    gauges: Vec<([u32; 2], Reach)>,
    /// Whether any rule's filter reads `$seq`.
    pub(super) needs_seq: bool,
    /// Kept between slices only for their capacity.
    reached: Vec<u32>,
    pending: Vec<(Source, u64)>,
    spare: Vec<Routes>,
}

impl Routing {
    pub(super) fn new(set: &RuleSet) -> Self {
        let member = |kind| Member { kind, seen: 0, reached: 0 };
        let everything = Filter::new(Expr::Constant(true));
        let (mut router, mut members, mut known) = (Router::default(), Vec::new(), HashMap::new());
        let mut sharers: HashMap<_, u32> = HashMap::new();
        for (sources, wider) in set.iter().filter_map(|(_, rule, sources)| Some((sources, rule.wider_filter.as_ref()?)))
        {
            *sharers.entry((sources, wider)).or_default() += 1;
        }
        for (position, (id, rule, sources)) in (0..).zip(set.iter()) {
            // A `where` that is the rule's alone leads to it as quickly as its steps would.
            let is_own = |wider: &&Filter| **wider != everything && sharers[&(sources, *wider)] == 1;
            let filter = rule.wider_filter.as_ref().filter(is_own).unwrap_or(&rule.filter);
            router.add(Some(sources), filter, position);
            known.insert((sources, filter), position);
            members.push(member(if rule.correlation.is_some() { Kind::Matcher } else { Kind::Filter(id) }));
        }
        let mut gauges = Vec::new();
        for (_, rule, sources) in set.iter() {
            let counters = [&everything, rule.wider_filter.as_ref().unwrap_or(&rule.filter)].map(|filter| {
                *known.entry((sources, filter)).or_insert_with(|| {
                    router.add(Some(sources), filter, members.len() as u32);
                    members.push(member(Kind::Gauge));
                    members.len() as u32 - 1
                })
            });
            gauges.push((counters, Reach::default()));
        }
        let needs_seq = set.rules.iter().any(|rule| rule.filter.reads_seq());
        let (reached, pending, spare) = Default::default();
        Self { router, members, gauges, needs_seq, reached, pending, spare }
    }

    /// Of the rule at `position`.
    pub(super) fn reach(&self, position: usize) -> Reach {
        let ([offered, passed], earlier) = self.gauges[position];
        let count = |member: usize| self.members[member].seen;
        Reach { offered: earlier.offered + count(offered as usize), passed: earlier.passed + count(passed as usize) }
    }

    /// Has the rule at `position` count on from `earlier`.
    pub(super) fn carry_over(&mut self, position: usize, earlier: Reach) {
        self.gauges[position].1 = earlier;
    }

    pub(super) fn reset_counters(&mut self) {
        self.members.iter_mut().for_each(|member| member.seen = 0);
        self.gauges.iter_mut().for_each(|gauge| gauge.1 = Reach::default());
    }

    /// An event reaches a rule once, however many of the rule's sources pass it on.
    pub(super) fn route(&mut self, events: &[Subject<'_>], source: Source) -> Routes {
        let Self { router, members, reached, pending, .. } = self;
        pending.push((source, first_positions(events.len())));
        while let Some((source, mask)) = pending.pop() {
            router.find(Some(source), events, mask, |position, mask| {
                let member = &mut members[position as usize];
                let new = mask & !member.reached;
                reached.extend((member.reached == 0).then_some(position));
                if let (Kind::Filter(id), 1..) = (member.kind, new) {
                    pending.push((Source::Rule(id), new));
                }
                member.reached |= new;
                member.seen += u64::from(new.count_ones());
            });
        }
        reached.sort_unstable();
        let mut routes = self.spare.pop().unwrap_or_default();
        routes.masks.clear();
        routes.filters.fill(reached.drain(..).filter_map(|position| {
            let member = &mut members[position as usize];
            match (member.kind, std::mem::take(&mut member.reached)) {
                (Kind::Filter(id), mask) => return Some((id, mask)),
                (Kind::Matcher, mask) => routes.masks.push((position, mask)),
                (Kind::Gauge, _) => {}
            }
            None
        }));
        routes.matchers.fill(routes.masks.iter().copied());
        routes
    }

    pub(super) fn recycle(&mut self, routes: Routes) {
        self.spare.push(routes);
    }
}
