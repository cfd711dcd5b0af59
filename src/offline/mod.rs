//! The daemon's engine without the daemon: the caller brings the events and the time.

mod replay;

use std::time::SystemTime;

use bytes::Bytes;

pub(crate) use replay::Replay;

use crate::config::Lanes;
use crate::engine::{Machine, Published, RuleNames};
use crate::event::{Context, EventBuffer, LaneId, Micros, Moment, Supplier, Timestamp};
use crate::expr::Subject;
use crate::ingest::Intake;
use crate::{Config, Event, EventError};

/// Runs a configuration's extractions and rules. The same calls always give the same output.
///
/// ```
/// use std::time::{Duration, UNIX_EPOCH};
///
/// let config = harken::Config::from_toml(r#"
///     [[rule]]
///     name = "unanswered"
///     by = "id"
///     within = "5s"
///     sequence = ['type == "request"', { where = 'type == "response"', absent = true }]
/// "#)?;
/// let mut engine = harken::Engine::new(&config);
/// assert!(engine.push(r#"{"type":"request","id":7}"#, UNIX_EPOCH)?.is_empty());
/// let outputs = engine.advance(UNIX_EPOCH + Duration::from_secs(6));
/// assert_eq!(outputs[0].rule, "unanswered");
/// assert_eq!(outputs[0].time, UNIX_EPOCH + Duration::from_secs(5));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Engine {
    machine: Machine,
    names: RuleNames,
    lanes: Lanes,
    normal: LaneId,
    intake: Intake,
    accepted: EventBuffer,
    /// `None` until the first time is known.
    now: Option<Moment>,
}

/// What a rule gave: a match or, for a named filter, an event that passed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Output {
    /// The rule's name.
    pub rule: String,
    /// The event's place among all events and matches, from 1.
    pub seq: u64,
    /// When it happened, on the engine's clock.
    pub time: SystemTime,
    /// The match, or the event.
    pub event: Event,
}

/// Takes a rule's name and one of its outputs.
pub(crate) type Sink<'a> = dyn FnMut(&str, &Subject<'_>) + 'a;

fn collect(outputs: &mut Vec<Output>) -> impl FnMut(&str, &Subject<'_>) {
    |rule, Subject { json, context }| {
        let event = Event::from_valid(Bytes::copy_from_slice(json.raw()));
        outputs.push(Output { rule: rule.to_owned(), seq: context.seq.0, time: context.time.into(), event });
    }
}

fn by_rule<'a>(names: &'a RuleNames, sink: &'a mut Sink<'_>) -> impl FnMut(Published<'_>) {
    |published| published.rules().for_each(|rule| sink(names.name(rule), published.event))
}

impl Engine {
    /// Listeners and lanes' threads in `config` play no part.
    pub fn new(config: &Config) -> Self {
        Self {
            machine: Machine::new(&config.rules, config.lanes.names(), config.limits.event),
            names: config.rules.names.clone(),
            lanes: config.lanes.clone(),
            normal: config.lanes.normal(),
            intake: Intake::new(config.limits.event, config.extractions.clone()),
            accepted: EventBuffer::default(),
            now: None,
        }
    }

    /// Takes one event, as JSON text or an [`Event`], at `time`. Returns the output of the timers
    /// that were due, then the event's own. The clock never goes back: an earlier `time` leaves
    /// it where it is.
    pub fn push(&mut self, event: impl AsRef<[u8]>, time: SystemTime) -> Result<Vec<Output>, EventError> {
        self.accepted.clear();
        let context = Context { lane: self.normal, ..Context::NONE };
        self.intake
            .accept(event.as_ref(), || context, &mut self.accepted)
            .map_err(|refusal| EventError::new(refusal.message))?;
        self.set_clock(time.into());
        let mut outputs = Vec::new();
        self.submit(Supplier::NOBODY, self.normal, &mut collect(&mut outputs));
        Ok(outputs)
    }

    /// Moves the clock to `time`, and returns the output of the timers that it has passed.
    pub fn advance(&mut self, time: SystemTime) -> Vec<Output> {
        self.set_clock(time.into());
        let mut outputs = Vec::new();
        self.fire(self.moment(), &mut collect(&mut outputs));
        outputs
    }

    /// When [`advance`](Self::advance) may next have output. `None` if no timer is pending.
    pub fn next_timer(&self) -> Option<SystemTime> {
        Some(self.moment().at_engine(self.machine.next_firing()?.plus(Micros(1))).wall.into())
    }

    fn moment(&self) -> Moment {
        self.now.unwrap_or_default()
    }

    /// False if `time` is earlier than the clock. Events that came before the first known time
    /// count as happening at it.
    fn set_clock(&mut self, time: Timestamp) -> bool {
        let now = self.now.get_or_insert(Moment { engine: Micros(0), wall: time });
        let is_forward = time >= now.wall;
        if is_forward {
            *now = now.at_wall(time);
        }
        is_forward
    }

    /// Runs the rules over the accepted event.
    fn submit(&mut self, supplier: &Supplier, lane: LaneId, sink: &mut Sink<'_>) {
        /// A rule that sees no more events still gives its memory back, bit by bit.
        const SWEEP_STEPS: usize = 2;
        let now = self.moment();
        self.machine.submit(&self.accepted, supplier, lane, now, &mut by_rule(&self.names, sink));
        self.machine.sweep(now, SWEEP_STEPS);
    }

    fn fire(&mut self, now: Moment, sink: &mut Sink<'_>) {
        self.machine.fire(now, usize::MAX, &mut by_rule(&self.names, sink));
        self.machine.sweep(now, usize::MAX);
    }
}
