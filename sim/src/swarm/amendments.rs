//! Draws changes of membership and erasures, each amid work that it must be ordered with.

use super::Draw;
use crate::plan::{Burst, Channel, Fault, Step, Terms};

impl Draw {
    pub(super) fn memberships(&mut self, length: u64, steps: &mut Vec<(u64, Step)>) {
        let vault = Channel::Vault;
        self.channels = vec![vault];
        for _ in 0..self.range(2, 12) {
            let (at, client) = (self.range(0, length), self.client());
            steps.push((at, Step::SetMember(client, Some(self.terms()))));
            if self.chance(0.7) {
                steps.push((self.soon(at, length), self.subscribe(client)));
            }
            let end = self.range(at, length);
            let then = self.chance(0.4).then(|| self.terms());
            steps.push((end, Step::SetMember(client, then)));
            for at in [at, at, end, end] {
                let other = self.client();
                let choices = [
                    Step::Post(Burst::plain(vault, 2)),
                    Step::Publish(client, self.burst()),
                    Step::Signal(self.pick(&[client, other]), vault),
                    self.work(),
                ];
                steps.push((self.soon(at, length), self.pick(&choices)));
            }
            if self.chance(0.5) {
                steps.push((0, Step::Entrust(client, false)));
            }
        }
    }

    pub(super) fn erasures(&mut self, is_calm: bool, length: u64, steps: &mut Vec<(u64, Step)>) {
        for _ in 0..self.range(1, 5) {
            let (at, client, channel) = (self.range(0, length), self.client(), self.channel());
            let before = at.saturating_sub(self.scale(3000));
            steps.push((before, Step::Post(Burst::plain(channel, self.scale(30) as u32))));
            if !is_calm && self.chance(0.3) {
                steps.push((before, Step::Fault(Fault::SlowReader(client, 4000))));
            }
            steps.push((at, Step::Erase(channel, self.pick(&[0, 0, 1, 3]))));
            let choices = [Step::History(client, channel, 20), self.subscribe(client), self.work()];
            steps.push((self.soon(at, length), self.pick(&choices)));
        }
    }

    fn soon(&mut self, at: u64, length: u64) -> u64 {
        length.min(at + self.scale(2000))
    }

    fn terms(&mut self) -> Terms {
        let from = self.pick(&[None, None, Some(-3), Some(0), Some(4)]);
        Terms {
            subscribe: self.chance(0.8),
            publish: self.chance(0.5),
            signal: self.chance(0.3),
            from,
        }
    }
}
