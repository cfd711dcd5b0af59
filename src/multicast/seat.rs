//! One connection's part in multicast: which of its subscriptions go that way, and the notes that it carries.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use super::{Change, Multicast};
use crate::broker::{Edition, Session};
use crate::protocol::{Casting, Failure, Spec, Subscribed};
use crate::regions::Member;

/// A connection is given so many notes at once.
const ROUND_NOTES: usize = 64;

/// Dropping it ends the membership.
pub(crate) struct Seat {
    multicast: Arc<Multicast>,
    member: Member,
    /// The reply to a `SUB` goes before its note.
    owes_reply: AtomicBool,
}

impl Multicast {
    fn check(&self, spec: &Spec, session: &Session) -> Result<(), String> {
        let lanes = &session.hub.broker.lanes;
        let (own, served) = (&lanes[session.inlet().lane].name, &lanes[self.lane].name);
        session.check_multicast()?;
        if spec.rule.lane.as_ref().unwrap_or(own) != served {
            Err(format!("only the lane `{served}` has multicast"))
        } else if spec.id.as_ref().and_then(|id| session.is_flowing(id)) == Some(false) {
            Err("it replaces a subscription that holds its deliveries back".to_owned())
        } else if self.requests.is_closed() {
            Err("multicast has stopped; the daemon's log says why".to_owned())
        } else {
            Ok(())
        }
    }
}

impl Seat {
    /// As [`Session::subscribe`], for a `spec` that asks for multicast. The connection is given a seat if need be.
    pub(crate) fn subscribe(
        (seat, multicast): (&mut Option<Arc<Self>>, Option<&Arc<Multicast>>),
        session: &mut Session,
        (mut spec, edition): (Spec, &Edition),
        opening: fn(Subscribed) -> Vec<u8>,
    ) -> Result<impl Future<Output = Result<(), Failure>> + use<>, Failure> {
        let mut granted = None;
        if let Some(Casting::Asked(text)) = spec.casting.as_deref() {
            let offered = multicast.ok_or_else(|| "the daemon has no [multicast]".to_owned());
            spec.casting = Some(Box::new(match offered.and_then(|own| own.check(&spec, session).map(|()| own)) {
                Err(reason) => Casting::Declined(reason),
                Ok(_) if spec.feeding.is_some() => Casting::Deferred,
                Ok(multicast) => {
                    granted =
                        Some((seat.get_or_insert_with(|| Self::new(multicast, session.id())).clone(), text.clone()));
                    Casting::Granted
                }
            }));
        }
        let start = granted.map(|(seat, text)| {
            spec.options.is_multicast = true;
            let (id, filter) = (session.name(&mut spec).to_owned(), spec.rule.filter.clone());
            let takes_over = session.is_flowing(&id).is_some() && !session.is_multicast(&id);
            let [before, after] = [(); 2].map(|()| takes_over.then(|| session.sync(None)));
            async move {
                // The one that it replaces goes on until it has brought all that the region will not.
                if let Some(synced) = before {
                    let _a_shortfall_becomes_a_gap = synced.await;
                }
                seat.owes_reply.store(true, Relaxed);
                seat.multicast.request(seat.member, Change::Subscribe { id, filter, text }).await;
                if let Some(synced) = after {
                    let _a_shortfall_becomes_a_gap = synced.await;
                }
                seat
            }
        });
        let subscribed = session.subscribe(spec, edition, opening)?;
        Ok(async move {
            let seat = match start {
                Some(start) => Some(start.await),
                None => None,
            };
            let outcome = subscribed.await;
            seat.inspect(|seat| seat.owes_reply.store(false, Relaxed));
            outcome
        })
    }

    /// As [`Session::unsubscribe`].
    pub(crate) fn unsubscribe(
        seat: Option<&Arc<Self>>,
        session: &Session,
        id: &str,
    ) -> Result<impl Future<Output = ()> + use<>, Failure> {
        let unsubscribed = session.unsubscribe(id)?;
        let seat = seat.filter(|_| session.is_multicast(id));
        let stopped = seat.map(|seat| seat.multicast.request(seat.member, Change::Unsubscribe(id.to_owned())));
        Ok(async move {
            if let Some(stopped) = stopped {
                stopped.await;
            }
            unsubscribed.await;
        })
    }

    fn new(multicast: &Arc<Multicast>, member: Member) -> Arc<Self> {
        multicast.shared.lock().wakers.insert(member, Waker::noop().clone());
        Arc::new(Self { multicast: multicast.clone(), member, owes_reply: AtomicBool::new(false) })
    }

    /// Has its notes bring all the events so far, and no more.
    pub(crate) async fn leave(&self) {
        self.multicast.request(self.member, Change::Dismiss).await;
    }

    /// Gives some notes to a session that has nothing to write, and tells whether it has. `waker` is for later ones.
    pub(crate) fn pass_on(&self, session: &Session, waker: &Waker) -> bool {
        if session.has_output() || self.owes_reply.load(Relaxed) {
            return false;
        }
        let mut shared = self.multicast.shared.lock();
        let notes: Vec<_> = std::iter::from_fn(|| shared.caster.take_note(self.member)).take(ROUND_NOTES).collect();
        shared.wakers.entry(self.member).and_modify(|own| own.clone_from(waker));
        if !notes.is_empty() {
            shared.account(&session.hub.broker);
        }
        drop(shared);
        notes.iter().for_each(|note| session.reply(note.line()));
        !notes.is_empty()
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        drop(self.multicast.request(self.member, Change::Forget));
    }
}
