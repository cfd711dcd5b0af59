//! Checks an incoming event and applies the extractions to it.

use std::ops::Range;
use std::sync::Arc;

use super::Extraction;
use super::extract::Additions;
use crate::catalogue::{Breach, Registry};
use crate::event::{Context, EventBuffer, EventLimits, Fault, ScanError};
use crate::expr::{Environment, Expr, Subject};

/// Why an event was not accepted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    pub(crate) fault: Fault,
    pub(crate) message: String,
}

/// What one supplier may send.
#[derive(Clone, Copy, Default)]
pub(crate) struct Permit<'a> {
    /// `None` if any event will do.
    pub(crate) test: Option<&'a Expr>,
    pub(crate) is_registered_only: bool,
}

/// One thread's way in for events.
pub(crate) struct Intake {
    /// Those that have been accepted since the last [`clear`](Self::clear).
    pub(crate) events: EventBuffer,
    limits: EventLimits,
    /// Names the edition of the configuration that the next two come from.
    edition: u64,
    extractions: Vec<Extraction>,
    environment: Option<Arc<Environment>>,
    is_verbatim: bool,
    registry: Arc<Registry>,
    /// Which of the registry's versions that is, and whether it declares anything.
    version: u64,
    has_declarations: bool,
    /// The events that extraction has changed: each one's position, and its place in `original_text`.
    originals: Vec<(usize, Range<usize>)>,
    original_text: Vec<u8>,
    additions: Additions,
    enriched: Vec<u8>,
}

impl Refusal {
    #[cold]
    pub(crate) fn new(error: ScanError, json: &[u8]) -> Self {
        Self { fault: error.fault, message: error.describe(json) }
    }

    pub(crate) fn too_large(limits: EventLimits) -> Self {
        Self::new(ScanError { fault: Fault::TooLarge { limit: limits.bytes }, offset: 0 }, b"")
    }
}

impl Intake {
    /// It has no extractions until they are [changed](Self::change).
    pub(crate) fn new(limits: EventLimits) -> Self {
        let (events, edition, extractions, environment, originals, original_text, additions, enriched) =
            Default::default();
        let (registry, version, has_declarations) = Default::default();
        Self {
            events,
            limits,
            edition,
            extractions,
            environment,
            is_verbatim: false,
            registry,
            version,
            has_declarations,
            originals,
            original_text,
            additions,
            enriched,
        }
    }

    /// For events whose bytes must not change. It never has extractions.
    pub(crate) fn verbatim(limits: EventLimits) -> Self {
        Self { is_verbatim: true, ..Self::new(limits) }
    }

    /// Applies these extractions to the events that follow.
    pub(crate) fn change(&mut self, edition: u64, extractions: Vec<Extraction>, environment: Arc<Environment>) {
        let extractions = if self.is_verbatim { Vec::new() } else { extractions };
        (self.edition, self.extractions, self.environment) = (edition, extractions, Some(environment));
    }

    /// Checks the events that follow against these declarations.
    pub(crate) fn declare(&mut self, version: u64, registry: Arc<Registry>) {
        (self.version, self.has_declarations, self.registry) = (version, !registry.is_empty(), registry);
    }

    #[inline]
    pub(crate) fn registry_version(&self) -> u64 {
        self.version
    }

    #[inline]
    pub(crate) fn edition(&self) -> u64 {
        self.edition
    }

    pub(crate) fn environment(&self) -> &Environment {
        self.environment.as_deref().unwrap_or(Environment::BARE)
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.events.clear();
        self.originals.clear();
        self.original_text.clear();
    }

    /// Adds the event that `json` becomes.
    #[inline]
    pub(crate) fn accept<'a>(&mut self, json: &[u8], context: impl Fn() -> Context<'a>) -> Result<(), Refusal> {
        self.accept_if(Permit::default(), json, context)
    }

    /// The same for a supplier that may send only what passes `permit`.
    #[inline]
    pub(crate) fn accept_if<'a>(
        &mut self,
        permit: Permit<'_>,
        json: &[u8],
        context: impl Fn() -> Context<'a>,
    ) -> Result<(), Refusal> {
        self.events.push(json, self.limits).map_err(|error| Refusal::new(error, json))?;
        if let Some(test) = permit.test {
            self.screen(test, context())?;
        }
        self.finish(permit.is_registered_only, context)
    }

    /// Removes the last event unless it passes.
    #[inline(never)]
    fn screen(&mut self, permit: &Expr, context: Context<'_>) -> Result<(), Refusal> {
        let scope = &self.environment().scope();
        if self.events.last().is_some_and(|json| permit.passes_throughout(&Subject { json, context, scope })) {
            return Ok(());
        }
        self.events.pop();
        Err(Refusal { fault: Fault::Forbidden, message: Fault::Forbidden.to_string() })
    }

    /// Applies the extractions to the last event, and checks its declarations. A refusal removes it.
    #[inline]
    pub(crate) fn enrich<'a>(&mut self, context: impl FnOnce() -> Context<'a>) -> Result<(), Refusal> {
        self.finish(false, context)
    }

    #[inline]
    fn finish<'a>(&mut self, is_strict: bool, context: impl FnOnce() -> Context<'a>) -> Result<(), Refusal> {
        if !self.extractions.is_empty() {
            self.extract(&context())?;
        }
        if self.has_declarations | is_strict { self.conform(is_strict) } else { Ok(()) }
    }

    #[inline(never)]
    fn conform(&mut self, is_strict: bool) -> Result<(), Refusal> {
        let Some(Err(breach)) = self.events.last().map(|event| self.registry.check(event, is_strict)) else {
            return Ok(());
        };
        self.events.pop();
        if let Some((_, text)) = self.originals.pop_if(|original| original.0 == self.events.len()) {
            self.original_text.truncate(text.start);
        }
        Err(match breach {
            Breach::Nonconforming(message) => Refusal { fault: Fault::Nonconforming, message },
            Breach::Unregistered(message) => Refusal { fault: Fault::Unregistered, message },
        })
    }

    fn extract(&mut self, context: &Context<'_>) -> Result<(), Refusal> {
        let scope = &self.environment.as_deref().unwrap_or(Environment::BARE).scope();
        let (position, start) = (self.events.len().saturating_sub(1), self.original_text.len());
        for extraction in &mut self.extractions {
            let Some(json) = self.events.last() else { break };
            if !extraction.find(&Subject { json, context: *context, scope }, self.limits, &mut self.additions) {
                continue;
            }
            if self.original_text.len() == start {
                self.original_text.extend_from_slice(json.raw());
            }
            self.additions.merge(json, &mut self.enriched);
            self.events.pop();
            if let Err(ScanError { fault, .. }) = self.events.push(&self.enriched, self.limits) {
                self.original_text.truncate(start);
                return Err(Refusal { fault, message: format!("with its extracted fields the event is {fault}") });
            }
            if extraction.stop {
                break;
            }
        }
        self.originals
            .extend((self.original_text.len() > start).then_some((position, start..self.original_text.len())));
        Ok(())
    }

    /// Accepts the events anew, as they came, since the configuration has changed before they were
    /// numbered. Returns the positions of any that are refused now, and why.
    #[cold]
    pub(crate) fn redo(&mut self, permit: Permit<'_>, context: &Context<'_>) -> Vec<(usize, Refusal)> {
        let (events, text) = (std::mem::take(&mut self.events), std::mem::take(&mut self.original_text));
        let mut originals = std::mem::take(&mut self.originals).into_iter().peekable();
        let redo = |(position, event): (usize, crate::event::Json<'_>)| {
            let original = originals.next_if(|original| original.0 == position).map(|original| &text[original.1]);
            self.accept_if(permit, original.unwrap_or(event.raw()), || *context)
                .err()
                .map(|refusal| (position, refusal))
        };
        events.iter().enumerate().filter_map(redo).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::document::{Checked, parse_toml};
    use crate::expr::Vocabulary;

    fn extractions(entries: &str) -> Checked<Vec<Extraction>> {
        let root = parse_toml(&format!("extract = [{entries}]"))?;
        root.members()?[0]
            .item
            .list()
            .iter()
            .map(|item| Extraction::read(item.table(&[Extraction::KEYS])?, &Vocabulary::new(999, None)))
            .collect()
    }

    fn change(intake: &mut Intake, entries: &str) {
        let environment = Environment::new(jiff::tz::TimeZone::UTC, Default::default());
        intake.change(0, extractions(entries).unwrap(), Arc::new(environment));
    }

    fn texts(intake: &Intake) -> Vec<String> {
        intake.events.iter().map(|event| String::from_utf8(event.raw().to_vec()).unwrap()).collect()
    }

    fn extract(entries: &str, event: &str) -> String {
        let mut intake = Intake::new(EventLimits { bytes: 120, depth: 3 });
        change(&mut intake, entries);
        match intake.accept(event.as_bytes(), || Context::NONE) {
            Ok(()) => texts(&intake).remove(0),
            Err(refusal) => format!("{} left: {}", intake.events.len(), refusal.message),
        }
    }

    #[test]
    fn events_that_a_reload_overtakes_get_only_the_new_extractions() {
        let mut intake = Intake::new(EventLimits { bytes: 30, depth: 3 });
        change(&mut intake, "{ where = 'n > 1', set = { old = 1 } }, { where = 'n > 2', set = { n = 0 } }");
        for event in [r#"{"n":1}"#, r#"{"n":3}"#, r#"{"n":1,"pad":"xxxxxxxxxxxx"}"#, r#"{"n":2}"#] {
            intake.accept(event.as_bytes(), || Context::NONE).unwrap();
        }
        change(&mut intake, "{ where = 'n != 2', set = { new = 1 } }");
        assert_eq!(intake.redo(Permit::default(), &Context::NONE).len(), 1);
        assert_eq!(texts(&intake), [r#"{"n":1,"new":1}"#, r#"{"n":3,"new":1}"#, r#"{"n":2}"#]);
    }

    #[test]
    fn groups_and_constants_replace_fields_of_the_same_name() {
        let entry = r"{ regex = '(?<who>\S+) (?<n>\S+) (?<m>\S+)(?<no>!)?', numbers = ['n', 'm'], set = { type = 'x', l = [1] } }";
        assert_eq!(
            extract(entry, r#"{"type":"a", "message":"\"é\" 007 -","type":1.50,"z":1.50}"#),
            r#"{"type":"x","message":"\"é\" 007 -","z":1.50,"who":"\"é\"","n":7,"m":"-","l":[1]}"#
        );
    }

    #[test]
    fn an_event_that_nothing_fits_keeps_its_bytes() {
        let entries = "{ regex = 'z', set = { a = 1 } }, { where = 'no', set = { a = 1 } }, { json = true }";
        for event in [r#"{ "message" : "a" }"#, r#"{ "message" : 5 }"#, r#"{ "message" : "[1]" }"#] {
            assert_eq!(extract(entries, event), event);
        }
    }

    #[test]
    fn entries_build_on_each_other_until_one_stops() {
        let entries = "{ json = true, field = 'm' }, { where = 'a == 2', field = 'm', regex = '(?<b>.)', stop = true }, { set = { c = 1 } }";
        assert_eq!(extract(entries, r#"{"m":"{\"a\":1,\"m\":\"x\",\"a\":2}"}"#), r#"{"m":"x","a":2,"b":"x"}"#);
        assert_eq!(extract(entries, r#"{"m":"x"}"#), r#"{"m":"x","c":1}"#);
    }

    #[test]
    fn json_can_be_nested_while_it_fits_the_depth() {
        let entry = "{ json = true, field = 'm', into = 'm' }";
        assert_eq!(extract(entry, r#"{"m":" {\"a\":\n[]} "}"#), r#"{"m":{"a": []}}"#);
        assert_eq!(extract(entry, r#"{"m":"{\"a\":[[]]}"}"#), r#"{"m":"{\"a\":[[]]}"}"#);
    }

    #[test]
    fn an_event_that_outgrows_the_limit_is_refused() {
        assert_eq!(
            extract("{ regex = '(?<copy>.*)' }", &format!(r#"{{"message":"{}"}}"#, "x".repeat(60))),
            "0 left: with its extracted fields the event is larger than 120 bytes (limits.event)"
        );
    }

    #[test]
    fn mistakes_in_entries_are_named() {
        for (entry, message) in [
            ("{ stop = true }", "an entry needs `regex`, `json = true` or `set`"),
            ("{ regex = '(?<port>.)', numbers = 'prot' }", "unknown group `prot`; did you mean `port`?"),
            ("{ regex = '(', json = true }", "in `regex`: invalid regex: unclosed group (its character 1)"),
            ("{ regex = 'a', into = 'b' }", "`into` needs `json = true`"),
            (
                "{ json = true, where = '$seq > 1' }",
                "in `where`: `$seq` and `$time` are given after extraction; test them in a rule",
            ),
        ] {
            assert_eq!(extractions(entry).unwrap_err().one_line(), message);
        }
    }
}
