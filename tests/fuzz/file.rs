//! Fuzzes `harken::fuzz::file`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| harken::fuzz::file(data));
