//! The Rust client.

mod channel;
mod incoming;
mod types;

use std::collections::VecDeque;
use std::time::Duration;

use hashbrown::HashMap;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;
use tokio::time::{Instant, timeout, timeout_at};

use channel::Channel;
use incoming::{COOKIE, Incoming, Parser};
pub use types::{ClientError, ClientOptions, Delivery, Gap, Message, Rejection, Subscribed, Subscription, Synced};

use crate::Event;
use crate::event::EventLimits;
use crate::protocol::{self, Address, Dialect, Greeting, MAX_DATAGRAM_BYTES, PADDED_HELLO_BYTES};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Over UDP, how long a reply may take before its command is sent again, and how often.
const RESEND_AFTER: Duration = Duration::from_millis(500);
const RESENDS: usize = 10;
/// Over UDP, a waiting consumer shows this often that it is there.
const KEEP_ALIVE: Duration = Duration::from_secs(5);
/// Published events are written once this much is buffered.
const FLUSH_BYTES: usize = 64 << 10;
/// Deliveries that may pile up while the program waits for something else.
const MAX_UNREAD_BYTES: usize = 256 << 20;
const MAX_REJECTIONS: usize = 65_536;

/// One connection to a daemon, over TCP, a Unix socket or UDP. It needs a Tokio runtime.
///
/// [`next`](Self::next) can be cancelled without loss, as in `select!`. If another method is
/// cancelled its command may still take effect, and the client stays usable.
pub struct Client {
    channel: Channel,
    parser: Parser,
    greeting: Option<Greeting>,
    /// Lines sent, which is how the daemon names one in an error.
    lines: u64,
    /// The lines that were commands, since the last `SYNC` was answered.
    command_lines: VecDeque<u64>,
    /// How many earlier lines were commands.
    earlier_commands: u64,
    /// Commands that have not been answered yet. Over UDP some may never be.
    unanswered: usize,
    messages: VecDeque<Message>,
    unread_bytes: usize,
    rejections: Vec<Rejection>,
    /// Over UDP, by subscription.
    positions: HashMap<std::sync::Arc<str>, Position>,
    /// Over UDP, when a `PING` is next due, and how many are unanswered.
    keep_alive: (Instant, usize),
    ids_chosen: u64,
}

/// What a UDP consumer has heard of.
#[derive(Default)]
struct Position {
    delivered: u64,
    lost: u64,
}

impl Client {
    /// Connects to `tcp://host:port`, `host:port`, `unix:///path` or `udp://host:port`.
    pub async fn connect(url: &str) -> Result<Self, ClientError> {
        Self::connect_with(url, &ClientOptions::default()).await
    }

    /// Connects with a name, or on a lane.
    pub async fn connect_with(url: &str, options: &ClientOptions) -> Result<Self, ClientError> {
        let address: Address = url.parse().map_err(ClientError::Url)?;
        if address.dialect != Dialect::Lines {
            return Err(ClientError::Url(format!("{address} takes syslog; a client needs tcp://, udp:// or unix://")));
        }
        let connected = timeout(CONNECT_TIMEOUT, Self::open(&address, options)).await;
        connected.unwrap_or(Err(ClientError::Io(std::io::ErrorKind::TimedOut.into()))).map_err(|error| match error {
            ClientError::Io(cause) => ClientError::Connect { url: address.to_string(), cause },
            other => other,
        })
    }

    async fn open(address: &Address, options: &ClientOptions) -> Result<Self, ClientError> {
        let (parser, command_lines, messages, rejections, positions) = Default::default();
        let mut client = Self {
            channel: Channel::open(address, options.reset_on_close).await?,
            parser,
            greeting: None,
            lines: 0,
            command_lines,
            earlier_commands: 0,
            unanswered: 0,
            messages,
            unread_bytes: 0,
            rejections,
            positions,
            keep_alive: (Instant::now() + KEEP_ALIVE, 0),
            ids_chosen: 0,
        };
        let mut hello = json!({"name": options.name, "lane": options.lane});
        if client.is_udp() {
            let reply: serde_json::Value = client.request("HELLO", &" ".repeat(PADDED_HELLO_BYTES), COOKIE).await?;
            hello["cookie"] = reply["cookie"].clone();
            // The session, and its count of lines, begins with the next command.
            (client.lines, client.earlier_commands, client.command_lines, client.unanswered) = Default::default();
        }
        client.greeting = Some(client.command("HELLO", &hello.to_string()).await?);
        Ok(client)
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
        self.lines += 1;
        if self.channel.queue(&[json]) >= FLUSH_BYTES { self.flush().await } else { Ok(()) }
    }

    /// Writes what is queued.
    pub async fn flush(&mut self) -> Result<(), ClientError> {
        // Reading goes on meanwhile, since the daemon drops a client that lets replies pile up.
        while self.channel.has_output() {
            self.channel.exchange().await?;
            while self.sort_next()?.is_some() {}
        }
        Ok(())
    }

    /// Waits until the daemon has put every event so far in its order.
    pub async fn sync(&mut self) -> Result<Synced, ClientError> {
        let protocol::Synced { seq, accepted, rejected } = self.command("SYNC", "").await?;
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
        let protocol::Subscribed { id, epoch, seq } =
            self.command("SUB", &serde_json::Value::from(keys).to_string()).await?;
        if self.is_udp() {
            self.positions.entry(id.as_str().into()).or_default();
        }
        Ok(Subscribed { id, epoch, seq: seq.0 })
    }

    /// Ends a subscription. What it has already matched can still be read.
    pub async fn unsubscribe(&mut self, id: &str) -> Result<(), ClientError> {
        match self.control("UNSUB", id).await {
            // Over UDP, this answers a repeat of the command that ended it.
            Err(ClientError::Refused { code, .. }) if code == "unknown_id" && self.unanswered > 0 => {}
            outcome => outcome?,
        }
        self.positions.remove(id);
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
        while self.messages.is_empty() && self.sort_next()?.is_some() {}
        Ok(self.messages.pop_front().inspect(|message| self.unread_bytes -= message.bytes()))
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

    async fn control(&mut self, verb: &str, id: &str) -> Result<(), ClientError> {
        self.command::<IgnoredAny>(verb, &json!({"id": id}).to_string()).await.map(drop)
    }

    fn send_command(&mut self, verb: &str, arguments: &str) {
        self.lines += 1;
        self.command_lines.push_back(self.lines);
        self.unanswered += 1;
        self.channel.queue(&[verb.as_bytes(), b" ", arguments.as_bytes()]);
    }

    async fn command<T: DeserializeOwned>(&mut self, verb: &str, arguments: &str) -> Result<T, ClientError> {
        if self.is_udp() && self.unanswered > 0 {
            // Over UDP a reply is known only by its verb, so earlier ones must be out of the way.
            let last_line = self.lines + 1;
            self.request::<IgnoredAny>("PING", "", "PING").await?;
            // What is still unanswered was lost, but for repeats of that `PING`.
            self.unanswered = (self.lines - last_line) as usize;
        }
        self.request(verb, arguments, verb).await
    }

    /// Sends a command, over UDP repeatedly, until the `awaited` reply comes.
    async fn request<T: DeserializeOwned>(
        &mut self,
        verb: &str,
        arguments: &str,
        awaited: &str,
    ) -> Result<T, ClientError> {
        for _ in 0..=RESENDS {
            self.send_command(verb, arguments);
            let patience = if self.is_udp() { RESEND_AFTER } else { Duration::MAX };
            if let Ok(reply) = timeout(patience, self.reply_to(awaited)).await {
                return serde_json::from_slice(&reply?).map_err(|error| ClientError::Protocol(error.to_string()));
            }
        }
        Err(ClientError::Io(std::io::ErrorKind::TimedOut.into()))
    }

    async fn reply_to(&mut self, verb: &str) -> Result<bytes::Bytes, ClientError> {
        loop {
            match self.sort_next()? {
                // Earlier answers belong to calls that were cancelled, or to repeats.
                Some(Some(answer)) if self.is_awaited(&answer, verb) => return answer.outcome,
                Some(_) => {}
                None => self.channel.exchange().await?,
            }
        }
    }

    fn is_awaited(&self, answer: &Answer, verb: &str) -> bool {
        if self.is_udp() { answer.verb.as_deref().is_none_or(|found| found == verb) } else { self.unanswered == 0 }
    }

    /// Deals with one line that has been read. `None` if there is none; within, a command's answer.
    fn sort_next(&mut self) -> Result<Option<Option<Answer>>, ClientError> {
        let Some(line) = self.channel.next_line() else { return Ok(None) };
        self.keep_alive.1 = 0;
        let answer = match self.parser.parse(&line)? {
            Incoming::Delivery(delivery, n) => {
                if n.is_none_or(|n| self.note_position(&delivery.sub, n, 1, None)) {
                    self.keep(Message::Delivery(delivery))?;
                }
                None
            }
            Incoming::Gap(gap) => {
                if self.is_udp() {
                    self.positions.entry(gap.sub.clone()).or_default().lost += gap.lost.unwrap_or(0);
                }
                self.keep(Message::Gap(gap))?;
                None
            }
            Incoming::Position { sub, n, lost } => {
                self.note_position(&sub, n, 0, Some(lost));
                None
            }
            Incoming::Reply { verb, epoch } => {
                if self.greeting.as_ref().zip(epoch).is_some_and(|(greeting, epoch)| greeting.epoch != epoch) {
                    return Err(ClientError::Closed);
                }
                Some(Answer { verb: Some(verb), outcome: Ok(line) })
            }
            Incoming::Error { code, message, line, command } => self.sort_error(code, message, line, command)?,
            Incoming::Other => None,
        };
        // A cookie is given outside the session.
        if answer.as_ref().is_some_and(|answer| answer.verb.as_deref() != Some(COOKIE)) {
            self.unanswered = self.unanswered.saturating_sub(1);
            if self.unanswered == 0 {
                self.earlier_commands += self.command_lines.drain(..).count() as u64;
            }
        }
        Ok(Some(answer))
    }

    fn sort_error(
        &mut self,
        code: String,
        message: String,
        line: Option<u64>,
        verb: Option<String>,
    ) -> Result<Option<Answer>, ClientError> {
        let Some(line) = line else { return Err(ClientError::Refused { code, message }) };
        // A command that is too large is refused before its verb is known.
        match self.command_lines.binary_search(&line) {
            Err(before) if verb.is_none() => {
                let event = line.saturating_sub(self.earlier_commands + before as u64);
                if self.rejections.len() < MAX_REJECTIONS {
                    self.rejections.push(Rejection { event, code, message });
                }
                Ok(None)
            }
            _ => Ok(Some(Answer { verb, outcome: Err(ClientError::Refused { code, message }) })),
        }
    }

    /// Over UDP: notes that `n` deliveries have been sent, of which the last `arriving` are here.
    /// False for a datagram that was overtaken, and so is in a gap already.
    fn note_position(&mut self, sub: &std::sync::Arc<str>, n: u64, arriving: u64, lost: Option<u64>) -> bool {
        let position = self.positions.entry(sub.clone()).or_default();
        let Some(missed) = n.checked_sub(position.delivered + arriving) else { return false };
        let unannounced = lost.map_or(0, |lost| lost.saturating_sub(position.lost));
        (position.delivered, position.lost) = (n, position.lost + unannounced);
        if missed + unannounced > 0 {
            let gap =
                Gap { sub: sub.clone(), lost: Some(missed + unannounced), seqs: None, reason: "network".to_owned() };
            self.unread_bytes += size_of::<Message>();
            self.messages.push_back(Message::Gap(gap));
        }
        true
    }

    fn keep(&mut self, message: Message) -> Result<(), ClientError> {
        self.unread_bytes += message.bytes();
        self.messages.push_back(message);
        if self.unread_bytes > MAX_UNREAD_BYTES { Err(ClientError::Unread) } else { Ok(()) }
    }
}

impl Drop for Client {
    /// Over UDP nothing else shows the daemon that a consumer has gone.
    fn drop(&mut self) {
        for id in std::mem::take(&mut self.positions).into_keys() {
            self.send_command("UNSUB", &json!({"id": &*id}).to_string());
            let _else_the_session_runs_out = self.channel.try_write();
        }
    }
}

struct Answer {
    verb: Option<String>,
    outcome: Result<bytes::Bytes, ClientError>,
}
