//! When a client sends a heartbeat, and when it gives a connection up.
//!
//! The [`Prober`] judges the link. This adds what only a client has: the idle heartbeat, a process
//! that slept, and a publish that needs ever more time to get through.

use std::time::Duration;

use super::Config;
use crate::heartbeat::{PAUSE, Prober, Verdict};
use crate::time::Instant;

/// A heartbeat this late means that the process slept. With the 25 s before it was due, the
/// gateway's 90 s have run out and it has closed the connection, so asking would only waste time.
const OVERSLEPT: Duration = Duration::from_secs(65);
/// The silence that one setback excuses. Each further one adds twice as much as the last.
const EXCUSED: Duration = Duration::from_secs(5);
/// Excuses over 5 minutes, in which 1 MiB crosses a 32 kbit/s link.
const MAX_SETBACKS: u8 = 6;

#[derive(Debug, Default)]
pub(super) struct Liveness {
    pub(super) prober: Prober,
    heard: Instant,
    sent: Instant,
    /// When the last heartbeat was sent.
    probed: Instant,
    /// When the first one since `heard` was.
    asked: Option<Instant>,
    /// Connections given up since a publish was last answered. A gateway shows that it is receiving
    /// a large one, but cannot behind a proxy that passes on only whole messages.
    setbacks: u8,
}

impl Liveness {
    /// A connection was welcomed, after a handshake whose quicker step took `round_trip`.
    pub(super) fn begin(&mut self, now: Instant, config: &Config, round_trip: Duration) {
        self.prober = Prober::new(now, config.probing, round_trip);
        (self.sent, self.probed) = (now, now);
    }

    /// Bytes arrived. If they are the first since a heartbeat, gives how long they took.
    pub(super) fn heard(&mut self, now: Instant) -> Option<Duration> {
        self.heard = now;
        self.prober.heard(now);
        self.asked.take().map(|asked| now - asked)
    }

    pub(super) fn sent(&mut self, now: Instant) {
        self.sent = now;
    }

    /// Whether we have sent nothing for so long that the gateway may be probing.
    pub(super) fn has_paused(&self, now: Instant) -> bool {
        now - self.sent >= PAUSE
    }

    /// The connection has ended.
    pub(super) fn end(&mut self) {
        self.asked = None;
    }

    /// No publish is stuck on its way.
    pub(super) fn progressed(&mut self) {
        self.setbacks = 0;
    }

    /// Whether to promise prompt answers. They would queue behind a publish that is stuck.
    pub(super) fn is_prompt(&self, config: &Config) -> bool {
        config.prompt && self.setbacks < 2
    }

    pub(super) fn overslept(&self, now: Instant, config: &Config) -> bool {
        now - (self.sent + config.heartbeat) >= OVERSLEPT
    }

    pub(super) fn deadline(&self, config: &Config) -> Instant {
        let heartbeat = self.heartbeat_at(config);
        self.prober.deadline(self.excused_until()).map_or(heartbeat, |probe| probe.min(heartbeat))
    }

    pub(super) fn judge(&mut self, now: Instant, config: &Config) -> Verdict {
        if self.overslept(now, config) {
            return Verdict::Dead;
        }
        match self.prober.judge(now, self.excused_until()) {
            Verdict::Dead => {
                self.setbacks = MAX_SETBACKS.min(self.setbacks + 1);
                return Verdict::Dead;
            }
            Verdict::Alive if now < self.heartbeat_at(config) => return Verdict::Alive,
            Verdict::Alive if self.excused_until() <= now => self.prober.begin(now),
            Verdict::Alive | Verdict::Probe => {}
        }
        (self.sent, self.probed) = (now, now);
        self.asked.get_or_insert(now);
        Verdict::Probe
    }

    fn heartbeat_at(&self, config: &Config) -> Instant {
        // A link that is never silent would otherwise never be measured.
        let since = match self.prober.is_steady() {
            true => self.probed,
            false => self.sent.min(self.heard.max(self.probed)),
        };
        since + config.heartbeat
    }

    fn excused_until(&self) -> Instant {
        self.heard + EXCUSED * ((1 << self.setbacks) - 1)
    }
}
