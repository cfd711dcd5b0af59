//! What became of the events that a rule has looked at.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// The figures that `STATUS` shows for a rule or subscription that makes matches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StateCounters {
    pub(crate) matches: u64,
    /// Events without a usable key or time, and those older than their key's last.
    pub(crate) skipped: u64,
    #[serde(default)]
    pub(crate) suppressed: u64,
    /// Keys and attempts dropped at a limit.
    pub(crate) evicted: u64,
    pub(crate) keys: usize,
    pub(crate) state_bytes: usize,
}

/// The same in detail, for `explain`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Trace {
    /// Events that could affect the rule.
    pub(crate) seen: u64,
    pub(crate) without_key: u64,
    pub(crate) without_time: u64,
    /// Without the value that `distinct` or `changed` compares.
    pub(crate) without_value: u64,
    /// Older than their key's last.
    pub(crate) late: u64,
    pub(crate) unless: u64,
    pub(crate) steps: SmallVec<[StepTrace; 3]>,
    pub(crate) endings: Endings,
    pub(crate) failed_having: u64,
    pub(crate) suppressed: u64,
    pub(crate) matches: u64,
    pub(crate) evicted: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StepTrace {
    /// Events that passed its test, apart from any test of `$name`.
    pub(crate) fitted: u64,
    /// Those of them that came when an attempt was at the step.
    pub(crate) used: u64,
}

/// What ended an attempt. For shapes other than `sequence`, that is all that a key had pending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    /// It completed, or overlapped one that did.
    Match,
    Expired,
    Unless,
    Absent,
    /// An event came where `next` or `holds` allows none.
    Interrupted,
    Evicted,
}

/// How many attempts each [`Ending`] has ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Endings {
    pub(crate) matched: u64,
    pub(crate) expired: u64,
    pub(crate) unless: u64,
    pub(crate) absent: u64,
    pub(crate) interrupted: u64,
    pub(crate) evicted: u64,
}

impl Trace {
    #[inline]
    pub(super) fn end(&mut self, ending: Ending) {
        let Endings { matched, expired, unless, absent, interrupted, evicted } = &mut self.endings;
        *match ending {
            Ending::Match => matched,
            Ending::Expired => expired,
            Ending::Unless => unless,
            Ending::Absent => absent,
            Ending::Interrupted => interrupted,
            Ending::Evicted => evicted,
        } += 1;
    }

    /// Counts an event for each step in the mask `steps`.
    #[inline]
    pub(super) fn use_steps(&mut self, steps: u64) {
        super::positions(steps).for_each(|step| self.steps[step].used += 1);
    }
}
