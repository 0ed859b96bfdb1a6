//! Which of several gateways to connect to.
//!
//! Each has a [`Breaker`], whose probes are the attempts to connect and the heartbeats. The client
//! starts with the first, stays while it works, and otherwise goes to the healthiest of the next.

use std::num::NonZeroUsize;
use std::time::Duration;

use crate::breaker::{Breaker, Health, LOST, Probe};

#[derive(Debug)]
pub(super) struct Gateways {
    breakers: Box<[Breaker]>,
    current: usize,
    /// Attempts in a row that gave no connection that stayed up.
    failures: usize,
}

impl Gateways {
    pub(super) fn new(count: NonZeroUsize) -> Self {
        Self { breakers: vec![Breaker::default(); count.get()].into(), current: 0, failures: 0 }
    }

    pub(super) fn current(&self) -> usize {
        self.current
    }

    /// How long a step of an attempt may take. It is cut short while another gateway is still to
    /// be tried, and not after that, since the slowness may be our own link's.
    pub(super) fn patience(&self, timeout: Duration) -> Duration {
        if self.failures + 1 < self.breakers.len() { timeout.min(LOST) } else { timeout }
    }

    /// The present gateway answered after this long.
    pub(super) fn answered(&mut self, took: Duration) {
        self.breakers[self.current].record(Probe::Took(took));
    }

    /// Whether a connection that still works should be left for another gateway.
    pub(super) fn is_worth_leaving(&self) -> bool {
        self.breakers[self.current].health() == Health::HardBroken
            && self.breakers.iter().any(|breaker| breaker.health() == Health::Healthy)
    }

    /// The connection or the attempt has ended, perhaps by the gateway's fault.
    pub(super) fn ended(&mut self, was_stable: bool, is_at_fault: bool) {
        if was_stable {
            self.failures = 0;
        }
        if !is_at_fault {
            return;
        }
        self.breakers[self.current].record(Probe::Missed);
        self.failures += usize::from(!was_stable);
        let count = self.breakers.len();
        // One that has served us until now may be the best still. Once as many attempts have failed
        // as there are gateways, the broken get their turns too: nothing else could mend them.
        let candidates = match self.failures {
            0 => count,
            failures if failures < count => count - 1,
            _ => 1,
        };
        let next = (1..=candidates).map(|step| (self.current + step) % count);
        self.current = next.min_by_key(|&index| self.breakers[index].health()).unwrap_or(0);
    }
}
