//! Carries out one client's lines, in order, whatever brought them.

use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;

use super::commands::{self, Login, Outcome, Setting};
use super::probation::Probation;
use crate::broker::{Halt, Hub, Packed, Session, WorkerId};
use crate::doors::Services;
use crate::doors::desk::{Tray, remainder};
use crate::expr::Vocabulary;
use crate::federation::Admitted;
use crate::ingest::{Frame, Framer, Framing, Refusal};
use crate::multicast::Seat;
use crate::protocol::{Command, Failure, Line, Nak, Verb};

pub(super) type Task<T> = Pin<Box<dyn Future<Output = T>>>;

/// What a conversation takes with it to another thread.
pub(crate) struct Progress {
    framer: Framer,
    /// Input that has arrived and has had to wait.
    backlog: Bytes,
    /// The input ends after the backlog, and a last line without a break counts.
    is_ending: bool,
    setting: Setting,
    /// Until it has logged in.
    probation: Option<Box<Probation>>,
}

/// What is carried out before any more input.
enum Held {
    Command(Vec<u8>),
    Event(Vec<u8>),
    Login(Box<Login>),
}

/// Why later lines cannot be carried out yet.
enum Pause {
    /// This event waits until its supplier may go on.
    Event(Vec<u8>, Task<()>),
    /// This command waits until a cluster has the events before it.
    Command(Vec<u8>, Task<()>),
    /// For a line that has to be gathered.
    Reply(Task<Vec<u8>>),
    /// For another thread's part in a change, and then perhaps a reply. It must not be given up.
    Change(Task<Option<Vec<u8>>>),
    /// For a password to be checked.
    Login(Task<Box<Login>>),
}

pub(crate) enum Readiness {
    /// All input so far is dealt with.
    Hungry,
    /// Some was dealt with; others should have a turn now.
    Busy,
}

pub(crate) struct Conversation {
    pub(crate) session: Session,
    progress: Progress,
    pause: Option<Pause>,
}

/// One pass over some input.
struct Pass<'a> {
    session: &'a mut Session,
    setting: &'a mut Setting,
    tray: &'a mut Tray,
    /// How many events the tray may have before the session is asked again.
    cleared: usize,
    /// The slice is over, or the session must first see to its lanes.
    must_stop: bool,
}

impl Progress {
    /// `may_repeat` if the client sends again what it has had no answer to.
    pub(crate) fn new(hub: &Hub, may_repeat: bool) -> Self {
        let framer = Framer::new(Framing::Lines, hub.broker.limits.line_bytes());
        Self {
            framer,
            backlog: Bytes::new(),
            is_ending: false,
            setting: Setting {
                may_repeat,
                line: 0,
                heartbeat: None,
                naks: Vec::new(),
                services: None,
                link: None,
                seat: None,
            },
            probation: None,
        }
    }

    /// For a stream socket.
    pub(super) fn with_services(mut self, services: Arc<Services>) -> Self {
        self.setting.services = Some(services);
        self
    }

    pub(super) fn take_link(&mut self) -> Option<Box<Admitted>> {
        self.setting.link.take()
    }
}

impl Conversation {
    pub(crate) fn open(hub: &Rc<Hub>, session: Packed, mut progress: Progress) -> Self {
        let session = session.open(hub);
        progress.probation = session.is_stranger().then(Box::default);
        Self { session, progress, pause: None }
    }

    /// The thread that it should move to now, if any.
    #[inline]
    pub(crate) fn destination(&self) -> Option<WorkerId> {
        let own = self.progress.setting.link.as_ref().map(|_| self.session.hub.worker);
        self.pause.is_none().then(|| self.session.destination().or(own))?
    }

    pub(crate) fn pack(self) -> (Packed, Progress) {
        (self.session.pack(), self.progress)
    }

    /// Takes no more input, and sees a change that has begun to its end.
    pub(crate) async fn stop(&mut self) {
        self.session.stop_reading();
        if let Some(Pause::Change(change)) = self.pause.take() {
            change.await.into_iter().for_each(|reply| self.session.reply(reply));
        }
    }

    pub(super) fn heartbeat(&self) -> Option<Duration> {
        self.progress.setting.heartbeat
    }

    #[inline]
    pub(super) fn seat(&self) -> Option<&Seat> {
        self.progress.setting.seat.as_deref()
    }

    pub(super) fn take_naks(&mut self) -> Vec<Nak> {
        std::mem::take(&mut self.progress.setting.naks)
    }

    /// Whether any input is still to be carried out.
    pub(crate) fn is_behind(&self) -> bool {
        self.pause.is_some() || !self.progress.backlog.is_empty() || self.progress.is_ending
    }

    /// Takes new input; the conversation must not be [behind](Self::is_behind). `is_ending` after
    /// a clean close, and for each datagram.
    pub(crate) fn feed(&mut self, mut input: &[u8], is_ending: bool, tray: &mut Tray) {
        self.progress.is_ending = is_ending;
        self.carry_out(None, &mut input, tray);
        self.progress.backlog = remainder(&Bytes::new(), input);
    }

    /// Goes on with whatever had to wait.
    pub(crate) fn poll_resume(&mut self, context: &mut Context<'_>, tray: &mut Tray) -> Poll<Readiness> {
        self.session.review();
        self.progress.probation.take_if(|_| !self.session.is_stranger());
        if let Some(probation) = &mut self.progress.probation {
            probation.watch(&mut self.session, context);
        }
        if self.pause.is_none()
            && let Some(change) = self.session.follow_rules()
        {
            self.pause = Some(Pause::Change(Box::pin(async {
                change.await;
                None
            })));
        }
        if !self.is_behind() && !self.session.is_unsettled() {
            return Poll::Ready(Readiness::Hungry);
        }
        let (held, reply) = match &mut self.pause {
            Some(Pause::Event(event, wait)) => {
                std::task::ready!(wait.as_mut().poll(context));
                (Some(Held::Event(std::mem::take(event))), None)
            }
            Some(Pause::Command(line, wait)) => {
                std::task::ready!(wait.as_mut().poll(context));
                (Some(Held::Command(std::mem::take(line))), None)
            }
            Some(Pause::Reply(reply)) => (None, Some(std::task::ready!(reply.as_mut().poll(context)))),
            Some(Pause::Change(change)) => (None, std::task::ready!(change.as_mut().poll(context))),
            Some(Pause::Login(login)) => (Some(Held::Login(std::task::ready!(login.as_mut().poll(context)))), None),
            None => (None, None),
        };
        reply.into_iter().for_each(|reply| self.session.reply(reply));
        self.session.hub.exclude_from_costs();
        let backlog = std::mem::take(&mut self.progress.backlog);
        let mut input = &*backlog;
        self.carry_out(held, &mut input, tray);
        self.progress.backlog = remainder(&backlog, input);
        Poll::Ready(Readiness::Busy)
    }

    /// Leaves in `input` what must wait.
    fn carry_out(&mut self, held: Option<Held>, input: &mut &[u8], tray: &mut Tray) {
        let Progress { framer, is_ending, setting, probation, .. } = &mut self.progress;
        let must_stop = self.session.is_unsettled();
        let mut pass = Pass { session: &mut self.session, setting, tray, cleared: 0, must_stop };
        self.pause = match held {
            Some(Held::Event(event)) => {
                pass.cleared = pass.session.clearance().unwrap_or(1);
                pass.add(&event);
                None
            }
            Some(Held::Command(line)) => pass.command(&line),
            Some(Held::Login(login)) => {
                let outcome = commands::log_in(*login, pass.session, pass.setting);
                pass.follow(Verb::Hello, outcome)
            }
            None => None,
        };
        if let Some(probation) = probation.as_mut().filter(|_| pass.session.is_stranger()) {
            self.pause = pass.on_probation(probation, framer, input);
        }
        while self.pause.is_none() && !pass.must_stop {
            if let Some(frame) = framer.next(input) {
                self.pause = pass.line(frame);
                continue;
            }
            if std::mem::take(is_ending) {
                self.pause = framer.finish().and_then(|last| {
                    pass.session.expect_cut_line();
                    pass.line(Frame::Whole(last))
                });
            }
            break;
        }
        pass.submit();
    }
}

impl Pass<'_> {
    /// Goes through `input` for a client that has not logged in, and no further than that may.
    #[cold]
    fn on_probation(&mut self, probation: &mut Probation, framer: &mut Framer, input: &mut &[u8]) -> Option<Pause> {
        while !input.is_empty() && !self.must_stop {
            let mut allowed = &input[..input.len().min(probation.room())];
            let length = allowed.len();
            let pause = framer.next(&mut allowed).and_then(|frame| self.line(frame));
            *input = &input[length - allowed.len()..];
            probation.count(length - allowed.len(), self.session);
            self.must_stop |= !self.session.is_stranger();
            if pause.is_some() {
                return pause;
            }
        }
        None
    }

    #[inline]
    fn line(&mut self, frame: Frame<'_>) -> Option<Pause> {
        self.setting.line += 1;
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
        if self.cleared == 0 {
            if let Err(failure) = self.session.check_publish() {
                self.reject(failure);
                return None;
            }
            match self.session.clearance() {
                Ok(events) => self.cleared = events,
                Err(Halt::Wait(wait)) => return Some(Pause::Event(json.to_vec(), wait)),
                Err(Halt::Refused(_)) if self.session.break_stream() => {
                    self.must_stop = true;
                    return None;
                }
                Err(Halt::Refused(failure)) => {
                    self.reject(failure);
                    return None;
                }
                Err(Halt::OverRate) => {
                    self.session.reject_over_rate();
                    self.session.hub.exclude_from_costs();
                    return None;
                }
            }
        }
        self.add(json);
        None
    }

    #[inline]
    fn add(&mut self, json: &[u8]) {
        match self.tray.add_json(json, (&self.session.hub, self.session.inlet())) {
            Ok(()) if self.tray.is_full(self.cleared) => {
                self.submit();
                self.must_stop |= self.session.hub.is_slice_over();
            }
            Ok(()) => {}
            Err(refusal) => self.reject(refusal.into()),
        }
    }

    fn submit(&mut self) {
        self.session.submit(&mut self.tray.intake);
        self.cleared = 0;
    }

    #[cold]
    fn reject(&mut self, failure: Failure) {
        self.session.reject(&failure.message);
        self.fail(failure);
    }

    fn fail(&mut self, failure: Failure) {
        // So that what a connection is sent does not depend on where its reads ended.
        self.submit();
        self.session.reply(failure.at(self.setting.line).encode());
        self.after_answer();
    }

    fn after_answer(&mut self) {
        self.session.hub.exclude_from_costs();
        self.must_stop |= self.session.hub.is_slice_over() || self.session.is_unsettled();
        self.must_stop |= self.session.barrier().is_some() || self.setting.link.is_some();
    }

    #[inline(never)]
    fn command(&mut self, line: &[u8]) -> Option<Pause> {
        self.submit();
        if let Ok((verb, _)) = Verb::split(line) {
            if let Err(failure) = self.session.check_verb(verb) {
                return self.follow(verb, Err(failure));
            }
            if !matches!(verb, Verb::Sync | Verb::Ping)
                && let Some(wait) = self.session.catch_up_with_events()
            {
                return Some(Pause::Command(line.to_vec(), Box::pin(wait)));
            }
        }
        let broker = &self.session.hub.broker;
        let edition = broker.edition();
        let vocabulary = Vocabulary::new(broker.limits.expression_bytes, Some(&edition.environment.lists));
        let command = match Command::parse(line, &vocabulary) {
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
        let outcome = commands::execute(command, self.session, self.setting, &edition);
        self.follow(verb, outcome)
    }

    /// Answers a command, or tells what that waits for.
    fn follow(&mut self, verb: Verb, outcome: Result<Outcome, Failure>) -> Option<Pause> {
        let reply = match outcome {
            Ok(Outcome::Done(reply)) => reply,
            Ok(Outcome::Verifying(login)) => return Some(Pause::Login(login)),
            Ok(Outcome::Gathering(reply)) => return Some(Pause::Reply(reply)),
            // Most need no other thread. The rest are polled again in the next turn.
            Ok(Outcome::Changing(mut change)) => match change.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(reply) => reply,
                Poll::Pending => return Some(Pause::Change(change)),
            },
            Err(failure) => Some(failure.of(verb).at(self.setting.line).encode()),
        };
        reply.into_iter().for_each(|reply| self.session.reply(reply));
        self.after_answer();
        None
    }
}
