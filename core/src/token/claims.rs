//! The claims that mean the same whoever signed them.

use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{Span, TokenError};
use crate::config::Tokens;
use crate::name::{self, Name, Pattern};
use crate::rights::Right;
use crate::time::WallTime;
use crate::wire::json;

/// As seconds this is the year 5138, and as milliseconds 1973, so a later `exp` is in the wrong unit.
const LATEST_EXP: f64 = 1e11;

/// Claims whose types are not checked yet, so that an error can name the claim at fault.
#[derive(Deserialize)]
pub(crate) struct RawClaims<'a> {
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
    /// `sub`, with `prefix` before it.
    pub(crate) fn user(&self, prefix: &str) -> Result<Name, TokenError> {
        let bad = |cause| TokenError::Claim("sub", format!("it {cause}"));
        let mut user = text_claim("sub", self.sub)?.ok_or_else(|| missing("sub"))?;
        name::check_user(&user).map_err(bad)?;
        user.insert_str(0, prefix);
        name::check_user(&user).map(|()| user.into()).map_err(bad)
    }

    /// Checks the times of a token that may be `max_age` old. Gives `iat`, and how long is left.
    pub(crate) fn times(
        &self,
        now: WallTime,
        rules: &Tokens,
        max_age: Duration,
    ) -> Result<(i64, Duration), TokenError> {
        let issued: f64 = claim("iat", self.iat)?.ok_or_else(|| missing("iat"))?;
        let exp: Option<f64> = claim("exp", self.exp)?;
        let ends = exp.unwrap_or(issued + rules.default_life.as_secs_f64());
        let starts = claim("nbf", self.nbf)?.unwrap_or(0.0);

        let (now, window) = (now.0 as f64 / 1000.0, rules.window.as_secs_f64());
        let span = |seconds: f64| Span(seconds as u64);
        if now - issued > max_age.as_secs_f64() {
            return Err(TokenError::Stale(span(now - issued), Span(max_age.as_secs())));
        } else if issued - now > window {
            return Err(TokenError::Early(span(issued - now)));
        } else if starts - now > window {
            return Err(TokenError::NotYet(span(starts - now)));
        } else if ends <= now {
            return Err(TokenError::Expired(span(now - ends)));
        } else if exp > Some(LATEST_EXP) {
            return Err(TokenError::Claim("exp", "it must be in seconds, not milliseconds".into()));
        }
        Ok((issued as i64, Duration::from_millis(((ends - now) * 1000.0).round() as u64)))
    }

    /// What `subscribe`, `publish` and `signal` list.
    pub(crate) fn grants(&self) -> Result<Vec<(Right, Pattern)>, TokenError> {
        let mut grants = Vec::new();
        for (right, name, raw) in [
            (Right::Subscribe, "subscribe", self.subscribe),
            (Right::Publish, "publish", self.publish),
            (Right::Signal, "signal", self.signal),
        ] {
            let patterns: Vec<Pattern> = claim(name, raw)?.unwrap_or_default();
            grants.extend(patterns.into_iter().map(|pattern| (right, pattern)));
        }
        Ok(grants)
    }

    pub(crate) fn jti(&self) -> Result<Option<String>, TokenError> {
        text_claim("jti", self.jti)
    }
}

pub(crate) fn parse<'a, T: Deserialize<'a>>(claims: &'a [u8]) -> Result<T, TokenError> {
    json::object(claims).or(Err(TokenError::Malformed("its claims are not a JSON object")))
}

pub(crate) fn missing(name: &'static str) -> TokenError {
    TokenError::Claim(name, "it is missing".into())
}

pub(crate) fn claim<T: DeserializeOwned>(
    name: &'static str,
    raw: Option<&RawValue>,
) -> Result<Option<T>, TokenError> {
    let parsed = raw.map(|raw| serde_json::from_str(raw.get())).transpose();
    parsed.map_err(|error| TokenError::Claim(name, json::cause(&error)))
}

/// The text of a string, or the digits of an integer.
pub(crate) fn as_text(raw: &RawValue) -> Option<String> {
    let is_integer = raw.get().bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
    if is_integer { Some(raw.get().into()) } else { json::as_text(raw.get()).map(String::from) }
}

fn text_claim(name: &'static str, raw: Option<&RawValue>) -> Result<Option<String>, TokenError> {
    match raw.and_then(as_text) {
        Some(text) => Ok(Some(text)),
        None => claim(name, raw),
    }
}
