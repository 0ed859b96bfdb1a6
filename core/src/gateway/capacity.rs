//! How many connections a process takes. This one count is all that its shards share.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::config::Config;

/// The connection cap, and the descriptors that are left for handshakes.
#[derive(Debug)]
pub struct Capacity {
    seats: usize,
    /// Descriptors for the client port, so that the store and the HTTP API always find one.
    sockets: usize,
    shards: usize,
    seated: AtomicUsize,
}

/// `limits.connections` asks for more than the process may open.
#[derive(Debug, thiserror::Error)]
#[error(
    "`limits.connections` is {wanted}, but the limit of {open_files} open files leaves room for \
     {most}; raise that limit (`ulimit -n`, or `LimitNOFILE` under systemd) or lower the setting"
)]
pub struct TooFewFiles {
    wanted: usize,
    open_files: usize,
    most: usize,
}

impl Capacity {
    /// For so many `shards` in a process that may have so many `open_files`.
    pub fn new(config: &Config, shards: usize, open_files: usize) -> Result<Self, TooFewFiles> {
        // A shard has a few descriptors of its own, and accepted streams that wait for it.
        let posts: usize = config.webhooks.iter().map(|it| it.concurrency.min(open_files)).sum();
        let reserved = (64 + 72 * shards + posts + open_files / 128).min(open_files / 3);
        let sockets = open_files - reserved;
        let most = sockets - (open_files / 64).max(16).min(sockets / 2);
        match config.limits.connections.map_or(most, |wanted| wanted.get() as usize) {
            wanted if wanted > most => Err(TooFewFiles { wanted, open_files, most }),
            seats => Ok(Self { seats, sockets, shards, seated: AtomicUsize::new(0) }),
        }
    }

    /// For one shard that descriptors do not limit.
    pub(super) fn of(config: &Config) -> Self {
        let seats = config.limits.connections.map_or(usize::MAX, |most| most.get() as usize);
        Self { seats, sockets: usize::MAX, shards: 1, seated: AtomicUsize::new(0) }
    }

    /// The most connections that may have a session at once.
    pub fn connections(&self) -> usize {
        self.seats
    }

    pub(super) fn take_seat(&self) -> bool {
        let take = |seated| (seated < self.seats).then_some(seated + 1);
        self.seated.fetch_update(Relaxed, Relaxed, take).is_ok()
    }

    pub(super) fn leave_seat(&self) {
        self.seated.fetch_sub(1, Relaxed);
    }

    /// One shard's part of the descriptors that no seated connection has.
    pub(super) fn standing_room(&self) -> usize {
        (self.sockets - self.seated.load(Relaxed)).div_ceil(self.shards)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_cap_leaves_descriptors_for_handshakes_and_for_the_rest() {
        for (files, shards, least) in [(64, 1, 20), (1024, 64, 600), (20_000, 2, 19_000)] {
            let capacity = Capacity::new(&Config::default(), shards, files).unwrap();
            let seated = std::iter::repeat_with(|| capacity.take_seat()).take_while(|&it| it);
            assert_eq!(seated.count(), capacity.connections());
            assert!(capacity.connections() >= least && capacity.standing_room() > 0);
            assert!(capacity.sockets + 20 <= files);
        }
    }
}
