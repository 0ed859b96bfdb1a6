//! Moves connections from one `Gateway` to another, as two processes would.

use moorline_core::gateway::{ConnId, Gateway};

use super::Queue;
use super::shard::Shard;
use crate::bugs::Bug;
use crate::plan::{Clock, Fate};
use crate::tally::Situation;

/// The new shard of a takeover that is under way.
pub(super) struct Successor {
    gateway: Gateway,
    fate: Fate,
    /// Once they are packed, the connections by their old names and their new.
    moved: Option<Vec<(ConnId, ConnId)>>,
}

impl Queue<'_> {
    pub(super) fn pause(&mut self, index: usize, fate: Fate, seed: [u8; 32]) {
        let gateway = self.new_gateway(index, seed);
        self.with_shard(index, |shard, now| {
            shard.gateway.handle_pause(now);
            shard.successor = Some(Box::new(Successor { gateway, fate, moved: None }));
        });
    }

    /// Packs the shard's connections, if its successor waits for them and it is quiet.
    pub(super) fn pack_if_quiet(&mut self, index: usize) {
        let (now, bug) = (self.world.clock(Clock::Shard(index)), self.world.setup.bug);
        let Some(Shard { gateway, keys, successor: Some(new), .. }) = &mut self.shards[index]
        else {
            return;
        };
        if new.moved.is_some() || !gateway.is_quiet() {
            return;
        }
        let step = if new.fate == Fate::LeavesSome { 2 } else { 1 };
        let lost = usize::from(bug == Some(Bug::LostDescriptor));
        let ids: Vec<_> = keys.keys().copied().skip(lost).step_by(step).collect();
        new.gateway.handle_pause(now);
        let adopt =
            |ids| new.gateway.adopt(now, &gateway.pack(ids)).expect("it has just been packed");
        let adopted: Vec<_> = ids.chunks(2).flat_map(adopt).collect();
        new.moved = Some(ids.into_iter().zip(adopted).collect());
        if bug == Some(Bug::StaleSnapshot) {
            gateway.handle_carry_on(now);
        }
    }

    pub(super) fn carry_on(&mut self, index: usize) {
        self.with_shard(index, |shard, now| {
            shard.successor = None;
            shard.gateway.handle_carry_on(now);
        });
    }

    /// A shard that has not become quiet in time carries on instead.
    pub(super) fn replace(&mut self, index: usize) {
        let now = self.world.clock(Clock::Shard(index));
        let Some(old) = &mut self.shards[index] else { return };
        let Some(Successor { gateway, moved: Some(moved), .. }) =
            old.successor.take().map(|it| *it)
        else {
            return self.carry_on(index);
        };
        let mut new = Shard::new(gateway);
        let held = new.gateway.inventory();
        let tally = &mut self.world.check.tally;
        tally.add(Situation::TakenOver, moved.len() as u64);
        tally.add(Situation::MovedHandshake, held.guests as u64);
        tally.add(Situation::MovedInput, (held.input_bytes > 0).into());
        tally.add(Situation::MovedOutput, (held.output_bytes > 0).into());
        old.gateway.handle_moved(now, &moved.iter().map(|&(id, _)| id).collect::<Vec<_>>());
        for (old_id, id) in moved {
            let key = old.keys.remove(&old_id).expect("a paused shard drops no connection");
            new.keys.insert(id, key);
            self.conns.get_mut(&key).expect("it is kept while a gateway has it").id = Some(id);
        }
        // The old process says its last words to those who are left, and ends.
        old.gateway.handle_timeout(now);
        while self.write_one(index, now) {}
        self.crash(index);
        self.shards[index] = Some(new);
        self.world.replaced(index);
        self.carry_on(index);
    }
}
