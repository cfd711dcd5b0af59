//! Reads a document from TOML.

use std::ops::Range;

use toml::de::{DeTable, DeValue};

use super::{Checked, Content, Item, Member, Problem};
use crate::event::Number;

pub(crate) fn parse_toml(source: &str) -> Checked<Item> {
    let root = DeTable::parse(source).map_err(|error| {
        let problem = Problem::new(error.message().trim_end(), error.span().unwrap_or_default());
        if error.message().contains("escape") {
            problem.hint("in 'single quotes' a backslash needs no escape")
        } else {
            problem
        }
    })?;
    Ok(Item { span: 0..0, content: table(root.get_ref())? })
}

fn table(table: &DeTable<'_>) -> Checked<Content> {
    let members = table.iter().map(|(key, value)| {
        Ok(Member { key: key.get_ref().to_string(), key_span: key.span(), item: item(value.get_ref(), value.span())? })
    });
    members.collect::<Checked<_>>().map(Content::Table)
}

fn item(value: &DeValue<'_>, span: Range<usize>) -> Checked<Item> {
    let number = |number: Option<Number>| {
        number.map(Content::Number).ok_or_else(|| Problem::new("not a number that JSON can hold", span.clone()))
    };
    let content = match value {
        DeValue::String(text) => Content::Text(text.to_string()),
        DeValue::Integer(integer) => {
            number(i128::from_str_radix(integer.as_str(), integer.radix()).ok().map(Number::from_i128))?
        }
        DeValue::Float(float) => number(Number::parse(float.as_str()))?,
        DeValue::Boolean(flag) => Content::Bool(*flag),
        DeValue::Datetime(time) => Content::Text(time.to_string()),
        DeValue::Array(items) => {
            Content::List(items.iter().map(|value| item(value.get_ref(), value.span())).collect::<Checked<_>>()?)
        }
        DeValue::Table(members) => table(members)?,
    };
    Ok(Item { content, span })
}
