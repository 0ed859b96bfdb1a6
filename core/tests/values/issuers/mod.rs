//! Tokens of other issuers: their signatures, their claims, and the settings that admit them.

mod fetching;
mod templates;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use moorline_core::issuers::{Issuers, KeySet};
use moorline_core::rights::Right;
use moorline_core::time::WallTime;
use moorline_core::token::{Grant, TokenError};
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

const NOW: i64 = 1_800_000_000;

/// `base` with `changes` laid over it. A `null` removes a field.
fn changed(mut base: Value, changes: Value) -> Value {
    let fields = base.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    base
}

fn table(changes: Value) -> Value {
    changed(
        json!({"issuer": "idp", "audience": "us", "jwks_url": "https://idp.test/keys"}),
        changes,
    )
}

fn issuers(changes: Value) -> Issuers {
    serde_json::from_value(json!([table(changes)])).unwrap()
}

fn pair() -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap()
}

fn jwk(changes: Value) -> Value {
    let x = BASE64.encode(pair().public_key());
    changed(json!({"kty": "OKP", "crv": "Ed25519", "kid": "k", "x": x}), changes)
}

fn key_set(keys: Value) -> KeySet {
    KeySet::parse(json!({"keys": keys}).to_string().as_bytes()).unwrap()
}

fn sign_under(header: Value, changes: Value) -> String {
    let claims = changed(json!({"iss": "idp", "aud": "us", "sub": "ann", "iat": NOW}), changes);
    let signed = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
    format!("{signed}.{}", BASE64.encode(pair().sign(signed.as_bytes())))
}

fn sign(changes: Value) -> String {
    sign_under(json!({"alg": "EdDSA", "kid": "k"}), changes)
}

fn verify(issuers: &Issuers, keys: &KeySet, token: &str) -> Result<Grant, TokenError> {
    issuers.route(token)?.unwrap().verify(keys, WallTime(NOW as u64 * 1000), &Default::default())
}

/// The verdict of an issuer with these `settings` on a token with these `claims`.
fn judge(settings: Value, claims: Value) -> Result<Grant, String> {
    let keys = key_set(json!([jwk(json!({}))]));
    verify(&issuers(settings), &keys, &sign(claims)).map_err(|error| error.to_string())
}

/// A token and a key set in the shape that a provider gives them. The names are made up, and the
/// signatures are by Node's `crypto`, with keys that were then thrown away.
#[derive(Deserialize)]
struct Sample<'a> {
    shape: String,
    audience: String,
    template: String,
    opens: String,
    #[serde(borrow)]
    header: &'a RawValue,
    claims: &'a RawValue,
    signature: String,
    keys: Value,
}

impl Sample<'static> {
    fn all() -> Vec<Self> {
        serde_json::from_str(include_str!("providers.json")).unwrap()
    }

    fn claim(&self, name: &str) -> Value {
        serde_json::from_str::<Value>(self.claims.get()).unwrap()[name].take()
    }

    fn verify(&self, header: &str, claims: &str, signature: &str) -> Result<Grant, TokenError> {
        let issuers = issuers(json!({
            "issuer": self.claim("iss"), "audience": self.audience,
            "max_age": "1h", "subscribe": [self.template],
        }));
        let token = format!("{}.{}.{signature}", BASE64.encode(header), BASE64.encode(claims));
        verify(&issuers, &key_set(self.keys.clone()), &token)
    }
}

#[test]
fn tokens_in_the_shapes_of_real_providers_work_and_not_once_altered() {
    for sample in Sample::all() {
        let (header, claims) = (sample.header.get(), sample.claims.get());
        let grant = sample.verify(header, claims, &sample.signature);
        let grant = grant.unwrap_or_else(|error| panic!("{}: {error}", sample.shape));
        assert_eq!(
            (&*grant.user, grant.rights_for.as_secs()),
            (sample.claim("sub").as_str().unwrap(), 3000)
        );
        assert!(
            grant.rights.allows(&grant.user, Right::Subscribe, &sample.opens),
            "{}",
            sample.shape
        );

        let altered = claims.replace(r#""sub":""#, r#""sub":"x"#);
        let verdict = sample.verify(header, &altered, &sample.signature);
        assert_eq!(verdict.unwrap_err(), TokenError::Signature, "{}", sample.shape);
    }
}

#[test]
fn the_twin_of_an_es256_signature_is_the_same_token() {
    const ORDER: [u128; 2] =
        [0xffffffff00000000ffffffffffffffff, 0xbce6faada7179e84f3b9cac2fc632551];
    let sample = Sample::all().into_iter().find(|it| it.shape == "Supabase").unwrap();
    let mut twin = BASE64.decode(&sample.signature).unwrap();
    let [high, low] = [32, 48].map(|at| u128::from_be_bytes(*twin[at..].first_chunk().unwrap()));
    let (low, borrowed) = ORDER[1].overflowing_sub(low);
    twin.splice(
        32..,
        [ORDER[0] - high - u128::from(borrowed), low].map(u128::to_be_bytes).concat(),
    );

    let stub = |signature| {
        sample.verify(sample.header.get(), sample.claims.get(), signature).unwrap().stub
    };
    assert_eq!(stub(&BASE64.encode(twin)), stub(&sample.signature));
}

#[test]
fn a_key_serves_only_its_own_algorithm_and_purpose() {
    let (issuers, token) = (issuers(json!({})), sign(json!({})));
    let with = |changes| verify(&issuers, &key_set(json!([jwk(changes)])), &token);
    with(json!({"alg": "Ed25519", "use": "sig", "key_ops": ["verify"]})).unwrap();
    with(json!({"kid": null})).unwrap();
    for unfit in [
        json!({"alg": "RS256"}),
        json!({"use": "enc"}),
        json!({"key_ops": ["encrypt"]}),
        json!({"crv": "X25519"}),
        json!({"kid": "K"}),
    ] {
        assert_eq!(with(unfit).unwrap_err(), TokenError::UnknownKey("EdDSA", "k".into()));
    }

    let keys = key_set(json!([jwk(json!({}))]));
    let claiming = |alg| sign_under(json!({"alg": alg, "kid": "k"}), json!({}));
    for alg in ["RS256", "ES256"] {
        let error = verify(&issuers, &keys, &claiming(alg)).unwrap_err();
        assert_eq!(error, TokenError::UnknownKey(alg, "k".into()));
    }
    for alg in ["none", "eddsa", "PS256", "HS512"] {
        assert!(matches!(issuers.route(&claiming(alg)), Err(TokenError::Malformed(_))), "{alg}");
    }
    assert!(issuers.route(&claiming("HS256")).unwrap().is_none());
}

#[test]
fn a_key_in_the_tokens_own_header_is_not_used() {
    let token = sign_under(json!({"alg": "EdDSA", "kid": "k", "jwk": jwk(json!({}))}), json!({}));
    let other = jwk(json!({"x": BASE64.encode([9; 32])}));
    let verdict = verify(&issuers(json!({})), &key_set(json!([other])), &token);
    assert_eq!(verdict.unwrap_err(), TokenError::Signature);
}

#[test]
fn iss_and_aud_are_required_and_must_match_exactly() {
    judge(json!({"audience": ["them", "us"]}), json!({"aud": ["others", "us"]})).unwrap();
    for (claims, expected) in [
        (json!({"iss": null}), "`iss` claim: it is missing"),
        (json!({"iss": "idp/"}), r#"`iss` claim: "idp/" is no configured issuer"#),
        (json!({"aud": null}), "`aud` claim: it is missing"),
        (json!({"aud": []}), "is no configured audience"),
        (json!({"aud": ["US", "us too"]}), r#""US, us too" is no configured audience"#),
        (json!({"aud": 7}), "`aud` claim: it must be a string or a list of strings"),
    ] {
        let error = judge(json!({}), claims).unwrap_err();
        assert!(error.ends_with(expected), "{error}");
    }
}

#[test]
fn max_age_lets_a_token_be_older_and_nothing_else() {
    let hour = |claims| judge(json!({"max_age": "1h"}), claims);
    assert!(
        judge(json!({}), json!({"iat": NOW - 301})).unwrap_err().contains("works for 5 minutes")
    );
    hour(json!({"iat": NOW - 3600})).unwrap();
    assert!(hour(json!({"iat": NOW - 3601})).unwrap_err().contains("works for 60 minutes"));
    assert!(hour(json!({"iat": NOW + 301})).unwrap_err().contains("in the future"));
    assert!(hour(json!({"nbf": NOW + 301})).unwrap_err().contains("not valid for another"));
    assert!(hour(json!({"iat": NOW - 60, "exp": NOW})).unwrap_err().contains("expired"));
}

#[test]
fn a_token_works_once_unless_configured_and_a_jti_is_its_issuers_own() {
    let stub = |settings, claims| judge(settings, claims).unwrap().stub;
    assert!(!stub(json!({}), json!({})).is_reusable);
    assert!(stub(json!({"reusable": true}), json!({})).is_reusable);
    let first = stub(json!({}), json!({"jti": "1"})).id;
    assert_eq!(first, stub(json!({}), json!({"jti": "1", "iat": NOW - 1})).id);
    assert_ne!(first, stub(json!({"issuer": "b"}), json!({"jti": "1", "iss": "b"})).id);
}

#[test]
fn settings_that_are_unsafe_or_cannot_work_are_refused() {
    let load = |tables: Value| serde_json::from_value::<Issuers>(tables).map_err(|e| e.to_string());
    for url in
        ["http://localhost:8080/k", "http://127.0.0.1/k", "http://[::1]/k", "https://a.test/k@b"]
    {
        load(json!([table(json!({"jwks_url": url}))])).unwrap();
    }
    load(json!([table(json!({"jwks_url": "http://idp.test/k", "allow_http": true}))])).unwrap();
    for (changes, expected) in [
        (json!({"jwks_url": "http://idp.test/k"}), "allow_http"),
        (json!({"jwks_url": "http://localhost@idp.test/k"}), "allow_http"),
        (json!({"jwks_url": "idp.test/k"}), "starts with https://"),
        (json!({"issuer": "idp "}), "`issuer` is empty, or has a space"),
        (json!({"audience": null}), "missing field `audience`"),
        (json!({"audience": []}), "`audience` is empty"),
        (json!({"user_prefix": "a*"}), "`user_prefix` contains `*`"),
    ] {
        let error = load(json!([table(changes)])).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }

    let two = |a: Option<&str>, b: Option<&str>| {
        load(json!([
            table(json!({"user_prefix": a})),
            table(json!({"issuer": "b", "user_prefix": b}))
        ]))
    };
    two(Some("a:"), Some("b:")).unwrap();
    two(Some(""), Some("")).unwrap();
    for (a, b) in
        [(None, None), (None, Some("b:")), (Some(""), Some("b:")), (Some("a:b"), Some("a:"))]
    {
        assert!(two(a, b).unwrap_err().contains("could be taken for those of"), "{a:?} {b:?}");
    }
    assert!(load(json!([table(json!({})), table(json!({}))])).unwrap_err().contains("twice"));
}
