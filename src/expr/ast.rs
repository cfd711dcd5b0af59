//! Parsed expressions. Equal trees mean equal filters, which lets an index share them.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::Pattern;
use super::functions::{Arithmetic, Function};
use super::networks::Networks;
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
    InNetworks(Networks),
    /// The list of this name.
    InList(Box<str>),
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

/// A field of the event, of what travels beside it, or of the match that it is part of.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Field {
    Event(Path),
    Meta(Meta),
    Named(Box<Named>),
    /// The position of one of a match's [computed values](super::MatchBindings).
    Computed(usize),
    /// These two are the event [as MQTT sees it](crate::event::topic). No expression can name them.
    Topic,
    Qos,
}

/// `$name.field`, or without a field the whole event.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Named {
    pub(crate) slot: usize,
    pub(crate) path: Option<Path>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Meta {
    Seq,
    Time,
    Supplier,
    Peer,
    Lane,
    User,
    Origin,
}

impl Meta {
    pub(super) const ALL: [Self; 7] =
        [Self::Seq, Self::Time, Self::Supplier, Self::Peer, Self::Lane, Self::User, Self::Origin];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Seq => "seq",
            Self::Time => "time",
            Self::Supplier => "supplier",
            Self::Peer => "peer",
            Self::Lane => "lane",
            Self::User => "user",
            Self::Origin => "origin",
        }
    }
}

impl Field {
    /// The key under which this field is output.
    pub(crate) fn name(&self) -> String {
        match self {
            Self::Event(path) => path.name(),
            Self::Meta(meta) => meta.name().to_owned(),
            Self::Named(_) | Self::Computed(_) | Self::Topic | Self::Qos => String::new(),
        }
    }

    pub(crate) fn is_named(&self) -> bool {
        matches!(self, Self::Named(_))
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
    /// The number or truth that is printed as `text`. So `007` and `1e3` are neither.
    pub(crate) fn spelled(text: &str) -> Option<Self> {
        let number =
            Number::parse(text).map(Self::Number).filter(|number| number.value().canonical() == text.as_bytes());
        number.or_else(|| text.parse().ok().map(Self::Bool))
    }

    #[inline(always)]
    pub(crate) fn scalar(&self) -> Scalar<'_> {
        match self {
            Self::Bool(truth) => Scalar::Bool(*truth),
            Self::Number(number) => Scalar::Number(*number),
            Self::Text(text) => Scalar::Text(text),
        }
    }

    pub(crate) fn value(&self) -> Value<'_> {
        self.scalar().into()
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

    /// The same without its tests of named events. It passes whatever this could.
    pub(crate) fn without_named(&self) -> Self {
        match self {
            Self::And(terms) => Self::all(terms.iter().map(Self::without_named)),
            Self::Or(terms) => Self::any(terms.iter().map(Self::without_named)),
            _ if self.reads(Field::is_named) => Self::Constant(true),
            _ => self.clone(),
        }
    }
}
