//! What each user has used of their quotas. Triggers keep the counts of sessions and cursors.

use std::collections::BTreeMap;

use moorline_core::events::Ending;
use moorline_core::hash::Map;
use moorline_core::id::{Generation, SessionId};
use moorline_core::name::Name;
use moorline_core::quota::{Holder, Spending, Standing};
use moorline_core::store::{Hold, Notice, Ousted, Reply};
use moorline_core::time::millis;

use super::journal::Change;
use super::{Result, Store, db};

/// Spending that is in the journal and not in its table yet.
pub(super) type Spenders = Map<Name, Spending>;

/// When each shard was last heard from.
#[derive(Debug)]
pub(super) struct Holders {
    heard: BTreeMap<i64, u64>,
    started: u64,
}

impl Holders {
    pub(super) fn new(started: u64) -> Self {
        Self { heard: BTreeMap::new(), started }
    }
}

/// The `holder` of a session that no shard holds.
const NOBODY: i64 = 0;

impl Store {
    pub(super) fn spending(&self, user: &str) -> Result<Spending> {
        if let Some(spending) = self.spenders.get(user) {
            return Ok(*spending);
        }
        let stored =
            self.db.one("SELECT bytes, expires FROM spending WHERE id = ?", [user], |row| {
                Ok(Spending { bytes: db::unsigned(row, 0)?, until: db::unsigned(row, 1)? })
            })?;
        Ok(stored.unwrap_or_default())
    }

    pub(super) fn put_spending(&mut self, user: Name, spending: Spending) {
        self.journal.add(&Change::Spending(&user, spending));
        self.spenders.insert(user, spending);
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

    pub(super) fn has_room_for_cursor(&self, user: &str) -> Result<bool> {
        let sql = "SELECT cursors FROM holdings WHERE user = ?";
        let count = self.db.one(sql, [user], |row| db::unsigned(row, 0))?;
        Ok(count.unwrap_or(0) < self.config.quotas.cursors as u64)
    }

    /// Notes that `holder` lives, and gives it as the `sessions` table has it.
    pub(super) fn hear(&mut self, holder: Holder) -> i64 {
        let (holder, now) = (holder.0.get() as i64, self.time.steady);
        if self.holders.heard.insert(holder, now).is_none() {
            let kept = millis(self.config.retention.sessions);
            self.holders.heard.retain(|_, &mut heard| now - heard <= kept);
        }
        holder
    }

    pub(super) fn attend(&mut self, holder: Holder, left: &[Hold]) -> Result<Reply> {
        self.hear(holder);
        let sql = "UPDATE sessions SET holder = ?, since = ? WHERE id = ? AND generation = ?";
        for Hold { session, generation } in left {
            self.db.run(sql, (NOBODY, self.steady(), session.0, generation.0 as i64))?;
        }
        Ok(Reply::Done)
    }

    pub(super) fn adopt(&mut self, holder: Holder, holds: &[Hold]) -> Result<Reply> {
        let holder = self.hear(holder);
        let sql = "UPDATE sessions SET holder = ? WHERE id = ? AND generation = ?";
        let adopt = |&hold: &Hold| {
            let why = self.check(hold)?;
            if why.is_none() {
                self.db.run(sql, (holder, hold.session.0, hold.generation.0 as i64))?;
            }
            Ok(why)
        };
        holds.iter().map(adopt).collect::<Result<_>>().map(Reply::Checked)
    }

    /// Ends one of the user's sessions if they may not have another. Above a quota that has been
    /// lowered it ends two, so that the count comes down and no one opening pays for it all.
    pub(super) fn make_way(&mut self, user: &Name) -> Result<()> {
        let sql = "SELECT sessions FROM holdings WHERE user = ?";
        let count = self.db.one(sql, [user], |row| db::unsigned(row, 0))?.unwrap_or(0);
        for _ in 0..(count + 1).saturating_sub(self.config.quotas.sessions as u64).min(2) {
            let Some(Hold { session, generation }) = self.least_used(user)? else { break };
            self.end_session(session, Ending::Displaced)?;
            self.watchers.tell_all(&Notice::Ousted(user.clone(), generation, Ousted::Unknown));
        }
        Ok(())
    }

    /// That of a session with these columns.
    pub(super) fn standing(&self, holder: i64, since: u64) -> Standing {
        let Holders { heard, started } = &self.holders;
        match holder {
            NOBODY => Standing::Idle(since),
            _ => Standing::of_held(heard.get(&holder).copied(), *started, self.time.steady),
        }
    }

    /// Looks only at the oldest session of each holder, however many the user has.
    fn least_used(&self, user: &str) -> Result<Option<Hold>> {
        let sql = "SELECT holder, since, id, generation FROM sessions
                   WHERE user = ? AND holder >= ? ORDER BY holder, since LIMIT 1";
        let read = |row: &rusqlite::Row<'_>| {
            let (session, generation) = (SessionId(row.get(2)?), Generation(db::unsigned(row, 3)?));
            Ok((row.get::<_, i64>(0)?, db::unsigned(row, 1)?, Hold { session, generation }))
        };
        let (mut oldest, mut next) = (Vec::new(), Some(i64::MIN));
        while let Some(from) = next
            && let Some((holder, since, hold)) = self.db.one(sql, (user, from), read)?
        {
            oldest.push(((self.standing(holder, since), since), hold));
            next = holder.checked_add(1);
        }
        Ok(oldest.into_iter().min_by_key(|&(rank, _)| rank).map(|(_, hold)| hold))
    }
}
