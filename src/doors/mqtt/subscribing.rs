//! Keeps a session's channels in step with its subscriptions, and with whether its client is there.

use std::sync::Arc;

use super::connection::{Connection, State};
use super::dossier::{Order, Topic, group_name};
use super::office::Office;
use super::packet::{Options, Request};
use super::reason::{Checked, Objection, Reason};
use super::retained::Replay;
use super::roster::{Subscription, TOPICS};
use super::wish::{Wish, is_shared};
use crate::broker::{Amendment, Drawer, Session};
use crate::engine::{Filter, Name, Rule};
use crate::expr::{Expr, Vocabulary};
use crate::protocol::{Feeding, Overflow, Spec, Verb};

const MOST_SUBSCRIPTIONS: usize = 10_000;
/// For the names and `where` properties of a session's subscriptions, and of one packet's.
const MOST_BYTES: usize = 2 << 20;
/// So many clauses change in one step.
const SLICE_CLAUSES: usize = 256;

impl Connection {
    /// Fails if the request breaks the protocol.
    pub(super) async fn carry_out(&mut self, request: Request) -> Checked<()> {
        let (session, office) = (&mut self.session, &*self.client.seat.office);
        let (state, terms, outbox) = (&mut self.client.state, &self.client.terms, &mut self.wire.outbox);
        state.dossier.is_stored.then(|| outbox.hold());
        match request {
            Request::Subscribe { id, entries, tag, tests } => {
                let wishes = entries.iter().map(|(name, options)| {
                    let wish = Wish::read(name)?;
                    let is_sound = !(wish.is_shared && options.is_no_local());
                    Reason::ProtocolError.unless(is_sound, "a shared subscription cannot be no-local").map(|()| wish)
                });
                let (mut outcomes, test_bytes) =
                    (Vec::new(), entries.len() * tests.iter().map(|test| test.len() + 1).sum::<usize>());
                for (wish, (name, options)) in wishes.collect::<Checked<Vec<_>>>()?.into_iter().zip(&entries) {
                    if test_bytes > MOST_BYTES {
                        outcomes.push(Err(
                            Reason::Quota.because("the `where` properties are too long for so many filters")
                        ));
                        continue;
                    }
                    let order = Order { options: options.0, tag, tests: tests.clone(), ..Order::default() };
                    outcomes
                        .push(state.subscribe((session, office), (name, wish), order).await.map(|()| options.qos()));
                    session.hub.take_turns().await;
                }
                terms.suback(&mut outbox.packets, id, &outcomes);
            }
            Request::Unsubscribe { id, names } => {
                let (wishes, mut existed) = (names.iter().map(|name| Wish::read(name)), Vec::new());
                for (wish, name) in wishes.collect::<Checked<Vec<_>>>()?.into_iter().zip(&names) {
                    existed.push(state.unsubscribe((session, office), (name, wish)).await);
                    session.hub.take_turns().await;
                }
                terms.unsuback(&mut outbox.packets, id, &existed);
            }
        }
        session.hub.exclude_from_costs();
        Ok(())
    }
}

async fn amend(session: &mut Session, amendment: Amendment) {
    if let Ok(change) = session.amend(TOPICS, amendment) {
        session.drive(change).await;
    }
}

impl State {
    fn draft(&self, session: &mut Session, (name, wish): (&str, Wish<'_>), order: &Order) -> Checked<Subscription> {
        session.check_verb(Verb::Sub)?;
        let (broker, edition) = (&session.hub.broker, session.hub.broker.edition());
        let vocabulary = Vocabulary::new(broker.limits.expression_bytes, Some(&edition.environment.lists));
        let content = wish.content(&order.tests, &vocabulary)?;
        let is_hopeless = session.sight().is_some_and(|permission| wish.is_hopeless(permission));
        Reason::NotAuthorized.unless(!is_hopeless, "the user's `subscribe` permission does not cover this topic")?;
        let feed = match wish.is_shared {
            true => Some(group_name(name, &order.tests)),
            false => (wish.is_channel() && self.dossier.is_stored).then(|| self.dossier.key.durable(Some(name))),
        };
        Ok(Subscription {
            name: name.into(),
            filter_start: (name.len() - wish.filter.len()) as u16,
            options: Options(order.options),
            tag: order.tag,
            since: order.since,
            clause: Filter::new(Expr::all(wish.topic().into_iter().chain(content.clone()))),
            content: content.map(Filter::new),
            feed: feed.map(Into::into),
            bytes: (name.len() + order.tests.iter().map(|test| test.len() + 1).sum::<usize>()) as u32,
        })
    }

    /// A lasting session without a journal loses its oldest messages, and is told when it gets there.
    async fn open(&self, session: &mut Session, id: &str, mut spec: Spec) -> Checked<()> {
        spec.id = Some(id.to_owned());
        if !self.is_lasting && spec.options.overflow == Overflow::Drop {
            spec.options.overflow = Overflow::Disconnect;
        }
        let opening = session.subscribe(spec, &session.hub.broker.edition(), |_| Vec::new())?;
        Ok(session.drive(opening).await?)
    }

    async fn open_topics(&mut self, session: &mut Session, clauses: Vec<Filter>) -> Checked<()> {
        let durable = self.dossier.is_stored.then(|| self.dossier.key.durable(None));
        self.open(session, TOPICS, Spec::of_clauses(TOPICS, clauses, durable)).await?;
        self.has_topics = true;
        Ok(())
    }

    async fn open_channel(&self, session: &mut Session, own: &Subscription, wish: Wish<'_>) -> Checked<()> {
        let from = wish.rule().map(|rule| vec![Name { text: rule.to_owned(), span: 0..0 }]);
        let (rule, feed) = (Rule::plain(own.clause.clone(), from), own.feed.as_deref().map(str::to_owned));
        let spec = match wish.is_shared {
            true => Spec {
                feeding: Some(Box::new(Feeding { group: feed, ..Feeding::default() })),
                ..Spec::plain(rule, None)
            },
            false => Spec::plain(rule, feed),
        };
        self.open(session, &own.name, spec).await
    }

    async fn subscribe(
        &mut self,
        (session, office): (&mut Session, &Office),
        (name, wish): (&str, Wish<'_>),
        order: Order,
    ) -> Checked<()> {
        let (new, broker) = (self.draft(session, (name, wish), &order)?, session.hub.broker.clone());
        let old = self.roster.get(name, wish);
        if old.is_none() && self.roster.len() >= MOST_SUBSCRIPTIONS {
            return Err(Reason::Quota.because(format!("a session has at most {MOST_SUBSCRIPTIONS} subscriptions")));
        }
        if (self.roster.bytes - old.map_or(0, |old| old.bytes) + new.bytes) as usize > MOST_BYTES {
            return Err(
                Reason::Quota.because(format!("a session's subscriptions have at most {MOST_BYTES} bytes of text"))
            );
        }
        let (since, old_clause) = old.map(|old| (old.since, old.clause.clone())).unzip();
        match old.is_some_and(|old| (&old.clause, &old.feed) == (&new.clause, &new.feed)) {
            true => {}
            false if wish.is_channel() => {
                self.unsubscribe((session, office), (name, wish)).await;
                let (user, group) = (self.dossier.key.user(), new.feed.as_deref().filter(|_| wish.is_shared));
                group.inspect(|group| office.join(user, group));
                let opened = self.open_channel(session, &new, wish).await;
                opened.inspect_err(|_| group.into_iter().for_each(|group| office.leave(&broker, user, group)))?;
            }
            false => {
                if !self.has_topics {
                    self.open_topics(session, Vec::new()).await?;
                }
                session.book_clause(TOPICS, &new.clause)?;
                old_clause.iter().for_each(|clause| session.release_clause(TOPICS, clause));
                amend(session, Amendment { added: vec![new.clause.clone()], removed: Vec::from_iter(old_clause) })
                    .await;
            }
        }
        // It is being matched by now, so no message falls between the retained ones and the live ones.
        let (seq, retained) = broker.papers(Drawer::Retained);
        if !wish.is_channel() && new.options.wants_retained(since.is_none()) {
            since.is_some().then(|| self.replays.retain(|replay| replay.name != new.name));
            let replay = Replay::new(Arc::clone(&new.name), wish.filter, Some(retained.clone()));
            if replay.rest(&retained).next().is_some() {
                self.dossier.note(Topic::Replay(name), Some(&None::<&str>));
                self.replays.push_back(replay);
            }
        }
        let since = since.unwrap_or(seq);
        self.dossier.note(Topic::Subscription(name), Some(&Order { since, ..order }));
        self.roster.insert(Subscription { since, ..new }, wish);
        Ok(())
    }

    /// Tells whether there was one.
    async fn unsubscribe(
        &mut self,
        (session, office): (&mut Session, &Office),
        (name, wish): (&str, Wish<'_>),
    ) -> bool {
        self.dossier.note(Topic::Subscription(name), None);
        let Some(old) = self.roster.remove(name, wish) else { return false };
        self.detach(|channel| channel == if wish.is_channel() { name } else { TOPICS });
        if !wish.is_channel() {
            self.dossier.note(Topic::Replay(name), None);
            self.replays.retain(|replay| replay.name != old.name);
            session.release_clause(TOPICS, &old.clause);
            amend(session, Amendment { added: Vec::new(), removed: vec![old.clause] }).await;
            return true;
        }
        self.settle(session);
        if let Ok(change) = session.unsubscribe(name) {
            session.drive(change).await;
        }
        let (broker, user) = (&session.hub.broker, self.dossier.key.user());
        match old.feed {
            Some(group) if wish.is_shared => office.leave(broker, user, &group),
            durable => durable.into_iter().for_each(|durable| broker.forget_soon(user, &durable)),
        }
        true
    }

    /// Takes up a stored session's subscriptions, where their durables are. One that the rules or the
    /// user's permissions no longer allow is left out. Fails if a later try may do better.
    pub(super) async fn restore(&mut self, session: &mut Session, orders: &[(String, Order)]) -> Checked<()> {
        for (name, order) in orders {
            let outcome = async {
                let wish = Wish::read(name)?;
                let own = self.draft(session, (name, wish), order)?;
                if wish.is_channel() {
                    self.open_channel(session, &own, wish).await?;
                }
                self.roster.insert(own, wish);
                Ok(())
            };
            match outcome.await {
                Err(objection @ Objection { reason: Reason::Quota | Reason::Unspecified, .. }) => {
                    return Err(objection);
                }
                Err(Objection { message, .. }) => {
                    let (client, cause) = (self.dossier.key.client_id(), &*message);
                    tracing::warn!(client, name, cause, "a stored MQTT subscription is left out");
                }
                Ok(()) => session.hub.take_turns().await,
            }
        }
        let clauses: Vec<Filter> = self.roster.topics().map(|own| own.clause.clone()).collect();
        if !clauses.is_empty() {
            self.open_topics(session, clauses).await?;
            self.roster.topics().try_for_each(|own| session.book_clause(TOPICS, &own.clause))?;
        }
        self.quiet_through = session.hub.broker.papers(Drawer::Retained).0;
        Ok(())
    }

    /// While its client is away, groups give it nothing and nothing is queued for QoS 0.
    pub(super) async fn set_away(&mut self, session: &mut Session, is_away: bool) {
        if std::mem::replace(&mut self.is_away, is_away) == is_away {
            return;
        }
        for name in self.roster.channels().map(|own| &*own.name).filter(|name| is_shared(name)) {
            let _it_exists = if is_away { session.step_aside(name) } else { session.resume(name, Vec::new()) };
        }
        for some in self.roster.topics().collect::<Vec<_>>().chunks(SLICE_CLAUSES) {
            let present = some.iter().map(|own| own.clause.clone()).collect();
            let absent = some.iter().filter_map(|own| own.absent_clause()).collect();
            let (added, removed) = if is_away { (absent, present) } else { (present, absent) };
            amend(session, Amendment { added, removed }).await;
            session.hub.take_turns().await;
        }
        self.quiet_through = session.hub.broker.papers(Drawer::Retained).0;
    }
}
