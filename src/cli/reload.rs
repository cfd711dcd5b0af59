//! `harken reload`.

use std::io::{self, Write};

use clap::Args;

use super::{Exit, Outcome, Remote, printable, say};
use crate::{ClientError, Reloaded};

#[derive(Args)]
pub(super) struct Reload {
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Reload {
    pub(super) async fn run(self) -> Outcome {
        let reloaded = match self.remote.connect().await?.reload().await {
            Err(ClientError::Refused { code, message }) if code == "bad_config" => {
                let report: Vec<String> = message.lines().map(printable).collect();
                return Err(Exit::Usage(format!(
                    "{}\n\nnothing has changed: the old rules keep running",
                    report.join("\n")
                )));
            }
            outcome => outcome?,
        };
        if self.json {
            writeln!(io::stdout(), "{}", serde_json::to_string(&reloaded).map_err(Exit::failed)?)?;
        }
        let Reloaded { seq, added, changed, removed, kept, restart } = reloaded;
        let named =
            [(added, "added"), (changed, "changed"), (removed, "removed")].map(|(names, fate)| match names.len() {
                0 => format!("0 {fate}"),
                count => format!("{count} {fate} ({})", names.join(", ")),
            });
        if !self.json {
            say(printable(&format!("reloaded after seq {seq}: {}, {} kept", named.join(", "), kept.len())));
        }
        restart
            .iter()
            .for_each(|setting| say(format!("warning: `{}` has changed, and needs a restart", printable(setting))));
        Ok(())
    }
}
