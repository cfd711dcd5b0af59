//! The traps that `harken check` warns of.

use crate::support::*;

/// A rule whose `keys` begin on line 3.
fn rule(keys: &str) -> String {
    format!("[[rule]]\nname = 'r'\n{keys}\n")
}

/// The rule, then one whose matches have the type `alert`.
fn beside_alert(keys: &str) -> String {
    rule(keys) + "[[rule]]\nname = 'maker'\nwhere = 'n > 1'\nemit.type = 'alert'\n"
}

#[track_caller]
fn assert_warns_once(config: &str, line: usize, parts: &[&str]) {
    let report = run_with(config, &["check"], "").expect(0).stderr;
    assert_eq!(report.matches("warning:").count(), 1, "{config}\n{report}");
    assert_says(&report, &[&[format!("rules.toml:{line}:").as_str()], parts].concat());
}

#[track_caller]
fn assert_no_warning(config: &str) {
    assert!(!run_with(config, &["check", "--strict"], "").expect(0).stderr.contains("warning"), "{config}");
}

#[test]
fn a_bare_word_where_a_string_was_meant() {
    assert_warns_once(&rule("where = 'level == error'"), 3, &["`error`", "\"error\""]);
    assert_warns_once(&rule("description = ''\nwhere = 'n > 1 and type != ssh.failed'"), 4, &["\"ssh.failed\""]);
    assert_warns_once(&rule("within = '1m'\nsequence = [\n'a',\n{ where = 'state == down' },\n]"), 6, &["\"down\""]);
    assert_warns_once(&rule("where = '''\nn > 1\nand state == down'''"), 5, &["\"down\""]);
    assert_warns_once("[[extract]]\nset.a = 1\nwhere = 'app == sshd'", 3, &["\"sshd\""]);
}

#[test]
fn each_lesser_trap_warns_at_its_line() {
    for (keys, line, part) in [
        ("by = 'k'", 3, "only a filter"),
        ("where = 'value > \"70\"'", 3, "leave out the quotes"),
        ("where = 'host like \"web-%\"'", 3, "no wildcard"),
        ("where = 'weekday($time) == \"Sat\"'", 3, "1 for Monday"),
        ("holds = 't > 80'\nuntil = 't > 70'", 4, "also fits `until`"),
        ("holds = 't > 80'\nemit.peak = '{max(t)}'", 4, "only the latest event"),
        ("silence = '1m'\nemit.text = 'now {state}'", 4, "`$state`"),
        ("summarize = '1m'\nhaving = 'count > 3'", 4, "`$count`"),
        ("changed = 'a'\nhaving = '$count > 2'", 4, "no match of this shape"),
    ] {
        assert_warns_once(&rule(keys), line, &[part]);
    }
    assert_warns_once(
        &beside_alert("from = 'maker'\nwhere = 'type == \"alrt\"'"),
        4,
        &["the rules that this one reads"],
    );
    for keys in [
        "holds = 't > 80'\nuntil = 't < 70 or ack'",
        "where = 'count > 1'\nemit.n = '{count}'",
        "where = 'day > \"2027-01\"'",
    ] {
        assert_no_warning(&rule(keys));
    }
}

#[test]
fn a_comparison_of_two_fields_is_no_bare_word() {
    for test in ["src_ip == dst_ip", "value > limit", "user == `owner`", "ok == true", "a == null", "a == b and b > 1"]
    {
        assert_no_warning(&rule(&format!("where = '{test}'")));
    }
    assert_no_warning(&rule("within = '1m'\nsequence = [{ where = 'a', as = 'q' }, 'user == $q.owner']"));
}

#[test]
fn a_sequence_without_within() {
    assert_warns_once(&rule("by = 'k'\nsequence = ['a', 'b']"), 4, &["`sequence`", "`within`"]);
    assert_warns_once(&rule("sequence = [{ where = 'a', times = 2 }]"), 3, &["`within`"]);
    assert_no_warning(&rule("sequence = ['a', 'b']\nwithin = '1m'"));
    assert_no_warning(&rule("sequence = ['a']"));
}

#[test]
fn a_type_that_only_an_unread_rule_emits() {
    let advice = ["`alert`", "from = \"maker\""];
    assert_warns_once(&beside_alert("where = 'type == \"alert\"'"), 3, &advice);
    assert_warns_once(&beside_alert("within = '1m'\nsequence = ['a', 'type in [\"x\", \"alert\"]']"), 4, &advice);
    assert_warns_once(&beside_alert("where = 'rule == \"maker\"'"), 3, &["from = \"maker\""]);
    assert_warns_once(&(rule("where = 'type == \"flip\"'") + "[[rule]]\nname = 'flip'\nchanged = 'v'"), 3, &["`flip`"]);
}

#[test]
fn a_type_that_can_reach_the_rule_is_fine() {
    let test = "where = 'type == \"alert\"'";
    assert_no_warning(&beside_alert(&format!("{test}\nfrom = 'maker'")));
    assert_no_warning(&(beside_alert(&format!("{test}\nfrom = 'via'")) + "[[rule]]\nname = 'via'\nfrom = 'maker'"));
    assert_no_warning(&(beside_alert(test) + "[[extract]]\nset.type = 'alert'"));
    assert_no_warning(&(rule(test) + "[[rule]]\nname = 'alert'\nwhere = 'n > 1'"));
}

#[test]
fn a_test_against_a_type_is_fine() {
    assert_no_warning(&beside_alert("where = 'type != \"alert\"'"));
    assert_no_warning(&beside_alert("where = 'not (type == \"alert\")'"));
}

#[test]
fn a_filter_that_nothing_can_pass() {
    for test in ["type == \"a\" and type == \"b\"", "n > 5 and n < 3", "n == 1 and not exists(n)", "\"type\" == \"a\""]
    {
        assert_warns_once(&rule(&format!("description = ''\nwhere = '{test}'")), 4, &["no event can pass"]);
    }
    assert_warns_once(&rule("where = 'n == 1'\nwithin = '1m'\nsequence = ['a', 'n == 2']"), 5, &["`where`"]);
}

#[test]
fn a_filter_that_something_can_pass_is_fine() {
    for test in [
        "n == 1 or n == 2",
        "n >= 3 and n <= 3",
        "n > 1 and n < 2",
        "n != 1 and n != 2",
        "s like \"a*\" and s like \"*b\"",
    ] {
        assert_no_warning(&rule(&format!("where = '{test}'")));
    }
}

#[test]
fn a_windows_path_with_its_tab() {
    for keys in [r#"where = 'path == "C:\temp"'"#, r#"where = "path == 'C:\temp'""#, r#"emit.path = "C:\temp""#] {
        assert_warns_once(&rule(keys), 3, &[r"`\t`", "a tab"]);
    }
    assert_warns_once(&rule(r#"where = 'path starts_with "\Users\new"'"#), 3, &[r"`\n`"]);
}

#[test]
fn an_escaped_backslash_or_a_tab_that_is_meant_is_fine() {
    for test in [r#"path == "C:\\temp""#, r"path == 'C:\temp' ", r#"line contains "a\tb""#, r#"line matches "\d+\t\w""#]
    {
        assert_no_warning(&rule(&format!("where = '''{test}'''")));
    }
}

#[test]
fn a_count_that_a_flood_would_fire_again_and_again() {
    assert_warns_once(&rule("within = '1m'\ncount = 5"), 4, &["`suppress`", "flood"]);
    assert_no_warning(&rule("within = '1m'\ncount = 5\nsuppress = '10m'"));
    assert_no_warning(&rule("within = '1m'\ncount = 5\nsuppress = '0s'"));
}

#[test]
fn warnings_are_counted_and_fail_only_a_strict_check() {
    let config = rule("where = 'level == error'\nsequence = ['a', 'b']");
    for (arguments, code) in [(&["check"][..], 0), (&["check", "--strict"], 1)] {
        let done = run_with(&config, arguments, "").expect(code);
        assert_says(&done.stderr, &["rules.toml:3:", "rules.toml:4:", "2 warnings"]);
        assert_eq!(done.stdout, "");
    }
    run_with(&rule("whithin = '1s'"), &["check", "--strict"], "").expect(2);
}
