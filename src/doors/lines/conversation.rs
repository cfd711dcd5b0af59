//! Carries out one client's lines, in order, whatever brought them.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};

use crate::broker::{Hub, Pace, Packed, Session};
use crate::doors::desk::Tray;
use crate::engine::RuleSet;
use crate::event::LaneId;
use crate::expr::Vocabulary;
use crate::ingest::{Frame, Framer, Framing, Refusal};
use crate::protocol::{self, Command, ErrorCode, Failure, Greeting, Hello, Line, Reply, Verb};

/// Lines that are answered between two chances for other work.
const SLICE_REPLIES: u32 = 64;
/// A command that takes this long, as compiling a regex can, ends its slice.
const SLOW_COMMAND: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Carrier {
    Stream,
    Datagrams,
}

/// What a conversation takes with it to another thread.
pub(super) struct Progress {
    framer: Framer,
    /// Input that has arrived and has had to wait.
    backlog: Bytes,
    /// The input ends after the backlog, and a last line without a break counts.
    is_ending: bool,
    state: LineState,
}

struct LineState {
    carrier: Carrier,
    number: u64,
    heartbeat: Option<Duration>,
}

/// Why later lines cannot be carried out yet.
enum Pause {
    /// This event waits for its lane's gate.
    Gate(Vec<u8>, Pin<Box<dyn Future<Output = ()>>>),
    Reply(Pin<Box<dyn Future<Output = Vec<u8>>>>),
    /// `HELLO` has asked for this lane.
    Move(LaneId),
}

pub(super) enum Readiness {
    /// All input so far is dealt with.
    Hungry,
    /// Some was dealt with; others should have a turn now.
    Busy,
    Moving(LaneId),
}

pub(super) struct Conversation {
    pub(super) session: Session,
    progress: Progress,
    pause: Option<Pause>,
}

/// One pass over some input.
struct Pass<'a> {
    session: &'a mut Session,
    state: &'a mut LineState,
    tray: &'a mut Tray,
    /// Events are known to be welcome, until the next command.
    may_publish: bool,
    replies: u32,
}

impl Progress {
    pub(super) fn new(hub: &Hub, carrier: Carrier) -> Self {
        let framer = Framer::new(Framing::Lines, hub.broker.limits.line_bytes());
        Self {
            framer,
            backlog: Bytes::new(),
            is_ending: false,
            state: LineState { carrier, number: 0, heartbeat: None },
        }
    }
}

impl Conversation {
    pub(super) fn open(hub: &Rc<Hub>, session: Packed, progress: Progress) -> Self {
        Self { session: session.open(hub), progress, pause: None }
    }

    pub(super) fn pack(self) -> (Packed, Progress) {
        (self.session.pack(), self.progress)
    }

    pub(super) fn heartbeat(&self) -> Option<Duration> {
        self.progress.state.heartbeat
    }

    /// Whether any input is still to be carried out.
    pub(super) fn is_behind(&self) -> bool {
        self.pause.is_some() || !self.progress.backlog.is_empty() || self.progress.is_ending
    }

    /// Takes new input; the conversation must not be [behind](Self::is_behind). `is_ending` after
    /// a clean close, and for each datagram.
    pub(super) fn feed(&mut self, mut input: &[u8], is_ending: bool, tray: &mut Tray) {
        self.progress.is_ending = is_ending;
        self.carry_out(None, &mut input, tray);
        if !input.is_empty() {
            self.progress.backlog = Bytes::copy_from_slice(input);
        }
    }

    /// Goes on with input that had to wait.
    pub(super) fn poll_resume(&mut self, context: &mut Context<'_>, tray: &mut Tray) -> Poll<Readiness> {
        if !self.is_behind() {
            return Poll::Ready(Readiness::Hungry);
        }
        let held = match &mut self.pause {
            Some(Pause::Move(lane)) => return Poll::Ready(Readiness::Moving(*lane)),
            Some(Pause::Gate(event, opened)) => {
                std::task::ready!(opened.as_mut().poll(context));
                Some(std::mem::take(event))
            }
            Some(Pause::Reply(reply)) => {
                self.session.reply(std::task::ready!(reply.as_mut().poll(context)));
                None
            }
            None => None,
        };
        let mut backlog = std::mem::take(&mut self.progress.backlog);
        let mut input = &*backlog;
        self.carry_out(held.as_deref(), &mut input, tray);
        if !input.is_empty() {
            backlog.advance(backlog.len() - input.len());
            self.progress.backlog = backlog;
        }
        Poll::Ready(Readiness::Busy)
    }

    /// Leaves in `input` what must wait.
    fn carry_out(&mut self, held: Option<&[u8]>, input: &mut &[u8], tray: &mut Tray) {
        let Progress { framer, is_ending, state, .. } = &mut self.progress;
        let mut pass = Pass { session: &mut self.session, state, tray, may_publish: held.is_some(), replies: 0 };
        self.pause = held.and_then(|event| pass.event(event));
        while self.pause.is_none() && pass.replies < SLICE_REPLIES {
            if let Some(frame) = framer.next(input) {
                self.pause = pass.line(frame);
                continue;
            }
            if std::mem::take(is_ending) {
                self.pause = framer.finish().and_then(|last| pass.line(Frame::Whole(last)));
            }
            break;
        }
        pass.submit();
    }
}

impl Pass<'_> {
    #[inline]
    fn line(&mut self, frame: Frame<'_>) -> Option<Pause> {
        self.state.number += 1;
        match frame {
            Frame::Whole(line) => match Line::classify(line) {
                Line::Event(event) => return self.event(event),
                Line::Command(command) => return self.command(command),
                Line::Blank => {}
            },
            Frame::TooLarge => self.reject(Refusal::too_large(self.session.hub.broker.limits.event).into()),
        }
        None
    }

    #[inline]
    fn event(&mut self, json: &[u8]) -> Option<Pause> {
        if !self.may_publish {
            if !self.session.may_publish() {
                let message = "a connection with a blocking subscription may not publish; use a second connection";
                self.reject(Failure::new(ErrorCode::Denied, message));
                return None;
            }
            if self.state.carrier == Carrier::Stream && !self.session.hub.is_gate_open() {
                let hub = self.session.hub.clone();
                return Some(Pause::Gate(json.to_vec(), Box::pin(async move { hub.gate_opened().await })));
            }
            self.may_publish = true;
        }
        match self.tray.add_json(json, (&self.session.hub, self.session.supplier())) {
            Ok(()) if self.tray.is_full() => self.submit(),
            Ok(()) => {}
            Err(refusal) => self.reject(refusal.into()),
        }
        None
    }

    fn submit(&mut self) {
        let pace = if self.state.carrier == Carrier::Stream { Pace::Gated(self.session.hub.lane) } else { Pace::Free };
        self.session.submit(&mut self.tray.intake, pace);
        self.may_publish = false;
    }

    #[cold]
    fn reject(&mut self, failure: Failure) {
        self.session.reject(&failure.message);
        self.fail(failure);
    }

    fn fail(&mut self, failure: Failure) {
        // So that what a connection is sent does not depend on where its reads ended.
        self.submit();
        self.replies += 1;
        self.session.reply(failure.at(self.state.number).encode());
    }

    #[inline(never)]
    fn command(&mut self, line: &[u8]) -> Option<Pause> {
        self.submit();
        let started = Instant::now();
        let broker = &self.session.hub.broker;
        let edition = broker.edition();
        let parsed =
            Command::parse(line, &Vocabulary::new(broker.limits.expression_bytes, Some(&edition.environment.lists)));
        if started.elapsed() > SLOW_COMMAND {
            self.replies = SLICE_REPLIES;
        }
        let command = match parsed {
            Ok(command) => command,
            Err(failure) => {
                // What cannot begin a verb was meant as an event, and `SYNC` should say so.
                if line.trim_ascii_start().first().is_some_and(u8::is_ascii_alphabetic) {
                    self.fail(failure);
                } else {
                    self.reject(failure);
                }
                return None;
            }
        };
        let verb = command.verb();
        self.replies += 1;
        self.execute(command, &edition.rules).unwrap_or_else(|failure| {
            self.fail(failure.of(verb));
            None
        })
    }

    fn execute(&mut self, command: Command, rules: &RuleSet) -> Result<Option<Pause>, Failure> {
        let session = &mut *self.session;
        let reply = match command {
            Command::Hello(hello) => return self.hello(hello),
            Command::Sub(spec) => Reply::Sub(session.subscribe(*spec, rules)?),
            Command::Unsub(id) => session.unsubscribe(&id).map(|()| Reply::Unsub { id })?,
            Command::Pause(id) => session.set_paused(&id, true).map(|()| Reply::Pause { id })?,
            Command::Resume(id) => {
                // Answered first, so that the reply does not wait behind all that was queued.
                session.check_id(&id)?;
                session.reply(Reply::Resume { id: id.clone() }.encode());
                return session.set_paused(&id, false).map(|()| None);
            }
            Command::Sync => Reply::Sync(session.sync()),
            Command::Ping => Reply::Ping,
            Command::Status(limit) => {
                let broker = session.hub.broker.clone();
                return Ok(Some(Pause::Reply(Box::pin(async move {
                    Reply::Status(Box::new(broker.status(limit).await)).encode()
                }))));
            }
            Command::Reload => {
                let (outcome, line) = (session.hub.broker.request_reload(), self.state.number);
                let refuse =
                    move |report| Failure::new(ErrorCode::BadConfig, report).of(Verb::Reload).at(line).encode();
                let reply = async move { outcome.await.map_or_else(refuse, |done| Reply::Reload(done).encode()) };
                return Ok(Some(Pause::Reply(Box::pin(reply))));
            }
            Command::Explain(question) => {
                let explanation = session.hub.broker.explain(&question);
                Reply::Explain(Box::new(
                    explanation.map_err(|problem| Failure::new(ErrorCode::BadRule, problem.one_line()))?,
                ))
            }
        };
        session.reply(reply.encode());
        Ok(None)
    }

    fn hello(&mut self, Hello { name, lane, heartbeat, .. }: Hello) -> Result<Option<Pause>, Failure> {
        let hub = self.session.hub.clone();
        let broker = &hub.broker;
        let lane = lane.map_or(Ok(hub.lane), |name| broker.lanes.find(&name, 0..0));
        let lane = lane.map_err(|problem| Failure::from_problem(&problem, Verb::Hello))?;
        // Over UDP a client repeats what it has had no answer to.
        let may_repeat = self.state.carrier == Carrier::Datagrams && lane == hub.lane;
        if !self.session.is_unused() && !may_repeat {
            return Err(Failure::new(ErrorCode::BadCommand, "HELLO must come before any event or subscription"));
        }
        if let Some(name) = name {
            self.session.set_name(name);
        }
        self.state.heartbeat = heartbeat.or(self.state.heartbeat);
        let greeting = Greeting {
            protocol: protocol::VERSION,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            lane: broker.lanes[lane].name.clone(),
            epoch: broker.epoch.clone(),
            limits: broker.limits.event,
        };
        self.session.reply(Reply::Hello(greeting).encode());
        Ok((lane != hub.lane).then_some(Pause::Move(lane)))
    }
}
