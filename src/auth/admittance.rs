//! Whom a listener lets in.

use std::net::IpAddr;

use crate::expr::Networks;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Admittance {
    /// Whether anybody may use it while there are no users.
    pub(crate) is_open: bool,
    /// The user of those who show no other.
    pub(crate) user: Option<String>,
    /// `None` for all.
    pub(crate) networks: Option<Networks>,
}

impl Admittance {
    pub(crate) fn allows(&self, peer: IpAddr) -> bool {
        self.networks.as_ref().is_none_or(|networks| networks.contains(peer))
    }
}
