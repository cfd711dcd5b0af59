//! `[[user]]`.

use std::io;

use hashbrown::HashMap;

use super::Lanes;
use super::supplies::Supplies;
use crate::auth::{PasswordHash, Quotas, Sight, User};
use crate::document::{Checked, Content, Item, Table};
use crate::engine::{DAEMON, read_name};
use crate::event::Path;
use crate::expr::{Expr, Field, Vocabulary};
use crate::protocol::Rate;
use crate::sys;

#[rustfmt::skip]
pub(super) const KEYS: &[&str] = &[
    "name", "description", "password_hash", "certificate", "unix_user", "publish", "subscribe", "lanes", "admin", "link",
    "multicast", "interest", "max_connections", "max_subscriptions", "max_rate", "max_memory",
];

/// Reads users, of which no two may be recognised by the same thing.
#[derive(Default)]
pub(super) struct UserReader {
    /// By key and value: the user that has it.
    taken: HashMap<(&'static str, String), String>,
}

impl UserReader {
    pub(super) fn read(
        &mut self,
        table: Table<'_>,
        lanes: &Lanes,
        vocabulary: &Vocabulary<'_>,
        supplies: &Supplies<'_>,
    ) -> Checked<User> {
        let name = table.require("name", |item| match read_name(item)?.text {
            name if name == DAEMON => Err(item.problem(format!("the name `{DAEMON}` is reserved"))),
            name => Ok(name),
        })?;
        let mut take = |key, value: String, item: &Item| match self.taken.insert((key, value), name.clone()) {
            Some(other) => Err(item.problem(format!("the user `{other}` already has this `{key}`"))),
            None => Ok(()),
        };
        take("name", name.clone(), table.require("name", Ok)?)?;
        table.get("description", Item::text)?;
        let (mut certificates, mut unix_users) = (Vec::new(), Vec::new());
        for item in table.item("certificate").map_or(&[][..], Item::list) {
            certificates.push(item.text()?.to_lowercase());
            take("certificate", item.text()?.to_lowercase(), item)?;
        }
        for item in table.item("unix_user").map_or(&[][..], Item::list) {
            let Some(id) = read_unix_user(item, supplies)? else { continue };
            unix_users.push(id);
            take("unix_user", id.to_string(), item)?;
        }
        let publish = table.get("publish", |item| match item.expression(vocabulary)? {
            test if test.reads(Field::needs_order) => {
                Err(item.problem("`$seq` and `$time` are given after the permission has been checked"))
            }
            test => Ok(test),
        })?;
        let is_grant = |test: &Expr| *test != Expr::Constant(false);
        let lane = |item: &Item| Ok(lanes[lanes.find(item.text()?, item.span.clone())?].name.clone());
        Ok(User {
            password: table.get("password_hash", PasswordHash::read)?,
            certificates,
            unix_users,
            publish: publish.filter(is_grant),
            subscribe: table.get("subscribe", |item| item.expression(vocabulary))?.filter(is_grant).map(Sight::new),
            lanes: table.get("lanes", |item| match item.list() {
                [] => Err(item.problem("a user needs a lane").hint("without `lanes` it has that of its listener")),
                items => items.iter().map(lane).collect(),
            })?,
            is_admin: table.flag("admin")?,
            may_link: table.flag("link")?,
            may_multicast: table.flag("multicast")?,
            interest: table
                .get("interest", |item| item.list().iter().map(Item::field).collect())?
                .unwrap_or_else(|| ["type", "source"].map(|name| Field::Event(Path::key(name))).into()),
            quotas: Quotas {
                connections: table.get("max_connections", |item| item.integer(0..=100_000_000))?,
                subscriptions: table.get("max_subscriptions", |item| item.integer(0..=100_000_000))?,
                rate: table.get("max_rate", Rate::read)?,
                memory_bytes: table.get("max_memory", |item| item.size(64 << 10..=usize::MAX >> 20))?,
            },
            name,
        })
    }
}

fn read_unix_user(item: &Item, supplies: &Supplies<'_>) -> Checked<Option<u32>> {
    if matches!(item.content, Content::Number(_)) {
        return Ok(Some(item.integer(0..=u32::MAX as usize - 1)? as u32));
    }
    let name = item.text()?;
    supplies.fetch(item, || sys::user_id(name)?.ok_or_else(|| io::Error::other("this machine has no such user")))
}
