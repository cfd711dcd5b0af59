//! `sequence`, with each attempt on its own.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::model::{
    Event, Found, Key, Link, Shape, Step, Steps, Time, Timer, Timing, Turn, agrees_over, plain_steps, properties, runs,
    windows,
};

#[derive(Clone, Debug)]
struct Attempt {
    start: Turn,
    /// How many of the copies lie behind it.
    position: usize,
    found: Found,
    /// The order of its last event's turn.
    last: usize,
}

#[derive(Clone, Debug)]
struct Sequence {
    steps: Steps,
    /// The steps' positions, with `times` written out.
    copies: Vec<usize>,
    /// Oldest first.
    attempts: Vec<Attempt>,
}

impl Attempt {
    fn take(&mut self, step: usize, turn: &Turn) {
        self.found.events.push(turn.event);
        (self.found.latest[step], self.last) = (Some(turn.event), turn.order);
    }
}

impl Sequence {
    fn new(steps: Steps) -> Self {
        let copies = steps.list.iter().enumerate().flat_map(|(position, step)| vec![position; step.times]).collect();
        Self { steps, copies, attempts: Vec::new() }
    }

    fn step(&self, copy: usize) -> &Step {
        &self.steps.list[self.copies[copy]]
    }

    fn awaited(&self, attempt: &Attempt) -> Option<usize> {
        (attempt.position..self.copies.len()).find(|&copy| !self.step(copy).absent)
    }

    /// What an event makes of an attempt.
    fn decide(&self, mut attempt: Attempt, turn: &Turn) -> Option<Attempt> {
        let (awaited, filled) = (self.awaited(&attempt), attempt.position - 1);
        let fits = |copy: usize| self.step(copy).fits(turn, &attempt.found.latest);
        if (attempt.position..awaited.unwrap_or(self.copies.len())).any(fits) {
            return None;
        }
        match awaited {
            Some(copy) if fits(copy) => {
                attempt.position = copy + 1;
                attempt.take(self.copies[copy], turn);
            }
            _ if self.step(filled).repeat && fits(filled) => attempt.take(self.copies[filled], turn),
            Some(copy) if self.step(copy).next => return None,
            _ => {}
        }
        Some(attempt)
    }
}

impl Shape for Sequence {
    fn toml(&self) -> String {
        self.steps.toml("sequence")
    }

    fn window(&self) -> Option<Time> {
        self.steps.within
    }

    fn on_event(&mut self, turn: Turn) -> Option<Found> {
        let attempts = std::mem::take(&mut self.attempts);
        if self.steps.is_cancelled_by(&turn.event) {
            return None;
        }
        let mut attempts: Vec<_> = attempts.into_iter().filter_map(|attempt| self.decide(attempt, &turn)).collect();
        if self.step(0).fits(&turn, &[]) {
            let found = Found { latest: vec![None; self.steps.list.len()], ..Found::default() };
            let mut attempt = Attempt { start: turn, position: 1, found, last: 0 };
            attempt.take(0, &turn);
            attempts.push(attempt);
        }
        if let Some(complete) = attempts.iter().find(|attempt| attempt.position == self.copies.len()) {
            return Some(complete.found.clone());
        }
        self.attempts = attempts;
        None
    }

    fn is_pending(&self) -> bool {
        !self.attempts.is_empty()
    }

    fn timer(&self) -> Option<Timer> {
        Some(self.attempts.first()?.start.timer(self.steps.within?))
    }

    fn on_timer(&mut self) -> Option<Found> {
        let expired = self.attempts.remove(0);
        self.awaited(&expired).is_none().then(|| {
            self.attempts.retain(|other| other.start.order > expired.last);
            expired.found
        })
    }

    fn is_keyed(&self) -> Option<bool> {
        self.steps.is_keyed()
    }

    fn named_steps(&self) -> Vec<usize> {
        self.steps.named()
    }

    fn keys(&self, event: &Event, own: Key) -> Vec<Key> {
        self.steps.keys(event, own)
    }

    fn ignores(&self, event: &Event) -> bool {
        self.steps.ignore(event)
    }
}

/// `link_chance` is that of a step reading an earlier one.
fn sequences(link_chance: f64) -> impl Strategy<Value = Sequence> {
    let option = || prop::bool::weighted(0.25);
    let link =
        (prop::bool::weighted(link_chance), select(&[Link::AndSame, Link::AndDifferent, Link::OrSame][..]), 0..6_usize);
    let step = (plain_steps(), option(), option(), option(), link).prop_map(|(step, repeat, next, absent, link)| {
        Step { repeat, next, absent, link: link.0.then_some((link.1, link.2)), ..step }
    });
    (vec(step, 1..5), windows(), any::<bool>()).prop_map(|(mut list, within, unless)| {
        (list[0].absent, list[0].link) = (false, None);
        list.last_mut().unwrap().absent &= within.is_some();
        let mut named = Vec::new();
        for (position, step) in list.iter_mut().enumerate() {
            step.link = step.link.map(|(link, choice)| (link, named[choice % named.len()]));
            match step.absent {
                true => (step.times, step.repeat, step.next) = (1, false, false),
                false => named.push(position),
            }
        }
        list.iter_mut().rfind(|step| !step.absent).unwrap().repeat = false;
        Sequence::new(Steps { list, within, unless })
    })
}

properties!(sequences(0.0), 500);

mod with_steps_that_read_earlier_ones {
    super::properties!(super::sequences(0.6), 300);
}

#[test]
fn long_runs_are_reported_as_if_every_event_were_kept() {
    let link = prop::option::weighted(0.3, Just((Link::AndDifferent, 0)));
    let within = prop::option::of(40..150_i64);
    let shapes = ([1..4_usize, 1..4_usize], any::<bool>(), link, within).prop_map(|(times, repeat, link, within)| {
        let list = vec![
            Step { letter: 0, times: times[0], repeat, ..Step::default() },
            Step { letter: 1, times: times[1], repeat: true, link, ..Step::default() },
            Step { letter: 2, times: 1, ..Step::default() },
        ];
        Sequence::new(Steps { list, within, unless: false })
    });
    agrees_over(runs(), shapes, Timing::Arrival, 60);
}
