//! Which steps an event fits, and for which keys.

use smallvec::SmallVec;

use crate::engine::rule::{Correlation, Step};
use crate::engine::{key, positions};
use crate::event::Glance;
use crate::expr::Subject;

/// What can be worked out about a rule's steps once.
pub(super) struct Fitting {
    /// Bit n is set if step n compares the same field as the step before, as steps often do.
    same_field: u64,
    /// Bit n is set if step n has its own `by`.
    pub(super) own_key: u64,
}

impl Fitting {
    pub(super) fn new(steps: &[Step]) -> Self {
        let is_same = |(pair, bit): (&[Step], u32)| {
            u64::from(pair[0].test.compared_field() == pair[1].test.compared_field()) << bit
        };
        Self {
            same_field: steps.windows(2).zip(1..).map(is_same).sum(),
            own_key: steps.iter().zip(0..).map(|(step, bit)| u64::from(step.by.is_some()) << bit).sum(),
        }
    }

    /// Bit n is set if `event` fits step n.
    #[inline]
    pub(super) fn steps(&self, steps: &[Step], event: &Subject<'_>) -> u64 {
        let (mut fitted, mut glance) = (0, Glance::Unclear);
        for (index, step) in steps.iter().enumerate() {
            if self.same_field >> index & 1 == 0 {
                glance = step.test.compared_field().map_or(Glance::Unclear, |field| field.glance(event));
            }
            fitted |= u64::from(step.test.passes_given(glance, event)) << index;
        }
        fitted
    }
}

/// The keys under which `event` fits the steps in the mask `fitted`, each with its steps, in the
/// order of their first steps.
pub(super) fn keys(rule: &Correlation, event: &Subject<'_>, fitted: u64) -> SmallVec<[(Vec<u8>, u64); 2]> {
    let mut keys: SmallVec<[(Vec<u8>, u64); 2]> = SmallVec::new();
    for step in positions(fitted) {
        let mut key = Vec::new();
        if key::read(rule.steps[step].by.as_ref().unwrap_or(&rule.by), event, &mut key) {
            match keys.iter_mut().find(|known| known.0 == key) {
                Some((_, steps)) => *steps |= 1 << step,
                None => keys.push((key, 1 << step)),
            }
        }
    }
    keys
}
