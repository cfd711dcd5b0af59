//! A bad line gets an error, and harms no other.

use crate::support::*;

/// Sends `line` between two events. Both must be delivered, with the error between them.
#[track_caller]
fn assert_refused(daemon: &Daemon, line: impl AsRef<[u8]>, code: &str, command: Option<&str>) -> String {
    let mut wire = daemon.consumer("tcp", "");
    wire.write([b"{\"n\":1}\n", line.as_ref(), b"\n{\"n\":2}\n"].concat());
    let lines = wire.drain();
    let expected = json!([[1, null, null, null], [null, code, 3, command], [2, null, null, null]]);
    let shown = String::from_utf8_lossy(&line.as_ref()[..line.as_ref().len().min(60)]);
    assert_eq!(table(&lines, "event/n error line command"), expected, "{shown}");
    lines[1]["message"].as_str().unwrap().to_owned()
}

fn nested(depth: usize) -> String {
    format!("{{\"a\":{}{}}}", "[".repeat(depth - 1), "]".repeat(depth - 1))
}

fn sized(bytes: usize) -> String {
    format!("{{\"a\":\"{}\"}}", "x".repeat(bytes - 8))
}

#[test]
fn malformed_json_and_invalid_utf8_are_refused() {
    let daemon = Daemon::start("");
    assert_contains(&assert_refused(&daemon, r#"{"a":1 "b":2}"#, "bad_json", None), "column 8");
    let lines: [&[u8]; 7] =
        [b"{", b"{\"a\":\"", b"{}{}", b"{\"a\":01}", b"{\"a\":\"\0\"}", b"{\"a\":\"\xff\"}", b"{\"\xed\xa0\x80\":1}"];
    for line in lines {
        assert_refused(&daemon, line, "bad_json", None);
    }
}

#[test]
fn what_is_neither_an_object_nor_a_command_is_refused() {
    let daemon = Daemon::start("");
    for line in [&b"[{}]"[..], b"42", b"\"text\"", b"null", b"\xff\xfe", b"GET / HTTP/1.1"] {
        assert_refused(&daemon, line, "bad_command", None);
    }
    assert_contains(&assert_refused(&daemon, "SYNK", "bad_command", None), "did you mean SYNC?");
}

#[test]
fn the_limits_on_size_and_depth_are_exact() {
    for (config, bytes, depth) in [("", 1 << 20, 128), ("limits = { event = '1KiB', depth = 4 }", 1024, 4)] {
        let daemon = Daemon::start(config);
        assert_eq!(daemon.connect().publish(format!("{}\r\n{}", sized(bytes), nested(depth)))["accepted"], 2);
        assert_refused(&daemon, sized(bytes + 1), "too_large", None);
        assert_refused(&daemon, sized(2 << 20), "too_large", None);
        assert_refused(&daemon, nested(depth + 1), "too_deep", None);
        assert_refused(&daemon, nested(bytes / 4), "too_deep", None);
    }
}

#[test]
fn an_oversized_line_is_skipped_without_being_buffered() {
    let daemon = Daemon::start("");
    let (mut wire, before) = (daemon.consumer("tcp", ""), daemon.peak_bytes());
    let mebibyte = vec![b'{'; 1 << 20];
    (0..64).for_each(|_| wire.write(&mebibyte));
    assert_eq!(pick(&wire.read(), "error line"), json!(["too_large", 2]));
    wire.write("\n{\"n\":1}\n{\n");
    assert_eq!(table(&wire.drain(), "event/n line"), json!([[1, null], [null, 4]]));
    assert!(daemon.peak_bytes() - before < 16 << 20);
}

#[test]
fn an_expression_or_regex_that_is_wrong_too_large_or_too_deep_is_refused() {
    let daemon = Daemon::start("");
    for (expression, code) in [
        ("value > > 1".to_owned(), "bad_expression"),
        ("a matches '('".to_owned(), "bad_expression"),
        (format!("a == '{}'", "x".repeat(64 << 10)), "too_large"),
        ("a matches '((x{100}){100}){100}'".to_owned(), "too_large"),
        (format!("{}a{}", "(".repeat(20_000), ")".repeat(20_000)), "too_deep"),
        (format!("{}a", "not ".repeat(10_000)), "too_deep"),
        (format!("a matches '{}x{}'", "(".repeat(5000), ")".repeat(5000)), "too_deep"),
    ] {
        assert_refused(&daemon, format!("SUB {expression}"), code, Some("SUB"));
    }
}

#[test]
fn a_command_with_wrong_arguments_is_refused() {
    let daemon = Daemon::start("");
    assert_contains(&assert_refused(&daemon, r#"SUB {"wher":"a"}"#, "bad_rule", Some("SUB")), "did you mean `where`");
    for (verb, arguments, code) in [
        ("SUB", r#"{"id":"#, "bad_json"),
        ("SUB", &nested(10_000), "too_deep"),
        ("SUB", r#"{"sequence":["a","b"],"within":5}"#, "bad_rule"),
        ("SUB", r#"{"overflow":"explode"}"#, "bad_rule"),
        ("UNSUB", "", "bad_command"),
        ("PAUSE", "1", "bad_command"),
        ("PING", r#"{"loud":true}"#, "bad_command"),
    ] {
        assert_refused(&daemon, format!("{verb} {arguments}"), code, Some(verb));
    }
}
