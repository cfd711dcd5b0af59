//! The places in a sequence at which attempts wait.

use super::Wait;
use crate::engine::positions;
use crate::engine::rule::Step;
use crate::event::Micros;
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
