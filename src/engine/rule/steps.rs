//! The steps of `sequence` and `all`.

use super::ShapeKind;
use crate::document::{Checked, Content, Item};
use crate::expr::{self, Bindings, Expr, Operand, Vocabulary};

/// One bit of a word stands for each step.
const MAX_STEPS: usize = 64;
pub(crate) const STEP_KEYS: &[&str] = &["where", "times", "as", "by"];
/// Only a `sequence` has these.
pub(crate) const STEP_ORDER_KEYS: &[&str] = &["repeat", "next", "absent"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Step {
    /// What can be told from the event alone.
    pub(in crate::engine) test: Expr,
    /// The whole test, if it reads `$name`, and so differs from attempt to attempt.
    pub(in crate::engine) linked_test: Option<Expr>,
    pub(crate) times: u32,
    pub(in crate::engine) repeat: bool,
    pub(in crate::engine) next: bool,
    pub(crate) absent: bool,
    pub(in crate::engine) name: Option<String>,
    pub(crate) by: Option<Vec<Operand>>,
}

/// What the steps must agree with.
pub(super) struct Surround<'a> {
    pub(super) shape: &'a ShapeKind,
    pub(super) has_within: bool,
    pub(super) key_fields: usize,
    pub(super) max_times: usize,
    pub(super) vocabulary: &'a Vocabulary<'a>,
}

pub(super) fn names(steps: &[Step]) -> Vec<Option<String>> {
    steps.iter().map(|step| step.name.clone()).collect()
}

fn member<'a>(step: &'a Item, key: &str) -> Option<&'a Item> {
    step.table(&[STEP_KEYS, STEP_ORDER_KEYS]).ok()?.item(key)
}

pub(super) fn test_item(step: &Item) -> Option<&Item> {
    if matches!(step.content, Content::Table(_)) { member(step, "where") } else { Some(step) }
}

pub(super) fn read(list: &Item, surround: &Surround<'_>) -> Checked<Vec<Step>> {
    let items = list.list();
    if !(1..=MAX_STEPS).contains(&items.len()) {
        return Err(list.problem(format!("a shape has 1 to {MAX_STEPS} steps")));
    }
    let mut names = Vec::new();
    for item in items {
        let name = member(item, "as").map(|name| read_name(name, &names)).transpose()?;
        names.push(name);
    }
    let read = |(index, item)| {
        let readable = if *surround.shape == ShapeKind::Sequence { index } else { 0 };
        let step = Step::read(item, surround, Bindings { steps: &names, readable, of_match: None })?;
        Ok(Step { name: names[index].clone(), ..step })
    };
    let steps = items.iter().enumerate().map(read).collect::<Checked<Vec<Step>>>()?;
    check_places(&steps, items, surround.has_within)?;
    Ok(steps)
}

fn read_name(item: &Item, earlier: &[Option<String>]) -> Checked<String> {
    match item.text()? {
        name if !expr::is_word(name) || name.len() > super::MAX_NAME_BYTES => Err(item
            .problem("a step's name is a letter, then letters, digits, `_` and `-`")
            .hint("write it without `$`")),
        name if expr::is_reserved(name) => {
            Err(item.problem(format!("`${name}` is built in")).hint("choose another name"))
        }
        name if earlier.iter().flatten().any(|other| other == name) => {
            Err(item.problem(format!("there is already a step named `{name}`")))
        }
        name => Ok(name.to_owned()),
    }
}

fn check_places(steps: &[Step], items: &[Item], has_within: bool) -> Checked<()> {
    let last = steps.len() - 1;
    if steps[0].absent {
        return Err(items[0].problem("an `absent` step cannot come first"));
    }
    if steps[last].absent && !has_within {
        return Err(items[last]
            .problem("a last step that is `absent` needs `within`")
            .hint("say how long to wait for it"));
    }
    match steps.iter().rposition(|step| !step.absent) {
        Some(at) if steps[at].repeat => Err(items[at]
            .problem("the last step that must occur cannot `repeat`")
            .hint("the match is complete at its first event; use `times`")),
        _ => Ok(()),
    }
}

impl Step {
    /// A step that is only a test.
    pub(super) fn of(test: Expr) -> Self {
        let is_linked = test.reads(expr::Field::is_named);
        let (test, linked_test) = if is_linked { (test.without_named(), Some(test)) } else { (test, None) };
        Self { test, linked_test, times: 1, repeat: false, next: false, absent: false, name: None, by: None }
    }

    fn read(item: &Item, surround: &Surround<'_>, bindings: Bindings<'_>) -> Checked<Self> {
        let test = |item: &Item| item.expression_with(surround.vocabulary, bindings);
        if !matches!(item.content, Content::Table(_)) {
            return test(item).map(Self::of);
        }
        let table =
            item.table(&[STEP_KEYS, if *surround.shape == ShapeKind::Sequence { STEP_ORDER_KEYS } else { &[] }])?;
        let times = table.get("times", |item| {
            item.integer(1..=surround.max_times)
                .map_err(|problem| problem.hint("`times` can be at most `max_attempts`"))
        })?;
        let step = Self {
            times: times.unwrap_or(1) as u32,
            repeat: table.flag("repeat")?,
            next: table.flag("next")?,
            absent: table.flag("absent")?,
            by: table.get("by", |item| read_key(item, surround))?,
            ..Self::of(table.require("where", test)?)
        };
        if step.absent && (step.times > 1 || step.repeat || step.next || table.item("as").is_some()) {
            return Err(table.problem("absent", "an `absent` step takes no `times`, `repeat`, `next` or `as`"));
        }
        Ok(step)
    }

    pub(super) fn footprint_bytes(&self) -> usize {
        let tests: usize = std::iter::once(&self.test).chain(&self.linked_test).map(Expr::footprint_bytes).sum();
        size_of::<Self>() + 2 * tests + self.by.iter().flatten().map(Operand::footprint_bytes).sum::<usize>()
    }
}

fn read_key(item: &Item, surround: &Surround<'_>) -> Checked<Vec<Operand>> {
    // Matched by position, so the fields need no names, and may be expressions.
    let values = match item.members() {
        Ok(members) => members.iter().map(|member| &member.item).collect(),
        Err(_) => Vec::from_iter(item.list()),
    };
    match surround.key_fields {
        0 => Err(item
            .problem("a step's `by` stands in for the rule's, and the rule has none")
            .hint("give the rule a `by`")),
        fields if fields != values.len() => Err(item
            .problem(format!("the rule's `by` has {fields}, and this has {} fields", values.len()))
            .hint("they are matched by position")),
        _ => values.into_iter().map(|value| value.value(surround.vocabulary)).collect(),
    }
}
