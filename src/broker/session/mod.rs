//! One connection's handle on the broker: all that a door can ask of it.

mod absence;
mod access;
mod asking;
mod casting;
mod clauses;
mod consuming;
mod feeds;
mod interest;
mod linking;
mod output;
mod port;
mod stream;
mod subscriptions;
mod syncing;
mod usher;

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

pub(crate) use output::{Position, Round};
use port::Port;

use super::outlets::{Connection, Luggage};
use super::quench::Enlistment;
use super::{Broker, CloseReason, ConnectionPermit, Halt, Hub, Inlet, Pass, Phase, Rider, Throttle, WorkerId};
use crate::event::{LaneId, Micros};
use crate::ingest::Intake;
use crate::protocol::status::Traffic;
use crate::protocol::{ErrorCode, Failure, GapReason, Rate};

/// Ends with [`close`](Self::close) or [`pack`](Self::pack).
///
/// A method that returns a future may need another thread. The future must be run to its end, by
/// the connection's task, before the next such method is called.
pub(crate) struct Session {
    pub(crate) hub: Rc<Hub>,
    index: usize,
    own: Belongings,
}

struct Belongings {
    permit: ConnectionPermit,
    inlet: Inlet,
    /// The last id that the daemon chose.
    chosen: u64,
    has_subscribed: bool,
    is_line_cut: bool,
    /// Whether bulletins tell of it.
    is_client: bool,
    /// It has logged in, or needed not.
    was_admitted: bool,
    /// Its client has gone, and may come back.
    is_away: bool,
    /// How many of the broker's changes of rules' lanes it has followed.
    lane_changes: u64,
    /// If it has asked which events are wanted.
    enlistment: Option<Enlistment>,
    /// How often its node had stopped serving when it last looked, if that matters to it.
    lapses: Option<u64>,
    /// It has events that its node may not have applied yet.
    is_ahead: bool,
    /// It carries one lane of a link.
    is_link: bool,
    /// It gathers events for multicast.
    is_caster: bool,
}

/// A session on its way to another thread.
pub(crate) struct Packed {
    own: Belongings,
    luggage: Box<Luggage>,
}

impl Packed {
    /// `can_wait` if its input can be held back. If its `pass` admits it to nothing, it has a verdict at once.
    pub(crate) fn new(
        broker: &Broker,
        permit: ConnectionPermit,
        door: &'static str,
        mut pass: Pass,
        can_wait: bool,
    ) -> Self {
        pass.enter();
        let mut inlet = Inlet::new(broker, pass, can_wait);
        let mut connection = Connection::new(permit.id, door, inlet.supplier.clone(), inlet.lane);
        connection.awaits_introduction = inlet.pass.is_admitted();
        (inlet.has_session, connection.verdict) = (true, inlet.pass.barrier().map(|_| CloseReason::Denied));
        Self {
            own: Belongings {
                permit,
                inlet,
                chosen: 0,
                has_subscribed: false,
                is_line_cut: false,
                is_client: true,
                was_admitted: connection.awaits_introduction,
                is_away: false,
                lane_changes: 0,
                enlistment: None,
                lapses: None,
                is_ahead: false,
                is_link: false,
                is_caster: false,
            },
            luggage: Box::new(Luggage::new(connection)),
        }
    }

    /// For one that is no client, or only for a request or two.
    pub(crate) fn unannounced(mut self) -> Self {
        (self.own.is_client, self.luggage.connection.awaits_introduction) = (false, false);
        self
    }

    /// With what `HELLO` would have set. The lane has been checked.
    pub(super) fn greeted(mut self, name: Option<String>, lane: LaneId) -> Self {
        Arc::make_mut(&mut self.own.inlet.supplier).name = name;
        (self.own.inlet.lane, self.luggage.connection.home) = (lane, lane);
        self.luggage.connection.supplier = self.own.inlet.supplier.clone();
        self
    }

    /// That of the thread which should open it.
    pub(crate) fn lane(&self) -> LaneId {
        self.own.inlet.lane
    }

    pub(crate) fn open(self, hub: &Rc<Hub>) -> Session {
        let index = hub.change(|state| state.outlets.unpack(*self.luggage));
        let session = Session { hub: hub.clone(), index, own: self.own };
        session.port().settle_in();
        if session.own.inlet.lease.as_ref().is_some_and(|lease| !lease.follow(session.holder())) {
            session.shut_out();
        }
        hub.introduce_later(index);
        session
    }
}

impl Session {
    fn port(&self) -> Port {
        Port { hub: self.hub.clone(), index: self.index }
    }

    #[inline]
    fn connection<T>(&self, look: impl FnOnce(&mut Connection) -> T) -> T {
        self.hub.peek(|state| look(&mut state.outlets.connections[self.index]))
    }

    /// Has a bulletin tell of it, now that it has said who it is or begins without.
    #[inline]
    pub(crate) fn introduce(&self) {
        if self.connection(|connection| connection.awaits_introduction) {
            self.hub.introduce(self.index);
        }
    }

    /// Whether it has neither published, subscribed nor asked what is wanted, and so can change its lane.
    pub(crate) fn is_unused(&self) -> bool {
        !self.own.has_subscribed
            && self.own.enlistment.is_none()
            && self.connection(|connection| connection.traffic.accepted == 0)
    }

    /// The lane for a client that names one, or asks for a deadline, or both, or neither.
    pub(crate) fn choose_lane(&self, named: Option<LaneId>, deadline: Option<Micros>) -> Result<LaneId, Failure> {
        let (broker, pass) = (&self.hub.broker, &self.own.inlet.pass);
        let lane = match (named, deadline) {
            (Some(lane), Some(deadline)) => broker.check_deadline(lane, deadline).map(|()| lane)?,
            (None, Some(deadline)) => {
                let mut granted = broker.lanes_for_deadline(deadline).filter(|&lane| pass.may_use(lane));
                granted.next().map_or_else(|| broker.lane_for_deadline(deadline), Ok)?
            }
            (named, None) => named.unwrap_or(self.own.inlet.lane),
        };
        pass.check_lane(lane, broker).map(|()| lane)
    }

    /// Sets its lane, which only an [unused](Self::is_unused) session may change, and reserves a
    /// `rate`. A refusal changes nothing.
    pub(crate) fn declare(&mut self, lane: LaneId, rate: Option<Rate>) -> Result<(), Failure> {
        self.own.inlet.pass.check_rate(rate)?;
        self.own.inlet.declare(&self.hub, lane, rate)?;
        self.connection(|connection| connection.home = lane);
        Ok(())
    }

    pub(crate) fn set_name(&mut self, name: String) {
        Arc::make_mut(&mut self.own.inlet.supplier).name = Some(name);
        self.connection(|connection| connection.supplier = self.own.inlet.supplier.clone());
    }

    /// Makes its events MQTT messages.
    pub(crate) fn set_client_id(&mut self, id: String) {
        Arc::make_mut(&mut self.own.inlet.supplier).is_mqtt = true;
        self.set_name(id);
    }

    /// For an action. Its durable belongs to the daemon.
    pub(crate) fn set_own_name(&mut self, name: String) {
        Arc::make_mut(&mut self.own.inlet.supplier).user = Some(crate::engine::DAEMON.to_owned());
        self.set_name(name);
    }

    /// Whether it has a [destination](Self::destination), or must [follow the rules](Self::follow_rules).
    pub(crate) fn is_unsettled(&self) -> bool {
        self.has_stale_lanes() || self.connection(|connection| connection.highest_lane() != self.hub.lane)
    }

    #[inline]
    fn has_stale_lanes(&self) -> bool {
        self.own.lane_changes != self.hub.broker.lane_changes.load(Acquire)
    }

    /// If a reload has changed any rule's lane, gives the subscriptions the lanes that follow from that.
    #[inline]
    pub(crate) fn follow_rules(&mut self) -> Option<impl Future<Output = ()> + use<>> {
        self.has_stale_lanes().then(|| {
            self.own.lane_changes = self.hub.broker.lane_changes.load(Acquire);
            let (lanes, pass) = (self.hub.broker.lanes.iter(), &self.own.inlet.pass);
            self.port().follow_rules(lanes.map(|(lane, _)| pass.may_use(lane)).collect())
        })
    }

    /// The thread that should serve it, if that is another.
    #[inline]
    pub(crate) fn destination(&self) -> Option<WorkerId> {
        let lane = self.connection(|connection| connection.highest_lane());
        (lane != self.hub.lane).then(|| self.port().worker_on(lane))
    }

    pub(crate) fn pack(self) -> Packed {
        self.set_express(None);
        self.port().leave_seats();
        Packed { luggage: Box::new(self.hub.change(|state| state.outlets.pack(self.index))), own: self.own }
    }

    /// No other in this run of the daemon has it.
    pub(crate) fn id(&self) -> u64 {
        self.own.permit.id
    }

    pub(crate) fn inlet(&self) -> &Inlet {
        &self.own.inlet
    }

    /// A connection that could block itself may not.
    #[inline]
    pub(crate) fn check_publish(&mut self) -> Result<(), Failure> {
        self.review();
        if self.connection(|connection| connection.census.blocking > 0) {
            let message = "a connection with a blocking subscription may not publish; use a second connection";
            return Err(Failure::new(ErrorCode::Denied, message));
        }
        self.own.inlet.pass.check_publish()
    }

    /// How many events may come before the next [`submit`](Self::submit).
    #[inline]
    pub(crate) fn clearance(&mut self) -> Result<usize, Halt> {
        self.own.inlet.clearance(&self.hub)
    }

    pub(crate) fn submit(&mut self, intake: &mut Intake) {
        self.submit_with(intake, None);
    }

    pub(crate) fn submit_with(&mut self, intake: &mut Intake, rider: Option<&mut Rider<'_>>) {
        if !intake.events.is_empty() || self.own.inlet.owes_rejections() {
            self.introduce();
            self.own.is_ahead = self.hub.broker.is_node();
            match self.own.inlet.submit(&self.hub, intake, rider) {
                Some(traffic) => self.count(traffic),
                None => self.shut_out(),
            }
        }
    }

    fn count(&self, traffic: Traffic) {
        self.hub.peek(|state| state.outlets.count_input(self.index, traffic));
    }

    pub(crate) fn reject(&mut self, cause: &str) {
        self.own.inlet.lease.iter_mut().for_each(|lease| lease.rejected += u64::from(!self.own.is_line_cut));
        self.own.inlet.log_rejection(cause);
        self.count(Traffic { rejected: 1, ..Traffic::default() });
    }

    pub(crate) fn reject_over_rate(&mut self) {
        self.reject("its supplier is over the rate that it declared, or its user over `max_rate`");
        self.count(Traffic { over_rate: 1, ..Traffic::default() });
    }

    /// Frees the rate that it has declared. Nobody waits for it to confirm a filter any more.
    pub(crate) fn stop_reading(&mut self) {
        self.own.inlet.retire();
        self.own.enlistment = None;
        self.connection(|connection| connection.is_reading = false);
    }

    /// How many of its events have been accepted, and how many rejected.
    pub(crate) fn totals(&self) -> (u64, u64) {
        self.connection(|connection| (connection.traffic.accepted, connection.traffic.rejected))
    }

    /// Why the broker wants the connection closed, if it does.
    pub(crate) fn verdict(&self) -> Option<CloseReason> {
        self.connection(|connection| connection.verdict)
    }

    /// The same, or that the daemon has stopped reading.
    #[inline]
    pub(crate) fn reason_to_end(&self) -> Option<CloseReason> {
        self.verdict().or((self.hub.phase() >= Phase::Flushing).then_some(CloseReason::Shutdown))
    }

    pub(crate) async fn close(self, reason: CloseReason) {
        self.set_express(None);
        (reason == CloseReason::Timeout).then(|| self.suspect());
        self.end_subscriptions(GapReason::Unsubscribed).await;
        self.discard_output();
        if !self.own.is_away {
            self.report_end(reason);
        }
        self.hub.change(|state| state.outlets.close(self.index));
    }

    /// Counts, logs and announces that its client has gone.
    fn report_end(&self, reason: CloseReason) {
        static FORCED: Throttle = Throttle::new();
        if self.own.is_client && self.own.was_admitted {
            self.hub.bid_farewell(self.index, reason);
        }
        self.hub.peek(|state| *state.outlets.closed.entry(reason).or_default() += 1);
        let (connection, peer) = (self.own.permit.id, self.own.inlet.supplier.peer.as_deref());
        let is_forced = matches!(
            reason,
            CloseReason::Overflow
                | CloseReason::UnreadReplies
                | CloseReason::Memory
                | CloseReason::Denied
                | CloseReason::Foreign
                | CloseReason::Unconfirmed
        );
        let cause = self.own.inlet.pass.barrier().map(|failure| &failure.message);
        match is_forced.then(|| FORCED.admit()).flatten() {
            Some(times) => {
                tracing::warn!(connection, peer, reason = reason.name(), cause, times, "a connection was closed")
            }
            None => tracing::debug!(connection, peer, reason = reason.name(), "a connection ended"),
        }
    }
}
