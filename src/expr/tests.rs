//! The language's results and errors, beyond the worked examples in `tests/cases`.

use super::*;
use crate::event::{Context, EventBuffer, EventLimits, Seq, Supplier, Timestamp};

/// Central European time, and one list.
fn environment() -> Environment {
    let list = List::parse("root\n22\n10.0.0.0/8").unwrap();
    let zone = jiff::tz::TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    Environment::new(zone, [("known".to_owned(), list.into())].into())
}

fn passes(expression: &str, event: &str) -> bool {
    let mut buffer = EventBuffer::default();
    buffer.push(event.as_bytes(), EventLimits::HIGHEST).unwrap();
    let supplier = Supplier { name: Some("pump".into()), ..Supplier::default() };
    let context = Context { seq: Seq(7), time: Timestamp(1_500_000), supplier: &supplier, ..Context::NONE };
    let environment = environment();
    let subject = Subject { json: buffer.get(0), context, scope: &environment.scope() };
    parse(expression, &Vocabulary::new(1 << 16, None), Default::default()).unwrap().passes(&subject)
}

#[track_caller]
fn check(event: &str, true_ones: &[&str], false_ones: &[&str]) {
    for expression in true_ones {
        assert!(passes(expression, event), "{expression} should pass {event}");
    }
    for expression in false_ones {
        assert!(!passes(expression, event), "{expression} should not pass {event}");
    }
}

#[test]
fn a_test_on_a_missing_value_is_false() {
    check(
        r#"{"n":null,"a":1}"#,
        &["n == null", "null == x", "a != null", "not x > 1", "x + 1 == null"],
        &["n != 1", "x not like '*'", "x < null", "x == y", "x != a", "a != x", "n not in []", "null != null"],
    );
}

#[test]
fn arrays_pass_by_any_element_and_functions_take_them_whole() {
    check(
        r#"{"a":[1,[2,[3]],null],"b":[9,3],"s":["x"],"e":[],"o":[{"p":[{"q":1}]},{"p":{"q":2}}]}"#,
        &[
            "a == 3",
            "a > 2 and a < 2",
            "a == b",
            "a >= b",
            "b < a + 0 or b <= a",
            "a[1][0] == 2",
            "o.p.q == 2",
            "len(o.p.q) == 2",
            "e != 1",
            "exists(e)",
            "len(a) == 3",
            "o[1].p.q == 2",
            "s != a",
        ],
        &["a != 3", "a > b", "a + 1 == 2", "lower(s) == 'x'", "a[2] != 0", "a[9] == 1", "a != b", "e == e"],
    );
}

#[test]
fn two_long_arrays_compare_without_trying_every_pair() {
    let numbers = |range: std::ops::Range<u32>| serde_json::to_string(&range.collect::<Vec<_>>()).unwrap();
    let event = format!(r#"{{"a":{},"b":{}}}"#, numbers(0..100_000), numbers(100_000..200_000));
    check(&event, &["a < b"], &["a == b", "a >= b"]);
}

#[test]
fn dotted_keys_are_tried_after_nested_ones_at_every_level() {
    check(
        r#"{"a":{"b":null,"c.d":{"e":1}},"a.b":2,"x":{"y":1},"x.y":2,"any key":{"`":3}}"#,
        &["a.b == 2", "a.c.d.e == 1", "a.`c.d`.e == 1", "x.y == 1", "`any key`.```` == 3"],
        &["x.y == 2", "`a`.b == 2", "a.c.`d`.e == 1"],
    );
}

#[test]
fn arithmetic_is_exact_on_integers() {
    check(
        r#"{"n":9007199254740993,"m":-7,"s":" 1e2 "}"#,
        &[
            "n + 2 == 9007199254740995",
            "m % 4 == -3",
            "-m == 7",
            "abs(m) / 2 == 3.5",
            "1 + 2 * 3 & 0xf == 7",
            "10 - 3 - 2 == 5",
            "(1 + 2) * 3 == 9",
            "number(s) == 100",
            "number(m) == m",
            "m in [-7]",
            ".5 * 2 == 1",
        ],
        &["1 % 0 == 0", "1.5 & 1 == 1", "s + 1 > 0", "number('inf') > 0", "1e308 * 10 > 0"],
    );
}

#[test]
fn text_tests_are_case_sensitive_and_count_characters() {
    check(
        r#"{"s":"Été/a.b\nc","n":5}"#,
        &[
            "s under 'Été'",
            "s under ['x', 'Été/a']",
            "s like '?t?/*c'",
            "s like '*'",
            "len(s) == 9",
            "lower(s) starts_with 'été'",
            r#"s ends_with "\nc""#,
            r#"s contains "\u00c9""#,
            "n not contains '5'",
            "s > 'Z'",
            "'it''s' == \"it's\"",
            "s NOT MATCHES '^a'",
        ],
        &["s under 'Ét'", "s like 'été*'", "n contains '5'", "s like 'Été/a?'", "s < 5", "s contains []"],
    );
}

#[test]
fn networks_hold_addresses_of_their_own_family() {
    let within = |address: &str| {
        passes(
            r#"ip in cidr("fd00::/8", "10.1.2.3/8", "10.2.0.0/16", "192.0.2.7")"#,
            &format!(r#"{{"ip":"{address}"}}"#),
        )
    };
    assert_eq!(["10.9.0.1", "::ffff:10.0.0.1", "fd12::1%eth0", "192.0.2.7"].map(within), [true; 4]);
    assert_eq!(["11.0.0.0", "192.0.2.8", "::a00:1", "fe00::", "10.0.0", ""].map(within), [false; 6]);
}

#[test]
fn a_network_of_mapped_addresses_is_an_ipv4_one() {
    for address in ["::ffff:10.1.1.1", "10.1.1.1"] {
        check(
            &format!(r#"{{"ip":"{address}"}}"#),
            &["ip in cidr('::ffff:10.0.0.0/104')"],
            &["ip in cidr('::ffff:11.0.0.0/104')"],
        );
    }
}

#[test]
fn objects_are_equal_by_content() {
    check(r#"{"a":{"x":1,"y":[2]},"b":{"y":[2.0],"x":0,"x":1},"c":{}}"#, &["a == b", "a != c"], &["a <= b", "a == c"]);
}

#[test]
fn dollar_fields_read_the_context() {
    check(
        r#"{"seq":1}"#,
        &["$seq == 7", "$time == 1.5", "$supplier == 'pump'", "$lane == 'normal'"],
        &["exists($peer)"],
    );
}

#[test]
fn time_reads_any_spelling_as_seconds() {
    check(
        r#"{"utc":"2027-01-15T08:00:00.25Z","local":"2027-01-15 09:00:00","millis":1800000000250,"a":[1]}"#,
        &["time(utc) == 1800000000.25", "time(local) == 1800000000", "time(millis) == time(utc)", "time($time) == 1.5"],
        &["exists(time('soon'))", "exists(time(a))", "exists(time(nothing))", "exists(hour(true))", "weekday(a) > 0"],
    );
}

#[test]
fn hour_and_weekday_are_local() {
    for (time, hour, weekday) in [
        ("2027-01-17T22:59:59Z", 23, 7),
        ("2027-01-17T23:00:00Z", 0, 1),
        ("2027-03-28T00:59:59Z", 1, 7),
        ("2027-03-28T01:00:00Z", 3, 7),
        ("2027-10-31T00:30:00Z", 2, 7),
        ("2027-10-31T01:30:00Z", 2, 7),
        ("2027-07-01T12:00:00", 12, 4),
        ("1969-12-31T12:00:00Z", 13, 3),
    ] {
        let test = |time: &str| format!("hour({time}) == {hour} and weekday({time}) == {weekday}");
        check(&format!(r#"{{"t":"{time}"}}"#), &[&test("t"), &test("time(t)")], &[]);
    }
}

#[test]
fn a_named_list_is_a_set_like_any_other() {
    let within = |field: &str| format!("{field} in list('known')");
    let outside = |field: &str| format!("{field} not in list('known')");
    let event = r#"{"user":"root","port":22.0,"ip":"10.1.2.3","some":["x",["22"]],"loud":"ROOT","none":[]}"#;
    for field in ["user", "port", "ip", "some", "lower(loud)"] {
        check(event, &[&within(field)], &[&outside(field)]);
    }
    for field in ["loud", "none", "port + 1"] {
        check(event, &[&outside(field)], &[&within(field)]);
    }
    check(event, &[], &[&within("nothing"), &outside("nothing")]);
}

#[test]
fn keywords_of_text_tests_and_functions_can_be_fields() {
    check(r#"{"like":1,"len":2,"@t":3,"a-1":4}"#, &["like == 1", "len in[2]", "@t == 3", "a-1 == 4"], &[]);
}

#[test]
fn errors_point_at_their_place() {
    for (expression, at, message, hint) in [
        ("value >", "", "expected a value, found the end", ""),
        ("a == 1 b == 2", "b", "expected `and`, `or` or the end, found `b`", ""),
        ("a contians 'x'", "contians", "expected", "did you mean `contains`?"),
        ("1 < a < 5", "<", "expected", "join two comparisons"),
        ("a == 'x", "'x", "this ' is never closed", ""),
        ("ip == 10.0.0.1", "10.0.0.1", "`10.0.0.1` is not a number", "put text in quotes"),
        ("a and b + 1", "b + 1", "this is a value, not a test", "compare it"),
        ("a in [1, b]", "b", "a list holds only literals", "put text in quotes"),
        ("a matches '('", "'('", "invalid regex: unclosed group", ""),
        ("a in cidr('10/8')", "'10/8'", "not a network", "write it like"),
        ("$pear == 1", "$pear", "unknown `$pear`", "did you mean `$peer`?"),
        ("upper(a) == 1", "upper", "unknown function `upper`", "the functions are"),
        ("é == “x”", "“", "unexpected `“`", "use straight quotes"),
        ("(a == 1", "", "expected `)`, found the end", ""),
        ("a in list('knwon')", "'knwon'", "unknown list `knwon`", "did you mean `known`?"),
        ("a in list('x')", "'x'", "unknown list `x`", "define it in the configuration"),
        ("a in list 'known'", "'known'", "expected `(`", "write `in list("),
        ("list('known')", "list", "unknown function `list`", "write `field in list("),
    ] {
        let error =
            parse(expression, &Vocabulary::new(100, Some(&environment().lists)), Default::default()).unwrap_err();
        assert_eq!(&expression[error.span], at, "{expression}");
        assert!(error.message.starts_with(message), "{expression}: {}", error.message);
        assert!(error.hint.as_deref().unwrap_or("").starts_with(hint), "{expression}: {:?}", error.hint);
    }
}

#[test]
fn size_and_depth_are_bounded() {
    let mistake = |expression: String| {
        parse(&expression, &Vocabulary::new(1 << 16, None), Default::default()).unwrap_err().mistake
    };
    assert_eq!(mistake("a or ".repeat(20_000)), Mistake::TooLarge);
    assert_eq!(mistake(r"a matches '(\w{500}){500}'".into()), Mistake::TooLarge);
    for (flags, class, count) in [("(?i)", r"\p{Any}", 200), ("(?i)", r"[\w\W]", 200), ("", r"\w", 30_000)] {
        assert_eq!(mistake(format!("a matches '{flags}{}'", class.repeat(count))), Mistake::TooLarge);
    }
    assert!(passes(r"a matches '(?i)^[\w.-]+@\p{L}+\.\w{2,20}$'", r#"{"a":"É.b@Café.org"}"#));
    for opening in ["(", "not ", "-", "len("] {
        assert_eq!(mistake(opening.repeat(10_000)), Mistake::TooDeep);
    }
    assert_eq!(mistake(format!("a matches '{}{}'", "(".repeat(999), ")".repeat(999))), Mistake::TooDeep);
    assert!(passes(&format!("{}0 == 9000", "1 + ".repeat(9000)), "{}"));
    assert!(passes(&format!("{}true{}", "(".repeat(64), ")".repeat(64)), "{}"));
}
