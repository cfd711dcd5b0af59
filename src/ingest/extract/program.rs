//! Compiles a regex to steps over ASCII text, in which a literal or a repeated class is one step.

use regex_automata::util::look::Look;
use regex_syntax::hir::{Class, Hir, HirKind, Repetition};

/// Counted repetitions are unrolled, so a short regex can ask for very many steps.
const MAX_STEPS: usize = 512;

#[derive(Clone, Debug)]
#[repr(u8)]
pub(super) enum Step {
    Literal(Box<[u8]>),
    Run(Box<Run>),
    Beginning,
    End,
    Look(Look),
    /// Notes the position as a group's start or end.
    Save(usize),
    /// Goes on at the first, and should that fail, at the second.
    Fork(usize, usize),
    Jump(usize),
}

/// As many characters of a class as lead to a match.
#[derive(Clone, Debug)]
pub(super) struct Run {
    pub(super) members: [bool; 256],
    /// The class is `.`, so a run ends only at a line break.
    pub(super) is_dot: bool,
    pub(super) min: usize,
    pub(super) max: usize,
    /// The named group that is just this run, as most are. That saves two steps.
    pub(super) group: Option<usize>,
    /// What must come next, as far as that is known. The run need not try to end anywhere else.
    pub(super) follower: Box<[u8]>,
    /// False if a shorter run would be followed by a member, which the follower does not begin with.
    pub(super) may_shorten: bool,
}

/// `None` for a regex that is too large, or that repeats what may be empty: engines differ on that.
pub(super) fn compile(hir: &Hir) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    append(hir, &mut steps)?;
    for at in 0..steps.len() {
        let next = steps[at + 1..].iter().find(|step| !matches!(step, Step::Save(_)));
        let Some(Step::Literal(follower)) = next.cloned() else { continue };
        if let Step::Run(run) = &mut steps[at] {
            run.may_shorten = run.members[usize::from(follower[0])];
            run.follower = follower;
        }
    }
    Some(steps)
}

fn as_run(hir: &Hir) -> Option<Run> {
    let (class, min, max) = match hir.kind() {
        HirKind::Repetition(Repetition { min, max, greedy: true, sub }) => (&**sub, *min, *max),
        _ => (hir, 1, Some(1)),
    };
    let HirKind::Class(class) = class.kind() else { return None };
    let mut members = [false; 256];
    let mut add = |start: u32, end: u32| (start..=end.min(0x7f)).for_each(|code| members[code as usize] = true);
    match class {
        Class::Unicode(class) => class.iter().for_each(|range| add(range.start().into(), range.end().into())),
        Class::Bytes(class) => class.iter().for_each(|range| add(range.start().into(), range.end().into())),
    }
    let is_dot = (0..0x80).all(|byte| members[usize::from(byte)] == (byte != b'\n'));
    let (min, max) = (min as usize, max.map_or(usize::MAX, |max| max as usize));
    Some(Run { members, is_dot, min, max, group: None, follower: Box::default(), may_shorten: true })
}

/// Makes room for a step whose target is not known yet.
fn reserve(steps: &mut Vec<Step>) -> usize {
    steps.push(Step::Jump(usize::MAX));
    steps.len() - 1
}

fn append(hir: &Hir, steps: &mut Vec<Step>) -> Option<()> {
    match hir.kind() {
        HirKind::Empty => {}
        HirKind::Literal(literal) => steps.push(Step::Literal(literal.0.clone())),
        HirKind::Class(_) => steps.push(Step::Run(Box::new(as_run(hir)?))),
        HirKind::Repetition(_) if let Some(run) = as_run(hir) => steps.push(Step::Run(Box::new(run))),
        HirKind::Look(look) => steps.push(match Look::from_repr(look.as_repr())? {
            Look::Start => Step::Beginning,
            Look::End => Step::End,
            look => Step::Look(look),
        }),
        HirKind::Repetition(repetition) => append_repetition(repetition, steps)?,
        HirKind::Capture(group) if group.name.is_none() => append(&group.sub, steps)?,
        HirKind::Capture(group) => {
            if let Some(run) = as_run(&group.sub) {
                steps.push(Step::Run(Box::new(Run { group: Some(group.index as usize), ..run })));
                return (steps.len() <= MAX_STEPS).then_some(());
            }
            steps.push(Step::Save(2 * group.index as usize));
            append(&group.sub, steps)?;
            steps.push(Step::Save(2 * group.index as usize + 1));
        }
        HirKind::Concat(parts) => parts.iter().try_for_each(|part| append(part, steps))?,
        HirKind::Alternation(choices) => {
            let (last, others) = choices.split_last()?;
            let mut exits = Vec::new();
            for choice in others {
                let fork = reserve(steps);
                append(choice, steps)?;
                exits.push(reserve(steps));
                steps[fork] = Step::Fork(fork + 1, steps.len());
            }
            append(last, steps)?;
            exits.into_iter().for_each(|exit| steps[exit] = Step::Jump(steps.len()));
        }
    }
    (steps.len() <= MAX_STEPS).then_some(())
}

fn append_repetition(&Repetition { min, max, greedy, ref sub }: &Repetition, steps: &mut Vec<Step>) -> Option<()> {
    if max != Some(1) && sub.properties().minimum_len()? == 0 {
        return None;
    }
    (0..min).try_for_each(|_| append(sub, steps))?;
    let mut forks = Vec::new();
    for _ in 0..max.map_or(1, |max| max - min) {
        forks.push(reserve(steps));
        append(sub, steps)?;
    }
    if max.is_none() {
        steps.push(Step::Jump(forks[0]));
    }
    let end = steps.len();
    for fork in forks {
        steps[fork] = if greedy { Step::Fork(fork + 1, end) } else { Step::Fork(end, fork + 1) };
    }
    Some(())
}
