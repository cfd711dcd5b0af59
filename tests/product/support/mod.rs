//! What the tests share.

mod authority;
mod daemon;
mod endpoint;
mod load;
mod process;
mod relay;
mod subscribers;
mod web;
mod wire;

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub use authority::Authority;
pub use daemon::{Daemon, journalled};
pub use endpoint::Endpoint;
pub use load::{Account, counted, numbered, numbers};
pub use process::{Finished, Folder, Process, harken, run, run_with};
pub use relay::{Relay, lossy};
pub use serde_json::{Value, json};
pub use web::{Web, escaped};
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

/// For a program that cannot say which port it has chosen, or must have the same after a restart. It lies below
/// those that the system gives out, so no other test gets it meanwhile.
pub fn free_port() -> u16 {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    // The process's id keeps two runs of the tests apart.
    let next = || 20_000 + ((std::process::id() % 24 * 500 + TRIED.fetch_add(1, Relaxed)) % 12_000) as u16;
    let is_free = |&port: &u16| std::net::TcpListener::bind(("127.0.0.1", port)).is_ok();
    std::iter::repeat_with(next).take(100).find(is_free).expect("a port is free")
}

#[track_caller]
pub fn await_port(port: u16) {
    wait_for("a server", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
}

/// A `[[user]]` whose password is its name and `-secret`.
pub fn user(name: &str, grants: &str) -> String {
    use argon2::PasswordHasher;
    let cheap = argon2::Argon2::from(argon2::Params::new(8, 1, 1, None).unwrap());
    let hash = cheap.hash_password_with_salt(format!("{name}-secret").as_bytes(), b"saltsalt").unwrap();
    format!("[[user]]\nname = '{name}'\npassword_hash = '{hash}'\n{grants}\n")
}
