//! `changed`.

use proptest::prelude::*;

use super::model::{Event, Found, Shape, Time, Turn, properties};

#[derive(Clone, Debug)]
struct Changed {
    previous: Option<Event>,
}

impl Shape for Changed {
    fn toml(&self) -> String {
        "changed = 'v'\n".to_owned()
    }

    fn window(&self) -> Option<Time> {
        None
    }

    fn on_event(&mut self, Turn { event, .. }: Turn) -> Option<Found> {
        let previous = self.previous.replace(event)?;
        (previous.value != event.value).then(|| Found::of([previous, event]))
    }

    fn lacks_value(&self, event: &Event) -> bool {
        event.value.is_none()
    }

    fn is_pending(&self) -> bool {
        self.previous.is_some()
    }
}

properties!(Just(Changed { previous: None }), 40);
