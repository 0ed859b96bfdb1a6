//! The URL of a primary, or of the Sentinels that know it.

use std::fmt;
use std::str::FromStr;

use redis::{ConnectionInfo, IntoConnectionInfo};

const HINT: &str = "write redis://[USER:PASSWORD@]HOST[:PORT][/DB], with rediss:// for TLS, or \
    redis+sentinel://[USER:PASSWORD@]HOST[:PORT],…/NAME[/DB]; in a password, write / ? # and % as \
    %2F %3F %23 and %25";

/// Where Redis is. Neither `Display` nor `Debug` shows a password. A takeover tells one store from
/// another by what they show.
#[derive(Clone)]
pub struct RedisUrl {
    /// Under Sentinel its host and port are still to be replaced.
    pub(super) primary: ConnectionInfo,
    pub(super) sentinels: Vec<ConnectionInfo>,
    /// The name by which they know the primary.
    pub(super) service: String,
}

impl RedisUrl {
    pub(super) fn has_password(&self) -> bool {
        let mut all = self.sentinels.iter().chain([&self.primary]);
        all.any(|info| info.redis_settings().password().is_some())
    }

    /// `rest` is what follows the scheme.
    fn of_sentinels(scheme: &str, rest: &str) -> Option<Self> {
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_once('/')?;
        let (account, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (service, db) = path.split_once('/').unwrap_or((path, ""));
        let (mut user, mut password) = ("", "");
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=')? {
                ("sentinel_username", text) => user = text,
                ("sentinel_password", text) => password = text,
                _ => return None,
            }
        }
        let sentinel = |host: &str| {
            let host = host.trim();
            let port = if host.ends_with(']') || !host.contains(':') { ":26379" } else { "" };
            format!("{scheme}://{user}:{password}@{host}{port}").into_connection_info().ok()
        };
        Some(Self {
            primary: format!("{scheme}://{account}@primary/{db}").into_connection_info().ok()?,
            sentinels: hosts.split(',').map(sentinel).collect::<Option<_>>()?,
            service: Some(service).filter(|name| !name.is_empty())?.into(),
        })
    }
}

impl FromStr for RedisUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if text.contains('#') {
            return Err("a `#` in a password is written %23, and certificates are always checked");
        }
        let (scheme, rest) = text.split_once("://").ok_or(HINT)?;
        if let Some(scheme) = scheme.to_ascii_lowercase().strip_suffix("+sentinel") {
            return Self::of_sentinels(scheme, rest).ok_or(HINT);
        }
        let primary = text.into_connection_info().map_err(|_| HINT)?;
        Ok(Self { primary, sentinels: Vec::new(), service: String::new() })
    }
}

impl fmt::Display for RedisUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.sentinels.is_empty() {
            write!(f, "Redis at {}", self.primary.addr())?;
        } else {
            let sentinels = Vec::from_iter(self.sentinels.iter().map(|it| it.addr().to_string()));
            write!(f, "Redis {:?} through Sentinel at {}", self.service, sentinels.join(", "))?;
        }
        match self.primary.redis_settings().db() {
            0 => Ok(()),
            db => write!(f, " (database {db})"),
        }
    }
}

impl fmt::Debug for RedisUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sentinels_have_their_own_port_and_account() {
        let text = " Redis+Sentinel://ann:p%2F@ss@a,b:5,[::1]/main/3?sentinel_password=s%23\r\n";
        let url: RedisUrl = text.parse().unwrap();
        assert_eq!(url.sentinels.len(), 3);
        assert!(
            format!("{url:?}").starts_with(r#"Redis "main" through Sentinel at a:26379, b:5, "#)
        );
        let (primary, sentinel) = (url.primary.redis_settings(), url.sentinels[0].redis_settings());
        assert_eq!((primary.username(), primary.password()), (Some("ann"), Some("p/@ss")));
        assert_eq!((primary.db(), sentinel.db()), (3, 0));
        assert_eq!((sentinel.username(), sentinel.password()), (None, Some("s#")));
    }

    #[test]
    fn what_is_not_a_url_is_refused() {
        for text in [
            "",
            "host:6379",
            "http://h",
            "redis://h/x",
            "redis+sentinel://h",
            "rediss://h#insecure",
        ] {
            assert!(text.parse::<RedisUrl>().is_err(), "{text}");
        }
        assert!(!"redis+sentinel://h/main".parse::<RedisUrl>().unwrap().has_password());
    }
}
