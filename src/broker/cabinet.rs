//! Values that a door keeps under keys. They change at points in the order, and last if there is a journal.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rpds::RedBlackTreeMapSync;

use super::Broker;
use super::order::Order;
use super::record::Pace;
use super::replica::Motion;
use super::storage::Entry;
use crate::event::codec::Raw;
use crate::event::{EventBuffer, Seq};
use crate::journal::{Filed, Record};

/// What a key and its value take besides their bytes.
const PAPER_BYTES: usize = 160;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Drawer {
    Retained,
    Sessions,
    /// By durable: a test for the events that the journal stores for its sake.
    Stakes,
    /// By the `seq` after which it came into force: a `[journal] where`.
    Eras,
    /// What links have brought, and what other sites want.
    Links,
}

/// What a drawer holds. A copy costs nothing, and stays as it is.
pub(crate) type Papers = RedBlackTreeMapSync<Arc<str>, Arc<[u8]>>;

#[derive(Clone, Debug)]
pub(crate) struct Filing {
    pub(crate) drawer: Drawer,
    pub(crate) key: Arc<str>,
    /// `None` removes the key.
    pub(crate) value: Option<Arc<[u8]>>,
}

/// Filings that are kept or lost together with a slice.
pub(crate) struct Rider<'a> {
    /// It is shown the events as they will be numbered, and [`kept`](Self::kept).
    pub(crate) filings: &'a dyn Fn(&EventBuffer, u64) -> Vec<Filing>,
    /// Which of the slice's events are still in it. A reload can have some refused after all.
    pub(crate) kept: u64,
}

#[derive(Clone, Default)]
pub(super) struct Cabinet {
    /// These two are by drawer.
    papers: [Papers; Drawer::ALL.len()],
    pub(super) bytes: [usize; Drawer::ALL.len()],
}

impl Drawer {
    const ALL: [Self; 5] = [Self::Retained, Self::Sessions, Self::Stakes, Self::Eras, Self::Links];

    fn word(self) -> &'static str {
        match self {
            Self::Retained => "retained",
            Self::Sessions => "sessions",
            Self::Stakes => "stakes",
            Self::Eras => "eras",
            Self::Links => "links",
        }
    }

    pub(super) fn filed<'a>(self, key: &'a str, value: Option<&'a [u8]>) -> Filed<'a> {
        Filed { drawer: self.word(), key, value: value.map(Raw) }
    }
}

impl Filing {
    pub(super) fn filed(&self) -> Filed<'_> {
        self.drawer.filed(&self.key, self.value.as_deref())
    }

    /// `None` for a drawer that this version does not have.
    pub(super) fn read(Filed { drawer, key, value }: Filed<'_>) -> Option<Self> {
        let drawer = Drawer::ALL.into_iter().find(|known| known.word() == drawer)?;
        Some(Self { drawer, key: key.into(), value: value.map(|value| value.0.into()) })
    }
}

impl Cabinet {
    pub(super) fn file(&mut self, Filing { drawer, key, value }: &Filing) {
        let (papers, bytes) = (&mut self.papers[*drawer as usize], &mut self.bytes[*drawer as usize]);
        let weigh = |value: Option<&Arc<[u8]>>| value.map_or(0, |value| PAPER_BYTES + key.len() + value.len());
        *bytes = *bytes + weigh(value.as_ref()) - weigh(papers.get(key));
        match value {
            Some(value) => papers.insert_mut(key.clone(), value.clone()),
            None => _ = papers.remove_mut(key),
        }
    }

    /// For a snapshot.
    pub(super) fn records(&self) -> impl Iterator<Item = Record<'_>> {
        let drawers = Drawer::ALL.into_iter().zip(&self.papers);
        drawers.flat_map(|(drawer, papers)| {
            papers.iter().map(move |(key, value)| Record::Filed(drawer.filed(key, Some(value))))
        })
    }
}

impl Broker {
    /// Returns what the journal is to be told, if there is one. `is_continued` if events follow.
    pub(super) fn file_in(&self, order: &mut Order, filings: Vec<Filing>, is_continued: bool) -> Option<Entry> {
        filings.iter().for_each(|filing| order.cabinet.file(filing));
        self.retained_bytes.store(order.cabinet.bytes[Drawer::Retained as usize], Relaxed);
        (self.storage.is_some() && !filings.is_empty()).then_some(Entry::Filed { filings, is_continued })
    }

    /// They are kept or lost together, and reach the disk after every position so far.
    pub(crate) fn file(&self, filings: Vec<Filing>) {
        self.file_if(filings, |_, _| true);
    }

    /// The same for those that are `is_current`, given what their drawer holds now.
    pub(crate) fn file_if(&self, mut filings: Vec<Filing>, is_current: impl Fn(&Filing, &Papers) -> bool) {
        let order = &mut *self.order.lock();
        filings.retain(|filing| is_current(filing, &order.cabinet.papers[filing.drawer as usize]));
        if let Some((entry, storage)) = self.file_in(order, filings, false).zip(self.storage.as_ref()) {
            storage.log.append([entry], Pace::Free);
        }
    }

    /// Removes these retained messages, as far as they are still the ones that are kept.
    pub(crate) fn expire_retained(&self, expired: &[(&Arc<str>, &Arc<[u8]>)]) {
        let topics = expired.iter().map(|&(topic, paper)| (topic.clone(), crc32fast::hash(paper))).collect();
        match &self.replica {
            Some(replica) if self.is_serving() => replica.propose(&Motion::Expire { topics }),
            Some(_) => {}
            None => self.expire_here(topics),
        }
    }

    /// Each topic comes with the checksum of the message that is meant.
    pub(super) fn expire_here(&self, topics: Vec<(Arc<str>, u32)>) {
        let removals = topics.iter().map(|(key, _)| Filing { drawer: Drawer::Retained, key: key.clone(), value: None });
        let meant: BTreeSet<(&str, u32)> = topics.iter().map(|(topic, checksum)| (&**topic, *checksum)).collect();
        self.file_if(removals.collect(), |removal, papers| {
            papers.get(&removal.key).is_some_and(|paper| meant.contains(&(&*removal.key, crc32fast::hash(paper))))
        });
    }

    /// For a node that goes on from a snapshot.
    pub(super) fn replace_drawer(&self, drawer: Drawer, filings: impl Iterator<Item = Filing>) {
        let mut cabinet = self.order.lock().cabinet.clone();
        (cabinet.papers[drawer as usize], cabinet.bytes[drawer as usize]) = Default::default();
        filings.for_each(|filing| cabinet.file(&filing));
        let order = &mut *self.order.lock();
        std::mem::swap(&mut order.cabinet, &mut cabinet);
        self.file_in(order, Vec::new(), false);
    }

    /// What a drawer holds after the event that is returned with it.
    pub(crate) fn papers(&self, drawer: Drawer) -> (Seq, Papers) {
        let order = self.order.lock();
        (order.machine.seq(), order.cabinet.papers[drawer as usize].clone())
    }

    /// What counts against `limits.retained`.
    pub(crate) fn retained_bytes(&self) -> usize {
        self.retained_bytes.load(Relaxed)
    }
}
