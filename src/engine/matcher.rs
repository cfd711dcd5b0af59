//! A rule that makes matches, whatever its shape.

use super::keyed::{Keyed, Pass, Warmth};
use super::report::{Bounds, Harvest, Notes};
use super::rule::{Correlation, ShapeKind};
use super::shapes::{self, OwnTime, Shape, Timer, Wait};
use super::{StateCounters, Trace};
use crate::event::codec::{Decoded, Decoder};
use crate::event::{Micros, Moment, Seq};
use crate::expr::{Environment, Subject};

/// The circumstances in which a matcher is called.
#[derive(Clone, Copy)]
pub(crate) struct Occasion<'a> {
    pub(crate) now: Moment,
    /// The last event so far. Timers that are set now rank by it.
    pub(crate) latest: Seq,
    pub(crate) environment: &'a Environment,
}

/// What a matcher's owner must know after each call.
#[derive(Clone, Copy, Default)]
pub(super) struct Standing {
    /// The first timer that can report, and the first that only frees memory.
    pub(super) timers: [Option<Timer>; 2],
    pub(super) state_bytes: usize,
    pub(super) evicted: u64,
}

/// Room that all matchers of a set share, so that it is always in the cache.
#[derive(Default)]
pub(super) struct Scratch {
    /// Of the event in hand.
    pub(super) key: Vec<u8>,
    pub(super) notes: Notes,
    pub(super) value: Vec<u8>,
    /// The matches of the call in hand.
    pub(super) harvest: Harvest,
}

pub(super) trait Matcher: Send {
    /// Arms the keys that are expected now, and were not in the environment `before`, and follows
    /// a change of zone since that.
    fn expect(&mut self, before: Option<&Environment>, occasion: &Occasion<'_>);
    /// Timers that report and are due must have been fired.
    fn on_event(&mut self, event: &Subject<'_>, occasion: &Occasion<'_>, scratch: &mut Scratch);
    /// Makes one pass over the state of the events in the mask, the last of which comes at `now`.
    fn warm(&self, pass: Pass, events: (&[Subject<'_>], u64), now: Micros, warmth: &mut Warmth);
    /// Runs the first timer that can report. The occasion's time is that timer's.
    fn fire(&mut self, occasion: &Occasion<'_>, harvest: &mut Harvest);
    /// Runs the first timer that only frees memory, if it is due. Tells whether it was.
    fn sweep(&mut self, now: Micros) -> bool;
    /// Evicts until the state measures at most `bytes`.
    fn shrink_to(&mut self, bytes: usize, now: Micros);
    /// Sets no more timers for ticks and idle periods, so that the timers can run out.
    fn wind_down(&mut self);
    /// Takes the `emit` of a rule that [continues](Correlation::continues) this one.
    fn redefine(&mut self, rule: &Correlation);
    /// Follows an outage of this `length`, which has ended at the occasion.
    fn resume(&mut self, length: Micros, occasion: &Occasion<'_>);

    fn reset_counters(&mut self);

    /// Begins a snapshot of the state as it is now, and appends what belongs to no key.
    fn begin_saving(&mut self, out: &mut Vec<u8>);

    /// Goes on with it for a short while. Tells whether there is more to save.
    fn save_some(&mut self, pieces: &mut Vec<Vec<u8>>) -> bool;

    /// A matcher that has not been started reads a snapshot with these three, in this order.
    fn load_common(&mut self, input: &mut Decoder<'_>) -> Decoded<()>;

    fn load(&mut self, piece: &mut Decoder<'_>) -> Decoded<()>;

    fn finish_loading(&mut self);

    /// In place: copying a returned one would wait until all the call's writes had reached the cache.
    fn renew(&self, standing: &mut Standing);
    fn counters(&self) -> StateCounters;
    fn trace(&self) -> &Trace;
    /// What `key` is waiting for. Empty if it has nothing pending.
    fn describe(&self, key: &[u8], now: Micros) -> Vec<Wait>;
    /// The most recently used keys.
    fn recent_keys(&self, most: usize) -> Vec<Vec<u8>>;
}

pub(super) fn matcher(name: &str, rule: Correlation, bounds: Bounds) -> Box<dyn Matcher> {
    fn keyed<S: Shape + 'static>(shape: S, (name, rule, bounds): (&str, Correlation, Bounds)) -> Box<dyn Matcher> {
        match rule.time_field {
            Some(_) => Box::new(Keyed::new(OwnTime::new(shape, &rule), name, rule, bounds)),
            None => Box::new(Keyed::new(shape, name, rule, bounds)),
        }
    }
    let is_linked = rule.steps.iter().any(|step| step.linked_test.is_some());
    let (shape, period) = (rule.shape.clone(), shapes::Period(rule.window.unwrap_or_default()));
    match shape {
        ShapeKind::Each => keyed(shapes::Each, (name, rule, bounds)),
        ShapeKind::Sequence if is_linked => keyed(shapes::Linked::new(&rule), (name, rule, bounds)),
        ShapeKind::Sequence => keyed(shapes::Sequence::new(&rule), (name, rule, bounds)),
        ShapeKind::All { overdue } => keyed(shapes::All::new(&rule, overdue), (name, rule, bounds)),
        ShapeKind::Count { count, is_distinct: true } => keyed(shapes::Distinct::new(count), (name, rule, bounds)),
        ShapeKind::Count { count, .. } => keyed(shapes::Count { count, evidence: rule.evidence }, (name, rule, bounds)),
        ShapeKind::Holds { all_clear } => keyed(shapes::Holds { all_clear }, (name, rule, bounds)),
        ShapeKind::Silence { all_clear } => keyed(shapes::Silence { all_clear }, (name, rule, bounds)),
        ShapeKind::Summarize { empty } => keyed(shapes::Summarize::new(period, empty), (name, rule, bounds)),
        ShapeKind::Changed => keyed(shapes::Changed, (name, rule, bounds)),
        ShapeKind::Every => Box::new(Keyed::new(shapes::Every::new(period), name, rule, bounds)),
    }
}
