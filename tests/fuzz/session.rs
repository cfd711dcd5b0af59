//! Fuzzes `harken::fuzz::session`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| harken::fuzz::session(data));
