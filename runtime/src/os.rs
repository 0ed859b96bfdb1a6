//! The operating system's clock, randomness and TCP options.

use std::io;
use std::os::fd::AsRawFd;
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use moorline_core::config::Timeouts;
use moorline_core::time::{Instant, WallTime, millis};
use socket2::TcpKeepalive;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub(crate) fn wall_clock() -> WallTime {
    WallTime(millis(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()))
}

/// The machine's monotonic clock, which reads the same in every process.
pub(crate) fn monotonic_clock() -> Instant {
    let reading = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    Instant::ORIGIN + reading.try_into().expect("it is not negative")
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

/// The kernel's own probes, which find a dead peer even while this process is stopped.
pub(crate) fn keepalive(timeouts: &Timeouts) -> TcpKeepalive {
    TcpKeepalive::new()
        .with_time(timeouts.keepalive)
        .with_interval(timeouts.keepalive_interval)
        .with_retries(timeouts.keepalive_probes)
}

/// Has the current runtime tell when `owner`, which keeps one descriptor for life, is readable.
#[allow(deprecated, reason = "its successor is `unsafe`, and asks only that of the owner")]
pub(crate) fn watch<T: AsRawFd>(owner: T) -> io::Result<AsyncFd<T>> {
    AsyncFd::with_interest(owner, Interest::READABLE)
}
