//! `harken explain`, and the `EXPLAIN` command behind it.

use crate::support::*;

const RULE: &str = r#"[[rule]]
name = "login"
where = 'app == "sshd"'
by = "ip"
within = "1h"
sequence = [{ where = "failed", times = 2 }, "accepted"]
unless = "unlocked"
"#;

/// `a` matches, `b` is unlocked, and `c` is left waiting for the second step.
fn story() -> String {
    let event = |(ip, what): (Option<&str>, &str)| json!({"app": "sshd", "ip": ip, what: true, "ts": 1_800_000_000});
    let keyed = ["a failed", "a failed", "a accepted", "b failed", "b unlocked", "c failed", "c failed"];
    let keyed = keyed.iter().map(|words| words.split_once(' ').unwrap()).map(|(ip, what)| (Some(ip), what));
    ndjson(keyed.chain([(None, "failed")]).map(event).chain([json!({"app": "cron", "ts": 1_800_000_060})]).collect())
}

#[track_caller]
fn assert_figures_of_story(explanation: &Value) {
    let stages = json!([
        ["from", 9, null],
        ["where", 8, 1],
        ["by", 7, 1],
        ["unless", 1, null],
        ["step 1", 5, null],
        ["step 2", 1, null]
    ]);
    assert_eq!(table(&explanation["stages"].as_array().unwrap()[..6], "stage passed stopped"), stages);
    assert_eq!(pick(explanation, "rule matches keys ended/unless ended/expired"), json!(["login", 1, 1, 1, 0]));
    assert_eq!(column(explanation["pending"].as_array().unwrap(), "key"), json!([{"ip": "c"}]));
}

fn explain(expression: &str, event: &str) -> String {
    run(&["explain", expression, "-e", event], "").expect(0).stdout
}

fn over_file(config: &str, arguments: &[&str], input: &str) -> Finished {
    run_with(config, &[&["explain", "--rule", "login"], arguments].concat(), input)
}

#[test]
fn each_test_is_shown_with_the_value_that_it_found_and_its_result() {
    let expression = "n > 5 and (user.name == 'root' or len(tags) == 2)";
    let text = explain(expression, r#"{"n":7,"user":{"name":"ann"},"tags":[1,2]}"#);
    let tests = ["true n > 5", "n is 7", "false user.name == 'root'", r#"user.name is "ann""#, "len(tags) is 2"];
    assert_says(&text, &[&["passes"], &tests[..]].concat());
    assert!(!text.contains("hint"), "{text}");
    assert_says(&explain(expression, r#"{"n":5}"#), &["does not pass", "false n > 5"]);
}

#[test]
fn hints_name_the_usual_causes() {
    for (expression, event, hint) in [
        ("status >= 500", r#"{"status":"500"}"#, r#"`status` is the string "500", not a number"#),
        ("hots == 'a'", r#"{"host":"a","n":1}"#, "no field `hots`; the event has `host`"),
        ("name == 'a'", r#"{"user":{"name":"a"}}"#, "`user.name`"),
        ("level == error", r#"{"level":"error"}"#, r#"write "error""#),
        ("level == 'error'", r#"{"level":"ERROR"}"#, "letter case"),
        ("user != 'root'", "{}", "missing value is false"),
        ("user == 'root'", r#"{"user":null}"#, "null"),
        ("a / b > 1", r#"{"a":1,"b":0}"#, "zero"),
    ] {
        assert_says(&explain(expression, event), &["does not pass", hint]);
    }
}

#[test]
fn events_come_from_arguments_files_or_standard_input_and_through_extraction() {
    let (folder, events) = (Folder::new(), "{\"n\":1}\n{\"n\":2}\n");
    for (arguments, input) in
        [(&["explain", "n == 2"][..], events), (&["explain", "n == 2", &folder.write("events", events)], "")]
    {
        assert_says(&run(arguments, input).expect(0).stdout, &["line 1 does not pass", "line 2 passes"]);
    }
    let arguments = ["explain", "port == 22", "-e", "Dec 10 06:55:46 gate sshd[7]: port 22"];
    let done = run_with(r"extract.regex = 'port (?<port>\d+)'", &arguments, "").expect(0);
    assert_says(&done.stdout, &[r#""app":"sshd""#, r#"`port` is the string "22", not a number"#]);
}

#[test]
fn a_rule_over_a_file_gives_its_figures_as_json() {
    assert_figures_of_story(&over_file(RULE, &["--json"], &story()).expect(0).lines()[0]);
    let drained = over_file(RULE, &["--json", "--drain"], &story()).expect(0).lines();
    assert_eq!(table(&drained, "keys ended/expired pending"), json!([[0, 2, []]]));
}

#[test]
fn a_rule_over_a_file_tells_how_far_events_got_and_what_ended_attempts() {
    let folder = Folder::new();
    let text = over_file(RULE, &[&folder.write("events", story())], "").expect(0).stdout;
    let stages =
        ["1 match", "suppliers 9", r#"app == "sshd" 8"#, "1 lacks the key", "step 1 failed 5", "step 2 accepted 1"];
    assert_says(&text, &[&stages[..], &["1 by `unless`", r#"{"ip":"c"}"#]].concat());
}

#[test]
fn a_key_is_told_what_it_waits_for_and_until_when() {
    for key in ["c", "ip=c"] {
        let text = over_file(RULE, &["--key", key], &story()).expect(0).stdout;
        assert_says(&text, &[r#"{"ip":"c"}"#, "step 2", "until 2027-01-15T09:00:00", "59m"]);
    }
    assert_says(&over_file(RULE, &["--key", "a"], &story()).expect(0).stdout, &[r#"{"ip":"a"}: nothing is pending"#]);
}

#[test]
fn a_key_of_several_fields_is_found_whatever_their_types() {
    let config = "rule = [{ name = 'login', by = ['host', 'port'], count = 3, within = '1m' }]";
    let events = ndjson(json!([{"host": "7", "port": 22, "ts": 0}, {"host": "7", "port": 22, "ts": 1}]));
    for keys in [["7", "22"], ["port=22", "host=7"]] {
        let done = over_file(config, &["--key", keys[0], "--key", keys[1]], &events).expect(0);
        assert_says(&done.stdout, &[r#"{"host":"7","port":22}"#, "2 of 3"]);
    }
    assert_says(&over_file(config, &["--key", "7"], &events).expect(2).stderr, &["host", "port"]);
}

#[test]
fn a_rule_that_never_fired_shows_where_events_stopped_and_the_closest_one() {
    for (edit, parts) in [
        (("app ==", "ap =="), ["past `where`", "no field `ap`; the event has `app`"]),
        (("\"ip\"", "\"IP\""), ["past `by`", "no field `IP`; the event has `ip`"]),
    ] {
        assert_says(&over_file(&RULE.replace(edit.0, edit.1), &[], &story()).expect(0).stdout, &parts);
    }
}

#[test]
fn the_closest_event_to_a_step_with_a_misspelt_field_is_one_that_has_the_field() {
    let text = over_file(&RULE.replace("accepted", "acepted"), &[], &story()).expect(0).stdout;
    assert_says(&text, &["no event has fitted step 2", "no field `acepted`; the event has `accepted`"]);
}

#[test]
fn matches_that_having_and_suppress_kept_back_are_counted() {
    let config = "rule = [{ name = 'login', having = 'n > 1', suppress = '1m' }]";
    let events = ndjson((0..6).map(|n| json!({"n": n, "ts": 1_800_000_000 + n})).collect());
    let text = over_file(config, &[], &events).expect(0).stdout;
    assert_says(&text, &["1 match", "2 fail", "3 suppressed", "suppressed until 2027-01-15T08:01:0"]);
}

#[test]
fn a_running_daemon_gives_the_same_figures_and_keeps_them_over_a_reload() {
    let daemon = Daemon::start(RULE);
    let mut witness = daemon.consumer("tcp", "ip == 'c'");
    daemon.publish(story());
    daemon.reload(&format!("[[rule]]\nname = 'new'\n{RULE}"));
    for scheme in ["tcp", "unix", "udp"] {
        assert_figures_of_story(
            &daemon.run(scheme, &["explain", "--rule", "login", "--json"], "").expect(0).lines()[0],
        );
    }
    let text = daemon.run("tcp", &["explain", "--rule", "login", "--key", "c"], "").expect(0).stdout;
    assert_says(&text, &["1 lacks the key", r#"{"ip":"c"}"#, "step 2"]);
    let began = micros(&witness.read()["time"]);
    for key in [json!("c"), json!(["c"]), json!({"ip": "c"})] {
        let reply = daemon.connect().ok(format!("EXPLAIN {}", json!({"rule": "login", "key": key})));
        assert_figures_of_story(&reply);
        let waits = reply["pending"][0]["waits"].as_array().unwrap();
        let second = waits.iter().find(|wait| wait["what"].as_str().unwrap().contains("step 2")).unwrap();
        assert_eq!(micros(&second["until"]) - began, 3_600_000_000);
    }
}

#[test]
fn mistakes_are_named_with_status_2() {
    let daemon = Daemon::start(RULE);
    assert_eq!(
        pick(&daemon.connect().ask(r#"EXPLAIN {"rule":"logon"}"#), "error command"),
        json!(["bad_rule", "EXPLAIN"])
    );
    for (done, part) in [
        (run(&["explain", "a == == 1", "-e", "{}"], ""), "expression:1:6"),
        (run(&["explain", "a", "-e", "{\"a\":}"], ""), "column 6"),
        (run_with(RULE, &["explain", "--rule", "logon"], ""), "`login`"),
        (daemon.run("tcp", &["explain", "--rule", "logon"], ""), "`login`"),
        (daemon.run("tcp", &["explain", "--rule", "login", "events.log"], ""), "-c"),
    ] {
        assert_contains(&done.expect(2).stderr, part);
    }
}

const REPLIES: &str = "rule = { name = 'r', by = 'id', sequence = ['ask', { where = 'answer', by = 'reply_to' }] }";

#[test]
fn a_running_daemon_shows_an_event_that_lacked_a_steps_key() {
    let daemon = Daemon::start(REPLIES);
    daemon.publish(ndjson(json!([{"ask": true, "id": 1}, {"answer": true, "replyto": 1}])));
    let report = daemon.run("tcp", &["explain", "--rule", "r"], "").expect(0).stdout;
    assert_says(&report, &["the `by` of step 2", "no field `reply_to`; the event has `replyto`"]);
}

#[test]
fn steps_whose_keys_differ_in_type_are_pointed_out() {
    let events = ndjson(json!([{"ask": true, "id": 1}, {"answer": true, "reply_to": "1"}]));
    let report = run_with(REPLIES, &["explain", "--rule", "r"], events).expect(0).stdout;
    assert_says(&report, &["a number such as 1 in step 1", "a string such as \"1\" in step 2"]);
}

#[test]
fn a_step_that_reads_a_name_has_fitted_only_if_it_did_for_an_attempt() {
    let rule = "rule = { name = 'r', sequence = [{ where = 'v > 0', as = 'a' }, 'v > $a.v + 100'] }";
    let report = run_with(rule, &["explain", "--rule", "r"], ndjson(json!([{"v": 2}, {"v": 3}]))).expect(0).stdout;
    assert_says(&report, &["no event has fitted step 2"]);
}

#[test]
fn the_closest_event_to_a_misspelt_string_has_the_right_spelling() {
    let (rule, events) =
        ("rule = { name = 'r', where = 't == \"acepted\"' }", json!([{"t": "failed"}, {"t": "accepted"}]));
    assert_says(&run_with(rule, &["explain", "--rule", "r"], ndjson(events)).expect(0).stdout, &["t is \"accepted\""]);
}

#[test]
fn control_characters_in_events_and_rules_reach_no_terminal() {
    let explained = run(&["explain", "a == 1", "-e", "{\"a\":\"\u{9b}\u{202e}\"}"], "").expect(0).stdout;
    assert!(explained.contains("\\u{9b}\\u{202e}") && explained.is_ascii(), "{explained}");
    let warned = run_with(r#"rule = { name = "r", where = "'\u009b' == 1" }"#, &["check"], "").expect(0).stderr;
    assert!(warned.contains("is a literal") && warned.is_ascii(), "{warned}");
}
