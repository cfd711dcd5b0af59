//! Where lines begin and end.

use crate::support::*;

#[test]
fn crlf_blank_lines_and_a_byte_order_mark_are_fine() {
    let daemon = Daemon::start("");
    for (scheme, start) in [("tcp", "SUB\r\n"), ("unix", "{}\r\nSUB\r\n")] {
        let mut wire = daemon.open(scheme);
        wire.write(format!("\u{feff}{start}\r\n\n \t\n{{\"n\":1}}\r\nping \r\n"));
        assert_eq!(table(&wire.drain(), "ok event"), json!([["SUB", null], [null, {"n": 1}], ["PING", null]]));
    }
}

#[test]
fn an_unfinished_last_line_counts_after_a_clean_close() {
    let daemon = Daemon::start("");
    let mut consumer = daemon.consumer("tcp", "");
    for scheme in ["tcp", "unix"] {
        daemon.open(scheme).write(json!({"over": scheme}).to_string());
        assert_eq!(consumer.read()["event"], json!({"over": scheme}));
    }
}

#[test]
fn an_unfinished_last_line_is_dropped_after_a_reset() {
    let daemon = Daemon::start("");
    let mut consumer = daemon.consumer("tcp", "");
    for (last, vanished) in [r#"{"n":2}"#, r#"{"n":"#].into_iter().zip(1..) {
        let mut supplier = daemon.connect();
        supplier.write(format!("{{\"n\":1}}\n{last}"));
        assert_eq!(consumer.read()["event"], json!({"n": 1}));
        supplier.reset();
        daemon.status_when(|status| status["closed"]["vanished"] == vanished);
        daemon.publish(r#"{"n":3}"#);
        assert_eq!(column(&consumer.drain(), "event/n"), json!([3]));
    }
}

#[test]
fn a_stream_gives_the_same_result_wherever_it_is_split() {
    let stream = "\u{feff}HELLO {\"lane\":\"high\"}\r\nSUB n\n{\"n\":true,\"é\":\"😀\"}\r\n\n{\"n\":}\n{}\nUNSUB {\"id\":1}\nSYNC";
    let expected = json!([
        ["HELLO", null, null, null, null],
        ["SUB", null, null, null, null],
        [null, {"n": true, "é": "😀"}, null, null, null],
        [null, null, "bad_json", 5, null],
        ["UNSUB", null, null, null, null],
        ["SYNC", null, null, null, 2],
    ]);
    let daemon = Daemon::start("");
    let mut bystander = daemon.connect();
    for offset in 0..=stream.len() {
        let (mut wire, (first, second)) = (daemon.open("unix"), stream.as_bytes().split_at(offset));
        wire.write(first);
        // Each visits every lane's thread, which meanwhile accepts, moves and reads the connection.
        for _ in 0..3 {
            bystander.ok(r#"STATUS {"limit":0}"#);
        }
        wire.write(second);
        wire.half_close();
        assert_eq!(table(&wire.rest(), "ok event error line accepted"), expected, "split at {offset}");
    }
}
