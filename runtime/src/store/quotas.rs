//! The bytes that each user has published.

use moorline_core::hash::Map;
use moorline_core::name::Name;
use moorline_core::quota::Spending;

use super::{Result, Store, db};

/// Spending that is in the journal and not in its table yet.
pub(super) type Spenders = Map<Name, Spending>;

impl Store {
    pub(super) fn stored_spending(&self, user: &str) -> Result<Spending> {
        let stored =
            self.db.one("SELECT bytes, expires FROM spending WHERE id = ?", [user], |row| {
                Ok(Spending { bytes: db::unsigned(row, 0)?, until: db::unsigned(row, 1)? })
            })?;
        Ok(stored.unwrap_or_default())
    }

    pub(super) fn fold_spending(&mut self, user: &str) -> Result<()> {
        let Some(Spending { bytes, until }) = self.spenders.remove(user) else { return Ok(()) };
        // The index is written only when a period begins.
        let row = (user, bytes as i64, until as i64);
        if self.db.run("UPDATE spending SET bytes = ?2 WHERE id = ?1 AND expires = ?3", row)? == 0 {
            self.db.run("REPLACE INTO spending VALUES (?, ?, ?)", row)?;
        }
        Ok(())
    }
}
