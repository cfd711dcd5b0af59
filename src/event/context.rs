//! What the daemon knows about an event, apart from its bytes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Micros, Timestamp};

/// An event's place in the one order, from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Seq(pub(crate) u64);

impl Seq {
    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }

    pub(crate) fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

/// A lane's position among the configured ones, the most urgent first. So the least is the highest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LaneId(pub(crate) u8);

impl LaneId {
    pub(crate) fn index(self) -> usize {
        self.0.into()
    }
}

/// Who sent an event.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Supplier {
    /// The name given in `HELLO`.
    pub(crate) name: Option<String>,
    /// The IP address.
    pub(crate) peer: Option<String>,
    /// The user that it acts as.
    pub(crate) user: Option<String>,
    /// Its events are MQTT messages, and its name is a client identifier.
    pub(crate) is_mqtt: bool,
    /// `None` unless its events have come over a link.
    pub(crate) origin: Option<Arc<Provenance>>,
}

/// Tells a site from all others, whatever they are called. It changes with the site's epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SiteId(pub(crate) u64);

/// Where events of another site are from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Provenance {
    pub(crate) site: String,
    /// The default where only the name has been kept.
    pub(crate) trail: Trail,
}

/// What links need to know of one slice of another site's events, in order to pass them on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Trail {
    pub(crate) site: SiteId,
    /// These two are as they were there.
    pub(crate) lane: String,
    pub(crate) seqs: Vec<Seq>,
    /// The neighbour that has brought them.
    pub(crate) via: SiteId,
    /// At how many sites in a row rules have made them of others.
    pub(crate) generation: u8,
    /// Wanted events before them may have been left out on the way.
    pub(crate) is_narrowed: bool,
}

/// A [`Supplier`] as it lies in a stored record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sender<'a> {
    pub(crate) name: Option<&'a str>,
    pub(crate) peer: Option<&'a str>,
    pub(crate) user: Option<&'a str>,
    pub(crate) is_mqtt: bool,
    pub(crate) origin: Option<&'a str>,
}

impl Timestamp {
    /// It stays far from overflow, whatever is added next.
    pub(crate) fn plus(self, length: Micros) -> Self {
        Self(self.0.saturating_add(length.0).min(i64::MAX / 8))
    }
}

impl Supplier {
    /// The supplier of matches, and of events that are read from a file.
    pub(crate) const NOBODY: &'static Self = &Self { name: None, peer: None, user: None, is_mqtt: false, origin: None };

    /// From its name, its address, its user and its origin.
    pub(crate) fn named([name, peer, user, origin]: [Option<String>; 4]) -> Self {
        let origin = origin.map(|site| Arc::new(Provenance { site, trail: Trail::default() }));
        Self { name, peer, user, is_mqtt: false, origin }
    }

    pub(crate) fn sender(&self) -> Sender<'_> {
        Sender {
            name: self.name.as_deref(),
            peer: self.peer.as_deref(),
            user: self.user.as_deref(),
            is_mqtt: self.is_mqtt,
            origin: self.origin(),
        }
    }

    /// The name of its site, if that is another.
    #[inline]
    pub(crate) fn origin(&self) -> Option<&str> {
        Some(&self.origin.as_ref()?.site)
    }

    #[inline]
    pub(crate) fn trail(&self) -> Option<&Trail> {
        Some(&self.origin.as_ref()?.trail)
    }

    /// A copy for one event, which keeps nothing of its slice alive.
    pub(crate) fn kept(&self) -> Self {
        self.sender().into()
    }
}

impl From<Sender<'_>> for Supplier {
    fn from(Sender { name, peer, user, is_mqtt, origin }: Sender<'_>) -> Self {
        Self { is_mqtt, ..Self::named([name, peer, user, origin].map(|text| text.map(str::to_owned))) }
    }
}

/// The values of an event's `$` fields.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Context<'a> {
    pub(crate) seq: Seq,
    pub(crate) time: Timestamp,
    pub(crate) lane: LaneId,
    pub(crate) lane_name: &'a str,
    pub(crate) supplier: &'a Supplier,
}

impl Context<'static> {
    /// For an event that no daemon has seen.
    pub(crate) const NONE: Self =
        Self { seq: Seq(0), time: Timestamp(0), lane: LaneId(0), lane_name: "normal", supplier: Supplier::NOBODY };
    /// For an event of which none of this was kept. Each of its `$` fields is missing.
    pub(crate) const FORGOTTEN: Self =
        Self { seq: Seq(u64::MAX), time: Timestamp(i64::MIN), lane_name: "", ..Self::NONE };
}
