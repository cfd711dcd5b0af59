//! What a site with a journal remembers of the links on which it sends, so that it goes on gathering for one that is down.

use std::collections::BTreeMap;

use super::routes::{Advert, EndId, Routes, Table};
use super::terms::Terms;
use super::{board, filed_under, filing, removal};
use crate::broker::{Broker, LINK_DURABLES};
use crate::config::Link;
use crate::event::codec::stored;
use crate::event::{Micros, Timestamp};

const PREFIX: &str = "held:";
const SHORTEST_HOLD: Micros = Micros(86_400_000_000);

struct Record {
    lasting_key: String,
    /// Whether the other site has a journal, and so can come back as itself after a restart.
    is_lasting: bool,
    adverts: Vec<Advert>,
    /// `None` while it is up.
    down_since: Option<Timestamp>,
}

stored!(Record { lasting_key, is_lasting, adverts, down_since });

struct Entry {
    record: Record,
    /// It stands for the link among the routes while that has no connection which has said what it wants.
    stand_in: EndId,
    connections: Vec<EndId>,
}

/// By each link's [key](Terms::key).
#[derive(Default)]
pub(super) struct Held {
    entries: BTreeMap<String, Entry>,
    stand_ins: u64,
}

impl Held {
    pub(super) fn load(broker: &Broker, routes: &mut Routes) -> Self {
        let mut held = Self::default();
        for (key, record) in filed_under::<Record>(broker, PREFIX) {
            let down_since = record.down_since.or(Some(Timestamp::now()));
            let dialler = record.lasting_key.strip_prefix("from:").and_then(|names| names.split_once(':'));
            dialler.inspect(|(name, site)| board::list_awaited(broker, name, site));
            let entry = held.entry(key, Record { down_since, ..record });
            routes.hear(entry.stand_in, entry.record.adverts.clone(), &[]);
        }
        held
    }

    fn entry(&mut self, key: String, record: Record) -> &mut Entry {
        self.stand_ins += 1;
        self.entries.entry(key).or_insert(Entry { record, stand_in: EndId(!self.stand_ins), connections: Vec::new() })
    }

    /// What has been gathered for a link, if that has been down until now.
    pub(super) fn gathered(&self, terms: &Terms) -> Option<&[Advert]> {
        let record = &self.entries.get(&terms.key())?.record;
        record.down_since.map(|_| &*record.adverts)
    }

    /// One of a link's connections has said what it wants.
    pub(super) fn hear(&mut self, broker: &Broker, routes: &mut Routes, (end, terms): (EndId, &Terms), table: Table) {
        let (key, lasting_key, is_lasting) = (terms.key(), terms.lasting_key(), terms.peer.journal);
        // Two sites that dial in may have the same names.
        let is_replaced = |other: &str, record: &Record| {
            other != key && record.lasting_key == lasting_key && (terms.is_dialled || !record.is_lasting)
        };
        self.forget(broker, routes, is_replaced);
        let entry = self.entry(key.clone(), Record { lasting_key, is_lasting, adverts: Vec::new(), down_since: None });
        let adverts: Vec<Advert> = table.into_values().collect();
        entry.connections.extend((!entry.connections.contains(&end)).then_some(end));
        routes.remove(entry.stand_in);
        if entry.record.down_since.take().is_some() || entry.record.adverts != adverts {
            entry.record.adverts = adverts;
            broker.file(vec![filing(format!("{PREFIX}{key}"), &entry.record)]);
        }
    }

    pub(super) fn close(&mut self, broker: &Broker, routes: &mut Routes, (end, terms): (EndId, &Terms)) {
        let Some(entry) = self.entries.get_mut(&terms.key()).filter(|entry| entry.connections.contains(&end)) else {
            return;
        };
        entry.connections.retain(|&other| other != end);
        if entry.record.adverts.is_empty() {
            self.forget(broker, routes, |key, _| key == terms.key());
        } else if entry.connections.is_empty() {
            entry.record.down_since = Some(Timestamp::now());
            routes.hear(entry.stand_in, entry.record.adverts.clone(), &[]);
            broker.file(vec![filing(format!("{PREFIX}{}", terms.key()), &entry.record)]);
        }
    }

    /// Forgets the links that have been down for longer than events are kept, and those that this site has dialled and
    /// no longer pushes on.
    pub(super) fn tidy(&mut self, broker: &Broker, routes: &mut Routes, max_age: Micros, configured: &[&Link]) {
        let pushes =
            |name: &str| configured.iter().any(|link| link.terms.name == name && link.terms.direction.pushes());
        self.forget(broker, routes, |_, record| {
            record.lasting_key.strip_prefix("to:").is_some_and(|name| !pushes(name))
                || record.down_since.is_some_and(|since| since.plus(max_age.max(SHORTEST_HOLD)) < Timestamp::now())
        });
    }

    /// With their durables. One that is up stays.
    fn forget(&mut self, broker: &Broker, routes: &mut Routes, is_over: impl Fn(&str, &Record) -> bool) {
        for (key, entry) in
            self.entries.extract_if(.., |key, own| own.connections.is_empty() && is_over(key, &own.record))
        {
            routes.remove(entry.stand_in);
            let (durables, prefix) = (broker.durables(None).unwrap_or_default(), format!("{LINK_DURABLES}{key}:"));
            let own = durables.iter().filter(|durable| durable.name.starts_with(&prefix));
            own.for_each(|durable| broker.forget_soon(durable.user.as_deref(), &durable.name));
            broker.file(vec![removal(format!("{PREFIX}{key}"))]);
        }
    }
}
