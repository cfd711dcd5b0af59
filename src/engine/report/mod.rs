//! From the events that a shape has found to a match: `having`, aggregates and `emit`.

mod evidence;
mod form;

use smallvec::{SmallVec, smallvec};

pub(super) use evidence::{Alarm, Evidence, Found, Kept, Notes, Origin, Totals};
pub(super) use form::BUILT_IN;
use form::Form;

use super::key;
use super::rule::Correlation;
use crate::event::{Context, EventBuffer, EventLimits, Json, LaneId, Number, Value};
use crate::expr::{Aggregate, Environment, Expr, FIRST_SLOT, Field, Scope, Subject};

/// An event in a match lies inside the match's object and its `events` array.
const LEVELS_ADDED: usize = 2;

/// What the daemon's settings say about every match.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    pub(crate) limits: EventLimits,
    /// The lane of a match without events.
    pub(crate) normal: LaneId,
}

/// Matches that have been written, back to back.
#[derive(Default)]
pub(super) struct Harvest {
    text: Vec<u8>,
    ends: Vec<(usize, LaneId)>,
}

/// What a rule keeps of each event, for its matches.
pub(super) struct Needs {
    /// In the order in which the state has gathered them.
    pub(super) aggregates: Vec<Aggregate>,
    pub(super) first_text: bool,
    text: bool,
    origin: bool,
    listable_depth: usize,
}

/// Makes one rule's matches.
pub(super) struct Report {
    form: Form,
    normal: LaneId,
    having: Option<Expr>,
    /// `None` if no expression reads the match.
    reading: Option<Reading>,
}

/// What `having` and `emit` read.
struct Reading {
    /// For each of their aggregates, its place among those that are gathered.
    places: Vec<usize>,
    last_event: bool,
    /// Ascending.
    named_slots: Vec<usize>,
    scanned: EventBuffer,
}

impl Harvest {
    #[inline]
    pub(super) fn clear(&mut self) {
        const KEPT_BYTES: usize = 256 << 10;
        if !self.ends.is_empty() {
            self.ends.clear();
            self.text.clear();
            self.text.shrink_to(KEPT_BYTES);
        }
    }

    #[inline]
    pub(super) fn iter(&self) -> impl Iterator<Item = (&[u8], LaneId)> {
        let mut start = 0;
        self.ends.iter().map(move |&(end, lane)| (&self.text[std::mem::replace(&mut start, end)..end], lane))
    }
}

impl Needs {
    /// `aggregates` are the rule's, in any order.
    pub(super) fn new(rule: &Correlation, aggregates: Vec<Aggregate>, limits: EventLimits) -> Self {
        let linked = rule.steps.iter().filter_map(|step| step.linked_test.as_ref());
        let read: Vec<&Field> = linked.clone().flat_map(Expr::fields).chain(rule.outcome_fields()).collect();
        Self {
            aggregates,
            first_text: read.iter().any(|field| matches!(field, Field::Named(named) if named.slot == FIRST_SLOT)),
            // Even if `emit` reads none now, since a reload may change that and keep the state.
            text: rule.evidence > 0 || rule.emit.is_some() || rule.having.is_some() || linked.count() > 0,
            origin: read.iter().any(|field| matches!(field, Field::Meta(_))),
            listable_depth: limits.depth.saturating_sub(LEVELS_ADDED),
        }
    }

    /// What is worth keeping of `event`. `notes` is room for those.
    #[inline]
    pub(super) fn evidence<'a>(&self, event: &Subject<'a>, notes: &'a mut Notes) -> Evidence<'a> {
        let Subject { json, context, .. } = event;
        let has_notes = self.origin || !self.aggregates.is_empty();
        if has_notes {
            self.take_notes(event, notes);
        }
        Evidence {
            seq: context.seq,
            lane: context.lane,
            is_listable: json.nodes().len() <= self.listable_depth || json.depth() <= self.listable_depth,
            steps: 0,
            text: if self.text { json.raw() } else { &[] },
            notes: has_notes.then_some(notes),
        }
    }

    #[inline(never)]
    fn take_notes(&self, event: &Subject<'_>, notes: &mut Notes) {
        notes.totals.0.clear();
        notes.lacks_number = false;
        for partial in self.aggregates.iter().map(|aggregate| aggregate.of_one(event)) {
            notes.lacks_number |= partial.is_none();
            notes.totals.0.push(partial.unwrap_or_default());
        }
        notes.origin = self.origin.then(|| Box::new(Origin::of(&event.context)));
    }
}

impl Report {
    pub(super) fn new(name: &str, rule: &Correlation, needs: &Needs, bounds: Bounds) -> Self {
        let fields = rule.outcome_fields();
        let slot = |field: &&Field| if let Field::Named(named) = field { Some(named.slot) } else { None };
        let mut named_slots: Vec<usize> = fields.iter().filter_map(slot).collect();
        named_slots.sort_unstable();
        named_slots.dedup();
        let place = |wanted: &Aggregate| needs.aggregates.iter().position(|gathered| gathered == wanted);
        let reading = (rule.emit.is_some() || rule.having.is_some()).then(|| Reading {
            places: rule.aggregates.iter().filter_map(place).collect(),
            last_event: fields.iter().any(|field| matches!(field, Field::Event(_))),
            named_slots,
            scanned: EventBuffer::default(),
        });
        Self { form: Form::new(name, rule, bounds.limits), normal: bounds.normal, having: rule.having.clone(), reading }
    }

    /// Adds the match to `harvest` if `admit` agrees, which is told whether it passes `having`.
    #[inline]
    pub(super) fn write(
        &mut self,
        (key, found): (&[u8], &Found<'_>),
        (needs, environment): (&Needs, &Environment),
        admit: impl FnOnce(bool) -> bool,
        harvest: &mut Harvest,
    ) -> bool {
        let write = |subject: Option<&Subject<'_>>| {
            let is_admitted = admit(self.having.as_ref().zip(subject).is_none_or(|(test, of)| test.passes(of)));
            if is_admitted {
                self.form.write(key, found, subject, &mut harvest.text);
                harvest.ends.push((harvest.text.len(), found.events.last().map_or(self.normal, |last| last.lane)));
            }
            is_admitted
        };
        match &mut self.reading {
            None => write(None),
            Some(reading) => reading.with_subject(key, found, needs, environment, |subject| write(Some(subject))),
        }
    }
}

impl Reading {
    /// Shows `look` the match as its expressions see it.
    #[inline(never)]
    fn with_subject<T>(
        &mut self,
        key: &[u8],
        found: &Found<'_>,
        needs: &Needs,
        environment: &Environment,
        look: impl FnOnce(&Subject<'_>) -> T,
    ) -> T {
        let last = found.events.last();
        let in_slot = |slot: usize| match slot.checked_sub(1) {
            None => found.events.first(),
            Some(step) => found.events.iter().rfind(|event| event.steps >> step & 1 != 0),
        };
        let text_of = |event: Option<&'_ Evidence<'_>>| event.is_some_and(|event| !event.text.is_empty());
        let present = || self.named_slots.iter().copied().filter(|&slot| text_of(in_slot(slot)));
        let own_text = last.filter(|_| self.last_event && text_of(last)).map_or(&b"{}"[..], |last| last.text);
        self.scanned.clear();
        for text in [own_text].into_iter().chain(present().filter_map(in_slot).map(|event| event.text)) {
            self.scanned.push(text, EventLimits::NONE).expect("the event was scanned before");
        }
        let mut named: SmallVec<[Option<Json<'_>>; 4]> =
            smallvec![None; self.named_slots.last().map_or(0, |last| last + 1)];
        present().zip(self.scanned.iter().skip(1)).for_each(|(slot, json)| named[slot] = Some(json));

        let mut added = Totals::default();
        let totals = found.totals.unwrap_or_else(|| {
            found.events.iter().for_each(|event| added.add(event.notes, &needs.aggregates));
            &added
        });
        let aggregate =
            |&place: &usize| needs.aggregates[place].finish(totals.0.get(place).copied().unwrap_or_default());
        let count = Value::Number(Number::from_i128(found.count.into()));
        let state = found.alarm.map_or(Value::Missing, |alarm| Value::text(alarm.name()));
        let computed: Vec<Value<'_>> = [count, state]
            .into_iter()
            .chain(key::values(key).map(Value::from))
            .chain(self.places.iter().map(aggregate))
            .collect();

        let of_timer = Context { seq: Context::FORGOTTEN.seq, time: found.at.wall, ..Context::NONE };
        let context = last.map_or(of_timer, Evidence::context);
        let scope = Scope { environment, named: &named, computed: &computed };
        look(&Subject { json: self.scanned.get(0), context, scope: &scope })
    }
}
