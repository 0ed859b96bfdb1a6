//! Spent tokens and revoked users.

use std::time::Duration;

use moorline_core::name::Name;
use moorline_core::store::Reply;
use moorline_core::time::millis;
use moorline_core::token::{Grant, TokenError};

use super::{Result, Store, db};

/// How long either is remembered beyond the time in which it matters, in case the wall clock steps
/// back. After a longer step, every token that is as old as a forgotten one is refused.
const MARGIN: Duration = Duration::from_secs(24 * 60 * 60);
/// Revocations in one reply.
const PAGE: i64 = 10_000;

impl Store {
    pub(super) fn spend(&mut self, grant: &Grant) -> Result<Result<(), TokenError>> {
        let sql = "SELECT issued FROM revocations WHERE id = ?";
        if self.db.one(sql, [&grant.user], |row| row.get(0))? >= Some(grant.stub.issued) {
            return Ok(Err(TokenError::Revoked));
        }
        if grant.stub.issued <= self.forgotten_tokens {
            return Ok(Err(TokenError::Forgotten));
        }
        let sql = "INSERT OR IGNORE INTO spent_tokens VALUES (?, ?, ?)";
        let row = (grant.stub.id, grant.stub.issued, self.token_expiry());
        let is_new = self.db.run(sql, row)? == 1;
        Ok(if is_new { Ok(()) } else { Err(TokenError::Used) })
    }

    pub(super) fn revoke(&mut self, user: &Name, issued: i64) -> Result<Reply> {
        // A snowflake, so that serial numbers still rise after a rollback.
        let serial = self.ids.next(self.time.wall).get() as i64;
        let sql = "INSERT INTO revocations VALUES (?1, ?2, ?3, ?4) ON CONFLICT (id)
                   DO UPDATE SET issued = max(issued, ?2), serial = ?3, expires = ?4";
        self.db.run(sql, (user, issued, serial, self.token_expiry()))?;
        self.revoke_sessions(user)?;
        Ok(Reply::Done)
    }

    pub(super) fn revocations(&self, after: u64) -> Result<Reply> {
        let sql = "SELECT serial, id FROM revocations WHERE serial > ? ORDER BY serial LIMIT ?";
        let read = |row: &rusqlite::Row<'_>| Ok((db::unsigned(row, 0)?, row.get(1)?));
        self.db.all(sql, (after as i64, PAGE), read).map(Reply::Revocations)
    }

    /// Forgets up to `most` rows of `table`, and gives how many were due. One whose token would
    /// still work, because the wall clock has been set back, is kept for another term.
    pub(super) fn expire_tokens(&mut self, table: &str, most: usize) -> Result<usize> {
        let due = format!("id IN (SELECT id FROM {table} WHERE expires <= ?1 LIMIT {most})");
        // Two seconds more, since all three times are rounded down.
        let stale =
            self.time.wall.seconds() - (millis(self.config.tokens.window) / 1000) as i64 - 2;
        let sql = format!("UPDATE {table} SET expires = ?3 WHERE {due} AND issued > ?2");
        let kept = self.db.run(&sql, (self.steady(), stale, self.token_expiry()))?;
        let sql = format!("DELETE FROM {table} WHERE {due} AND issued <= ?2 RETURNING issued");
        let gone = self.db.all(&sql, (self.steady(), stale), |row| row.get(0))?;
        self.forgotten_tokens = gone.iter().copied().fold(self.forgotten_tokens, i64::max);
        Ok(kept + gone.len())
    }

    fn token_expiry(&self) -> i64 {
        self.after(self.config.tokens.window.saturating_mul(2).saturating_add(MARGIN))
    }
}
