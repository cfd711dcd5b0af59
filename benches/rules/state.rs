//! What an event costs with little state and with much, and what a key takes.
//!
//! Only a stretch of input is timed, after the state has reached its size. What an event costs
//! with no stateful rule would pull any ratio towards 1, so that is timed too, and taken off.

use crate::replay::Replay;
use crate::runs::Runs;
use crate::runs::Target::{AtLeast, AtMost};
use crate::streams::{self, Events};
use crate::texts::{self, FURTHER_SHAPES, SEQUENCE, SHAPES, Shape};
use crate::{Result, Settings};

/// Two events each.
const TIMED_TICKS: u64 = 1_000_000;

/// One side of a comparison.
struct Side {
    name: String,
    rules: String,
    filling: Events,
    timed: Events,
    /// The tick at which the timed events' one key completes, and that at which its oldest attempt began.
    completion: Option<(u64, u64)>,
}

/// The larger side's time per event over the smaller's.
struct Growth {
    whole: f64,
    net: f64,
}

impl Side {
    fn churn(settings: &Settings, name: String, shape: &Shape, live: u64, types: u64) -> Self {
        Self {
            name,
            rules: texts::stateful(shape, types, live),
            filling: Events::churn(0..live, live, types),
            timed: Events::churn(live..live + settings.scaled(TIMED_TICKS), live, types),
            completion: None,
        }
    }

    fn attempts(settings: &Settings, open: u64) -> Self {
        let end = open + settings.scaled(TIMED_TICKS);
        Self {
            name: format!("{open} attempts"),
            rules: texts::stateful(&SEQUENCE, 1, open),
            filling: Events::attempts(0..open),
            timed: Events::attempts(open..end),
            completion: Some((end, end - open)),
        }
    }

    /// Nanoseconds per timed event.
    fn time(&self, replay: &mut Replay) -> Result<f64> {
        replay.feed(&self.filling)?;
        let start = replay.busy_nanos()?;
        replay.feed(&self.timed)?;
        Ok((replay.busy_nanos()? - start) / self.timed.count as f64)
    }

    fn run(&self, settings: &Settings) -> Result<f64> {
        let mut replay = Replay::start(settings, &self.rules)?;
        let nanos = self.time(&mut replay)?;
        let Some((tick, oldest)) = self.completion else {
            return replay.finish(self.filling.matches + self.timed.matches).map(|_| nanos);
        };
        replay.feed(&Events::completion(tick))?;
        let found = replay.finish(1)?.remove(0);
        if found["events"][0]["time"] != streams::time(oldest) {
            return Err(format!("not all of {} were open: {found}", self.name).into());
        }
        Ok(nanos)
    }
}

fn compare(settings: &Settings, title: &str, [small, large]: [Side; 2]) -> Result<Growth> {
    let [mut bare, mut smaller, mut larger] = <[Runs; 3]>::default();
    for _ in 0..settings.rounds {
        bare.add(small.time(&mut Replay::start(settings, "")?)?);
        smaller.add(small.run(settings)?);
        larger.add(large.run(settings)?);
    }
    println!("\n{title}: ns per event on the rules' thread");
    bare.print("no stateful rule");
    smaller.print(&small.name);
    larger.print(&large.name);
    let [bare, smaller, larger] = [bare, smaller, larger].map(|runs| runs.median());
    Ok(Growth { whole: larger / smaller, net: (larger - bare) / (smaller - bare) })
}

impl Growth {
    fn judge_time(&self) {
        AtMost(2.0).judge("ratio of times", self.whole);
        AtMost(2.0).judge("the same, less the time with no rule", self.net);
    }
}

/// On both sides each event is one rule's, and there are as many keys in all.
pub fn rules(settings: &Settings) -> Result<()> {
    for shape in SHAPES {
        let side = |name: &str, types| Side::churn(settings, name.to_owned(), shape, settings.scaled(10_000), types);
        let title = format!("`{}` rules on different types", shape.name);
        let growth = compare(settings, &title, [side("1 rule", 1), side("1000 rules", 1000)])?;
        AtLeast(0.5).judge("ratio of rates", growth.whole.recip());
        AtLeast(0.5).judge("the same, less the time with no rule", growth.net.recip());
    }
    Ok(())
}

pub fn keys(settings: &Settings) -> Result<()> {
    for shape in SHAPES {
        let side = |live| Side::churn(settings, format!("{live} keys"), shape, live, 1);
        let sides = [100_000, 1_000_000].map(|live| side(settings.scaled(live)));
        compare(settings, &format!("`{}` with live keys", shape.name), sides)?.judge_time();
    }
    Ok(())
}

pub fn attempts(settings: &Settings) -> Result<()> {
    let sides = [1000, 100_000].map(|open| Side::attempts(settings, settings.scaled(open)));
    compare(settings, "one key with open attempts", sides)?.judge_time();
    Ok(())
}

/// Each wave of new keys comes after the one before has expired.
pub fn memory(settings: &Settings) -> Result<()> {
    const WINDOW: u64 = 60_000;
    let keys = settings.scaled(1_000_000);
    let waves = [0, 1, 2].map(|wave| Events::wave(2 * WINDOW * wave, keys * wave..keys * (wave + 1)));
    for shape in SHAPES.iter().chain(FURTHER_SHAPES) {
        let [mut first, mut last] = <[Runs; 2]>::default();
        for _ in 0..settings.rounds {
            let mut replay = Replay::start(settings, &texts::stateful(shape, 1, WINDOW))?;
            replay.feed(&Events::default())?;
            let empty = replay.resident_bytes()?;
            let per_key = |replay: &Replay| replay.resident_bytes().map(|bytes| (bytes - empty) / keys as f64);
            replay.feed(&waves[0])?;
            first.add(per_key(&replay)?);
            waves[1..].iter().try_for_each(|wave| replay.feed(wave))?;
            last.add(per_key(&replay)?);
            replay.finish(waves.len())?;
        }
        let event_bytes = waves[0].bytes_each() as f64;
        println!("\n`{}`, {keys} keys with an event of {event_bytes} bytes each: resident bytes per key", shape.name);
        first.print("the first keys");
        last.print("after two more sets, each on expiry");
        AtMost(400.0).judge("bytes beyond the event", first.median() - event_bytes);
        AtMost(1.25).judge("after / first, which is 3 without reuse", last.median() / first.median());
    }
    Ok(())
}
