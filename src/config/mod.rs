//! From TOML to checked settings, with errors that show their place.

#[cfg(feature = "daemon")]
pub(crate) mod actions;
#[cfg(feature = "daemon")]
mod cluster;
mod environment;
mod files;
#[cfg(feature = "daemon")]
mod fixed;
mod gauges;
mod journal;
mod lanes;
mod limits;
#[cfg(feature = "daemon")]
mod links;
#[cfg(feature = "daemon")]
mod listeners;
mod masking;
#[cfg(feature = "daemon")]
mod multicast;
mod rule_test;
#[cfg(feature = "daemon")]
mod schema;
#[cfg(feature = "daemon")]
mod serving;
mod supplies;
#[cfg(test)]
mod tests;
#[cfg(feature = "daemon")]
mod traps;
#[cfg(feature = "daemon")]
mod users;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[cfg(feature = "cluster")]
pub(crate) use cluster::Login;
pub(crate) use files::{SourceFile, read_text};
pub(crate) use gauges::Gauge;
pub(crate) use journal::{Journal, Retention};
pub(crate) use lanes::{Allotment, Lanes};
pub(crate) use limits::Limits;
pub(crate) use rule_test::{Expectation, RuleTest, TIME_FIELDS};
pub(crate) use supplies::Purpose;
use supplies::Supplies;
#[cfg(feature = "daemon")]
pub(crate) use {
    cluster::Cluster, fixed::Fixed, links::Link, listeners::Endpoint, listeners::Listener, multicast::Multicast,
    multicast::Network, schema::schema,
};

use crate::catalogue::{Declaration, Registry, Tree};
use crate::document::{Checked, Item, Member, Table};
use crate::engine::{Bounds, Role, Rule, RuleSet, read_name};
use crate::expr::{Environment, Lists, Vocabulary};
use crate::ingest::Extraction;

const SECTIONS: &[&str] = &[
    "timezone",
    "lock_memory",
    "site",
    "listen",
    "lane",
    "limits",
    "journal",
    "cluster",
    "link",
    "multicast",
    "user",
    "list",
    "type",
    "source",
    "extract",
    "rule",
    "action",
    "gauge",
    "test",
];
/// Those that are single values. TOML puts one that is written too far down into the table above it.
const TOP_LEVEL: [&str; 3] = ["timezone", "lock_memory", "site"];
const MAX_REPORTED: usize = 20;

/// A checked configuration, for an [`Engine`](crate::Engine) or a [`Server`](crate::Server).
///
/// The default has no rules, and listens on 127.0.0.1:7733 over TCP and UDP, and on 7734 over HTTP.
#[derive(Clone, Debug)]
pub struct Config {
    #[cfg(feature = "daemon")]
    pub(crate) listeners: Vec<Listener>,
    pub(crate) lanes: Lanes,
    pub(crate) limits: Limits,
    pub(crate) lock_memory: bool,
    pub(crate) journal: Journal,
    /// It stands in for the path that the files give, which a reload compares.
    journal_path: Option<PathBuf>,
    #[cfg(feature = "daemon")]
    pub(crate) cluster: Option<Cluster>,
    site: Option<String>,
    #[cfg(feature = "daemon")]
    pub(crate) links: Vec<Link>,
    #[cfg(feature = "daemon")]
    pub(crate) multicast: Option<Multicast>,
    pub(crate) extractions: Vec<Extraction>,
    pub(crate) rules: RuleSet,
    pub(crate) environment: Arc<Environment>,
    pub(crate) registry: Arc<Registry>,
    pub(crate) gauges: Vec<Gauge>,
    #[cfg(feature = "daemon")]
    pub(crate) users: Vec<crate::auth::User>,
    #[cfg(feature = "daemon")]
    pub(crate) actions: Vec<Arc<actions::Action>>,
    pub(crate) tests: Vec<RuleTest>,
    /// What a reload reads again.
    pub(crate) path: Option<PathBuf>,
}

/// What is wrong with a configuration. It displays as a report that shows each faulty line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{report}")]
pub struct ConfigError {
    report: String,
}

impl Default for Config {
    fn default() -> Self {
        Self::from_files(&[], Purpose::Serving).expect("an empty configuration is valid")
    }
}

impl Config {
    /// Reads a TOML file, or the `*.toml` files of a folder in name order, and the keys and secrets
    /// that they name.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Self::load_for(path.as_ref(), Purpose::Serving)
    }

    pub(crate) fn load_for(path: &Path, purpose: Purpose) -> Result<Self, ConfigError> {
        Ok(Self { path: Some(path.to_owned()), ..Self::from_files(&files::read_all(path)?, purpose)? })
    }

    /// Reads TOML text. Relative paths in it are relative to the current folder.
    pub fn from_toml(text: &str) -> Result<Self, ConfigError> {
        Self::from_files(&[SourceFile::parse(Path::new("configuration"), text)?], Purpose::Serving)
    }

    /// Has a [`Server`](crate::Server) keep its journal in this folder, whatever `[journal]` says.
    pub fn with_journal(self, folder: impl Into<PathBuf>) -> Self {
        Self { journal_path: Some(folder.into()), ..self }
    }

    pub(crate) fn journal_path(&self) -> Option<&Path> {
        self.journal_path.as_deref().or(self.journal.path.as_deref())
    }

    pub(crate) fn bounds(&self) -> Bounds {
        Bounds { limits: self.limits.event, normal: self.lanes.normal() }
    }

    pub(crate) fn from_files(files: &[SourceFile], purpose: Purpose) -> Result<Self, ConfigError> {
        Self::read(files, purpose, &RefCell::default())
    }

    fn read(files: &[SourceFile], purpose: Purpose, warnings: &RefCell<Vec<String>>) -> Result<Self, ConfigError> {
        let supplies = |file| Supplies { purpose, file, warnings, digest: RefCell::default() };
        let mut reader = Reader { files, reports: Vec::new() };
        for file in files {
            reader.note(file, file.root.table(&[SECTIONS]));
        }
        // Limits and lanes first: the other sections depend on them, whichever file has them.
        let (mut limits, mut lanes) = (Limits::default(), Lanes::default());
        reader.settings("limits", |member, _| refuse_top_level(member).and_then(|()| limits.set(member)));
        let lock_memory = reader.single("lock_memory", |item, _| item.flag()).unwrap_or(false);
        reader.settings("lane", |member, _| lanes.set(member));
        let environment = reader.environment();
        let vocabulary = || Vocabulary::new(limits.expression_bytes, Some(&environment.lists));
        let mut journal = Journal::default();
        reader.settings("journal", |member, file| {
            refuse_top_level(member).and_then(|()| journal.set(member, file.folder(), &vocabulary()))
        });
        #[cfg(feature = "daemon")]
        let (users, listeners) = reader.entrances(&lanes, vocabulary, supplies);
        #[cfg(feature = "daemon")]
        let cluster = reader.cluster(&journal, supplies);
        let site = reader.single("site", |item, _| read_name(item).map(|name| name.text));
        #[cfg(feature = "daemon")]
        let links = reader.links((&lanes, cluster.is_some()), vocabulary, supplies);
        #[cfg(feature = "daemon")]
        let multicast = reader.single("multicast", |item, _| {
            Multicast::read(section_table(item, Multicast::KEYS)?, &lanes, &vocabulary())
        });
        let registry = Arc::new(reader.registry());
        let extractions = reader.tables("extract", Extraction::KEYS, |table, _| Extraction::read(table, &vocabulary()));
        let rules = reader.tables("rule", Rule::KEYS, |table, file| {
            table.require("name", Ok)?;
            table.get("lane", |item| lanes.find(item.text()?, item.span.clone()))?;
            Ok((Rule::read(table, Role::Configured, &vocabulary())?, file))
        });
        reader.finish()?;
        let (rules, origins): (Vec<Rule>, Vec<&SourceFile>) = rules.into_iter().unzip();
        let rules = RuleSet::new(rules).map_err(|(at, problem)| origins[at].report(&problem))?;
        #[cfg(feature = "daemon")]
        let actions = reader.actions((&rules, &lanes), vocabulary, supplies);
        let mut gauges = Vec::new();
        reader.tables("gauge", Gauge::KEYS, |table, _| {
            Gauge::read(table, &rules, &vocabulary(), &gauges).map(|gauge| gauges.push(gauge))
        });
        let tests = reader.tables("test", RuleTest::KEYS, |table, file| {
            RuleTest::read(table, file, (&rules, &origins), &environment.zone)
        });
        reader.finish()?;
        let environment = Arc::new(environment);
        Ok(Self {
            #[cfg(feature = "daemon")]
            listeners,
            lanes,
            limits,
            lock_memory,
            journal,
            journal_path: None,
            #[cfg(feature = "daemon")]
            cluster,
            site,
            #[cfg(feature = "daemon")]
            links,
            #[cfg(feature = "daemon")]
            multicast,
            extractions,
            rules,
            environment,
            registry,
            gauges,
            #[cfg(feature = "daemon")]
            users,
            #[cfg(feature = "daemon")]
            actions,
            tests,
            path: None,
        })
    }
}

/// A table in a section, which may have only these `keys`.
fn section_table<'a>(item: &'a Item, keys: &[&str]) -> Checked<Table<'a>> {
    item.members()?.iter().try_for_each(refuse_top_level)?;
    item.table(&[keys])
}

fn refuse_top_level(member: &Member) -> Checked<()> {
    if TOP_LEVEL.contains(&member.key.as_str()) {
        let message = format!("`{}` is a setting of the whole file", member.key);
        return Err(member.problem(message).hint("put it above the first table"));
    }
    Ok(())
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

    fn items(&self, name: &'static str) -> impl Iterator<Item = (&'a SourceFile, &'a Item)> + use<'a> {
        self.sections(name).flat_map(|(file, section)| section.list().iter().map(move |item| (file, item)))
    }

    /// A top-level value, which only one file may set.
    fn single<T>(&mut self, name: &'static str, read: impl Fn(&'a Item, &'a SourceFile) -> Checked<T>) -> Option<T> {
        let (mut value, mut first) = (None, None);
        for (file, item) in self.sections(name) {
            let outcome = match first.replace(file) {
                Some(other) => Err(item.problem(format!("`{name}` is already set in {}", other.name()))),
                None => read(item, file),
            };
            value = self.note(file, outcome).or(value);
        }
        value
    }

    fn environment(&mut self) -> Environment {
        let zone = self.single("timezone", |item, _| environment::read_zone(item));
        let mut lists = Lists::new();
        self.settings("list", |member, file| {
            // A list that cannot be read is one error, not another for each rule that names it.
            lists.insert(member.key.clone(), Arc::default());
            environment::read_list(member, file.folder()).map(|list| lists.extend([list]))
        });
        Environment::new(zone.unwrap_or_else(jiff::tz::TimeZone::system), lists)
    }

    fn registry(&mut self) -> Registry {
        let read = |tree: Tree| {
            self.tables(tree.word(), Declaration::keys(tree), |table, file| {
                Ok((Arc::new(Declaration::read(tree, table, "name")?), (file, table.require("name", Ok)?)))
            })
        };
        let (declarations, places): (Vec<_>, Vec<_>) = Tree::BOTH.into_iter().flat_map(read).unzip();
        Registry::new(declarations.into()).unwrap_or_else(|(at, message)| {
            self.note(places[at].0, Err(places[at].1.problem(message))).unwrap_or_default()
        })
    }

    /// Each `[[name]]` table.
    fn tables<T>(
        &mut self,
        name: &'static str,
        keys: &[&str],
        mut read: impl FnMut(Table<'a>, &'a SourceFile) -> Checked<T>,
    ) -> Vec<T> {
        self.items(name)
            .filter_map(|(file, item)| self.note(file, section_table(item, keys).and_then(|table| read(table, file))))
            .collect()
    }

    /// Each key of `[name]`, which only one file may set.
    fn settings(&mut self, name: &'static str, mut set: impl FnMut(&Member, &SourceFile) -> Checked<()>) {
        let mut seen: Vec<(&str, &SourceFile)> = Vec::new();
        for (file, section) in self.sections(name) {
            for member in self.note(file, section.members()).unwrap_or_default() {
                let outcome = match seen.iter().find(|(key, _)| *key == member.key) {
                    Some((key, other)) => {
                        Err(member.problem(format!("`{name}.{key}` is already set in {}", other.name())))
                    }
                    None => set(member, file),
                };
                self.note(file, outcome);
                seen.push((&member.key, file));
            }
        }
    }

    fn finish(&self) -> Result<(), ConfigError> {
        if self.reports.is_empty() { Ok(()) } else { Err(ConfigError { report: self.reports.join("\n\n") }) }
    }
}
