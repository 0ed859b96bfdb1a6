//! Which of a store's shards watch what, and the events that wait for the commit.

use std::mem;

use smallvec::SmallVec;

use crate::hash::{self, Map};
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
    watches: [Map<Name, SmallVec<[u32; 4]>>; KINDS.len()],
    events: Vec<Vec<Event>>,
}

impl Watchers {
    /// For so many `shards`, none of which watches anything.
    pub fn new(shards: usize, seed: u64) -> Self {
        Self { watches: KINDS.map(|_| hash::map(seed)), events: vec![Vec::new(); shards] }
    }

    /// Begins and ends the watches that `request` asks for, which holds even if it then fails. Tells
    /// `changed` of each topic that gets its first watcher (`true`) or loses its last.
    pub fn note(
        &mut self,
        shard: usize,
        request: &Request,
        mut changed: impl FnMut(Topic<'_>, bool),
    ) {
        let shard = shard as u32;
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
                    let Some(shards) = self.watches[kind].get_mut(channel) else { continue };
                    shards.retain(|other| *other != shard);
                    if shards.is_empty() {
                        self.watches[kind].remove(channel);
                        changed(KINDS[kind](channel), false);
                    }
                }
                return;
            }
            _ => return,
        };
        for name in names {
            let shards = self.watches[kind].entry(name.clone()).or_default();
            if shards.is_empty() {
                changed(KINDS[kind](name), true);
            }
            if !shards.contains(&shard) {
                shards.push(shard);
            }
        }
    }

    /// Every topic that has a watcher, in no order.
    pub fn topics(&self) -> impl Iterator<Item = Topic<'_>> {
        let kinds = KINDS.iter().zip(&self.watches);
        kinds.flat_map(|(kind, watches)| watches.keys().map(|name| kind(name))).chain([Topic::All])
    }

    /// Adds a reply to a shard's events.
    pub fn reply(&mut self, shard: usize, reply: Reply) {
        self.events[shard].push(Event::Reply(reply));
    }

    /// Adds a notice to the events of the topic's watchers. It is made only if there are any.
    pub fn tell(&mut self, topic: Topic<'_>, notice: impl FnOnce() -> Notice) {
        let shards = match topic {
            Topic::All => Some(&(0..self.events.len() as u32).collect()),
            Topic::Channel(name) => self.watches[CHANNEL].get(name),
            Topic::Acks(name) => self.watches[ACKS].get(name),
            Topic::Backlog(name) => self.watches[BACKLOG].get(name),
        };
        if let Some(shards) = shards {
            let notice = notice();
            for &shard in shards {
                self.events[shard as usize].push(Event::Notice(notice.clone()));
            }
        }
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
