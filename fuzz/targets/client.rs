//! Runs [`moorline_fuzz::client`] under libFuzzer.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| moorline_fuzz::client::check(input));
