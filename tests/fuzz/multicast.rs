//! Fuzzes `harken::fuzz::multicast`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| harken::fuzz::multicast(data));
