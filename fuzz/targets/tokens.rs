//! Runs [`moorline_fuzz::tokens`] under libFuzzer.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| moorline_fuzz::tokens::check(input));
