//! Prints a subscription's events for `harken sub`, and acknowledges them.

use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::time::Duration;

use super::{Exit, Outcome, Remote, printable, say};
use crate::client::{DISCONNECTED, RECONNECT, RECONNECTED, RESTART};
use crate::event::text::counted;
use crate::{Client, ClientError, Gap, Message, Notice, Subscribed, Subscription};

/// For a subscription that has `pull`.
const PULLED_EVENTS: u64 = 1000;
const PULL_WAIT: Duration = Duration::from_secs(5);

pub(super) struct Follower {
    subscription: Subscription,
    client: Client,
    id: String,
    /// The `seq` of the last event or gap, if that has yet to be acknowledged, once it is printed.
    owed: Option<u64>,
    out: BufWriter<StdoutLock<'static>>,
}

impl Follower {
    /// Ends after `count` events.
    pub(super) async fn run(
        remote: &Remote,
        subscription: Subscription,
        count: Option<u64>,
        envelope: bool,
    ) -> Outcome {
        let options = remote.options()?.reset_on_close().resume().reconnect_for(Duration::MAX);
        let mut client = Client::connect_with(&remote.server, &options).await?;
        let Subscribed { id, unstored, no_multicast, .. } = client.subscribe(&subscription).await?;
        no_multicast.inspect(|reason| say(format!("warning: no multicast, since {}", printable(reason))));
        unstored.inspect(|seq| {
            super::say(format!("up to seq {seq} the journal may have left out events that pass ([journal] where)"))
        });
        if io::stderr().is_terminal() {
            say(format!("subscribed at {}; waiting for events", remote.server));
        }
        let out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        Self { subscription, client, id, owed: None, out }.print(count.unwrap_or(u64::MAX), envelope).await
    }

    fn has(&self, key: &str) -> bool {
        self.subscription.keys.get(key).is_some_and(|value| *value != false)
    }

    /// Whether the daemon keeps its position.
    fn is_named(&self) -> bool {
        self.has("durable") || self.has("group")
    }

    async fn print(mut self, mut left: u64, envelope: bool) -> Outcome {
        let (mut was_late, is_named) = (false, self.is_named());
        while left > 0 {
            let message = match self.client.next_ready().transpose() {
                Some(message) => message,
                None => {
                    self.out.flush()?;
                    self.wait(left).await
                }
            };
            match message {
                Ok(Message::Delivery(delivery)) => {
                    if std::mem::replace(&mut was_late, delivery.late) != delivery.late {
                        self.say(format!(
                            "{} from seq {}",
                            if delivery.late { "late" } else { "on time" },
                            delivery.seq
                        ))?;
                    }
                    self.out.write_all(if envelope { delivery.envelope() } else { delivery.event }.as_ref())?;
                    self.out.write_all(b"\n")?;
                    (self.owed, left) = (is_named.then_some(delivery.seq), left - 1);
                }
                // The notice before it has said so.
                Ok(Message::Gap(gap)) if gap.reason == RECONNECT || gap.reason == RESTART => {}
                Ok(Message::Gap(gap)) => {
                    self.say(describe(&gap))?;
                    gap.seqs.filter(|_| is_named).inspect(|seqs| self.owed = Some(*seqs.end()));
                }
                Ok(Message::Notice(notice)) if notice.code.starts_with("durable_") => {
                    return Err(Exit::failed(printable(&notice.message)));
                }
                Ok(Message::Notice(notice)) => self.say(tell(&notice))?,
                Ok(Message::Batch(_)) => {}
                // It has lost its durable, or the daemon no longer takes the subscription.
                Err(ClientError::Refused { message, .. }) => return Err(Exit::failed(printable(&message))),
                Err(error) => return Err(error.into()),
            }
        }
        self.out.flush()?;
        if is_named {
            self.acknowledge().await?;
            self.client.unsubscribe(&self.id).await?;
            self.client.sync().await?;
        }
        Ok(())
    }

    /// After the events so far.
    fn say(&mut self, message: String) -> io::Result<()> {
        self.out.flush().map(|()| say(message))
    }

    async fn acknowledge(&mut self) -> Result<(), ClientError> {
        let Some(seq) = self.owed.take() else { return Ok(()) };
        self.client.ack(&self.id, seq).await
    }

    /// All so far has been printed, and `left` more are wanted.
    async fn wait(&mut self, left: u64) -> Result<Message, ClientError> {
        self.acknowledge().await?;
        while self.has("pull") {
            match self.client.next_ready()? {
                Some(message) => return Ok(message),
                None => self.client.pull(&self.id, left.min(PULLED_EVENTS) as usize, PULL_WAIT).await?,
            };
        }
        self.client.next().await
    }
}

fn tell(Notice { code, message, .. }: &Notice) -> String {
    match (code.as_str(), printable(message)) {
        (DISCONNECTED, cause) => format!("{cause}; reconnecting"),
        (RECONNECTED, outcome) => format!("reconnected; {outcome}"),
        (_, message) => format!("warning: {message}"),
    }
}

fn describe(gap: &Gap) -> String {
    let lost = gap.lost.map_or("an unknown number of events".to_owned(), |lost| counted(lost, "event"));
    let seqs = gap.seqs.as_ref().map(|seqs| format!(" from seq {} to {}", seqs.start(), seqs.end()));
    format!("gap: lost {lost}{} ({})", seqs.unwrap_or_default(), printable(&gap.reason))
}
