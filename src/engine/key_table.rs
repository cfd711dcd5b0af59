//! Values that are found by a key of bytes, and lie on linked lists.

use std::hash::{BuildHasher, Hasher};
use std::ops::{Index, IndexMut};

use hashbrown::{DefaultHashBuilder, HashTable};
use smallvec::SmallVec;

use super::chain::{Chain, Link, List};
use crate::event::text;

/// Short enough to be stored beside each link, so that a table grows without visiting its keys.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct KeyHash(u32);

pub(super) struct Entry<T> {
    pub(super) key: SmallVec<[u8; 16]>,
    pub(super) value: T,
}

pub(super) struct KeyTable<T> {
    entries: Chain<Entry<T>>,
    links: HashTable<(KeyHash, Link)>,
    hasher: DefaultHashBuilder,
}

impl KeyHash {
    /// A hash table reads both ends of a hash.
    fn spread(self) -> u64 {
        u64::from(self.0).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }
}

impl<T> Default for KeyTable<T> {
    fn default() -> Self {
        Self { entries: Chain::default(), links: HashTable::new(), hasher: DefaultHashBuilder::default() }
    }
}

impl<T> KeyTable<T> {
    pub(super) fn len(&self) -> usize {
        self.links.len()
    }

    #[inline]
    pub(super) fn hash(&self, key: &[u8]) -> KeyHash {
        let mut state = self.hasher.build_hasher();
        state.write(key);
        let hash = state.finish();
        KeyHash((hash >> 32 ^ hash) as u32)
    }

    #[inline]
    pub(super) fn find(&self, hash: KeyHash, key: &[u8]) -> Option<Link> {
        let is_key = |&(other, link): &(KeyHash, Link)| other == hash && text::same_bytes(&self.entries[link].key, key);
        self.links.find(hash.spread(), is_key).map(|found| found.1)
    }

    /// The entry that most likely has this hash, without a look at its key.
    #[inline]
    pub(super) fn guess(&self, hash: KeyHash) -> Option<Link> {
        self.links.find(hash.spread(), |found| found.0 == hash).map(|found| found.1)
    }

    /// `key` must be new.
    pub(super) fn push_back(&mut self, list: &mut List, hash: KeyHash, key: &[u8], value: T) -> Link {
        let link = self.entries.push_back(list, Entry { key: SmallVec::from_slice(key), value });
        self.links.insert_unique(hash.spread(), (hash, link), |other| other.0.spread());
        link
    }

    #[inline]
    pub(super) fn move_to_back(&mut self, list: &mut List, link: Link) {
        self.entries.move_to_back(list, link);
    }

    pub(super) fn remove(&mut self, list: &mut List, link: Link) -> Entry<T> {
        /// A table with more room than this is given back when its last entry goes.
        const KEPT_ENTRIES: usize = 4096;
        let entry = self.entries.remove(list, link);
        if let Ok(found) = self.links.find_entry(self.hash(&entry.key).spread(), |other| other.1 == link) {
            found.remove();
        }
        if self.links.is_empty() && self.links.capacity() > KEPT_ENTRIES {
            self.links = HashTable::new();
        }
        entry
    }

    pub(super) fn iter(&self, list: List) -> impl Iterator<Item = &Entry<T>> {
        self.entries.iter(list)
    }

    pub(super) fn iter_back(&self, list: List) -> impl Iterator<Item = &Entry<T>> {
        self.entries.iter_back(list)
    }

    /// Reads what using the entry would, so that it is in the cache. The result means nothing.
    #[inline]
    pub(super) fn touch(&self, link: Link) -> usize {
        self.entries[link].key.len() ^ self.entries.touch(link)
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
