//! Values that are found by a key of bytes, and lie on linked lists.
//!
//! The table probes linearly, so the place of a key follows from its hash alone and can be asked
//! for ahead of time, which a general hash table does not offer.

use std::hash::{BuildHasher, Hasher};
use std::ops::{Index, IndexMut};

use hashbrown::DefaultHashBuilder;
use smallvec::SmallVec;

use super::chain::{Chain, Link, List};
use crate::event::text;
use crate::sys::prefetch;

const FEWEST_PLACES: usize = 8;
/// A table with more places than this gives them back when its last entry goes.
const KEPT_PLACES: usize = 64;

/// Short enough to be stored beside each link, so that a table grows without visiting its keys.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct KeyHash(u32);

pub(super) struct Entry<T> {
    pub(super) key: SmallVec<[u8; 16]>,
    pub(super) value: T,
    hash: KeyHash,
}

pub(super) struct KeyTable<T> {
    entries: Chain<Entry<T>>,
    /// A power of two of them, or none. At most five in eight are taken.
    places: Box<[Option<(KeyHash, Link)>]>,
    len: usize,
    hasher: DefaultHashBuilder,
}

impl<T> Default for KeyTable<T> {
    fn default() -> Self {
        Self { entries: Chain::default(), places: Box::default(), len: 0, hasher: DefaultHashBuilder::default() }
    }
}

impl<T> KeyTable<T> {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn hash(&self, key: &[u8]) -> KeyHash {
        let mut state = self.hasher.build_hasher();
        state.write(key);
        // Linear probing suffers from any pattern in a hash, so it is mixed once more.
        KeyHash((state.finish().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32)
    }

    #[inline]
    fn wrap(&self, place: usize) -> usize {
        place & self.places.len().wrapping_sub(1)
    }

    /// The first entry with this hash that is `wanted`, and its place.
    #[inline]
    fn probe(&self, hash: KeyHash, wanted: impl Fn(Link) -> bool) -> Option<(usize, Link)> {
        let mut place = self.wrap(hash.0 as usize);
        loop {
            match (*self.places.get(place)?)? {
                (other, link) if other == hash && wanted(link) => return Some((place, link)),
                _ => place = self.wrap(place + 1),
            }
        }
    }

    #[inline]
    pub(super) fn find(&self, hash: KeyHash, key: &[u8]) -> Option<Link> {
        self.probe(hash, |link| text::same_bytes(&self.entries[link].key, key)).map(|found| found.1)
    }

    /// The entry that most likely has this hash, without a look at its key.
    #[inline]
    pub(super) fn guess(&self, hash: KeyHash) -> Option<Link> {
        self.probe(hash, |_| true).map(|found| found.1)
    }

    fn occupy(&mut self, taken: (KeyHash, Link)) {
        let mut place = self.wrap(taken.0.0 as usize);
        while self.places[place].is_some() {
            place = self.wrap(place + 1);
        }
        self.places[place] = Some(taken);
    }

    /// `key` must be new.
    pub(super) fn push_back(&mut self, list: &mut List, hash: KeyHash, key: &[u8], value: T) -> Link {
        self.len += 1;
        if 8 * self.len > 5 * self.places.len() {
            let larger = vec![None; FEWEST_PLACES.max(2 * self.places.len())].into();
            std::mem::replace(&mut self.places, larger).iter().flatten().for_each(|&taken| self.occupy(taken));
        }
        let link = self.entries.push_back(list, Entry { key: SmallVec::from_slice(key), value, hash });
        self.occupy((hash, link));
        link
    }

    #[inline]
    pub(super) fn move_to_back(&mut self, list: &mut List, link: Link) {
        self.entries.move_to_back(list, link);
    }

    /// Gives an entry a `key` that is new.
    pub(super) fn rename(&mut self, link: Link, key: &[u8]) {
        self.vacate(link);
        let hash = self.hash(key);
        (self.entries[link].key, self.entries[link].hash) = (SmallVec::from_slice(key), hash);
        self.occupy((hash, link));
    }

    fn vacate(&mut self, link: Link) {
        let (mut hole, _) =
            self.probe(self.entries[link].hash, |other| other == link).expect("every entry has a place");
        // Those that were pushed past the hole move up, so that no search ends at it too early.
        let mut place = self.wrap(hole + 1);
        while let Some((hash, _)) = self.places[place] {
            if self.wrap(place.wrapping_sub(hash.0 as usize)) >= self.wrap(place.wrapping_sub(hole)) {
                self.places[hole] = self.places[place];
                hole = place;
            }
            place = self.wrap(place + 1);
        }
        self.places[hole] = None;
    }

    pub(super) fn remove(&mut self, list: &mut List, link: Link) -> Entry<T> {
        self.vacate(link);
        self.len -= 1;
        if self.len == 0 && self.places.len() > KEPT_PLACES {
            self.places = Box::default();
        }
        self.entries.remove(list, link)
    }

    pub(super) fn iter(&self, list: List) -> impl Iterator<Item = &Entry<T>> {
        self.entries.iter(list)
    }

    pub(super) fn iter_back(&self, list: List) -> impl Iterator<Item = &Entry<T>> {
        self.entries.iter_back(list)
    }

    /// Asks for the place at which a search for `hash` begins.
    #[inline]
    pub(super) fn warm_place(&self, hash: KeyHash) {
        self.places.get(self.wrap(hash.0 as usize)).inspect(|&place| prefetch(place));
    }

    /// Asks for the place of an entry that is in the cache.
    #[inline]
    pub(super) fn warm_place_of(&self, link: Link) {
        self.warm_place(self.entries[link].hash);
    }

    #[inline]
    pub(super) fn chain(&self) -> &Chain<Entry<T>> {
        &self.entries
    }
}

impl<T> Index<Link> for KeyTable<T> {
    type Output = Entry<T>;

    #[inline]
    fn index(&self, link: Link) -> &Entry<T> {
        &self.entries[link]
    }
}

impl<T> IndexMut<Link> for KeyTable<T> {
    #[inline]
    fn index_mut(&mut self, link: Link) -> &mut Entry<T> {
        &mut self.entries[link]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        /// Each key is added if it is absent, and removed if it is there. Few hashes make long runs that wrap.
        #[test]
        fn keys_are_found_for_as_long_as_they_are_there(keys in proptest::collection::vec(0..40_u8, 0..300), hashes in 1..50_u32) {
            let (mut table, mut list, mut there) = (KeyTable::default(), List::default(), Vec::new());
            let hash = |key: u8| KeyHash(u32::MAX - u32::from(key) % hashes);
            for key in keys {
                if let Some(link) = table.find(hash(key), &[key]) {
                    prop_assert_eq!(table.remove(&mut list, link).value, key);
                    there.retain(|&other| other != key);
                } else {
                    table.push_back(&mut list, hash(key), &[key], key);
                    there.push(key);
                }
                prop_assert_eq!(&table.iter(list).map(|entry| entry.value).collect::<Vec<u8>>(), &there);
                prop_assert!((0..40).all(|key| table.find(hash(key), &[key]).is_some() == there.contains(&key)));
            }
        }
    }
}
