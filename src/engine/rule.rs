//! What a rule says, read from a `[[rule]]` table or a subscription.

use std::ops::Range;

use super::Filter;
use crate::document::{Checked, Content, Item, Table};
use crate::event::Micros;
use crate::expr::{Allowance, Expr, Field};

/// One bit of a word stands for each step.
const MAX_STEPS: usize = 64;
const MAX_KEY_FIELDS: usize = 16;
const MAX_NAME_BYTES: usize = 256;
const SHAPE_KEYS: [&str; 6] = ["within", "unless", "evidence", "max_keys", "max_attempts", "max_memory"];

/// Who defines a rule. A subscription gets a tenth of a configured rule's limits, and no more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Configured,
    Subscription,
}

/// A name and where it was written.
#[derive(Clone, Debug)]
pub(crate) struct Name {
    pub(crate) text: String,
    pub(crate) span: Range<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub(crate) name: Option<Name>,
    pub(crate) description: Option<String>,
    pub(crate) from: Option<Vec<Name>>,
    /// Passes the events that can have any effect on the rule.
    pub(crate) filter: Filter,
    pub(crate) correlation: Option<Box<Correlation>>,
}

/// The stateful part of a rule.
#[derive(Clone, Debug)]
pub(crate) struct Correlation {
    pub(super) shape: ShapeKind,
    pub(super) steps: Vec<Step>,
    pub(super) by: Vec<(String, Field)>,
    pub(super) within: Option<Micros>,
    pub(super) unless: Option<Expr>,
    pub(super) evidence: usize,
    pub(super) limits: StateLimits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ShapeKind {
    Sequence,
    All,
}

#[derive(Clone, Debug)]
pub(super) struct Step {
    pub(super) test: Expr,
    pub(super) times: u32,
    pub(super) repeat: bool,
    pub(super) next: bool,
    pub(super) absent: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct StateLimits {
    pub(super) keys: usize,
    pub(super) attempts: usize,
    pub(super) memory_bytes: usize,
}

impl Rule {
    pub(crate) const KEYS: &[&str] = &[
        "name",
        "description",
        "from",
        "where",
        "by",
        "sequence",
        "all",
        "within",
        "unless",
        "evidence",
        "max_keys",
        "max_attempts",
        "max_memory",
    ];

    pub(crate) fn read(table: Table<'_>, role: Role, expression_bytes: usize) -> Checked<Self> {
        let allowance = &Allowance::new(expression_bytes);
        let filter = table.get("where", |item| item.expression(allowance))?.unwrap_or(Expr::Constant(true));
        let correlation = Correlation::read(table, role, allowance)?;
        let relevant = correlation.as_ref().map(Correlation::relevant);
        Ok(Self {
            name: table.get("name", read_name)?,
            description: table.get("description", |item| item.text().map(str::to_owned))?,
            from: table.get("from", read_from)?,
            filter: Filter::new(Expr::all(std::iter::once(filter).chain(relevant))),
            correlation: correlation.map(Box::new),
        })
    }
}

fn read_name(item: &Item) -> Checked<Name> {
    let text = item.text()?;
    let is_allowed = |character: char| character.is_alphanumeric() || matches!(character, '-' | '_' | '.');
    if !(1..=MAX_NAME_BYTES).contains(&text.len()) || !text.chars().all(is_allowed) {
        return Err(item.problem(format!("a name is 1 to {MAX_NAME_BYTES} letters, digits, `-`, `_` and `.`")));
    }
    Ok(Name { text: text.to_owned(), span: item.span.clone() })
}

fn read_from(item: &Item) -> Checked<Vec<Name>> {
    if item.list().is_empty() {
        return Err(item.problem("an empty `from` reads nothing").hint(r#"name a rule, or "suppliers""#));
    }
    item.list().iter().map(read_name).collect()
}

impl Correlation {
    fn read(table: Table<'_>, role: Role, allowance: &Allowance) -> Checked<Option<Self>> {
        let by = table.get("by", |item| item.fields(MAX_KEY_FIELDS))?.unwrap_or_default();
        let (shape, key) = match (table.item("sequence"), table.item("all")) {
            (Some(_), Some(_)) => {
                return Err(table.problem("all", "a rule has one shape, not both `sequence` and `all`"));
            }
            (Some(_), None) => (ShapeKind::Sequence, "sequence"),
            (None, Some(_)) => (ShapeKind::All, "all"),
            (None, None) => {
                return match SHAPE_KEYS.into_iter().find(|key| table.item(key).is_some()) {
                    Some(key) => {
                        Err(table.problem(key, format!("`{key}` needs a shape")).hint("add `sequence` or `all`"))
                    }
                    None => Ok(None),
                };
            }
        };
        let limits = StateLimits::read(table, role)?;
        let within = table.get("within", Item::duration)?.map(Micros::from_duration);
        let steps = table.require(key, |item| {
            if !(1..=MAX_STEPS).contains(&item.list().len()) {
                return Err(item.problem(format!("a shape has 1 to {MAX_STEPS} steps")));
            }
            let read = |item| Step::read(item, shape, limits.attempts, allowance);
            let steps = item.list().iter().map(read).collect::<Checked<Vec<Step>>>()?;
            check_places(&steps, item.list(), within.is_some())?;
            Ok(steps)
        })?;
        let unless = table.get("unless", |item| item.expression(allowance))?;
        let evidence = table.get("evidence", |item| item.integer(0..=1_000_000))?.unwrap_or(100);
        Ok(Some(Self { shape, steps, by, within, unless, evidence, limits }))
    }

    /// With `next`, an event that fits no step still ends attempts.
    fn relevant(&self) -> Expr {
        if self.steps.iter().any(|step| step.next) {
            return Expr::Constant(true);
        }
        Expr::any(self.tests().cloned())
    }

    fn tests(&self) -> impl Iterator<Item = &Expr> {
        self.steps.iter().map(|step| &step.test).chain(&self.unless)
    }

    /// Roughly the memory that a matcher for this takes before it holds anything.
    pub(crate) fn footprint_bytes(&self) -> usize {
        const MATCHER_BYTES: usize = 1024;
        let names: usize = self.by.iter().map(|(name, _)| 3 * name.len()).sum();
        MATCHER_BYTES + names + self.tests().map(Expr::footprint_bytes).sum::<usize>()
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
    fn read(item: &Item, shape: ShapeKind, max_times: usize, allowance: &Allowance) -> Checked<Self> {
        if !matches!(item.content, Content::Table(_)) {
            let test = item.expression(allowance)?;
            return Ok(Self { test, times: 1, repeat: false, next: false, absent: false });
        }
        let ordering: &[&str] = if shape == ShapeKind::Sequence { &["repeat", "next", "absent"] } else { &[] };
        let table = item.table(&[&["where", "times"], ordering])?;
        let times = table.get("times", |item| {
            item.integer(1..=max_times).map_err(|problem| problem.hint("`times` can be at most `max_attempts`"))
        })?;
        let step = Self {
            test: table.require("where", |item| item.expression(allowance))?,
            times: times.unwrap_or(1) as u32,
            repeat: table.flag("repeat")?,
            next: table.flag("next")?,
            absent: table.flag("absent")?,
        };
        if step.absent && (step.times > 1 || step.repeat || step.next) {
            return Err(table.problem("absent", "an `absent` step takes no `times`, `repeat` or `next`"));
        }
        Ok(step)
    }
}

impl StateLimits {
    const DEFAULT: Self = Self { keys: 1_000_000, attempts: 100_000, memory_bytes: 256 << 20 };
    /// Keys, attempts and timers are numbered with 32 bits.
    const HIGHEST: Self = Self { keys: 1_000_000_000, attempts: 1_000_000_000, memory_bytes: usize::MAX >> 27 };

    fn read(table: Table<'_>, role: Role) -> Checked<Self> {
        let Self { keys, attempts, memory_bytes } = Self::DEFAULT;
        let tenth = Self { keys: keys / 10, attempts: attempts / 10, memory_bytes: memory_bytes / 10 };
        let (default, highest) = match role {
            Role::Configured => (Self::DEFAULT, Self::HIGHEST),
            Role::Subscription => (tenth, tenth),
        };
        Ok(Self {
            keys: table.get("max_keys", |item| item.integer(1..=highest.keys))?.unwrap_or(default.keys),
            attempts: table.get("max_attempts", |item| item.integer(1..=highest.attempts))?.unwrap_or(default.attempts),
            memory_bytes: table
                .get("max_memory", |item| item.size(1024..=highest.memory_bytes))?
                .unwrap_or(default.memory_bytes),
        })
    }
}
