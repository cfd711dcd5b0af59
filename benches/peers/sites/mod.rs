//! Workloads that cross a network: links, reliable UDP and multicast. They need root, `ip` and `nft`.

mod datagrams;
mod links;
mod network;
mod stream;

pub use datagrams::{loss, multicast, overlap};
pub use links::link;

/// On which the machine 0 serves the others.
const PORT: u16 = 7733;

fn listener(scheme: &str) -> String {
    format!("[[listen]]\nurl = '{}'\nopen = true\n", url(scheme))
}

fn url(scheme: &str) -> String {
    format!("{scheme}://{}:{PORT}", network::address(0))
}
