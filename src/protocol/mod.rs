//! The line protocol as types, shared by the daemon and the client. No I/O.

mod address;
mod admission;
mod casting;
mod command;
mod delivery;
mod feeding;
mod interest;
mod latency;
mod linking;
mod members;
mod registration;
mod reload;
mod reply;
pub(crate) mod status;
mod subscription;

pub(crate) use address::{Address, DEFAULT_HTTP_PORT, DEFAULT_PORT, Dialect, Transport};
pub(crate) use admission::{Rate, Shortfall};
pub(crate) use casting::Casting;
pub(crate) use command::{Command, Hello, Line, MAX_NAME_BYTES, MAX_PASSWORD_BYTES, Nak, Question, Verb};
pub(crate) use delivery::{
    Dismissal, Envelope, Extras, Gap, GapReason, batch_end, write_gap, write_numbered_gap, write_parts, write_position,
};
pub(crate) use feeding::{Feeding, Metered, Since};
pub(crate) use interest::Interest;
pub(crate) use latency::Latency;
pub(crate) use linking::{Direction, LINK_VERSION, LinkRequest, LinkTerms, Site};
pub use members::{Acks, ClusterView, GroupMember, GroupView, Members};
pub(crate) use members::{Canvass, Turnout};
pub use reload::Reloaded;
pub(crate) use reload::{Removal, Removed};
pub(crate) use reply::{ErrorCode, Failure, Got, Greeting, HEARTBEAT, Reply, Subscribed, Synced};
pub(crate) use subscription::{Guarantee, Options, Overflow, Spec};
#[cfg(test)]
pub(crate) use {reply::Details, subscription::Deadline};

pub(crate) const VERSION: u32 = 1;
/// A `HELLO` that asks for a cookie is at least this long, so that its reply amplifies nothing.
pub(crate) const PADDED_HELLO_BYTES: usize = 128;
/// The most that UDP over IPv4 can carry.
pub(crate) const MAX_DATAGRAM_BYTES: usize = 65_507;
/// Lines share a datagram up to this size, which usual paths carry whole.
pub(crate) const PACKED_DATAGRAM_BYTES: usize = 1400;
