//! Runs a regex's steps on ASCII text, and gives up before that can take more than linear time.

use regex_automata::util::look::LookMatcher;

use super::program::{Run, Step};
use crate::event::text::same_bytes;

/// The place of a group that took no part.
pub(super) const UNSET: usize = usize::MAX;
/// Keeps the memory of a search small, however long its text.
const MAX_CHOICES: usize = 1024;

/// The search took more than its allowance, and says nothing about the text.
pub(super) struct GaveUp;

/// A way to go on after a failure.
#[derive(Clone, Copy, Debug)]
enum Choice {
    Resume {
        step: usize,
        at: usize,
    },
    /// Ends the run at `step` before `at`, but not before `floor`.
    Shorten {
        step: usize,
        at: usize,
        floor: usize,
    },
    Restore {
        slot: usize,
        at: usize,
    },
    RestoreGroup {
        group: usize,
        start: usize,
        end: usize,
    },
}

#[derive(Clone, Debug)]
pub(super) struct Backtracker {
    steps: Vec<Step>,
    looks: LookMatcher,
    choices: Vec<Choice>,
    /// Steps and bytes that the search may still spend.
    allowance: usize,
}

impl Run {
    /// The last place from `floor` up to, but without, `end` at which the run can stop. The
    /// follower's first bytes rule out most places, at a cost that does not grow with its length.
    #[inline]
    fn last_stop(&self, text: &[u8], floor: usize, end: usize) -> Option<usize> {
        match *self.follower {
            [] => (floor < end).then(|| end - 1),
            [first] => Some(floor + text[floor..end].iter().rposition(|&byte| byte == first)?),
            [first, second, ..] => {
                let mut pairs = text[floor..text.len().min(end + 1)].array_windows();
                Some(floor + pairs.rposition(|&pair| pair == [first, second])?)
            }
        }
    }

    #[inline]
    fn length(&self, text: &[u8]) -> usize {
        let text = &text[..text.len().min(self.max)];
        let end = if self.is_dot {
            memchr::memchr(b'\n', text)
        } else {
            text.iter().position(|&byte| !self.members[usize::from(byte)])
        };
        end.unwrap_or(text.len())
    }
}

impl Backtracker {
    pub(super) fn new(steps: Vec<Step>) -> Self {
        Self { steps, looks: LookMatcher::new(), choices: Vec::new(), allowance: 0 }
    }

    /// Tries each of `starts` until there is a match, whose named groups are then in `slots`.
    pub(super) fn search(
        &mut self,
        text: &[u8],
        starts: impl IntoIterator<Item = usize>,
        slots: &mut [usize],
    ) -> Result<bool, GaveUp> {
        self.allowance = 16 * text.len() + 2 * self.steps.len();
        for start in starts {
            if self.attempt(text, start, slots)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn attempt(&mut self, text: &[u8], mut at: usize, slots: &mut [usize]) -> Result<bool, GaveUp> {
        let Self { steps, looks, choices, allowance } = self;
        slots.fill(UNSET);
        choices.clear();
        let mut next = 0;
        while let Some(step) = steps.get(next) {
            next += 1;
            let mut cost = 1;
            let fits = match step {
                Step::Literal(bytes) => {
                    // Long literals are compared many bytes at a time.
                    cost += bytes.len() / 16;
                    at += bytes.len();
                    text.get(at - bytes.len()..at).is_some_and(|found| same_bytes(found, bytes))
                }
                Step::Run(run) => {
                    let length = run.length(&text[at..]);
                    cost += length;
                    let start = at;
                    at += length;
                    if let Some(group) = run.group {
                        let [start, end] = [(2 * group, start), (2 * group + 1, at)]
                            .map(|(slot, at)| std::mem::replace(&mut slots[slot], at));
                        choices.push(Choice::RestoreGroup { group, start, end });
                    }
                    if length > run.min && run.may_shorten {
                        choices.push(Choice::Shorten { step: next - 1, at, floor: start + run.min });
                    }
                    length >= run.min
                }
                Step::Beginning => at == 0,
                Step::End => at == text.len(),
                Step::Look(look) => looks.matches(*look, text, at),
                &Step::Save(slot) => {
                    choices.push(Choice::Restore { slot, at: std::mem::replace(&mut slots[slot], at) });
                    true
                }
                &Step::Fork(first, second) => {
                    choices.push(Choice::Resume { step: second, at });
                    next = first;
                    true
                }
                &Step::Jump(target) => {
                    next = target;
                    true
                }
            };
            *allowance = allowance.checked_sub(cost).filter(|_| choices.len() < MAX_CHOICES).ok_or(GaveUp)?;
            if !fits {
                let Some(place) = back_up(steps, choices, text, slots) else { return Ok(false) };
                (next, at) = place;
            }
        }
        Ok(true)
    }
}

/// The step and the place in the text of the latest choice that is left.
#[inline]
fn back_up(steps: &[Step], choices: &mut Vec<Choice>, text: &[u8], slots: &mut [usize]) -> Option<(usize, usize)> {
    loop {
        match choices.pop()? {
            Choice::Resume { step, at } => return Some((step, at)),
            Choice::Restore { slot, at } => slots[slot] = at,
            Choice::RestoreGroup { group, start, end } => (slots[2 * group], slots[2 * group + 1]) = (start, end),
            Choice::Shorten { step, at, floor } => {
                if let Step::Run(run) = &steps[step]
                    && let Some(at) = run.last_stop(text, floor, at)
                {
                    choices.push(Choice::Shorten { step, at, floor });
                    if let Some(group) = run.group {
                        slots[2 * group + 1] = at;
                    }
                    return Some((step + 1, at));
                }
            }
        }
    }
}
