//! `harken test`.

use crate::support::*;

const PAIR: &str =
    "[[rule]]\nname = 'pair'\nby = 'host'\nwithin = '10s'\nsequence = ['a', 'b']\nemit.sum = '{sum(n)}'\n";
const EVENTS: &str = "events = [{ host = 'x', a = true, n = 1 }, { at = '3s', host = 'x', b = true, n = 2 }]";
const EACH: &str = "[[rule]]\nname = 'each'\nemit = { who = '{$supplier}', where = '{$peer}' }\n";

fn test(rules: &str, keys: &str) -> Finished {
    run_with(&format!("{rules}\n[[test]]\nname = 'mine'\n{keys}"), &["test"], "")
}

#[track_caller]
fn assert_passes(rules: &str, keys: &str) {
    let done = test(rules, keys);
    assert_eq!(done.code, Some(0), "{keys}\n{}{}", done.stdout, done.stderr);
    assert_says(&done.stdout, &["ok mine", "1 passed"]);
}

#[track_caller]
fn assert_fails(rules: &str, keys: &str, parts: &[&str]) {
    let done = test(rules, keys).expect(1);
    assert_says(&done.stdout, &[&["FAILED mine"], parts].concat());
}

#[test]
fn an_entry_is_a_table_json_text_or_a_syslog_line_with_or_without_a_wrapper() {
    let keys = r#"start = "2027-03-01T08:00:00Z"
        events = [
          { n = 1, deep = { list = [1, "a"] } },
          { at = "1s", n = 2 },
          '{"n":3,"nothing":null}',
          "Mar  1 08:00:05 gate sshd[7]: four",
          { at = "6s", event = { at = "home" }, supplier = "me", peer = "::1" },
          { event = '{"n":6}', times = 2, every = "2s" },
          { at = "2027-03-01T08:01:00Z", syslog = "<13>app: seven" },
          { event = "login", time = "2027-03-01T08:02:00Z" },
        ]
        expect = [
          { at = "0s", events = [{ deep = { list = [1, "a"] } }] },
          { at = "1s", events = [{ n = 2 }] },
          { at = "1s", events = [{ n = 3 }] },
          { at = "5s", events = [{ source = "gate", pid = 7, message = "four" }] },
          { at = "6s", events = [{ at = "home" }], who = "me", where = "::1" },
          { at = "6s", events = [{ n = 6 }] },
          { at = "8s", events = [{ n = 6 }] },
          { at = "1m", events = [{ message = "seven" }] },
          { time = "2027-03-01T08:02:00.000000Z", events = [{ event = "login" }] },
        ]"#;
    assert_passes(EACH, keys);
}

#[test]
fn syslog_lines_go_through_extraction_on_their_own_times() {
    let rules = "extract.regex = 'from (?<ip>\\S+)'\nrule = [{ name = 'r', by = 'ip', count = 2, within = '5s' }]";
    let lines = ["06:55:00", "06:55:06", "06:55:11"].map(|time| format!("Dec 10 {time} gate sshd[7]: from 192.0.2.7"));
    assert_passes(rules, &format!("events = {}\nexpect = {{ at = '11s', ip = '192.0.2.7', count = 2 }}", json!(lines)));
}

#[test]
fn any_subset_of_a_matchs_fields_is_enough() {
    for expected in
        ["{}", "{ sum = 3.0 }", "[{ rule = 'pair', key.host = 'x', at = '3s' }]", "{ events = [{ n = 1 }, {}] }"]
    {
        assert_passes(PAIR, &format!("{EVENTS}\nexpect = {expected}"));
    }
}

#[test]
fn a_difference_shows_the_field_and_both_values() {
    for (expected, parts) in [
        ("{ sum = 4, host = 'x' }", &["rules.toml:8", "sum: expected 4, found 3"][..]),
        ("{ sum = '3' }", &[r#"sum: expected "3", found 3"#]),
        ("{ events = [{}, { n = 5 }] }", &["events[1].n: expected 5, found 2"]),
        ("{ hots = 'x' }", &["hots:", "`host`"]),
        ("{ at = '2s' }", &["at: expected 2s, found 3s"]),
        ("[{ sum = 3 }, { sum = 9 }]", &["match 2 is missing", r#"{"sum":9}"#]),
        ("'none'", &["unexpected", "`pair` at 3s", r#""sum":3"#]),
    ] {
        assert_fails(PAIR, &format!("{EVENTS}\nexpect = {expected}"), parts);
    }
}

#[test]
fn matches_must_come_in_the_order_given() {
    let events = "events = [{ n = 1 }, { n = 2 }]";
    assert_fails(
        EACH,
        &format!("{events}\nexpect = [{{ events = [{{ n = 2 }}] }}, {{ events = [{{ n = 1 }}] }}]"),
        &[],
    );
}

#[test]
fn none_passes_without_a_match_and_a_missing_match_is_explained() {
    let late = EVENTS.replace("3s", "11s");
    assert_passes(PAIR, &format!("{late}\nexpect = 'none'"));
    assert_fails(
        PAIR,
        &format!("{late}\nexpect = {{}}"),
        &["match 1 is missing", "step 2", "1 by running out of time"],
    );
}

#[test]
fn timers_run_out_after_the_last_event_unless_until_stops_the_clock() {
    let rules = "rule = [{ name = 'quiet', by = 'k', silence = '24h' }]";
    for keys in ["expect.at = '24h'", "until = '24h'\nexpect.k = 1", "until = '23h 59m'\nexpect = 'none'"] {
        assert_passes(rules, &format!("events = [{{ k = 1 }}]\n{keys}"));
    }
    assert_passes("rule = [{ name = 't', every = '1m' }]", "until = '2m'\nexpect = [{ at = '1m' }, { at = '2m' }]");
}

#[test]
fn rule_chooses_whose_output_counts() {
    let rules = format!("{PAIR}{EACH}[[rule]]\nname = 'filter'\nwhere = 'b'\n");
    for keys in [
        "expect = [{ rule = 'each' }, { rule = 'pair' }, { rule = 'each' }]",
        "rule = 'pair'\nexpect.sum = 3",
        "rule = ['filter', 'pair']\nexpect = [{ n = 2 }, { sum = 3 }]",
    ] {
        assert_passes(&rules, &format!("{EVENTS}\n{keys}"));
    }
}

#[test]
fn each_test_starts_afresh_and_one_failure_stops_no_other() {
    let one = |name: &str, event: &str, expect: &str| {
        format!(
            "[[test]]\nname = '{name}'\nevents = {{ host = 'x', {event} = true }}\nuntil = '0s'\nexpect = {expect}\n"
        )
    };
    let config = [PAIR.to_owned(), one("first", "a", "{}"), one("second", "b", "'none'")].concat();
    let done = run_with(&config, &["test"], "").expect(1);
    assert_says(&(done.stdout + &done.stderr), &["FAILED first", "ok second", "1 failed, 1 passed"]);
    assert!(!run_with(&config, &["test", "sec"], "").expect(0).stdout.contains("first"));
    assert_contains(&run_with(&config, &["test", "third"], "").expect(1).stderr, "`third`");
}

#[test]
fn a_configuration_without_tests_fails_and_an_invalid_test_is_shown_in_its_place() {
    assert_contains(&run_with(PAIR, &["test"], "").expect(1).stderr, "[[test]]");
    for (keys, part) in [
        ("expects = 'none'", "`expect`"),
        ("expect = 'nothing'", "\"none\""),
        ("rule = 'piar'\nexpect = 'none'", "`pair`"),
        ("events = [{ at = 5 }]\nexpect = 'none'", "unit"),
        ("events = ['{\"a\":}']\nexpect = 'none'", "column"),
        ("until = '1s'\nevents = [{ at = '2s' }]\nexpect = 'none'", "last event"),
    ] {
        assert_says(&test(PAIR, keys).expect(2).stderr, &["rules.toml:10:", part]);
    }
}

#[test]
fn a_table_of_fields_can_be_repeated_without_a_wrapper() {
    let rule = "[[rule]]\nname = 'r'\ncount = 3\nhaving = 'not exists(times)'";
    assert_passes(rule, "events = [{ n = 1, at = '1s', times = 3, every = '2s' }]\nexpect = [{ at = '5s' }]");
}

#[test]
fn a_failure_hints_at_its_usual_causes() {
    let rule = "[[rule]]\nname = 'r'\nwhere = 'type == \"reading\"'\nby = 'k'\nsilence = '1m'";
    assert_fails(rule, "events = [{ type = 'Reading', k = 1 }]\nexpect = [{}]", &["letter case"]);
    assert_fails(rule, "events = [{ type = 'reading', kk = 1 }]\nexpect = [{}]", &["no field `k`; the event has `kk`"]);
    assert_fails(rule, "events = [{ type = 'reading', k = 1 }]\nexpect = 'none'", &["`until`"]);
    let events = "events = [{ type = 'reading', k = 1 }, { type = 'reading', k = 2 }]";
    assert_fails(rule, &format!("{events}\nexpect = [{{ k = 2 }}, {{ k = 1 }}]"), &["in the order"]);
}

#[test]
fn only_the_ticks_that_a_test_can_see_are_run_and_those_are_bounded() {
    let (rules, events) = (format!("{EACH}[[rule]]\nname = 'tick'\nevery = '1ms'"), "events = [{ at = '365d' }]");
    assert_passes(&rules, &format!("rule = 'each'\n{events}\nexpect = [{{}}]"));
    assert_says(&test(&rules, &format!("{events}\nexpect = 'none'")).expect(2).stderr, &["`tick` would tick over"]);
}

#[test]
fn an_expectation_finds_a_dotted_key_and_the_output_of_a_filter_that_it_names() {
    let rules = "[[rule]]\nname = 'f'\n[[rule]]\nname = 'r'\nby = 'a.b'\ncount = 1";
    assert_passes(
        rules,
        "events = [{ a.b = 1 }]\nexpect = [{ rule = 'f', a.b = 1 }, { rule = 'r', a.b = 1, key.a.b = 1 }]",
    );
    assert_fails(rules, "events = [{ a.b = 1 }]\nexpect = [{ a.b = 2 }]", &["a.b: expected 2, found 1"]);
}
