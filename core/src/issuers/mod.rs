//! `[[issuers]]`: tokens that an identity provider signs with a key of its published set.
//!
//! [`Issuers::route`] finds a token's issuer, and [`Outside::verify`] judges it by that issuer's
//! [`KeySet`]. A [`Fetcher`] decides when the set is fetched, and reports to every shard.

mod fetcher;
mod keys;
mod template;
mod verify;

use std::time::Duration;

use serde::Deserialize;
use tungstenite::http::Uri;

pub use fetcher::{FETCH_TIMEOUT, Fetcher, KeyReport, MAX_KEY_SET_BYTES};
pub use keys::KeySet;
pub use verify::Outside;

use crate::config::{Config, some_span};
use crate::name;
use template::Template;

/// One `[[issuers]]` table. `docs/issuers.md` describes the keys.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Issuer {
    /// What a token's `iss` must be.
    pub issuer: String,
    /// Where its key set is.
    pub jwks_url: String,
    audience: Audience,
    #[serde(default)]
    allow_http: bool,
    user_prefix: Option<String>,
    #[serde(default)]
    reusable: bool,
    #[serde(default, deserialize_with = "some_span")]
    max_age: Option<Duration>,
    #[serde(default, deserialize_with = "some_span")]
    refresh: Option<Duration>,
    #[serde(default)]
    subscribe: Vec<Template>,
    #[serde(default)]
    publish: Vec<Template>,
    #[serde(default)]
    signal: Vec<Template>,
    #[serde(default)]
    rights_from_claims: bool,
}

/// `aud`, in a token or in the settings.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "it must be a string or a list of strings")]
enum Audience {
    One(String),
    Many(Vec<String>),
}

impl Audience {
    fn names(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Many(names) => names,
        }
    }
}

/// All issuers. Each is known by its place in the list.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Vec<Issuer>")]
pub struct Issuers(Vec<Issuer>);

impl Issuers {
    /// The issuers, in order.
    pub fn all(&self) -> &[Issuer] {
        &self.0
    }
}

impl TryFrom<Vec<Issuer>> for Issuers {
    type Error = String;

    fn try_from(issuers: Vec<Issuer>) -> Result<Self, String> {
        for (index, issuer) in issuers.iter().enumerate() {
            let mut earlier = issuers[..index].iter();
            let checked =
                issuer.check().and_then(|()| earlier.try_for_each(|it| issuer.beside(it)));
            checked.map_err(|cause| format!("the issuer {:?}: {cause}", issuer.issuer))?;
        }
        Ok(Self(issuers))
    }
}

impl Issuer {
    fn prefix(&self) -> &str {
        self.user_prefix.as_deref().unwrap_or_default()
    }

    fn check(&self) -> Result<(), String> {
        let is_unusable = |text: &String| text.is_empty() || text.trim() != text;
        if is_unusable(&self.issuer) {
            return Err("`issuer` is empty, or has a space at either end".into());
        }
        if self.audience.names().is_empty() || self.audience.names().iter().any(is_unusable) {
            return Err("`audience` is empty, or has a space at either end".into());
        }
        name::check_user(&format!("{}x", self.prefix()))
            .map_err(|cause| format!("a user's name with this `user_prefix` {cause}"))?;

        let url = self.jwks_url.parse::<Uri>().unwrap_or_default();
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|ip: core::net::IpAddr| ip.is_loopback());
        match url.scheme_str().filter(|_| !host.is_empty()) {
            Some("https") => Ok(()),
            Some("http") if is_local || self.allow_http => Ok(()),
            Some("http") => {
                Err("whoever can alter the answer from an http:// `jwks_url` can sign \
                                 in as anyone; use https://, or set `allow_http = true`"
                    .into())
            }
            _ => Err("`jwks_url` must be a URL that starts with https://".into()),
        }
    }

    /// Two providers may well use one `sub` for two people, so sharing names has to be meant.
    fn beside(&self, other: &Self) -> Result<(), String> {
        if self.issuer == other.issuer {
            return Err("it is given twice; `audience` may be a list".into());
        }
        match self.user_prefix.as_ref().zip(other.user_prefix.as_ref()) {
            Some((a, b)) if a == b || !(a.starts_with(b) || b.starts_with(a)) => Ok(()),
            _ => Err(format!(
                "its users could be taken for those of {:?}. Give each a `user_prefix`, neither \
                 the start of the other, or both the same one if they have the same users",
                other.issuer
            )),
        }
    }
}

impl Config {
    /// The greatest age at which a token works: for so long a revocation must be remembered.
    pub fn oldest_token(&self) -> Duration {
        self.oldest_among(|_| true)
    }

    /// The same for tokens that work once: for so long a spent one must be remembered.
    pub fn oldest_single_use_token(&self) -> Duration {
        self.oldest_among(|issuer| !issuer.reusable)
    }

    fn oldest_among(&self, counts: fn(&&Issuer) -> bool) -> Duration {
        let ages = self.issuers.0.iter().filter(counts).filter_map(|issuer| issuer.max_age);
        ages.fold(self.tokens.window, Duration::max)
    }
}
