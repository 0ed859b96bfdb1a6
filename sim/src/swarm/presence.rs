//! Draws rooms, events, and the backend's questions about them.

use std::time::Duration;

use moorline_core::events::Kind;
use moorline_core::heartbeat::Probing;

use super::Draw;
use crate::plan::{Channel, Fault, Setup, Start, Step};

impl Draw {
    pub(super) fn presence(
        &mut self,
        length: u64,
        setup: &mut Setup,
        steps: &mut Vec<(u64, Step)>,
    ) {
        // A calm run is not given the time for a long wait to end.
        let longest = setup.patience.min(16_000) / 2;
        for _ in 0..self.range(0, 3) {
            let wait = Step::AwaitReceipt(self.channel(), self.scale(longest));
            steps.push((self.range(0, length), wait));
        }
        let gateway = &mut setup.gateway;
        if self.chance(0.4) {
            gateway.events.kinds = Kind::ALL.into();
        }
        setup.rooms = self.chance(0.5);
        self.vary(&mut gateway.timeouts.grace, &[Duration::from_secs(5)]);
        self.vary(&mut gateway.timeouts.lease, &[Duration::from_secs(3)]);
        if !setup.rooms {
            return;
        }
        if self.chance(0.2) {
            gateway.limits.presence_members = 2;
        }
        let room = Channel::Room(0);
        if setup.patience > 10_000 && self.chance(0.25) {
            outrun(self.range(1000, length), setup, steps);
        }
        if setup.patience > 10_000 && self.chance(0.1) {
            haunt(self.range(1000, length), self.client(), steps);
        }
        for _ in 0..self.range(2, 12) {
            let (at, client) = (self.range(0, length), self.client());
            let step = self.pick(&[
                Step::Subscribe(client, room, Start::Live),
                Step::Unsubscribe(client, room),
            ]);
            steps.push((at, step));
            steps.push(((at + self.scale(8000)).min(length), Step::Roll(room)));
        }
    }
}

/// A member dies together with its node, and is looked for once it must be gone.
fn haunt(at: u64, client: usize, steps: &mut Vec<(u64, Step)>) {
    let room = Channel::Room(0);
    steps.extend([
        (0, Step::Subscribe(client, room, Start::Live)),
        (at, Step::Fault(Fault::CrashNode(1000))),
        (at, Step::Fault(Fault::CrashClient(client, 2000))),
        (at + 40_000, Step::Roll(room)),
    ]);
}

/// One client comes and goes again and again, while another has stopped reading.
fn outrun(at: u64, setup: &mut Setup, steps: &mut Vec<(u64, Step)>) {
    (setup.window, setup.latency, setup.commit, setup.lost_notices) = (2000, (1, 5), 2, 0.0);
    (setup.client.probing, setup.client.prompt) = (Probing::Off, false);
    let room = Channel::Room(0);
    steps.push((0, Step::Subscribe(0, room, Start::Live)));
    steps.push((at, Step::Fault(Fault::Freeze(0, 5000))));
    for turn in 0..40 {
        let step = [Step::Subscribe(1, room, Start::Live), Step::Unsubscribe(1, room)];
        steps.push((at + 100 * turn, step[turn as usize % 2]));
    }
}
