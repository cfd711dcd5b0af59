//! The door for clients in the daemon's own process. It takes the line protocol's commands, and hands over
//! events that still lie in their batches.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use tokio::sync::Semaphore;

use crate::broker::{
    Broker, Caller, CloseReason, Content, Express, Hub, Item, Label, Packed, Pass, Phase, Round, Run, SLICE_BYTES,
};
use crate::client::{FarEnd, Handed, Pipe, Wrapping};
use crate::doors::Desk;
use crate::doors::lines::conversation::{Conversation, Progress, Readiness};
use crate::doors::lines::overflow;
use crate::doors::lines::turns::{self, Carrier, Exit, Turn};
use crate::protocol::{GapReason, write_gap};
use crate::{Delivery, Event, Message};

/// What may wait in the pipe, like a socket's buffer. The rest waits in queues, where it can become a gap.
const PIPE_BYTES: u32 = 1 << 20;
/// The same for a connection whose deliveries can be late, superseded or overtaken.
const SHORT_PIPE_BYTES: u32 = 16 << 10;

type Wait = Pin<Box<dyn Future<Output = ()>>>;

/// What a connection takes with it to another thread.
struct Ends {
    pipe: FarEnd,
    /// A permit for each byte that the pipe has room for.
    room: Arc<Semaphore>,
    is_reading: bool,
}

struct Inside {
    conversation: Conversation,
    ends: Ends,
    /// While the pipe is full.
    wait: Option<Wait>,
    /// Until the client has been dropped.
    gone: Option<Wait>,
    /// That of its task.
    waker: Option<Waker>,
}

/// Keeps a batch alive for the events that refer to it.
struct Shared(Run);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        self.0.batch_text()
    }
}

pub(super) fn open(broker: &Arc<Broker>) -> Pipe {
    let (near, pipe) = Pipe::new();
    let ends = Ends { pipe, room: Arc::new(Semaphore::new(PIPE_BYTES as usize)), is_reading: true };
    let session = Packed::new(broker, broker.admit_own(), "embedded", Pass::new(broker, Caller::default()), true);
    broker.spawn(broker.next_worker(session.lane()), |hub| serve(hub, (session, Progress::new(hub, false)), ends));
    near
}

fn serve(hub: &Rc<Hub>, (session, progress): (Packed, Progress), ends: Ends) {
    let output = ends.pipe.output.clone();
    let gone: Wait = Box::pin(async move { output.closed().await });
    let inside = Inside {
        conversation: Conversation::open(hub, session, progress),
        ends,
        wait: None,
        gone: Some(gone),
        waker: None,
    };
    hub.spawn(async move {
        match turns::serve(Rc::new(RefCell::new(inside))).await {
            (inside, Exit::Move(worker)) => {
                let Inside { conversation, ends, .. } = *inside;
                let broker = conversation.session.hub.broker.clone();
                let packed = conversation.pack();
                broker.spawn(worker, |hub| serve(hub, packed, ends));
            }
            (inside, Exit::End(reason)) => Box::pin(inside.end(reason)).await,
        }
    });
}

/// About what `content` keeps alive.
fn weight(content: &Content) -> usize {
    size_of::<Message>()
        + match content {
            Content::Reply(line) => line.len(),
            Content::Delivery(_, Item::Gap(_)) => 0,
            Content::Delivery(_, Item::Run(run)) => {
                run.batch_text().len().max(run.count() as usize * size_of::<Message>())
            }
        }
}

fn hand(content: &Content, lane_names: &[String]) -> Handed {
    match content {
        Content::Reply(line) => Handed::Line(line.clone()),
        Content::Delivery(label, Item::Run(run)) => Handed::Messages(share(label, run, lane_names)),
        Content::Delivery(label, Item::Gap(gap)) => {
            let mut line = Vec::new();
            write_gap(&mut line, &label.id, gap);
            Handed::Line(line)
        }
    }
}

fn share(label: &Label, run: &Run, lane_names: &[String]) -> Vec<Message> {
    let text = Bytes::from_owner(Shared(run.clone()));
    let origin: Option<Arc<str>> = run.supplier().origin().map(Arc::from);
    let mut messages = Vec::with_capacity(run.count() as usize);
    messages.extend(run.deliveries().map(|delivery| {
        let meta = || Box::new((delivery.supplier.clone(), lane_names[delivery.lane.index()].clone()));
        Message::Delivery(Delivery {
            sub: label.id.clone(),
            seq: delivery.seq.0,
            time: delivery.time.into(),
            event: Event::from_valid(text.slice_ref(delivery.json)),
            late: label.is_late,
            redelivered: run.is_repeat(),
            origin: origin.clone().filter(|_| !delivery.is_match()),
            wrapping: Wrapping::Parts(label.meta.then(meta)),
        })
    }));
    messages
}

impl Inside {
    /// Tells whether there may be more to do at once.
    fn read(&mut self, desk: &mut Desk, context: &mut Context<'_>) -> Result<bool, CloseReason> {
        match self.ends.pipe.input.poll_recv(context) {
            Poll::Ready(Some(lines)) => self.conversation.feed(&lines, false, &mut desk.tray),
            Poll::Ready(None) => return Err(CloseReason::Finished),
            Poll::Pending => {
                if self.conversation.session.hub.phase() == Phase::Draining {
                    self.ends.is_reading = false;
                    self.conversation.session.stop_reading();
                }
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Hands over a round's pieces for as long as there is room or, with `is_last`, regardless of that.
    fn write(&mut self, mut round: Round, is_last: bool) {
        let (session, Ends { pipe, room, .. }) = (&self.conversation.session, &self.ends);
        let scale = if session.needs_short_pipe() { PIPE_BYTES / SHORT_PIPE_BYTES } else { 1 };
        while let Some(piece) = session.take(&mut round) {
            let bytes = weight(&piece.content).saturating_mul(scale as usize).min(PIPE_BYTES as usize) as u32;
            let permit = room.clone().try_acquire_many_owned(bytes).ok();
            if permit.is_none() && !is_last {
                session.put_back(piece);
                // Waiting for a good deal saves waking for each piece.
                let wait = room.clone().acquire_many_owned(bytes.max(8 * SLICE_BYTES as u32));
                self.wait = Some(Box::pin(async { drop(wait.await) }));
                break;
            }
            let _it_has_gone = pipe.output.send((hand(&piece.content, &session.hub.broker.lane_names), permit));
            session.written(std::iter::once(piece));
        }
        session.end_round(self.wait.is_some(), 0);
    }

    async fn end(mut self, reason: CloseReason) {
        self.conversation.stop().await;
        let session = &self.conversation.session;
        let last_line = if reason == CloseReason::Overflow { Some(overflow()) } else { session.stream_failure() };
        if let Some(failure) = last_line {
            session.end_subscriptions(GapReason::Disconnected).await;
            session.abandon(GapReason::Disconnected);
            session.reply(failure.encode());
        } else if reason == CloseReason::Shutdown {
            session.end_subscriptions(GapReason::Shutdown).await;
        }
        // What is queued is bounded, and outlives the daemon, so a shutdown need not wait for the client.
        while !self.ends.pipe.output.is_closed() && self.conversation.session.has_output() {
            self.wait = None;
            self.write(self.conversation.session.begin_round(), true);
            tokio::task::yield_now().await;
        }
        self.conversation.session.close(reason).await;
    }
}

impl Carrier for Inside {
    fn conversation(&mut self) -> &mut Conversation {
        &mut self.conversation
    }

    fn listen(&mut self, desk: &mut Desk, context: &mut Context<'_>) -> Result<bool, CloseReason> {
        self.conversation.session.reason_to_end().map_or(Ok(()), Err)?;
        match self.conversation.poll_resume(context, &mut desk.tray) {
            Poll::Ready(Readiness::Hungry) if self.ends.is_reading => self.read(desk, context),
            Poll::Ready(Readiness::Hungry) => Ok(false),
            waiting => Ok(waiting.is_ready()),
        }
    }

    fn speak(&mut self, mut more: bool, _: &mut Desk, context: &mut Context<'_>) -> Poll<Turn> {
        if self.gone.as_mut().is_none_or(|gone| gone.as_mut().poll(context).is_ready()) {
            // What it has sent is still carried out, but no command waits for its sake.
            self.gone = None;
            self.conversation.session.hang_up();
            self.conversation.session.discard_output();
        }
        self.waker.get_or_insert_with(|| context.waker().clone()).clone_from(context.waker());
        self.wait.take_if(|wait| wait.as_mut().poll(context).is_ready());
        if self.wait.is_none() && self.conversation.session.needs_round() {
            self.write(self.conversation.session.begin_round(), false);
            // A new wait has to be polled.
            more |= self.wait.is_some() || self.conversation.session.has_more();
        }
        let session = &self.conversation.session;
        match session.verdict() {
            Some(reason) => Poll::Ready(Turn::Exit(Exit::End(reason))),
            None if more => Poll::Ready(Turn::Yield),
            None => {
                session.watch(context.waker());
                Poll::Pending
            }
        }
    }
}

impl Express for Inside {
    fn write_due(&mut self) {
        if self.conversation.session.may_write() {
            self.write(Round::DUE, false);
            // Its task must poll a new wait.
            self.wait.as_ref().and(self.waker.as_ref()).into_iter().for_each(Waker::wake_by_ref);
        }
    }
}
