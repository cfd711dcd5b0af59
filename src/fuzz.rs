//! What must hold for any input to each parser. Run by `tests/fuzz`, and by seeded tests here.

use std::io::Read;
use std::time::{Duration, UNIX_EPOCH};

use jiff::tz::TimeZone;

use crate::Config;
use crate::config::SourceFile;
use crate::engine::{Filter, Machine, Router, definition};
use crate::event::codec::Decoder;
use crate::event::syslog::{SyslogParser, Years};
use crate::event::{Context, EventBuffer, EventLimits, Micros, Timestamp, Value};
use crate::expr::{self, Bindings, List, MatchBindings, Subject, Template, Vocabulary};
use crate::ingest::files::{EventReader, Format};
use crate::ingest::{Framing, frames};
use crate::protocol::{Address, Command};
use crate::repair::Stream;

const SAMPLE_EVENT: &str = r#"{"a":[1,"a"],"b":{"a":2.5},"c":"10.0.0.1"}"#;

/// The scanner accepts the objects that `serde_json` does, and finds the same values in them.
pub fn json(data: &[u8]) {
    let mut buffer = EventBuffer::default();
    let scanned = buffer.push(data, EventLimits { bytes: usize::MAX, depth: 100 });
    if scanned.is_err_and(|error| matches!(error.fault, crate::event::Fault::TooDeep { .. })) {
        return;
    }
    let valid = std::str::from_utf8(data).is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok());
    assert_eq!(scanned.is_ok(), valid && data.trim_ascii_start().starts_with(b"{"));
    // `serde_json` has no value for half a surrogate pair, or for a number beyond the doubles.
    if let (Some(event), Ok(expected)) = (buffer.last(), serde_json::from_slice(data)) {
        assert_same(&event.value(), &expected);
    }
}

fn assert_same(found: &Value<'_>, expected: &serde_json::Value) {
    use serde_json::Value as Theirs;
    match (found, expected) {
        (Value::Missing, Theirs::Null) => {}
        (Value::Bool(found), Theirs::Bool(expected)) => assert_eq!(found, expected),
        (Value::Text(found), Theirs::String(expected)) => assert_eq!(**found, *expected.as_bytes()),
        (Value::Number(found), Theirs::Number(expected)) => match expected.as_i128() {
            Some(integer) => assert_eq!(found.integer(), Some(integer)),
            None => assert_eq!(Some(found.to_f64()), expected.as_f64()),
        },
        (Value::Array(found), Theirs::Array(expected)) => {
            assert_eq!(found.children().count(), expected.len());
            found.children().zip(expected).for_each(|(found, expected)| assert_same(&found.value(), expected));
        }
        (Value::Object(found), Theirs::Object(expected)) => {
            assert!(found.children().all(|member| expected.contains_key(&*String::from_utf8_lossy(&member.key()))));
            for (key, expected) in expected {
                assert_same(&found.get(key.as_bytes()).expect("the key is found").value(), expected);
            }
        }
        _ => panic!("{found:?} is not {expected}"),
    }
}

/// Any frame of a link is read or refused.
#[cfg(feature = "daemon")]
pub fn link(data: &[u8]) {
    crate::federation::fuzz(data);
}

/// Whatever authentic datagrams the ends of a region are sent, and whatever notes a member is, they send only short ones.
pub fn multicast(data: &[u8]) {
    crate::regions::fuzz(data);
}

/// Whatever datagrams a reliable session is sent, it holds little and sends only short ones.
pub fn session(data: &[u8]) {
    let (mut stream, mut now) = (Stream::new(0, Micros(0)), Micros(0));
    for body in data.split(|&byte| byte == b'\n') {
        stream.write(&vec![0; stream.room().min(5000)]);
        stream.receive(&[&[0xff, 1, 0, 0, 0, 0, 0, 0, 0, 0], body].concat(), now);
        now = stream.transmit(now, |datagram| assert!(datagram.len() <= 1232)).min(now.plus(Micros(20_000)));
        assert!(stream.held_bytes() < 3 << 20);
    }
}

/// The first line is an expression and the rest an event. An error lies within the expression;
/// otherwise the index agrees with plain evaluation, and each test can be explained.
pub fn expression(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (source, event) = text.split_once('\n').unwrap_or((&text, SAMPLE_EVENT));
    let (expression, clauses) = match expr::dissect(source, &Vocabulary::new(4096, None), Default::default()) {
        Ok(parts) => parts,
        Err(error) => return assert!(source.get(error.span).is_some()),
    };
    let mut buffer = EventBuffer::default();
    if buffer.push(event.as_bytes(), EventLimits::default()).is_ok() {
        let event = Subject::bare(buffer.get(0), Context::NONE);
        let (mut router, mut found) = (Router::default(), 0);
        let enrolment = router.add(None, &Filter::new(expression.clone()), 0);
        router.find(None, &[event], 1, |_, _| found += 1);
        assert_eq!(found, u32::from(expression.passes(&event)));
        router.remove(enrolment, 0);
        assert!(expr::explain(source, &clauses, &event).len() >= clauses.len());
    }
}

/// An error lies within the template; otherwise it gives a value that is valid JSON.
pub fn template(data: &[u8]) {
    let (source, aggregates, names) = (String::from_utf8_lossy(data), Default::default(), [Some("a".to_owned())]);
    let of_match = Some(MatchBindings { key_names: &["k".to_owned()], key_values: &[], aggregates: &aggregates });
    match Template::parse(&source, &Vocabulary::new(4096, None), Bindings { steps: &names, readable: 1, of_match }) {
        Err(error) => assert!(source.get(error.span).is_some()),
        Ok(template) => {
            let (mut buffer, mut json) = (EventBuffer::default(), Vec::new());
            buffer.push(SAMPLE_EVENT.as_bytes(), EventLimits::default()).expect("the sample is valid");
            template.value(&Subject::bare(buffer.get(0), Context::NONE), 4096).write(&mut json);
            serde_json::from_slice::<serde::de::IgnoredAny>(&json).expect("the value is valid");
        }
    }
}

/// An error names a line that is there; otherwise the list holds each of its values.
pub fn list(data: &[u8]) {
    let source = String::from_utf8_lossy(data);
    match List::parse(&source) {
        Err(bad) => assert!((1..=source.split(['\n', '\r']).count()).contains(&bad.number)),
        Ok(list) => assert!(list.values().iter().all(|value| list.contains(value.scalar()))),
    }
}

/// The keys of one rule, in TOML. If they are valid, they can be checked for traps and run, and
/// each match is an event.
pub fn rule(data: &[u8]) {
    let text = format!("timezone = 'UTC'\n[[rule]]\nname = 'r'\n{}", String::from_utf8_lossy(data));
    // Another table could name a file or a host, and nothing here may reach either.
    let Some(Ok(file)) = (!text.lines().skip(3).any(|line| line.trim_start().starts_with('[')))
        .then(|| SourceFile::parse("fuzz".as_ref(), &text))
    else {
        return;
    };
    let Ok((config, _)) = Config::check_files(&[file], crate::config::Purpose::Offline) else { return };
    let (mut engine, mut outputs) = (crate::Engine::new(&config), Vec::new());
    for turn in 0..24_u64 {
        let event = format!(r#"{{"k":{},"n":{turn},"ts":{},{}"#, turn % 2, turn * 7 % 24, &SAMPLE_EVENT[1..]);
        outputs.extend(engine.push(event, UNIX_EPOCH + Duration::from_millis(turn * 50)).expect("the event is valid"));
    }
    for output in outputs.into_iter().chain(engine.drain()) {
        crate::Event::parse(&output.event).expect("the match is valid");
    }
}

/// Any text becomes a valid event.
pub fn syslog(data: &[u8]) {
    let mut parser = SyslogParser::new(TimeZone::fixed(jiff::tz::offset(-5)), Years::NearPrevious);
    for line in data.split(|&byte| byte == b'\n') {
        let mut out = Vec::new();
        parser.write_event(line, Timestamp(1_800_000_000_000_000), &mut out);
        let event: serde_json::Value = serde_json::from_slice(&out).expect("the event is valid");
        assert_eq!(event["type"], "syslog");
        // A time in any spelling is read or refused; it does not panic.
        Timestamp::read(&Value::Text(line.into()), &TimeZone::UTC).map(Timestamp::text);
    }
}

/// Frames do not depend on where reads end.
pub fn framing(data: &[u8]) {
    for framing in [Framing::Lines, Framing::Syslog] {
        let whole = frames(framing, 24, [data]);
        for piece in [1, 2, 7] {
            assert_eq!(frames(framing, 24, data.chunks(piece)), whole);
        }
    }
}

/// A command is read, or refused with one line of JSON.
pub fn command(data: &[u8]) {
    if let Err(failure) = Command::parse(data, &Vocabulary::new(4096, None)) {
        let line = failure.encode();
        assert_eq!(memchr::memchr(b'\n', &line), Some(line.len() - 1));
    }
}

/// A URL that is read prints as one that reads the same. A faulty configuration gets a report.
pub fn config(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    if let Ok(address) = text.parse::<Address>() {
        assert_eq!(address.to_string().parse(), Ok(address));
    }
    // Reading a listener looks its host up, a list is a file, and nothing here may reach either.
    // An escape could spell those keys too.
    if !text.contains("list") && !text.lines().any(|line| line.split('=').next().is_some_and(|key| key.contains('\\')))
    {
        assert!(Config::from_toml(&text).err().is_none_or(|error| error.to_string().starts_with("error")));
    }
}

/// A file's events and errors do not depend on where reads end.
pub fn file(data: &[u8]) {
    if !data.starts_with(&[0x1f, 0x8b]) {
        assert_eq!(read_file(data, 3, Some(Format::Json)), read_file(data, usize::MAX, Some(Format::Json)));
        read_file(data, usize::MAX, None);
    }
}

/// Reads `data`, at most `piece` bytes at a time, into `"line: event"` and `"line! message"`.
pub(crate) fn read_file(data: &[u8], piece: usize, format: Option<Format>) -> Vec<String> {
    struct Pieces(std::io::Cursor<Vec<u8>>, usize);
    impl Read for Pieces {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            self.0.by_ref().take(self.1 as u64).read(buffer)
        }
    }
    let source = Pieces(std::io::Cursor::new(data.to_vec()), piece);
    let mut reader =
        EventReader::new(source, format, EventLimits { bytes: 200, depth: 8 }, TimeZone::UTC).expect("it is in memory");
    let mut found = Vec::new();
    let mut sink = |line, item: Result<crate::event::Json<'_>, String>| match item {
        Ok(event) => found.push(format!("{line}: {}", String::from_utf8_lossy(event.raw()))),
        Err(message) => found.push(format!("{line}! {message}")),
    };
    while reader.read(&mut sink).expect("it is in memory") {}
    found
}

/// A segment is read as events and gaps in order, whatever is in it.
pub fn journal(data: &[u8]) {
    crate::journal::forgery::read_forged(data);
}

/// A part of a snapshot is restored or refused, whichever shape it is for.
pub fn snapshot(data: &[u8]) {
    static CONFIG: std::sync::LazyLock<Config> = std::sync::LazyLock::new(|| {
        let shapes = [
            "sequence = ['a', 'b']",
            "sequence = [{ where = 'a', as = 'p' }, 'n > $p.n']",
            "all = ['a', 'b']",
            "count = 3\nsuppress = '1s'",
            "count = 3\ndistinct = 'n'",
            "holds = 'a'",
            "silence = '1s'\ntime_field = 't'",
            "summarize = '1s'\nemit.n = '{sum(n)}'",
            "changed = 'n'",
        ];
        let rule = |(number, shape)| format!("[[rule]]\nname = 'r{number}'\nby = 'k'\nkeep_latest = true\n{shape}\n");
        Config::from_toml(&shapes.iter().enumerate().map(rule).collect::<String>()).expect("the rules are valid")
    });
    let mut machine = Machine::new(&CONFIG.rules, CONFIG.environment.clone(), CONFIG.lanes.names(), CONFIG.bounds());
    if machine.restore(&mut Decoder::with_lanes(data, &[CONFIG.lanes.normal()])).is_ok() {
        machine.finish_restoring();
    }
    drop(definition::decode(data));
}

/// A query, a cursor and a CloudEvent in binary mode are read or refused.
pub fn http(data: &[u8]) {
    crate::doors::fuzz_http(&String::from_utf8_lossy(data));
}

/// MQTT packets are read or refused, and a message's event gives the same message.
pub fn mqtt(data: &[u8]) {
    crate::doors::fuzz_mqtt(data);
}

/// An entry of a cluster's log is applied or passed over.
pub fn cluster(data: &[u8]) {
    crate::broker::fuzz_cluster(data);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;

    use crate::testing::generate::{damaged, event, expression};

    fn text(samples: &'static [&'static str]) -> impl Strategy<Value = Vec<u8>> {
        damaged(select(samples).prop_map(str::to_owned))
    }

    const SYSLOG: &[&str] = &[
        "<38>1 2026-12-10T07:55:46.5+01:00 host sshd 7 ID1 [x@1 a=\"é\\]\"] text",
        "21 <13>Dec  1 06:55:46 h5 <1>é\n2026-12-10 06:55:46 host app[7]: text",
    ];

    const MQTT: &[&str] = &[
        "\x10\x1d\0\x04MQTT\x05\x2e\0\x3c\0\0\x01c\x05\x18\0\0\0\x01\0\x01w\0\x04[12]",
        "\x32\x19\0\x03a/b\0\x01\x09\x26\0\x01k\0\x01v\x01\x01{\"a\":1} \x40\x02\0\x01",
    ];

    const RULES: &[&str] = &[
        "by='k'\nsequence=[{where='n>1',as='p'},'n>$p.n']\nemit={é='{$p.b}{max(n)}'}",
        "count=2\ndistinct='n'\ntime_field='ts'\nlateness='99ms'\nhaving='c==é'",
        "by={x='n%3'}\nsilence='70ms'\nall_clear=true\nexpect_keys=[9]\nsuppress='1s'",
    ];

    proptest! {
            #![proptest_config(crate::testing::seeded(2000))]

            #[test]
            fn the_scanner_agrees_with_serde_json(data in damaged(event())) {
                super::json(&data);
            }

            #[test]
            fn decimals_are_read_as_serde_json_reads_them(mantissa in any::<i64>(), cut in 0..19_u32, point in 1..19_usize) {
                let digits = format!("{:019}", (mantissa / 10_i64.pow(cut)).unsigned_abs());
                let (whole, fraction) = digits.split_at(point);
                super::json(format!("{{\"n\":-{}.{fraction}}}", whole.parse::<u64>().unwrap()).as_bytes());
            }

            #[test]
            fn damaged_expressions_are_refused_or_indexed_rightly(source in damaged(expression()), event in event()) {
                super::expression(&[&source, &b"\n"[..], event.as_bytes()].concat());
            }

            #[test]
            fn damaged_mqtt_packets_are_read_or_refused(data in text(MQTT)) {
                super::mqtt(&data);
            }

            #[test]
            fn damaged_syslog_is_framed_and_read(data in text(SYSLOG)) {
                super::syslog(&data);
                super::framing(&data);
            }

            #[test]
            fn damaged_commands_and_settings_are_refused_cleanly(
                command in text(&["SUB a == 'é'", r#"SUB {"id":1,"by":"é.a","sequence":["a",{"where":"b"}],"within":"1s"}"#]),
                toml in text(&["[[rule]]\nname = 'é'\nwhere = \"a == \\\"é\\\" and\"\nall = ['a']", "udp://[::1]:80"]),
            ) {
                super::command(&command);
                super::config(&toml);
            }

            #[test]
            fn damaged_templates_lists_and_rules_are_refused_or_work(
                template in text(&["{{é}} {$a.b[0]} {sum(n) / $count}", "{c matches '\\d{2}'}{b}"]),
                list in text(&["é # c\r\n\"a\"\"\"\n10.0.0.0/8\n7\n::1"]),
                rule in text(RULES),
            ) {
                super::template(&template);
                super::list(&list);
                super::rule(&rule);
            }

            #[test]
            fn damaged_parts_of_requests_are_refused_or_read(
                data in text(&["12-ab3-7", "where=a%3E1&from=a,b&meta", r#"sub={"id":"é"}"#, r#""a\"%C3%A9","x":1"#, r#"{"a":1},"x":2"#]),
                register in text(&[r#"REGISTER {"type":"é.a","fields":{"a":{"b[0]":"any?"},"`c`":"number"}}"#]),
            ) {
                super::http(&data);
                super::command(&register);
            }

            #[test]
            fn forged_records_are_read_or_refused(data in prop::collection::vec(prop_oneof![9 => 0..4_u8, 2 => 0..12_u8, 1 => any::<u8>()], 0..60)) {
                super::journal(&data);
                super::snapshot(&data);
                super::cluster(&data);
                super::link(&data);
                super::session(&data);
    super::multicast(&data);
            }

            #[test]
            fn damaged_files_are_read_alike_in_any_pieces(
                data in damaged((event(), event(), select(&["\n", ",", "\n[", ",\r\n  "][..])).prop_map(|(a, b, gap)| a + gap + &b)),
            ) {
                super::file(&data);
            }
        }
}
