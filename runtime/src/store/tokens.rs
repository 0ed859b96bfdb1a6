//! Spent tokens and revoked users.

use std::time::Duration;

use moorline_core::config::Config;
use moorline_core::name::Name;
use moorline_core::store::{Reply, Selection};
use moorline_core::time::{WallTime, millis};
use moorline_core::token::{Grant, TokenError};

use super::{Result, Store, db};

/// How long either is remembered beyond the time in which it matters, in case the wall clock steps
/// back. After a longer step, every token that is as old as a forgotten one is refused.
const MARGIN: Duration = Duration::from_secs(24 * 60 * 60);
/// Revocations in one reply.
const PAGE: i64 = 10_000;

/// What is remembered for as long as a token could be offered.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Spent,
    Revocation,
}

impl Kind {
    pub(super) const ALL: [Self; 2] = [Self::Spent, Self::Revocation];

    fn table(self) -> &'static str {
        match self {
            Self::Spent => "spent_tokens",
            Self::Revocation => "revocations",
        }
    }

    /// The age of the oldest token that it can be held against.
    fn age(self, config: &Config) -> Duration {
        match self {
            Self::Spent => config.oldest_single_use_token(),
            Self::Revocation => config.oldest_token(),
        }
    }
}

/// For each kind, the newest `iat` that has been forgotten. No token that old can be trusted.
#[derive(Debug)]
pub(super) struct Forgotten([Option<i64>; 2]);

impl Forgotten {
    /// It outlasts a restart, since that may come with a longer `max_age`. One that would refuse
    /// even fresh tokens was written under a wrong clock, and is left behind.
    pub(super) fn load(db: &db::Db, config: &Config, now: WallTime) -> Result<Self> {
        let sql = "SELECT issued FROM forgotten WHERE kind = ? AND issued <= ?";
        let stale = stale(now, config.tokens.window);
        let [spent, revoked] =
            Kind::ALL.map(|kind| db.one(sql, (kind.table(), stale), |row| row.get(0)));
        Ok(Self([spent?, revoked?]))
    }
}

/// The newest `iat` that is surely over `age` old. All three times are rounded down, hence the 2.
fn stale(now: WallTime, age: Duration) -> i64 {
    now.seconds() - (millis(age) / 1000) as i64 - 2
}

impl Store {
    pub(super) fn spend(&mut self, grant: &Grant) -> Result<Result<(), TokenError>> {
        let sql = "SELECT issued FROM revocations WHERE id = ?";
        if self.db.one(sql, [&grant.user], |row| row.get(0))? >= Some(grant.stub.issued) {
            return Ok(Err(TokenError::Revoked));
        }
        let is_forgotten = |kind| self.forgotten.0[kind as usize] >= Some(grant.stub.issued);
        if is_forgotten(Kind::Revocation) || !grant.stub.is_reusable && is_forgotten(Kind::Spent) {
            return Ok(Err(TokenError::Forgotten));
        }
        if grant.stub.is_reusable {
            return Ok(Ok(()));
        }
        let sql = "INSERT OR IGNORE INTO spent_tokens VALUES (?, ?, ?)";
        let row = (grant.stub.id, grant.stub.issued, self.token_expiry(Kind::Spent));
        let is_new = self.db.run(sql, row)? == 1;
        Ok(if is_new { Ok(()) } else { Err(TokenError::Used) })
    }

    pub(super) fn revoke(
        &mut self,
        user: &Name,
        issued: i64,
        sessions: &Selection,
    ) -> Result<Reply> {
        // A snowflake, so that serial numbers still rise after a rollback.
        let serial = self.ids.next(self.time.wall).get() as i64;
        let sql = "INSERT INTO revocations VALUES (?1, ?2, ?3, ?4) ON CONFLICT (id)
                   DO UPDATE SET issued = max(issued, ?2), serial = ?3, expires = ?4";
        self.db.run(sql, (user, issued, serial, self.token_expiry(Kind::Revocation)))?;
        self.revoke_sessions(user, sessions)?;
        Ok(Reply::Done)
    }

    pub(super) fn revocations(&self, after: u64) -> Result<Reply> {
        let sql = "SELECT serial, id FROM revocations WHERE serial > ? ORDER BY serial LIMIT ?";
        let read = |row: &rusqlite::Row<'_>| Ok((db::unsigned(row, 0)?, row.get(1)?));
        Ok(Reply::Revocations(self.db.all(sql, (after as i64, PAGE), read)?, self.edition))
    }

    /// Forgets up to `most` rows of a kind, and gives how many were due. One whose token would
    /// still work, because the clock was set back or `max_age` raised, is kept for another term.
    pub(super) fn expire_tokens(&mut self, kind: Kind, most: usize) -> Result<usize> {
        let table = kind.table();
        let due = format!("id IN (SELECT id FROM {table} WHERE expires <= ?1 LIMIT {most})");
        let stale = stale(self.time.wall, kind.age(&self.config));
        let sql = format!("UPDATE {table} SET expires = ?3 WHERE {due} AND issued > ?2");
        let kept = self.db.run(&sql, (self.steady(), stale, self.token_expiry(kind)))?;
        let sql = format!("DELETE FROM {table} WHERE {due} AND issued <= ?2 RETURNING issued");
        let gone = self.db.all(&sql, (self.steady(), stale), |row| row.get(0))?;
        if let Some(&newest) = gone.iter().max() {
            let forgotten = &mut self.forgotten.0[kind as usize];
            *forgotten = (*forgotten).max(Some(newest));
            self.db.run("INSERT OR REPLACE INTO forgotten VALUES (?, ?)", (table, *forgotten))?;
        }
        Ok(kept + gone.len())
    }

    fn token_expiry(&self, kind: Kind) -> i64 {
        let ahead = self.config.tokens.window;
        self.after(kind.age(&self.config).saturating_add(ahead).saturating_add(MARGIN))
    }
}
