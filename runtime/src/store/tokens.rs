//! Spent tokens and revoked users.

use moorline_core::config::Config;
use moorline_core::name::Name;
use moorline_core::store::engine::tokens::{Kind, Memo, Tokens, credibly_forgotten};
use moorline_core::time::WallTime;

use super::{Result, Store, db};

fn table(kind: Kind) -> &'static str {
    match kind {
        Kind::Spent => "spent_tokens",
        Kind::Revocation => "revocations",
    }
}

/// For each kind, the newest `iat` that has been forgotten.
#[derive(Debug)]
pub(super) struct Forgotten([Option<i64>; 2]);

impl Forgotten {
    /// It outlasts a restart, since that may come with a longer `max_age`.
    pub(super) fn load(db: &db::Db, config: &Config, now: WallTime) -> Result<Self> {
        let sql = "SELECT issued FROM forgotten WHERE kind = ? AND issued <= ?";
        let credible = credibly_forgotten(config, now);
        let [spent, revoked] =
            Kind::ALL.map(|kind| db.one(sql, (table(kind), credible), |row| row.get(0)));
        Ok(Self([spent?, revoked?]))
    }
}

impl Tokens for Store {
    fn spend(&mut self, id: [u8; 16], Memo { issued, expires }: Memo) -> Result<bool> {
        let sql = "INSERT OR IGNORE INTO spent_tokens VALUES (?, ?, ?)";
        Ok(self.db.run(sql, (id, issued, expires as i64))? == 1)
    }

    fn revoked_through(&mut self, user: &str) -> Result<Option<i64>> {
        self.db.one("SELECT issued FROM revocations WHERE id = ?", [user], |row| row.get(0))
    }

    fn put_revocation(&mut self, user: &Name, Memo { issued, expires }: Memo) -> Result<()> {
        let row = (user, issued, self.ids.next(self.time.wall).get() as i64, expires as i64);
        self.db.run("REPLACE INTO revocations VALUES (?, ?, ?, ?)", row).map(drop)
    }

    fn revocations(&mut self, after: u64, most: usize) -> Result<Vec<(u64, Name)>> {
        let sql = "SELECT serial, id FROM revocations WHERE serial > ? ORDER BY serial LIMIT ?";
        self.db
            .all(sql, [after as i64, most as i64], |row| Ok((db::unsigned(row, 0)?, row.get(1)?)))
    }

    fn forgotten(&mut self, kind: Kind) -> Result<Option<i64>> {
        Ok(self.forgotten.0[kind as usize])
    }
}

impl Store {
    /// Forgets or renews up to `most` rows of a kind, and gives how many were due.
    pub(super) fn expire_tokens(&mut self, kind: Kind, most: usize) -> Result<usize> {
        let table = table(kind);
        let due = format!("id IN (SELECT id FROM {table} WHERE expires <= ?1 LIMIT {most})");
        let stale = kind.forgettable(&self.config, self.time.wall);
        let sql = format!("UPDATE {table} SET expires = ?3 WHERE {due} AND issued > ?2");
        let expiry = kind.expiry(&self.config, self.time) as i64;
        let kept = self.db.run(&sql, (self.steady(), stale, expiry))?;
        let sql = format!("DELETE FROM {table} WHERE {due} AND issued <= ?2 RETURNING issued");
        let gone = self.db.all(&sql, (self.steady(), stale), |row| row.get(0))?;
        if let Some(&newest) = gone.iter().max() {
            let forgotten = &mut self.forgotten.0[kind as usize];
            *forgotten = (*forgotten).max(Some(newest));
            self.db.run("INSERT OR REPLACE INTO forgotten VALUES (?, ?)", (table, *forgotten))?;
        }
        Ok(kept + gone.len())
    }
}
