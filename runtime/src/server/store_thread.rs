//! The store's thread. Whatever the shards asked while it was syncing goes into its next commit.

use std::path::Path;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::time::Duration;

use moorline_core::config::Config;
use moorline_core::store::{Event, Reply, Request};
use moorline_core::time::{Instant, Now};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::disk::RealDisk;
use crate::redis_store::{self, RedisSettings, RedisStore};
use crate::store::{self, ShardId, Store};
use crate::{Error, os};

/// A transaction takes no more batches once it has this many requests, so that the first of them
/// is not kept waiting by a storm behind it.
const REQUESTS_PER_COMMIT: usize = 1024;

/// While requests come more often than this, upkeep goes with their commits and makes none of its own.
const LULL: Duration = Duration::from_millis(2);

/// Where shards send their requests.
pub(super) type Batches = Sender<(ShardId, Vec<Request>)>;

pub(super) struct Opened {
    store: Either,
    origin: std::time::Instant,
}

enum Either {
    Embedded(Box<Embedded>),
    /// With its name in errors.
    Redis(Box<RedisStore>, String),
}

struct Embedded {
    store: Store,
    /// Until the store has it.
    disk: Option<RealDisk>,
}

/// The store's place, from which its thread borrows it for each commit. While anyone else holds the
/// place, requests wait. While it is empty, because the store is another process's, they fail.
#[derive(Clone)]
pub(super) struct Custody(Arc<Mutex<Option<Opened>>>);

pub(super) type Held = OwnedMutexGuard<Option<Opened>>;

/// What two processes must agree on, to hand this store over.
pub(super) fn describe(redis: &RedisSettings) -> String {
    match &redis.url {
        Some(url) => format!("{url} under {:?} in format {}", redis.prefix, redis_store::FORMAT),
        None => format!("SQLite in format {}", store::FORMAT),
    }
}

/// Redis, if that has a URL. It is only read until it is [enrolled](Opened::enrol) or in custody.
pub(super) fn dial(
    redis: &RedisSettings,
    config: Arc<Config>,
    shards: usize,
) -> Result<Option<Opened>, Error> {
    let Some(url) = &redis.url else { return Ok(None) };
    let (origin, server) = (std::time::Instant::now(), url.to_string());
    match RedisStore::inherit(redis, config, shards, now(origin)) {
        Ok(store) => Ok(Some(Opened { store: Either::Redis(store.into(), server), origin })),
        Err(source) => Err(Error::Redis { server, source }),
    }
}

/// The disk of the database at `path`, which gives up its reserve if a start could need the space.
pub(super) fn open_disk(path: &Path) -> Result<RealDisk, Error> {
    RealDisk::open(path).map_err(Error::io("open the disk's reserve"))
}

/// The database at `path`. One that `is_inherited` is only read until it is in custody.
pub(super) fn open(
    path: &Path,
    config: Arc<Config>,
    shards: usize,
    is_inherited: bool,
) -> Result<Opened, Error> {
    let (origin, disk) = (std::time::Instant::now(), Some(open_disk(path)?));
    let open = if is_inherited { Store::inherit } else { Store::open };
    let store = open(path, config, shards, u64::from_ne_bytes(os::random()), now(origin));
    let store = store.map_err(|source| Error::Store { path: path.into(), source })?;
    let embedded = Embedded { store, disk };
    Ok(Opened { store: Either::Embedded(embedded.into()), origin })
}

impl Opened {
    /// Writes this start's settings to Redis, which drops the cursors that its webhooks no longer
    /// follow. The embedded store did that when it was opened.
    pub(super) fn enrol(&mut self) -> Result<(), Error> {
        let Either::Redis(store, server) = &mut self.store else { return Ok(()) };
        store.enrol().map_err(|source| Error::Redis { server: server.clone(), source })
    }

    /// The last step of a start, whose own files may have needed the disk's reserve. Other nodes'
    /// notices wake the store's thread with an empty batch, for as long as a shard has `batches`.
    pub(super) fn begin(mut self, batches: Weak<Batches>) -> Self {
        match &mut self.store {
            Either::Redis(store, _) => {
                store.set_bell(move || _ = batches.upgrade().map(|it| it.send((0, Vec::new()))));
            }
            Either::Embedded(embedded) => {
                let Embedded { store, disk } = &mut **embedded;
                disk.take().into_iter().for_each(|disk| store.set_disk(Box::new(disk)));
            }
        }
        self
    }

    /// Gives how long it may then rest.
    fn execute(
        &mut self,
        requests: Vec<(ShardId, Request)>,
        deliver: impl Fn(ShardId, Vec<Event>),
    ) -> Duration {
        let now = || now(self.origin);
        let deliver = |events: Vec<Vec<Event>>| {
            let events = events.into_iter().enumerate().filter(|(_, events)| !events.is_empty());
            events.for_each(|(shard, events)| deliver(shard, events));
        };
        let deadline = match &mut self.store {
            Either::Embedded(embedded) => {
                deliver(embedded.store.execute(now(), requests));
                embedded.store.next_deadline()
            }
            Either::Redis(store, _) => {
                deliver(store.execute(now(), requests));
                if store.next_deadline() <= now().mono {
                    deliver(store.keep_up(now()));
                }
                store.next_deadline()
            }
        };
        deadline - now().mono
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        if let Either::Redis(store, _) = &mut self.store {
            store.resign();
        }
    }
}

impl Custody {
    /// An empty place, and a hold on it.
    pub(super) fn new() -> (Self, Held) {
        let place = Arc::new(Mutex::new(None));
        (Self(place.clone()), place.try_lock_owned().expect("nobody else has it yet"))
    }

    /// Waits for the commit that is under way.
    pub(super) async fn hold(&self) -> Held {
        self.0.clone().lock_owned().await
    }

    /// Serves until every shard has dropped its sender. `deliver` passes one its events.
    pub(super) fn serve(
        self,
        batches: &Receiver<(ShardId, Vec<Request>)>,
        deliver: impl Fn(ShardId, Vec<Event>),
    ) {
        let mut rest = Duration::ZERO;
        loop {
            let first = match batches.recv_timeout(rest) {
                Err(RecvTimeoutError::Disconnected) => return drop(self.0.blocking_lock().take()),
                batch => batch.ok(),
            };
            let mut place = self.0.blocking_lock();
            let Some(store) = &mut *place else {
                if let Some((shard, batch)) = first {
                    deliver(shard, vec![Event::Reply(Reply::Failed); batch.len()]);
                }
                rest = Duration::MAX;
                continue;
            };
            let mut requests = Vec::new();
            for (shard, batch) in first.into_iter().chain(batches.try_iter()) {
                requests.extend(batch.into_iter().map(|request| (shard, request)));
                if requests.len() >= REQUESTS_PER_COMMIT {
                    break;
                }
            }
            let least = if requests.is_empty() { Duration::ZERO } else { LULL };
            rest = store.execute(requests, &deliver).max(least);
        }
    }
}

fn now(origin: std::time::Instant) -> Now {
    Now { mono: Instant::ORIGIN + origin.elapsed(), wall: os::wall_clock() }
}
