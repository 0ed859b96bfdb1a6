//! Chooses the next message for the gateway, from the parts of the client that have one.
//!
//! Heartbeats go first and publishes last, so that a full outbox holds up nothing else.

use std::time::Duration;

use super::machine::{Phase, Welcomed};
use super::{Cause, Client};
use crate::heartbeat::{self, Probing};
use crate::time::Instant;
use crate::wire::json;

pub(super) const SIGNAL_HEAD: &[u8] = br#"{"type":"signal""#;

impl Client {
    /// Appends the next text message for [`link`](Self::link) to `out`, if there is one. From then
    /// on it counts as possibly sent.
    pub fn poll_text(&mut self, now: Instant, out: &mut Vec<u8>) -> bool {
        let written = match &mut self.phase {
            Phase::Greeting { hello_sent: sent @ false, .. } => {
                *sent = true;
                self.write_hello(now, out);
                true
            }
            Phase::Welcomed(_) if self.liveness.overslept(now, &self.config) => {
                self.disconnect(now, Cause::Silent, Duration::ZERO);
                false
            }
            Phase::Welcomed(welcomed) if !welcomed.bye_sent => {
                let must_speak = std::mem::take(&mut welcomed.must_speak);
                welcomed.poll_heartbeat(now, out)
                    || self.poll_traffic(now, out)
                    || (must_speak && show_life(out))
            }
            _ => false,
        };
        if written {
            self.liveness.sent(now);
        }
        written
    }

    fn write_hello(&mut self, now: Instant, out: &mut Vec<u8>) {
        out.extend_from_slice(br#"{"type":"hello""#);
        self.credentials.write_hello(now, out);
        if self.liveness.is_prompt(&self.config) {
            out.extend_from_slice(br#","prompt":true"#);
        }
        if self.config.probing != Probing::Off {
            out.extend_from_slice(br#","probes":true"#);
        }
        out.push(b'}');
    }

    /// Appends the next signal or request.
    fn poll_traffic(&mut self, now: Instant, out: &mut Vec<u8>) -> bool {
        let Phase::Welcomed(welcomed) = &mut self.phase else { return false };
        if let Some(signal) = welcomed.signals.pop_front() {
            out.extend_from_slice(SIGNAL_HEAD);
            out.extend_from_slice(signal.text());
        } else if self.credentials.poll_refresh(out)
            || self.subscriptions.poll_text(out)
            || self.histories.poll_text(out)
            || self.outbox.poll_text(now, &welcomed.limits, out, &mut self.events)
            || self.poll_bye(out)
        {
            self.liveness.prober.expect(now);
        } else {
            return false;
        }
        self.liveness.prober.carried(now);
        true
    }

    fn poll_bye(&mut self, out: &mut Vec<u8>) -> bool {
        let is_due = self.closing.is_some() && self.is_settled();
        if is_due && let Phase::Welcomed(welcomed) = &mut self.phase {
            welcomed.bye_sent = true;
            out.extend_from_slice(br#"{"type":"bye"}"#);
        }
        is_due
    }
}

impl Welcomed {
    fn poll_heartbeat(&mut self, now: Instant, out: &mut Vec<u8>) -> bool {
        if let Some(seq) = self.heartbeat_owed.take() {
            json::number(out, r#"{"type":"heartbeat_ack","seq":"#, seq);
        } else if std::mem::take(&mut self.heartbeat_due) {
            json::number(out, r#"{"type":"heartbeat","seq":"#, heartbeat::seq(now - self.since));
        } else {
            return false;
        }
        out.push(b'}');
        true
    }
}

/// Appends the one message that draws no answer, so that a crowd's resuming sets off no heartbeats.
fn show_life(out: &mut Vec<u8>) -> bool {
    out.extend_from_slice(br#"{"type":"heartbeat_ack","seq":0}"#);
    true
}
