//! What the client's methods take and give.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use serde_json::{Map, Value};

use crate::document::Secret;
use crate::event::{Seq, Supplier};
use crate::protocol::{Envelope, Extras};
use crate::{Event, EventError};

/// How a [`Client`](super::Client) introduces itself.
#[derive(Clone, Debug, Default)]
pub struct ClientOptions {
    pub(super) name: Option<String>,
    pub(super) lane: Option<String>,
    pub(super) rate: Option<f64>,
    pub(super) deadline: Option<Duration>,
    pub(super) reset_on_close: bool,
    pub(super) stream: Option<String>,
    pub(super) patience: Option<Duration>,
    pub(super) resumes: bool,
    pub(super) quenches: bool,
    /// For the connection that follows what is wanted.
    pub(super) has_interest: bool,
    pub(super) only_asks: bool,
    /// Even one that is out of step with its cluster.
    pub(super) takes_any_node: bool,
    /// Is told why, when the first connection has to wait.
    pub(super) on_wait: Option<fn(&ClientError)>,
    pub(super) user: Option<String>,
    pub(super) password: Option<Secret>,
    pub(super) authorities: Option<PathBuf>,
    /// The files of its certificate and of its key.
    pub(super) identity: Option<[PathBuf; 2]>,
}

impl ClientOptions {
    /// The name that `$supplier` and `STATUS` show.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// The lane of this client's events and subscriptions. The default is the listener's.
    pub fn lane(self, lane: impl Into<String>) -> Self {
        Self { lane: Some(lane.into()), ..self }
    }

    /// Reserves the daemon's time for this many events a second, or fails to connect with the code
    /// `not_admitted`. Beyond that rate the daemon slows a stream, and rejects datagrams.
    pub fn rate(self, per_second: f64) -> Self {
        Self { rate: Some(per_second), ..self }
    }

    /// Asks for the lowest lane that serves this deadline, or checks that [`lane`](Self::lane) does.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    /// Names the stream that this client's events continue, so that a program which is started again
    /// can go on from [`taken`](super::Client::taken). The default is a new one.
    pub fn stream(self, id: impl Into<String>) -> Self {
        Self { stream: Some(id.into()), ..self }
    }

    /// Has the client connect again when its connection breaks, and take up each subscription where it
    /// was. A [`Notice`] tells of the break and of its end, and a [`Gap`] of whatever may have been missed.
    /// Without this, a client that has subscribed reports the break as an error.
    pub fn resume(self) -> Self {
        Self { resumes: true, ..self }
    }

    /// Has the client hold back the events that nothing on the daemon could use, and leave out the fields that
    /// nothing reads. It follows what is wanted over a second connection, on a thread of its own. Counts and
    /// [`Rejection`]s are then of the events that were sent, so it cannot name a [`stream`](Self::stream).
    /// A client within the daemon's process ignores it.
    pub fn quench(self) -> Self {
        Self { quenches: true, ..self }
    }

    /// Those of the connection that follows what is wanted of a client with these.
    pub(super) fn for_interest(&self) -> Self {
        Self { has_interest: true, reset_on_close: true, rate: None, ..self.clone() }
    }

    /// How long a client tries to connect again, if it [resumes](Self::resume) or publishes to a daemon
    /// with a journal. The default is a minute, and `Duration::MAX` is for ever.
    pub fn reconnect_for(self, patience: Duration) -> Self {
        Self { patience: Some(patience), ..self }
    }

    /// Logs in. A daemon that has no users ignores this.
    pub fn login(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { password: Some(Secret::new(password)), ..self.user(user) }
    }

    /// Fails to connect unless its certificate or its Unix user makes it this user.
    pub(crate) fn user(self, user: impl Into<String>) -> Self {
        Self { user: Some(user.into()), ..self }
    }

    /// For `tls://`: a PEM file of the authorities to trust, or of the daemon's own certificate. The
    /// default is the system's authorities. It is read for each connection.
    pub fn ca(self, file: impl Into<PathBuf>) -> Self {
        Self { authorities: Some(file.into()), ..self }
    }

    /// For `tls://`: the PEM files of this client's certificate and of its key.
    pub fn certificate(self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { identity: Some([certificate.into(), key.into()]), ..self }
    }

    pub(super) fn patience(&self) -> Duration {
        self.patience.unwrap_or(Duration::from_secs(60))
    }

    pub(crate) fn on_wait(self, tell: fn(&ClientError)) -> Self {
        Self { on_wait: Some(tell), ..self }
    }

    /// For a client that publishes nothing, and would rather ask a node that is out of step than none.
    pub(crate) fn only_asking(self) -> Self {
        Self { only_asks: true, ..self }
    }

    /// For a client that only consumes. The daemon cannot tell an orderly close from a consumer
    /// that has merely finished sending; a reset frees its subscriptions at once.
    pub(crate) fn reset_on_close(self) -> Self {
        Self { reset_on_close: true, ..self }
    }
}

/// What to subscribe to. The default is everything.
///
/// ```
/// use serde_json::json;
///
/// let hot = harken::Subscription::filter("value > 70").with("select", json!(["host", "value"]));
/// let bounces = harken::Subscription::default()
///     .with("by", "host")
///     .with("within", "1m")
///     .with("sequence", json!(["state == 'down'", "state == 'up'"]));
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subscription {
    pub(crate) keys: Map<String, Value>,
}

impl Subscription {
    /// The events that pass `expression`.
    pub fn filter(expression: impl Into<String>) -> Self {
        Self::default().with("where", expression.into())
    }

    /// Sets any key that `SUB` takes: `id`, `from`, `by`, `sequence`, `queue` and so on.
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.keys.insert(key.to_owned(), value.into());
        self
    }
}

/// A subscription that the daemon has taken.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Subscribed {
    /// What its deliveries have as `sub`.
    pub id: String,
    /// Changes whenever `seq` restarts.
    pub epoch: String,
    /// It sees everything after this.
    pub seq: u64,
    /// With `current`: how many values its rules have for this user, before any filter. They come first.
    pub current: Option<usize>,
    /// With `since`: up to this `seq` its history may lack events, since the journal stores only some.
    pub unstored: Option<u64>,
    /// With `multicast`: why its events come over the connection instead, if they do.
    pub no_multicast: Option<String>,
}

/// A position that the daemon keeps for a consumer or a group.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Durable {
    /// Its name.
    pub name: String,
    /// Whose it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// It goes on after this.
    pub seq: u64,
    /// How many are subscribed to it now.
    pub consumers: usize,
}

/// The end of a batch, for a subscription that has `batch`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Batch {
    /// The subscription's id.
    pub sub: Arc<str>,
    /// How many deliveries it had.
    pub count: u64,
}

/// What the daemon has made of this client's events.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Synced {
    /// The daemon's latest `seq`.
    pub seq: u64,
    /// Since the client connected.
    pub accepted: u64,
    /// Since the client connected.
    pub rejected: u64,
    /// Those since the last sync, up to 65,536 of them.
    pub rejections: Vec<Rejection>,
}

/// An event that the daemon refused.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rejection {
    /// Which of this client's events it was, from 1.
    pub event: u64,
    /// The protocol's error code, such as `too_large`.
    pub code: String,
    /// The cause, for people.
    pub message: String,
}

/// What a subscription brings.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Message {
    /// An event.
    Delivery(Delivery),
    /// Events that should have come at this point.
    Gap(Gap),
    /// A change in the daemon that affects a subscription.
    Notice(Notice),
    /// The deliveries since the last of these were one batch.
    Batch(Batch),
}

/// A change in the daemon that affects a subscription.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Notice {
    /// The subscription's id.
    pub sub: Arc<str>,
    /// The protocol's word for it, such as `rule_removed`. A client that [resumes](ClientOptions::resume)
    /// adds `disconnected` and `reconnected`.
    pub code: String,
    /// The same for people.
    pub message: String,
}

/// An event, with its place in the order.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delivery {
    /// The subscription's id.
    pub sub: Arc<str>,
    /// The event's place in the daemon's order.
    pub seq: u64,
    /// When it reached the daemon.
    pub time: SystemTime,
    /// The event.
    pub event: Event,
    /// The daemon wrote it after the subscription's `deadline`.
    pub late: bool,
    /// This consumer, or another of its group, may have had it before.
    pub redelivered: bool,
    /// The site where it began, if it has come over a link.
    pub origin: Option<Arc<str>>,
    pub(crate) wrapping: Wrapping,
}

/// What a delivery's envelope comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Wrapping {
    Line(Bytes),
    /// Within the process there is no line. With `meta`, the supplier and the name of the lane.
    Parts(Option<Box<(Supplier, String)>>),
}

impl Delivery {
    /// The daemon's whole line, which has `supplier`, `peer`, `lane` and `user` if `meta` was asked for.
    pub fn envelope(&self) -> Event {
        let meta = match &self.wrapping {
            Wrapping::Line(line) => return Event::from_valid(line.clone()),
            Wrapping::Parts(meta) => meta.as_deref().map(|(supplier, lane)| (supplier, lane.as_str())),
        };
        let extras =
            Extras { n: None, is_late: self.late, is_repeat: self.redelivered, origin: self.origin.as_deref(), meta };
        let (mut envelope, mut line) = (Envelope::default(), Vec::new());
        envelope.address(&self.sub);
        envelope.write_with(&mut line, Seq(self.seq), self.time.into(), extras, self.event.as_ref());
        line.pop();
        Event::from_valid(line.into())
    }
}

/// Deliveries that were lost.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gap {
    /// The subscription's id.
    pub sub: Arc<str>,
    /// How many, unless the daemon never evaluated the range.
    pub lost: Option<u64>,
    /// Where they lie, unless that is not known.
    pub seqs: Option<RangeInclusive<u64>>,
    /// The daemon's reason, such as `overflow`, or the client's:
    /// after a [break](ClientOptions::resume) `reconnect`, `unstored` if the journal may have left
    /// some out, or `restart` if `seq` has begun anew.
    pub reason: String,
}

impl Message {
    /// The id of the subscription that it is for.
    pub fn sub(&self) -> &str {
        match self {
            Self::Delivery(Delivery { sub, .. })
            | Self::Gap(Gap { sub, .. })
            | Self::Notice(Notice { sub, .. })
            | Self::Batch(Batch { sub, .. }) => sub,
        }
    }

    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Delivery(Delivery { wrapping: Wrapping::Line(line), .. }) => line.len(),
                Self::Delivery(delivery) => delivery.event.as_ref().len(),
                _ => 0,
            }
    }
}

/// Why a [`Client`](super::Client) call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClientError {
    /// The URL is not one of a daemon, or does not go with the options.
    #[error("{0}")]
    Url(String),
    /// No daemon answered.
    #[error("cannot connect to {url}: {cause}")]
    Connect {
        /// Where it was looked for.
        url: String,
        /// What the system said.
        cause: std::io::Error,
    },
    /// A certificate or a key is unusable, or one end does not trust the other.
    #[error("TLS failed: {0}")]
    Tls(String),
    /// The daemon refused a command, or ended the connection and said why.
    #[error("{message} ({code})")]
    Refused {
        /// The protocol's error code, such as `bad_expression`.
        code: String,
        /// The cause, for people.
        message: String,
    },
    /// The daemon closed the connection, or restarted.
    #[error("the daemon closed the connection")]
    Closed,
    /// The connection failed.
    #[error("the connection failed: {0}")]
    Io(#[from] std::io::Error),
    /// The other end does not speak the protocol.
    #[error("the server does not answer as harken does: {0}")]
    Protocol(String),
    /// No call gives it: events are split to fit datagrams.
    #[error("an event of {0} bytes does not fit a datagram")]
    TooLargeForUdp(usize),
    /// Over 256 MiB of deliveries are waiting for [`next`](super::Client::next). None is lost.
    #[error("too many deliveries are waiting to be read")]
    Unread,
    /// What was to be published is no event, and was not sent.
    #[error(transparent)]
    Event(#[from] EventError),
    /// An event cannot be read as the type that was asked for. Later ones still come.
    #[error("the event at seq {seq} does not fit the type: {cause}")]
    Misfit {
        /// The subscription's id.
        sub: Arc<str>,
        /// The event's place in the daemon's order.
        seq: u64,
        /// The event.
        event: Event,
        /// What does not fit, and where.
        cause: serde_json::Error,
    },
    /// A client that [resumes](ClientOptions::resume) had published this many events since the last sync when its
    /// connection broke, and could not resend them.
    #[error("the connection broke, and {} may not have arrived", crate::event::text::counted(*.0, "event"))]
    Unconfirmed(u64),
    /// A [blocking](crate::blocking) call has run out of time.
    #[error("the call has timed out after {0:?}")]
    TimedOut(Duration),
}
