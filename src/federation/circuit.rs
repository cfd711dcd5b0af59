//! One connection of a link, on the thread of its lane.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Interval, MissedTickBehavior};

use super::duct::Duct;
use super::exchange::{Message, Order};
use super::frame::Frame;
use super::receiving::Receiving;
use super::routes::{EndId, Word};
use super::sending::Sending;
use super::terms::Terms;
use super::{Common, board};
use crate::broker::{Charge, CloseReason, LinkCounters, Phase, Session};
use crate::client::Bare;
use crate::event::Seq;
use crate::event::text::printable;
use crate::protocol::status::LinkTraffic;
use crate::protocol::{Gap, GapReason};

/// Each end sends a heartbeat this often, and one that is silent for so many is given up.
const HEARTBEAT: Duration = Duration::from_secs(2);
const MISSED_HEARTBEATS: u32 = 5;
const FAREWELL: Duration = Duration::from_secs(1);
/// Beyond the largest event. A frame can have the filters of all sites.
const FRAME_BYTES: usize = 32 << 20;

pub(super) struct Opening {
    pub(super) common: Arc<Common>,
    pub(super) terms: Terms,
    pub(super) counters: LinkCounters,
    pub(super) bare: Bare,
    /// It is written first.
    pub(super) reply: Vec<u8>,
    /// If this end has dialled. It is told whether the circuit came up, and closes to end that.
    pub(super) ending: Option<oneshot::Sender<bool>>,
}

pub(super) struct Circuit {
    common: Arc<Common>,
    terms: Arc<Terms>,
    end: EndId,
    orders: mpsc::UnboundedReceiver<Order>,
    duct: Duct,
    sending: Option<Sending>,
    receiving: Option<Receiving>,
    /// What it still needs in order to be up, if it receives: the first frame, and its own site's filter heeded.
    awaits: [bool; 2],
    is_up: bool,
    pulse: Interval,
    /// Heartbeats since it has heard anything.
    silent: u32,
    /// What `counters` lacks.
    traffic: LinkTraffic,
    counters: LinkCounters,
    charge: Charge,
}

/// Why a circuit ends.
struct Stop(CloseReason, String);

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        let has_closed = error.kind() == io::ErrorKind::UnexpectedEof;
        Self(
            CloseReason::Vanished,
            if has_closed { "the other site has closed it".to_owned() } else { error.to_string() },
        )
    }
}

impl From<String> for Stop {
    fn from(cause: String) -> Self {
        Self(CloseReason::Denied, cause)
    }
}

/// `session` is on the thread of its lane.
pub(super) async fn serve(mut session: Session, Opening { common, terms, counters, bare, reply, mut ending }: Opening) {
    let (hub, terms) = (session.hub.clone(), Arc::new(terms));
    let mut circuit = match Duct::new(bare, reply) {
        Ok(duct) => Circuit::new(&session, (common, terms, counters), duct),
        Err(error) => {
            board::note_down(&hub.broker, &counters, false, &error.to_string());
            return session.close(CloseReason::Vanished).await;
        }
    };
    let Stop(reason, cause) = loop {
        let turn = session.attend(|session, context| match ending.as_mut().map(|ending| ending.poll_closed(context)) {
            Some(Poll::Ready(())) => {
                // The last may be to withdraw its filters.
                let changed = Stop(CloseReason::Finished, "it has been changed".to_owned());
                Poll::Ready(circuit.obey(session, context).and(Err(changed)))
            }
            _ => circuit.turn(session, context),
        });
        match turn.await {
            Ok(()) => tokio::task::yield_now().await,
            Err(stop) => break stop,
        }
    };
    board::note_down(&hub.broker, &circuit.counters, circuit.is_up, &cause);
    let was_up = circuit.is_up;
    circuit.end(&mut session, reason, &cause).await;
    session.close(reason).await;
    let _it_has_been_removed = ending.map(|ending| ending.send(was_up));
}

impl Circuit {
    fn new(
        session: &Session,
        (common, terms, counters): (Arc<Common>, Arc<Terms>, LinkCounters),
        mut duct: Duct,
    ) -> Self {
        let ((sender, orders), end) = (mpsc::unbounded_channel(), EndId(session.id()));
        let receiving = terms.direction.pulls().then(|| Receiving::new(session, &terms));
        receiving
            .iter()
            .for_each(|own| Frame::Resume { after: own.position((&terms, &common)) }.write(&mut duct.output));
        common.tell(Message::Opened { end, terms: terms.clone(), orders: sender });
        let mut pulse = tokio::time::interval(HEARTBEAT);
        pulse.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            sending: terms.direction.pushes().then(Sending::default),
            awaits: [receiving.is_some(); 2],
            receiving,
            charge: common.broker.charge(),
            common,
            terms,
            end,
            orders,
            duct,
            is_up: false,
            pulse,
            silent: 0,
            traffic: LinkTraffic::default(),
            counters,
        }
    }

    /// Ready if there is more to do at once.
    fn turn(&mut self, session: &mut Session, context: &mut Context<'_>) -> Poll<Result<(), Stop>> {
        if !session.may_write() || session.verdict().is_some() || session.hub.phase() >= Phase::Flushing {
            let reason = session.reason_to_end().unwrap_or(CloseReason::Denied);
            let cause = session
                .barrier()
                .map_or_else(|| format!("it was closed ({})", reason.name()), |failure| failure.message);
            return Poll::Ready(Err(Stop(reason, cause)));
        }
        let has_input = session.hub.phase() == Phase::Running && self.listen(session, context)?.is_ready();
        self.obey(session, context)?;
        self.keep_pulse(context)?;
        let has_output = self.speak(session, context)?;
        if !self.is_up && self.awaits == [false; 2] && self.sending.as_ref().is_none_or(|sending| sending.has_begun) {
            self.is_up = true;
            board::note_up(&self.common.broker, &self.counters, &self.terms.peer.site);
        }
        self.charge.resize(self.duct.held_bytes());
        self.counters.lock().traffic += std::mem::take(&mut self.traffic);
        if has_input || has_output { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    /// Reads once, and takes frames for one slice. Ready if there may be more.
    fn listen(&mut self, session: &mut Session, context: &mut Context<'_>) -> Poll<Result<(), Stop>> {
        let mut has_read = false;
        loop {
            let length = Frame::length(self.duct.input()).unwrap_or(0);
            if length > FRAME_BYTES + self.common.broker.limits.event.bytes {
                return Poll::Ready(Err(format!("it has sent a frame of {length} bytes").into()));
            }
            if length == 0 || self.duct.input().len() < length {
                let bytes = ready!(self.duct.poll_read(context))?;
                (self.silent, self.traffic.received_bytes) = (0, self.traffic.received_bytes + bytes as u64);
                if std::mem::replace(&mut has_read, true) {
                    return Poll::Ready(Ok(()));
                }
                continue;
            }
            // An end that is not being listened to is not silent.
            self.silent = 0;
            ready!(self.take_frame(length, session, context))?;
            self.duct.consume(length);
            if session.hub.is_slice_over() {
                return Poll::Ready(Ok(()));
            }
        }
    }

    fn take_frame(
        &mut self,
        length: usize,
        session: &mut Session,
        context: &mut Context<'_>,
    ) -> Poll<Result<(), String>> {
        let frame = Frame::read(&self.duct.input()[..length]).map_err(|_| "it has sent a frame that cannot be read")?;
        let (agreed, traffic, end) = ((&*self.terms, &*self.common), &mut self.traffic, self.end);
        match (frame, &mut self.sending, &mut self.receiving) {
            (Frame::Refusal { message }, ..) => {
                return Poll::Ready(Err(format!("the other site says: {}", printable(message))));
            }
            (Frame::Resume { after }, Some(sending), _) => sending.after = after,
            (Frame::Wants { adverts, withdrawn }, Some(_), _) => {
                self.common.tell(Message::Wants { end, adverts, withdrawn })
            }
            (Frame::Ack { through }, Some(sending), _) => sending.acknowledge(session, through),
            (Frame::Heeded { versions }, _, Some(_)) => {
                self.awaits[1] &= !versions.contains_key(&self.terms.own_id);
                self.common.tell(Message::Heeded { end, versions });
            }
            (Frame::Begin { through }, _, Some(receiving)) => {
                self.awaits[0] = false;
                receiving.begin(through, agreed, traffic);
            }
            (Frame::Heading { heading }, _, Some(receiving)) => receiving.take_heading(heading, session, agreed),
            (Frame::Events { through, events }, _, Some(receiving)) => {
                ready!(receiving.poll_events(&events, (session, agreed.0, agreed.1), traffic, context))?;
                receiving.through = through;
            }
            (Frame::Gap { through, id, site }, _, Some(receiving)) => {
                receiving.take_gap((id, site), agreed, traffic);
                receiving.through = through;
            }
            (Frame::Beat { through }, _, receiving) => {
                receiving.iter_mut().for_each(|own| own.through = own.through.max(through))
            }
            _ => return Poll::Ready(Err("it has sent a frame that does not fit the link's direction".to_owned())),
        }
        Poll::Ready(Ok(()))
    }

    fn obey(&mut self, session: &mut Session, context: &mut Context<'_>) -> Result<(), Stop> {
        while let Poll::Ready(Some(order)) = self.orders.poll_recv(context) {
            match order {
                Order::Say(Word::Wants { adverts, withdrawn }) => {
                    Frame::Wants { adverts, withdrawn }.write(&mut self.duct.output)
                }
                Order::Say(Word::Heeded(versions)) => Frame::Heeded { versions }.write(&mut self.duct.output),
                Order::Send { wanted, spelled, versions } => {
                    self.counters.lock().wanted = Some(spelled);
                    self.sending.as_mut().map(|sending| sending.wanted.replace((wanted, versions)));
                }
                Order::TellGap => {
                    let (gap, agreed) = (
                        Gap { lost: None, first: Seq(0), last: Seq(0), reason: GapReason::Unstored },
                        (&*self.terms, &*self.common),
                    );
                    self.sending.iter_mut().for_each(|sending| sending.write_gap(&gap, agreed, &mut self.duct.output));
                }
                Order::End(cause) => return Err(cause.into()),
            }
        }
        while let Some(Poll::Ready(outcome)) =
            self.sending.as_mut().map(|own| own.poll_change(session, &self.terms, context))
        {
            self.common.tell(Message::Applied { end: self.end, versions: outcome.map_err(|failure| failure.message)? });
        }
        while let Some(Poll::Ready(through)) =
            self.receiving.as_mut().map(|own| own.poll_ack((&self.terms, &self.common), context))
        {
            Frame::Ack { through }.write(&mut self.duct.output);
        }
        Ok(())
    }

    fn keep_pulse(&mut self, context: &mut Context<'_>) -> Result<(), Stop> {
        while self.pulse.poll_tick(context).is_ready() {
            self.silent += 1;
            if self.silent > MISSED_HEARTBEATS {
                return Err(Stop(
                    CloseReason::Timeout,
                    format!("nothing was heard for {:?}", HEARTBEAT * MISSED_HEARTBEATS),
                ));
            }
            if self.duct.unsent_bytes() == 0 {
                let through = self.sending.as_ref().map(|sending| sending.through).unwrap_or_default();
                Frame::Beat { through }.write(&mut self.duct.output);
            }
        }
        Ok(())
    }

    /// Tells whether there is more to write at once.
    fn speak(&mut self, session: &Session, context: &mut Context<'_>) -> Result<bool, Stop> {
        let mut bytes = self.duct.write(context)?;
        if let Some(sending) = self.sending.as_mut().filter(|_| session.needs_round()) {
            if self.duct.unsent_bytes() == 0 {
                let written =
                    sending.write((session, &self.terms, &self.common), &mut self.duct.output, &mut self.traffic);
                written.map_err(|cause| Stop(CloseReason::Superseded, cause))?;
                bytes += self.duct.write(context)?;
            }
            session.end_round(self.duct.unsent_bytes() > 0, 0);
        }
        self.traffic.sent_bytes += bytes as u64;
        Ok(self.duct.unsent_bytes() == 0 && session.has_more())
    }

    async fn end(mut self, session: &mut Session, reason: CloseReason, cause: &str) {
        session.stop_reading();
        if let Some(sending) = &mut self.sending {
            sending.finish_change(session).await;
        }
        if reason == CloseReason::Shutdown && !self.common.broker.has_journal() {
            session.end_subscriptions(GapReason::Shutdown).await;
            self.flush(session).await;
        }
        if reason == CloseReason::Denied {
            Frame::Refusal { message: cause }.write(&mut self.duct.output);
        }
        self.common.tell(Message::Closed { end: self.end });
        if !matches!(reason, CloseReason::Vanished | CloseReason::Timeout) {
            let _in_time_or_not =
                tokio::time::timeout(FAREWELL, poll_fn(|context| self.duct.poll_close(context))).await;
        }
    }

    async fn flush(&mut self, session: &mut Session) {
        let hub = session.hub.clone();
        let flushed = session.attend(|session, context| match self.speak(session, context) {
            Ok(has_more) if has_more || self.duct.unsent_bytes() > 0 => {
                has_more.then(|| context.waker().wake_by_ref());
                Poll::Pending
            }
            _ => Poll::Ready(()),
        });
        tokio::select! {
            () = flushed => {}
            () = hub.reached(Phase::Abandoning) => {}
        }
    }
}
