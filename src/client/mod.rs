//! The Rust client.

mod arrivals;
mod channel;
mod consuming;
mod incoming;
mod requests;
mod resending;
mod sealing;
mod types;

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, timeout, timeout_at};

use arrivals::Arrivals;
use channel::Channel;
use incoming::{COOKIE, Parser};
use resending::Outbox;
pub use types::{
    Batch, ClientError, ClientOptions, Delivery, Durable, Gap, Message, Notice, Rejection, Subscribed, Subscription,
    Synced,
};

use crate::Event;
use crate::engine::explanation::Explanation;
use crate::event::EventLimits;
use crate::protocol::{self, Address, Dialect, Greeting, MAX_DATAGRAM_BYTES, PADDED_HELLO_BYTES, Reloaded, Transport};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Over UDP, a waiting consumer shows this often that it is there.
const KEEP_ALIVE: Duration = Duration::from_secs(5);
/// Published events are written once this much is buffered.
const FLUSH_BYTES: usize = 64 << 10;

/// One connection to a daemon, over TCP, TLS, a Unix socket or UDP. It needs a Tokio runtime.
///
/// [`next`](Self::next) can be cancelled without loss, as in `select!`. If another method is
/// cancelled its command may still take effect, and the client stays usable.
///
/// If the daemon has a journal, a client that only publishes rides out a broken connection or a
/// restart: it connects again and resends what is not on disk, so that each event is stored once.
pub struct Client {
    channel: Channel,
    parser: Parser,
    greeting: Option<Greeting>,
    /// Lines sent, which is how the daemon names one in an error.
    lines: u64,
    /// The lines that were commands, since none was last unanswered.
    command_lines: VecDeque<u64>,
    /// How many earlier lines were commands.
    earlier_commands: u64,
    /// Commands that have not been answered yet. Over UDP some may never be.
    unanswered: usize,
    arrivals: Arrivals,
    rejections: Vec<Rejection>,
    /// Over UDP, when a keep-alive is next due, and how many are unanswered.
    keep_alive: (Instant, usize),
    ids_chosen: u64,
    /// `None` without a stream.
    outbox: Option<Outbox>,
    has_subscribed: bool,
}

impl Client {
    /// Connects to `tcp://host:port`, `host:port`, `tls://host:port`, `unix:///path` or `udp://host:port`.
    pub async fn connect(url: &str) -> Result<Self, ClientError> {
        Self::connect_with(url, &ClientOptions::default()).await
    }

    /// Connects with a name, a login or a certificate, on a lane, or with a declared rate.
    pub async fn connect_with(url: &str, options: &ClientOptions) -> Result<Self, ClientError> {
        let address: Address = url.parse().map_err(ClientError::Url)?;
        if address.dialect != Dialect::Lines {
            return Err(ClientError::Url(format!(
                "{address} takes syslog; a client needs tcp://, tls://, udp:// or unix://"
            )));
        }
        if matches!(address.transport, Transport::Tcp | Transport::Udp)
            && (options.authorities.is_some() || options.identity.is_some())
        {
            return Err(ClientError::Url(format!("certificates were given, and {address} has no TLS; use tls://")));
        }
        let connected = timeout(CONNECT_TIMEOUT, Self::open(&address, options)).await;
        connected.unwrap_or(Err(ClientError::Io(std::io::ErrorKind::TimedOut.into()))).map_err(|error| match error {
            ClientError::Io(cause) => ClientError::Connect { url: address.to_string(), cause },
            other => other,
        })
    }

    async fn open(address: &Address, options: &ClientOptions) -> Result<Self, ClientError> {
        let (parser, command_lines, arrivals, rejections) = Default::default();
        let mut client = Self {
            channel: Channel::open(address, options).await?,
            parser,
            greeting: None,
            lines: 0,
            command_lines,
            earlier_commands: 0,
            unanswered: 0,
            arrivals,
            rejections,
            keep_alive: (Instant::now() + KEEP_ALIVE, 0),
            ids_chosen: 0,
            outbox: None,
            has_subscribed: false,
        };
        let mut hello = json!({"name": options.name, "lane": options.lane});
        // JSON has no infinity, and `null` would be no rate at all.
        options.rate.inspect(|&rate| hello["rate"] = json!(if rate.is_finite() { rate } else { f64::MAX }));
        options.deadline.inspect(|deadline| hello["deadline"] = json!(format!("{}us", deadline.as_micros())));
        if client.is_udp() {
            let reply: serde_json::Value = client.request("HELLO", &" ".repeat(PADDED_HELLO_BYTES), COOKIE).await?;
            hello["cookie"] = reply["cookie"].clone();
            // The session, and its count of lines, begins with the next command.
            (client.lines, client.earlier_commands, client.command_lines, client.unanswered) = Default::default();
        }
        let mut options = options.clone();
        options.stream.iter().for_each(|stream| hello["stream"] = json!(stream));
        options.user.iter().for_each(|user| hello["user"] = json!(user));
        options.password.iter().for_each(|password| hello["password"] = json!(password.expose()));
        let mut greeting: Greeting = client.command("HELLO", &hello.to_string()).await?;
        if greeting.journal && options.stream.is_none() && !client.is_udp() && !options.reset_on_close {
            hello["password"].take();
            hello["stream"] = json!(options.stream.insert(resending::new_stream()));
            greeting = client.command("HELLO", &hello.to_string()).await?;
        }
        client.outbox = options.stream.is_some().then(|| Outbox::new(address.clone(), options, &greeting));
        client.greeting = Some(greeting);
        Ok(client)
    }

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
    pub async fn publish(&mut self, event: &Event) -> Result<(), ClientError> {
        self.publish_valid(event.as_ref()).await
    }

    /// `json` must be an event on one line.
    pub(crate) async fn publish_valid(&mut self, json: &[u8]) -> Result<(), ClientError> {
        if json.len() > self.largest_event() {
            return Err(ClientError::TooLargeForUdp(json.len()));
        }
        if self.outbox.as_ref().is_some_and(Outbox::is_full) {
            Box::pin(self.confirm()).await?;
        }
        self.outbox.iter_mut().for_each(|outbox| outbox.keep(json));
        self.lines += 1;
        if self.channel.queue(&[json]) >= FLUSH_BYTES { self.flush().await } else { Ok(()) }
    }

    /// Writes what is queued.
    pub async fn flush(&mut self) -> Result<(), ClientError> {
        while let Err(error) = self.write_all().await {
            Box::pin(self.reconnect(error)).await?;
        }
        Ok(())
    }

    async fn write_all(&mut self) -> Result<(), ClientError> {
        // Reading goes on meanwhile, since the daemon drops a client that lets replies pile up.
        while self.channel.has_output() {
            self.channel.exchange().await?;
            while self.sort_next()?.is_some() {}
        }
        Ok(())
    }

    /// Waits until the daemon has put every event so far in its order and, if it has a journal, on disk.
    pub async fn sync(&mut self) -> Result<Synced, ClientError> {
        let protocol::Synced { seq, accepted, rejected } = self.confirm().await?;
        Ok(Synced { seq: seq.0, accepted, rejected, rejections: std::mem::take(&mut self.rejections) })
    }

    /// Adds a subscription, or replaces the one that has its id.
    pub async fn subscribe(&mut self, subscription: &Subscription) -> Result<Subscribed, ClientError> {
        let mut keys = subscription.keys.clone();
        if self.is_udp() && !keys.contains_key("id") && !keys.contains_key("name") {
            // A repeated command must replace the subscription, not add another.
            self.ids_chosen += 1;
            keys.insert("id".to_owned(), self.ids_chosen.to_string().into());
        }
        let protocol::Subscribed { id, epoch, seq, current } =
            self.command("SUB", &serde_json::Value::from(keys).to_string()).await?;
        if self.is_udp() {
            self.arrivals.track(&id);
        }
        self.has_subscribed = true;
        Ok(Subscribed { id, epoch, seq: seq.0, current })
    }

    /// Ends a subscription. What it has already matched can still be read.
    pub async fn unsubscribe(&mut self, id: &str) -> Result<(), ClientError> {
        match self.control("UNSUB", id).await {
            // Over UDP, this answers a repeat of the command that ended it.
            Err(ClientError::Refused { code, .. }) if code == "unknown_id" && self.unanswered > 0 => {}
            outcome => outcome?,
        }
        self.arrivals.forget(id);
        Ok(())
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
        self.command("STATUS", if self.is_udp() { r#"{"limit":50}"# } else { "" }).await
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
            if !self.is_udp() {
                self.channel.exchange().await?;
            } else if let Ok(outcome) = timeout_at(self.keep_alive.0, self.channel.exchange()).await {
                outcome?;
            }
        }
    }

    /// The next message, if it has been read already.
    pub(crate) fn next_ready(&mut self) -> Result<Option<Message>, ClientError> {
        if self.is_udp() {
            self.keep_session_alive()?;
        }
        while self.arrivals.is_empty() && self.sort_next()?.is_some() {}
        Ok(self.arrivals.pop())
    }

    fn keep_session_alive(&mut self) -> Result<(), ClientError> {
        let (due, unanswered) = self.keep_alive;
        if unanswered > 3 {
            return Err(ClientError::Closed);
        }
        if due <= Instant::now() {
            // Unlike `PING`, this shows a daemon that has restarted and let loopback in anew.
            self.send_command("HELLO", "");
            self.channel.try_write()?;
            self.keep_alive = (Instant::now() + KEEP_ALIVE, unanswered + 1);
        }
        Ok(())
    }

    pub(crate) fn is_udp(&self) -> bool {
        self.channel.is_udp()
    }

    /// The daemon's limits on one event, and the transport's.
    pub(crate) fn limits(&self) -> EventLimits {
        let limits = self.greeting.as_ref().map_or_else(EventLimits::default, |greeting| greeting.limits);
        EventLimits { bytes: limits.bytes.min(self.largest_event()), ..limits }
    }

    fn largest_event(&self) -> usize {
        if self.is_udp() { MAX_DATAGRAM_BYTES - 1 } else { usize::MAX }
    }
}

impl Drop for Client {
    /// Over UDP nothing else shows the daemon that a consumer has gone.
    fn drop(&mut self) {
        for id in self.arrivals.tracked() {
            self.send_command("UNSUB", &json!({"id": &*id}).to_string());
            let _else_the_session_runs_out = self.channel.try_write();
        }
    }
}
