//! `harken get`.

use std::io::{self, BufWriter, Write};

use clap::Args;

use super::{Exit, Outcome, Remote, printable};
use crate::{Client, Message, Subscription};

#[derive(Args)]
pub(super) struct Get {
    /// A rule that has `keep_latest`
    rule: String,
    /// A value for each of its `by` fields, or NAME=VALUE [default: every key]
    #[arg(allow_negative_numbers = true)]
    key: Vec<String>,
    /// Print each with its seq and arrival time
    #[arg(long)]
    envelope: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Get {
    pub(super) async fn run(self) -> Outcome {
        let mut client = Client::connect_with(&self.remote.server, &self.remote.options()?.reset_on_close()).await?;
        if self.key.is_empty() { self.print_all(&mut client).await } else { self.print_one(&mut client).await }
    }

    async fn print_one(&self, client: &mut Client) -> Outcome {
        let got = client.latest(&self.rule, &self.key.iter().map(String::as_str).collect::<Vec<_>>()).await?;
        let ((seq, time), event) = got.seq.zip(got.time).zip(got.event).ok_or_else(|| {
            Exit::failed(printable(&format!("`{}` has no value for {}", self.rule, self.key.join(", "))))
        })?;
        let [sub, time] = [&self.rule, &time].map(|text| serde_json::json!(text));
        let line = if self.envelope {
            format!(r#"{{"sub":{sub},"seq":{},"time":{time},"event":{event}}}"#, seq.0)
        } else {
            event.to_string()
        };
        Ok(writeln!(io::stdout(), "{line}")?)
    }

    async fn print_all(&self, client: &mut Client) -> Outcome {
        let subscription =
            Subscription::default().with("id", &*self.rule).with("from", &*self.rule).with("current", true);
        let mut left = client.subscribe(&subscription).await?.current.unwrap_or(0);
        let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        while left > 0 {
            match client.next().await? {
                Message::Delivery(delivery) => {
                    writeln!(out, "{}", if self.envelope { delivery.envelope() } else { delivery.event })?;
                    left -= 1;
                }
                Message::Gap(gap) => {
                    return Err(Exit::failed(format!("some values were lost on the way ({})", printable(&gap.reason))));
                }
                _ => {}
            }
        }
        Ok(out.flush()?)
    }
}
