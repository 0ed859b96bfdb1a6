//! Sessions: who holds each, what it may do, and how it ends.

use std::time::Duration;

use super::watchers::Topic;
use super::{Done, Engine, Tables, Transaction};
use crate::events::{Ending, What};
use crate::id::{Generation, SessionId};
use crate::name::Name;
use crate::quota::Holder;
use crate::resume::Proofs;
use crate::rights::Rights;
use crate::store::{Claimed, Hold, Notice, Ousted, Reply, Selection, Session};
use crate::token::Grant;

/// A session as it is kept.
#[derive(Clone, Debug)]
pub struct Stored {
    /// Whose it is.
    pub user: Name,
    /// The latest claim.
    pub claim: Claim,
    /// What it may do.
    pub terms: Terms,
    /// The highest `seq` used.
    pub last_seq: u64,
    /// A revoked session stays until it expires, so that a resume can be told why it fails.
    pub is_revoked: bool,
}

/// What a resume changes.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    /// Names it.
    pub generation: Generation,
    /// The resume tokens that are good.
    pub proofs: Proofs,
    /// The highest `attempt` so far.
    pub attempt: Option<u64>,
    /// Where its connection is.
    pub tenure: Tenure,
}

/// Who has a session's connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tenure {
    /// The shard, if any.
    pub holder: Option<Holder>,
    /// When the session got or lost that connection.
    pub since: u64,
}

/// What a token changes.
#[derive(Clone, Debug)]
pub struct Terms {
    /// The session's rights.
    pub rights: Rights,
    /// When they end.
    pub rights_end: u64,
    /// When the session does.
    pub expires: u64,
}

/// Whether a session with these fields can be used at the steady time `now`.
pub fn usable(is_revoked: bool, expires: u64, now: u64) -> Result<(), Ousted> {
    match is_revoked {
        _ if expires <= now => Err(Ousted::Unknown),
        true => Err(Ousted::Revoked),
        false => Ok(()),
    }
}

/// Keeps sessions. Unless it says otherwise, a method counts expired and revoked ones too.
pub trait Sessions: Transaction {
    /// The latest claim of a session, if that is [`usable`].
    fn generation(&mut self, session: SessionId) -> Done<Self, Result<Generation, Ousted>>;

    /// The session.
    fn session(&mut self, session: SessionId) -> Done<Self, Option<Stored>>;

    /// The user's sessions, in the order of their ids.
    fn sessions_of(&mut self, user: &str) -> Done<Self, Vec<(SessionId, Stored)>>;

    /// How many those are.
    fn count_sessions(&mut self, user: &str) -> Done<Self, u64>;

    /// Some of them, among which is the one with the earliest `since` for each holder and for none.
    fn oldest_tenures(&mut self, user: &str) -> Done<Self, Vec<(SessionId, Tenure)>>;

    /// At `most` so many sessions that have expired.
    fn expired_sessions(&mut self, most: usize) -> Done<Self, Vec<SessionId>>;

    /// Adds a session that has published nothing.
    fn insert_session(&mut self, id: SessionId, user: &Name, it: Claim, on: &Terms) -> Done<Self>;

    /// Replaces a session's claim.
    fn put_claim(&mut self, session: SessionId, claim: Claim) -> Done<Self>;

    /// Replaces its terms.
    fn put_terms(&mut self, session: SessionId, terms: &Terms) -> Done<Self>;

    /// Replaces its tenure, if `hold` is its latest claim.
    fn put_tenure(&mut self, hold: Hold, tenure: Tenure) -> Done<Self>;

    /// Forgets its previous resume token.
    fn confirm(&mut self, session: SessionId) -> Done<Self>;

    /// Marks it as revoked.
    fn revoke_session(&mut self, session: SessionId) -> Done<Self>;

    /// Deletes it, and gives what it was.
    fn delete_session(&mut self, session: SessionId) -> Done<Self, Option<Stored>>;

    /// Notes that `holder` lives.
    fn hear(&mut self, holder: Holder);

    /// When it was last heard from, if that was since the store started; and when the store did.
    fn heard(&mut self, holder: Holder) -> Done<Self, (Option<u64>, u64)>;
}

impl<T: Tables> Engine<'_, T> {
    /// Removes up to `most` sessions that have expired, and gives their number.
    pub fn expire_sessions(&mut self, most: usize) -> Done<T, usize> {
        let due = self.tables.expired_sessions(most)?;
        due.iter().try_for_each(|&session| self.end_session(session, Ending::Expired))?;
        Ok(due.len())
    }

    /// Why `hold` no longer holds, if it does not.
    pub(super) fn check(&mut self, hold: Hold) -> Done<T, Option<Ousted>> {
        let fenced = |current| (current != hold.generation).then_some(Ousted::Fenced);
        Ok(self.tables.generation(hold.session)?.map_or_else(Some, fenced))
    }

    pub(super) fn open_session(
        &mut self,
        hold: Hold,
        holder: Holder,
        proofs: Proofs,
        grant: &Grant,
    ) -> Done<T, Reply> {
        if let Err(error) = self.spend(grant)? {
            return Ok(Reply::TokenRefused(error));
        }
        self.make_way(&grant.user)?;
        let (terms, tenure) = (self.terms(grant), self.tenure_of(holder));
        let claim = Claim { generation: hold.generation, proofs, attempt: None, tenure };
        self.tables.insert_session(hold.session, &grant.user, claim, &terms)?;
        self.emit(&grant.user, hold.session, What::Opened)?;
        Ok(self.claimed(0, terms))
    }

    pub(super) fn load_session(&mut self, session: SessionId) -> Done<T, Reply> {
        Ok(self.usable_session(session)?.map_or_else(Reply::Ousted, |it| {
            let Claim { generation, proofs, attempt, .. } = it.claim;
            let (user, rights_for) = (it.user, self.until(it.terms.rights_end));
            Reply::Session(Session { user, generation, proofs, attempt, rights_for })
        }))
    }

    pub(super) fn claim(
        &mut self,
        from: Hold,
        generation: Generation,
        holder: Holder,
        proofs: Proofs,
        attempt: Option<u64>,
        grant: Option<&Grant>,
    ) -> Done<T, Reply> {
        let Stored { user, terms, last_seq, .. } = match self.usable_session(from.session)? {
            Ok(stored) if proofs.follow(&stored.claim.proofs) => stored,
            _ => return Ok(Reply::Ousted(Ousted::Unknown)),
        };
        let reply = match grant {
            Some(grant) => self.refresh(from.session, grant)?,
            None => self.claimed(last_seq, terms),
        };
        if let Reply::Claimed(_) = reply {
            let tenure = self.tenure_of(holder);
            self.tables.put_claim(from.session, Claim { generation, proofs, attempt, tenure })?;
            self.oust(&user, from.generation, Ousted::Fenced);
            self.let_seats_linger(from.session)?;
        }
        Ok(reply)
    }

    /// Takes on the rights of `grant`, and reports the session as it then is.
    pub(super) fn refresh(&mut self, session: SessionId, grant: &Grant) -> Done<T, Reply> {
        let last_seq = match self.usable_session(session)? {
            Ok(stored) => stored.last_seq,
            Err(why) => return Ok(Reply::Ousted(why)),
        };
        if let Err(error) = self.spend(grant)? {
            return Ok(Reply::TokenRefused(error));
        }
        let terms = self.terms(grant);
        self.tables.put_terms(session, &terms)?;
        self.remove_forbidden_seats(session, &grant.rights)?;
        Ok(self.claimed(last_seq, terms))
    }

    pub(super) fn end_session(&mut self, session: SessionId, why: Ending) -> Done<T> {
        // A revoked session ended when it was revoked.
        match self.tables.delete_session(session)? {
            Some(Stored { user, is_revoked: false, .. }) => self.note_end(&user, session, why),
            _ => Ok(()),
        }
    }

    pub(super) fn revoke_sessions(&mut self, user: &Name, selection: &Selection) -> Done<T> {
        for (session, stored) in self.tables.sessions_of(user)? {
            if !stored.is_revoked && selection.includes(session) {
                self.tables.revoke_session(session)?;
                self.note_end(user, session, Ending::Revoked)?;
                self.oust(user, stored.claim.generation, Ousted::Revoked);
            }
        }
        Ok(())
    }

    pub(super) fn oust(&mut self, user: &Name, generation: Generation, why: Ousted) {
        self.tables.tell(Topic::All, || Notice::Ousted(user.clone(), generation, why));
    }

    /// Every way in which a session ends comes through here, once.
    fn note_end(&mut self, user: &str, session: SessionId, reason: Ending) -> Done<T> {
        self.remove_seats(session)?;
        self.emit(user, session, What::Ended { reason })
    }

    fn usable_session(&mut self, session: SessionId) -> Done<T, Result<Stored, Ousted>> {
        let (stored, now) =
            (self.tables.session(session)?.ok_or(Ousted::Unknown), self.time.steady);
        Ok(stored.and_then(|it| usable(it.is_revoked, it.terms.expires, now).map(|()| it)))
    }

    fn terms(&self, grant: &Grant) -> Terms {
        let life = grant.rights_for.saturating_add(self.config.retention.sessions);
        let (rights_end, expires) = (self.after(grant.rights_for), self.after(life));
        Terms { rights: grant.rights.clone(), rights_end, expires }
    }

    fn claimed(&self, last_seq: u64, Terms { rights, rights_end, .. }: Terms) -> Reply {
        Reply::Claimed(Claimed { last_seq, rights, rights_for: self.until(rights_end) })
    }

    fn until(&self, end: u64) -> Duration {
        Duration::from_millis(end.saturating_sub(self.time.steady))
    }
}
