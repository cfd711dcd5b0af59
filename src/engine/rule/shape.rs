//! Which shape a rule has, and the keys that go with it.

use super::limits::StateLimits;
use crate::document::{Checked, Content, Item, Table};
use crate::engine::key;
use crate::engine::report::Evidence;
use crate::event::{Micros, Scalar};
use crate::expr::{Vocabulary, unknown_list};

const SHAPES: [&str; 8] = ["sequence", "all", "count", "holds", "silence", "summarize", "changed", "every"];
/// Keys that only some shapes take.
const OPTIONS: [(&str, &[&str]); 9] = [
    ("within", &["sequence", "all", "count"]),
    ("unless", &["sequence", "all", "count"]),
    ("overdue", &["all"]),
    ("distinct", &["count"]),
    ("for", &["holds"]),
    ("until", &["holds"]),
    ("all_clear", &["holds", "silence"]),
    ("expect_keys", &["silence"]),
    ("empty", &["summarize"]),
];
const SHORTEST_PERIOD: Micros = Micros(1000);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ShapeKind {
    /// No shape: each event is a match.
    Each,
    Sequence,
    All {
        overdue: bool,
    },
    Count {
        count: usize,
        is_distinct: bool,
    },
    Holds {
        all_clear: bool,
    },
    Silence {
        all_clear: bool,
    },
    Summarize {
        empty: bool,
    },
    Changed,
    Every,
}

/// The keys that are armed before any event comes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::engine) enum Expected {
    Keys(Vec<Vec<u8>>),
    List(String),
}

/// The key of the rule's shape, if it has one. No option of another shape may be there.
pub(super) fn find_key(table: Table<'_>) -> Checked<Option<&'static str>> {
    let mut present = SHAPES.into_iter().filter(|key| table.item(key).is_some());
    let shape = present.next();
    if let Some((first, second)) = shape.zip(present.next()) {
        let message = format!("a rule has one shape, not both `{first}` and `{second}`");
        return Err(table.problem(second, message).hint("make two rules; one can read the other with `from`"));
    }
    let is_misplaced =
        |(key, shapes): &(&str, &[&str])| table.item(key).is_some() && !shape.is_some_and(|own| shapes.contains(&own));
    let Some((key, shapes)) = OPTIONS.into_iter().filter(is_misplaced).min_by_key(|option| option.1.len()) else {
        return Ok(shape);
    };
    let message = shape.map_or(format!("`{key}` needs a shape"), |shape| format!("`{key}` does not go with `{shape}`"));
    let owners = match shapes {
        [others @ .., last] if !others.is_empty() => format!("{}` or `{last}", others.join("`, `")),
        _ => shapes.concat(),
    };
    Err(table.problem(key, message).hint(format!("it belongs to `{owners}`")))
}

fn read_period(item: &Item) -> Checked<Micros> {
    Some(item.micros()?).filter(|&period| period >= SHORTEST_PERIOD).ok_or_else(|| item.problem("expected 1ms or more"))
}

impl ShapeKind {
    /// Also returns how long the shape's timers run.
    pub(super) fn read(
        table: Table<'_>,
        key: Option<&'static str>,
        limits: StateLimits,
    ) -> Checked<(Self, Option<Micros>)> {
        let (within, all_clear) = (table.get("within", Item::micros)?, table.flag("all_clear")?);
        Ok(match key {
            None => (Self::Each, None),
            Some("sequence") => (Self::Sequence, within),
            Some("all") => match table.flag("overdue")? {
                true if within.is_none() => return Err(table.problem("overdue", "`overdue` needs `within`")),
                overdue => (Self::All { overdue }, within),
            },
            Some("count") => {
                let most = limits.memory_bytes / Evidence::OVERHEAD_BYTES;
                let count = table.require("count", |item| match item.integer(1..=most) {
                    Err(problem) if item.integer(1..=usize::MAX).is_ok() => {
                        Err(problem.hint("no more fit in `max_memory`"))
                    }
                    outcome => outcome,
                })?;
                (Self::Count { count, is_distinct: table.item("distinct").is_some() }, within)
            }
            Some("holds") => (Self::Holds { all_clear }, table.get("for", Item::micros)?.filter(|length| length.0 > 0)),
            Some("silence") => (Self::Silence { all_clear }, table.get("silence", read_period)?),
            Some("summarize") => {
                let empty = table.flag("empty")?;
                if let Some(other) = ["by", "time_field"].into_iter().find(|other| empty && table.item(other).is_some())
                {
                    let problem = table.problem("empty", format!("`empty` does not go with `{other}`"));
                    return Err(problem.hint("`silence` reports a key that has gone quiet"));
                }
                (Self::Summarize { empty }, table.get("summarize", read_period)?)
            }
            Some("changed") => (Self::Changed, None),
            Some(_) => {
                if let Some(other) =
                    ["from", "where", "by", "time_field"].into_iter().find(|key| table.item(key).is_some())
                {
                    let problem = table.problem(other, format!("`every` looks at no events, so it takes no `{other}`"));
                    return Err(problem.hint("`summarize` reports on events each period"));
                }
                (Self::Every, table.get("every", read_period)?)
            }
        })
    }

    /// The fields that its matches have beyond those that all have.
    pub(in crate::engine) fn own_field(&self) -> Option<&'static str> {
        match self {
            Self::Holds { .. } | Self::Silence { .. } => Some("state"),
            Self::All { overdue: true } => Some("missing"),
            _ => None,
        }
    }
}

impl Expected {
    pub(super) fn read(
        table: Table<'_>,
        shape: &ShapeKind,
        key_fields: usize,
        vocabulary: &Vocabulary<'_>,
    ) -> Checked<Self> {
        let read = |item: &Item| match &item.content {
            _ if key_fields == 0 => Err(item.problem("`expect_keys` needs `by`")),
            Content::Table(_) if key_fields > 1 => Err(item.problem("a list gives the keys of a `by` with one field")),
            Content::Table(_) => item.table(&[&["list"]])?.require("list", |name| {
                let text = name.text()?;
                vocabulary.use_list(text).map(|()| Self::List(text.to_owned())).map_err(|known| {
                    let (message, hint) = unknown_list(text, known);
                    name.problem(message).hint(hint)
                })
            }),
            _ => item.list().iter().map(|key| read_key(key, key_fields)).collect::<Checked<_>>().map(Self::Keys),
        };
        let runs_unprompted =
            matches!(shape, ShapeKind::Silence { .. } | ShapeKind::Summarize { empty: true } | ShapeKind::Every);
        let only_key = (runs_unprompted && key_fields == 0).then(Vec::new);
        Ok(table.get("expect_keys", read)?.unwrap_or(Self::Keys(Vec::from_iter(only_key))))
    }
}

fn read_key(item: &Item, fields: usize) -> Checked<Vec<u8>> {
    if item.list().len() != fields {
        let hint = r#"with several fields, write each key as a list: [["plant-7", "pump-1"]]"#;
        return Err(item.problem(format!("a key has as many values as `by` has fields: {fields}")).hint(hint));
    }
    let values = item.list().iter().map(Item::scalar).collect::<Checked<Vec<Scalar<'_>>>>()?;
    Ok(key::of(values))
}
