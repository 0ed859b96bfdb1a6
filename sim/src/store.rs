//! The real SQLite store, in memory, behind a link that delays, fails and loses things.
//!
//! A commit has three moments, and a crash may fall between any two: its requests are gathered,
//! it is carried out, and its events leave.

use std::sync::Arc;

use moorline::store::rusqlite::{Connection, MAIN_DB};
use moorline::store::{ShardId, Store};
use moorline_core::config::Config;
use moorline_core::dedup::Outcome;
use moorline_core::store::{Append, Event, Notice, Reply, Request};
use moorline_core::time::Now;
use rand::RngExt;

use crate::Rng;
use crate::bugs::Saboteur;
use crate::disk::{SimDisk, Space};

/// A shard's life, from one start to the next. Events for an earlier one are dropped.
pub(crate) type Life = u32;

/// How commits go wrong for the time being.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trouble {
    Stalled,
    Failing,
    LosingReplies,
    BrokenDisk,
}

pub(crate) struct SimStore {
    /// Absent only while it is being opened again.
    store: Option<Store>,
    config: Config,
    shards: usize,
    pub saboteur: Saboteur,
    /// Requests that no commit has taken yet.
    pub waiting: Vec<(ShardId, Life, Request)>,
    /// The events of the commit that has been carried out and not yet answered.
    pub unanswered: Vec<(ShardId, Option<Life>, Event)>,
    /// The messages that commits have refused, until the checker is told.
    pub refused: Vec<usize>,
    pub is_full: bool,
    pub disk: SimDisk,
}

impl SimStore {
    pub(crate) fn new(
        config: Config,
        shards: usize,
        saboteur: Saboteur,
        rng: &mut Rng,
        now: Now,
    ) -> Self {
        let (waiting, unanswered) = (Vec::new(), Vec::new());
        let mut store = Self {
            store: None,
            config,
            shards,
            saboteur,
            waiting,
            unanswered,
            refused: Vec::new(),
            is_full: false,
            disk: SimDisk::default(),
        };
        store.reopen(Some(&[]), rng, now);
        store
    }

    pub(crate) fn get(&mut self) -> &mut Store {
        self.store.as_mut().expect("it is open between calls")
    }

    pub(crate) fn backup(&mut self) -> Vec<u8> {
        copy(self.get())
    }

    /// Forgets all that was in memory, and opens the same database or a copy. An empty copy is a
    /// new database. Whatever had no answer yet is answered as failed.
    pub(crate) fn reopen(&mut self, copy: Option<&[u8]>, rng: &mut Rng, now: Now) {
        let unsynced = self.saboteur.lose_unsynced();
        let connection = match copy.or(unsynced.as_deref()) {
            Some(bytes) => restore(bytes),
            None => self.store.take().expect("it is open between calls").into_connection(),
        };
        connection.pragma_update(None, "query_only", false).expect("it is a plain setting");
        allow_growth(&connection, true);
        let mut config = self.config.clone();
        config.limits.storage_size = self.is_full.then_some(1);
        let store = Store::on(connection, Arc::new(config), self.shards, rng.random(), now);
        self.store = Some(store.expect("a database that the store wrote opens"));
        let disk = Box::new(self.disk.clone());
        self.get().set_disk(disk);

        self.fail_unanswered();
        let failed = self
            .waiting
            .drain(..)
            .map(|(shard, life, _)| (shard, Some(life), Event::Reply(Reply::Failed)));
        self.unanswered.extend(failed);
        self.unanswered
            .extend((0..self.shards).map(|shard| (shard, None, Event::Notice(Notice::Doubt))));
    }

    /// Another program takes all the free space, or gives it back.
    pub(crate) fn fill_disk(&mut self, is_full: bool) {
        if is_full == (self.disk.state().space == Space::Plenty) {
            self.disk.state().space = if is_full { Space::Vanishing } else { Space::Plenty };
            allow_growth(self.get().connection(), !is_full);
        }
    }

    /// Carries out what is waiting. Says whether SQLite itself failed.
    pub(crate) fn commit(&mut self, now: Now, trouble: Option<Trouble>) -> bool {
        let (askers, requests): (Vec<_>, Vec<_>) = self
            .waiting
            .drain(..)
            .map(|(shard, life, request)| {
                let append =
                    if let Request::Append(it) = &request { Some(it.clone()) } else { None };
                ((shard, life, append), (shard, request))
            })
            .unzip();
        let store = self.store.as_mut().expect("it is open between calls");
        let broken = |store: &mut Store, is_broken: bool| {
            if trouble == Some(Trouble::BrokenDisk) {
                store
                    .connection()
                    .pragma_update(None, "query_only", is_broken)
                    .expect("it is a plain setting");
            }
        };
        broken(store, true);
        let by_shard = self.saboteur.execute(
            store,
            now,
            requests,
            self.shards,
            trouble == Some(Trouble::Failing),
        );
        broken(store, false);

        let mut has_failed = false;
        for (shard, events) in by_shard.into_iter().enumerate() {
            let mut askers = askers.iter().filter(|asker| asker.0 == shard);
            for event in events {
                let mut life = None;
                if let Event::Reply(reply) = &event {
                    let (_, asker, append) = askers.next().expect("one reply each");
                    has_failed |= matches!(reply, Reply::Failed);
                    self.refused.extend(append.iter().flat_map(|append| refused(append, reply)));
                    life = Some(*asker);
                }
                self.unanswered.push((shard, life, event));
            }
        }
        if trouble == Some(Trouble::LosingReplies) {
            self.fail_unanswered();
        }
        has_failed && trouble != Some(Trouble::Failing)
    }

    fn fail_unanswered(&mut self) {
        self.unanswered.retain(|(_, life, _)| life.is_some());
        self.unanswered.iter_mut().for_each(|(_, _, event)| *event = Event::Reply(Reply::Failed));
    }
}

/// The numbers of the messages that `reply` refuses.
fn refused(append: &Append, reply: &Reply) -> Vec<usize> {
    let Reply::Appended(verdicts, outcomes) = reply else { return Vec::new() };
    let groups = append.groups().zip(verdicts).filter(|(_, ousted)| ousted.is_none());
    let entries = groups.flat_map(|(group, _)| group.entries()).zip(outcomes);
    let number =
        |body| str::from_utf8(body).ok()?.split_once(r#""m":""#)?.1.split('"').next()?.parse().ok();
    let refused = entries.filter(|(_, outcome)| matches!(outcome, Outcome::Refused(_)));
    refused.filter_map(|(entry, _)| number(entry.message.ok()?.body)).collect()
}

fn allow_growth(connection: &Connection, is_allowed: bool) {
    let pages = if is_allowed { u32::MAX - 1 } else { 1 };
    connection.pragma_update(None, "max_page_count", pages).expect("it is a plain setting");
}

pub(crate) fn copy(store: &mut Store) -> Vec<u8> {
    store.connection().serialize(MAIN_DB).expect("a database in memory can be copied").to_vec()
}

fn restore(bytes: &[u8]) -> Connection {
    let mut connection = Connection::open_in_memory().expect("there is memory");
    if !bytes.is_empty() {
        connection
            .deserialize_read_exact(MAIN_DB, bytes, bytes.len(), false)
            .expect("it is our own copy");
    }
    connection
}
