//! Fuzzes `harken::fuzz::expression`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| harken::fuzz::expression(data));
