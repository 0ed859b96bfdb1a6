//! Every check on a token that needs no memory. Tokens are signed here from RFC 2104 and RFC 7515,
//! as a backend's own library would, and not by the code under test.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use moorline_core::config::Tokens;
use moorline_core::rights::Right::{Publish, Signal, Subscribe};
use moorline_core::time::WallTime;
use moorline_core::token::{Claims, Grant, Key, TokenError};
use proptest::prelude::*;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

const SECRET: &[u8] = b"a secret of exactly thirty-two b";
const HS256: &str = r#"{"alg":"HS256","typ":"JWT"}"#;
const NOW: i64 = 1_798_900_000;

fn hmac(secret: &[u8], text: &str) -> Vec<u8> {
    let mut key = if secret.len() > 64 { Sha256::digest(secret).to_vec() } else { secret.into() };
    key.resize(64, 0);
    let keyed = |pad: u8| Sha256::new_with_prefix(key.iter().map(|b| b ^ pad).collect::<Vec<_>>());
    keyed(0x5c).chain_update(keyed(0x36).chain_update(text).finalize()).finalize().to_vec()
}

fn jwt(secret: &[u8], header: &str, claims: &str) -> String {
    let signed = format!("{}.{}", BASE64.encode(header), BASE64.encode(claims));
    format!("{signed}.{}", BASE64.encode(hmac(secret, &signed)))
}

/// Ann's claims as of now, with `changes` laid over them.
fn claims(changes: Value) -> String {
    let mut claims = json!({"sub": "ann", "iat": NOW});
    claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    claims.to_string()
}

fn token(changes: Value) -> String {
    jwt(SECRET, HS256, &claims(changes))
}

fn verify_with(secret: &[u8], token: &str, rules: &Tokens) -> Result<Grant, TokenError> {
    Key::new(secret).unwrap().verify(token, WallTime(NOW as u64 * 1000), rules)
}

fn verify(token: &str) -> Result<Grant, TokenError> {
    verify_with(SECRET, token, &Tokens::default())
}

fn grant(changes: Value) -> Grant {
    verify(&token(changes)).unwrap()
}

fn refusal(changes: Value) -> String {
    verify(&token(changes)).unwrap_err().to_string()
}

#[test]
fn a_secret_needs_32_bytes() {
    let error = Key::new(&SECRET[..31]).unwrap_err().to_string();
    assert_eq!(error, "the token secret has 31 bytes and needs at least 32");
    assert_eq!(format!("{:?}", Key::new(SECRET).unwrap()), "Key(..)");
}

#[test]
fn the_example_of_rfc_7515_passes_the_signature_check() {
    let secret =
        "AyM1SysPpbyDfgZld3umj1qzKObwVMkoqQ-EstJQLr_T-1qS0gZH75aKtMN3Yj0iPS4hcgUuTwjAzZr1Z9CAow";
    let token = "eyJ0eXAiOiJKV1QiLA0KICJhbGciOiJIUzI1NiJ9.eyJpc3MiOiJqb2UiLA0KICJleHAiOjEzMDA4MTk\
                 zODAsDQogImh0dHA6Ly9leGFtcGxlLmNvbS9pc19yb290Ijp0cnVlfQ.\
                 dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
    let error = verify_with(&BASE64.decode(secret).unwrap(), token, &Tokens::default());
    assert_eq!(error.unwrap_err(), TokenError::Claim("sub", "it is missing".into()));
}

#[test]
fn what_we_sign_is_a_standard_jwt() {
    let mut claims = Claims { sub: "ann".into(), iat: 5, ..Claims::default() };
    let key = Key::new(SECRET).unwrap();
    assert_eq!(key.sign(&claims), jwt(SECRET, HS256, r#"{"sub":"ann","iat":5}"#));

    (claims.jti, claims.exp) = (Some("j".into()), Some(9));
    [claims.subscribe, claims.publish, claims.signal] = ["r", "w", "s"].map(|p| vec![p.into()]);
    let all = concat!(
        r#"{"sub":"ann","iat":5,"jti":"j","exp":9,"#,
        r#""subscribe":["r"],"publish":["w"],"signal":["s"]}"#
    );
    assert_eq!(key.sign(&claims), jwt(SECRET, HS256, all));
}

proptest! {
    #[test]
    fn only_the_signing_secret_verifies(mut secret in prop::collection::vec(any::<u8>(), 32..200)) {
        let (token, rules) = (jwt(&secret, HS256, &claims(json!({}))), Tokens::default());
        prop_assert_eq!(&*verify_with(&secret, &token, &rules).unwrap().user, "ann");
        *secret.last_mut().unwrap() ^= 1;
        prop_assert_eq!(verify_with(&secret, &token, &rules).unwrap_err(), TokenError::Signature);
    }

    #[test]
    fn text_that_we_did_not_sign_is_refused(text in "[A-Za-z0-9_=.é -]{0,60}") {
        prop_assert!(verify(&text).is_err());
    }
}

#[test]
fn changing_or_dropping_any_character_spoils_a_token() {
    let good = token(json!({}));
    for at in 0..good.len() {
        for with in ["", "A", "B", "_", "."].into_iter().filter(|&with| with != &good[at..=at]) {
            let altered = [&good[..at], with, &good[at + 1..]].concat();
            assert!(verify(&altered).is_err(), "{altered}");
        }
    }
}

#[test]
fn only_hs256_is_accepted() {
    for alg in ["none", "None", "hs256", "HS384", "HS512", "RS256", ""] {
        let token = jwt(SECRET, &json!({"alg": alg}).to_string(), &claims(json!({})));
        let unsigned = &token[..=token.rfind('.').unwrap()];
        assert_eq!(verify(&token).unwrap_err(), TokenError::Algorithm);
        assert_eq!(verify(unsigned).unwrap_err(), TokenError::Algorithm);
    }
}

#[test]
fn a_missing_or_shortened_signature_is_refused() {
    let good = token(json!({}));
    let (signed, _) = good.rsplit_once('.').unwrap();
    for length in 0..32 {
        let token = format!("{signed}.{}", BASE64.encode(&hmac(SECRET, signed)[..length]));
        assert_eq!(verify(&token).unwrap_err(), TokenError::Signature);
    }
}

#[test]
fn claims_are_not_judged_before_the_signature() {
    let forged = jwt(&[0; 32], HS256, r#"{"iat":0}"#);
    assert_eq!(verify(&forged).unwrap_err(), TokenError::Signature);
}

#[test]
fn what_is_not_a_jwt_is_called_malformed() {
    let good = claims(json!({}));
    for bad in [
        String::new(),
        "a.b".into(),
        "!.!.!".into(),
        jwt(SECRET, "{}", &good),
        jwt(SECRET, r#"{"alg":"HS256","crit":["b64"]}"#, &good),
        jwt(SECRET, HS256, "7"),
        jwt(SECRET, HS256, &good.replace('}', r#","sub":"bob"}"#)),
    ] {
        assert!(matches!(verify(&bad), Err(TokenError::Malformed(_))), "{bad}");
    }
}

#[test]
fn an_array_is_neither_a_header_nor_claims() {
    let (header, object) = (r#"{"alg":"HS256"}"#, claims(json!({})));
    let iat = serde_json::from_str::<Value>(&object).unwrap()["iat"].clone();
    let array = json!(["ann", iat, null, null, null, ["*"], null, null]).to_string();
    assert!(verify(&jwt(SECRET, header, &object)).is_ok());
    for (header, claims) in [(r#"["HS256",null]"#, &object), (header, &array)] {
        assert!(matches!(verify(&jwt(SECRET, header, claims)), Err(TokenError::Malformed(_))));
    }
}

#[test]
fn what_other_libraries_add_is_ignored() {
    let header = "{ \"typ\": \"JWT\", \"kid\": \"1\",\r\n \"alg\": \"HS256\" }";
    let claims = claims(json!({"iss": "app", "roles": {"a": [1]}, "exp": null, "publish": null}));
    assert_eq!(&*verify(&jwt(SECRET, header, &claims)).unwrap().user, "ann");
}

#[test]
fn sub_is_a_name_or_an_integer() {
    let longest = "a".repeat(250);
    for (sub, user) in [("42", "42"), ("-7", "-7"), (r#""\u00e9 x""#, "é x")]
        .into_iter()
        .chain([("18446744073709551616", "18446744073709551616")])
        .chain([(&*format!("{longest:?}"), &*longest)])
    {
        let token = jwt(SECRET, HS256, &format!(r#"{{"sub": {sub} ,"iat":{NOW}}}"#));
        assert_eq!(&*verify(&token).unwrap().user, user);
    }
}

#[test]
fn a_claim_of_no_use_is_named() {
    for (name, values) in [
        ("sub", json!([null, "", "a*", "a\n", "a".repeat(251), 1.5, true, ["a"]])),
        ("iat", json!([null, "1798900000", true])),
        ("exp", json!(["tomorrow"])),
        ("nbf", json!(["now"])),
        ("jti", json!([{}, true])),
        ("subscribe", json!(["room", [1], [""], ["org:1*"]])),
        ("publish", json!([["*:a"], ["a\nb"]])),
        ("signal", json!([{}, ["**"]])),
    ] {
        for value in values.as_array().unwrap() {
            let error = refusal(json!({name: value}));
            assert!(error.starts_with(&format!("token has a bad `{name}` claim: ")), "{error}");
        }
    }
}

#[test]
fn a_token_works_within_five_minutes_either_side_of_iat() {
    for iat in [NOW - 300, NOW, NOW + 300] {
        assert_eq!(grant(json!({"iat": iat})).stub.issued, iat);
    }
    assert!(refusal(json!({"iat": NOW - 301})).contains("issued 5 minutes ago"));
    assert!(refusal(json!({"iat": NOW + 301})).contains("5 minutes in the future"));
}

#[test]
fn a_stale_token_says_how_old_it_is() {
    for (age, said) in [(660, "11 minutes"), (7200, "2 hours"), (864_000, "10 days")] {
        let expected = format!("token was issued {said} ago, and works for 5 minutes");
        assert_eq!(refusal(json!({"iat": NOW - age, "exp": NOW + 60})), expected);
    }
}

#[test]
fn iat_in_milliseconds_gets_a_hint() {
    assert!(refusal(json!({"iat": NOW * 1000})).contains("`iat` is in seconds"));
}

#[test]
fn rights_last_until_exp_or_a_day_after_iat() {
    let life = |changes| grant(changes).rights_for.as_millis();
    assert_eq!(life(json!({"iat": NOW - 100})), 86_300_000);
    assert_eq!(life(json!({"iat": NOW - 100, "exp": NOW + 1})), 1000);
    assert_eq!(life(json!({"iat": NOW as f64 - 0.5, "exp": NOW as f64 + 0.25})), 250);
    assert!(life(json!({"exp": 99_999_999_999_u64})) > 1 << 46);
    for exp in [json!((NOW + 3600) * 1000), json!(1e300)] {
        assert!(refusal(json!({"exp": exp})).contains("`exp` claim: it must be in seconds"));
    }
    assert_eq!(refusal(json!({"exp": NOW})), "token expired 0 seconds ago");
    assert_eq!(refusal(json!({"exp": NOW - 90})), "token expired 90 seconds ago");
}

#[test]
fn nbf_gets_the_same_allowance_for_clocks_as_iat() {
    assert!(verify(&token(json!({"nbf": NOW + 300}))).is_ok());
    assert_eq!(refusal(json!({"nbf": NOW + 301})), "token is not valid for another 5 minutes");
}

#[test]
fn the_window_and_the_default_life_are_settings() {
    let rules = Tokens { window: Duration::from_secs(10), default_life: Duration::from_secs(60) };
    let aged = |age| verify_with(SECRET, &token(json!({"iat": NOW - age})), &rules);
    assert_eq!(aged(10).unwrap().rights_for, Duration::from_secs(50));
    assert!(matches!(aged(11), Err(TokenError::Stale(..))));
}

#[test]
fn each_list_grants_its_own_right_and_none_is_the_default() {
    let allowed = |grant: &Grant, channel| {
        [Subscribe, Publish, Signal].map(|right| grant.rights.allows("ann", right, channel))
    };
    let some = grant(json!({"subscribe": ["x", "r:*"], "publish": ["w"], "signal": ["s"]}));
    assert_eq!(allowed(&some, "r:1"), [true, false, false]);
    assert_eq!(allowed(&some, "w"), [false, true, true]);
    assert_eq!(allowed(&some, "s"), [false, false, true]);
    assert_eq!(allowed(&grant(json!({})), "w"), [false; 3]);
}

#[test]
fn a_token_is_known_by_sub_and_jti() {
    let id = |changes| grant(changes).stub.id;
    let first = id(json!({"jti": "17"}));
    assert_eq!(id(json!({"jti": "17", "iat": NOW - 1, "publish": ["*"]})), first);
    assert_eq!(id(json!({"jti": 17})), first);
    assert_ne!(id(json!({"jti": "18"})), first);
    assert_ne!(id(json!({"jti": "17", "sub": "bob"})), first);
    assert_ne!(id(json!({"jti": "7", "sub": "ann1"})), first);
}

#[test]
fn without_jti_a_token_is_known_by_its_signature_however_it_is_spelled() {
    let (text, first) = (token(json!({})), grant(json!({})).stub.id);
    for respelled in [format!("{text}="), format!(" {text}\n")] {
        assert_eq!(verify(&respelled).unwrap().stub.id, first);
    }
    assert_ne!(grant(json!({"iat": NOW - 1})).stub.id, first);
}
