//! How far each subscription has got, and what a new connection must therefore ask for, leave out and own up to.

use std::sync::Arc;

use hashbrown::HashMap;
use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::{Gap, Message, Notice};
use crate::document::parse_json;
use crate::expr::Vocabulary;
use crate::protocol::{Spec, Subscribed};

pub(super) type Keys = Map<String, Value>;

/// The codes of the notices, and the reasons of the gaps, that the client makes itself.
pub(crate) const DISCONNECTED: &str = "disconnected";
pub(crate) const RECONNECTED: &str = "reconnected";
pub(crate) const RECONNECT: &str = "reconnect";
pub(crate) const RESTART: &str = "restart";
const UNSTORED: &str = "unstored";
/// The reasons of the gaps with which the daemon ends a connection.
const PARTING: [&str; 2] = ["shutdown", "disconnected"];

#[derive(Clone, Default)]
pub(super) struct Bookmarks {
    marks: IndexMap<Arc<str>, Bookmark>,
    /// What has been asked for and not yet granted, by id.
    asked: HashMap<String, Keys>,
    /// Some durable may have an acknowledgement to send.
    may_owe: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Kind {
    /// The client keeps the position.
    #[default]
    Plain,
    Current,
    Durable,
    Group,
}

#[derive(Clone, Default)]
pub(super) struct Bookmark {
    keys: Keys,
    kind: Kind,
    pub(super) is_paused: bool,
    /// The daemon has yet to grant it on this connection.
    is_lapsed: bool,
    /// Nothing more counts on this connection, since something before it never came, and the next will bring that.
    is_torn: bool,
    has_journal: bool,
    epoch: String,
    /// Everything up to here has arrived, as a delivery or in a gap.
    seq: u64,
    /// Its keys hold from here. That is beyond `seq` if it replaced one that had deliveries waiting.
    began: u64,
    /// What `seq` was when this connection began, in the same epoch.
    had: u64,
    /// The highest `seq` that any earlier connection brought, in any epoch.
    stale: u64,
    /// The highest that this connection has brought.
    reached: u64,
    /// How far the program has acknowledged, and how far this connection's daemon knows that.
    acknowledged: u64,
    told: u64,
    /// Deliveries that were passed on: all, and those before the open batch.
    pub(super) passed: u64,
    batched: u64,
}

fn has(keys: &Keys, key: &str) -> bool {
    keys.get(key).is_some_and(|value| !matches!(value, Value::Null | Value::Bool(false)))
}

impl Bookmark {
    fn is_named(&self) -> bool {
        matches!(self.kind, Kind::Durable | Kind::Group)
    }

    /// Whether the daemon holds state for it that ends with the connection.
    fn has_shape(&self) -> bool {
        let item = parse_json(Value::from(self.keys.clone()).to_string().as_bytes());
        let spec = item.ok().and_then(|item| Spec::read(&item, &Vocabulary::new(usize::MAX, None)).ok());
        spec.is_some_and(|spec| spec.rule.correlation.is_some())
    }

    /// The arguments of `SUB` on a new connection: those that go on from the journal, if any, and those that do not.
    pub(super) fn requests(&self, has_journal: bool) -> (Option<Keys>, Keys) {
        let mut plain = self.keys.clone();
        plain.retain(|key, _| key != "since" && key != "epoch");
        // A durable that exists ignores `since`. One that a crash has undone begins there again.
        let since = match self.kind {
            Kind::Plain => Some(self.seq.max(self.began)),
            Kind::Durable | Kind::Group => Some(self.acknowledged.max(self.began)),
            Kind::Current => None,
        };
        let resumed = since.filter(|_| has_journal).map(|since| {
            let position = [("since".to_owned(), since.into()), ("epoch".to_owned(), self.epoch.as_str().into())];
            plain.clone().into_iter().chain(position).collect()
        });
        (resumed, plain)
    }

    /// Takes the reply on a new connection, and tells the program where it stands.
    fn renew(&mut self, sub: &Arc<str>, now: &Subscribed, has_journal: bool) -> Vec<Message> {
        let (last, start, is_same) = (self.seq, now.seq.0, now.epoch == self.epoch);
        let gap = |reason: &str, seqs| Some(Gap { sub: sub.clone(), lost: None, seqs, reason: reason.to_owned() });
        let is_kept = self.is_named() && has_journal;
        let (message, missed) = match () {
            () if !is_same => {
                ("gap: the daemon has restarted, and any events in between were missed".to_owned(), gap(RESTART, None))
            }
            () if start > last && !is_kept => (
                format!("gap: events from seq {} to {start} may have been missed", last + 1),
                gap(RECONNECT, Some(last + 1..=start)),
            ),
            () if self.has_shape() => ("gap: matches that were pending are lost".to_owned(), gap(RECONNECT, None)),
            () if let Some(end) = now.unstored => (
                format!("gap: events from seq {} to {} may not have been stored ([journal] where)", start + 1, end.0),
                None,
            ),
            () if now.linked && !is_kept => {
                ("gap: events of other sites may have been missed".to_owned(), gap(RECONNECT, None))
            }
            () if has_journal => (format!("going on after seq {start}"), None),
            () => ("nothing was missed".to_owned(), None),
        };
        let gaps = [missed, now.unstored.and_then(|end| gap(UNSTORED, Some(start + 1..=end.0)))];
        (self.stale, self.had) = (self.stale.max(last), if is_same { last } else { 0 });
        self.acknowledged = if is_same { self.acknowledged } else { 0 };
        (self.seq, self.began, self.reached, self.told) = (self.had.max(start), start, start, start);
        (self.epoch, self.has_journal, self.is_lapsed, self.is_torn) = (now.epoch.clone(), has_journal, false, false);
        let notice = Notice { sub: sub.clone(), code: RECONNECTED.to_owned(), message };
        std::iter::once(Message::Notice(notice)).chain(gaps.into_iter().flatten().map(Message::Gap)).collect()
    }

    /// Notes that this connection has got to `seq`. False if an earlier one brought that to a durable.
    fn reach(&mut self, seq: u64) -> bool {
        (self.seq, self.reached) = (self.seq.max(seq), self.reached.max(seq));
        self.kind != Kind::Durable || seq > self.had
    }

    /// Whether the daemon can be sent an acknowledgement now. `is_waiting` tells whether the program has yet to
    /// take something up to `seq`, which an acknowledgement from before a reconnection must not cover.
    pub(super) fn acknowledge(&mut self, seq: u64, is_waiting: impl FnOnce() -> bool) -> bool {
        let is_current = seq > self.stale || (seq <= self.reached && !is_waiting());
        if self.kind == Kind::Durable && seq <= self.seq && (is_current || seq <= self.had) {
            self.acknowledged = self.acknowledged.max(seq);
            self.told = if is_current { self.told.max(seq) } else { self.told };
        }
        is_current
    }
}

impl Bookmarks {
    pub(super) fn get(&mut self, id: &str) -> Option<&mut Bookmark> {
        self.may_owe = true;
        self.marks.get_mut(id)
    }

    pub(super) fn has(&self, id: &str) -> bool {
        self.marks.contains_key(id)
    }

    pub(super) fn ids(&self) -> Vec<Arc<str>> {
        self.marks.keys().cloned().collect()
    }

    pub(super) fn remove(&mut self, id: &str) -> bool {
        self.marks.shift_remove(id).is_some()
    }

    /// Before `SUB` is sent. The bookmark is made when the reply is read, so the call can be cancelled.
    pub(super) fn ask(&mut self, keys: &Keys) {
        if let Some(id) = keys.get("id").or(keys.get("name")) {
            self.asked.insert(id.as_str().map_or_else(|| id.to_string(), str::to_owned), keys.clone());
        }
    }

    pub(super) fn withdraw_requests(&mut self) {
        self.asked.clear();
    }

    /// The same subscriptions, for a connection that has none of them yet.
    pub(super) fn lapsed(&self) -> Self {
        let mut marks = self.marks.clone();
        marks.values_mut().for_each(|mark| mark.is_lapsed = true);
        Self { marks, asked: self.asked.clone(), may_owe: true }
    }

    /// Takes over what the program has acknowledged while a new connection was being made.
    pub(super) fn inherit(&mut self, old: &Self) {
        for (id, mark) in &mut self.marks {
            if let Some(old) = old.marks.get(id).filter(|old| old.epoch == mark.epoch) {
                mark.acknowledged = mark.acknowledged.max(old.acknowledged);
            }
        }
    }

    /// Takes the reply to a command, and returns what the program is to be told.
    pub(super) fn answered(&mut self, verb: &str, line: &[u8], has_journal: bool) -> Vec<Message> {
        let id = || serde_json::from_slice::<Value>(line).ok().and_then(|reply| Some(reply["id"].as_str()?.to_owned()));
        match verb {
            "SUB" if let Ok(now) = serde_json::from_slice(line) => return self.granted(&now, has_journal),
            "UNSUB" if let Some(id) = id() => _ = self.remove(&id),
            "PAUSE" | "RESUME" if let Some(mark) = id().and_then(|id| self.marks.get_mut(&*id)) => {
                mark.is_paused = verb == "PAUSE";
            }
            _ => {}
        }
        Vec::new()
    }

    fn granted(&mut self, now: &Subscribed, has_journal: bool) -> Vec<Message> {
        let (sub, start): (Arc<str>, _) = (now.id.as_str().into(), now.seq.0);
        if let Some(mark) = self.marks.get_mut(&sub).filter(|mark| mark.is_lapsed) {
            return mark.renew(&sub, now, has_journal);
        }
        let Some(keys) = self.asked.remove(&now.id) else { return Vec::new() };
        let kinds = [("group", Kind::Group), ("durable", Kind::Durable), ("current", Kind::Current)];
        // A broadcast's member has a position of its own.
        let mut kinds = kinds.into_iter().skip(has(&keys, "broadcast").into());
        let kind = kinds.find(|kind| has(&keys, kind.0)).map_or(Kind::Plain, |kind| kind.1);
        let old = self.marks.get(&sub);
        let is_paused = old.is_some_and(|old| old.is_paused);
        let held = old.filter(|old| is_paused || ["pull", "batch", "multicast"].iter().any(|key| has(&old.keys, key)));
        let (seq, epoch) = (held.map_or(start, |old| old.seq.min(start)), now.epoch.clone());
        let mark = Bookmark { keys, kind, is_paused, epoch, seq, began: start, reached: start, ..Bookmark::default() };
        self.marks.insert(sub, Bookmark { has_journal, ..mark });
        Vec::new()
    }

    /// Follows a message that has arrived. False if the program is not to have it.
    pub(super) fn review(&mut self, message: &mut Message) -> bool {
        let Some(mark) = self.marks.get_mut(message.sub()) else { return true };
        self.may_owe |= mark.acknowledged > mark.told;
        match message {
            // Subscribing again would take the durable back, or make it anew.
            Message::Notice(notice) if notice.code.starts_with("durable_") => self.remove(&notice.sub),
            Message::Notice(_) => true,
            _ if mark.is_torn => false,
            Message::Delivery(delivery) => {
                delivery.redelivered |= mark.kind != Kind::Plain && delivery.seq <= mark.had;
                let is_new = mark.reach(delivery.seq);
                mark.passed += u64::from(is_new);
                is_new
            }
            // What the daemon could not send before it closed is still in the journal.
            Message::Gap(gap) if mark.has_journal && PARTING.contains(&&*gap.reason) => {
                mark.is_torn = true;
                false
            }
            Message::Gap(Gap { seqs: Some(seqs), .. }) => mark.reach(*seqs.end()),
            Message::Gap(_) => true,
            Message::Batch(batch) => {
                let count = mark.passed - std::mem::replace(&mut mark.batched, mark.passed);
                std::mem::replace(&mut batch.count, count) == 0 || count > 0
            }
        }
    }

    /// Whether some durable's acknowledgement waits for the daemon to send those events again.
    pub(super) fn is_in_arrears(&self) -> bool {
        self.marks.values().any(|mark| mark.acknowledged > mark.told)
    }

    /// The acknowledgements that had to wait, as far as this connection can take them now.
    pub(super) fn take_due(&mut self) -> Vec<(Arc<str>, u64)> {
        if !std::mem::take(&mut self.may_owe) {
            return Vec::new();
        }
        let due = self.marks.iter_mut().filter_map(|(id, mark)| {
            let seq = mark.acknowledged.min(mark.reached);
            (seq > mark.told).then(|| {
                mark.told = seq;
                (id.clone(), seq)
            })
        });
        due.collect()
    }
}
