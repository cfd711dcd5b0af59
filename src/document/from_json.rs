//! Reads a document from a JSON object.

use super::{Content, Item, Member};
use crate::event::{EventBuffer, EventLimits, Json, ScanError, Value};

const MAX_DEPTH: usize = 32;

pub(crate) fn parse_json(text: &[u8]) -> Result<Item, ScanError> {
    let mut buffer = EventBuffer::default();
    buffer.push(text, EventLimits { depth: MAX_DEPTH, ..EventLimits::HIGHEST })?;
    Ok(item(buffer.get(0)))
}

fn item(json: Json<'_>) -> Item {
    let string = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let member = |json: Json<'_>| Member { key: string(&json.key()), key_span: json.key_span(), item: item(json) };
    let content = match json.value() {
        Value::Missing => Content::Null,
        Value::Bool(flag) => Content::Bool(flag),
        Value::Number(number) => Content::Number(number),
        Value::Text(text) => Content::Text(string(&text)),
        Value::Array(_) | Value::Many(_) => Content::List(json.children().map(item).collect()),
        Value::Object(_) => Content::Table(json.children().map(member).collect()),
    };
    Item { content, span: json.span() }
}
