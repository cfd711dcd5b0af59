//! Random events and expressions over a vocabulary small enough for them to meet.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

const LONG: &str = "\"ab.0123456789012345678901234567890123456789012345678901234567890123456789.b\"";
const NUMBERS: &[&str] = &["0", "1", "1.0", "2", "2.5", "-1", "3e0", "100", "9007199254740993", "18446744073709551615"];
const STRINGS: &[&str] = &[
    r#""""#,
    r#""a""#,
    r#""ab""#,
    r#""a.b""#,
    r#""a/b""#,
    r#""ba""#,
    r#""\u0061""#,
    r#""é""#,
    r#""1""#,
    r#""10.0.0.1""#,
    r#""10.1.0.1""#,
    r#""fd00::1""#,
    LONG,
];
const KEYS: &[&str] = &["a", "a", "b", "b", "c", "a.b", "\\u0062", "k1", "k2", "k3"];
const FIELDS: &[&str] = &["a", "a", "a", "b", "b", "c", "a.b", "`a.b`", "a[0]", "b.a.b", "$lane", "$seq"];

fn scalar() -> impl Strategy<Value = String> {
    prop_oneof![4 => select(NUMBERS), 4 => select(STRINGS), 1 => select(&["true", "false"][..])].prop_map(str::to_owned)
}

fn object(value: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let member = (select(KEYS), select(&["", "", " "][..]), value)
        .prop_map(|(key, gap, value)| format!("\"{key}\":{gap}{value}"));
    vec(member, 0..6).prop_map(|members| format!("{{{}}}", members.join(",")))
}

fn list(item: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    vec(item, 0..4).prop_map(|items| format!("[{}]", items.join(", ")))
}

/// A valid event, perhaps with duplicate, dotted or escaped keys.
pub(crate) fn event() -> impl Strategy<Value = String> {
    let leaf = prop_oneof![9 => scalar(), 1 => Just("null".to_owned())];
    let nested = leaf.prop_recursive(3, 12, 3, |inner| prop_oneof![list(inner.clone()), object(inner)]);
    object(prop_oneof![2 => scalar(), 1 => nested])
}

/// A valid expression.
pub(crate) fn expression() -> impl Strategy<Value = String> {
    let field = || prop_oneof![4 => select(FIELDS).prop_map(str::to_owned), 1 => (0..40).prop_map(|n| format!("k{n}"))];
    let words = |words: &'static [&'static str]| select(words).prop_map(str::to_owned);
    let join = |(left, middle, right): (String, String, String)| format!("{left} {middle} {right}");
    let comparison = || words(&["==", "==", "!=", "<", "<=", ">", ">="]);
    let text_tests = &["contains", "starts_with", "ends_with", "under", "like", "not like", "not under"];
    let globs = &["'a*'", "'*b'", "'*.*'", "'a?b'", "'*'", "'a*b'", "['?', 'ba']"];
    let regexes = &["'^a'", "'a|b$'", "'(?i)A.B'", "'\\d+\\.0\\.'", "'x*'", "'[ab]{2}'", "'a\\b'", "'[^\\s\\S]'"];
    let networks = &["('10.0.0.0/16')", "('10.0.0.0/8', 'fd00::/8')", "('0.0.0.0/0')", "('::/0')", "('10.0.0.1')"];
    let test = prop_oneof![
        6 => (field(), comparison(), scalar()).prop_map(join),
        1 => (field(), comparison(), field()).prop_map(join),
        2 => (field(), words(&["in", "not in"]), list(scalar())).prop_map(join),
        3 => (field(), words(text_tests), words(STRINGS)).prop_map(join),
        1 => (field(), words(&["like"]), words(globs)).prop_map(join),
        1 => (field(), words(&["matches"]), words(regexes)).prop_map(join),
        1 => (field(), words(&["in cidr"]), words(networks)).prop_map(join),
        2 => (field(), words(NUMBERS), words(NUMBERS)).prop_map(|(f, low, high)| format!("({f} >= {low} and {f} < {high})")),
        1 => (words(&["exists(", "1 < len(", "'a' == lower(", "2 == (1 +", "null == ("]), field(), words(&[")"])).prop_map(join),
        1 => prop_oneof![field(), words(&["true", "false"])],
    ];
    test.prop_recursive(3, 10, 3, |inner| {
        prop_oneof![
            3 => vec(inner.clone(), 2..4).prop_map(|terms| format!("({})", terms.join(" and "))),
            2 => vec(inner.clone(), 2..4).prop_map(|terms| format!("({})", terms.join(" or "))),
            1 => inner.prop_map(|term| format!("not ({term})")),
        ]
    })
}

/// `text` with a few bytes changed, dropped or added.
pub(crate) fn damaged(text: impl Strategy<Value = String>) -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![3 => select(&b"{}[]()\",:\\'` \t\n\r0-.eEu<>$"[..]), 1 => any::<u8>()];
    (text, vec((any::<prop::sample::Index>(), 0..3, byte), 0..3)).prop_map(|(text, edits)| {
        let mut bytes = text.into_bytes();
        for (place, edit, byte) in edits {
            let at = place.index(bytes.len() + 1);
            let removed = at..bytes.len().min(at + usize::from(edit != 0));
            bytes.splice(removed, (edit != 1).then_some(byte));
        }
        bytes
    })
}
