//! What the tests share.

mod daemon;
mod load;
mod process;
mod wire;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use daemon::{Daemon, journalled};
pub use load::{Account, counted, numbered, numbers};
pub use process::{Finished, Folder, Process, harken, run, run_with};
pub use serde_json::{Value, json};
pub use wire::Wire;

/// How long anything may take before a test gives up. No passing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Asks until there is an answer.
#[track_caller]
pub fn wait_for<T>(what: &str, mut answer: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(answer) = answer() {
            return answer;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn project_path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

pub fn project_file(relative: &str) -> String {
    std::fs::read_to_string(project_path(relative)).unwrap_or_else(|error| panic!("{relative}: {error}"))
}

#[track_caller]
pub fn parse(line: &str) -> Value {
    serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"))
}

/// An array of the values at `paths`, which are like `"event/n gap/lost"`. What is missing is null.
pub fn pick(value: &Value, paths: &str) -> Value {
    paths.split(' ').map(|path| at(value, path)).collect()
}

/// An array of what each of `values` has at `path`.
pub fn column(values: &[Value], path: &str) -> Value {
    values.iter().map(|value| at(value, path)).collect()
}

/// An array of what [`pick`] finds in each of `values`.
pub fn table(values: &[Value], paths: &str) -> Value {
    values.iter().map(|value| pick(value, paths)).collect()
}

fn at(value: &Value, path: &str) -> Value {
    value.pointer(&format!("/{path}")).cloned().unwrap_or_default()
}

/// The elements of an array, a line each.
pub fn ndjson(events: Value) -> String {
    events.as_array().unwrap().iter().map(|event| format!("{event}\n")).collect()
}

/// A time as the daemon writes it, in microseconds since the epoch.
#[track_caller]
pub fn micros(time: &Value) -> i64 {
    time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_microsecond()
}

/// Any run of white space in `text` counts as one space, so that no layout is asserted.
#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in parts {
        assert!(words.contains(part), "no {part:?} in:\n{text}");
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text:?}");
}
