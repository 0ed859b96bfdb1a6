//! What opens, resumes and prolongs a session: tokens, the resume token, and when rights end.
//!
//! Expiry is reckoned from `expires_in_ms` on the monotonic clock, so a wrong wall clock changes
//! nothing. A token is sent once, since the gateway may have spent it even if no answer came.

use std::fmt;
use std::time::Duration;

use rand::Rng;

use super::Ticket;
use crate::backoff::Backoff;
use crate::time::Instant;
use crate::wire::json;

/// How long an unsent token is kept: well within the 5 minutes for which it works.
const SHELF_LIFE: Duration = Duration::from_secs(2 * 60);
/// Rights are refreshed with a fifth of their life left, but no earlier than this before they end.
const MAX_MARGIN: Duration = Duration::from_secs(10 * 60);
/// Keeps a source whose tokens are all about to expire from being asked in a tight loop.
const MIN_LIFE: Duration = Duration::from_millis(250);
/// Gentler than reconnecting, since rights still hold and it is the backend that is failing.
const REFRESH_BACKOFF: Backoff =
    Backoff { first: Duration::from_secs(1), cap: Duration::from_secs(30) };

#[derive(Default)]
pub(super) struct Credentials {
    token: Token,
    session: Option<Session>,
}

#[derive(Default)]
enum Token {
    #[default]
    None,
    Asked {
        ticket: Ticket,
        until: Instant,
    },
    Held {
        text: Box<str>,
        since: Instant,
    },
    /// It went out on the present connection, and has no answer yet.
    Sent,
}

#[derive(Default)]
struct Session {
    id: Box<str>,
    resume: Box<str>,
    attempt: u64,
    rights_end: Instant,
    margin: Duration,
    refresh_at: Instant,
    failed_refreshes: u32,
}

impl Credentials {
    pub(super) fn session(&self) -> Option<&str> {
        self.session.as_ref().map(|session| &*session.id)
    }

    /// Whether a `hello` has what it needs. While rights last, that takes no call to the backend.
    pub(super) fn can_greet(&mut self, now: Instant) -> bool {
        self.discard_stale(now);
        self.has_rights(now) || matches!(self.token, Token::Held { .. })
    }

    /// Notes a request for a token, unless one is already under way.
    pub(super) fn ask(&mut self, ticket: Ticket, until: Instant) -> bool {
        let is_new = matches!(self.token, Token::None);
        if is_new {
            self.token = Token::Asked { ticket, until };
        }
        is_new
    }

    /// The request that is under way, and when it is given up.
    pub(super) fn asked(&self) -> Option<(Ticket, Instant)> {
        match self.token {
            Token::Asked { ticket, until } => Some((ticket, until)),
            _ => None,
        }
    }

    pub(super) fn hold(&mut self, now: Instant, token: String) {
        self.token = Token::Held { text: token.into(), since: now };
    }

    /// The source gave no token, or the gateway refused it. A refresh is tried again later.
    pub(super) fn token_failed(&mut self, now: Instant, rng: &mut impl Rng) {
        self.token = Token::None;
        if let Some(session) = &mut self.session {
            session.refresh_at = now + REFRESH_BACKOFF.delay(session.failed_refreshes, rng);
            session.failed_refreshes = session.failed_refreshes.saturating_add(1);
        }
    }

    /// When a connected client should ask for a token.
    pub(super) fn refresh_at(&self) -> Option<Instant> {
        let session = self.session.as_ref()?;
        matches!(self.token, Token::None).then_some(session.refresh_at)
    }

    /// Appends the fields of a `hello` that say who we are.
    pub(super) fn write_hello(&mut self, now: Instant, out: &mut Vec<u8>) {
        if !self.has_rights(now) {
            self.write_token(r#","token":"#, out);
        }
        if let Some(session) = &mut self.session {
            session.attempt += 1;
            json::string(out, r#","resume":"#, &session.resume);
            json::number(out, r#","attempt":"#, session.attempt);
        }
    }

    pub(super) fn poll_refresh(&mut self, out: &mut Vec<u8>) -> bool {
        let written = self.write_token(r#"{"type":"refresh","token":"#, out);
        if written {
            out.push(b'}');
        }
        written
    }

    pub(super) fn handle_welcome(&mut self, now: Instant, id: &str, resume: &str, left: Duration) {
        let session = self.session.get_or_insert_default();
        (session.id, session.resume) = (id.into(), resume.into());
        self.handle_rights(now, left);
        self.discard_stale(now);
    }

    /// The gateway said that rights last for `left`.
    pub(super) fn handle_rights(&mut self, now: Instant, left: Duration) {
        let Some(session) = &mut self.session else { return };
        if matches!(self.token, Token::Sent) {
            self.token = Token::None;
            (session.margin, session.failed_refreshes) = (Duration::ZERO, 0);
        }
        // Resuming under the same rights must not put their refresh off.
        session.margin = session.margin.max(MAX_MARGIN.min(left / 5));
        session.rights_end = now + left;
        session.refresh_at = now + left.saturating_sub(session.margin).max(MIN_LIFE);
    }

    pub(super) fn handle_disconnect(&mut self) {
        if matches!(self.token, Token::Sent) {
            self.token = Token::None;
        }
    }

    pub(super) fn lose_rights(&mut self) {
        if let Some(session) = &mut self.session {
            session.rights_end = Instant::ORIGIN;
        }
    }

    /// Forgets the session, and says whether there was one.
    pub(super) fn lose_session(&mut self) -> bool {
        self.session.take().is_some()
    }

    fn has_rights(&self, now: Instant) -> bool {
        self.session.as_ref().is_some_and(|session| now < session.rights_end)
    }

    fn discard_stale(&mut self, now: Instant) {
        if matches!(self.token, Token::Held { since, .. } if now - since >= SHELF_LIFE) {
            self.token = Token::None;
        }
    }

    fn write_token(&mut self, before: &str, out: &mut Vec<u8>) -> bool {
        let Token::Held { text, .. } = &self.token else { return false };
        json::string(out, before, text);
        self.token = Token::Sent;
        true
    }
}

/// Leaves the secrets out.
impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("session", &self.session()).finish_non_exhaustive()
    }
}
