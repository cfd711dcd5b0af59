//! An event server that filters JSON events by content, correlates them, matches sequences, and
//! dispatches them by priority.
//!
//! - [`Client`] publishes to a daemon and subscribes to it.
//!   [`blocking::Client`] does so without `async`, and a [`Source`] runs rules before it sends.
//! - [`Server`] is the daemon, inside your program. It needs the feature `daemon`, which is on by default.
//! - [`Engine`] runs rules without sockets or a clock.
//! - [`Config`] is the TOML that the last two take, and [`Event`] is what all of them carry.
//!
//! ```
//! use harken::{Client, Config, Event, Message, Server, Subscription};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let server = Server::start(&Config::from_toml("listen.url = 'tcp://127.0.0.1:0'")?)?;
//! let mut client = Client::connect(&server.urls()[0]).await?;
//! client.subscribe(&Subscription::filter("value > 70")).await?;
//!
//! let hot: Event = r#"{"type":"sensor.temp","value":71.5}"#.parse()?;
//! client.publish(&hot).await?;
//! assert_eq!(client.sync().await?.accepted, 1);
//!
//! let Message::Delivery(delivery) = client.next().await? else { panic!("nothing was lost") };
//! assert_eq!(delivery.event, hot);
//! # Ok(())
//! # }
//! ```

// The modules that stay have many items for the daemon alone, and a `cfg` on each would bury them.
#![cfg_attr(
    not(feature = "daemon"),
    allow(dead_code, unused_imports, unused_variables, rustdoc::broken_intra_doc_links)
)]

#[cfg(feature = "daemon")]
mod actions;
#[cfg(feature = "daemon")]
mod auth;
#[cfg(feature = "daemon")]
mod broker;
mod catalogue;
#[cfg(feature = "daemon")]
mod cli;
mod client;
#[cfg(feature = "cluster")]
mod cluster;
mod config;
mod cover;
#[cfg(feature = "daemon")]
mod daemon;
mod document;
#[cfg(feature = "daemon")]
mod doors;
mod engine;
mod event;
mod expr;
#[cfg(feature = "daemon")]
mod federation;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod ingest;
#[cfg(feature = "daemon")]
mod journal;
#[cfg(feature = "daemon")]
mod multicast;
mod offline;
mod protocol;
mod regions;
mod repair;
mod sys;
#[cfg(test)]
mod testing;
mod tls;

#[cfg(feature = "daemon")]
#[doc(hidden)]
pub use cli::main as run_command_line;
pub use client::{
    Batch, Client, ClientError, ClientOptions, Delivery, Durable, Events, Gap, Item, Message, Notice, Publishable,
    Quenching, Received, Rejection, Source, Subscribed, Subscription, Synced, blocking,
};
pub use config::{Config, ConfigError};
#[cfg(feature = "daemon")]
pub use daemon::{Server, StartError};
pub use event::{Event, EventError};
pub use offline::{Engine, Output};
pub use protocol::{Acks, ClusterView, GroupMember, GroupView, Members, Reloaded};

/// Has the examples of the manual run as doctests.
#[cfg(all(doctest, feature = "daemon"))]
#[doc = include_str!("../docs/library.md")]
struct Manual;
