//! `harken explain`.

mod expression;
mod report;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;

pub(super) use report::report;

use super::input::{Consumer, Input, Place};
use super::replay::Clock;
use super::{Exit, Outcome, Remote, block_on, printable, say};
use crate::config::Purpose;
use crate::document::{Content, Item};
use crate::engine::Name;
use crate::engine::explanation::Explanation;
use crate::event::Json;
use crate::ingest::files::Format;
use crate::offline::{NearMisses, Replay};
use crate::{ClientError, Config};

#[derive(Args)]
#[command(override_usage = "harken explain EXPRESSION [-e EVENT | FILE...] [-c PATH]
       harken explain --rule NAME -c PATH [FILE...] [--key VALUE]
       harken explain --rule NAME [-s URL] [--key VALUE]")]
pub(super) struct Explain {
    /// The expression, unless there is --rule; then files of events [default: standard input]
    #[arg(value_name = "EXPRESSION | FILE", required_unless_present = "rule")]
    arguments: Vec<String>,
    /// An event to try the expression on, as JSON or a syslog line; may be given several times
    #[arg(short, long, value_name = "EVENT", conflicts_with = "rule")]
    event: Vec<String>,
    /// Explain this rule: over the files if there is -c, else in the running daemon
    #[arg(short, long, value_name = "NAME")]
    rule: Option<String>,
    /// Tell what this key is waiting for: VALUE or FIELD=VALUE, once for each field of `by`
    #[arg(short, long, value_name = "VALUE", requires = "rule", allow_hyphen_values = true)]
    key: Vec<String>,
    /// The configuration; an expression gets its extractions, lists and time zone
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
    /// What the files hold [default: told from how each begins]
    #[arg(long, value_enum)]
    format: Option<Format>,
    #[command(flatten)]
    clock: Clock,
    /// Print a rule's figures as JSON
    #[arg(long, requires = "rule")]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

struct Run {
    replay: Replay,
    near_misses: NearMisses,
}

impl Consumer for Run {
    fn event(&mut self, place: &Place, event: Json<'_>) -> Result<(), String> {
        self.replay.push(event, || place.to_string(), &mut self.near_misses)
    }

    fn flush(&mut self) -> Outcome {
        self.replay.flush(&mut self.near_misses);
        Ok(())
    }
}

fn print(lines: impl IntoIterator<Item = String>) -> io::Result<()> {
    io::stdout().write_all(lines.into_iter().map(|line| printable(&line) + "\n").collect::<String>().as_bytes())
}

impl Explain {
    pub(super) fn run(self) -> Outcome {
        match (&self.rule, &self.config, self.arguments.split_first()) {
            (Some(rule), Some(config), _) => self.in_files(rule, config),
            (Some(rule), None, None) => {
                let explanation = block_on(async {
                    self.remote.connect().await?.explain(rule, &self.key).await.map_err(|error| match error {
                        ClientError::Refused { code, message } if code == "bad_rule" => {
                            Exit::Usage(format!("error: {}", printable(&message)))
                        }
                        other => other.into(),
                    })
                })?;
                self.show(&explanation, Vec::new())
            }
            (Some(_), None, Some(_)) => {
                Err(Exit::Usage("error: to explain a rule over files, give its configuration with -c".to_owned()))
            }
            (None, config, Some((source, files))) => {
                let config = config
                    .as_ref()
                    .map_or_else(|| Ok(Config::default()), |path| Config::load_for(path, Purpose::Offline))?;
                if files.iter().any(|file| file.trim_start().starts_with('{') && !Path::new(file).exists()) {
                    return Err(Exit::Usage("error: an event on the command line needs -e before it".to_owned()));
                }
                if config.rules.names.find(&Name { text: source.clone(), span: 0..0 }).is_ok() {
                    say(format!(
                        "warning: `{source}` is read as an expression; to explain the rule, write --rule {source}"
                    ));
                }
                expression::explain(
                    source,
                    &config,
                    &self.event,
                    (!files.is_empty() || self.event.is_empty()).then(|| self.input(files)),
                )
            }
            (None, _, None) => unreachable!("the command line needs one or the other"),
        }
    }

    fn input(&self, files: &[String]) -> Input {
        Input { files: files.iter().map(PathBuf::from).collect(), format: self.format }
    }

    fn in_files(&self, rule: &str, path: &Path) -> Outcome {
        let config = Config::load_for(path, Purpose::Offline)?;
        let usage = |problem: crate::document::Problem| Exit::Usage(format!("error: {}", problem.one_line()));
        let position = config.rules.names.find(&Name { text: rule.to_owned(), span: 0..0 }).map_err(usage)?;
        let item = |content| Item { content, span: 0..0 };
        let key = item(Content::List(self.key.iter().map(|value| item(Content::Text(value.clone()))).collect()));
        let key =
            (!self.key.is_empty()).then(|| config.rules.rules[position].sought(&key)).transpose().map_err(usage)?;
        let mut run =
            Run { replay: self.clock.replay(&config)?, near_misses: NearMisses::new(&config.rules, position) };
        let faults = self.input(&self.arguments).read(config.limits.event, &config.environment.zone, &mut run)?;
        if self.clock.drain {
            run.replay.drain(&mut run.near_misses);
        }
        self.show(&run.replay.explain(position, key.as_ref()), run.near_misses.findings())?;
        run.replay.time_warnings().iter().for_each(|warning| say(format!("warning: {warning}")));
        faults.outcome()
    }

    fn show(&self, explanation: &Explanation, findings: Vec<Vec<String>>) -> Outcome {
        if self.json {
            return Ok(writeln!(io::stdout(), "{}", serde_json::to_string(explanation).map_err(Exit::failed)?)?);
        }
        Ok(print(report(explanation, true, findings))?)
    }
}
