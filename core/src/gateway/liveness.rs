//! A connection's deadlines, and what follows when one passes.
//!
//! A connection has one timer, at its earliest deadline. Traffic mostly moves deadlines later, and
//! then does not touch the timer: one that fires early is simply set again.

use super::conn::{Active, ConnId, Phase, State};
use super::{Cause, Gateway, Timer};
use crate::code;
use crate::heartbeat::Verdict;
use crate::time::Instant;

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
    /// We probe it, or it must have answered our probes.
    Probe,
    /// Its application must have sent something, or it is a step nearer to being closed.
    Zombie,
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
            (Deadline::Silence | Deadline::Stall, _) => self.time_out(id, cause, "no sign of life"),
            (Deadline::Probe, _) => {
                if self.probe(id) == Verdict::Dead {
                    self.time_out(id, cause, "no answer to three heartbeats");
                }
            }
            (Deadline::Zombie, _) => {
                if self.suspect(id) == Verdict::Dead {
                    self.time_out(id, cause, "no message, not even a `heartbeat_ack`");
                }
            }
            (Deadline::Rights, _) => {
                self.close(id, cause, code::UNAUTHORIZED, "the session's rights have ended");
            }
            (Deadline::Heartbeat, _) => self.send_heartbeat(id),
        }
    }

    fn time_out(&mut self, id: ConnId, cause: Cause, msg: &str) {
        match self.conns[id].output.len() {
            0 => self.close(id, cause, code::TIMED_OUT, msg),
            // A close frame could only queue behind output that is not moving.
            _ => self.destroy(id, cause, Some(code::TIMED_OUT)),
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
        let deadlines = [
            Some((self.heartbeat_at(id), Deadline::Heartbeat)),
            reading.then(|| self.probe_at(id)),
            Some((session.rights_end, Deadline::Rights)),
            reading.then(|| (conn.heard + timeouts.silence, Deadline::Silence)),
            conn.output.stalled_since().map(|since| (since + timeouts.silence, Deadline::Stall)),
        ];
        deadlines.into_iter().flatten().min().expect("two are always there")
    }
}
