//! Another issuer's token is accepted only with that issuer's signature, `iss` and `aud`, and no
//! claim gives more than its place in a template. The input is also read as a key set.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use moorline_core::issuers::{Issuers, KeySet};
use moorline_core::token::{Grant, TokenError};
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::json;
use serde_json::value::RawValue;

use super::{check_signed, check_times, decoded};
use crate::fixture::{Object, START, field};

struct Provider {
    pair: Ed25519KeyPair,
    issuers: Issuers,
    keys: KeySet,
}

static PROVIDER: LazyLock<Provider> = LazyLock::new(|| {
    let pair = Ed25519KeyPair::from_seed_unchecked(&[7; 32]).expect("any seed will do");
    let x = URL_SAFE_NO_PAD.encode(pair.public_key());
    let keys = json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": "k", "x": x}]});
    let issuers = json!([{
        "issuer": "idp", "audience": "us", "jwks_url": "https://idp.test/keys", "max_age": "1h",
        "user_prefix": "p|", "subscribe": ["org:{org}:*"], "publish": ["own:{sub}"],
    }]);
    Provider {
        pair,
        issuers: serde_json::from_value(issuers).expect("these are valid settings"),
        keys: KeySet::parse(keys.to_string().as_bytes()).expect("this is a key set"),
    }
});

pub(super) fn check(first: &[u8], claims: Option<&[u8]>, edits: &[u8]) {
    let Some(claims) = claims else {
        // These tokens have an Ed25519 signature, which no key of another kind may accept.
        if let Ok(keys) = KeySet::parse(first) {
            for alg in ["RS256", "ES256"] {
                let header = json!({"alg": alg}).to_string();
                let token = sign(header.as_bytes(), br#"{"iss":"idp","aud":"us"}"#);
                let error = verify(&token, &keys).expect_err("it has no `sub`");
                assert!(matches!(error, TokenError::UnknownKey(..) | TokenError::Signature));
            }
        }
        return drop(judge(&String::from_utf8_lossy(first)));
    };
    check_signed(judge, sign(first, claims), edits);
}

fn signature(signed: &str) -> String {
    URL_SAFE_NO_PAD.encode(PROVIDER.pair.sign(signed.as_bytes()))
}

fn sign(header: &[u8], claims: &[u8]) -> String {
    let signed = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part)).join(".");
    format!("{signed}.{}", signature(&signed))
}

fn verify(token: &str, keys: &KeySet) -> Result<Grant, TokenError> {
    let token = PROVIDER.issuers.route(token)?.ok_or(TokenError::Algorithm)?;
    token.verify(keys, START.wall, &Default::default())
}

/// Verifies `token`, and panics if it is accepted wrongly.
fn judge(token: &str) -> Result<Grant, TokenError> {
    let grant = verify(token, &PROVIDER.keys)?;
    let parts: Vec<_> = token.trim().split('.').collect();
    let [header, claims, proof] = parts[..] else { panic!("{} parts are accepted", parts.len()) };
    assert_eq!(proof.trim_end_matches('='), signature(&format!("{header}.{claims}")));

    let (header, claims) = (decoded(header), decoded(claims));
    let header: Object<'_> = serde_json::from_str(&header).expect("the header is an object");
    assert!(matches!(field::<String>(&header, "alg").as_deref(), Some("EdDSA" | "Ed25519")));
    let claims: Object<'_> = serde_json::from_str(&claims).expect("the claims are an object");
    assert_eq!(field::<String>(&claims, "iss").as_deref(), Some("idp"));
    assert!(texts(&claims, "aud").contains(&"us".into()));
    check_times(&claims, &grant, 3600.0);
    check_rights(&claims, &grant);
    Ok(grant)
}

/// The text of a claim, or of each entry if it is a list.
fn texts(claims: &Object<'_>, name: &str) -> Vec<String> {
    let Some(&raw) = claims.get(name) else { return Vec::new() };
    let entries: Vec<&RawValue> = serde_json::from_str(raw.get()).unwrap_or(vec![raw]);
    entries.iter().map(|it| serde_json::from_str(it.get()).unwrap_or(it.get().into())).collect()
}

fn check_rights(claims: &Object<'_>, grant: &Grant) {
    let (sub, orgs) = (&texts(claims, "sub")[0], texts(claims, "org"));
    assert_eq!(*grant.user, format!("p|{sub}"));
    for line in grant.rights.as_stored().lines() {
        let org = line.strip_prefix("rorg:").and_then(|rest| rest.strip_suffix(":*"));
        let own = line.strip_prefix("wown:p|").filter(|text| text == sub);
        let text = org.filter(|org| orgs.iter().any(|it| it == org)).or(own);
        assert!(text.is_some_and(|it| !it.is_empty() && !it.contains([':', '*'])), "{line}");
    }
}
