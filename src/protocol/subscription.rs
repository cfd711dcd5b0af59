//! What `SUB` asks for: a rule, and how its output is to be delivered.

use crate::document::{Checked, Content, Item};
use crate::engine::{Role, Rule};
use crate::expr::{Operand, Vocabulary};

const MAX_ID_BYTES: usize = 256;
const MAX_SELECTED: usize = 256;
const DEFAULT_QUEUE_BYTES: usize = 64 << 20;

/// What happens when a subscription's queue is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Overflow {
    Drop,
    Disconnect,
    Block,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub(crate) meta: bool,
    pub(crate) queue_bytes: usize,
    pub(crate) overflow: Overflow,
}

#[derive(Debug)]
pub(crate) struct Spec {
    pub(crate) id: Option<String>,
    pub(crate) rule: Rule,
    /// Fields or expressions, with the keys under which they are delivered.
    pub(crate) select: Option<Vec<(String, Operand)>>,
    pub(crate) options: Options,
}

impl Spec {
    pub(crate) fn read(item: &Item, vocabulary: &Vocabulary<'_>) -> Checked<Self> {
        let table = item.table(&[Rule::KEYS, &["id", "select", "meta", "queue", "overflow"]])?;
        // Before the rule, which notes the lists that have been named so far.
        let select = table.get("select", |item| item.named_values(MAX_SELECTED, vocabulary))?;
        let rule = Rule::read(table, Role::Subscription, vocabulary)?;
        let policies = [("drop", Overflow::Drop), ("disconnect", Overflow::Disconnect), ("block", Overflow::Block)];
        let options = Options {
            meta: table.flag("meta")?,
            queue_bytes: table.get("queue", |item| item.size(1..=usize::MAX >> 24))?.unwrap_or(DEFAULT_QUEUE_BYTES),
            overflow: table.get("overflow", |item| item.choice("policy", &policies))?.unwrap_or(Overflow::Drop),
        };
        Ok(Self {
            id: table.get("id", read_id)?.or_else(|| rule.name.as_ref().map(|name| name.text.clone())),
            select,
            rule,
            options,
        })
    }
}

/// A whole number stands for its digits.
pub(super) fn read_id(item: &Item) -> Checked<String> {
    if matches!(item.content, Content::Number(_)) {
        return Ok(item.integer(0..=usize::MAX)?.to_string());
    }
    match item.text()? {
        id if (1..=MAX_ID_BYTES).contains(&id.len()) => Ok(id.to_owned()),
        _ => Err(item.problem(format!("an id has 1 to {MAX_ID_BYTES} bytes"))),
    }
}
