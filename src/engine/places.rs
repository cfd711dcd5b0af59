//! Finds links by the hashes of their keys.
//!
//! It probes linearly, so the place of a key follows from its hash alone and can be asked for ahead
//! of time, which a general hash table does not offer.

use super::chain::Link;
use crate::sys::prefetch;

const FEWEST_PLACES: usize = 8;
/// A table with more places than this gives them back when its last link goes.
const KEPT_PLACES: usize = 64;
/// Every lane waits while a table grows. So one with more links than this is split into parts,
/// which grow one at a time.
const MOST_UNSPLIT: usize = 5120;
const PART_BITS: u32 = 8;

/// Short enough to be stored beside each link, so that a table grows without visiting its keys.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct KeyHash(pub(super) u32);

#[derive(Default)]
pub(super) struct Places {
    /// Unused while there are parts. Its `len` counts their links too.
    whole: Part,
    /// By a hash's highest bits.
    parts: Box<[Part]>,
}

#[derive(Default)]
struct Part {
    /// A power of two of them, or none. At most five in eight are taken.
    places: Box<[Option<(KeyHash, Link)>]>,
    len: usize,
}

impl KeyHash {
    #[inline]
    fn part(self) -> usize {
        (self.0 >> (u32::BITS - PART_BITS)) as usize
    }
}

impl Part {
    #[inline]
    fn wrap(&self, place: usize) -> usize {
        place & self.places.len().wrapping_sub(1)
    }

    /// The first link with this hash that is `wanted`, and its place.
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

    fn insert(&mut self, taken: (KeyHash, Link)) {
        self.len += 1;
        if 8 * self.len > 5 * self.places.len() {
            let larger = vec![None; FEWEST_PLACES.max(2 * self.places.len())].into();
            std::mem::replace(&mut self.places, larger).iter().flatten().for_each(|&taken| self.occupy(taken));
        }
        self.occupy(taken);
    }

    fn occupy(&mut self, taken: (KeyHash, Link)) {
        let mut place = self.wrap(taken.0.0 as usize);
        while self.places[place].is_some() {
            place = self.wrap(place + 1);
        }
        self.places[place] = Some(taken);
    }

    fn remove(&mut self, hash: KeyHash, link: Link) {
        let (mut hole, _) = self.probe(hash, |other| other == link).expect("every link has a place");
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
        self.len -= 1;
    }
}

impl Places {
    pub(super) fn len(&self) -> usize {
        self.whole.len
    }

    #[inline]
    fn part(&self, hash: KeyHash) -> &Part {
        self.parts.get(hash.part()).unwrap_or(&self.whole)
    }

    /// The first link with this hash that is `wanted`.
    #[inline]
    pub(super) fn find(&self, hash: KeyHash, wanted: impl Fn(Link) -> bool) -> Option<Link> {
        self.part(hash).probe(hash, wanted).map(|found| found.1)
    }

    pub(super) fn insert(&mut self, hash: KeyHash, link: Link) {
        if self.whole.len == MOST_UNSPLIT && self.parts.is_empty() {
            self.split();
        }
        match self.parts.get_mut(hash.part()) {
            Some(part) => {
                part.insert((hash, link));
                self.whole.len += 1;
            }
            None => self.whole.insert((hash, link)),
        }
    }

    #[cold]
    fn split(&mut self) {
        self.parts = std::iter::repeat_with(Part::default).take(1 << PART_BITS).collect();
        let places = std::mem::take(&mut self.whole.places);
        places.iter().flatten().for_each(|&taken| self.parts[taken.0.part()].insert(taken));
    }

    pub(super) fn remove(&mut self, hash: KeyHash, link: Link) {
        match self.parts.get_mut(hash.part()) {
            Some(part) => {
                part.remove(hash, link);
                self.whole.len -= 1;
            }
            None => self.whole.remove(hash, link),
        }
        if self.whole.len == 0 && (self.whole.places.len() > KEPT_PLACES || !self.parts.is_empty()) {
            *self = Self::default();
        }
    }

    /// Asks for the place at which a search for `hash` begins.
    #[inline]
    pub(super) fn warm(&self, hash: KeyHash) {
        let part = self.part(hash);
        part.places.get(part.wrap(hash.0 as usize)).inspect(|&place| prefetch(place));
    }
}
