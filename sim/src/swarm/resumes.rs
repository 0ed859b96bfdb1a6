//! Draws the orders of events around a resume that faults drawn one by one would seldom make.

use std::time::Duration;

use super::Draw;
use crate::plan::{Burst, Channel, Fault, Setup, Start, Step};

impl Draw {
    /// A `hello` is held up until about when its client's next one is served.
    pub(super) fn overtake(&mut self, at: u64, setup: &mut Setup, steps: &mut Vec<(u64, Step)>) {
        setup.client.hello_timeout = Duration::from_secs(3);
        for client in 0..setup.clients {
            let span = 3000 + self.range(0, 400 + 6 * setup.latency.1);
            steps.push((at, Step::Fault(Fault::Straggle(client, false, span))));
        }
        steps.extend([(at + 1, Step::Fault(Fault::Storm)), (at + 8000, Step::Wait)]);
    }

    /// A resume token is presented again, after its client has resumed and only acknowledged since.
    pub(super) fn replay(&mut self, at: u64, steps: &mut Vec<(u64, Step)>) {
        let (client, channel) = (self.client(), Channel::Room(2));
        steps.extend([
            (0, Step::Subscribe(client, channel, Start::Cursor(false))),
            (at, Step::Fault(Fault::Storm)),
            (at, Step::Post(Burst::plain(channel, 1))),
            (at + self.range(500, 3000), Step::Fault(Fault::ReplayResume(client))),
        ]);
    }
}
