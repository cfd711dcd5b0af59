//! Which of suppliers' events a journal stores if it has a `where`.
//!
//! Besides those that pass, and those that a rule reads, it stores what any feed could need to catch up on.
//! A feed has a [`Stake`] for that, and a durable's is filed for the time that nobody is attached. Other sites are
//! asked for what a filed one covers.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock, Weak};

use super::Storage;
use crate::broker::quench::{Cause, Want};
use crate::broker::{Broker, Drawer, Filing, LINK_DURABLES, MQTT_DURABLES};
use crate::cover::{Cover, Widening};
use crate::engine::Filter;
use crate::expr::{self, Bindings, Expr, Vocabulary};
use crate::sys::PriorityMutex;

pub(in crate::broker) struct Remit {
    /// `[journal] where`.
    pub(super) filter: Filter,
    state: PriorityMutex<State>,
    is_review_due: AtomicBool,
    /// For a review on another thread.
    broker: OnceLock<Weak<Broker>>,
}

#[derive(Default)]
struct State {
    stakes: Vec<Weak<Stake>>,
    /// Of all stakes, and of some that are gone.
    cover: Cover,
    /// Of what has been staked since the last review began.
    recent: Cover,
}

/// While it lasts, the events that it covers are stored.
pub(in crate::broker) struct Stake {
    broker: Arc<Broker>,
    cover: PriorityMutex<Cover>,
}

/// Whether a durable's name begins so, after any user's.
fn has_prefix(full_name: &str, prefix: &str) -> bool {
    full_name.split_once('/').map_or(full_name, |(_, name)| name).starts_with(prefix)
}

/// An expression that has been filed.
pub(super) fn read(text: &[u8]) -> Option<Expr> {
    expr::parse(std::str::from_utf8(text).ok()?, &Vocabulary::new(usize::MAX, None), Bindings::default()).ok()
}

/// The cover of a stake that has been filed.
fn read_stake(text: &[u8]) -> Option<Cover> {
    read(text).map(|filed| Widening::default().cover(&filed))
}

/// A stake outlasts reloads, so it depends on no list and no permission.
fn cover_of<'a>(filters: impl IntoIterator<Item = &'a Filter>) -> Cover {
    let mut cover = Cover::default();
    filters.into_iter().for_each(|filter| _ = cover.add(Widening::default().cover(filter.expression())));
    cover
}

impl Remit {
    pub(super) fn new(filter: Filter) -> Self {
        Self {
            filter,
            state: PriorityMutex::new(State::default()),
            is_review_due: AtomicBool::new(false),
            broker: OnceLock::new(),
        }
    }
}

impl Stake {
    /// Has the events that pass these `filters` stored too, from now on.
    pub(in crate::broker) fn raise<'a>(&self, filters: impl IntoIterator<Item = &'a Filter>) {
        let more = cover_of(filters);
        let Some(remit) = self.broker.remit() else {
            self.cover.lock().add(more);
            return;
        };
        let mut state = remit.state.lock();
        self.cover.lock().add(more.clone());
        state.recent.add(more.clone());
        if state.cover.add(more) {
            self.broker.enact_remit(remit, &state.cover);
        }
    }

    pub(in crate::broker) fn covers(&self, filters: &[&Filter]) -> bool {
        let wanted = cover_of(filters.iter().copied());
        self.cover.lock().includes(&wanted)
    }

    /// Makes it that of the `durable`. Tells whether the journal has to be told so.
    pub(in crate::broker) fn file(&self, durable: &str) -> bool {
        let value: Arc<[u8]> = self.cover.lock().spelled().into_bytes().into();
        let is_new = self.broker.papers(Drawer::Stakes).1.get(durable) != Some(&value);
        if is_new {
            self.broker.file(vec![Filing { drawer: Drawer::Stakes, key: durable.into(), value: Some(value) }]);
            self.broker.review_remit_soon();
            self.broker.quench.note_shrinking();
        }
        is_new
    }
}

impl Drop for Stake {
    fn drop(&mut self) {
        self.broker.review_remit_soon();
    }
}

impl Broker {
    /// `None` if the journal stores everything, or there is none.
    fn remit(&self) -> Option<&Remit> {
        self.storage.as_ref()?.remit.as_ref()
    }

    #[inline]
    pub(crate) fn has_remit(&self) -> bool {
        self.remit().is_some()
    }

    /// Whether the events that pass these `filters` have been stored for the `durable`, which exists.
    pub(in crate::broker) fn has_stored_for(&self, durable: &str, filters: &[&Filter]) -> bool {
        self.papers(Drawer::Stakes).1.get(durable).is_none_or(|text| {
            let wanted = cover_of(filters.iter().copied());
            wanted.spelled().as_bytes() == &**text || read_stake(text).is_some_and(|filed| filed.includes(&wanted))
        })
    }

    /// It covers nothing yet. `None` if a feed with this `name` needs none.
    pub(in crate::broker) fn stake(self: &Arc<Self>, name: Option<&str>) -> Option<Arc<Stake>> {
        // There can be very many MQTT sessions, which change their filters often.
        let is_filed = |name| self.stores_sessions() && (self.is_linked() || !has_prefix(name, MQTT_DURABLES));
        (self.has_remit() || name.is_some_and(is_filed)).then_some(())?;
        let stake = Arc::new(Stake { broker: self.clone(), cover: PriorityMutex::new(Cover::default()) });
        self.remit().inspect(|remit| remit.state.lock().stakes.push(Arc::downgrade(&stake)));
        Some(stake)
    }

    /// For a durable that has been deleted, or is attached while nothing keeps its stake up to date.
    pub(in crate::broker) fn unfile_stake(&self, durable: Arc<str>) {
        let removal = Filing { drawer: Drawer::Stakes, key: durable, value: None };
        self.file_if(vec![removal], |removal, papers| papers.contains_key(&removal.key));
        self.review_remit_soon();
        self.quench.note_shrinking();
    }

    /// What the journal wants of suppliers.
    pub(in crate::broker) fn stored_wants(&self) -> Vec<Want> {
        match &self.storage {
            Some(Storage { remit: Some(remit), .. }) => {
                let staked = Filter::new(remit.state.lock().cover.expression());
                vec![Want::whole(Cause::Journal, remit.filter.clone()), Want::whole(Cause::Feed, staked)]
            }
            Some(Storage { has_where, .. }) => {
                let cause = if *has_where { Cause::Journal } else { Cause::Archive };
                vec![Want::whole(cause, Filter::new(Expr::Constant(true)))]
            }
            None => Vec::new(),
        }
    }

    /// What this site's durables want, attached or not. One that has no stake could want anything.
    pub(in crate::broker) fn durables_wants(&self) -> Vec<Want> {
        let (mut durables, papers) = (self.register.positions(), self.papers(Drawer::Stakes).1);
        durables.retain(|(name, _)| !has_prefix(name, LINK_DURABLES));
        let filed = |durable| papers.get(durable).and_then(|text| read(text)).unwrap_or(Expr::Constant(true));
        durables.iter().map(|(durable, _)| Want::whole(Cause::Remote, Filter::new(filed(durable)))).collect()
    }

    /// For a broker that has just been made.
    pub(in crate::broker) fn begin_remit(self: &Arc<Self>) {
        self.remit().map(|remit| remit.broker.set(Arc::downgrade(self)));
        let papers = self.papers(Drawer::Stakes).1;
        let stale = papers.keys().filter(|durable| !self.register.has(durable));
        self.file(stale.map(|durable| Filing { drawer: Drawer::Stakes, key: durable.clone(), value: None }).collect());
        self.review_remit();
    }

    fn enact_remit(&self, remit: &Remit, staked: &Cover) {
        let stored = remit.filter.or(&Filter::new(staked.expression()));
        let _dropped_outside_the_lock = self.order.lock().draft.stored.replace(stored);
    }

    /// On a reader's thread, always the same, since there may be many durables.
    fn review_remit_soon(&self) {
        let first = self.remit().filter(|remit| !remit.is_review_due.swap(true, SeqCst));
        let broker = first.and_then(|remit| remit.broker.get()?.upgrade());
        if let Some((broker, (lowest, _))) = broker.zip(self.workers().next_back()) {
            self.readers.send(self, lowest, move |_| broker.review_remit());
        }
    }

    /// Stops storing what only stakes that are gone have covered.
    fn review_remit(&self) {
        let Some(remit) = self.remit() else { return };
        remit.is_review_due.store(false, SeqCst);
        let stakes = {
            let mut state = remit.state.lock();
            state.stakes.retain(|stake| stake.strong_count() > 0);
            state.recent = Cover::default();
            state.stakes.clone()
        };
        let mut cover = Cover::default();
        for stake in stakes.iter().filter_map(Weak::upgrade) {
            let own = stake.cover.lock().clone();
            cover.add(own);
        }
        let (durables, papers) = (self.register.positions(), self.papers(Drawer::Stakes).1);
        for (durable, _) in durables {
            // One from before there was a `where` could want anything.
            cover.add(papers.get(&durable).and_then(|text| read_stake(text)).unwrap_or_else(Cover::everything));
        }
        let mut state = remit.state.lock();
        cover.add(std::mem::take(&mut state.recent));
        self.enact_remit(remit, &cover);
        if std::mem::replace(&mut state.cover, cover).expression() != state.cover.expression() {
            self.quench.note_shrinking();
        }
    }
}
