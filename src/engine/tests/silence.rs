//! `silence`.

use proptest::prelude::*;
use serde_json::json;

use super::model::{Edge, Event, Found, Key, Shape, Time, Timer, Turn, line, properties};
use super::{Bench, Environment, EventLimits, TimeZone, rule_set, second};
use crate::expr::List;

/// The last never speaks.
const EXPECTED: [Key; 3] = [2, 0, 9];

#[derive(Clone, Debug)]
struct Silence {
    length: Time,
    expects_keys: bool,
    all_clear: bool,
    armed: Option<(Timer, Option<Event>)>,
    owes_all_clear: bool,
}

impl Shape for Silence {
    fn toml(&self) -> String {
        let expected = line(self.expects_keys, &format!("expect_keys = {EXPECTED:?}"));
        format!("silence = '{}s'\nall_clear = {}\n{expected}", self.length, self.all_clear)
    }

    fn window(&self) -> Option<Time> {
        Some(self.length)
    }

    fn on_event(&mut self, turn: Turn) -> Option<Found> {
        self.armed = Some((turn.timer(self.length), Some(turn.event)));
        std::mem::take(&mut self.owes_all_clear).then(|| Found::in_state("cleared", Some(turn.event)))
    }

    fn is_pending(&self) -> bool {
        self.armed.is_some() || self.owes_all_clear
    }

    fn timer(&self) -> Option<Timer> {
        Some(self.armed?.0)
    }

    fn on_timer(&mut self) -> Option<Found> {
        self.owes_all_clear = self.all_clear;
        Some(Found::in_state("raised", self.armed.take()?.1))
    }

    fn on_unreported(&mut self) {
        self.owes_all_clear = false;
    }

    fn is_keyed(&self) -> Option<bool> {
        self.expects_keys.then_some(true)
    }

    fn armed(&self, is_keyed: bool) -> Vec<(Key, Self)> {
        let keys: &[Key] = match (is_keyed, self.expects_keys) {
            (false, _) => &[0],
            (true, true) => &EXPECTED,
            (true, false) => &[],
        };
        let timer = |order| Timer { at: self.length, edge: Edge::Passed, order };
        (keys.iter().zip(0..)).map(|(&key, order)| (key, Self { armed: Some((timer(order), None)), ..*self })).collect()
    }
}

fn silences() -> impl Strategy<Value = Silence> {
    (1..10_i64, prop::bool::weighted(0.3), any::<bool>()).prop_map(|(length, expects_keys, all_clear)| Silence {
        length,
        expects_keys,
        all_clear,
        armed: None,
        owes_all_clear: false,
    })
}

properties!(silences(), 100);

#[test]
fn a_reload_arms_only_the_keys_that_are_new_in_the_list() {
    let environment =
        |keys: &str| Environment::new(TimeZone::UTC, [("pumps".to_owned(), List::parse(keys).unwrap().into())].into());
    let rules = rule_set("rule = { name = 'r', by = 'k', silence = '5s', expect_keys = { list = 'pumps' } }").unwrap();
    let mut bench = Bench::start(rules.clone(), EventLimits::default(), environment("a\n7"), 0);
    bench.send(3, &json!({"k": 7}));
    bench.environment = environment("a\n7\nb").after(&bench.environment).into();
    bench.reload(second(6), &rules);
    bench.advance(60);
    assert_eq!((bench.each("k"), bench.seconds()), (json!(["a", 7, "b"]), vec![5, 8, 11]));
}

#[test]
fn a_key_that_never_spoke_has_its_name_in_a_dollar_field_too() {
    let mut bench =
        Bench::new("rule = { name = 'r', by = '$peer', silence = '5s', expect_keys = 'x', emit.t = '{$peer}|{peer}' }");
    bench.advance(6);
    assert_eq!(bench.each("t"), json!(["x|x"]));
}
