//! Time as a value. Nothing in this crate reads a clock; the caller passes these in.

use std::ops::{Add, AddAssign, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A point on the caller's monotonic clock, in microseconds from an origin of its choosing.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Instant(u64);

impl Instant {
    /// The clock's origin.
    pub const ORIGIN: Self = Self(0);

    /// The latest multiple of `step` that is not after `self`. Deadlines rounded to one grid share
    /// their wake-ups.
    pub fn floor(self, step: Duration) -> Self {
        Self(self.0 - self.0 % micros(step).max(1))
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(micros(span)))
    }
}

impl AddAssign<Duration> for Instant {
    fn add_assign(&mut self, span: Duration) {
        *self = *self + span;
    }
}

impl Sub for Instant {
    type Output = Duration;

    /// Zero if `earlier` is in fact later.
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

/// Milliseconds since the Unix epoch, by a clock that may step either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WallTime(pub u64);

impl WallTime {
    /// Whole seconds since the epoch, as tokens count them.
    pub fn seconds(self) -> i64 {
        (self.0 / 1000) as i64
    }
}

/// Both clocks, read together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    /// Governs every timeout.
    pub mono: Instant,
    /// Judges a token's `iat` and `exp`, and stamps messages.
    pub wall: WallTime,
}

impl Add<Duration> for Now {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self { mono: self.mono + span, wall: WallTime(self.wall.0.saturating_add(millis(span))) }
    }
}

/// `span` in whole milliseconds, capped at 2^53 so that sums cannot overflow and JavaScript reads
/// it exactly.
pub fn millis(span: Duration) -> u64 {
    span.as_millis().min(1 << 53) as u64
}

fn micros(span: Duration) -> u64 {
    u64::try_from(span.as_micros()).unwrap_or(u64::MAX)
}
