//! Fuzzes `harken::fuzz::json`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| harken::fuzz::json(data));
