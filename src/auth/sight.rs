//! What a user may see of the events, and of those that a match carries.

use crate::engine::Filter;
use crate::event::text::{write_integer, write_key};
use crate::event::{Context, Json, Kind};
use crate::expr::{Expr, Subject};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Sight {
    pub(crate) filter: Filter,
    /// For a carried event, whose `$` fields are not known.
    carried: Expr,
}

/// The list of events in a match.
fn carried_by(event: Json<'_>) -> Option<Json<'_>> {
    event.get(b"events").filter(|events| events.kind() == Kind::Array)
}

impl Sight {
    pub(crate) fn new(permission: Expr) -> Self {
        Self { carried: permission.without_context(), filter: Filter::new(permission) }
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.filter.passes_everything()
    }

    fn sees(&self, json: Json<'_>, within: &Subject<'_>) -> bool {
        self.carried.passes(&Subject { json, context: Context::FORGOTTEN, ..*within })
    }

    /// Whether a match carries, at any depth, an event that the user may not see.
    pub(crate) fn withholds_from(&self, found: &Subject<'_>) -> bool {
        let mut carried = carried_by(found.json).into_iter().flat_map(Json::children);
        carried.any(|json| !self.sees(json, found) || self.withholds_from(&Subject { json, ..*found }))
    }

    /// Appends a match without those events, and with their number as `withheld`. Any of the others
    /// may be a match too.
    pub(crate) fn write_redacted(&self, found: &Subject<'_>, out: &mut Vec<u8>) {
        let (text, Some(events)) = (found.json.raw(), carried_by(found.json)) else {
            return out.extend_from_slice(found.json.raw());
        };
        let [start, end] = [events.span().start, events.span().end].map(|at| at - found.json.span().start);
        out.extend_from_slice(&text[..=start]);
        let (list, mut withheld) = (out.len(), 0_usize);
        for json in events.children() {
            if self.sees(json, found) {
                out.extend((out.len() > list).then_some(b','));
                self.write_redacted(&Subject { json, ..*found }, out);
            } else {
                withheld += 1;
            }
        }
        out.push(b']');
        if withheld > 0 {
            write_key(out, b"withheld");
            write_integer(out, withheld);
        }
        out.extend_from_slice(&text[end..]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{EventBuffer, EventLimits};
    use crate::expr::{Bindings, Vocabulary, parse};

    #[test]
    fn hidden_events_leave_a_match_at_every_depth() {
        let sight = Sight::new(parse("ok", &Vocabulary::new(99, None), Bindings::default()).unwrap());
        for (found, redacted) in [
            (r#"{"events":[{"ok":true}]}"#, None),
            (r#"{"events":7}"#, None),
            (r#"{"events":[{},{"ok":true},{}],"z":1}"#, Some(r#"{"events":[{"ok":true}],"withheld":2,"z":1}"#)),
            (
                r#"{"events":[{"ok":true},{ "events" : [ {"no":1} ], "ok":true }]}"#,
                Some(r#"{"events":[{"ok":true},{ "events" : [],"withheld":1, "ok":true }]}"#),
            ),
        ] {
            let (mut events, mut out) = (EventBuffer::default(), Vec::new());
            events.push(found.as_bytes(), EventLimits::NONE).unwrap();
            let subject = Subject::bare(events.get(0), Context::NONE);
            sight.write_redacted(&subject, &mut out);
            assert_eq!(sight.withholds_from(&subject), redacted.is_some());
            assert_eq!(String::from_utf8(out).unwrap(), redacted.unwrap_or(found));
        }
    }
}
