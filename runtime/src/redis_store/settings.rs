//! `[redis]`: where Redis is, and what is asked of it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, de};

use super::RedisUrl;
use crate::Secret;

/// `[redis]`. Without a `url` the embedded store is used.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RedisSettings {
    /// The primary, or the Sentinels that know it.
    #[serde(deserialize_with = "without_password")]
    pub url: Option<RedisUrl>,
    /// Used instead of the URL's.
    #[serde(skip)]
    pub password: Option<Secret>,
    /// What every key starts with.
    #[serde(deserialize_with = "prefix")]
    pub prefix: String,
    /// The replicas that must have each write. By default those that are connected and keeping
    /// up, or that Sentinel could promote; and at least one if there is any or Sentinel is used.
    pub replicas: Option<usize>,
    /// Trust a Redis that hides its settings, whose provider promises to keep what it has confirmed.
    pub assume_durable: bool,
    /// Use a Redis whatever it could lose.
    pub accept_data_loss: bool,
    /// For TLS, the authorities to trust instead of the system's, in PEM.
    pub ca_file: Option<PathBuf>,
    /// For TLS, a certificate to show.
    pub cert_file: Option<PathBuf>,
    /// Its key.
    pub key_file: Option<PathBuf>,
}

impl Default for RedisSettings {
    fn default() -> Self {
        Self {
            url: None,
            password: None,
            prefix: "moorline:".into(),
            replicas: None,
            assume_durable: false,
            accept_data_loss: false,
            ca_file: None,
            cert_file: None,
            key_file: None,
        }
    }
}

impl RedisSettings {
    /// With its files' paths taken from `dir`.
    pub(crate) fn beside(mut self, dir: &Path) -> Self {
        for path in [&mut self.ca_file, &mut self.cert_file, &mut self.key_file] {
            *path = path.take().map(|path| dir.join(path));
        }
        self
    }
}

fn without_password<'de, D: Deserializer<'de>>(from: D) -> Result<Option<RedisUrl>, D::Error> {
    let url: RedisUrl = String::deserialize(from)?.parse().map_err(de::Error::custom)?;
    if url.has_password() {
        let hint = "the file holds no secrets; set MOORLINE_REDIS_PASSWORD or MOORLINE_REDIS_URL";
        return Err(de::Error::custom(hint));
    }
    Ok(Some(url))
}

/// It ends with a colon, so that no key of one prefix's own kinds can be taken for another's.
fn prefix<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let text = String::deserialize(from)?;
    match text.trim().trim_end_matches(':') {
        "" => Err(de::Error::custom(r#"write a prefix such as "moorline:""#)),
        prefix => Ok(format!("{prefix}:")),
    }
}
