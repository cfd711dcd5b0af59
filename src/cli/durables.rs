//! `harken durables`.

use std::io::{self, Write};

use clap::Args;

use super::table::table;
use super::{Exit, Outcome, Remote, printable, say};

#[derive(Args)]
pub(super) struct Durables {
    /// Delete this durable; may be given several times. An admin may write USER/NAME, or /NAME for one of no user
    #[arg(long, value_name = "NAME", conflicts_with = "json")]
    delete: Vec<String>,
    /// Print each as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Durables {
    pub(super) async fn run(self) -> Outcome {
        let (mut client, mut out) = (self.remote.connect().await?, io::stdout());
        for name in &self.delete {
            let (user, own) = name.split_once('/').unzip();
            client.forget_of(user, own.unwrap_or(name)).await?;
            say(format!("deleted {}", printable(name)));
        }
        if !self.delete.is_empty() {
            return Ok(());
        }
        let durables = client.durables().await?;
        if self.json {
            return durables.iter().try_for_each(|durable| {
                Ok(writeln!(out, "{}", serde_json::to_string(durable).map_err(Exit::failed)?)?)
            });
        }
        durables.is_empty().then(|| say("there are no durables"));
        let rows = durables.into_iter().map(|durable| {
            vec![
                durable.user.map_or(durable.name.clone(), |user| format!("{user}/{}", durable.name)),
                durable.seq.to_string(),
                durable.consumers.to_string(),
            ]
        });
        Ok(out.write_all(
            table(&[&["durable", "after seq", "consumers"]], |column| column < 1, rows).trim_start().as_bytes(),
        )?)
    }
}
