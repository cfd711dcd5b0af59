//! The part of a rule that makes matches.

use std::cell::RefCell;

use super::limits::StateLimits;
use super::steps::{self, Step, Surround};
use super::{Emit, Expected, Filling, Role, ShapeKind, shape};
use crate::document::{Checked, Item, Table};
use crate::event::Micros;
use crate::expr::{self, Aggregate, Bindings, Expr, Field, MatchBindings, Operand, Vocabulary};

pub(super) const MAX_KEY_FIELDS: usize = 16;
/// Any of these makes a rule without a shape publish.
const OUTCOME_KEYS: [&str; 3] = ["having", "suppress", "emit"];
/// These mean nothing to a named filter.
const STATE_KEYS: [&str; 6] = ["time_field", "lateness", "evidence", "max_attempts", "max_keys", "max_memory"];
/// The last of those also bound `keep_latest`.
const KEEPING_KEYS: usize = 2;

#[derive(Clone, Debug)]
pub(crate) struct Correlation {
    pub(in crate::engine) role: Role,
    pub(crate) shape: ShapeKind,
    /// For `holds`: its test, then `until`.
    pub(crate) steps: Vec<Step>,
    pub(crate) key_names: Vec<String>,
    pub(crate) by: Vec<Operand>,
    /// How long the shape's timers run: `within`, `for`, the silence or the period.
    pub(crate) window: Option<Micros>,
    pub(in crate::engine) unless: Option<Expr>,
    /// What `distinct` or `changed` compares.
    pub(crate) value: Option<Operand>,
    pub(in crate::engine) expected: Expected,
    pub(crate) time_field: Option<Operand>,
    pub(in crate::engine) lateness: Micros,
    pub(in crate::engine) having: Option<Expr>,
    pub(crate) suppress: Option<Micros>,
    pub(in crate::engine) emit: Option<Emit>,
    /// Those of `having`, then those of `emit`.
    pub(crate) aggregates: Vec<Aggregate>,
    pub(in crate::engine) evidence: usize,
    pub(in crate::engine) limits: StateLimits,
}

impl Correlation {
    /// `None` for a named filter.
    pub(super) fn read(table: Table<'_>, role: Role, vocabulary: &Vocabulary<'_>) -> Checked<Option<Self>> {
        let present = |keys: &[&'static str]| keys.iter().copied().find(|key| table.item(key).is_some());
        let by = table.get("by", |item| item.named_values(MAX_KEY_FIELDS, vocabulary))?;
        let (key_names, by): (Vec<String>, Vec<Operand>) = by.into_iter().flatten().unzip();
        let shape_key = shape::find_key(table)?;
        if shape_key.or(present(&OUTCOME_KEYS)).is_none() {
            let hint = "without a shape, `having`, `suppress` or `emit`, a rule is only a filter";
            let needless =
                present(&STATE_KEYS[..STATE_KEYS.len() - usize::from(table.flag("keep_latest")?) * KEEPING_KEYS]);
            return needless
                .map_or(Ok(None), |key| Err(table.problem(key, format!("`{key}` needs a shape")).hint(hint)));
        }
        if present(&["time_field", "lateness"]) == Some("lateness") {
            return Err(table.problem("lateness", "`lateness` needs `time_field`"));
        }
        let limits = StateLimits::read(table, role)?;
        let (shape, window) = ShapeKind::read(table, shape_key, limits)?;
        let (test, value) = (|item: &Item| item.expression(vocabulary), |item: &Item| item.value(vocabulary));
        let steps = match shape_key {
            Some(key @ ("sequence" | "all")) => {
                let (has_within, key_fields, max_times) = (window.is_some(), by.len(), limits.attempts);
                let surround = Surround { shape: &shape, has_within, key_fields, max_times, vocabulary };
                table.require(key, |item| steps::read(item, &surround))?
            }
            Some("holds") => {
                let holds = table.require("holds", test)?;
                let until = table.get("until", test)?.unwrap_or_else(|| Expr::Not(Box::new(holds.clone())));
                vec![Step::of(holds), Step::of(until)]
            }
            _ => Vec::new(),
        };
        let (names, aggregates) = (steps::names(&steps), RefCell::default());
        let key_values = if steps.iter().all(|step| step.by.is_none()) { by.as_slice() } else { &[] };
        let of_match = Some(MatchBindings { key_names: &key_names, key_values, aggregates: &aggregates });
        let bindings = Bindings { steps: &names, readable: names.len(), of_match };
        Ok(Some(Self {
            unless: table.get("unless", test)?,
            value: table.get("distinct", value)?.or(table.get("changed", value)?),
            expected: Expected::read(table, &shape, by.len(), vocabulary)?,
            time_field: table.get("time_field", value)?,
            lateness: table.get("lateness", Item::micros)?.unwrap_or_default(),
            having: table.get("having", |item| item.expression_with(vocabulary, bindings))?,
            suppress: table.get("suppress", Item::micros)?,
            emit: table.get("emit", |item| Emit::read(item, shape.own_field(), vocabulary, bindings))?,
            aggregates: aggregates.take(),
            evidence: table.get("evidence", |item| item.integer(0..=1_000_000))?.unwrap_or(100),
            role,
            shape,
            steps,
            key_names,
            by,
            window,
            limits,
        }))
    }

    /// Whether an event that fits no step can change the state: with `next` it ends attempts, and
    /// with `time_field` it moves a clock.
    pub(in crate::engine) fn any_event_counts(&self) -> bool {
        !matches!(self.shape, ShapeKind::Sequence | ShapeKind::All { .. } | ShapeKind::Every)
            || self.time_field.is_some()
            || self.steps.iter().any(|step| step.next)
    }

    /// Passes the events that can change the state.
    pub(super) fn relevant(&self) -> Expr {
        let tests = self.steps.iter().map(|step| &step.test).chain(&self.unless).cloned();
        if self.any_event_counts() { Expr::Constant(true) } else { Expr::any(tests) }
    }

    /// Whether the two differ at most in `emit`, and not in its aggregates.
    pub(super) fn continues(&self, earlier: &Self) -> bool {
        let Self {
            role: _,
            shape,
            steps,
            key_names,
            by,
            window,
            unless,
            value,
            expected,
            time_field,
            lateness,
            having,
            suppress,
            emit: _,
            aggregates,
            evidence,
            limits,
        } = earlier;
        (shape, steps, key_names, by, window) == (&self.shape, &self.steps, &self.key_names, &self.by, &self.window)
            && (unless, value, expected, time_field) == (&self.unless, &self.value, &self.expected, &self.time_field)
            && (lateness, having, suppress) == (&self.lateness, &self.having, &self.suppress)
            && (evidence, limits) == (&self.evidence, &self.limits)
            && aggregates.len() == self.aggregates.len()
            && aggregates.iter().all(|aggregate| self.aggregates.contains(aggregate))
    }

    /// The fields that `having` and `emit` read, outside aggregates.
    pub(crate) fn outcome_fields(&self) -> Vec<&Field> {
        self.having.iter().flat_map(Expr::fields).chain(self.emit.iter().flat_map(Emit::fields_read)).collect()
    }

    /// How often it reports though no event comes, if it does so for ever.
    pub(crate) fn tick(&self) -> Option<Micros> {
        self.window.filter(|_| matches!(self.shape, ShapeKind::Every | ShapeKind::Summarize { empty: true }))
    }

    /// A test that every match passes, of `$count` and `$state`.
    pub(crate) fn certainty(&self) -> Expr {
        let count = match self.shape {
            ShapeKind::Count { count, .. } => format!("== {count}"),
            ShapeKind::Each | ShapeKind::Holds { .. } => "== 1".to_owned(),
            ShapeKind::Changed => "== 2".to_owned(),
            _ => ">= 0".to_owned(),
        };
        let state = if self.shape.own_field() == Some("state") { r#"== "raised""# } else { "== null" };
        let of_match = Some(MatchBindings { key_names: &[], key_values: &[], aggregates: &RefCell::default() });
        let (source, vocabulary) = (format!("$count {count} and $state {state}"), Vocabulary::new(usize::MAX, None));
        expr::parse(&source, &vocabulary, Bindings { of_match, ..Bindings::default() }).expect("the test is valid")
    }

    /// The `type` of the matches of the rule called `name`, unless it is filled in.
    pub(crate) fn emitted_type<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        match self.emit.as_ref().and_then(|emit| emit.r#type.as_ref()) {
            None => Some(name),
            Some(Filling::Template(template)) => template.constant(),
            Some(_) => None,
        }
    }

    /// Roughly the memory that a matcher for this takes before it holds anything.
    /// Lowers `max_memory` to at most `bytes`, and returns what it is then.
    pub(crate) fn confine(&mut self, bytes: usize) -> usize {
        self.limits.memory_bytes = self.limits.memory_bytes.min(bytes);
        self.limits.memory_bytes
    }

    pub(crate) fn footprint_bytes(&self) -> usize {
        const MATCHER_BYTES: usize = 2048;
        let operands = self.by.iter().chain(&self.value).chain(&self.time_field);
        let expected = if let Expected::Keys(keys) = &self.expected { keys.as_slice() } else { &[] };
        let sizes = (self.key_names.iter().map(|name| 3 * name.len()))
            .chain(operands.map(Operand::footprint_bytes))
            .chain(self.steps.iter().map(Step::footprint_bytes))
            .chain(self.unless.iter().chain(&self.having).map(Expr::footprint_bytes))
            .chain(self.emit.iter().map(Emit::footprint_bytes))
            .chain(self.aggregates.iter().map(Aggregate::footprint_bytes))
            .chain(expected.iter().map(|key| 2 * size_of_val(key) + key.len()));
        MATCHER_BYTES + sizes.sum::<usize>()
    }
}
