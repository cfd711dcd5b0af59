//! Evaluates expressions over a scanned event.

use std::cmp::Ordering;

use hashbrown::HashSet;

use super::{Comparison, Constant, Expr, Field, Meta, Operand, Test, parse_address};
use crate::event::{Context, Json, Number, Value, text};

/// An event with what travels beside it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Subject<'a> {
    pub(crate) json: Json<'a>,
    pub(crate) context: Context<'a>,
}

impl Expr {
    pub(crate) fn passes(&self, event: &Subject<'_>) -> bool {
        match self {
            Self::Constant(truth) => *truth,
            Self::And(terms) => terms.iter().all(|term| term.passes(event)),
            Self::Or(terms) => terms.iter().any(|term| term.passes(event)),
            Self::Not(inner) => !inner.passes(event),
            Self::Exists(operand) => operand.exists(event),
            Self::Test(operand, test) => operand.any(event, |value| test.passes(&value)),
            Self::Compare(sides) => compare_operands(&sides.0, sides.1, &sides.2, event),
            Self::Unlike(inner) => {
                let exist = match &**inner {
                    Self::Test(operand, _) => operand.exists(event),
                    Self::Compare(sides) => sides.0.exists(event) && sides.2.exists(event),
                    _ => false,
                };
                exist && !inner.passes(event)
            }
        }
    }
}

impl Test {
    #[inline]
    fn passes(&self, value: &Value<'_>) -> bool {
        match (self, value) {
            (Self::Compare(Comparison::Equal, Constant::Text(wanted)), Value::Text(found)) => {
                text::same_bytes(wanted, found)
            }
            (Self::Compare(comparison, constant), _) => compare(value, *comparison, &constant.value()),
            (Self::In(set), _) => set.binary_search_by(|member| order_in_set(member, value)).is_ok(),
            (Self::InNetworks(networks), Value::Text(text)) => parse_address(text).is_some_and(|address| {
                let after = networks.partition_point(|network| network.network() <= address);
                networks[..after].last().is_some_and(|network| network.contains(&address))
            }),
            (Self::Text(patterns), Value::Text(text)) => patterns.iter().any(|pattern| pattern.fits(text)),
            _ => false,
        }
    }
}

/// The order of [`Constant`], extended to values.
fn order_in_set(member: &Constant, value: &Value<'_>) -> Ordering {
    match (member, value) {
        (Constant::Bool(left), Value::Bool(right)) => left.cmp(right),
        (Constant::Number(left), Value::Number(right)) => left.cmp(right),
        (Constant::Text(left), Value::Text(right)) => (**left).cmp(right),
        (Constant::Bool(_), _) | (Constant::Number(_), Value::Text(_)) => Ordering::Less,
        _ => Ordering::Greater,
    }
}

#[inline]
fn compare(left: &Value<'_>, comparison: Comparison, right: &Value<'_>) -> bool {
    match (left, right) {
        (Value::Number(left), Value::Number(right)) => comparison.holds(left.cmp(right)),
        (Value::Text(left), Value::Text(right)) => comparison.holds(left.cmp(right)),
        (Value::Bool(left), Value::Bool(right)) => comparison == Comparison::Equal && left == right,
        (Value::Object(_), Value::Object(_)) => {
            comparison == Comparison::Equal && left.canonical() == right.canonical()
        }
        _ => false,
    }
}

/// True if it is true of any pair of elements. Two arrays cost their sum, not their product.
fn compare_operands(left: &Operand, comparison: Comparison, right: &Operand, event: &Subject<'_>) -> bool {
    let whole = right.value(event);
    if !matches!(whole, Value::Array(_) | Value::Many(_) | Value::Object(_)) {
        return left.any(event, |value| compare(&value, comparison, &whole));
    }
    let mut elements = Vec::new();
    right.any(event, |value| {
        elements.push(value);
        false
    });
    if comparison == Comparison::Equal {
        let present = elements.iter().filter(|value| !matches!(value, Value::Missing));
        let set: HashSet<Vec<u8>> = present.map(Value::canonical).collect();
        return left.any(event, |value| set.contains(&value.canonical()));
    }
    // Only the most favourable number and the most favourable string matter.
    let best = |is_of_kind: fn(&&Value<'_>) -> bool| {
        elements
            .iter()
            .filter(is_of_kind)
            .reduce(|best, next| if compare(best, comparison, next) { next } else { best })
    };
    let bounds = [best(|value| matches!(value, Value::Number(_))), best(|value| matches!(value, Value::Text(_)))];
    left.any(event, |value| bounds.iter().flatten().any(|bound| compare(&value, comparison, bound)))
}

impl Operand {
    /// The value, whole.
    pub(crate) fn value<'a>(&'a self, event: &Subject<'a>) -> Value<'a> {
        match self {
            Self::Null => Value::Missing,
            Self::Constant(constant) => constant.value(),
            Self::Field(field) => field.value(event),
            Self::Call(function, argument) => function.apply(argument.value(event)),
            Self::Arithmetic(first, rest) => {
                let number = |operand: &Self| match operand.value(event) {
                    Value::Number(number) => Some(number),
                    _ => None,
                };
                let result = number(first).and_then(|first| {
                    rest.iter().try_fold(first, |left, (operator, right)| operator.apply(left, number(right)?))
                });
                result.map_or(Value::Missing, Value::Number)
            }
            Self::Truth(inner) => Value::Bool(inner.passes(event)),
        }
    }

    #[inline]
    fn any<'a>(&'a self, event: &Subject<'a>, mut test: impl FnMut(Value<'a>) -> bool) -> bool {
        match self {
            Self::Field(field) => field.any(event, test),
            _ => test(self.value(event)),
        }
    }

    fn exists(&self, event: &Subject<'_>) -> bool {
        match self {
            Self::Field(field) => field.exists(event),
            _ => !matches!(self.value(event), Value::Missing),
        }
    }
}

impl Field {
    /// The value, whole.
    #[inline]
    pub(crate) fn value<'a>(&self, event: &Subject<'a>) -> Value<'a> {
        match self {
            Self::Event(path) => path.value(event.json),
            Self::Meta(meta) => meta.value(&event.context),
        }
    }

    /// Whether `test` holds for the value or, for an array, any element.
    #[inline]
    pub(crate) fn any<'a>(&self, event: &Subject<'a>, mut test: impl FnMut(Value<'a>) -> bool) -> bool {
        match self {
            Self::Event(path) => path.any(event.json, |json| test(json.value())),
            Self::Meta(meta) => test(meta.value(&event.context)),
        }
    }

    pub(crate) fn exists(&self, event: &Subject<'_>) -> bool {
        match self {
            Self::Event(path) => path.exists(event.json),
            Self::Meta(meta) => !matches!(meta.value(&event.context), Value::Missing),
        }
    }
}

impl Meta {
    fn value<'a>(self, context: &Context<'a>) -> Value<'a> {
        match self {
            Self::Seq => Value::Number(Number::from_i128(context.seq.0.into())),
            Self::Time => Value::Number(Number::from_f64(context.time.0 as f64 / 1e6)),
            Self::Supplier => context.supplier.name.as_deref().map_or(Value::Missing, Value::text),
            Self::Peer => context.supplier.peer.as_deref().map_or(Value::Missing, Value::text),
            Self::Lane => Value::text(context.lane_name),
        }
    }
}
