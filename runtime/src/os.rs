//! The operating system's clock and randomness.

use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use moorline_core::time::{WallTime, millis};

pub(crate) fn wall_clock() -> WallTime {
    WallTime(millis(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()))
}

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system has randomness");
    bytes
}

/// `N` random bytes as text that needs no quoting in a URL, a header or a shell.
pub(crate) fn random_text<const N: usize>() -> String {
    URL_SAFE_NO_PAD.encode(random::<N>())
}
