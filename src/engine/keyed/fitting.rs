//! What a rule makes of an event before any state is looked at: its steps, and its keys.

use smallvec::SmallVec;

use crate::engine::rule::{Correlation, Expected, Step};
use crate::engine::shapes::Fit;
use crate::engine::{key, positions};
use crate::event::Glance;
use crate::expr::{Expr, Operand, Subject};

/// The part of a rule that every event needs, in little memory, since there may be a thousand.
pub(super) struct Fitting {
    pub(super) tests: Box<[Expr]>,
    unless: Option<Box<Expr>>,
    pub(super) by: SmallVec<[Operand; 1]>,
    /// Bit n is set if step n compares the same field as the step before, as steps often do.
    same_field: u64,
    /// Bit n is set if step n has its own `by`.
    pub(super) own_key: u64,
    /// Whether an event that passes none of the tests can change the state.
    any_counts: bool,
    /// Whether the rule reads a time or a value from each event, or expects the keys of a list.
    pub(super) has_extras: bool,
}

impl Fitting {
    pub(super) fn new(rule: &Correlation) -> Self {
        let is_same = |(pair, bit): (&[Step], u32)| {
            u64::from(pair[0].test.compared_field() == pair[1].test.compared_field()) << bit
        };
        Self {
            tests: rule.steps.iter().map(|step| step.test.clone()).collect(),
            unless: rule.unless.clone().map(Box::new),
            by: rule.by.iter().cloned().collect(),
            same_field: rule.steps.windows(2).zip(1..).map(is_same).sum(),
            own_key: rule.steps.iter().zip(0..).map(|(step, bit)| u64::from(step.by.is_some()) << bit).sum(),
            any_counts: rule.any_event_counts(),
            has_extras: rule.value.is_some() || rule.time_field.is_some() || matches!(rule.expected, Expected::List(_)),
        }
    }

    /// `None` if the event can change nothing.
    #[inline]
    pub(super) fn fit(&self, event: &Subject<'_>) -> Option<Fit> {
        if self.unless.as_ref().is_some_and(|unless| unless.passes(event)) {
            return Some(Fit { steps: 0, is_unless: true });
        }
        let (mut steps, mut glance) = (0, Glance::Unclear);
        for (index, test) in self.tests.iter().enumerate() {
            if self.same_field >> index & 1 == 0 {
                glance = test.compared_field().map_or(Glance::Unclear, |field| field.glance(event));
            }
            steps |= u64::from(test.passes_given(glance, event)) << index;
        }
        (steps != 0 || self.any_counts).then_some(Fit { steps, is_unless: false })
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
