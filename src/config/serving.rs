//! Reads the sections that only a daemon has a use for.

use std::sync::Arc;

use super::actions::Action;
use super::supplies::Supplies;
use super::{Cluster, Config, Journal, Lanes, Link, Listener, Reader, SourceFile, listeners, section_table, users};
use crate::auth::User;
use crate::engine::RuleSet;
use crate::expr::Vocabulary;

impl<'a> Reader<'a> {
    pub(super) fn entrances<'v>(
        &mut self,
        lanes: &Lanes,
        vocabulary: impl Fn() -> Vocabulary<'v>,
        supplies: impl Fn(&'a SourceFile) -> Supplies<'a>,
    ) -> (Vec<User>, Vec<Listener>) {
        let mut user_reader = users::UserReader::default();
        let users = self
            .tables("user", users::KEYS, |table, file| user_reader.read(table, lanes, &vocabulary(), &supplies(file)));
        let (mut listeners, known) = (Vec::new(), Some(&*users).filter(|_| users.len() == self.items("user").count()));
        self.tables("listen", Listener::KEYS, |table, file| {
            Listener::read(table, (lanes, known), &supplies(file), &listeners).map(|listener| listeners.push(listener))
        });
        listeners::add_defaults(&mut listeners, lanes);
        (users, listeners)
    }

    pub(super) fn cluster(
        &mut self,
        journal: &Journal,
        supplies: impl Fn(&'a SourceFile) -> Supplies<'a>,
    ) -> Option<Cluster> {
        self.single("cluster", |item, file| {
            let cluster = Cluster::read(section_table(item, Cluster::KEYS)?, &supplies(file))?;
            let problem = || item.problem("a cluster stores every event").hint("remove `where` from [journal]");
            if journal.filter.is_some() { Err(problem()) } else { Ok(cluster) }
        })
    }

    pub(super) fn links<'v>(
        &mut self,
        (lanes, is_node): (&Lanes, bool),
        vocabulary: impl Fn() -> Vocabulary<'v>,
        supplies: impl Fn(&'a SourceFile) -> Supplies<'a>,
    ) -> Vec<Link> {
        let mut links = Vec::new();
        self.tables("link", Link::KEYS, |table, file| {
            if is_node {
                let hint = "give the other site a link that pulls from the cluster's nodes";
                return Err(table.item.problem("a node of a cluster cannot have a link").hint(hint));
            }
            Link::read(table, (lanes, &vocabulary()), &supplies(file), &links).map(|link| links.push(link))
        });
        links
    }

    pub(super) fn actions<'v>(
        &mut self,
        known: (&RuleSet, &Lanes),
        vocabulary: impl Fn() -> Vocabulary<'v>,
        supplies: impl Fn(&'a SourceFile) -> Supplies<'a>,
    ) -> Vec<Arc<Action>> {
        let mut actions = Vec::new();
        self.tables("action", Action::KEYS, |table, file| {
            let action = Action::read(table, known, &vocabulary(), &supplies(file), &actions)?;
            actions.push(Arc::new(action));
            Ok(())
        });
        actions
    }
}

impl Config {
    /// What other sites call this one.
    pub(crate) fn site(&self) -> String {
        let of_host = || {
            let is_allowed = |character: &char| character.is_ascii_alphanumeric() || "-_.".contains(*character);
            Some(crate::sys::host_name().chars().filter(is_allowed).collect::<String>()).filter(|name| !name.is_empty())
        };
        let of_cluster = || self.cluster.as_ref().map(|cluster| cluster.name.clone());
        self.site.clone().or_else(of_cluster).or_else(of_host).unwrap_or_else(|| "localhost".to_owned())
    }
}
