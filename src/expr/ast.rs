//! Parsed expressions. Equal trees mean equal filters, which lets an index share them.

use std::borrow::Cow;
use std::cmp::Ordering;

use ipnet::IpNet;
use smallvec::SmallVec;

use super::Pattern;
use super::functions::{Arithmetic, Function};
use crate::event::{Number, Path, Scalar, Value};

/// Something that is true or false of an event.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Expr {
    Constant(bool),
    And(Box<[Expr]>),
    Or(Box<[Expr]>),
    Not(Box<Expr>),
    Exists(Operand),
    /// True if the test is true of the value or, for an array, of any element.
    Test(Operand, Test),
    /// A comparison in which neither side is a literal.
    Compare(Box<(Operand, Comparison, Operand)>),
    /// The `!=` or `not …` form of a `Test` or `Compare`: its operands exist, and it is false.
    Unlike(Box<Expr>),
}

/// A test of one value against literals.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Test {
    Compare(Comparison, Constant),
    /// Sorted.
    In(Box<[Constant]>),
    /// Sorted, and none overlaps another.
    InNetworks(Box<[IpNet]>),
    /// Any of these.
    Text(Box<[Pattern]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Comparison {
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// A literal.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Constant {
    Bool(bool),
    Number(Number),
    /// Short text is kept inline, which spares an index a cache miss for each look-up.
    Text(SmallVec<[u8; 16]>),
}

/// Something that has a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operand {
    Null,
    Constant(Constant),
    Field(Field),
    Call(Function, Box<Operand>),
    /// Operators of one precedence, applied from left to right. Flat, so a long sum is not deep.
    Arithmetic(Box<Operand>, Box<[(Arithmetic, Operand)]>),
    Truth(Box<Expr>),
}

/// A field of the event, or of what travels beside it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Field {
    Event(Path),
    Meta(Meta),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Meta {
    Seq,
    Time,
    Supplier,
    Peer,
    Lane,
}

impl Meta {
    pub(super) const ALL: [Self; 5] = [Self::Seq, Self::Time, Self::Supplier, Self::Peer, Self::Lane];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Seq => "seq",
            Self::Time => "time",
            Self::Supplier => "supplier",
            Self::Peer => "peer",
            Self::Lane => "lane",
        }
    }
}

impl Field {
    /// The key under which this field is output.
    pub(crate) fn name(&self) -> String {
        match self {
            Self::Event(path) => path.name(),
            Self::Meta(meta) => meta.name().to_owned(),
        }
    }

    /// Whether the field has a value only once its event is numbered.
    pub(crate) fn needs_order(&self) -> bool {
        matches!(self, Self::Meta(Meta::Seq | Meta::Time))
    }
}

impl Comparison {
    #[inline]
    pub(crate) fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }

    /// The same comparison with its sides swapped.
    pub(super) fn mirrored(self) -> Self {
        match self {
            Self::Equal => Self::Equal,
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
        }
    }
}

impl Constant {
    #[inline(always)]
    pub(crate) fn scalar(&self) -> Scalar<'_> {
        match self {
            Self::Bool(truth) => Scalar::Bool(*truth),
            Self::Number(number) => Scalar::Number(*number),
            Self::Text(text) => Scalar::Text(text),
        }
    }

    pub(crate) fn value(&self) -> Value<'_> {
        match self {
            Self::Bool(truth) => Value::Bool(*truth),
            Self::Number(number) => Value::Number(*number),
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
        }
    }
}

impl From<Scalar<'_>> for Constant {
    fn from(scalar: Scalar<'_>) -> Self {
        match scalar {
            Scalar::Bool(truth) => Self::Bool(truth),
            Scalar::Number(number) => Self::Number(number),
            Scalar::Text(text) => Self::Text(text.into()),
        }
    }
}

impl Expr {
    /// The conjunction of `terms`, flattened.
    pub(crate) fn all(terms: impl IntoIterator<Item = Self>) -> Self {
        Self::junction(terms, true)
    }

    /// The disjunction of `terms`, flattened.
    pub(crate) fn any(terms: impl IntoIterator<Item = Self>) -> Self {
        Self::junction(terms, false)
    }

    /// `neutral` is the value that a term may have without deciding the whole.
    fn junction(terms: impl IntoIterator<Item = Self>, neutral: bool) -> Self {
        let mut flat = Vec::new();
        for term in terms {
            match (term, neutral) {
                (Self::Constant(truth), _) if truth == neutral => {}
                (Self::Constant(truth), _) => return Self::Constant(truth),
                (Self::And(inner), true) | (Self::Or(inner), false) => flat.extend(inner),
                (term, _) => flat.push(term),
            }
        }
        match flat.len() {
            0 | 1 => flat.pop().unwrap_or(Self::Constant(neutral)),
            _ if neutral => Self::And(flat.into()),
            _ => Self::Or(flat.into()),
        }
    }

    /// Shows `visit` this expression and every one inside it.
    fn walk(&self, visit: &mut impl FnMut(Part<'_>)) {
        visit(Part::Expr(self));
        match self {
            Self::Constant(_) => {}
            Self::And(terms) | Self::Or(terms) => terms.iter().for_each(|term| term.walk(visit)),
            Self::Not(inner) | Self::Unlike(inner) => inner.walk(visit),
            Self::Exists(operand) | Self::Test(operand, _) => operand.walk(visit),
            Self::Compare(sides) => [&sides.0, &sides.2].iter().for_each(|side| side.walk(visit)),
        }
    }

    /// Whether the expression reads a field of which `test` is true.
    pub(crate) fn reads(&self, test: impl Fn(&Field) -> bool) -> bool {
        let mut reads = false;
        self.walk(&mut |part| reads |= matches!(part, Part::Operand(Operand::Field(field)) if test(field)));
        reads
    }

    /// Roughly the memory that the expression takes.
    pub(crate) fn footprint_bytes(&self) -> usize {
        const ALLOCATION: usize = 32;
        let literal = |constant: &Constant| match constant {
            Constant::Text(text) if text.spilled() => ALLOCATION + text.len(),
            _ => 0,
        };
        let mut bytes = 0;
        self.walk(&mut |part| {
            bytes += match part {
                Part::Expr(Self::Test(_, test)) => {
                    size_of::<Self>()
                        + match test {
                            Test::Compare(_, constant) => literal(constant),
                            Test::In(set) => set.iter().map(|member| size_of::<Constant>() + literal(member)).sum(),
                            Test::InNetworks(networks) => size_of_val(&**networks),
                            Test::Text(patterns) => patterns.iter().map(Pattern::footprint_bytes).sum(),
                        }
                }
                Part::Expr(_) => size_of::<Self>(),
                Part::Operand(Operand::Field(Field::Event(path))) => ALLOCATION + 2 * path.keys().len(),
                Part::Operand(Operand::Constant(constant)) => size_of::<Operand>() + literal(constant),
                Part::Operand(_) => size_of::<Operand>(),
            }
        });
        bytes
    }
}

enum Part<'a> {
    Expr(&'a Expr),
    Operand(&'a Operand),
}

impl Operand {
    fn walk(&self, visit: &mut impl FnMut(Part<'_>)) {
        visit(Part::Operand(self));
        match self {
            Self::Null | Self::Constant(_) | Self::Field(_) => {}
            Self::Call(_, argument) => argument.walk(visit),
            Self::Arithmetic(first, rest) => {
                first.walk(visit);
                rest.iter().for_each(|(_, operand)| operand.walk(visit));
            }
            Self::Truth(inner) => inner.walk(visit),
        }
    }
}
