//! The limits on one rule's state.

use super::Role;
use crate::document::{Checked, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::engine) struct StateLimits {
    pub(in crate::engine) keys: usize,
    pub(in crate::engine) attempts: usize,
    pub(in crate::engine) memory_bytes: usize,
}

impl StateLimits {
    const DEFAULT: Self = Self { keys: 1_000_000, attempts: 100_000, memory_bytes: 256 << 20 };
    /// Keys, attempts and timers are numbered with 32 bits.
    const HIGHEST: Self = Self { keys: 1_000_000_000, attempts: 1_000_000_000, memory_bytes: usize::MAX >> 27 };

    pub(super) fn read(table: Table<'_>, role: Role) -> Checked<Self> {
        let Self { keys, attempts, memory_bytes } = Self::DEFAULT;
        let tenth = Self { keys: keys / 10, attempts: attempts / 10, memory_bytes: memory_bytes / 10 };
        let (default, highest) = match role {
            Role::Configured => (Self::DEFAULT, Self::HIGHEST),
            Role::Subscription => (tenth, tenth),
        };
        Ok(Self {
            keys: table.get("max_keys", |item| item.integer(1..=highest.keys))?.unwrap_or(default.keys),
            attempts: table.get("max_attempts", |item| item.integer(1..=highest.attempts))?.unwrap_or(default.attempts),
            memory_bytes: table
                .get("max_memory", |item| item.size(1024..=highest.memory_bytes))?
                .unwrap_or(default.memory_bytes),
        })
    }
}
