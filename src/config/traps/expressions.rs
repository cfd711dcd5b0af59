//! Traps within one test or one string.

use hashbrown::HashSet;

use super::Dissected;
use crate::config::{Config, Reader};
use crate::document::{Content, Item, Problem};
use crate::engine::Part;
use crate::expr::{self, Clause, Comparison, Expr, Field, Operand};

/// The field on the right of `==` or `!=`, and its place, if it could be a string without quotes.
fn suspect<'a>(test: &Dissected, clause: &'a Clause) -> Option<(&'a Field, std::ops::Range<usize>)> {
    let plain = if let Expr::Unlike(inner) = &clause.test { inner } else { &clause.test };
    let (Expr::Compare(sides), [_, (span, _)]) = (plain, &clause.operands[..]) else { return None };
    let (left, Comparison::Equal, Operand::Field(word @ Field::Event(_))) = &**sides else { return None };
    // `src_ip == dst_ip` is plainly about two fields.
    let stems = |name: String| name.split(['.', '_', '-']).map(str::to_owned).collect::<Vec<_>>();
    let own = stems(word.name());
    let is_akin =
        left.fields().iter().any(|field| field.is_named() || stems(field.name()).iter().any(|stem| own.contains(stem)));
    (!is_akin && !test.written.source[span.clone()].contains(['`', '['])).then(|| (word, span.clone()))
}

/// The names that the configuration itself shows to be fields.
pub(super) fn known_fields<'a>(
    config: &Config,
    reader: &Reader<'_>,
    tests: impl Iterator<Item = &'a Dissected>,
) -> HashSet<String> {
    let mut known = HashSet::new();
    for test in tests {
        for clause in &test.clauses {
            let sides = if suspect(test, clause).is_some() { &clause.operands[..1] } else { &clause.operands[..] };
            known.extend(sides.iter().flat_map(|side| side.1.fields()).map(Field::name));
        }
    }
    for correlation in config.rules.rules.iter().filter_map(|rule| rule.correlation.as_deref()) {
        let values = correlation.by.iter().chain(&correlation.value).flat_map(Operand::fields);
        known.extend(values.map(Field::name).chain(correlation.key_names.iter().cloned()));
    }
    for (_, item) in reader.items("extract").chain(reader.items("rule")) {
        let added = ["set", "emit"].into_iter().filter_map(|key| item.member(key)?.members().ok()).flatten();
        known.extend(added.map(|member| member.key.clone()));
        let regex = item.member("regex").and_then(|regex| regex.text().ok()).unwrap_or_default();
        known.extend(regex.split('<').skip(1).filter_map(|rest| Some(rest.split_once('>')?.0.to_owned())));
    }
    known
}

/// `tests` are those of one rule or extraction, `where` first.
pub(super) fn in_tests(tests: &[Dissected], fields: &HashSet<String>) -> Vec<Problem> {
    let mut problems = Vec::new();
    let filter =
        tests.first().filter(|first| first.written.part == Part::Where && expr::satisfy(&[&first.test]).is_ok());
    for test in tests {
        for (word, span) in test.clauses.iter().filter_map(|clause| suspect(test, clause)) {
            let name = word.name();
            let hint = format!("write \"{name}\" for the text, or `{name}` in backticks for the field");
            let problem =
                || test.problem(span, format!("`{name}` has no quotes, so it is a field, not a string")).hint(hint);
            problems.extend((!fields.contains(&name)).then(problem));
        }
        for (text, span) in expr::strings(&test.written.source) {
            let is_regex = test.clauses.iter().any(|clause| {
                clause.span.contains(&span.start)
                    && test.written.source[clause.span.start..span.start].to_lowercase().contains("matches")
            });
            problems
                .extend(stray_escape(&text, is_regex).map(|(message, hint)| test.problem(span, message).hint(hint)));
        }
        problems.extend(impossible(test, filter.filter(|_| !matches!(test.written.part, Part::Where | Part::Having))));
    }
    problems
}

fn impossible(test: &Dissected, filter: Option<&Dissected>) -> Option<Problem> {
    let alone = expr::satisfy(&[&test.test]).err().map(|culprit| (culprit, ""));
    let together =
        || expr::satisfy(&[&filter?.test, &test.test]).err().map(|culprit| (culprit, " that passes `where`"));
    let (culprit, which) = alone.or_else(together)?;
    let spelled = test.clauses.iter().flat_map(|clause| &clause.operands).find(|side| Some(&side.1) == culprit);
    let hint = match spelled.map(|(span, operand)| (test.written.source[span.clone()].trim(), operand)) {
        Some((text, Operand::Constant(_))) => format!("{text} is a literal; a field has no quotes"),
        Some((name, Operand::Field(Field::Event(_)))) => {
            format!("no one value of `{name}` fits; unless it is an array, was `or` meant?")
        }
        Some((name, _)) => format!("no value of `{name}` fits"),
        None => "it is always false".to_owned(),
    };
    let subject = if test.written.part == Part::Having { "match" } else { "event" };
    Some(test.problem(0..test.written.source.len(), format!("no {subject}{which} can pass this test")).hint(hint))
}

/// A message and a hint, if `text` has a control character where a backslash was probably meant.
fn stray_escape(text: &str, is_regex: bool) -> Option<(String, &'static str)> {
    let escapes = [('\t', 't', "a tab"), ('\n', 'n', "a line break"), ('\r', 'r', "a carriage return")];
    let rare = [('\u{8}', 'b', "a backspace"), ('\u{c}', 'f', "a form feed"), ('\u{1b}', 'e', "an escape character")];
    let is_in_path = |at: usize| {
        let after_drive = text[..at].strip_suffix(':').is_some_and(|before| {
            let mut letters = before.chars().rev();
            letters.next().is_some_and(|drive| drive.is_ascii_alphabetic())
                && !letters.next().is_some_and(char::is_alphanumeric)
        });
        after_drive || (!is_regex && text.contains('\\'))
    };
    let usual = escapes.into_iter().find(|escape| text.match_indices(escape.0).any(|(at, _)| is_in_path(at)));
    let (_, letter, name) = usual.or_else(|| rare.into_iter().find(|escape| text.contains(escape.0)))?;
    Some((
        format!("`\\{letter}` in this string is {name}, not a backslash and a letter"),
        "double the backslash, or use 'single quotes' within a TOML string in '''three of them'''",
    ))
}

/// In the strings of `item`, which are not expressions.
pub(super) fn in_constants(item: &Item) -> Vec<Problem> {
    match &item.content {
        Content::Text(text) => {
            let hint = "in 'single quotes' a backslash needs no escape";
            Vec::from_iter(stray_escape(text, true).map(|(message, _)| item.problem(message).hint(hint)))
        }
        Content::List(items) => items.iter().flat_map(in_constants).collect(),
        Content::Table(members) => members.iter().flat_map(|member| in_constants(&member.item)).collect(),
        _ => Vec::new(),
    }
}
