//! `harken completions` and `harken manual`.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{CommandLine, Exit, Outcome};

#[derive(Args)]
pub(super) struct Completions {
    /// The shell that is to read them
    shell: Shell,
}

#[derive(Args)]
pub(super) struct Manual {
    /// Where to put the pages; it is made if need be
    folder: PathBuf,
}

impl Completions {
    pub(super) fn run(self) -> Outcome {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut CommandLine::command(), "harken", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}

impl Manual {
    pub(super) fn run(self) -> Outcome {
        let command = CommandLine::command().disable_help_subcommand(true);
        let written =
            std::fs::create_dir_all(&self.folder).and_then(|()| clap_mangen::generate_to(command, &self.folder));
        written.map_err(|error| Exit::failed(format!("cannot write to {}: {error}", self.folder.display())))
    }
}
