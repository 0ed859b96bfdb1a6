//! Verifies tokens, and keeps the issuers' keys that it takes.
//!
//! A token whose key is unknown may be the first after a rotation. Its message is parked while the
//! set is fetched, and it is called bad only if the key was looked for and is not there.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::conn::ConnId;
use super::{Action, Gateway};
use crate::issuers::KeyReport;
use crate::time::{Instant, Now};
use crate::token::{Grant, TokenError};

/// The messages that may wait for one issuer's keys. Further ones are told to try again.
const MAX_WAITING: usize = 4096;

/// What a shard knows of one issuer's keys.
#[derive(Debug, Default)]
pub(super) struct Keyring {
    report: KeyReport,
    paused_until: Instant,
    /// Each with the key that it needs, and since when.
    waiting: BTreeMap<ConnId, ([u8; 16], Instant)>,
    /// The keys that the last fetch was to find.
    sought: BTreeSet<[u8; 16]>,
}

impl Gateway {
    /// Takes what a [`Fetcher`](crate::issuers::Fetcher) reports for the issuer at this index.
    pub fn handle_keys(&mut self, now: Now, issuer: usize, report: KeyReport) {
        self.now = now;
        let ring = &mut self.keyrings[issuer];
        let waiting = mem::take(&mut ring.waiting);
        let is_answered = |since| report.failure.is_none() && now.mono - since >= report.took;
        ring.sought = waiting
            .values()
            .filter(|(_, since)| is_answered(*since))
            .map(|(key, _)| *key)
            .collect();
        (ring.paused_until, ring.report) = (now.mono + report.pause, report);
        waiting.into_keys().for_each(|id| self.unpark(id));
    }

    /// Whether the message with this token must wait for a fetch, which is then asked for.
    pub(super) fn awaits_keys(&mut self, id: ConnId, token: Option<&str>) -> bool {
        let routed = token.and_then(|token| self.config.issuers.route(token).ok().flatten());
        let Some(token) = routed else { return false };
        let ring = &mut self.keyrings[token.index];
        let must_wait = !token.has_key_in(&ring.report.keys)
            && ring.report.failure.is_none()
            && ring.paused_until <= self.now.mono
            && ring.waiting.len() < MAX_WAITING;
        if must_wait {
            if ring.waiting.is_empty() {
                self.actions.push_back(Action::FetchKeys(token.index));
            }
            ring.waiting.entry(id).or_insert((token.key_id(), self.now.mono));
        }
        must_wait
    }

    pub(super) fn verify(&self, token: &str) -> Result<Grant, TokenError> {
        let (now, rules) = (self.now.wall, &self.config.tokens);
        let Some(token) = self.config.issuers.route(token)? else {
            return self.key.verify(token, now, rules);
        };
        let ring = &self.keyrings[token.index];
        match token.verify(&ring.report.keys, now, rules) {
            Err(TokenError::UnknownKey(..)) if !ring.sought.contains(&token.key_id()) => {
                Err(TokenError::KeysUnavailable)
            }
            verdict => verdict,
        }
    }
}
