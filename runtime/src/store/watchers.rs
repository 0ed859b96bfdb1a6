//! Which shards watch which channels, and the events that wait for the commit.

use std::mem;

use moorline_core::hash::{self, Map};
use moorline_core::name::Name;
use moorline_core::store::{Event, Notice, Reply};
use smallvec::SmallVec;

use super::ShardId;

#[derive(Debug)]
pub(super) struct Watchers {
    of_channels: Watches,
    /// Apart, since most channels' acks interest nobody.
    of_acks: Watches,
    /// By shard.
    events: Vec<Vec<Event>>,
}

#[derive(Debug)]
struct Watches(Map<Name, SmallVec<[u32; 4]>>);

impl Watches {
    fn add(&mut self, shard: ShardId, channel: &Name) {
        let shards = self.0.entry(channel.clone()).or_default();
        if !shards.contains(&(shard as u32)) {
            shards.push(shard as u32);
        }
    }

    fn remove(&mut self, shard: ShardId, channel: &str) {
        let Some(shards) = self.0.get_mut(channel) else { return };
        shards.retain(|other| *other != shard as u32);
        if shards.is_empty() {
            self.0.remove(channel);
        }
    }

    fn tell(&self, events: &mut [Vec<Event>], channel: &str, notice: impl FnOnce() -> Notice) {
        if let Some(shards) = self.0.get(channel) {
            let notice = notice();
            for &shard in shards {
                events[shard as usize].push(Event::Notice(notice.clone()));
            }
        }
    }
}

impl Watchers {
    pub(super) fn new(shards: usize, seed: u64) -> Self {
        let none = || Watches(hash::map(seed));
        Self { of_channels: none(), of_acks: none(), events: vec![Vec::new(); shards] }
    }

    pub(super) fn watch(&mut self, shard: ShardId, channel: &Name) {
        self.of_channels.add(shard, channel);
    }

    pub(super) fn watch_acks(&mut self, shard: ShardId, channel: &Name) {
        self.of_acks.add(shard, channel);
    }

    pub(super) fn unwatch(&mut self, shard: ShardId, channel: &str) {
        self.of_channels.remove(shard, channel);
        self.of_acks.remove(shard, channel);
    }

    pub(super) fn reply(&mut self, shard: ShardId, reply: Reply) {
        self.events[shard].push(Event::Reply(reply));
    }

    /// Makes the notice only if someone watches.
    pub(super) fn tell(&mut self, channel: &str, notice: impl FnOnce() -> Notice) {
        self.of_channels.tell(&mut self.events, channel, notice);
    }

    pub(super) fn tell_of_ack(&mut self, channel: &str, notice: impl FnOnce() -> Notice) {
        self.of_acks.tell(&mut self.events, channel, notice);
    }

    pub(super) fn tell_shard(&mut self, shard: ShardId, notice: Notice) {
        self.events[shard].push(Event::Notice(notice));
    }

    pub(super) fn tell_all(&mut self, notice: &Notice) {
        for events in &mut self.events {
            events.push(Event::Notice(notice.clone()));
        }
    }

    pub(super) fn events_mut(&mut self) -> impl Iterator<Item = &mut Event> {
        self.events.iter_mut().flatten()
    }

    pub(super) fn take_events(&mut self) -> Vec<Vec<Event>> {
        self.events.iter_mut().map(mem::take).collect()
    }
}
