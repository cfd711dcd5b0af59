//! Periods that are aligned to the wall clock.

use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::event::{Micros, Moment, Timestamp};

const DAY: i64 = 86_400_000_000;
/// Periods of whole weeks begin on a Monday.
const FIRST_DAY: Date = Date::constant(1970, 1, 1);
const FIRST_MONDAY: Date = Date::constant(1970, 1, 5);

#[derive(Clone, Copy)]
pub(in crate::engine) struct Period(pub(in crate::engine) Micros);

impl Period {
    pub(super) fn is_days(self) -> bool {
        self.0.0 % DAY == 0
    }

    /// The end of the period that `now` lies in, on the engine's clock. Whole days end at
    /// midnight in `zone`; other periods, at multiples of their length since the epoch.
    pub(super) fn end(self, now: Moment, zone: &TimeZone) -> Micros {
        let (length, wall) = (self.0.0, now.wall.0);
        let midnight = self.is_days().then(|| next_midnight(now.wall, length / DAY, zone)).flatten();
        let end = midnight.filter(|&end| end > now.wall).unwrap_or(Timestamp((wall.div_euclid(length) + 1) * length));
        now.at_wall(end).engine
    }

    /// The end of the period that begins `now`. After a step of the wall clock, `now` is only
    /// near a beginning, and may be just before it.
    pub(super) fn next_end(self, now: Moment, zone: &TimeZone) -> Micros {
        self.end(now.at_engine(now.engine.plus(Micros(self.0.0 / 2))), zone)
    }
}

fn next_midnight(now: Timestamp, days: i64, zone: &TimeZone) -> Option<Timestamp> {
    let origin = if days % 7 == 0 { FIRST_MONDAY } else { FIRST_DAY };
    let elapsed = i64::from(origin.until(zone.to_datetime(now.to_jiff()).date()).ok()?.get_days());
    let date = origin.checked_add(jiff::Span::new().try_days((elapsed.div_euclid(days) + 1) * days).ok()?).ok()?;
    Some(Timestamp(zone.to_timestamp(date.into()).ok()?.as_microsecond()))
}
