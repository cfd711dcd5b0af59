//! Traps in a rule's shape, and in what it reads.

use hashbrown::{HashMap, HashSet};

use super::Dissected;
use crate::config::{Config, Reader};
use crate::document::Problem;
use crate::engine::{Part, Rule, RuleSet, ShapeKind, Source};
use crate::event::Path;
use crate::expr::{Clause, Comparison, Constant, Expr, Field, Operand, Test};

pub(super) fn in_shape(rule: &Rule) -> Vec<Problem> {
    let at = |key: &str, message: String| Problem::new(message, rule.place(key).unwrap_or_default());
    let Some(correlation) = rule.correlation.as_deref() else {
        let problem =
            |_| at("by", "`by` does nothing in a rule that is only a filter".to_owned()).hint("is the shape missing?");
        return Vec::from_iter(rule.place("by").filter(|_| rule.keeping.is_none()).map(problem));
    };
    let events: u32 = correlation.steps.iter().fold(0, |sum, step| sum.saturating_add(step.times));
    let unbounded = match correlation.shape {
        ShapeKind::Sequence if events > 1 => Some("sequence"),
        ShapeKind::All { .. } if events > 1 => Some("all"),
        ShapeKind::Count { count: 2.., .. } => Some("count"),
        _ => None,
    };
    let mut problems = Vec::from_iter(unbounded.filter(|_| correlation.window.is_none()).map(|key| {
        at(key, format!("`{key}` without `within` matches events that lie any time apart"))
            .hint("add `within`, or what never completes is kept until a limit evicts it")
    }));
    if let (ShapeKind::Count { count, .. }, None) = (&correlation.shape, correlation.suppress) {
        let message = format!("without `suppress`, a flood of {} events fires this rule up to 500 times", 500 * count);
        problems.push(
            at("count", message).hint(r#"add `suppress = "10m"`, or `suppress = "0s"` if every match is wanted"#),
        );
    }
    problems
}

/// In `having` and `emit`. The rule reads `sources`.
pub(super) fn in_outcome(rule: &Rule, sources: &[Source]) -> Vec<Problem> {
    let Some(correlation) = rule.correlation.as_deref() else { return Vec::new() };
    let at = |text: &str, message: String| {
        let key = if rule.setting("having").contains(text) { "having" } else { "emit" };
        Problem::new(message, rule.place(key).unwrap_or_default())
    };
    let is_alarm = matches!(correlation.shape, ShapeKind::Holds { .. } | ShapeKind::Silence { .. });
    let read: Vec<String> = correlation
        .outcome_fields()
        .into_iter()
        .filter(|field| matches!(field, Field::Event(_)))
        .map(Field::name)
        .collect();
    // Other rules' matches do have these fields, and so do events in which the rule's tests look for them.
    let is_own_field = |name: &str| {
        sources != [Source::Suppliers]
            || correlation.shape == ShapeKind::Each
            || rule.written.iter().any(|test| test.part != Part::Having && test.source.contains(name))
    };
    let bare = ["count", "state"]
        .into_iter()
        .filter(|&name| read.iter().any(|own| own == name) && (is_alarm || name == "count"));
    let mut problems = Vec::from_iter(bare.filter(|name| !is_own_field(name)).map(|name| {
        at(name, format!("without `$`, `{name}` is a field of the match's last event"))
            .hint(format!("did you mean `${name}`?"))
    }));
    if is_alarm && !correlation.aggregates.is_empty() {
        let message = "this match has only the latest event, so its aggregates are over that one".to_owned();
        problems.push(at("(", message).hint("read the field itself, or use `summarize`"));
    }
    problems
}

/// The values of `type` and `rule` that only rules give.
pub(super) struct Types<'a> {
    rules: &'a RuleSet,
    /// By field and value: the positions of the rules whose matches have it.
    makers: HashMap<(String, Vec<u8>), Vec<usize>>,
}

impl<'a> Types<'a> {
    pub(super) fn new(config: &'a Config, reader: &Reader<'a>) -> Self {
        let set_by_extraction =
            |(_, item): (_, &'a crate::document::Item)| item.member("set")?.member("type")?.text().ok();
        let extracted: HashSet<&str> = reader.items("extract").filter_map(set_by_extraction).collect();
        let mut makers: HashMap<_, Vec<usize>> = HashMap::new();
        for (position, rule) in config.rules.rules.iter().enumerate() {
            let (name, Some(correlation)) = (config.rules.name(position), rule.correlation.as_deref()) else {
                continue;
            };
            let emitted = correlation.emitted_type(name).filter(|emitted| !extracted.contains(emitted));
            for (field, value) in emitted.map(|emitted| ("type", emitted)).into_iter().chain([("rule", name)]) {
                makers.entry((field.to_owned(), value.into())).or_default().push(position);
            }
        }
        Self { rules: &config.rules, makers }
    }

    /// A test of `type` that all the input of the rule at `position` passes, if that is known.
    pub(super) fn of_sources(&self, position: usize) -> Option<Expr> {
        let emitted = |source: &Source| {
            let Source::Rule(id) = *source else { return None };
            let maker = self.rules.rules[self.rules.names.position(id)?].correlation.as_ref()?;
            Some(Constant::Text(maker.emitted_type(self.rules.names.name(id))?.as_bytes().into()))
        };
        let mut types: Vec<Constant> = self.rules.sources(position).iter().map(emitted).collect::<Option<_>>()?;
        types.sort();
        Some(Expr::Test(Operand::Field(Field::Event(Path::key("type"))), Test::In(types.into())))
    }

    /// Tests of the rule at `position` for the matches of a rule that it does not read.
    pub(super) fn unreachable(&self, position: usize, tests: &[Dissected]) -> Vec<Problem> {
        let (upstream, mut problems) =
            (self.rules.upstream(&[position], |rule| rule.correlation.is_none()), Vec::new());
        for (test, clause) in tests.iter().flat_map(|test| test.clauses.iter().map(move |clause| (test, clause))) {
            let negates =
                |outer: &&Clause| matches!(outer.test, Expr::Not(_)) && outer.span.contains(&clause.span.start);
            if test.clauses.iter().filter(negates).count() % 2 == 1 {
                continue;
            }
            let (field, values) = match &clause.test {
                Expr::Test(Operand::Field(field @ Field::Event(_)), Test::Compare(Comparison::Equal, value)) => {
                    (field.name(), std::slice::from_ref(value))
                }
                Expr::Test(Operand::Field(field @ Field::Event(_)), Test::In(values)) => (field.name(), &**values),
                _ => continue,
            };
            let unread = values.iter().find_map(|value| {
                let Constant::Text(text) = value else { return None };
                let makers = self.makers.get(&(field.clone(), text.to_vec()))?;
                // A rule that is named after what it watches, or passes its type on, shows that suppliers send it.
                let is_read = makers.iter().any(|maker| *maker == position || upstream.contains(maker));
                (!is_read).then(|| (String::from_utf8_lossy(text), self.rules.name(makers[0])))
            });
            problems.extend(unread.map(|(value, maker)| {
                let message = format!(
                    "events with the {field} `{value}` come from the rule `{maker}`, which this rule does not read"
                );
                let hint = format!(r#"add `from = "{maker}"`, or `from = ["suppliers", "{maker}"]` to see both"#);
                test.problem(clause.span.clone(), message).hint(hint)
            }));
        }
        problems
    }
}
