//! Runs [`moorline_fuzz::gateway`] under libFuzzer.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| moorline_fuzz::gateway::check(input));
