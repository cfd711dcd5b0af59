//! The two clocks, and times as events spell them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};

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

    /// A negative length is none.
    pub(crate) fn duration(self) -> Duration {
        Duration::from_micros(self.0.max(0) as u64)
    }

    pub(crate) fn plus(self, length: Self) -> Self {
        Self(self.0.saturating_add(length.0))
    }

    pub(crate) fn minus(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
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
        let time = Offset::UTC.to_datetime(self.to_jiff());
        let mut text = *b"0000-00-00T00:00:00.000000Z";
        let (year, micros) = (time.year() as u32, time.subsec_nanosecond() as u32 / 1000);
        let mut put = |at: usize, pair: u8| text[at..at + 2].copy_from_slice(&[b'0' + pair / 10, b'0' + pair % 10]);
        put(0, (year / 100) as u8);
        put(2, (year % 100) as u8);
        put(5, time.month() as u8);
        put(8, time.day() as u8);
        put(11, time.hour() as u8);
        put(14, time.minute() as u8);
        put(17, time.second() as u8);
        put(20, (micros / 10_000) as u8);
        put(22, (micros / 100 % 100) as u8);
        put(24, (micros % 100) as u8);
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
            Value::Text(text) if let Some(time) = parse_usual(text, zone) => Self(time.as_microsecond()),
            Value::Text(text) => {
                let text = std::str::from_utf8(text).ok()?.trim();
                match Number::parse(text) {
                    Some(number) => Self::from_epoch(number),
                    None => Self(parse_in_general(text, zone)?.as_microsecond()),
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
    parse_usual(text.as_bytes(), zone).or_else(|| parse_in_general(text, zone))
}

/// The number that two digits spell.
#[inline(always)]
pub(super) fn two_digits(tens: u8, ones: u8) -> Option<i8> {
    (tens.is_ascii_digit() && ones.is_ascii_digit()).then(|| ((tens - b'0') * 10 + (ones - b'0')) as i8)
}

/// `2026-12-25T07:30:00`, perhaps with decimals, and with `Z`, `+01:00` or no zone. It accepts only
/// what it is sure of.
#[inline]
fn parse_usual(text: &[u8], zone: &TimeZone) -> Option<jiff::Timestamp> {
    let (head, mut rest) = text.split_first_chunk::<19>()?;
    if !matches!([head[4], head[7], head[10], head[13], head[16]], [b'-', b'-', b'T' | b' ', b':', b':']) {
        return None;
    }
    let mut nanos = 0;
    if let [b'.', decimals @ ..] = rest {
        const SCALES: [i32; 9] = [100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1000, 100, 10, 1];
        let digits = decimals.iter().take_while(|byte| byte.is_ascii_digit()).zip(SCALES);
        let count;
        (nanos, count) =
            digits.fold((0, 0), |(sum, count), (digit, scale)| (sum + i32::from(digit - b'0') * scale, count + 1));
        rest = decimals.get(count..).filter(|_| count > 0)?;
    }
    let pair = |at: usize| two_digits(head[at], head[at + 1]);
    let year = i16::from(pair(0)?) * 100 + i16::from(pair(2)?);
    let civil = DateTime::new(year, pair(5)?, pair(8)?, pair(11)?, pair(14)?, pair(17)?, nanos).ok()?;
    let offset = match *rest {
        [b'Z'] => Offset::UTC,
        [sign @ (b'+' | b'-'), hour_tens, hour_ones, b':', minute_tens @ ..=b'5', minute_ones] => {
            let minutes =
                i32::from(two_digits(hour_tens, hour_ones)?) * 60 + i32::from(two_digits(minute_tens, minute_ones)?);
            Offset::from_seconds(minutes * if sign == b'-' { -60 } else { 60 }).ok()?
        }
        [] => return zone.to_timestamp(civil).ok(),
        _ => return None,
    };
    offset.to_timestamp(civil).ok()
}

fn parse_in_general(text: &str, zone: &TimeZone) -> Option<jiff::Timestamp> {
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
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{generate, seeded};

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

    fn spelling() -> impl Strategy<Value = String> {
        let date = "(0000|1969|1970|2024|2026|9999|[0-9]{4})-(0[0-9]|1[0-3])-([0-2][0-9]|3[0-2])";
        let clock = "[T ]([01][0-9]|2[0-4]):([0-5][0-9]|60):([0-5][0-9]|6[01])(\\.[0-9]{0,10})?";
        (date, clock, "(Z|[+-][0-2][0-9]:[0-6][0-9])?").prop_map(|(date, clock, zone)| date + &clock + &zone)
    }

    proptest! {
        #![proptest_config(seeded(20_000))]

        #[test]
        fn the_usual_spellings_are_read_as_any_other(text in generate::damaged(spelling())) {
            let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
            if let Some(time) = parse_usual(&text, &zone) {
                prop_assert_eq!(Some(time), parse_in_general(std::str::from_utf8(&text).unwrap(), &zone));
            }
        }

        #[test]
        fn a_time_is_written_as_jiff_writes_it(time in Timestamp::RANGE.prop_map(Timestamp)) {
            prop_assert_eq!(String::from_utf8(time.text().to_vec()).unwrap(), format!("{:.6}", time.to_jiff()));
        }
    }
}
