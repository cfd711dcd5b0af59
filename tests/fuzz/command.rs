//! Fuzzes `harken::fuzz::command`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| harken::fuzz::command(data));
