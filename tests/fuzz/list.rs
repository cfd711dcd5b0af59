//! Fuzzes `harken::fuzz::list`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| harken::fuzz::list(data));
