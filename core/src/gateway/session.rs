//! Opening, resuming, refreshing and ending sessions, and losing one to the store's verdict.

use foldhash::fast::FixedState;
use indexmap::IndexMap;
use rand::Rng;
use smallvec::SmallVec;

use super::conn::{Busy, ConnId, Phase, Session};
use super::input::Served;
use super::link::{Purpose, SessionStep};
use super::{Cause, Gateway, sorted};
use crate::code;
use crate::id::{Generation, SessionId};
use crate::name::Name;
use crate::resume::{Proofs, ResumeToken};
use crate::store::{self, Claimed, Hold, Ousted, Reply, Request};
use crate::time::millis;
use crate::token::{Grant, TokenError};
use crate::wire::inbound::Hello;
use crate::wire::outbound::Outbound;

/// The open connections of each user, sorted by their generations' numbers.
pub(super) type Users = IndexMap<Name, SmallVec<[(u64, ConnId); 1]>, FixedState>;

/// A resuming `hello`, while its session is being read.
#[derive(Debug)]
pub(super) struct Resuming {
    used: ResumeToken,
    attempt: Option<u64>,
    /// Judged only after the session, whose refusal must come first.
    grant: Option<Result<Grant, TokenError>>,
}

/// What a welcome needs besides the store's reply.
#[derive(Debug)]
pub(super) struct Claiming {
    user: Name,
    generation: Generation,
    next: ResumeToken,
    resumed: bool,
}

const HELLO: Option<&str> = Some("hello");

impl Gateway {
    pub(super) fn on_hello(&mut self, id: ConnId, hello: &Hello<'_>) {
        *self.conns.phase(id).expect("it has just spoken") = Phase::Claiming;
        let grant = hello.token.as_deref().map(|token| self.verify(token));
        let Some(resume) = &hello.resume else {
            return match grant.unwrap_or(Err(TokenError::Missing)) {
                Ok(grant) => self.open_session(id, grant),
                Err(error) => self.refuse_token(id, &error),
            };
        };
        let Some(used) = ResumeToken::parse(resume) else { return self.oust(id, Ousted::Unknown) };
        let resuming = Box::new(Resuming { used, attempt: hello.attempt, grant });
        self.link.ask(Request::Load(used.session), Purpose::Load(id, resuming));
    }

    fn open_session(&mut self, id: ConnId, grant: Grant) {
        let session = SessionId::generate(self.now.wall, &mut self.rng);
        let claiming = self.new_claim(session, grant.user.clone(), false);
        let hold = Hold { session, generation: claiming.generation };
        let proofs = Proofs { current: claiming.next.proof(), previous: None };
        let request = Request::Open { hold, holder: self.attendance.holder, proofs, grant };
        self.link.ask(request, Purpose::Claim(id, claiming));
    }

    fn new_claim(&mut self, session: SessionId, user: Name, resumed: bool) -> Box<Claiming> {
        let generation = Generation(self.rng.next_u64());
        let next = ResumeToken::generate(session, &mut self.rng);
        Box::new(Claiming { user, generation, next, resumed })
    }

    pub(super) fn on_loaded(&mut self, id: ConnId, resuming: Resuming, reply: Reply) {
        match reply {
            _ if self.conns.phase(id).is_none() => {}
            Reply::Session(session) => self.resume(id, resuming, session),
            Reply::Ousted(why) => self.oust(id, why),
            _ => self.store_away(id, HELLO),
        }
    }

    fn resume(&mut self, id: ConnId, resuming: Resuming, session: store::Session) {
        let Resuming { used, attempt, grant } = resuming;
        let claiming = self.new_claim(used.session, session.user, true);
        let Some(proofs) = session.proofs.exchange(&used, &claiming.next) else {
            return self.oust(id, Ousted::Unknown);
        };
        if attempt.is_some() && attempt <= session.attempt {
            return self.try_again(id, "`attempt` is not above the session's last");
        }
        let grant = match grant.map(|grant| for_user(grant?, &claiming.user)).transpose() {
            Err(error) => return self.refuse_token(id, &error),
            Ok(None) if session.rights_for.is_zero() => {
                let msg = "the session's rights have ended: resume with a new `token` too";
                return self.close_over(id, HELLO, Cause::Denied, code::UNAUTHORIZED, msg);
            }
            Ok(grant) => grant,
        };
        let request = Request::Claim {
            from: Hold { session: used.session, generation: session.generation },
            generation: claiming.generation,
            holder: self.attendance.holder,
            attempt: attempt.or(session.attempt),
            proofs,
            grant,
        };
        self.link.ask(request, Purpose::Claim(id, claiming));
    }

    pub(super) fn on_claimed(&mut self, id: ConnId, claiming: Claiming, reply: Reply) {
        if self.conns.phase(id).is_none() || matches!(reply, Reply::Failed) {
            self.let_go(Hold { session: claiming.next.session, generation: claiming.generation });
        }
        match reply {
            _ if self.conns.phase(id).is_none() => {}
            Reply::Claimed(claimed) => self.welcome(id, claiming, claimed),
            Reply::TokenRefused(error) => self.refuse_token(id, &error),
            // Another resume came between our read and our claim. It may be this client's own.
            Reply::Ousted(Ousted::Fenced) => self.try_again(id, "another resume came in between"),
            Reply::Ousted(why) => self.oust(id, why),
            _ => self.store_away(id, HELLO),
        }
    }

    fn welcome(&mut self, id: ConnId, claiming: Claiming, claimed: Claimed) {
        let Claiming { user, generation, next, resumed } = claiming;
        sorted::insert(self.users.entry(user.clone()).or_default(), (generation.0, id));
        *self.conns.phase(id).expect("it is active") = Phase::Open(Session {
            hold: Hold { session: next.session, generation },
            user: user.clone(),
            rights: claimed.rights,
            rights_end: self.now.mono + claimed.rights_for,

            subs: SmallVec::new(),
            unanswered: 0,
            requests: 0,
            busy: Busy::No,
            unconfirmed: resumed,
        });
        let welcome = Outbound::Welcome {
            session: next.session.to_string(),
            user: &user,
            resume: next.encode(),
            resumed,
            last_seq: claimed.last_seq,
            expires_in_ms: millis(claimed.rights_for),
            limits: (&*self.config).into(),
        };
        self.send(id, &welcome);
        self.go_online(id);
        self.measure_welcome(id);
        *if resumed { &mut self.counters.resumed } else { &mut self.counters.opened } += 1;
        self.arm(id);
        self.unpark(id);
    }

    /// The client has spoken, so it has its new resume token and the old one is now a replay.
    pub(super) fn confirm(&mut self, id: ConnId) {
        let hold = self.conns.open(id).hold;
        self.ask_for(id, Request::Confirm(hold), SessionStep::Plain);
    }

    pub(super) fn on_refresh(&mut self, id: ConnId, token: Option<&str>) -> Served {
        let grant = token.ok_or(TokenError::Missing).and_then(|token| self.verify(token));
        let session = self.conns.open(id);
        let grant = grant.and_then(|grant| for_user(grant, &session.user));
        let status = |error: &_| if *error == TokenError::KeysUnavailable { 503 } else { 401 };
        let grant = grant.map_err(|error| (status(&error), error.to_string()))?;
        let request = Request::Refresh(session.hold, grant);
        session.busy = Busy::Changing;
        self.ask_for(id, request, SessionStep::Refresh);
        Ok(())
    }

    pub(super) fn on_refreshed(&mut self, id: ConnId, claimed: Result<Claimed, TokenError>) {
        let session = self.conns.open(id);
        session.busy = Busy::No;
        let claimed = match claimed {
            Ok(claimed) => claimed,
            Err(error) => {
                return self.send_error(id, Some("refresh"), None, 401, &error.to_string());
            }
        };
        session.rights = claimed.rights;
        session.rights_end = self.now.mono + claimed.rights_for;
        self.send(id, &Outbound::Refreshed { expires_in_ms: millis(claimed.rights_for) });
        self.review_subs(id);
        self.arm(id);
    }

    pub(super) fn on_bye(&mut self, id: ConnId) {
        let session = self.conns.open(id);
        session.busy = Busy::Changing;
        let request = Request::End(session.hold);
        self.ask_for(id, request, SessionStep::Bye);
    }

    /// Closes the connection that has this claim, if it is one of ours.
    pub(super) fn on_ousted(&mut self, user: &str, generation: Generation, why: Ousted) {
        let Some(claims) = self.users.get(user) else { return };
        if let Ok(place) = claims.binary_search_by_key(&generation.0, |&(claim, _)| claim) {
            let id = claims[place].1;
            self.oust(id, why);
        }
    }

    pub(super) fn oust(&mut self, id: ConnId, why: Ousted) {
        let (code, msg) = match why {
            Ousted::Fenced => (code::FENCED, "the session was resumed elsewhere"),
            Ousted::Revoked => (code::REVOKED, "the session was revoked"),
            Ousted::Unknown => (code::UNKNOWN_SESSION, "the session is unknown or has ended"),
        };
        let op = HELLO.filter(|_| self.conns.session(id).is_none());
        self.close_over(id, op, Cause::Denied, code, msg);
    }

    fn refuse_token(&mut self, id: ConnId, error: &TokenError) {
        let (cause, code) = match error {
            TokenError::KeysUnavailable => (Cause::NoKeys, code::TRY_AGAIN),
            _ => (Cause::Denied, code::UNAUTHORIZED),
        };
        self.close_over(id, HELLO, cause, code, &error.to_string());
    }

    fn try_again(&mut self, id: ConnId, msg: &str) {
        self.close_over(id, HELLO, Cause::Denied, code::TRY_AGAIN, msg);
    }

    /// Gives up what a connection held for its session. The session itself stays in the store.
    pub(super) fn release(&mut self, id: ConnId, session: Session) {
        self.let_go(session.hold);
        self.go_away(&session);
        self.conns[id].output.ready = SmallVec::new();
        for (_, sub) in session.subs {
            self.forget_sub(sub);
        }
        let ids = self.users.get_mut(&session.user).expect("an open connection is listed");
        sorted::remove(ids, &(session.hold.generation.0, id));
        if ids.is_empty() {
            self.users.swap_remove(&session.user);
        }
    }
}

fn for_user(grant: Grant, user: &Name) -> Result<Grant, TokenError> {
    if grant.user == *user { Ok(grant) } else { Err(TokenError::OtherUser) }
}
