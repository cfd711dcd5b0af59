//! All that is wanted of suppliers, and what each of them is told of it.

use std::sync::Arc;

use super::Post;
use crate::broker::Edition;
use crate::broker::access::UserId;
use crate::broker::matching::Finish;
use crate::cover::{Cover, Keys, Widening};
use crate::engine::Filter;
use crate::event::{Context, Path};
use crate::expr::{Expr, Field};
use crate::ingest::Extraction;
use crate::protocol::Interest;

/// The catalogue goes by these.
const NAMES: [&str; 2] = ["type", "source"];

/// Who wants something.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::broker) enum Cause {
    Subscription,
    Rule,
    Gauge,
    /// `[journal] where`.
    Journal,
    /// A journal that has none. It takes what there is, and fetches nothing from other sites.
    Archive,
    /// It is wanted of other sites alone, since the journal or a reload stands for it here.
    Remote,
    /// It is wanted of suppliers alone, since other sites hear of it from the site that wants it.
    Link,
    /// The cover of the journal's stakes.
    Feed,
    Reload,
    /// It wants no event, but all the fields of each that is sent.
    Declaration,
}

/// One filter over suppliers' events.
#[derive(Clone)]
pub(in crate::broker) struct Want {
    pub(in crate::broker) cause: Cause,
    pub(in crate::broker) filter: Filter,
    /// Whose `subscribe` permission applies, if anybody's.
    pub(in crate::broker) user: Option<UserId>,
    /// What is made of the events. `None` if they are needed as they are.
    pub(in crate::broker) finish: Option<Arc<Finish>>,
}

/// It holds while its edition is in force.
pub(super) struct Demand {
    edition: Arc<Edition>,
    widening: Widening,
    cover: Cover,
    keys: Keys,
    /// Why everything is wanted, if it is.
    why: Option<&'static str>,
    /// What is wanted of other sites, if there are links.
    remote: Option<(Widening, Cover)>,
}

impl Cause {
    fn why_everything(self) -> &'static str {
        match self {
            Self::Subscription | Self::Declaration => "a subscription or an action could use any event",
            Self::Rule => "a rule could use any event",
            Self::Gauge => "a gauge could use any event",
            Self::Link => "another site could use any event",
            Self::Journal | Self::Archive => "the journal stores every event; `[journal] where` narrows that",
            Self::Feed | Self::Remote => "a durable, or a subscription that reads the journal, could use any event",
            Self::Reload => "the configuration is being reloaded",
        }
    }
}

impl Want {
    pub(in crate::broker) fn whole(cause: Cause, filter: Filter) -> Self {
        Self { cause, filter, user: None, finish: None }
    }

    pub(super) fn everything(cause: Cause) -> Self {
        Self::whole(cause, Filter::new(Expr::Constant(true)))
    }

    pub(in crate::broker) fn declarations() -> Self {
        Self::whole(Cause::Declaration, Filter::new(Expr::Constant(false)))
    }
}

impl Demand {
    /// Nothing is wanted yet.
    pub(super) fn new(edition: Arc<Edition>, is_linked: bool) -> Self {
        let mut keys = Keys::of(&NAMES.map(|name| Field::Event(Path::key(name))));
        let rewrites: Vec<_> = edition.extractions.iter().map(Extraction::rewrite).collect();
        keys.add(rewrites.iter().flat_map(|rewrite| rewrite.condition.fields()));
        let widening = Widening::new(edition.environment.clone(), rewrites);
        let remote = is_linked.then(|| (Widening::across_links(Some(edition.environment.clone())), Cover::default()));
        Self { edition, widening, cover: Cover::default(), keys, why: None, remote }
    }

    /// Tells whether that has changed it.
    pub(super) fn add(&mut self, want: &Want) -> bool {
        self.add_remote(want) | self.add_local(want)
    }

    fn add_remote(&mut self, Want { cause, filter, user, .. }: &Want) -> bool {
        let is_meant = !matches!(cause, Cause::Archive | Cause::Feed | Cause::Link | Cause::Reload);
        let Some((widening, all)) = self.remote.as_mut().filter(|_| is_meant) else { return false };
        let sight = user.and_then(|user| self.edition.roll.sight(user));
        let covers = sight.into_iter().map(|sight| widening.cover(sight.filter.expression()));
        all.add(covers.fold(widening.cover(filter.expression()), Cover::and))
    }

    /// What other sites are to be told, but for the version and the time. `None` if that has not been followed.
    pub(super) fn remote_interest(&self) -> Option<Interest> {
        Some(Interest { version: 0, filter: self.remote.as_ref()?.1.spelled(), fields: None, why: None, confirm_ms: 0 })
    }

    fn add_local(&mut self, Want { cause, filter, user, finish }: &Want) -> bool {
        if *cause == Cause::Remote || (self.cover.passes_everything() && self.keys == Keys::ALL) {
            return false;
        }
        let sight = user.and_then(|user| self.edition.roll.sight(user)).filter(|sight| !sight.is_whole());
        let (filter, sight) = (filter.expression(), sight.map(|sight| sight.filter.expression()));
        let cover = sight.iter().fold(self.widening.cover(filter), |own, sight| own.and(self.widening.cover(sight)));
        let cover = if *cause == Cause::Feed { cover.at_second_hand() } else { cover };
        let has_new_keys = match finish.as_ref().and_then(|finish| finish.fields()) {
            _ if cover.passes_nothing() && *cause != Cause::Declaration => false,
            Some(read) => self.keys.add([read, filter.fields(), sight.map(Expr::fields).unwrap_or_default()].concat()),
            None => self.keys.add_all(),
        };
        let why =
            if cover.passes_everything() { cause.why_everything() } else { "the filters have too little in common" };
        let has_grown = self.cover.add(cover);
        self.why = self.why.or(self.cover.passes_everything().then_some(why));
        has_grown || has_new_keys
    }

    /// What the supplier at `post` is to be told, but for the version and the time.
    pub(super) fn interest(&self, post: &Post, lane_names: &[String]) -> Interest {
        let context = Context { lane_name: &lane_names[post.lane.index()], supplier: &post.supplier, ..Context::NONE };
        let (mut cover, mut keys) = (self.cover.given(context), self.keys.clone());
        let mut why = self.why.or(cover.passes_everything().then_some("any event of this supplier could be used"));
        if let Some(id) = post.user {
            let user = self.edition.roll.user(id);
            let permission = user.and_then(|user| user.publish.as_ref()).unwrap_or(&Expr::Constant(true));
            cover = cover.within(permission, context, &self.edition.environment.lists);
            keys.add(permission.fields());
            if user.is_none_or(|user| !user.is_admin) {
                let shown = user.map_or(&[][..], |user| &user.interest);
                cover = cover.showing(shown, permission);
                let names = NAMES.map(|name| Field::Event(Path::key(name)));
                let known = Keys::of(shown.iter().chain(&names).chain(permission.fields()));
                if !keys.names().zip(known.names()).is_some_and(|(own, known)| own.is_subset(known)) {
                    keys.add_all();
                }
                let hidden = "what is wanted depends on more than the user's `interest` and `publish` let it see";
                why = why.or(cover.passes_everything().then_some(hidden));
            }
        }
        Interest {
            version: 0,
            filter: cover.spelled(),
            fields: keys.names().filter(|_| !cover.passes_nothing()).map(|names| names.iter().cloned().collect()),
            why: why.map(str::to_owned),
            confirm_ms: 0,
        }
    }

    /// Whether suppliers of one user can be told different things.
    pub(super) fn reads_context(&self, post: &Post) -> bool {
        let permission = post.user.and_then(|user| self.edition.roll.user(user)?.publish.as_ref());
        self.cover.reads_context() || permission.is_some_and(|test| test.reads(|field| matches!(field, Field::Meta(_))))
    }
}
