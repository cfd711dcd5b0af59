//! Takes a client's subscriptions over to a new connection when the old one breaks.

use std::pin::Pin;
use std::sync::{Mutex, PoisonError};

use serde_json::{Value, json};

use super::bookmarks::{Bookmarks, DISCONNECTED, Keys};
use super::dialling::redial;
use super::{Client, ClientError, Gap, Message, Notice};

type Attempt = Pin<Box<dyn Future<Output = Result<Client, ClientError>> + Send>>;

/// The time between two connections. It holds the attempt, so that a call which is cancelled
/// again and again still gets there. The mutex only keeps the client `Sync`.
#[derive(Default)]
pub(super) struct Outage(Mutex<Option<Attempt>>);

impl Outage {
    fn attempt(&mut self) -> &mut Option<Attempt> {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ClientError {
    pub(super) fn is_unavailable(&self) -> bool {
        matches!(self, Self::Refused { code, .. } if code == "unavailable")
    }

    /// Whether a command has failed because its connection has.
    pub(super) fn is_break(&self) -> bool {
        match self {
            Self::Refused { code, .. } => code == "overflow" || code == "timeout" || self.is_unavailable(),
            other => matches!(other, Self::Io(_) | Self::Closed | Self::Tls(_)),
        }
    }
}

impl Client {
    pub(super) fn resumes(&self) -> bool {
        self.arrivals.bookmarks.is_some()
    }

    /// Begins an outage, and tells each subscription. Returns `error` if the client does not resume.
    pub(super) fn break_off(&mut self, error: ClientError) -> Result<(), ClientError> {
        if !self.resumes() {
            return Err(error);
        }
        if self.outage.is_none() {
            self.outage = Some(Outage::default());
            for sub in self.arrivals.bookmarks.iter().flat_map(|bookmarks| bookmarks.ids()).collect::<Vec<_>>() {
                self.arrivals.add(Message::Notice(Notice {
                    sub,
                    code: DISCONNECTED.into(),
                    message: error.to_string(),
                }));
            }
        }
        Ok(())
    }

    /// Does what the messages so far call for. No command may be waiting for its reply.
    pub(super) fn keep_up(&mut self) {
        let Some(bookmarks) = self.arrivals.bookmarks.as_mut().filter(|_| self.outage.is_none()) else { return };
        for (id, seq) in bookmarks.take_due() {
            self.send_command("ACK", &json!({"id": &*id, "seq": seq}).to_string());
        }
    }

    /// Ends an outage, if there is one. Safe to cancel. After an error the next call tries again.
    pub(super) async fn mend(&mut self) -> Result<(), ClientError> {
        let (Some(outage), Some(addresses)) = (&mut self.outage, &self.addresses) else { return Ok(()) };
        let bookmarks = &self.arrivals.bookmarks;
        let begin = || -> Attempt {
            Box::pin(redial(addresses.next(), self.options.clone(), bookmarks.as_deref().map(Bookmarks::lapsed)))
        };
        let outcome = outage.attempt().get_or_insert_with(begin).await;
        *outage.attempt() = None;
        let mut fresh = outcome?;
        if !self.hand_outbox_to(&mut fresh)? {
            fresh.doubtful = self.outbox.as_ref().map_or(self.unsynced(), |outbox| outbox.unconfirmed());
            fresh.rejections = std::mem::take(&mut self.rejections);
        }
        (fresh.doubtful, fresh.ids_chosen) = (fresh.doubtful + self.doubtful, self.ids_chosen);
        fresh.arrivals.follow(&mut self.arrivals);
        fresh.quench = self.quench.take();
        *self = fresh;
        Ok(())
    }

    /// Ends a subscription during an outage. False if there is no outage, or no such subscription.
    pub(super) fn give_up(&mut self, id: &str) -> bool {
        let Some((outage, bookmarks)) = self.outage.as_mut().zip(self.arrivals.bookmarks.as_mut()) else {
            return false;
        };
        let is_known = bookmarks.remove(id);
        if is_known {
            *outage.attempt() = None;
            self.arrivals.add(Message::Gap(Gap {
                sub: id.into(),
                lost: None,
                seqs: None,
                reason: "unsubscribed".into(),
            }));
        }
        is_known
    }

    /// On a new connection, subscribes as an old one had.
    pub(super) async fn restore(&mut self, bookmarks: Bookmarks) -> Result<(), ClientError> {
        let (ids, has_journal) = (bookmarks.ids(), self.has_journal());
        self.arrivals.bookmarks = Some(Box::new(bookmarks));
        for id in &ids {
            let Some(mark) = self.arrivals.bookmark(id) else { continue };
            let ((resumed, plain), is_paused) = (mark.requests(has_journal), mark.is_paused);
            if let Some(keys) = resumed {
                match self.subscribe_again(id, keys, is_paused).await {
                    // It has a shape, or the journal is another one.
                    Err(ClientError::Refused { code, .. }) if code == "bad_rule" || code == "wrong_epoch" => {}
                    Err(error) => return Err(error),
                    Ok(()) => continue,
                }
            }
            self.subscribe_again(id, plain, is_paused).await.map_err(|error| match error {
                ClientError::Refused { code, message } if ids.len() > 1 => {
                    ClientError::Refused { code, message: format!("subscription `{id}`: {message}") }
                }
                other => other,
            })?;
        }
        Ok(())
    }

    async fn subscribe_again(&mut self, id: &str, mut keys: Keys, is_paused: bool) -> Result<(), ClientError> {
        if is_paused {
            keys.remove("multicast");
            // In one write, so that next to nothing is delivered in between.
            self.send_command("SUB", &Value::from(keys).to_string());
            self.send_command("PAUSE", &json!({"id": id}).to_string());
            let (subscribed, paused) = (self.next_answer().await?, self.next_answer().await?);
            return subscribed.and(paused).map(drop);
        }
        let granted = self.ask("SUB", &json!(keys).to_string()).await?;
        self.defer(&granted, keys);
        Ok(())
    }
}
