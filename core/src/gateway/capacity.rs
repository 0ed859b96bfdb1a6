//! How many connections a process takes, and whether any of its shards finds the store ailing.
//! These counts are all that its shards share.

use std::sync::Arc;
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
    /// The shards whose breaker is open.
    ailing: AtomicUsize,
    api: Api,
}

/// The HTTP API has descriptors of its own, and borrows more from seats that are empty.
#[derive(Debug, Default)]
struct Api {
    most: usize,
    own: usize,
    /// The descriptors that seats and borrowers have between them.
    shared: usize,
    open: AtomicUsize,
}

/// A connection's place on the HTTP API, which is free again once this is dropped.
#[derive(Debug)]
pub struct ApiSeat(Arc<Capacity>);

impl Drop for ApiSeat {
    fn drop(&mut self) {
        self.0.api.open.fetch_sub(1, Relaxed);
    }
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
        let own = (reserved / 8).min(32) + open_files / 128;
        let api = Api {
            most: config.limits.api_connections.min(own + most / 4),
            own,
            shared: most,
            open: AtomicUsize::new(0),
        };
        match config.limits.connections.map_or(most, |wanted| wanted.get() as usize) {
            wanted if wanted > most => Err(TooFewFiles { wanted, open_files, most }),
            seats => Ok(Self { seats, sockets, shards, seated: 0.into(), ailing: 0.into(), api }),
        }
    }

    /// For one shard that descriptors do not limit.
    pub(super) fn of(config: &Config) -> Self {
        let seats = config.limits.connections.map_or(usize::MAX, |most| most.get() as usize);
        let api = Api { shared: usize::MAX, ..Api::default() };
        Self { seats, sockets: usize::MAX, shards: 1, seated: 0.into(), ailing: 0.into(), api }
    }

    /// The most connections that may have a session at once.
    pub fn connections(&self) -> usize {
        self.seats
    }

    /// The most that may be open in any stage.
    pub fn sockets(&self) -> usize {
        self.sockets
    }

    /// A place for one more connection to the HTTP API, if there is any.
    pub fn take_api_seat(self: &Arc<Self>) -> Option<ApiSeat> {
        let empty = self.api.shared.saturating_sub(self.seated.load(Relaxed));
        let most = self.api.most.min(self.api.own.saturating_add(empty));
        let take = |open| (open < most).then_some(open + 1);
        self.api.open.fetch_update(Relaxed, Relaxed, take).ok().map(|_| ApiSeat(self.clone()))
    }

    fn lent(&self) -> usize {
        self.api.open.load(Relaxed).saturating_sub(self.api.own)
    }

    pub(super) fn take_seat(&self) -> bool {
        let seats = self.seats.min(self.api.shared - self.lent());
        let take = |seated| (seated < seats).then_some(seated + 1);
        self.seated.fetch_update(Relaxed, Relaxed, take).is_ok()
    }

    /// For a connection that another process has admitted, and that stays even above the cap.
    pub(super) fn add_seat(&self) {
        self.seated.fetch_add(1, Relaxed);
    }

    pub(super) fn leave_seat(&self) {
        self.seated.fetch_sub(1, Relaxed);
    }

    pub(super) fn add_ailing(&self) {
        self.ailing.fetch_add(1, Relaxed);
    }

    pub(super) fn remove_ailing(&self) {
        self.ailing.fetch_sub(1, Relaxed);
    }

    pub(super) fn is_any_ailing(&self) -> bool {
        self.ailing.load(Relaxed) > 0
    }

    /// One shard's part of the descriptors that no seated connection has.
    pub(super) fn standing_room(&self) -> usize {
        self.sockets.saturating_sub(self.seated.load(Relaxed) + self.lent()).div_ceil(self.shards)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_api_borrows_only_empty_seats_and_keeps_its_own_when_there_are_none() {
        let capacity = Arc::new(Capacity::new(&Config::default(), 2, 20_000).unwrap());
        let fill = || std::iter::repeat_with(|| capacity.take_seat()).take_while(|&it| it).count();
        let fill_api = || std::iter::from_fn(|| capacity.take_api_seat()).collect::<Vec<_>>();
        let callers = fill_api();
        assert_eq!(callers.len(), 4096);
        let seated = fill();
        assert_eq!(seated + callers.len(), capacity.connections() + capacity.api.own);
        drop(callers);
        assert_eq!(seated + fill(), capacity.connections());
        assert_eq!(fill_api().len(), 188);
    }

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
