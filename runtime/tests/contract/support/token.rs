//! Tokens as an application's backend signs them.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use hmac::{Hmac, KeyInit, Mac};

use super::*;

/// Not ASCII, since the secret is the variable's UTF-8 bytes.
pub(crate) const SECRET: &str = "the tests' own token secret, née Geheimnis";

/// Rights that last long enough for a busy machine to use them, and are soon over.
pub(crate) const BRIEFLY: f64 = 2.0;

/// Seconds since the epoch.
pub(crate) fn clock() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64()
}

/// Whole seconds since the epoch.
pub(crate) fn now() -> i64 {
    clock() as i64
}

/// A token with exactly these claims.
pub(crate) fn sign(secret: &str, claims: &Value) -> String {
    let header = BASE64.encode(r#"{"typ":"JWT","alg":"HS256"}"#);
    let signed = format!("{header}.{}", BASE64.encode(claims.to_string()));
    let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap();
    format!("{signed}.{}", BASE64.encode(mac.chain_update(&signed).finalize().into_bytes()))
}

/// Fresh claims that let Ann subscribe and publish to `*`, with `changes` laid over them.
pub(crate) fn claims(changes: Value) -> Value {
    static ISSUED: AtomicU64 = AtomicU64::new(0);
    let jti = ISSUED.fetch_add(1, Ordering::Relaxed).to_string();
    let all = json!({"sub": "ann", "iat": now(), "jti": jti, "subscribe": ["*"], "publish": ["*"]});
    merged(all, changes)
}

/// A token of those [`claims`].
pub(crate) fn token(changes: Value) -> String {
    sign(SECRET, &claims(changes))
}
