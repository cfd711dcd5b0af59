//! The settings that a running daemon cannot change.

use super::{Config, Journal, Lanes, Limits, Listener, Network};

#[derive(Clone, Debug)]
pub(crate) struct Fixed {
    listeners: Vec<Listener>,
    lanes: Lanes,
    limits: Limits,
    lock_memory: bool,
    journal: Journal,
    /// The fingerprint of `[cluster]`.
    cluster: Option<u64>,
    site: Option<String>,
    /// With the name of its lane.
    multicast: Option<(Network, String)>,
}

impl Config {
    pub(crate) fn fixed(&self) -> Fixed {
        let (listeners, lanes) = (self.listeners.clone(), self.lanes.clone());
        let (journal, cluster) = (self.journal.clone(), self.cluster.as_ref().map(|cluster| cluster.fingerprint));
        Fixed {
            listeners,
            lanes,
            limits: self.limits,
            lock_memory: self.lock_memory,
            journal,
            cluster,
            site: self.site.clone(),
            multicast: self.multicast.as_ref().map(|own| (own.network.clone(), self.lanes[own.lane].name.clone())),
        }
    }
}

impl Fixed {
    /// The names of the settings that `other` has otherwise.
    pub(crate) fn differences(&self, other: &Self) -> Vec<String> {
        let mut names = Vec::new();
        for (own, other) in [(self, other), (other, self)] {
            let has = |listener: &Listener| {
                other.listeners.iter().any(|found| {
                    (&found.endpoint, found.dialect) == (&listener.endpoint, listener.dialect)
                        && other.lanes[found.lane].name == own.lanes[listener.lane].name
                })
            };
            let listeners = own.listeners.iter().filter(|listener| !has(listener));
            names.extend(listeners.map(|listener| format!("listen {}", listener.address())));
            let lanes = own.lanes.iter().filter(|(_, lane)| other.lanes.iter().all(|found| found.1 != *lane));
            names.extend(lanes.map(|(_, lane)| format!("lane.{}", lane.name)));
        }
        let limits = self.limits.values().into_iter().zip(other.limits.values()).zip(Limits::KEYS);
        names.extend(limits.filter(|((own, other), _)| own != other).map(|(_, key)| format!("limits.{key}")));
        names.extend((self.lock_memory != other.lock_memory).then(|| "lock_memory".to_owned()));
        names.extend(self.journal.differences(&other.journal).map(|key| format!("journal.{key}")));
        names.extend((self.cluster != other.cluster).then(|| "cluster".to_owned()));
        names.extend((self.site != other.site).then(|| "site".to_owned()));
        names.extend((self.multicast != other.multicast).then(|| "multicast".to_owned()));
        names.sort();
        names.dedup();
        names
    }
}
