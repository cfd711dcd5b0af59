//! `[[listen]]`.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use super::Lanes;
use crate::document::{Checked, Item, Table};
use crate::event::LaneId;
use crate::protocol::{Address, DEFAULT_PORT, Dialect, Transport};

/// Like a loopback port, a Unix socket is open to all who can reach it.
const DEFAULT_MODE: u32 = 0o666;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Endpoint {
    Tcp(SocketAddr),
    Udp(SocketAddr),
    Unix { path: PathBuf, mode: u32 },
}

#[derive(Clone, Debug)]
pub(crate) struct Listener {
    pub(crate) endpoint: Endpoint,
    pub(crate) dialect: Dialect,
    pub(crate) lane: LaneId,
}

impl Endpoint {
    /// Whether the two cannot both be bound.
    fn collides_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Tcp(left), Self::Tcp(right)) | (Self::Udp(left), Self::Udp(right)) => {
                let overlap = left.ip() == right.ip() || left.ip().is_unspecified() || right.ip().is_unspecified();
                // A wildcard IPv6 socket takes IPv4 as well.
                let dual = [left, right].iter().any(|address| address.is_ipv6() && address.ip().is_unspecified());
                left.port() == right.port()
                    && left.port() != 0
                    && overlap
                    && (left.is_ipv4() == right.is_ipv4() || dual)
            }
            (Self::Unix { path: left, .. }, Self::Unix { path: right, .. }) => left == right,
            _ => false,
        }
    }
}

impl Listener {
    pub(super) const KEYS: &[&str] = &["url", "lane", "open", "mode"];

    pub(super) fn read(table: Table<'_>, lanes: &Lanes, folder: &Path, earlier: &[Self]) -> Checked<Self> {
        let url = table.require("url", Ok)?;
        let address: Address = url.text()?.parse().map_err(|message: String| url.problem(message))?;
        let (open, mode) = (table.flag("open")?, table.get("mode", read_mode)?);
        let socket_address = || {
            let found = address.resolve().map_err(|error| url.problem(format!("cannot resolve the host: {error}")))?;
            if !open && !found.ip().to_canonical().is_loopback() {
                let hint = "add `open = true` if all who can reach it may publish and subscribe";
                return Err(url.problem("this listener can be reached from other machines").hint(hint));
            }
            if mode.is_some() { Err(table.problem("mode", "only a Unix socket has a `mode`")) } else { Ok(found) }
        };
        let endpoint = match address.transport {
            Transport::Tcp => Endpoint::Tcp(socket_address()?),
            Transport::Udp => Endpoint::Udp(socket_address()?),
            Transport::Unix => Endpoint::Unix { path: folder.join(&address.place), mode: mode.unwrap_or(DEFAULT_MODE) },
        };
        if let Some(other) = earlier.iter().find(|other| other.endpoint.collides_with(&endpoint)) {
            return Err(url.problem(format!("the listener {} already has this address", other.address())));
        }
        let lane = table.get("lane", |item| lanes.find(item.text()?, item.span.clone()))?;
        Ok(Self { endpoint, dialect: address.dialect, lane: lane.unwrap_or_else(|| lanes.normal()) })
    }

    pub(crate) fn address(&self) -> Address {
        let (transport, place) = match &self.endpoint {
            Endpoint::Tcp(address) => (Transport::Tcp, address.to_string()),
            Endpoint::Udp(address) => (Transport::Udp, address.to_string()),
            Endpoint::Unix { path, .. } => (Transport::Unix, path.display().to_string()),
        };
        Address { dialect: self.dialect, transport, place }
    }
}

fn read_mode(item: &Item) -> Checked<u32> {
    let mode = item.text().ok().and_then(|digits| u32::from_str_radix(digits, 8).ok()).filter(|&mode| mode <= 0o777);
    mode.ok_or_else(|| item.problem("expected permissions in octal").hint(r#"write them like "0660""#))
}

/// The defaults stay until a listener for the line protocol is configured.
pub(super) fn add_defaults(listeners: &mut Vec<Listener>, lanes: &Lanes) {
    if listeners.iter().any(|listener| listener.dialect == Dialect::Lines) {
        return;
    }
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, DEFAULT_PORT));
    for endpoint in [Endpoint::Udp(address), Endpoint::Tcp(address)] {
        if !listeners.iter().any(|listener| listener.endpoint.collides_with(&endpoint)) {
            listeners.insert(0, Listener { endpoint, dialect: Dialect::Lines, lane: lanes.normal() });
        }
    }
}
