//! `[lane.NAME]`.

use std::cmp::Reverse;
use std::ops::Range;

use super::section_table;
use crate::document::{Checked, Item, Member, Problem, Table};
use crate::event::{LaneId, Micros};
use crate::sys::MAX_CPUS;

const MAX_LANES: usize = 32;
const MAX_THREADS: usize = 256;
const NORMAL: &str = "normal";
const DEFAULT_PERIOD: Micros = Micros(10_000);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Lane {
    pub(crate) name: String,
    pub(crate) priority: u8,
    pub(crate) threads: usize,
    pub(crate) realtime: bool,
    /// The shortest that it is meant to serve.
    pub(crate) deadline: Option<Micros>,
    pub(crate) budget: Option<Allotment>,
    /// Sorted. Empty for any.
    pub(crate) cpus: Vec<usize>,
}

/// The processor time that a lane's threads may have together in each period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Allotment {
    pub(crate) time: Micros,
    pub(crate) period: Micros,
}

impl Allotment {
    fn read(table: Table<'_>, threads: usize) -> Checked<Option<Self>> {
        let period = table.get("period", |item| match item.micros()? {
            period @ Micros(1000..=1_000_000) => Ok(period),
            _ => Err(item.problem("expected a period from 1ms to 1s")),
        })?;
        let Some(percent) = table.get("budget", |item| read_percent(item, threads))? else {
            return period.map_or(Ok(None), |_| Err(table.problem("period", "`period` needs `budget`")));
        };
        let period = period.unwrap_or(DEFAULT_PERIOD);
        Ok(Some(Self { time: Micros((period.0 as f64 * percent / 100.0).round() as i64), period }))
    }

    /// 1 is a whole core.
    pub(crate) fn cores(self) -> f64 {
        self.time.0 as f64 / self.period.0 as f64
    }
}

fn read_percent(item: &Item, threads: usize) -> Checked<f64> {
    let percent = item.text().ok().and_then(|text| text.trim().strip_suffix('%')?.trim_end().parse::<f64>().ok());
    match percent {
        None => Err(item.problem("expected a share of one core").hint(r#"write it like "30%" or "2.5%""#)),
        Some(percent) if (1.0..=100.0 * threads as f64).contains(&percent) => Ok(percent),
        Some(_) => Err(item
            .problem(format!("expected a share from 1% to {}%", 100 * threads))
            .hint("each of the lane's `threads` can use 100% of a core")),
    }
}

fn read_cpus(item: &Item) -> Checked<Vec<usize>> {
    if item.list().is_empty() {
        return Err(item.problem("a lane needs a processor").hint("leave `cpus` out to allow all"));
    }
    let mut cpus = item.list().iter().map(|cpu| cpu.integer(0..=MAX_CPUS - 1)).collect::<Checked<Vec<usize>>>()?;
    cpus.sort_unstable();
    cpus.dedup();
    Ok(cpus)
}

/// All lanes, the most urgent first.
#[derive(Clone, Debug)]
pub(crate) struct Lanes(Vec<Lane>);

impl Default for Lanes {
    fn default() -> Self {
        let lane =
            |(name, priority): (&str, u8)| Lane { name: name.to_owned(), priority, threads: 1, ..Lane::default() };
        Self([("high", 80), (NORMAL, 50), ("low", 20)].map(lane).into())
    }
}

impl Lanes {
    pub(super) const KEYS: &[&str] = &["priority", "threads", "realtime", "deadline", "budget", "period", "cpus"];

    pub(super) fn set(&mut self, member: &Member) -> Checked<()> {
        let name = member.key.clone();
        if name.is_empty() || !name.chars().all(|character| character.is_alphanumeric() || "-_".contains(character)) {
            return Err(member.problem("a lane's name has only letters, digits, `-` and `_`"));
        }
        let table = section_table(&member.item, Self::KEYS)?;
        let built_in = self.0.iter().find(|lane| lane.name == name).map(|lane| lane.priority);
        let priority = table.get("priority", |item| item.integer(1..=99))?.map(|priority| priority as u8).or(built_in);
        let priority = priority.ok_or_else(|| {
            member
                .problem(format!("the new lane `{name}` needs a `priority`"))
                .hint("high has 80, normal 50 and low 20")
        })?;
        let threads = table.get("threads", |item| item.integer(1..=MAX_THREADS))?.unwrap_or(1);
        let lane = Lane {
            name,
            priority,
            threads,
            realtime: table.flag("realtime")?,
            deadline: table.get("deadline", Item::time_limit)?,
            budget: Allotment::read(table, threads)?,
            cpus: table.get("cpus", read_cpus)?.unwrap_or_default(),
        };
        self.0.retain(|other| other.name != lane.name);
        if self.0.len() == MAX_LANES {
            return Err(member.problem(format!("there can be at most {MAX_LANES} lanes")));
        }
        self.0.push(lane);
        self.0.sort_by_key(|lane| Reverse(lane.priority));
        Ok(())
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = (LaneId, &Lane)> {
        (0..self.0.len() as u8).map(LaneId).zip(&self.0)
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.0.iter().map(|lane| lane.name.clone()).collect()
    }

    /// `span` is where the name was written.
    pub(crate) fn find(&self, name: &str, span: Range<usize>) -> Checked<LaneId> {
        let found = self.iter().find(|(_, lane)| lane.name == name).map(|(id, _)| id);
        found.ok_or_else(|| Problem::unknown("lane", name, span, self.0.iter().map(|lane| lane.name.as_str())))
    }

    /// For a stored event, whose lane may be gone.
    pub(crate) fn or_normal(&self, name: &str) -> LaneId {
        self.iter().find(|(_, lane)| lane.name == name).map_or_else(|| self.normal(), |found| found.0)
    }

    pub(crate) fn normal(&self) -> LaneId {
        self.find(NORMAL, 0..0).expect("the built-in lanes always exist")
    }
}

impl std::ops::Index<LaneId> for Lanes {
    type Output = Lane;

    fn index(&self, id: LaneId) -> &Lane {
        &self.0[id.index()]
    }
}
