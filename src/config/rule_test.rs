//! `[[test]]`: events to give the rules on a virtual clock, and the output to expect.

use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::SourceFile;
use crate::document::{Checked, Content, Item, Table};
use crate::engine::{RuleSet, read_name};
use crate::event::syslog::{SyslogParser, Years};
use crate::event::{EventBuffer, EventLimits, Json, Micros, Supplier, Timestamp, Value};

/// A Monday. It is fixed so that a test gives the same result on any day.
const FIRST_DAY: Date = Date::constant(2027, 1, 4);
const MAX_EVENTS: usize = 1_000_000;
const MAX_TICKS: i64 = 10_000_000;
/// The first of these that an event has is its time, where there is no daemon to give it one.
pub(crate) const TIME_FIELDS: [&str; 4] = ["time", "timestamp", "@timestamp", "ts"];
const TIMING_KEYS: &[&str] = &["at", "times", "every"];
pub(super) const ENTRY_KEYS: &[&str] =
    &["at", "event", "syslog", "times", "every", "supplier", "peer", "user", "origin"];

#[derive(Clone, Debug)]
pub(crate) struct RuleTest {
    pub(crate) name: String,
    /// Its file and line.
    pub(crate) place: String,
    /// The positions of the rules whose output counts.
    pub(crate) rules: Vec<usize>,
    /// Those of the rules that tick, and whose ticks cannot reach these.
    pub(crate) needless_ticks: Vec<usize>,
    pub(crate) start: Timestamp,
    pub(crate) entries: Vec<Entry>,
    /// Without it, pending timers fire after the last event.
    pub(crate) until: Option<Timestamp>,
    pub(crate) expected: Vec<Expectation>,
}

/// An event, `times` over.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) json: Vec<u8>,
    pub(crate) supplier: Supplier,
    pub(crate) first: Timestamp,
    pub(crate) times: usize,
    pub(crate) every: Micros,
}

#[derive(Clone, Debug)]
pub(crate) struct Expectation {
    pub(crate) at: Option<Timestamp>,
    /// A table.
    pub(crate) fields: Item,
}

/// Places a test's events in time.
struct Timeline<'a> {
    zone: &'a TimeZone,
    syslog: SyslogParser,
    /// The start that the test states, or the usual one.
    assumed_start: Timestamp,
    /// Known from the first event on.
    start: Option<Timestamp>,
    /// The time of the latest event.
    clock: Option<Timestamp>,
}

impl Entry {
    /// The time of one of its copies, from 0.
    pub(crate) fn time(&self, copy: usize) -> Timestamp {
        self.first.plus(Micros(self.every.0.saturating_mul(copy as i64)))
    }
}

/// The table `item` without these `keys`.
fn without(item: &Item, keys: &[&str]) -> Checked<Item> {
    let others = item.members()?.iter().filter(|member| !keys.contains(&member.key.as_str()));
    Ok(Item { content: Content::Table(others.cloned().collect()), span: item.span.clone() })
}

impl RuleTest {
    pub(super) const KEYS: &[&str] = &["name", "description", "rule", "start", "events", "until", "expect"];

    /// `origins` has each rule's file.
    pub(super) fn read(
        table: Table<'_>,
        file: &SourceFile,
        (rules, origins): (&RuleSet, &[&SourceFile]),
        zone: &TimeZone,
    ) -> Checked<Self> {
        table.get("description", Item::text)?;
        let mut timeline = Timeline::new(table.get("start", |item| read_time(item, zone))?, zone);
        let entries: Vec<Entry> = table
            .get("events", |item| item.list().iter().map(|entry| timeline.entry(entry)).collect())?
            .unwrap_or_default();
        if entries.iter().map(|entry| entry.times).sum::<usize>() > MAX_EVENTS {
            return Err(table.problem("events", format!("a test has at most {MAX_EVENTS} events")));
        }
        let last = entries.iter().map(|entry| entry.time(entry.times - 1)).max();
        let until = table.get("until", |item| match timeline.time(item)? {
            until if last.is_some_and(|last| until < last) => Err(item.problem("this is before the test's last event")),
            until => Ok(until),
        })?;
        let expected: Vec<Expectation> = table.require("expect", |item| match &item.content {
            Content::Text(word) if word == "none" => Ok(Vec::new()),
            Content::Text(_) => Err(item.problem(r#"expected a list of matches, or "none""#)),
            _ => item.list().iter().map(|expected| timeline.expectation(expected)).collect(),
        })?;
        let named =
            table.get("rule", |item| item.list().iter().map(|name| rules.names.find(&read_name(name)?)).collect())?;
        let is_beside = |&at: &usize| std::ptr::eq(origins[at], file) && rules.rules[at].correlation.is_some();
        let beside =
            Some((0..origins.len()).filter(is_beside).collect()).filter(|found: &Vec<usize>| !found.is_empty());
        let by_name = |expected: &Expectation| rules.names.find(&read_name(expected.fields.member("rule")?).ok()?).ok();
        let watched = named.unwrap_or_else(|| {
            let mut watched = beside.unwrap_or_else(|| (0..origins.len()).collect());
            watched.extend(expected.iter().filter_map(by_name));
            watched.sort_unstable();
            watched.dedup();
            watched
        });
        if watched.is_empty() {
            return Err(table
                .item
                .problem("there is no rule to test")
                .hint("give -c the folder that has the rules too"));
        }
        let (start, upstream) = (timeline.start.unwrap_or(timeline.assumed_start), rules.upstream(&watched, |_| true));
        let ticking =
            rules.rules.iter().enumerate().filter_map(|(at, rule)| Some((at, rule.correlation.as_ref()?.tick()?)));
        let (needed, needless): (Vec<_>, Vec<_>) =
            ticking.partition(|(at, _)| watched.contains(at) || upstream.contains(at));
        let span = until.or(last).map_or(0, |end| end.0 - start.0);
        if let Some((at, _)) = needed.into_iter().find(|(_, period)| span / period.0 > MAX_TICKS) {
            let problem =
                table.item.problem(format!("`{}` would tick over {MAX_TICKS} times in this test", rules.name(at)));
            return Err(problem.hint("let less time pass between `start`, the events and `until`"));
        }
        let place = file.place(table.item.span.start);
        Ok(Self {
            name: table.get("name", |item| item.text().map(str::to_owned))?.unwrap_or_else(|| "a test".to_owned()),
            place,
            rules: watched,
            needless_ticks: needless.into_iter().map(|(at, _)| at).collect(),
            start,
            entries,
            until,
            expected,
        })
    }
}

fn read_time(item: &Item, zone: &TimeZone) -> Checked<Timestamp> {
    Timestamp::read(&item.scalar()?.into(), zone)
        .ok_or_else(|| item.problem("expected a time").hint(r#"write it like "2027-01-04T08:00:00Z""#))
}

impl<'a> Timeline<'a> {
    fn new(start: Option<Timestamp>, zone: &'a TimeZone) -> Self {
        let midnight = zone.to_timestamp(FIRST_DAY.into()).expect("the day lies within jiff's range");
        let assumed_start = start.unwrap_or(Timestamp(midnight.as_microsecond()));
        Self { zone, syslog: SyslogParser::new(zone.clone(), Years::NearPrevious), assumed_start, start, clock: None }
    }

    /// Reads a duration since the start, or a date and time.
    fn time(&mut self, item: &Item) -> Checked<Timestamp> {
        const EXAMPLES: &str =
            r#"write the time since the start, like "90s" or "8h", or a date and time, like "2027-01-04 08:00""#;
        let is_date = item.text().is_ok_and(|text| text.trim().as_bytes().get(4) == Some(&b'-'));
        if !is_date {
            return Ok(self
                .start
                .get_or_insert(self.assumed_start)
                .plus(item.micros().map_err(|problem| problem.hint(EXAMPLES))?));
        }
        match read_time(item, self.zone)? {
            time if time < *self.start.get_or_insert(time) => Err(item.problem("this is before the test's start")),
            time => Ok(time),
        }
    }

    fn expectation(&mut self, item: &Item) -> Checked<Expectation> {
        Ok(Expectation { fields: without(item, &["at"])?, at: item.member("at").map(|at| self.time(at)).transpose()? })
    }

    /// An entry is a line of text, an event's fields with the [`TIMING_KEYS`] among them, or a table that has
    /// the event under `event` or `syslog`.
    fn entry(&mut self, item: &Item) -> Checked<Entry> {
        let is_wrapped = item.member("event").is_some_and(|event| event.members().is_ok() || is_json(event))
            || item.member("syslog").is_some_and(|line| line.text().is_ok());
        if !is_wrapped {
            let event = if item.text().is_ok() { item.clone() } else { without(item, TIMING_KEYS)? };
            return self.place(&event, item, Supplier::default());
        }
        let table = item.table(&[ENTRY_KEYS])?;
        if table.item("event").and(table.item("syslog")).is_some() {
            return Err(table.problem("syslog", "an entry has `event` or `syslog`, not both"));
        }
        let word = |key| table.get(key, |item| item.text().map(str::to_owned));
        let supplier = Supplier::named([word("supplier")?, word("peer")?, word("user")?, word("origin")?]);
        self.place(table.item("event").map_or_else(|| table.require("syslog", Ok), Ok)?, item, supplier)
    }

    /// `entry` is the item that may have the [`TIMING_KEYS`].
    fn place(&mut self, event: &Item, entry: &Item, supplier: Supplier) -> Checked<Entry> {
        let times = entry.member("times").map_or(Ok(1), |item| item.integer(1..=MAX_EVENTS))?;
        let every = entry.member("every").map_or(Ok(Micros(0)), Item::micros)?;
        let mut json = Vec::new();
        match event.text() {
            Ok(text) if is_json(event) => json.extend_from_slice(text.as_bytes()),
            Ok(line) => _ = self.syslog.write_event(line.as_bytes(), self.assumed_start, &mut json),
            Err(_) => event.write_json(&mut json),
        }
        let mut scanned = EventBuffer::default();
        scanned.push(&json, EventLimits::HIGHEST).map_err(|error| event.problem(error.describe(&json)))?;
        let first = match entry.member("at") {
            Some(at) => self.time(at)?,
            None => {
                let own = self.own_time(scanned.get(0));
                let start = *self.start.get_or_insert(own.unwrap_or(self.assumed_start));
                own.max(self.clock).map_or(start, |time| time.max(start))
            }
        };
        let entry = Entry { json, supplier, first, times, every };
        self.clock = Some(entry.time(times - 1));
        Ok(entry)
    }

    fn own_time(&self, event: Json<'_>) -> Option<Timestamp> {
        let mut values = TIME_FIELDS.iter().filter_map(|key| event.get(key.as_bytes())).map(Json::value);
        Timestamp::read(&values.find(|value| !matches!(value, Value::Missing))?, self.zone)
    }
}

fn is_json(item: &Item) -> bool {
    item.text().is_ok_and(|text| text.trim_start().starts_with('{'))
}
