//! The daemon's answers to commands, and its errors.

use serde::{Deserialize, Serialize};

use super::status::{DurableStatus, Status};
use super::{Members, Reloaded, Shortfall, Site, Turnout, Verb};
use crate::catalogue::Listing;
use crate::engine::explanation::Explanation;
use crate::event::{EventLimits, Fault, Seq, Timestamp};
use crate::ingest::Refusal;

pub(crate) const HEARTBEAT: &[u8] = b"{\"ping\":true}\n";

#[derive(Debug, Serialize)]
#[serde(tag = "ok", rename_all = "UPPERCASE")]
pub(crate) enum Reply {
    Hello(Greeting),
    #[serde(rename = "HELLO")]
    Cookie {
        cookie: String,
    },
    Sub(Subscribed),
    Unsub {
        id: String,
    },
    Pause {
        id: String,
    },
    Resume {
        id: String,
    },
    Sync(Synced),
    Members(Members),
    Nak {
        id: String,
    },
    Link(Site),
    Ping,
    Status(Box<Status>),
    Reload(Reloaded),
    Explain(Box<Explanation>),
    Ack {
        id: String,
        seq: Seq,
    },
    Pull {
        id: String,
        count: u64,
    },
    Latest(Got),
    Catalogue(Listing),
    Register {
        changed: usize,
    },
    Unregister,
    /// With the latest version.
    Interest {
        version: u64,
    },
    Durables {
        durables: Vec<DurableStatus>,
    },
    Forget {
        durable: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Greeting {
    pub(crate) protocol: u32,
    pub(crate) version: String,
    pub(crate) lane: String,
    pub(crate) epoch: String,
    pub(crate) limits: EventLimits,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) journal: bool,
    /// Why a node of a cluster does not serve.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) unavailable: Option<String>,
    /// The one that the connection acts as.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) user: Option<String>,
    /// With a `stream`: how many of its event lines are dealt with, and how many of those were rejected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) taken: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rejected: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Subscribed {
    pub(crate) id: String,
    pub(crate) epoch: String,
    pub(crate) seq: Seq,
    /// With `current`: how many values the rules have, before any filter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) current: Option<usize>,
    /// With `since`: the history up to here may lack events that `[journal] where` has left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) unstored: Option<Seq>,
    /// If it has asked for that: whether it has it, why not, and whether it will when it asks again without `since`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) multicast: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) later: bool,
    /// The daemon takes events from other sites, and only while they are wanted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) linked: bool,
}

/// One key's latest output. All three are `None` if there is none.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Got {
    pub(crate) seq: Option<Seq>,
    pub(crate) time: Option<String>,
    pub(crate) event: Option<Box<serde_json::value::RawValue>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Synced {
    pub(crate) seq: Seq,
    pub(crate) accepted: u64,
    pub(crate) rejected: u64,
    #[serde(flatten)]
    pub(crate) turnout: Option<Turnout>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ErrorCode {
    BadJson,
    TooLarge,
    TooDeep,
    BadExpression,
    BadRule,
    BadCommand,
    BadConfig,
    UnknownId,
    Limit,
    NotAdmitted,
    Denied,
    Overflow,
    Timeout,
    NoJournal,
    WrongEpoch,
    Storage,
    Superseded,
    BadEvent,
    Unregistered,
    Incompatible,
    Unsupported,
    Unavailable,
    Unacknowledged,
}

/// An error line.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Failure {
    #[serde(rename = "error")]
    pub(crate) code: ErrorCode,
    pub(crate) message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<Verb>,
    #[serde(flatten)]
    pub(crate) details: Option<Box<Details>>,
}

/// The further keys of some errors.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub(crate) enum Details {
    Shortfall(Shortfall),
    Turnout(Turnout),
}

fn line(value: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(value).expect("replies have only string keys");
    line.push(b'\n');
    line
}

impl Got {
    pub(crate) fn new(seq: Seq, time: Timestamp, json: &[u8]) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            seq: Some(seq),
            time: Some(text(&time.text())),
            event: serde_json::value::RawValue::from_string(text(json)).ok(),
        }
    }
}

impl Reply {
    pub(crate) fn encode(&self) -> Vec<u8> {
        line(self)
    }
}

impl Failure {
    pub(crate) fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), line: None, command: None, details: None }
    }

    pub(crate) fn short_of(self, shortfall: Shortfall) -> Self {
        Self { details: Some(Box::new(Details::Shortfall(shortfall))), ..self }
    }

    pub(crate) fn with_turnout(self, turnout: Turnout) -> Self {
        Self { details: Some(Box::new(Details::Turnout(turnout))), ..self }
    }

    pub(crate) fn of(self, command: Verb) -> Self {
        Self { command: Some(command), ..self }
    }

    pub(crate) fn at(self, line: u64) -> Self {
        Self { line: Some(line), ..self }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        line(self)
    }
}

impl From<Fault> for ErrorCode {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::TooLarge { .. } => Self::TooLarge,
            Fault::TooDeep { .. } => Self::TooDeep,
            Fault::Forbidden => Self::Denied,
            Fault::Nonconforming => Self::BadEvent,
            Fault::Unregistered => Self::Unregistered,
            _ => Self::BadJson,
        }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::new(refusal.fault.into(), refusal.message)
    }
}
