//! Signatures as Standard Webhooks 1.0.0 specifies them: HMAC-SHA256 of `id.timestamp.body`.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use ring::hmac;
use serde::Deserialize;

/// The lengths of a key that the specification allows.
const KEY_BYTES: RangeInclusive<usize> = 24..=64;

/// A webhook's secret, or several with spaces between them while one replaces another.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Secrets(Vec<hmac::Key>);

/// Why text is not a secret. It never quotes the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a webhook's secret {0}; make one with: echo whsec_$(openssl rand -base64 32)")]
pub struct SecretError(&'static str);

impl Secrets {
    pub(super) const PREFIX: &str = "whsec_";

    /// The value of `webhook-signature`.
    pub(super) fn sign(&self, id: &str, timestamp: i64, body: &[u8]) -> String {
        let signature = |key| {
            let mut context = hmac::Context::with_key(key);
            context.update(format!("{id}.{timestamp}.").as_bytes());
            context.update(body);
            format!("v1,{}", STANDARD.encode(context.sign()))
        };
        self.0.iter().map(signature).collect::<Vec<_>>().join(" ")
    }
}

fn key(secret: &str) -> Result<hmac::Key, SecretError> {
    let encoded =
        secret.strip_prefix(Secrets::PREFIX).ok_or(SecretError("starts with `whsec_`"))?;
    match STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')) {
        Ok(bytes) if KEY_BYTES.contains(&bytes.len()) => {
            Ok(hmac::Key::new(hmac::HMAC_SHA256, &bytes))
        }
        Ok(_) => Err(SecretError("has 24 to 64 bytes")),
        Err(_) => Err(SecretError("is base64 after `whsec_`")),
    }
}

impl FromStr for Secrets {
    type Err = SecretError;

    fn from_str(text: &str) -> Result<Self, SecretError> {
        let keys: Vec<_> = text.split_whitespace().map(key).collect::<Result<_, _>>()?;
        if keys.is_empty() { Err(SecretError("cannot be empty")) } else { Ok(Self(keys)) }
    }
}

impl TryFrom<String> for Secrets {
    type Error = SecretError;

    fn try_from(text: String) -> Result<Self, SecretError> {
        text.parse()
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secrets(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(byte: u8, length: usize) -> String {
        format!("whsec_{}", STANDARD.encode(vec![byte; length]))
    }

    /// The values are those of PyPI's `standardwebhooks`.
    #[test]
    fn each_secret_signs_as_the_reference_library_does() {
        let both: Secrets = format!(" {}\r\n{}\n", secret(1, 32), secret(2, 24)).parse().unwrap();
        assert_eq!(
            both.sign("msg_1", 1_800_000_000, r#"{"a":"é"}"#.as_bytes()),
            "v1,aaCxTODW1y/1//JeJTkvjMt+xKt2rOlT3MPf6NHIzUs= v1,h05jtbMj53aNQwM6foZvCArlTCrQ2os4wnMRyYKbudA="
        );
    }

    #[test]
    fn what_is_no_secret_is_refused_with_its_cause() {
        let cause = |text: &str| text.parse::<Secrets>().err().map(|error| error.0);
        assert_eq!(cause(secret(1, 64).trim_end_matches('=')), None);
        assert_eq!(cause(&secret(1, 23)), Some("has 24 to 64 bytes"));
        assert_eq!(cause(&secret(1, 65)), Some("has 24 to 64 bytes"));
        assert_eq!(cause(&secret(1, 32)[6..]), Some("starts with `whsec_`"));
        assert_eq!(cause("whsec_not-base64!"), Some("is base64 after `whsec_`"));
        assert_eq!(cause(" "), Some("cannot be empty"));
    }
}
