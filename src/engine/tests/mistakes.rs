//! What is said about a rule that is wrong.

use super::rule_set;

/// Each rule's error begins with its message.
#[track_caller]
fn check(cases: &[(&str, &str)]) {
    let wrong = |(keys, message): &(&str, &str)| {
        let error = rule_set(&format!("rule = [{{ name = 'r', {keys} }}]")).err().unwrap_or("accepted".into());
        (!error.starts_with(message)).then(|| format!("{keys}: {error}"))
    };
    let wrong: Vec<String> = cases.iter().filter_map(wrong).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn mistakes_in_rules_are_named() {
    check(&[
        ("within = '1s'", "`within` needs a shape"),
        ("sequence = 'a', all = 'b'", "a rule has one shape"),
        ("sequence = []", "in `sequence`: a shape has 1 to 64 steps"),
        ("sequence = 'a', within = 5", "in `within`: a duration needs a unit"),
        ("sequence = 'a', within = '-5s'", "in `within`: `-5s` is not a duration"),
        ("sequence = [{ where = 'a', absent = true }, 'b']", "in `sequence`: an `absent` step cannot come first"),
        (
            "sequence = ['a', { where = 'b', absent = true }]",
            "in `sequence`: a last step that is `absent` needs `within`",
        ),
        (
            "sequence = ['a', { where = 'b', absent = true, next = true }, 'c']",
            "in `sequence`: an `absent` step takes no",
        ),
        ("sequence = ['a', { where = 'b', repeat = true }]", "in `sequence`: the last step that must occur cannot"),
        ("sequence = { where = 'a', times = 0 }", "in `times`: expected a whole number from 1 to 100000"),
        ("all = { where = 'a', next = true }", "in `all`: unknown key `next`"),
        ("by = ['peer', '$peer']", "in `by`: `peer` is named twice"),
        ("from = 'supplier'", "unknown rule `supplier`; did you mean `suppliers`?"),
        ("from = 'r'", "`from` forms a cycle: `r` reads `r`"),
        (
            "from = 'b' }, { name = 'b', from = 'c' }, { name = 'c', from = 'b'",
            "`from` forms a cycle: `b` reads `c` reads `b`",
        ),
        ("by = 'k' }, { name = 'r'", "there is already a rule named `r`"),
        ("by = 'k' }, { name = 'harken'", "the name `harken` is reserved"),
        ("by = 'k' }, { name = 'a b'", "in `name`: a name is"),
    ]);
}

#[test]
fn a_misplaced_key_is_told_where_it_belongs() {
    check(&[
        ("count = 2, every = '1s'", "a rule has one shape, not both `count` and `every`; make two rules"),
        ("holds = 'a', within = '1s'", "`within` does not go with `holds`; it belongs to `sequence`, `all` or `count`"),
        ("silence = '1s', unless = 'a'", "`unless` does not go with `silence`; it belongs to `sequence`,"),
        ("sequence = 'a', overdue = true", "`overdue` does not go with `sequence`; it belongs to `all`"),
        ("changed = 'a', distinct = 'a'", "`distinct` does not go with `changed`; it belongs to `count`"),
        ("count = 2, for = '1s'", "`for` does not go with `count`; it belongs to `holds`"),
        ("until = 'a'", "`until` needs a shape; it belongs to `holds`"),
        ("count = 2, all_clear = true", "`all_clear` does not go with `count`; it belongs to `holds` or `silence`"),
        ("holds = 'a', expect_keys = 'x'", "`expect_keys` does not go with `holds`; it belongs to `silence`"),
        ("every = '1s', empty = true", "`empty` does not go with `every`; it belongs to `summarize`"),
        ("time_field = 't'", "`time_field` needs a shape; without a shape, `having`, `suppress` or `emit`, a rule"),
        ("evidence = 1", "`evidence` needs a shape"),
        ("count = 2, lateness = '1s'", "`lateness` needs `time_field`"),
        ("all = 'a', overdue = true", "`overdue` needs `within`"),
        ("summarize = '1s', empty = true, by = 'k'", "`empty` does not go with `by`; `silence` reports a key"),
        ("summarize = '1s', empty = true, time_field = 't'", "`empty` does not go with `time_field`"),
        ("every = '1s', from = 'suppliers'", "`every` looks at no events, so it takes no `from`; `summarize` reports"),
        ("every = '1s', where = 'a'", "`every` looks at no events, so it takes no `where`"),
        ("every = '1s', by = 'k'", "`every` looks at no events, so it takes no `by`"),
        ("every = '1s', time_field = 't'", "`every` looks at no events, so it takes no `time_field`"),
    ]);
}

#[test]
fn an_ill_formed_value_is_named() {
    check(&[
        ("count = 0", "in `count`: expected a whole number from 1 to"),
        ("count = '5'", "in `count`: expected a whole number from 1 to"),
        ("count = 1000, max_memory = '1KiB'", "in `count`: expected a whole number from 1 to"),
        ("every = '0s'", "in `every`: expected 1ms or more"),
        ("silence = '999us'", "in `silence`: expected 1ms or more"),
        ("summarize = 10", "in `summarize`: a duration needs a unit"),
        ("holds = 'a', for = 10", "in `for`: a duration needs a unit"),
        ("suppress = 10", "in `suppress`: a duration needs a unit"),
        ("count = 2, time_field = 't', lateness = 1", "in `lateness`: a duration needs a unit"),
        ("holds = 'a + 1'", "in `holds`: this is a value, not a test"),
        ("holds = 'a', all_clear = 'yes'", "in `all_clear`: expected true or false"),
        ("changed = 'a +'", "in `changed`: expected a value, found the end"),
        ("by = 'lower(a)'", "in `by`: "),
        ("silence = '1s', expect_keys = 'x'", "in `expect_keys`: `expect_keys` needs `by`"),
        ("silence = '1s', by = ['a', 'b'], expect_keys = ['x']", "in `expect_keys`: a key has as many values as `by`"),
        (
            "silence = '1s', by = ['a', 'b'], expect_keys.list = 'x'",
            "in `expect_keys`: a list gives the keys of a `by`",
        ),
        (
            "silence = '1s', by = 'a', expect_keys = [{}]",
            "in `expect_keys`: expected a string, a number, true or false",
        ),
        ("silence = '1s', by = 'a', expect_keys.lists = 'x'", "in `expect_keys`: unknown key `lists`; did you mean"),
    ]);
}

#[test]
fn mistakes_in_a_steps_name_or_key_are_named() {
    check(&[
        ("all = { where = 'a', as = '$x' }", "in `all`: a step's name is a letter"),
        ("sequence = { where = 'a', as = 'first' }", "in `sequence`: `$first` is built in; choose another name"),
        ("sequence = { where = 'a', as = 'user' }", "in `sequence`: `$user` is built in"),
        ("all = [{ where = 'a', as = 'x' }, { where = 'b', as = 'x' }]", "in `all`: there is already a step named `x`"),
        (
            "all = [{ where = 'a', as = 'x' }, '$x.a']",
            "in `all`: `$x` cannot be read here at column 1; only later steps",
        ),
        ("sequence = { where = '$x.a', as = 'x' }", "in `where`: `$x` cannot be read here"),
        (
            "sequence = [{ where = 'a', as = 'login' }, '$logn.a']",
            "in `sequence`: unknown `$logn` at column 1; did you",
        ),
        ("sequence = { where = 'a', as = 'x' }, unless = '$x.a'", "in `unless`: unknown `$x`"),
        ("sequence = ['a', { where = 'b', absent = true, as = 'x' }, 'c']", "in `sequence`: an `absent` step takes no"),
        ("all = { where = 'a', by = 'j' }", "in `by`: a step's `by` stands in for the rule's, and the rule has none"),
        ("by = 'k', all = { where = 'a', by = ['i', 'j'] }", "in `by`: the rule's `by` has 1, and this has 2 fields"),
    ]);
}

#[test]
fn mistakes_in_having_and_emit_are_named() {
    let numbered = |count, part: fn(usize) -> String, joint| (0..count).map(part).collect::<Vec<_>>().join(joint);
    let aggregates = format!("having = '{} > 0'", numbered(65, |n| format!("sum(a{n})"), " + "));
    let fields = numbered(257, |n| format!("emit.a{n} = 1"), ", ");
    check(&[
        ("emit = 'x'", "in `emit`: expected a table"),
        ("emit.count = 1", "in `emit`: a match has its own `count`; choose another name"),
        ("emit.truncated = 1", "in `emit`: a match has its own `truncated`"),
        ("holds = 'a', emit.state = 1", "in `emit`: a match has its own `state`"),
        ("all = 'a', within = '1s', overdue = true, emit.missing = 1", "in `emit`: a match has its own `missing`"),
        ("emit.a = 'x}'", "in `emit`: this `}` closes nothing at column 2; write `}}` for a brace"),
        ("emit.a = '{x'", "in `emit`: expected"),
        ("emit.a = '{}'", "in `emit`: expected a value, found `}` at column 2; write `{{` for a brace"),
        ("emit.a = '{$count.x}'", "in `emit`: `$count` has no fields"),
        ("having = 'count() > 1'", "in `having`: expected a value, found `)` at column 7; `count` takes a test"),
        ("having = 'sum(max(a)) > 1'", "in `having`: the aggregate `max` cannot stand inside another"),
        ("having = 'sum($first.a) > 1'", "in `having`: `$first` cannot be read inside an aggregate"),
        ("where = 'sum(a) > 1'", "in `where`: the aggregate `sum` belongs in `having` or `emit`"),
        ("where = '$count > 1'", "in `where`: `$count` can be read only in `having` and `emit`"),
        ("sequence = ['a', '$first.a']", "in `sequence`: `$first` can be read only in `having` and `emit`"),
        (&aggregates, "in `having`: a rule has at most 64 different aggregates"),
        (&fields, "in `emit`: at most 256 fields can be emitted"),
    ]);
}

#[test]
fn a_having_that_can_never_be_true_is_refused() {
    let message = "in `having`: this is a value, not a test";
    check(&[("having = 'count(a)'", message), ("having = 'sum(a)'", message), ("having = '$count'", message)]);
}
