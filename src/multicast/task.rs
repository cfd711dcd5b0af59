//! The task that feeds the caster. It has one subscription, to a cover of all its members' filters.

use std::cell::LazyCell;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};

use socket2::SockRef;
use tokio::net::UdpSocket;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::{Change, Multicast, Request, Shared};
use crate::broker::{Amendment, CloseReason, Content, Edition, Item, Phase, Run, Session};
use crate::cover::{Cover, Widening};
use crate::engine::{Filter, first_positions};
use crate::event::{self, EventBuffer, EventLimits, Micros, Seq};
use crate::expr::{Expr, Subject};
use crate::protocol::{Gap, Reply, Spec};
use crate::sys::poll_datagrams;

/// That of its subscription.
const ID: &str = "multicast";
const TURN_DATAGRAMS: usize = 64;
const TURN_REQUESTS: usize = 256;

type Work<T> = Pin<Box<dyn Future<Output = T>>>;

/// How far the requests in hand have got.
enum Stage {
    /// There are none.
    Idle,
    /// Its subscription is coming to cover them.
    Amending(Work<()>),
    /// No event is taken until it is known where they take effect.
    Placing(Work<Seq>),
    Placed(Seq),
}

struct Task {
    socket: UdpSocket,
    requested: mpsc::UnboundedReceiver<Request>,
    requests: Vec<Request>,
    stage: Stage,
    cover: Cover,
    clause: Filter,
    scanned: EventBuffer,
}

pub(super) async fn run(
    mut session: Session,
    multicast: Arc<Multicast>,
    socket: std::net::UdpSocket,
    requested: mpsc::UnboundedReceiver<Request>,
) {
    session.become_caster(multicast.lane);
    let (spec, edition) = (Spec::of_clauses(ID, Vec::new(), None), session.hub.broker.edition());
    let begun = async {
        let subscribed = session.subscribe(spec, &edition, |subscribed| Reply::Sub(subscribed).encode());
        session.drive(subscribed.map_err(|failure| failure.message)?).await.map_err(|failure| failure.message)?;
        UdpSocket::from_std(socket).map_err(|error| error.to_string())
    };
    let begun = begun.await;
    drop(edition);
    match begun {
        Ok(socket) => {
            let (requests, cover, scanned) = Default::default();
            let clause = Filter::new(Expr::Constant(false));
            let task = Task { socket, requested, requests, stage: Stage::Idle, cover, clause, scanned };
            task.serve(&mut session, &multicast).await;
        }
        Err(cause) => tracing::error!(cause, "multicast cannot start"),
    }
    session.close(CloseReason::Shutdown).await;
}

impl Task {
    /// Ends when the daemon is stopping, and its members have gone.
    async fn serve(mut self, session: &mut Session, multicast: &Multicast) {
        let mut alarm = pin!(tokio::time::sleep_until(Instant::now()));
        let mut armed = None;
        loop {
            let turn = session.attend(|session, context| {
                let shared = &mut *multicast.shared.lock();
                let (has_more, due) = self.turn(shared, session, context);
                if session.hub.phase() >= Phase::Flushing && shared.wakers.is_empty() {
                    return Poll::Ready(false);
                }
                armed.take_if(|_| alarm.is_elapsed());
                if let Some(due) = due.filter(|&due| armed.is_none_or(|armed| due < armed)) {
                    alarm
                        .as_mut()
                        .reset(Instant::now() + due.minus(session.hub.broker.now()).max(Micros(1)).duration());
                    armed = Some(due);
                }
                let is_due = armed.is_some() && alarm.as_mut().poll(context).is_ready();
                if has_more || is_due { Poll::Ready(true) } else { Poll::Pending }
            });
            if !turn.await {
                return;
            }
            tokio::task::yield_now().await;
        }
    }

    /// Tells whether there is more to do at once, and otherwise when.
    fn turn(&mut self, shared: &mut Shared, session: &Session, context: &mut Context<'_>) -> (bool, Option<Micros>) {
        let (broker, now) = (&session.hub.broker, session.hub.broker.now());
        let mut has_more = poll_datagrams(&self.socket, context, (&mut [0; 2048], TURN_DATAGRAMS), |datagram, from| {
            shared.caster.receive(datagram, from, now);
        });
        self.advance(session, context);
        if !matches!(self.stage, Stage::Placing(_)) {
            has_more |= matches!(self.stage, Stage::Placed(_));
            self.take_events(shared, session);
            has_more |= session.has_more();
        }
        let due = shared.caster.transmit(broker.now(), |to, datagram| {
            let _a_failure_counts_as_loss = SockRef::from(&self.socket).send_to(datagram, &to.into());
        });
        if matches!(self.stage, Stage::Idle) && shared.caster.take_narrowing() {
            self.cover = Cover::default();
            shared.caster.filters().for_each(|filter| _ = self.widen(filter));
            (self.stage, has_more) = (Stage::Amending(self.amend(session)), true);
        }
        shared
            .caster
            .take_woken()
            .filter_map(|member| shared.wakers.get(&member))
            .for_each(|waker| waker.wake_by_ref());
        shared.account(broker);
        (has_more, due)
    }

    fn widen(&mut self, filter: &Filter) -> bool {
        self.cover.add(Widening::default().cover(filter.expression()))
    }

    fn amend(&mut self, session: &Session) -> Work<()> {
        let clause = Filter::new(self.cover.expression());
        let amendment =
            Amendment { added: vec![clause.clone()], removed: vec![std::mem::replace(&mut self.clause, clause)] };
        Box::pin(session.amend(ID, amendment).expect("it has subscribed"))
    }

    /// Takes the requests as far as they go without events.
    fn advance(&mut self, session: &Session, context: &mut Context<'_>) {
        loop {
            self.stage = match &mut self.stage {
                Stage::Idle => {
                    let mut requests = Vec::new();
                    let Poll::Ready(1..) = self.requested.poll_recv_many(context, &mut requests, TURN_REQUESTS) else {
                        return;
                    };
                    let mut is_wider = false;
                    for Request { change, .. } in &requests {
                        is_wider |= matches!(change, Change::Subscribe { filter, .. } if self.widen(filter));
                    }
                    self.requests = requests;
                    if is_wider {
                        Stage::Amending(self.amend(session))
                    } else {
                        Stage::Placing(Box::pin(session.place()))
                    }
                }
                Stage::Amending(amended) => match amended.as_mut().poll(context) {
                    Poll::Ready(()) => Stage::Placing(Box::pin(session.place())),
                    Poll::Pending => return,
                },
                Stage::Placing(place) => match place.as_mut().poll(context) {
                    Poll::Ready(seq) => Stage::Placed(seq),
                    Poll::Pending => return,
                },
                Stage::Placed(_) => return,
            };
        }
    }

    /// If the requests in hand take effect before the event `seq`, carries them out and says so.
    fn apply_before(&mut self, seq: Seq, shared: &mut Shared, now: Micros) -> bool {
        if !matches!(self.stage, Stage::Placed(place) if place < seq) {
            return false;
        }
        self.stage = Stage::Idle;
        for Request { member, change, .. } in self.requests.drain(..) {
            match change {
                Change::Subscribe { id, filter, text } => shared.caster.subscribe(member, id, (&filter, text), now),
                Change::Unsubscribe(id) => shared.caster.unsubscribe(member, id, now),
                Change::Dismiss => shared.caster.dismiss(member, now),
                Change::Forget => {
                    shared.caster.forget(member, now);
                    shared.wakers.remove(&member);
                }
            }
        }
        true
    }

    fn take_events(&mut self, shared: &mut Shared, session: &Session) {
        let (mut round, mut pieces, now) = (session.begin_round(), Vec::new(), session.hub.broker.now());
        let edition = LazyCell::new(|| session.hub.broker.edition());
        while let Some(piece) = session.take(&mut round) {
            match &piece.content {
                Content::Reply(_) => {}
                Content::Delivery(_, Item::Gap(gap)) => {
                    self.apply_before(gap.first, shared, now);
                    offer_gap(gap, shared);
                    self.apply_before(gap.last, shared, now).then(|| offer_gap(gap, shared));
                }
                Content::Delivery(_, Item::Run(run)) => {
                    let place = if let Stage::Placed(place) = self.stage { place } else { Seq(u64::MAX) };
                    let (earlier, later) = run.clone().split(run.count_through(place));
                    for run in earlier.iter().chain(&later) {
                        self.apply_before(run.first_seq(), shared, now);
                        self.offer(run, shared, &session.hub.broker.lane_names, &edition);
                    }
                }
            }
            pieces.push(piece);
        }
        if !pieces.is_empty() {
            session.written(pieces.into_iter());
            session.end_round(false, 0);
        }
        (!session.has_output()).then(|| self.apply_before(Seq(u64::MAX), shared, now));
    }

    /// Queues keep no tape, so the events are scanned again.
    fn offer(
        &mut self,
        run: &Run,
        Shared { caster, public, .. }: &mut Shared,
        lane_names: &[String],
        edition: &Edition,
    ) {
        let scope = edition.environment.scope();
        self.scanned.clear();
        run.deliveries().for_each(|own| self.scanned.push(own.json, EventLimits::NONE).expect("an event is valid"));
        let events: Vec<Subject<'_>> = (self.scanned.iter().zip(run.deliveries()))
            .map(|(json, own)| {
                let (lane, lane_name) = (own.lane, &*lane_names[own.lane.index()]);
                let context = event::Context { seq: own.seq, time: own.time, lane, lane_name, supplier: own.supplier };
                Subject { json, context, scope: &scope }
            })
            .collect();
        let passing =
            || events.iter().enumerate().filter(|(_, event)| public.passes(event)).map(|(at, _)| 1 << at).sum();
        caster.offer(&events, if public.passes_everything() { first_positions(events.len()) } else { passing() });
    }
}

fn offer_gap(gap: &Gap, shared: &mut Shared) {
    shared.caster.offer_gap(gap.first..=gap.last, serde_json::json!(gap.reason).as_str().unwrap_or_default());
}
