//! Changing the configuration of a running daemon.

mod load;
mod state;
mod subscribers;
mod ways;

/// What became of the rules, in a reply to `RELOAD`.
const FATES: &str = "added changed removed kept";
