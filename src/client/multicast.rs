//! Turns a region's packets into messages, for a client that has asked for multicast.

use std::sync::Arc;

use indexmap::IndexMap;

use super::arrivals::Arrivals;
use super::bookmarks::Keys;
use super::incoming::same_or_new;
use super::listening::Station;
use super::{Client, ClientError, Delivery, Gap, Message, Notice, Wrapping};
use crate::Event;
use crate::event::codec::Malformed;
use crate::protocol::Subscribed;
use crate::regions::{Note, Reader, Told};

pub(super) struct Reception {
    reader: Reader,
    /// That of the region which it has joined last.
    pub(super) station: Arc<Station>,
    /// Why that group could not be joined, until a subscription has been told.
    fault: Option<std::io::Error>,
    /// By id: the subscriptions that are to go on by multicast once they have their history.
    deferred: IndexMap<String, Keys>,
    origin: Arc<str>,
}

fn malformed(_: Malformed) -> ClientError {
    ClientError::Protocol("it sent a multicast note or packet that makes no sense".to_owned())
}

impl Reception {
    pub(super) fn take_note(&mut self, line: &[u8], arrivals: &mut Arrivals) -> Result<(), ClientError> {
        let note = serde_json::from_slice(line).map_err(|error| ClientError::Protocol(error.to_string()))?;
        let (joins, changes) =
            (matches!(note, Note::Join { .. }), matches!(note, Note::Leave { .. } | Note::Direct { .. }));
        if joins {
            self.station = Station::new();
        }
        if let Note::Start { id, .. } = &note
            && let Some(error) = self.fault.take()
        {
            let message = format!("the multicast group cannot be joined, so events come over the connection: {error}");
            arrivals.add(Message::Notice(Notice { sub: id.as_str().into(), code: "no_multicast".to_owned(), message }));
        }
        let mut state = self.station.lock();
        self.reader.take_note(note, &mut state.receiver, self.station.now()).map_err(malformed)?;
        changes.then(|| state.wake());
        drop(state);
        if joins {
            self.fault = self.station.start().err();
        }
        Ok(())
    }

    /// Reads one packet. False if it has to wait.
    pub(super) fn advance(&mut self, arrivals: &mut Arrivals) -> Result<bool, ClientError> {
        let mut outcome = Ok(());
        let tell = |sub: &Arc<str>, told: Told<'_>| {
            outcome = arrivals.tell(match told {
                Told::Event { seq, time, origin, json } => Message::Delivery(Delivery {
                    sub: sub.clone(),
                    seq: seq.0,
                    time: time.into(),
                    event: Event::from_valid(json),
                    late: false,
                    redelivered: false,
                    origin: origin.map(|site| same_or_new(&mut self.origin, site.as_bytes())),
                    wrapping: Wrapping::Parts(None),
                }),
                Told::Gap { seqs, reason } => {
                    let (sub, seqs) = (sub.clone(), Some(seqs.start().0..=seqs.end().0));
                    Message::Gap(Gap { sub, lost: None, seqs, reason: reason.to_owned() })
                }
            });
        };
        let has_read = self.reader.advance(|n| Reader::fetch(&mut self.station.lock().receiver, n), tell);
        outcome.and(has_read.map_err(malformed))
    }
}

impl Drop for Reception {
    fn drop(&mut self) {
        let mut state = self.station.lock();
        state.receiver = None;
        state.wake();
    }
}

impl Client {
    /// Takes the reply to any `SUB`.
    pub(super) fn take_grant(&mut self, line: &[u8]) {
        let Ok(Subscribed { multicast: Some(is_granted), seq, .. }) = serde_json::from_slice(line) else { return };
        let reception = self.reception.get_or_insert_with(|| {
            let (reader, fault, deferred, origin) = Default::default();
            Box::new(Reception { reader, station: Station::new(), fault, deferred, origin })
        });
        is_granted.then(|| reception.reader.expect(seq));
    }

    /// Keeps the `keys` of a subscription that is to ask again.
    pub(super) fn defer(&mut self, subscribed: &Subscribed, mut keys: Keys) {
        self.cancel_deferred(&subscribed.id);
        if let Some(reception) = self.reception.as_mut().filter(|_| subscribed.later) {
            keys.retain(|key, _| key != "since");
            keys.insert("id".to_owned(), subscribed.id.as_str().into());
            reception.deferred.insert(subscribed.id.clone(), keys);
        }
    }

    pub(super) fn cancel_deferred(&mut self, id: &str) {
        self.reception.iter_mut().for_each(|reception| _ = reception.deferred.swap_remove(id));
    }

    /// The daemon answers each when it has sent the history, so this is left until the program reads.
    #[inline]
    pub(super) fn ask_deferred(&mut self) {
        while let Some((_, keys)) = self.reception.as_mut().and_then(|reception| reception.deferred.pop()) {
            self.send_command("SUB", &serde_json::Value::from(keys).to_string());
        }
    }
}
