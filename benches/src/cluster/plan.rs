//! The traffic of a run, which every process works out alike from a few numbers.
//!
//! The clients of each generator publish in turn, each to the channel of its counterpart in the next
//! generator, so a message crosses from one node to another. The last generator has one more client,
//! the herald, which publishes to the channel that all read. Each channel has one publisher, so a
//! message's offset is its `seq`, and tells when it was due.

use serde::{Deserialize, Serialize};

use crate::measure::Nanos;
use crate::protocol::Client;

/// The channel that every client reads.
pub(super) const EVERYONE: usize = 0;
const SECOND: u128 = 1_000_000_000;

/// One generator's part. Times count from the start of the traffic.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(super) struct Plan {
    pub(super) generator: usize,
    pub(super) generators: usize,
    /// In each generator, not counting the herald.
    pub(super) clients: usize,
    /// Direct messages a second, of all generators together.
    pub(super) rate: usize,
    /// The time from one broadcast to the next.
    pub(super) every: Nanos,
    /// The time before the first fault.
    pub(super) calm: Nanos,
    pub(super) size: usize,
}

impl Plan {
    /// The part of the generator that publishes to this one's clients.
    pub(super) fn sender(self) -> Self {
        Self { generator: (self.generator + self.generators - 1) % self.generators, ..self }
    }

    pub(super) fn herald(self) -> Option<Client> {
        (self.generator + 1 == self.generators).then_some(self.clients)
    }

    pub(super) fn connections(self) -> usize {
        self.clients + self.herald().iter().len()
    }

    /// A number that no other client of the run has: that of its user, and of its own channel.
    pub(super) fn name(self, client: Client) -> usize {
        1 + self.generator * (self.clients + 1) + client
    }

    /// The channel to which `client` publishes.
    pub(super) fn target(self, client: Client) -> usize {
        let next = Self { generator: (self.generator + 1) % self.generators, ..self };
        if Some(client) == self.herald() { EVERYONE } else { next.name(client) }
    }

    /// When this generator's direct message of this number, from 0, is due.
    pub(super) fn due(self, number: u64) -> Nanos {
        let overall = number * self.generators as u64 + self.generator as u64;
        (u128::from(overall) * SECOND / self.rate as u128) as Nanos
    }

    /// How many of its direct messages are due before the first fault.
    pub(super) fn calm_messages(self) -> u64 {
        let overall = (u128::from(self.calm) * self.rate as u128).div_ceil(SECOND) as u64;
        overall.saturating_sub(self.generator as u64).div_ceil(self.generators as u64)
    }

    /// How many of a generator's first direct messages, `total` in all, are those of `client`.
    pub(super) fn share(self, total: u64, client: Client) -> u64 {
        if client == self.clients {
            return 0;
        }
        total.saturating_sub(client as u64).div_ceil(self.clients as u64)
    }
}

/// What tells a message from every other of the run.
pub(super) fn stamp(channel: usize, offset: u64) -> u64 {
    ((channel as u64) << 32) | offset
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sender_and_receiver_agree_on_what_is_due() {
        for generator in 0..3 {
            let calm = 1_500_000_001;
            let plan =
                Plan { generator, generators: 3, clients: 4, rate: 70, every: 1, calm, size: 16 };
            let total = plan.calm_messages();
            assert!(plan.due(total - 1) < calm && calm <= plan.due(total));
            assert_eq!((0..=4).map(|client| plan.share(total, client)).sum::<u64>(), total);
            assert_eq!(plan.sender().target(3), plan.name(3));
        }
    }
}
