//! What clients send.

use std::time::Duration;

use super::feeding::{DEFAULT_AT_ONCE, MOST_AT_ONCE};
use super::members::read_wait;
use super::registration::{read_declarations, read_removal};
use super::subscription::read_id;
use super::{Canvass, ErrorCode, Failure, LinkRequest, Rate, Spec};
use crate::catalogue::{Declaration, Query, Tree};
use crate::document::{Cause, Checked, Content, Item, Member, Problem, Secret, parse_json};
use crate::engine::{Name, read_name};
use crate::event::text::{self, BYTE_ORDER_MARK};
use crate::event::{Fault, Micros, ScanError, Seq};
use crate::expr::{Mistake, Vocabulary, likely};

pub(crate) const MAX_NAME_BYTES: usize = 256;
pub(crate) const MAX_PASSWORD_BYTES: usize = 1024;
const SHORTEST_HEARTBEAT: Duration = Duration::from_millis(10);
const LONGEST_HEARTBEAT: Duration = Duration::from_secs(86_400);

/// One line from a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Line<'a> {
    Blank,
    Event(&'a [u8]),
    Command(&'a [u8]),
}

impl<'a> Line<'a> {
    #[inline]
    pub(crate) fn classify(line: &'a [u8]) -> Self {
        if line.first() == Some(&b'{') {
            return Self::Event(line);
        }
        let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
        match line.trim_ascii_start().first() {
            None => Self::Blank,
            Some(b'{') => Self::Event(line),
            Some(_) => Self::Command(line),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum Verb {
    Hello,
    Sub,
    Unsub,
    Pause,
    Resume,
    Sync,
    Ping,
    Status,
    Reload,
    Explain,
    Ack,
    Pull,
    Latest,
    Durables,
    Forget,
    Catalogue,
    Register,
    Unregister,
    Interest,
    Members,
    Nak,
    Link,
}

const VERBS: [(&str, Verb); 22] = [
    ("hello", Verb::Hello),
    ("sub", Verb::Sub),
    ("unsub", Verb::Unsub),
    ("pause", Verb::Pause),
    ("resume", Verb::Resume),
    ("sync", Verb::Sync),
    ("ping", Verb::Ping),
    ("status", Verb::Status),
    ("reload", Verb::Reload),
    ("explain", Verb::Explain),
    ("ack", Verb::Ack),
    ("pull", Verb::Pull),
    ("latest", Verb::Latest),
    ("durables", Verb::Durables),
    ("forget", Verb::Forget),
    ("catalogue", Verb::Catalogue),
    ("register", Verb::Register),
    ("unregister", Verb::Unregister),
    ("interest", Verb::Interest),
    ("members", Verb::Members),
    ("nak", Verb::Nak),
    ("link", Verb::Link),
];

#[derive(Clone, Debug, Default)]
pub(crate) struct Hello {
    pub(crate) name: Option<String>,
    pub(crate) lane: Option<String>,
    pub(crate) heartbeat: Option<Duration>,
    pub(crate) cookie: Option<String>,
    pub(crate) rate: Option<Rate>,
    pub(crate) deadline: Option<Micros>,
    pub(crate) stream: Option<String>,
    pub(crate) interest: bool,
    pub(crate) user: Option<String>,
    /// Only with `user`.
    pub(crate) password: Option<Secret>,
}

#[derive(Debug)]
pub(crate) enum Command {
    Hello(Hello),
    Sub(Box<Spec>),
    Unsub(String),
    Pause(String),
    Resume(String),
    Sync(Option<Canvass>),
    Members,
    Nak(Nak),
    Link(Box<LinkRequest>),
    Ping,
    /// With the most connections and subscriptions to list.
    Status(usize),
    Reload,
    Explain(Question),
    Ack {
        id: String,
        seq: Seq,
    },
    Pull {
        id: String,
        max: u64,
        wait: Micros,
    },
    Latest(Question),
    Catalogue(Query),
    Register(Vec<Declaration>),
    Unregister(Tree, String),
    /// With the version that is confirmed.
    Interest(u64),
    Durables,
    Forget {
        durable: String,
        /// Whose it is, if not the client's own. Empty for one from before there were users.
        user: Option<String>,
    },
}

/// The lines of a subscription that have not come, by their `n`.
#[derive(Debug)]
pub(crate) struct Nak {
    pub(crate) id: String,
    pub(crate) first: u64,
    pub(crate) last: u64,
}

/// What `EXPLAIN` or `LATEST` asks about.
#[derive(Debug)]
pub(crate) struct Question {
    pub(crate) rule: Name,
    pub(crate) key: Option<Item>,
}

impl Verb {
    /// The verb that begins `line`, and the rest.
    pub(crate) fn split(line: &[u8]) -> Result<(Self, &[u8]), Failure> {
        let trimmed = line.trim_ascii_start();
        let (word, argument) = trimmed.split_at(trimmed.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
        let known = VERBS.iter().find(|(name, _)| name.as_bytes().eq_ignore_ascii_case(word));
        let separated = argument.first().is_none_or(|&next| next.is_ascii_whitespace() || next == b'{');
        known.filter(|_| separated).map(|known| (known.1, argument)).ok_or_else(|| unknown_verb(trimmed, word))
    }
}

impl Command {
    pub(crate) const LISTED_BY_DEFAULT: usize = 1000;

    pub(crate) fn parse(line: &[u8], vocabulary: &Vocabulary<'_>) -> Result<Self, Failure> {
        let (verb, argument) = Verb::split(line)?;
        let arguments = read_arguments(verb, line, line.len() - argument.trim_ascii_start().len());
        let command = arguments.and_then(|arguments| {
            Self::read(verb, &arguments, vocabulary).map_err(|problem| Failure::from_problem(&problem, verb))
        });
        command.map_err(|failure| failure.of(verb))
    }

    fn read(verb: Verb, arguments: &Item, vocabulary: &Vocabulary<'_>) -> Checked<Self> {
        let id = || arguments.table(&[&["id"]])?.require("id", read_id);
        Ok(match verb {
            Verb::Hello => Self::Hello(Hello::read(arguments)?),
            Verb::Sub => Self::Sub(Box::new(Spec::read(arguments, vocabulary)?)),
            Verb::Unsub => Self::Unsub(id()?),
            Verb::Pause => Self::Pause(id()?),
            Verb::Resume => Self::Resume(id()?),
            Verb::Sync => Self::Sync(Canvass::read(arguments)?),
            Verb::Members => arguments.table(&[]).map(|_| Self::Members)?,
            Verb::Nak => Self::Nak(Nak::read(arguments)?),
            Verb::Link => Self::Link(Box::new(LinkRequest::read(arguments)?)),
            Verb::Ping => arguments.table(&[]).map(|_| Self::Ping)?,
            Verb::Reload => arguments.table(&[]).map(|_| Self::Reload)?,
            Verb::Explain => Self::Explain(Question::read(arguments)?),
            Verb::Latest => Self::Latest(Question::read(arguments)?),
            Verb::Ack => {
                let table = arguments.table(&[&["id", "seq"]])?;
                let seq = Seq(table.require("seq", |item| item.integer(0..=usize::MAX))? as u64);
                Self::Ack { id: table.require("id", read_id)?, seq }
            }
            Verb::Pull => {
                let table = arguments.table(&[&["id", "max", "wait"]])?;
                let max = table.get("max", |item| item.integer(1..=MOST_AT_ONCE))?.unwrap_or(DEFAULT_AT_ONCE) as u64;
                let wait = table.get("wait", read_wait)?;
                Self::Pull { id: table.require("id", read_id)?, max, wait: wait.unwrap_or_default() }
            }
            Verb::Catalogue => Self::Catalogue(Query::read(arguments)?),
            Verb::Register => Self::Register(read_declarations(arguments)?),
            Verb::Unregister => read_removal(arguments).map(|(tree, name)| Self::Unregister(tree, name))?,
            Verb::Interest => Self::Interest(
                arguments.table(&[&["version"]])?.require("version", |item| item.integer(0..=usize::MAX))? as u64,
            ),
            Verb::Durables => arguments.table(&[]).map(|_| Self::Durables)?,
            Verb::Forget => {
                let table = arguments.table(&[&["durable", "user"]])?;
                Self::Forget { durable: table.require("durable", read_name)?.text, user: table.get("user", read_word)? }
            }
            Verb::Status => {
                let limit = arguments.table(&[&["limit"]])?.get("limit", |item| item.integer(0..=10_000))?;
                Self::Status(limit.unwrap_or(Self::LISTED_BY_DEFAULT))
            }
        })
    }

    pub(crate) fn verb(&self) -> Verb {
        match self {
            Self::Hello(_) => Verb::Hello,
            Self::Sub(_) => Verb::Sub,
            Self::Unsub(_) => Verb::Unsub,
            Self::Pause(_) => Verb::Pause,
            Self::Resume(_) => Verb::Resume,
            Self::Sync(_) => Verb::Sync,
            Self::Members => Verb::Members,
            Self::Nak(_) => Verb::Nak,
            Self::Link(_) => Verb::Link,
            Self::Ping => Verb::Ping,
            Self::Status(_) => Verb::Status,
            Self::Reload => Verb::Reload,
            Self::Explain(_) => Verb::Explain,
            Self::Ack { .. } => Verb::Ack,
            Self::Pull { .. } => Verb::Pull,
            Self::Latest(_) => Verb::Latest,
            Self::Catalogue(_) => Verb::Catalogue,
            Self::Register(_) => Verb::Register,
            Self::Unregister(..) => Verb::Unregister,
            Self::Interest(_) => Verb::Interest,
            Self::Durables => Verb::Durables,
            Self::Forget { .. } => Verb::Forget,
        }
    }
}

/// The text of `line` from `start` on, as a table. `SUB expression` stands for its `where`.
fn read_arguments(verb: Verb, line: &[u8], start: usize) -> Result<Item, Failure> {
    let table = |members| Item { content: Content::Table(members), span: 0..0 };
    match line[start..].trim_ascii_end() {
        [] => Ok(table(Vec::new())),
        json @ [b'{', ..] => parse_json(json).map_err(|error| {
            Failure::new(error.fault.into(), ScanError { offset: error.offset + start, ..error }.describe(line))
        }),
        expression if verb == Verb::Sub => {
            let source = std::str::from_utf8(expression).map_err(|error| {
                let error = ScanError { fault: Fault::InvalidUtf8, offset: error.valid_up_to() };
                Failure::new(ErrorCode::BadExpression, error.describe(expression))
            })?;
            let item = Item { content: Content::Text(source.to_owned()), span: 0..0 };
            Ok(table(vec![Member { key: "where".to_owned(), key_span: 0..0, item }]))
        }
        _ => Err(Failure::new(ErrorCode::BadCommand, "expected a JSON object, or nothing, after the verb")),
    }
}

fn unknown_verb(line: &[u8], word: &[u8]) -> Failure {
    let shown = text::excerpt(line.split(u8::is_ascii_whitespace).next().unwrap_or(line));
    let message = match likely(&String::from_utf8_lossy(word), VERBS.map(|verb| verb.0)) {
        Some(verb) => format!("unknown command `{shown}`; did you mean {}?", verb.to_uppercase()),
        None => format!("`{shown}` is neither a command nor an event; an event is a JSON object on one line"),
    };
    Failure::new(ErrorCode::BadCommand, message)
}

fn read_word(item: &Item) -> Checked<String> {
    match item.text()? {
        text if text.len() > MAX_NAME_BYTES => Err(item.problem(format!("at most {MAX_NAME_BYTES} bytes"))),
        text => Ok(text.to_owned()),
    }
}

impl Nak {
    fn read(arguments: &Item) -> Checked<Self> {
        let table = arguments.table(&[&["id", "n", "last"]])?;
        let first = table.require("n", |item| item.integer(1..=usize::MAX >> 1))?;
        let last = table.get("last", |item| item.integer(first..=usize::MAX >> 1))?.unwrap_or(first);
        Ok(Self { id: table.require("id", read_id)?, first: first as u64, last: last as u64 })
    }
}

impl Question {
    fn read(arguments: &Item) -> Checked<Self> {
        let table = arguments.table(&[&["rule", "key"]])?;
        Ok(Self { rule: table.require("rule", read_name)?, key: table.item("key").cloned() })
    }
}

impl Hello {
    fn read(arguments: &Item) -> Checked<Self> {
        let keys =
            ["name", "lane", "heartbeat", "cookie", "rate", "deadline", "stream", "user", "password", "interest"];
        let table = arguments.table(&[&keys])?;
        let password = table.get("password", |item| match item.text()? {
            _ if table.item("user").is_none() => Err(item.problem("it needs `user`")),
            text if text.len() > MAX_PASSWORD_BYTES => Err(item.problem(format!("at most {MAX_PASSWORD_BYTES} bytes"))),
            text => Ok(Secret::new(text)),
        })?;
        let heartbeat = table.get("heartbeat", |item| match item.duration()? {
            period if (SHORTEST_HEARTBEAT..=LONGEST_HEARTBEAT).contains(&period) => Ok(period),
            _ => Err(item.problem("expected a period from 10ms to 24h")),
        })?;
        Ok(Self {
            name: table.get("name", read_word)?,
            lane: table.get("lane", read_word)?,
            heartbeat,
            cookie: table.get("cookie", read_word)?,
            rate: table.get("rate", Rate::read)?,
            deadline: table.get("deadline", Item::time_limit)?,
            stream: table.get("stream", read_id)?,
            interest: table.flag("interest")?,
            user: table.get("user", read_word)?,
            password,
        })
    }
}

impl Failure {
    pub(crate) fn from_problem(problem: &Problem, verb: Verb) -> Self {
        let code = match problem.cause() {
            Cause::Expression(Mistake::Syntax) => ErrorCode::BadExpression,
            Cause::Expression(Mistake::TooLarge) => ErrorCode::TooLarge,
            Cause::Expression(Mistake::TooDeep) => ErrorCode::TooDeep,
            Cause::Setting if verb == Verb::Sub => ErrorCode::BadRule,
            Cause::Setting => ErrorCode::BadCommand,
        };
        Self::new(code, problem.one_line())
    }
}
