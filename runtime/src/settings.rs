//! What a gateway is started with, and the TOML file that can say it.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use moorline_core::config::{Buffers, Config, Limits, Origin, Quotas, Retention, Timeouts, Tokens};
use moorline_core::events::Events;
use moorline_core::issuers::Issuers;
use moorline_core::proxies::Proxies;
use moorline_core::rules::Rules;
use moorline_core::webhook::Webhooks;
use serde::Deserialize;
use toml::de::DeTable;

use crate::redis_store::RedisSettings;
use crate::tls::TlsFiles;
use crate::{Error, Secret};

/// The data directory, unless another is named.
const DEFAULT_DATA_DIR: &str = "./moorline-data";

/// What [`Server::start`](crate::Server::start) needs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// Where clients connect. With port 0 the system picks one.
    pub listen: SocketAddr,
    /// Where the HTTP API listens.
    pub api_listen: SocketAddr,
    /// Whether other nodes of the same Redis, on this machine, may listen on both addresses too.
    pub reuse_port: bool,
    /// Gives the client port TLS.
    pub tls: Option<TlsFiles>,
    /// Gives the HTTP API TLS.
    pub api_tls: Option<TlsFiles>,
    /// With a URL, everything durable is kept there, and not in the data directory.
    pub redis: RedisSettings,
    /// Where everything durable is kept.
    pub data_dir: PathBuf,
    /// Whether to take over from a gateway that is using the data directory.
    pub takeover: bool,
    /// The number of shards. The default is one per core.
    pub threads: usize,
    /// Signs tokens. If there is none, one is made and kept in the data directory.
    pub secret: Option<Secret>,
    /// Opens the HTTP API. If there is none, one is made and kept in the data directory.
    pub api_key: Option<Secret>,
    /// During a rotation, a second secret whose tokens are accepted.
    pub old_secret: Option<Secret>,
    /// During a rotation, a second key that opens the HTTP API.
    pub old_api_key: Option<Secret>,
    /// Limits, timeouts, retention and channel rules.
    pub config: Config,
}

impl Default for Settings {
    fn default() -> Self {
        Self::new(DEFAULT_DATA_DIR)
    }
}

impl Settings {
    /// The defaults, with this data directory.
    pub fn new(data_dir: impl Into<PathBuf>) -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 7400).into(),
            api_listen: (Ipv4Addr::LOCALHOST, 7401).into(),
            reuse_port: false,
            tls: None,
            api_tls: None,
            redis: RedisSettings::default(),
            data_dir: data_dir.into(),
            takeover: false,
            threads: std::thread::available_parallelism().map_or(1, NonZeroUsize::get),
            secret: None,
            api_key: None,
            old_secret: None,
            old_api_key: None,
            config: Config::default(),
        }
    }

    /// The defaults, with what the TOML file at `path` says over them.
    pub fn from_file(path: &Path) -> Result<Self, Error> {
        let text =
            std::fs::read_to_string(path).map_err(Error::io(format!("read {}", path.display())))?;
        let at = |offset: usize, msg| {
            let line = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
            Error::File { path: path.into(), line, msg }
        };
        let file = File::parse(&text).map_err(|(offset, msg)| at(offset, msg))?;
        let config = Config {
            allowed_origins: file.allowed_origins,
            proxies: file.proxies,
            limits: file.limits,
            quotas: file.quotas,
            timeouts: file.timeouts,
            tokens: file.tokens,
            issuers: file.issuers,
            retention: file.retention,
            buffers: file.buffers,
            events: file.events,
            channels: file.channels,
            webhooks: file.webhooks,
        };
        config.check().map_err(|conflict| {
            at(
                conflict
                    .keys
                    .iter()
                    .find_map(|key| locate(&text, key, conflict.rule.as_deref()))
                    .unwrap_or(0),
                conflict.to_string(),
            )
        })?;

        let defaults = Self::default();
        let beside_file = |dir: Directory| path.parent().unwrap_or(Path::new("")).join(dir.0);
        let tls = |TlsTable { cert, key, ocsp }| TlsFiles {
            cert: beside_file(cert),
            key: beside_file(key),
            ocsp: ocsp.map(beside_file),
        };
        Ok(Self {
            tls: file.tls.map(tls),
            api_tls: file.api_tls.map(tls),
            redis: file.redis.beside(path.parent().unwrap_or(Path::new(""))),
            listen: file.listen.map_or(defaults.listen, |address| address.0),
            api_listen: file.api_listen.map_or(defaults.api_listen, |address| address.0),
            reuse_port: file.reuse_port,
            threads: file.threads.map_or(defaults.threads, |threads| threads.0),
            data_dir: file.data_dir.map_or(defaults.data_dir.clone(), beside_file),
            config,
            ..defaults
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    listen: Option<Address>,
    api_listen: Option<Address>,
    reuse_port: bool,
    data_dir: Option<Directory>,
    threads: Option<Threads>,
    allowed_origins: Option<Vec<Origin>>,
    tls: Option<TlsTable>,
    api_tls: Option<TlsTable>,
    proxies: Proxies,
    redis: RedisSettings,
    limits: Limits,
    quotas: Quotas,
    timeouts: Timeouts,
    tokens: Tokens,
    issuers: Issuers,
    retention: Retention,
    buffers: Buffers,
    events: Events,
    channels: Rules,
    webhooks: Webhooks,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TlsTable {
    cert: Directory,
    key: Directory,
    ocsp: Option<Directory>,
}

impl File {
    /// An error is an offset and a message. It names the key, and does not quote the line, where a
    /// secret may have been put by mistake. A line that is not TOML has no key: its first word could
    /// be that secret, even before a `=`.
    fn parse(text: &str) -> Result<Self, (usize, String)> {
        let offset = |error: &toml::de::Error| error.span().map_or(0, |span| span.start);
        let document = toml::Deserializer::parse(text)
            .map_err(|error| (offset(&error), error.message().to_owned()))?;
        serde_path_to_error::deserialize(document).map_err(|error| {
            let key = error.path().to_string();
            let msg = match key.rsplit('.').next() {
                Some("secret") if !key.starts_with("webhooks") => {
                    "the file holds no secrets; set MOORLINE_SECRET"
                }
                Some("password") => "the file holds no secrets; set MOORLINE_REDIS_PASSWORD",
                Some("api_key") => "the file holds no secrets; set MOORLINE_API_KEY",
                Some("old_secret") => "the file holds no secrets; set MOORLINE_OLD_SECRET",
                Some("old_api_key") => "the file holds no secrets; set MOORLINE_OLD_API_KEY",
                _ if error.inner().message() == "invalid type: map, expected a sequence" => {
                    "this is a list; start each of its tables with double brackets, as in [[name]]"
                }
                _ => error.inner().message(),
            };
            (offset(error.inner()), format!("`{key}`: {msg}"))
        })
    }
}

/// The offset of `table.key`, if the file sets it. In a list of tables, the one meant is the rule
/// with this `pattern`.
fn locate(text: &str, key: &str, pattern: Option<&str>) -> Option<usize> {
    let ((table, key), document) = (key.split_once('.')?, DeTable::parse(text).ok()?);
    let mut table = document.get_ref().get(table)?.get_ref();
    if let Some(rules) = table.as_array() {
        let mut rules = rules.iter().map(|rule| rule.get_ref());
        table = rules
            .find(|rule| rule.get("pattern").and_then(|it| it.get_ref().as_str()) == pattern)?;
    }
    Some(table.get(key)?.span().start)
}

/// A directory or a file, as a flag or the file gives it.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "PathBuf")]
pub struct Directory(pub PathBuf);

impl TryFrom<PathBuf> for Directory {
    type Error = &'static str;

    fn try_from(path: PathBuf) -> Result<Self, Self::Error> {
        if path.starts_with("~") {
            Err("only a shell expands `~`; write the whole path")
        } else {
            Ok(Self(path))
        }
    }
}

/// A host and a port, as a flag or the file gives them.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(pub SocketAddr);

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let found = text.trim().to_socket_addrs().map_err(|cause| cause.to_string());
        // `localhost` has an address of each kind, and more clients try the IPv4 one.
        let first =
            found.and_then(|all| all.min_by_key(SocketAddr::is_ipv6).ok_or("no address".into()));
        first
            .map(Self)
            .map_err(|cause| format!("{cause}; write a host and port such as 127.0.0.1:7400"))
    }
}

/// A number of shards, as a flag or the file gives it.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "usize")]
pub struct Threads(pub usize);

impl TryFrom<usize> for Threads {
    type Error = &'static str;

    fn try_from(count: usize) -> Result<Self, Self::Error> {
        if (1..=1024).contains(&count) {
            Ok(Self(count))
        } else {
            Err("threads must be from 1 to 1024")
        }
    }
}
