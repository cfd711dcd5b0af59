//! Runs the engine on the times that recorded events carry.

use super::omissions::of_events;
use super::{Engine, Sink};
use crate::Config;
use crate::config::TIME_FIELDS;
use crate::engine::explanation::Explanation;
use crate::engine::{RuleId, Sought};
use crate::event::Seq;
use crate::event::{Context, EventBuffer, EventLimits, Json, Kind, LaneId, Path, Supplier, Timestamp, Value, text};
use crate::expr::{Field, Subject};
use crate::journal::{Head, Record};

pub(crate) struct Replay {
    engine: Engine,
    /// The first of these that an event has is its time.
    time_fields: Vec<Field>,
    without_time: u64,
    out_of_order: u64,
    unreadable: u64,
    /// The first unreadable time, and its place.
    example: Option<String>,
}

/// A line of `harken sub --envelope`.
struct Recorded<'a> {
    event: Json<'a>,
    time: Value<'a>,
    supplier: Supplier,
    lane: Option<String>,
}

impl<'a> Recorded<'a> {
    fn recognise(line: Json<'a>) -> Option<Self> {
        let event = line.get(b"event").filter(|event| event.kind() == Kind::Object)?;
        line.get(b"sub").and(line.get(b"seq").filter(|seq| seq.kind() == Kind::Number))?;
        let supplier = Supplier::named(["supplier", "peer", "user", "origin"].map(|key| line.string(key)));
        Some(Self { event, time: line.get(b"time")?.value(), supplier, lane: line.string("lane") })
    }
}

impl Replay {
    /// With a `time_field`, that is the clock even in an envelope.
    pub(crate) fn new(config: &Config, time_field: Option<Field>) -> Self {
        let usual = || TIME_FIELDS.iter().map(|key| Field::Event(Path::key(key))).collect();
        Self {
            engine: Engine::new(config),
            time_fields: time_field.map_or_else(usual, |field| vec![field]),
            without_time: 0,
            out_of_order: 0,
            unreadable: 0,
            example: None,
        }
    }

    /// Takes one line of a recording. `place` names it, should its time be unreadable. The rules
    /// may not see it before the next [`flush`](Self::flush).
    #[inline]
    pub(crate) fn push(
        &mut self,
        line: Json<'_>,
        place: impl FnOnce() -> String,
        sink: &mut impl Sink,
    ) -> Result<(), String> {
        let recorded = Recorded::recognise(line);
        let Engine { intake, lanes, normal, .. } = &mut self.engine;
        let named_lane = recorded.as_ref().and_then(|recorded| lanes.find(recorded.lane.as_ref()?, 0..0).ok());
        let lane: LaneId = named_lane.unwrap_or(*normal);
        if let Some(Recorded { event, .. }) = &recorded {
            // Scanned anew, since its offsets count from the envelope. It has been through extraction.
            intake.events.push(event.raw(), EventLimits::NONE).map_err(|error| error.describe(event.raw()))?;
        } else {
            intake.events.push_scanned(line);
            intake.enrich(|| Engine::context(lanes, lane, Supplier::NOBODY)).map_err(|refusal| refusal.message)?;
        }
        let arrival = recorded.as_ref().filter(|_| self.time_fields.len() > 1).map(|recorded| recorded.time.clone());
        if let Some(time) = self.read_time(arrival, place) {
            if self.engine.now.is_none() {
                self.flush_all_but_last(sink);
            }
            self.out_of_order += u64::from(!self.engine.set_clock(time));
        }
        self.engine.enter(lane, recorded.map(|recorded| recorded.supplier), sink);
        Ok(())
    }

    /// Takes a record of a journal: its supplier's or the daemon's events after `after`, the time, or an outage.
    pub(crate) fn push_stored(&mut self, (head, record): (&Head, &Record<'_>), after: Seq, sink: &mut impl Sink) {
        let engine = &mut self.engine;
        match *record {
            Record::Events(ref events) => {
                for event in events.iter(head.before()).filter(|event| event.seq > after) {
                    let lane = engine.lanes.or_normal(event.group.lane);
                    if let Some(maker) = RuleId::of_daemon(event.group.maker) {
                        engine.announce((event.json, maker, lane), event.group.time, sink);
                    } else if event.group.maker.is_none()
                        && engine.intake.events.push(event.json, EventLimits::NONE).is_ok()
                    {
                        self.out_of_order += u64::from(!engine.set_clock(event.group.time));
                        engine.enter(lane, Some(events.supplier()), sink);
                    }
                }
            }
            _ if engine.now.is_none() => {}
            Record::Time(at) => engine.advance_into(at.wall, sink),
            Record::Start { at, outage, .. } => {
                engine.advance_into(Timestamp(at.wall.0.saturating_sub(outage.0)), sink);
                let stopped = engine.moment().engine;
                engine.set_clock(at.wall);
                engine.machine.resume(engine.moment().engine.minus(stopped), engine.moment());
            }
            _ => {}
        }
    }

    /// The time of the last event, which is its `arrival` if that was recorded.
    #[inline]
    fn read_time(&mut self, arrival: Option<Value<'_>>, place: impl FnOnce() -> String) -> Option<Timestamp> {
        let intake = &self.engine.intake;
        let event = Subject::bare(intake.events.last()?, Context::NONE);
        let mut own_times = self.time_fields.iter().map(|field| field.value(&event));
        let Some(value) = arrival.or_else(|| own_times.find(|value| !matches!(value, Value::Missing))) else {
            self.without_time += 1;
            return None;
        };
        let time = Timestamp::read(&value, &intake.environment().zone);
        if time.is_none() {
            self.unreadable += 1;
            self.example.get_or_insert_with(|| format!("{} at {}", text::excerpt(&value.canonical()), place()));
        }
        time
    }

    /// The events before the first known time must be seen before the clock is set.
    #[cold]
    fn flush_all_but_last(&mut self, sink: &mut impl Sink) {
        let mut last = EventBuffer::default();
        self.engine.intake.events.last().into_iter().for_each(|event| last.push_scanned(event));
        self.engine.intake.events.pop();
        self.engine.flush(sink);
        last.iter().for_each(|event| self.engine.intake.events.push_scanned(event));
    }

    pub(crate) fn flush(&mut self, sink: &mut impl Sink) {
        self.engine.flush(sink);
    }

    /// Lets every pending timer fire, but for ticks and idle periods.
    pub(crate) fn drain(&mut self, sink: &mut impl Sink) {
        self.engine.drain_into(sink);
    }

    pub(crate) fn explain(&mut self, position: usize, key: Option<&Sought>) -> Explanation {
        self.engine.explain(position, key)
    }

    /// What the operator should know about the events' times.
    pub(crate) fn time_warnings(&self) -> Vec<String> {
        let names: Vec<String> = self.time_fields.iter().map(|field| format!("`{}`", field.name())).collect();
        let mut counted = vec![
            (
                self.without_time,
                format!("had no time in {} and took the clock as it stood; see --time-field", names.join(", ")),
            ),
            (self.out_of_order, "had a time earlier than the clock, and took the clock as it stood".to_owned()),
        ];
        counted.extend(self.example.as_ref().map(|example| {
            let advice = "use RFC 3339 or a number since the epoch";
            (
                self.unreadable,
                format!("had an unreadable time, such as {example}, and took the clock as it stood; {advice}"),
            )
        }));
        of_events(counted).collect()
    }

    /// What the operator should know about what the rules have left out.
    pub(crate) fn rule_warnings(&self) -> Vec<String> {
        self.engine.warnings()
    }
}
