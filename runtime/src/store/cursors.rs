//! Cursors. They live as long as their channel's row.

use moorline_core::id::SessionId;
use moorline_core::name::Name;
use moorline_core::position::Position;
use moorline_core::store::{ChannelInfo, Cursor, CursorInfo, Reply};

use super::{Result, Store, db};

impl Store {
    pub(super) fn cursor(&self, channel: &str, cursor: &Cursor) -> Result<Position> {
        Ok(self.stored_cursor(channel, cursor)?.unwrap_or(Position::START))
    }

    fn stored_cursor(&self, channel: &str, cursor: &Cursor) -> Result<Option<Position>> {
        let sql = "SELECT at, at_id FROM cursors WHERE channel = ? AND user = ? AND name = ?";
        let key = (channel, cursor.user.as_deref().unwrap_or_default(), &*cursor.name);
        self.db.one(sql, key, |row| db::position(row, 0))
    }

    /// Creates the cursor if it is new. Says whether it now exists, which its user's quota decides.
    pub(super) fn enrol(&mut self, channel: &str, cursor: &Cursor) -> Result<bool> {
        if self.stored_cursor(channel, cursor)?.is_none() {
            if !self.has_room_for_cursor(cursor.user.as_deref().unwrap_or_default())? {
                return Ok(false);
            }
            self.write_cursor(channel, cursor, Position::START)?;
        }
        Ok(true)
    }

    pub(super) fn ack(
        &mut self,
        session: SessionId,
        channel: &str,
        cursor: &Cursor,
        to: Position,
    ) -> Result<Reply> {
        let at = self.cursor(channel, cursor)?;
        let moves = to.is_after(at) || (!to.agrees_with(at) && self.is_lost(channel, at)?);
        // Beyond the head, only an id could later show that the position is from a lost log.
        if moves && (to.id.is_some() || to.offset <= self.head(channel)?.offset) {
            let reply = self.write_cursor(channel, cursor, to)?;
            return self.note_ack(session, channel, cursor, at, to).map(|()| reply);
        }
        Ok(Reply::Cursor(at))
    }

    pub(super) fn set_cursor(
        &mut self,
        channel: &str,
        cursor: &Cursor,
        to: Position,
    ) -> Result<Reply> {
        match self.head(channel)?.offset {
            head if to.offset > head => Ok(Reply::BeyondHead(head)),
            _ => self.write_cursor(channel, cursor, to),
        }
    }

    pub(super) fn delete_cursor(&mut self, channel: &str, cursor: &Cursor) -> Result<Reply> {
        let key = (channel, cursor.user.as_deref().unwrap_or_default(), &*cursor.name);
        self.db.run("DELETE FROM cursors WHERE channel = ? AND user = ? AND name = ?", key)?;
        Ok(Reply::Done)
    }

    fn write_cursor(&mut self, channel: &str, cursor: &Cursor, to: Position) -> Result<Reply> {
        let key = self.log(channel)?;
        let log = &mut self.logs.all[key];
        if log.summary.head == Position::START {
            log.summary.touched = self.time.steady;
            log.write(&self.db)?;
        }
        let (offset, id) = db::columns(to);
        let row = (channel, cursor.user.as_deref().unwrap_or_default(), &*cursor.name, offset, id);
        let sql = "INSERT INTO cursors VALUES (?1, ?2, ?3, ?4, ?5)
                   ON CONFLICT DO UPDATE SET at = ?4, at_id = ?5";
        self.db.run(sql, row)?;
        Ok(Reply::Cursor(to))
    }

    pub(super) fn describe(&mut self, channel: &str) -> Result<ChannelInfo> {
        let key = self.log(channel)?;
        self.trim(key)?;
        let sql = "SELECT user, name, at FROM cursors WHERE channel = ? ORDER BY user, name";
        let mut cursors = self.db.all(sql, [channel], |row| {
            let user = Some(row.get::<_, Name>(0)?).filter(|user| !user.is_empty());
            Ok(CursorInfo {
                cursor: Cursor { user, name: row.get(1)? },
                offset: db::unsigned(row, 2)?,
            })
        })?;
        let summary = self.logs.all[key].summary;
        cursors.extend(self.webhook_cursors(channel, summary.head)?);
        Ok(ChannelInfo { head: summary.head, oldest: summary.floor.offset + 1, cursors })
    }
}
