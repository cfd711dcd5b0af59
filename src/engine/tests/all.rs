//! `all`, with and without `overdue`.

use proptest::collection::vec;
use proptest::prelude::*;

use super::model::{Event, Found, Key, Shape, Steps, Time, Timer, Turn, line, plain_steps, properties, windows};

#[derive(Clone, Debug)]
struct All {
    steps: Steps,
    overdue: bool,
    /// For each step, oldest first.
    remembered: Vec<Vec<Turn>>,
}

impl All {
    /// Numbered from 1.
    fn missing(&self) -> Vec<usize> {
        (1..=self.remembered.len())
            .filter(|step| self.remembered[step - 1].len() < self.steps.list[step - 1].times)
            .collect()
    }

    /// Each remembered event once, oldest first.
    fn turns(&self) -> Vec<Turn> {
        let mut turns = self.remembered.concat();
        turns.sort_by_key(|turn| turn.order);
        turns.dedup_by_key(|turn| turn.order);
        turns
    }

    fn start_afresh(&mut self) -> Found {
        let latest = self.remembered.iter().map(|turns| turns.last().map(|turn| turn.event)).collect();
        let found = Found { latest, ..Found::of(self.turns().iter().map(|turn| turn.event)) };
        self.remembered.iter_mut().for_each(Vec::clear);
        found
    }
}

impl Shape for All {
    fn toml(&self) -> String {
        self.steps.toml("all") + &line(self.overdue, "overdue = true")
    }

    fn window(&self) -> Option<Time> {
        self.steps.within
    }

    fn on_event(&mut self, turn: Turn) -> Option<Found> {
        if self.steps.is_cancelled_by(&turn.event) {
            self.start_afresh();
            return None;
        }
        for (step, turns) in self.steps.list.iter().zip(&mut self.remembered) {
            turns.retain(|earlier| !earlier.is_older_than(self.steps.within, turn.now));
            turns.extend(step.fits(&turn, &[]).then_some(turn));
            turns.drain(..turns.len().saturating_sub(step.times));
        }
        self.missing().is_empty().then(|| self.start_afresh())
    }

    fn is_pending(&self) -> bool {
        self.remembered.iter().any(|turns| !turns.is_empty())
    }

    fn timer(&self) -> Option<Timer> {
        let turns = self.remembered.iter().flatten();
        let order = |turn: &&Turn| turn.order;
        let deciding = if self.overdue { turns.min_by_key(order) } else { turns.max_by_key(order) };
        Some(deciding?.timer(self.steps.within?))
    }

    fn on_timer(&mut self) -> Option<Found> {
        let found = Found { missing: Some(self.missing()), ..self.start_afresh() };
        self.overdue.then_some(found)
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

fn groups() -> impl Strategy<Value = All> {
    (vec(plain_steps(), 1..5), windows(), any::<bool>(), any::<bool>()).prop_map(|(list, within, unless, overdue)| {
        All {
            remembered: vec![Vec::new(); list.len()],
            overdue: overdue && within.is_some(),
            steps: Steps { list, within, unless },
        }
    })
}

properties!(groups(), 200);
