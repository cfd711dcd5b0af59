//! Multicast, as state machines. `docs/multicast-format.md` describes what they send.
//!
//! The daemon's [`Caster`] puts consumers with the same filters in a region, and packs the events that a region wants
//! into numbered packets. A consumer's [`Receiver`] gets them from the group, or from its neighbours. Whatever cannot
//! go that way comes over the consumer's connection, among the [`Note`]s. Its [`Reader`] joins the two, and filters.
//!
//! Nothing here has a socket or a clock.

mod caster;
mod datagram;
mod grouping;
mod interests;
mod listening;
mod note;
mod packing;
mod post;
mod reader;
mod receiver;
mod region;
#[cfg(test)]
mod simulation;
mod summary;
mod tree;

pub(crate) use caster::{Caster, Layout};
pub(crate) use note::Note;
#[cfg(any(test, fuzzing))]
pub(crate) use reader::fuzz;
pub(crate) use reader::{Reader, Told};
pub(crate) use receiver::Receiver;

/// Stands for one consumer's connection.
pub(crate) type Member = u64;

/// Stands for a member from one fall back on its connection to the next.
type Ticket = u64;

/// A region is sent up to so many packets beyond what its fastest member has read.
const LEAD: u64 = 2048;
