//! What a name stands for: a field, a `$` name, a function or an aggregate.

use std::ops::Range;

use super::{Parsed, Parser, TEXT_TESTS, truth};
use crate::event::{Path, text};
use crate::expr::aggregate::Reduction;
use crate::expr::functions::Function;
use crate::expr::vocabulary::MATCH_VALUES;
use crate::expr::{Aggregate, Expr, ExprError, FIRST_SLOT, Field, MatchBindings, Meta, Named, Operand, likely};

const MAX_AGGREGATES: usize = 64;

fn find<T: Copy>(known: &[(&str, T)], name: &str) -> Option<T> {
    known.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|found| found.1)
}

impl<'a> Parser<'a> {
    /// An aggregate's argument is over one event at a time, not over the match.
    fn of_match(&self) -> Option<MatchBindings<'a>> {
        self.bindings.of_match.filter(|_| !self.is_in_aggregate)
    }

    /// In a match, a bare field reads the key first.
    pub(super) fn field(&self, path: Path) -> Field {
        let in_key = self.of_match().and_then(|bound| bound.key_names.iter().position(|name| *name == path.name()));
        in_key.map_or(Field::Event(path), |position| Field::Computed(MATCH_VALUES.len() + position))
    }

    /// Of a match's computed values, only its key's fields can.
    pub(super) fn can_be_true(&self, field: &Field) -> bool {
        let key_fields = self.of_match().map_or(0, |bound| bound.key_names.len());
        !matches!(field, Field::Computed(slot) if !(MATCH_VALUES.len()..MATCH_VALUES.len() + key_fields).contains(slot))
    }

    pub(super) fn dollar(&self, name: &str, path: Option<Path>, span: Range<usize>) -> Parsed<Field> {
        let meta = Meta::ALL.into_iter().find(|meta| meta.name() == name).map(Field::Meta);
        let computed = MATCH_VALUES.iter().position(|known| *known == name).map(Field::Computed);
        let step = self.bindings.steps.iter().position(|step| step.as_deref() == Some(name));
        let refusal = |why: &str| ExprError::new(format!("`${name}` {why}"), span.clone());
        match (meta.or(computed), step) {
            (Some(_), _) if path.is_some() => Err(refusal("has no fields")),
            (Some(meta @ Field::Meta(_)), _) => {
                let is_it = |value: &Operand| matches!(value, Operand::Field(field) if *field == meta);
                let in_key = self.of_match().and_then(|bound| bound.key_values.iter().position(is_it));
                Ok(in_key.map_or(meta, |position| Field::Computed(MATCH_VALUES.len() + position)))
            }
            (None, None) if name != "first" => Err(self.unknown_dollar(name, span)),
            _ if self.is_in_aggregate => {
                Err(refusal("cannot be read inside an aggregate").hint("an aggregate reads each event as it arrives"))
            }
            (_, Some(step)) if step >= self.bindings.readable => Err(refusal("cannot be read here")
                .hint("only later steps of a `sequence`, `having` and `emit` can read a named step")),
            (_, Some(step)) => Ok(Field::Named(Box::new(Named { slot: step + 1, path }))),
            _ if self.of_match().is_none() => Err(refusal("can be read only in `having` and `emit`")),
            (Some(computed), _) => Ok(computed),
            (None, _) => Ok(Field::Named(Box::new(Named { slot: FIRST_SLOT, path }))),
        }
    }

    fn unknown_dollar(&self, name: &str, span: Range<usize>) -> ExprError {
        let mut known = Meta::ALL.map(Meta::name).to_vec();
        known.extend(MATCH_VALUES.into_iter().chain(["first"]).filter(|_| self.of_match().is_some()));
        known.extend(self.bindings.steps[..self.bindings.readable].iter().flatten().map(String::as_str));
        let hint = match (likely(name, known.iter().copied()), known.split_last()) {
            (None, Some((last, others))) => {
                format!("there are ${} and ${last}; put a key with `$` in backticks", others.join(", $"))
            }
            (name, _) => format!("did you mean `${}`?", name.unwrap_or_default()),
        };
        ExprError::new(format!("unknown `${}`", text::excerpt(name.as_bytes())), span).hint(hint)
    }

    pub(super) fn call(&mut self, name: &str, span: Range<usize>) -> Parsed<Operand> {
        if name.eq_ignore_ascii_case("exists") {
            let open = self.span.end;
            let argument = self.parenthesised()?;
            let sides = self.side(open, &argument).map(|(inside, side)| (inside.start..inside.end - 1, side));
            return Ok(truth(self.clause(span.start, Expr::Exists(argument), Vec::from_iter(sides))));
        }
        if let Some(function) = find(&Function::BY_NAME, name) {
            return Ok(Operand::Call(function, Box::new(self.parenthesised()?)));
        }
        if let Some(reduction) = find(&Reduction::BY_NAME, name) {
            return self.aggregate(reduction, name, span);
        }
        let hint = if TEXT_TESTS.contains(&name) {
            format!(r#"write `field {name} "text"`"#)
        } else if ["list", "cidr"].contains(&name) {
            format!(r#"write `field in {name}("…")`"#)
        } else {
            let mut names: Vec<&str> = Function::BY_NAME.iter().map(|known| known.0).chain(["exists"]).collect();
            names.extend(Reduction::BY_NAME.iter().map(|known| known.0).filter(|_| self.of_match().is_some()));
            format!("the functions are {}", names.join(", "))
        };
        Err(ExprError::new(format!("unknown function `{}`", text::excerpt(name.as_bytes())), span).hint(hint))
    }

    fn aggregate(&mut self, reduction: Reduction, name: &str, span: Range<usize>) -> Parsed<Operand> {
        let Some(bound) = self.of_match() else {
            let place =
                if self.is_in_aggregate { "cannot stand inside another" } else { "belongs in `having` or `emit`" };
            return Err(ExprError::new(format!("the aggregate `{name}` {place}"), span));
        };
        let start = self.span.start;
        self.is_in_aggregate = true;
        let mut argument = self.parenthesised().map_err(|error| match reduction {
            Reduction::Count if error.hint.is_none() => error.hint("`count` takes a test; `$count` counts all events"),
            _ => error,
        })?;
        self.is_in_aggregate = false;
        if reduction == Reduction::Count {
            argument = truth(self.test_from(start, argument)?);
        }
        let (aggregate, mut known) = (Aggregate { reduction, argument }, bound.aggregates.borrow_mut());
        let position = known.iter().position(|other| *other == aggregate).unwrap_or(known.len());
        if position == MAX_AGGREGATES {
            return Err(ExprError::new(format!("a rule has at most {MAX_AGGREGATES} different aggregates"), span));
        }
        if position == known.len() {
            known.push(aggregate);
        }
        Ok(Operand::Field(Field::Computed(MATCH_VALUES.len() + bound.key_names.len() + position)))
    }
}
