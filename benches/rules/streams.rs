//! Short events that hold a rule's state at a chosen size. A tick is a millisecond of their time.

use std::fmt::Write;
use std::ops::Range;

const START_MILLIS: u64 = 1_800_000_000_000;
/// One key in this many completes: enough to check the rule, and too few to cost time.
const COMPLETING: u64 = 997;
/// A prime, so that its multiples visit every key of a block once.
const STRIDE: u64 = 2_654_435_761;

#[derive(Default)]
pub struct Events {
    pub text: String,
    pub count: u64,
    /// How many keys they complete.
    pub matches: usize,
    last_tick: u64,
}

pub fn time(tick: u64) -> u64 {
    START_MILLIS + tick
}

impl Events {
    fn push(&mut self, tick: u64, kind: u64, key: u64, step: u8) {
        let time = time(tick);
        writeln!(self.text, r#"{{"time":{time},"type":"t{kind:03}","id":"k{key:08}","step":{step}}}"#)
            .expect("a string takes any text");
        self.count += 1;
        self.matches += usize::from(step == 3);
        self.last_tick = tick;
    }

    pub fn mark(&self) -> String {
        format!(r#"{{"time":{},"type":"mark"}}"#, time(self.last_tick))
    }

    /// Without its line break. All are equally long.
    pub fn bytes_each(&self) -> usize {
        self.text.lines().next().map_or(0, str::len)
    }

    /// Each tick opens a key and advances an older one, in scattered order. Under a window of
    /// `live` ticks one key expires too, so that `live` stay.
    pub fn churn(ticks: Range<u64>, live: u64, types: u64) -> Self {
        let (mut events, block) = (Self::default(), live / 2);
        let kind = |key: u64| key * STRIDE / 1024 % types;
        for tick in ticks {
            events.push(tick, kind(tick), tick, 1);
            if let Some(earlier_block) = (tick / block).checked_sub(1) {
                let key = earlier_block * block + tick * STRIDE % block;
                events.push(tick, kind(key), key, 2);
                if key.is_multiple_of(COMPLETING) {
                    events.push(tick, kind(key), key, 3);
                }
            }
        }
        events
    }

    /// Opens `keys` at once. Then the first of them completes, which shows that it was still held.
    pub fn wave(tick: u64, keys: Range<u64>) -> Self {
        let mut events = Self::default();
        keys.clone().for_each(|key| events.push(tick, 0, key, 1));
        [2, 3].into_iter().for_each(|step| events.push(tick, 0, keys.start, step));
        events
    }

    /// Each tick opens an attempt on the one key, and advances it.
    pub fn attempts(ticks: Range<u64>) -> Self {
        let mut events = Self::default();
        ticks.for_each(|tick| [1, 2].into_iter().for_each(|step| events.push(tick, 0, 0, step)));
        events
    }

    /// Completes the oldest of those attempts.
    pub fn completion(tick: u64) -> Self {
        let mut events = Self::default();
        events.push(tick, 0, 0, 3);
        events
    }
}
