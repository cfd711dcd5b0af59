//! IP addresses and sets of networks.

use std::net::IpAddr;

use ipnet::IpNet;

/// Sorted, and none overlaps another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Networks(Box<[IpNet]>);

impl Networks {
    pub(crate) fn new(networks: &Vec<IpNet>) -> Self {
        let mut networks = IpNet::aggregate(networks);
        networks.sort_by_key(IpNet::network);
        Self(networks.into())
    }

    #[inline]
    pub(crate) fn contains(&self, address: IpAddr) -> bool {
        let after = self.0.partition_point(|network| network.network() <= address);
        self.0[..after].last().is_some_and(|network| network.contains(&address))
    }
}

impl std::ops::Deref for Networks {
    type Target = [IpNet];

    fn deref(&self) -> &[IpNet] {
        &self.0
    }
}

/// Reads an IP address. An IPv4 address in IPv6 clothing counts as IPv4.
pub(crate) fn parse_address(text: &[u8]) -> Option<IpAddr> {
    let text = std::str::from_utf8(text).ok()?;
    let without_zone = text.split_once('%').map_or(text, |(address, _)| address);
    Some(without_zone.parse::<IpAddr>().ok()?.to_canonical())
}

/// Reads a network, or an address as a network of one. IPv4 in IPv6 clothing counts as IPv4 here too.
pub(crate) fn parse_network(text: &str) -> Option<IpNet> {
    let network: IpNet = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).ok()?;
    let address = network.addr().to_canonical();
    let prefix = network.prefix_len().checked_sub(96).filter(|_| address != network.addr());
    Some(prefix.and_then(|prefix| IpNet::new(address, prefix).ok()).unwrap_or(network))
}
