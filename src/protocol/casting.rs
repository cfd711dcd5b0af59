//! `multicast` in a `SUB`.

use crate::document::{Checked, Content, Item, Member, Table};
use crate::engine::Rule;

/// A consumer can do what these ask for by itself, or has no need to.
const CAST_KEYS: [&str; 10] =
    ["multicast", "id", "name", "description", "where", "lane", "epoch", "requires", "reliable", "since"];

#[derive(Clone, Debug)]
pub(crate) enum Casting {
    /// With its filter as it was written.
    Asked(String),
    Granted,
    /// It is served over its connection, and this is why.
    Declined(String),
    /// It can ask again, without `since`, to go on by multicast once it has its history.
    Deferred,
}

impl Casting {
    /// `None` unless it asks for multicast.
    pub(super) fn read(table: Table<'_>, rule: &Rule) -> Checked<Option<Self>> {
        if !table.flag("multicast")? {
            return Ok(None);
        }
        let is_obstacle = |member: &&Member| {
            !CAST_KEYS.contains(&&*member.key)
                && !matches!(member.item.content, Content::Null)
                && member.item.flag().ok() != Some(false)
        };
        Ok(Some(match table.item.members()?.iter().find(is_obstacle) {
            Some(member) => Self::Declined(format!("`{}` needs the connection", member.key)),
            None if !rule.filter.expression().reads_only_the_event() => {
                Self::Declined("the filter reads a `$` field, a list or the time zone".to_owned())
            }
            None => Self::Asked(table.item("where").map_or_else(|| true.to_string(), Item::expression_source)),
        }))
    }

    /// Why its events come over the connection, if they do.
    pub(crate) fn reason(&self) -> Option<String> {
        match self {
            Self::Granted => None,
            Self::Asked(_) => Some("this kind of connection has no multicast".to_owned()),
            Self::Declined(reason) => Some(reason.clone()),
            Self::Deferred => Some("its history comes first".to_owned()),
        }
    }
}
