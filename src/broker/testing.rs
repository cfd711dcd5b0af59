//! A broker without threads or sockets, and events for it, on a virtual clock.

use std::sync::Arc;

use tokio::sync::mpsc::UnboundedReceiver;

use super::memory::Memory;
use super::record::{Batch, Pace, Record, Run};
use super::{Beginning, Broker, Job};
use crate::Config;
use crate::engine::{Source, first_positions};
use crate::event::{LaneId, Moment, Seq, Timestamp};

pub(super) const HIGH: LaneId = LaneId(0);
pub(super) const NORMAL: LaneId = LaneId(1);
pub(super) const LOW: LaneId = LaneId(2);

pub(super) fn broker(config: &str) -> Arc<Broker> {
    broker_with_jobs(config).0
}

/// With what each worker is given to do.
pub(super) fn broker_with_jobs(config: &str) -> (Arc<Broker>, Vec<UnboundedReceiver<Job>>) {
    let config = Config::from_toml(config).unwrap();
    Broker::new(&config, Beginning::afresh(&config, String::new()), Vec::new(), std::sync::mpsc::channel().0, None)
}

/// Empty events, each with its `seq` and the microsecond at which it arrived.
pub(super) fn run_of(events: impl IntoIterator<Item = (u64, i64)>, memory: &Arc<Memory>) -> Run {
    let record = |((seq, time), count): ((u64, i64), u32)| Record {
        place: 0,
        seq: Seq(seq),
        time: Timestamp(time),
        lane: NORMAL,
        source: Source::Suppliers,
        end: 2 * count,
    };
    let records: Box<[Record]> = events.into_iter().zip(1..).map(record).collect();
    let (mask, text) = (first_positions(records.len()), b"{}".repeat(records.len()));
    let origin = (Arc::default(), Pace::Free, Moment::default());
    Run { batch: Arc::new(Batch::new((text, records, Box::default()), origin, memory)), mask }
}
