//! Sessions, each in two records: the small one that publishes change, and the rest.

use moorline_core::id::{Generation, SessionId};
use moorline_core::name::Name;
use moorline_core::quota::Holder;
use moorline_core::store::engine::sessions::{Claim, Sessions, Stored, Tenure, Terms, usable};
use moorline_core::store::{Hold, Ousted};

use crate::redis_store::codec::Put;
use crate::redis_store::draft::{Draft, Step};
use crate::redis_store::layout::{Held, Key, Session};
use crate::redis_store::snapshot::Span;

impl Draft<'_> {
    pub(super) fn held(&mut self, session: SessionId) -> Step<Result<Held, Ousted>> {
        let held = self.recall::<Held>(&Key::Holds.at(session))?.ok_or(Ousted::Unknown);
        Ok(held.and_then(|it| usable(it.is_revoked, it.expires, self.time.steady).map(|()| it)))
    }

    fn change_session(
        &mut self,
        id: SessionId,
        held: impl FnOnce(&mut Held),
        rest: impl FnOnce(&mut Session),
    ) -> Step {
        self.update(Key::Holds.at(id), held)?;
        self.update(Key::Sessions.at(id), rest)
    }
}

impl Sessions for Draft<'_> {
    fn generation(&mut self, session: SessionId) -> Step<Result<Generation, Ousted>> {
        Ok(self.held(session)?.map(|held| held.generation))
    }

    fn session(&mut self, id: SessionId) -> Step<Option<Stored>> {
        let both = self.get::<Held>(&Key::Holds.at(id))?.zip(self.get(&Key::Sessions.at(id))?);
        Ok(both.map(|(Held { window, is_revoked, .. }, Session { user, claim, terms })| Stored {
            user,
            claim,
            terms,
            last_seq: window.last(),
            is_revoked,
        }))
    }

    fn sessions_of(&mut self, user: &str) -> Step<Vec<(SessionId, Stored)>> {
        let mut all = Vec::new();
        for (_, _, id) in self.list::<(Name, Tenure, _)>(Span::within(Key::SessionsByUser, user))? {
            all.extend(self.session(id)?.map(|stored| (id, stored)));
        }
        all.sort_by_key(|&(id, _)| id);
        Ok(all)
    }

    fn count_sessions(&mut self, user: &str) -> Step<u64> {
        Ok(self.holdings(user)?.sessions)
    }

    fn oldest_tenures(&mut self, user: &str) -> Step<Vec<(SessionId, Tenure)>> {
        let mut all = self.survey::<(Name, Tenure, _)>(Span::within(Key::SessionsByUser, user))?;
        all.dedup_by_key(|(_, tenure, _)| tenure.holder);
        Ok(all.into_iter().map(|(_, tenure, id)| (id, tenure)).collect())
    }

    fn expired_sessions(&mut self, most: usize) -> Step<Vec<SessionId>> {
        let (now, mut due) = (self.time.steady, Vec::new());
        for (_, id) in
            self.survey::<(u64, _)>(Span::through(Key::SessionsByExpiry, now).most(most))?
        {
            due.extend(self.session(id)?.filter(|it| it.terms.expires <= now).map(|_| id));
        }
        Ok(due)
    }

    fn insert_session(&mut self, id: SessionId, user: &Name, claim: Claim, terms: &Terms) -> Step {
        let held = Held {
            user: user.clone(),
            generation: claim.generation,
            expires: terms.expires,
            is_revoked: false,
            is_unconfirmed: false,
            window: Default::default(),
        };
        self.put(Key::Holds.at(id), Some(&held))?;
        let session = Session { user: user.clone(), claim, terms: terms.clone() };
        self.put(Key::Sessions.at(id), Some(&session))?;
        self.add_holdings(user, 1, 0)
    }

    fn put_claim(&mut self, id: SessionId, claim: Claim) -> Step {
        let new = (claim.generation, claim.proofs.previous.is_some());
        self.change_session(
            id,
            |it| (it.generation, it.is_unconfirmed) = new,
            |it| it.claim = claim,
        )
    }

    fn put_terms(&mut self, id: SessionId, terms: &Terms) -> Step {
        self.change_session(id, |it| it.expires = terms.expires, |it| it.terms = terms.clone())
    }

    fn put_tenure(&mut self, hold: Hold, tenure: Tenure) -> Step {
        let field = Key::Sessions.at(hold.session);
        match self.get::<Session>(&field)? {
            Some(it) if it.claim.generation == hold.generation => {
                self.update(field, |it: &mut Session| it.claim.tenure = tenure)
            }
            _ => Ok(()),
        }
    }

    fn confirm(&mut self, id: SessionId) -> Step {
        self.change_session(
            id,
            |it| it.is_unconfirmed = false,
            |it| it.claim.proofs.previous = None,
        )
    }

    fn revoke_session(&mut self, id: SessionId) -> Step {
        self.update(Key::Holds.at(id), |held: &mut Held| held.is_revoked = true)
    }

    fn delete_session(&mut self, id: SessionId) -> Step<Option<Stored>> {
        let Some(stored) = self.session(id)? else { return Ok(None) };
        self.put::<Held>(Key::Holds.at(id), None)?;
        self.put::<Session>(Key::Sessions.at(id), None)?;
        self.add_holdings(&stored.user, -1, 0).map(|()| Some(stored))
    }

    fn hear(&mut self, holder: Holder) {
        self.effects.fields.insert(Key::Holders.at(holder), Some(self.time.steady.bytes()));
    }

    fn heard(&mut self, holder: Holder) -> Step<(Option<u64>, u64)> {
        let (heard, started) = (self.peek(&Key::Holders.at(holder))?, self.node.started);
        Ok((heard.filter(|&heard| heard >= started), started))
    }
}
