//! Watches a rule's input for what `explain` cannot tell from counters: the event that came closest
//! to each test that none passes, and steps whose keys are of different types.

use super::Sink;
use crate::engine::{Part, Published, RuleSet, Source, Written};
use crate::event::{Value, text};
use crate::expr::{self, Clause, Comparison, Constant, Expr, Field, Operand, Subject, Test};

/// How many clauses an event passes, then how many of the fields it has, then how many fields and
/// strings it nearly has.
type Closeness = (usize, usize, usize);

struct Watch {
    part: Part,
    source: String,
    test: Expr,
    clauses: Vec<Clause>,
    /// Whether the rule cannot fire unless some event passes.
    is_needed: bool,
    is_passed: bool,
    closest: Option<(Closeness, Vec<String>)>,
    /// For a step: its key's values, each with the first number and the first string that it had.
    key: Vec<(Operand, [Option<String>; 2])>,
}

pub(crate) struct NearMisses {
    sources: Vec<Source>,
    /// `where` first, if the rule has it.
    watches: Vec<Watch>,
}

impl Watch {
    fn look(&mut self, event: &Subject<'_>) -> bool {
        let passes = self.test.passes(event);
        self.is_passed |= passes;
        for (operand, examples) in self.key.iter_mut().filter(|_| passes) {
            if let value @ (Value::Number(_) | Value::Text(_)) = operand.value(event) {
                examples[usize::from(matches!(value, Value::Text(_)))]
                    .get_or_insert_with(|| text::excerpt(&value.canonical()));
            }
        }
        if self.is_needed && !self.is_passed {
            let passed = self.clauses.iter().filter(|clause| clause.test.passes(event)).count();
            let (has, lacks): (Vec<&Field>, Vec<&Field>) =
                self.test.fields().into_iter().partition(|field| field.exists(event));
            let has_similar = |field: &&&Field| {
                let name = field.name();
                event.json.children().any(|own| expr::likely(&name, [&*String::from_utf8_lossy(&own.key())]).is_some())
            };
            let is_misspelt = |clause: &&Clause| match &clause.test {
                Expr::Test(operand, Test::Compare(Comparison::Equal, Constant::Text(wanted))) => matches!(
                    operand.value(event),
                    Value::Text(own) if expr::likely(&String::from_utf8_lossy(wanted), [&*text::excerpt(&own)]).is_some()
                ),
                _ => false,
            };
            let nearly = lacks.iter().filter(has_similar).count() + self.clauses.iter().filter(is_misspelt).count();
            let closeness = (passed, has.len(), nearly);
            if self.closest.as_ref().is_none_or(|closest| closeness > closest.0) {
                let part =
                    if let Part::Step(_) = self.part { self.part.to_string() } else { format!("`{}`", self.part) };
                let heading = format!("no event passed {part}; the closest was {}", text::quote(event.json.raw()));
                let lines =
                    expr::explain(&self.source, &self.clauses, event).into_iter().map(|line| format!("  {line}"));
                self.closest = Some((closeness, std::iter::once(heading).chain(lines).collect()));
            }
        }
        passes
    }

    /// If this step's keys are numbers where the `other`'s are strings.
    fn mismatch(&self, other: &Self) -> Option<Vec<String>> {
        self.key.iter().zip(&other.key).find_map(|(own, others)| match (&own.1, &others.1) {
            ([Some(number), None], [None, Some(string)]) => Some(vec![
                format!(
                    "the key is a number such as {number} in {}, and a string such as {string} in {}",
                    self.part, other.part
                ),
                format!(
                    "  hint: the two never compare equal; convert it in the `by` of {} with `number()`",
                    other.part
                ),
            ]),
            _ => None,
        })
    }
}

impl NearMisses {
    pub(crate) fn new(rules: &RuleSet, position: usize) -> Self {
        let rule = &rules.rules[position];
        let watch = |written: &Written| {
            let (key, is_needed) = match (written.part, rule.correlation.as_deref()) {
                (Part::Step(index), Some(own)) => {
                    (own.steps[index].by.as_ref().unwrap_or(&own.by).clone(), !own.steps[index].absent)
                }
                (Part::Where | Part::Holds, _) => (Vec::new(), true),
                _ => return None,
            };
            let (test, mut clauses) = rule.dissect(written);
            clauses.retain(|clause| !clause.test.reads(Field::is_named));
            let (part, source, test) = (written.part, written.source.clone(), test.without_named());
            let key = key.into_iter().map(|operand| (operand, [None, None])).collect();
            Some(Watch { part, source, test, clauses, is_needed, is_passed: false, closest: None, key })
        };
        Self { sources: rules.sources(position).to_vec(), watches: rule.written.iter().filter_map(watch).collect() }
    }

    /// Paragraphs for people.
    pub(crate) fn findings(self) -> Vec<Vec<String>> {
        let mismatch = self.watches.iter().find_map(|own| self.watches.iter().find_map(|other| own.mismatch(other)));
        let missed = self.watches.into_iter().filter(|watch| !watch.is_passed).filter_map(|watch| watch.closest);
        missed.map(|closest| closest.1).chain(mismatch).collect()
    }
}

impl Sink for NearMisses {
    fn take(&mut self, _: &RuleSet, published: &Published<'_>) {
        let mut ways = std::iter::once(published.source).chain(published.filters.iter().copied().map(Source::Rule));
        if ways.any(|source| self.sources.contains(&source)) {
            // The steps see only what passes `where`.
            self.watches.iter_mut().all(|watch| watch.look(published.event) || watch.part != Part::Where);
        }
    }
}
