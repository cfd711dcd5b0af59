//! Reads the values of flags as the daemon reads the same in a command.

use std::time::Duration;

use crate::document::{Content, Item};
use crate::event::Micros;
use crate::protocol::{Rate, Since};

pub(super) fn duration(text: &str) -> Result<Duration, String> {
    let item = Item { content: Content::Text(text.to_owned()), span: 0..0 };
    item.time_limit().map(Micros::duration).map_err(|problem| problem.one_line())
}

/// In events per second.
pub(super) fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().and_then(Rate::new).map(Rate::per_second).ok_or(Rate::EXPECTED)
}

pub(super) fn since(text: &str) -> Result<Since, String> {
    Since::read(&Item { content: Content::Text(text.to_owned()), span: 0..0 }).map_err(|problem| problem.one_line())
}
