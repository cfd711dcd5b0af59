//! What an expression may name, which depends on where it stands.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::regex::Allowance;
use super::{Aggregate, Lists, Meta, Operand};

/// The slot of `$first` among the named events. Step n has slot n + 1.
pub(crate) const FIRST_SLOT: usize = 0;
/// The `$` names that a match has besides those of its last event, in the order of their slots.
pub(super) const MATCH_VALUES: [&str; 2] = ["count", "state"];

/// Shared by the expressions of one rule.
pub(crate) struct Vocabulary<'a> {
    pub(super) allowance: Allowance,
    /// `None` takes every list on trust, for a client that cannot know the daemon's.
    pub(super) lists: Option<&'a Lists>,
    pub(super) used_lists: RefCell<BTreeSet<String>>,
}

/// The `$` names and the functions that one expression has, beyond those that all have.
#[derive(Clone, Copy, Default)]
pub(crate) struct Bindings<'a> {
    /// Each step's `as`, by its position.
    pub(crate) steps: &'a [Option<String>],
    /// How many of the steps can be read here.
    pub(crate) readable: usize,
    /// Set in `having` and `emit`.
    pub(crate) of_match: Option<MatchBindings<'a>>,
}

/// A match's computed values are `$count`, `$state`, its key's fields, and then its aggregates.
#[derive(Clone, Copy)]
pub(crate) struct MatchBindings<'a> {
    pub(crate) key_names: &'a [String],
    /// What they are, if every event has its key there. A key may come without any event.
    pub(crate) key_values: &'a [Operand],
    /// Each distinct one that has been parsed.
    pub(crate) aggregates: &'a RefCell<Vec<Aggregate>>,
}

impl<'a> Vocabulary<'a> {
    /// `expression_bytes` is the most that each expression may have.
    pub(crate) fn new(expression_bytes: usize, lists: Option<&'a Lists>) -> Self {
        Self { allowance: Allowance::new(expression_bytes), lists, used_lists: RefCell::default() }
    }

    /// The lists that there are, if `name` is not among them. Otherwise notes its use.
    pub(crate) fn use_list(&self, name: &str) -> Result<(), &'a Lists> {
        self.used_lists.borrow_mut().insert(name.to_owned());
        self.lists.filter(|lists| !lists.contains_key(name)).map_or(Ok(()), Err)
    }

    pub(crate) fn used_lists(&self) -> Vec<String> {
        self.used_lists.borrow().iter().cloned().collect()
    }
}

/// Whether `$name` has a meaning of its own.
pub(crate) fn is_reserved(name: &str) -> bool {
    Meta::ALL.map(Meta::name).contains(&name) || MATCH_VALUES.contains(&name) || name == "first"
}
