//! Tokens, sessions and rights: what may be welcomed, and what a session may be sent.

use std::collections::BTreeSet;

use super::{Checker, require};
use crate::Lookup;
use crate::plan::Channel;
use crate::tally::Situation;
use crate::{SECOND, Time};

/// How long rights may outlive their end or their revocation, once the store answers.
const GRACE: Time = 10 * SECOND;

#[derive(Debug, Default)]
pub(super) struct Access {
    /// By signature.
    tokens: Lookup<String, Token>,
    last_spent: Option<String>,
    entrusted: BTreeSet<u32>,
    sessions: Vec<Session>,
    by_id: Lookup<String, usize>,
    /// The session that each client is in.
    by_peer: Lookup<usize, usize>,
    /// For each user, when each revocation was asked for and, if it was, confirmed.
    revocations: Lookup<u32, Vec<(Time, Option<Time>)>>,
    /// Until when the store has been slow or away.
    disturbed: Time,
    /// Whether any wall clock has been wrong.
    skewed: bool,
}

#[derive(Clone, Copy, Debug)]
struct Token {
    user: u32,
    rights: Rights,
    issued: Time,
    spent: Option<Time>,
}

#[derive(Clone, Copy, Debug)]
struct Rights {
    vault: bool,
    until: Time,
}

#[derive(Debug)]
struct Session {
    user: u32,
    asked: Time,
    opened: Time,
    /// The most that it may hold: its last confirmed rights, widened by tokens sent since.
    rights: Rights,
    /// The earliest that they may end: the same, shortened by tokens sent since.
    surely_until: Time,
    resume: String,
    /// A resume token whose successor is known to be in use, and since when.
    retired: Option<(String, Time)>,
    /// For its latest welcome: when the `hello` was sent, and `last_seq`.
    claim: (Time, u64),
    shard: usize,
    /// Whether a copy of its client has tried to take it.
    contested: bool,
}

impl Session {
    fn confirm(&mut self, rights: Rights) {
        (self.rights, self.surely_until) = (rights, rights.until);
    }
}

/// A `hello`, until it is answered.
#[derive(Debug)]
pub(super) struct Hello {
    pub sent: Time,
    pub token: Option<String>,
    pub resume: Option<String>,
}

fn signature(token: &str) -> &str {
    token.rsplit('.').next().unwrap_or(token)
}

impl Checker {
    pub(crate) fn issued(&mut self, token: &str, user: u32, vault: bool, until: Time) {
        let facts = Token { user, rights: Rights { vault, until }, issued: self.now, spent: None };
        self.access.tokens.insert(signature(token).into(), facts);
        self.access.entrusted.extend(vault.then_some(user));
        self.tally.note(Situation::TokenFetched);
        self.tally.last_token = self.now / crate::MS;
    }

    pub(crate) fn store_disturbed(&mut self, until: Time) {
        self.access.disturbed = self.access.disturbed.max(until);
        self.note_trouble(until);
    }

    pub(crate) fn clock_skewed(&mut self) {
        self.access.skewed = true;
    }

    pub(super) fn was_skewed(&self) -> bool {
        self.access.skewed
    }

    pub(crate) fn revocation_asked(&mut self, user: u32) -> usize {
        let all = self.access.revocations.entry(user).or_default();
        all.push((self.now, None));
        all.len() - 1
    }

    pub(crate) fn revocation_confirmed(&mut self, user: u32, index: usize) {
        self.access.revocations.entry(user).or_default()[index].1 = Some(self.now);
    }

    pub(super) fn may_be_revoked(&self, user: &str) -> bool {
        self.access.revocations.keys().any(|number| user == format!("u{number}"))
    }

    /// When a revocation was asked for and, if it was, confirmed.
    pub(super) fn revocation(&self, user: u32, index: usize) -> (Time, Option<Time>) {
        self.access.revocations[&user][index]
    }

    /// A token's user, and when it was issued.
    pub(super) fn origin(&self, token: &str) -> Option<(u32, Time)> {
        self.access.tokens.get(signature(token)).map(|token| (token.user, token.issued))
    }

    pub(super) fn expiry(&self, token: &str) -> Time {
        self.access.tokens[signature(token)].rights.until
    }

    /// The client is told that its session's rights have ended. A token's end is a whole second.
    pub(super) fn rights_ended(&mut self) {
        let is_early = self.session_in_hand().is_some_and(|index| {
            let session = &self.access.sessions[index];
            self.now + SECOND < session.surely_until && !self.rolled_back_since(session.asked)
        });
        require!(self, Tokens, None, !is_early || self.access.skewed, "rights ended early");
        self.tally.note(Situation::RightsEnded);
    }

    /// A token that has been seen to work.
    pub(crate) fn spent_token(&self) -> Option<&str> {
        self.access.last_spent.as_deref()
    }

    /// The client's user, and its current resume token or a retired one, for someone else to use.
    pub(crate) fn steal(&mut self, peer: usize, retired: bool) -> Option<(u32, String)> {
        let session = &mut self.access.sessions[*self.access.by_peer.get(&peer)?];
        let token =
            if retired { session.retired.as_ref()?.0.clone() } else { session.resume.clone() };
        session.contested |= !retired;
        Some((session.user, token))
    }

    /// A client has given its session up. Only a twin, a rollback or its quota may cause that.
    pub(crate) fn session_lost(&mut self, peer: usize) {
        let session = self.access.by_peer.get(&peer).map(|&index| &self.access.sessions[index]);
        let excused = session.is_some_and(|it| it.contested || self.rolled_back_since(it.asked));
        let excused = excused || self.may_have_made_way();
        require!(self, Protocol, None, excused, "the session was lost without cause");
    }

    pub(super) fn session_at(&self, peer: usize) -> Option<usize> {
        self.access.by_peer.get(&peer).copied()
    }

    pub(super) fn session_in_hand(&self) -> Option<usize> {
        self.session_at(self.peer?)
    }

    /// Whether any token of the user's has opened the vault.
    pub(super) fn was_entrusted(&self, user: u32) -> bool {
        self.access.entrusted.contains(&user)
    }

    pub(super) fn user_of(&self, session: usize) -> u32 {
        self.access.sessions[session].user
    }

    pub(super) fn check_revoked(&mut self, session: usize) {
        let asked = self.access.revocations.contains_key(&self.access.sessions[session].user);
        require!(self, Protocol, None, asked, "a session was revoked without cause");
    }

    /// The token may take effect from now on, whether or not an answer comes.
    pub(super) fn token_sent(&mut self, token: &str) {
        let session = self.session_in_hand();
        if let Some((session, token)) = session.zip(self.access.tokens.get(signature(token))) {
            let Session { rights, surely_until, .. } = &mut self.access.sessions[session];
            *surely_until = token.rights.until.min(*surely_until);
            rights.vault |= token.rights.vault;
            rights.until = rights.until.max(token.rights.until);
        }
    }

    fn spend(&mut self, text: &str) -> Token {
        let token = self.access.tokens.get_mut(signature(text)).expect("the backend issued it");
        let (before, now) = (*token, self.now);
        token.spent = Some(now);
        self.access.last_spent = Some(text.into());
        let is_first = before.spent.is_none_or(|spent| self.may_be_undone(before.issued, spent));
        require!(self, SingleUse, None, is_first || self.is_reusable(text), "a token worked twice");
        before
    }

    pub(super) fn refreshed(&mut self, session: usize, token: &str) {
        let rights = self.spend(token).rights;
        self.access.sessions[session].confirm(rights);
    }

    /// Gives the session's number.
    pub(super) fn welcomed(
        &mut self,
        hello: &Hello,
        welcome: &super::Frame<'_>,
        shard: usize,
    ) -> Option<usize> {
        let token = hello.token.as_deref().map(|token| self.spend(token));
        let known = self.access.by_id.get(welcome.session).copied();
        let is_as_asked =
            known.is_some() == hello.resume.is_some() && (known.is_some() || token.is_some());
        require!(
            self,
            Protocol,
            None,
            is_as_asked,
            "a welcome to another session than was asked for"
        );
        let index = match known {
            Some(index) => self.check_resume(index, hello, shard),
            None => self.open_session(welcome.session, hello, token?),
        };
        let session = &mut self.access.sessions[index];
        token.iter().for_each(|token| session.confirm(token.rights));
        (session.resume, session.shard) = (welcome.resume.unwrap_or_default().into(), shard);
        session.claim = session.claim.max((hello.sent, welcome.last_seq));
        self.access.by_peer.extend(self.peer.map(|peer| (peer, index)));
        Some(index)
    }

    fn open_session(&mut self, id: &str, hello: &Hello, token: Token) -> usize {
        self.access.by_id.insert(id.into(), self.access.sessions.len());
        self.access.sessions.push(Session {
            user: token.user,
            asked: hello.sent,
            opened: self.now,
            rights: token.rights,
            surely_until: token.rights.until,
            resume: String::new(),
            retired: None,
            claim: (0, 0),
            shard: 0,
            contested: false,
        });
        self.access.sessions.len() - 1
    }

    fn check_resume(&mut self, index: usize, hello: &Hello, shard: usize) -> usize {
        let session = &self.access.sessions[index];
        let is_replay = session.retired.as_ref().is_some_and(|(token, since)| {
            Some(token) == hello.resume.as_ref() && *since < hello.sent
        });
        let (is_revoked, has_moved) =
            (self.revoked_at(session) < hello.sent, session.shard != shard);
        let excused = self.rolled_back_since(session.asked);
        require!(self, SingleUse, None, !is_replay || excused, "a replaced resume token worked");
        require!(self, Rights, None, !is_revoked || excused, "a revoked session was resumed");
        self.tally.note(Situation::Resumed);
        self.tally.add(Situation::Moved, has_moved.into());
        index
    }

    /// When a revocation that surely covers the session was confirmed.
    fn revoked_at(&self, session: &Session) -> Time {
        let all = self.access.revocations.get(&session.user).into_iter().flatten();
        let covering = all.filter(|&&(asked, _)| session.opened < asked);
        covering.filter_map(|&(_, confirmed)| confirmed).min().unwrap_or(Time::MAX)
    }

    /// The gateway has shown that it knows of the client's having its newer resume token.
    pub(super) fn retire(&mut self, session: usize, token: String) {
        self.access.sessions[session].retired = Some((token, self.now));
    }

    /// A connection that was welcomed at `since` has stored the publish `seq`.
    pub(super) fn check_fence(
        &mut self,
        session: usize,
        since: Time,
        seq: u64,
        message: Option<usize>,
    ) {
        let session = &self.access.sessions[session];
        let (resumed, last_seq) = session.claim;
        let holds = resumed <= since || seq <= last_seq || self.rolled_back_since(session.asked);
        require!(
            self,
            Rights,
            message,
            holds,
            "seq {seq} was stored from a connection fenced at {last_seq}"
        );
    }

    /// The session was sent something of `channel`, or has stored something in it.
    pub(super) fn check_right(
        &mut self,
        session: usize,
        channel: Channel,
        reads: bool,
        message: Option<usize>,
    ) {
        let session = &self.access.sessions[session];
        let excused = self.rolled_back_since(session.asked);
        // The vault has members too, and is judged with them.
        let allowed = !matches!(channel, Channel::Inbox(owner) if reads && owner != session.user);
        let rights_end = if self.access.skewed { Time::MAX } else { session.rights.until };
        let end = rights_end.min(self.revoked_at(session)).max(self.access.disturbed);
        let in_time = excused
            || message.is_none_or(|message| self.begun(message) <= end.saturating_add(GRACE));
        require!(self, Rights, message, allowed, "the session has no right to {channel}");
        require!(self, Rights, message, in_time, "the session's rights had ended, or were revoked");
    }

    pub(super) fn may_use_vault(&self, session: usize) -> bool {
        let session = &self.access.sessions[session];
        session.rights.vault || self.rolled_back_since(session.asked)
    }
}
