//! Acknowledging, pulling, durables and current values.

use std::time::{Duration, Instant};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::vigil::QUIET;
use super::{Client, ClientError, Durable};
use crate::Event;
use crate::catalogue::{Listing, Query};
use crate::protocol::{Got, Members};

#[derive(Deserialize)]
struct Pulled {
    count: u64,
}

#[derive(Deserialize)]
struct Listed {
    durables: Vec<Durable>,
}

#[derive(serde::Deserialize)]
struct Registered {
    changed: u64,
}

impl Client {
    /// Acknowledges the deliveries of a durable or a group, up to the one that has `seq`.
    ///
    /// A client that [resumes](super::ClientOptions::resume) does not wait for a connection here. It acknowledges for a
    /// durable once the daemon has sent those events again. A group's come again, to some member.
    pub async fn ack(&mut self, id: &str, seq: u64) -> Result<(), ClientError> {
        if !self.arrivals.acknowledge(id, seq) {
            return Ok(());
        }
        self.try_command::<IgnoredAny>("ACK", &json!({"id": id, "seq": seq}).to_string()).await.map(drop)
    }

    /// Asks a subscription that has `pull` for up to `max` deliveries, and waits this long for the
    /// first, an hour at most. Tells how many there are for [`next`](Self::next).
    ///
    /// For a client that [resumes](super::ClientOptions::resume), it ends early when the connection breaks, and
    /// when it is back.
    pub async fn pull(&mut self, id: &str, max: usize, wait: Duration) -> Result<u64, ClientError> {
        if self.outage.is_some() {
            return self.mend().await.map(|()| 0);
        }
        // A node that has failed must not pass for one that has nothing.
        let longest = self.vigil.as_ref().map_or(wait, |_| QUIET);
        let began = Instant::now();
        loop {
            let left = wait.saturating_sub(began.elapsed());
            let arguments = json!({"id": id, "max": max, "wait": format!("{}us", left.min(longest).as_micros())});
            let before = self.arrivals.bookmark(id).map(|mark| mark.passed);
            let sent = self.try_command("PULL", &arguments.to_string()).await?.map(|Pulled { count }| count);
            // Repeats have been left out, and if there were only those, more may be waiting.
            let passed = self.arrivals.bookmark(id).zip(before).map(|(mark, before)| mark.passed - before);
            let count = passed.or(sent).unwrap_or(0);
            if count > 0 || sent.is_none_or(|sent| sent == 0 && left <= longest) {
                return Ok(count);
            }
        }
    }

    /// The latest output for one key of a rule that has `keep_latest`. `key` has a value for each
    /// of the rule's `by` fields.
    pub async fn get(&mut self, rule: &str, key: &[&str]) -> Result<Option<Event>, ClientError> {
        let event = self.latest(rule, key).await?.event.map(|event| Event::parse(event.get())).transpose();
        event.map_err(|error| ClientError::Protocol(error.to_string()))
    }

    pub(crate) async fn latest(&mut self, rule: &str, key: &[&str]) -> Result<Got, ClientError> {
        self.command("LATEST", &json!({"rule": rule, "key": key}).to_string()).await
    }

    /// Declares types and sources, with the arguments of `REGISTER`. Tells how many were new or changed.
    ///
    /// ```no_run
    /// # async fn example(client: &mut harken::Client) -> Result<(), harken::ClientError> {
    /// client.register(&serde_json::json!({"type": "sensor.temp", "fields": {"value": "number"}})).await?;
    /// # Ok(())
    /// # }
    /// ```
    pub async fn register(&mut self, declarations: &serde_json::Value) -> Result<u64, ClientError> {
        self.command("REGISTER", &declarations.to_string()).await.map(|Registered { changed }| changed)
    }

    pub(crate) async fn catalogue(&mut self, query: &Query) -> Result<Listing, ClientError> {
        self.command("CATALOGUE", &json!(query).to_string()).await
    }

    /// The nodes of the daemon's cluster, and the members of its user's groups. An admin gets everybody's.
    pub async fn members(&mut self) -> Result<Members, ClientError> {
        self.command("MEMBERS", "").await
    }

    /// Its user's durables, by name. An admin gets everybody's.
    pub async fn durables(&mut self) -> Result<Vec<Durable>, ClientError> {
        self.command("DURABLES", "").await.map(|Listed { durables }| durables)
    }

    /// Deletes a durable. Whoever is subscribed to it gets a notice, and nothing more.
    pub async fn forget(&mut self, durable: &str) -> Result<(), ClientError> {
        self.forget_of(None, durable).await
    }

    /// An admin may name its `user`.
    pub(crate) async fn forget_of(&mut self, user: Option<&str>, durable: &str) -> Result<(), ClientError> {
        self.command::<IgnoredAny>("FORGET", &json!({"durable": durable, "user": user}).to_string()).await.map(drop)
    }
}
