//! The clock that expiry goes by.

use crate::time::{Instant, Now, WallTime, millis};

/// A store's own time, in milliseconds. While the store runs it follows the monotonic clock, so a
/// step of the wall clock expires nothing early and delays nothing. The time for which the store
/// was stopped can only come from the wall clock.
#[derive(Clone, Copy, Debug)]
pub struct SteadyClock {
    started: Instant,
    at_start: u64,
}

/// Both clocks at one moment, saved so that the next start can go on from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// The steady clock.
    pub steady: u64,
    /// The wall clock.
    pub wall: WallTime,
}

impl SteadyClock {
    /// Goes on from `saved`; a new store starts from the default reading.
    pub fn resume(saved: Reading, now: Now) -> Self {
        Self { started: now.mono, at_start: saved.steady + now.wall.0.saturating_sub(saved.wall.0) }
    }

    /// Reads it.
    pub fn read(&self, now: Now) -> Reading {
        Reading { steady: self.at_start + millis(now.mono - self.started), wall: now.wall }
    }
}

impl Reading {
    /// Whether the wall clock has moved by over a second against the steady one since `saved`. If
    /// so this reading must be saved, or the next start would take the step for time stopped.
    pub fn stepped_since(self, saved: Self) -> bool {
        (self.steady + saved.wall.0).abs_diff(saved.steady + self.wall.0) > 1000
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn steps_while_running_do_not_count_and_time_stopped_does() {
        let at = |mono, wall| Now {
            mono: Instant::ORIGIN + Duration::from_millis(mono),
            wall: WallTime(wall),
        };
        let clock = SteadyClock::resume(Reading::default(), at(50, 10_000));
        let first = clock.read(at(150, 10_100));
        let stepped = clock.read(at(250, 900_000));
        assert_eq!((first.steady, stepped.steady), (10_100, 10_200));
        assert!(stepped.stepped_since(first) && !first.stepped_since(Reading::default()));

        let restarted = |wall| SteadyClock::resume(stepped, at(0, wall)).read(at(0, wall)).steady;
        assert_eq!(restarted(903_000), 13_200);
        assert_eq!(restarted(5), 10_200);
    }
}
