//! Describes a user.

use moorline_core::id::SessionId;
use moorline_core::store::profile::{Profile, SessionInfo, SessionState, UserCursor};

use super::{Result, Store, db};

impl Store {
    pub(super) fn profile(&self, user: &str) -> Result<Profile> {
        let now = self.time.steady;
        let sql = "SELECT id, holder, since, revoked, last_seq, rights_end FROM sessions
                   WHERE user = ? AND expires > ? ORDER BY id DESC";
        let sessions = self.db.all(sql, (user, self.steady()), |row| {
            let (id, since) = (SessionId(row.get(0)?), db::unsigned(row, 2)?);
            Ok(SessionInfo {
                id,
                state: SessionState::of(self.standing(row.get(1)?, since), row.get(3)?),
                since_ms: now.saturating_sub(since),
                last_seq: self.unfolded_seq(id).unwrap_or(db::unsigned(row, 4)?),
                rights_for_ms: db::unsigned(row, 5)?.saturating_sub(now),
            })
        })?;
        let sql = "SELECT channel, name, at FROM cursors WHERE user = ? ORDER BY channel, name";
        let mut cursors = self.db.all(sql, [user], |row| {
            let (channel, name) = (row.get(0)?, row.get(1)?);
            Ok(UserCursor { channel, name, offset: db::unsigned(row, 2)?, head: 0 })
        })?;
        for cursor in &mut cursors {
            cursor.head = self.head(&cursor.channel)?.offset;
        }
        Ok(Profile { sessions, cursors })
    }
}
