//! Memberships and the edition.

use moorline_core::name::Name;
use moorline_core::store::engine::members::Members;
use moorline_core::store::members::{Edition, Membership};

use super::{Result, Store, db};

impl Members for Store {
    fn membership(&mut self, channel: &str, user: &str) -> Result<Option<Membership>> {
        let sql = "SELECT rights, first FROM members WHERE channel = ? AND user = ?";
        self.db.one(sql, (channel, user), membership)
    }

    fn put_membership(&mut self, channel: &str, user: &str, to: Option<Membership>) -> Result<()> {
        let Some(Membership { rights, from }) = to else {
            let sql = "DELETE FROM members WHERE channel = ? AND user = ?";
            return self.db.run(sql, (channel, user)).map(drop);
        };
        let sql = "REPLACE INTO members VALUES (?, ?, ?, ?)";
        self.db.run(sql, (channel, user, rights, from as i64)).map(drop)
    }

    fn members(
        &mut self,
        channel: &str,
        after: &str,
        most: usize,
    ) -> Result<Vec<(Name, Membership)>> {
        let sql = "SELECT rights, first, user FROM members
                   WHERE channel = ? AND user > ? ORDER BY user LIMIT ?";
        self.db.all(sql, (channel, after, most as i64), |row| Ok((row.get(2)?, membership(row)?)))
    }

    fn edition(&mut self) -> Result<Edition> {
        Ok(self.edition)
    }

    fn put_edition(&mut self, edition: Edition) -> Result<()> {
        self.edition = edition;
        self.db.run("UPDATE meta SET edition = ?", [edition.0 as i64]).map(drop)
    }
}

impl Store {
    pub(super) fn stored_edition(&self) -> Result<Edition> {
        Ok(Edition(self.db.number("SELECT edition FROM meta")? as u64))
    }
}

fn membership(row: &rusqlite::Row<'_>) -> rusqlite::Result<Membership> {
    Ok(Membership { rights: row.get(0)?, from: db::unsigned(row, 1)? })
}
