//! Prints a subscription's events for `harken sub`, acknowledges them, and reconnects.

use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::time::Duration;

use super::{Exit, Outcome, Remote, printable, say};
use crate::event::text::counted;
use crate::{Client, ClientError, Gap, Message, Subscribed, Subscription};

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(2);
/// For a subscription that has `pull`.
const PULLED_EVENTS: u64 = 1000;
const PULL_WAIT: Duration = Duration::from_secs(5);

pub(super) struct Follower<'a> {
    remote: &'a Remote,
    subscription: Subscription,
    client: Client,
    /// Its `seq` is that of the last event or gap.
    position: Subscribed,
    /// Whether that has yet to be acknowledged, once it is printed.
    is_owing: bool,
    out: BufWriter<StdoutLock<'static>>,
}

async fn connect(remote: &Remote) -> Result<Client, ClientError> {
    Client::connect_with(&remote.server, &remote.options()?.reset_on_close()).await
}

impl<'a> Follower<'a> {
    /// Ends after `count` events.
    pub(super) async fn run(
        remote: &'a Remote,
        subscription: Subscription,
        count: Option<u64>,
        envelope: bool,
    ) -> Outcome {
        let mut client = connect(remote).await?;
        let position = client.subscribe(&subscription).await?;
        if io::stderr().is_terminal() {
            say(format!("subscribed at {}; waiting for events", remote.server));
        }
        let out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        Self { remote, subscription, client, position, is_owing: false, out }
            .print(count.unwrap_or(u64::MAX), envelope)
            .await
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
                    (self.position.seq, self.is_owing, left) = (delivery.seq, is_named, left - 1);
                }
                // A later acknowledgement would cover the datagrams that never came.
                Ok(Message::Gap(gap)) if is_named && gap.seqs.is_none() => {
                    self.say("datagrams were lost; asking for them again".to_owned())?;
                    let _or_more_comes_again = self.acknowledge().await;
                    self.reconnect().await?;
                }
                Ok(Message::Gap(gap)) => {
                    self.say(describe(&gap))?;
                    gap.seqs.inspect(|seqs| (self.position.seq, self.is_owing) = (*seqs.end(), is_named));
                }
                Ok(Message::Notice(notice)) if notice.code.starts_with("durable_") => {
                    return Err(Exit::failed(printable(&notice.message)));
                }
                Ok(Message::Notice(notice)) => self.say(format!("warning: {}", printable(&notice.message)))?,
                Ok(Message::Batch(_)) => {}
                Err(ClientError::Refused { code, message }) if code == "superseded" => {
                    return Err(Exit::failed(printable(&message)));
                }
                Err(error) => {
                    self.say(format!("{}; reconnecting", printable(&error.to_string())))?;
                    self.reconnect().await?;
                }
            }
        }
        self.out.flush()?;
        if is_named {
            self.acknowledge().await?;
            self.client.unsubscribe(&self.position.id).await?;
            self.client.sync().await?;
        }
        Ok(())
    }

    /// After the events so far.
    fn say(&mut self, message: String) -> io::Result<()> {
        self.out.flush().map(|()| say(message))
    }

    async fn acknowledge(&mut self) -> Result<(), ClientError> {
        if std::mem::take(&mut self.is_owing) {
            self.client.ack(&self.position.id, self.position.seq).await
        } else {
            Ok(())
        }
    }

    /// All so far has been printed, and `left` more are wanted.
    async fn wait(&mut self, left: u64) -> Result<Message, ClientError> {
        self.acknowledge().await?;
        while self.has("pull") {
            match self.client.next_ready()? {
                Some(message) => return Ok(message),
                None => self.client.pull(&self.position.id, left.min(PULLED_EVENTS) as usize, PULL_WAIT).await?,
            };
        }
        self.client.next().await
    }

    async fn reconnect(&mut self) -> Outcome {
        let mut delay = FIRST_RETRY;
        loop {
            tokio::time::sleep(delay).await;
            delay = LONGEST_RETRY.min(delay * 2);
            match self.resubscribe().await {
                Ok(()) => return Ok(()),
                // The daemon no longer takes this subscription, and waiting will not change that.
                Err(ClientError::Refused { code, message }) if code != "limit" && code != "storage" => {
                    return Err(Exit::failed(message));
                }
                Err(_) => {}
            }
        }
    }

    async fn resubscribe(&mut self) -> Result<(), ClientError> {
        let (mut client, mut resumed, last) = (connect(self.remote).await?, None, &self.position);
        if client.has_journal() && !self.is_named() && !self.has("current") {
            match client.subscribe(&self.subscription.clone().with("since", last.seq).with("epoch", &*last.epoch)).await
            {
                // It has a shape, or the journal is another one.
                Err(ClientError::Refused { code, .. }) if code == "bad_rule" || code == "wrong_epoch" => {}
                outcome => resumed = Some(outcome?),
            }
        }
        let mut plain = self.subscription.clone();
        plain.keys.retain(|key, _| key != "since" && key != "epoch");
        let now = match resumed {
            Some(now) => now,
            None => client.subscribe(&plain).await?,
        };
        say(match () {
            () if now.epoch != last.epoch => {
                "reconnected; gap: the daemon has restarted, and any events in between were missed".to_owned()
            }
            () if self.is_named() && client.has_journal() => format!("reconnected; going on after seq {}", now.seq),
            () if now.seq > last.seq => {
                format!("reconnected; gap: events from seq {} to {} may have been missed", last.seq + 1, now.seq)
            }
            () if client.has_journal() => format!("reconnected; going on after seq {}", now.seq),
            () => "reconnected; nothing was missed".to_owned(),
        });
        (self.client, self.position, self.is_owing) = (client, now, false);
        Ok(())
    }
}

fn describe(gap: &Gap) -> String {
    let lost = gap.lost.map_or("an unknown number of events".to_owned(), |lost| counted(lost, "event"));
    let seqs = gap.seqs.as_ref().map(|seqs| format!(" from seq {} to {}", seqs.start(), seqs.end()));
    format!("gap: lost {lost}{} ({})", seqs.unwrap_or_default(), printable(&gap.reason))
}
