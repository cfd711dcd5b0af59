//! The two clocks, and times as events spell them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;

use super::{Number, Value};

/// Wall time: microseconds since the epoch. For display; it may step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Timestamp(pub(crate) i64);

/// Engine time, or a length of it, in microseconds. It never steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Micros(pub(crate) i64);

/// One instant on both clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Moment {
    pub(crate) engine: Micros,
    pub(crate) wall: Timestamp,
}

impl Micros {
    pub(crate) fn from_duration(duration: Duration) -> Self {
        Self(i64::try_from(duration.as_micros()).unwrap_or(i64::MAX))
    }

    pub(crate) fn plus(self, length: Self) -> Self {
        Self(self.0.saturating_add(length.0))
    }
}

impl Moment {
    /// The moment at which the engine's clock shows `engine`, if the wall clock does not step.
    pub(crate) fn at_engine(self, engine: Micros) -> Self {
        Self { engine, wall: Timestamp(engine.0.saturating_add(self.wall.0 - self.engine.0)) }
    }

    /// The moment at which the wall clock shows `wall`, if it does not step.
    pub(crate) fn at_wall(self, wall: Timestamp) -> Self {
        Self { engine: Micros(wall.0.saturating_sub(self.wall.0 - self.engine.0)), wall }
    }
}

impl Timestamp {
    /// The length of what [`text`](Self::text) gives.
    pub(crate) const TEXT_BYTES: usize = 27;
    /// The years 0 to 9999, which is all that RFC 3339 can spell.
    const RANGE: std::ops::RangeInclusive<i64> = -62_167_219_200_000_000..=253_402_207_200_000_000;

    pub(crate) fn now() -> Self {
        SystemTime::now().into()
    }

    /// RFC 3339 in UTC, with six decimals.
    pub(crate) fn text(self) -> [u8; Self::TEXT_BYTES] {
        let time = jiff::tz::Offset::UTC.to_datetime(self.to_jiff());
        let mut text = *b"0000-00-00T00:00:00.000000Z";
        let fields = [
            (0..4, i32::from(time.year())),
            (5..7, time.month().into()),
            (8..10, time.day().into()),
            (11..13, time.hour().into()),
            (14..16, time.minute().into()),
            (17..19, time.second().into()),
            (20..26, time.subsec_nanosecond() / 1000),
        ];
        for (place, mut number) in fields {
            for digit in text[place].iter_mut().rev() {
                *digit = b'0' + (number % 10) as u8;
                number /= 10;
            }
        }
        text
    }

    pub(crate) fn to_jiff(self) -> jiff::Timestamp {
        jiff::Timestamp::from_microsecond(self.0.clamp(*Self::RANGE.start(), *Self::RANGE.end()))
            .expect("the range lies within jiff's")
    }

    /// Reads an event's time: text, or a number since the epoch.
    pub(crate) fn read(value: &Value<'_>, zone: &TimeZone) -> Option<Self> {
        let time = match value {
            Value::Number(number) => Self::from_epoch(*number),
            Value::Text(text) => {
                let text = std::str::from_utf8(text).ok()?.trim();
                match Number::parse(text) {
                    Some(number) => Self::from_epoch(number),
                    None => Self(parse_text(text, zone)?.as_microsecond()),
                }
            }
            _ => return None,
        };
        Self::RANGE.contains(&time.0).then_some(time)
    }

    /// The size tells the unit: 10¹¹ is the year 5138 in seconds, and 1973 in milliseconds.
    fn from_epoch(number: Number) -> Self {
        let nanos_per_unit: i64 = match number.to_f64().abs() {
            ..1e11 => 1_000_000_000,
            ..1e14 => 1_000_000,
            ..1e17 => 1_000,
            _ => 1,
        };
        Self(match number.integer() {
            Some(integer) => (integer * i128::from(nanos_per_unit) / 1000) as i64,
            None => (number.to_f64() * (nanos_per_unit as f64 / 1000.0)).round() as i64,
        })
    }
}

/// Reads RFC 3339, or the same with a space, with ` UTC`, or without a zone (then in `zone`).
pub(crate) fn parse_text(text: &str, zone: &TimeZone) -> Option<jiff::Timestamp> {
    let (text, zone) = match text.strip_suffix(" UTC") {
        Some(text) => (text, &TimeZone::UTC),
        None => (text, zone),
    };
    // `2026-12-25 07:30:00 +0100`, as `date`, Git and Ruby write it.
    let joined = text.rsplit_once(' ').filter(|(_, last)| last.starts_with(['+', '-'])).map(|(a, b)| [a, b].concat());
    let pieces = Pieces::parse(joined.as_deref().unwrap_or(text)).ok()?;
    let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    match pieces.to_numeric_offset() {
        Some(offset) => offset.to_timestamp(civil).ok(),
        None => zone.to_timestamp(civil).ok(),
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        let micros = match time.duration_since(UNIX_EPOCH) {
            Ok(after) => Micros::from_duration(after).0,
            Err(before) => -Micros::from_duration(before.duration()).0,
        };
        Self(micros.clamp(*Self::RANGE.start(), *Self::RANGE.end()))
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        let distance = Duration::from_micros(time.0.unsigned_abs());
        if time.0 < 0 { UNIX_EPOCH - distance } else { UNIX_EPOCH + distance }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(value: Value<'_>) -> Option<String> {
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        Timestamp::read(&value, &zone).map(|time| String::from_utf8(time.text().to_vec()).unwrap())
    }

    #[test]
    fn every_spelling_gives_the_same_time() {
        for text in [
            "2027-01-15T08:00:00.25Z",
            "2027-01-15t08:00:00.250z",
            "2027-01-15 09:00:00.25+01:00",
            "2027-01-15 09:00:00,25 +0100",
            "2027-01-15 08:00:00.25 UTC",
            "2027-01-15T10:00:00.25",
            "1800000000.25",
            "1800000000250",
            "1800000000250000",
            "1800000000250000999",
        ] {
            assert_eq!(read(Value::text(text)).as_deref(), Some("2027-01-15T08:00:00.250000Z"), "{text}");
        }
    }

    #[test]
    fn ambiguous_and_impossible_times_are_unreadable() {
        for text in ["01/02/2027 10:00", "yesterday", "2027-02-30T00:00:00Z", "1e999", "-9e10", ""] {
            assert_eq!(read(Value::text(text)), None, "{text}");
        }
    }
}
