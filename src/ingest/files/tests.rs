//! Each form of file, whole and in pieces.

use std::io::Write;

use super::*;
use crate::fuzz::read_file;

/// `"line: event"` or `"line! message"`, checked to be the same for every size of read.
#[track_caller]
fn read(bytes: impl AsRef<[u8]>) -> Vec<String> {
    let whole = read_file(bytes.as_ref(), usize::MAX, None);
    for piece in 1..8 {
        assert_eq!(read_file(bytes.as_ref(), piece, None), whole, "read {piece} bytes at a time");
    }
    whole
}

#[test]
fn every_encoding_gives_the_same_events() {
    let text = "{\"a\":\"é\"}\r\n\r\n  {\"b\":2}";
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    let gzip = |bytes: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    let joined = [gzip(&text.as_bytes()[..5]), gzip(&text.as_bytes()[5..])].concat();
    let marked = format!("\u{feff}{text}").into_bytes();
    for bytes in [text.into(), marked, utf16(u16::to_le_bytes), gzip(&utf16(u16::to_be_bytes)), joined] {
        assert_eq!(read(bytes), [r#"1: {"a":"é"}"#, r#"3: {"b":2}"#]);
    }
}

#[test]
fn arrays_and_pretty_printed_objects_are_split() {
    assert_eq!(read("[{\"a\":1},{\"b\":[2]}]\n[]\n[ {} ]"), [r#"1: {"a":1}"#, r#"1: {"b":[2]}"#, "3: {}"]);
    for line_break in ["\n", "\r\n"] {
        let text = "[\n {\n  \"a\": 1\n },\n {}\n]\n{\n\"b\": [\n{}\n]\n}{}".replace('\n', line_break);
        assert_eq!(read(text), [r#"2: {   "a": 1  }"#, "5: {}", r#"7: { "b": [ {} ] }"#, "11: {}"]);
    }
}

#[test]
fn a_bad_line_costs_no_other() {
    let unfinished = "the JSON ends before its object is closed";
    for (bad, message) in [
        (r#"{"a":1"#, unfinished),
        (r#"{"a":"#, unfinished),
        (r#"{"a":["#, unfinished),
        (r#"{"a":"b"#, unfinished),
        (r#"{"é" 1, "b":{"c":2}}"#, "expected ':' at column 6"),
        (r#"{"a":1}}"#, "expected nothing after the object at column 8"),
        ("[1, {}]", "expected a JSON object at column 1"),
        ("text {}", "expected a JSON object at column 1"),
        (&format!(r#"{{"a":"{}"}}"#, "x".repeat(2000)), "the event is larger than 200 bytes (limits.event)"),
        (&format!(r#"{{"a":{}"#, "[".repeat(30)), "nested deeper than 8 levels (limits.depth) at column 13"),
    ] {
        let expected = ["1: {}", &format!("2! {message}"), r#"3: {"n":3}"#, r#"4: {"n":4}"#];
        assert_eq!(read(format!("{{}}\n{bad}\n{{\"n\":3}}\n{{\"n\":4}}\n")), expected, "{bad}");
    }
}

#[test]
fn a_bad_element_or_pretty_object_costs_no_other() {
    assert_eq!(
        read(r#"[{"a":1},5,{"b":x,"c":"},{"},{"d":4}]"#),
        [
            r#"1: {"a":1}"#,
            "1! expected a JSON object at column 10",
            "1! expected a value at column 17",
            r#"1: {"d":4}"#
        ]
    );
    assert_eq!(
        read("{\n  \"a\": oops,\n  \"b\": [\n    {}\n  ]\n}\n{\n}\n"),
        ["2! expected a value at column 8", "7: { }"]
    );
    assert_eq!(read("[\n{},\n"), ["2: {}", "1! the array that opens here is never closed; is the file cut short?"]);
}

#[test]
fn text_is_syslog_unless_json_follows_a_title() {
    let events = read("2026-12-10T06:55:46Z h a: {}\n\n{}");
    assert_eq!(
        events[0],
        r#"1: {"type":"syslog","source":"h","time":"2026-12-10T06:55:46Z","app":"a","message":"{}"}"#
    );
    assert_eq!(events[1], r#"3: {"type":"syslog","message":"{}"}"#);
    assert_eq!(read("[ 1.5] boot\n"), [r#"1: {"type":"syslog","message":"[ 1.5] boot"}"#]);
    assert_eq!(read_file(b"# export\n{}\n", usize::MAX, None), ["1! expected a JSON object at column 1", "2: {}"]);
    assert_eq!(read_file(b"{}", 1, Some(Format::Syslog)), [r#"1: {"type":"syslog","message":"{}"}"#]);
    assert_eq!(read(" \n"), [""; 0]);
}

#[test]
fn carriage_returns_end_lines_only_in_a_file_without_line_feeds() {
    let message = |line, text| format!(r#"{line}: {{"type":"syslog","message":"{text}"}}"#);
    assert_eq!(read("a\r\rb\r"), [message(1, "a"), message(3, "b")]);
    assert_eq!(read("a\rb\r\n"), [message(1, r"a\rb")]);
}
