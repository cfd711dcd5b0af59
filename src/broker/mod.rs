//! The one order, lanes, subscriptions and their queues.
//!
//! [`Broker`] is what all threads share. Each lane thread has a [`Hub`], which owns the
//! subscriptions and queues of the connections on that thread. A door holds one [`Session`] per
//! connection, and knows nothing else of this module's insides.
//!
//! Locks nest one way only: the order, then an inbox.

mod clock;
mod dispatch;
mod edition;
mod gate;
mod hub;
mod inbox;
mod interest;
mod matching;
mod memory;
mod order;
mod outlets;
mod queue;
mod record;
mod selection;
mod session;
mod shared;
mod status;
mod throttle;

pub(crate) use hub::{Hub, Phase};
pub(crate) use memory::Charge;
pub(crate) use order::Chore;
pub(crate) use outlets::{CloseReason, Content, Label, Piece};
pub(crate) use queue::Item;
pub(crate) use record::{Pace, Run, SLICE_BYTES};
pub(crate) use session::{Packed, Session};
pub(crate) use shared::{Broker, ConnectionPermit, Job, ListenerCounters, ReloadRequest, WorkerId};
pub(crate) use throttle::Throttle;
