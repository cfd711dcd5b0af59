//! The structured data of RFC 5424: `[id name="value" …]…`.

use std::collections::BTreeMap;

use crate::event::text::{write_key, write_string};

/// Parameters by element. A parameter may be given several times.
#[derive(Default)]
pub(super) struct StructuredData<'a>(BTreeMap<&'a str, BTreeMap<&'a str, Vec<String>>>);

impl<'a> StructuredData<'a> {
    /// The data that begins `text`, and the message after it.
    pub(super) fn parse(text: &'a str) -> Option<(Self, &'a str)> {
        let mut data = Self::default();
        let mut rest = text;
        while let Some(element) = rest.strip_prefix('[') {
            let id;
            (id, rest) = split_name(element)?;
            let parameters = data.0.entry(id).or_default();
            while let Some(parameter) = rest.strip_prefix(' ') {
                let (name, after) = split_name(parameter)?;
                let value;
                (value, rest) = split_value(after.strip_prefix("=\"")?)?;
                parameters.entry(name).or_default().push(value);
            }
            rest = rest.strip_prefix(']')?;
        }
        if data.0.is_empty() {
            rest = rest.strip_prefix('-')?;
        }
        Some((data, if rest.is_empty() { rest } else { rest.strip_prefix(' ')? }))
    }

    /// Appends the member `data`, if there is any. A repeated parameter is an array.
    pub(super) fn write(&self, out: &mut Vec<u8>) {
        if self.0.is_empty() {
            return;
        }
        write_key(out, b"data");
        out.push(b'{');
        for (id, parameters) in &self.0 {
            write_key(out, id.as_bytes());
            out.push(b'{');
            for (name, values) in parameters {
                write_key(out, name.as_bytes());
                match values.as_slice() {
                    [value] => write_string(out, value.as_bytes()),
                    _ => out.extend(serde_json::Value::from(values.as_slice()).to_string().bytes()),
                }
            }
            out.push(b'}');
        }
        out.push(b'}');
    }
}

fn split_name(text: &str) -> Option<(&str, &str)> {
    text.find([' ', '=', ']', '"']).filter(|&end| end > 0).map(|end| text.split_at(end))
}

/// Reads up to the closing quote. A backslash escapes only `"`, `\` and `]`.
fn split_value(text: &str) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut characters = text.chars();
    loop {
        match characters.next()? {
            '"' => return Some((value, characters.as_str())),
            '\\' if characters.as_str().starts_with(['"', '\\', ']']) => value.extend(characters.next()),
            character => value.push(character),
        }
    }
}
