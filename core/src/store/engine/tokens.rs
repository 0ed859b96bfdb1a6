//! Spent tokens and revoked users.

use std::time::Duration;

use super::{Done, Engine, Tables, Transaction};
use crate::config::Config;
use crate::name::Name;
use crate::store::{Reading, Reply, Selection};
use crate::time::{WallTime, millis};
use crate::token::{Grant, TokenError};

/// Revocations in one reply.
const PAGE: usize = 10_000;

/// What is remembered for as long as a token could be offered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// That it was used.
    Spent,
    /// That its user was revoked.
    Revocation,
}

impl Kind {
    /// Both.
    pub const ALL: [Self; 2] = [Self::Spent, Self::Revocation];

    /// When one that is written now is due to be forgotten.
    pub fn expiry(self, config: &Config, now: Reading) -> u64 {
        let term = self.age(config).saturating_add(config.tokens.window);
        now.steady + millis(term.saturating_add(config.retention.tokens))
    }

    /// The newest `iat` that may be forgotten when it is due. A token with a later one would still
    /// work, because the clock was set back or `max_age` raised, and is kept for another term.
    pub fn forgettable(self, config: &Config, now: WallTime) -> i64 {
        stale(now, self.age(config))
    }

    /// The age of the oldest token that it can be held against.
    fn age(self, config: &Config) -> Duration {
        match self {
            Self::Spent => config.oldest_single_use_token(),
            Self::Revocation => config.oldest_token(),
        }
    }
}

/// The newest `iat` that a start believes to have been forgotten. One that would refuse even fresh
/// tokens was written under a wrong clock, and is left behind.
pub fn credibly_forgotten(config: &Config, now: WallTime) -> i64 {
    stale(now, config.tokens.window)
}

/// The newest `iat` that is surely over `age` old. All three times are rounded down, hence the 2.
fn stale(now: WallTime, age: Duration) -> i64 {
    now.seconds() - (millis(age) / 1000) as i64 - 2
}

/// A spent token, or a revocation.
#[derive(Clone, Copy, Debug)]
pub struct Memo {
    /// The token's `iat`, or the newest that the revocation refuses.
    pub issued: i64,
    /// When it is due to be forgotten.
    pub expires: u64,
}

/// Keeps what makes a token be refused.
pub trait Tokens: Transaction {
    /// Remembers the token with this id, and says whether it was new.
    fn spend(&mut self, id: [u8; 16], memo: Memo) -> Done<Self, bool>;

    /// The newest `iat` that the user's revocation refuses, if there is one.
    fn revoked_through(&mut self, user: &str) -> Done<Self, Option<i64>>;

    /// Replaces the user's revocation, and gives it a serial number above every other. That is a
    /// snowflake, so that the numbers still rise after a rollback.
    fn put_revocation(&mut self, user: &Name, memo: Memo) -> Done<Self>;

    /// At `most` so many revocations after this serial number, in order.
    fn revocations(&mut self, after: u64, most: usize) -> Done<Self, Vec<(u64, Name)>>;

    /// The newest `iat` of this kind that has been forgotten. No token that old can be trusted.
    fn forgotten(&mut self, kind: Kind) -> Done<Self, Option<i64>>;
}

impl<T: Tables> Engine<'_, T> {
    pub(super) fn spend(&mut self, grant: &Grant) -> Done<T, Result<(), TokenError>> {
        let (stub, issued) = (grant.stub, Some(grant.stub.issued));
        if self.tables.revoked_through(&grant.user)? >= issued {
            return Ok(Err(TokenError::Revoked));
        }
        if self.tables.forgotten(Kind::Revocation)? >= issued
            || (!stub.is_reusable && self.tables.forgotten(Kind::Spent)? >= issued)
        {
            return Ok(Err(TokenError::Forgotten));
        }
        let memo =
            Memo { issued: stub.issued, expires: Kind::Spent.expiry(self.config, self.time) };
        let works = stub.is_reusable || self.tables.spend(stub.id, memo)?;
        Ok(if works { Ok(()) } else { Err(TokenError::Used) })
    }

    pub(super) fn revoke(&mut self, user: &Name, issued: i64, sessions: &Selection) -> Done<T> {
        let issued = issued.max(self.tables.revoked_through(user)?.unwrap_or(i64::MIN));
        let expires = Kind::Revocation.expiry(self.config, self.time);
        self.tables.put_revocation(user, Memo { issued, expires })?;
        self.revoke_sessions(user, sessions)
    }

    pub(super) fn revocations(&mut self, after: u64) -> Done<T, Reply> {
        Ok(Reply::Revocations(self.tables.revocations(after, PAGE)?, self.tables.edition()?))
    }
}
