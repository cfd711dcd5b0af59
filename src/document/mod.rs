//! Settings as people write them, in TOML or JSON, with the place of each value.
//!
//! Rules are read from this one tree whether they come from a file or over the wire.

mod from_json;
mod from_toml;
mod problem;
mod table;

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

pub(crate) use from_json::parse_json;
pub(crate) use from_toml::parse_toml;
pub(crate) use problem::{Cause, Problem};
pub(crate) use table::Table;

use crate::event::{Number, text};
use crate::expr::{self, Allowance, Expr, Field};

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

    pub(crate) fn expression(&self, allowance: &Allowance) -> Checked<Expr> {
        match &self.content {
            Content::Bool(truth) => Ok(Expr::Constant(*truth)),
            Content::Text(source) => {
                expr::parse(source, allowance).map_err(|error| Problem::in_expression(error, source, self.span.clone()))
            }
            _ => Err(self.expected("an expression in a string")),
        }
    }

    pub(crate) fn field(&self) -> Checked<Field> {
        let source = self.text()?;
        expr::parse_field(source).map_err(|error| Problem::in_expression(error, source, self.span.clone()))
    }

    /// Fields with the keys under which they are output, which must differ.
    pub(crate) fn fields(&self, most: usize) -> Checked<Vec<(String, Field)>> {
        if self.list().len() > most {
            return Err(self.problem(format!("at most {most} fields can be named here")));
        }
        let mut fields: Vec<(String, Field)> = Vec::new();
        for item in self.list() {
            let field = item.field()?;
            let name = field.name();
            if fields.iter().any(|(known, _)| *known == name) {
                return Err(item.problem(format!("`{}` is named twice", text::excerpt(name.as_bytes()))));
            }
            fields.push((name, field));
        }
        Ok(fields)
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
    /// A problem with this key.
    pub(crate) fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(message, self.key_span.clone())
    }
}
