//! Values that are found by a key of bytes, and lie on linked lists.

use std::hash::{BuildHasher, Hasher};
use std::ops::{Index, IndexMut};

use hashbrown::DefaultHashBuilder;
use smallvec::SmallVec;

use super::chain::{Chain, Link, List};
use super::places::{KeyHash, Places};
use crate::event::text;

pub(super) struct Entry<T> {
    pub(super) key: SmallVec<[u8; 16]>,
    pub(super) value: T,
    hash: KeyHash,
}

pub(super) struct KeyTable<T> {
    entries: Chain<Entry<T>>,
    places: Places,
    hasher: DefaultHashBuilder,
}

impl<T> Default for KeyTable<T> {
    fn default() -> Self {
        Self { entries: Chain::default(), places: Places::default(), hasher: DefaultHashBuilder::default() }
    }
}

impl<T> KeyTable<T> {
    pub(super) fn len(&self) -> usize {
        self.places.len()
    }

    #[inline]
    pub(super) fn hash(&self, key: &[u8]) -> KeyHash {
        let mut state = self.hasher.build_hasher();
        state.write(key);
        // Linear probing suffers from any pattern in a hash, so it is mixed once more.
        KeyHash((state.finish().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32)
    }

    #[inline]
    pub(super) fn find(&self, hash: KeyHash, key: &[u8]) -> Option<Link> {
        self.places.find(hash, |link| text::same_bytes(&self.entries[link].key, key))
    }

    /// The entry that most likely has this hash, without a look at its key.
    #[inline]
    pub(super) fn guess(&self, hash: KeyHash) -> Option<Link> {
        self.places.find(hash, |_| true)
    }

    /// `key` must be new.
    pub(super) fn push_back(&mut self, list: &mut List, hash: KeyHash, key: &[u8], value: T) -> Link {
        let link = self.entries.push_back(list, Entry { key: SmallVec::from_slice(key), value, hash });
        self.places.insert(hash, link);
        link
    }

    #[inline]
    pub(super) fn move_to_back(&mut self, list: &mut List, link: Link) {
        self.entries.move_to_back(list, link);
    }

    pub(super) fn sort_by_key<K: Ord>(&mut self, list: &mut List, rank: impl Fn(&T) -> K) {
        self.entries.sort_by_key(list, |entry| rank(&entry.value));
    }

    /// Gives an entry a `key` that is new.
    pub(super) fn rename(&mut self, link: Link, key: &[u8]) {
        self.places.remove(self.entries[link].hash, link);
        let hash = self.hash(key);
        (self.entries[link].key, self.entries[link].hash) = (SmallVec::from_slice(key), hash);
        self.places.insert(hash, link);
    }

    pub(super) fn remove(&mut self, list: &mut List, link: Link) -> Entry<T> {
        self.places.remove(self.entries[link].hash, link);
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
        self.places.warm(hash);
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

    #[test]
    fn a_large_table_keeps_its_keys_and_their_order_as_it_grows_and_empties() {
        let (mut table, mut list) = (KeyTable::default(), List::default());
        let find = |table: &KeyTable<u32>, key: u32| table.find(table.hash(&key.to_le_bytes()), &key.to_le_bytes());
        for _ in 0..2 {
            for key in 0..20_000_u32 {
                table.push_back(&mut list, table.hash(&key.to_le_bytes()), &key.to_le_bytes(), key);
            }
            for remainder in 0..3 {
                let is_there = |key: &u32| key % 3 >= remainder;
                assert!(table.iter(list).map(|entry| entry.value).eq((0..20_000).filter(is_there)));
                assert!((0..20_000).all(|key| find(&table, key).is_some() == is_there(&key)));
                assert_eq!(table.len(), list.len as usize);
                for key in (remainder..20_000).step_by(3) {
                    assert_eq!(table.remove(&mut list, find(&table, key).unwrap()).value, key);
                }
            }
        }
    }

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
