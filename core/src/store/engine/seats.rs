//! Leases, seats, and each room's version and size. See [`presence`](crate::store::presence).

use super::watchers::Topic;
use super::{Done, Engine, Tables, Transaction};
use crate::events::What;
use crate::id::SessionId;
use crate::name::Name;
use crate::presence::{Headcount, Member, Version};
use crate::rights::{Right, Rights};
use crate::store::presence::{Change, Lease, Move, Roll, Roster, Seating};
use crate::store::{Notice, Reply};

/// The `channel` of the seat that says that a session is online. No channel has this name.
const ONLINE: &str = "";
/// Seats that one step of the sweep removes.
const STEP: usize = 500;
/// Milliseconds without a sweep that mean that the store was away, and for which it then removes
/// no seat. Shards that could not reach it renew their leases in that time.
const RESPITE: u64 = 3000;

/// A session in a room, or online.
#[derive(Clone, Debug)]
pub struct Seat {
    /// The room, or nothing for being online.
    pub channel: Name,
    /// The session.
    pub member: Member,
}

/// What keeps a seat from going.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stay {
    /// This lease.
    Held(Lease),
    /// It lingers until then.
    Until(u64),
}

/// The seats that are asked for.
#[derive(Clone, Copy, Debug)]
pub enum Which<'a> {
    /// A session's.
    Of(SessionId),
    /// In this room, this user's.
    InRoom(&'a str, &'a str),
    /// Those that a lease holds.
    Under(Lease),
    /// Those whose time to linger is over.
    Due,
}

/// A lease as it is kept.
#[derive(Clone, Copy, Debug)]
pub struct Tenancy {
    /// The changes that were asked under it.
    pub changes: u64,
    /// When its seats go.
    pub expires: u64,
}

/// Keeps presence.
pub trait Seats: Transaction {
    /// The lease.
    fn lease(&mut self, lease: Lease) -> Done<Self, Option<Tenancy>>;

    /// Replaces it.
    fn put_lease(&mut self, lease: Lease, to: Option<Tenancy>) -> Done<Self>;

    /// A lease that has expired.
    fn expired_lease(&mut self) -> Done<Self, Option<Lease>>;

    /// At `most` so many seats.
    fn seats(&mut self, which: Which<'_>, most: usize) -> Done<Self, Vec<(Seat, Stay)>>;

    /// The user's seats in a room, counted up to `enough`.
    fn count_seats(&mut self, channel: &str, user: &str, enough: usize) -> Done<Self, u64>;

    /// Adds, changes or removes a seat, and says whether it was there.
    fn put_seat(&mut self, seat: &Seat, to: Option<Stay>) -> Done<Self, bool>;

    /// The session's seat in a room, if it has one.
    fn seat_in(&mut self, channel: &str, session: SessionId) -> Done<Self, Option<Seat>>;

    /// The room. One that is empty has the default.
    fn room(&mut self, channel: &str) -> Done<Self, (Version, Headcount)>;

    /// Replaces it. One that has no version is not kept.
    fn put_room(&mut self, channel: &str, version: Version, count: Headcount) -> Done<Self>;

    /// The room, with the members that are asked for.
    fn roster(&mut self, roll: &Roll) -> Done<Self, Roster>;
}

/// When seats may be swept, on the steady clock.
#[derive(Debug, Default)]
pub struct Vigil {
    last: Option<u64>,
    not_before: u64,
}

impl Vigil {
    /// Whether the sweep at `now` may remove seats. `was_away` is for a store that knows it was.
    pub fn allows_sweep(&mut self, now: u64, was_away: bool) -> bool {
        if self.last.replace(now).is_some_and(|last| now - last > RESPITE) || was_away {
            self.not_before = now + RESPITE;
        }
        now >= self.not_before
    }
}

impl<T: Tables> Engine<'_, T> {
    /// Removes seats whose time is over, and says whether there is more to do at once.
    pub fn expire_seats(&mut self) -> Done<T, bool> {
        let is_behind = self.unseat_all(Which::Due, STEP)? == STEP;
        let Some(lease) = self.tables.expired_lease()? else { return Ok(is_behind) };
        // Its shard must not renew it now, as if it still had all its seats.
        let spoiled = Tenancy { changes: u64::MAX, expires: self.time.steady };
        let has_more = self.unseat_all(Which::Under(lease), STEP)? == STEP;
        self.tables.put_lease(lease, has_more.then_some(spoiled)).map(|()| true)
    }

    pub(super) fn change_seats(&mut self, seating: &Seating) -> Done<T, Reply> {
        let &Seating { lease, changes, ref change } = seating;
        if self.tables.lease(lease)?.map_or(0, |it| it.changes) != changes {
            return Ok(Reply::Lapsed);
        }
        let changes = changes + u64::from(change.is_some());
        let expires = self.after(self.config.timeouts.lease_and_linger());
        self.tables.put_lease(lease, Some(Tenancy { changes, expires }))?;

        let Some((hold, change)) = change else { return Ok(Reply::Done) };
        let session = hold.session;
        let seat =
            |channel, user: &Name| Seat { channel, member: Member { user: user.clone(), session } };
        match change {
            _ if self.check(*hold)?.is_some() => {}
            Change::Online(user) => self.seat(seat(ONLINE.into(), user), lease)?,
            Change::Enter { channel, user } => self.seat(seat(channel.clone(), user), lease)?,
            Change::Leave(channel) => {
                if let Some(seat) = self.tables.seat_in(channel, session)? {
                    self.unseat(seat)?;
                }
            }
            Change::Away => self.let_seats_linger(session)?,
        }
        Ok(Reply::Done)
    }

    pub(super) fn retire(&mut self, lease: Lease) -> Done<T> {
        let Some(tenancy) = self.tables.lease(lease)? else { return Ok(()) };
        let expires = self.after(self.config.timeouts.linger());
        self.tables.put_lease(lease, Some(Tenancy { expires, ..tenancy }))
    }

    pub(super) fn let_seats_linger(&mut self, session: SessionId) -> Done<T> {
        if !self.config.keeps_seats() {
            return Ok(());
        }
        let until = Stay::Until(self.after(self.config.timeouts.linger()));
        for (seat, stay) in self.tables.seats(Which::Of(session), usize::MAX)? {
            if let Stay::Held(_) = stay {
                self.tables.put_seat(&seat, Some(until))?;
            }
        }
        Ok(())
    }

    pub(super) fn remove_seats(&mut self, session: SessionId) -> Done<T> {
        if self.config.keeps_seats() {
            self.unseat_all(Which::Of(session), usize::MAX)?;
        }
        Ok(())
    }

    /// The session has new `rights`. Its seats may be lingering, with no shard to see to them.
    pub(super) fn remove_forbidden_seats(
        &mut self,
        session: SessionId,
        rights: &Rights,
    ) -> Done<T> {
        if !self.config.channels.has_rooms() {
            return Ok(());
        }
        let seats = self.tables.seats(Which::Of(session), usize::MAX)?;
        let mut rooms = seats.into_iter().filter(|(seat, _)| *seat.channel != *ONLINE);
        rooms.try_for_each(|(seat, _)| self.review_seat(seat, rights))
    }

    /// The user's membership has changed. A seat that has a connection is left to its shard.
    pub(super) fn review_lingering_seats(&mut self, room: &str, user: &str) -> Done<T> {
        for (seat, stay) in self.tables.seats(Which::InRoom(room, user), usize::MAX)? {
            if let Stay::Until(_) = stay
                && let Some(session) = self.tables.session(seat.member.session)?
            {
                self.review_seat(seat, &session.terms.rights)?;
            }
        }
        Ok(())
    }

    /// The room, unless it is still at the version that is `known`.
    pub(super) fn roster_since(
        &mut self,
        channel: &Name,
        known: Option<Version>,
    ) -> Done<T, Option<Roster>> {
        let (version, count) = self.tables.room(channel)?;
        if known == Some(version) {
            return Ok(None);
        }
        let most = self.config.limits.presence_members;
        let limit = if count.sessions > most as u64 { 0 } else { most };
        self.tables
            .roster(&Roll { channel: channel.clone(), user: None, after: None, limit })
            .map(Some)
    }

    fn review_seat(&mut self, seat: Seat, rights: &Rights) -> Done<T> {
        let (user, room) = (&seat.member.user, &seat.channel);
        if !rights.allows(user, Right::Subscribe, room)
            && self.admitted(user, Right::Subscribe, room)?.is_none()
        {
            self.unseat(seat)?;
        }
        Ok(())
    }

    fn seat(&mut self, seat: Seat, lease: Lease) -> Done<T> {
        if !self.tables.put_seat(&seat, Some(Stay::Held(lease)))? {
            self.note_move(seat, true)?;
        }
        Ok(())
    }

    /// Gives the number that went.
    fn unseat_all(&mut self, which: Which<'_>, most: usize) -> Done<T, usize> {
        let seats = self.tables.seats(which, most)?;
        let count = seats.len();
        // One by one, since each is told of with the size that it leaves.
        seats.into_iter().try_for_each(|(seat, _)| self.unseat(seat)).map(|()| count)
    }

    fn unseat(&mut self, seat: Seat) -> Done<T> {
        if self.tables.put_seat(&seat, None)? {
            self.note_move(seat, false)?;
        }
        Ok(())
    }

    /// The seat has just been added or removed.
    fn note_move(&mut self, Seat { channel, member }: Seat, joined: bool) -> Done<T> {
        if *channel == *ONLINE {
            let sessions_online = self.tables.count_seats(ONLINE, &member.user, usize::MAX)?;
            let what = match joined {
                true => What::Online { sessions_online },
                false => What::Offline { sessions_online },
            };
            return self.emit(&member.user, member.session, what);
        }

        // For a room it only matters whether this is the user's one seat.
        let seats = self.tables.count_seats(&channel, &member.user, 2)?;
        let (before, Headcount { users, sessions }) = self.tables.room(&channel)?;
        let count = match joined {
            true => Headcount { users: users + u64::from(seats == 1), sessions: sessions + 1 },
            false => Headcount {
                users: users.saturating_sub(u64::from(seats == 0)),
                sessions: sessions.saturating_sub(1),
            },
        };
        let version = self.tables.serial(before.map_or(0, |it| it.get()));
        self.tables.put_room(&channel, (count.sessions > 0).then_some(version), count)?;
        self.tables.tell(Topic::Channel(&channel.clone()), || {
            Notice::Moved(Box::new(Move { channel, before, version, count, member, joined }))
        });
        Ok(())
    }
}
