//! The events that every server is sent: seven fields, about 125 bytes.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

pub const BULK: &str = "sensor.temp";
pub const URGENT: &str = "alarm.fire";
pub const ROUTINE: &str = "meter.read";
pub const HOSTS: usize = 1000;
pub const FIRST_ID: usize = 100_000;
/// In every event once, and in no protocol's framing. Consumers count it, which costs the same
/// for every server.
pub const MARK: u8 = b'~';
pub const KEYS: usize = 111_200;

/// Every value is over 70 and under 100.
fn event(kind: &str, number: usize, key: usize, state: &str) -> String {
    let (host, id, tenths) = (host(number * 7919 % HOSTS), FIRST_ID + key, 705 + number * 37 % 290);
    let (whole, tenth, millis) = (tenths / 10, tenths % 10, number % 1000);
    format!(
        r#"{{"type":"{kind}","host":"{host}","id":{id},"state":"{state}","value":{whole}.{tenth},"unit":"C","time":"2026-12-25T07:30:00.{millis:03}Z"}}"#
    )
}

pub fn host(number: usize) -> String {
    format!("pump{}{number:03}", char::from(MARK))
}

/// Distinct subscriptions that a bulk event fails only on their bound.
pub fn near_misses(count: usize) -> String {
    let command =
        |n: usize| format!("SUB type == '{BULK}' and host == '{}' and value > {}\n", host(n % HOSTS), 100 + n / HOSTS);
    (0..count).map(command).collect()
}

pub fn count(bytes: &[u8]) -> usize {
    memchr::memchr_iter(MARK, bytes).count()
}

pub fn plain(kind: &str, count: usize) -> impl Iterator<Item = String> {
    (0..count).map(move |number| event(kind, number, number, "busy"))
}

/// As long as those, and two thirds of each are random hexadecimal digits.
pub fn noisy(kind: &str, count: usize) -> impl Iterator<Item = String> {
    (0..count).map(move |number| {
        let word = |part: usize| BuildHasherDefault::<DefaultHasher>::default().hash_one((number, part));
        let text: String = (0..5).map(|part| format!("{:016x}", word(part))).collect();
        format!(r#"{{"type":"{kind}","value":75,"text":"{}{text}"}}"#, char::from(MARK))
    })
}

/// Repeated, this keeps nine tenths of the `keys` pending, and every tenth event completes one: a key's
/// life is ten events, of which three make the match and seven have the state `filler`. Keys come
/// in a scattered order, so that no cache is flattered.
pub fn cycles(filler: &str, keys: usize) -> impl Iterator<Item = String> {
    const LIFE: usize = 10;
    (0..keys * LIFE).map(move |number| {
        let key = number % keys * 48_271 % keys;
        let state = match (number / keys + key) % LIFE {
            0 => "open",
            4 => "busy",
            9 => "done",
            _ => filler,
        };
        event(BULK, number, key, state)
    })
}
