//! `harken replay`.

use crate::support::*;

const ALL: &str = "rule = [{ name = 'all' }]";
const UNANSWERED: &str =
    "rule = [{ name = 'lost', by = 'k', within = '5s', sequence = ['a', { where = 'b', absent = true }] }]";

fn replay(config: &str, arguments: &[&str], input: impl AsRef<[u8]>) -> Finished {
    run_with(config, &[&["replay"], arguments].concat(), input)
}

/// The minute and second of each output's time.
fn clock(done: &Finished) -> Vec<String> {
    done.lines().iter().map(|line| line["time"].as_str().unwrap().replace("2027-01-15T08:", "")).collect()
}

#[test]
fn every_form_of_time_sets_the_clock() {
    let input = r#"{"time":"2027-01-15T09:00:01+01:00","ts":0}
        {"timestamp":"2027-01-15 08:00:02.5Z"}
        {"@timestamp":"2027-01-15T08:00:03"}
        {"ts":1800000004.25}
        {"ts":1800000005000}
        {"ts":1800000006000001}
        {"ts":1800000007000001000}"#;
    let done = replay(ALL, &["--envelope"], input).expect(0);
    let seconds = ["01.000000", "02.500000", "03.000000", "04.250000", "05.000000", "06.000001", "07.000001"];
    assert_eq!(clock(&done), seconds.map(|second| format!("00:{second}Z")));
    assert_eq!(done.stderr, "");
}

#[test]
fn time_field_names_another_field() {
    let done = replay(ALL, &["--envelope", "--time-field", "a.at"], r#"{"time":5,"a":{"at":1800000009}}"#);
    assert_eq!(clock(&done.expect(0)), ["00:09.000000Z"]);
}

#[test]
fn missing_earlier_and_unreadable_times_take_the_clock_and_are_counted() {
    let input = "{\"ts\":1800000009}\n{}\n{}\n{\"ts\":1800000001}\n{\"ts\":\"noon\"}\n";
    let done = replay(ALL, &["--envelope"], input).expect(0);
    assert_eq!(clock(&done), ["00:09.000000Z"; 5]);
    assert_eq!(done.stderr.lines().count(), 3);
    for warning in ["2 events had no time", "1 event had a time earlier", "\"noon\" at standard input, line 5"] {
        assert_contains(&done.stderr, warning);
    }
}

#[test]
fn only_drain_lets_timers_fire_after_the_last_event() {
    let input = "{\"a\":true,\"k\":1,\"ts\":1800000000}\n{\"a\":true,\"k\":2,\"ts\":1800000006}\n";
    assert_eq!(clock(&replay(UNANSWERED, &[], input).expect(0)), ["00:05.000000Z"]);
    assert_eq!(clock(&replay(UNANSWERED, &["--drain"], input).expect(0)), ["00:05.000000Z", "00:11.000000Z"]);
}

#[test]
fn an_envelope_names_the_rule_and_a_bad_line_stops_nothing() {
    let config = "rule = [{ name = 'odd', where = 'n % 2 == 1' }, { name = 'pair', sequence = ['n == 1', 'n == 2'] }]";
    let done = replay(config, &["--envelope"], "{\"n\":1}\n{\"n\":}\n{\"n\":2}\n{\"n\":3}\n").expect(1);
    assert_eq!(table(&done.lines(), "sub seq"), json!([["odd", 1], ["pair", 3], ["odd", 4]]));
    assert_contains(&done.stderr, "standard input, line 2: ");
}

#[test]
fn a_recording_from_sub_gives_the_matches_that_the_daemon_found() {
    let config = "rule = [{ name = 'pair', by = 'k', within = '1h', sequence = ['a', 'b'] }]";
    let daemon = Daemon::start(config);
    let mut recorder = daemon.sub("tcp", &["--envelope", "--from", "suppliers", "-n", "2"]);
    let mut consumer = daemon.consumer("tcp", json!({"from": "pair"}));
    // Their own times are too far apart to match.
    daemon.publish(r#"{"a":true,"k":1,"time":1700000000}"#);
    daemon.publish(r#"{"b":true,"k":1,"time":1800000000}"#);
    let done = replay(config, &[], recorder.finish().expect(0).stdout).expect(0);
    assert_eq!(done.lines(), [consumer.read()["event"].clone()]);
}

#[test]
fn a_recording_with_meta_keeps_its_supplier_and_is_not_extracted_again() {
    let config = r#"extract = [{ set = { again = true } }]
        rule = [{ name = "r", where = "$supplier == 'me' and $peer == '::1' and $lane == 'low' and a.b == 1" }]"#;
    let recording = r#"{"sub":"1","seq":7,"time":"2027-01-15T08:00:01Z",
        "supplier":"me","peer":"::1","lane":"low","event":{"a":{"b":1}}}"#;
    assert_eq!(replay(config, &[], recording).expect(0).stdout, "{\"a\":{\"b\":1}}\n");
}

#[test]
fn a_log_file_passes_through_extraction() {
    let line = |text: &String| format!("Dec 10 06:55:46 gate sshd[7]: {text}\n");
    let log: String = crate::syslog::break_in("192.0.2.7").iter().map(line).collect();
    let done = replay(&project_file("config/ssh.toml"), &[], log).expect(0);
    assert_eq!(table(&done.lines(), "rule ip count"), json!([["break-in", "192.0.2.7", 6]]));
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let folder = Folder::new();
    let arguments = ["replay", "-c", &folder.write("rules.toml", ALL), &folder.write("events", numbered(1..=200))];
    assert_eq!(Process::start_on_closed_pipe(&mut harken(&arguments)).finish().expect(0).stderr, "");
}

#[test]
fn a_closed_pipe_ends_even_the_ticks_of_a_century() {
    let folder = Folder::new();
    let (rules, events) = ("rule = { name = 'r', every = '1ms' }", "{\"time\":0}\n{\"time\":3e9}");
    let arguments = ["replay", "-c", &folder.write("rules.toml", rules), &folder.write("events", events)];
    assert_eq!(Process::start_on_closed_pipe(&mut harken(&arguments)).finish().expect(0).stderr, "");
}

#[test]
fn a_numeral_in_a_list_of_expected_keys_is_the_number_or_the_string() {
    let folder = Folder::new();
    folder.write("ids.txt", "7\n8\n9\n10");
    let rule = "rule = { name = 'r', by = 'id', silence = '5s', all_clear = true, expect_keys.list = 'ids' }";
    let config = folder.write("rules.toml", format!("list.ids.file = 'ids.txt'\n{rule}"));
    let events = json!([{"time": 0, "id": "7"}, {"time": 0, "id": 8}, {"time": 6, "id": "9"}]);
    let expected =
        json!([[9, "raised", 0], [10, "raised", 0], ["7", "raised", 1], [8, "raised", 1], ["9", "cleared", 1]]);
    assert_eq!(table(&run(&["replay", "-c", &config], ndjson(events)).expect(0).lines(), "id state count"), expected);
}

#[test]
fn a_numeral_that_an_aggregate_passes_over_is_warned_of_and_explained() {
    let rule = "rule = { name = 'r', count = 3, emit.total = '{sum(v)}' }";
    let events = ndjson(json!([{"time": 1, "v": "5"}, {"time": 1}, {"time": 1, "v": 2}]));
    let replayed = run_with(rule, &["replay"], &events).expect(0);
    assert_eq!(column(&replayed.lines(), "total"), json!([2]));
    assert_says(&replayed.stderr, &["1 event had no number", "`r`"]);
    assert_says(&run_with(rule, &["explain", "-r", "r"], events).stdout, &["`number(v)` converts it"]);
}
