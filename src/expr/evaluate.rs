//! Evaluates expressions over a scanned event.

use hashbrown::HashSet;

use super::functions::seconds;
use super::{Comparison, Expr, Field, Lists, Meta, Named, Operand, Subject, Test, parse_address};
use crate::event::topic::{qos_of, topic_of};
use crate::event::{Context, Glance, Json, Kind, Number, Scalar, Value};

impl Expr {
    #[inline]
    pub(crate) fn passes(&self, event: &Subject<'_>) -> bool {
        self.passes_given(self.compared_field().map_or(Glance::Unclear, |field| field.glance(event)), event)
    }

    /// The field, if this compares one with a literal.
    pub(crate) fn compared_field(&self) -> Option<&Field> {
        if let Self::Test(Operand::Field(field), Test::Compare(..)) = self { Some(field) } else { None }
    }

    /// As [`passes`](Self::passes), given a glance at the [compared field](Self::compared_field).
    #[inline(always)]
    pub(crate) fn passes_given(&self, glance: Glance<'_>, event: &Subject<'_>) -> bool {
        match (self, glance) {
            (Self::Test(_, Test::Compare(comparison, constant)), Glance::Scalar(value)) => {
                compare_scalars(value, *comparison, constant.scalar())
            }
            (_, Glance::Absent) => false,
            _ => self.passes_in_general(event),
        }
    }

    #[inline(never)]
    fn passes_in_general(&self, event: &Subject<'_>) -> bool {
        match self {
            Self::Constant(truth) => *truth,
            Self::And(terms) => terms.iter().all(|term| term.passes(event)),
            Self::Or(terms) => terms.iter().any(|term| term.passes(event)),
            Self::Not(inner) => !inner.passes(event),
            Self::Exists(operand) => operand.exists(event),
            Self::Test(operand, test) => {
                let lists = &event.scope.environment.lists;
                match operand.glance(event) {
                    Glance::Absent => false,
                    Glance::Scalar(scalar) => test.passes(scalar, lists),
                    Glance::Unclear => {
                        operand.any(event, |value| value.scalar().is_some_and(|scalar| test.passes(scalar, lists)))
                    }
                }
            }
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
    #[inline(always)]
    pub(crate) fn passes(&self, value: Scalar<'_>, lists: &Lists) -> bool {
        match (self, value) {
            (Self::Compare(comparison, constant), _) => compare_scalars(value, *comparison, constant.scalar()),
            (Self::In(set), _) => set.binary_search_by(|member| member.scalar().cmp(&value)).is_ok(),
            (Self::InNetworks(networks), Scalar::Text(text)) => {
                parse_address(text).is_some_and(|address| networks.contains(address))
            }
            (Self::InList(name), _) => lists.get(&**name).is_some_and(|list| list.contains(value)),
            (Self::Text(patterns), Scalar::Text(text)) => patterns.iter().any(|pattern| pattern.fits(text)),
            _ => false,
        }
    }
}

#[inline(always)]
fn compare_scalars(left: Scalar<'_>, comparison: Comparison, right: Scalar<'_>) -> bool {
    match (left, right) {
        _ if comparison == Comparison::Equal => left.equals(right),
        (Scalar::Number(left), Scalar::Number(right)) => comparison.holds(left.cmp(&right)),
        (Scalar::Text(left), Scalar::Text(right)) => comparison.holds(left.cmp(right)),
        _ => false,
    }
}

/// Objects are compared only by [`compare_operands`].
fn compare(left: &Value<'_>, comparison: Comparison, right: &Value<'_>) -> bool {
    left.scalar().zip(right.scalar()).is_some_and(|(left, right)| compare_scalars(left, comparison, right))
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
    #[inline(always)]
    pub(crate) fn glance<'a>(&self, event: &Subject<'a>) -> Glance<'a> {
        if let Self::Field(field) = self { field.glance(event) } else { Glance::Unclear }
    }

    /// The value, whole.
    pub(crate) fn value<'a>(&'a self, event: &Subject<'a>) -> Value<'a> {
        match self {
            Self::Null => Value::Missing,
            Self::Constant(constant) => constant.value(),
            Self::Field(field) => field.value(event),
            Self::Call(function, argument) => function.apply(argument.value(event), &event.scope.environment.zone),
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
            _ => self.value_beside(event),
        }
    }

    /// For a field that is not in the event itself.
    #[inline(never)]
    fn value_beside<'a>(&self, event: &Subject<'a>) -> Value<'a> {
        match self {
            Self::Event(path) => path.value(event.json),
            Self::Meta(meta) => meta.value(&event.context),
            Self::Named(named) => match (named.event(event), &named.path) {
                (Some(json), Some(path)) if json.kind() == Kind::Array => path.value_within(json),
                (Some(json), Some(path)) => path.value(json),
                (json, _) => json.map_or(Value::Missing, Json::value),
            },
            Self::Computed(slot) => event.scope.computed.get(*slot).cloned().unwrap_or(Value::Missing),
            Self::Topic => Value::Text(topic_of(event.json, event.context.supplier)),
            Self::Qos => Value::Number(Number::from_i128(qos_of(event.json, event.context.supplier).into())),
        }
    }

    #[inline(always)]
    pub(crate) fn glance<'a>(&self, event: &Subject<'a>) -> Glance<'a> {
        match self {
            Self::Event(path) => path.glance(event.json),
            _ => Glance::Unclear,
        }
    }

    /// Whether `test` holds for the value or, for an array, any element.
    #[inline(never)]
    pub(crate) fn any_scalar(&self, event: &Subject<'_>, test: &mut dyn FnMut(Scalar<'_>) -> bool) -> bool {
        self.any(event, |value| value.scalar().is_some_and(&mut *test))
    }

    fn any<'a>(&self, event: &Subject<'a>, mut test: impl FnMut(Value<'a>) -> bool) -> bool {
        let within = match self {
            Self::Event(path) => Some((path, event.json)),
            Self::Named(named) => named.path.as_ref().zip(named.event(event)),
            Self::Meta(_) | Self::Computed(_) | Self::Topic | Self::Qos => None,
        };
        match within {
            Some((path, json)) => path.any(json, |json| test(json.value())),
            None => test(self.value_beside(event)),
        }
    }

    pub(crate) fn exists(&self, event: &Subject<'_>) -> bool {
        match self {
            Self::Event(path) => path.exists(event.json),
            _ => !matches!(self.value_beside(event), Value::Missing),
        }
    }
}

impl Named {
    fn event<'a>(&self, subject: &Subject<'a>) -> Option<Json<'a>> {
        *subject.scope.named.get(self.slot)?
    }
}

impl Meta {
    fn value<'a>(self, context: &Context<'a>) -> Value<'a> {
        match self {
            Self::Seq if context.seq == Context::FORGOTTEN.seq => Value::Missing,
            Self::Time if context.time == Context::FORGOTTEN.time => Value::Missing,
            Self::Lane if context.lane_name.is_empty() => Value::Missing,
            Self::Seq => Value::Number(Number::from_i128(context.seq.0.into())),
            Self::Time => Value::Number(seconds(context.time)),
            Self::Supplier => context.supplier.name.as_deref().map_or(Value::Missing, Value::text),
            Self::Peer => context.supplier.peer.as_deref().map_or(Value::Missing, Value::text),
            Self::Origin => context.supplier.origin().map_or(Value::Missing, Value::text),
            Self::Lane => Value::text(context.lane_name),
            Self::User => context.supplier.user.as_deref().map_or(Value::Missing, Value::text),
        }
    }
}
