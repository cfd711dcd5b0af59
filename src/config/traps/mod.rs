//! What `harken check` warns of: settings that are valid, and probably not what was meant.

mod expressions;
mod rules;

use super::{Config, Reader};
use crate::document::Problem;
use crate::engine::{Part, Written};
use crate::expr::{self, Bindings, Clause, Expr, Vocabulary};

/// One test of a rule or of an extraction, taken apart.
struct Dissected {
    written: Written,
    test: Expr,
    clauses: Vec<Clause>,
}

impl Dissected {
    fn new(written: &Written, (test, clauses): (Expr, Vec<Clause>)) -> Self {
        Self { written: written.clone(), test, clauses }
    }

    /// A problem with the part of the test that lies at `span`.
    fn problem(&self, span: std::ops::Range<usize>, message: impl Into<String>) -> Problem {
        Problem::new(message, self.written.span.clone()).within(&self.written.source, span)
    }
}

/// Each warning, as a report that shows its line. `reader` has the files that `config` was read from.
pub(super) fn find(config: &Config, reader: &Reader<'_>) -> Vec<String> {
    let of_extraction = |(file, item): (_, &crate::document::Item)| {
        let written = item.member("where").and_then(|test| {
            Some(Written { part: Part::Where, source: test.text().ok()?.to_owned(), span: test.span.clone() })
        });
        let dissect = |written: Written| {
            let parts = expr::dissect(&written.source, &Vocabulary::new(usize::MAX, None), Bindings::default());
            Some(Dissected::new(&written, parts.ok()?))
        };
        (file, Vec::from_iter(written.and_then(dissect)))
    };
    let extractions: Vec<_> = reader.items("extract").map(of_extraction).collect();
    let rules = reader.items("rule").zip(&config.rules.rules).map(|((file, _), rule)| {
        (file, rule.written.iter().map(|written| Dissected::new(written, rule.dissect(written))).collect::<Vec<_>>())
    });
    let rules: Vec<_> = rules.collect();
    let fields = expressions::known_fields(config, reader, extractions.iter().chain(&rules).flat_map(|own| &own.1));
    let types = rules::Types::new(config, reader);

    let mut warnings = Vec::new();
    for (position, (file, tests)) in extractions.iter().chain(&rules).enumerate() {
        let mut problems = expressions::in_tests(tests, &fields);
        if let Some(position) = position.checked_sub(extractions.len()) {
            problems.extend(types.unreachable(position, tests));
            problems.extend(rules::in_shape(&config.rules.rules[position]));
        }
        warnings.extend(problems.iter().map(|problem| file.warn(problem)));
    }
    for (file, item) in reader.items("extract").chain(reader.items("rule")) {
        let constants = ["set", "emit", "expect_keys", "regex"].into_iter().filter_map(|key| item.member(key));
        warnings.extend(constants.flat_map(expressions::in_constants).map(|problem| file.warn(&problem)));
    }
    warnings
}
