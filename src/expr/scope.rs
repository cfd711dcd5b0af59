//! What an expression is evaluated over.

use std::sync::Arc;

use jiff::tz::TimeZone;

use super::{List, Lists};
use crate::event::{Context, Json, Value};

/// An event with what travels beside it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Subject<'a> {
    pub(crate) json: Json<'a>,
    pub(crate) context: Context<'a>,
    pub(crate) scope: &'a Scope<'a>,
}

/// The settings that expressions read. They are looked up, not compiled in, so that a reload
/// changes them for every rule and subscription without touching any.
#[derive(Debug)]
pub(crate) struct Environment {
    pub(crate) zone: TimeZone,
    pub(crate) lists: Lists,
}

/// All that an expression can read besides its event.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scope<'a> {
    pub(crate) environment: &'a Environment,
    /// The events that `$name` stands for, by [`Named::slot`](super::Named).
    pub(crate) named: &'a [Option<Json<'a>>],
    /// By [`Field::Computed`](super::Field).
    pub(crate) computed: &'a [Value<'a>],
}

static BARE_ENVIRONMENT: Environment = Environment { zone: TimeZone::UTC, lists: Lists::new() };
static BARE_SCOPE: Scope<'static> = BARE_ENVIRONMENT.scope();

impl Environment {
    /// For work that reads no list and no time.
    pub(crate) const BARE: &'static Self = &BARE_ENVIRONMENT;

    /// For expressions over one event.
    pub(crate) const fn scope(&self) -> Scope<'_> {
        Scope { environment: self, named: &[], computed: &[] }
    }

    /// Whether both have the very same list of this name, or neither has one.
    pub(crate) fn has_same_list(&self, other: &Self, name: &str) -> bool {
        self.lists.get(name).map(Arc::as_ptr) == other.lists.get(name).map(Arc::as_ptr)
    }

    /// This environment, with those of its lists that have not changed shared with `earlier`.
    pub(crate) fn after(&self, earlier: &Self) -> Self {
        let shared = |(name, list): (&String, &Arc<List>)| {
            (name.clone(), earlier.lists.get(name).filter(|old| *old == list).unwrap_or(list).clone())
        };
        Self { zone: self.zone.clone(), lists: self.lists.iter().map(shared).collect() }
    }
}

impl<'a> Subject<'a> {
    /// For reading fields, which needs no lists and no zone.
    #[inline]
    pub(crate) fn bare(json: Json<'a>, context: Context<'a>) -> Self {
        Self { json, context, scope: &BARE_SCOPE }
    }
}
