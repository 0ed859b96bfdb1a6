//! Which of a user's sessions are in use, and which makes way for a new one.

use super::sessions::{Stored, Tenure};
use super::{Done, Engine, Tables};
use crate::events::Ending;
use crate::name::Name;
use crate::quota::{Holder, Standing};
use crate::store::profile::{Profile, SessionInfo, SessionState, UserCursor};
use crate::store::{Hold, Ousted};

impl<T: Tables> Engine<'_, T> {
    /// That of a connection which `holder` has from now on. It counts as heard from.
    pub(super) fn tenure_of(&mut self, holder: Holder) -> Tenure {
        self.tables.hear(holder);
        Tenure { holder: Some(holder), since: self.time.steady }
    }

    pub(super) fn attend(&mut self, holder: Holder, left: &[Hold]) -> Done<T> {
        let idle = Tenure { holder: None, ..self.tenure_of(holder) };
        left.iter().try_for_each(|&hold| self.tables.put_tenure(hold, idle))
    }

    pub(super) fn adopt(&mut self, holder: Holder, holds: &[Hold]) -> Done<T, Vec<Option<Ousted>>> {
        self.tables.hear(holder);
        let adopt = |&hold: &Hold| {
            let why = self.check(hold)?;
            if let (None, Some(stored)) = (why, self.tables.session(hold.session)?) {
                self.tables
                    .put_tenure(hold, Tenure { holder: Some(holder), ..stored.claim.tenure })?;
            }
            Ok(why)
        };
        holds.iter().map(adopt).collect()
    }

    /// Ends one of the user's sessions if they may not have another. Above a quota that has been
    /// lowered it ends two, so that the count comes down and no one opening pays for it all.
    pub(super) fn make_way(&mut self, user: &Name) -> Done<T> {
        let count = self.tables.count_sessions(user)?;
        for _ in 0..(count + 1).saturating_sub(self.config.quotas.sessions as u64).min(2) {
            let mut ranks = Vec::new();
            for (session, tenure) in self.tables.oldest_tenures(user)? {
                ranks.push(((self.standing(tenure)?, tenure.since), session));
            }
            let Some((_, session)) = ranks.into_iter().min_by_key(|it| it.0) else { break };
            let Some(stored) = self.tables.session(session)? else { break };
            self.end_session(session, Ending::Displaced)?;
            self.oust(user, stored.claim.generation, Ousted::Unknown);
        }
        Ok(())
    }

    pub(super) fn profile(&mut self, user: &str) -> Done<T, Profile> {
        let (now, mut sessions, mut cursors) = (self.time.steady, Vec::new(), Vec::new());
        for (id, stored) in self.tables.sessions_of(user)?.into_iter().rev() {
            let Stored { claim, terms, last_seq, is_revoked, .. } = stored;
            if terms.expires > now {
                sessions.push(SessionInfo {
                    id,
                    state: SessionState::of(self.standing(claim.tenure)?, is_revoked),
                    since_ms: now.saturating_sub(claim.tenure.since),
                    last_seq,
                    rights_for_ms: terms.rights_end.saturating_sub(now),
                });
            }
        }
        for (channel, name, at) in self.tables.cursors_of(user)? {
            let head = self.tables.head(&channel)?.offset;
            cursors.push(UserCursor { channel, name, offset: at.offset, head });
        }
        Ok(Profile { sessions, cursors })
    }

    fn standing(&mut self, Tenure { holder, since }: Tenure) -> Done<T, Standing> {
        let Some(holder) = holder else { return Ok(Standing::Idle(since)) };
        let (heard, started) = self.tables.heard(holder)?;
        Ok(Standing::of_held(heard, started, self.time.steady))
    }
}
