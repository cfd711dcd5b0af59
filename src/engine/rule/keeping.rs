//! `keep_latest`.

use super::correlation::MAX_KEY_FIELDS;
use super::{Role, StateLimits};
use crate::document::{Checked, Table};
use crate::expr::{Operand, Vocabulary};

/// How a rule keeps its latest output for each key.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Keeping {
    pub(super) key_names: Vec<String>,
    pub(in crate::engine) by: Vec<Operand>,
    pub(in crate::engine) limits: StateLimits,
}

impl Keeping {
    /// `None` if the rule keeps nothing.
    pub(super) fn read(table: Table<'_>, role: Role, vocabulary: &Vocabulary<'_>) -> Checked<Option<Self>> {
        if !table.flag("keep_latest")? {
            return Ok(None);
        }
        if role == Role::Subscription {
            let problem = table.problem("keep_latest", "only a configured rule takes `keep_latest`");
            return Err(problem.hint("subscribe `from` such a rule with `current = true`"));
        }
        let by = table.get("by", |item| item.named_values(MAX_KEY_FIELDS, vocabulary))?;
        let (key_names, by): (Vec<String>, Vec<Operand>) = by.into_iter().flatten().unzip();
        if by.is_empty() {
            return Err(table.problem("keep_latest", "`keep_latest` needs `by`"));
        }
        Ok(Some(Self { key_names, by, limits: StateLimits::read(table, role)? }))
    }
}
