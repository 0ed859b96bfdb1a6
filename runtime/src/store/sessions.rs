//! Sessions, and the shards that hold them. Triggers keep each user's count.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use moorline_core::dedup::SeqWindow;
use moorline_core::hash::Map;
use moorline_core::id::{Generation, SessionId};
use moorline_core::name::Name;
use moorline_core::quota::Holder;
use moorline_core::resume::Proofs;
use moorline_core::rights::Rights;
use moorline_core::store::engine::append::{Ledger, Publisher};
use moorline_core::store::engine::sessions::{Claim, Sessions, Stored, Tenure, Terms, usable};
use moorline_core::store::{Hold, Ousted};
use moorline_core::time::millis;
use rusqlite::Row;

use super::{Error, Result, Store, db};

/// Sessions that have published since the last fold. Their rows' `last_seq` may be behind.
pub(super) type Publishers = Map<SessionId, Publisher>;

/// When each shard was last heard from.
#[derive(Debug)]
pub(super) struct Holders {
    heard: BTreeMap<Holder, u64>,
    started: u64,
}

impl Holders {
    pub(super) fn new(started: u64) -> Self {
        Self { heard: BTreeMap::new(), started }
    }
}

/// A statement that gives the columns which [`Store::stored_session`] reads.
macro_rules! whole {
    ($before:literal, $after:literal) => {
        concat!(
            $before,
            " id, holder, since, user, generation, proof, previous_proof, attempt, rights,
              rights_end, expires, last_seq, revoked ",
            $after
        )
    };
}

impl Sessions for Store {
    fn generation(&mut self, session: SessionId) -> Result<Result<Generation, Ousted>> {
        match self.sessions.get(&session) {
            Some(publisher) => Ok(Ok(publisher.generation)),
            None => Ok(self.stored_publisher(session)?.map(|publisher| publisher.generation)),
        }
    }

    fn session(&mut self, session: SessionId) -> Result<Option<Stored>> {
        let sql = whole!("SELECT", "FROM sessions WHERE id = ?");
        self.db.one(sql, [session.0], |row| self.stored_session(row))
    }

    fn sessions_of(&mut self, user: &str) -> Result<Vec<(SessionId, Stored)>> {
        let sql = whole!("SELECT", "FROM sessions WHERE user = ? ORDER BY id");
        self.db.all(sql, [user], |row| Ok((SessionId(row.get(0)?), self.stored_session(row)?)))
    }

    fn count_sessions(&mut self, user: &str) -> Result<u64> {
        let sql = "SELECT sessions FROM holdings WHERE user = ?";
        Ok(self.db.one(sql, [user], |row| db::unsigned(row, 0))?.unwrap_or(0))
    }

    /// Looks only at the oldest session of each holder, however many the user has.
    fn oldest_tenures(&mut self, user: &str) -> Result<Vec<(SessionId, Tenure)>> {
        let sql = "SELECT id, holder, since FROM sessions
                   WHERE user = ? AND holder >= ? ORDER BY holder, since LIMIT 1";
        let read = |row: &Row<'_>| Ok((SessionId(row.get(0)?), tenure(row)?));
        let (mut oldest, mut next) = (Vec::new(), Some(i64::MIN));
        while let Some(from) = next
            && let Some(found) = self.db.one(sql, (user, from), read)?
        {
            oldest.push(found);
            next = columns(found.1).0.checked_add(1);
        }
        Ok(oldest)
    }

    fn expired_sessions(&mut self, most: usize) -> Result<Vec<SessionId>> {
        let sql = "SELECT id FROM sessions WHERE expires <= ? LIMIT ?";
        self.db.all(sql, [self.steady(), most as i64], |row| row.get(0).map(SessionId))
    }

    fn insert_session(&mut self, id: SessionId, user: &Name, it: Claim, on: &Terms) -> Result<()> {
        // Otherwise SQLite copies each page that it and its trigger change, to undo it alone.
        let sql = "INSERT OR ROLLBACK INTO sessions
                   (id, user, generation, proof, rights, rights_end, expires, holder, since)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let (generation, (holder, since)) = (it.generation.0 as i64, columns(it.tenure));
        let (rights, end, expires) =
            (on.rights.as_stored(), on.rights_end as i64, on.expires as i64);
        let row = (id.0, user, generation, it.proofs.current, rights, end, expires, holder, since);
        self.db.run(sql, row).map(drop)
    }

    fn put_claim(&mut self, session: SessionId, claim: Claim) -> Result<()> {
        self.fold_session(session)?;
        let sql = "UPDATE sessions SET generation = ?, proof = ?, previous_proof = ?, attempt = ?,
                   holder = ?, since = ? WHERE id = ?";
        let (generation, attempt) = (claim.generation.0 as i64, claim.attempt.map(|it| it as i64));
        let (Proofs { current, previous }, (holder, since)) = (claim.proofs, columns(claim.tenure));
        let row = (generation, current, previous, attempt, holder, since, session.0);
        self.db.run(sql, row).map(drop)
    }

    fn put_terms(&mut self, session: SessionId, terms: &Terms) -> Result<()> {
        let sql = "UPDATE sessions SET rights = ?, rights_end = ?, expires = ? WHERE id = ?";
        let (end, expires) = (terms.rights_end as i64, terms.expires as i64);
        self.db.run(sql, (terms.rights.as_stored(), end, expires, session.0)).map(drop)
    }

    fn put_tenure(&mut self, hold: Hold, tenure: Tenure) -> Result<()> {
        let sql = "UPDATE sessions SET holder = ?, since = ? WHERE id = ? AND generation = ?";
        let (holder, since) = columns(tenure);
        self.db.run(sql, (holder, since, hold.session.0, hold.generation.0 as i64)).map(drop)
    }

    fn confirm(&mut self, session: SessionId) -> Result<()> {
        self.db.run("UPDATE sessions SET previous_proof = NULL WHERE id = ?", [session.0]).map(drop)
    }

    fn revoke_session(&mut self, session: SessionId) -> Result<()> {
        self.fold_session(session)?;
        self.db.run("UPDATE sessions SET revoked = 1 WHERE id = ?", [session.0]).map(drop)
    }

    fn delete_session(&mut self, session: SessionId) -> Result<Option<Stored>> {
        self.sessions.remove(&session);
        let sql = whole!("DELETE FROM sessions WHERE id = ? RETURNING", "");
        Ok(self.db.all(sql, [session.0], |row| self.stored_session(row))?.pop())
    }

    fn hear(&mut self, holder: Holder) {
        let now = self.time.steady;
        if self.holders.heard.insert(holder, now).is_none() {
            let kept = millis(self.config.retention.sessions);
            self.holders.heard.retain(|_, &mut heard| now - heard <= kept);
        }
    }

    fn heard(&mut self, holder: Holder) -> Result<(Option<u64>, u64)> {
        Ok((self.holders.heard.get(&holder).copied(), self.holders.started))
    }
}

impl Store {
    pub(super) fn stored_publisher(&self, session: SessionId) -> Result<Result<Publisher, Ousted>> {
        let sql = "SELECT revoked, expires, generation, last_seq, refusals,
                   previous_proof IS NOT NULL, user FROM sessions WHERE id = ?";
        let found = self.db.one(sql, [session.0], |row| {
            let is_usable = usable(row.get(0)?, db::unsigned(row, 1)?, self.time.steady);
            let generation = Generation(db::unsigned(row, 2)?);
            let window = SeqWindow::from_stored(db::unsigned(row, 3)?, row.get_ref(4)?.as_blob()?);
            let (is_unconfirmed, user) = (row.get(5)?, row.get(6)?);
            let publisher = |window| Publisher { user, generation, window, is_unconfirmed };
            Ok(window.map(|window| is_usable.map(|()| publisher(window))))
        })?;
        found.unwrap_or(Some(Err(Ousted::Unknown))).ok_or(Error::Damaged("a session's refusals"))
    }

    pub(super) fn restore_seq(&mut self, session: SessionId, seq: u64) -> Result<()> {
        if let Ok(mut publisher) = self.take_publisher(session)? {
            publisher.window.advance(seq);
            self.sessions.insert(session, publisher);
        }
        Ok(())
    }

    pub(super) fn fold_session(&mut self, session: SessionId) -> Result<()> {
        let Some(Publisher { window, .. }) = self.sessions.remove(&session) else { return Ok(()) };
        let sql = "UPDATE sessions SET last_seq = ? WHERE id = ?";
        self.db.run(sql, (window.last() as i64, session.0)).map(drop)
    }

    fn stored_session(&self, row: &Row<'_>) -> rusqlite::Result<Stored> {
        let unfolded = self.sessions.get(&SessionId(row.get(0)?)).map(|it| it.window.last());
        Ok(Stored {
            user: row.get(3)?,
            claim: Claim {
                generation: Generation(db::unsigned(row, 4)?),
                proofs: Proofs { current: row.get(5)?, previous: row.get(6)? },
                attempt: row.get::<_, Option<i64>>(7)?.map(|attempt| attempt as u64),
                tenure: tenure(row)?,
            },
            terms: Terms {
                rights: Rights::from_stored(row.get(8)?),
                rights_end: db::unsigned(row, 9)?,
                expires: db::unsigned(row, 10)?,
            },
            last_seq: unfolded.unwrap_or(db::unsigned(row, 11)?),
            is_revoked: row.get(12)?,
        })
    }
}

/// The tenure in the second column and the third.
fn tenure(row: &Row<'_>) -> rusqlite::Result<Tenure> {
    let holder = NonZeroU64::new(db::unsigned(row, 1)?).map(Holder);
    Ok(Tenure { holder, since: db::unsigned(row, 2)? })
}

/// `holder`, which is 0 for none, and `since`.
fn columns(tenure: Tenure) -> (i64, i64) {
    (tenure.holder.map_or(0, |holder| holder.0.get() as i64), tenure.since as i64)
}
