//! The line protocol, over streams and datagrams.

mod commands;
pub(crate) mod conversation;
mod cookies;
mod datagram;
mod encode;
mod mailbox;
mod probation;
mod pulse;
mod reliable;
mod repeating;
mod stream;
mod switchboard;
pub(crate) mod turns;
mod writer;

pub(crate) use encode::overflow;
pub(super) use encode::write_run;
pub(super) use stream::serve_stream;
pub(super) use switchboard::Switchboard;
