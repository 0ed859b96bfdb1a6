//! Drains and takeovers.
//!
//! A takeover pauses a shard. Its driver packs the connections as soon as the shard is quiet, and
//! the new shard gets them only when the pause is over, so it misses whatever happens in between.

use rand::RngExt;

use super::{Due, Order, World};
use crate::plan::Fate;
use crate::store::Life;
use crate::tally::Situation;
use crate::{MS, Time};

impl World {
    pub(super) fn drain(&mut self, shard: usize, restart: Time) {
        if !self.shards[shard].is_paused {
            self.shards[shard].is_up = false;
            self.orders.push_back(Order::Drain(shard));
            self.agenda.add(restart, Due::StartShard(shard));
        }
    }

    pub(super) fn begin_takeover(&mut self, shard: usize, fate: Fate, pause: u64) {
        let state = &mut self.shards[shard];
        if state.is_up && !std::mem::replace(&mut state.is_paused, true) {
            self.agenda.add(self.now + pause * MS, Due::EndTakeover(shard, state.life, fate));
            self.orders.push_back(Order::Pause(shard, fate, self.rng.random()));
        }
    }

    pub(super) fn end_takeover(&mut self, shard: usize, life: Life, fate: Fate) {
        let state = &mut self.shards[shard];
        if state.life == life && std::mem::take(&mut state.is_paused) && state.is_up {
            self.check.tally.add(Situation::CarriedOn, (fate == Fate::Fails).into());
            self.orders.push_back(match fate {
                Fate::Fails => Order::CarryOn(shard),
                Fate::Succeeds | Fate::LeavesSome => Order::Replace(shard),
            });
        }
    }

    /// The driver has put a new shard in the place of this one.
    pub(crate) fn replaced(&mut self, shard: usize) {
        self.check.note(None, || format!("shard {shard} is taken over"));
        self.shards[shard].end_life();
        self.drop_calls(shard);
        self.start_fetcher(shard);
        self.reset_webhooks(shard, true);
    }
}
