//! Notices that a daemon has stopped answering, for a client that has another to go to.
//!
//! A machine that is cut off or frozen closes no connection.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::{Client, ClientError};
use crate::document::parse_json;

/// After this long without a line the daemon is sent `PING`.
pub(super) const QUIET: Duration = Duration::from_secs(1);
/// How long it has to say anything at all once it has been sent a command. A node that is out of step says so sooner.
pub(super) const PATIENCE: Duration = Duration::from_secs(3);
const LONGEST_RELOAD: Duration = Duration::from_secs(60);
/// The program may not have been reading, so the client looks for this much longer before it gives up.
const LAST_LOOK: Duration = Duration::from_millis(100);

pub(super) struct Vigil {
    /// When the daemon last said something, or was sent a command while it owed no reply.
    since: Instant,
    has_heard: bool,
    /// How long the commands that are unanswered may rightly wait.
    allowance: Duration,
    last_look: Option<Instant>,
}

impl Vigil {
    pub(super) fn new() -> Self {
        Self { since: Instant::now(), has_heard: false, allowance: Duration::ZERO, last_look: None }
    }

    #[inline]
    pub(super) fn note_line(&mut self) {
        self.has_heard = true;
    }

    /// `is_first` if the daemon owes no other reply.
    pub(super) fn note_command(&mut self, verb: &str, arguments: &str, is_first: bool) {
        let wait = || parse_json(arguments.as_bytes()).ok()?.member("wait")?.duration().ok();
        let own = match verb {
            "RELOAD" => LONGEST_RELOAD,
            "SYNC" | "PULL" => wait().unwrap_or_default(),
            _ => Duration::ZERO,
        };
        self.has_heard |= is_first;
        self.allowance = if is_first { own } else { self.allowance.max(own) };
    }
}

impl Client {
    /// Waits until something has been read or written, or for a short while. Safe to cancel.
    pub(super) async fn exchange(&mut self) -> Result<(), ClientError> {
        let Some(vigil) = &mut self.vigil else { return self.wait().await };
        let now = Instant::now();
        if std::mem::take(&mut vigil.has_heard) {
            (vigil.since, vigil.last_look) = (now, None);
        }
        let until = if self.unanswered == 0 {
            let due = vigil.since + QUIET;
            (due <= now).then(|| self.send_command("PING", ""));
            due
        } else if now < vigil.since + PATIENCE + vigil.allowance {
            vigil.since + PATIENCE + vigil.allowance
        } else {
            let end = *vigil.last_look.get_or_insert(now + LAST_LOOK);
            (now < end).then_some(end).ok_or(ClientError::Io(std::io::ErrorKind::TimedOut.into()))?
        };
        timeout_at(until, self.wait()).await.unwrap_or(Ok(()))
    }

    async fn wait(&mut self) -> Result<(), ClientError> {
        let Some(reception) = &self.reception else { return self.channel.exchange().await };
        tokio::select! {
            biased;
            outcome = self.channel.exchange() => outcome,
            () = reception.station.news.notified() => Ok(()),
        }
    }
}
