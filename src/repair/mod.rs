//! Makes datagrams reliable: receivers name what they lack, and senders repeat it at a pace that follows the loss.
//!
//! Nothing here has a socket or a clock. The time is an argument, and datagrams are returned.

mod pace;
mod packet;
mod reorder;
mod stream;
#[cfg(test)]
mod tests;
#[cfg(feature = "daemon")]
mod window;

pub(crate) use pace::Pace;
pub(crate) use packet::{Body, Packet};
pub(crate) use reorder::{Reorder, Stretch};
pub(crate) use stream::{Ending, Stream};
#[cfg(feature = "daemon")]
pub(crate) use window::{Numbered, Window};
