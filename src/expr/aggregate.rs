//! `sum`, `avg`, `min`, `max` and `count` over a match's events, gathered one event at a time.

use super::functions::Arithmetic;
use super::{Operand, Subject};
use crate::event::codec::stored;
use crate::event::{Number, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Reduction {
    Sum,
    Avg,
    Min,
    Max,
    Count,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Aggregate {
    pub(super) reduction: Reduction,
    /// For `count`, a test.
    pub(super) argument: Operand,
}

/// What some events have contributed to one aggregate.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Partial {
    /// The events that had a number, or passed the test.
    count: u64,
    /// Their sum or extreme. `None` without any, and for a sum beyond the doubles.
    value: Option<Number>,
}

stored!(Partial { count, value });

impl Reduction {
    pub(super) const BY_NAME: [(&str, Self); 5] =
        [("sum", Self::Sum), ("avg", Self::Avg), ("min", Self::Min), ("max", Self::Max), ("count", Self::Count)];
}

impl Aggregate {
    /// `None` if the event has a value, and that is not a number.
    pub(crate) fn of_one(&self, event: &Subject<'_>) -> Option<Partial> {
        match (self.reduction, self.argument.value(event)) {
            (Reduction::Count, Value::Bool(passes)) => Some(Partial { count: passes.into(), value: None }),
            (_, Value::Number(number)) => Some(Partial { count: 1, value: Some(number) }),
            (_, Value::Missing) => Some(Partial::default()),
            _ => None,
        }
    }

    pub(crate) fn merge(&self, total: &mut Partial, more: Partial) {
        total.value = match (total.count, more.count) {
            (_, 0) => total.value,
            (0, _) => more.value,
            _ => total.value.zip(more.value).and_then(|(left, right)| match self.reduction {
                Reduction::Min => Some(left.min(right)),
                Reduction::Max => Some(left.max(right)),
                _ => Arithmetic::Add.apply(left, right),
            }),
        };
        total.count += more.count;
    }

    pub(crate) fn finish(&self, total: Partial) -> Value<'static> {
        let count = Number::from_i128(total.count.into());
        let number = match self.reduction {
            Reduction::Count => Some(count),
            Reduction::Sum if total.count == 0 => Some(count),
            Reduction::Avg => total.value.and_then(|sum| Arithmetic::Divide.apply(sum, count)),
            _ => total.value,
        };
        number.map_or(Value::Missing, Value::Number)
    }

    pub(crate) fn footprint_bytes(&self) -> usize {
        self.argument.footprint_bytes()
    }
}
