//! Says in words why an event passes a test, or does not.

use super::functions::Function;
use super::{Aggregate, Clause, Comparison, Constant, Expr, Field, Operand, Subject, Test, likely, parse_address};
use crate::event::text::excerpt;
use crate::event::{Json, Kind, Number, Path, Scalar, Timestamp, Value};

/// How many of an event's fields are looked through for one that was probably meant.
const MAX_CANDIDATES: usize = 2000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Type {
    Number,
    Text,
    Truth,
}

impl Type {
    fn of(value: Scalar<'_>) -> Self {
        match value {
            Scalar::Bool(_) => Self::Truth,
            Scalar::Number(_) => Self::Number,
            Scalar::Text(_) => Self::Text,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Number => "a number",
            Self::Text => "a string",
            Self::Truth => "true or false",
        }
    }

    /// The one type that `test` can be true of.
    fn wanted_by(test: &Test) -> Option<Self> {
        match test {
            Test::Compare(_, constant) => Some(Self::of(constant.scalar())),
            Test::In(set) => {
                let types =
                    set.first().zip(set.last()).map(|(low, high)| [low, high].map(|member| Self::of(member.scalar())));
                types.filter(|[low, high]| low == high).map(|types| types[0])
            }
            Test::InNetworks(_) | Test::Text(_) => Some(Self::Text),
            Test::InList(_) => None,
        }
    }
}

fn show(value: &Value<'_>) -> String {
    let mut json = Vec::new();
    value.write(&mut json);
    if matches!(value, Value::Missing) { "missing".to_owned() } else { excerpt(&json) }
}

/// `the string "500"`.
fn describe(value: &Value<'_>) -> String {
    let kind = match value {
        Value::Missing | Value::Bool(_) => "",
        Value::Number(_) => "the number ",
        Value::Text(_) => "the string ",
        Value::Array(_) | Value::Many(_) => "the array ",
        Value::Object(_) => "the object ",
    };
    format!("{kind}{}", show(value))
}

/// What to call an operand whose spelling is not at hand.
fn name(operand: &Operand) -> String {
    match operand {
        Operand::Field(Field::Meta(meta)) => format!("`${}`", meta.name()),
        Operand::Field(field @ Field::Event(_)) => format!("`{}`", field.name()),
        _ => "its value".to_owned(),
    }
}

/// The dotted name of every field within `json`, outer ones first.
fn field_names(json: Json<'_>) -> Vec<String> {
    let (mut names, mut pending) = (Vec::new(), std::collections::VecDeque::from([(String::new(), json)]));
    while let Some((prefix, value)) = pending.pop_front() {
        for child in value.children().take(MAX_CANDIDATES.saturating_sub(names.len() + pending.len())) {
            if value.kind() == Kind::Object {
                names.push(format!("{prefix}{}", String::from_utf8_lossy(&child.key())));
                pending.push_back((format!("{}.", names[names.len() - 1]), child));
            } else {
                pending.push_back((prefix.clone(), child));
            }
        }
    }
    names
}

fn explain_missing(path: &Path, event: Json<'_>) -> String {
    const LISTED: usize = 8;
    let (wanted, names) = (path.name(), field_names(event));
    if names.contains(&wanted) {
        return format!("`{wanted}` is null, which counts as missing");
    }
    let lowered: Vec<String> = names.iter().map(|name| name.to_lowercase()).collect();
    let last_key = |name: &str| name.rsplit('.').next().unwrap_or_default().to_lowercase();
    let similar = likely(&wanted, lowered.iter().map(String::as_str))
        .and_then(|found| lowered.iter().position(|name| name == found));
    let elsewhere = || names.iter().position(|name| last_key(name) == last_key(&wanted));
    let has = match similar.or_else(elsewhere) {
        Some(position) => format!("`{}`", excerpt(names[position].as_bytes())),
        None if names.is_empty() => "no fields".to_owned(),
        None => {
            let listed: Vec<String> =
                names.iter().take(LISTED).map(|name| format!("`{}`", excerpt(name.as_bytes()))).collect();
            listed.join(", ") + if names.len() > LISTED { ", …" } else { "" }
        }
    };
    format!("no field `{wanted}`; the event has {has}")
}

fn wrong_type(subject: &str, value: &Value<'_>, wanted: &str) -> String {
    let is_numeral =
        matches!(value, Value::Text(text) if Number::parse(String::from_utf8_lossy(text).trim()).is_some());
    let remedy = match subject.strip_prefix('`').and_then(|name| name.strip_suffix('`')) {
        Some(name) if is_numeral && wanted == Type::Number.name() => format!("; `number({name})` converts it"),
        _ => String::new(),
    };
    format!("{subject} is {}, not {wanted}{remedy}", describe(value))
}

/// Why `operand` has no value. Empty if it has one.
fn why_missing(operand: &Operand, event: &Subject<'_>) -> Vec<String> {
    if !matches!(operand.value(event), Value::Missing) {
        return Vec::new();
    }
    let needs = |inner: &Operand, wanted: &str, is_right: fn(&Value<'_>) -> bool| match inner.value(event) {
        Value::Missing => why_missing(inner, event),
        value if is_right(&value) => Vec::new(),
        value => vec![wrong_type(&name(inner), &value, wanted)],
    };
    match operand {
        Operand::Field(Field::Event(path)) => vec![explain_missing(path, event.json)],
        Operand::Field(Field::Meta(_)) => {
            vec![format!("{} is known only of an event that a supplier sent", name(operand))]
        }
        Operand::Call(function, argument) => {
            let wanted = match function {
                Function::Lower => Type::Text.name(),
                Function::Len => "a string or an array",
                Function::Abs => Type::Number.name(),
                Function::Number => "the text of a number",
                Function::Time | Function::Hour | Function::Weekday => "a time in RFC 3339 or since the epoch",
            };
            needs(argument, wanted, |_| false)
        }
        Operand::Arithmetic(first, rest) => {
            let terms = std::iter::once(&**first).chain(rest.iter().map(|term| &term.1));
            let faults: Vec<String> = terms
                .flat_map(|term| needs(term, Type::Number.name(), |value| matches!(value, Value::Number(_))))
                .collect();
            let undefined = "the arithmetic has no result: it divides by zero, overflows, or masks a fraction";
            if faults.is_empty() { vec![undefined.to_owned()] } else { faults }
        }
        _ => Vec::new(),
    }
}

/// Why `value`, which is called `subject`, fails `test`, where that is not plain to see.
fn why_unlike(subject: &str, value: &Value<'_>, test: &Test, event: &Subject<'_>) -> Option<String> {
    let elements: Vec<Value<'_>> = match value {
        Value::Array(array) => array.children().map(Json::value).collect(),
        Value::Many(values) => values.iter().map(|json| json.value()).collect(),
        _ => vec![value.clone()],
    };
    let wanted = Type::wanted_by(test);
    let has_type = |element: &Value<'_>| {
        element.scalar().is_some_and(|scalar| wanted.is_none_or(|wanted| Type::of(scalar) == wanted))
    };
    if !elements.is_empty() && !elements.iter().any(has_type) {
        return Some(wrong_type(subject, value, wanted.map_or("a string or a number", Type::name)));
    }
    let Value::Text(text) = value else { return None };
    let text = String::from_utf8_lossy(text);
    let fits = |other: &str| test.passes(Scalar::Text(other.as_bytes()), &event.scope.environment.lists);
    let is_other_case =
        |constant: &Constant| matches!(constant, Constant::Text(other) if other.eq_ignore_ascii_case(text.as_bytes()));
    match test {
        Test::Compare(comparison, _) if *comparison != Comparison::Equal => None,
        _ if fits(text.trim()) => Some(format!("{subject} has white space around it")),
        Test::InNetworks(_) => {
            parse_address(text.as_bytes()).is_none().then(|| format!("{subject} is not an IP address"))
        }
        _ => {
            let is_case = match test {
                Test::Compare(_, constant) => is_other_case(constant),
                Test::In(set) => set.iter().any(is_other_case),
                _ => fits(&text.to_lowercase()) || fits(&text.to_uppercase()),
            };
            is_case.then(|| "only the letter case differs; `lower()` evens it out".to_owned())
        }
    }
}

fn hints(source: &str, clause: &Clause, event: &Subject<'_>) -> Vec<String> {
    let is_presence = matches!(&clause.test, Expr::Not(inner) if matches!(**inner, Expr::Exists(_)));
    let mut hints: Vec<String> = clause.operands.iter().flat_map(|(_, operand)| why_missing(operand, event)).collect();
    let (inner, is_negated) = match &clause.test {
        Expr::Unlike(inner) => (&**inner, true),
        other => (other, false),
    };
    let side = |wanted: &Operand| {
        let found = clause.operands.iter().find(|(_, operand)| operand == wanted);
        found.map_or_else(|| name(wanted), |(span, _)| format!("`{}`", source[span.clone()].trim()))
    };
    match inner {
        Expr::Compare(sides) if !hints.is_empty() => {
            if let (Operand::Field(Field::Event(word)), Value::Missing) = (&sides.2, sides.2.value(event)) {
                hints.push(format!(
                    "without quotes `{0}` is a field; if the text was meant, write \"{0}\"",
                    word.name()
                ));
            }
        }
        _ if !hints.is_empty() && is_negated => {
            hints.push("a test on a missing value is false, even a negated one".to_owned())
        }
        _ if !hints.is_empty() || is_presence || inner.passes(event) => {}
        Expr::Test(operand, test) => hints.extend(why_unlike(&side(operand), &operand.value(event), test, event)),
        Expr::Compare(sides) => {
            let (left, right) = (sides.0.value(event), sides.2.value(event));
            if let Some((_, wanted)) =
                left.scalar().map(Type::of).zip(right.scalar().map(Type::of)).filter(|(own, other)| own != other)
            {
                hints.push(wrong_type(&side(&sides.0), &left, wanted.name()));
            }
        }
        _ => {}
    }
    hints
}

/// Lines that give each of the `clauses` of `source` its result, the values that it found, and hints.
pub(crate) fn explain(source: &str, clauses: &[Clause], event: &Subject<'_>) -> Vec<String> {
    let spelled =
        |span: &std::ops::Range<usize>| source[span.clone()].split('\n').map(str::trim).collect::<Vec<_>>().join(" ");
    let mut lines = Vec::new();
    for clause in clauses {
        lines.push(format!("{:<5}  {}", clause.test.passes(event), spelled(&clause.span)));
        let variables =
            clause.operands.iter().filter(|(_, operand)| !matches!(operand, Operand::Constant(_) | Operand::Null));
        lines.extend(
            variables.map(|(span, operand)| format!("       {} is {}", spelled(span), show(&operand.value(event)))),
        );
        lines.extend(hints(source, clause, event).into_iter().map(|hint| format!("       hint: {hint}")));
    }
    lines
}

/// Why `operand` gives no value or, if it `is_key`, none that a key can have. Empty if it does.
pub(crate) fn explain_value(operand: &Operand, event: &Subject<'_>, is_key: bool) -> Vec<String> {
    match operand.value(event) {
        Value::Missing => why_missing(operand, event),
        value if is_key && value.scalar().is_none() => {
            vec![wrong_type(&name(operand), &value, "a string, a number, true or false")]
        }
        _ => Vec::new(),
    }
}

/// Why `aggregate` can make nothing of the event's value, if it cannot.
pub(crate) fn explain_aggregate(aggregate: &Aggregate, event: &Subject<'_>) -> Option<String> {
    let argument = &aggregate.argument;
    aggregate.of_one(event).is_none().then(|| wrong_type(&name(argument), &argument.value(event), Type::Number.name()))
}

/// Why `operand` gives no time. Empty if it does.
pub(crate) fn explain_time(operand: &Operand, event: &Subject<'_>) -> Vec<String> {
    match Timestamp::read(&operand.value(event), &event.scope.environment.zone) {
        Some(_) => Vec::new(),
        None => why_missing(&Operand::Call(Function::Time, Box::new(operand.clone())), event),
    }
}
