//! Server-Sent Events. A task on a lane writes them, and the connection's thread only passes them on.

use std::io::Write;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use hyper::header::HeaderValue;
use tokio::sync::{mpsc, oneshot};

use super::answer::{Body, Outcome, Trouble, typed};
use super::parameters::Parameters;
use super::position::Position;
use super::wish::{Start, Wish, unstored};
use crate::broker::{CloseReason, Content, Item, Label, Phase, Purpose, Round, Run, Session, Visitor};
use crate::doors::lines::{overflow, write_run};
use crate::event::{Micros, Seq};
use crate::protocol::{Envelope, ErrorCode, Failure, Gap, GapReason, Subscribed, write_gap};

const PART_BYTES: usize = 32 << 10;
/// So that proxies keep the stream open, and a client that has gone is noticed.
const QUIET: Duration = Duration::from_secs(15);
/// What `sample` has left out is told after this long, if no event follows.
const SKIPPING: Duration = Duration::from_millis(250);
/// How long a stream that is being ended has to take its last events.
const FAREWELL: Duration = Duration::from_secs(5);

/// Lets so many events a second through, and a second's worth at once.
struct Sample {
    spacing: Micros,
    paid_until: Micros,
    skipped: u64,
}

struct Writer {
    /// If events have an `id`.
    epoch: Option<String>,
    sample: Option<Sample>,
    envelope: Envelope,
    lines: Vec<u8>,
    out: Vec<u8>,
}

pub(super) async fn stream(visitor: &Visitor, parameters: &Parameters, position: Option<Position>) -> Outcome {
    let wish = Wish::read(parameters, position.as_ref())?;
    let sample = parameters.get("sample", |item| item.integer(1..=1_000_000))?;
    let sample =
        sample.map(|rate| Sample { spacing: Micros(1_000_000 / rate as i64), paid_until: Micros(0), skipped: 0 });
    let lane = visitor.choose_lane(parameters.text("lane")?, Purpose::Consuming)?;
    let ((opened, opening), (sender, parts)) = (oneshot::channel(), mpsc::channel(2));
    visitor.open_session((parameters.name()?, lane), true, |mut session| async move {
        let outcome = wish.subscribe(&mut session, position.as_ref()).await;
        let reason = match (outcome.is_ok(), opened.send(outcome)) {
            (true, Ok(())) => {
                let epoch = wish.is_resumable.then(|| session.hub.broker.epoch().to_owned());
                let mut writer =
                    Writer { epoch, sample, envelope: Envelope::default(), lines: Vec::new(), out: Vec::new() };
                writer.open(&session, position.as_ref());
                let reason = writer.pump(&mut session, &sender).await;
                writer.finish(&mut session, reason, &sender).await;
                reason
            }
            _ => session.verdict().unwrap_or(CloseReason::Finished),
        };
        session.close(reason).await;
    })?;
    opening.await.map_err(Trouble::stopping)??;
    let mut answer = typed("text/event-stream", Body::Stream(parts));
    answer.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    Ok(answer)
}

impl Sample {
    /// How many of `count` events may pass `now`.
    fn admit(&mut self, count: u64, now: Micros) -> u64 {
        self.paid_until = self.paid_until.max(now.minus(Micros(1_000_000)));
        let passed = count.min((now.minus(self.paid_until).0 / self.spacing.0) as u64);
        self.paid_until = self.paid_until.plus(Micros(self.spacing.0 * passed as i64));
        passed
    }
}

impl Writer {
    fn open(&mut self, session: &Session, position: Option<&Position>) {
        self.out.extend_from_slice(b"retry: 1000\n");
        self.sample.iter_mut().for_each(|sample| sample.paid_until = Micros(i64::MIN));
        match self.epoch.is_some().then(|| Start::take(session, position)) {
            Some(Start { gap: Some(gap), seq }) => self.gap("1", &gap, seq),
            start => {
                start.inspect(|start| self.id(start.seq));
                self.out.push(b'\n');
            }
        }
    }

    fn id(&mut self, seq: Seq) {
        if let Some(epoch) = &self.epoch {
            writeln!(self.out, "id: {}-{epoch}", seq.0).expect("a vector takes every write");
        }
    }

    /// `line` ends with its line break.
    fn event(&mut self, name: &str, line: &[u8]) {
        [b"event: ", name.as_bytes(), b"\ndata: ", line, b"\n"]
            .into_iter()
            .for_each(|part| self.out.extend_from_slice(part));
    }

    /// A client that has seen it goes on `after` that.
    fn gap(&mut self, id: &str, gap: &Gap, after: Seq) {
        let mut line = Vec::new();
        write_gap(&mut line, id, gap);
        self.id(after);
        self.event("gap", &line);
    }

    fn tell_of_skipped(&mut self) {
        if let Some(count @ 1..) = self.sample.as_mut().map(|sample| std::mem::take(&mut sample.skipped)) {
            self.event("skipped", format!("{{\"count\":{count}}}\n").as_bytes());
        }
    }

    fn run(&mut self, label: &Label, run: &Run, session: &Session) {
        let broker = &session.hub.broker;
        let passed = self.sample.as_mut().map_or(run.count(), |sample| sample.admit(run.count(), broker.now()));
        if let Some(shown) = run.clone().split(passed as usize).0 {
            self.tell_of_skipped();
            let mut lines = std::mem::take(&mut self.lines);
            write_run(label, &shown, None, &broker.lane_names, &mut self.envelope, &mut lines);
            for (line, delivery) in lines.split_inclusive(|&byte| byte == b'\n').zip(shown.deliveries()) {
                self.id(delivery.seq);
                [b"data: ", line, b"\n"].into_iter().for_each(|part| self.out.extend_from_slice(part));
            }
            lines.clear();
            lines.shrink_to(PART_BYTES);
            self.lines = lines;
        }
        self.sample.iter_mut().for_each(|sample| sample.skipped += run.count() - passed);
    }

    /// Writes what is queued, until there is a part's worth.
    fn fill(&mut self, session: &Session) {
        while self.out.len() < PART_BYTES
            && !session.hub.is_slice_over()
            && let Some(piece) = session.take(&mut Round::Pieces(1))
        {
            match &piece.content {
                Content::Reply(line) if line.starts_with(br#"{"ok""#) => {
                    if let Ok(reply) = serde_json::from_slice::<Subscribed>(line)
                        && let Some(gap) = unstored(&reply)
                    {
                        self.gap(&reply.id, &gap, reply.seq);
                    }
                }
                Content::Reply(line) => self.event("notice", line),
                Content::Delivery(label, Item::Gap(gap)) => self.gap(&label.id, gap, gap.last),
                Content::Delivery(label, Item::Run(run)) => self.run(label, run, session),
            }
            session.written(std::iter::once(piece));
        }
    }

    /// Hands over what has been written. False if that has to wait.
    fn send(&mut self, session: &Session, sender: &mpsc::Sender<Bytes>) -> bool {
        if let Some(permit) = sender.try_reserve().ok().filter(|_| !self.out.is_empty()) {
            permit.send(std::mem::take(&mut self.out).into());
        }
        session.end_round(!self.out.is_empty(), self.out.len());
        self.out.is_empty()
    }

    async fn pump(&mut self, session: &mut Session, sender: &mpsc::Sender<Bytes>) -> CloseReason {
        let mut spoken = tokio::time::Instant::now();
        loop {
            session.review();
            if let Some(reason) = session.reason_to_end().or(sender.is_closed().then_some(CloseReason::Vanished)) {
                return reason;
            }
            self.fill(session);
            spoken = if self.out.is_empty() { spoken } else { tokio::time::Instant::now() };
            let is_free = self.send(session, sender);
            let is_skipping = self.sample.as_ref().is_some_and(|sample| sample.skipped > 0);
            let work = session.attend(|session, _| {
                session.review();
                if (is_free && session.needs_round()) || session.reason_to_end().is_some() {
                    Poll::Ready(())
                } else {
                    Poll::Pending
                }
            });
            tokio::select! {
                biased;
                () = tokio::time::sleep_until(spoken + if is_skipping { SKIPPING } else { QUIET }), if is_free => {
                    self.tell_of_skipped();
                    self.out.extend_from_slice(if is_skipping { b"" } else { b":\n\n" });
                }
                () = work => {}
                _ = sender.reserve(), if !is_free => {}
                () = sender.closed() => {}
            }
            session.hub.take_turns().await;
        }
    }

    /// Says what it will not get, and why.
    async fn finish(&mut self, session: &mut Session, reason: CloseReason, sender: &mpsc::Sender<Bytes>) {
        let (failure, gap) = match reason {
            CloseReason::Shutdown => {
                (Some(Failure::new(ErrorCode::Unavailable, "the daemon is stopping")), GapReason::Shutdown)
            }
            CloseReason::Overflow => (Some(overflow()), GapReason::Disconnected),
            CloseReason::Unavailable => (session.stream_failure(), GapReason::Disconnected),
            _ => (session.barrier(), GapReason::Disconnected),
        };
        let (Some(failure), hub) = (failure, session.hub.clone()) else { return };
        // A gap would move its place past events that any node can still give it.
        let is_resumed = reason == CloseReason::Unavailable && self.epoch.is_some();
        let ended = session.end_subscriptions(gap);
        session.drive(ended).await;
        (reason != CloseReason::Shutdown).then(|| session.abandon(gap));
        let flush = async {
            while !is_resumed && session.has_output() && sender.reserve().await.is_ok() {
                self.fill(session);
                self.send(session, sender);
                hub.take_turns().await;
            }
            self.tell_of_skipped();
            self.event("closing", &failure.encode());
            for last in [std::mem::take(&mut self.out).into(), Bytes::new()] {
                let _it_has_gone = sender.send(last).await;
            }
            // The process may end with this session. The connection writes in the turn in which it lets go of the body.
            sender.closed().await;
            let _or_it_has_ended = hub.broker.observatory.run(async { Ok(()) }).await;
        };
        tokio::select! {
            biased;
            () = flush => {}
            () = tokio::time::sleep(FAREWELL) => {}
            () = hub.reached(Phase::Abandoning) => {}
        }
    }
}
