//! Connects to a daemon and greets it, for the first time or again.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::addresses::Addresses;
use super::bookmarks::Bookmarks;
use super::channel::{Bare, Channel};
use super::link::Link;
use super::quench::Quench;
use super::resending::{Outbox, new_stream};
use super::vigil::{self, Vigil};
use super::watch::Watch;
use super::{Client, ClientError, ClientOptions, Pipe};
use crate::protocol::Greeting;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(20);
const LONGEST_RETRY: Duration = Duration::from_secs(1);
/// A cluster's log has had an election in less.
const LONGEST_FIRST_WAIT: Duration = Duration::from_secs(20);

/// The refusals that a later attempt may not meet.
const PASSING: [&str; 4] = ["limit", "unavailable", "timeout", "overflow"];

/// Tries until it has a connection with the subscriptions of `bookmarks`. When patience runs out, the error is
/// that of the last attempt.
pub(super) async fn redial(
    mut addresses: Addresses,
    options: ClientOptions,
    bookmarks: Option<Bookmarks>,
) -> Result<Client, ClientError> {
    // A supplier hears of a faulty journal, since its events would pile up meanwhile.
    let is_passing = |code: &str| PASSING.contains(&code) || (code == "storage" && options.stream.is_none());
    // A consumer that is dropped as soon as it has subscribed must not spin.
    let mut delay = if bookmarks.is_some() { FIRST_RETRY } else { Duration::ZERO };
    let mut failure = timed_out();
    let attempts = async {
        loop {
            if !delay.is_zero() {
                sleep(delay).await;
            }
            delay = (2 * delay).clamp(FIRST_RETRY, LONGEST_RETRY);
            for _ in 0..addresses.len() {
                let attempt = async {
                    let mut client = Client::dial(&addresses, &options).await?;
                    if let Some(bookmarks) = &bookmarks {
                        client.restore(bookmarks.clone()).await?;
                    }
                    Ok(client)
                };
                match attempt.await {
                    // Waiting will not change the daemon's mind.
                    Err(ClientError::Refused { code, message }) if !is_passing(&code) => {
                        return Err(ClientError::Refused { code, message });
                    }
                    Err(error) => failure = error,
                    connected => return connected,
                }
                addresses = addresses.next();
            }
        }
    };
    let outcome = timeout(options.patience(), attempts).await;
    outcome.unwrap_or_else(|_| Err(failure.in_reaching(&addresses)))
}

/// Tries each once. It waits only if a node has answered that is out of step with its cluster.
async fn dial_first(mut addresses: Addresses, options: &ClientOptions) -> Result<Client, ClientError> {
    let (mut failure, mut lapsed) = (timed_out(), None);
    for _ in 0..addresses.len() {
        match Client::dial(&addresses, options).await {
            Err(error) if error.is_unavailable() => lapsed = lapsed.or(Some((addresses.clone(), error))),
            Err(error @ ClientError::Io(_) | error @ ClientError::Closed) => failure = error,
            outcome => return outcome,
        }
        addresses = addresses.next();
    }
    let Some((lapsed, cause)) = lapsed else { return Err(failure.in_reaching(&addresses)) };
    if options.only_asks {
        return Client::dial(&lapsed, &ClientOptions { takes_any_node: true, ..options.clone() }).await;
    }
    options.on_wait.inspect(|tell| tell(&cause));
    let mut client =
        redial(lapsed, options.clone().reconnect_for(options.patience().min(LONGEST_FIRST_WAIT)), None).await?;
    client.options = client.options.clone().reconnect_for(options.patience());
    Ok(client)
}

fn timed_out() -> ClientError {
    ClientError::Io(std::io::ErrorKind::TimedOut.into())
}

impl ClientError {
    fn in_reaching(self, addresses: &Addresses) -> Self {
        if let Self::Io(cause) = self { Self::Connect { url: addresses.to_string(), cause } } else { self }
    }
}

impl Client {
    /// Connects to `tcp://host:port`, `host:port`, `tls://host:port`, `unix:///path` or `udp://host:port`. Several
    /// nodes of a cluster go between commas, and the first that serves is taken.
    pub async fn connect(url: &str) -> Result<Self, ClientError> {
        Self::connect_with(url, &ClientOptions::default()).await
    }

    /// Connects with a name, a login or a certificate, on a lane, or with a declared rate.
    pub async fn connect_with(url: &str, options: &ClientOptions) -> Result<Self, ClientError> {
        let addresses = Addresses::parse(url, options)?;
        if options.quenches && options.stream.is_some() {
            return Err(ClientError::Url(
                "a client that quenches cannot name a stream, whose count would leave out what was held back"
                    .to_owned(),
            ));
        }
        let mut client = dial_first(addresses.clone(), options).await?;
        client.arrivals.bookmarks = options.resumes.then(Box::default);
        if options.quenches {
            let watch =
                Watch::start(client.addresses.clone().unwrap_or(addresses.clone()), options.for_interest()).await;
            client.quench = Some(Box::new(Quench::new(watch.map_err(|error| error.in_reaching(&addresses))?)));
        }
        Ok(client)
    }

    /// Sends a command after which the connection no longer has lines.
    pub(crate) async fn leave_lines<T: DeserializeOwned>(
        mut self,
        verb: &str,
        arguments: &str,
    ) -> Result<(T, Bare), ClientError> {
        self.vigil = None;
        let reply = timeout(CONNECT_TIMEOUT, self.ask(verb, arguments)).await.map_err(|_| timed_out())??;
        let Link::Socket(channel) = self.channel else { return Err(ClientError::Closed) };
        Ok((reply, channel.into_bare()?))
    }

    /// Greets a daemon in this process.
    pub(crate) async fn over(pipe: Pipe, options: &ClientOptions) -> Result<Self, ClientError> {
        Self::greet(Link::Pipe(pipe), None, options).await
    }

    /// To the one of `addresses` that they are at.
    pub(super) async fn dial(addresses: &Addresses, options: &ClientOptions) -> Result<Self, ClientError> {
        let greeted = async {
            Self::greet(Link::Socket(Channel::open(addresses.current(), options).await?), Some(addresses), options)
                .await
        };
        let patience = if addresses.len() > 1 { vigil::PATIENCE } else { CONNECT_TIMEOUT };
        timeout(patience, greeted).await.unwrap_or_else(|_| Err(timed_out()))
    }

    async fn greet(channel: Link, addresses: Option<&Addresses>, options: &ClientOptions) -> Result<Self, ClientError> {
        let (parser, command_lines, arrivals, rejections) = Default::default();
        let mut client = Self {
            vigil: addresses.filter(|all| all.len() > 1).map(|_| Vigil::new()),
            channel,
            addresses: addresses.cloned(),
            options: options.clone(),
            parser,
            greeting: None,
            lines: 0,
            command_lines,
            earlier_commands: 0,
            unanswered: 0,
            arrivals,
            rejections,

            ids_chosen: 0,
            outbox: None,
            has_subscribed: false,
            outage: None,
            synced: 0,
            doubtful: 0,
            quench: None,
            reception: None,
        };
        let mut hello = json!({"name": options.name, "lane": options.lane});
        // JSON has no infinity, and `null` would be no rate at all.
        options.rate.inspect(|&rate| hello["rate"] = json!(if rate.is_finite() { rate } else { f64::MAX }));
        options.deadline.inspect(|deadline| hello["deadline"] = json!(format!("{}us", deadline.as_micros())));
        options.stream.iter().for_each(|stream| hello["stream"] = json!(stream));
        options.has_interest.then(|| hello["interest"] = true.into());
        options.user.iter().for_each(|user| hello["user"] = json!(user));
        options.password.iter().for_each(|password| hello["password"] = json!(password.expose()));
        let mut greeting: Greeting = client.ask("HELLO", &hello.to_string()).await?;
        if let Some(message) = greeting.unavailable.take().filter(|_| addresses.is_some() && !options.takes_any_node) {
            return Err(ClientError::Refused { code: "unavailable".to_owned(), message });
        }
        let may_resend = addresses.is_some() && !options.reset_on_close && !options.only_asks;
        if greeting.journal && options.stream.is_none() && may_resend {
            let stream = new_stream();
            hello["password"].take();
            hello["stream"] = json!(stream);
            match client.ask("HELLO", &hello.to_string()).await {
                // A user who may only consume has nothing to resend.
                Err(ClientError::Refused { code, .. }) if code == "denied" => {}
                outcome => (greeting, client.options.stream) = (outcome?, Some(stream)),
            }
        }
        client.outbox = client.options.stream.is_some().then(|| Outbox::new(&greeting));
        client.greeting = Some(greeting);
        Ok(client)
    }
}
