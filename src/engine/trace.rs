//! What became of the events that a rule has looked at.

use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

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
    /// By [`Lack`].
    lacking: [u64; 4],
    /// For a configured rule: an event that had each.
    pub(super) samples: Option<Box<[Option<Sample>; 4]>>,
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

/// What a rule needs of an event, and did not find.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lack {
    Key,
    /// The one that `distinct` or `changed` compares.
    Value,
    Time,
    /// For an aggregate. The event still takes part in the match.
    Number,
}

#[derive(Clone, Debug)]
pub(super) struct Sample {
    pub(super) json: Box<[u8]>,
    /// Bit n is set if it fitted step n.
    pub(super) steps: u64,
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
    pub(super) fn new(steps: usize, keeps_samples: bool) -> Self {
        Self {
            steps: smallvec![StepTrace::default(); steps],
            samples: keeps_samples.then(Box::default),
            ..Self::default()
        }
    }

    pub(crate) fn lacking(&self, lack: Lack) -> u64 {
        self.lacking[lack as usize]
    }

    /// Counts an event that has a lack. The sample is renewed ever more rarely, to cost nothing.
    pub(super) fn lack(&mut self, lack: Lack, json: &[u8], steps: u64) {
        const SAMPLE_BYTES: usize = 16 << 10;
        self.lacking[lack as usize] += 1;
        let is_due = self.lacking(lack).is_power_of_two() && json.len() <= SAMPLE_BYTES;
        if let Some(samples) = self.samples.as_mut().filter(|_| is_due) {
            samples[lack as usize] = Some(Sample { json: json.into(), steps });
        }
    }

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
