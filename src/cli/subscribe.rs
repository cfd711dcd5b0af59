//! `harken sub`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use tokio::io::Interest;

use super::{Exit, Outcome, Remote, printable, say, values};
use crate::config::{Limits, SourceFile};
use crate::event::text::counted;
use crate::protocol::Spec;
use crate::sys::Watched;
use crate::{Client, ClientError, Gap, Message, Subscribed, Subscription, expr};

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(2);

#[derive(Args)]
pub(super) struct Subscribe {
    /// Only events that pass this, such as 'value > 70' [default: all]
    expression: Option<String>,
    /// Read a rule's output, or `suppliers`; may be given several times [default: everything]
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    from: Vec<String>,
    /// A subscription in TOML, with the keys of SUB
    #[arg(long, value_name = "FILE")]
    spec: Option<PathBuf>,
    /// Be told of deliveries that the daemon writes longer than this after their arrival
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    deadline: Option<Duration>,
    /// Stop after this many events
    #[arg(short = 'n', long, value_name = "COUNT")]
    count: Option<u64>,
    /// Print each delivery whole, with its seq and arrival time
    #[arg(long)]
    envelope: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Subscribe {
    pub(super) async fn run(self) -> Outcome {
        let subscription = self.subscription()?;
        tokio::select! {
            outcome = self.follow(&subscription) => outcome,
            () = output_closed() => Ok(()),
        }
    }

    /// Checked here too, so that a mistake is shown in its place.
    fn subscription(&self) -> Result<Subscription, Exit> {
        let vocabulary = || expr::Vocabulary::new(Limits::HIGHEST_EXPRESSION_BYTES, None);
        let mut subscription = Subscription::default();
        if let Some(path) = &self.spec {
            let file = SourceFile::read(path)?;
            Spec::read(&file.root, &vocabulary()).map_err(|problem| file.report(&problem))?;
            subscription.keys = serde_json::from_str(&file.root.json()).map_err(Exit::failed)?;
        }
        if let Some(source) = &self.expression {
            expr::parse(source, &vocabulary(), expr::Bindings::default())
                .map_err(|error| Exit::in_argument("expression", source, error))?;
            let both = subscription
                .keys
                .get("where")
                .map(|own| format!("({}) and ({source})", own.as_str().map_or(own.to_string(), str::to_owned)));
            subscription = subscription.with("where", both.unwrap_or_else(|| source.clone()));
        }
        if let Some(deadline) = self.deadline {
            subscription = subscription.with("deadline", format!("{}us", deadline.as_micros()));
        }
        // A recording needs all that rules can read of an event, or `replay` could not give their results.
        if self.envelope && self.from == ["suppliers"] && !subscription.keys.contains_key("meta") {
            subscription = subscription.with("meta", true);
        }
        Ok(if self.from.is_empty() { subscription } else { subscription.with("from", self.from.clone()) })
    }

    async fn open(&self, subscription: &Subscription) -> Result<(Client, Subscribed), ClientError> {
        let mut client = Client::connect_with(&self.remote.server, &self.remote.options().reset_on_close()).await?;
        let subscribed = client.subscribe(subscription).await?;
        Ok((client, subscribed))
    }

    async fn follow(&self, subscription: &Subscription) -> Outcome {
        let (mut client, mut position) = self.open(subscription).await?;
        if io::stderr().is_terminal() {
            say(format!("subscribed at {}; waiting for events", self.remote.server));
        }
        let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        let (mut left, mut was_late) = (self.count.unwrap_or(u64::MAX), false);
        while left > 0 {
            let message = match client.next_ready().transpose() {
                Some(message) => message,
                None => {
                    out.flush()?;
                    client.next().await
                }
            };
            match message {
                Ok(Message::Delivery(delivery)) => {
                    if std::mem::replace(&mut was_late, delivery.late) != delivery.late {
                        out.flush()?;
                        say(format!("{} from seq {}", if delivery.late { "late" } else { "on time" }, delivery.seq));
                    }
                    out.write_all(if self.envelope { delivery.envelope() } else { delivery.event }.as_ref())?;
                    out.write_all(b"\n")?;
                    (position.seq, left) = (delivery.seq, left - 1);
                }
                Ok(Message::Gap(gap)) => {
                    out.flush()?;
                    say(describe(&gap));
                }
                Ok(Message::Notice(notice)) => {
                    out.flush()?;
                    say(format!("warning: {}", printable(&notice.message)));
                }
                Err(error) => {
                    out.flush()?;
                    say(format!("{}; reconnecting", printable(&error.to_string())));
                    (client, position) = self.reconnect(subscription, &position).await?;
                }
            }
        }
        Ok(out.flush()?)
    }

    async fn reconnect(&self, subscription: &Subscription, last: &Subscribed) -> Result<(Client, Subscribed), Exit> {
        let mut delay = FIRST_RETRY;
        loop {
            tokio::time::sleep(delay).await;
            delay = LONGEST_RETRY.min(delay * 2);
            match self.open(subscription).await {
                Ok((client, now)) => {
                    say(if now.epoch != last.epoch {
                        "reconnected; gap: the daemon has restarted, and any events in between were missed".to_owned()
                    } else if now.seq > last.seq {
                        format!(
                            "reconnected; gap: events from seq {} to {} may have been missed",
                            last.seq + 1,
                            now.seq
                        )
                    } else {
                        "reconnected; nothing was missed".to_owned()
                    });
                    return Ok((client, now));
                }
                // The daemon no longer takes this subscription, and waiting will not change that.
                Err(ClientError::Refused { code, message }) if code != "limit" => return Err(Exit::failed(message)),
                Err(_) => {}
            }
        }
    }
}

fn describe(gap: &Gap) -> String {
    let lost = gap.lost.map_or("an unknown number of events".to_owned(), |lost| counted(lost, "event"));
    let seqs = gap.seqs.as_ref().map(|seqs| format!(" from seq {} to {}", seqs.start(), seqs.end()));
    format!("gap: lost {lost}{} ({})", seqs.unwrap_or_default(), printable(&gap.reason))
}

/// Ends when standard output is a pipe that nobody reads any more, though no event comes to show it.
async fn output_closed() {
    let watched = io::stdout().as_fd().try_clone_to_owned().and_then(|output| Watched::new(output, Interest::ERROR));
    // A file cannot be watched, and does not close.
    if let Ok(watched) = watched
        && watched.ready(Interest::ERROR).await.is_ok()
    {
        return;
    }
    std::future::pending().await
}
