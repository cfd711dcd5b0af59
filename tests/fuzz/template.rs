//! Fuzzes `harken::fuzz::template`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| harken::fuzz::template(data));
