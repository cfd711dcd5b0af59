//! One client's identity, and what the edition in force allows it.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

use super::usage::Presence;
use super::{Account, Roll, UserId};
use crate::auth::{Admittance, Attempt, Origin, PasswordHash};
use crate::broker::edition::Mark;
use crate::broker::{Broker, Edition, Throttle};
use crate::document::Secret;
use crate::event::text::excerpt;
use crate::event::{LaneId, Micros};
use crate::expr::Expr;
use crate::ingest::Permit;
use crate::protocol::{ErrorCode, Failure, Rate, Verb};

static NOTHING: Expr = Expr::Constant(false);

/// What a door knows of a client before it has said anything.
#[derive(Clone, Default)]
pub(crate) struct Caller {
    /// Its position among the configured ones. `None` for the control socket, and for actions.
    pub(crate) listener: Option<usize>,
    pub(crate) peer: Option<IpAddr>,
    pub(crate) unix_user: Option<u32>,
    /// The names in its certificate, which has been verified.
    pub(crate) certificate: Box<[String]>,
}

/// That a client has given the password of this user, which had this hash.
#[derive(Clone)]
pub(crate) struct Proof(String, PasswordHash);

/// Whom a reading of the broker's state is for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(in crate::broker) struct Viewer {
    /// Both are `None` without users.
    pub(in crate::broker) id: Option<UserId>,
    pub(in crate::broker) name: Option<Arc<str>>,
    pub(in crate::broker) is_admin: bool,
}

enum Standing {
    /// Everything is allowed.
    Free,
    /// It has yet to log in.
    Stranger,
    User(Arc<Account>),
    /// For good, and this is why.
    Barred(Box<Failure>),
}

pub(crate) struct Pass {
    caller: Caller,
    proof: Option<Box<Proof>>,
    /// Of the edition that these are from.
    pub(in crate::broker) mark: Mark,
    roll: Arc<Roll>,
    standing: Standing,
    /// `None` but for a user's connection.
    presence: Option<Presence>,
    is_registered_only: bool,
}

fn denied(message: impl Into<String>) -> Failure {
    Failure::new(ErrorCode::Denied, message)
}

fn barred(message: &str) -> Standing {
    Standing::Barred(Box::new(denied(message)))
}

impl Proof {
    pub(in crate::broker) fn user(&self) -> &str {
        &self.0
    }
}

impl Pass {
    pub(crate) fn new(broker: &Broker, caller: Caller) -> Self {
        let edition = broker.edition();
        let (mark, roll) = (edition.mark, edition.roll.clone());
        let mut pass = Self {
            caller,
            proof: None,
            mark,
            roll,
            standing: Standing::Stranger,
            presence: None,
            is_registered_only: false,
        };
        pass.standing = pass.judge();
        pass.take_listeners_terms();
        pass
    }

    fn judge(&self) -> Standing {
        let (Caller { listener, peer, unix_user, certificate }, roll) = (&self.caller, &*self.roll);
        let Some((admittance, _)) = listener.map(|listener| &roll.listeners[listener]) else { return Standing::Free };
        if peer.is_some_and(|peer| !admittance.allows(peer)) {
            return barred("this listener does not allow the client's address");
        }
        if roll.by_name.is_empty() {
            return if admittance.is_open {
                Standing::Free
            } else {
                barred("this listener is not open, and there are no users")
            };
        }
        let account = match self.proof.as_deref() {
            Some(Proof(name, hash)) => {
                roll.by_name.get(name).filter(|found| found.user.password.as_ref() == Some(hash))
            }
            None => (certificate.iter().find_map(|name| roll.by_certificate.get(&name.to_lowercase())))
                .or_else(|| roll.by_unix_user.get(&(*unix_user)?))
                .or_else(|| roll.by_name.get(admittance.user.as_ref()?)),
        };
        match account {
            Some(found) if found.lanes.as_ref().is_some_and(Vec::is_empty) => {
                barred("the daemon has none of the user's lanes until it is restarted")
            }
            found => found.cloned().map_or(Standing::Stranger, Standing::User),
        }
    }

    /// For datagrams, of which each may be from another sender, and for a finished handshake.
    pub(crate) fn change_caller(&mut self, change: impl FnOnce(&mut Caller)) {
        change(&mut self.caller);
        self.standing = self.judge();
    }

    pub(in crate::broker) fn peer(&self) -> Option<IpAddr> {
        self.caller.peer
    }

    #[inline]
    pub(in crate::broker) fn is_stale(&self, broker: &Broker) -> bool {
        self.mark.0 != broker.mark.load(Acquire)
    }

    /// Follows a reload, and tells whether that has changed any user or listener. One that `is_lasting`
    /// cannot become somebody else.
    pub(in crate::broker) fn renew(&mut self, edition: &Edition, is_lasting: bool) -> bool {
        self.mark = edition.mark;
        if Arc::ptr_eq(&std::mem::replace(&mut self.roll, edition.roll.clone()), &edition.roll) {
            return false;
        }
        self.take_listeners_terms();
        self.standing = match (&self.standing, self.judge()) {
            (_, new) if !is_lasting => new,
            (Standing::Barred(_), _) => return false,
            (Standing::User(old), Standing::User(new)) if old.id == new.id => Standing::User(new),
            (_, new @ Standing::Barred(_)) | (Standing::Free, new @ Standing::Free) => new,
            (Standing::Stranger, new @ Standing::Stranger) => new,
            _ => barred("a reload has changed the users, and this connection must log in anew"),
        };
        true
    }

    /// Counts a connection among its user's, or bars it.
    pub(in crate::broker) fn enter(&mut self) {
        self.presence = None;
        match self.account().map(|account| account.usage.enter(account.user.quotas)).transpose() {
            Ok(presence) => self.presence = presence,
            Err(failure) => self.bar(failure),
        }
    }

    /// Undoes [`enter`](Self::enter).
    pub(in crate::broker) fn leave(&mut self) {
        self.presence = None;
    }

    pub(in crate::broker) fn bar(&mut self, failure: Failure) {
        (self.standing, self.presence) = (Standing::Barred(Box::new(failure)), None);
    }

    /// Why it may do nothing more, if so.
    pub(crate) fn barrier(&self) -> Option<&Failure> {
        if let Standing::Barred(failure) = &self.standing { Some(failure) } else { None }
    }

    #[inline]
    pub(crate) fn is_stranger(&self) -> bool {
        matches!(self.standing, Standing::Stranger)
    }

    pub(in crate::broker) fn is_free(&self) -> bool {
        matches!(self.standing, Standing::Free)
    }

    #[inline]
    pub(in crate::broker) fn account(&self) -> Option<&Account> {
        if let Standing::User(account) = &self.standing { Some(account) } else { None }
    }

    pub(in crate::broker) fn user(&self) -> Option<&str> {
        self.account().map(|account| account.user.name.as_str())
    }

    /// Checks a password, away from the lanes.
    pub(in crate::broker) fn verify(
        &self,
        broker: Arc<Broker>,
        user: String,
        password: Secret,
    ) -> impl Future<Output = Result<Proof, Failure>> + use<> {
        static FAILED: Throttle = Throttle::new();
        let (account, peer) = (self.roll.by_name.get(&user), self.caller.peer);
        let origin = peer.map_or(Origin::UnixUser(self.caller.unix_user), Origin::of);
        // A name that nobody has may be a password in the wrong place.
        let (own, known) = (account.and_then(|found| found.user.password.clone()), account.map(|_| user.clone()));
        let (is_decoy, hash) = (own.is_none(), own.or_else(|| self.roll.decoy.clone()));
        async move {
            if let Some(hash) = hash
                && broker
                    .porter
                    .check(Attempt { origin, user: user.clone(), password, hash: hash.clone(), is_decoy })
                    .await
            {
                return Ok(Proof(user, hash));
            }
            if let Some(times) = FAILED.admit() {
                tracing::warn!(peer = peer.map(tracing::field::display), user = known, times, "a login failed");
            }
            Err(denied("the user or the password is wrong"))
        }
    }

    /// A refusal for too many connections bars it.
    pub(in crate::broker) fn log_in(&mut self, proof: Proof) -> Result<(), Failure> {
        self.barrier().cloned().map_or(Ok(()), Err)?;
        self.proof = Some(Box::new(proof));
        self.standing = self.judge();
        self.enter();
        self.check_standing()
    }

    fn check_standing(&self) -> Result<(), Failure> {
        match &self.standing {
            Standing::Stranger => Err(denied("this listener needs a login: HELLO with `user` and `password`")),
            Standing::Barred(failure) => Err((**failure).clone()),
            Standing::Free | Standing::User(_) => Ok(()),
        }
    }

    fn check_grant(&self, grant: &str, is_granted: impl FnOnce(&Account) -> bool) -> Result<(), Failure> {
        match self.account() {
            Some(account) if !is_granted(account) => {
                Err(denied(format!("the user `{}` has not been granted {grant}", account.user.name)))
            }
            _ => self.check_standing(),
        }
    }

    /// Whether it is this user or, without a name, anybody.
    pub(in crate::broker) fn check_user(&self, name: Option<&str>) -> Result<(), Failure> {
        match name.filter(|&name| !self.is_free() && self.user() != Some(name)) {
            Some(name) => Err(denied(format!("the user `{}` needs a `password`", excerpt(name.as_bytes())))),
            None => self.check_standing(),
        }
    }

    pub(in crate::broker) fn check_admin(&self) -> Result<(), Failure> {
        self.check_grant("`admin`", |account| account.user.is_admin)
    }

    pub(in crate::broker) fn check_verb(&self, verb: Verb) -> Result<(), Failure> {
        match verb {
            Verb::Hello if self.is_stranger() => Ok(()),
            Verb::Register => {
                self.check_grant("`publish`", |account| account.user.publish.is_some() || account.user.is_admin)
            }
            Verb::Link => self.check_grant("`link`", |account| account.user.may_link),
            Verb::Reload | Verb::Explain | Verb::Unregister => self.check_admin(),
            Verb::Sub | Verb::Latest | Verb::Catalogue => {
                self.check_grant("`subscribe`", |account| account.user.subscribe.is_some())
            }
            // These concern only what is the client's own.
            Verb::Hello | Verb::Unsub | Verb::Pause | Verb::Resume | Verb::Ack | Verb::Pull | Verb::Nak => {
                self.check_standing()
            }
            Verb::Sync | Verb::Members | Verb::Ping | Verb::Status | Verb::Durables | Verb::Forget | Verb::Interest => {
                self.check_standing()
            }
        }
    }

    #[inline]
    pub(in crate::broker) fn check_publish(&self) -> Result<(), Failure> {
        if self.is_free() { Ok(()) } else { self.check_grant("`publish`", |account| account.user.publish.is_some()) }
    }

    /// What its events must be like.
    #[inline]
    pub(crate) fn permit(&self) -> Permit<'_> {
        let test = match &self.standing {
            Standing::Free => None,
            Standing::User(account) => Some(account.user.publish.as_ref().unwrap_or(&NOTHING))
                .filter(|test| !matches!(test, Expr::Constant(true))),
            Standing::Stranger | Standing::Barred(_) => Some(&NOTHING),
        };
        Permit { test, is_registered_only: self.is_registered_only }
    }

    /// That of its listener.
    pub(in crate::broker) fn admittance(&self) -> Option<&Admittance> {
        self.caller.listener.map(|listener| &self.roll.listeners[listener].0)
    }

    fn take_listeners_terms(&mut self) {
        self.is_registered_only = self.admittance().is_some_and(|own| own.is_registered_only);
    }

    /// Another for the same client, which is not counted as a connection yet.
    pub(in crate::broker) fn fork(&self, proof: Option<Proof>) -> Self {
        let (caller, roll, proof) =
            (self.caller.clone(), self.roll.clone(), proof.map(Box::new).or(self.proof.clone()));
        let mut pass = Self { caller, proof, roll, standing: Standing::Stranger, presence: None, ..*self };
        pass.standing = pass.judge();
        pass
    }

    pub(in crate::broker) fn viewer(&self) -> Viewer {
        let account = self.account();
        Viewer {
            id: account.map(|own| own.id),
            name: self.user().map(Into::into),
            is_admin: self.check_admin().is_ok(),
        }
    }

    /// Whether it has logged in, or need not.
    pub(in crate::broker) fn is_admitted(&self) -> bool {
        matches!(self.standing, Standing::Free | Standing::User(_))
    }

    fn listener_lane(&self) -> Option<LaneId> {
        self.caller.listener.map(|listener| self.roll.listeners[listener].1)
    }

    pub(in crate::broker) fn may_use(&self, lane: LaneId) -> bool {
        let is_granted = |lanes: &Vec<LaneId>| lanes.contains(&lane);
        self.account().is_none_or(|account| {
            account.lanes.as_ref().map_or(account.user.may_link || self.listener_lane() == Some(lane), is_granted)
        })
    }

    pub(in crate::broker) fn check_lane(&self, lane: LaneId, broker: &Broker) -> Result<(), Failure> {
        if self.may_use(lane) {
            return Ok(());
        }
        self.check_grant(&format!("the lane `{}`", broker.lanes[lane].name), |_| false)
    }

    /// That of its listener or, if it may not use that, the nearest below; failing that, above.
    pub(in crate::broker) fn lane(&self, broker: &Broker) -> LaneId {
        let own = self.listener_lane().unwrap_or_else(|| broker.lanes.normal());
        let granted = self.account().and_then(|account| account.lanes.as_deref()).unwrap_or_default();
        granted.iter().find(|&&lane| lane >= own).or(granted.last()).copied().unwrap_or(own)
    }

    /// A declared rate, or a reserved one, may not be above the quota.
    pub(in crate::broker) fn check_rate(&self, rate: Option<Rate>) -> Result<(), Failure> {
        match self.account().and_then(|account| account.user.quotas.rate).filter(|&most| rate > Some(most)) {
            Some(most) => {
                Err(Failure::new(ErrorCode::Limit, format!("the user may have {}/s (max_rate)", most.per_second())))
            }
            None => Ok(()),
        }
    }

    /// How many events its user's quota allows now, or when it allows one. `None` without a quota.
    #[inline]
    pub(in crate::broker) fn allowance(&self, broker: &Broker) -> Option<Result<usize, Micros>> {
        let account = self.account()?;
        Some(account.usage.allowance(account.user.quotas.rate?, || broker.now()))
    }

    #[inline]
    pub(in crate::broker) fn count_events(&self, events: usize) {
        self.account()
            .filter(|account| account.user.quotas.rate.is_some())
            .inspect(|account| account.usage.take(events));
    }
}
