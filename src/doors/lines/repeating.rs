//! The reliable subscriptions of a plain UDP session: their lines are numbered, split, kept, and sent again.

use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::encode::write_run;
use crate::broker::{Broker, Charge, Content, Item, Position, Session};
use crate::event::Micros;
use crate::protocol::{Envelope, Nak, write_numbered_gap, write_parts};
use crate::repair::{Numbered, Pace, Window};

/// Nothing tells the round trip, so the pace is that of a path with this one.
const ASSUMED_TRIP: Micros = Micros(20_000);
const MOST_DATAGRAMS: usize = 512;
/// A consumer asks again for what is passed over.
const MOST_NAKS: usize = 1024;

pub(super) struct Repeater {
    window: Window,
    pace: Pace,
    wanted: VecDeque<Nak>,
    /// By subscription: its deliveries so far. Fewer show that its id has been used anew.
    delivered: HashMap<Arc<str>, u64>,
    charge: Charge,
}

impl Repeater {
    pub(super) fn new(broker: &Broker) -> Self {
        let (window, wanted, delivered) = Default::default();
        Self { window, pace: Pace::new(MOST_DATAGRAMS, ASSUMED_TRIP), wanted, delivered, charge: broker.charge() }
    }

    /// Whether a datagram may go now.
    pub(super) fn admit(&mut self, now: Micros) -> bool {
        let is_admitted = self.pace.admit(now);
        self.pace.confirm(is_admitted.into());
        is_admitted
    }

    pub(super) fn latest(&self, id: &str) -> Option<u64> {
        self.window.latest(id)
    }

    /// Whether the lines that it has under this id are that subscription's, and not those of one that has ended.
    fn is_same(&self, (id, delivered, lost): &Position) -> bool {
        delivered + lost > 0 && self.delivered.get(id).is_some_and(|known| known <= delivered)
    }

    fn retain(&mut self, is_current: impl Fn(&str) -> bool) {
        self.window.retain(&is_current);
        self.delivered.retain(|id, _| is_current(id));
        self.charge.resize(self.window.bytes());
    }

    /// Forgets the subscriptions that have ended, even if a new one has the id. `positions` are the session's.
    pub(super) fn follow(&mut self, positions: &[Position]) {
        let ids: HashSet<&str> = positions.iter().filter(|own| self.is_same(own)).map(|own| &*own.0).collect();
        self.retain(|id| ids.contains(id));
    }

    pub(super) fn write(
        &mut self,
        content: &Content,
        lane_names: &[String],
        envelope: &mut Envelope,
        out: &mut Vec<u8>,
    ) {
        let Content::Delivery(label, item) = content else { return };
        let (id, count) = (&label.id, if let Item::Run(run) = item { run.count() } else { 0 });
        if self.delivered.insert(id.clone(), label.delivered + count).is_some_and(|before| before > label.delivered) {
            self.window.retain(|other| other != &**id);
        }
        let (first, mut text) = (self.window.latest(id).unwrap_or(0) + 1, Vec::new());
        let seqs = match item {
            Item::Gap(gap) => {
                write_numbered_gap(&mut text, id, first..=first, gap);
                vec![gap.first..=gap.last]
            }
            Item::Run(run) => {
                write_run(label, run, Some(first), lane_names, envelope, &mut text);
                run.deliveries().map(|delivery| delivery.seq..=delivery.seq).collect()
            }
        };
        for ((line, seqs), n) in text.split_inclusive(|&byte| byte == b'\n').zip(seqs).zip(first..) {
            write_parts(out, id, n, line);
            self.window.keep(id, Numbered { seqs, is_gap: count == 0, text: line.into() });
        }
        self.charge.resize(self.window.bytes());
    }

    pub(super) fn take_naks(&mut self, naks: Vec<Nak>, session: &Session, now: Micros) {
        for nak in naks.into_iter().take(MOST_NAKS - self.wanted.len()) {
            if self.delivered.contains_key(&*nak.id) && !session.position(&nak.id).is_some_and(|own| self.is_same(&own))
            {
                self.retain(|id| id != nak.id);
            }
            self.pace.back_off(now);
            self.wanted.push_back(Nak { last: nak.last.min(self.window.latest(&nak.id).unwrap_or(0)), ..nak });
        }
    }

    pub(super) fn is_asked(&self) -> bool {
        !self.wanted.is_empty()
    }

    /// Appends the next line that has been asked for. False if there is none.
    pub(super) fn repeat(&mut self, out: &mut Vec<u8>) -> bool {
        let Some(Nak { id, first, last }) = self.wanted.front_mut() else { return false };
        if first > last {
            self.wanted.pop_front();
        } else if let Some((through, gap)) = self.window.expired(id, *first, *last) {
            write_numbered_gap(out, id, *first..=through, &gap);
            *first = through + 1;
        } else {
            self.window.get(id, *first).into_iter().for_each(|line| write_parts(out, id, *first, line));
            *first += 1;
        }
        true
    }
}
