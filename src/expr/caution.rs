//! Cautious readings of an expression, for one that is a permission.

use super::{Expr, Field, Operand, Subject};
use crate::event::Value;

impl Expr {
    /// As [`passes`](Self::passes), but a test that lets the event in must hold for every element of
    /// an array. Otherwise `["mine", "yours"]` would pass as mine, and then be taken for yours.
    pub(crate) fn passes_throughout(&self, event: &Subject<'_>) -> bool {
        let is_single = |operand: &Operand| !matches!(operand.value(event), Value::Array(_) | Value::Many(_));
        match self {
            Self::And(terms) => terms.iter().all(|term| term.passes_throughout(event)),
            Self::Or(terms) => terms.iter().any(|term| term.passes_throughout(event)),
            Self::Not(inner) => inner.fails_throughout(event),
            Self::Test(operand @ Operand::Field(field), test) if !is_single(operand) => {
                let lists = &event.scope.environment.lists;
                self.passes(event) && !field.any_scalar(event, &mut |value| !test.passes(value, lists))
            }
            Self::Compare(sides) => is_single(&sides.0) && is_single(&sides.2) && self.passes(event),
            _ => self.passes(event),
        }
    }

    fn fails_throughout(&self, event: &Subject<'_>) -> bool {
        match self {
            Self::And(terms) => terms.iter().any(|term| term.fails_throughout(event)),
            Self::Or(terms) => terms.iter().all(|term| term.fails_throughout(event)),
            Self::Not(inner) => inner.passes_throughout(event),
            Self::Unlike(inner) if inner.passes(event) => inner.passes_throughout(event),
            _ => !self.passes(event),
        }
    }

    /// It passes only what this would pass whatever the `$` fields were.
    pub(crate) fn without_context(&self) -> Self {
        self.assuming(false)
    }

    /// With `truth` for each test of a `$` field, and its opposite under a `not`.
    fn assuming(&self, truth: bool) -> Self {
        match self {
            Self::And(terms) => Self::all(terms.iter().map(|term| term.assuming(truth))),
            Self::Or(terms) => Self::any(terms.iter().map(|term| term.assuming(truth))),
            Self::Not(inner) => Self::Not(Box::new(inner.assuming(!truth))),
            _ if self.reads(|field| matches!(field, Field::Meta(_))) => Self::Constant(truth),
            _ => self.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Context, EventBuffer, EventLimits};
    use crate::expr::{Bindings, Vocabulary, parse};

    fn judge(source: &str, event: &str, judge: impl Fn(&Expr, &Subject<'_>) -> bool) -> bool {
        let mut events = EventBuffer::default();
        events.push(event.as_bytes(), EventLimits::NONE).unwrap();
        let test = parse(source, &Vocabulary::new(999, None), Bindings::default()).unwrap();
        judge(&test, &Subject::bare(events.get(0), Context::NONE))
    }

    #[test]
    fn one_good_element_does_not_carry_an_array() {
        for (source, event, passes) in [
            ("s under 'a'", r#"{"s":"a/1"}"#, true),
            ("s under 'a'", r#"{"s":["a/1","a/2"]}"#, true),
            ("s under 'a'", r#"{"s":["a/1",["b"]]}"#, false),
            ("s under 'a'", r#"{"s":[]}"#, false),
            ("s.t == 1", r#"{"s":[{"t":1},{"t":2}]}"#, false),
            ("not not s == 1", r#"{"s":[1,2]}"#, false),
            ("not (s != 1)", r#"{"s":[1,2]}"#, false),
            ("not (s == 1)", r#"{"s":[2,3]}"#, true),
            ("s != 1", r#"{"s":[1,2]}"#, false),
            ("not (s != 1)", "{}", true),
            ("s == t", r#"{"s":[1,2],"t":1}"#, false),
        ] {
            assert_eq!(judge(source, event, Expr::passes_throughout), passes, "{source} on {event}");
        }
    }

    #[test]
    fn an_unknown_context_counts_against_the_event() {
        for (source, passes) in
            [("$user == 'a'", false), ("not ($user == 'a')", false), ("n == 1 or $user == 'a'", true), ("n == 1", true)]
        {
            assert_eq!(judge(source, r#"{"n":1}"#, |test, event| test.without_context().passes(event)), passes);
        }
    }
}
