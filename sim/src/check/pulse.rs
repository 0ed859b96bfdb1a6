//! Counts heartbeats, and judges whether the gateway waited long enough before it closed with 4408.

use super::{Checker, Frame, require};
use crate::{MS, SECOND, Time};

/// A second's pause and three probes, which even a client that promised prompt answers is given.
const LEAST_SILENCE: Time = 4600 * MS;

#[derive(Debug, Default)]
pub(super) struct Pulse {
    is_prompt: bool,
    /// When the client last sent something that the gateway is known to have read.
    heard: Time,
    /// The `seq` and time of its latest heartbeat.
    asked: (u64, Time),
    /// The last second in which it carried more than heartbeats.
    busy: Option<Time>,
}

impl Checker {
    pub(super) fn pulse_sent(&mut self, pulse: &mut Pulse, frame: &Frame<'_>) {
        match frame.kind {
            "hello" => (pulse.is_prompt, pulse.heard) = (frame.prompt, self.now),
            "heartbeat" => pulse.asked = (frame.seq, self.now),
            _ => {}
        }
        self.count(pulse, frame);
    }

    pub(super) fn pulse_received(&mut self, pulse: &mut Pulse, frame: &Frame<'_>) {
        if frame.kind == "heartbeat_ack" && frame.seq == pulse.asked.0 {
            pulse.heard = pulse.asked.1;
        }
        self.count(pulse, frame);
    }

    /// The gateway has closed a welcomed connection with 4408.
    pub(super) fn timed_out(&mut self, pulse: &Pulse) {
        let least = if pulse.is_prompt { LEAST_SILENCE.min(self.silence) } else { self.silence };
        let (silent, least) = ((self.now - pulse.heard) / MS, least / MS);
        require!(
            self,
            Protocol,
            None,
            silent >= least,
            "it was timed out after at most {silent} ms of silence, and is owed {least}"
        );
    }

    fn count(&mut self, pulse: &mut Pulse, frame: &Frame<'_>) {
        let (liveness, second) = (&mut self.tally.liveness, self.now / SECOND);
        match frame.kind {
            "heartbeat" => liveness.note_heartbeat(self.now),
            "heartbeat_ack" => {}
            _ => liveness.busy_seconds += u64::from(pulse.busy.replace(second) != Some(second)),
        }
    }
}
