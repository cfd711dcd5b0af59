//! A set that is a slice to read, and cheap both when tiny and when huge.

use std::hash::Hash;

use hashbrown::HashMap;
use smallvec::SmallVec;

const SCANNED: usize = 16;

pub(super) struct SmallSet<T> {
    items: SmallVec<[T; 2]>,
    /// Built once there are more than [`SCANNED`] items.
    places: Option<Box<HashMap<T, u32>>>,
}

impl<T> Default for SmallSet<T> {
    fn default() -> Self {
        Self { items: SmallVec::new(), places: None }
    }
}

impl<T: Copy + Eq + Hash> SmallSet<T> {
    #[inline]
    pub(super) fn as_slice(&self) -> &[T] {
        &self.items
    }

    pub(super) fn insert(&mut self, item: T) {
        if self.place(item).is_some() {
            return;
        }
        self.items.push(item);
        if let Some(places) = &mut self.places {
            places.insert(item, self.items.len() as u32 - 1);
        } else if self.items.len() > SCANNED {
            self.places = Some(Box::new(self.items.iter().copied().zip(0..).collect()));
        }
    }

    pub(super) fn remove(&mut self, item: T) {
        let Some(place) = self.place(item) else { return };
        self.items.swap_remove(place);
        if let Some(places) = &mut self.places {
            places.remove(&item);
            places.extend(self.items.get(place).map(|&moved| (moved, place as u32)));
        }
    }

    fn place(&self, item: T) -> Option<usize> {
        match &self.places {
            Some(places) => places.get(&item).map(|&place| place as usize),
            None => self.items.iter().position(|&other| other == item),
        }
    }
}
