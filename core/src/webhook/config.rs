//! `[[webhooks]]`: which channels go to which URL.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};
use tungstenite::http::Uri;

use super::{Secrets, dead};
use crate::config::{count, piece, span};
use crate::name::{Name, Pattern};

const LONGEST_NAME: usize = 64;

/// One `[[webhooks]]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    /// What its cursors are kept under, so that all else can change.
    #[serde(default = "defaults::name")]
    pub name: Name,
    /// The channels whose messages it gets.
    #[serde(deserialize_with = "patterns")]
    pub channels: Vec<Pattern>,
    /// Where they are posted.
    pub url: Url,
    /// What signs the requests.
    pub secret: Option<Secrets>,
    /// The environment variable that holds the secret instead.
    pub secret_env: Option<String>,
    /// Messages in one request.
    #[serde(default = "defaults::batch_messages", deserialize_with = "count")]
    pub batch_messages: usize,
    /// Bytes of stored messages after which a request takes no more.
    #[serde(default = "defaults::batch_size", deserialize_with = "piece")]
    pub batch_size: usize,
    /// Requests under way at once.
    #[serde(default = "defaults::concurrency", deserialize_with = "count")]
    pub concurrency: usize,
    /// For a whole request and its response.
    #[serde(default = "defaults::timeout", deserialize_with = "span")]
    pub timeout: Duration,
    /// The longest pause between tries, unless the backend asks for more.
    #[serde(default = "defaults::max_backoff", deserialize_with = "span")]
    pub max_backoff: Duration,
}

mod defaults {
    use super::{Duration, Name};

    pub(super) fn name() -> Name {
        "default".into()
    }

    pub(super) fn batch_messages() -> usize {
        1000
    }

    /// With the fields that are added to each message, this stays under nginx's limit of 1 MiB.
    pub(super) fn batch_size() -> usize {
        512 * 1024
    }

    pub(super) fn concurrency() -> usize {
        4
    }

    pub(super) fn timeout() -> Duration {
        Duration::from_secs(15)
    }

    pub(super) fn max_backoff() -> Duration {
        Duration::from_secs(30)
    }
}

impl Webhook {
    /// A webhook with the default limits.
    pub fn new(name: &str, channels: Vec<Pattern>, url: Url, secret: Secrets) -> Self {
        Self {
            name: name.into(),
            channels,
            url,
            secret: Some(secret),
            secret_env: None,
            batch_messages: defaults::batch_messages(),
            batch_size: defaults::batch_size(),
            concurrency: defaults::concurrency(),
            timeout: defaults::timeout(),
            max_backoff: defaults::max_backoff(),
        }
    }

    /// Whether it gets the messages of `channel`.
    pub fn follows(&self, channel: &str) -> bool {
        match dead::replayed_to(channel) {
            Some(webhook) => *webhook == *self.name,
            None => self.channels.iter().any(|pattern| pattern.matches(channel)),
        }
    }

    fn check(&self) -> Result<(), String> {
        let Self { name, .. } = self;
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        if !(1..=LONGEST_NAME).contains(&name.len()) || !name.bytes().all(is_plain) {
            return Err(format!(
                "the name {name:?} must be 1 to {LONGEST_NAME} letters, digits, `-`, `_` or `.`"
            ));
        }
        match (&self.secret, &self.secret_env) {
            (Some(_), None) => Ok(()),
            (None, Some(variable)) if !variable.starts_with(Secrets::PREFIX) => Ok(()),
            (None, Some(_)) => Err(format!("`secret_env` of {name:?} must name a variable")),
            _ => Err(format!("the webhook {name:?} needs either `secret` or `secret_env`")),
        }
    }
}

fn patterns<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Pattern>, D::Error> {
    let patterns = Vec::deserialize(deserializer)?;
    if patterns.is_empty() {
        return Err(de::Error::custom(r#"name at least one channel, as in ["orders:*"]"#));
    }
    Ok(patterns)
}

/// All webhooks, each with a name of its own.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Vec<Webhook>")]
pub struct Webhooks(Vec<Webhook>);

impl TryFrom<Vec<Webhook>> for Webhooks {
    type Error = String;

    fn try_from(webhooks: Vec<Webhook>) -> Result<Self, String> {
        for (index, webhook) in webhooks.iter().enumerate() {
            webhook.check()?;
            if webhooks[..index].iter().any(|other| other.name == webhook.name) {
                let name = &webhook.name;
                return Err(format!("two webhooks are named {name:?}; give the new one a `name`"));
            }
        }
        Ok(Self(webhooks))
    }
}

impl std::ops::Deref for Webhooks {
    type Target = [Webhook];

    fn deref(&self) -> &[Webhook] {
        &self.0
    }
}

/// An `http` or `https` URL. It may hold a password or a token, so it is never shown.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Url(String);

impl Url {
    /// The whole URL.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Url {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let hint = r#"write a URL such as "https://backend.example.com/moorline""#;
        let uri: Uri = text.trim().parse().map_err(|cause| format!("{cause}; {hint}"))?;
        match (uri.scheme_str(), uri.host()) {
            (Some("http" | "https"), Some(host)) if !host.is_empty() => {
                Ok(Self(text.trim().into()))
            }
            _ => Err(format!("it needs `http://` or `https://` and a host; {hint}")),
        }
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Url(..)")
    }
}
