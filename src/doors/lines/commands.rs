//! What each command does.

use std::time::Duration;

use super::conversation::Task;
use crate::broker::{Edition, Session};
use crate::protocol::{self, Command, ErrorCode, Failure, Greeting, Hello, Reply, Verb};

/// What the protocol keeps of a connection.
pub(super) struct Setting {
    /// Over UDP a client repeats what it has had no answer to.
    pub(super) may_repeat: bool,
    /// The number of the line in hand.
    pub(super) line: u64,
    pub(super) heartbeat: Option<Duration>,
}

/// How a command goes on. Where it gives no reply, the session has queued it.
pub(super) enum Outcome {
    Done(Option<Vec<u8>>),
    /// It changes nothing of the session, and may be given up.
    Gathering(Task<Vec<u8>>),
    Changing(Task<Option<Vec<u8>>>),
}

/// `edition` was in force when the command was read.
pub(super) fn execute(
    command: Command,
    session: &mut Session,
    setting: &mut Setting,
    edition: &Edition,
) -> Result<Outcome, Failure> {
    let reply = match command {
        Command::Hello(hello) => Reply::Hello(greet(hello, session, setting)?),
        Command::Sub(spec) => {
            let change = session.subscribe(*spec, edition, |subscribed| Reply::Sub(subscribed).encode())?;
            return Ok(changing(change, |()| None));
        }
        Command::Unsub(id) => return Ok(changing(session.unsubscribe(&id)?, |()| Some(Reply::Unsub { id }))),
        Command::Sync => return Ok(changing(session.sync(), |synced| Some(Reply::Sync(synced)))),
        Command::Pause(id) => session.pause(&id).map(|()| Reply::Pause { id })?,
        Command::Resume(id) => {
            return session.resume(&id, Reply::Resume { id: id.clone() }.encode()).map(|()| Outcome::Done(None));
        }
        Command::Ping => Reply::Ping,
        Command::Status(limit) => {
            let broker = session.hub.broker.clone();
            return Ok(Outcome::Gathering(Box::pin(async move {
                Reply::Status(Box::new(broker.status(limit).await)).encode()
            })));
        }
        Command::Reload => {
            let (outcome, line) = (session.hub.broker.request_reload(), setting.line);
            let refuse = move |report| Failure::new(ErrorCode::BadConfig, report).of(Verb::Reload).at(line).encode();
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

fn changing<T>(change: impl Future<Output = T> + 'static, reply: impl FnOnce(T) -> Option<Reply> + 'static) -> Outcome {
    Outcome::Changing(Box::pin(async move { reply(change.await).map(|reply| reply.encode()) }))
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
    Ok(Greeting {
        protocol: protocol::VERSION,
        version: env!("CARGO_PKG_VERSION").to_owned(),
        lane: broker.lanes[lane].name.clone(),
        epoch: broker.epoch.clone(),
        limits: broker.limits.event,
    })
}
