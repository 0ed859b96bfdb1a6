//! Cursors. They live as long as their channel's row.

use moorline_core::name::Name;
use moorline_core::position::Position;
use moorline_core::store::Cursor;
use moorline_core::store::engine::cursors::Cursors;
use moorline_core::store::receipt::Inquiry;

use super::{Result, Store, db};

impl Cursors for Store {
    fn cursor(&mut self, channel: &str, cursor: &Cursor) -> Result<Option<Position>> {
        let sql = "SELECT at, at_id FROM cursors WHERE channel = ? AND user = ? AND name = ?";
        self.db.one(sql, key(channel, cursor), |row| db::position(row, 0))
    }

    fn put_cursor(&mut self, channel: &str, cursor: &Cursor, to: Position) -> Result<()> {
        let log = self.log(channel)?;
        let log = &mut self.logs.all[log];
        if log.summary.head == Position::START {
            log.summary.touched = self.time.steady;
            log.write(&self.db)?;
        }
        let ((channel, user, name), (offset, id)) = (key(channel, cursor), db::columns(to));
        // `OR ROLLBACK` is for speed, as with sessions.
        let sql = "INSERT OR ROLLBACK INTO cursors VALUES (?1, ?2, ?3, ?4, ?5)
                   ON CONFLICT DO UPDATE SET at = ?4, at_id = ?5";
        self.db.run(sql, (channel, user, name, offset, id)).map(drop)
    }

    fn delete_cursor(&mut self, channel: &str, cursor: &Cursor) -> Result<()> {
        let sql = "DELETE FROM cursors WHERE channel = ? AND user = ? AND name = ?";
        self.db.run(sql, key(channel, cursor)).map(drop)
    }

    fn count_cursors(&mut self, user: &str) -> Result<u64> {
        let sql = "SELECT cursors FROM holdings WHERE user = ?";
        Ok(self.db.one(sql, [user], |row| db::unsigned(row, 0))?.unwrap_or(0))
    }

    fn cursors_in(&mut self, channel: &str) -> Result<Vec<(Cursor, Position)>> {
        let sql = "SELECT user, name, at, at_id FROM cursors WHERE channel = ? ORDER BY user, name";
        self.db.all(sql, [channel], placed)
    }

    fn cursors_of(&mut self, user: &str) -> Result<Vec<(Name, Name, Position)>> {
        let sql =
            "SELECT channel, name, at, at_id FROM cursors WHERE user = ? ORDER BY channel, name";
        self.db.all(sql, [user], |row| Ok((row.get(0)?, row.get(1)?, db::position(row, 2)?)))
    }

    fn next_reaching(
        &mut self,
        inquiry: &Inquiry,
        passed: Option<&Cursor>,
    ) -> Result<Option<(Cursor, Position)>> {
        let Inquiry { channel, message, user, cursor, .. } = inquiry;
        // One user is asked for as a range, as in `roster`.
        let whose = if user.is_some() { "user <= ?2" } else { "?2 IS NULL" };
        let sql = format!(
            "SELECT user, name, at, at_id FROM cursors
             WHERE channel = ?1 AND {whose} AND (user, name) > (?3, ?4) AND user != ''
               AND name = coalesce(?5, name) AND at >= ?6
             ORDER BY user, name LIMIT 1"
        );
        let first = (&**channel, user.as_deref().unwrap_or_default(), "");
        let (_, owner, name) = passed.map_or(first, |passed| key(channel, passed));
        self.db.one(&sql, (channel, user, owner, name, cursor, message.offset as i64), placed)
    }
}

fn key<'a>(channel: &'a str, cursor: &'a Cursor) -> (&'a str, &'a str, &'a str) {
    (channel, cursor.user.as_deref().unwrap_or_default(), &cursor.name)
}

fn placed(row: &rusqlite::Row<'_>) -> rusqlite::Result<(Cursor, Position)> {
    let user = Some(row.get::<_, Name>(0)?).filter(|user| !user.is_empty());
    Ok((Cursor { user, name: row.get(1)? }, db::position(row, 2)?))
}
