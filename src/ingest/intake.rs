//! Checks an incoming event and applies the extractions to it.

use super::Extraction;
use super::extract::Additions;
use crate::event::{Context, EventBuffer, EventLimits, Fault, ScanError};
use crate::expr::Subject;

/// Why an event was not accepted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    pub(crate) fault: Fault,
    pub(crate) message: String,
}

/// One thread's way in for events.
pub(crate) struct Intake {
    limits: EventLimits,
    extractions: Vec<Extraction>,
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
    pub(crate) fn new(limits: EventLimits, extractions: Vec<Extraction>) -> Self {
        Self { limits, extractions, additions: Additions::default(), enriched: Vec::new() }
    }

    /// Adds the event that `json` becomes to `accepted`.
    #[inline]
    pub(crate) fn accept<'a>(
        &mut self,
        json: &[u8],
        context: impl FnOnce() -> Context<'a>,
        accepted: &mut EventBuffer,
    ) -> Result<(), Refusal> {
        accepted.push(json, self.limits).map_err(|error| Refusal::new(error, json))?;
        if self.extractions.is_empty() { Ok(()) } else { self.enrich(&context(), accepted) }
    }

    /// Applies the extractions to the last event in `accepted`. A refusal removes it.
    pub(crate) fn enrich(&mut self, context: &Context<'_>, accepted: &mut EventBuffer) -> Result<(), Refusal> {
        for extraction in &mut self.extractions {
            let Some(json) = accepted.last() else { break };
            if !extraction.find(&Subject { json, context: *context }, self.limits, &mut self.additions) {
                continue;
            }
            self.additions.merge(json, &mut self.enriched);
            accepted.pop();
            accepted.push(&self.enriched, self.limits).map_err(|ScanError { fault, .. }| Refusal {
                fault,
                message: format!("with its extracted fields the event is {fault}"),
            })?;
            if extraction.stop {
                break;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::document::{Checked, parse_toml};

    fn extractions(entries: &str) -> Checked<Vec<Extraction>> {
        let root = parse_toml(&format!("extract = [{entries}]"))?;
        root.members()?[0]
            .item
            .list()
            .iter()
            .map(|item| Extraction::read(item.table(&[Extraction::KEYS])?, 999))
            .collect()
    }

    fn extract(entries: &str, event: &str) -> String {
        let mut accepted = EventBuffer::default();
        let mut intake = Intake::new(EventLimits { bytes: 120, depth: 3 }, extractions(entries).unwrap());
        match intake.accept(event.as_bytes(), || Context::NONE, &mut accepted) {
            Ok(()) => String::from_utf8(accepted.get(0).raw().to_vec()).unwrap(),
            Err(refusal) => format!("{} left: {}", accepted.len(), refusal.message),
        }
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
