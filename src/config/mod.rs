//! From TOML to checked settings, with errors that show their place.

mod files;
mod lanes;
mod limits;
mod listeners;
#[cfg(test)]
mod tests;

use std::path::Path;

pub(crate) use files::SourceFile;
pub(crate) use lanes::Lanes;
pub(crate) use limits::Limits;
pub(crate) use listeners::{Endpoint, Listener};

use crate::document::{Checked, Item, Member, Table};
use crate::engine::{Role, Rule, RuleSet};
use crate::ingest::Extraction;

const SECTIONS: &[&str] = &["listen", "lane", "limits", "extract", "rule"];
const MAX_REPORTED: usize = 20;

/// A checked configuration, for an [`Engine`](crate::Engine) or a [`Server`](crate::Server).
///
/// The default has no rules, and listens on 127.0.0.1:7733 over TCP and UDP.
#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) listeners: Vec<Listener>,
    pub(crate) lanes: Lanes,
    pub(crate) limits: Limits,
    pub(crate) extractions: Vec<Extraction>,
    pub(crate) rules: RuleSet,
}

/// What is wrong with a configuration. It displays as a report that shows each faulty line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{report}")]
pub struct ConfigError {
    report: String,
}

impl Default for Config {
    fn default() -> Self {
        Self::from_files(&[]).expect("an empty configuration is valid")
    }
}

impl Config {
    /// Reads a TOML file, or the `*.toml` files of a folder in name order.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Self::from_files(&files::read_all(path.as_ref())?)
    }

    /// Reads TOML text. Relative paths in it are relative to the current folder.
    pub fn from_toml(text: &str) -> Result<Self, ConfigError> {
        Self::from_files(&[SourceFile::parse(Path::new("configuration"), text)?])
    }

    /// The zone of times that name none.
    pub(crate) fn zone(&self) -> jiff::tz::TimeZone {
        jiff::tz::TimeZone::system()
    }

    pub(crate) fn from_files(files: &[SourceFile]) -> Result<Self, ConfigError> {
        let mut reader = Reader { files, reports: Vec::new() };
        for file in files {
            reader.note(file, file.root.table(&[SECTIONS]));
        }
        // Limits and lanes first: the other sections depend on them, whichever file has them.
        let (mut limits, mut lanes) = (Limits::default(), Lanes::default());
        reader.settings("limits", |member| limits.set(member));
        reader.settings("lane", |member| lanes.set(member));
        let mut listeners = Vec::new();
        reader.tables("listen", Listener::KEYS, |table, file| {
            Listener::read(table, &lanes, file.folder(), &listeners).map(|listener| listeners.push(listener))
        });
        listeners::add_defaults(&mut listeners, &lanes);
        let extractions =
            reader.tables("extract", Extraction::KEYS, |table, _| Extraction::read(table, limits.expression_bytes));
        let rules = reader.tables("rule", Rule::KEYS, |table, file| {
            table.require("name", Ok)?;
            Ok((Rule::read(table, Role::Configured, limits.expression_bytes)?, file))
        });
        reader.finish()?;
        let (rules, origins): (Vec<Rule>, Vec<&SourceFile>) = rules.into_iter().unzip();
        let rules = RuleSet::new(rules).map_err(|(at, problem)| origins[at].report(&problem))?;
        Ok(Self { listeners, lanes, limits, extractions, rules })
    }
}

/// Reads a section across all files, and collects the problems.
struct Reader<'a> {
    files: &'a [SourceFile],
    reports: Vec<String>,
}

impl<'a> Reader<'a> {
    fn note<T>(&mut self, file: &SourceFile, outcome: Checked<T>) -> Option<T> {
        let keep = |problem: &_| {
            if self.reports.len() < MAX_REPORTED {
                self.reports.push(file.report(problem).report);
            }
        };
        outcome.inspect_err(keep).ok()
    }

    fn sections(&self, name: &'static str) -> impl Iterator<Item = (&'a SourceFile, &'a Item)> + use<'a> {
        let members = self
            .files
            .iter()
            .flat_map(|file| file.root.members().into_iter().flatten().map(move |member| (file, member)));
        members.filter(move |(_, member)| member.key == name).map(|(file, member)| (file, &member.item))
    }

    /// Each `[[name]]` table.
    fn tables<T>(
        &mut self,
        name: &'static str,
        keys: &[&str],
        mut read: impl FnMut(Table<'a>, &'a SourceFile) -> Checked<T>,
    ) -> Vec<T> {
        let items = self.sections(name).flat_map(|(file, section)| section.list().iter().map(move |item| (file, item)));
        items
            .filter_map(|(file, item)| self.note(file, item.table(&[keys]).and_then(|table| read(table, file))))
            .collect()
    }

    /// Each key of `[name]`, which only one file may set.
    fn settings(&mut self, name: &'static str, mut set: impl FnMut(&Member) -> Checked<()>) {
        let mut seen: Vec<(&str, &SourceFile)> = Vec::new();
        for (file, section) in self.sections(name) {
            for member in self.note(file, section.members()).unwrap_or_default() {
                let outcome = match seen.iter().find(|(key, _)| *key == member.key) {
                    Some((key, other)) => {
                        Err(member.problem(format!("`{name}.{key}` is already set in {}", other.name())))
                    }
                    None => set(member),
                };
                self.note(file, outcome);
                seen.push((&member.key, file));
            }
        }
    }

    fn finish(self) -> Result<(), ConfigError> {
        if self.reports.is_empty() { Ok(()) } else { Err(ConfigError { report: self.reports.join("\n\n") }) }
    }
}
