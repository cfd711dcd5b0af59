//! The half of a circuit that receives: it puts the other end's events in the order, each once.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use smallvec::SmallVec;

use super::frame::{Events, Heading};
use super::marks::{SharedMark, Verdict, Way};
use super::terms::{Terms, fingerprint};
use super::{Common, filed, filed_under, filing};
use crate::broker::{Broker, Halt, Rider, Session, Syncing};
use crate::engine::SLICE_EVENTS;
use crate::event::{self, Micros, Provenance, Sender, Seq, SiteId, Supplier, Trail};
use crate::ingest::Intake;
use crate::protocol::status::LinkTraffic;
use crate::sys;

/// A way that has just come up waits this long for another to move on, and at most so long in all.
const STALL: Micros = Micros(250_000);
const LONGEST_WAIT: Micros = Micros(5_000_000);
const GLANCE: Duration = Duration::from_millis(2);
/// While the journal takes nothing.
const RETRY: Duration = Duration::from_millis(100);
const ACK_PERIOD: Duration = Duration::from_millis(100);

const PREFIX: &str = "at:";

type Wait = Pin<Box<dyn Future<Output = ()>>>;

pub(super) struct Receiving {
    way: Way,
    intake: Intake,
    /// That of the last heading, without any `seq`, and its mark.
    from: Option<(Supplier, Arc<SharedMark>)>,
    /// How many of the present frame's events are dealt with.
    done: usize,
    wait: Option<Wait>,
    /// While it lets another way catch up: since when, how far that had got, and when.
    yielding: Option<(Micros, Seq, Micros)>,
    /// Consumers have been told that it brings events which may be new or not.
    is_in_doubt: bool,
    /// They have been told of a loss on this way.
    has_lost: bool,
    pub(super) through: Seq,
    acknowledged: Seq,
    acknowledging: Option<Pin<Box<dyn Future<Output = Option<Seq>>>>>,
    /// Where it is kept how far the link has got, and with which site.
    key: Arc<str>,
}

/// The sites from which events have come.
pub(super) fn sources(broker: &Broker) -> impl Iterator<Item = SiteId> {
    filed_under::<(SiteId, Seq)>(broker, PREFIX).into_iter().map(|(_, (site, _))| site)
}

impl Receiving {
    pub(super) fn new(session: &Session, terms: &Terms) -> Self {
        Self {
            way: Way(fingerprint(&terms.lane_key())),
            intake: Intake::verbatim(session.hub.broker.limits.event),
            from: None,
            done: 0,
            wait: None,
            yielding: None,
            is_in_doubt: false,
            has_lost: false,
            through: Seq(0),
            acknowledged: Seq(0),
            acknowledging: None,
            key: format!("{PREFIX}{}:{}", terms.lasting_key(), terms.lane_name).into(),
        }
    }

    /// How far earlier connections have got with the same site.
    pub(super) fn position(&self, (terms, common): (&Terms, &Common)) -> Option<Seq> {
        filed::<(SiteId, Seq)>(&common.broker, &self.key).filter(|at| at.0 == terms.peer_id).map(|at| at.1)
    }

    /// Only a journal at the other end makes up for the time between two connections.
    pub(super) fn begin(&mut self, through: Seq, (terms, common): (&Terms, &Common), traffic: &mut LinkTraffic) {
        let earlier = filed::<(SiteId, Seq)>(&common.broker, &self.key);
        if earlier.is_some_and(|(site, _)| site != terms.peer_id || !terms.peer.journal) {
            self.take_gap((sys::random(), &terms.peer.site), (terms, common), traffic);
        }
        (self.through, self.acknowledged) = (through, through);
        common.broker.file(vec![filing(self.key.clone(), &(terms.peer_id, through))]);
    }

    pub(super) fn take_gap(
        &mut self,
        (id, site): (u64, &str),
        (terms, common): (&Terms, &Common),
        traffic: &mut LinkTraffic,
    ) {
        self.has_lost = true;
        common.marks.break_off(self.way);
        traffic.gaps += u64::from(common.gaps.announce(&common.broker, terms, id, site));
    }

    pub(super) fn take_heading(&mut self, heading: Heading<'_>, session: &Session, (terms, common): (&Terms, &Common)) {
        let Heading { site, lane, sender, generation, is_narrowed } = heading;
        let is_same = |from: &(Supplier, _)| from.0.trail().is_some_and(|own| (own.site, &*own.lane) == (site, lane));
        let mark = self
            .from
            .take()
            .filter(is_same)
            .map_or_else(|| common.marks.open(&common.broker, site, lane), |from| from.1);
        let trail =
            Trail { site, lane: lane.to_owned(), seqs: Vec::new(), via: terms.peer_id, generation, is_narrowed };
        let origin = sender.origin.map(|site| Arc::new(Provenance { site: site.to_owned(), trail }));
        let sender = Sender { user: session.user(), origin: None, ..sender };
        self.from = Some((Supplier { origin, ..sender.into() }, mark));
    }

    /// Goes on with one frame's events. Once that is ready they are all dealt with.
    pub(super) fn poll_events(
        &mut self,
        events: &Events<'_>,
        (session, terms, common): (&mut Session, &Terms, &Common),
        traffic: &mut LinkTraffic,
        context: &mut Context<'_>,
    ) -> Poll<Result<(), String>> {
        let seqs = events.iter().scan(Seq(0), |seq, event| {
            seq.0 += event.0;
            Some(*seq)
        });
        let seqs: SmallVec<[Seq; SLICE_EVENTS]> = seqs.collect();
        while self.done < events.len() {
            let has_waited = self
                .wait
                .as_mut()
                .map(|wait| wait.as_mut().poll(context))
                .map_or(Poll::Ready(false), |own| own.map(|()| true));
            let has_waited = ready!(has_waited);
            self.wait = None;
            session.check_publish().map_err(|failure| failure.message)?;
            let cleared = match session.clearance() {
                Ok(count) => count,
                Err(Halt::Wait(_)) if has_waited => 1,
                Err(Halt::Wait(wait)) => {
                    self.wait = Some(wait);
                    continue;
                }
                Err(Halt::OverRate | Halt::Refused(_)) => {
                    self.wait = Some(Box::pin(tokio::time::sleep(RETRY)));
                    continue;
                }
            };
            let slice = self.done..events.len().min(self.done + cleared);
            let taken =
                self.take_slice((&events[slice.clone()], &seqs[slice.clone()]), (session, terms, common), traffic)?;
            if taken { self.done = slice.end } else { self.wait = Some(Box::pin(tokio::time::sleep(GLANCE))) }
        }
        self.done = 0;
        Poll::Ready(Ok(()))
    }

    /// False if it must wait for another way.
    fn take_slice(
        &mut self,
        (events, seqs): (&[(u64, event::codec::Raw<'_>)], &[Seq]),
        (session, terms, common): (&mut Session, &Terms, &Common),
        traffic: &mut LinkTraffic,
    ) -> Result<bool, String> {
        let (supplier, shared) = self.from.as_ref().ok_or("it has sent events without a heading")?;
        let Provenance { site, trail } = supplier.origin.as_deref().ok_or("it has sent events without an origin")?;
        if trail.site == terms.own_id {
            traffic.duplicates += events.len() as u64;
            return Ok(true);
        }
        let (hub, mut mark) = (session.hub.clone(), shared.mark.lock());
        if mark.would_overtake(self.way, seqs[0]) {
            if must_yield(&mut self.yielding, mark.latest(), hub.broker.now()) {
                return Ok(false);
            }
            // They lie in its gap, and would come out of order.
            self.has_lost.then(|| mark.give_up_before(seqs[0]));
        }
        self.yielding = None;
        hub.equip(&mut self.intake);
        let (mut taken, mut brought, mut has_unknown) =
            (Vec::with_capacity(seqs.len()), SmallVec::<[Seq; SLICE_EVENTS]>::new(), false);
        for (&(_, event::codec::Raw(json)), &seq) in events.iter().zip(seqs) {
            let verdict = mark.judge(self.way, seq);
            if verdict == Verdict::New {
                let (inlet, intake) = (session.inlet(), &mut self.intake);
                if let Err(refusal) =
                    intake.accept_if(inlet.pass.permit(), json, || event::Context { supplier, ..inlet.arrival(&hub) })
                {
                    traffic.rejected += 1;
                    session.reject(&refusal.message);
                    continue;
                }
                taken.push(seq);
            }
            has_unknown |= verdict == Verdict::Unknown;
            brought.push(seq);
        }
        traffic.received += taken.len() as u64;
        traffic.duplicates += (brought.len() - taken.len()) as u64;
        let is_whole = !trail.is_narrowed && session.inlet().pass.permit().test.is_none();
        let is_narrowed = !mark.settle(self.way, &brought, is_whole);
        if !taken.is_empty() {
            let trail = Trail { seqs: taken, is_narrowed, lane: trail.lane.clone(), ..*trail };
            let origin = Some(Arc::new(Provenance { site: site.clone(), trail }));
            let filings = |_: &_, _| vec![shared.filing(&mark)];
            let mut rider = hub.broker.has_journal().then_some(Rider { filings: &filings, kept: u64::MAX });
            session.submit_for(Supplier { origin, ..supplier.clone() }, &mut self.intake, rider.as_mut());
        }
        drop(mark);
        if has_unknown && !std::mem::replace(&mut self.is_in_doubt, true) {
            traffic.gaps += u64::from(common.gaps.announce(&common.broker, terms, sys::random(), site));
        }
        Ok(true)
    }

    /// Ready with a position that is safe here, and that the other end has not been told.
    pub(super) fn poll_ack(&mut self, (terms, common): (&Terms, &Common), context: &mut Context<'_>) -> Poll<Seq> {
        while terms.peer.journal && self.through > self.acknowledged {
            let acknowledging = self.acknowledging.get_or_insert_with(|| {
                let (broker, through) = (common.broker.clone(), self.through);
                broker.file(vec![filing(self.key.clone(), &(terms.peer_id, through))]);
                Box::pin(async move {
                    tokio::time::sleep(ACK_PERIOD).await;
                    is_safe(broker.begin_sync()).await.then_some(through)
                })
            });
            let safe = ready!(acknowledging.as_mut().poll(context));
            self.acknowledging = None;
            if let Some(through) = safe {
                self.acknowledged = through;
                return Poll::Ready(through);
            }
        }
        Poll::Pending
    }
}

async fn is_safe(syncing: Option<Syncing>) -> bool {
    let Some(syncing) = syncing else { return true };
    matches!(syncing.await, Ok(Ok(())))
}

/// Whether to wait on for other ways, which have got to `latest`.
fn must_yield(yielding: &mut Option<(Micros, Seq, Micros)>, latest: Seq, now: Micros) -> bool {
    let (since, reached, moved) = yielding.get_or_insert((now, latest, now));
    if std::mem::replace(reached, latest) < latest {
        *moved = now;
    }
    now < moved.plus(STALL) && now < since.plus(LONGEST_WAIT)
}
