//! The expression language: parsing and evaluation.

mod ast;
mod evaluate;
mod functions;
mod lexer;
mod parser;
mod pattern;
mod regex;

use std::ops::Range;

pub(crate) use ast::{Comparison, Constant, Expr, Field, Meta, Operand, Test};
pub(crate) use evaluate::Subject;
pub(crate) use parser::{parse, parse_field};
pub(crate) use pattern::{Pattern, parse_address};
pub(crate) use regex::{Allowance, REGEX_BYTES, explain_regex_error};

/// The sort of mistake, for the protocol's error code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mistake {
    Syntax,
    TooLarge,
    TooDeep,
}

/// Why some text is not an expression.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ExprError {
    pub(crate) mistake: Mistake,
    pub(crate) message: String,
    /// What to do about it.
    pub(crate) hint: Option<String>,
    /// The bytes of the expression that are at fault.
    pub(crate) span: Range<usize>,
}

impl ExprError {
    fn new(message: impl Into<String>, span: Range<usize>) -> Self {
        Self { mistake: Mistake::Syntax, message: message.into(), hint: None, span }
    }

    fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    fn of(self, mistake: Mistake) -> Self {
        Self { mistake, ..self }
    }
}

/// The candidate that `word` is most likely a misspelling of.
pub(crate) fn likely<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.get(..word.len().min(64))?.to_lowercase();
    let distances = candidates.into_iter().map(|name| (strsim::damerau_levenshtein(&word, name), name));
    let (distance, name) = distances.min_by_key(|&(distance, _)| distance)?;
    (distance <= (word.len().max(name.len()) / 3).max(1)).then_some(name)
}

#[cfg(test)]
mod tests;
