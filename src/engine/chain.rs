//! Doubly linked lists that share one slab: removal from anywhere in constant time.

use std::mem::ManuallyDrop;
use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};

use crate::sys::prefetch;

/// A chain of more nodes than this gives them back when its last one goes.
const KEPT_NODES: usize = 16;
/// Every lane waits while a chain grows, so a long one adds a segment and moves nothing.
const SEGMENT_NODES: usize = 4096;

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

struct Segment<T> {
    values: Vec<Option<T>>,
    /// Apart from the values, so that moving a node touches little memory.
    neighbours: Vec<Neighbours>,
}

/// The nodes of any number of lists.
pub(super) struct Chain<T> {
    /// Most chains need no other, and it is one step nearer.
    first: Segment<T>,
    later: Vec<Segment<T>>,
    /// The node that was freed last. Its `next` leads to the other free ones.
    free: Option<Link>,
    used: u32,
}

impl<T> Default for Chain<T> {
    fn default() -> Self {
        Self { first: Segment::with_room(0), later: Vec::new(), free: None, used: 0 }
    }
}

impl Link {
    pub(super) fn to_bytes(self) -> [u8; 4] {
        self.0.get().to_le_bytes()
    }

    /// Its place among the later segments, which is beyond them all for the first.
    #[inline]
    fn segment(self) -> usize {
        ((self.0.get() as usize - 1) / SEGMENT_NODES).wrapping_sub(1)
    }

    #[inline]
    fn slot(self) -> usize {
        (self.0.get() as usize - 1) % SEGMENT_NODES
    }
}

impl<T> Segment<T> {
    fn with_room(nodes: usize) -> Self {
        Self { values: Vec::with_capacity(nodes), neighbours: Vec::with_capacity(nodes) }
    }
}

impl<T> Chain<T> {
    #[inline]
    fn segment(&self, link: Link) -> &Segment<T> {
        self.later.get(link.segment()).unwrap_or(&self.first)
    }

    #[inline]
    fn segment_mut(&mut self, link: Link) -> &mut Segment<T> {
        self.later.get_mut(link.segment()).unwrap_or(&mut self.first)
    }

    #[inline]
    fn neighbours(&self, link: Link) -> &Neighbours {
        &self.segment(link).neighbours[link.slot()]
    }

    #[inline]
    fn neighbours_mut(&mut self, link: Link) -> &mut Neighbours {
        &mut self.segment_mut(link).neighbours[link.slot()]
    }

    /// Adds a node that is on no list. None may be free.
    fn grow(&mut self) -> Link {
        let link = Link(NonZeroU32::MIN.saturating_add(self.used));
        if link.segment() == self.later.len() {
            self.later.push(Segment::with_room(SEGMENT_NODES));
        }
        let segment = self.segment_mut(link);
        segment.values.push(None);
        segment.neighbours.push(Neighbours::default());
        link
    }

    /// No node may be in use.
    #[cold]
    fn give_back(&mut self) {
        for segment in std::mem::take(self).later {
            // Dropping the values would read every one, only to find it empty.
            drop(segment.values.into_iter().map(ManuallyDrop::new).collect::<Vec<_>>());
        }
    }

    #[inline]
    pub(super) fn push_back(&mut self, list: &mut List, value: T) -> Link {
        let link = self.free.unwrap_or_else(|| self.grow());
        self.free = self.neighbours(link).next;
        self.segment_mut(link).values[link.slot()] = Some(value);
        self.used += 1;
        self.attach(list, link);
        link
    }

    #[inline]
    pub(super) fn remove(&mut self, list: &mut List, link: Link) -> T {
        self.detach(list, link);
        let value = self.segment_mut(link).values[link.slot()].take().expect("the node is in use");
        self.neighbours_mut(link).next = self.free.replace(link);
        self.used -= 1;
        if self.used == 0 && self.first.values.len() > KEPT_NODES {
            self.give_back();
        }
        value
    }

    /// Puts a detached node at the back of `list`.
    pub(super) fn attach(&mut self, list: &mut List, link: Link) {
        let node = self.neighbours_mut(link);
        (node.previous, node.next) = (list.back, None);
        match list.back.replace(link) {
            Some(back) => self.neighbours_mut(back).next = Some(link),
            None => list.front = Some(link),
        }
        list.len += 1;
    }

    pub(super) fn detach(&mut self, list: &mut List, link: Link) {
        let Neighbours { previous, next } = *self.neighbours(link);
        match previous {
            Some(previous) => self.neighbours_mut(previous).next = next,
            None => list.front = next,
        }
        match next {
            Some(next) => self.neighbours_mut(next).previous = previous,
            None => list.back = previous,
        }
        list.len -= 1;
    }

    #[inline]
    pub(super) fn move_to_back(&mut self, list: &mut List, link: Link) {
        self.detach(list, link);
        self.attach(list, link);
    }

    /// Asks for a node, without waiting for it.
    #[inline]
    pub(super) fn warm(&self, link: Option<Link>) {
        if let Some(link) = link {
            prefetch(&self.segment(link).values[link.slot()]);
            prefetch(self.neighbours(link));
        }
    }

    /// Asks for the links that moving a node would change. The node should be in the cache.
    #[inline]
    pub(super) fn warm_around(&self, link: Option<Link>) {
        let Some(Neighbours { previous, next }) = link.map(|link| *self.neighbours(link)) else { return };
        [previous, next].into_iter().flatten().for_each(|link| prefetch(self.neighbours(link)));
    }

    /// Asks for the node that will be used next.
    #[inline]
    pub(super) fn warm_free(&self) {
        self.warm(self.free);
    }

    #[inline]
    pub(super) fn iter(&self, list: List) -> impl Iterator<Item = &T> {
        std::iter::successors(list.front, |&link| self.neighbours(link).next).map(|link| &self[link])
    }

    pub(super) fn iter_back(&self, list: List) -> impl Iterator<Item = &T> {
        std::iter::successors(list.back, |&link| self.neighbours(link).previous).map(|link| &self[link])
    }
}

impl<T> Index<Link> for Chain<T> {
    type Output = T;

    #[inline]
    fn index(&self, link: Link) -> &T {
        self.segment(link).values[link.slot()].as_ref().expect("the node is in use")
    }
}

impl<T> IndexMut<Link> for Chain<T> {
    #[inline]
    fn index_mut(&mut self, link: Link) -> &mut T {
        self.segment_mut(link).values[link.slot()].as_mut().expect("the node is in use")
    }
}
