//! Streams of events, and what happens to the machine between them.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::Time;

/// A rule without `by` has only key 0.
pub(crate) type Key = u8;

/// The one value that is written as a string.
const TEXT_VALUE: i64 = 4;

#[derive(Clone, Copy)]
pub(crate) struct Event {
    /// `n`
    pub(crate) number: usize,
    pub(super) arrival: Time,
    /// `t`
    pub(super) own_time: Option<Time>,
    /// `k`
    pub(super) key: Option<Key>,
    /// `j`, where a step's `by` finds the key. It is missing when `k` is.
    pub(crate) other_key: Key,
    /// `l`, which steps and other tests read.
    pub(crate) letters: [bool; 3],
    /// `u`
    pub(crate) unless: bool,
    /// `v`
    pub(crate) value: Option<i64>,
    pub(super) before: Pause,
}

/// What comes before an event, so many seconds ahead of it. None of it may change a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pause {
    SameSlice,
    NewSlice,
    Sweep { ahead: Time, budget: usize },
    Fire { ahead: Time, budget: usize },
    Reload { ahead: Time, is_reordered: bool },
}

impl Event {
    pub(super) fn amount(&self) -> Option<i64> {
        self.value.filter(|&value| value != TEXT_VALUE)
    }

    pub(super) fn peer(&self) -> String {
        format!("192.0.2.{}", self.number % 7)
    }
}

/// As JSON.
impl std::fmt::Display for Event {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { number, letters: [a, b, c], unless, .. } = self;
        write!(out, r#"{{"n":{number},"l":[{a},{b},{c}],"u":{unless}"#)?;
        self.own_time.map_or(Ok(()), |time| write!(out, r#","t":{time}"#))?;
        self.key.map_or(Ok(()), |key| write!(out, r#","k":{key},"j":{}"#, self.other_key))?;
        match self.value {
            None => out.write_str("}"),
            Some(TEXT_VALUE) => write!(out, r#","v":"{TEXT_VALUE}"}}"#),
            Some(value) => write!(out, r#","v":{value}}}"#),
        }
    }
}

impl std::fmt::Debug for Event {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{:?}, at {}: {self}", self.before, self.arrival)
    }
}

/// An event as proptest draws it. Plain numbers are much cheaper to draw than a strategy per field.
struct Dice(u128);

impl Dice {
    fn below(&mut self, limit: i64) -> i64 {
        let rolled = self.0 % limit as u128;
        self.0 /= limit as u128;
        rolled as i64
    }

    fn chance(&mut self, percent: i64) -> bool {
        self.below(100) >= 100 - percent
    }

    fn pause(&mut self, gap: Time) -> Pause {
        let (ahead, budget) = (self.below(gap + 1), [usize::MAX, 1][self.below(2) as usize]);
        match self.below(20) {
            0..10 => Pause::SameSlice,
            10..14 => Pause::NewSlice,
            14..17 => Pause::Sweep { ahead, budget },
            17..19 => Pause::Fire { ahead, budget },
            _ => Pause::Reload { ahead, is_reordered: self.chance(50) },
        }
    }
}

pub(super) fn streams() -> impl Strategy<Value = Vec<Event>> {
    prop_oneof![3 => streams_of(0..60), 1 => streams_of(0..220)]
}

/// Letters are common or rare by turns, so that some attempts grow long. The suppliers' clocks
/// jitter and run slow, true or fast, and that of key 1 is far ahead.
fn streams_of(lengths: std::ops::Range<usize>) -> impl Strategy<Value = Vec<Event>> {
    let percent = || select(&[2, 30, 80][..]);
    let dice = vec(any::<u128>().no_shrink(), lengths);
    let traits = ([percent(), percent(), percent()], 1..5_i64, select(&[2, 1, 8][..]), select(&[1, 3, 8][..]));
    (dice, traits).prop_map(|(dice, (percents, keys, half_pace, jitter))| {
        let mut arrival = 0;
        let event = |(number, dice)| {
            let mut dice = Dice(dice);
            let gap = if dice.chance(2) { dice.below(90) } else { dice.below(3) };
            arrival += gap;
            let key = dice.below(keys) as Key;
            let own_time = arrival * half_pace / 2 + dice.below(jitter) + if key == 1 { 1000 } else { 0 };
            Event {
                number,
                arrival,
                own_time: (!dice.chance(2)).then_some(own_time),
                key: (!dice.chance(2)).then_some(key),
                other_key: dice.below(keys) as Key,
                letters: percents.map(|percent| dice.chance(percent)),
                unless: dice.chance(1),
                value: (!dice.chance(10)).then_some(dice.below(6) - 1),
                before: dice.pause(gap),
            }
        };
        dice.into_iter().enumerate().map(event).collect()
    })
}

/// Streams of one key in which each letter in turn has a run, often a long one.
pub(crate) fn runs() -> impl Strategy<Value = Vec<Event>> {
    (streams_of(150..200), [1..70_usize, 1..70_usize, 1..5_usize]).prop_map(|(mut events, lengths)| {
        let letters = (0..3).flat_map(|letter| std::iter::repeat_n(letter, lengths[letter])).cycle();
        for (event, letter) in events.iter_mut().zip(letters) {
            (event.key, event.other_key, event.letters) = (Some(0), 0, [0, 1, 2].map(|each| each == letter));
        }
        events
    })
}
