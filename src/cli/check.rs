//! `harken check`.

use std::path::PathBuf;

use clap::Args;

use super::{Outcome, say};
use crate::Config;
use crate::event::text::counted;

#[derive(Args)]
pub(super) struct Check {
    /// A TOML file, or a folder of them
    #[arg(short, long, value_name = "PATH")]
    config: PathBuf,
}

impl Check {
    pub(super) fn run(self) -> Outcome {
        let config = Config::load(&self.config)?;
        let parts = [
            (config.rules.rules.len(), "rule"),
            (config.extractions.len(), "extraction"),
            (config.listeners.len(), "listener"),
        ];
        let parts = parts.map(|(count, noun)| counted(count as u64, noun));
        say(format!("{} is valid: {}", self.config.display(), parts.join(", ")));
        Ok(())
    }
}
