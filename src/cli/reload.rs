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

fn printable_lines(report: &str) -> String {
    report.lines().map(printable).collect::<Vec<_>>().join("\n")
}

impl Reload {
    pub(super) async fn run(self) -> Outcome {
        let reloaded = match self.remote.connect().await?.reload().await {
            Err(ClientError::Refused { code, message }) if code == "bad_config" => {
                let report = printable_lines(&message);
                return Err(Exit::Usage(format!("{report}\n\nnothing has changed: the old rules keep running")));
            }
            outcome => outcome?,
        };
        if self.json {
            writeln!(io::stdout(), "{}", serde_json::to_string(&reloaded).map_err(Exit::failed)?)?;
        }
        let Reloaded { seq, added, changed, removed, kept, lists, restart, warnings } = reloaded;
        let named =
            [(added, "added"), (changed, "changed"), (removed, "removed")].map(|(names, fate)| match names.len() {
                0 => format!("0 {fate}"),
                count @ 11.. => format!("{count} {fate} ({}, …)", names[..10].join(", ")),
                count => format!("{count} {fate} ({})", names.join(", ")),
            });
        if !self.json {
            warnings.iter().for_each(|report| say(format!("{}\n", printable_lines(report))));
            let lists =
                if lists.is_empty() { String::new() } else { format!("; new contents in {}", lists.join(", ")) };
            say(printable(&format!("reloaded after seq {seq}: {}, {} kept{lists}", named.join(", "), kept.len())));
        }
        restart.iter().for_each(|setting| {
            say(format!("warning: `{}` differs from what is running, and needs a restart", printable(setting)))
        });
        Ok(())
    }
}
