//! The marks that idempotency keys and deduplicated content leave.

use moorline_core::hash::Map;
use moorline_core::store::engine::append::Left;

use super::{Result, Store, db};

pub(super) type MarkId = [u8; 16];

/// Marks that are in the journal and not in their table yet.
pub(super) type Marks = Map<MarkId, Left>;

impl Store {
    pub(super) fn stored_mark(&self, id: MarkId) -> Result<Option<Left>> {
        let sql = "SELECT fingerprint, at, at_id, expires FROM marks WHERE id = ?";
        self.db.one(sql, [id], |row| {
            let (position, expires) = (db::position(row, 1)?, db::unsigned(row, 3)?);
            Ok(Left { fingerprint: row.get(0)?, position, expires })
        })
    }

    pub(super) fn fold_mark(&mut self, id: MarkId) -> Result<()> {
        let Some(left) = self.marks.remove(&id) else { return Ok(()) };
        let (offset, message) = db::columns(left.position);
        let row = (id, left.fingerprint, offset, message, left.expires as i64);
        self.db.run("REPLACE INTO marks VALUES (?, ?, ?, ?, ?)", row).map(drop)
    }
}
