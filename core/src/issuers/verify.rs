//! Judges a token of another issuer.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::keys::Algorithm;
use super::template::{self, Filling};
use super::{Audience, Issuer, Issuers, KeySet};
use crate::config::Tokens;
use crate::hash::digest;
use crate::rights::{Right, Rights};
use crate::time::WallTime;
use crate::token::claims::{self, RawClaims, claim, missing};
use crate::token::jwt::Jwt;
use crate::token::{Grant, Stub, TokenError};

/// A token that says it is from a configured issuer.
#[derive(Debug)]
pub struct Outside<'a> {
    /// The issuer's place in the list.
    pub index: usize,
    issuer: &'a Issuer,
    algorithm: Algorithm,
    jwt: Jwt<'a>,
    claims: Vec<u8>,
}

#[derive(Deserialize)]
struct Parties<'a> {
    #[serde(borrow)]
    iss: Option<&'a RawValue>,
    aud: Option<&'a RawValue>,
}

impl Issuers {
    /// The issuer's token that this claims to be, or `None` if it is for the gateway's own secret
    /// to judge. An HS256 token always is, so no public key is ever taken for a secret.
    pub fn route<'a>(&'a self, token: &'a str) -> Result<Option<Outside<'a>>, TokenError> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let jwt = Jwt::parse(token)?;
        if jwt.alg == "HS256" {
            return Ok(None);
        }
        let algorithm = Algorithm::named(&jwt.alg)
            .ok_or(TokenError::Malformed("its `alg` is none of HS256, RS256, ES256 and EdDSA"))?;
        let claims = jwt.claims()?;
        let Parties { iss, aud } = claims::parse(&claims)?;

        let iss: String = claim("iss", iss)?.ok_or_else(|| missing("iss"))?;
        let found = self.0.iter().enumerate().find(|(_, issuer)| issuer.issuer == iss);
        let (index, issuer) = found.ok_or_else(|| {
            TokenError::Claim("iss", format!("{:?} is no configured issuer", shortened(&iss)))
        })?;
        // Before the signature, so that a token meant for someone else costs no fetch.
        let aud: Audience = claim("aud", aud)?.ok_or_else(|| missing("aud"))?;
        if !aud.names().iter().any(|name| issuer.audience.names().contains(name)) {
            let named = shortened(&aud.names().join(", "));
            return Err(TokenError::Claim("aud", format!("{named:?} is no configured audience")));
        }
        Ok(Some(Outside { index, issuer, algorithm, jwt, claims }))
    }
}

impl Outside<'_> {
    /// Tells the key that the token asks for from others.
    pub(crate) fn key_id(&self) -> [u8; 16] {
        let kid = self.jwt.kid.as_deref().unwrap_or_default();
        digest(&[self.algorithm.name().as_bytes(), kid.as_bytes()])
    }

    pub(crate) fn has_key_in(&self, keys: &KeySet) -> bool {
        keys.candidates(self.algorithm, self.jwt.kid.as_deref()).next().is_some()
    }

    /// Makes every check that needs no memory, as [`Key::verify`](crate::token::Key::verify) does.
    pub fn verify(
        &self,
        keys: &KeySet,
        now: WallTime,
        rules: &Tokens,
    ) -> Result<Grant, TokenError> {
        let Self { issuer, algorithm, jwt, .. } = self;
        if !self.has_key_in(keys) {
            let kid = shortened(jwt.kid.as_deref().unwrap_or_default());
            return Err(TokenError::UnknownKey(algorithm.name(), kid));
        }
        let signature = jwt.signature()?;
        let mut candidates = keys.candidates(*algorithm, jwt.kid.as_deref());
        if !candidates.any(|key| key.signed(jwt.signed.as_bytes(), &signature)) {
            return Err(TokenError::Signature);
        }

        let claims: RawClaims<'_> = claims::parse(&self.claims)?;
        let user = claims.user(issuer.prefix())?;
        let (issued, rights_for) =
            claims.times(now, rules, issuer.max_age.unwrap_or(rules.window))?;
        let id = match claims.jti()? {
            Some(jti) => digest(&[issuer.issuer.as_bytes(), user.as_bytes(), jti.as_bytes()]),
            // Not the signature: anyone can turn a good ES256 signature into a second good one.
            None => digest(&[jwt.signed.as_bytes()]),
        };
        let stub = Stub { id, issued, is_reusable: issuer.reusable };
        Ok(Grant { rights: self.rights(&claims)?, user, rights_for, stub })
    }

    fn rights(&self, claims: &RawClaims<'_>) -> Result<Rights, TokenError> {
        let issuer = self.issuer;
        let lists = [
            (Right::Subscribe, &issuer.subscribe),
            (Right::Publish, &issuer.publish),
            (Right::Signal, &issuer.signal),
        ];
        let filling = Filling {
            claims: claims::parse(&self.claims)?,
            user_prefix: issuer.prefix(),
            separators: template::separators(lists.iter().flat_map(|(_, list)| *list)),
        };
        let mut grants = if issuer.rights_from_claims { claims.grants()? } else { Vec::new() };
        for (right, templates) in lists {
            for template in templates {
                grants.extend(template.fill(&filling)?.into_iter().map(|pattern| (right, pattern)));
            }
        }
        Ok(Rights::new(grants.iter().map(|(right, pattern)| (*right, pattern))))
    }
}

/// Enough of a stranger's text for them to see what is wrong with it.
fn shortened(text: &str) -> String {
    text.chars().take(200).collect()
}
