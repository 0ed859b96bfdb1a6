//! Leases, seats, and each room's version and size. See `moorline_core::store::presence`.

use moorline_core::events::What;
use moorline_core::id::{MessageId, SessionId};
use moorline_core::name::Name;
use moorline_core::presence::{Headcount, Member, Version};
use moorline_core::rights::{Right, Rights};
use moorline_core::store::presence::{Change, Lease, Move, Roll, Roster, Seating};
use moorline_core::store::{Notice, Reply};
use rusqlite::Params;

use super::{Result, Store, db};

/// The `channel` of the seat that says that a session is online. No channel has this name.
const ONLINE: &str = "";
/// Seats that one step of the sweep removes.
const STEP: usize = 500;
/// Milliseconds without a sweep that mean that the store was away, and for which it then removes
/// no seat. Shards that could not reach it renew their leases in that time.
const RESPITE: u64 = 3000;

/// When seats may be swept, on the steady clock.
#[derive(Debug, Default)]
pub(super) struct Vigil {
    last: Option<u64>,
    not_before: u64,
}

impl Store {
    pub(super) fn change_seats(&mut self, seating: Seating) -> Result<Reply> {
        let (lease, changes) = (seating.lease.0 as i64, seating.changes as i64);
        let sql = "SELECT changes FROM leases WHERE id = ?";
        if self.db.one(sql, [lease], |row| row.get(0))?.unwrap_or(0) != changes {
            return Ok(Reply::Lapsed);
        }
        let expires = self.after(self.config.timeouts.lease_and_linger());
        let row = (lease, changes + i64::from(seating.change.is_some()), expires);
        self.db.run("REPLACE INTO leases VALUES (?, ?, ?)", row)?;

        let Some((hold, change)) = seating.change else { return Ok(Reply::Done) };
        let session = hold.session;
        match change {
            _ if self.check(hold)?.is_some() => {}
            Change::Online(user) => self.seat(ONLINE.into(), Member { user, session }, lease)?,
            Change::Enter { channel, user } => {
                self.seat(channel, Member { user, session }, lease)?
            }
            Change::Leave(channel) => self.remove_seat(session, &channel)?,
            Change::Away => self.let_seats_linger(session)?,
        }
        Ok(Reply::Done)
    }

    pub(super) fn retire(&mut self, lease: Lease) -> Result<Reply> {
        let row = (self.after(self.config.timeouts.linger()), lease.0 as i64);
        self.db.run("UPDATE leases SET expires = ? WHERE id = ?", row).map(|_| Reply::Done)
    }

    pub(super) fn let_seats_linger(&mut self, session: SessionId) -> Result<()> {
        if self.config.keeps_seats() {
            let sql = "UPDATE seats SET lease = NULL, expires = ?
                       WHERE session = ? AND lease IS NOT NULL";
            self.db.run(sql, (self.after(self.config.timeouts.linger()), session.0))?;
        }
        Ok(())
    }

    fn seat(&mut self, channel: Name, member: Member, lease: i64) -> Result<()> {
        let row = (&channel, &member.user, member.session.0, lease);
        let sql = "UPDATE seats SET lease = ?4, expires = NULL
                   WHERE channel = ?1 AND user = ?2 AND session = ?3";
        if self.db.run(sql, row)? == 0 {
            self.db.run("INSERT INTO seats VALUES (?, ?, ?, ?, NULL)", row)?;
            self.note_move(channel, member, true)?;
        }
        Ok(())
    }

    pub(super) fn remove_seat(&mut self, session: SessionId, channel: &str) -> Result<()> {
        self.unseat("WHERE session = ? AND channel = ?", (session.0, channel)).map(drop)
    }

    pub(super) fn remove_seats(&mut self, session: SessionId) -> Result<()> {
        if self.config.keeps_seats() {
            self.unseat("WHERE session = ?", [session.0])?;
        }
        Ok(())
    }

    /// The session has new `rights`. Its seats may be lingering, with no shard to see to them.
    pub(super) fn remove_forbidden_seats(
        &mut self,
        session: SessionId,
        user: &str,
        rights: &Rights,
    ) -> Result<()> {
        if !self.config.channels.has_rooms() {
            return Ok(());
        }
        let sql = "SELECT channel FROM seats WHERE session = ? AND channel != ?";
        for room in self.db.all(sql, (session.0, ONLINE), |row| row.get::<_, Name>(0))? {
            self.review_seat(session, user, rights, &room)?;
        }
        Ok(())
    }

    /// The user's membership has changed. A seat that has a connection is left to its shard.
    pub(super) fn review_lingering_seats(&mut self, room: &str, user: &str) -> Result<()> {
        let sql = "SELECT session, rights FROM seats JOIN sessions ON sessions.id = session
                   WHERE channel = ? AND seats.user = ? AND lease IS NULL";
        for (session, rights) in
            self.db.all(sql, (room, user), |row| Ok((row.get(0)?, row.get(1)?)))?
        {
            self.review_seat(SessionId(session), user, &Rights::from_stored(rights), room)?;
        }
        Ok(())
    }

    fn review_seat(
        &mut self,
        session: SessionId,
        user: &str,
        rights: &Rights,
        room: &str,
    ) -> Result<()> {
        if !rights.allows(user, Right::Subscribe, room)
            && self.admitted(user, Right::Subscribe, room)?.is_none()
        {
            self.remove_seat(session, room)?;
        }
        Ok(())
    }

    /// Removes the seats that the clause `which` finds, and gives their number.
    fn unseat(&mut self, which: &str, params: impl Params) -> Result<usize> {
        let sql = format!("SELECT user, session, channel FROM seats {which}");
        let seats = self.db.all(&sql, params, |row| Ok((member(row)?, row.get::<_, Name>(2)?)))?;
        let count = seats.len();
        // One by one, since each is told of with the size that it leaves.
        for (member, channel) in seats {
            let sql = "DELETE FROM seats WHERE channel = ? AND user = ? AND session = ?";
            self.db.run(sql, (&channel, &member.user, member.session.0))?;
            self.note_move(channel, member, false)?;
        }
        Ok(count)
    }

    /// The member's seat has just been added or removed.
    fn note_move(&mut self, channel: Name, member: Member, joined: bool) -> Result<()> {
        let sql =
            "SELECT count(*) FROM (SELECT 1 FROM seats WHERE channel = ? AND user = ? LIMIT ?)";
        // For a room it only matters whether this is the user's one seat.
        let enough = if *channel == *ONLINE { i64::MAX } else { 2 };
        let seats =
            self.db.one(sql, (&channel, &member.user, enough), |row| db::unsigned(row, 0))?;
        let seats = seats.unwrap_or(0);
        if *channel == *ONLINE {
            let what = match joined {
                true => What::Online { sessions_online: seats },
                false => What::Offline { sessions_online: seats },
            };
            return self.emit(&member.user, member.session, what);
        }

        let (before, Headcount { users, sessions }) = self.room(&channel)?;
        let count = match joined {
            true => Headcount { users: users + u64::from(seats == 1), sessions: sessions + 1 },
            false => Headcount { users: users - u64::from(seats == 0), sessions: sessions - 1 },
        };
        let version = self.ids.next(self.time.wall);
        if count.sessions == 0 {
            self.db.run("DELETE FROM rooms WHERE channel = ?", [&channel])?;
        } else {
            let row = (&channel, version.get() as i64, count.users as i64, count.sessions as i64);
            self.db.run("REPLACE INTO rooms VALUES (?, ?, ?, ?)", row)?;
        }
        self.watchers.tell(&channel.clone(), || {
            Notice::Moved(Box::new(Move { channel, before, version, count, member, joined }))
        });
        Ok(())
    }

    fn room(&self, channel: &str) -> Result<(Version, Headcount)> {
        let sql = "SELECT version, users, sessions FROM rooms WHERE channel = ?";
        let room = self.db.one(sql, [channel], |row| {
            let count = Headcount { users: db::unsigned(row, 1)?, sessions: db::unsigned(row, 2)? };
            Ok((MessageId::new(db::unsigned(row, 0)?), count))
        })?;
        Ok(room.unwrap_or_default())
    }

    /// The room, unless it is still at the version that is `known`.
    pub(super) fn roster_since(
        &self,
        channel: Name,
        known: Option<Version>,
    ) -> Result<Option<Roster>> {
        let ((version, count), most) = (self.room(&channel)?, self.config.limits.presence_members);
        if known == Some(version) {
            return Ok(None);
        }
        let limit = if count.sessions > most as u64 { 0 } else { most };
        self.roster(&Roll { channel, user: None, after: None, limit }).map(Some)
    }

    pub(super) fn roster(&self, roll: &Roll) -> Result<Roster> {
        let (version, count) = self.room(&roll.channel)?;
        // One user is asked for as a range. With `user = ?` beside a range, SQLite reads the whole room.
        let whose = if roll.user.is_some() { "user <= ?2" } else { "?2 IS NULL" };
        let sql = format!(
            "SELECT user, session FROM seats
             WHERE channel = ?1 AND {whose} AND (user, session) > (?3, ?4)
             ORDER BY user, session LIMIT ?5"
        );
        let first = (roll.user.as_deref().unwrap_or_default(), &[][..]);
        let after = roll.after.as_ref().map_or(first, |it| first.max((&it.user, &it.session.0)));
        let asked = (&roll.channel, &roll.user, after.0, after.1, roll.limit as i64);
        Ok(Roster { version, count, members: self.db.all(&sql, asked, member)? })
    }

    /// Removes seats whose time is over, and says whether there is more to do at once.
    pub(super) fn expire_seats(&mut self) -> Result<bool> {
        let now = self.time.steady;
        if self.vigil.last.replace(now).is_some_and(|last| now - last > RESPITE) || self.failing {
            self.vigil.not_before = now + RESPITE;
        }
        if now < self.vigil.not_before {
            return Ok(false);
        }
        let (now, step) = (self.steady(), STEP as i64);
        let is_behind = self.unseat("WHERE expires <= ? LIMIT ?", [now, step])? == STEP;
        let sql = "SELECT id FROM leases WHERE expires <= ? LIMIT 1";
        let Some(lease) = self.db.one(sql, [now], |row| row.get::<_, i64>(0))? else {
            return Ok(is_behind);
        };
        let sql = match self.unseat("WHERE lease = ? LIMIT ?", [lease, step])? {
            // Its shard must not renew it now, as if it still had all its seats.
            STEP => "UPDATE leases SET changes = -1 WHERE id = ?",
            _ => "DELETE FROM leases WHERE id = ?",
        };
        self.db.run(sql, [lease]).map(|_| true)
    }
}

fn member(row: &rusqlite::Row<'_>) -> rusqlite::Result<Member> {
    Ok(Member { user: row.get(0)?, session: SessionId(row.get(1)?) })
}
