//! `[lane.NAME]`.

use std::cmp::Reverse;
use std::ops::Range;

use crate::document::{Checked, Member, Problem};
use crate::event::LaneId;

const MAX_LANES: usize = 32;
const MAX_THREADS: usize = 256;
const NORMAL: &str = "normal";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Lane {
    pub(crate) name: String,
    pub(crate) priority: u8,
    pub(crate) threads: usize,
    pub(crate) realtime: bool,
}

/// All lanes, the most urgent first.
#[derive(Clone, Debug)]
pub(crate) struct Lanes(Vec<Lane>);

impl Default for Lanes {
    fn default() -> Self {
        let lane = |(name, priority): (&str, u8)| Lane { name: name.to_owned(), priority, threads: 1, realtime: false };
        Self([("high", 80), (NORMAL, 50), ("low", 20)].map(lane).into())
    }
}

impl Lanes {
    pub(super) const KEYS: &[&str] = &["priority", "threads", "realtime"];

    pub(super) fn set(&mut self, member: &Member) -> Checked<()> {
        let name = member.key.clone();
        if name.is_empty() || !name.chars().all(|character| character.is_alphanumeric() || "-_".contains(character)) {
            return Err(member.problem("a lane's name has only letters, digits, `-` and `_`"));
        }
        let table = member.item.table(&[Self::KEYS])?;
        let built_in = self.0.iter().find(|lane| lane.name == name).map(|lane| lane.priority);
        let priority = table.get("priority", |item| item.integer(1..=99))?.map(|priority| priority as u8).or(built_in);
        let priority = priority.ok_or_else(|| {
            member
                .problem(format!("the new lane `{name}` needs a `priority`"))
                .hint("high has 80, normal 50 and low 20")
        })?;
        let threads = table.get("threads", |item| item.integer(1..=MAX_THREADS))?.unwrap_or(1);
        let lane = Lane { name, priority, threads, realtime: table.flag("realtime")? };
        self.0.retain(|other| other.name != lane.name);
        if self.0.len() == MAX_LANES {
            return Err(member.problem(format!("there can be at most {MAX_LANES} lanes")));
        }
        self.0.push(lane);
        self.0.sort_by_key(|lane| Reverse(lane.priority));
        Ok(())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (LaneId, &Lane)> {
        (0..).map(LaneId).zip(&self.0)
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.0.iter().map(|lane| lane.name.clone()).collect()
    }

    /// `span` is where the name was written.
    pub(crate) fn find(&self, name: &str, span: Range<usize>) -> Checked<LaneId> {
        let found = self.iter().find(|(_, lane)| lane.name == name).map(|(id, _)| id);
        found.ok_or_else(|| Problem::unknown("lane", name, span, self.0.iter().map(|lane| lane.name.as_str())))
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
