//! `harken test`.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;

use super::{Exit, Outcome, explain, printable};
use crate::Config;
use crate::config::Purpose;
use crate::offline::{Verdict, run_test};

#[derive(Args)]
pub(super) struct Test {
    /// A TOML file, or a folder of them
    #[arg(short, long, value_name = "PATH")]
    config: PathBuf,
    /// Run only the tests whose name or file has this in it
    #[arg(value_name = "TEXT")]
    only: Option<String>,
}

impl Test {
    pub(super) fn run(self) -> Outcome {
        let config = Config::load_for(&self.config, Purpose::Offline)?;
        let only = self.only.as_deref().unwrap_or_default();
        let (mut passed, mut failed) = (0, 0);
        // The status must tell of every test, though nobody reads the rest of the output.
        let print = |line: String| match writeln!(io::stdout(), "{}", printable(&line)) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            outcome => outcome,
        };
        for test in config.tests.iter().filter(|test| test.name.contains(only) || test.place.contains(only)) {
            let Verdict::Failed { differences, explanation } = run_test(&config, test) else {
                passed += 1;
                print(format!("ok      {}", test.name))?;
                continue;
            };
            failed += 1;
            print(format!("FAILED  {} ({})", test.name, test.place))?;
            let stages = explanation.into_iter().flat_map(|(explanation, findings)| {
                [String::new()].into_iter().chain(explain::report(&explanation, false, findings))
            });
            for line in differences.into_iter().chain(stages) {
                print(format!("        {line}").trim_end().to_owned())?;
            }
        }
        match (passed, failed, &self.only) {
            (0, 0, Some(only)) => Err(Exit::failed(format!("no test has `{only}` in its name or file"))),
            (0, 0, None) => Err(Exit::failed(format!("{} has no [[test]]", self.config.display()))),
            (_, 0, _) => Ok(print(format!("{passed} passed"))?),
            _ => Err(Exit::Failed(format!("{failed} failed, {passed} passed"))),
        }
    }
}
