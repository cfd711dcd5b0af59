//! Listeners, logins, permissions and quotas.

mod listeners;
mod logins;
mod permissions;
mod quotas;
mod sight;
mod tls;

use crate::support::*;

const LISTENERS: &str = "[[listen]]\nurl = 'tcp://127.0.0.1:0'\n[[listen]]\nurl = 'udp://127.0.0.1:0'\n";

/// `more` may begin with tables of its own.
fn config(more: &[&str]) -> String {
    format!("{LISTENERS}{}", more.join("\n"))
}

fn start(more: &[&str]) -> Daemon {
    Daemon::guarded(&config(more), |_| {})
}

/// The code of the error with which the daemon closes a connection.
#[track_caller]
fn last_error(wire: &mut Wire) -> Value {
    wire.rest().pop().expect("it closed without a word")["error"].clone()
}
