//! The time at the start of a syslog line, and the year that it leaves out.

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;

use super::split_word;
use crate::event::Timestamp;
use crate::event::time::{parse_text, two_digits};

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const DAY_SECONDS: i64 = 86_400;

/// How a date without a year gets one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Years {
    /// The latest that puts it no more than a day after now: for a socket.
    NearNow,
    /// The same for the first line, and then the nearest to the line before: for a file.
    NearPrevious,
}

pub(super) struct Calendar {
    zone: TimeZone,
    years: Years,
    previous: Option<jiff::Timestamp>,
    /// That of the last stamp, if it had the usual form.
    minute: Option<Minute>,
}

/// Lines mostly share their minute with the line before, and so its year and its offset.
#[derive(Clone, Copy)]
struct Minute {
    /// `Dec 10 06:55:`
    text: [u8; 13],
    /// In seconds. The year may depend on it.
    now: i64,
    /// In seconds since the epoch. It is worked out only when a second line can gain from it.
    start: Option<i64>,
}

/// The minute and the second of a `Dec 10 06:55:46 ` that begins `text`.
fn split_usual(text: &[u8]) -> Option<([u8; 13], i64)> {
    let [minute @ .., tens @ ..=b'5', ones, b' '] = *text.first_chunk::<16>()? else { return None };
    let is_usual = matches!(
        minute,
        [_, _, _, b' ', _, b'0'..=b'9', b' ', b'0'..=b'9', b'0'..=b'9', b':', b'0'..=b'9', b'0'..=b'9', b':']
    );
    is_usual.then_some((minute, two_digits(tens, ones)?.into()))
}

impl Calendar {
    pub(super) fn new(zone: TimeZone, years: Years) -> Self {
        Self { zone, years, previous: None, minute: None }
    }

    /// A date and a time of day, as in RFC 3339.
    pub(super) fn full_time(&self, text: &str) -> Option<jiff::Timestamp> {
        (text.as_bytes().get(13) == Some(&b':')).then(|| parse_text(text, &self.zone))?
    }

    /// The time that begins `text`, and what follows it.
    pub(super) fn leading_time<'a>(&mut self, text: &'a str, now: Timestamp) -> Option<(jiff::Timestamp, &'a str)> {
        let Some((time, rest)) = self.in_same_minute(text, now).or_else(|| self.in_general(text, now)) else {
            self.minute = None;
            return None;
        };
        if self.years == Years::NearPrevious {
            self.previous = Some(time);
        }
        Some((time, rest.trim_start_matches(' ')))
    }

    /// `None` unless the stamp before this one named the same minute.
    fn in_same_minute<'a>(&mut self, text: &'a str, now: Timestamp) -> Option<(jiff::Timestamp, &'a str)> {
        let last = self.minute.take();
        let (minute, second) = split_usual(text.as_bytes())?;
        let mut minute = Minute { text: minute, now: now.0.div_euclid(1_000_000), start: None };
        if let Some(last) = last.filter(|last| last.text == minute.text && last.now == minute.now) {
            minute.start = last.start.or_else(|| self.start_of(&text[..minute.text.len()], now));
        }
        self.minute = Some(minute);
        Some((jiff::Timestamp::from_second(minute.start? + second).ok()?, &text[minute.text.len() + 2..]))
    }

    /// `None` if the year or the offset changes within the minute.
    fn start_of(&self, minute: &str, now: Timestamp) -> Option<i64> {
        let at = |second| Some(self.in_general(&[minute, second].concat(), now)?.0.as_second());
        at("00").filter(|start| at("59") == Some(start + 59))
    }

    fn in_general<'a>(&self, text: &'a str, now: Timestamp) -> Option<(jiff::Timestamp, &'a str)> {
        if text.starts_with(|first: char| first.is_ascii_digit()) {
            // The search starts past the date, which a space may follow.
            let end = 11 + split_word(text.get(11..)?).0.len();
            Some((self.full_time(&text[..end])?, &text[end..]))
        } else {
            self.month_first(text, now)
        }
    }

    /// `Dec 10 06:55:46`, perhaps with a year after the day, or with decimals.
    fn month_first<'a>(&self, text: &'a str, now: Timestamp) -> Option<(jiff::Timestamp, &'a str)> {
        let mut rest = text;
        let mut word = || {
            let (word, after) = split_word(rest);
            rest = after.trim_start_matches(' ');
            word
        };
        let month = word();
        let month = MONTHS.iter().position(|name| name.eq_ignore_ascii_case(month))? as i8 + 1;
        let day: i8 = word().parse().ok()?;
        let third = word();
        let (year, clock) = if third.len() == 4 { (Some(third.parse().ok()?), word()) } else { (None, third) };
        let clock: Time = clock.contains(':').then(|| clock.trim_end_matches(':').parse().ok())??;
        let in_year = |year: i16| self.zone.to_timestamp(Date::new(year, month, day).ok()?.to_datetime(clock)).ok();
        let time = match year {
            Some(year) => in_year(year),
            None => self.choose_year(in_year, now.to_jiff()),
        };
        Some((time?, rest))
    }

    fn choose_year(
        &self,
        in_year: impl Fn(i16) -> Option<jiff::Timestamp>,
        now: jiff::Timestamp,
    ) -> Option<jiff::Timestamp> {
        let near_previous = self.previous.and_then(|previous| {
            let year = self.zone.to_datetime(previous).year();
            let is_near = |time: &jiff::Timestamp| (time.as_second() - previous.as_second()).abs() <= 183 * DAY_SECONDS;
            [year, year + 1, year - 1].into_iter().filter_map(&in_year).find(is_near)
        });
        near_previous.or_else(|| {
            // 29 February can lie eight years back.
            let year = self.zone.to_datetime(now).year();
            (year - 8..=year + 1)
                .rev()
                .filter_map(&in_year)
                .find(|time| time.as_second() <= now.as_second() + DAY_SECONDS)
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::testing::seeded;

    /// The last two change their offsets in the middle of a minute, and across the new year.
    const ZONES: &[&str] =
        &["UTC0", "CET-1CEST,M3.5.0,M10.5.0/3", "AAA-1BBB,M3.5.0/2:30:30,M10.5.0/2:30:30", "AAA3BBB,J365/23:30,J100"];
    const MINUTES: &[&str] = &[
        "Dec 26 08:00:",
        "Dec 26 09:00:",
        "Dec 31 23:59:",
        "Jan  1 00:00:",
        "Jan 01 00:00:",
        "Mar 29 02:30:",
        "Oct 25 02:30:",
        "Oct 25 01:30:",
        "Feb 29 12:00:",
        "Feb 30 12:00:",
        "Jul  2 12:00:",
        "jun 26 08:00:",
        "éc 26 08:00:",
        "Dec 26 2020 08:00:",
        "2020-12-26T08:00:",
    ];

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn remembering_the_minute_changes_no_time(
            zone in select(ZONES),
            years in select(&[Years::NearNow, Years::NearPrevious][..]),
            minutes in vec((select(MINUTES), vec((0..62, select(&[" h", " h", "  h", ".5 h", ": h", ""][..]), 0..8_i64), 1..6)), 1..6),
        ) {
            let calendar = || Calendar::new(TimeZone::posix(zone).unwrap(), years);
            let (mut remembering, mut forgetting) = (calendar(), calendar());
            // 2026-12-25T07:59:45Z, so that "a day after now" moves through one of the minutes.
            let mut now = Timestamp(1_798_185_585_000_000);
            for (minute, lines) in minutes {
                for (second, rest, wait) in lines {
                    now.0 += wait / 6 * 25_300_000;
                    let line = format!("{minute}{second:02}{rest}");
                    forgetting.minute = None;
                    prop_assert_eq!(remembering.leading_time(&line, now), forgetting.leading_time(&line, now));
                }
            }
        }
    }
}
