//! Adds takeovers and drains to a plan.

use super::Draw;
use crate::plan::{Fate, Fault, Setup, Step};

impl Draw {
    pub(super) fn restarts(
        &mut self,
        is_calm: bool,
        length: u64,
        setup: &mut Setup,
        steps: &mut Vec<(u64, Step)>,
    ) {
        if !self.chance(if is_calm { 0.7 } else { 0.25 }) {
            return;
        }
        setup.unbroken = is_calm;
        // A refresh waits while each new process fetches the issuer's keys, which rights must outlast.
        if is_calm && setup.issuer.is_some() {
            setup.token_life = setup.token_life.max(30_000);
        }
        for _ in 0..self.range(1, 12) {
            let shard = self.range(0, 2) as usize;
            let fault = match self.range(0, if is_calm { 7 } else { 9 }) {
                0..2 => Fault::Takeover(shard, Fate::Fails, self.pause(is_calm)),
                2..8 => Fault::Takeover(shard, Fate::Succeeds, self.pause(is_calm)),
                8 => Fault::Takeover(shard, Fate::LeavesSome, self.pause(is_calm)),
                _ => Fault::Drain(shard, self.scale(5000)),
            };
            // Just after something else, which it then finds half done.
            let at = (self.pick(steps).0 + self.scale(300)).min(length);
            steps.push((at, Step::Fault(fault)));
        }
    }

    fn pause(&mut self, is_calm: bool) -> u64 {
        self.scale(if is_calm { 250 } else { 4000 })
    }
}
