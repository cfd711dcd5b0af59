//! Settings as people write them, in TOML or JSON, with the place of each value.
//!
//! Rules are read from this one tree whether they come from a file or over the wire.

mod from_json;
mod from_toml;
mod problem;
mod secret;
mod table;

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

pub(crate) use from_json::parse_json;
pub(crate) use from_toml::parse_toml;
pub(crate) use problem::{Cause, Problem};
pub(crate) use secret::Secret;
pub(crate) use table::Table;

use crate::event::{Micros, Number, Scalar, text};
use crate::expr::{self, Bindings, Expr, ExprError, Field, Operand, Vocabulary};

pub(crate) type Checked<T> = Result<T, Problem>;

/// A value and the bytes of its source that spell it.
#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub(crate) content: Content,
    pub(crate) span: Range<usize>,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Null,
    Bool(bool),
    Number(Number),
    Text(String),
    List(Vec<Item>),
    Table(Vec<Member>),
}

#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub(crate) key: String,
    pub(crate) key_span: Range<usize>,
    pub(crate) item: Item,
}

impl Item {
    /// A problem with this value.
    pub(crate) fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(message, self.span.clone())
    }

    fn expected(&self, wanted: &str) -> Problem {
        let found = match self.content {
            Content::Null => "null",
            Content::Bool(_) => "true or false",
            Content::Number(_) => "a number",
            Content::Text(_) => "a string",
            Content::List(_) => "a list",
            Content::Table(_) => "a table",
        };
        self.problem(format!("expected {wanted}, found {found}"))
    }

    pub(crate) fn text(&self) -> Checked<&str> {
        match &self.content {
            Content::Text(text) => Ok(text),
            _ => Err(self.expected("a string")),
        }
    }

    pub(crate) fn flag(&self) -> Checked<bool> {
        match self.content {
            Content::Bool(flag) => Ok(flag),
            _ => Err(self.expected("true or false")),
        }
    }

    pub(crate) fn scalar(&self) -> Checked<Scalar<'_>> {
        match &self.content {
            Content::Bool(truth) => Ok(Scalar::Bool(*truth)),
            Content::Number(number) => Ok(Scalar::Number(*number)),
            Content::Text(text) => Ok(Scalar::Text(text.as_bytes())),
            _ => Err(self.expected("a string, a number, true or false")),
        }
    }

    pub(crate) fn integer(&self, range: RangeInclusive<usize>) -> Checked<usize> {
        let wanted = format!("a whole number from {} to {}", range.start(), range.end());
        let Content::Number(number) = self.content else {
            return Err(self.expected(&wanted));
        };
        let integer = number.integer().and_then(|integer| usize::try_from(integer).ok());
        integer.filter(|integer| range.contains(integer)).ok_or_else(|| self.problem(format!("expected {wanted}")))
    }

    /// The items of a list. A single item may stand alone.
    pub(crate) fn list(&self) -> &[Self] {
        match &self.content {
            Content::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub(crate) fn members(&self) -> Checked<&[Member]> {
        match &self.content {
            Content::Table(members) => Ok(members),
            _ => Err(self.expected("a table")),
        }
    }

    /// The value of `key`, if this is a table that has it.
    pub(crate) fn member(&self, key: &str) -> Option<&Self> {
        self.members().ok()?.iter().rfind(|member| member.key == key).map(|member| &member.item)
    }

    /// A table that may have only the keys in `known`.
    pub(crate) fn table(&self, known: &[&[&str]]) -> Checked<Table<'_>> {
        Table::new(self, known)
    }

    /// The value that goes with this item's word.
    pub(crate) fn choice<T: Copy>(&self, what: &str, choices: &[(&str, T)]) -> Checked<T> {
        let word = self.text()?;
        match choices.iter().find(|(name, _)| *name == word) {
            Some(&(_, value)) => Ok(value),
            None => Err(Problem::unknown(what, word, self.span.clone(), choices.iter().map(|choice| choice.0))),
        }
    }

    pub(crate) fn duration(&self) -> Checked<Duration> {
        const EXAMPLES: &str = r#"write it like "250ms", "5s" or "1h 30m""#;
        let text = match &self.content {
            Content::Text(text) if Number::parse(text.trim()).is_none() => text.trim(),
            Content::Text(_) | Content::Number(_) => {
                return Err(self.problem("a duration needs a unit").hint(EXAMPLES));
            }
            _ => return Err(self.expected("a duration").hint(EXAMPLES)),
        };
        let days = jiff::SpanRelativeTo::days_are_24_hours();
        let length = text.parse::<jiff::Span>().ok().and_then(|span| span.to_duration(days).ok());
        length.and_then(|length| Duration::try_from(length).ok()).ok_or_else(|| {
            self.problem(format!("`{}` is not a duration", text::excerpt(text.as_bytes()))).hint(EXAMPLES)
        })
    }

    /// A duration, on the engine's clock.
    pub(crate) fn micros(&self) -> Checked<Micros> {
        self.duration().map(Micros::from_duration)
    }

    /// A time that something may take.
    pub(crate) fn time_limit(&self) -> Checked<Micros> {
        const LONGEST: Micros = Micros(86_400_000_000);
        let limit = Some(self.micros()?).filter(|limit| (Micros(1)..=LONGEST).contains(limit));
        limit.ok_or_else(|| self.problem("expected a duration from 1us to 24h"))
    }

    /// A number of bytes, or a size such as `"64MiB"`.
    pub(crate) fn size(&self, range: RangeInclusive<usize>) -> Checked<usize> {
        let bytes = match &self.content {
            Content::Text(text) => text.trim().parse::<bytesize::ByteSize>().ok().map(|size| i128::from(size.as_u64())),
            Content::Number(number) => number.integer(),
            _ => None,
        };
        let bytes =
            bytes.ok_or_else(|| self.problem("expected a size").hint(r#"write it like "512KiB" or "64MiB""#))?;
        usize::try_from(bytes).ok().filter(|bytes| range.contains(bytes)).ok_or_else(|| {
            let [low, high] = [range.start(), range.end()].map(|&bytes| bytesize::ByteSize(bytes as u64));
            self.problem(format!("expected a size from {low} to {high}"))
        })
    }

    /// Reads this string with `parse`, whose error is placed within it.
    pub(crate) fn parsed<T>(&self, parse: impl FnOnce(&str) -> Result<T, ExprError>) -> Checked<T> {
        let source = self.text()?;
        parse(source).map_err(|error| Problem::in_expression(error, source, self.span.clone()))
    }

    /// A test of one event.
    pub(crate) fn expression(&self, vocabulary: &Vocabulary<'_>) -> Checked<Expr> {
        self.expression_with(vocabulary, Bindings::default())
    }

    pub(crate) fn expression_with(&self, vocabulary: &Vocabulary<'_>, bindings: Bindings<'_>) -> Checked<Expr> {
        match &self.content {
            Content::Bool(truth) => Ok(Expr::Constant(*truth)),
            Content::Text(_) => self.parsed(|source| expr::parse(source, vocabulary, bindings)),
            _ => Err(self.expected("an expression in a string")),
        }
    }

    /// An [expression](Self::expression) as it was written, for another program to parse.
    pub(crate) fn expression_source(&self) -> String {
        self.text().map_or_else(|_| self.json(), str::to_owned)
    }

    pub(crate) fn field(&self) -> Checked<Field> {
        self.parsed(expr::parse_field)
    }

    /// A field, or an expression that computes a value.
    pub(crate) fn value(&self, vocabulary: &Vocabulary<'_>) -> Checked<Operand> {
        self.parsed(|source| match expr::parse_value(source, vocabulary) {
            Err(error) if error.mistake == expr::Mistake::Syntax => {
                expr::parse_field(source).map(Operand::Field).or(Err(error))
            }
            outcome => outcome,
        })
    }

    /// Fields, or a table of named expressions, with the keys under which they are output.
    pub(crate) fn named_values(&self, most: usize, vocabulary: &Vocabulary<'_>) -> Checked<Vec<(String, Operand)>> {
        let members = self.members().ok();
        if members.map_or(self.list().len(), <[Member]>::len) > most {
            return Err(self.problem(format!("at most {most} fields can be named here")));
        }
        let listed = |item: &'_ Self| {
            let field = item.field().map_err(|problem| match item.value(vocabulary) {
                Ok(_) => problem.hint(r#"give an expression a name: { name = "lower(host)" }"#),
                Err(_) => problem,
            })?;
            Ok((field.name(), Operand::Field(field), item.span.clone()))
        };
        let named = |member: &Member| Ok((member.key.clone(), member.item.value(vocabulary)?, member.key_span.clone()));
        let read: Checked<Vec<_>> = match members {
            Some(members) => members.iter().map(named).collect(),
            None => self.list().iter().map(listed).collect(),
        };
        let mut values: Vec<(String, Operand)> = Vec::new();
        for (name, value, span) in read? {
            if values.iter().any(|(known, _)| *known == name) {
                return Err(Problem::new(format!("`{}` is named twice", text::excerpt(name.as_bytes())), span));
            }
            values.push((name, value));
        }
        Ok(values)
    }

    pub(crate) fn json(&self) -> String {
        let mut json = Vec::new();
        self.write_json(&mut json);
        String::from_utf8(json).expect("its strings are UTF-8")
    }

    /// Appends the value as JSON.
    pub(crate) fn write_json(&self, out: &mut Vec<u8>) {
        match &self.content {
            Content::Null => out.extend(b"null"),
            Content::Bool(flag) => out.extend(flag.to_string().bytes()),
            Content::Number(number) => number.write(out),
            Content::Text(string) => text::write_string(out, string.as_bytes()),
            Content::List(items) => {
                out.push(b'[');
                for (index, item) in items.iter().enumerate() {
                    out.extend((index > 0).then_some(b','));
                    item.write_json(out);
                }
                out.push(b']');
            }
            Content::Table(members) => {
                out.push(b'{');
                for member in members {
                    text::write_key(out, member.key.as_bytes());
                    member.item.write_json(out);
                }
                out.push(b'}');
            }
        }
    }
}

impl Member {
    /// The key, to be read as a string.
    pub(crate) fn key_item(&self) -> Item {
        Item { content: Content::Text(self.key.clone()), span: self.key_span.clone() }
    }

    /// A problem with this key.
    pub(crate) fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(message, self.key_span.clone())
    }
}
