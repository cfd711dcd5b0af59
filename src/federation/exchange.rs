//! The task that keeps the routes, starts the diallers, and tells each circuit what to say and to send.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::held::Held;
use super::routes::{Advert, EndId, Routes, Table, Versions, Word};
use super::terms::{Terms, own_id, parse};
use super::{Common, dialler, filed, filing, receiving};
use crate::broker::{Broker, LinkCounters, OwnDemand, Throttle};
use crate::config::Link;
use crate::cover::{Cover, Widening};
use crate::event::{SiteId, Timestamp};
use crate::expr::Expr;

/// The most sites whose filters one link carries, and the most bytes of each.
const MOST_SITES: usize = 1024;
const FILTER_BYTES: usize = 64 << 10;
/// Messages that are taken before the routes are reviewed.
const ROUND_MESSAGES: usize = 256;
/// After a restart it goes on wanting what it did for this long, so that consumers can come back.
const GRACE: Duration = Duration::from_secs(10);
const TIDY_PERIOD: Duration = Duration::from_secs(3600);
/// Where this site's version and filter are kept.
const OWN: &str = "own";

pub(super) enum Message {
    Configured(Vec<(Link, LinkCounters)>),
    Opened { end: EndId, terms: Arc<Terms>, orders: mpsc::UnboundedSender<Order> },
    Wants { end: EndId, adverts: Vec<Advert>, withdrawn: Vec<SiteId> },
    Applied { end: EndId, versions: Versions },
    Heeded { end: EndId, versions: Versions },
    Closed { end: EndId },
}

/// For a circuit.
pub(super) enum Order {
    Say(Word),
    Send {
        wanted: Expr,
        spelled: String,
        versions: Versions,
    },
    /// Its history may lack events that it has come to want while it was down.
    TellGap,
    End(String),
}

struct End {
    terms: Arc<Terms>,
    orders: mpsc::UnboundedSender<Order>,
    /// What it wants, if that has changed in this round.
    news: Option<Table>,
}

/// What this site wants.
struct Own {
    /// `None` until it has had a link on which it receives.
    demand: Option<OwnDemand>,
    filter: Option<String>,
    /// That of its advert.
    version: u64,
    /// The demand's version that has yet to be confirmed, and until when that may take.
    pending: Option<(u64, Instant)>,
    /// What it wanted before a restart, and until when.
    former: Option<(String, Instant)>,
}

/// A configured link, and the tasks that keep its lanes up.
type Dialled = (Arc<Link>, JoinSet<()>);

pub(super) struct Exchange {
    common: Arc<Common>,
    routes: Routes,
    ends: BTreeMap<EndId, End>,
    held: Held,
    own: Own,
    /// By name. `None` until it has been told.
    dialled: Option<BTreeMap<String, Dialled>>,
}

/// It passes what any of these do. One that cannot be read could pass anything.
fn cover_of<'a>(filters: impl Iterator<Item = &'a str>) -> Cover {
    let mut all = Cover::default();
    for filter in filters {
        all.add(
            parse(filter, FILTER_BYTES)
                .map_or_else(|_| Cover::everything(), |test| Widening::across_links(None).cover(&test)),
        );
    }
    all
}

/// Whether the journal has all that the other end of a link could want, wanted or not.
fn has_all(broker: &Broker, terms: &Terms) -> bool {
    !broker.has_remit() && receiving::sources(broker).all(|site| site == terms.peer_id)
}

impl Exchange {
    pub(super) async fn run(common: Arc<Common>, mut messages: mpsc::UnboundedReceiver<Message>) {
        let (mut routes, former) = (Routes::new(own_id(&common.broker)), filed::<(u64, String)>(&common.broker, OWN));
        let (held, (version, former)) = (Held::load(&common.broker, &mut routes), former.unzip());
        let former = former.map(|filter| (filter, Instant::now() + GRACE));
        let own = Own { demand: None, filter: None, version: version.unwrap_or(0), pending: None, former };
        let (mut exchange, mut round) =
            (Self { common, routes, ends: BTreeMap::new(), held, own, dialled: None }, Vec::new());
        exchange.own.former.is_some().then(|| exchange.follow_demand());
        loop {
            let Own { demand, pending, former, .. } = &exchange.own;
            let alarms = pending.iter().map(|own| own.1).chain(former.iter().map(|own| own.1));
            tokio::select! {
                _ = messages.recv_many(&mut round, ROUND_MESSAGES) => round.drain(..).for_each(|own| exchange.take(own)),
                Some(news) = async { Some(demand.as_ref()?.next().await) } => exchange.take_demand(news),
                () = sleep_until(alarms.fold(Instant::now() + TIDY_PERIOD, Instant::min)) => {}
            }
            exchange.review();
        }
    }

    fn follow_demand(&mut self) {
        if self.own.demand.is_none() {
            let complain = |failure: &crate::protocol::Failure| {
                tracing::error!(cause = failure.message, "links cannot ask for events")
            };
            self.own.demand = self.common.broker.follow_demand().inspect_err(complain).ok();
        }
    }

    fn take_demand(&mut self, news: Option<(u64, String)>) {
        let Some((version, filter)) = news else {
            (self.own.demand, self.own.pending) = (None, None);
            return self.follow_demand();
        };
        // The herald must not run out of patience first.
        let until = self.own.pending.map_or(Instant::now() + self.common.broker.limits.confirm * 3 / 4, |own| own.1);
        (self.own.pending, self.own.filter) = (Some((version, until)), Some(filter));
        self.advertise();
    }

    fn advertise(&mut self) {
        let Own { filter: Some(filter), version, former, .. } = &mut self.own else { return };
        let filter = former
            .as_ref()
            .map_or_else(|| filter.clone(), |former| cover_of([&**filter, &former.0].into_iter()).spelled());
        // A version may have been given out that did not reach the disk.
        *version = (*version + 1).max(Timestamp::now().0 as u64);
        self.common.broker.file(vec![filing(OWN, &(*version, &filter))]);
        self.routes.want(*version, filter.into());
    }

    fn take(&mut self, message: Message) {
        match message {
            Message::Configured(links) => self.dial(links),
            Message::Opened { end, terms, orders } => {
                if terms.direction.pulls() {
                    self.follow_demand();
                    self.routes.add_inlet(end, terms.peer_id);
                }
                self.ends.insert(end, End { terms, orders, news: None });
            }
            Message::Wants { end, adverts, withdrawn } => self.hear(end, adverts, &withdrawn),
            Message::Applied { end, versions } => self.routes.applied(end, versions),
            Message::Heeded { end, versions } => self.routes.heeded(end, versions),
            Message::Closed { end } => self.close(end),
        }
    }

    fn close(&mut self, end: EndId) {
        self.routes.remove(end);
        if let Some(End { terms, news, .. }) = self.ends.remove(&end) {
            let (broker, routes) = (&self.common.broker, &mut self.routes);
            if let Some(table) = news.filter(|table| broker.has_journal() && table.is_empty()) {
                self.held.hear(broker, routes, (end, &terms), table);
            }
            self.held.close(broker, routes, (end, &terms));
        }
    }

    fn hear(&mut self, end: EndId, adverts: Vec<Advert>, withdrawn: &[SiteId]) {
        let Some(own) = self.ends.get_mut(&end) else { return };
        let is_sound =
            adverts.iter().all(|advert| advert.filter.len() <= FILTER_BYTES && advert.path.len() <= MOST_SITES);
        let table = self.routes.hear(end, adverts, withdrawn);
        if is_sound && table.len() <= MOST_SITES {
            own.news = Some(table.clone());
        } else {
            let _it_has_ended =
                own.orders.send(Order::End(format!("a link carries the filters of at most {MOST_SITES} sites")));
            self.close(end);
        }
    }

    fn dial(&mut self, links: Vec<(Link, LinkCounters)>) {
        let mut old = self.dialled.take().unwrap_or_default();
        links.iter().any(|(link, _)| link.terms.direction.pulls()).then(|| self.follow_demand());
        let pulls = |name: &str| links.iter().any(|(link, _)| link.terms.name == name && link.terms.direction.pulls());
        for (&end, own) in self.ends.iter().filter(|(_, own)| own.terms.is_dialled && !pulls(&own.terms.name)) {
            let _it_has_ended = self.routes.withdraw(end).map(|word| own.orders.send(Order::Say(word)).is_ok());
        }
        let keep_up = |(link, counters): (Link, LinkCounters)| {
            let kept = old.remove(&link.terms.name).filter(|old| old.0.fingerprint == link.fingerprint);
            let entry = kept.unwrap_or_else(|| {
                let link = Arc::new(link);
                let dial = |(lane, _): &(String, u8)| {
                    dialler::keep_up(self.common.clone(), link.clone(), lane.clone(), counters.clone())
                };
                let tasks = link.terms.lanes.iter().map(dial).collect();
                (link, tasks)
            });
            (entry.0.terms.name.clone(), entry)
        };
        self.dialled = Some(links.into_iter().map(keep_up).collect());
    }

    fn review(&mut self) {
        let (common, now) = (self.common.clone(), Instant::now());
        if self.own.former.take_if(|former| former.1 <= now).is_some() {
            self.advertise();
        }
        for (&end, End { terms, orders, news }) in &mut self.ends {
            let Some(table) = news.take() else { continue };
            let cover = cover_of(table.values().map(|advert| &*advert.filter));
            if self.held.gathered(terms).is_some_and(|adverts| {
                !cover_of(adverts.iter().map(|advert| &*advert.filter)).includes(&cover)
                    && !has_all(&common.broker, terms)
            }) {
                let _it_has_ended = orders.send(Order::TellGap);
            }
            let versions = table.values().map(|advert| (advert.site, advert.version)).collect();
            let _it_has_ended =
                orders.send(Order::Send { wanted: cover.expression(), spelled: cover.spelled(), versions });
            common.broker.has_journal().then(|| self.held.hear(&common.broker, &mut self.routes, (end, terms), table));
        }
        if let Some(dialled) = &self.dialled {
            let configured: Vec<&Link> = dialled.values().map(|entry| &*entry.0).collect();
            self.held.tidy(&common.broker, &mut self.routes, common.max_age, &configured);
        }
        for (end, word) in self.routes.review() {
            let _it_has_ended = self.ends.get(&end).map(|end| end.orders.send(Order::Say(word)).is_ok());
        }
        self.confirm(now);
    }

    /// Lets the subscriptions go on that wait for other sites, if those are ready or have had their time.
    fn confirm(&mut self, now: Instant) {
        static SLOW: Throttle = Throttle::new();
        let Some((version, _)) = self.own.pending.take_if(|pending| pending.1 <= now || self.routes.is_heeded()) else {
            return;
        };
        let slow = self.routes.lose_patience().first().and_then(|end| self.ends.get(end));
        if let Some((End { terms, .. }, times)) = slow.zip(slow.and_then(|_| SLOW.admit())) {
            tracing::warn!(
                link = terms.name,
                times,
                "a link is slow to take a new filter, and subscriptions begin without it"
            );
        }
        self.own.demand.iter().for_each(|demand| demand.confirm(version));
    }
}
