//! Which shards watch which channels, and the events that wait for the commit.

use std::mem;

use moorline_core::hash::{self, Map};
use moorline_core::name::Name;
use moorline_core::store::{Event, Notice, Reply};
use smallvec::SmallVec;

use super::ShardId;

#[derive(Debug)]
pub(super) struct Watchers {
    by_channel: Map<Name, SmallVec<[u32; 4]>>,
    /// By shard.
    events: Vec<Vec<Event>>,
}

impl Watchers {
    pub(super) fn new(shards: usize, seed: u64) -> Self {
        Self { by_channel: hash::map(seed), events: vec![Vec::new(); shards] }
    }

    pub(super) fn watch(&mut self, shard: ShardId, channel: &Name) {
        let shards = self.by_channel.entry(channel.clone()).or_default();
        if !shards.contains(&(shard as u32)) {
            shards.push(shard as u32);
        }
    }

    pub(super) fn unwatch(&mut self, shard: ShardId, channel: &str) {
        let Some(shards) = self.by_channel.get_mut(channel) else { return };
        shards.retain(|other| *other != shard as u32);
        if shards.is_empty() {
            self.by_channel.remove(channel);
        }
    }

    pub(super) fn reply(&mut self, shard: ShardId, reply: Reply) {
        self.events[shard].push(Event::Reply(reply));
    }

    /// Makes the notice only if someone watches.
    pub(super) fn tell(&mut self, channel: &str, notice: impl FnOnce() -> Notice) {
        if let Some(shards) = self.by_channel.get(channel) {
            let notice = notice();
            for &shard in shards {
                self.events[shard as usize].push(Event::Notice(notice.clone()));
            }
        }
    }

    pub(super) fn tell_shard(&mut self, shard: ShardId, notice: Notice) {
        self.events[shard].push(Event::Notice(notice));
    }

    pub(super) fn tell_all(&mut self, notice: &Notice) {
        for events in &mut self.events {
            events.push(Event::Notice(notice.clone()));
        }
    }

    pub(super) fn take_events(&mut self) -> Vec<Vec<Event>> {
        self.events.iter_mut().map(mem::take).collect()
    }
}
