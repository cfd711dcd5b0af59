//! One user: how it is recognised, and what it has been granted.

use super::{PasswordHash, Sight};
use crate::expr::{Expr, Field};
use crate::protocol::Rate;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct User {
    pub(crate) name: String,
    pub(crate) password: Option<PasswordHash>,
    /// The names that its client certificates have, in lower case.
    pub(crate) certificates: Vec<String>,
    pub(crate) unix_users: Vec<u32>,
    /// For these two, `None` is nothing at all.
    pub(crate) publish: Option<Expr>,
    pub(crate) subscribe: Option<Sight>,
    /// `None` for only that of its listener or, if it may link, all.
    pub(crate) lanes: Option<Vec<String>>,
    pub(crate) is_admin: bool,
    pub(crate) may_link: bool,
    pub(crate) may_multicast: bool,
    /// Without `admin`, its suppliers are shown what is wanted only as far as it goes by these.
    pub(crate) interest: Vec<Field>,
    pub(crate) quotas: Quotas,
}

/// Each is for all of a user's connections together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Quotas {
    pub(crate) connections: Option<usize>,
    /// It may have as many durables.
    pub(crate) subscriptions: Option<usize>,
    pub(crate) rate: Option<Rate>,
    pub(crate) memory_bytes: Option<usize>,
}
