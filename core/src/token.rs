//! Connection tokens: JWTs signed with HS256.
//!
//! [`Key::verify`] makes every check that needs no memory. Single use and revocation need the
//! store, which checks them when it spends the token's [`Stub`].

use std::fmt;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{URL_SAFE_NO_PAD, URL_SAFE_NO_PAD_INDIFFERENT};
use hmac::{Hmac, KeyInit, Mac};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::Sha256;

use crate::config::Tokens;
use crate::dedup::digest;
use crate::name::{self, Name, Pattern};
use crate::rights::{Right, Rights};
use crate::time::WallTime;
use crate::wire::json;

/// RFC 7518 §3.2: an HS256 key is at least as long as the hash.
pub const MIN_SECRET_BYTES: usize = 32;

/// As seconds this is the year 5138, and as milliseconds 1973, so a later `exp` is in the wrong unit.
const LATEST_EXP: f64 = 1e11;

/// The secret that signs and verifies tokens.
#[derive(Clone)]
pub struct Key(Hmac<Sha256>);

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

/// What a verified token gives. Only [`Key::verify`] makes one.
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
    /// A digest of `sub` and `jti`, or of the signature.
    pub id: [u8; 16],
    /// `iat`, in whole seconds.
    pub issued: i64,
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
    /// It may have been spent: it is as old as spent tokens that are no longer remembered.
    #[error("token is too old to tell whether it was used: the gateway's clock has been set back")]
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
        Ok(Self(Hmac::new_from_slice(secret).expect("HMAC takes a key of any length")))
    }

    /// A token with these claims.
    pub fn sign(&self, claims: &Claims) -> String {
        let claims = serde_json::to_vec(claims).expect("claims are plain data");
        let mut token = URL_SAFE_NO_PAD.encode(r#"{"alg":"HS256","typ":"JWT"}"#) + ".";
        URL_SAFE_NO_PAD.encode_string(claims, &mut token);
        let signature = self.0.clone().chain_update(&token).finalize().into_bytes();
        token + "." + &URL_SAFE_NO_PAD.encode(signature)
    }

    /// Checks `token`. The claims are read only once the signature has passed, in constant time.
    pub fn verify(&self, token: &str, now: WallTime, rules: &Tokens) -> Result<Grant, TokenError> {
        let parts = TokenError::Malformed("a JWT is three base64url parts joined by dots");
        let (signed, signature) = token.trim().rsplit_once('.').ok_or(parts.clone())?;
        let (header, claims) = signed.split_once('.').ok_or(parts.clone())?;
        let decode = |part| URL_SAFE_NO_PAD_INDIFFERENT.decode(part).or(Err(parts.clone()));

        let header: Header = json::object(&decode(header)?)
            .or(Err(TokenError::Malformed("its header is not JSON with an `alg`")))?;
        if header.alg != "HS256" {
            return Err(TokenError::Algorithm);
        }
        if header.crit.is_some() {
            return Err(TokenError::Malformed("its header asks for an extension (`crit`)"));
        }
        let signature = decode(signature)?;
        let mac = self.0.clone().chain_update(signed);
        mac.verify_slice(&signature).or(Err(TokenError::Signature))?;

        let claims = decode(claims)?;
        let claims: RawClaims<'_> = json::object(&claims)
            .or(Err(TokenError::Malformed("its claims are not a JSON object")))?;
        claims.into_grant(&signature, now, rules)
    }
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    crit: Option<IgnoredAny>,
}

/// Claims whose types are not checked yet, so that an error can name the claim at fault.
#[derive(Deserialize)]
struct RawClaims<'a> {
    #[serde(borrow)]
    sub: Option<&'a RawValue>,
    iat: Option<&'a RawValue>,
    jti: Option<&'a RawValue>,
    exp: Option<&'a RawValue>,
    nbf: Option<&'a RawValue>,
    subscribe: Option<&'a RawValue>,
    publish: Option<&'a RawValue>,
    signal: Option<&'a RawValue>,
}

impl RawClaims<'_> {
    fn into_grant(
        self,
        signature: &[u8],
        now: WallTime,
        rules: &Tokens,
    ) -> Result<Grant, TokenError> {
        let missing = |name| TokenError::Claim(name, "it is missing".into());
        let user = text_claim("sub", self.sub)?.ok_or_else(|| missing("sub"))?;
        name::check_user(&user).map_err(|cause| TokenError::Claim("sub", format!("it {cause}")))?;
        let issued: f64 = claim("iat", self.iat)?.ok_or_else(|| missing("iat"))?;
        let exp: Option<f64> = claim("exp", self.exp)?;
        let ends = exp.unwrap_or(issued + rules.default_life.as_secs_f64());
        let starts = claim("nbf", self.nbf)?.unwrap_or(0.0);

        let (now, window) = (now.0 as f64 / 1000.0, rules.window.as_secs_f64());
        let span = |seconds: f64| Span(seconds as u64);
        if now - issued > window {
            return Err(TokenError::Stale(span(now - issued), span(window)));
        } else if issued - now > window {
            return Err(TokenError::Early(span(issued - now)));
        } else if starts - now > window {
            return Err(TokenError::NotYet(span(starts - now)));
        } else if ends <= now {
            return Err(TokenError::Expired(span(now - ends)));
        } else if exp > Some(LATEST_EXP) {
            return Err(TokenError::Claim("exp", "it must be in seconds, not milliseconds".into()));
        }

        let patterns = |name, raw| claim::<Vec<Pattern>>(name, raw).map(Option::unwrap_or_default);
        let lists = [
            (Right::Subscribe, patterns("subscribe", self.subscribe)?),
            (Right::Publish, patterns("publish", self.publish)?),
            (Right::Signal, patterns("signal", self.signal)?),
        ];
        let grants = lists.iter().flat_map(|(right, list)| list.iter().map(|p| (*right, p)));
        let id = match text_claim("jti", self.jti)? {
            Some(jti) => digest(&[user.as_bytes(), jti.as_bytes()]),
            None => digest(&[signature]),
        };
        Ok(Grant {
            user: user.into(),
            rights: Rights::new(grants),
            rights_for: Duration::from_millis(((ends - now) * 1000.0).round() as u64),
            stub: Stub { id, issued: issued as i64 },
        })
    }
}

fn claim<T: DeserializeOwned>(
    name: &'static str,
    raw: Option<&RawValue>,
) -> Result<Option<T>, TokenError> {
    let parsed = raw.map(|raw| serde_json::from_str(raw.get())).transpose();
    parsed.map_err(|error| TokenError::Claim(name, json::cause(&error)))
}

/// A claim that is a string, or an integer read as its decimal text.
fn text_claim(name: &'static str, raw: Option<&RawValue>) -> Result<Option<String>, TokenError> {
    match raw.map(RawValue::get) {
        Some(text) if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') => {
            Ok(Some(text.into()))
        }
        _ => claim(name, raw),
    }
}
