//! The ways in and out. A door keeps to its protocol; permissions, subscriptions and queues are the broker's.

mod accept;
mod alarm;
mod bind;
mod datagrams;
mod desk;
mod handshake;
mod http;
pub(crate) mod lines;
mod link;
mod mqtt;
mod opening;
mod syslog;

pub(crate) use bind::{Bound, Inherited};
pub(crate) use desk::{Desk, furnish, refurnish};
#[cfg(any(test, fuzzing))]
pub(crate) use http::fuzz as fuzz_http;
pub(crate) use mqtt::Office;
#[cfg(any(test, fuzzing))]
pub(crate) use mqtt::fuzz::check as fuzz_mqtt;

/// The parts of a daemon, besides its broker, that connections are passed on to.
pub(crate) struct Services {
    pub(crate) office: std::sync::Arc<Office>,
    pub(crate) federation: std::sync::Arc<crate::federation::Federation>,
    pub(crate) multicast: Option<std::sync::Arc<crate::multicast::Multicast>>,
}
