//! Gathers the counters of all threads for `STATUS`, and those of one rule for `EXPLAIN`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::access::Viewer;
use super::admission::rounded;
use super::hub::State;
use super::outlets::Seat;
use super::timing::Work;
use super::{Broker, CloseReason, Hub, WorkerId};
use crate::document::Checked;
use crate::engine::explanation::Explanation;
use crate::engine::{Rule, RuleCounters, RuleId};
use crate::event::LaneId;
use crate::protocol::Question;
use crate::protocol::status::{
    ConnectionStatus, LaneStatus, ListenerStatus, RuleStatus, Status, SubscriptionStatus, Traffic,
};

/// Entries that are looked at between two chances for other work.
const SLICE_ENTRIES: usize = 256;
/// The same for rules, in one visit to the ordered section.
const SLICE_RULES: usize = 32;
/// How long a thread has to match the events so far, before its counters are read as they are.
const PATIENCE: Duration = Duration::from_millis(500);

/// One thread's part.
struct Part {
    lane: LaneId,
    /// These two are by lane.
    traffic: Vec<Traffic>,
    subscribed: Vec<u32>,
    connected: usize,
    missed: u64,
    closed: BTreeMap<CloseReason, u64>,
    connections: Listing<ConnectionStatus>,
    /// Each with the thread that matches it, if that is another.
    subscriptions: Listing<(SubscriptionStatus, Option<WorkerId>)>,
}

/// Those that most need an operator's eye come first: the lossy, the backed up, the busy.
type Rank = (Reverse<[u64; 3]>, u64);

/// The first so many by rank, of `count`.
struct Listing<T> {
    count: usize,
    entries: Vec<(Rank, T)>,
}

impl<T> Listing<T> {
    fn keep(&mut self, limit: usize) {
        self.entries.sort_by_key(|entry| entry.0);
        self.entries.truncate(limit);
    }

    /// Goes through the `slots` of a slab. Only an entry that may be listed is described.
    async fn gather(
        hub: &Hub,
        (slots, limit): (usize, usize),
        rank: impl Fn(&State, usize) -> Option<Rank>,
        describe: impl Fn(&State, usize) -> T,
    ) -> Self {
        let mut listing = Self { count: 0, entries: Vec::new() };
        let mut worst = None;
        for start in (0..slots).step_by(SLICE_ENTRIES) {
            hub.peek(|state| {
                for (slot, rank) in (start..start + SLICE_ENTRIES).filter_map(|slot| Some((slot, rank(state, slot)?))) {
                    listing.count += 1;
                    if limit > 0 && worst.is_none_or(|worst| rank < worst) {
                        listing.entries.push((rank, describe(state, slot)));
                    }
                }
            });
            if listing.entries.len() > 2 * limit {
                listing.keep(limit);
                worst = listing.entries.last().map(|entry| entry.0);
            }
            hub.take_turns().await;
        }
        listing
    }

    fn merge(parts: impl Iterator<Item = Self>, limit: usize) -> (Vec<T>, bool) {
        let mut all = Self { count: 0, entries: Vec::new() };
        for part in parts {
            all.count += part.count;
            all.entries.extend(part.entries);
        }
        all.keep(limit);
        (all.entries.into_iter().map(|entry| entry.1).collect(), all.count > limit)
    }
}

fn connection_rank(state: &State, slot: usize) -> Option<Rank> {
    let connection = state.outlets.connections.get(slot)?;
    let Traffic { accepted, rejected, delivered, lost, queued, .. } = connection.traffic;
    Some((Reverse([lost + rejected, queued, accepted + delivered]), connection.id))
}

fn subscription_rank(state: &State, slot: usize) -> Option<Rank> {
    let subscription = state.outlets.subscriptions.get(slot).filter(|own| own.has_begun && !own.ended)?;
    let tally = subscription.tally();
    Some((Reverse([tally.lost, tally.queued, tally.delivered]), state.outlets.connections[subscription.connection].id))
}

impl Part {
    /// With `only`, it lists only what is that user's.
    async fn gather(hub: Rc<Hub>, limit: usize, only: Option<Arc<str>>) -> Self {
        let is_shown = |state: &State, index: usize| {
            only.as_deref().is_none_or(|user| state.outlets.connections[index].supplier.user.as_deref() == Some(user))
        };
        let connection_rank = |state: &State, slot| connection_rank(state, slot).filter(|_| is_shown(state, slot));
        let subscription_rank = |state: &State, slot: usize| {
            subscription_rank(state, slot).filter(|_| is_shown(state, state.outlets.subscriptions[slot].connection))
        };
        let lane_name = |lane: LaneId| hub.broker.lane_names[lane.index()].clone();
        let connection = |state: &State, slot: usize| {
            let connection = &state.outlets.connections[slot];
            ConnectionStatus {
                id: connection.id,
                name: connection.supplier.name.clone(),
                peer: connection.supplier.peer.clone(),
                user: connection.supplier.user.clone(),
                door: connection.door.to_owned(),
                lane: lane_name(hub.lane),
                subscriptions: connection.by_id.len(),
                traffic: connection.traffic,
            }
        };
        let subscription = |state: &State, slot: usize| {
            let subscription = &state.outlets.subscriptions[slot];
            let tally = subscription.tally();
            let (counters, host) = match subscription.seat {
                Seat::Here(member) => (state.matching.counters(member), None),
                Seat::Away(worker) => (None, Some(worker)),
                Seat::Fed => (None, None),
            };
            let status = SubscriptionStatus {
                connection: state.outlets.connections[subscription.connection].id,
                id: subscription.id.to_string(),
                lane: lane_name(subscription.lane()),
                from: subscription.terms.from.as_ref().map(|from| state.matching.edition().rules.names.spell(from)),
                paused: subscription.paused,
                multicast: subscription.terms.options.is_multicast,
                overflow: subscription.terms.options.overflow,
                matched: tally.delivered + tally.lost + tally.queued,
                delivered: tally.delivered,
                lost: tally.lost,
                queued: tally.queued,
                queued_bytes: subscription.queued_bytes(),
                late: tally.late,
                deadline_micros: subscription.terms.options.deadline.map(|deadline| deadline.length.0 as u64),
                state: counters,
            };
            (status, host)
        };
        let _the_lane_is_far_behind = tokio::time::timeout(PATIENCE, hub.match_backlog()).await;
        let slots = hub.peek(|state| [state.outlets.connections.capacity(), state.outlets.subscriptions.capacity()]);
        let connections = Listing::gather(&hub, (slots[0], limit), connection_rank, connection).await;
        let subscriptions = Listing::gather(&hub, (slots[1], limit), subscription_rank, subscription).await;
        hub.peek(|State { outlets, missed, .. }| Self {
            lane: hub.lane,
            traffic: outlets.traffic.clone(),
            subscribed: outlets.census.by_lane.to_vec(),
            connected: outlets.connections.len(),
            missed: *missed,
            closed: outlets.closed.clone(),
            connections,
            subscriptions,
        })
    }
}

impl Broker {
    /// Lists at most `limit` connections, and as many subscriptions. Without `admin` it has the viewer's,
    /// and the totals, but nothing of the listeners, the journal, the rules or the actions.
    pub(super) async fn status(&self, limit: usize, viewer: &Viewer) -> Status {
        let (is_whole, only) = (viewer.is_admin, viewer.name.clone().filter(|_| !viewer.is_admin));
        let parts = self.on_each_worker(move |hub| Part::gather(hub, limit, only.clone())).await;
        let mut lanes: Vec<LaneStatus> = self.lanes.iter().map(|(lane, _)| self.lane_status(lane)).collect();
        let mut closed = BTreeMap::new();
        for part in &parts {
            lanes.iter_mut().zip(&part.traffic).for_each(|(lane, &traffic)| lane.traffic += traffic);
            lanes.iter_mut().zip(&part.subscribed).for_each(|(lane, &count)| lane.subscriptions += count as usize);
            let lane = &mut lanes[part.lane.index()];
            lane.missed += part.missed;
            lane.connections += part.connected;
            part.closed
                .iter()
                .for_each(|(reason, count)| *closed.entry(reason.name().to_owned()).or_default() += count);
        }
        let (connections, subscriptions): (Vec<_>, Vec<_>) =
            parts.into_iter().map(|part| (part.connections, part.subscriptions)).unzip();
        let (connections, more_connections) = Listing::merge(connections.into_iter(), limit);
        let (subscriptions, more_subscriptions) = Listing::merge(subscriptions.into_iter(), limit);
        let subscriptions = self.with_guests_state(subscriptions).await;
        let rules = if is_whole { self.rules_status() } else { Vec::new() };
        let actions = if is_whole { self.actions.lock().clone() } else { Vec::new() };
        let links = if is_whole { self.links.lock().clone() } else { Vec::new() };
        let (seq, longest_stall) = {
            let order = self.order.lock();
            (order.machine.seq(), order.longest_stall)
        };
        let listeners = self.listeners.iter().filter(|_| is_whole).map(|listener| ListenerStatus {
            url: listener.url.clone(),
            lane: self.lanes[listener.lane].name.clone(),
            dropped: listener.all_dropped(),
            refused: listener.refused.load(Relaxed),
        });
        Status {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            epoch: self.epoch().to_owned(),
            seq,
            uptime_seconds: self.watch.started.elapsed().as_secs(),
            user: viewer.name.as_deref().map(str::to_owned),
            admin: is_whole,
            memory_bytes: self.memory.used(),
            memory_limit_bytes: self.limits.memory_bytes,
            memory_locked: self.memory_lock == Some(Ok(())),
            warning: self.memory_lock.clone().and_then(Result::err),
            longest_stall_micros: longest_stall.0 as u64,
            journal: self.journal_status().filter(|_| is_whole),
            cluster: self.cluster_status(),
            closed,
            listeners: listeners.collect(),
            lanes,
            rules,
            actions: actions.iter().map(|counters| counters.lock().clone()).collect(),
            site: self.site.clone(),
            links: links.iter().map(|counters| counters.lock().clone()).collect(),
            multicast: self.multicast.lock().filter(|_| is_whole),
            connections,
            subscriptions,
            truncated: more_connections || more_subscriptions,
        }
    }

    /// Adds the state of the subscriptions that are matched away from their connections.
    async fn with_guests_state(&self, listed: Vec<(SubscriptionStatus, Option<WorkerId>)>) -> Vec<SubscriptionStatus> {
        let name = |(at, (status, host)): (usize, &(SubscriptionStatus, Option<WorkerId>))| {
            Some((at, (*host)?, status.connection, Arc::<str>::from(status.id.as_str())))
        };
        let guests: Arc<[_]> = listed.iter().enumerate().filter_map(name).collect();
        let mut listed: Vec<SubscriptionStatus> = listed.into_iter().map(|entry| entry.0).collect();
        if !guests.is_empty() {
            let look = move |hub: Rc<Hub>| {
                let own = guests.iter().filter(|guest| guest.1 == hub.worker);
                std::future::ready(hub.peek(|State { matching, .. }| {
                    let counters = own.map(|(at, _, connection, id)| {
                        Some((*at, matching.counters(matching.guest(*connection, id)?)?))
                    });
                    counters.flatten().collect::<Vec<_>>()
                }))
            };
            for (at, counters) in self.on_each_worker(look).await.into_iter().flatten() {
                listed[at].state = Some(counters);
            }
        }
        listed
    }

    fn rules_status(&self) -> Vec<RuleStatus> {
        let mut edition = self.edition();
        let mut counters = Vec::with_capacity(edition.rules.rules.len());
        while counters.len() < edition.rules.rules.len() {
            let order = self.order.lock();
            if order.edition.mark == edition.mark {
                let next = counters.len()..edition.rules.rules.len().min(counters.len() + SLICE_RULES);
                counters.extend(next.map(|position| order.machine.counters(position)));
            } else {
                // A reload has come between, and the positions mean nothing.
                drop(order);
                edition = self.edition();
                counters.clear();
            }
        }
        let describe = |(counters, (id, rule, _)): (RuleCounters, (RuleId, &Rule, _))| RuleStatus {
            name: edition.rules.names.name(id).to_owned(),
            description: rule.description.clone(),
            seen: counters.seen,
            state: counters.state,
        };
        counters.into_iter().zip(edition.rules.iter()).map(describe).collect()
    }

    pub(crate) fn explain(&self, question: &Question) -> Checked<Explanation> {
        loop {
            let edition = self.edition();
            let position = edition.rules.names.find(&question.rule)?;
            let rule = &edition.rules.rules[position];
            let key = question.key.as_ref().map(|key| rule.sought(key)).transpose()?;
            let mut order = self.order.lock();
            // Otherwise a reload has come between, and the position means nothing.
            if order.edition.mark == edition.mark {
                let now = order.clock.now();
                let inspection = order.machine.inspect(position, key.as_ref(), now);
                drop(order);
                return Ok(Explanation::new(&question.rule.text, rule, inspection));
            }
        }
    }

    /// Without the counters that its threads keep.
    fn lane_status(&self, id: LaneId) -> LaneStatus {
        let (lane, account, now) = (&self.lanes[id], &self.accounts[id.index()], self.now());
        let granted = self.workers.iter().find(|worker| worker.lane == id).and_then(|worker| worker.scheduling.get());
        LaneStatus {
            name: lane.name.clone(),
            priority: lane.priority,
            threads: lane.threads,
            realtime: granted.is_some_and(|granted| granted.realtime),
            nice: granted.map_or(0, |granted| granted.nice),
            warning: granted.and_then(|granted| granted.refusal.clone()),
            cpus: granted.map(|granted| granted.cpus.clone()).unwrap_or_default(),
            blocked: !self.gate.is_open(id),
            deadline_micros: lane.deadline.map(|deadline| deadline.0 as u64),
            budget_percent: lane.budget.map(|budget| rounded(100.0 * budget.cores())),
            reserved_percent: rounded(100.0 * account.reserved_cores(now)),
            reserved_events: account.reserved(Work::Event).per_second(),
            reserved_deliveries: account.reserved(Work::Delivery).per_second(),
            event_cost_micros: rounded(account.cost_micros(Work::Event, now)),
            delivery_cost_micros: rounded(account.cost_micros(Work::Delivery, now)),
            cpu_micros: account.cpu_micros.load(Relaxed),
            throttled: account.throttled.load(Relaxed),
            longest_slice_micros: account.longest_slice_micros.load(Relaxed),
            latency: account.latency.read(),
            ..LaneStatus::default()
        }
    }
}
