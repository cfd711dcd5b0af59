//! Doubly linked lists that share one slab: removal from anywhere in constant time.

use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};

use crate::sys::{Mapped, MappedVec, forget_all, prefetch};

/// A chain of more nodes than this gives them back when its last one goes.
const KEPT_NODES: usize = 16;

/// Names a node of a [`Chain`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Link(NonZeroU32);

/// The ends of one list.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct List {
    pub(super) front: Option<Link>,
    pub(super) back: Option<Link>,
    pub(super) len: u32,
}

#[derive(Clone, Copy, Default)]
struct Neighbours {
    previous: Option<Link>,
    next: Option<Link>,
}

/// The nodes of any number of lists. Every lane waits while it grows or is freed.
pub(super) struct Chain<T> {
    values: MappedVec<Option<T>>,
    /// Apart from the values, so that moving a node touches little memory.
    neighbours: MappedVec<Neighbours>,
    /// The node that was freed last. Its `next` leads to the other free ones.
    free: Option<Link>,
    used: u32,
}

impl<T> Default for Chain<T> {
    fn default() -> Self {
        Self { values: MappedVec::new_in(Mapped), neighbours: MappedVec::new_in(Mapped), free: None, used: 0 }
    }
}

impl Link {
    pub(super) fn to_bytes(self) -> [u8; 4] {
        self.0.get().to_le_bytes()
    }

    #[inline]
    pub(super) fn slot(self) -> usize {
        self.0.get() as usize - 1
    }
}

impl<T> Chain<T> {
    #[inline]
    pub(super) fn push_back(&mut self, list: &mut List, value: T) -> Link {
        let link = self.free.unwrap_or_else(|| {
            self.values.push(None);
            self.neighbours.push(Neighbours::default());
            Link(NonZeroU32::MIN.saturating_add(self.used))
        });
        self.free = self.neighbours[link.slot()].next;
        self.values[link.slot()] = Some(value);
        self.used += 1;
        self.attach(list, link);
        link
    }

    #[inline]
    pub(super) fn remove(&mut self, list: &mut List, link: Link) -> T {
        self.detach(list, link);
        let value = self.values[link.slot()].take().expect("the node is in use");
        self.neighbours[link.slot()].next = self.free.replace(link);
        self.used -= 1;
        if self.used == 0 && self.values.len() > KEPT_NODES {
            forget_all(&mut self.values);
            *self = Self::default();
        }
        value
    }

    /// Puts a detached node at the back of `list`.
    pub(super) fn attach(&mut self, list: &mut List, link: Link) {
        let node = &mut self.neighbours[link.slot()];
        (node.previous, node.next) = (list.back, None);
        match list.back.replace(link) {
            Some(back) => self.neighbours[back.slot()].next = Some(link),
            None => list.front = Some(link),
        }
        list.len += 1;
    }

    pub(super) fn detach(&mut self, list: &mut List, link: Link) {
        let Neighbours { previous, next } = self.neighbours[link.slot()];
        match previous {
            Some(previous) => self.neighbours[previous.slot()].next = next,
            None => list.front = next,
        }
        match next {
            Some(next) => self.neighbours[next.slot()].previous = previous,
            None => list.back = previous,
        }
        list.len -= 1;
    }

    #[inline]
    pub(super) fn move_to_back(&mut self, list: &mut List, link: Link) {
        self.detach(list, link);
        self.attach(list, link);
    }

    /// Every node's [slot](Link::slot) is below this.
    pub(super) fn slots(&self) -> usize {
        self.values.len()
    }

    /// The node in `slot`, if that is in use.
    pub(super) fn at(&self, slot: usize) -> Option<Link> {
        self.values.get(slot)?.as_ref().map(|_| Link(NonZeroU32::MIN.saturating_add(slot as u32)))
    }

    #[inline]
    pub(super) fn links(&self, list: List) -> impl Iterator<Item = Link> {
        std::iter::successors(list.front, |link| self.neighbours[link.slot()].next)
    }

    /// Nodes of equal rank keep their order.
    pub(super) fn sort_by_key<K: Ord>(&mut self, list: &mut List, rank: impl Fn(&T) -> K) {
        let mut links: Vec<Link> = self.links(*list).collect();
        links.sort_by_cached_key(|&link| rank(&self[link]));
        *list = List::default();
        links.into_iter().for_each(|link| self.attach(list, link));
    }

    /// Asks for a node, without waiting for it.
    #[inline]
    pub(super) fn warm(&self, link: Option<Link>) {
        if let Some(link) = link {
            prefetch(&self.values[link.slot()]);
            prefetch(&self.neighbours[link.slot()]);
        }
    }

    /// Asks for the links that moving a node would change. The node should be in the cache.
    #[inline]
    pub(super) fn warm_around(&self, link: Option<Link>) {
        let Some(Neighbours { previous, next }) = link.map(|link| self.neighbours[link.slot()]) else { return };
        [previous, next].into_iter().flatten().for_each(|link| prefetch(&self.neighbours[link.slot()]));
    }

    /// Asks for the node that will be used next.
    #[inline]
    pub(super) fn warm_free(&self) {
        self.warm(self.free);
    }

    #[inline]
    pub(super) fn iter(&self, list: List) -> impl Iterator<Item = &T> {
        self.links(list).map(|link| &self[link])
    }

    pub(super) fn iter_back(&self, list: List) -> impl Iterator<Item = &T> {
        std::iter::successors(list.back, |link| self.neighbours[link.slot()].previous).map(|link| &self[link])
    }
}

impl<T> Index<Link> for Chain<T> {
    type Output = T;

    #[inline]
    fn index(&self, link: Link) -> &T {
        self.values[link.slot()].as_ref().expect("the node is in use")
    }
}

impl<T> IndexMut<Link> for Chain<T> {
    #[inline]
    fn index_mut(&mut self, link: Link) -> &mut T {
        self.values[link.slot()].as_mut().expect("the node is in use")
    }
}
