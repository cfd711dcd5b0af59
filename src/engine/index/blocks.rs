//! Aligned ranges of addresses or numbers, found with one look-up per size in use.

use std::collections::BTreeMap;
use std::net::IpAddr;

use hashbrown::HashMap;
use ipnet::IpNet;

use super::tree::NodeId;
use crate::event::Number;

/// All points that agree with `prefix` once their last `size.free_bits` bits are dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Block {
    size: Size,
    prefix: u128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Size {
    space: Space,
    free_bits: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Space {
    Ipv4,
    Ipv6,
    Numbers,
}

/// An address or a number.
#[derive(Clone, Copy)]
pub(super) struct Point(Space, u128);

impl From<IpAddr> for Point {
    fn from(address: IpAddr) -> Self {
        match address {
            IpAddr::V4(address) => Self(Space::Ipv4, address.to_bits().into()),
            IpAddr::V6(address) => Self(Space::Ipv6, address.to_bits()),
        }
    }
}

impl From<Number> for Point {
    /// A double's bits, arranged to sort as the numbers do.
    fn from(number: Number) -> Self {
        let bits = number.to_f64().to_bits();
        Self(Space::Numbers, (if bits >> 63 == 0 { bits | 1 << 63 } else { !bits }).into())
    }
}

impl Block {
    fn around(Point(space, bits): Point, free_bits: u8) -> Self {
        Self { size: Size { space, free_bits }, prefix: bits.checked_shr(free_bits.into()).unwrap_or(0) }
    }

    pub(super) fn network(network: IpNet) -> Self {
        Self::around(network.addr().into(), network.max_prefix_len() - network.prefix_len())
    }

    /// Two blocks, each longer than the interval but at most twice as long, that cover it.
    pub(super) fn cover(from: Number, to: Number) -> [Self; 2] {
        let ends = [Point::from(from), Point::from(to)];
        let free_bits = u128::BITS - ends[0].1.abs_diff(ends[1].1).leading_zeros();
        ends.map(|end| Self::around(end, free_bits as u8))
    }
}

#[derive(Default)]
pub(super) struct Blocks {
    nodes: HashMap<Block, NodeId>,
    /// How many blocks have each size.
    sizes: BTreeMap<Size, u32>,
}

impl Blocks {
    pub(super) fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub(super) fn get(&self, block: Block) -> Option<NodeId> {
        self.nodes.get(&block).copied()
    }

    pub(super) fn insert(&mut self, block: Block, node: NodeId) {
        self.nodes.insert(block, node);
        *self.sizes.entry(block.size).or_default() += 1;
    }

    pub(super) fn remove(&mut self, block: Block) {
        self.nodes.remove(&block);
        super::sieve::count_down(&mut self.sizes, block.size);
    }

    pub(super) fn holding(&self, point: Point, reach: impl FnMut(NodeId)) {
        let sizes = self.sizes.keys().filter(|size| size.space == point.0);
        sizes.filter_map(|size| self.get(Block::around(point, size.free_bits))).for_each(reach);
    }

    pub(super) fn all(&self, reach: impl FnMut(NodeId)) {
        self.nodes.values().copied().for_each(reach);
    }
}
