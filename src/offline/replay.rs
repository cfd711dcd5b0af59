//! Runs the engine on the times that recorded events carry.

use jiff::tz::TimeZone;

use super::{Engine, Sink};
use crate::Config;
use crate::event::{Context, EventLimits, Json, Kind, LaneId, Micros, Path, Supplier, Timestamp, Value, text};
use crate::expr::{Field, Subject};

const TIME_FIELDS: [&str; 4] = ["time", "timestamp", "@timestamp", "ts"];

pub(crate) struct Replay {
    engine: Engine,
    /// The first of these that an event has is its time.
    time_fields: Vec<Field>,
    zone: TimeZone,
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
        let supplier = Supplier { name: line.string("supplier"), peer: line.string("peer") };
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
            zone: config.zone(),
            without_time: 0,
            out_of_order: 0,
            unreadable: 0,
            example: None,
        }
    }

    /// Takes one line of a recording. `place` names it, should its time be unreadable.
    pub(crate) fn push(
        &mut self,
        line: Json<'_>,
        place: impl FnOnce() -> String,
        sink: &mut Sink<'_>,
    ) -> Result<(), String> {
        let recorded = Recorded::recognise(line);
        let supplier = recorded.as_ref().map_or(Supplier::NOBODY, |recorded| &recorded.supplier);
        let named_lane =
            recorded.as_ref().and_then(|recorded| self.engine.lanes.find(recorded.lane.as_ref()?, 0..0).ok());
        let lane: LaneId = named_lane.unwrap_or(self.engine.normal);
        let Engine { accepted, intake, .. } = &mut self.engine;
        accepted.clear();
        if let Some(Recorded { event, .. }) = &recorded {
            // Scanned anew, since its offsets count from the envelope. It has been through extraction.
            accepted.push(event.raw(), EventLimits::NONE).map_err(|error| error.describe(event.raw()))?;
        } else {
            accepted.push_scanned(line);
            intake.enrich(&Context { lane, ..Context::NONE }, accepted).map_err(|refusal| refusal.message)?;
        }
        let event = Subject { json: self.engine.accepted.get(0), context: Context::NONE };
        let mut own_times = self.time_fields.iter().map(|field| field.value(&event));
        let arrival = recorded.as_ref().filter(|_| self.time_fields.len() > 1).map(|recorded| recorded.time.clone());
        let value = arrival.or_else(|| own_times.find(|value| !matches!(value, Value::Missing)));
        match value.as_ref().map(|value| Timestamp::read(value, &self.zone).ok_or(value)) {
            None => self.without_time += 1,
            Some(Err(value)) => {
                self.unreadable += 1;
                self.example.get_or_insert_with(|| format!("{} at {}", text::excerpt(&value.canonical()), place()));
            }
            Some(Ok(time)) => self.out_of_order += u64::from(!self.engine.set_clock(time)),
        }
        self.engine.submit(supplier, lane, sink);
        Ok(())
    }

    /// Lets every pending timer fire.
    pub(crate) fn drain(&mut self, sink: &mut Sink<'_>) {
        /// Leaves room for the wall clock's lead, from which each timer's own time is worked out.
        const END: Micros = Micros(i64::MAX / 2);
        self.engine.fire(self.engine.moment().at_engine(END), sink);
    }

    /// What the operator should know about the run.
    pub(crate) fn warnings(&self) -> Vec<String> {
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
        let mut evictions = Vec::new();
        for (rule, state) in self.engine.machine.counters().filter_map(|(rule, counters)| Some((rule, counters.state?)))
        {
            let name = self.engine.names.name(rule);
            counted.push((state.skipped, format!("had no usable key for rule `{name}`, which skipped them")));
            evictions.extend((state.evicted > 0).then(|| {
                format!(
                    "rule `{name}` evicted {} keys or attempts; raise max_keys, max_attempts or max_memory",
                    state.evicted
                )
            }));
        }
        let counted = counted.into_iter().filter(|(count, _)| *count > 0);
        counted.map(|(count, what)| format!("{} {what}", text::counted(count, "event"))).chain(evictions).collect()
    }
}
