//! Reads the configuration again on request, on a thread of its own.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Weak, mpsc};
use std::time::{Duration, Instant};

use super::gather;
use crate::broker::{Broker, ReloadRequest};
use crate::config::Fixed;
use crate::protocol::Reloaded;
use crate::{Config, doors};

/// How long the lanes have to let go of the old rules and lists.
const PATIENCE: Duration = Duration::from_millis(250);
const MOST_WARNINGS: usize = 20;
/// As for a lane, since rules are read recursively.
const STACK_BYTES: usize = 8 << 20;

/// Serves `requests` for as long as the broker lives. `path` is where its configuration came from.
pub(super) fn start(
    broker: Weak<Broker>,
    path: Option<PathBuf>,
    running: Fixed,
    requests: mpsc::Receiver<ReloadRequest>,
) -> io::Result<()> {
    let serve = move || {
        for request in requests {
            let Some(broker) = broker.upgrade() else { return };
            let config = match &path {
                Some(path) => Config::check(path).map_err(|error| error.to_string()),
                None => Err("error: the daemon was started without a configuration file".to_owned()),
            };
            if let Err(report) = &config {
                tracing::error!("the reload failed, and the old rules keep running\n{report}");
            }
            let outcome = config.map(|(config, mut warnings)| {
                warnings.truncate(MOST_WARNINGS);
                if !warnings.is_empty() {
                    tracing::warn!("the configuration has warnings; `harken check` shows them");
                }
                Reloaded { warnings, ..apply(&broker, &running, &config) }
            });
            let _nobody_waits = request.send(outcome);
        }
    };
    std::thread::Builder::new().name("reload".to_owned()).stack_size(STACK_BYTES).spawn(serve).map(drop)
}

pub(super) fn apply(broker: &Arc<Broker>, running: &Fixed, config: &Config) -> Reloaded {
    let (mut reloaded, ended) = broker.reload(config);
    reloaded.restart = running.differences(&config.fixed());
    let Reloaded { seq, added, changed, removed, kept, lists, restart, .. } = &reloaded;
    tracing::info!(seq, ?added, ?changed, ?removed, kept = kept.len(), ?lists, "reloaded");
    if !restart.is_empty() {
        tracing::warn!(settings = ?restart, "these settings stay as they were until the daemon is restarted");
    }
    // Whoever holds an edition last frees it, and for a long list a lane should not be the one.
    gather::<()>(broker, Instant::now() + PATIENCE, |hub, sender| {
        doors::refurnish(hub);
        hub.after_backlog(|| drop(sender));
    });
    drop(ended);
    reloaded
}
