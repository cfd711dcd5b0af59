//! One plain UDP session.

use std::cell::RefCell;
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use super::conversation::{Conversation, Progress, Readiness};
use super::encode;
use super::mailbox::{Letters, Mailbox};
use super::pulse::{self, Pulse};
use super::repeating::Repeater;
use super::turns::{self, Carrier, Exit, Turn};
use crate::broker::{
    Broker, CloseReason, Content, Express, Hub, Item, ListenerCounters, Packed, Piece, Round, Session, WorkerId,
};
use crate::doors::alarm::Alarm;
use crate::doors::desk::{Desk, with_desk};
use crate::engine::SLICE_EVENTS;
use crate::event::Micros;
use crate::protocol::{
    ErrorCode, Failure, Gap, GapReason, HEARTBEAT, MAX_DATAGRAM_BYTES, PACKED_DATAGRAM_BYTES, write_gap, write_position,
};

const SESSION_TIMEOUT: Duration = Duration::from_secs(30);
/// An idle session is told its positions this soon, and then at the longer interval.
const FIRST_POSITIONS: Duration = Duration::from_millis(500);
const LATER_POSITIONS: Duration = Duration::from_secs(5);
/// With a reliable subscription it begins with this, and doubles.
const PROMPT_POSITIONS: Duration = Duration::from_millis(10);
const RETRY: Duration = Duration::from_millis(1);
/// Datagrams that are read between two chances for other work.
const SLICE_DATAGRAMS: usize = 128;

/// What a session takes with it to another thread, besides its conversation.
struct Wire {
    socket: Arc<UdpSocket>,
    peer: SocketAddr,
    letters: Letters,
    counters: Arc<ListenerCounters>,
    /// Whole lines that the socket has not taken yet.
    unsent: Vec<u8>,
    /// `None` until something has been sent for a subscription.
    positions_after: Option<Duration>,
    /// `None` until a reliable subscription has had a line.
    repeater: Option<Box<Repeater>>,
}

struct Peer {
    wire: Wire,
    conversation: Conversation,
    pulse: Pulse,
    positions: Alarm,
}

/// Starts a session on a thread of its lane.
pub(super) fn open(
    hub: &Hub,
    socket: Arc<UdpSocket>,
    peer: SocketAddr,
    session: Packed,
    counters: Arc<ListenerCounters>,
) -> Mailbox {
    let (mailbox, letters) = Mailbox::new(None);
    let wire = Wire { socket, peer, letters, counters, unsent: Vec::new(), positions_after: None, repeater: None };
    start(&hub.broker, hub.broker.next_worker(session.lane()), wire, (session, Progress::new(hub, true)));
    mailbox
}

fn start(broker: &Broker, worker: WorkerId, wire: Wire, (session, progress): (Packed, Progress)) {
    broker.spawn(worker, move |hub: &Rc<Hub>| {
        let (broker, conversation) = (hub.broker.clone(), Conversation::open(hub, session, progress));
        let peer =
            Rc::new(RefCell::new(Peer { wire, conversation, pulse: Pulse::default(), positions: Alarm::default() }));
        hub.spawn(async move {
            match turns::serve(peer).await {
                (peer, Exit::Move(worker)) => start(&broker, worker, peer.wire, peer.conversation.pack()),
                (peer, Exit::End(reason)) => peer.end(reason).await,
            }
        });
    });
}

impl Carrier for Peer {
    fn conversation(&mut self) -> &mut Conversation {
        &mut self.conversation
    }

    fn listen(&mut self, desk: &mut Desk, context: &mut Context<'_>) -> Result<bool, CloseReason> {
        let more = match self.conversation.poll_resume(context, &mut desk.tray) {
            Poll::Ready(Readiness::Hungry) => self.read(desk, context),
            waiting => {
                // A peer that is not being listened to is not silent.
                self.pulse.heard.touch();
                waiting.is_ready()
            }
        };
        if self.pulse.heard.rings(Some(self.patience()), context) { Err(CloseReason::Timeout) } else { Ok(more) }
    }

    fn speak(&mut self, more: bool, desk: &mut Desk, context: &mut Context<'_>) -> Poll<Turn> {
        self.write(self.conversation.session.begin_round(), desk);
        let session = &self.conversation.session;
        if let Some(reason) = session.reason_to_end() {
            return Poll::Ready(Turn::Exit(Exit::End(reason)));
        }
        if self.pulse.spoken.rings(self.conversation.heartbeat(), context) && !session.has_output() {
            session.reply(HEARTBEAT.to_vec());
        }
        if self.positions.rings(self.wire.positions_after, context) && !session.has_output() {
            let doubled = self.wire.positions_after.filter(|_| self.wire.repeater.is_some()).map(|period| 2 * period);
            self.wire.positions_after = Some(doubled.map_or(LATER_POSITIONS, |period| period.min(LATER_POSITIONS)));
            tell_positions(session, self.wire.repeater.as_deref_mut());
        }
        // The socket's buffer, which all sessions share, is full, or the pace allows no more.
        if self.wire.is_busy() {
            return Poll::Ready(Turn::Retry(RETRY));
        }
        if more || session.has_more() {
            return Poll::Ready(Turn::Yield);
        }
        session.watch(context.waker());
        Poll::Pending
    }
}

impl Express for Peer {
    fn write_due(&mut self) {
        if self.conversation.session.may_write() {
            with_desk(|desk| self.write(Round::DUE, desk));
        }
    }
}

impl Peer {
    fn patience(&self) -> Duration {
        pulse::patience(self.conversation.heartbeat()).map_or(SESSION_TIMEOUT, |patience| patience.min(SESSION_TIMEOUT))
    }

    /// Tells whether there may be more to do at once.
    fn read(&mut self, desk: &mut Desk, context: &mut Context<'_>) -> bool {
        for _ in 0..SLICE_DATAGRAMS {
            match self.wire.letters.poll_recv(context) {
                Poll::Ready(Some(letter)) => self.conversation.feed(&letter.datagram, true, &mut desk.tray),
                Poll::Ready(None) => {
                    self.conversation.session.stop_reading();
                    return false;
                }
                Poll::Pending => return false,
            }
            self.pulse.heard.touch();
            if self.conversation.is_behind() || self.conversation.session.hub.is_slice_over() {
                break;
            }
        }
        true
    }

    /// Tells whether there is more to write.
    fn write(&mut self, mut round: Round, desk: &mut Desk) -> bool {
        let (naks, session) = (self.conversation.take_naks(), &self.conversation.session);
        let now = session.hub.broker.now();
        if let Some(repeater) = &mut self.wire.repeater {
            repeater.take_naks(naks, session, now);
        }
        if !self.wire.is_busy() && !session.needs_round() {
            return false;
        }
        let mut is_open = self.wire.send(0, now);
        while is_open && self.wire.repeater.as_mut().is_some_and(|repeater| repeater.repeat(&mut self.wire.unsent)) {
            is_open = self.wire.send(PACKED_DATAGRAM_BYTES, now);
        }
        while let Some(piece) = is_open.then(|| session.take(&mut round)).flatten() {
            let is_reliable = matches!(&piece.content, Content::Delivery(label, _) if label.is_reliable);
            if matches!(piece.content, Content::Delivery(..)) {
                let is_prompt = is_reliable || self.wire.repeater.is_some();
                self.wire.positions_after = Some(if is_prompt { PROMPT_POSITIONS } else { FIRST_POSITIONS });
                self.positions.touch();
            }
            if is_reliable {
                let repeater = self.wire.repeater.get_or_insert_with(|| Box::new(Repeater::new(&session.hub.broker)));
                repeater.write(
                    &piece.content,
                    &session.hub.broker.lane_names,
                    &mut desk.envelope,
                    &mut self.wire.unsent,
                );
                desk.pieces.push((0, piece));
            } else {
                write_piece(piece, session, desk, &mut self.wire.unsent);
            }
            is_open = self.wire.send(PACKED_DATAGRAM_BYTES, now);
            if desk.pieces.len() >= SLICE_EVENTS {
                session.written(desk.pieces.drain(..).map(|(_, piece)| piece));
            }
        }
        let is_full = !(is_open && self.wire.send(0, now));
        session.written(desk.pieces.drain(..).map(|(_, piece)| piece));
        self.wire.unsent.shrink_to(PACKED_DATAGRAM_BYTES);
        self.pulse.spoken.touch();
        session.end_round(is_full, self.wire.unsent.len());
        session.has_output() || is_full
    }

    async fn end(mut self, reason: CloseReason) {
        self.wire.letters.close();
        self.wire.counters.dropped.fetch_add(self.wire.letters.len() as u64, Relaxed);
        self.conversation.stop().await;
        let session = &self.conversation.session;
        (reason == CloseReason::Timeout).then(|| session.suspect());
        let last_line = match reason {
            CloseReason::Overflow => Some(encode::overflow()),
            CloseReason::Denied => session.barrier(),
            CloseReason::Unavailable => session.stream_failure(),
            CloseReason::Timeout => Some(pulse::timeout(self.patience())),
            _ => None,
        };
        let gap_reason = if reason == CloseReason::Shutdown { GapReason::Shutdown } else { GapReason::Disconnected };
        session.end_subscriptions(gap_reason).await;
        if let Some(failure) = last_line {
            session.abandon(gap_reason);
            session.reply(failure.encode());
        }
        while with_desk(|desk| self.write(self.conversation.session.begin_round(), desk))
            && reason == CloseReason::Shutdown
        {
            tokio::time::sleep(RETRY).await;
        }
        self.conversation.session.close(reason).await;
    }
}

/// Lets the consumer see the loss of its last datagrams.
fn tell_positions(session: &Session, mut repeater: Option<&mut Repeater>) {
    let positions = session.positions();
    repeater.iter_mut().for_each(|repeater| repeater.follow(&positions));
    for (id, delivered, lost) in positions.into_iter().filter_map(|(id, delivered, lost)| {
        let numbered = repeater.as_ref().and_then(|repeater| repeater.latest(&id));
        (numbered.is_some() || delivered + lost > 0).then(|| (id, numbered.unwrap_or(delivered), lost))
    }) {
        let mut line = Vec::new();
        write_position(&mut line, &id, delivered, lost);
        session.reply(line);
    }
}

/// Appends lines that each fit a datagram, and leaves the deliveries among them on the desk.
fn write_piece(piece: Piece, session: &Session, desk: &mut Desk, out: &mut Vec<u8>) {
    let mut n = match &piece.content {
        Content::Reply(line) if line.len() > MAX_DATAGRAM_BYTES => {
            let message = r#"the reply does not fit a datagram; use TCP, or STATUS {"limit":100}"#;
            return out.extend(Failure::new(ErrorCode::TooLarge, message).encode());
        }
        Content::Reply(line) => return out.extend(line),
        Content::Delivery(label, Item::Gap(gap)) => return write_gap(out, &label.id, gap),
        Content::Delivery(label, Item::Run(_)) => label.delivered + 1,
    };
    let mut rest = Some(piece);
    while let Some((Some(one), later)) = rest.map(|piece| piece.split(1)) {
        let (start, Content::Delivery(label, Item::Run(run))) = (out.len(), &one.content) else { return };
        encode::write_run(label, run, Some(n), &session.hub.broker.lane_names, &mut desk.envelope, out);
        if out.len() - start > MAX_DATAGRAM_BYTES {
            out.truncate(start);
            let (first, last) = (run.first_seq(), run.first_seq());
            write_gap(out, &label.id, &Gap { lost: Some(1), first, last, reason: GapReason::TooLarge });
            session.undeliverable(label, Some(GapReason::TooLarge));
        } else {
            n += 1;
            desk.pieces.push((start, one));
        }
        rest = later;
    }
}

impl Wire {
    fn is_busy(&self) -> bool {
        !self.unsent.is_empty() || self.repeater.as_ref().is_some_and(|repeater| repeater.is_asked())
    }

    /// Sends datagrams until at most `keep` bytes are left. False if the socket or the pace takes no more.
    fn send(&mut self, keep: usize, now: Micros) -> bool {
        let mut rest = self.unsent.as_slice();
        while rest.len() > keep && self.repeater.as_mut().is_none_or(|repeater| repeater.admit(now)) {
            let packed = memchr::memrchr(b'\n', &rest[..rest.len().min(PACKED_DATAGRAM_BYTES)]);
            let end = packed.or_else(|| memchr::memchr(b'\n', rest)).map_or(rest.len(), |at| at + 1);
            // Any other failure is loss on the way, which `n` shows.
            if self
                .socket
                .send_to(&rest[..end], self.peer)
                .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
            {
                break;
            }
            rest = &rest[end..];
        }
        let left = rest.len();
        self.unsent.drain(..self.unsent.len() - left);
        left <= keep
    }
}
