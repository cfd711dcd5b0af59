//! `summarize`.

use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::json;

use super::model::{Edge, Event, Found, Key, Shape, Time, Timer, Turn, properties};
use super::{Bench, epoch_second, time_text};
use crate::testing::seeded;

#[derive(Clone, Debug)]
struct Summarize {
    period: Time,
    empty: bool,
    end: Option<Timer>,
    events: Vec<Event>,
}

impl Summarize {
    fn end_after(&self, now: Time, order: usize) -> Option<Timer> {
        Some(Timer { at: (now / self.period + 1) * self.period, edge: Edge::Reached, order })
    }
}

impl Shape for Summarize {
    fn toml(&self) -> String {
        format!("summarize = '{}s'\nempty = {}\n", self.period, self.empty)
    }

    fn window(&self) -> Option<Time> {
        Some(self.period)
    }

    fn on_event(&mut self, turn: Turn) -> Option<Found> {
        self.end = self.end.or(self.end_after(turn.now, turn.order));
        self.events.push(turn.event);
        None
    }

    fn is_pending(&self) -> bool {
        self.end.is_some()
    }

    fn timer(&self) -> Option<Timer> {
        self.end
    }

    fn on_timer(&mut self) -> Option<Found> {
        self.end = self.end_after(self.end?.at, 0).filter(|_| self.empty);
        Some(Found { is_summary: true, ..Found::of(self.events.drain(..)) })
    }

    fn is_keyed(&self) -> Option<bool> {
        self.empty.then_some(false)
    }

    fn armed(&self, _is_keyed: bool) -> Vec<(Key, Self)> {
        Vec::from_iter(self.empty.then(|| (0, Self { end: self.end_after(0, 0), ..self.clone() })))
    }
}

fn summaries() -> impl Strategy<Value = Summarize> {
    (prop_oneof![1..12_i64, Just(60)], prop::bool::weighted(0.25)).prop_map(|(period, empty)| Summarize {
        period,
        empty,
        end: None,
        events: Vec::new(),
    })
}

properties!(summaries(), 80);

proptest! {
    #![proptest_config(seeded(100))]

    /// A summary is an event at its period's end, and an event at the end opens the next period.
    #[test]
    fn a_summary_of_summaries_counts_each_in_the_period_that_it_opens(
        (short, factor, is_outer_first) in (1..5_i64, 1..4_i64, any::<bool>()),
        reads_suppliers_too in any::<bool>(),
        gaps in vec(0..6_i64, 0..40),
    ) {
        let long = short * factor;
        let from = if reads_suppliers_too { "['inner', 'suppliers']" } else { "'inner'" };
        let mut rules = [
            format!("{{ name = 'inner', summarize = '{short}s' }}"),
            format!("{{ name = 'outer', from = {from}, summarize = '{long}s', emit.total = '{{sum(count)}}' }}"),
        ];
        rules.rotate_left(usize::from(is_outer_first));
        let mut bench = Bench::new(&format!("rule = [{}]", rules.join(", ")));
        let (mut at, mut totals) = (0, std::collections::BTreeMap::<Time, usize>::new());
        for gap in gaps {
            at += gap;
            bench.send(at, &json!({}));
            if reads_suppliers_too {
                totals.entry((at / long + 1) * long).or_default();
            }
            *totals.entry(((at / short + 1) * short / long + 1) * long).or_default() += 1;
        }
        bench.advance(at + 100);
        let outer = bench.matches.iter().map(|found| &found.1).filter(|found| found["rule"] == "outer");
        let found: Vec<_> = outer.map(|found| json!([found["time"], found["total"]])).collect();
        prop_assert_eq!(found, Vec::from_iter(totals.iter().map(|(&end, total)| json!([time_text(end), total]))));
    }
}

#[test]
fn a_summary_comes_before_other_timers_at_its_end() {
    let mut bench = Bench::new("rule = [{ name = 'quiet', silence = '5s' }, { name = 'sum', summarize = '5s' }]");
    bench.send(0, &json!({}));
    bench.advance(6);
    assert_eq!((bench.each("rule"), bench.seconds()), (json!(["sum", "quiet"]), vec![5, 5]));
}

#[test]
fn a_summary_takes_constant_memory() {
    let mut bench = Bench::new("rule = { name = 'r', summarize = '5s', emit = { a = '{avg(v)}', b = '{$first.v}' } }");
    let mut bytes_after = |events: usize| {
        (0..events).for_each(|_| bench.send(0, &json!({"v": 1})));
        bench.state().state_bytes
    };
    assert_eq!(bytes_after(2), bytes_after(1000));
}

#[test]
fn a_day_with_a_change_of_clocks_is_summarized_whole() {
    for (start, hours) in [("2027-03-27T00:00+01:00", [24, 23, 24]), ("2027-10-30T00:00+02:00", [24, 25, 24])] {
        let (mut bench, start) =
            (Bench::in_zone("rule = { name = 'r', summarize = '24h' }", start), epoch_second(start));
        (0..80).for_each(|hour| bench.send(start + hour * 3600, &json!({})));
        assert_eq!(bench.each("count"), json!(hours));
    }
}
