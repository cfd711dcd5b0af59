//! What `sequence` and `all` share: their steps, and the keys that these find in an event.

use proptest::prelude::*;

use super::{Event, Key, Time, Turn, duration, line};

/// How a step's test goes on after its letter, comparing `v` with that of an earlier step.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Link {
    AndSame,
    AndDifferent,
    OrSame,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Step {
    pub(crate) letter: usize,
    pub(crate) times: usize,
    pub(crate) repeat: bool,
    pub(crate) next: bool,
    pub(crate) absent: bool,
    /// With the position of the step that it reads.
    pub(crate) link: Option<(Link, usize)>,
    pub(crate) has_own_by: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Steps {
    pub(crate) list: Vec<Step>,
    pub(crate) within: Option<Time>,
    pub(crate) unless: bool,
}

/// With only what `all` takes.
pub(crate) fn plain_steps() -> impl Strategy<Value = Step> {
    (0..3_usize, prop_oneof![3 => Just(1), 1 => 2..5_usize], prop::bool::weighted(0.12))
        .prop_map(|(letter, times, has_own_by)| Step { letter, times, has_own_by, ..Step::default() })
}

impl Step {
    /// As far as the event alone can tell.
    fn may_fit(&self, event: &Event) -> bool {
        event.letters[self.letter] || matches!(self.link, Some((Link::OrSame, _)))
    }

    fn key(&self, event: &Event, own: Key) -> Key {
        if self.has_own_by { event.other_key } else { own }
    }

    /// `latest` has each step's latest event.
    pub(crate) fn fits(&self, turn: &Turn, latest: &[Option<Event>]) -> bool {
        let (event, letter) = (&turn.event, turn.event.letters[self.letter]);
        let is_same = |step: usize| event.value.is_some() && event.value == latest[step].unwrap().value;
        let fits = match self.link {
            None => letter,
            Some((Link::AndSame, step)) => letter && is_same(step),
            Some((Link::AndDifferent, step)) => letter && !is_same(step),
            Some((Link::OrSame, step)) => letter || is_same(step),
        };
        fits && self.key(event, turn.own_key) == turn.key
    }

    fn toml(&self, position: usize) -> String {
        let link = match self.link {
            None => String::new(),
            Some((Link::AndSame, step)) => format!(" and v == $s{step}.v"),
            Some((Link::AndDifferent, step)) => format!(" and not (v == $s{step}.v)"),
            Some((Link::OrSame, step)) => format!(" or v == $s{step}.v"),
        };
        let options = [
            (self.repeat, ", repeat = true"),
            (self.next, ", next = true"),
            (self.absent, ", absent = true"),
            (!self.absent, &format!(", as = 's{position}'")),
            (self.has_own_by, ", by = 'j'"),
        ];
        let options: String = options.iter().filter(|option| option.0).map(|option| option.1).collect();
        format!("{{ where = 'l[{}]{link}', times = {}{options} }},", self.letter, self.times)
    }
}

impl Steps {
    pub(crate) fn toml(&self, shape: &str) -> String {
        let steps: String = self.list.iter().enumerate().map(|(position, step)| step.toml(position)).collect();
        format!("{shape} = [{steps}]\n{}{}", duration("within", self.within), line(self.unless, "unless = 'u'"))
    }

    pub(crate) fn is_cancelled_by(&self, event: &Event) -> bool {
        self.unless && event.unless
    }

    pub(crate) fn is_keyed(&self) -> Option<bool> {
        self.list.iter().any(|step| step.has_own_by).then_some(true)
    }

    pub(crate) fn named(&self) -> Vec<usize> {
        (0..self.list.len()).filter(|&position| !self.list[position].absent).collect()
    }

    pub(crate) fn keys(&self, event: &Event, own: Key) -> Vec<Key> {
        let mut keys = Vec::new();
        for key in self.list.iter().filter(|step| step.may_fit(event)).map(|step| step.key(event, own)) {
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        if keys.is_empty() || self.is_cancelled_by(event) { vec![own] } else { keys }
    }

    pub(crate) fn ignore(&self, event: &Event) -> bool {
        !self.is_cancelled_by(event) && !self.list.iter().any(|step| step.next || step.may_fit(event))
    }
}
