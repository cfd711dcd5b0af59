//! The deterministic core: rules, the index of filters, shapes and timers.
//!
//! Nothing here opens a socket, reads a clock or starts a thread, and no output depends on the
//! order of a hash table.

mod chain;
mod index;
mod key;
mod keyed;
mod machine;
mod matchers;
mod report;
mod router;
mod rule;
mod rule_set;
mod shapes;
mod turns;

pub(crate) use index::{Filter, SLICE_EVENTS, Sieve, SieveBuilder, count_down, first_positions, positions};
pub(crate) use keyed::StateCounters;
pub(crate) use machine::{Machine, Published};
pub(crate) use matchers::{Match, Matchers};
pub(crate) use router::{Enrolment, Router};
pub(crate) use rule::{Role, Rule};
pub(crate) use rule_set::{RuleId, RuleNames, RuleSet, Source};
pub(crate) use turns::Turns;

#[cfg(test)]
mod tests;
