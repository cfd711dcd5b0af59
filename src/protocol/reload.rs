//! What a reload tells whoever asked for it, and the consumers that it affects.

use serde::{Deserialize, Serialize};

use crate::event::Seq;

/// What a reload has done. Each list of rules is in the order of the configuration.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reloaded {
    /// The old rules saw the events up to this one, and the new rules see all after it.
    pub seq: u64,
    /// The names of the new rules.
    pub added: Vec<String>,
    /// Rules that start afresh.
    pub changed: Vec<String>,
    /// Rules that are gone, with what they had pending.
    pub removed: Vec<String>,
    /// Rules that keep their pending state.
    pub kept: Vec<String>,
    /// Lists that are new, or hold something else now.
    pub lists: Vec<String>,
    /// Settings that differ, and stay as they were until the daemon is restarted.
    pub restart: Vec<String>,
    /// What `harken check` would warn of, if files were read: the first 20 reports.
    pub warnings: Vec<String>,
}

/// Something that a subscription names, and a reload can take away.
#[derive(Clone, Copy)]
pub(crate) enum Removed {
    Rule,
    List,
}

/// That `name` is gone after `seq`.
#[derive(Clone)]
pub(crate) struct Removal {
    pub(crate) what: Removed,
    pub(crate) name: String,
    pub(crate) seq: Seq,
}

impl Removal {
    /// The line that tells subscription `id`.
    pub(crate) fn notice(&self, id: &str) -> Vec<u8> {
        let Self { what, name, seq } = self;
        let (code, key, effect) = match what {
            Removed::Rule => ("rule_removed", "rule", "nothing comes from it"),
            Removed::List => ("list_removed", "list", "it counts as empty"),
        };
        let message = format!("a reload has removed the {key} `{name}`; {effect} unless it is added again");
        let line = serde_json::json!({"sub": id, "notice": code, key: name, "seq": seq, "message": message});
        format!("{line}\n").into_bytes()
    }
}
