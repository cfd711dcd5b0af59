//! The Rust client.

mod addresses;
mod arrivals;
pub mod blocking;
mod bookmarks;
mod channel;
mod consuming;
mod datagrams;
mod dialling;
mod events;
mod incoming;
mod link;
mod listening;
mod multicast;
mod pipe;
mod publishable;
mod pump;
mod quench;
mod requests;
mod resending;
mod resuming;
mod sealing;
mod source;
mod types;
mod vigil;
mod watch;

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::json;

use addresses::Addresses;
use arrivals::Arrivals;
pub(crate) use bookmarks::{DISCONNECTED, RECONNECT, RECONNECTED, RESTART};
pub(crate) use channel::Bare;
pub use events::{Events, Item, Received};
use incoming::Parser;
use link::Link;
pub(crate) use pipe::{FarEnd, Handed, Pipe};
pub use publishable::Publishable;
use publishable::Seal;
pub(crate) use pump::{Wire, pump, socket_pair};
use quench::Quench;
pub use quench::Quenching;
use resending::Outbox;
use resuming::Outage;
pub use source::Source;
pub(crate) use types::Wrapping;
pub use types::{
    Batch, ClientError, ClientOptions, Delivery, Durable, Gap, Message, Notice, Rejection, Subscribed, Subscription,
    Synced,
};
use vigil::Vigil;

use crate::engine::explanation::Explanation;
use crate::event::EventLimits;
use crate::protocol::{self, Acks, Greeting, Reloaded};

/// Published events are written once this much is buffered.
const FLUSH_BYTES: usize = 64 << 10;

/// One connection to a daemon, over TCP, TLS, a Unix socket or UDP, or within the process. It needs a Tokio runtime.
///
/// [`next`](Self::next) can be cancelled without loss, as in `select!`. If another method is
/// cancelled its command may still take effect, and the client stays usable.
///
/// If the daemon has a journal, a client that only publishes rides out a broken connection or a
/// restart: it connects again and resends what is not on disk, so that each event is stored once.
/// With [`ClientOptions::resume`], so does one that subscribes. Given the URLs of several nodes of a
/// cluster, it moves to the next whenever its own fails, falls silent or is out of step.
pub struct Client {
    channel: Link,
    /// `None` within the process.
    addresses: Option<Addresses>,
    /// If it has several.
    vigil: Option<Vigil>,
    /// They name the stream, if it has one.
    options: ClientOptions,
    parser: Parser,
    greeting: Option<Greeting>,
    /// Lines sent, which is how the daemon names one in an error.
    lines: u64,
    /// The lines that were commands, since none was last unanswered.
    command_lines: VecDeque<u64>,
    /// How many earlier lines were commands.
    earlier_commands: u64,
    /// Commands that have not been answered yet.
    unanswered: usize,
    arrivals: Arrivals,
    rejections: Vec<Rejection>,
    ids_chosen: u64,
    /// `None` without a stream.
    outbox: Option<Outbox>,
    has_subscribed: bool,
    /// While a client that resumes has no connection.
    outage: Option<Outage>,
    /// How many of this connection's events a `SYNC` has confirmed.
    synced: u64,
    /// Events on earlier connections that may not have arrived, and of which `sync` has yet to tell.
    doubtful: u64,
    /// `None` if it sends every event.
    quench: Option<Box<Quench>>,
    /// Once it has asked for multicast on this connection.
    reception: Option<Box<multicast::Reception>>,
}

impl Client {
    /// How many events of its [stream](ClientOptions::stream) the daemon had when this client connected.
    /// The next that it publishes follows those.
    pub fn taken(&self) -> u64 {
        self.outbox.as_ref().map_or(0, Outbox::taken)
    }

    /// Whether the daemon keeps its events on disk.
    pub fn has_journal(&self) -> bool {
        self.greeting.as_ref().is_some_and(|greeting| greeting.journal)
    }

    /// Queues an event. It is written when enough are queued, and by every other method. Only
    /// [`sync`](Self::sync) tells that it has arrived.
    ///
    /// It takes an [`Event`](crate::Event), which is sent byte for byte, or any `T: Serialize`. A value that is no JSON
    /// object gives [`ClientError::Event`], and nothing is sent.
    pub async fn publish<T: Publishable + ?Sized>(&mut self, event: &T) -> Result<(), ClientError> {
        let json = event.to_line(Seal)?;
        match self.screen(&json) {
            Some(wanted) => self.publish_valid(&wanted).await,
            None => self.pass_over().await,
        }
    }

    /// `json` must be an event on one line. It is sent whether it is wanted or not.
    pub(crate) async fn publish_valid(&mut self, json: &[u8]) -> Result<(), ClientError> {
        if self.lacks_room() {
            Box::pin(self.make_room()).await?;
        }
        if self.enqueue(json) { self.flush().await } else { Ok(()) }
    }

    #[inline]
    fn lacks_room(&self) -> bool {
        self.outage.is_some() || self.outbox.as_ref().is_some_and(Outbox::is_full)
    }

    /// Waits until an event can be queued.
    async fn make_room(&mut self) -> Result<(), ClientError> {
        self.mend().await?;
        if self.lacks_room() { self.confirm("").await.map(drop) } else { Ok(()) }
    }

    /// Tells whether it is time to flush.
    #[inline]
    fn enqueue(&mut self, json: &[u8]) -> bool {
        self.outbox.iter_mut().for_each(|outbox| outbox.keep(json));
        self.lines += 1;
        self.channel.queue(&[json]) >= FLUSH_BYTES
    }

    /// Writes what is queued.
    pub async fn flush(&mut self) -> Result<(), ClientError> {
        if self.outage.is_some() {
            Box::pin(self.mend()).await?;
        }
        while let Err(error) = self.write_all().await {
            Box::pin(self.reconnect(error)).await?;
        }
        Ok(())
    }

    async fn write_all(&mut self) -> Result<(), ClientError> {
        // Reading goes on meanwhile, since the daemon drops a client that lets replies pile up.
        while self.channel.has_output() {
            self.exchange().await?;
            while self.sort_next()?.is_some() {}
        }
        Ok(())
    }

    /// Waits until the daemon has put every event so far in its order and, if it has a journal, on disk. In a
    /// cluster, until they are replicated.
    pub async fn sync(&mut self) -> Result<Synced, ClientError> {
        self.sync_with("").await
    }

    /// The same, and until so many members of a `group` with `broadcast` have acknowledged all so far. If they have
    /// not after `wait`, the error has the code `unacknowledged`, and names those that are missing.
    pub async fn sync_group(&mut self, group: &str, acks: Acks, wait: Duration) -> Result<Synced, ClientError> {
        self.sync_with(&json!({"group": group, "acks": acks, "wait": format!("{}us", wait.as_micros())}).to_string())
            .await
    }

    async fn sync_with(&mut self, arguments: &str) -> Result<Synced, ClientError> {
        let protocol::Synced { seq, accepted, rejected, .. } = self.confirm(arguments).await?;
        if self.arrivals.bookmarks.as_ref().is_some_and(|bookmarks| bookmarks.is_in_arrears()) {
            // That reply followed the repeats, so the acknowledgements that waited for them can go now.
            self.confirm("").await?;
        }
        if let events @ 1.. = std::mem::take(&mut self.doubtful) {
            return Err(ClientError::Unconfirmed(events));
        }
        Ok(Synced { seq: seq.0, accepted, rejected, rejections: std::mem::take(&mut self.rejections) })
    }

    /// Adds a subscription, or replaces the one that has its id.
    pub async fn subscribe(&mut self, subscription: &Subscription) -> Result<Subscribed, ClientError> {
        let mut keys = subscription.keys.clone();
        // An id must outlast a connection.
        while self.resumes() && !keys.contains_key("id") && !keys.contains_key("name") {
            self.ids_chosen += 1;
            let id = self.ids_chosen.to_string();
            if !self.arrivals.bookmarks.as_ref().is_some_and(|bookmarks| bookmarks.has(&id)) {
                keys.insert("id".to_owned(), id.into());
            }
        }
        // An attempt that is under way would not know of this request.
        self.mend().await?;
        self.arrivals.bookmarks.iter_mut().for_each(|bookmarks| bookmarks.ask(&keys));
        let outcome = self.command("SUB", &json!(keys).to_string()).await;
        self.arrivals.bookmarks.iter_mut().for_each(|bookmarks| bookmarks.withdraw_requests());
        let granted: protocol::Subscribed = outcome?;
        self.defer(&granted, keys);
        let protocol::Subscribed { id, epoch, seq, current, unstored, reason, later, .. } = granted;
        self.has_subscribed = true;
        let (unstored, no_multicast) = (unstored.map(|seq| seq.0), reason.filter(|_| !later));
        Ok(Subscribed { id, epoch, seq: seq.0, current, unstored, no_multicast })
    }

    /// Ends a subscription. What it has already matched can still be read.
    pub async fn unsubscribe(&mut self, id: &str) -> Result<(), ClientError> {
        self.cancel_deferred(id);
        if self.give_up(id) {
            return Ok(());
        }
        self.control("UNSUB", id).await
    }

    /// Has the daemon queue a subscription's deliveries instead of sending them.
    pub async fn pause(&mut self, id: &str) -> Result<(), ClientError> {
        self.control("PAUSE", id).await
    }

    /// Undoes [`pause`](Self::pause).
    pub async fn resume(&mut self, id: &str) -> Result<(), ClientError> {
        self.control("RESUME", id).await
    }

    /// The daemon's reply to `STATUS`.
    pub async fn status(&mut self) -> Result<serde_json::Value, ClientError> {
        self.command("STATUS", "").await
    }

    /// The same, with at most `limit` connections and subscriptions.
    pub(crate) async fn status_of(&mut self, limit: usize) -> Result<protocol::status::Status, ClientError> {
        self.command("STATUS", &json!({"limit": limit}).to_string()).await
    }

    /// Has the daemon read its configuration again. If that is invalid the old one stays, and the
    /// error has the code `bad_config` and the report.
    pub async fn reload(&mut self) -> Result<Reloaded, ClientError> {
        self.command("RELOAD", "").await
    }

    /// How a rule is faring. `key` has a value for each of its `by` fields, or none.
    pub(crate) async fn explain(&mut self, rule: &str, key: &[String]) -> Result<Explanation, ClientError> {
        self.command("EXPLAIN", &json!({"rule": rule, "key": (!key.is_empty()).then_some(key)}).to_string()).await
    }

    /// Waits for the next delivery or gap, from any subscription.
    pub async fn next(&mut self) -> Result<Message, ClientError> {
        loop {
            if let Some(message) = self.next_ready()? {
                return Ok(message);
            }
            if self.outage.is_some() {
                Box::pin(self.mend()).await?;
                continue;
            }
            self.exchange().await.or_else(|error| self.break_off(error))?;
        }
    }

    /// The next message, if it has been read already.
    pub(crate) fn next_ready(&mut self) -> Result<Option<Message>, ClientError> {
        if self.outage.is_none() {
            match self.sort_until_message() {
                Ok(()) => {
                    self.keep_up();
                    self.ask_deferred();
                }
                Err(ClientError::Unread) => return Err(ClientError::Unread),
                // Connecting again would take the stream back.
                Err(ClientError::Refused { code, message }) if code == "superseded" => {
                    return Err(ClientError::Refused { code, message });
                }
                Err(error) => self.break_off(error)?,
            }
        }
        Ok(self.arrivals.pop())
    }

    fn sort_until_message(&mut self) -> Result<(), ClientError> {
        while self.arrivals.is_empty() && self.sort_next()?.is_some() {}
        Ok(())
    }

    pub(crate) fn name(&self) -> Option<String> {
        self.options.name.clone()
    }

    /// How many events it has published on this connection since the last `SYNC`.
    fn unsynced(&self) -> u64 {
        self.lines - self.earlier_commands - self.command_lines.len() as u64 - self.synced
    }

    /// The daemon's limits on one event.
    pub(crate) fn limits(&self) -> EventLimits {
        self.greeting.as_ref().map_or_else(EventLimits::default, |greeting| greeting.limits)
    }
}
