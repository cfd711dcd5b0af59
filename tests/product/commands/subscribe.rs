//! `harken sub`.

use crate::support::*;

#[test]
fn it_prints_the_events_that_pass_and_stops_at_the_count() {
    for scheme in ["tcp", "unix", "udp"] {
        let daemon = Daemon::start("");
        let mut sub = daemon.sub(scheme, &["n > 1", "-n", "2"]);
        daemon.publish("{\"n\":1}\n{ \"n\": 2.0 }\n{\"n\":3}\n{\"n\":4}");
        let done = sub.finish().expect(0);
        assert_eq!((done.stdout.as_str(), done.stderr.as_str()), ("{ \"n\": 2.0 }\n{\"n\":3}\n", ""));
        let status = daemon.status_when(|status| status["subscriptions"] == json!([]));
        assert_eq!(status["closed"].get("timeout"), None);
    }
}

#[test]
fn from_and_envelope_give_a_rules_deliveries_as_they_come() {
    let daemon = Daemon::start("rule = [{ name = 'pair', sequence = ['a', 'b'] }]");
    let sub = daemon.sub("tcp", &["--from", "pair", "--envelope"]);
    daemon.publish("{\"a\":true}\n{\"b\":true}");
    assert_eq!(table(&sub.lines(1), "sub seq event/rule event/count"), json!([["1", 3, "pair", 2]]));
}

#[test]
fn a_spec_is_a_subscription_in_toml_that_an_expression_narrows() {
    let (daemon, folder) = (Daemon::start(""), Folder::new());
    let spec = folder.write("spec.toml", "name = 'two'\nwhere = 'n < 2 or n > 3'\nsequence = ['true', 'true']");
    let mut sub = daemon.sub("tcp", &["--spec", &spec, "n != 1", "-n", "1"]);
    daemon.publish((0..5).map(|n| format!("{{\"n\":{n}}}\n")).collect::<String>());
    assert_eq!(table(&sub.finish().expect(0).lines(), "rule events"), json!([["two", [{"n": 0}, {"n": 4}]]]));
}

#[test]
fn a_mistake_is_shown_in_its_place_with_status_2() {
    let (daemon, folder) = (Daemon::start("rule = [{ name = 'pair' }]"), Folder::new());
    let spec = folder.write("spec.toml", "by = 'k'\nwhithin = '1s'");
    for (arguments, message) in [
        (&["sub", "a == == 1"][..], "expression:1:6"),
        (&["sub", "--spec", &spec], "spec.toml:2:1"),
        (&["sub", "--from", "piar"], "did you mean `pair`"),
        (&["sub", "a matches '((x{100}){100}){100}'"], "regex"),
    ] {
        assert_contains(&daemon.run("tcp", arguments, "").expect(2).stderr, message);
    }
}

#[test]
fn gaps_go_to_standard_error() {
    let (daemon, folder) = (Daemon::start(""), Folder::new());
    let spec = folder.write("spec.toml", "queue = '1KiB'\nbatch = { max = 2, wait = '50ms' }");
    let mut sub = daemon.sub("udp", &["-n", "1", "--spec", &spec]);
    daemon.publish(format!("{}\n{{}}", json!({"text": "x".repeat(70_000)})));
    let done = sub.finish().expect(0);
    assert_eq!(
        (done.stdout.as_str(), done.stderr.as_str()),
        ("{}\n", "gap: lost 1 event from seq 1 to 1 (overflow)\n")
    );
}

#[test]
fn it_reconnects_after_a_restart_and_says_what_it_may_have_missed() {
    let mut daemon = Daemon::start("");
    let mut sub = daemon.sub("unix", &["-n", "2"]);
    daemon.publish(r#"{"n":1}"#);
    daemon.stop("TERM").expect(0);
    daemon.restart();
    sub.said("reconnected; gap: the daemon has restarted");
    daemon.publish(r#"{"n":2}"#);
    assert_eq!(column(&sub.finish().expect(0).lines(), "n"), json!([1, 2]));
}

#[test]
fn a_closed_pipe_ends_it_quietly_though_no_event_comes() {
    let daemon = Daemon::start("");
    let done = Process::start_on_closed_pipe(&mut harken(&["sub", "-s", &daemon.url("tcp")])).finish();
    assert_eq!(done.expect(0).stderr, "");
}
