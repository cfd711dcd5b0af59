//! `harken check`.

use std::path::PathBuf;

use clap::Args;

use super::{Exit, Outcome, say};
use crate::Config;
use crate::config::Purpose;
use crate::event::text::counted;

#[derive(Args)]
pub(super) struct Check {
    /// A TOML file, or a folder of them
    #[arg(short, long, value_name = "PATH")]
    config: PathBuf,
    /// Exit with 1 if there are warnings
    #[arg(long)]
    strict: bool,
}

impl Check {
    pub(super) fn run(self) -> Outcome {
        let (config, warnings) = Config::check(&self.config, Purpose::Checking)?;
        warnings.iter().for_each(|warning| say(format!("{warning}\n")));
        let always = [
            (config.rules.rules.len(), "rule"),
            (config.extractions.len(), "extraction"),
            (config.listeners.len(), "listener"),
        ];
        let if_any = [
            (config.users.len(), "user"),
            (config.actions.len(), "action"),
            (config.environment.lists.len(), "list"),
            (config.tests.len(), "test"),
            (warnings.len(), "warning"),
        ];
        let parts = always.into_iter().chain(if_any.into_iter().filter(|part| part.0 > 0));
        let parts: Vec<String> = parts.map(|(count, noun)| counted(count as u64, noun)).collect();
        let summary = format!("{} is valid: {}", self.config.display(), parts.join(", "));
        if self.strict && !warnings.is_empty() {
            return Err(Exit::Failed(summary));
        }
        say(summary);
        Ok(())
    }
}
