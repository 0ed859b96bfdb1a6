//! Sessions: who holds each, what it may do, and how far it has published.

use std::mem;
use std::time::Duration;

use moorline_core::dedup::SeqWindow;
use moorline_core::events::{Ending, What};
use moorline_core::hash::Map;
use moorline_core::id::{Generation, SessionId};
use moorline_core::name::Name;
use moorline_core::quota::Holder;
use moorline_core::resume::Proofs;
use moorline_core::rights::Rights;
use moorline_core::store::{Claimed, Hold, Notice, Ousted, Reply, Selection, Session};
use moorline_core::token::Grant;

use super::journal::Change;
use super::{Error, Result, Store, db};

/// Sessions that have published since the last fold. Their rows' `last_seq` may be behind.
pub(super) type Publishers = Map<SessionId, Publisher>;

#[derive(Debug)]
pub(super) struct Publisher {
    user: Name,
    generation: Generation,
    window: SeqWindow,
    /// Whether its previous resume token may still be good.
    is_unconfirmed: bool,
}

impl Store {
    /// Why `hold` no longer holds, if it does not.
    pub(super) fn check(&self, hold: Hold) -> Result<Option<Ousted>> {
        Ok(match self.sessions.get(&hold.session) {
            Some(publisher) => fenced(publisher.generation, hold),
            None => match self.stored_publisher(hold.session)? {
                Ok(publisher) => fenced(publisher.generation, hold),
                Err(why) => Some(why),
            },
        })
    }

    /// As [`check`](Self::check). Brings the session's window into memory, and confirms the claim.
    pub(super) fn admit_publisher(&mut self, hold: Hold) -> Result<Option<Ousted>> {
        let publisher = match self.publisher(hold.session)? {
            Ok(publisher) if publisher.generation == hold.generation => publisher,
            Ok(_) => return Ok(Some(Ousted::Fenced)),
            Err(why) => return Ok(Some(why)),
        };
        if mem::take(&mut publisher.is_unconfirmed) {
            self.confirm(hold.session)?;
        }
        Ok(None)
    }

    fn publisher(&mut self, session: SessionId) -> Result<Result<&mut Publisher, Ousted>> {
        if !self.sessions.contains_key(&session) {
            match self.stored_publisher(session)? {
                Ok(publisher) => self.sessions.insert(session, publisher),
                Err(why) => return Ok(Err(why)),
            };
        }
        Ok(self.sessions.get_mut(&session).ok_or(Ousted::Unknown))
    }

    fn stored_publisher(&self, session: SessionId) -> Result<Result<Publisher, Ousted>> {
        let sql = "SELECT revoked, generation, last_seq, refusals, previous_proof IS NOT NULL, user
                   FROM sessions WHERE id = ? AND expires > ?";
        let publisher = self.live_session(sql, session, |row| {
            let generation = Generation(db::unsigned(row, 1)?);
            let window = SeqWindow::from_stored(db::unsigned(row, 2)?, row.get_ref(3)?.as_blob()?);
            let (is_unconfirmed, user) = (row.get(4)?, row.get(5)?);
            Ok(window.map(|window| Publisher { user, generation, window, is_unconfirmed }))
        })?;
        publisher.transpose().ok_or(Error::Damaged("a session's refusals"))
    }

    /// Runs a query whose first column is `revoked`.
    fn live_session<T>(
        &self,
        sql: &str,
        session: SessionId,
        read: impl FnOnce(&rusqlite::Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Result<T, Ousted>> {
        let found = self.db.one(sql, (session.0, self.steady()), |row| {
            if row.get(0)? { Ok(Err(Ousted::Revoked)) } else { read(row).map(Ok) }
        })?;
        Ok(found.unwrap_or(Err(Ousted::Unknown)))
    }

    /// Lends out the window of a session that was just admitted, and gives its user.
    pub(super) fn take_window(&mut self, session: SessionId) -> (SeqWindow, Name) {
        let publisher = self.sessions.get_mut(&session).expect("it was admitted");
        (mem::take(&mut publisher.window), publisher.user.clone())
    }

    pub(super) fn put_window(
        &mut self,
        session: SessionId,
        window: SeqWindow,
        advanced: bool,
        refused: bool,
    ) -> Result<()> {
        if refused {
            let sql = "UPDATE sessions SET last_seq = ?, refusals = ? WHERE id = ?";
            self.db.run(sql, (window.last() as i64, window.stored_refusals(), session.0))?;
        }
        // Also after a refusal: a fold is what takes a session out of memory again.
        if advanced {
            self.journal.add(&Change::Seq(session, window.last()));
        }
        self.sessions.get_mut(&session).expect("it was admitted").window = window;
        Ok(())
    }

    /// The session's highest `seq`, if its row may be behind.
    pub(super) fn unfolded_seq(&self, session: SessionId) -> Option<u64> {
        self.sessions.get(&session).map(|publisher| publisher.window.last())
    }

    pub(super) fn restore_seq(&mut self, session: SessionId, seq: u64) -> Result<()> {
        if let Ok(publisher) = self.publisher(session)? {
            publisher.window.advance(seq);
        }
        Ok(())
    }

    pub(super) fn fold_session(&mut self, session: SessionId) -> Result<()> {
        let Some(Publisher { window, .. }) = self.sessions.remove(&session) else { return Ok(()) };
        let sql = "UPDATE sessions SET last_seq = ? WHERE id = ?";
        self.db.run(sql, (window.last() as i64, session.0)).map(drop)
    }

    pub(super) fn open_session(
        &mut self,
        hold: Hold,
        holder: Holder,
        proofs: Proofs,
        grant: Grant,
    ) -> Result<Reply> {
        if let Err(error) = self.spend(&grant)? {
            return Ok(Reply::TokenRefused(error));
        }
        let Grant { user, rights, rights_for, .. } = grant;
        self.make_way(&user)?;
        let sql = "INSERT INTO sessions
                   (id, user, generation, proof, rights, rights_end, expires, holder, since)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let (id, generation) = (hold.session.0, hold.generation.0 as i64);
        let ((end, expires), holder, now) =
            (self.lifetime(rights_for), self.hear(holder), self.steady());
        let (proof, stored) = (proofs.current, rights.as_stored());
        self.db.run(sql, (id, &user, generation, proof, stored, end, expires, holder, now))?;
        self.emit(&user, hold.session, What::Opened)?;
        Ok(Reply::Claimed(Claimed { last_seq: 0, rights, rights_for }))
    }

    /// When rights that last `rights_for` end, and when their session then expires.
    fn lifetime(&self, rights_for: Duration) -> (i64, i64) {
        (
            self.after(rights_for),
            self.after(rights_for.saturating_add(self.config.retention.sessions)),
        )
    }

    fn until(&self, end: i64) -> Duration {
        Duration::from_millis((end - self.steady()).max(0) as u64)
    }

    pub(super) fn load_session(&self, session: SessionId) -> Result<Reply> {
        let sql = "SELECT revoked, user, generation, proof, previous_proof, attempt, rights_end
                   FROM sessions WHERE id = ? AND expires > ?";
        let session = self.live_session(sql, session, |row| {
            Ok(Session {
                user: row.get(1)?,
                generation: Generation(db::unsigned(row, 2)?),
                proofs: Proofs { current: row.get(3)?, previous: row.get(4)? },
                attempt: row.get::<_, Option<i64>>(5)?.map(|attempt| attempt as u64),
                rights_for: self.until(row.get(6)?),
            })
        })?;
        Ok(session.map_or_else(Reply::Ousted, Reply::Session))
    }

    pub(super) fn claim(
        &mut self,
        from: Hold,
        generation: Generation,
        holder: Holder,
        proofs: Proofs,
        attempt: Option<u64>,
        grant: Option<Grant>,
    ) -> Result<Reply> {
        let user = match self.load_session(from.session)? {
            Reply::Session(session) if proofs.follow(&session.proofs) => session.user,
            _ => return Ok(Reply::Ousted(Ousted::Unknown)),
        };
        let reply = self.refresh(from.session, grant)?;
        if let Reply::Claimed(_) = reply {
            let sql =
                "UPDATE sessions SET generation = ?, proof = ?, previous_proof = ?, attempt = ?,
                       holder = ?, since = ? WHERE id = ?";
            let (generation, attempt) = (generation.0 as i64, attempt.map(|it| it as i64));
            let (Proofs { current, previous }, holder) = (proofs, self.hear(holder));
            let row =
                (generation, current, previous, attempt, holder, self.steady(), from.session.0);
            self.db.run(sql, row)?;
            self.watchers.tell_all(&Notice::Ousted(user, from.generation, Ousted::Fenced));
            self.let_seats_linger(from.session)?;
        }
        Ok(reply)
    }

    /// Takes on the rights of `grant`, if there is one, and reports the session as it then is.
    pub(super) fn refresh(&mut self, session: SessionId, grant: Option<Grant>) -> Result<Reply> {
        if let Some(grant) = grant {
            if let Err(error) = self.spend(&grant)? {
                return Ok(Reply::TokenRefused(error));
            }
            let (end, expires) = self.lifetime(grant.rights_for);
            let sql = "UPDATE sessions SET rights = ?, rights_end = ?, expires = ? WHERE id = ?";
            self.db.run(sql, (grant.rights.as_stored(), end, expires, session.0))?;
            self.remove_forbidden_seats(session, &grant.user, &grant.rights)?;
        }
        self.fold_session(session)?;
        let sql = "SELECT revoked, last_seq, rights, rights_end FROM sessions WHERE id = ? AND expires > ?";
        let claimed = self.live_session(sql, session, |row| {
            let (rights, rights_for) = (Rights::from_stored(row.get(2)?), self.until(row.get(3)?));
            Ok(Claimed { last_seq: db::unsigned(row, 1)?, rights, rights_for })
        })?;
        Ok(claimed.map_or_else(Reply::Ousted, Reply::Claimed))
    }

    pub(super) fn confirm(&mut self, session: SessionId) -> Result<Reply> {
        self.db.run("UPDATE sessions SET previous_proof = NULL WHERE id = ?", [session.0])?;
        Ok(Reply::Done)
    }

    pub(super) fn end_session(&mut self, session: SessionId, why: Ending) -> Result<Reply> {
        self.delete_sessions("id = ?", [session.0], why).map(|_| Reply::Done)
    }

    /// Removes up to `most` sessions that have expired, and gives their number.
    pub(super) fn expire_sessions(&mut self, most: usize) -> Result<usize> {
        let due = "id IN (SELECT id FROM sessions WHERE expires <= ? LIMIT ?)";
        self.delete_sessions(due, [self.steady(), most as i64], Ending::Expired)
    }

    fn delete_sessions(
        &mut self,
        which: &str,
        params: impl rusqlite::Params,
        why: Ending,
    ) -> Result<usize> {
        let sql = format!("DELETE FROM sessions WHERE {which} RETURNING id, user, revoked");
        let read = |row: &rusqlite::Row<'_>| Ok((SessionId(row.get(0)?), row.get(1)?, row.get(2)?));
        let gone: Vec<(_, Name, bool)> = self.db.all(&sql, params, read)?;
        // A revoked session ended when it was revoked.
        for (session, user, _) in gone.iter().filter(|(.., revoked)| !revoked) {
            self.sessions.remove(session);
            self.note_end(user, *session, why)?;
        }
        Ok(gone.len())
    }

    /// The rows stay until they expire, so that a resume can be told why it fails.
    pub(super) fn revoke_sessions(&mut self, user: &Name, selection: &Selection) -> Result<()> {
        let sql = "SELECT id, generation FROM sessions WHERE user = ? AND NOT revoked";
        let mut ended = self.db.all(sql, [user], |row| Ok((row.get(0)?, db::unsigned(row, 1)?)))?;
        ended.retain(|&(session, _)| selection.includes(SessionId(session)));
        for (session, generation) in ended {
            self.db.run("UPDATE sessions SET revoked = 1 WHERE id = ?", [session])?;
            self.sessions.remove(&SessionId(session));
            self.note_end(user, SessionId(session), Ending::Revoked)?;
            self.watchers.tell_all(&Notice::Ousted(
                user.clone(),
                Generation(generation),
                Ousted::Revoked,
            ));
        }
        Ok(())
    }
}

fn fenced(current: Generation, hold: Hold) -> Option<Ousted> {
    (current != hold.generation).then_some(Ousted::Fenced)
}
