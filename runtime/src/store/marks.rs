//! The marks that idempotency keys and deduplicated content leave.

use moorline_core::dedup::{Fingerprint, Mark, Outcome};
use moorline_core::hash::Map;
use moorline_core::position::Position;

use super::journal::Change;
use super::{Result, Store, db};

pub(super) type MarkId = [u8; 16];

/// Marks that are in the journal and not in their table yet.
pub(super) type Marks = Map<MarkId, Left>;

/// What the first message with a mark left.
#[derive(Clone, Copy, Debug)]
pub(super) struct Left {
    pub fingerprint: Fingerprint,
    pub position: Position,
    pub expires: i64,
}

impl Store {
    pub(super) fn recall_mark(&self, mark: &Mark) -> Result<Option<Outcome>> {
        let sql = "SELECT fingerprint, at, at_id, expires FROM marks WHERE id = ?";
        let left = match self.marks.get(&mark.id) {
            Some(left) => Some(*left),
            None => self.db.one(sql, [mark.id], |row| {
                let position = db::position(row, 1)?;
                Ok(Left { fingerprint: row.get(0)?, position, expires: row.get(3)? })
            })?,
        };
        let holding = left.filter(|left| left.expires > self.steady());
        Ok(holding.map(|left| mark.repeats(&left.fingerprint, left.position)))
    }

    pub(super) fn leave_marks(&mut self, marks: &[Mark], position: Position) {
        for mark in marks {
            let left =
                Left { fingerprint: mark.fingerprint, position, expires: self.after(mark.window) };
            self.journal.add(&Change::Mark(mark.id, left));
            self.marks.insert(mark.id, left);
        }
    }

    pub(super) fn fold_mark(&mut self, id: MarkId) -> Result<()> {
        let Some(left) = self.marks.remove(&id) else { return Ok(()) };
        let (offset, message) = db::columns(left.position);
        let row = (id, left.fingerprint, offset, message, left.expires);
        self.db.run("REPLACE INTO marks VALUES (?, ?, ?, ?, ?)", row).map(drop)
    }
}
