//! A supplier that runs rules itself, and sends only their output.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::{Mutex, MutexGuard, Notify};
use tokio::task::JoinHandle;

use super::publishable::Seal;
use super::{Client, ClientError, Publishable, Synced};
use crate::offline::Live;
use crate::{Config, EventError};

/// A client with rules in front of it, from [`Client::with_rules`].
///
/// Events go through the configuration's extractions and rules as they are published. The daemon is sent the
/// matches, and the events that named filters pass, each once. A task fires the timers and sends their output
/// while the program does nothing. If that fails, the next call gets the error.
///
/// End it with [`finish`](Self::finish) or [`drain`](Self::drain). Dropping it discards what is not yet written.
pub struct Source {
    shared: Arc<Shared>,
    timers: JoinHandle<()>,
}

struct Shared {
    state: Mutex<State>,
    /// There is output to write, or an earlier timer.
    changed: Notify,
}

struct State {
    client: Client,
    rules: Live,
    /// When the task will next look.
    alarm: Option<Instant>,
    failure: Option<ClientError>,
}

impl Client {
    /// Puts the extractions and rules of `config` in front of this client. They start now, on the clock of this
    /// machine. It must be called within a Tokio runtime.
    pub fn with_rules(self, config: &Config) -> Source {
        let rules = Live::new(config, self.name());
        let state = Mutex::new(State { client: self, rules, alarm: None, failure: None });
        let shared = Arc::new(Shared { state, changed: Notify::new() });
        Source { timers: tokio::spawn(keep_time(shared.clone())), shared }
    }
}

async fn keep_time(shared: Arc<Shared>) {
    loop {
        let mut state = shared.state.lock().await;
        // Until the program has heard of a failure, output would only pile up.
        if state.failure.is_none() {
            state.rules.advance();
            state.failure = state.write().await.err();
        }
        let alarm = state.rules.next_timer().filter(|_| state.failure.is_none());
        state.alarm = alarm;
        drop(state);
        match alarm {
            Some(alarm) => _ = tokio::time::timeout_at(alarm.into(), shared.changed.notified()).await,
            None => shared.changed.notified().await,
        }
    }
}

impl State {
    /// Passes the rules' output to the client. Safe to cancel.
    async fn forward(&mut self) -> Result<(), ClientError> {
        while self.rules.has_output() {
            self.client.make_room().await?;
            let output = self.rules.pop();
            let wanted = output.as_ref().and_then(|event| self.client.screen(event.as_ref()));
            if wanted.is_some_and(|json| self.client.enqueue(&json)) {
                self.client.flush().await?;
            }
        }
        Ok(())
    }

    async fn write(&mut self) -> Result<(), ClientError> {
        self.forward().await?;
        self.client.flush().await
    }

    async fn sync(&mut self) -> Result<Synced, ClientError> {
        self.rules.advance();
        self.forward().await?;
        self.client.sync().await
    }
}

impl Source {
    async fn state(&self) -> Result<MutexGuard<'_, State>, ClientError> {
        let mut state = self.shared.state.lock().await;
        let Some(failure) = state.failure.take() else { return Ok(state) };
        self.shared.changed.notify_one();
        Err(failure)
    }

    /// Gives the rules an event. Their output is written without a further call.
    ///
    /// [`ClientError::Event`] means that the event is no object, or breaks the configuration's limits or declarations.
    pub async fn publish<T: Publishable + ?Sized>(&mut self, event: &T) -> Result<(), ClientError> {
        let json = event.to_line(Seal)?;
        let mut state = self.state().await?;
        state.rules.push(&json).map_err(EventError::new)?;
        state.rules.advance();
        let is_sooner = state.rules.next_timer().is_some_and(|timer| state.alarm.is_none_or(|alarm| timer < alarm));
        if is_sooner || state.rules.has_output() {
            self.shared.changed.notify_one();
        }
        state.forward().await
    }

    /// As [`Client::sync`], for the output so far. The counts are of outputs.
    pub async fn sync(&mut self) -> Result<Synced, ClientError> {
        self.state().await?.sync().await
    }

    /// Stops the clock, as `harken replay` does, and confirms the output. Open windows give nothing.
    pub async fn finish(mut self) -> Result<Synced, ClientError> {
        self.sync().await
    }

    /// Lets every pending timer fire first, as `harken replay --drain` does. Ticks and idle periods just end.
    pub async fn drain(self) -> Result<Synced, ClientError> {
        let mut state = self.state().await?;
        state.rules.drain();
        state.sync().await
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        self.timers.abort();
    }
}
