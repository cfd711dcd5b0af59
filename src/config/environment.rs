//! `timezone` and `[list.NAME]`.

use std::path::Path;
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::files::read_text;
use crate::document::{Checked, Item, Member};
use crate::engine::read_name;
use crate::event::text::excerpt;
use crate::expr::List;

pub(super) const LIST_KEYS: &[&str] = &["file", "description"];

pub(super) fn read_zone(item: &Item) -> Checked<TimeZone> {
    let name = item.text()?.trim();
    let known = jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name).ok();
    known.or_else(|| name.eq_ignore_ascii_case("utc").then_some(TimeZone::UTC)).ok_or_else(|| {
        let hint = match jiff::tz::db().is_definitively_empty() {
            true => r#"this system has no zone database: install tzdata, or give an offset such as "+01:00""#,
            false => r#"write it like "Europe/Berlin", "UTC" or "+01:00""#,
        };
        item.problem(format!("unknown time zone `{}`", excerpt(name.as_bytes()))).hint(hint)
    })
}

/// `folder` is that of the file which has `member`.
pub(super) fn read_list(member: &Member, folder: &Path) -> Checked<(String, Arc<List>)> {
    let name = read_name(&member.key_item())?;
    let table = member.item.table(&[LIST_KEYS])?;
    table.get("description", Item::text)?;
    let list = table.require("file", |item| {
        let path = folder.join(item.text()?);
        let text = read_text(&path).map_err(|error| item.problem(error.to_string()))?;
        List::parse(&text)
            .map_err(|bad| item.problem(format!("{}, line {}: {}", path.display(), bad.number, bad.message)))
    })?;
    Ok((name.text, Arc::new(list)))
}
