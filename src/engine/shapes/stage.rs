//! The places in a sequence at which attempts wait.

use std::num::NonZeroU64;

use super::{Timers, Wait};
use crate::engine::chain::Link;
use crate::engine::positions;
use crate::engine::rule::Step;
use crate::event::Micros;
use crate::event::codec::stored;
use crate::event::text::counted;

/// A place before a step that must occur, or where a last `absent` runs out. Sets of steps are
/// bit masks.
#[derive(Clone, Copy, Default)]
pub(super) struct Stage {
    pub(super) awaited: u64,
    pub(super) times: u32,
    pub(super) next: bool,
    /// The `absent` steps just before the awaited one.
    pub(super) forbidden: u64,
    /// The step before, if it has `repeat`.
    pub(super) collected: u64,
}

/// How far outages have postponed an attempt's timer. That counts only for a last `absent` step:
/// the steps before it must still come in time. It holds one more than the microseconds, which
/// leaves a niche that keeps attempts small.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Delay(NonZeroU64);

stored!(Delay { 0 });

impl Delay {
    pub(super) const NONE: Self = Self(NonZeroU64::MIN);

    pub(super) fn add(&mut self, timer: Option<Link>, timers: &mut Timers, length: Micros) {
        self.0 = self.0.saturating_add(length.0.unsigned_abs());
        timers.delay(timer, length);
    }

    /// Whether a postponed `timer` would be due otherwise.
    #[inline]
    pub(super) fn is_over(self, timer: Option<Link>, timers: &Timers, now: Micros) -> bool {
        self != Self::NONE && timers.is_due(timer, now.plus(Micros((self.0.get() - 1) as i64)))
    }
}

impl Stage {
    pub(super) fn all(steps: &[Step]) -> Vec<Self> {
        let mut stages = Vec::new();
        let mut stage = Self::default();
        for (index, step) in steps.iter().enumerate() {
            let bit = 1 << index;
            if step.absent {
                stage.forbidden |= bit;
            } else {
                stages.push(Self { awaited: bit, times: step.times, next: step.next, ..stage });
                stage = Self { collected: if step.repeat { bit } else { 0 }, ..Self::default() };
            }
        }
        stages.extend((stage.forbidden != 0).then_some(stage));
        stages
    }

    /// Whether attempts here are complete once their time has run out.
    pub(super) fn is_last_absence(self) -> bool {
        self.awaited == 0
    }

    /// For so many `attempts` here, of which the oldest has filled `copies` and lasts `until`.
    pub(super) fn describe(self, attempts: usize, copies: u32, until: Option<Micros>) -> Wait {
        let numbers = |steps| positions(steps).map(|index| (index + 1).to_string()).collect::<Vec<_>>().join(" or ");
        let who = match attempts {
            1 => "1 attempt waits".to_owned(),
            _ => format!("{} wait; the oldest waits", counted(attempts as u64, "attempt")),
        };
        let what = match self.times {
            0 => format!("to match, unless step {} occurs first,", numbers(self.forbidden)),
            1 => format!("for step {}", numbers(self.awaited)),
            times => format!("for step {}, of which it has {copies} of {times},", numbers(self.awaited)),
        };
        Wait::new(format!("{who} {what}").trim_end_matches(if until.is_some() { ' ' } else { ',' }), until)
    }
}
