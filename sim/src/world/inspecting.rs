//! Counts what only a shard can see.

use moorline::shard::Status;
use moorline_core::breaker::Health;
use moorline_core::gateway::{Cause, Deadline, Inventory, Stage, Transition};

use super::World;
use crate::tally::Situation;

impl World {
    pub(crate) fn inspected(&mut self, shard: usize, Status { counters, inventory }: Status) {
        let (shard, tally) = (&mut self.shards[shard], &mut self.check.tally);
        let Inventory { input_bytes, output_bytes, commit_bytes, cache_bytes, .. } = inventory;
        let bytes = input_bytes + output_bytes + commit_bytes + cache_bytes;
        tally.peak_bytes = tally.peak_bytes.max(bytes as u64);
        tally.add(Situation::BreakerOpen, (inventory.store == Health::HardBroken).into());
        let before = std::mem::replace(&mut shard.counters, counters);
        tally.add(Situation::LeaseLapsed, counters.lapses.saturating_sub(before.lapses));
        tally.add(Situation::Deferred, counters.deferred.saturating_sub(before.deferred));
        tally.add(Situation::CatchUp, counters.fetches.saturating_sub(before.fetches));
        shard.inventory = Some(inventory);
    }

    pub(crate) fn note_transition(&mut self, transition: &Transition) {
        let situation = match (transition.cause, transition.code) {
            (Cause::Timeout(Deadline::Silence | Deadline::Stall), _) => Situation::SilentClient,
            (Cause::Timeout(Deadline::Probe), _) => Situation::DeadLink,
            (Cause::Denied, Some(1013)) => Situation::LateAttempt,
            (Cause::Overload, _) if transition.from < Stage::Active => Situation::GuestsCrowded,
            (Cause::Overload, Some(1013))
                if (transition.from, transition.to) == (Stage::Active, Stage::Closed) =>
            {
                Situation::ReaderShed
            }
            _ => return,
        };
        self.check.tally.note(situation);
    }
}
