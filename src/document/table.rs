//! Reads the keys of one table, and refuses those that nobody knows.

use super::{Checked, Content, Item, Member, Problem};

/// A table whose keys are all known.
#[derive(Clone, Copy)]
pub(crate) struct Table<'a> {
    pub(crate) item: &'a Item,
    members: &'a [Member],
}

impl<'a> Table<'a> {
    pub(super) fn new(item: &'a Item, known: &[&[&str]]) -> Checked<Self> {
        let members = item.members()?;
        let known = known.iter().flat_map(|keys| keys.iter().copied());
        match members.iter().find(|member| !known.clone().any(|key| key == member.key)) {
            Some(member) => Err(Problem::unknown("key", &member.key, member.key_span.clone(), known)),
            None => Ok(Self { item, members }),
        }
    }

    /// The value of `key`. As in events, `null` is missing and the last duplicate counts.
    pub(crate) fn item(self, key: &str) -> Option<&'a Item> {
        let member = self.members.iter().rfind(|member| member.key == key)?;
        (!matches!(member.item.content, Content::Null)).then_some(&member.item)
    }

    pub(crate) fn get<T>(self, key: &'static str, read: impl FnOnce(&'a Item) -> Checked<T>) -> Checked<Option<T>> {
        self.item(key).map(read).transpose().map_err(|problem| problem.under(key))
    }

    pub(crate) fn require<T>(self, key: &'static str, read: impl FnOnce(&'a Item) -> Checked<T>) -> Checked<T> {
        self.get(key, read)?.ok_or_else(|| self.item.problem(format!("`{key}` is missing")))
    }

    /// False unless it is set.
    pub(crate) fn flag(self, key: &'static str) -> Checked<bool> {
        Ok(self.get(key, Item::flag)?.unwrap_or(false))
    }

    /// A problem with the presence of `key`.
    pub(crate) fn problem(self, key: &str, message: impl Into<String>) -> Problem {
        let member = self.members.iter().rfind(|member| member.key == key);
        Problem::new(message, member.map_or(&self.item.span, |member| &member.key_span).clone())
    }
}
