//! Fuzzes `harken::fuzz::config`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| harken::fuzz::config(data));
