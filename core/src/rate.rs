//! A limit on how often something may happen, kept in one number.

use std::time::Duration;

use crate::time::Instant;

const SECOND: Duration = Duration::from_secs(1);

/// Allows a second's worth at once, and from then on as much as time makes up for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowance {
    /// When all that has been taken will have been made up for.
    pub restored: Instant,
}

impl Allowance {
    /// Takes one, unless that is more than `per_second` allows.
    pub fn take(&mut self, now: Instant, per_second: usize) -> bool {
        let restored = self.restored.max(now) + SECOND / per_second.try_into().unwrap_or(u32::MAX);
        let is_allowed = restored - now <= SECOND;
        if is_allowed {
            self.restored = restored;
        }
        is_allowed
    }

    /// Whether it is as good as a new one, and so need not be kept.
    pub fn is_whole(self, now: Instant) -> bool {
        self.restored <= now
    }
}
