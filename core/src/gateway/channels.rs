//! The channels that this shard watches, and what it believes their heads to be.
//!
//! A belief may be stale or, after a rollback, wrong. That is safe: it only decides who is woken.
//! What a reader is sent is decided by matching its position, id included, against messages.

use std::hash::BuildHasher;
use std::ops::{Index, IndexMut};

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use slab::Slab;
use smallvec::SmallVec;

use super::Gateway;
use super::audit::Slice;
use super::link::Purpose;
use super::subscribe::SubKey;
use crate::name::Name;
use crate::position::Position;
use crate::store::{Request, Run};

pub(super) type ChannelKey = u32;

#[derive(Debug)]
pub(super) struct Channel {
    pub name: Name,
    /// Unknown until the store has answered a read.
    pub head: Option<Position>,
    pub readers: SmallVec<[SubKey; 4]>,
    /// Reads under way and long polls. With these or readers, the channel keeps its key.
    pins: u32,
}

/// A read under way, whose reply will show the head.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sighting {
    channel: ChannelKey,
    /// The belief when it was sent.
    believed: Option<Position>,
}

#[derive(Debug)]
pub(super) struct Channels {
    slab: Slab<Channel>,
    /// Keys alone, since each channel has its name already.
    by_name: HashTable<ChannelKey>,
    hasher: FixedState,
}

impl Channels {
    pub(super) fn new(seed: u64) -> Self {
        Self { slab: Slab::new(), by_name: HashTable::new(), hasher: FixedState::with_seed(seed) }
    }

    pub(super) fn find(&self, name: &str) -> Option<ChannelKey> {
        self.by_name.find(self.hasher.hash_one(name), |&key| *self[key].name == *name).copied()
    }

    /// The caller must give a new channel a reader or a pin.
    pub(super) fn find_or_add(&mut self, name: &str) -> ChannelKey {
        self.find(name).unwrap_or_else(|| {
            let channel =
                Channel { name: name.into(), head: None, readers: SmallVec::new(), pins: 0 };
            let key = self.slab.insert(channel) as ChannelKey;
            let hash = |&key: &ChannelKey| self.hasher.hash_one(&*self.slab[key as usize].name);
            *self.by_name.insert_unique(hash(&key), key, hash).get()
        })
    }

    fn remove(&mut self, key: ChannelKey) -> Name {
        let Channel { name, .. } = self.slab.remove(key as usize);
        let entry = self.by_name.find_entry(self.hasher.hash_one(&*name), |&other| other == key);
        entry.expect("every channel is listed").remove();
        name
    }

    pub(super) fn pin(&mut self, channel: ChannelKey) {
        self[channel].pins += 1;
    }

    /// Pins the channel for a read that is about to be sent.
    pub(super) fn begin_sighting(&mut self, channel: ChannelKey) -> Sighting {
        self.pin(channel);
        Sighting { channel, believed: self[channel].head }
    }

    pub(super) fn keys(&self, slice: Slice) -> Vec<ChannelKey> {
        let slots = slice.slots(self.slab.capacity());
        slots.filter(|&slot| self.slab.contains(slot)).map(|slot| slot as ChannelKey).collect()
    }

    pub(super) fn len(&self) -> usize {
        self.slab.len()
    }
}

impl Index<ChannelKey> for Channels {
    type Output = Channel;

    fn index(&self, key: ChannelKey) -> &Channel {
        &self.slab[key as usize]
    }
}

impl IndexMut<ChannelKey> for Channels {
    fn index_mut(&mut self, key: ChannelKey) -> &mut Channel {
        &mut self.slab[key as usize]
    }
}

impl Gateway {
    /// Messages from an earlier edition may have been erased since, and are not kept.
    pub(super) fn on_appended(&mut self, name: &str, run: &Run, is_current: bool) {
        let Some(channel) = self.channels.find(name) else { return };
        let head = self.channels[channel].head.unwrap_or(Position::START);
        if !run.last.is_after(head) {
            return;
        }
        if run.before.offset <= head.offset && run.before != head {
            self.cache.forget(channel);
        }
        if is_current && !self.channels[channel].readers.is_empty() {
            self.cache.insert(channel, name, run, &self.config.buffers, self.now.mono);
        }
        self.move_head(channel, run.last);
    }

    /// Takes the `head` that a read showed, unless it failed, and unpins the channel.
    pub(super) fn end_sighting(&mut self, sighting: Sighting, head: Option<Position>) {
        let Sighting { channel, believed } = sighting;
        let current = self.channels[channel].head;
        if let Some(head) = head.filter(|&head| Some(head) != current) {
            let advanced = current.is_none_or(|old| head.is_after(old) && head.offset > old.offset);
            // A lower head is a rollback, unless a notice overtook the reply.
            if !advanced && current == believed {
                self.cache.forget(channel);
            }
            if advanced || current == believed {
                self.move_head(channel, head);
            }
        }
        self.unpin(channel);
    }

    fn move_head(&mut self, channel: ChannelKey, head: Position) {
        self.channels[channel].head = Some(head);
        self.wake_readers(channel);
        self.wake_polls(channel);
    }

    pub(super) fn wake_readers(&mut self, channel: ChannelKey) {
        for index in 0..self.channels[channel].readers.len() {
            self.wake(self.channels[channel].readers[index]);
        }
    }

    pub(super) fn unpin(&mut self, channel: ChannelKey) {
        self.channels[channel].pins -= 1;
        self.drop_if_unused(channel);
    }

    pub(super) fn drop_if_unused(&mut self, key: ChannelKey) {
        if self.channels[key].pins == 0 && self.channels[key].readers.is_empty() {
            let name = self.channels.remove(key);
            self.cache.forget(key);
            self.link.ask(Request::Unwatch(name), Purpose::Nothing);
        }
    }
}
