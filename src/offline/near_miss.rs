//! Finds, for each test of a rule that no event passes, the event that came closest.

use super::Sink;
use crate::engine::{Part, Published, Rule, RuleSet, Source};
use crate::event::{Json, text};
use crate::expr::{self, Clause, Expr, Field, Operand, Subject};

/// How many clauses an event passes, then how many of the fields it has.
type Closeness = (usize, usize);

struct Watch {
    part: Part,
    source: String,
    test: Expr,
    clauses: Vec<Clause>,
    is_passed: bool,
    closest: Option<(Closeness, Vec<String>)>,
}

pub(crate) struct NearMisses {
    sources: Vec<Source>,
    /// `where` first, if the rule has it.
    watches: Vec<Watch>,
    /// The keys of the rule whose values an event must have, each with why the first did not.
    values: Vec<(String, Operand, Option<Vec<String>>)>,
}

fn quote(json: Json<'_>) -> String {
    if json.raw().len() > 300 { text::excerpt(json.raw()) } else { String::from_utf8_lossy(json.raw()).into_owned() }
}

impl Watch {
    fn look(&mut self, event: &Subject<'_>) -> bool {
        let passes = self.test.passes(event);
        self.is_passed |= passes;
        if !self.is_passed {
            let passed = self.clauses.iter().filter(|clause| clause.test.passes(event)).count();
            let closeness = (passed, self.test.fields().iter().filter(|field| field.exists(event)).count());
            if self.closest.as_ref().is_none_or(|closest| closeness > closest.0) {
                let heading = format!("no event passed {}; the closest was {}", self.part, quote(event.json));
                let lines =
                    expr::explain(&self.source, &self.clauses, event).into_iter().map(|line| format!("  {line}"));
                self.closest = Some((closeness, std::iter::once(heading).chain(lines).collect()));
            }
        }
        passes
    }
}

impl NearMisses {
    pub(crate) fn new(rules: &RuleSet, position: usize) -> Self {
        let rule: &Rule = &rules.rules[position];
        let watch = |written: &crate::engine::Written| {
            let (test, mut clauses) = rule.dissect(written);
            clauses.retain(|clause| !clause.test.reads(Field::is_named));
            Watch {
                part: written.part,
                source: written.source.clone(),
                test: test.without_named(),
                clauses,
                is_passed: false,
                closest: None,
            }
        };
        let correlation = rule.correlation.as_deref();
        // That nothing fits `unless` or an `absent` step keeps no rule from firing.
        let is_needed = |part| match part {
            Part::Step(index) => correlation.is_some_and(|found| !found.steps[index].absent),
            _ => matches!(part, Part::Where | Part::Holds),
        };
        let mut values = Vec::new();
        if let Some(found) = correlation {
            let keyed =
                found.by.iter().filter(|_| found.steps.iter().all(|step| step.by.is_none())).map(|value| ("by", value));
            let compared = found
                .value
                .iter()
                .map(|value| (if rule.place("changed").is_some() { "changed" } else { "distinct" }, value));
            let all = keyed.chain(compared).chain(found.time_field.iter().map(|value| ("time_field", value)));
            values.extend(all.map(|(key, value)| (key.to_owned(), value.clone(), None)));
        }
        let watches = rule.written.iter().filter(|written| is_needed(written.part)).map(watch).collect();
        Self { sources: rules.sources(position).to_vec(), watches, values }
    }

    /// Paragraphs for people.
    pub(crate) fn findings(self) -> Vec<Vec<String>> {
        let missed = self.watches.into_iter().filter(|watch| !watch.is_passed).filter_map(|watch| watch.closest);
        missed.map(|closest| closest.1).chain(self.values.into_iter().filter_map(|value| value.2)).collect()
    }
}

impl Sink for NearMisses {
    fn take(&mut self, _: &RuleSet, published: &Published<'_>) {
        let mut ways = std::iter::once(published.source).chain(published.filters.iter().copied().map(Source::Rule));
        if !ways.any(|source| self.sources.contains(&source)) {
            return;
        }
        let (event, mut fits_a_step, mut has_steps) = (published.event, false, false);
        for watch in &mut self.watches {
            match (watch.look(event), watch.part) {
                (false, Part::Where) => return,
                (passes, Part::Step(_)) => (fits_a_step, has_steps) = (fits_a_step || passes, true),
                _ => {}
            }
        }
        for (key, value, finding) in
            self.values.iter_mut().filter(|value| value.2.is_none() && (fits_a_step || !has_steps))
        {
            let faults = match key.as_str() {
                "time_field" => expr::explain_time(value, event),
                _ => expr::explain_value(value, event, key == "by"),
            };
            let heading = || format!("`{key}` has no use for {}", quote(event.json));
            *finding = (!faults.is_empty())
                .then(|| std::iter::once(heading()).chain(faults.iter().map(|fault| format!("  {fault}"))).collect());
        }
    }
}
