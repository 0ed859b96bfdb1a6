//! The store's circuit breaker, which decides readiness and admission.
//!
//! The audit's request at each tick is the probe. A store that cannot write may still answer reads,
//! so after any failure the probes write too, until one has succeeded.

use super::Gateway;
use super::link::Purpose;
use crate::breaker::{self, Breaker, Health, Probe};
use crate::store::{Reply, Request};
use crate::time::Instant;

#[derive(Debug, Default)]
pub(super) struct StoreHealth {
    breaker: Breaker,
    /// When the probe that has no answer yet was sent.
    asked: Option<Instant>,
    must_write: bool,
    has_write_failed: bool,
}

impl StoreHealth {
    pub(super) fn note_failure(&mut self) {
        self.must_write = true;
    }

    pub(super) fn note_write(&mut self, reply: &Reply) {
        self.must_write = matches!(reply, Reply::Failed);
        self.has_write_failed = self.must_write;
    }
}

impl Gateway {
    /// What the breaker says of the store.
    pub fn store_health(&self) -> Health {
        self.health.breaker.health()
    }

    /// Whether the caller is to send this tick's probe. Behind an unanswered one it would only pile
    /// up, so it is judged by that one's delay instead.
    pub(super) fn begin_probe(&mut self) -> bool {
        if let Some(asked) = self.health.asked {
            if self.now.mono - asked >= breaker::LOST {
                self.record_probe(Probe::Missed);
            }
            return false;
        }
        self.health.asked = Some(self.now.mono);
        if self.health.must_write {
            self.link.ask(Request::Probe, Purpose::Probe);
        }
        true
    }

    pub(super) fn end_probe(&mut self, reply: &Reply) {
        let asked = self.health.asked.take().expect("only a probe is answered as one");
        let has_write_failed = std::mem::take(&mut self.health.has_write_failed);
        self.record_probe(match has_write_failed || matches!(reply, Reply::Failed) {
            true => Probe::Missed,
            false => Probe::Took(self.now.mono - asked),
        });
    }

    fn record_probe(&mut self, probe: Probe) {
        let before = self.store_health();
        let Some(health) = self.health.breaker.record(probe) else { return };
        if before == Health::Healthy {
            self.admission.capacity.add_ailing();
        } else if health == Health::Healthy {
            self.admission.capacity.remove_ailing();
        }
        if health == Health::HardBroken {
            // Their clients can do better at another node, and here they would only wait.
            for id in self.conns.ids() {
                if self.conns[id].is_seated() {
                    self.store_away(id, None);
                }
            }
            self.end_polls();
            self.abandon_receipts();
        }
    }
}
