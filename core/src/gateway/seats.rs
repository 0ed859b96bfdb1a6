//! Tells the store which sessions are online here and in which rooms, under this shard's lease.
//!
//! No request is ever repeated. Whatever goes wrong, the store answers a later one with `Lapsed`;
//! the shard then takes a new lease and enters all its seats again, and those that it no longer
//! has go with the old one. With no room and no `online` or `offline` event, nothing is asked.

use rand::Rng;

use super::conn::{ConnId, Session};
use super::link::Purpose;
use super::subscribe::SubKey;
use super::{Gateway, audit};
use crate::name::Name;
use crate::store::presence::{Change, Lease, Seating};
use crate::store::{Hold, Reply, Request};
use crate::time::Instant;

/// Seats that are entered again in one round trip, so that commits do not wait behind them all.
const REENTRIES: usize = 512;

#[derive(Debug, Default)]
pub(super) struct Seats {
    /// There is none until it is first needed.
    lease: Option<Lease>,
    /// The changes asked under it.
    changes: u64,
    renew_at: Instant,
    /// Renewals that are with the store.
    renewing: u32,
    /// Connections whose seats are still under a lease that has lapsed.
    to_reenter: Vec<ConnId>,
}

/// A [`Seating`] that is with the store.
#[derive(Debug)]
pub(super) struct Asked {
    lease: Lease,
    then: Then,
}

/// What its reply lets go on.
#[derive(Debug)]
enum Then {
    Nothing,
    Renewed,
    /// It counts among the connection's requests, which bounds what a client can queue.
    Left(ConnId),
    /// The same, and the subscription may now see the room, with itself in it.
    Entered(ConnId, SubKey),
}

impl Gateway {
    /// The connection has been welcomed.
    pub(super) fn go_online(&mut self, id: ConnId) {
        if self.config.events.tracks_connections() {
            let Session { hold, user, .. } = self.conns.open(id);
            let change = (*hold, Change::Online(user.clone()));
            self.ask_under_lease(Some(change), Then::Nothing);
        }
    }

    /// The subscription to a room has started, so its session has the right to be there.
    pub(super) fn take_seat(&mut self, key: SubKey) {
        let (id, channel) = (self.subs[key as usize].conn, self.subs[key as usize].channel);
        let change = self.entry(id, self.channels[channel].name.clone());
        self.conns.open(id).requests += 1;
        self.ask_under_lease(Some(change), Then::Entered(id, key));
        self.open_room(key);
    }

    fn entry(&mut self, id: ConnId, channel: Name) -> (Hold, Change) {
        let session = self.conns.open(id);
        (session.hold, Change::Enter { channel, user: session.user.clone() })
    }

    /// The connection has no subscription to the channel now. A seat may linger from an earlier one.
    pub(super) fn leave_seat(&mut self, id: ConnId, channel: &str) {
        if self.config.channels.is_room(channel) {
            let session = self.conns.open(id);
            session.requests += 1;
            let change = (session.hold, Change::Leave(channel.into()));
            self.ask_under_lease(Some(change), Then::Left(id));
        }
    }

    /// The session's connection is ending.
    pub(super) fn go_away(&mut self, session: &Session) {
        if !self.config.keeps_seats() {
            return;
        }
        let rooms = self.rooms_among(session.subs.iter().map(|&(_, sub)| sub));
        if self.config.events.tracks_connections() || !rooms.is_empty() {
            self.ask_under_lease(Some((session.hold, Change::Away)), Then::Nothing);
        }
        if session.rights_end <= self.now.mono {
            for room in rooms {
                self.ask_under_lease(Some((session.hold, Change::Leave(room))), Then::Nothing);
            }
        }
    }

    fn rooms_among(&self, subs: impl Iterator<Item = SubKey>) -> Vec<Name> {
        let names = subs.map(|sub| &self.channels[self.subs[sub as usize].channel].name);
        names.filter(|name| self.config.channels.is_room(name)).cloned().collect()
    }

    /// Lets every seat under the lease linger, with one request.
    pub(super) fn retire_lease(&mut self) {
        if let Some(lease) = self.seats.lease.take() {
            self.seats.changes = 0;
            self.link.ask(Request::Retire(lease), Purpose::Nothing);
        }
    }

    /// Leaves the lease to run out.
    pub(super) fn abandon_lease(&mut self) {
        self.seats.lease = None;
    }

    pub(super) fn renew_lease_if_due(&mut self) {
        let Seats { lease, renewing, renew_at, .. } = self.seats;
        // The next tick would be late.
        if lease.is_some() && renewing == 0 && renew_at < self.now.mono + audit::TICK {
            self.renew_lease();
        }
    }

    fn renew_lease(&mut self) {
        self.seats.renewing += 1;
        self.seats.renew_at = self.now.mono + self.config.timeouts.lease / 3;
        self.ask_under_lease(None, Then::Renewed);
    }

    fn ask_under_lease(&mut self, change: Option<(Hold, Change)>, then: Then) {
        if self.stopping {
            return;
        }
        let lease = *self.seats.lease.get_or_insert_with(|| Lease(self.rng.next_u64()));
        let changes = self.seats.changes;
        self.seats.changes += u64::from(change.is_some());
        let request = Request::Seat(Seating { lease, changes, change });
        self.link.ask(request, Purpose::Seat(Asked { lease, then }));
    }

    pub(super) fn on_seated(&mut self, asked: Asked, reply: &Reply) {
        let Asked { lease, then } = asked;
        match reply {
            _ if self.seats.lease != Some(lease) => {}
            Reply::Lapsed => {
                self.counters.lapses += 1;
                self.retire_lease();
                self.reenter_all();
            }
            // The next renewal shows whether it was carried out.
            Reply::Failed => self.seats.renew_at = self.now.mono,
            _ if matches!(then, Then::Renewed) => self.reenter(),
            _ => {}
        }
        match then {
            Then::Nothing => {}
            Then::Renewed => self.seats.renewing -= 1,
            Then::Left(id) | Then::Entered(id, _) => {
                let Some(session) = self.conns.session(id) else { return };
                session.requests -= 1;
                self.unpark(id);
                if let Then::Entered(_, key) = then {
                    self.admit_to_room(key);
                }
            }
        }
    }

    pub(super) fn reenter_all(&mut self) {
        self.seats.to_reenter = self.conns.ids();
        self.reenter();
    }

    /// Enters some seats under the new lease. The renewal behind them brings the next turn.
    pub(super) fn reenter(&mut self) {
        if self.is_paused() || self.stopping {
            return;
        }
        if self.seats.to_reenter.is_empty() {
            self.seats.to_reenter = Vec::new();
            return;
        }
        let enough = self.link.awaited() + REENTRIES;
        while self.link.awaited() < enough
            && let Some(id) = self.seats.to_reenter.pop()
        {
            let Some(session) = self.conns.session(id) else { continue };
            let subs = session.subs.clone().into_iter().map(|(_, sub)| sub);
            self.go_online(id);
            for room in self.rooms_among(subs.filter(|&sub| self.is_in_room(sub))) {
                let change = self.entry(id, room);
                self.ask_under_lease(Some(change), Then::Nothing);
            }
        }
        self.renew_lease();
    }
}
