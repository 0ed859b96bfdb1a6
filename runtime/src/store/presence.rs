//! Leases, seats, and each room's version and size.

use moorline_core::id::{MessageId, SessionId};
use moorline_core::presence::{Headcount, Member, Version};
use moorline_core::store::engine::seats::{Seat, Seats, Stay, Tenancy, Which};
use moorline_core::store::presence::{Lease, Roll, Roster};
use rusqlite::{Params, Row};

use super::{Result, Store, db};

impl Seats for Store {
    fn lease(&mut self, lease: Lease) -> Result<Option<Tenancy>> {
        self.db.one("SELECT changes, expires FROM leases WHERE id = ?", [lease.0 as i64], |row| {
            Ok(Tenancy { changes: db::unsigned(row, 0)?, expires: db::unsigned(row, 1)? })
        })
    }

    fn put_lease(&mut self, lease: Lease, to: Option<Tenancy>) -> Result<()> {
        let Some(Tenancy { changes, expires }) = to else {
            return self.db.run("DELETE FROM leases WHERE id = ?", [lease.0 as i64]).map(drop);
        };
        let row = [lease.0, changes, expires].map(|number| number as i64);
        self.db.run("REPLACE INTO leases VALUES (?, ?, ?)", row).map(drop)
    }

    fn expired_lease(&mut self) -> Result<Option<Lease>> {
        let sql = "SELECT id FROM leases WHERE expires <= ? LIMIT 1";
        self.db.one(sql, [self.steady()], |row| db::unsigned(row, 0).map(Lease))
    }

    fn seats(&mut self, which: Which<'_>, most: usize) -> Result<Vec<(Seat, Stay)>> {
        let most = most as i64;
        match which {
            Which::Of(session) => self.seats_where("session = ?", (session.0, most)),
            Which::InRoom(room, user) => {
                self.seats_where("channel = ? AND user = ?", (room, user, most))
            }
            Which::Under(lease) => self.seats_where("lease = ?", [lease.0 as i64, most]),
            Which::Due => self.seats_where("expires <= ?", [self.steady(), most]),
        }
    }

    fn count_seats(&mut self, channel: &str, user: &str, enough: usize) -> Result<u64> {
        let sql =
            "SELECT count(*) FROM (SELECT 1 FROM seats WHERE channel = ? AND user = ? LIMIT ?)";
        let count = self.db.one(sql, (channel, user, enough as i64), |row| db::unsigned(row, 0))?;
        Ok(count.unwrap_or(0))
    }

    fn put_seat(&mut self, Seat { channel, member }: &Seat, to: Option<Stay>) -> Result<bool> {
        let (lease, expires) = match to {
            Some(Stay::Held(lease)) => (Some(lease.0 as i64), None),
            Some(Stay::Until(time)) => (None, Some(time as i64)),
            None => {
                let sql = "DELETE FROM seats WHERE channel = ? AND user = ? AND session = ?";
                return Ok(self.db.run(sql, (channel, &member.user, member.session.0))? > 0);
            }
        };
        let row = (channel, &member.user, member.session.0, lease, expires);
        let sql = "UPDATE seats SET lease = ?4, expires = ?5
                   WHERE channel = ?1 AND user = ?2 AND session = ?3";
        let was_there = self.db.run(sql, row)? > 0;
        if !was_there {
            self.db.run("INSERT INTO seats VALUES (?, ?, ?, ?, ?)", row)?;
        }
        Ok(was_there)
    }

    fn seat_in(&mut self, channel: &str, session: SessionId) -> Result<Option<Seat>> {
        let mut seats = self.seats_where("session = ? AND channel = ?", (session.0, channel, 1))?;
        Ok(seats.pop().map(|(seat, _)| seat))
    }

    fn room(&mut self, channel: &str) -> Result<(Version, Headcount)> {
        let sql = "SELECT version, users, sessions FROM rooms WHERE channel = ?";
        let room = self.db.one(sql, [channel], |row| {
            let count = Headcount { users: db::unsigned(row, 1)?, sessions: db::unsigned(row, 2)? };
            Ok((MessageId::new(db::unsigned(row, 0)?), count))
        })?;
        Ok(room.unwrap_or_default())
    }

    fn put_room(&mut self, channel: &str, version: Version, count: Headcount) -> Result<()> {
        let Some(version) = version else {
            return self.db.run("DELETE FROM rooms WHERE channel = ?", [channel]).map(drop);
        };
        let row = (channel, version.get() as i64, count.users as i64, count.sessions as i64);
        self.db.run("REPLACE INTO rooms VALUES (?, ?, ?, ?)", row).map(drop)
    }

    fn roster(&mut self, roll: &Roll) -> Result<Roster> {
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
}

impl Store {
    /// The last of `params` is the most to give.
    fn seats_where(&self, which: &str, params: impl Params) -> Result<Vec<(Seat, Stay)>> {
        let sql = format!(
            "SELECT user, session, channel, lease, expires FROM seats WHERE {which} LIMIT ?"
        );
        self.db.all(&sql, params, |row| {
            let stay = match row.get::<_, Option<i64>>(3)? {
                Some(lease) => Stay::Held(Lease(lease as u64)),
                None => Stay::Until(db::unsigned(row, 4)?),
            };
            Ok((Seat { channel: row.get(2)?, member: member(row)? }, stay))
        })
    }
}

fn member(row: &Row<'_>) -> rusqlite::Result<Member> {
    Ok(Member { user: row.get(0)?, session: SessionId(row.get(1)?) })
}
