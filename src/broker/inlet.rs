//! One supplier's way into the order: how many events it may submit next, and when.

use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;

use super::admission::{Demand, Reservation};
use super::edition::Mark;
use super::order::Submission;
use super::record::Pace;
use super::streams::{Count, Lease};
use super::timing::{Bucket, Stride, Work};
use super::{Broker, Caller, Edition, Hub, Pass, Phase, Rider, Throttle};
use crate::engine::positions;
use crate::event::{Context, LaneId, Micros, Supplier};
use crate::ingest::Intake;
use crate::protocol::status::Traffic;
use crate::protocol::{ErrorCode, Failure, Rate};

pub(crate) struct Inlet {
    pub(crate) supplier: Arc<Supplier>,
    pub(crate) pass: Pass,
    /// That of its events.
    pub(crate) lane: LaneId,
    /// A stream can be told to wait, and datagrams cannot.
    can_wait: bool,
    stride: Stride,
    /// If it has declared a rate.
    declared: Option<Box<(Reservation, Bucket)>>,
    /// If it has named a stream.
    pub(super) lease: Option<Box<Lease>>,
    /// Otherwise it serves one sender of datagrams after another.
    pub(super) has_session: bool,
    /// Its pass has changed since its session last looked.
    pub(super) needs_review: bool,
}

/// Why a supplier may not go on.
pub(crate) enum Halt {
    /// One event may follow once this is ready.
    Wait(std::pin::Pin<Box<dyn Future<Output = ()>>>),
    /// It is over its rate, and cannot wait.
    OverRate,
    /// The journal, or the cluster's log, can take nothing now.
    Refused(Failure),
}

impl Inlet {
    pub(crate) fn new(broker: &Broker, pass: Pass, can_wait: bool) -> Self {
        let (supplier, lane, stride, declared, lease, has_session, needs_review) = Default::default();
        let mut inlet = Self { supplier, pass, lane, can_wait, stride, declared, lease, has_session, needs_review };
        inlet.follow_pass(broker);
        inlet
    }

    /// Takes the address, the user and the lane that its pass has now.
    pub(super) fn follow_pass(&mut self, broker: &Broker) {
        let (peer, user) = (self.pass.peer().map(|peer| peer.to_string()), self.pass.user().map(str::to_owned));
        self.supplier =
            Arc::new(Supplier { name: self.supplier.name.clone(), peer, user, origin: None, ..*self.supplier });
        self.lane = self.pass.lane(broker);
    }

    /// Changes to `lane`, and to `rate` if there is one. A refusal changes nothing.
    pub(super) fn declare(&mut self, hub: &Hub, lane: LaneId, rate: Option<Rate>) -> Result<(), Failure> {
        let old = self.declared.as_ref().map(|declared| &declared.0);
        let is_same = |rate: &Rate| old.is_some_and(|old| (old.demand.lane, old.demand.rate) == (lane, *rate));
        if let Some(rate) = rate.or(old.map(|old| old.demand.rate)).filter(|rate| !is_same(rate)) {
            let reservation = hub.broker.reserve(old, Demand { lane, work: Work::Event, rate })?;
            self.declared = Some(Box::new((reservation, Bucket::new(rate, hub.broker.now()))));
        }
        self.lane = lane;
        Ok(())
    }

    /// Frees what it has reserved.
    pub(super) fn retire(&mut self) {
        self.declared = None;
    }

    /// The most events in a slice, as far as their cost goes.
    #[inline]
    pub(crate) fn stride(&self) -> usize {
        self.stride.events()
    }

    /// How many events the next slice may have.
    #[inline]
    pub(crate) fn clearance(&mut self, hub: &Rc<Hub>) -> Result<usize, Halt> {
        let mut events = self.stride();
        self.check_storage(hub).map_err(Halt::Refused)?;
        if let Some(allowance) = self.pass.allowance(&hub.broker).filter(|_| hub.phase() < Phase::Draining) {
            match allowance {
                Ok(allowed) => events = events.min(allowed),
                Err(_) if !self.can_wait => return Err(Halt::OverRate),
                Err(until) => return Err(self.wait(hub, Some(until))),
            }
        }
        if self.declared.is_some() || hub.meter.borrow().ordinary_rest.is_some() {
            match self.pace(hub) {
                Ok(allowed) => events = events.min(allowed),
                Err(_) if self.declared.is_some() && !self.can_wait => return Err(Halt::OverRate),
                Err(until) => return Err(self.wait(hub, Some(until))),
            }
        }
        if self.can_wait && !hub.broker.gate.is_open(self.lane) { Err(self.wait(hub, None)) } else { Ok(events) }
    }

    #[inline]
    pub(super) fn check_storage(&self, hub: &Hub) -> Result<(), Failure> {
        hub.broker.check_room(self.lane, self.can_wait)
    }

    fn wait(&self, hub: &Rc<Hub>, until: Option<Micros>) -> Halt {
        let (hub, gated) = (hub.clone(), self.can_wait.then_some(self.lane));
        Halt::Wait(Box::pin(async move {
            if let Some(until) = until {
                hub.sleep_past(until).await;
            }
            if let Some(lane) = gated {
                hub.broker.gate.opened(lane).await;
            }
        }))
    }

    /// How many events its rate, or else the lane's budget, allows now; or when it allows one.
    #[inline(never)]
    fn pace(&mut self, hub: &Hub) -> Result<usize, Micros> {
        match &mut self.declared {
            // What has been sent is read without delay, since there will be no later chance.
            _ if hub.phase() >= Phase::Draining => Ok(usize::MAX),
            Some(declared) => declared.1.allowance(hub.broker.now()),
            None => hub.ordinary_rest().filter(|_| self.lane == hub.lane).map_or(Ok(usize::MAX), Err),
        }
    }

    /// What extraction can know of an event that is not yet numbered.
    pub(crate) fn arrival<'a>(&'a self, hub: &'a Hub) -> Context<'a> {
        let lane_name = &hub.broker.lane_names[self.lane.index()];
        Context { lane: self.lane, lane_name, supplier: &self.supplier, ..Context::NONE }
    }

    /// Puts the slice that `intake` holds in the order, and empties it. Returns what became of
    /// the events: a reload can change one so that it is refused. `None` if another connection has
    /// taken its stream over.
    #[inline]
    pub(super) fn submit(&mut self, hub: &Hub, intake: &mut Intake, rider: Option<&mut Rider<'_>>) -> Option<Traffic> {
        let Some(mut lease) = self.lease.take() else { return Some(self.put_in_order(hub, intake, None, rider)) };
        let connection = lease.connection;
        let traffic = lease.advance(|key, count| {
            let traffic = self.put_in_order(hub, intake, Some((key, connection, *count)), rider);
            *count = count.plus(traffic.accepted + traffic.rejected, traffic.rejected);
            // Otherwise the count is stored with the events.
            (traffic.accepted == 0).then(|| hub.broker.note_taken((key, connection, *count), self.lane));
            traffic
        });
        intake.clear();
        self.lease = Some(lease);
        traffic
    }

    /// Whether rejected lines have yet to be [submitted](Self::submit) to its stream's count.
    #[inline]
    pub(super) fn owes_rejections(&self) -> bool {
        self.lease.as_ref().is_some_and(|lease| lease.rejected > 0)
    }

    /// `stream` is its key, its connection, and its count before the slice.
    fn put_in_order(
        &mut self,
        hub: &Hub,
        intake: &mut Intake,
        stream: Option<(&Arc<str>, u64, Count)>,
        mut rider: Option<&mut Rider<'_>>,
    ) -> Traffic {
        let (offered, mut accepted) = (intake.events.len(), 0);
        let pace = if self.can_wait { Pace::Gated(self.lane) } else { Pace::Free };
        if offered > 0 && hub.broker.limits.catalogue_bytes > 0 {
            hub.sampler.borrow_mut().observe(&intake.events, (&self.supplier, self.lane), hub.broker.now());
        }
        while let count @ 1.. = intake.events.len() {
            // Both the permission and the extractions must be those in force.
            let mark = if self.pass.mark.0 == intake.edition() { self.pass.mark } else { Mark(0) };
            let (supplier, lane, version) = (&self.supplier, self.lane, intake.registry_version());
            let taken = stream.map(|(key, _, before)| (key, before.plus(offered as u64, (offered - count) as u64)));
            let filings = rider.as_ref().map(|rider| (rider.filings)(&intake.events, rider.kept)).unwrap_or_default();
            let submission = &mut Submission {
                events: &mut intake.events,
                mark,
                version,
                supplier,
                lane,
                worker: hub.worker,
                pace,
                taken,
                connection: stream.map_or(0, |stream| stream.1),
                filings,
            };
            match hub.peek(|state| hub.broker.submit(submission, &mut state.interests)) {
                Some((recipients, took)) => {
                    intake.clear();
                    hub.follow_submission(recipients, count >= crate::engine::SLICE_EVENTS);
                    hub.meter.borrow_mut().lap(Work::Event, count as u64, hub.broker.now());
                    self.stride.observe(count, took);
                    accepted = count;
                }
                None => {
                    let edition = hub.broker.equip(intake);
                    self.renew(&hub.broker, &edition);
                    for (position, refusal) in intake.redo(self.pass.permit(), &self.arrival(hub)).iter().rev() {
                        self.log_rejection(&refusal.message);
                        if let Some(origin) = &mut Arc::make_mut(&mut self.supplier).origin {
                            Arc::make_mut(origin).trail.seqs.remove(*position);
                        }
                        if let Some(Rider { kept, .. }) = &mut rider {
                            *kept ^= positions(*kept).nth(*position).map_or(0, |original| 1 << original);
                        }
                    }
                }
            }
        }
        self.declared.iter_mut().for_each(|declared| declared.1.take(offered));
        self.pass.count_events(offered);
        Traffic { accepted: accepted as u64, rejected: (offered - accepted) as u64, ..Traffic::default() }
    }

    /// Has its pass follow a reload.
    pub(super) fn renew(&mut self, broker: &Broker, edition: &Edition) {
        let has_changed = self.pass.renew(edition, self.has_session);
        self.needs_review |= has_changed;
        if has_changed && !self.has_session {
            self.follow_pass(broker);
        }
    }

    pub(super) fn log_rejection(&self, cause: &str) {
        static REJECTED: Throttle = Throttle::new();
        if let Some(times) = REJECTED.admit() {
            tracing::warn!(
                peer = self.supplier.peer,
                supplier = self.supplier.name,
                user = self.supplier.user,
                cause,
                times,
                "an event was rejected"
            );
        }
    }
}

/// For suppliers that have no session, and so are counted only by their lane.
impl Hub {
    /// Makes an `inlet` that holds no events that of `sender`, under the permissions in force.
    pub(crate) fn turn_to(&self, inlet: &mut Inlet, sender: IpAddr) {
        if inlet.pass.is_stale(&self.broker) {
            inlet.renew(&self.broker, &self.broker.edition());
        }
        inlet.pass.change_caller(|caller| caller.peer = Some(sender));
        inlet.follow_pass(&self.broker);
    }

    /// Whether `inlet` is that of `sender` already, and its permissions are those in force.
    #[inline]
    pub(crate) fn is_turned_to(&self, inlet: &Inlet, sender: IpAddr) -> bool {
        inlet.pass.peer() == Some(sender) && !inlet.pass.is_stale(&self.broker)
    }

    /// Whether one more event may follow the `pending` ones.
    #[inline]
    pub(crate) fn check_event(&self, inlet: &Inlet, pending: usize) -> Result<(), Failure> {
        inlet.pass.check_publish()?;
        if inlet.pass.allowance(&self.broker).is_some_and(|allowance| allowance.unwrap_or(0) <= pending) {
            self.peek(|state| state.outlets.traffic[inlet.lane.index()].over_rate += 1);
            return Err(Failure::new(ErrorCode::Limit, "its user is over `max_rate`"));
        }
        inlet.check_storage(self)
    }

    /// An inlet that may send anything, in the name of a `supplier` that has gone.
    pub(crate) fn inlet_of(&self, supplier: Arc<Supplier>) -> Inlet {
        Inlet {
            supplier,
            lane: self.lane,
            ..Inlet::new(&self.broker, Pass::new(&self.broker, Caller::default()), false)
        }
    }

    pub(crate) fn submit(&self, inlet: &mut Inlet, intake: &mut Intake) {
        self.submit_with(inlet, intake, None);
    }

    pub(crate) fn submit_with(&self, inlet: &mut Inlet, intake: &mut Intake, rider: Option<&mut Rider<'_>>) {
        let traffic = inlet.submit(self, intake, rider).unwrap_or_default();
        self.peek(|state| state.outlets.traffic[inlet.lane.index()] += traffic);
    }

    pub(crate) fn reject(&self, inlet: &Inlet, cause: &str) {
        inlet.log_rejection(cause);
        self.peek(|state| state.outlets.traffic[inlet.lane.index()].rejected += 1);
    }
}
