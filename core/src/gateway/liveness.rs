//! A connection's deadlines, and the heartbeats that tell a quiet link from a dead one.
//!
//! A connection has one timer, at its earliest deadline. Traffic only moves deadlines later, so it
//! does not touch the timer: one that fires early is simply set again.

use std::time::Duration;

use super::conn::{Active, ConnId, Phase, State};
use super::{Cause, Gateway, Timer};
use crate::code;
use crate::time::Instant;
use crate::wire::outbound::Outbound;
use crate::ws::upgrade::Answer;

/// Something that a connection must do in time, or that we must do for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Deadline {
    /// Its HTTP request must be whole.
    Request,
    /// Its `hello` must have come, and have been answered.
    Hello,
    /// Its waiting output must have moved.
    Stall,
    /// It must have shown a sign of life.
    Silence,
    /// Its session's rights end.
    Rights,
    /// We send it a heartbeat.
    Heartbeat,
    /// It must have taken our close and hung up.
    Close,
}

impl Gateway {
    /// Makes sure that the connection's timer is not later than its earliest deadline.
    pub(super) fn arm(&mut self, id: ConnId) {
        let (at, _) = self.earliest(id);
        let armed = &mut self.conns[id].armed;
        if at < *armed || *armed <= self.now.mono {
            self.timers.cancel(*armed, Timer::Conn(id));
            self.timers.arm(at, Timer::Conn(id));
            *armed = at;
        }
    }

    pub(super) fn on_conn_timer(&mut self, id: ConnId) {
        let (at, deadline) = self.earliest(id);
        if at <= self.now.mono {
            self.on_deadline(id, deadline);
        }
        if self.conns.get(id).is_some() {
            self.arm(id);
        }
    }

    fn on_deadline(&mut self, id: ConnId, deadline: Deadline) {
        let cause = Cause::Timeout(deadline);
        match (deadline, &self.conns[id].state) {
            (Deadline::Request, State::Upgrading(_)) => {
                self.answer_http(id, cause, &Answer::new(408, "the request took too long"));
            }
            (Deadline::Request | Deadline::Close, _) => self.destroy(id, cause, None),
            (Deadline::Hello, State::Active(Active { phase: Phase::Claiming, .. })) => {
                self.store_away(id, Some("hello"));
            }
            (Deadline::Hello, _) => self.close(id, cause, code::TIMED_OUT, "no `hello` in time"),
            (Deadline::Silence, _) if self.conns[id].output.len() == 0 => {
                self.close(id, cause, code::TIMED_OUT, "no sign of life");
            }
            // A close frame could only queue behind output that is not moving.
            (Deadline::Silence | Deadline::Stall, _) => {
                self.destroy(id, cause, Some(code::TIMED_OUT))
            }
            (Deadline::Rights, _) => {
                self.close(id, cause, code::UNAUTHORIZED, "the session's rights have ended");
            }
            (Deadline::Heartbeat, _) => {
                self.conns.open(id).probed = self.now.mono;
                self.counters.heartbeats += 1;
                self.send(id, &Outbound::Heartbeat { seq: self.counters.heartbeats });
            }
        }
    }

    fn earliest(&self, id: ConnId) -> (Instant, Deadline) {
        let (conn, timeouts) = (&self.conns[id], &self.config.timeouts);
        let session = match &conn.state {
            State::Idle | State::Upgrading(_) => {
                return (conn.heard + timeouts.request, Deadline::Request);
            }
            State::Draining { .. } => return (conn.since + timeouts.close, Deadline::Close),
            State::Active(Active { phase: Phase::Open(session), .. }) => session,
            State::Active(_) => return (conn.since + timeouts.hello, Deadline::Hello),
        };
        let reading = !conn.is_parked();
        let quiet = match reading {
            true => spread(timeouts.heartbeat, id),
            // The client's own heartbeats go unanswered, so ours come often enough to stand in.
            false => timeouts.heartbeat / 12,
        };
        let heartbeat = conn.heard.max(session.probed) + quiet;
        let deadlines = [
            Some((heartbeat.floor(timeouts.heartbeat / 300), Deadline::Heartbeat)),
            Some((session.rights_end, Deadline::Rights)),
            reading.then(|| (conn.heard + timeouts.silence, Deadline::Silence)),
            conn.output.stalled_since().map(|since| (since + timeouts.silence, Deadline::Stall)),
        ];
        deadlines.into_iter().flatten().min().expect("two are always there")
    }
}

/// From 7/8 of `period` up to nearly all of it, by connection. Those that opened together are not
/// probed together, and a client's own heartbeat (at 25 s of 30) still comes first.
fn spread(period: Duration, id: ConnId) -> Duration {
    period / 512 * (448 + id.serial() % 60)
}
