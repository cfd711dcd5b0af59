//! `select`: the part of an event that a subscription is sent.

use crate::event::text::write_key;
use crate::event::{Path, Value};
use crate::expr::{Field, Operand, Subject};

/// Fields or expressions, with the keys under which they are delivered.
pub(super) type Selection = Vec<(String, Operand)>;

/// Appends the selected values. Missing ones are left out. So are all from the first that finds
/// more than `most_bytes` before it, since a table of expressions can repeat a field at will.
pub(super) fn write_selected(selection: &Selection, event: &Subject<'_>, most_bytes: usize, out: &mut Vec<u8>) {
    let start = out.len();
    out.push(b'{');
    for (key, operand) in selection {
        if out.len() - start > most_bytes {
            out.extend_from_slice(br#","truncated":true"#);
            break;
        }
        match operand {
            Operand::Field(Field::Event(path)) => write_field(key, path, event, out),
            _ => match operand.value(event) {
                Value::Missing => {}
                value => {
                    write_key(out, key.as_bytes());
                    value.write(out);
                }
            },
        }
    }
    out.push(b'}');
}

/// A field keeps the supplier's spelling.
fn write_field(key: &str, path: &Path, event: &Subject<'_>, out: &mut Vec<u8>) {
    let mut in_array = None;
    path.each(event.json, &mut |value, through_array| {
        if in_array.replace(through_array).is_some() {
            out.push(b',');
        } else {
            write_key(out, key.as_bytes());
            out.extend(through_array.then_some(b'['));
        }
        out.extend_from_slice(value.raw());
        false
    });
    out.extend((in_array == Some(true)).then_some(b']'));
}
