//! The ways in and out. A door translates; matching and queueing are the broker's.

mod accept;
mod bind;
mod datagrams;
mod desk;
mod lines;
mod syslog;

pub(crate) use bind::Bound;
pub(crate) use desk::{furnish, refurnish};
