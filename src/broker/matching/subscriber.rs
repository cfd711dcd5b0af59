//! The part of a subscription that is matched, and what it makes of the events that it gets.

use std::sync::Arc;

use super::Sifter;
use super::selection::{Selection, write_selected};
use crate::broker::Broker;
use crate::broker::access::UserId;
use crate::broker::bulletins::Attention;
use crate::broker::feed::Feed;
use crate::broker::quench::Cause;
use crate::broker::record::{Key, Pace, Record, Run};
use crate::broker::relay::Courier;
use crate::engine::{Detached, Filter, Match, Source, positions, read_key};
use crate::event::{Context, EventBuffer, EventLimits, Seq};
use crate::expr::{Environment, Expr, Field, Operand, Subject};
use crate::protocol::{Options, Spec};

/// What a subscription takes besides its filter and its id.
const SUBSCRIPTION_BYTES: usize = 512;
/// A shape keeps this much state however short memory is. It is reserved with the subscription.
pub(super) const GUARANTEED_STATE_BYTES: usize = 4 << 10;

/// Where a subscription's output goes.
pub(in crate::broker) enum Target {
    /// To the queue of this number, on the same thread.
    Queue(u32),
    /// To a connection on any thread. The subscription is then a guest of the one that matches it.
    Relay(Courier),
    /// To a feed, from which its consumers draw.
    Feed(Arc<Feed>),
}

/// A subscription that no thread is matching.
pub(in crate::broker) struct Subscriber {
    pub(super) wishes: Wishes,
    pub(super) filter: Filter,
    pub(in crate::broker) clauses: Vec<Filter>,
    pub(super) matcher: Option<Detached>,
    /// The names of the lists that it reads.
    pub(super) lists: Vec<String>,
}

/// What of it neither an index nor the matchers hold.
pub(super) struct Wishes {
    pub(super) id: Arc<str>,
    pub(super) target: Option<Target>,
    pub(super) from: Option<Box<[Source]>>,
    /// Whose `subscribe` permission applies, if anybody's.
    pub(super) user: Option<UserId>,
    /// `None` for events as they are.
    pub(super) finish: Option<Arc<Finish>>,
    pub(super) cause: Cause,
    /// Its events and its gaps take another way.
    pub(super) is_multicast: bool,
    /// If it reads the daemon's bulletins.
    _attention: Option<Attention>,
}

#[derive(PartialEq)]
pub(in crate::broker) struct Finish {
    select: Option<Selection>,
    latest_by: Option<Vec<Operand>>,
}

impl Subscriber {
    /// Its output goes nowhere until it is told [where](Self::to).
    pub(in crate::broker) fn new(
        id: Arc<str>,
        spec: Spec,
        from: Option<Vec<Source>>,
        (user, cause): (Option<UserId>, Cause),
        broker: &Broker,
    ) -> Self {
        let _attention = broker.audience.join(from.as_deref());
        let Spec { rule, select, latest_by, clauses, options: Options { is_multicast, .. }, .. } = spec;
        let finish = (select.is_some() || latest_by.is_some()).then(|| Arc::new(Finish { select, latest_by }));
        Self {
            matcher: rule.correlation.map(|correlation| Detached::new(&id, *correlation, broker.bounds)),
            wishes: Wishes {
                id,
                target: None,
                from: from.map(Vec::into),
                user,
                finish,
                cause,
                is_multicast,
                _attention,
            },
            filter: if is_multicast { Filter::new(Expr::Constant(false)) } else { rule.filter },
            clauses: clauses.unwrap_or_default(),
            lists: rule.lists,
        }
    }

    /// What is reserved for one, of `limits.memory`.
    pub(in crate::broker) fn footprint_bytes(id: &str, spec: &Spec, from: Option<&[Source]>) -> usize {
        let Spec { rule, select, latest_by, .. } = spec;
        SUBSCRIPTION_BYTES
            + id.len()
            + rule.filter.footprint_bytes() * from.map_or(1, <[Source]>::len)
            + rule.correlation.as_ref().map_or(0, |correlation| correlation.footprint_bytes() + GUARANTEED_STATE_BYTES)
            + select.iter().flatten().map(|(key, value)| 3 * key.len() + value.footprint_bytes()).sum::<usize>()
            + latest_by.iter().flatten().map(Operand::footprint_bytes).sum::<usize>()
    }

    pub(in crate::broker) fn id(&self) -> &Arc<str> {
        &self.wishes.id
    }

    /// Its filter and its clauses, as far as they read from suppliers.
    pub(in crate::broker) fn filters(&self) -> impl Iterator<Item = &Filter> {
        Some(&self.filter).filter(|_| self.wishes.reads_suppliers()).into_iter().chain(&self.clauses)
    }

    /// For a filter.
    pub(in crate::broker) fn sifter(&self) -> Sifter {
        let Wishes { from, user, finish, .. } = &self.wishes;
        Sifter { from: from.clone(), user: *user, filter: self.filter.clone(), finish: finish.clone() }
    }

    pub(in crate::broker) fn to(mut self, target: Target) -> Self {
        self.wishes.target = Some(target);
        self
    }
}

impl Finish {
    /// Those that it reads. `None` if it passes events on as they are.
    pub(in crate::broker) fn fields(&self) -> Option<Vec<&Field>> {
        let selected = self.select.as_ref()?.iter().map(|(_, value)| value);
        Some(selected.chain(self.latest_by.iter().flatten()).flat_map(Operand::fields).collect())
    }

    /// `events` are those of the run's batch.
    pub(super) fn events(&self, run: &Run, events: &[Subject<'_>], broker: &Broker) -> Run {
        let mut key = Vec::new();
        let keys = self.latest_by.iter().flat_map(|by| positions(run.mask).map(move |position| (by, position)));
        let keys = keys.map(|(by, position)| read_key(by, &events[position], &mut key).then(|| Key::from_slice(&key)));
        run.rewritten(|position, text, out| self.write(&events[position], text, broker, out), keys.collect())
    }

    fn write(&self, event: &Subject<'_>, text: &[u8], broker: &Broker, out: &mut Vec<u8>) {
        match &self.select {
            Some(selection) => write_selected(selection, event, broker.limits.event.bytes, out),
            None => out.extend_from_slice(text),
        }
    }
}

impl Wishes {
    pub(super) fn reads_suppliers(&self) -> bool {
        self.from.as_ref().is_none_or(|from| from.contains(&Source::Suppliers))
    }

    /// A subscription's own match, which repeats the `latest` seq.
    pub(super) fn match_run(
        &self,
        found: &Match<'_>,
        (latest, pace): (Seq, Pace),
        environment: &Environment,
        broker: &Broker,
    ) -> Run {
        let record = Record::new(latest, found.at.wall, found.lane, Source::Suppliers);
        let run = Run::single(found.json, record, (pace, found.at, broker.lag()), &broker.memory);
        let Some(finish) = &self.finish else { return run };
        let mut scanned = EventBuffer::default();
        scanned.push(found.json, EventLimits::NONE).expect("a match is valid JSON");
        let (json, lane_name) = (scanned.get(0), &broker.lane_names[found.lane.index()]);
        let context = Context { seq: latest, time: record.time, lane: found.lane, lane_name, ..Context::NONE };
        let subject = Subject { json, context, scope: &environment.scope() };
        // An empty `key` is one that did not fit the match.
        let key = |by: &Vec<Operand>| match json.get(b"key").map(|key| key.raw()) {
            _ if by.is_empty() => Some(Key::new()),
            key => key.filter(|&key| key != b"{}").map(Key::from_slice),
        };
        run.rewritten(
            |_, text, out| finish.write(&subject, text, broker, out),
            finish.latest_by.iter().map(key).collect(),
        )
    }
}
