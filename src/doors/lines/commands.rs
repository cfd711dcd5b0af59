//! What each command does.

use std::sync::Arc;
use std::time::Duration;

use super::conversation::Task;
use crate::broker::{Count, Edition, Proof, Session};
use crate::doors::Services;
use crate::federation::Admitted;
use crate::multicast::Seat;
use crate::protocol::{self, Command, ErrorCode, Failure, Greeting, Hello, Nak, Reply, Verb};

/// What the protocol keeps of a connection.
pub(super) struct Setting {
    /// Over UDP a client repeats what it has had no answer to.
    pub(super) may_repeat: bool,
    /// The number of the line in hand.
    pub(super) line: u64,
    pub(super) heartbeat: Option<Duration>,
    /// What the carrier has yet to send again.
    pub(super) naks: Vec<Nak>,
    /// `None` unless the connection is a stream socket.
    pub(super) services: Option<Arc<Services>>,
    /// It is about to leave this door.
    pub(super) link: Option<Box<Admitted>>,
    /// Once it has been granted multicast.
    pub(super) seat: Option<Arc<Seat>>,
}

/// How a command goes on. Where it gives no reply, the session has queued it.
pub(super) enum Outcome {
    Done(Option<Vec<u8>>),
    /// It changes nothing of the session, and may be given up.
    Gathering(Task<Vec<u8>>),
    Changing(Task<Option<Vec<u8>>>),
    /// It goes on in [`log_in`].
    Verifying(Task<Box<Login>>),
}

/// What has come of a password, and the rest of its `HELLO`.
pub(super) struct Login(Result<Proof, Failure>, Hello);

pub(super) fn log_in(
    Login(proof, hello): Login,
    session: &mut Session,
    setting: &mut Setting,
) -> Result<Outcome, Failure> {
    session.log_in(proof?)?;
    let edition = session.hub.broker.edition();
    execute(Command::Hello(hello), session, setting, &edition)
}

/// `edition` was in force when the command was read.
pub(super) fn execute(
    command: Command,
    session: &mut Session,
    setting: &mut Setting,
    edition: &Edition,
) -> Result<Outcome, Failure> {
    let line = setting.line;
    let verb = command.verb();
    let refuse = move |failure: Failure| failure.of(verb).at(line).encode();
    let answer = move |outcome: Result<Reply, Failure>| Some(outcome.map_or_else(refuse, |reply| reply.encode()));
    let reply = match command {
        Command::Hello(mut hello) => {
            let login = hello.user.clone().zip(hello.password.take());
            if let Some(proof) = login.and_then(|(user, password)| session.verify(user, password)) {
                return Ok(Outcome::Verifying(Box::pin(async { Box::new(Login(proof.await, hello)) })));
            }
            session.check_user(hello.user.as_deref())?;
            let stream = hello.stream.take();
            let has_interest = hello.interest;
            if let Some(key) = stream.as_ref().map(|_| "stream").or(has_interest.then_some("interest")) {
                if setting.may_repeat {
                    return Err(Failure::new(
                        ErrorCode::BadCommand,
                        format!("`{key}` needs a connection that loses no line; use TCP, or a reliable session"),
                    ));
                }
                session.check_publish()?;
            }
            let greeting = greet(hello, session, setting)?;
            let interest = has_interest.then(|| session.take_interest()).transpose()?;
            let opened = stream.map(|id| session.open_stream(&id)).transpose()?;
            return Ok(Outcome::Changing(Box::pin(async move {
                let count = match opened {
                    Some(opened) => opened.await.map(Some),
                    None => Ok(None),
                };
                let greet = |count: Option<Count>| {
                    let (taken, rejected) = count.map(|count| (count.lines, count.rejected)).unzip();
                    Reply::Hello(Greeting { taken, rejected, ..greeting })
                };
                let first = match interest {
                    Some(interest) => interest.await,
                    None => None,
                };
                answer(count.map(greet)).map(|reply| [reply, first.unwrap_or_default()].concat())
            })));
        }
        Command::Sub(spec) => {
            let opening = |subscribed| Reply::Sub(subscribed).encode();
            let reply = move |outcome: Result<(), Failure>| outcome.err().map(refuse);
            let Some(services) = setting.services.as_ref().filter(|_| spec.casting.is_some()) else {
                return Ok(changing(session.subscribe(*spec, edition, opening)?, reply));
            };
            let seating = (&mut setting.seat, services.multicast.as_ref());
            return Ok(changing(Seat::subscribe(seating, session, (*spec, edition), opening)?, reply));
        }
        Command::Unsub(id) => {
            return Ok(changing(Seat::unsubscribe(setting.seat.as_ref(), session, &id)?, move |()| {
                answer(Ok(Reply::Unsub { id }))
            }));
        }
        Command::Sync(canvass) => {
            return Ok(changing(session.sync(canvass), move |synced| answer(synced.map(Reply::Sync))));
        }
        Command::Members => Reply::Members(session.members()),
        Command::Ack { id, seq } => session.acknowledge(&id, seq).map(|()| Reply::Ack { id, seq })?,
        Command::Pull { id, max, wait } => {
            let pulled = session.pull(&id, (max, wait), std::future::pending())?;
            return Ok(changing(pulled, move |count| answer(Ok(Reply::Pull { id, count }))));
        }
        Command::Latest(question) => Reply::Latest(session.latest(&question)?),
        Command::Durables => Reply::Durables { durables: session.durables()? },
        Command::Forget { durable, user } => {
            let forgotten = session.forget(&durable, user.as_deref())?;
            return Ok(changing(forgotten, move |outcome| answer(outcome.map(|()| Reply::Forget { durable }))));
        }
        Command::Pause(id) => session.pause(&id).map(|()| Reply::Pause { id })?,
        Command::Resume(id) => {
            return session.resume(&id, Reply::Resume { id: id.clone() }.encode()).map(|()| Outcome::Done(None));
        }
        Command::Catalogue(query) => {
            let reply = session.catalogue(query);
            return Ok(Outcome::Gathering(Box::pin(async move { reply.await.unwrap_or_else(refuse) })));
        }
        Command::Register(declarations) => {
            let registered = session.register(declarations);
            return Ok(changing(registered, move |outcome| answer(outcome.map(|changed| Reply::Register { changed }))));
        }
        Command::Unregister(tree, name) => {
            return Ok(changing(session.unregister(tree, &name), move |outcome| {
                answer(outcome.map(|_| Reply::Unregister))
            }));
        }
        Command::Interest(version) => Reply::Interest { version: session.confirm_interest(version)? },
        Command::Nak(nak) if setting.may_repeat && session.is_reliable(&nak.id)? => {
            let id = nak.id.clone();
            setting.naks.push(nak);
            Reply::Nak { id }
        }
        Command::Nak(_) => {
            let message = "only a subscription with `reliable = true`, in a plain UDP session, takes a NAK";
            return Err(Failure::new(ErrorCode::BadCommand, message));
        }
        Command::Link(request) => {
            let unfit = || Failure::new(ErrorCode::BadCommand, "LINK needs a stream socket, or a reliable UDP session");
            let federation = &setting.services.as_ref().ok_or_else(unfit)?.federation;
            setting.link = Some(Box::new(federation.admit(*request, session)?));
            return Ok(Outcome::Done(None));
        }
        Command::Ping => Reply::Ping,
        Command::Status(limit) => {
            let status = session.status(limit);
            return Ok(Outcome::Gathering(Box::pin(async move { Reply::Status(Box::new(status.await)).encode() })));
        }
        Command::Reload => {
            let outcome = session.hub.broker.request_reload();
            let reply = async move { outcome.await.map_or_else(refuse, |done| Reply::Reload(done).encode()) };
            return Ok(Outcome::Gathering(Box::pin(reply)));
        }
        Command::Explain(question) => {
            let explanation = session.hub.broker.explain(&question);
            Reply::Explain(Box::new(
                explanation.map_err(|problem| Failure::new(ErrorCode::BadRule, problem.one_line()))?,
            ))
        }
    };
    Ok(Outcome::Done(Some(reply.encode())))
}

fn changing<T>(
    change: impl Future<Output = T> + 'static,
    reply: impl FnOnce(T) -> Option<Vec<u8>> + 'static,
) -> Outcome {
    Outcome::Changing(Box::pin(async move { reply(change.await) }))
}

fn greet(hello: Hello, session: &mut Session, setting: &mut Setting) -> Result<Greeting, Failure> {
    let broker = session.hub.broker.clone();
    let named = hello.lane.map(|name| broker.lanes.find(&name, 0..0)).transpose();
    let lane =
        session.choose_lane(named.map_err(|problem| Failure::from_problem(&problem, Verb::Hello))?, hello.deadline)?;
    if !(session.is_unused() || (setting.may_repeat && lane == session.inlet().lane)) {
        return Err(Failure::new(ErrorCode::BadCommand, "HELLO must come before any event or subscription"));
    }
    session.declare(lane, hello.rate)?;
    hello.name.into_iter().for_each(|name| session.set_name(name));
    setting.heartbeat = hello.heartbeat.or(setting.heartbeat);
    session.introduce();
    Ok(Greeting {
        protocol: protocol::VERSION,
        version: env!("CARGO_PKG_VERSION").to_owned(),
        lane: broker.lanes[lane].name.clone(),
        epoch: broker.epoch().to_owned(),
        limits: broker.limits.event,
        journal: broker.has_journal(),
        unavailable: broker.check_serving().err().map(|failure| failure.message),
        user: session.user().map(str::to_owned),
        taken: None,
        rejected: None,
    })
}
