//! Connection tokens: JWTs signed with HS256, and what they share with those of other
//! [issuers](crate::issuers).
//!
//! [`Key::verify`] makes every check that needs no memory. Single use and revocation need the
//! store, which checks them when it spends the token's [`Stub`].

pub(crate) mod claims;
pub(crate) mod jwt;

use std::fmt;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use serde::Serialize;
use sha2::Sha256;

use crate::config::Tokens;
use crate::hash::digest;
use crate::name::Name;
use crate::rights::Rights;
use crate::time::WallTime;
use claims::RawClaims;
use jwt::Jwt;

/// RFC 7518 §3.2: an HS256 key is at least as long as the hash.
pub const MIN_SECRET_BYTES: usize = 32;

/// The secret that signs and verifies tokens and, during a rotation, one that only verifies them.
#[derive(Clone)]
pub struct Key {
    current: Hmac<Sha256>,
    old: Option<Hmac<Sha256>>,
}

/// A secret of this many bytes, which is too few.
#[derive(Debug, thiserror::Error)]
#[error("the token secret has {0} bytes and needs at least {MIN_SECRET_BYTES}")]
pub struct ShortSecret(usize);

/// The claims of a token to sign.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Claims {
    /// The user.
    pub sub: String,
    /// When the token was issued, in seconds since the epoch.
    pub iat: i64,
    /// Makes the token unique.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jti: Option<String>,
    /// When the session's rights end, in seconds since the epoch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exp: Option<i64>,
    /// Patterns of the channels that the user may read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subscribe: Vec<String>,
    /// Patterns of the channels that the user may publish to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub publish: Vec<String>,
    /// Patterns of the channels that the user may signal on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub signal: Vec<String>,
}

/// What a verified token gives. Only verifying makes one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Grant {
    /// The user.
    pub user: Name,
    /// What the user may do.
    pub rights: Rights,
    /// For how much longer.
    pub rights_for: Duration,
    /// What the store keeps so that the token works once.
    pub stub: Stub,
}

/// All that is kept of a spent token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stub {
    /// A digest of `sub` and `jti`, or of what else is unique to the token.
    pub id: [u8; 16],
    /// `iat`, in whole seconds.
    pub issued: i64,
    /// Whether it may work again. The store then keeps nothing, and checks only for a revocation.
    pub is_reusable: bool,
}

/// Why a token was refused. The text goes to the client, and holds nothing secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    /// The `hello` had none.
    #[error("token is missing")]
    Missing,
    /// It is not a JWT.
    #[error("token is malformed: {0}")]
    Malformed(&'static str),
    /// Its header names another algorithm.
    #[error("token is not signed with HS256")]
    Algorithm,
    /// Another secret signed it, or it was altered.
    #[error("token has a bad signature")]
    Signature,
    /// A claim is missing or of no use.
    #[error("token has a bad `{0}` claim: {1}")]
    Claim(&'static str, String),
    /// A claim cannot fill its place in a template.
    #[error("token has a bad `{0}` claim: {1}")]
    Template(String, String),
    /// Its issuer has no key of this `kid` for its algorithm.
    #[error("token's key is unknown: its issuer has no {0} key with the `kid` {1:?}")]
    UnknownKey(&'static str, String),
    /// It cannot be judged for now. This is passing trouble, and no fault of the token.
    #[error("token cannot be checked yet: its issuer's keys have not been fetched")]
    KeysUnavailable,
    /// `iat` is too far back.
    #[error("token was issued {0} ago, and works for {1}")]
    Stale(Span, Span),
    /// `iat` is too far ahead.
    #[error("token was issued {0} in the future: check the clocks, and that `iat` is in seconds")]
    Early(Span),
    /// `nbf` is too far ahead.
    #[error("token is not valid for another {0}")]
    NotYet(Span),
    /// `exp` has passed.
    #[error("token expired {0} ago")]
    Expired(Span),
    /// It has been spent.
    #[error("token was already used")]
    Used,
    /// It is as old as spent tokens or revocations that are no longer remembered.
    #[error("token is too old to tell whether it was used or revoked")]
    Forgotten,
    /// The user's sessions were revoked after it was issued.
    #[error("token was issued before the user was revoked")]
    Revoked,
    /// It was offered for a session of someone else.
    #[error("token names another user than the session's")]
    OtherUser,
}

/// Seconds, shown in the largest unit that fits twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span(u64);

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(86_400, "days"), (3600, "hours"), (60, "minutes")];
        let fitting = units.into_iter().find(|(size, _)| self.0 >= 2 * size);
        let (size, unit) = fitting.unwrap_or((1, "seconds"));
        write!(f, "{} {unit}", self.0 / size)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}

impl Key {
    /// The key whose secret is these bytes.
    pub fn new(secret: &[u8]) -> Result<Self, ShortSecret> {
        if secret.len() < MIN_SECRET_BYTES {
            return Err(ShortSecret(secret.len()));
        }
        let current = Hmac::new_from_slice(secret).expect("HMAC takes a key of any length");
        Ok(Self { current, old: None })
    }

    /// This key, made to accept what `old` signs too.
    pub fn with_old(self, old: Self) -> Self {
        Self { old: Some(old.current), ..self }
    }

    /// A token with these claims.
    pub fn sign(&self, claims: &Claims) -> String {
        let claims = serde_json::to_vec(claims).expect("claims are plain data");
        let mut token = URL_SAFE_NO_PAD.encode(r#"{"alg":"HS256","typ":"JWT"}"#) + ".";
        URL_SAFE_NO_PAD.encode_string(claims, &mut token);
        let signature = self.current.clone().chain_update(&token).finalize().into_bytes();
        token + "." + &URL_SAFE_NO_PAD.encode(signature)
    }

    /// Checks `token`. The claims are read only once the signature has passed, in constant time.
    pub fn verify(&self, token: &str, now: WallTime, rules: &Tokens) -> Result<Grant, TokenError> {
        let jwt = Jwt::parse(token)?;
        if jwt.alg != "HS256" {
            return Err(TokenError::Algorithm);
        }
        let signature = jwt.signature()?;
        let mut secrets = std::iter::once(&self.current).chain(&self.old);
        if !secrets.any(|mac| mac.clone().chain_update(jwt.signed).verify_slice(&signature).is_ok())
        {
            return Err(TokenError::Signature);
        }

        let claims = jwt.claims()?;
        let claims: RawClaims<'_> = claims::parse(&claims)?;
        let user = claims.user("")?;
        let (issued, rights_for) = claims.times(now, rules, rules.window)?;
        let rights = Rights::new(claims.grants()?.iter().map(|(right, pattern)| (*right, pattern)));
        let id = match claims.jti()? {
            Some(jti) => digest(&[user.as_bytes(), jti.as_bytes()]),
            None => digest(&[&signature]),
        };
        Ok(Grant { user, rights, rights_for, stub: Stub { id, issued, is_reusable: false } })
    }
}
