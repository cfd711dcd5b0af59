//! The half of a circuit that sends: a subscription to what the other end wants, written as frames.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::Common;
use super::frame::{Events, Frame, Heading};
use super::routes::Versions;
use super::terms::Terms;
use crate::broker::{Amendment, Content, Delivery, Item, Piece, Run, Session};
use crate::engine::Filter;
use crate::event::codec::Raw;
use crate::event::{Sender, Seq};
use crate::expr::Expr;
use crate::protocol::status::LinkTraffic;
use crate::protocol::{Failure, Gap, GapReason, Since, Spec, Subscribed};

/// That of its subscription.
const ID: &str = "link";
/// Rules at two sites could feed each other for ever.
const MOST_GENERATIONS: u8 = 5;
/// It takes no more from its queue while so much is unsent.
const WRITE_BYTES: usize = 120 << 10;

type Change = Pin<Box<dyn Future<Output = Result<Versions, Failure>>>>;

#[derive(Default)]
pub(super) struct Sending {
    /// How far the other end says that it has got.
    pub(super) after: Option<Seq>,
    /// `None` until it has subscribed.
    clause: Option<Filter>,
    /// What it is to subscribe to once `change` is over.
    pub(super) wanted: Option<(Expr, Versions)>,
    change: Option<Change>,
    pub(super) through: Seq,
    /// The last that it has written.
    heading: Vec<u8>,
    pub(super) has_begun: bool,
}

fn opening(subscribed: Subscribed) -> Vec<u8> {
    let mut frame = Vec::new();
    Frame::Begin { through: subscribed.seq }.write(&mut frame);
    frame
}

impl Sending {
    /// Ready with the versions that its subscription has come to cover.
    pub(super) fn poll_change(
        &mut self,
        session: &mut Session,
        terms: &Terms,
        context: &mut Context<'_>,
    ) -> Poll<Result<Versions, Failure>> {
        if let Some((wanted, versions)) = self.wanted.take_if(|_| self.change.is_none()) {
            self.change = Some(self.begin_change(terms.clause(wanted), versions, session, terms)?);
        }
        let Some(change) = &mut self.change else { return Poll::Pending };
        let outcome = std::task::ready!(change.as_mut().poll(context));
        self.change = None;
        Poll::Ready(outcome)
    }

    fn begin_change(
        &mut self,
        clause: Filter,
        versions: Versions,
        session: &mut Session,
        terms: &Terms,
    ) -> Result<Change, Failure> {
        if let Some(old) = self.clause.replace(clause.clone()) {
            let amended = session.amend(ID, Amendment { added: vec![clause], removed: vec![old] })?;
            return Ok(Box::pin(async {
                amended.await;
                Ok(versions)
            }));
        }
        let broker = session.hub.broker.clone();
        let mut spec = Spec::of_clauses(ID, vec![clause], broker.has_journal().then(|| terms.durable()));
        // That counts only if the durable has been forgotten.
        let since = self.after.filter(|&after| after <= session.latest_seq()).map(Since::Seq);
        spec.feeding.iter_mut().for_each(|feeding| feeding.since.clone_from(&since));
        let subscribed = session.subscribe(spec, &broker.edition(), opening)?;
        Ok(Box::pin(async { subscribed.await.map(|()| versions) }))
    }

    /// A change that has begun must not be given up.
    pub(super) async fn finish_change(&mut self, session: &mut Session) {
        if let Some(change) = self.change.take() {
            let _it_ends_anyway = session.drive(change).await;
        }
    }

    pub(super) fn acknowledge(&self, session: &Session, through: Seq) {
        if self.has_begun && session.hub.broker.has_journal() {
            let _it_has_been_taken_over = session.acknowledge(ID, through);
        }
    }

    /// Appends what is queued to `out`, until that has enough. Fails if its durable is no longer its own.
    pub(super) fn write(
        &mut self,
        (session, terms, common): (&Session, &Terms, &Common),
        out: &mut Vec<u8>,
        traffic: &mut LinkTraffic,
    ) -> Result<(), String> {
        let (mut round, mut pieces) = (session.begin_round(), Vec::<Piece>::new());
        let is_narrowed = terms.is_narrowed || session.sight().is_some_and(|sight| *sight != Expr::Constant(true));
        while out.len() < WRITE_BYTES
            && let Some(piece) = session.take(&mut round)
        {
            match &piece.content {
                Content::Reply(line) => {
                    match Frame::length(line).filter(|&length| length == line.len()).map(|_| Frame::read(line)) {
                        Some(Ok(Frame::Begin { through })) => {
                            (self.through, self.has_begun) = (through, true);
                            out.extend_from_slice(line);
                        }
                        _ => return Err("a later connection has taken the link over".to_owned()),
                    }
                }
                Content::Delivery(_, Item::Run(run)) => self.write_run(run, (terms, common), is_narrowed, out, traffic),
                // The first was never on disk, and the second is still there.
                Content::Delivery(_, Item::Gap(gap)) if gap.reason == GapReason::Crash => self.through = gap.last,
                Content::Delivery(_, Item::Gap(gap))
                    if gap.reason == GapReason::Shutdown && common.broker.has_journal() => {}
                Content::Delivery(_, Item::Gap(gap)) => self.write_gap(gap, (terms, common), out),
            }
            pieces.push(piece);
        }
        session.written(pieces.into_iter());
        Ok(())
    }

    pub(super) fn write_gap(&mut self, gap: &Gap, (terms, common): (&Terms, &Common), out: &mut Vec<u8>) {
        self.through = self.through.max(gap.last);
        for (id, site) in common.gaps.explain(&common.broker, gap, terms.peer_id) {
            Frame::Gap { through: self.through, id, site: &site }.write(out);
        }
    }

    fn write_run(
        &mut self,
        run: &Run,
        (terms, common): (&Terms, &Common),
        is_narrowed: bool,
        out: &mut Vec<u8>,
        traffic: &mut LinkTraffic,
    ) {
        let (broker, mut deliveries) = (&common.broker, run.deliveries().peekable());
        while let Some(first) = deliveries.next() {
            let (kind, trail) = ((first.is_match(), first.lane), first.supplier.trail());
            let sender = Sender {
                user: None,
                origin: first.supplier.origin().or(Some(&broker.site)),
                ..first.supplier.sender()
            };
            let heading = Heading {
                site: trail.map_or(terms.own_id, |trail| trail.site),
                lane: trail.map_or(&broker.lane_names[first.lane.index()], |trail| &trail.lane),
                sender,
                generation: run.supplier().trail().map_or(0, |trail| trail.generation).saturating_add(kind.0.into()),
                is_narrowed: is_narrowed || trail.is_some_and(|trail| trail.is_narrowed),
            };
            let is_known_there = trail.is_some_and(|trail| terms.peer_id == trail.site || terms.peer_id == trail.via);
            let is_alike = |next: &Delivery<'_>| (next.is_match(), next.lane) == kind;
            let (mut events, mut last) = (Box::<Events<'_>>::default(), Seq(0));
            for delivery in [first].into_iter().chain(std::iter::from_fn(|| deliveries.next_if(is_alike))) {
                if delivery.json.len() > terms.peer.event && !is_known_there {
                    self.write_events(heading, std::mem::take(&mut events), out);
                    let gap =
                        Gap { lost: Some(1), first: delivery.seq, last: delivery.seq, reason: GapReason::TooLarge };
                    self.write_gap(&gap, (terms, common), out);
                    last = Seq(0);
                } else if heading.generation > MOST_GENERATIONS {
                    traffic.looped += 1;
                } else if !is_known_there {
                    let seq = delivery.original_seq();
                    events.push((seq.0 - std::mem::replace(&mut last, seq).0, Raw(delivery.json)));
                    traffic.sent += 1;
                }
                self.through = delivery.seq;
            }
            self.write_events(heading, events, out);
        }
    }

    fn write_events(&mut self, heading: Heading<'_>, events: Box<Events<'_>>, out: &mut Vec<u8>) {
        if events.is_empty() {
            return;
        }
        let start = out.len();
        Frame::Heading { heading }.write(out);
        if out[start..] == self.heading {
            out.truncate(start);
        } else {
            self.heading = out[start..].to_vec();
        }
        Frame::Events { through: self.through, events }.write(out);
    }
}
