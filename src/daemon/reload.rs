//! Reads the configuration again on request, on a thread of its own.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use serde_json::json;

use super::gather;
use crate::actions::Actions;
use crate::broker::{Broker, ReloadRequest};
use crate::config::actions::Action;
use crate::config::{Fixed, Purpose};
use crate::federation::Federation;
use crate::multicast::Multicast;
use crate::protocol::{ErrorCode, Failure, Reloaded};
use crate::{Config, doors};

/// How long the lanes have to let go of the old rules and lists.
const PATIENCE: Duration = Duration::from_millis(250);
const MOST_WARNINGS: usize = 20;
const MOST_NAMED: usize = 100;
/// As for a lane, since rules are read recursively.
const STACK_BYTES: usize = 8 << 20;

pub(super) struct Reloader {
    /// Where the configuration came from.
    path: Option<PathBuf>,
    running: Fixed,
    /// Held for all of a reload.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    actions: Actions,
    /// Those of the files, as they were last read.
    configured: Vec<Arc<Action>>,
    /// It has been said that those have other rules than the cluster.
    has_warned: bool,
    federation: Option<Arc<Federation>>,
    multicast: Option<Arc<Multicast>>,
}

impl State {
    /// Has the actions run under the rules in force.
    fn fit_actions(&mut self, broker: &Arc<Broker>) {
        self.actions.prepare(broker, &self.configured, &broker.edition());
        self.actions.settle(broker, &self.configured);
    }
}

impl Reloader {
    pub(super) fn new(config: &Config) -> Self {
        Self { path: config.path.clone(), running: config.fixed(), state: Mutex::default() }
    }

    /// Serves `requests` for as long as the broker lives.
    pub(super) fn serve(
        self: &Arc<Self>,
        broker: &Arc<Broker>,
        requests: mpsc::Receiver<ReloadRequest>,
    ) -> io::Result<()> {
        let (reloader, broker) = (Arc::downgrade(self), Arc::downgrade(broker));
        let serve = move || {
            for request in requests {
                let Some((reloader, broker)) = reloader.upgrade().zip(broker.upgrade()) else { return };
                let ReloadRequest::Files(request) = request else {
                    reloader.follow(&broker);
                    continue;
                };
                let read = reloader.read().map_err(|report| Failure::new(ErrorCode::BadConfig, report));
                let outcome =
                    read.and_then(|(config, warnings)| Ok(Reloaded { warnings, ..reloader.apply(&broker, &config)? }));
                if let Err(Failure { code, message: report, .. }) = &outcome {
                    let fate =
                        if *code == ErrorCode::Unavailable { "in part" } else { "and the old rules keep running" };
                    tracing::error!("the reload failed, {fate}\n{report}");
                    broker.bulletin("reload.failed", broker.lanes.normal(), || []);
                }
                let _nobody_waits = request.send(outcome);
            }
        };
        std::thread::Builder::new().name("reload".to_owned()).stack_size(STACK_BYTES).spawn(serve).map(drop)
    }

    fn read(&self) -> Result<(Config, Vec<String>), String> {
        let path = self.path.as_ref().ok_or("error: the daemon was started without a configuration file")?;
        let (config, mut warnings) = Config::check(path, Purpose::Serving).map_err(|error| error.to_string())?;
        warnings.truncate(MOST_WARNINGS);
        if !warnings.is_empty() {
            tracing::warn!("the configuration has warnings; `harken check` shows them");
        }
        Ok((config, warnings))
    }

    /// For a broker that has `config` already.
    pub(super) fn start_actions(&self, broker: &Arc<Broker>, config: &Config) -> io::Result<()> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.actions.provide(&config.actions)?;
        state.configured.clone_from(&config.actions);
        state.fit_actions(broker);
        Ok(())
    }

    /// These two follow each reload from now on.
    pub(super) fn keep(&self, federation: Arc<Federation>, multicast: Option<Arc<Multicast>>) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        (state.federation, state.multicast) = (Some(federation), multicast);
    }

    /// For a node whose standing or whose rules have changed.
    fn follow(&self, broker: &Arc<Broker>) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.fit_actions(broker);
        if broker.is_serving() {
            let differs = broker.cluster_status().is_some_and(|status| status.rules_differ);
            if !std::mem::replace(&mut state.has_warned, differs) && differs {
                tracing::warn!(
                    "this node's files have other rules than the cluster, and it follows the cluster; a reload here would put them in force on all nodes"
                );
            }
        }
    }

    pub(super) fn apply(&self, broker: &Arc<Broker>, config: &Config) -> Result<Reloaded, Failure> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.configured.clone_from(&config.actions);
        let actions = &mut state.actions;
        let provided =
            actions.provide(&config.actions).inspect_err(|error| tracing::error!(%error, "actions have no thread"));
        let (reloaded, ended) = broker.reload(config, |edition| actions.prepare(broker, &config.actions, edition));
        // A node's actions were prepared for rules that its cluster may not have taken.
        if broker.is_node() {
            state.fit_actions(broker)
        } else {
            actions.settle(broker, &config.actions)
        }
        let mut reloaded = reloaded?;
        reloaded.restart = self.running.differences(&config.fixed());
        reloaded.restart.extend(provided.is_err().then(|| "action".to_owned()));
        state.multicast.iter().for_each(|multicast| multicast.follow(config.multicast.as_ref()));
        if let Some(Err(error)) = state.federation.as_ref().map(|federation| federation.follow(&config.links)) {
            tracing::error!(%error, "links have no thread");
            reloaded.restart.push("link".to_owned());
        }
        let Reloaded { seq, added, changed, removed, kept, lists, restart, .. } = &reloaded;
        tracing::info!(seq, ?added, ?changed, ?removed, kept = kept.len(), ?lists, "reloaded");
        broker.bulletin("reloaded", broker.lanes.normal(), || {
            // A list of thousands would outgrow an event.
            let some = |names: &[String]| names[..names.len().min(MOST_NAMED)].to_vec();
            [json!({"added": some(added), "changed": some(changed), "removed": some(removed), "lists": some(lists), "restart": some(restart)})]
        });
        if !restart.is_empty() {
            tracing::warn!(settings = ?restart, "these settings stay as they were until the daemon is restarted");
        }
        // Whoever holds an edition last frees it, and for a long list a lane should not be the one.
        gather::<()>(broker, Instant::now() + PATIENCE, |hub, sender| {
            doors::refurnish(hub);
            hub.after_backlog(|| drop(sender));
        });
        drop(ended);
        Ok(reloaded)
    }
}
