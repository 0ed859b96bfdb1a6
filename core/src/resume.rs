//! Resume tokens, and the rules by which one is accepted.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rand::Rng;
use subtle::ConstantTimeEq;

use crate::hash::digest;
use crate::id::SessionId;

/// Names a session and proves the right to resume it. It does not depend on the token secret, so
/// changing that secret ends no session.
#[derive(Clone, Copy)]
pub struct ResumeToken {
    /// The session that it resumes.
    pub session: SessionId,
    secret: [u8; 16],
}

/// A digest of a resume token's secret. A store keeps only this, so a copy of the store resumes
/// nothing.
pub type Proof = [u8; 16];

impl ResumeToken {
    /// A fresh token for `session`.
    pub fn generate(session: SessionId, rng: &mut impl Rng) -> Self {
        let mut secret = [0; 16];
        rng.fill_bytes(&mut secret);
        Self { session, secret }
    }

    /// Reads what [`encode`](Self::encode) wrote.
    pub fn parse(text: &str) -> Option<Self> {
        let bytes = URL_SAFE_NO_PAD.decode(text).ok()?;
        let (session, secret) = bytes.split_first_chunk()?;
        Some(Self { session: SessionId(*session), secret: secret.try_into().ok()? })
    }

    /// The text that a client keeps.
    pub fn encode(&self) -> String {
        URL_SAFE_NO_PAD.encode([self.session.0, self.secret].as_flattened())
    }

    /// What the store keeps.
    pub fn proof(&self) -> Proof {
        digest(&[&self.secret])
    }
}

impl fmt::Debug for ResumeToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ResumeToken({}, ..)", self.session)
    }
}

/// The resume tokens that a session accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Proofs {
    /// The token in the latest welcome.
    pub current: Proof,
    /// The token that earned that welcome, good until the client shows that the welcome arrived.
    pub previous: Option<Proof>,
}

impl Proofs {
    /// The proofs after `used` has been exchanged for `next`, or `None` if `used` is not good.
    pub fn exchange(&self, used: &ResumeToken, next: &ResumeToken) -> Option<Self> {
        Some(Self { current: next.proof(), previous: Some(used.proof()) })
            .filter(|new| new.follow(self))
    }

    /// Whether the token that was exchanged for these is one that `older` accepts.
    pub fn follow(&self, older: &Self) -> bool {
        let mut good = older.previous.iter().chain([&older.current]);
        self.previous.is_some_and(|used| good.any(|proof| proof.ct_eq(&used).into()))
    }
}
