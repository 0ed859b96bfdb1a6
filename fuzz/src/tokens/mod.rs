//! No token is accepted unless the secret signed it, and it grants what its claims say and no more.
//!
//! The input is up to three parts, with the byte 0xFF between them. One part is offered as a token
//! as it is. Two are a header and claims, which are signed first. A third lists edits, as pairs of
//! a place and a byte, that are made to the signed token. The same parts are then tried on
//! another issuer.

mod issuer;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use moorline_core::config::Tokens;
use moorline_core::resume::ResumeToken;
use moorline_core::rights::Right;
use moorline_core::token::{Claims, Grant, TokenError};
use sha2::Sha256;

use crate::fixture::{Object, SECRET, START, field, key};

/// Checks one input.
pub fn check(input: &[u8]) {
    let mut parts = input.splitn(3, |&byte| byte == 0xff);
    let (first, claims, edits) = (parts.next().unwrap_or_default(), parts.next(), parts.next());
    issuer::check(first, claims, edits.unwrap_or_default());
    let Some(claims) = claims else {
        let text = String::from_utf8_lossy(first);
        assert!(ResumeToken::parse(&text).is_none_or(|token| token.encode() == text));
        return drop(judge(&text));
    };
    let signed = [first, claims].map(|part| URL_SAFE_NO_PAD.encode(part)).join(".");
    let forged = format!("{signed}.{}", signature(&SECRET[1..], &signed));
    assert!(judge(&forged).is_err());

    let token = format!("{signed}.{}", signature(SECRET, &signed));
    check_signed(judge, token, edits.unwrap_or_default());
}

/// A rightly signed token is not refused for its signature, and no edit makes another token of it.
fn check_signed(judge: fn(&str) -> Result<Grant, TokenError>, token: String, edits: &[u8]) {
    let verdict = judge(&token);
    assert_ne!(verdict.as_ref().err(), Some(&TokenError::Signature));
    if let Ok(again) = judge(&edited(token, edits)) {
        let stub = verdict.expect("an edit makes a bad token good").stub;
        assert_eq!(again.stub, stub, "an edit lets a token be spent twice");
    }
}

fn edited(token: String, edits: &[u8]) -> String {
    let mut token = token.into_bytes();
    for &[place, byte] in edits.as_chunks().0 {
        // Places count from the end, where the spellings of one signature differ.
        let at = token.len().saturating_sub(usize::from(place / 2));
        token.splice(at..token.len().min(at + usize::from(place % 2)), [byte]);
    }
    String::from_utf8_lossy(&token).into()
}

fn signature(secret: &[u8], signed: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(secret).expect("any key will do");
    URL_SAFE_NO_PAD.encode(mac.chain_update(signed).finalize().into_bytes())
}

/// Verifies `token`, and panics if it is accepted wrongly.
fn judge(token: &str) -> Result<Grant, TokenError> {
    let grant = key().verify(token, START.wall, &Tokens::default())?;
    let parts: Vec<_> = token.trim().split('.').collect();
    let [header, claims, mac] = parts[..] else { panic!("{} parts are accepted", parts.len()) };
    assert_eq!(mac.trim_end_matches('='), signature(SECRET, &format!("{header}.{claims}")));

    let (header, claims) = (decoded(header), decoded(claims));
    let header: Object<'_> = serde_json::from_str(&header).expect("the header is an object");
    assert_eq!(field::<String>(&header, "alg").as_deref(), Some("HS256"));
    let claims: Object<'_> = serde_json::from_str(&claims).expect("the claims are an object");
    check_times(&claims, &grant, 300.0);
    check_rights(&claims, &grant);
    Ok(grant)
}

/// Bytes that are not UTF-8 may hide in fields that nothing reads.
fn decoded(part: &str) -> String {
    let bytes = URL_SAFE_NO_PAD.decode(part.trim_end_matches('=')).expect("base64");
    String::from_utf8_lossy(&bytes).into()
}

fn check_times(claims: &Object<'_>, grant: &Grant, max_age: f64) {
    let now = START.wall.seconds() as f64;
    let issued: f64 = field(claims, "iat").expect("`iat` is required");
    let ends = field(claims, "exp").unwrap_or(issued + 86_400.0);
    assert!(
        (-300.0..=max_age).contains(&(now - issued)) && ends > now,
        "issued at {issued}, ends at {ends}"
    );
    assert!(field(claims, "nbf").is_none_or(|starts: f64| starts <= now + 300.0));
    assert!(grant.rights_for.as_secs_f64() <= ends - now + 0.001, "the rights outlast `exp`");
    assert_eq!(grant.stub.issued, issued as i64);
}

fn check_rights(claims: &Object<'_>, grant: &Grant) {
    let user: String = field(claims, "sub").unwrap_or_else(|| claims["sub"].get().into());
    let inbox = format!("user:{user}");
    assert_eq!(*grant.user, user);
    assert!(!user.is_empty() && inbox.len() <= 255);
    assert!(!user.contains(|c: char| c == '*' || c.is_control()));

    let lists = ["subscribe", "publish", "signal"].map(|name| field(claims, name));
    let [subscribe, publish, signal]: [Vec<String>; 3] = lists.map(Option::unwrap_or_default);
    let mut channels = vec![inbox.clone(), "user:other".into(), "$system".into(), "a".into()];
    for stem in [&subscribe, &publish, &signal].into_iter().flatten().take(8) {
        channels.extend(["", "0"].map(|more| stem.replace('*', "") + more));
    }
    for channel in &channels {
        let listed = |list: &[String]| list.iter().any(|pattern| opens(pattern, channel));
        let writable = !channel.starts_with('$');
        for (right, expected) in [
            (Right::Subscribe, listed(&subscribe) || *channel == inbox),
            (Right::Publish, writable && listed(&publish)),
            (Right::Signal, writable && (listed(&signal) || listed(&publish))),
        ] {
            assert_eq!(grant.rights.allows(&user, right, channel), expected, "{right:?} {channel}");
        }
    }

    let iat = grant.stub.issued;
    let ours =
        key().sign(&Claims { sub: user, iat, subscribe, publish, signal, ..Claims::default() });
    let again = key().verify(&ours, START.wall, &Tokens::default()).expect("our own token");
    assert_eq!((&again.user, &again.rights), (&grant.user, &grant.rights));
}

fn opens(pattern: &str, channel: &str) -> bool {
    let Some(prefix) = pattern.strip_suffix('*') else { return pattern == channel };
    assert!(prefix.is_empty() || prefix.ends_with([':', '.', '/', '$']), "{pattern} is accepted");
    let guarded = ["user:", "$"].into_iter().find(|start| channel.starts_with(start));
    channel.starts_with(prefix) && guarded.is_none_or(|start| prefix.starts_with(start))
}
