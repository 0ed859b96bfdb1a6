//! Runs [`moorline_fuzz::messages`] under libFuzzer.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| moorline_fuzz::messages::check(input));
