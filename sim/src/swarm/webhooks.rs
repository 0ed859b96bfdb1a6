//! Adds a webhook to a plan, with calls and outages of its backend.

use super::Draw;
use crate::plan::{Fault, Setup, Step};
use crate::webhooks::{Hooked, Outage};

/// A timeout that no run reaches, so that a call which gets no reply fails the run.
const FOR_EVER: u64 = 3_600_000;

impl Draw {
    pub(super) fn hook(
        &mut self,
        is_calm: bool,
        length: u64,
        setup: &mut Setup,
        steps: &mut Vec<(u64, Step)>,
    ) {
        let mut hooked = Hooked { nodes: self.range(1, 2) as usize, ..Hooked::default() };
        for _ in 0..self.range(0, 15) {
            let timeout = if self.chance(0.7) { FOR_EVER } else { self.scale(2000) };
            steps.push((self.range(0, length), Step::Call(self.client(), self.channel(), timeout)));
        }
        if !is_calm {
            hooked.max_backoff = self.pick(&[200, 2000]);
            self.vary(&mut hooked.batch_messages, &[1, 3, 10]);
            self.vary(&mut hooked.batch_size, &[1, 1000]);
            self.vary(&mut hooked.concurrency, &[1, 2]);
            hooked.poisoned = Some(self.channel()).filter(|_| self.chance(0.25));
            if self.chance(0.15) {
                // Only a backlog from before can have responses while nothing can be published.
                let at = self.range(2000, length);
                steps.push((at - 2000, Step::Fault(Fault::Backend(Outage::Down, 2000))));
                steps.push((at, Step::Fault(Fault::FillDisk(4000))));
            }
            for _ in 0..self.range(0, 4) {
                let outage = self.pick(&[Outage::Down, Outage::Failing, Outage::Mute]);
                let fault = Fault::Backend(outage, self.scale(15_000));
                steps.push((self.range(0, length), Step::Fault(fault)));
            }
        }
        setup.webhook = Some(hooked);
    }
}
