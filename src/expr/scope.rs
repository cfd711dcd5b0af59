//! What an expression is evaluated over.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::{Constant, Lists};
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
    /// For each list that the environment before this one had otherwise: the values that it has
    /// gained, and those that it has lost.
    differences: BTreeMap<String, [Vec<Constant>; 2]>,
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

static BARE_ENVIRONMENT: Environment = Environment::new(TimeZone::UTC, Lists::new());
static BARE_SCOPE: Scope<'static> = BARE_ENVIRONMENT.scope();

impl Environment {
    /// For work that reads no list and no time.
    pub(crate) const BARE: &'static Self = &BARE_ENVIRONMENT;

    pub(crate) const fn new(zone: TimeZone, lists: Lists) -> Self {
        Self { zone, lists, differences: BTreeMap::new() }
    }

    /// For expressions over one event.
    pub(crate) const fn scope(&self) -> Scope<'_> {
        Scope { environment: self, named: &[], computed: &[] }
    }

    /// Whether both have the very same list of this name, or neither has one.
    pub(crate) fn has_same_list(&self, other: &Self, name: &str) -> bool {
        self.lists.get(name).map(Arc::as_ptr) == other.lists.get(name).map(Arc::as_ptr)
    }

    /// This environment, to follow `earlier`. Lists that have not changed are shared with it.
    pub(crate) fn after(&self, earlier: &Self) -> Self {
        let mut next = Self::new(self.zone.clone(), self.lists.clone());
        for (name, list) in &mut next.lists {
            match earlier.lists.get(name) {
                Some(old) if old == list => *list = old.clone(),
                Some(old) => _ = next.differences.insert(name.clone(), [list.beyond(old), old.beyond(list)]),
                None => {}
            }
        }
        next
    }

    /// The values that a list has gained, and those that it has lost, since the environment that
    /// this one [follows](Self::after). Without one, it has gained them all.
    pub(crate) fn list_changes<'a>(&'a self, name: &str, earlier: Option<&'a Self>) -> [&'a [Constant]; 2] {
        match (self.lists.get(name), earlier.and_then(|earlier| earlier.lists.get(name))) {
            (Some(_), Some(_)) => self.differences.get(name).map_or([&[]; 2], |[gained, lost]| [gained, lost]),
            (now, before) => [now, before].map(|list| list.map_or(&[][..], |list| list.values())),
        }
    }
}

impl<'a> Subject<'a> {
    /// For reading fields, which needs no lists and no zone.
    #[inline]
    pub(crate) fn bare(json: Json<'a>, context: Context<'a>) -> Self {
        Self { json, context, scope: &BARE_SCOPE }
    }
}
