//! What waits to be written to the journal.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};

use crate::broker::Edition;
use crate::broker::record::{Batch, Parcel};
use crate::broker::streams::Count;
use crate::engine::RuleId;
use crate::event::{Micros, Moment, Seq};

pub(in crate::broker) enum Entry {
    Events(Events),
    Time(Moment),
    Edition(Arc<Edition>, Moment),
    /// The next event follows `seq`.
    Start {
        at: Moment,
        outage: Micros,
        seq: Seq,
    },
    Stop,
    Notes(Notes),
    /// A new segment begins here. Its number is sent once all before it is on disk.
    Cut(mpsc::Sender<u64>),
}

pub(in crate::broker) struct Events {
    pub(super) batch: Arc<Batch>,
    pub(super) outputs: Vec<(RuleId, u64)>,
    /// These four are filled in at the end of the visit.
    pub(super) clock: Moment,
    pub(super) is_continued: bool,
    pub(super) taken: Option<(Arc<str>, Count)>,
    /// The backlog that it counts in.
    pub(super) backlog: usize,
}

/// Of each only the latest is written, however often it has changed.
#[derive(Default)]
pub(in crate::broker) struct Notes {
    pub(super) taken: BTreeMap<Arc<str>, Count>,
    pub(super) positions: BTreeMap<Arc<str>, Option<Seq>>,
}

impl Entry {
    pub(in crate::broker) fn events(parcel: &Parcel) -> Self {
        let (batch, outputs) = (parcel.batch.clone(), parcel.outputs.clone());
        Self::Events(Events { clock: batch.clock, batch, outputs, is_continued: false, taken: None, backlog: 0 })
    }
}

impl Notes {
    pub(super) fn is_empty(&self) -> bool {
        self.taken.is_empty() && self.positions.is_empty()
    }
}
