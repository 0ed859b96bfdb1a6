//! When to send a heartbeat, and when to give a connection up.
//!
//! A connection is given up only after a heartbeat has gone unanswered, so timers that fire late
//! cost nothing. With the defaults that takes 35 s of silence, which outlasts the 30 s between the
//! heartbeats of a gateway that is too busy to read.

use std::time::Duration;

use super::Config;
use crate::time::Instant;

/// A heartbeat this late means that the process slept. With the 25 s before it was due, the
/// gateway's 90 s have run out and it has closed the connection, so asking would only waste time.
const OVERSLEPT: Duration = Duration::from_secs(65);
/// Takes the default timeout to over 5 minutes, in which 1 MiB crosses a 32 kbit/s link.
const MAX_DOUBLINGS: u8 = 5;

#[derive(Debug, Default)]
pub(super) struct Liveness {
    heard: Instant,
    sent: Instant,
    /// When the first heartbeat since `heard` was sent.
    asked: Option<Instant>,
    /// Connections given up since a publish was last answered. A slow link is silent for as long as
    /// a large publish takes to cross it, so each one doubles the timeout, until it gets through.
    doublings: u8,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Alive,
    SendHeartbeat,
    Dead,
}

impl Liveness {
    pub(super) fn heard(&mut self, now: Instant) {
        self.heard = now;
        self.asked = None;
    }

    pub(super) fn sent(&mut self, now: Instant) {
        self.sent = now;
    }

    /// No publish is stuck on its way.
    pub(super) fn progressed(&mut self) {
        self.doublings = 0;
    }

    pub(super) fn overslept(&self, now: Instant, config: &Config) -> bool {
        now - (self.sent + config.heartbeat) >= OVERSLEPT
    }

    pub(super) fn deadline(&self, config: &Config) -> Instant {
        let heartbeat = self.heartbeat_at(config);
        self.dead_at(config).map_or(heartbeat, |dead| dead.min(heartbeat))
    }

    pub(super) fn judge(&mut self, now: Instant, config: &Config) -> Verdict {
        if self.overslept(now, config) {
            Verdict::Dead
        } else if self.dead_at(config).is_some_and(|dead| dead <= now) {
            self.doublings = MAX_DOUBLINGS.min(self.doublings + 1);
            Verdict::Dead
        } else if self.heartbeat_at(config) <= now {
            self.sent = now;
            self.asked.get_or_insert(now);
            Verdict::SendHeartbeat
        } else {
            Verdict::Alive
        }
    }

    fn heartbeat_at(&self, config: &Config) -> Instant {
        let since = if self.asked.is_some() { self.sent } else { self.sent.min(self.heard) };
        since + config.heartbeat
    }

    fn dead_at(&self, config: &Config) -> Option<Instant> {
        let timeout = config.heartbeat_timeout.saturating_mul(1 << self.doublings);
        Some(self.asked?.max(self.heard + config.heartbeat) + timeout)
    }
}
