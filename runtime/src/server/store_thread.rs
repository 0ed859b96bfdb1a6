//! The store's thread. Whatever the shards asked while it was syncing goes into its next commit.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};

use moorline_core::config::Config;
use moorline_core::store::{Event, Request};
use moorline_core::time::{Instant, Now};

use super::disk::RealDisk;

use crate::store::{ShardId, Store};
use crate::{Error, os};

/// A transaction takes no more batches once it has this many requests, so that the first of them
/// is not kept waiting by a storm behind it.
const REQUESTS_PER_COMMIT: usize = 1024;

pub(super) struct Opened {
    store: Store,
    disk: RealDisk,
    origin: std::time::Instant,
}

pub(super) fn open(path: &Path, config: Arc<Config>, shards: usize) -> Result<Opened, Error> {
    let disk = RealDisk::open(path).map_err(Error::io("open the disk's reserve"))?;
    let origin = std::time::Instant::now();
    let store = Store::open(path, config, shards, u64::from_ne_bytes(os::random()), now(origin));
    Ok(Opened {
        store: store.map_err(|source| Error::Store { path: path.into(), source })?,
        disk,
        origin,
    })
}

impl Opened {
    /// Serves until every shard has dropped its sender. `deliver` passes one its events.
    pub(super) fn serve(
        mut self,
        batches: &Receiver<(ShardId, Vec<Request>)>,
        deliver: impl Fn(ShardId, Vec<Event>),
    ) {
        // Not before now, since the start's own files may have needed the reserve.
        self.store.set_disk(Box::new(self.disk));
        loop {
            let first =
                match batches.recv_timeout(self.store.next_deadline() - now(self.origin).mono) {
                    Err(RecvTimeoutError::Disconnected) => return,
                    batch => batch.ok(),
                };
            let mut requests = Vec::new();
            for (shard, batch) in first.into_iter().chain(batches.try_iter()) {
                requests.extend(batch.into_iter().map(|request| (shard, request)));
                if requests.len() >= REQUESTS_PER_COMMIT {
                    break;
                }
            }
            for (shard, events) in
                self.store.execute(now(self.origin), requests).into_iter().enumerate()
            {
                if !events.is_empty() {
                    deliver(shard, events);
                }
            }
        }
    }
}

fn now(origin: std::time::Instant) -> Now {
    Now { mono: Instant::ORIGIN + origin.elapsed(), wall: os::wall_clock() }
}
