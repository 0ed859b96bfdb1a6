//! Which of a store's shards watch what, and the events that wait for the commit.

use std::hash::BuildHasher;
use std::mem;

use foldhash::fast::FixedState;
use hashbrown::HashTable;

use crate::name::Name;
use crate::store::backlog::Ask;
use crate::store::{Event, Notice, Reply, Request};

/// Whom a notice is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic<'a> {
    /// Every shard.
    All,
    /// Those that watch this channel.
    Channel(&'a str),
    /// Those that watch this channel's acks. They are apart, since most interest nobody.
    Acks(&'a str),
    /// Those that have fetched for this webhook.
    Backlog(&'a str),
}

type Kind = for<'a> fn(&'a str) -> Topic<'a>;
const KINDS: [Kind; 3] = [|it| Topic::Channel(it), |it| Topic::Acks(it), |it| Topic::Backlog(it)];
const CHANNEL: usize = 0;
const ACKS: usize = 1;
const BACKLOG: usize = 2;

/// The watches of one store's shards, which are numbered from 0, and each shard's events.
#[derive(Debug)]
pub struct Watchers {
    watches: [Watches; KINDS.len()],
    events: Vec<Vec<Event>>,
}

/// Names and their shards, as pairs: most names have one, and a list for each would double the memory.
#[derive(Debug)]
struct Watches {
    /// Hashed by the name alone.
    pairs: HashTable<(Name, usize)>,
    hasher: FixedState,
}

impl Watches {
    fn shards(&self, name: &str) -> impl Iterator<Item = usize> {
        let pairs =
            (!self.pairs.is_empty()).then(|| self.pairs.iter_hash(self.hasher.hash_one(name)));
        pairs.into_iter().flatten().filter(move |pair| *pair.0 == *name).map(|pair| pair.1)
    }

    /// Says whether it is the name's first.
    fn add(&mut self, name: &Name, shard: usize) -> bool {
        let (is_first, hash) =
            (self.shards(name).next().is_none(), |name: &str| self.hasher.hash_one(name));
        let is_same = |pair: &(Name, usize)| pair.1 == shard && pair.0 == *name;
        self.pairs
            .entry(hash(name), is_same, |it| hash(&it.0))
            .or_insert_with(|| (name.clone(), shard));
        is_first
    }

    /// Says whether it was the name's last.
    fn remove(&mut self, name: &str, shard: usize) -> bool {
        let is_same = |pair: &(Name, usize)| pair.1 == shard && *pair.0 == *name;
        let Ok(pair) = self.pairs.find_entry(self.hasher.hash_one(name), is_same) else {
            return false;
        };
        pair.remove();
        self.shards(name).next().is_none()
    }
}

impl Watchers {
    /// For so many `shards`, none of which watches anything.
    pub fn new(shards: usize, seed: u64) -> Self {
        let watches = |_| Watches { pairs: HashTable::new(), hasher: FixedState::with_seed(seed) };
        Self { watches: KINDS.map(watches), events: vec![Vec::new(); shards] }
    }

    /// Begins and ends the watches that `request` asks for, which holds even if it then fails. Tells
    /// `changed` of each topic that gets its first watcher (`true`) or loses its last.
    pub fn note(
        &mut self,
        shard: usize,
        request: &Request,
        mut changed: impl FnMut(Topic<'_>, bool),
    ) {
        let (kind, names) = match request {
            Request::Heads(channels) => (CHANNEL, &channels[..]),
            Request::Read(read) | Request::Enrol(_, _, read) if read.watch => {
                (CHANNEL, std::slice::from_ref(&read.channel))
            }
            Request::Inquire(it) if it.watch => (ACKS, std::slice::from_ref(&it.channel)),
            Request::Backlog(hook, ask) if matches!(**ask, Ask::Fetch(_)) => {
                (BACKLOG, std::slice::from_ref(hook))
            }
            Request::Unwatch(channel) => {
                for kind in [CHANNEL, ACKS] {
                    if self.watches[kind].remove(channel, shard) {
                        changed(KINDS[kind](channel), false);
                    }
                }
                return;
            }
            _ => return,
        };
        for name in names {
            if self.watches[kind].add(name, shard) {
                changed(KINDS[kind](name), true);
            }
        }
    }

    /// Every topic that has a watcher, once each and in no order.
    pub fn topics(&self) -> impl Iterator<Item = Topic<'_>> {
        let topics = KINDS.iter().zip(&self.watches).flat_map(|(kind, watches)| {
            let firsts =
                watches.pairs.iter().filter(|it| watches.shards(&it.0).next() == Some(it.1));
            firsts.map(|(name, _)| kind(name))
        });
        topics.chain([Topic::All])
    }

    /// Adds a reply to a shard's events.
    pub fn reply(&mut self, shard: usize, reply: Reply) {
        self.events[shard].push(Event::Reply(reply));
    }

    /// Adds a notice to the events of the topic's watchers. It is made only if there are any.
    pub fn tell(&mut self, topic: Topic<'_>, notice: impl FnOnce() -> Notice) {
        let (kind, name) = match topic {
            Topic::All => return add(0..self.events.len(), &mut self.events, notice),
            Topic::Channel(name) => (CHANNEL, name),
            Topic::Acks(name) => (ACKS, name),
            Topic::Backlog(name) => (BACKLOG, name),
        };
        add(self.watches[kind].shards(name), &mut self.events, notice);
    }

    /// The events that wait.
    pub fn events_mut(&mut self) -> impl Iterator<Item = &mut Event> {
        self.events.iter_mut().flatten()
    }

    /// Takes each shard's events.
    pub fn take_events(&mut self) -> Vec<Vec<Event>> {
        self.events.iter_mut().map(mem::take).collect()
    }
}

fn add(
    mut shards: impl Iterator<Item = usize>,
    events: &mut [Vec<Event>],
    notice: impl FnOnce() -> Notice,
) {
    if let Some(first) = shards.next() {
        let notice = Event::Notice(notice());
        shards.for_each(|shard| events[shard].push(notice.clone()));
        events[first].push(notice);
    }
}
