//! The one order, lanes, subscriptions and their queues.
//!
//! [`Broker`] is what all threads share. Each lane thread has a [`Hub`], which owns the queues of
//! the connections on that thread, and matches subscriptions of its lane. A door holds one
//! [`Session`] per connection, and knows nothing else of this module's insides.
//!
//! Locks nest one way only: a stream, the order, then an inbox or the log; the register, a feed,
//! then the log or the groups, and those before the order; the ledger, then a lane's costs; the remit, then the order.
//! A node's outbox comes after all.

mod access;
mod admission;
mod bulletins;
mod cabinet;
mod chores;
mod clock;
mod dispatch;
mod edition;
mod feed;
mod gate;
mod groups;
mod hosting;
mod hub;
mod inbox;
mod inlet;
mod interest;
mod lending;
mod linking;
mod matching;
mod memory;
mod observatory;
mod order;
mod outlets;
mod quench;
mod queue;
mod record;
mod registering;
mod relay;
mod replica;
mod session;
mod shared;
mod shedding;
mod slices;
mod status;
mod step;
mod storage;
mod stored;
mod streams;
#[cfg(test)]
mod testing;
mod throttle;
mod timing;
mod visitor;

pub(crate) use access::{Caller, Pass, Proof};
pub(crate) use cabinet::{Drawer, Filing, Papers, Rider};
pub(crate) use chores::Chore;
pub(crate) use edition::Edition;
pub(crate) use feed::MQTT_DURABLES;
pub(crate) use hub::{Hub, Phase};
pub(crate) use inlet::{Halt, Inlet};
pub(crate) use linking::{LINK_DURABLES, LinkCounters, OwnDemand};
pub(crate) use matching::Amendment;
pub(crate) use memory::Charge;
pub(crate) use observatory::RuleReport;
pub(crate) use outlets::{CloseReason, Content, Label, Piece};
pub(crate) use queue::Item;
pub(crate) use record::{Delivery, Run, SLICE_BYTES};
#[cfg(any(test, fuzzing))]
pub(crate) use replica::testing::fuzz as fuzz_cluster;
#[cfg(feature = "cluster")]
pub(crate) use replica::{Clerk, Dispute, ENTRY_BYTES, Landmark, Posted, Voucher};
pub(crate) use session::{Packed, Position, Round, Session};
pub(crate) use shared::{ActionCounters, Broker, ConnectionPermit, Job, ListenerCounters, ReloadRequest, WorkerId};
pub(crate) use slices::Express;
pub(crate) use storage::{Beginning, Staff};
pub(crate) use stored::Syncing;
pub(crate) use streams::Count;
pub(crate) use throttle::Throttle;
pub(crate) use visitor::{Purpose, Visitor};
