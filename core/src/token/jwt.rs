//! A JWT taken apart (RFC 7515, compact form). Nothing in it is to be trusted yet.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD_INDIFFERENT;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::TokenError;
use crate::wire::json;

const NOT_THREE_PARTS: TokenError =
    TokenError::Malformed("a JWT is three base64url parts joined by dots");

#[derive(Debug)]
pub(crate) struct Jwt<'a> {
    pub alg: String,
    pub kid: Option<String>,
    /// The text that the signature is over.
    pub signed: &'a str,
    claims: &'a str,
    signature: &'a str,
}

/// A header can also carry a key, or say where to fetch one. Those fields are never read.
#[derive(Deserialize)]
struct Header<'a> {
    alg: String,
    #[serde(borrow)]
    kid: Option<&'a RawValue>,
    crit: Option<IgnoredAny>,
}

impl<'a> Jwt<'a> {
    pub(crate) fn parse(token: &'a str) -> Result<Self, TokenError> {
        let (signed, signature) = token.trim().rsplit_once('.').ok_or(NOT_THREE_PARTS)?;
        let (header, claims) = signed.split_once('.').ok_or(NOT_THREE_PARTS)?;
        let header = decode(header)?;
        let Header { alg, kid, crit } = json::object(&header)
            .or(Err(TokenError::Malformed("its header is not JSON with an `alg`")))?;
        if crit.is_some() {
            return Err(TokenError::Malformed("its header asks for an extension (`crit`)"));
        }
        let kid = kid.and_then(|kid| json::as_text(kid.get())).map(String::from);
        Ok(Self { alg, kid, signed, claims, signature })
    }

    pub(crate) fn claims(&self) -> Result<Vec<u8>, TokenError> {
        decode(self.claims)
    }

    pub(crate) fn signature(&self) -> Result<Vec<u8>, TokenError> {
        decode(self.signature)
    }
}

fn decode(part: &str) -> Result<Vec<u8>, TokenError> {
    URL_SAFE_NO_PAD_INDIFFERENT.decode(part).or(Err(NOT_THREE_PARTS))
}
