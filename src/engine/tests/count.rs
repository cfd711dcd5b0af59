//! `count`, with and without `distinct`.

use proptest::prelude::*;

use super::model::{Event, Found, Shape, Time, Timer, Turn, duration, line, properties, windows};

#[derive(Clone, Debug)]
struct Count {
    count: usize,
    within: Option<Time>,
    is_distinct: bool,
    unless: bool,
    /// Oldest first.
    counted: Vec<Turn>,
}

impl Shape for Count {
    fn toml(&self) -> String {
        let options = line(self.is_distinct, "distinct = 'v'") + &line(self.unless, "unless = 'u'");
        format!("count = {}\n{}{options}", self.count, duration("within", self.within))
    }

    fn window(&self) -> Option<Time> {
        self.within
    }

    fn on_event(&mut self, turn: Turn) -> Option<Found> {
        if self.unless && turn.event.unless {
            self.counted.clear();
            return None;
        }
        self.counted.retain(|earlier| !self.is_distinct || earlier.event.value != turn.event.value);
        self.counted.retain(|earlier| !earlier.is_older_than(self.within, turn.now));
        self.counted.push(turn);
        (self.counted.len() == self.count).then(|| Found::of(self.counted.drain(..).map(|turn| turn.event)))
    }

    fn lacks_value(&self, event: &Event) -> bool {
        self.is_distinct && event.value.is_none() && !(self.unless && event.unless)
    }

    fn is_pending(&self) -> bool {
        !self.counted.is_empty()
    }

    fn timer(&self) -> Option<Timer> {
        Some(self.counted.last()?.timer(self.within?))
    }

    fn on_timer(&mut self) -> Option<Found> {
        self.counted.clear();
        None
    }
}

fn counts() -> impl Strategy<Value = Count> {
    (1..8_usize, windows(), any::<bool>(), any::<bool>()).prop_map(|(count, within, is_distinct, unless)| Count {
        count,
        within,
        is_distinct,
        unless,
        counted: Vec::new(),
    })
}

properties!(counts(), 160);
