//! Fuzzes `harken::fuzz::rule`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| harken::fuzz::rule(data));
