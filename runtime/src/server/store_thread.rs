//! The store's thread. Whatever the shards asked while it was syncing goes into its next commit.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use moorline_core::config::Config;
use moorline_core::store::{Event, Reply, Request};
use moorline_core::time::{Instant, Now};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::disk::RealDisk;
use crate::store::{self, ShardId, Store};
use crate::{Error, os};

/// A transaction takes no more batches once it has this many requests, so that the first of them
/// is not kept waiting by a storm behind it.
const REQUESTS_PER_COMMIT: usize = 1024;

pub(super) struct Opened {
    store: Store,
    path: PathBuf,
    /// Until the store has it.
    disk: Option<RealDisk>,
    is_inherited: bool,
    origin: std::time::Instant,
}

/// The store's place, from which its thread borrows it for each commit. While anyone else holds the
/// place, requests wait. While it is empty, because the store is another process's, they fail.
#[derive(Clone)]
pub(super) struct Custody(Arc<Mutex<Option<Opened>>>);

pub(super) type Held = OwnedMutexGuard<Option<Opened>>;

/// What two processes must agree on, to hand this store over.
pub(super) fn describe() -> String {
    format!("SQLite in format {}", store::FORMAT)
}

/// One that `is_inherited` is only read until [`Opened::begin`].
pub(super) fn open(
    path: &Path,
    config: Arc<Config>,
    shards: usize,
    is_inherited: bool,
) -> Result<Opened, Error> {
    let disk = RealDisk::open(path).map_err(Error::io("open the disk's reserve"))?;
    let origin = std::time::Instant::now();
    let open = if is_inherited { Store::inherit } else { Store::open };
    let store = open(path, config, shards, u64::from_ne_bytes(os::random()), now(origin));
    Ok(Opened {
        store: store.map_err(|source| Error::Store { path: path.into(), source })?,
        path: path.into(),
        disk: Some(disk),
        is_inherited,
        origin,
    })
}

impl Opened {
    /// The last step of a start, whose own files may have needed the disk's reserve.
    pub(super) fn begin(mut self) -> Result<Self, Error> {
        if self.is_inherited {
            let path = self.path.clone();
            self.store.succeed().map_err(|source| Error::Store { path, source })?;
        }
        self.disk.take().into_iter().for_each(|disk| self.store.set_disk(Box::new(disk)));
        Ok(self)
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
            let Some(Opened { store, origin, .. }) = &mut *place else {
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
            for (shard, events) in store.execute(now(*origin), requests).into_iter().enumerate() {
                if !events.is_empty() {
                    deliver(shard, events);
                }
            }
            rest = store.next_deadline() - now(*origin).mono;
        }
    }
}

fn now(origin: std::time::Instant) -> Now {
    Now { mono: Instant::ORIGIN + origin.elapsed(), wall: os::wall_clock() }
}
