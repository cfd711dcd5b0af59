//! `harken replay`.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;

use clap::Args;

use super::archive::Archive;
use super::input::{Consumer, Input, Place};
use super::{Exit, Outcome, say, values};
use crate::config::Purpose;
use crate::engine::{Published, RuleSet};
use crate::event::Json;
use crate::event::Seq;
use crate::expr::{self, Subject};
use crate::journal::Step;
use crate::protocol::{Envelope, Since};
use crate::{Config, offline};

/// Output is written when this much has gathered, however much one event or timer causes.
const OUTPUT_BYTES: usize = 1 << 20;

#[derive(Args)]
pub(super) struct Replay {
    /// A TOML file, or a folder of them
    #[arg(short, long, value_name = "PATH")]
    config: PathBuf,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    clock: Clock,
    /// Read the suppliers' events from the journal in this folder, at their arrival times
    #[arg(long, value_name = "DIR", conflicts_with_all = ["files", "format", "time_field"])]
    journal: Option<PathBuf>,
    /// With --journal: begin after this seq, at this time, or this long ago
    #[arg(long, value_name = "WHEN", requires = "journal", value_parser = values::since)]
    since: Option<Since>,
    /// Print each output as a delivery, with the rule's name as `sub`
    #[arg(long)]
    envelope: bool,
}

/// How recorded events are placed in time.
#[derive(Args)]
pub(super) struct Clock {
    /// The field that has each event's time [default: time, timestamp, @timestamp or ts]
    #[arg(long, value_name = "FIELD")]
    time_field: Option<String>,
    /// After the last event, let pending timers fire
    #[arg(long)]
    pub(super) drain: bool,
}

impl Clock {
    pub(super) fn replay(&self, config: &Config) -> Result<offline::Replay, Exit> {
        let field = |source: &String| {
            expr::parse_field(source).map_err(|error| Exit::in_argument("--time-field", source, error))
        };
        Ok(offline::Replay::new(config, self.time_field.as_ref().map(field).transpose()?))
    }
}

struct Run {
    replay: offline::Replay,
    printer: Printer,
}

struct Printer {
    envelope: Option<Envelope>,
    text: Vec<u8>,
    failure: Option<io::Error>,
}

impl Printer {
    fn print(&mut self, rule: &str, Subject { json, context, .. }: &Subject<'_>) {
        if let Some(envelope) = &mut self.envelope {
            envelope.address(rule);
            envelope.write(&mut self.text, context.seq, context.time, json.raw());
        } else {
            self.text.extend_from_slice(json.raw());
            self.text.push(b'\n');
        }
        if self.text.len() >= OUTPUT_BYTES {
            // Ticks across a gap of years would keep the next flush, which ends the command, far off.
            if self.failure.as_ref().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
                std::process::exit(0);
            }
            self.write();
        }
    }

    fn write(&mut self) {
        if self.failure.is_none() {
            self.failure = io::stdout().write_all(&self.text).err();
        }
        self.text.clear();
    }
}

impl offline::Sink for Printer {
    #[inline]
    fn take(&mut self, rules: &RuleSet, published: &Published<'_>) {
        published.rules().for_each(|rule| self.print(rules.names.name(rule), published.event));
    }
}

impl Consumer for Run {
    fn event(&mut self, place: &Place, event: Json<'_>) -> Result<(), String> {
        self.replay.push(event, || place.to_string(), &mut self.printer)
    }

    fn flush(&mut self) -> Outcome {
        self.replay.flush(&mut self.printer);
        self.printer.write();
        self.printer.failure.take().map_or(Ok(()), |error| Err(error.into()))
    }
}

impl Run {
    /// The outer error ends the command. The inner one is for damage, which the rules have gone past.
    fn read_journal(&mut self, Archive { shelf, .. }: &Archive, after: Seq) -> Result<Outcome, Exit> {
        if after < shelf.beginning().1 {
            say(format!("warning: retention has removed the events up to seq {}", shelf.beginning().1.0));
        }
        let mut outcome = Ok(());
        let halt = shelf.walk(&mut shelf.place_before(after)?, &mut Vec::new(), |step| {
            match step {
                Step::Record(head, record) => self.replay.push_stored((&head, &record), after, &mut self.printer),
                Step::Damage(damage) => {
                    say(damage);
                    outcome = Err(Exit::failed("the journal is damaged; all that can be read has been replayed"));
                }
            }
            if self.printer.failure.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        self.flush()?;
        halt.map(|_| outcome).map_err(Exit::from)
    }
}

impl Replay {
    pub(super) fn run(self) -> Outcome {
        let config = Config::load_for(&self.config, Purpose::Offline)?;
        let replay = self.clock.replay(&config)?;
        if config.rules.rules.is_empty() {
            say(format!("warning: {} has no [[rule]], so nothing will be printed", self.config.display()));
        }
        let mut run = Run {
            replay,
            printer: Printer { envelope: self.envelope.then(Envelope::default), text: Vec::new(), failure: None },
        };
        let zone = &config.environment.zone;
        let outcome = match self.journal.as_deref().map(Archive::open).transpose()? {
            Some(archive) => run.read_journal(&archive, archive.start(self.since.as_ref(), zone)?)?,
            None => self.input.read(config.limits.event, zone, &mut run)?.outcome(),
        };
        if self.clock.drain {
            run.replay.drain(&mut run.printer);
            run.flush()?;
        }
        let warnings = [run.replay.time_warnings(), run.replay.rule_warnings()].concat();
        warnings.iter().for_each(|warning| say(format!("warning: {warning}")));
        outcome
    }
}
