//! The number that tells this store from any other.

use moorline_core::id::MessageId;
use moorline_core::store::Reply;

use super::{Error, Result, Store, db};

impl Store {
    pub(super) fn epoch(&mut self) -> Result<Reply> {
        let kept = self.db.one("SELECT id FROM epoch", (), |row| db::unsigned(row, 0))?;
        let epoch = match kept {
            Some(kept) => MessageId::new(kept).ok_or(Error::Damaged("the epoch"))?,
            None => self.ids.next(self.time.wall),
        };
        if kept.is_none() {
            self.db.run("INSERT INTO epoch VALUES (?)", [epoch.get() as i64])?;
        }
        Ok(Reply::Epoch(epoch))
    }
}
