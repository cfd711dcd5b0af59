//! What `SUB` asks for: a rule, and how its output is to be delivered.

use super::{Casting, Feeding, Metered, Rate};
use crate::catalogue::Schema;
use crate::document::{Checked, Content, Item, Table};
use crate::engine::{Filter, Role, Rule};
use crate::event::Micros;
use crate::expr::{Expr, Operand, Vocabulary};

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
    /// A consumer that is behind gets only the newest event of each key.
    Latest,
    /// A consumer that is behind is served from the journal.
    #[serde(rename = "catch-up")]
    CatchUp,
}

/// What a subscription can require of its daemon.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Guarantee {
    Journal,
    Replicated,
    Realtime,
}

/// How long after its arrival an event may be written.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Deadline {
    pub(crate) length: Micros,
    /// A delivery that misses it becomes a gap, and is not just marked.
    pub(crate) drops: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub(crate) meta: bool,
    /// In a plain UDP session its lines can be asked for again.
    pub(crate) is_reliable: bool,
    /// Its events go by multicast. It is here only to be named, counted and permitted.
    pub(crate) is_multicast: bool,
    pub(crate) queue_bytes: usize,
    pub(crate) overflow: Overflow,
    pub(crate) deadline: Option<Deadline>,
}

#[derive(Debug)]
pub(crate) struct Spec {
    pub(crate) id: Option<String>,
    pub(crate) rule: Rule,
    /// Fields or expressions, with the keys under which they are delivered.
    pub(crate) select: Option<Vec<(String, Operand)>>,
    /// The rule's `by`, with `overflow = "latest"` or in a group.
    pub(crate) latest_by: Option<Vec<Operand>>,
    pub(crate) options: Options,
    pub(crate) reserve: Option<Rate>,
    /// The most that the consumer says it takes for an event.
    pub(crate) cost: Option<Micros>,
    pub(crate) epoch: Option<String>,
    pub(crate) feeding: Option<Box<Feeding>>,
    pub(crate) metered: Option<Metered>,
    pub(crate) schema: Option<Schema>,
    pub(crate) requires: Vec<Guarantee>,
    /// Filters besides the rule's, which a door can change later. Those count as subscriptions in its place.
    pub(crate) clauses: Option<Vec<Filter>>,
    pub(crate) casting: Option<Box<Casting>>,
}

impl Spec {
    #[rustfmt::skip]
    const KEYS: &[&str] = &[
        "id", "select", "meta", "queue", "overflow", "deadline", "late", "reserve", "cost",
        "since", "epoch", "durable", "group", "standby", "broadcast", "current", "pull", "batch", "schema", "requires", "reliable",
        "multicast",
    ];

    pub(crate) fn read(item: &Item, vocabulary: &Vocabulary<'_>) -> Checked<Self> {
        let rearranged = Metered::with_own_empty(item);
        let table = rearranged.as_ref().unwrap_or(item).table(&[Rule::KEYS, Self::KEYS])?;
        // Before the rule, which notes the lists that have been named so far.
        let select = table.get("select", |item| item.named_values(MAX_SELECTED, vocabulary))?;
        let mut rule = Rule::read(table, Role::Subscription, vocabulary)?;
        let schema = table.get("schema", Schema::read)?;
        if let Some(schema) = &schema {
            rule.filter = Filter::new(Expr::all([schema.test(), rule.filter.expression().clone()]));
        }
        let guarantees =
            [("journal", Guarantee::Journal), ("replicated", Guarantee::Replicated), ("realtime", Guarantee::Realtime)];
        let requires = table
            .get("requires", |item| item.list().iter().map(|item| item.choice("guarantee", &guarantees)).collect())?;
        let mut options = Options::read(table)?;
        let overflow = table.item("overflow").map(|_| options.overflow);
        let feeding = Feeding::read(table, &rule, overflow)?.map(Box::new);
        if overflow.is_none() && feeding.as_ref().is_some_and(|feeding| feeding.needs_journal.is_some()) {
            options.overflow = Overflow::CatchUp;
        }
        let is_shared_by_key = feeding.as_ref().is_some_and(|own| own.group.is_some()) && table.item("by").is_some();
        let read_by = || table.get("by", |item| item.named_values(MAX_SELECTED, vocabulary));
        let latest_by = (options.overflow == Overflow::Latest || is_shared_by_key).then(read_by).transpose()?;
        let (reserve, cost) = (table.get("reserve", Rate::read)?, table.get("cost", Item::time_limit)?);
        if cost.is_some() && reserve.is_none() && options.deadline.is_none() {
            return Err(table.problem("cost", "`cost` needs `reserve` or `deadline`, which it is checked against"));
        }
        Ok(Self {
            casting: Casting::read(table, &rule)?.map(Box::new),
            id: table.get("id", read_id)?.or_else(|| rule.name.as_ref().map(|name| name.text.clone())),
            latest_by: latest_by.map(|by| by.into_iter().flatten().map(|(_, value)| value).collect()),
            select,
            rule,
            options,
            reserve,
            cost,
            epoch: table.get("epoch", |item| item.text().map(str::to_owned))?,
            feeding,
            metered: Metered::read(table)?,
            schema,
            requires: requires.unwrap_or_default(),
            clauses: None,
        })
    }

    /// For a consumer inside the daemon, which pulls the output of a rule that has a name.
    pub(crate) fn pulled(rule: Rule, durable: Option<String>) -> Self {
        Self { metered: Some(Metered::Pull), ..Self::plain(rule, durable) }
    }

    /// For a consumer inside the daemon, which gets what passes any of its `clauses`.
    pub(crate) fn of_clauses(id: &str, clauses: Vec<Filter>, durable: Option<String>) -> Self {
        let rule = Rule::plain(Filter::new(Expr::Constant(false)), None);
        Self { id: Some(id.to_owned()), clauses: Some(clauses), ..Self::plain(rule, durable) }
    }

    /// With every default.
    pub(crate) fn plain(rule: Rule, durable: Option<String>) -> Self {
        let overflow = if durable.is_some() { Overflow::CatchUp } else { Overflow::Drop };
        let feeding =
            |name| Box::new(Feeding { durable: Some(name), needs_journal: Some("durable"), ..Feeding::default() });
        Self {
            id: rule.name.as_ref().map(|name| name.text.clone()),
            rule,
            select: None,
            latest_by: None,
            options: Options {
                meta: false,
                is_reliable: false,
                is_multicast: false,
                queue_bytes: DEFAULT_QUEUE_BYTES,
                overflow,
                deadline: None,
            },
            reserve: None,
            cost: None,
            epoch: None,
            feeding: durable.map(feeding),
            metered: None,
            schema: None,
            requires: Vec::new(),
            casting: None,
            clauses: None,
        }
    }
}

impl Options {
    /// How long after its arrival an event becomes a gap, if it ever does.
    pub(crate) fn shelf_life(&self) -> Option<Micros> {
        self.deadline.filter(|deadline| deadline.drops).map(|deadline| deadline.length)
    }

    fn read(table: Table<'_>) -> Checked<Self> {
        let policies = [
            ("drop", Overflow::Drop),
            ("disconnect", Overflow::Disconnect),
            ("block", Overflow::Block),
            ("latest", Overflow::Latest),
            ("catch-up", Overflow::CatchUp),
        ];
        let drops = table.get("late", |item| item.choice("policy", &[("mark", false), ("drop", true)]))?;
        let deadline = table.get("deadline", Item::time_limit)?;
        if drops.is_some() && deadline.is_none() {
            return Err(table.problem("late", "`late` needs `deadline`"));
        }
        Ok(Self {
            meta: table.flag("meta")?,
            is_reliable: table.flag("reliable")?,
            is_multicast: false,
            queue_bytes: table.get("queue", |item| item.size(1..=usize::MAX >> 24))?.unwrap_or(DEFAULT_QUEUE_BYTES),
            overflow: table.get("overflow", |item| item.choice("policy", &policies))?.unwrap_or(Overflow::Drop),
            deadline: deadline.map(|length| Deadline { length, drops: drops.unwrap_or(false) }),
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
