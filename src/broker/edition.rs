//! The part of the configuration that a reload replaces, at one point in the order.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::Broker;
use super::access::{Roll, UserId};
use super::inbox::Handed;
use super::order::Order;
use super::quench::Cause;
use super::registering::redeclared;
use crate::catalogue::Registry;
use crate::config::{Config, Gauge, Listener};
use crate::document::parse_json;
use crate::engine::{Bounds, Filter, Heritage, Machine, Rule, RuleId, RuleSet, Source, definition};
use crate::event::codec::{Decoded, Decoder, Malformed, Raw, encoded};
use crate::event::{Context, EventBuffer, EventLimits, LaneId, Moment, Seq};
use crate::expr::{Environment, Expr, Subject, Vocabulary};
use crate::ingest::{Extraction, Intake};
use crate::protocol::{ErrorCode, Failure, Reloaded};

#[derive(Clone)]
pub(crate) struct Edition {
    pub(super) mark: Mark,
    pub(crate) rules: RuleSet,
    pub(crate) environment: Arc<Environment>,
    pub(super) extractions: Vec<Extraction>,
    /// The rules that have a `lane`, sorted.
    pub(super) lanes: Vec<(RuleId, LaneId)>,
    /// Those that run, in their order.
    pub(crate) listeners: Vec<Listener>,
    pub(super) roll: Arc<Roll>,
    pub(crate) gauges: Vec<Gauge>,
}

/// The part of an edition that all nodes of a cluster share.
pub(super) struct Canon {
    rules: RuleSet,
    environment: Arc<Environment>,
    extractions: Vec<Extraction>,
}

impl Canon {
    pub(super) fn of(config: &Config) -> Self {
        Self {
            rules: config.rules.clone(),
            environment: config.environment.clone(),
            extractions: config.extractions.clone(),
        }
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let extractions: Vec<&str> = self.extractions.iter().map(|extraction| &*extraction.source).collect();
        encoded(&(Raw(&definition::encode(&self.rules, &self.environment)), extractions))
    }

    pub(super) fn decode(bytes: &[u8]) -> Decoded<Self> {
        let (Raw(definition), extractions) = Decoder::new(bytes).get::<(Raw<'_>, Vec<&str>)>()?;
        let (rules, environment) = definition::decode(definition)?;
        let extraction = |source: &str| {
            let (item, vocabulary) =
                (parse_json(source.as_bytes()).ok()?, Vocabulary::new(usize::MAX, Some(&environment.lists)));
            Extraction::read(item.table(&[Extraction::KEYS]).ok()?, &vocabulary).ok()
        };
        let extractions = extractions.into_iter().map(extraction).collect::<Option<_>>().ok_or(Malformed)?;
        Ok(Self { rules, environment: Arc::new(environment), extractions })
    }
}

/// Tells editions apart, and whether one has rules, in a word that can be read without a lock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Mark(pub(super) u64);

impl Mark {
    fn next(self, rules: &RuleSet) -> Self {
        Self((self.0 | 1) + 1 + u64::from(!rules.rules.is_empty()))
    }

    pub(super) fn has_rules(self) -> bool {
        self.0 & 1 != 0
    }
}

/// The filters with which a configuration reads suppliers' events. What reads a rule's output gets no event that the
/// rule has not.
pub(super) fn wanted<'a>(rules: &'a RuleSet, gauges: &'a [Gauge]) -> impl Iterator<Item = (Cause, Filter)> + 'a {
    let rules = rules.iter().filter(|(_, _, sources)| sources.contains(&Source::Suppliers));
    let gauges = gauges.iter().filter_map(|gauge| Some((Cause::Gauge, gauge.filter.clone()?)));
    rules.map(|(_, rule, _)| (Cause::Rule, rule.filter.clone())).chain(gauges)
}

impl Edition {
    /// `rules` and `environment` are those of `config`, as they follow any that a journal had.
    pub(super) fn first(config: &Config, rules: RuleSet, environment: Arc<Environment>) -> Arc<Self> {
        let (lane_names, (lanes, roll, gauges)) = (config.lanes.names(), Default::default());
        let (extractions, listeners) = (config.extractions.clone(), config.listeners.clone());
        let bare = Self { mark: Mark(0), rules, environment, extractions, lanes, listeners, roll, gauges };
        let edition = bare.with_settings(config, &lane_names).with_lanes(&lane_names);
        edition.roll.enact();
        Arc::new(edition)
    }

    /// The next one, with all of `config` that is no [`Canon`].
    fn with_settings(self, config: &Config, lane_names: &[String]) -> Self {
        let listeners = Listener::renewed(&self.listeners, &config.listeners);
        let roll = self.roll.next(&config.users, &listeners, lane_names);
        Self { mark: self.mark.next(&self.rules), listeners, roll, gauges: config.gauges.clone(), ..self }
    }

    /// The next one, and whose state each of its rules keeps.
    fn with_canon(&self, canon: &Canon, lane_names: &[String]) -> (Self, Vec<Option<Heritage>>) {
        let (rules, heritage) = canon.rules.after(&self.rules);
        let next = Self {
            mark: self.mark.next(&rules),
            rules,
            environment: Arc::new(canon.environment.after(&self.environment)),
            extractions: canon.extractions.clone(),
            lanes: Vec::new(),
            listeners: self.listeners.clone(),
            roll: self.roll.clone(),
            gauges: self.gauges.clone(),
        };
        (next.with_lanes(lane_names), heritage)
    }

    fn with_lanes(mut self, lane_names: &[String]) -> Self {
        self.lanes = self.rules.iter().filter_map(|(id, rule, _)| Some((id, rule.lane_among(lane_names)?))).collect();
        self.lanes.sort_unstable();
        self
    }

    /// What other sites must send before it gives way to `config`. Lists and permissions change what any filter means.
    fn remote_needs(&self, config: &Config, lane_names: &[String]) -> Vec<Filter> {
        let roll = self.roll.next(&config.users, &Listener::renewed(&self.listeners, &config.listeners), lane_names);
        if !Arc::ptr_eq(&roll, &self.roll) || config.environment.lists != self.environment.lists {
            return vec![Filter::new(Expr::Constant(true))];
        }
        wanted(&config.rules, &config.gauges).map(|(_, filter)| filter).collect()
    }

    /// How it differs from the `old` one, which it has followed after `seq`.
    fn report(&self, old: &Self, heritage: &[Option<Heritage>], seq: Seq) -> Reloaded {
        let mut reloaded = Reloaded { seq: seq.0, ..Reloaded::default() };
        for ((id, ..), heritage) in self.rules.iter().zip(heritage) {
            let list = match (heritage, old.rules.names.position(id)) {
                (Some(_), _) => &mut reloaded.kept,
                (None, Some(_)) => &mut reloaded.changed,
                (None, None) => &mut reloaded.added,
            };
            list.push(self.rules.names.name(id).to_owned());
        }
        let removed = old.rules.iter().filter(|(id, ..)| self.rules.names.position(*id).is_none());
        reloaded.removed = removed.map(|(id, ..)| old.rules.names.name(id).to_owned()).collect();
        let lists =
            self.environment.lists.keys().filter(|name| !self.environment.has_same_list(&old.environment, name));
        reloaded.lists = lists.cloned().collect();
        reloaded
    }

    /// One event as `user` sees it, if at all.
    pub(super) fn as_seen<'a>(
        &self,
        (json, context): (&'a [u8], Context<'_>),
        is_match: bool,
        user: Option<UserId>,
    ) -> Option<Cow<'a, [u8]>> {
        let Some(user) = user else { return Some(Cow::Borrowed(json)) };
        let (sight, mut scanned) = (self.roll.sight(user)?, EventBuffer::default());
        scanned.push(json, EventLimits::NONE).ok()?;
        let event = Subject { json: scanned.get(0), context, scope: &self.environment.scope() };
        sight.filter.passes(&event).then(|| {
            let mut redacted = Vec::new();
            is_match.then(|| sight.write_redacted(&event, &mut redacted));
            if redacted.is_empty() { Cow::Borrowed(json) } else { Cow::Owned(redacted) }
        })
    }

    /// Fails unless the rule has `keep_latest`.
    pub(super) fn keeper(&self, id: RuleId) -> Result<&Rule, Failure> {
        let rule = self.rules.names.position(id).map(|position| &self.rules.rules[position]);
        rule.filter(|rule| rule.keeping.is_some()).ok_or_else(|| {
            let name = self.rules.names.name(id);
            Failure::new(
                ErrorCode::BadRule,
                format!("the rule `{name}` keeps no current values; give it `by` and `keep_latest = true`"),
            )
        })
    }

    /// The highest of `own` and those lanes of the rules in `from` that are `allowed`.
    pub(crate) fn highest_lane(&self, own: LaneId, from: &[Source], allowed: impl Fn(LaneId) -> bool) -> LaneId {
        let lane_of = |source: &Source| self.lanes.binary_search_by_key(&source.rule()?, |entry| entry.0).ok();
        from.iter().filter_map(lane_of).map(|at| self.lanes[at].1).filter(|&lane| allowed(lane)).fold(own, LaneId::min)
    }

    pub(super) fn machine(&self, lane_names: &[String], bounds: Bounds) -> Machine {
        Machine::new(&self.rules, self.environment.clone(), lane_names.to_vec(), bounds)
    }
}

impl Broker {
    pub(crate) fn edition(&self) -> Arc<Edition> {
        self.order.lock().edition.clone()
    }

    /// Has `intake` use the extractions and declarations in force from now on. Returns their edition.
    #[cold]
    pub(super) fn equip(&self, intake: &mut Intake) -> Arc<Edition> {
        let order = self.order.lock();
        let (edition, (version, registry)) = (order.edition.clone(), order.registry.clone());
        drop(order);
        intake.change(edition.mark.0, edition.extractions.clone(), edition.environment.clone());
        intake.declare(version, registry);
        edition
    }

    /// The edition's mark and the registry's version.
    #[inline]
    pub(super) fn in_force(&self) -> (Mark, u64) {
        (Mark(self.mark.load(Acquire)), self.registry_version.load(Acquire))
    }

    /// Takes the rules, extractions, lists, zone, declarations, gauges, users and certificates of `config`. The rules are built and
    /// the lists compared outside the order, on the calling thread, so that should not be a lane's. `prepare`
    /// is shown the new edition before it takes effect. Also returns what has ended.
    ///
    /// Only a node can fail. It has then taken all that is no [`Canon`].
    pub(crate) fn reload(
        self: &Arc<Self>,
        config: &Config,
        prepare: impl FnOnce(&Arc<Edition>),
    ) -> (Result<Reloaded, Failure>, (Arc<Edition>, Arc<Registry>)) {
        // Rules, extractions, lists and permissions all change what a supplier must send.
        let _until_the_next_survey = self.want_for_reload(|| self.edition().remote_needs(config, &self.lane_names));
        let (one_at_a_time, canon) = (self.reloading.lock(), Canon::of(config));
        let (old, old_registry) = (self.edition(), self.registry().1);
        let Some(replica) = &self.replica else {
            let (new, heritage) = old.with_canon(&canon, &self.lane_names);
            let new = Arc::new(new.with_settings(config, &self.lane_names));
            let mut machine = new.machine(&self.lane_names, self.bounds);
            prepare(&new);
            let seq = self.enact(&new, Some(&config.registry), |order, now| {
                order.machine.change_to(&mut machine, &new.rules, &heritage, now);
            });
            return (Ok(new.report(&old, &heritage, seq)), (old, old_registry));
        };
        let own = Arc::new(Edition::clone(&old).with_settings(config, &self.lane_names));
        self.enact(&own, Some(&config.registry), |_, _| {});
        drop(one_at_a_time);
        prepare(&Arc::new(own.with_canon(&canon, &self.lane_names).0));
        let reloaded = replica.propose_rules(&canon).map_err(|Failure { code, message, .. }| {
            let fate = "this node's own settings are in force, but the cluster has not confirmed its rules";
            Failure::new(code, format!("{fate}: {message}"))
        });
        (reloaded, (old, old_registry))
    }

    /// For a node, when its log has other rules.
    pub(super) fn follow_rules(&self, canon: &Canon) -> Reloaded {
        let (_one_at_a_time, old) = (self.reloading.lock(), self.edition());
        let (new, heritage) = old.with_canon(canon, &self.lane_names);
        let (mut machine, new) = (new.machine(&self.lane_names, self.bounds), Arc::new(new));
        let seq =
            self.enact(&new, None, |order, now| order.machine.change_to(&mut machine, &new.rules, &heritage, now));
        new.report(&old, &heritage, seq)
    }

    /// For a node that goes on from a snapshot, whose state `restore` gives to the machine. Subscriptions miss all in between.
    pub(super) fn jump(
        &self,
        canon: &Canon,
        now: Moment,
        restore: impl FnOnce(&mut Machine) -> Decoded<()>,
    ) -> Decoded<()> {
        let _one_at_a_time = self.reloading.lock();
        let new = Arc::new(self.edition().with_canon(canon, &self.lane_names).0);
        let mut machine = new.machine(&self.lane_names, self.bounds);
        restore(&mut machine)?;
        machine.reset_counters();
        self.enact(&new, None, |order, _| {
            let (before, last) = (order.machine.seq(), machine.seq());
            for worker in self.workers.iter().filter(|_| before < last && before > Seq(0)) {
                worker.inbox.lock().push_change(Handed::Missed {
                    first: before.next(),
                    last,
                    count: last.0 - before.0,
                });
            }
            std::mem::swap(&mut order.machine, &mut machine);
            self.set_order_time(order, now);
        });
        Ok(())
    }

    /// Puts `new` in force, with what `change` does to the order, and with the declarations that are `configured` now.
    /// Returns the last `seq` before it.
    fn enact(
        &self,
        new: &Arc<Edition>,
        configured: Option<&Registry>,
        mut change: impl FnMut(&mut Order, Moment),
    ) -> Seq {
        let redeclare = |current: &Registry| redeclared(configured?, current);
        let ((version, current), old) = (self.registry(), self.edition());
        let mut registry = redeclare(&current);
        let seq = self.change_edition(|order, now| {
            change(order, now);
            order.edition = new.clone();
            if registry.is_some() && order.registry.0 != version {
                registry = redeclare(&order.registry.1);
            }
            registry.take().into_iter().for_each(|registry| _ = self.set_registry(order, registry));
            self.audience.follow(&new.rules);
            self.record_edition(order, now);
            self.mark.store(new.mark.0, Release);
            self.lane_changes.fetch_add(u64::from(new.lanes != old.lanes), Release);
        });
        (!Arc::ptr_eq(&old.roll, &new.roll)).then(|| new.roll.enact());
        seq
    }
}
