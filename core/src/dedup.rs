//! The three checks that keep a publish from being stored twice.
//!
//! A session's [`SeqWindow`] knows a resend by its `seq`. A [`Mark`] knows a repeat across
//! sessions, by its idempotency key or, where a channel asks for it, by its content. A store
//! applies them inside the transaction that appends.

use std::collections::VecDeque;
use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::hash::digest;
use crate::position::Position;
use crate::refusal::Refusal;

/// What became of a publish.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It is stored here.
    Stored(Position),
    /// A message with its key or content was already stored here.
    Duplicate(Position),
    /// Its `seq` was already stored.
    Repeat,
    /// It was refused, now or when its `seq` first came.
    Refused(Refusal),
    /// Its `seq` is too old to tell whether it was stored or refused.
    Forgotten,
    /// Its `seq` skips ahead of this one, which comes next.
    Skipped(u64),
}

impl Outcome {
    /// The code of the `error` that answers it, unless it is answered with a position.
    pub(crate) fn code(self) -> Option<u16> {
        match self {
            Self::Stored(_) | Self::Duplicate(_) => None,
            Self::Repeat => Some(409),
            Self::Refused(refusal) => Some(refusal.code()),
            Self::Forgotten => Some(410),
            Self::Skipped(_) => Some(412),
        }
    }
}

/// The outcome of every `seq` that a session has used: the highest, and the rare refusals.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SeqWindow {
    last: u64,
    /// The newest refusal that is no longer remembered. Anything up to it may have been one.
    forgotten: u64,
    refusals: VecDeque<(u64, Refusal)>,
}

impl SeqWindow {
    /// The highest `seq` used, by a stored publish or a refused one.
    pub fn last(&self) -> u64 {
        self.last
    }

    /// The answer to `seq`, or `None` if it is the next one and so is still to be decided.
    pub fn recall(&self, seq: u64) -> Option<Outcome> {
        if seq > self.last {
            return (seq - self.last > 1).then_some(Outcome::Skipped(self.last + 1));
        }
        Some(match self.refusals.binary_search_by_key(&seq, |&(seq, _)| seq) {
            Ok(index) => Outcome::Refused(self.refusals[index].1),
            Err(_) if seq <= self.forgotten => Outcome::Forgotten,
            Err(_) => Outcome::Repeat,
        })
    }

    /// Records that everything up to `seq`, and not yet recorded, was stored.
    pub fn advance(&mut self, seq: u64) {
        self.last = self.last.max(seq);
    }

    /// Uses up the next `seq` with a refusal, remembering at most `keep` of them.
    pub fn refuse(&mut self, refusal: Refusal, keep: usize) {
        self.last += 1;
        self.refusals.push_back((self.last, refusal));
        let excess = self.refusals.len().saturating_sub(keep);
        if let Some((seq, _)) = self.refusals.drain(..excess).next_back() {
            self.forgotten = seq;
        }
    }

    /// The refusals as a store keeps them: `forgotten`, then each `seq` with its refusal's tag.
    pub fn stored_refusals(&self) -> Vec<u8> {
        let mut bytes = self.forgotten.to_le_bytes().to_vec();
        for &(seq, refusal) in &self.refusals {
            bytes.extend(seq.to_le_bytes());
            bytes.push(refusal as u8);
        }
        bytes
    }

    /// The window that a store kept. Empty `refusals` are none; damaged ones give `None`.
    pub fn from_stored(last: u64, refusals: &[u8]) -> Option<Self> {
        let Some((forgotten, entries)) = refusals.split_first_chunk() else {
            return refusals.is_empty().then(|| Self { last, ..Self::default() });
        };
        let (entries, []) = entries.as_chunks::<9>() else { return None };
        let entry =
            |&[seq @ .., tag]: &[u8; 9]| Some((u64::from_le_bytes(seq), Refusal::from_tag(tag)?));
        let refusals = entries.iter().map(entry).collect::<Option<_>>()?;
        Some(Self { last, forgotten: u64::from_le_bytes(*forgotten), refusals })
    }
}

/// The start of the SHA-256 of a message's `data`. It is only ever compared under one author's
/// key, where it tells a retry from a mistake.
pub type Fingerprint = [u8; 8];

fn fingerprint(digest: &[u8]) -> Fingerprint {
    *digest.first_chunk().expect("SHA-256 has 32 bytes")
}

/// Who publishes, as far as repeats are concerned.
#[derive(Clone, Copy, Debug)]
pub enum Author<'a> {
    /// A client of this user.
    User(&'a str),
    /// The HTTP API, with the `from` that it gave.
    Api(Option<&'a str>),
}

impl<'a> Author<'a> {
    /// The `from` that readers see.
    pub fn from(self) -> Option<&'a str> {
        match self {
            Self::User(user) => Some(user),
            Self::Api(from) => from,
        }
    }
}

/// Something by which a later publish is known as a repeat, for a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    /// A digest of the channel, the author, and the key or the content.
    pub id: [u8; 16],
    /// The publish's own fingerprint.
    pub fingerprint: Fingerprint,
    /// For how long the mark holds.
    pub window: Duration,
}

impl Mark {
    /// The mark of an idempotency key. The API is one author whatever its `from`.
    pub fn key(channel: &str, author: Author<'_>, key: &str, data: &str, window: Duration) -> Self {
        let user = match author {
            Author::User(user) => user,
            Author::Api(_) => "",
        };
        let id = digest(&[b"key", channel.as_bytes(), user.as_bytes(), key.as_bytes()]);
        Self { id, fingerprint: fingerprint(&Sha256::digest(data)), window }
    }

    /// The mark of `data` itself. Two users who say the same through the API are not a repeat.
    pub fn content(channel: &str, author: Author<'_>, data: &str, window: Duration) -> Self {
        let (kind, user) = match author {
            Author::User(user) => ("user", user),
            Author::Api(from) => ("api", from.unwrap_or_default()),
        };
        let content = Sha256::digest(data);
        let id = digest(&[kind.as_bytes(), channel.as_bytes(), user.as_bytes(), &content]);
        Self { id, fingerprint: fingerprint(&content), window }
    }

    /// The outcome of a publish whose mark an earlier message already left.
    pub fn repeats(&self, first: &Fingerprint, position: Position) -> Outcome {
        if *first == self.fingerprint {
            Outcome::Duplicate(position)
        } else {
            Outcome::Refused(Refusal::KeyReused)
        }
    }
}
