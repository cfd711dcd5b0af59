//! Explains an expression, event by event.

use std::io;

use super::print;
use crate::Config;
use crate::cli::input::{Consumer, Input, Place};
use crate::cli::{Exit, Outcome};
use crate::event::syslog::{SyslogParser, Years};
use crate::event::{Context, Json, Timestamp};
use crate::expr::{self, Bindings, Clause, Expr, Subject, Vocabulary};
use crate::ingest::Intake;

struct Explainer<'a> {
    source: &'a str,
    test: Expr,
    clauses: Vec<Clause>,
    intake: Intake,
    /// What is yet to be printed.
    lines: Vec<String>,
    has_explained: bool,
}

impl Explainer<'_> {
    /// `name` is what to call the event, which is taken to arrive now.
    fn explain(&mut self, name: &str, json: &[u8], is_rewritten: bool) -> Result<(), String> {
        let context = Context { time: Timestamp::now(), ..Context::NONE };
        self.has_explained = true;
        self.intake.clear();
        self.intake.accept(json, || context).map_err(|refusal| refusal.message)?;
        let event = Subject { json: self.intake.events.get(0), context, scope: &self.intake.environment().scope() };
        self.lines.push(format!("{name} {}", if self.test.passes(&event) { "passes" } else { "does not pass" }));
        if is_rewritten || event.json.raw() != json.trim_ascii() {
            self.lines.push(format!("  it reads as {}", String::from_utf8_lossy(event.json.raw())));
        }
        self.lines.extend(expr::explain(self.source, &self.clauses, &event).iter().map(|line| format!("  {line}")));
        Ok(())
    }

    fn print(&mut self) -> io::Result<()> {
        print(self.lines.drain(..))
    }
}

impl Consumer for Explainer<'_> {
    fn event(&mut self, place: &Place, event: Json<'_>) -> Result<(), String> {
        self.explain(&place.to_string(), event.raw(), false)
    }

    fn flush(&mut self) -> Outcome {
        Ok(self.print()?)
    }
}

/// Tries `source` on each of `events`, then on those of `input`.
pub(super) fn explain(source: &str, config: &Config, events: &[String], input: Option<Input>) -> Outcome {
    let (environment, limits) = (&config.environment, config.limits);
    let vocabulary = Vocabulary::new(limits.expression_bytes, Some(&environment.lists));
    let (test, clauses) = expr::dissect(source, &vocabulary, Bindings::default())
        .map_err(|error| Exit::in_argument("expression", source, error))?;
    let mut explainer =
        Explainer { source, test, clauses, intake: Intake::new(limits.event), lines: Vec::new(), has_explained: false };
    explainer.intake.change(0, config.extractions.clone(), environment.clone());
    for (event, number) in events.iter().zip(1..) {
        let mut json = Vec::new();
        let kind = if event.trim_start().starts_with(['{', '[']) {
            json.extend_from_slice(event.as_bytes());
            "event"
        } else {
            SyslogParser::new(environment.zone.clone(), Years::NearNow).write_event(
                event.as_bytes(),
                Timestamp::now(),
                &mut json,
            );
            "syslog line"
        };
        let name = if events.len() == 1 { format!("the {kind}") } else { format!("{kind} {number}") };
        let is_rewritten = json != event.as_bytes();
        explainer
            .explain(&name, &json, is_rewritten)
            .map_err(|cause| Exit::Usage(format!("error: {name}: {cause}")))?;
        explainer.print()?;
    }
    input.map_or(Ok(()), |input| input.read(limits.event, &environment.zone, &mut explainer)?.outcome())?;
    if explainer.has_explained { Ok(()) } else { Err(Exit::failed("there is no event to try it on; give one with -e")) }
}
