//! `emit`: the fields that are added to a match.

use crate::document::{Checked, Content, Item, Member};
use crate::engine::report::BUILT_IN;
use crate::event::text::write_key;
use crate::event::{EventLimits, Value};
use crate::expr::{Bindings, Field, Operand, Subject, Template, Vocabulary};

const MAX_FIELDS: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(in crate::engine) struct Emit {
    pub(in crate::engine) r#type: Option<Filling>,
    pub(in crate::engine) fields: Vec<(String, Filling)>,
}

/// A value with templates in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Filling {
    Json(Vec<u8>),
    Template(Template),
    List(Vec<Filling>),
    Table(Vec<(String, Filling)>),
}

/// A value would take its match past the limits on an event.
pub(crate) struct Oversized;

impl Emit {
    /// `own_field` is one that the rule's shape gives its matches.
    pub(super) fn read(
        item: &Item,
        own_field: Option<&str>,
        vocabulary: &Vocabulary<'_>,
        bindings: Bindings<'_>,
    ) -> Checked<Self> {
        if item.members()?.len() > MAX_FIELDS {
            return Err(item.problem(format!("at most {MAX_FIELDS} fields can be emitted")));
        }
        let mut emit = Self::default();
        for member in item.members()? {
            let filling = Filling::read(&member.item, vocabulary, bindings)?;
            match member.key.as_str() {
                "type" => emit.r#type = Some(filling),
                key if BUILT_IN.contains(&key) || own_field == Some(key) => {
                    return Err(member.problem(format!("a match has its own `{key}`")).hint("choose another name"));
                }
                key => {
                    emit.fields.retain(|(earlier, _)| earlier != key);
                    emit.fields.push((key.to_owned(), filling));
                }
            }
        }
        Ok(emit)
    }

    fn fillings(&self) -> impl Iterator<Item = &Filling> {
        self.r#type.iter().chain(self.fields.iter().map(|field| &field.1))
    }

    pub(super) fn fields_read(&self) -> Vec<&Field> {
        self.fillings().flat_map(Filling::templates).flat_map(Template::operands).flat_map(Operand::fields).collect()
    }

    pub(super) fn footprint_bytes(&self) -> usize {
        self.fillings().map(Filling::footprint_bytes).sum::<usize>()
            + self.fields.iter().map(|field| field.0.len()).sum::<usize>()
    }
}

impl Filling {
    pub(crate) fn read(item: &Item, vocabulary: &Vocabulary<'_>, bindings: Bindings<'_>) -> Checked<Self> {
        let read = |item: &Item| Self::read(item, vocabulary, bindings);
        Ok(match &item.content {
            Content::Text(_) => Self::Template(item.parsed(|source| Template::parse(source, vocabulary, bindings))?),
            Content::List(items) => Self::List(items.iter().map(read).collect::<Checked<_>>()?),
            Content::Table(members) => {
                let member = |member: &Member| Ok((member.key.clone(), read(&member.item)?));
                Self::Table(members.iter().map(member).collect::<Checked<_>>()?)
            }
            _ => Self::Json(item.json().into()),
        })
    }

    fn templates(&self) -> Vec<&Template> {
        match self {
            Self::Json(_) => Vec::new(),
            Self::Template(template) => vec![template],
            Self::List(items) => items.iter().flat_map(Self::templates).collect(),
            Self::Table(members) => members.iter().flat_map(|member| member.1.templates()).collect(),
        }
    }

    fn footprint_bytes(&self) -> usize {
        size_of::<(String, Self)>()
            + match self {
                Self::Json(json) => json.len(),
                Self::Template(template) => template.footprint_bytes(),
                Self::List(items) => items.iter().map(Self::footprint_bytes).sum(),
                Self::Table(members) => members.iter().map(|(key, value)| key.len() + value.footprint_bytes()).sum(),
            }
    }

    /// Lets `lead` append a key or a comma, and appends the value. Both are left out if the value
    /// is missing or oversized: if it makes `out` longer than `room`, or is deeper.
    pub(crate) fn write(
        &self,
        lead: impl FnOnce(&mut Vec<u8>),
        subject: &Subject<'_>,
        room: EventLimits,
        out: &mut Vec<u8>,
    ) -> Result<bool, Oversized> {
        let start = out.len();
        lead(out);
        let written = match self.write_value(subject, room, out) {
            Ok(true) if out.len() > room.bytes => Err(Oversized),
            outcome => outcome,
        };
        if !matches!(written, Ok(true)) {
            out.truncate(start);
        }
        written
    }

    fn write_value(&self, subject: &Subject<'_>, room: EventLimits, out: &mut Vec<u8>) -> Result<bool, Oversized> {
        let inner = || Ok(EventLimits { depth: room.depth.checked_sub(1).ok_or(Oversized)?, ..room });
        match self {
            Self::Json(json) => out.extend_from_slice(json),
            Self::Template(template) => match template.value(subject, room.bytes) {
                Value::Missing => return Ok(false),
                value if value.depth() > room.depth => return Err(Oversized),
                value => value.write(out),
            },
            Self::List(items) => {
                let (inner, comma) =
                    (inner()?, |out: &mut Vec<u8>| out.extend((out.last() != Some(&b'[')).then_some(b',')));
                out.push(b'[');
                for item in items {
                    item.write(comma, subject, inner, out)?;
                }
                out.push(b']');
            }
            Self::Table(members) => {
                let inner = inner()?;
                out.push(b'{');
                for (key, value) in members {
                    value.write(|out| write_key(out, key.as_bytes()), subject, inner, out)?;
                }
                out.push(b'}');
            }
        }
        Ok(true)
    }
}
