//! A network in memory, which loses, repeats and reorders datagrams by a seed.

use std::collections::BTreeMap;

use crate::event::Micros;

/// SplitMix64.
pub(crate) struct Dice(pub(crate) u64);

impl Dice {
    pub(crate) fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) % bound
    }

    pub(crate) fn percent(&mut self, chance: u64) -> bool {
        self.below(100) < chance
    }
}

pub(crate) struct Network<T> {
    pub(crate) dice: Dice,
    pub(crate) loss_percent: u64,
    /// A datagram takes up to half as long again.
    pub(crate) delay: Micros,
    underway: BTreeMap<(Micros, u64), T>,
    posted: u64,
}

impl<T: Clone> Network<T> {
    pub(crate) fn new(seed: u64, loss_percent: u64, delay: Micros) -> Self {
        Self { dice: Dice(seed), loss_percent, delay, underway: BTreeMap::new(), posted: 0 }
    }

    pub(crate) fn post(&mut self, datagram: T, now: Micros) {
        let copies = if self.dice.percent(self.loss_percent) { 0 } else { 1 + usize::from(self.dice.percent(1)) };
        for datagram in std::iter::repeat_n(datagram, copies) {
            let jitter = Micros(self.dice.below(self.delay.0 as u64 / 2) as i64);
            self.posted += 1;
            self.underway.insert((now.plus(self.delay).plus(jitter), self.posted), datagram);
        }
    }

    pub(crate) fn next_arrival(&self) -> Option<Micros> {
        self.underway.first_key_value().map(|(key, _)| key.0)
    }

    pub(crate) fn take(&mut self, now: Micros) -> Option<T> {
        self.underway.first_entry().filter(|first| first.key().0 <= now).map(|first| first.remove())
    }
}
