//! `[[extract]]`: turns an event's text into fields.

use regex::bytes::{CaptureLocations, Regex, RegexBuilder};

use crate::document::{Checked, Item, Problem, Table};
use crate::event::text::{write_key, write_string};
use crate::event::{EventBuffer, EventLimits, Json, Number, Path, Value};
use crate::expr::{Expr, Field, REGEX_BYTES, Subject, Vocabulary, explain_regex_error};

#[derive(Clone, Debug)]
pub(crate) struct Extraction {
    filter: Expr,
    field: Field,
    method: Method,
    /// Names and their values as JSON.
    constants: Vec<(String, Vec<u8>)>,
    pub(super) stop: bool,
}

#[derive(Clone, Debug)]
enum Method {
    Regex {
        regex: Regex,
        groups: Vec<Group>,
        found: CaptureLocations,
    },
    Json {
        into: Option<String>,
    },
    /// Only `set`.
    Constants,
}

#[derive(Clone, Debug)]
struct Group {
    index: usize,
    name: String,
    is_number: bool,
}

/// Fields to put into an event. Of two with one name, the later counts.
#[derive(Default)]
pub(super) struct Additions {
    bytes: Vec<u8>,
    /// Where each name begins, where its JSON value begins, and where that ends.
    fields: Vec<[usize; 3]>,
    written: Vec<bool>,
    inner: EventBuffer,
}

impl Extraction {
    pub(crate) const KEYS: &[&str] =
        &["description", "where", "field", "regex", "numbers", "json", "into", "set", "stop"];

    pub(crate) fn read(table: Table<'_>, vocabulary: &Vocabulary<'_>) -> Checked<Self> {
        table.get("description", Item::text)?;
        let filter = table.get("where", |item| match item.expression(vocabulary)? {
            filter if filter.reads(Field::needs_order) => {
                Err(item.problem("`$seq` and `$time` are given after extraction").hint("test them in a rule"))
            }
            filter => Ok(filter),
        })?;
        let constants = table.get("set", |item| {
            let constant = |member: &crate::document::Member| {
                let mut json = Vec::new();
                member.item.write_json(&mut json);
                (member.key.clone(), json)
            };
            Ok(item.members()?.iter().map(constant).collect())
        })?;
        Ok(Self {
            filter: filter.unwrap_or(Expr::Constant(true)),
            field: table.get("field", Item::field)?.unwrap_or_else(|| Field::Event(Path::key("message"))),
            method: Method::read(table)?,
            constants: constants.unwrap_or_default(),
            stop: table.flag("stop")?,
        })
    }

    /// If the entry applies to `event`, puts its fields in `additions` and returns true.
    pub(super) fn find(&mut self, event: &Subject<'_>, limits: EventLimits, additions: &mut Additions) -> bool {
        if !self.filter.passes(event) {
            return false;
        }
        additions.clear();
        let fits = match (&mut self.method, self.field.value(event)) {
            (Method::Constants, _) => true,
            (Method::Regex { regex, groups, found }, Value::Text(text)) => {
                let fits = regex.captures_read(found, &text).is_some();
                for group in groups.iter().filter(|_| fits) {
                    if let Some((start, end)) = found.get(group.index) {
                        additions.add_group(group, &text[start..end]);
                    }
                }
                fits
            }
            (Method::Json { into }, Value::Text(text)) => additions.add_json(&text, into.as_deref(), limits),
            _ => false,
        };
        for (name, json) in self.constants.iter().filter(|_| fits) {
            additions.add(name.as_bytes(), |out| out.extend_from_slice(json));
        }
        fits
    }
}

impl Method {
    fn read(table: Table<'_>) -> Checked<Self> {
        let (regex, json) = (table.get("regex", read_regex)?, table.flag("json")?);
        for (key, needed, present) in [("numbers", "regex", regex.is_some()), ("into", "json = true", json)] {
            if table.item(key).is_some() && !present {
                return Err(table.problem(key, format!("`{key}` needs `{needed}`")));
            }
        }
        match regex {
            Some(_) if json => Err(table.problem("json", "an entry has `regex` or `json`, not both")),
            Some(regex) => {
                let groups = read_groups(&regex, table.item("numbers").map_or(&[], Item::list))?;
                Ok(Self::Regex { groups, found: regex.capture_locations(), regex })
            }
            None if json => Ok(Self::Json { into: table.get("into", |item| item.text().map(str::to_owned))? }),
            None if table.item("set").is_some() => Ok(Self::Constants),
            None => Err(table.item.problem("an entry needs `regex`, `json = true` or `set`")),
        }
    }
}

fn read_regex(item: &Item) -> Checked<Regex> {
    let source = item.text()?;
    // Checked as a regex over text, so that no group can hold half a character.
    if let Some(message) = explain_regex_error(source) {
        return Err(item.problem(message));
    }
    RegexBuilder::new(source).size_limit(REGEX_BYTES).build().map_err(|error| item.problem(error.to_string()))
}

fn read_groups(regex: &Regex, numbers: &[Item]) -> Checked<Vec<Group>> {
    let named = regex.capture_names().enumerate().filter_map(|(index, name)| Some((index, name?)));
    let mut groups: Vec<Group> =
        named.map(|(index, name)| Group { index, name: name.to_owned(), is_number: false }).collect();
    for item in numbers {
        let name = item.text()?;
        let unknown = || Problem::unknown("group", name, item.span.clone(), regex.capture_names().flatten());
        groups.iter_mut().find(|group| group.name == name).ok_or_else(unknown)?.is_number = true;
    }
    Ok(groups)
}

impl Additions {
    fn clear(&mut self) {
        self.bytes.clear();
        self.fields.clear();
    }

    fn add(&mut self, name: &[u8], write_value: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(name);
        write_value(&mut self.bytes);
        self.fields.push([start, start + name.len(), self.bytes.len()]);
    }

    /// Text that is not the number it should be stays text, so that nothing is lost.
    fn add_group(&mut self, group: &Group, text: &[u8]) {
        let number = group.is_number.then(|| Number::parse(std::str::from_utf8(text).ok()?.trim())).flatten();
        self.add(group.name.as_bytes(), |out| match number {
            Some(number) => number.write(out),
            None => write_string(out, text),
        });
    }

    fn add_json(&mut self, text: &[u8], into: Option<&str>, limits: EventLimits) -> bool {
        let mut inner = std::mem::take(&mut self.inner);
        let depth = limits.depth - usize::from(into.is_some());
        let fits = inner.push(text, EventLimits { depth, ..limits }).is_ok();
        match (inner.last(), into) {
            (Some(object), Some(name)) => self.add(name.as_bytes(), |out| out.extend_from_slice(object.raw())),
            (Some(object), None) => {
                object.children().for_each(|member| self.add(&member.key(), |out| out.extend_from_slice(member.raw())));
            }
            (None, _) => {}
        }
        inner.clear();
        self.inner = inner;
        fits
    }

    /// Replaces `out` with `event` and these fields. A replaced field keeps its place.
    pub(super) fn merge(&mut self, event: Json<'_>, out: &mut Vec<u8>) {
        let Self { bytes, fields, written, .. } = self;
        let name = |field: &[usize; 3]| &bytes[field[0]..field[1]];
        // Sorted by name, since a JSON text can bring any number of fields.
        fields.sort_by(|left, right| name(left).cmp(name(right)).then(right[0].cmp(&left[0])));
        fields.dedup_by_key(|field| name(field));
        written.clear();
        written.resize(fields.len(), false);
        let write = |out: &mut Vec<u8>, key: &[u8], value: &[u8]| {
            write_key(out, key);
            out.extend_from_slice(value);
        };
        out.clear();
        out.push(b'{');
        for member in event.children() {
            let key = member.key();
            match fields.binary_search_by(|field| name(field).cmp(&key)) {
                Ok(at) if std::mem::replace(&mut written[at], true) => {}
                Ok(at) => write(out, &key, &bytes[fields[at][1]..fields[at][2]]),
                Err(_) => write(out, &key, member.raw()),
            }
        }
        let mut written = written.iter();
        fields.retain(|_| written.next() == Some(&false));
        fields.sort_unstable();
        fields.iter().for_each(|field| write(out, name(field), &bytes[field[1]..field[2]]));
        out.push(b'}');
    }
}
