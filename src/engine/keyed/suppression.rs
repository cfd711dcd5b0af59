//! `suppress`: the keys that have had a match too recently for another.

use crate::engine::chain::{Chain, Link, List};
use crate::event::Micros;
use crate::event::codec::{Decoded, Decoder, Encode};

struct Quiet {
    key: Link,
    /// On the rule's clock.
    until: Micros,
    /// On the engine's. With `time_field`, real time ends a suppression as it does a timer.
    expires: Micros,
}

/// All last equally long, so they expire in the order in which they began.
pub(super) struct Suppression {
    length: Micros,
    lateness: Micros,
    chain: Chain<Quiet>,
    list: List,
}

impl Suppression {
    pub(super) fn new(length: Micros, lateness: Micros) -> Self {
        Self { length, lateness, chain: Chain::default(), list: List::default() }
    }

    /// Whether a match of `key` may be reported `at` this time on the rule's clock. If so, that
    /// begins the next suppression. `quiet` is the key's.
    pub(super) fn admit(&mut self, key: Link, quiet: &mut Option<Link>, at: Micros, now: Micros) -> bool {
        if quiet.is_some_and(|link| at < self.chain[link].until && now <= self.chain[link].expires) {
            return false;
        }
        self.end(quiet);
        let (until, expires) = (at.plus(self.length), now.plus(self.length).plus(self.lateness));
        *quiet = Some(self.chain.push_back(&mut self.list, Quiet { key, until, expires }));
        true
    }

    pub(super) fn end(&mut self, quiet: &mut Option<Link>) {
        if let Some(link) = quiet.take() {
            self.chain.remove(&mut self.list, link);
        }
    }

    /// When the first one expires, and its key.
    #[inline]
    pub(super) fn first(&self) -> Option<(Micros, Link)> {
        self.list.front.map(|link| (self.chain[link].expires, self.chain[link].key))
    }

    pub(super) fn save(&self, quiet: Option<Link>, out: &mut Vec<u8>) {
        quiet.map(|link| (self.chain[link].until, self.chain[link].expires)).encode(out);
    }

    /// Undoes [`save`](Self::save), and leaves the list to be [sorted](Self::sort).
    pub(super) fn load(&mut self, key: Link, input: &mut Decoder<'_>) -> Decoded<Option<Link>> {
        let saved: Option<(Micros, Micros)> = input.get()?;
        Ok(saved.map(|(until, expires)| self.chain.push_back(&mut self.list, Quiet { key, until, expires })))
    }

    pub(super) fn sort(&mut self) {
        self.chain.sort_by_key(&mut self.list, |quiet| quiet.expires);
    }

    pub(super) fn expires(&self, quiet: Link) -> Micros {
        self.chain[quiet].expires
    }
}
