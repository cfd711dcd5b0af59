//! Turns syslog messages and log-file lines into events.

mod stamp;
mod structured;
mod time_writer;

use jiff::tz::TimeZone;

use super::Timestamp;
use super::text::{write_integer, write_string};
use stamp::Calendar;
pub(crate) use stamp::Years;
use structured::StructuredData;
use time_writer::TimeWriter;

/// As `logger` spells them. It has no names for 12 to 15; those are RFC 5424's, shortened.
const FACILITIES: [&str; 24] = [
    "kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron", "authpriv", "ftp", "ntp",
    "audit", "alert", "clock", "local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7",
];
const LEVELS: [&str; 8] = ["emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"];

/// Reads the messages of one file or one socket.
pub(crate) struct SyslogParser {
    calendar: Calendar,
    times: TimeWriter,
}

#[derive(Default)]
struct Message<'a> {
    priority: Option<u8>,
    time: Option<jiff::Timestamp>,
    host: Option<&'a str>,
    app: Option<&'a str>,
    pid: Option<&'a str>,
    id: Option<&'a str>,
    data: StructuredData<'a>,
    text: Option<&'a str>,
}

impl SyslogParser {
    pub(crate) fn new(zone: TimeZone, years: Years) -> Self {
        Self { calendar: Calendar::new(zone, years), times: TimeWriter::default() }
    }

    /// Appends the event for `line`, which may hold anything, and tells whether it fitted a form.
    pub(crate) fn write_event(&mut self, line: &[u8], now: Timestamp, out: &mut Vec<u8>) -> bool {
        let line = match std::str::from_utf8(line) {
            Ok(line) => line.into(),
            Err(_) => String::from_utf8_lossy(line),
        };
        let line = line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n', '\0']);
        let mut message = Message::default();
        let fitted = self.parse(line, now, &mut message);
        if !fitted {
            message.text = Some(line);
        }
        message.write(&mut self.times, out);
        fitted
    }

    /// Tells whether `line` fits a form. If not, `message` is left as it was.
    fn parse<'a>(&mut self, line: &'a str, now: Timestamp, message: &mut Message<'a>) -> bool {
        let Some((priority, rest)) = split_priority(line) else {
            return self.traditional(line.trim_start(), now, message);
        };
        if let Some(modern) = self.modern(rest) {
            *message = modern;
        } else if !self.traditional(rest.trim_start(), now, message) {
            message.read_tagged(rest);
        }
        message.priority = Some(priority);
        true
    }

    /// RFC 5424, after the priority.
    fn modern<'a>(&self, text: &'a str) -> Option<Message<'a>> {
        let mut words = text.strip_prefix("1 ")?.splitn(6, ' ');
        let mut field = || words.next().map(|word| (word != "-" && !word.is_empty()).then_some(word));
        let time = match field()? {
            Some(word) => Some(self.calendar.full_time(word)?),
            None => None,
        };
        let (host, app, pid, id) = (field()?, field()?, field()?, field()?);
        let rest = words.next().unwrap_or("-");
        let (data, rest) = StructuredData::parse(rest).unwrap_or((StructuredData::default(), rest));
        let text = rest.trim_start_matches('\u{feff}');
        Some(Message { priority: None, time, host, app, pid, id, data, text: (!text.is_empty()).then_some(text) })
    }

    /// RFC 3164 after the priority, or a line of a log file.
    fn traditional<'a>(&mut self, text: &'a str, now: Timestamp, message: &mut Message<'a>) -> bool {
        let Some((time, rest)) = self.calendar.leading_time(text, now) else { return false };
        let (first, after) = split_word(rest);
        // `syslog(3)` sends no host, so the tag may come first. An IPv6 address may end in `::`.
        let is_tag = (first.ends_with(':') && !first.ends_with("::")) || first.bytes().any(|byte| byte == b'[');
        message.time = Some(time);
        message.host = (!is_tag && !first.is_empty()).then_some(first);
        message.read_tagged(if message.host.is_some() { after } else { rest });
        true
    }
}

/// What comes before the first space, and after it. Words are too short for `split_once` to pay off.
#[inline]
fn split_word(text: &str) -> (&str, &str) {
    text.bytes().position(|byte| byte == b' ').map_or((text, ""), |at| (&text[..at], &text[at + 1..]))
}

fn split_priority(line: &str) -> Option<(u8, &str)> {
    let rest = line.strip_prefix('<')?;
    let digits = rest.bytes().take(3).take_while(u8::is_ascii_digit).count();
    let priority: u8 = rest[..digits].parse().ok()?;
    (usize::from(priority) < FACILITIES.len() * 8).then_some((priority, rest[digits..].strip_prefix('>')?))
}

/// `opening` is the comma, the key and the colon.
#[inline(always)]
fn write_member(out: &mut Vec<u8>, opening: &[u8], value: Option<&str>) {
    if let Some(value) = value {
        out.extend_from_slice(opening);
        write_string(out, value.as_bytes());
    }
}

impl<'a> Message<'a> {
    /// `app[pid]: text`, `app: text`, or only text.
    fn read_tagged(&mut self, text: &'a str) {
        let (word, rest) = split_word(text);
        let tag = word.strip_suffix(':');
        let with_pid = tag.unwrap_or(word).strip_suffix(']').and_then(|tag| {
            let at = tag.bytes().rposition(|byte| byte == b'[')?;
            Some((&tag[..at], &tag[at + 1..]))
        });
        let (app, pid, text) = match (with_pid, tag) {
            (Some((app, pid)), _) if !app.is_empty() => (Some(app), (!pid.is_empty()).then_some(pid), rest),
            (None, Some(app)) if !app.is_empty() => (Some(app), None, rest),
            _ => (None, None, text),
        };
        (self.app, self.pid, self.text) = (app, pid, (!text.is_empty()).then_some(text));
    }

    fn write(&self, times: &mut TimeWriter, out: &mut Vec<u8>) {
        out.extend(br#"{"type":"syslog""#);
        write_member(out, br#","source":"#, self.host);
        if let Some(time) = self.time {
            out.extend_from_slice(br#","time":""#);
            times.write(out, time);
            out.push(b'"');
        }
        write_member(out, br#","app":"#, self.app);
        match self.pid.filter(|pid| pid.bytes().all(|byte| byte.is_ascii_digit())) {
            Some(digits) if digits.len() < 20 && !digits.starts_with('0') => {
                out.extend_from_slice(br#","pid":"#);
                out.extend_from_slice(digits.as_bytes());
            }
            Some(digits) if let Ok(pid) = digits.parse::<u64>() => {
                out.extend_from_slice(br#","pid":"#);
                write_integer(out, pid);
            }
            _ => write_member(out, br#","pid":"#, self.pid),
        }
        if let Some(priority) = self.priority {
            write_member(out, br#","facility":"#, Some(FACILITIES[usize::from(priority / 8)]));
            out.extend_from_slice(br#","severity":"#);
            write_integer(out, priority % 8);
            write_member(out, br#","level":"#, Some(LEVELS[usize::from(priority % 8)]));
        }
        write_member(out, br#","msgid":"#, self.id);
        self.data.write(out);
        write_member(out, br#","message":"#, self.text);
        out.push(b'}');
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// 2026-12-25T08:00:00Z
    const NOW: Timestamp = Timestamp(1_798_185_600_000_000);

    fn events(years: Years, lines: &[&[u8]]) -> Vec<Value> {
        let mut parser = SyslogParser::new(TimeZone::fixed(jiff::tz::offset(1)), years);
        let event = |line: &&[u8]| {
            let mut out = Vec::new();
            parser.write_event(line, NOW, &mut out);
            serde_json::from_slice(&out).unwrap()
        };
        lines.iter().map(event).collect()
    }

    fn event(line: &str) -> Value {
        events(Years::NearNow, &[line.as_bytes()]).remove(0)
    }

    #[test]
    fn rfc_5424_gives_every_part() {
        assert_eq!(
            event(
                "<38>1 2026-12-10T07:55:46.5+01:00 host sshd 7 ID1 [x@1 a=\"\" b=\"q\\\"\\]\\n\" b=\"2\"][y] \u{feff}text"
            ),
            json!({"type":"syslog","source":"host","time":"2026-12-10T06:55:46.5Z","app":"sshd","pid":7,
                "facility":"auth","severity":6,"level":"info","msgid":"ID1",
                "data":{"x@1":{"a":"","b":["q\"]\\n","2"]},"y":{}},"message":"text"})
        );
    }

    #[test]
    fn absent_parts_are_left_out() {
        assert_eq!(event("<0>1 - - - - - -"), json!({"type":"syslog","facility":"kern","severity":0,"level":"emerg"}));
    }

    #[test]
    fn traditional_lines_are_in_local_time() {
        let expected =
            json!({"type":"syslog","source":"host","time":"2026-12-01T05:55:46Z","app":"app","pid":7,"message":"a: b"});
        for stamp in [
            "Dec  1 06:55:46",
            "Dec 1 06:55:46",
            "Dec 01 06:55:46",
            "Dec  1 2026 06:55:46",
            "2026-12-01T06:55:46",
            "2026-12-01 06:55:46",
            "2026-12-01T05:55:46Z",
            "2026-12-01T06:55:46+0100",
        ] {
            assert_eq!(event(&format!("{stamp} host app[7]: a: b\r\n")), expected, "{stamp}");
        }
    }

    #[test]
    fn host_tag_and_time_may_each_be_missing() {
        let parts = |line| ["source", "app", "pid", "message"].map(|key| event(line)[key].clone());
        assert_eq!(json!(parts("<13>Dec 10 06:55:46 su: hi")), json!([null, "su", null, "hi"]));
        assert_eq!(json!(parts("<13>Dec 10 06:55:46 fe80:: a[x1]: hi")), json!(["fe80::", "a", "x1", "hi"]));
        assert_eq!(json!(parts("Dec 10 06:55:46 h -- MARK --")), json!(["h", null, null, "-- MARK --"]));
        assert_eq!(json!(parts("<13>cron[3]: hi")), json!([null, "cron", 3, "hi"]));
    }

    #[test]
    fn a_pid_of_digits_is_a_number_if_it_fits_one() {
        for pid in (1..=22).flat_map(|length| ["0", "1", "9"].map(|digit| digit.repeat(length))) {
            let expected = pid.parse::<u64>().map_or(json!(pid), |number| json!(number));
            assert_eq!(event(&format!("<13>a[{pid}]: b"))["pid"], expected);
        }
    }

    #[test]
    fn a_line_of_no_form_is_kept_whole() {
        for line in ["just: text", "<999>x", "Dec 45 06:55:46 host a: b", "<>"] {
            assert_eq!(event(line), json!({"type":"syslog","message":line}));
        }
        assert_eq!(events(Years::NearNow, &[b"a\xffb"])[0]["message"], "a\u{fffd}b");
    }

    #[test]
    fn a_date_without_a_year_is_at_most_a_day_ahead() {
        assert_eq!(event("Dec 26 09:00:00 h a: b")["time"], "2026-12-26T08:00:00Z");
        assert_eq!(event("Dec 26 09:00:01 h a: b")["time"], "2025-12-26T08:00:01Z");
        assert_eq!(event("Feb 29 01:00:00 h a: b")["time"], "2024-02-29T00:00:00Z");
    }

    #[test]
    fn in_a_file_december_runs_into_january() {
        let lines: [&[u8]; 4] = [
            b"Dec 20 01:00:00 h a: b",
            b"Dec 31 01:00:00 h a: b",
            b"Jan  1 01:00:00 h a: b",
            b"Dec 31 02:00:00 h a: b",
        ];
        let times: Vec<Value> = events(Years::NearPrevious, &lines).iter().map(|event| event["time"].clone()).collect();
        assert_eq!(
            times,
            ["2026-12-20T00:00:00Z", "2026-12-31T00:00:00Z", "2027-01-01T00:00:00Z", "2026-12-31T01:00:00Z"]
        );
    }
}
