//! Runs [`moorline_fuzz::handshake`] under libFuzzer.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| moorline_fuzz::handshake::check(input));
