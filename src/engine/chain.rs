//! Doubly linked lists that share one slab: removal from anywhere in constant time.

use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};

use slab::Slab;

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

/// The nodes of any number of lists.
pub(super) struct Chain<T> {
    values: Slab<T>,
    /// Apart from the values, so that moving a node touches little memory.
    neighbours: Vec<Neighbours>,
}

impl<T> Default for Chain<T> {
    fn default() -> Self {
        Self { values: Slab::new(), neighbours: Vec::new() }
    }
}

impl Link {
    pub(super) fn to_bytes(self) -> [u8; 4] {
        self.0.get().to_le_bytes()
    }

    fn slot(self) -> usize {
        self.0.get() as usize - 1
    }
}

impl<T> Chain<T> {
    pub(super) fn push_back(&mut self, list: &mut List, value: T) -> Link {
        let slot = self.values.insert(value);
        if slot == self.neighbours.len() {
            self.neighbours.push(Neighbours::default());
        }
        let link = Link(NonZeroU32::MIN.saturating_add(slot as u32));
        self.attach(list, link);
        link
    }

    pub(super) fn remove(&mut self, list: &mut List, link: Link) -> T {
        /// A slab of more nodes than this is given back when its last one goes.
        const KEPT_NODES: usize = 4096;
        self.detach(list, link);
        let value = self.values.remove(link.slot());
        if self.values.is_empty() && self.values.capacity() > KEPT_NODES {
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

    /// Reads the links that moving a node would change, so that they are in the cache. The result
    /// means nothing.
    pub(super) fn touch(&self, link: Link) -> usize {
        let Neighbours { previous, next } = self.neighbours[link.slot()];
        [previous, next].into_iter().filter_map(|link| self.neighbours[link?.slot()].next).map(Link::slot).sum()
    }

    pub(super) fn iter(&self, list: List) -> impl Iterator<Item = &T> {
        std::iter::successors(list.front, |link| self.neighbours[link.slot()].next).map(|link| &self[link])
    }

    pub(super) fn iter_back(&self, list: List) -> impl Iterator<Item = &T> {
        std::iter::successors(list.back, |link| self.neighbours[link.slot()].previous).map(|link| &self[link])
    }
}

impl<T> Index<Link> for Chain<T> {
    type Output = T;

    fn index(&self, link: Link) -> &T {
        &self.values[link.slot()]
    }
}

impl<T> IndexMut<Link> for Chain<T> {
    fn index_mut(&mut self, link: Link) -> &mut T {
        &mut self.values[link.slot()]
    }
}
