//! The verdict on each token, held against its age, its uses, revocations and the provider's keys.

use super::{Checker, Frame, require};
use crate::plan::Setup;
use crate::tally::Situation;
use crate::{Lookup, SECOND, Time};

#[derive(Debug, Default)]
pub(super) struct Tokens {
    /// The least age at which one is too old to be taken.
    window: Time,
    /// How often each has been sent.
    offers: Lookup<String, usize>,
    /// The provider's, each with the number of its key and whether it is reusable.
    outside: Lookup<String, (u32, bool)>,
    /// The provider has withdrawn every key below this one.
    oldest_key: u32,
    /// For each shard, the oldest key of the last set that reached it, and when that was.
    told: Lookup<usize, (u32, Time)>,
    /// The revocations that refuse tokens, each as its user and its number among that user's.
    bans: Vec<(u32, usize)>,
}

impl Tokens {
    pub(super) fn new(setup: &Setup) -> Self {
        Self { window: setup.gateway.tokens.window.as_micros() as Time, ..Self::default() }
    }
}

/// A token that has been sent, and has no answer yet.
#[derive(Debug)]
pub(super) struct Offer {
    token: String,
    user: u32,
    issued: Time,
    sent: Time,
    key: Option<u32>,
}

impl Checker {
    pub(crate) fn provider_signed(&mut self, token: &str, key: u32, is_reusable: bool) {
        self.tokens.outside.insert(token.into(), (key, is_reusable));
    }

    pub(crate) fn keys_withdrawn(&mut self, below: u32) {
        self.tokens.oldest_key = below;
    }

    pub(crate) fn keys_fetched(&mut self, shard: usize, oldest: u32) {
        self.tokens.told.insert(shard, (oldest, self.now));
    }

    /// This revocation is more than a disconnect.
    pub(crate) fn ban_asked(&mut self, user: u32, index: usize) {
        self.tokens.bans.push((user, index));
    }

    pub(super) fn is_reusable(&self, token: &str) -> bool {
        self.tokens.outside.get(token).is_some_and(|&(_, is_reusable)| is_reusable)
    }

    pub(super) fn offer(&mut self, token: &str) -> Option<Offer> {
        let (user, issued) = self.origin(token)?;
        let key = self.tokens.outside.get(token).map(|&(key, _)| key);
        *self.tokens.offers.entry(token.into()).or_default() += 1;
        Some(Offer { token: token.into(), user, issued, sent: self.now, key })
    }

    /// Judges `frame`, if it is the answer to the `offer`.
    pub(super) fn judge_offer(
        &mut self,
        offer: &mut Option<Offer>,
        shard: usize,
        frame: &Frame<'_>,
    ) {
        let is_accepted = matches!(frame.kind, "welcome" | "refreshed");
        let is_answer = is_accepted || matches!(frame.op, "hello" | "refresh");
        match offer.take_if(|_| is_answer) {
            Some(offer) if is_accepted => self.token_accepted(&offer, shard),
            Some(offer) => self.token_refused(&offer, frame),
            None => {
                let is_verdict = is_answer && frame.msg.starts_with("token ");
                require!(self, Tokens, None, !is_verdict, "a verdict on no token: {frame:?}");
            }
        }
    }

    fn token_accepted(&mut self, offer: &Offer, shard: usize) {
        let is_banned = self.bans_of(offer.user).any(|(asked, confirmed)| {
            let is_known = confirmed.is_some_and(|at| at < offer.sent);
            offer.issued <= asked && is_known && !self.rolled_back_since(asked)
        });
        let holds = !is_banned || self.was_skewed();
        require!(self, Tokens, None, holds, "a token from before a revocation worked");

        let Some(key) = offer.key else { return };
        let told = self.tokens.told.get(&shard);
        let is_withdrawn = told.is_some_and(|&(oldest, at)| key < oldest && at < offer.sent);
        require!(self, Tokens, None, !is_withdrawn, "a token of the withdrawn key {key} worked");
        self.tally.add(Situation::RotatedKey, (key > 0).into());
    }

    fn token_refused(&mut self, offer: &Offer, frame: &Frame<'_>) {
        if frame.msg.contains("before the user was revoked") {
            let has_cause = self.bans_of(offer.user).next().is_some();
            require!(self, Tokens, None, has_cause, "a token was refused as revoked without cause");
            self.tally.note(Situation::RevokedToken);
        } else if frame.msg.contains("key is unknown") {
            let has_cause = offer.key.is_some_and(|key| key < self.tokens.oldest_key);
            require!(self, Tokens, None, has_cause, "a token of a published key was called bad");
            self.tally.note(Situation::WithdrawnKey);
        } else if frame.msg.contains("keys have not been fetched") {
            let is_passing = matches!(frame.code, 1013 | 503) && offer.key.is_some();
            require!(self, Tokens, None, is_passing, "a lack of keys was answered with {frame:?}");
            self.tally.note(Situation::KeysUnavailable);
        } else if frame.msg.contains("already used") {
            let has_cause = self.tokens.offers[&offer.token] > 1 && !self.is_reusable(&offer.token);
            require!(self, Tokens, None, has_cause, "a token was refused as used without cause");
            self.tally.add(Situation::TokenReplay, (frame.op == "hello").into());
        } else if matches!(frame.code, 401 | 4401) {
            let has_cause = self.is_untimely(offer, &frame.msg);
            require!(self, Tokens, None, has_cause, "a good token was refused: {}", frame.msg);
        }
    }

    /// Whether `complaint` is about a token's times, and is true. Those are in whole seconds.
    fn is_untimely(&self, offer: &Offer, complaint: &str) -> bool {
        let from = if complaint.contains("expired") {
            self.expiry(&offer.token)
        } else if complaint.contains("ago, and works for") || complaint.contains("too old") {
            offer.issued + self.tokens.window
        } else if complaint.contains("in the future") {
            Time::MAX
        } else {
            return false;
        };
        self.now + SECOND >= from || self.was_skewed()
    }

    /// When each was asked for and, if it was, confirmed.
    fn bans_of(&self, user: u32) -> impl Iterator<Item = (Time, Option<Time>)> {
        let theirs = self.tokens.bans.iter().filter(move |&&(whose, _)| whose == user);
        theirs.map(move |&(_, index)| self.revocation(user, index))
    }
}
