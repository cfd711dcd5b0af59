//! `LINK`, after which a connection carries one lane of a link between two sites.

use serde::{Deserialize, Serialize};

use crate::document::{Checked, Item};
use crate::engine::read_name;

/// Of the frames that follow.
pub(crate) const LINK_VERSION: u32 = 1;
const MOST_LANES: usize = 32;

/// As seen from one end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Direction {
    #[default]
    Pull,
    Push,
    Both,
}

/// How each end introduces itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Site {
    pub(crate) site: String,
    pub(crate) epoch: String,
    pub(crate) journal: bool,
    /// Its `limits.event`.
    pub(crate) event: usize,
}

/// What the end that dials has configured.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LinkTerms {
    pub(crate) name: String,
    pub(crate) direction: Direction,
    #[serde(rename = "where")]
    pub(crate) filter: Option<String>,
    /// Those that have a connection, each with its priority.
    pub(crate) lanes: Vec<(String, u8)>,
    /// The other end's further lanes go with the nearest of those.
    pub(crate) all_lanes: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LinkRequest {
    pub(crate) version: u32,
    #[serde(flatten)]
    pub(crate) from: Site,
    #[serde(flatten)]
    pub(crate) terms: LinkTerms,
    /// This connection's.
    pub(crate) lane: String,
}

impl Direction {
    pub(crate) const WORDS: [(&str, Self); 3] = [("pull", Self::Pull), ("push", Self::Push), ("both", Self::Both)];

    pub(crate) fn word(self) -> &'static str {
        Self::WORDS[self as usize].0
    }

    pub(crate) fn pulls(self) -> bool {
        self != Self::Push
    }

    pub(crate) fn pushes(self) -> bool {
        self != Self::Pull
    }

    /// As seen from the other end.
    pub(crate) fn reversed(self) -> Self {
        match self {
            Self::Pull => Self::Push,
            Self::Push => Self::Pull,
            Self::Both => Self::Both,
        }
    }
}

impl LinkRequest {
    /// Keys that it does not know are left to a later version.
    pub(super) fn read(arguments: &Item) -> Checked<Self> {
        let version = arguments.member("version").map(|item| item.integer(0..=usize::MAX)).transpose()?;
        if let Some(other) = version.filter(|&version| version != LINK_VERSION as usize) {
            return Err(arguments.problem(format!("links have version {LINK_VERSION} here, and {other} there")));
        }
        let request: Self =
            serde_json::from_str(&arguments.json()).map_err(|error| arguments.problem(error.to_string()))?;
        ["site", "name", "lane"]
            .into_iter()
            .filter_map(|key| arguments.member(key))
            .try_for_each(|name| read_name(name).map(drop))?;
        let lanes = &request.terms.lanes;
        if lanes.len() > MOST_LANES || lanes.iter().all(|(name, _)| *name != request.lane) {
            return Err(arguments.problem(format!("`lanes` has up to {MOST_LANES}, and `lane` among them")));
        }
        Ok(request)
    }
}
