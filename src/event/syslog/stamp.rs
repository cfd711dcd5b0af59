//! The time at the start of a syslog line, and the year that it leaves out.

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;

use crate::event::Timestamp;
use crate::event::time::parse_text;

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
}

impl Calendar {
    pub(super) fn new(zone: TimeZone, years: Years) -> Self {
        Self { zone, years, previous: None }
    }

    /// A date and a time of day, as in RFC 3339.
    pub(super) fn full_time(&self, text: &str) -> Option<jiff::Timestamp> {
        (text.as_bytes().get(13) == Some(&b':')).then(|| parse_text(text, &self.zone))?
    }

    /// The time that begins `text`, and what follows it.
    pub(super) fn leading_time<'a>(&mut self, text: &'a str, now: Timestamp) -> Option<(jiff::Timestamp, &'a str)> {
        let (time, rest) = if text.starts_with(|first: char| first.is_ascii_digit()) {
            // The search starts past the date, which a space may follow.
            let end = text.get(11..)?.find(' ').map_or(text.len(), |at| at + 11);
            (self.full_time(&text[..end])?, &text[end..])
        } else {
            self.month_first(text, now)?
        };
        if self.years == Years::NearPrevious {
            self.previous = Some(time);
        }
        Some((time, rest.trim_start_matches(' ')))
    }

    /// `Dec 10 06:55:46`, perhaps with a year after the day, or with decimals.
    fn month_first<'a>(&self, text: &'a str, now: Timestamp) -> Option<(jiff::Timestamp, &'a str)> {
        let mut rest = text;
        let mut word = || {
            let (word, after) = rest.split_once(' ').unwrap_or((rest, ""));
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
