//! The client's clock: tokio's, plus the time for which the machine was suspended.
//!
//! The monotonic clock stands still while a laptop sleeps, but connections, rights and idempotency
//! keys go on ageing. A sleep shows as the wall clock leaping ahead. Mistaking a step of the wall
//! clock for one costs a reconnection, or an early refresh.

use std::time::{Duration, SystemTime};

use moorline_core::time::Instant;

/// A smaller leap is a correction of the wall clock, or too short to matter.
const LEAP: Duration = Duration::from_secs(5);
/// Keeps a far deadline within what every platform's timers can hold.
const FARTHEST: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Debug)]
pub(super) struct Clock {
    origin: tokio::time::Instant,
    /// The time since `origin` at the last reading.
    awake: Duration,
    suspended: Duration,
    /// The wall clock at the last reading, unless it is to be left alone.
    wall: Option<SystemTime>,
}

impl Clock {
    pub(super) fn new(reads_wall: bool) -> Self {
        let (origin, wall) = (tokio::time::Instant::now(), reads_wall.then(SystemTime::now));
        Self { origin, awake: Duration::ZERO, suspended: Duration::ZERO, wall }
    }

    pub(super) fn now(&mut self) -> Instant {
        self.advance(self.origin.elapsed(), self.wall.map(|_| SystemTime::now()))
    }

    /// When to wake for `deadline`.
    pub(super) fn alarm(&self, deadline: Instant) -> tokio::time::Instant {
        let awake = deadline - (Instant::ORIGIN + self.suspended);
        self.origin + awake.min(self.awake + FARTHEST)
    }

    fn advance(&mut self, awake: Duration, wall: Option<SystemTime>) -> Instant {
        let passed = wall.zip(self.wall).and_then(|(now, last)| now.duration_since(last).ok());
        let leap = passed.unwrap_or_default().saturating_sub(awake.saturating_sub(self.awake));
        if leap >= LEAP {
            self.suspended += leap;
        }
        (self.awake, self.wall) = (awake, wall);
        Instant::ORIGIN + awake + self.suspended
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sleep_counts_and_a_step_back_does_not() {
        let secs = Duration::from_secs;
        let mut clock = Clock::new(true);
        let start = clock.wall.unwrap();
        let mut read = |awake, wall| clock.advance(secs(awake), Some(wall)) - Instant::ORIGIN;
        assert_eq!(read(10, start + secs(14)), secs(10));
        assert_eq!(read(11, start + secs(615)), secs(611));
        assert_eq!(read(12, start - secs(7200)), secs(612));
        assert_eq!(clock.alarm(Instant::ORIGIN + secs(620)), clock.origin + secs(20));
    }
}
