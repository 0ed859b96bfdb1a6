//! A JSON Web Key Set (RFC 7517). A key's own type decides its algorithm, and a token cannot.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD_INDIFFERENT;
use ring::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::wire::json;

/// The keys tried on one token. There is more than one only where `kid`s are missing or repeated.
const MAX_TRIES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Algorithm {
    Rs256,
    Es256,
    EdDsa,
}

impl Algorithm {
    pub(super) fn named(name: &str) -> Option<Self> {
        match name {
            "RS256" => Some(Self::Rs256),
            "ES256" => Some(Self::Es256),
            // The second is the newer name for EdDSA on the one curve that we take.
            "EdDSA" | "Ed25519" => Some(Self::EdDsa),
            _ => None,
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Rs256 => "RS256",
            Self::Es256 => "ES256",
            Self::EdDsa => "EdDSA",
        }
    }
}

/// The keys of an issuer's set that can verify a token.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct KeySet(Vec<(Option<String>, PublicKey)>);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum PublicKey {
    Rsa {
        n: Vec<u8>,
        e: Vec<u8>,
    },
    /// An uncompressed point.
    P256(Vec<u8>),
    Ed25519(Vec<u8>),
}

#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow)]
    keys: Option<Vec<&'a RawValue>>,
    jwks_uri: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Jwk {
    kty: String,
    kid: Option<String>,
    alg: Option<String>,
    r#use: Option<String>,
    key_ops: Option<Vec<String>>,
    crv: Option<String>,
    n: Option<String>,
    e: Option<String>,
    x: Option<String>,
    y: Option<String>,
}

impl KeySet {
    /// Reads a set. Keys of other kinds or for other uses are left out, as RFC 7517 §5 asks.
    pub fn parse(body: &[u8]) -> Result<Self, String> {
        let document: Document<'_> = json::object(json::without_bom(body))
            .map_err(|cause| format!("the answer is no key set: {}", json::cause(&cause)))?;
        let keys = document.keys.ok_or(match document.jwks_uri {
            Some(_) => "the answer is a discovery document; set `jwks_url` to its `jwks_uri`",
            None => "the answer is no key set: it has no `keys`",
        })?;
        let keys = keys.iter().filter_map(|key| json::object::<Jwk>(key.get().as_bytes()).ok());
        Ok(Self(keys.filter_map(|jwk| jwk.key().map(|key| (jwk.kid, key))).collect()))
    }

    /// How many keys it has.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The keys that may have signed a token with this header.
    pub(super) fn candidates(
        &self,
        algorithm: Algorithm,
        kid: Option<&str>,
    ) -> impl Iterator<Item = &PublicKey> {
        let named = self
            .0
            .iter()
            .filter(move |(own, _)| own.as_deref().zip(kid).is_none_or(|(own, kid)| own == kid));
        named.map(|(_, key)| key).filter(move |key| key.algorithm() == algorithm).take(MAX_TRIES)
    }
}

impl Jwk {
    fn key(&self) -> Option<PublicKey> {
        let bytes = |text: &Option<String>| URL_SAFE_NO_PAD_INDIFFERENT.decode(text.as_ref()?).ok();
        // Some libraries write a sign byte first, and some leave a coordinate's leading zeros out.
        let number = |text| Some(bytes(text)?.into_iter().skip_while(|&byte| byte == 0).collect());
        let coordinate = |text| {
            let digits: Vec<u8> = number(text)?;
            Some([vec![0; 32usize.checked_sub(digits.len())?], digits].concat())
        };
        let key = match (&*self.kty, self.crv.as_deref()) {
            // RFC 7518 §3.3 asks for 2,048 bits or more, and `ring` takes up to 8,192.
            ("RSA", _) => PublicKey::Rsa {
                n: number(&self.n).filter(|n: &Vec<u8>| (256..=1024).contains(&n.len()))?,
                e: number(&self.e)?,
            },
            ("EC", Some("P-256")) => {
                PublicKey::P256([vec![4], coordinate(&self.x)?, coordinate(&self.y)?].concat())
            }
            ("OKP", Some("Ed25519")) => {
                PublicKey::Ed25519(bytes(&self.x).filter(|x| x.len() == 32)?)
            }
            _ => return None,
        };
        let is_for_this =
            self.alg.as_deref().is_none_or(|alg| Algorithm::named(alg) == Some(key.algorithm()))
                && self.r#use.as_deref().is_none_or(|purpose| purpose == "sig")
                && self.key_ops.as_ref().is_none_or(|ops| ops.iter().any(|op| op == "verify"));
        is_for_this.then_some(key)
    }
}

impl PublicKey {
    fn algorithm(&self) -> Algorithm {
        match self {
            Self::Rsa { .. } => Algorithm::Rs256,
            Self::P256(_) => Algorithm::Es256,
            Self::Ed25519(_) => Algorithm::EdDsa,
        }
    }

    pub(super) fn signed(&self, text: &[u8], proof: &[u8]) -> bool {
        let verified = match self {
            Self::Rsa { n, e } => RsaPublicKeyComponents { n, e }.verify(
                &signature::RSA_PKCS1_2048_8192_SHA256,
                text,
                proof,
            ),
            Self::P256(point) => UnparsedPublicKey::new(&signature::ECDSA_P256_SHA256_FIXED, point)
                .verify(text, proof),
            Self::Ed25519(x) => UnparsedPublicKey::new(&signature::ED25519, x).verify(text, proof),
        };
        verified.is_ok()
    }
}
