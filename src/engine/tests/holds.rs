//! `holds`.

use proptest::prelude::*;

use super::model::{Event, Found, Shape, Time, Timer, Turn, duration, line, properties};

#[derive(Clone, Copy, Debug)]
enum State {
    Armed,
    Holding { since: Turn, latest: Event },
    Raised { was_reported: bool },
}

#[derive(Clone, Debug)]
struct Holds {
    length: Option<Time>,
    has_until: bool,
    all_clear: bool,
    state: State,
}

impl Holds {
    fn raise(&mut self, latest: Event) -> Option<Found> {
        self.state = State::Raised { was_reported: true };
        Some(Found::in_state("raised", Some(latest)))
    }
}

impl Shape for Holds {
    fn toml(&self) -> String {
        let options = duration("for", self.length) + &line(self.has_until, "until = 'l[1]'");
        format!("holds = 'l[0]'\nall_clear = {}\n{options}", self.all_clear)
    }

    fn window(&self) -> Option<Time> {
        self.length.filter(|&length| length > 0)
    }

    fn on_event(&mut self, turn: Turn) -> Option<Found> {
        let (latest, fits) = (turn.event, turn.event.letters[0]);
        let rearms = if self.has_until { latest.letters[1] } else { !fits };
        match self.state {
            State::Raised { was_reported } if rearms => {
                self.state = State::Armed;
                return (self.all_clear && was_reported).then(|| Found::in_state("cleared", Some(latest)));
            }
            State::Raised { .. } => {}
            _ if !fits => self.state = State::Armed,
            State::Armed if self.window().is_none() => return self.raise(latest),
            State::Armed => self.state = State::Holding { since: turn, latest },
            State::Holding { since, .. } => self.state = State::Holding { since, latest },
        }
        None
    }

    fn is_pending(&self) -> bool {
        !matches!(self.state, State::Armed)
    }

    fn timer(&self) -> Option<Timer> {
        if let State::Holding { since, .. } = self.state { Some(since.timer(self.length?)) } else { None }
    }

    fn on_timer(&mut self) -> Option<Found> {
        if let State::Holding { latest, .. } = self.state { self.raise(latest) } else { None }
    }

    fn on_unreported(&mut self) {
        self.state = State::Raised { was_reported: false };
    }
}

fn holds() -> impl Strategy<Value = Holds> {
    (prop::option::weighted(0.8, 0..8_i64), any::<bool>(), any::<bool>())
        .prop_map(|(length, has_until, all_clear)| Holds { length, has_until, all_clear, state: State::Armed })
}

properties!(holds(), 160);
