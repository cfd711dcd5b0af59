//! Traps within one test or one string.

use hashbrown::HashSet;

use super::Dissected;
use crate::config::{Config, Reader};
use crate::document::{Content, Item, Problem};
use crate::engine::Part;
use crate::expr::{self, Clause, Comparison, Constant, Expr, Field, Operand, Pattern, Test};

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
            // `level == error` is no less suspect because another rule asks whether `error` exists.
            let is_compared = matches!(clause.test, Expr::Test(..) | Expr::Unlike(_) | Expr::Compare(_));
            let sides = &clause.operands
                [..if suspect(test, clause).is_some() { 1 } else { usize::from(is_compared) * clause.operands.len() }];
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

/// `tests` are those of one rule or extraction, `where` first. Every event that reaches them
/// passes `of_events`, and every match of theirs `of_matches`.
pub(super) fn in_tests(
    tests: &[Dissected],
    fields: &HashSet<String>,
    [of_events, of_matches]: &[Expr; 2],
) -> Vec<Problem> {
    let mut problems = Vec::new();
    let filter = tests
        .first()
        .filter(|first| first.written.part == Part::Where && expr::satisfy(&[&first.test, of_events]).is_ok());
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
        problems.extend(test.clauses.iter().filter_map(|clause| misspelt_test(test, clause)));
        let givens = match test.written.part {
            Part::Having => [Some((of_matches, " of this shape")), None],
            part => [
                Some((of_events, " from the rules that this one reads")),
                filter.filter(|_| part != Part::Where).map(|filter| (&filter.test, " that passes `where`")),
            ],
        };
        problems.extend(impossible(test, givens));
    }
    if let [.., holds, until] =
        &tests.iter().filter(|test| matches!(test.written.part, Part::Holds | Part::Until)).collect::<Vec<_>>()[..]
        && expr::satisfy(&[&holds.test]).is_ok()
        && expr::satisfy(&[&holds.test, &Expr::Not(Box::new(until.test.clone()))]).is_err()
    {
        let problem = until.problem(0..until.written.source.len(), "every event that fits `holds` also fits `until`");
        problems.push(problem.hint("so a raised key is re-armed at once; `until` says when the trouble is over"));
    }
    problems
}

/// A test that is valid, and written as in some other language.
fn misspelt_test(test: &Dissected, clause: &Clause) -> Option<Problem> {
    let plain = if let Expr::Unlike(inner) = &clause.test { inner } else { &clause.test };
    let spelling = test.written.source[clause.span.clone()].to_lowercase();
    let (message, hint) = match plain {
        Expr::Test(_, Test::Compare(order, Constant::Text(text))) if *order != Comparison::Equal => {
            Constant::spelled(std::str::from_utf8(text).ok()?).filter(|found| matches!(found, Constant::Number(_)))?;
            ("this compares strings letter by letter, and is false of any number", "leave out the quotes")
        }
        Expr::Test(_, Test::Text(patterns)) if spelling.contains("like") => {
            let is_sql = |text: &[u8]| text.len() > 1 && (text.starts_with(b"%") || text.ends_with(b"%"));
            patterns.iter().find(|pattern| matches!(pattern, Pattern::Equals(text) if is_sql(text)))?;
            ("`%` is no wildcard in `like`", "write `*` for any characters, and `?` for one")
        }
        _ => return None,
    };
    Some(test.problem(clause.span.clone(), message).hint(hint))
}

/// `givens` are tests that are passed already, each with the words for that.
fn impossible(test: &Dissected, givens: [Option<(&Expr, &str)>; 2]) -> Option<Problem> {
    let mut givens = [(&Expr::Constant(true), "")].into_iter().chain(givens.into_iter().flatten());
    let (culprit, which) =
        givens.find_map(|(given, words)| Some((expr::satisfy(&[given, &test.test]).err()?, words)))?;
    let spelled = test.clauses.iter().flat_map(|clause| &clause.operands).find(|side| Some(&side.1) == culprit);
    let hint = match spelled.map(|(span, operand)| (test.written.source[span.clone()].trim(), operand)) {
        Some((text, Operand::Constant(_))) => format!("{text} is a literal; a field has no quotes"),
        Some((name, _)) if name.to_lowercase().starts_with("weekday(") => {
            "`weekday` gives 1 for Monday to 7 for Sunday".to_owned()
        }
        Some((name, Operand::Field(Field::Event(_)))) if which.is_empty() => {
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
